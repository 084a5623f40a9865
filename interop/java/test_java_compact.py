"""What graft compacts, Paimon's Java library and pypaimon read and go on writing."""

import random

import pyarrow as pa
import pytest

from test_paimon import DELETE, sync
from warehouse import SCHEMA, Readers, changed, numbered, ordered

from .peer import DEFAULTS, JavaError
from .test_java_append import KINDS, fill


def lineage(java, table):
    return {row["k"]: row["_ROW_ID"] for row in java.lineage(table).to_pylist()}


@pytest.mark.parametrize("seed", range(8))
def test_random_upkeep(graft, java, readers, table, seed):
    dice = random.Random(seed)
    java.create(table, SCHEMA, DEFAULTS | {"manifest.merge-min-count": 4}, ["p"] if seed % 2 else [])
    java.append(table, rows := numbered(range(12)))
    java.run("create-tag", table, "start", 1)
    for turn in range(1, 16):
        step = dice.choice(
            ["merge"] * 4 + ["append", "compact", "compact", "purge", "java", "cleanup", "expire", "restore"]
        )
        ids, keys = lineage(java, table), rows["k"].to_pylist()
        if step == "merge":
            source = numbered([*dice.sample(keys, 3), 100 + turn], turn)
            sync(graft, table, source, deleted := source["k"][0].as_py())
            rows = changed(rows, source, [deleted])
        elif step == "append":
            java.append(table, more := numbered([200 + turn, 301 + turn]))
            rows = changed(rows, more)
        elif step == "compact":
            graft.run("compact", table, "--target-rows", dice.choice([1, 6, 1000]))
            assert lineage(java, table) == ids
        elif step == "purge":
            renumbered = graft.json("compact", table, "--purge")["num_renumbered_rows"]
            assert sum(ids[k] != now for k, now in lineage(java, table).items()) == renumbered
        elif step == "java":
            java.run("compact", table)
        elif step == "cleanup":
            graft.run("cleanup", table, "--older-than=0s", "--grace=0s")
        elif step == "expire":
            java.run("expire", table, dice.choice([1, 2]))
        else:
            graft.run("restore", table, "start")
            rows = numbered(range(12))
        readers.check(table, rows)
    Readers(graft).check(table, rows, filtered="w")
    java.run("drop-tag", table, "start")
    readers.check(table, rows, filtered="kvw")


@pytest.mark.parametrize("kind", KINDS)
def test_append_tables(graft, java, readers, table, kind):
    rows = fill(java, table, KINDS[kind], ["p"])
    graft.merge(table, numbered([1, 30]), when=(DELETE,))
    rows = changed(rows, deleted=[1, 30])
    read = java.lineage if "tracked" in kind else java.read
    before = read(table)
    assert graft.json("compact", table)["num_files_added"] == len(table.files())
    assert ordered(read(table)) == ordered(before)
    assert java.run("misplaced-rows", table) == 0
    java.append(table, more := numbered([70]))
    readers.check(table, changed(rows, more), filtered="kw")


def test_a_bucket_keeps_its_order(graft, java, table):
    java.create(table, SCHEMA, {"bucket": 1, "bucket-key": "k", "write-only": "true"})
    for keys in ([9], [8], range(5), [7], [6]):
        java.append(table, numbered(keys))
    assert graft.json("compact", table, "--target-rows=4")["num_files_added"] == 2
    java.append(table, numbered([5]))
    assert java.read(table)["k"].to_pylist() == [9, 8, 0, 1, 2, 3, 4, 7, 6, 5]


@pytest.mark.parametrize("kind", ["vectors", "buckets"])
def test_of_two_compactions_the_later_fails(graft, java, readers, table, kind):
    rows = fill(java, table, KINDS[kind])
    java.run("prepare-compaction", table)
    graft.run("compact", table)
    with pytest.raises(JavaError, match="conflicts"):
        java.run("commit-compaction", table)
    readers.check(table, rows)


@pytest.mark.parametrize("flag", ["--target-rows=1", "--target-rows=99", "--purge"])
@pytest.mark.parametrize("change", ["update", "delete"])
def test_a_writer_that_began_before_a_compaction(graft, readers, warehouse, change, flag):
    """It commits what it meant to, or nothing."""
    table = warehouse.create(numbered(range(4)), numbered(range(4, 8)))
    sync(graft, table, source := numbered([0, 1], 1), 0)
    rows = changed(numbered(range(8)), source, [0])
    late = pa.table({"k": [2], "v": ["late"]})
    commit = table.begin_update(late) if change == "update" else table.begin_delete(2)
    graft.run("compact", table, flag)
    try:
        commit()
    except RuntimeError as error:
        assert "onflict" in str(error)
    else:
        rows = changed(rows, late) if change == "update" else changed(rows, deleted=[2])
    readers.check(table, rows)


@pytest.mark.parametrize("flag", ["--target-rows=1", "--target-rows=99", "--purge"])
def test_a_java_update_that_began_before_a_compaction(graft, java, readers, warehouse, flag):
    table = warehouse.create(numbered(range(2)), numbered(range(2, 4)))
    sync(graft, table, source := numbered([0, 1], 1), 0)
    rows = changed(numbered(range(4)), source, [0])
    java.run("prepare-update", table, "v", java.put(pa.table({"v": ["gone", "late"]})))
    assert graft.json("compact", table, flag)["committed"]
    if flag == "--target-rows=1":  # which leaves the range as it is
        java.run("commit-update", table)
        rows = changed(rows, pa.table({"k": [1], "v": ["late"]}))
    else:
        with pytest.raises(JavaError, match="onflict"):
            java.run("commit-update", table)
    readers.check(table, rows)


def test_global_indexes_stay_valid(graft, readers, warehouse):
    table = warehouse.create(numbered(range(4)), numbered(range(4, 8)))
    table.open().create_global_index("w")
    graft.merge(table, source := pa.table({"k": [1, 7], "v": ["a", "b"]}))
    graft.merge(table, numbered([2]), when=(DELETE,))
    assert "btree on w" in graft.fails("compact", table, "--purge")
    assert graft.json("compact", table)["num_files_added"] == 1
    graft.run("cleanup", table, "--older-than=0s")
    assert graft.json("info", table)["global_indexes"] == ["btree on w"]
    for reader in (readers, Readers(graft)):
        reader.check(table, changed(numbered(range(8)), source, [2]), filtered="w")


def test_vector_files_stay_valid(graft, java, warehouse):
    """pypaimon could not read their ranges if those were joined."""
    rows = pa.table(
        {"k": range(6), "n": [0] * 6, "e": pa.array([[k, 0.5] for k in range(6)], pa.list_(pa.float32(), 2))}
    )
    table = warehouse.create(rows.slice(0, 2), rows.slice(2, 2), options=DEFAULTS | {"vector.file.format": "parquet"})
    table.append(rows.slice(4))
    graft.merge(table, source := pa.table({"k": [1, 5], "n": [7, 7]}), when=("MATCHED THEN UPDATE SET *",))
    graft.merge(table, pa.table({"k": [2]}), when=(DELETE,))
    assert graft.json("compact", table)["num_fragments_added"] == 2
    assert "vector files" in graft.fails("compact", table, "--purge")
    graft.run("cleanup", table, "--older-than=0s", "--grace=0s")
    assert ordered(java.read(table)) == ordered(table.read()) == ordered(changed(rows, source, [2]))
