"""The tests of test_paimon.py with Paimon's Java library as the reader, and more with it as the writer."""

import pytest

import test_paimon as shared
from test_paimon import PARTITIONS, SCALARS, partitioned, sync, typed
from warehouse import Readers, Table, changed, numbered

from .peer import DEFAULTS

test_taking_turns = shared.test_taking_turns
test_taking_turns_at_a_table_of_grafts = shared.test_taking_turns_at_a_table_of_grafts
test_a_table_without_a_snapshot = shared.test_a_table_without_a_snapshot
test_statistics_prune = shared.test_statistics_prune
test_types = shared.test_types
test_schema_changes = shared.test_schema_changes
test_add_columns = shared.test_add_columns
test_scope = shared.test_scope
test_many_pages = shared.test_many_pages
test_writers_that_began_earlier = shared.test_writers_that_began_earlier_and_touch_something_else
test_a_move_to_another_partition = shared.test_a_move_to_another_partition
test_global_index = shared.test_global_index


def test_types_that_java_wrote(graft, java, readers, warehouse):
    old = typed(range(8), 0)
    table = warehouse.create(old.slice(0, 0), options=DEFAULTS)
    java.append(table, old)
    sync(graft, table, source := typed([1, 2, 3, 8, 9], 61), 2)
    readers.check(table, changed(old, source, [2]), filtered=SCALARS)


@pytest.mark.parametrize("legacy", ["true", "false"])
@pytest.mark.parametrize("kind", PARTITIONS)
def test_partitions_that_java_wrote(graft, java, readers, warehouse, kind, legacy):
    old = partitioned(kind, [0, 1, 3, 4], 0)
    table = warehouse.create(
        old.slice(0, 0), partition_keys=["p"], options=DEFAULTS | {"partition.legacy-name": legacy}
    )
    java.append(table, old)
    sync(graft, table, source := partitioned(kind, [0, 1, 3, 5, 6, 8], 1), 3)
    java.append(table, more := partitioned(kind, [9, 10, 11], 2))
    readers.check(table, changed(changed(old, source, [3]), more), filtered="p")


@pytest.mark.parametrize("kind", PARTITIONS)
def test_both_libraries_read_grafts_partitions(graft, readers, warehouse, kind):
    table, rows = Table(warehouse, "t"), partitioned(kind, range(3), 0)
    graft.run("create", table, rows, "--format=paimon", "--partition-by=p")
    readers.check(table, rows)
    Readers(graft).check(table, rows)


@pytest.mark.parametrize("bitmap64", ["false", "true"])
def test_compaction(graft, java, readers, warehouse, bitmap64):
    table = warehouse.create(numbered([]), options=DEFAULTS | {"deletion-vectors.bitmap64": bitmap64})
    java.append(table, rows := numbered(range(10)))
    for turn in (1, 2):
        sync(graft, table, source := numbered([turn, 5, 10 + turn], turn), turn)
        readers.check(table, rows := changed(rows, source, [turn]))
        java.run("compact", table)
        assert len(table.files()) == 1
        readers.check(table, rows, filtered="kvw")


def test_renaming_an_updated_column(graft, readers, warehouse):
    readers.check(*shared.renamed_after_update(warehouse, lambda table, rows: graft.merge(table, rows)))
