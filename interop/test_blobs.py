"""Blob columns of both versions: graft writes them, and pylance reads them back byte for byte."""

import json
import os
from pathlib import Path
from urllib.parse import unquote

import lance
import lancedb
import pyarrow as pa
import pyarrow.fs
import pytest

from blobs import V1, VERSIONS, BlobTable, External, assert_docs, bytes_of, externals, payloads, read_docs, rows
from command import Exit

UPDATE = ("MATCHED THEN UPDATE SET *",)
DELETE = ("MATCHED THEN DELETE",)
NOW = ("--older-than", "0s", "--grace", "0s")


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def table(graft, path, version, stable, tmp_path):
    return BlobTable(graft, path, version, base=tmp_path / "media").create(enable_stable_row_ids=stable)


@pytest.fixture
def v2(graft, path, tmp_path):
    return BlobTable(graft, path, "2.2", base=tmp_path / "media").create()


def numbers(keys, v=5):
    return pa.table({"k": pa.array(keys, pa.int64()), "v": [v] * len(keys)})


def files(folder):
    return {file for file in Path(folder).rglob("*") if file.is_file()}


def test_every_operation(graft, table, mode):
    graft.merge(table.location, table.changes(5, 1), "--write-mode", mode)
    table.check()
    graft.run("append", table.location, graft.parquet(table.changes(100, 2)))
    table.check()
    graft.merge(table.location, numbers(list(table.docs)[::2]), "--write-mode", mode, when=UPDATE)
    table.check()
    graft.merge(table.location, numbers([3, 7, 108]), when=DELETE)
    table.docs = {k: doc for k, doc in table.docs.items() if k not in (3, 7, 108)}
    assert graft.json("compact", table.location)["committed"]
    table.check()
    graft.run("cleanup", table.location, *NOW)
    table.check()
    table.check_lance_goes_on()


def test_lance_copies_graft_files_unread(graft, path, version):
    """Its compaction may copy pages as they are, which needs files like its own."""
    table = BlobTable(graft, path, version).create()
    graft.run("append", path, table.changes(100, 1))
    lance.dataset(path).optimize.compact_files(compaction_mode="try_binary_copy")
    table.check()


def test_pages_of_one_value(graft, path, version):
    table = BlobTable(graft, path, version).create()
    for first, doc in [(10_000, None), (20_000, b""), (30_000, b"same")]:
        docs = dict.fromkeys(range(first, first + 3000), doc)
        graft.run("append", path, rows(docs, version))
        table.docs |= docs
    table.check()


def test_an_update_of_other_columns_copies_no_payload(graft, table):
    before = table.sidecars()
    when = ("MATCHED AND t.doc IS NOT NULL THEN UPDATE SET *",)
    result = graft.merge(table.location, numbers([0, 4, 9]), when=when)
    assert result["num_updated"] == 2
    assert table.sidecars() == before
    assert result["bytes_written"] < 20_000
    assert result["bytes_read"] < 500_000
    table.check()


def test_auto_moves_a_row_rather_than_copy_the_blobs_of_others(graft, table):
    source = rows({8: b"new"}, table.version).drop_columns("v")
    assert graft.merge(table.location, source, when=UPDATE)["bytes_written"] < 20_000
    table.docs[8] = b"new"
    table.check()


def test_scan_and_diff(graft, table):
    def docs(column):
        values = column.to_pylist() if table.version != "2.2" else pa.chunked_array(c.storage for c in column.chunks)
        return values if isinstance(values, list) else [content(value) for value in values.to_pylist()]

    def content(value):
        if value is None or value["uri"] is None:
            return value and value["data"]
        whole = Path(unquote(value["uri"].removeprefix("file://"))).read_bytes()
        return whole if value["size"] is None else whole[value["position"] :][: value["size"]]

    scanned = graft.scan(table.location)
    assert scanned.schema.field("doc").type == lance.dataset(table.location).schema.field("doc").type
    assert_docs(dict(zip(scanned["k"].to_pylist(), docs(scanned["doc"]), strict=True)), table.docs)
    assert graft.scan(table.location, "--columns", "k", "--where", "doc IS NULL")["k"].to_pylist() == [0]

    before = lance.dataset(table.location).version
    changed = {5: table.docs[5], 6: table.docs[6][:-1] + b"!", 9: table.docs[9]}
    graft.merge(table.location, rows(changed, table.version))
    stream = graft.run("diff", table.location, before, before + 1, "--on", "k", "--output", "arrow").stdout
    diff = pa.ipc.open_stream(stream).read_all()
    assert diff["k"].to_pylist() == [6]
    assert (docs(diff["_old_doc"]), docs(diff["doc"])) == ([table.docs[6]], [changed[6]])


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary_view(), "blob_array"], ids=str)
@pytest.mark.parametrize("form", ["parquet", "arrow", "python"])
def test_sources(graft, lakegraft, path, version, kind, form):
    table = BlobTable(graft, path, version).create()
    docs = dict(enumerate(payloads(1), 5))
    source = rows(docs)
    if kind != "blob_array":
        source = source.set_column(2, "doc", pa.array(docs.values(), kind))
    if form == "python":
        lakegraft.merge(path, source, on="k")
    else:
        graft.merge(path, getattr(graft, form)(source))
    table.docs |= docs
    table.check()


