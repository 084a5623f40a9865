"""graft as a guest in a table that pypaimon overwrites, rolls back, branches or compresses in its own way."""

import pyarrow as pa
import pytest
from pypaimon.schema.schema_change import SchemaChange

import test_paimon as shared
from test_paimon import PARTITIONS, partitioned, refused
from warehouse import OPTIONS, Readers, Table, Warehouse, changed, numbered, ordered, s3_options

warehouse = shared.warehouse
readers = shared.readers


def charge(graft, table, batch):
    """Take 10 from w of the row with the key 0, once for each batch, and say whether that was a replay."""
    when = ("MATCHED THEN UPDATE SET w = t.w - 10",)
    return graft.merge(table, pa.table({"k": [0]}), "--commit-id", batch, when=when)["replayed"]


def charged(rows, times):
    return changed(rows, pa.table({"k": [0], "w": [rows["w"][0].as_py() - 10 * times]}))


@pytest.mark.parametrize("partition", [[], ["p"]])
@pytest.mark.parametrize("how", ["overwrite", "truncate", "rollback"])
def test_ids_are_forgotten_with_their_rows(graft, readers, warehouse, how, partition):
    table = warehouse.create(rows := numbered(range(4)), partition_keys=partition)
    charge(graft, table, "b1")
    if how == "overwrite":
        table.overwrite(rows)
    elif how == "truncate":
        table.open().new_batch_write_builder().new_commit().truncate_table()
        table.append(rows)
    else:
        table.open().rollback_to(1)
    assert [charge(graft, table, batch) for batch in ("b2", "b1", "b1")] == [False, False, True]
    readers.check(table, charged(rows, 2))


def test_ids_stay_when_some_rows_go(graft, readers, warehouse):
    table = warehouse.create(rows := numbered(range(4)), partition_keys=["p"])
    charge(graft, table, "b1")
    table.begin_delete(2)()
    table.overwrite(odd := numbered([1, 3], 1))
    assert charge(graft, table, "b1")
    readers.check(table, changed(charged(rows, 1), odd, [2]))


@pytest.mark.parametrize("kind", PARTITIONS)
def test_pypaimon_carries_the_ids(graft, readers, warehouse, kind):
    table = warehouse.create(rows := partitioned(kind, [0, 1, 3], 0), partition_keys=["p"])
    charge(graft, table, "b1")
    table.begin_delete(3)()  # which rewrites the index manifest
    table.open().create_global_index("k")
    for version in range(1, table.version):
        warehouse.catalog.file_io.delete(f"{table}/snapshot/snapshot-{version}")
    assert charge(graft, table, "b1")
    readers.check(table, changed(charged(rows, 1), deleted=[3]), filtered="k")


def test_fallback_branches_are_refused(graft, warehouse):
    table = warehouse.create(numbered(range(4)), partition_keys=["p"])
    table.open().create_tag("start", 1)
    warehouse.catalog.create_branch("db.t", "x", "start")
    table.alter(SchemaChange.set_option("scan.fallback-branch", "x"))
    assert "scan.fallback-branch" in refused(graft, table, numbered([9]))


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2"])
def test_compressed_manifests(graft, readers, warehouse, codec):
    table = warehouse.create(old := numbered(range(4)), options=OPTIONS | {"manifest.compression": codec})
    table.begin_delete(0)()
    graft.merge(table, source := numbered([1, 9], 1))
    readers.check(table, changed(old, source, [0]))


def test_xz_manifests_are_refused(graft, warehouse):
    table = warehouse.create(numbered(range(4)), options=OPTIONS | {"manifest.compression": "xz"})
    assert "manifest.compression" in refused(graft, table, numbered([9]))


def test_upkeep_of_a_branch_on_s3(graft, minio, prefix):
    warehouse = Warehouse(prefix, s3_options(minio))
    table, branch = warehouse.create(numbered(range(4)), numbered(range(4, 8))), Table(warehouse, "t$branch_b")
    graft.run("tag", "create", table, "first", "--version=1")
    graft.run("branch", "create", table, "b")
    graft.merge(table, source := numbered([1, 9], 1), "--branch=b")
    for flags in ([], ["--branch=b"]):
        assert graft.json("compact", table, *flags)["num_files_added"] == 1
        assert graft.json("cleanup", table, "--older-than=0s", *flags)["removed_versions"]
    assert ordered(branch.read()) == ordered(changed(numbered(range(8)), source))
    assert ordered(graft.scan(table, "--version=first")) == ordered(numbered(range(4)))
    before = graft.json("info", table)["bytes_total"]
    graft.run("branch", "drop", table, "b")
    assert graft.json("branch", "list", table)["branches"] == []
    assert graft.json("info", table)["bytes_total"] < before
    Readers(graft).check(table, numbered(range(8)))
