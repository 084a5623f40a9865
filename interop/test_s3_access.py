"""Buckets on MinIO that are locked, encrypted or public, and credentials that are limited."""

import hashlib
import hmac
import json
import uuid
from datetime import UTC, datetime
from http.client import HTTPConnection
from urllib.parse import urlencode
from xml.etree import ElementTree

import lance
import numpy as np
import pyarrow as pa
import pytest

from checks import assert_agree, assert_same, numbered, ordered
from command import Exit


def call(minio, method, path, query="", body="", headers=None, service="s3"):
    """Make a signed request that pyarrow has no function for, and return the response's headers and body."""
    now = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    scope = [now[:8], "us-east-1", service, "aws4_request"]
    digest = hashlib.sha256(body.encode()).hexdigest()
    signed = {"host": f"127.0.0.1:{minio.port}", "x-amz-content-sha256": digest, "x-amz-date": now} | (headers or {})
    names = ";".join(sorted(signed))
    lines = [method, path, query, *(f"{name}:{signed[name]}" for name in sorted(signed)), "", names, digest]
    text = "\n".join(["AWS4-HMAC-SHA256", now, "/".join(scope), hashlib.sha256("\n".join(lines).encode()).hexdigest()])
    key = f"AWS4{minio.secret}".encode()
    for part in [*scope, text]:
        key = hmac.digest(key, part.encode(), "sha256")
    credential = "/".join([minio.key, *scope])
    signed["authorization"] = f"AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={names}, Signature={key.hex()}"
    connection = HTTPConnection("127.0.0.1", minio.port, timeout=30)
    try:
        connection.request(method, f"{path}?{query}", body, signed)
        response = connection.getresponse()
        answer = response.read()
    finally:
        connection.close()
    assert response.status < 300, answer
    return response.headers, answer


def policy(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **each} for each in statements]})


@pytest.fixture
def bucket(minio):
    name = uuid.uuid4().hex
    call(minio, "PUT", f"/{name}", headers={"x-amz-bucket-object-lock-enabled": "true"})
    return name


def check_each_object(graft, minio, bucket, header, value):
    """Write a table with a file of several parts, and find a header on all its objects."""
    uri = f"s3://{bucket}/table.lance"
    rows = numbered(range(40_000))
    noise = np.random.default_rng(0).random(256 * len(rows), np.float32)
    rows = rows.append_column("vector", pa.FixedSizeListArray.from_arrays(noise, 256))
    with minio.counting() as requests:
        graft.run("create", uri, rows)
    assert requests["PutObjectPart"] > 1
    graft.merge(uri, numbered([1], 1))
    assert lance.dataset(uri).to_table(columns=["vector"], filter="k = 39999") == rows.select(["vector"]).slice(39_999)
    found = [call(minio, "HEAD", f"/{bucket}/table.lance/{name}")[0][header] for name in minio.sizes(uri)]
    assert len(found) > 5 and set(found) == {value}


def test_object_lock(graft, minio, bucket):
    rule = "<Rule><DefaultRetention><Mode>GOVERNANCE</Mode><Days>1</Days></DefaultRetention></Rule>"
    lock = f"<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>{rule}</ObjectLockConfiguration>"
    call(minio, "PUT", f"/{bucket}", "object-lock=", lock)
    check_each_object(graft, minio, bucket, "x-amz-object-lock-mode", "GOVERNANCE")


@pytest.mark.parametrize("kind", ["AES256", "aws:kms"])
def test_encryption(graft, minio, bucket, monkeypatch, kind):
    monkeypatch.setenv("AWS_SERVER_SIDE_ENCRYPTION", kind)
    if kind == "aws:kms":
        monkeypatch.setenv("AWS_SSE_KMS_KEY_ID", "lake-key")
    check_each_object(graft, minio, bucket, "x-amz-server-side-encryption", kind)


def test_anonymous_reads(graft, minio, bucket, monkeypatch):
    uri = f"s3://{bucket}/table.lance"
    graft.run("create", uri, numbered(range(5)))
    resources = [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"]
    public = policy({"Principal": "*", "Action": ["s3:ListBucket", "s3:GetObject"], "Resource": resources})
    call(minio, "PUT", f"/{bucket}", "policy=", public)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "AWS_SKIP_SIGNATURE" in graft.fails("scan", uri)
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    assert_same(graft.scan(uri), numbered(range(5)))
    assert '403 "AccessDenied: Access Denied."' in graft.fails("append", uri, numbered([9]), code=Exit.FAILED)


def test_credentials_limited_to_two_prefixes(graft, minio, bucket, monkeypatch):
    for folder in ("in/feed", "in/other"):
        minio.upload(graft.parquet(numbered(range(5))), f"s3://{bucket}/{folder}/day/rows.parquet")
    prefixes = ["in/feed/*", "out/table.lance/*"]
    limited = policy(
        {
            "Action": "s3:ListBucket",
            "Resource": f"arn:aws:s3:::{bucket}",
            "Condition": {"StringLike": {"s3:prefix": prefixes}},
        },
        {
            "Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"],
            "Resource": [f"arn:aws:s3:::{bucket}/{prefix}" for prefix in prefixes],
        },
    )
    form = urlencode({"Action": "AssumeRole", "Version": "2011-06-15", "Policy": limited})
    _, answer = call(minio, "POST", "/", "", form, {"content-type": "application/x-www-form-urlencoded"}, "sts")
    for variable in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"):
        element = variable.title().replace("_", "")
        monkeypatch.setenv(f"AWS_{variable}", ElementTree.fromstring(answer).findtext(f".//{{*}}{element}"))

    uri = f"s3://{bucket}/out/table.lance"
    graft.run("create", uri, numbered([9]))
    for source in ("in/feed", "in/feed/", "in/feed/*/*.parquet", "in/feed/day/rows.parquet"):
        result = graft.merge(uri, f"s3://{bucket}/{source}")
        assert result["num_inserted"] + result["num_matched"] == 5
    assert_same(ordered(graft.scan(uri)), pa.concat_tables([numbered(range(5)), numbered([9])]))
    assert "AccessDenied" in graft.fails("append", uri, f"s3://{bucket}/in/other/")


def test_hadoops_scheme(graft, minio, prefix):
    hadoop = prefix.replace("s3://", "s3a://")
    minio.upload(graft.parquet(numbered(range(5))), f"{prefix}/feed/rows.parquet")
    graft.run("create", f"{hadoop}/table.lance", f"{hadoop}/feed/*.parquet")
    assert graft.merge("table", f"{hadoop}/feed", "--catalog", hadoop)["num_matched"] == 5
    assert_same(ordered(assert_agree(graft, f"{prefix}/table.lance")), numbered(range(5)))
    assert "inside the Lance table" in graft.fails(
        "append", f"{prefix}/table.lance", f"{hadoop}/table.lance/data", "--source-format", "arrow"
    )