@pytest.mark.parametrize("source_version", VERSIONS)
def test_a_blob_table_as_the_source(graft, table, source_version, tmp_path):
    source = BlobTable(graft, tmp_path / "source.lance", source_version)
    lance.write_dataset(source.changes(5, 1), source.location, data_storage_version=source_version)
    flags = ["--select", "doc, k, v", "--source-where", "k <> 6 AND (doc IS NOT NULL OR k > 0)"]
    graft.merge(table.location, source.location, *flags, "--memory", "64MiB")
    table.docs |= {k: doc for k, doc in source.docs.items() if k != 6}
    table.check()


@pytest.mark.parametrize("to", VERSIONS)
def test_create_from_a_blob_table(graft, table, to, tmp_path):
    copy = BlobTable(graft, tmp_path / "copy.lance", to, table.docs)
    command = ["create", copy.location, table.location, "--storage-version", to]
    if table.version == "2.2" and to != "2.2":
        assert "a blob of version 2" in graft.fails(*command)
        return
    if table.version == "2.2":
        assert "--allow-external-blobs" in graft.fails(*command)
        assert not files(copy.location)
    graft.run(*command, "--allow-external-blobs")
    copy.check()
    types = {column["name"]: column for column in graft.json("info", copy.location)["columns"]}
    assert types["doc"]["blob_version"] == (2 if to == "2.2" else 1)
    assert "blob_version" not in types["k"]


def test_payloads_that_leave_blobs_are_the_bytes(graft, tmp_path, path):
    source = BlobTable(graft, tmp_path / "source.lance", "2.1").create()
    plain = pa.table({"k": [0], "doc": pa.array([b""], pa.large_binary()), "n": [0]})
    lance.write_dataset(plain, path)
    graft.merge(path, source.location, "--select", "k, doc, length(doc) AS n")
    got = lance.dataset(path).to_table().to_pydict()
    assert_docs(dict(zip(got["k"], got["doc"], strict=True)), source.docs)
    graft.merge(path, source.location, "--ignore-extra")
    got = lance.dataset(path).to_table().to_pydict()
    assert_docs(dict(zip(got["k"], got["doc"], strict=True)), source.docs)
    assert got["n"] == [doc if doc is None else len(doc) for doc in got["doc"]]


def test_add_a_blob_column(graft, path, version):
    lance.write_dataset(numbers(range(12)), path, data_storage_version=version)
    table = BlobTable(graft, path, version, dict.fromkeys(range(12)))
    graft.merge(path, table.changes(5, 1), "--add-columns")
    table.check()


def test_thresholds_of_the_field(graft, path):
    limits = {"inline_size_threshold": 10, "dedicated_size_threshold": 1000, "pack_file_size_threshold": 2000}
    schema = pa.schema([("k", pa.int64()), lance.blob_field("doc", **limits)])
    docs = {k: os.urandom(size) for k, size in enumerate([10, 11, 1000, 1001, 989, 1, 11])}
    data = rows(docs).drop_columns("v").cast(schema)
    lance.write_dataset(data, path)
    graft.run("append", path, data)
    places = [(doc["kind"], doc["blob_id"]) for doc in lance.dataset(path).to_table()["doc"].to_pylist()]
    assert places[len(docs) :] == places[: len(docs)]


