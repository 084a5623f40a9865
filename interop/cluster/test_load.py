"""create and append whose tasks run on the cluster. internal/cluster/loadjob has most cases."""

import lance
import pyarrow as pa
import pytest

from checks import assert_agree, assert_same, files, numbered
from command import Exit

from .rig import exchanged, relayed

pytestmark = pytest.mark.usefixtures("driver")


def parts(graft, start, stop):
    return [graft.parquet(numbered(range(first, first + 100))) for first in range(start, stop, 100)]


def test_create_and_append(graft, minio, location):
    sizes = ("--max-rows-per-file", 50, "--memory", "128MiB")
    created = relayed(graft.binary, "create", location, *parts(graft, 0, 600), "--source-where", "k >= 10", *sizes)
    appended = relayed(graft.binary, "append", location, *parts(graft, 600, 1000), *sizes)
    assert (created["num_inserted"], appended["num_inserted"], appended["version"]) == (590, 400, 2)
    assert_same(assert_agree(graft, location), numbered(range(10, 1000)))
    assert lance.dataset(location).to_table(with_row_id=True)["_rowid"].to_pylist() == list(range(990))
    assert not exchanged(minio, location)


def test_a_bad_row_is_named_as_on_one_machine(graft, path):
    lance.write_dataset(pa.table({"k": pa.array([0], pa.int8())}), path)
    before = files(path)
    sources = [graft.parquet(pa.table({"k": keys})) for keys in ([1, 2], [3, 300], [400])]
    arguments = ("append", path, *sources, "--max-rows-per-file", 1)
    refusal = relayed(graft.binary, *arguments, code=Exit.BAD_INPUT)
    assert f"{sources[1]} row 2" in refusal["error"]
    assert refusal == graft.json(*arguments, code=Exit.BAD_INPUT)
    assert files(path) == before
