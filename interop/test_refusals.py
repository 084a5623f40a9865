"""What graft cannot do with a Lance table is refused by name, before anything is written."""

import lance
import pytest

import manifests
from checks import assert_refused, assert_same, numbered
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