@pytest.mark.parametrize("stored", ["2.1", "2.2"])
def test_nested_blobs(graft, path, stored, mode):
    leaf = V1 if stored == "2.1" else lance.blob_field("doc")

    def nested(keys, seed):
        docs = payloads(seed)[: len(keys)]
        blobs = rows(dict(zip(keys, docs, strict=True)), stored)["doc"].chunk(0)
        nulls = pa.array([k == 3 for k in keys])
        struct = pa.StructArray.from_arrays(
            [blobs, pa.array(keys)], fields=[leaf, pa.field("n", pa.int64())], mask=nulls
        )
        columns = {"k": keys, "v": [seed] * len(keys), "s": struct}
        want = {k: {"s": None if k == 3 else {"doc": doc, "n": k}} for k, doc in zip(keys, docs, strict=True)}
        if stored == "2.2":  # Lance cannot read a list of version 1
            ends = [min(2 * i, len(keys)) for i in range(len(keys) + 1)]
            columns["l"] = pa.ListArray.from_arrays(ends, blobs, pa.list_(leaf.with_name("item")))
            for i, k in enumerate(keys):
                want[k]["l"] = docs[ends[i] : ends[i + 1]]
        return pa.table(columns), want

    first, want = nested(list(range(8)), 0)
    lance.write_dataset(first, path, data_storage_version=stored)
    second, changed = nested(list(range(11, 2, -1)), 1)
    graft.merge(path, second, "--write-mode", mode)
    graft.merge(path, numbers([1, 2, 5, 6]), "--write-mode", mode, when=("MATCHED THEN UPDATE SET t.s.n = t.s.n + 0",))
    graft.run("compact", path, "--purge")
    graft.run("cleanup", path, *NOW)
    got = lance.dataset(path).scanner(blob_handling="all_binary").to_table().drop_columns("v").to_pylist()
    same = {row.pop("k"): row for row in got} == want | changed
    assert same


def test_other_columns_beside_a_list_of_version_1(graft, path):
    lists = pa.array([[b"a"], []], pa.list_(V1))
    lance.write_dataset(numbers([0, 1]).append_column("docs", lists), path, data_storage_version="2.0")
    graft.merge(path, numbers([1], 7), when=UPDATE)
    assert graft.scan(path, "--columns", "v")["v"].to_pylist() == [5, 7]
    for command in (["scan"], ["append", numbers([2])]):
        assert "version 1 inside a list" in graft.fails(command[0], path, *command[1:])


def test_purge_and_cleanup_erase_a_payload(graft, table, mode):
    secrets = [table.docs[k] for k in (4, 6, 9)]
    graft.merge(table.location, numbers([4]), when=DELETE)
    graft.merge(table.location, rows({6: None, 9: b"x"}, table.version), "--write-mode", mode)
    del table.docs[4]
    table.docs |= {6: None, 9: b"x"}
    objects = files(table.base)
    graft.run("compact", table.location, "--purge")
    graft.run("cleanup", table.location, *NOW)
    table.check()
    assert [file for file in files(table.location) for secret in secrets if secret[:99] in file.read_bytes()] == []
    assert files(table.base) == objects


def test_cleanup_keeps_the_payloads_of_a_tag(graft, v2):
    tagged = dict(v2.docs)
    lance.dataset(v2.location).tags.create("old", 1)
    graft.merge(v2.location, v2.changes(0, 1))
    graft.merge(v2.location, v2.changes(0, 2))
    before = v2.sidecars()
    graft.run("cleanup", v2.location, *NOW)
    assert v2.sidecars() < before
    v2.check()
    assert_docs(read_docs(lance.dataset(v2.location, version="old")), tagged)


@pytest.mark.parametrize("copy", ["clone", "branch", "graft_branch"])
def test_under_another_base(graft, v2, copy, tmp_path):
    original = lance.dataset(v2.location)
    if copy == "clone":
        location = tmp_path / "clone.lance"
        original.shallow_clone(location, 1)
    else:
        location = v2.location / "tree" / "work"
        if copy == "branch":
            original.create_branch("work")
        else:
            graft.run("branch", "create", v2.location, "work")
    other = BlobTable(graft, location, "2.2", dict(v2.docs), v2.base)
    graft.merge(location, numbers(list(other.docs)[1::2]), "--write-mode", "rows", when=UPDATE)
    graft.merge(location, other.changes(20, 1))
    other.check()
    graft.run("compact", location)
    graft.run("cleanup", v2.location, *NOW)
    other.check()
    v2.check()


def test_publishing_a_branch(graft, v2):
    graft.run("branch", "create", v2.location, "work")
    graft.merge(v2.location, v2.changes(5, 1), "--branch", "work")
    graft.merge(v2.location, v2.location, "--source-version", "work:latest")
    graft.run("branch", "drop", v2.location, "work")
    graft.run("cleanup", v2.location, *NOW)
    assert not files(v2.location / "tree")
    v2.check()


def test_a_lancedb_table(graft, tmp_path, version):
    table = BlobTable(graft, tmp_path / "docs.lance", version).create()
    graft.merge(table.location, table.changes(5, 1))
    opened = lancedb.connect(tmp_path).open_table("docs")
    opened.add(table.changes(100, 2))
    opened.optimize()
    table.check()


