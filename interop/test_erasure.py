"""After the erasure recipe of docs/recipes.md, no file under the table has a trace of the erased values."""

import shutil
import struct

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance.file import LanceFileReader

from checks import DELETE, assert_refused

COUNT, DIM, KEY, NUMBER = 400, 8, "zz-planted-key", 0x7A5EC2E7_5EC2E77A
# So far from the others that it becomes a centroid, a word of a codebook and a bound of scalar codes.
VECTOR = np.full(DIM, 1234.5625, np.float32)
TRACES = [b"zz-planted", struct.pack("<q", NUMBER), VECTOR[:2].tobytes(), b"1234.5625"]
SCHEMA = pa.schema(
    [
        pa.field("k", pa.string(), False, {"lance-schema:unenforced-primary-key": "true"}),
        ("n", pa.int64()),
        ("text", pa.string()),
        ("v", pa.list_(pa.float32(), DIM)),
        ("s", pa.struct([("inner", pa.string()), ("numbers", pa.list_(pa.int64()))])),
    ]
)
VALUES = SCHEMA.names[1:]


def ordinary(keys):
    random = np.random.default_rng(0)
    return [
        {"k": f"user-{k}", "n": k, "text": f"t{k % 7}", "v": random.random(DIM), "s": {"inner": "x", "numbers": [k]}}
        for k in keys
    ]


def planted(key):
    inner = {"inner": "zz-planted-inner", "numbers": [NUMBER]}
    return {"k": key, "n": NUMBER, "text": "zz-planted-text", "v": VECTOR, "s": inner}


