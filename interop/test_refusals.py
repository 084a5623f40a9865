"""What graft cannot do with a Lance table is refused by name, before anything is written."""

import lance
import pyarrow as pa
import pytest

import manifests
from checks import DELETE, UPDATE, assert_refused, assert_same, numbered
from command import Exit


def test_legacy_format(graft, path):
    lance.write_dataset(numbered(range(5)), path, data_storage_version="0.1")
    assert "0.1" in assert_refused(graft, path, "scan", path)
    assert "0.1" in assert_refused(graft, path, "merge", path, numbered([1]), "--on", "k")


@pytest.mark.parametrize("flag", [64, 1 << 40])
def test_unknown_reader_flag(graft, path, flag):
    lance.write_dataset(numbered(range(5)), path)
    manifests.set_field(path, manifests.READER_FLAGS, flag)
    assert f"feature flag {flag}" in assert_refused(graft, path, "scan", path)


@pytest.mark.parametrize("command", [["merge", "--on", "k"], ["append"]], ids=["merge", "append"])
def test_unknown_writer_flag(graft, path, command):
    lance.write_dataset(numbered(range(5)), path)
    manifests.set_field(path, manifests.WRITER_FLAGS, 1 << 40)
    assert_same(graft.scan(path), numbered(range(5)))
    assert f"feature flag {1 << 40}" in assert_refused(graft, path, *command, path, numbered([1]))


def test_truncated_data_file(graft, path):
    lance.write_dataset(numbered(range(500)), path)
    (file,) = (path / "data").iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert file.name in assert_refused(graft, path, "merge", path, numbered([1]), "--on", "k", code=Exit.FAILED)


BLOBS = [b"small", b"m" * 100_000, b"l" * 5_000_000]


@pytest.fixture(params=["2.0", "2.1", "2.2"])
def blob_table(request, path, stable):
    """A table with a column `doc` of blobs: version 2 in format 2.2, and version 1 before."""
    if request.param == "2.2":
        field, blobs = lance.blob_field("doc"), lance.blob_array(BLOBS)
    else:
        field = pa.field("doc", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
        blobs = pa.array(BLOBS, field.type)
    rows = numbered(range(3)).append_column(field, blobs)
    lance.write_dataset(rows, path, data_storage_version=request.param, enable_stable_row_ids=stable)
    return path


def test_writing_blobs_is_refused(graft, blob_table):
    source = numbered([1, 7]).append_column("doc", pa.array([b"a", b"b"], pa.large_binary()))
    moves = ["--on", "k", "--when", *UPDATE, "--write-mode", "rows"]
    for args in (["merge", source, "--on", "k"], ["merge", numbered([1]), *moves], ["append", source]):
        message = assert_refused(graft, blob_table, args[0], blob_table, *args[1:])
        assert "blob" in message.replace(str(blob_table.parent), "") and "doc" in message


def test_other_columns_of_a_blob_table(graft, blob_table):
    graft.merge(blob_table, numbered([1], 1), when=UPDATE)
    graft.merge(blob_table, numbered([0]), when=DELETE)

    table = lance.dataset(blob_table)
    table.validate()
    expected = pa.concat_tables([numbered([1], 1), numbered([2])])
    assert_same(table.to_table(columns=["k", "v", "w"]), expected)
    assert_same(graft.scan(blob_table, "--columns", "k,v,w"), expected)
    assert [blob.read() for blob in table.take_blobs("doc", indices=[0, 1])] == BLOBS[1:]