def test_a_column_without_ranges(graft, path, tmp_path):
    """Lance gives a blob only `data` and `uri` where a field of version 1 was asked for in format 2.2."""
    table = BlobTable(graft, path, "2.2", {0: b"a"})
    lance.write_dataset(rows(table.docs, "2.1"), path, data_storage_version="2.2")
    whole, _, ranged = externals(tmp_path / "in", 1)
    graft.merge(path, table.changes(1, 1), "--add-columns")
    graft.merge(path, rows({0: whole}), "--allow-external-blobs")
    flags = ["--on", "k", "--allow-external-blobs", "--ignore-extra"]
    assert "has a range" in graft.fails("merge", path, rows({1: ranged}), *flags)
    graft.merge(path, rows({1: ranged}), "--ingest-blobs", tmp_path / "in")
    table.docs |= {0: whole, 1: ranged.data}
    table.check()


def test_on_an_object_store(graft, minio, prefix, version):
    table = BlobTable(graft, f"{prefix}/table.lance", version).create()
    source = BlobTable(graft, f"{prefix}/source.lance", version)
    lance.write_dataset(source.changes(5, 1), source.location, data_storage_version=version)
    graft.merge(table.location, source.location)
    table.docs |= source.docs
    graft.merge(table.location, numbers(list(table.docs)), "--write-mode", "rows", when=UPDATE)
    table.check()

    fs = pyarrow.fs.S3FileSystem(
        endpoint_override=minio.endpoint, access_key=minio.key, secret_key=minio.secret, region=os.environ["AWS_REGION"]
    )
    folder = prefix.removeprefix("s3://")
    data = os.urandom(3_000_000)
    with fs.open_output_stream(f"{folder}/in/a b") as out:
        out.write(data)
    uris = {50: External(f"{prefix}/in/a%20b", data), 51: External(f"{prefix}/in/a%20b", data[5:9], 5)}
    graft.merge(table.location, rows(uris), "--ingest-blobs", f"{prefix}/in")
    table.docs |= {k: doc.data for k, doc in uris.items()}
    graft.run("compact", table.location)
    table.check_lance_goes_on()


def test_uris_outside_the_bases(graft, v2, tmp_path, mode):
    docs = dict(enumerate(externals(tmp_path / "elsewhere", 1), 50))
    source = graft.parquet(rows(docs))
    message = graft.fails("merge", v2.location, source, "--on", "k")
    for part in (source.name, "row 1", '"doc"', "--allow-external-blobs", "--ingest-blobs"):
        assert part in message
    graft.merge(v2.location, source, "--allow-external-blobs")
    v2.docs |= docs

    def descriptors():
        found = lance.dataset(v2.location).to_table().to_pylist()
        return {row["k"]: row["doc"] for row in found if isinstance(v2.docs[row["k"]], External)}

    before = descriptors()
    assert {doc["blob_id"] for doc in before.values()} == {0, 1}
    graft.merge(v2.location, numbers(list(v2.docs)), "--write-mode", mode, when=UPDATE)
    graft.run("compact", v2.location)
    assert descriptors() == before
    v2.check()
    assert "external" in graft.json("verify", v2.location)["unchecked"][0]


def test_ingesting(graft, path, version, tmp_path):
    table = BlobTable(graft, path, version).create()
    folder = tmp_path / "in"
    docs = dict(enumerate(externals(folder, 1), 8))
    for k, doc in enumerate(payloads(2)[1:], 20):
        (folder / str(k)).write_bytes(doc)
        docs[k] = External(str(folder / str(k)), doc)
    docs |= {0: b"beside", 1: None}
    graft.merge(path, rows(docs), "--ingest-blobs", folder)
    table.docs |= {k: bytes_of(doc) for k, doc in docs.items()}
    for file in files(folder):
        file.unlink()
    table.check()


