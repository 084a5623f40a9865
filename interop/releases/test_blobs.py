"""Older releases of pylance read the blobs that graft writes into their tables, and then append."""

import random

import pyarrow as pa
import pytest

SIZES = [1, 300, 70_000, 5_000_000]


@pytest.mark.releases("pylance")
def test_blobs(release, graft, tmp_path):
    lance = release.module
    for version in ("2.0", "2.1", "2.2")[: 3 if hasattr(lance, "blob_array") else 2]:

        def rows(docs, version=version):
            if version == "2.2":
                field, values = lance.blob_field("doc"), lance.blob_array(list(docs.values()))
            else:
                field = pa.field("doc", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
                values = pa.array(docs.values(), field.type)
            return pa.table({"k": list(docs)}).append_column(field, values)

        def read(path):
            table = lance.dataset(path)
            keys = table.to_table(columns=["k"])["k"].to_pylist()
            blobs = table.take_blobs("doc", indices=list(range(len(keys))))
            return {k: hash(blob.read()) for k, blob in zip(keys, blobs, strict=True)}

        rng, path = random.Random(version), tmp_path / f"{version}.lance"
        old, new = ({k: rng.randbytes(size) for k, size in enumerate(SIZES, first)} for first in (0, 2))
        lance.write_dataset(rows(old), path, data_storage_version=version)
        graft.merge(path, rows(new))
        graft.run("compact", path)
        want = {k: hash(doc) for k, doc in (old | new).items()}
        assert read(path) == want
        lance.write_dataset(rows({9: b"more"}), path, mode="append")
        assert read(path) == want | {9: hash(b"more")}


@pytest.mark.releases("pylance-4")
def test_null_blobs_of_an_early_writer(release, graft, tmp_path):
    """It stores NULL as a descriptor of zeros, and take_blobs leaves such rows out."""
    lance, path = release.module, tmp_path / "table.lance"

    def rows(first, docs):
        keys = pa.table({"k": range(first, first + len(docs))})
        return keys.append_column(lance.blob_field("doc"), lance.blob_array(docs))

    lance.write_dataset(rows(0, [b"a", None, b""]), path, data_storage_version="2.2")
    graft.run("append", path, rows(3, [b"", None, b"b"]))
    for _ in range(2):
        blobs = lance.dataset(path).take_blobs("doc", indices=list(range(6)))
        assert [blob.read() for blob in blobs] == [b"a", b"", b"", b"b"]
        graft.run("compact", path)