def build(graft, path, stable, key=KEY, indexes=True):
    """The planted row comes by a merge, whose transaction has a filter of keys."""
    rows = pa.Table.from_pylist(ordinary(range(COUNT)), SCHEMA)
    lance.write_dataset(rows, path, max_rows_per_file=COUNT // 2, enable_stable_row_ids=stable)
    graft.merge(path, pa.Table.from_pylist([planted(key), *ordinary(range(COUNT, COUNT + 30))], SCHEMA))
    if indexes:
        table = lance.dataset(path)
        for column, kind in {"k": "BTREE", "n": "BTREE", "text": "BITMAP", "s.inner": "BTREE"}.items():
            table.create_scalar_index(column, kind)
        table.create_index("v", "IVF_HNSW_SQ", name="graph", num_partitions=2)
        for kind in ["ivf_flat", "ivf_pq", "ivf_sq"]:
            graft.run("index", "create", path, "v", "--type", kind, "--name", kind, "--partitions", 2)


def buffers_of(array):
    """All bytes of an array, also those under NULLs and in a dictionary."""
    inner = buffers_of(array.dictionary) if pa.types.is_dictionary(array.type) else []
    return [buffer.to_pybytes() for buffer in array.buffers() if buffer] + inner


def traces(path):
    """The files that have a trace, in their bytes or once Lance has decoded them."""
    found = set()
    for file in filter(lambda file: file.is_file(), path.rglob("*")):
        contents = [file.read_bytes()]
        if file.suffix in (".lance", ".idx"):
            columns = LanceFileReader(str(file)).read_all().to_table().columns
            contents += [data for column in columns for chunk in column.chunks for data in buffers_of(chunk)]
        has_key_filter = file.suffix in (".txn", ".manifest") and len(contents[0]) > 32 << 10
        if has_key_filter or any(trace in data for trace in TRACES for data in contents):
            found.add(file.relative_to(path))
    return found


def erase(graft, path):
    before = lance.dataset(path)
    rows, indexes = before.to_table().sort_by("k"), {each.name: each.index_type for each in before.describe_indices()}
    graft.run("compact", path, "--purge")
    result = graft.json("cleanup", path, "--older-than", "0s", "--grace", "0s")
    table = lance.dataset(path)
    assert table.to_table().sort_by("k").to_pylist() == rows.to_pylist()
    assert {each.name: each.index_type for each in table.describe_indices()} == indexes
    assert graft.json("verify", path)["unchecked"] == []
    return result


def assert_erased(graft, path):
    assert traces(path)
    assert erase(graft, path)["notes"] == []
    assert traces(path) == set()


def test_a_deleted_row(graft, path, stable):
    build(graft, path, stable)
    kinds = {file.suffix if file.parts[0] != "_indices" else file.name for file in traces(path)}
    scalar = {"page_data.lance", "page_lookup.lance", "bitmap_page_lookup.lance"}
    assert kinds == {".lance", ".txn", ".manifest", "index.idx", "auxiliary.idx", *scalar}
    graft.merge(path, pa.table({"k": [KEY]}), when=(f"MATCHED AND t.k = '{KEY}' THEN DELETE",))
    assert_erased(graft, path)
    table = lance.dataset(path)
    assert all(table.stats.index_stats(each.name)["num_unindexed_rows"] == 0 for each in table.describe_indices())
    assert table.to_table(filter="k = 'user-7'")["n"].to_pylist() == [7]
    nearest = {"column": "v", "q": ordinary([0])[0]["v"], "k": 1, "refine_factor": 20}
    assert table.to_table(nearest=nearest)["_distance"].to_pylist() == [0]


@pytest.mark.parametrize("value", ["NULL", "CASE WHEN t.n = 0 THEN t.{0} END"])
def test_overwritten_values(graft, path, stable, mode, value):
    build(graft, path, stable, "somebody", indexes=value == "NULL")
    assignments = ", ".join(f"{column} = {value.format(column)}" for column in VALUES)
    clause = f"MATCHED THEN UPDATE SET {assignments}"
    graft.merge(path, pa.table({"k": ["somebody"]}), "--write-mode", mode, when=(clause,))
    assert_erased(graft, path)


@pytest.mark.parametrize("engine", ["lance", "graft"])
def test_ordinary_upkeep_is_not_enough(graft, path, engine):
    """It leaves no deleted row and no stale entry, but bounds and centroids."""
    build(graft, path, stable=False)
    lance.dataset(path).delete(f"k = '{KEY}'")
    if engine == "lance":
        lance.dataset(path).optimize.compact_files(materialize_deletions_threshold=0)
    else:
        graft.run("compact", path, "--deleted-share", 0)
        graft.run("index", "optimize", path)
    graft.run("cleanup", path, "--older-than", "0s", "--grace", "0s")
    assert_erased(graft, path)


def test_a_condition_in_the_newest_version(graft, path):
    lance.write_dataset(pa.table({"k": ["a", KEY]}), path, max_rows_per_file=1).delete(f"k = '{KEY}'")
    assert_erased(graft, path)
    assert not graft.json("compact", path, "--purge")["committed"]


def test_dropped_columns(graft, path):
    build(graft, path, True, "somebody", indexes=False)
    graft.run("compact", path)
    lance.dataset(path).drop_columns(["n", "text", "v", "s.inner"])
    graft.merge(path, pa.table({"k": ["somebody"]}), when=("MATCHED THEN UPDATE SET s = NULL",))
    graft.run("compact", path, "--purge")
    assert_erased(graft, path)
    lance.write_dataset(pa.table({"k": ["a"], "s": [{"x": 1, "y": KEY}]}), path, mode="overwrite").drop_columns(["s.y"])
    assert_erased(graft, path)


def test_an_unused_entry_of_a_dictionary(graft, path):
    column = pa.DictionaryArray.from_arrays(pa.array([0, 0], pa.int32()), ["kept", KEY])
    lance.write_dataset(pa.table({"k": ["a", "b"], "d": column}), path)
    assert_erased(graft, path)


def test_the_last_row(graft, path):
    build(graft, path, stable=True)
    graft.merge(path, lance.dataset(path).to_table(columns=["k"]), when=DELETE)
    assert_erased(graft, path)


def test_a_killed_writer(graft, path):
    build(graft, path, stable=True, indexes=False)
    (data,) = (file for file in traces(path) if file.suffix == ".lance")
    shutil.copy(path / data, path / "data" / "abandoned.lance")
    shutil.copy(path / data, path / "data" / ".tmpAbC")
    graft.merge(path, pa.table({"k": [KEY]}), when=DELETE)
    (note,) = erase(graft, path)["notes"]
    assert "data/.tmpAbC" in note
    assert {str(file) for file in traces(path)} <= {"data/.tmpAbC"}


def test_tags_and_branches_are_named(graft, path):
    build(graft, path, stable=True, indexes=False)
    table = lance.dataset(path)
    table.tags.create("audit", 2)
    table.tags.create("release", 2)
    table.create_branch("trial").create_branch("team/deeper")
    table.tags.create("on-trial", ("trial", 2))
    graft.merge(path, pa.table({"k": [KEY]}), when=DELETE)
    result = erase(graft, path)
    assert result["holding_tags"] == ["audit", "on-trial", "release"]
    assert result["holding_branches"] == ["team/deeper", "trial"]
    assert 'branch "trial" still holds old data' in graft.run("cleanup", path).stdout.decode()

    table = lance.dataset(path)
    for tag in result["holding_tags"]:
        table.tags.delete(tag)
    for branch in result["holding_branches"]:
        table.branches.delete(branch)
    table.tags.create("newest", table.version)
    assert_erased(graft, path)
    assert {"holding_tags", "holding_branches"}.isdisjoint(graft.json("cleanup", path))


def test_what_cannot_be_purged_is_named(graft, path):
    build(graft, path, stable=True, indexes=False)
    table = lance.dataset(path)
    table.create_scalar_index("text", "INVERTED", language="German")
    table.create_index("v", "IVF_RQ", num_partitions=1)
    graft.merge(path, pa.table({"k": [KEY]}), when=DELETE)
    message = assert_refused(graft, path, "compact", path, "--purge", "--uncover")
    for name in ["text_idx", "v_idx"]:
        assert f'index "{name}"' in message
        graft.run("index", "drop", path, name)
    assert_erased(graft, path)