def test_paths_in_text_files(graft, v2, tmp_path):
    (tmp_path / "a").write_bytes(b"from a path")
    csv = tmp_path / "paths.csv"
    csv.write_text(f"k,path\n5,{tmp_path}/a\n6,\n50,{tmp_path}/a\n")
    when = ("MATCHED THEN UPDATE SET doc.uri = s.path", "NOT MATCHED THEN INSERT (k, doc.uri) VALUES (s.k, s.path)")
    graft.merge(v2.location, csv, "--ingest-blobs", tmp_path, when=when)
    v2.docs |= {5: b"from a path", 6: None, 50: b"from a path"}
    v2.check()

    # A blob is one value: it takes no child from the table, or from a dropped duplicate.
    whole, _, ranged = externals(v2.base, 7)
    lines = [
        {"k": 7, "doc": {"uri": ranged.uri, "position": 7, "size": 300}},
        {"k": 7, "doc": {"uri": whole.uri}},
        {"k": 12, "doc": {"uri": whole.uri}},
        {"k": 8, "v": 3},
        {"k": 9, "doc": {"uri": whole.uri}},
        {"k": 9, "v": 3},
    ]
    jsonl = tmp_path / "docs.jsonl"
    jsonl.write_text("\n".join(map(json.dumps, lines)))
    graft.merge(v2.location, jsonl, "--missing", "keep", "--duplicates", "last")
    v2.docs |= {7: whole, 9: whole, 12: whole}
    v2.check()


def test_a_failed_merge_leaves_no_file(graft, v2):
    before = files(v2.location)
    source = rows(dict(enumerate([*payloads(1), External(str(v2.base / "none"), b"")], 5)))
    assert "does not exist" in graft.fails("merge", v2.location, source, "--on", "k", "--ingest-blobs", v2.base)
    assert files(v2.location) == before
    assert all(any(folder.iterdir()) for folder in (v2.location / "data").iterdir() if folder.is_dir())


def test_descriptors_are_no_source(graft, table):
    descriptors = lance.dataset(table.location).to_table()
    assert "descriptors" in graft.fails("merge", table.location, descriptors, "--on", "k")


def test_verify_finds_a_lost_sidecar(graft, v2):
    short, lost = sorted(v2.sidecars())[:2]
    os.truncate(short, short.stat().st_size - 1)
    lost.unlink()
    problems = graft.json("verify", v2.location, code=Exit.FAILED)["problems"]
    assert [sum(str(file) in problem for problem in problems) for file in (short, lost)] == [1, 1]


def test_managed_blobs_are_refused(graft, path):
    data = rows(dict(enumerate(payloads(0)))).replace_schema_metadata({"lance.blob.managed": "true"})
    lance.write_dataset(data, path)
    lance.write_dataset(data, path, mode="overwrite")
    before = files(path)
    for command in (["merge", numbers([1]), "--on", "k"], ["scan"], ["compact"], ["cleanup", *NOW]):
        assert "managed blobs" in graft.fails(command[0], path, *command[1:])
    assert files(path) == before


@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_a_value_too_large_for_memory_is_refused(graft, v2, form):
    source = getattr(graft, form)(rows({1: bytes(17 << 20)}))
    message = graft.fails("merge", v2.location, source, "--on", "k", "--memory", "64MiB")
    for part in (source.name, "--memory", "--ingest-blobs"):
        assert part in message


def test_backfill(graft, lakegraft, path, version):
    """A function gets the payloads of its inputs, and may fill a blob column."""
    table = BlobTable(graft, path, version).create()
    opened = lakegraft.open(path)

    def sizes(batch):
        docs = batch["doc"].storage.field("data") if version == "2.2" else batch["doc"]
        return pa.array([len(doc or b"") for doc in docs.to_pylist()])

    opened.backfill("size", sizes, inputs=["doc"])
    got = lance.dataset(path).to_table(columns=["k", "size"]).to_pydict()
    assert dict(zip(got["k"], got["size"], strict=True)) == {k: len(doc or b"") for k, doc in table.docs.items()}
    opened.backfill("doc", lambda batch: pa.array([b"filled"] * len(batch)), inputs=["k"])
    table.docs[0] = b"filled"
    table.check()


def test_through_paimon_and_back(graft, location, tmp_path):
    """Each kind of payload arrives, and an external blob needs its folder."""
    docs = dict(enumerate([*payloads(1), *externals(tmp_path / "outside", 1)[1:]]))
    first, back = tmp_path / "first.lance", tmp_path / "back.lance"
    lance.write_dataset(rows(docs), first, data_storage_version="2.2", allow_external_blob_outside_bases=True)
    assert "--ingest-blobs" in graft.fails("create", location, first, "--format=paimon")
    graft.run("create", location, first, "--format=paimon", "--ingest-blobs", tmp_path / "outside")
    graft.merge(location, rows(changed := dict(enumerate(payloads(2)[::-2]))))
    graft.merge(location, pa.table({"k": [6]}), when=("MATCHED THEN DELETE",))
    graft.run("compact", location, "--purge")
    assert graft.json("verify", location)["unchecked"] == []
    graft.run("create", back, location)
    assert_docs(read_docs(lance.dataset(back)), {k: doc for k, doc in (docs | changed).items() if k != 6})
