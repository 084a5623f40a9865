"""What graft stores must outlive the upkeep of Paimon's Java library, and leave it working."""

import subprocess
from pathlib import Path

import pyarrow as pa
import pytest

from test_paimon import DELETE, PARTITIONS, partitioned
from test_paimon_guest import charge, charged
from warehouse import Table, changed, numbered

from .peer import DEFAULTS


def forget_history(java, table):
    java.run("expire", table, 1)
    java.run("remove-orphans", table)
    assert len(list(Path(str(table)).glob("snapshot/snapshot-*"))) == 1


@pytest.mark.parametrize("beside_data", ["false", "true"])
@pytest.mark.parametrize("kind", [None, *PARTITIONS])
def test_ids_outlive_upkeep(graft, java, readers, warehouse, kind, beside_data):
    rows = partitioned(kind or "int", range(9), 0)
    options = DEFAULTS | {"index-file-in-data-file-dir": beside_data}
    table = warehouse.create(rows.slice(0, 0), partition_keys=["p"] if kind else [], options=options)
    java.append(table, rows.slice(0, 6))
    java.append(table, rows.slice(6))
    for times, upkeep in enumerate(["compact", "reassign", "materialize", "compact-manifests"], 1):
        graft.merge(table, numbered([times]), when=(DELETE,))
        assert not charge(graft, table, f"b{times}")
        java.run(upkeep, table)
        java.append(table, more := partitioned(kind or "int", [10 + times], 0))
        rows = changed(rows, more, [times])
        forget_history(java, table)
        assert all(charge(graft, table, f"b{n}") for n in range(1, times + 1)), upkeep
        java.run("read-system-tables", table)
        readers.check(table, charged(rows, times))
    # The older lists of ids are gone. A file of deletions starts with the byte 1.
    assert sum(file.read_bytes()[0] != 1 for file in Path(str(table)).rglob("index-graft-*")) == 1


@pytest.mark.parametrize("expire", [False, True])
@pytest.mark.parametrize("how", ["overwrite", "truncate", "rollback", "rollback-as-latest"])
def test_ids_are_forgotten_with_their_rows(graft, java, readers, warehouse, how, expire):
    table = warehouse.create(rows := numbered(range(4)), options=DEFAULTS)
    charge(graft, table, "b0")
    java.run("compact", table)
    charge(graft, table, "b1")
    if how == "overwrite":
        java.run(how, table, java.put(rows))
    elif how == "truncate":
        java.run(how, table)
        java.append(table, rows)
    else:
        java.run(how, table, 3)
    java.append(table, more := numbered([9]))
    if expire:
        forget_history(java, table)
    assert [charge(graft, table, batch) for batch in ("b1", "b0")] == [False, how.startswith("rollback")]
    readers.check(table, changed(charged(rows, 2), more))


def test_ids_outlive_a_dropped_partition(graft, java, readers, warehouse):
    table = warehouse.create(rows := numbered(range(4)), partition_keys=["p"], options=DEFAULTS)
    charge(graft, table, "b1")
    java.run("drop-partition", table, "p1")
    assert charge(graft, table, "b1")
    forget_history(java, table)
    assert charge(graft, table, "b1")
    readers.check(table, changed(charged(rows, 1), deleted=[1, 3]))


def test_mixed_partitions_can_be_compacted(graft, java, readers, warehouse):
    table, rows = Table(warehouse, "t"), numbered(range(12))
    graft.run("create", table, rows, "--format=paimon", "--partition-by=p", "--max-rows-per-file=4")
    assert len(table.files()) == 6
    java.run("compact", table)
    assert len(table.files()) == 2
    readers.check(table, rows)


def test_no_restore_across_a_reassignment(graft, java, readers, warehouse):
    parts = numbered(range(4)), numbered(range(4, 8))
    table = warehouse.create(*parts, partition_keys=["p"], options=DEFAULTS)
    table.open().create_global_index("w")
    indexed, ids = table.version, table.row_ids()
    java.run("reassign", table)
    assert table.row_ids() != ids
    for flags in ([], ["--dry-run"]):
        assert "reassign_row_id" in graft.fails("restore", table, indexed, *flags)
    graft.run("append", table, numbered([9]))
    graft.run("restore", table, indexed + 1)
    readers.check(table, pa.concat_tables(parts), filtered="w")


@pytest.mark.parametrize("versions", [[3], [3, 4, 3], [3, 4, 3, 4]])
def test_restored_files_outlive_an_expiry(graft, java, readers, warehouse, versions):
    table = warehouse.create(numbered(range(3)), numbered(range(3, 6)), options=DEFAULTS)
    graft.merge(table, numbered([1]), when=(DELETE,))
    java.run("compact", table)
    for version in versions:
        graft.run("restore", table, version)
    for kept in range(table.version - 1, 0, -1):
        java.run("expire", table, kept)
        readers.check(table, changed(numbered(range(6)), deleted=[1]))


@pytest.mark.parametrize("kind", ["", "data-evolution.enabled=false", "bucket=2 bucket-key=k"])
def test_java_accepts_every_option_that_create_does(graft, java, warehouse, tmp_path, kind):
    source = graft.arrow(rows := numbered(range(2)))
    java.run("list-options", warehouse.create(rows), listing := tmp_path / "options.txt")
    accepted = 0
    for key in listing.read_text().split():
        for value in ["k", "true", "0", "20", "1 gb", "2 h"]:
            table = Table(warehouse, f"t{accepted}")
            command = [graft.binary, "create", str(table), source, "--format=paimon"]
            others = [option for option in kind.split() if not option.startswith(f"{key}=")]
            command += [f"--option={option}" for option in [*others, f"{key}={value}"]]
            done = subprocess.run(command, capture_output=True, check=False)
            if done.returncode != 0:
                assert done.returncode == 2 and key.encode() in done.stderr, done.stderr
                if b"cannot check" in done.stderr:
                    break
                continue
            accepted += 1
            java.run("validate", table)
            java.append(table, numbered([2]))
    assert accepted > 50


def test_a_restored_file_can_be_lifted_again(graft, java, readers, table):
    rows = numbered(range(4))
    java.create(table, rows.schema, {"bucket": "1"}, primary_keys=["k"])
    java.append(table, rows)
    java.run("compact", table)
    graft.run("restore", table, 1)
    java.run("compact", table)
    assert table.version == 4
    java.run("expire", table, 1)
    readers.check(table, rows)
