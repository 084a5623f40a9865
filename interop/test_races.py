"""A Lance operation that began before a commit of graft's and ends after it loses nothing.

A LanceDataset stays at the version it opened, so an operation on it plans without graft's commit and meets it only
when it commits.
"""

import lance
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from checks import assert_agree, assert_same, lineage, numbered, ordered, upserted

# graft updates w of these in fragments 0 and 1, and inserts the last.
CHANGES = numbered([2, 3, 12, 99], 1).select(["k", "w"])
MERGED = upserted(numbered(range(30)), CHANGES)

overlaps = pytest.mark.parametrize("key", [2, 5, 25], ids=["same_row", "same_fragment", "other_fragment"])


@pytest.fixture
def stale(graft, path, stable, mode):
    """The table as Lance opened it before graft's merge."""
    table = lance.write_dataset(numbered(range(30)), path, max_rows_per_file=10, enable_stable_row_ids=stable)
    graft.merge(path, CHANGES, "--write-mode", mode)
    assert table.version == 1
    return table


def assert_rows(graft, path, expected):
    assert_same(ordered(assert_agree(graft, path)), expected)


@overlaps
def test_update(graft, path, stale, key):
    stale.update({"v": "'late'"}, f"k = {key}")
    assert_rows(graft, path, upserted(MERGED, pa.table({"k": [key], "v": ["late"]})))


@overlaps
def test_delete(graft, path, stale, key):
    stale.delete(f"k = {key}")
    assert_rows(graft, path, MERGED.filter(pc.field("k") != key))


@overlaps
@pytest.mark.parametrize("lance_mode", ["rewrite_rows", "rewrite_columns"])
def test_merge_insert(graft, path, stale, key, lance_mode):
    source = pa.table({"k": [key], "v": ["late"]})
    stale.merge_insert("k").when_matched_update_all().write_mode(lance_mode).execute(source)
    assert_rows(graft, path, upserted(MERGED, source))


def test_append(graft, path, stale):
    stale.insert(numbered([100]))
    assert_rows(graft, path, upserted(MERGED, numbered([100])))


def test_compaction(graft, path, stale, stable):
    before = stable and lineage(lance.dataset(path))
    with pytest.raises(Exception, match="conflict"):
        stale.optimize.compact_files()
    assert_rows(graft, path, MERGED)

    lance.dataset(path).optimize.compact_files()
    assert_rows(graft, path, MERGED)
    if stable:
        assert lineage(lance.dataset(path)) == before


@pytest.mark.parametrize("column", ["k", "w"])
def test_index_build(graft, path, stale, column):
    stale.create_scalar_index(column, "BTREE")
    assert_rows(graft, path, MERGED)
    table = lance.dataset(path)
    assert table.has_index
    for value in [2, 3, 4, 25, 99, *CHANGES["w"].to_pylist()]:
        assert_same(table.to_table(filter=f"{column} = {value}"), MERGED.filter(pc.field(column) == value))


def test_one_new_primary_key_from_both(graft, path, mode):
    key = pa.field("k", pa.int64(), False, {"lance-schema:unenforced-primary-key": "true"})
    schema = numbered([]).schema.set(0, key)
    stale = lance.write_dataset(numbered(range(3)).cast(schema), path)
    graft.merge(path, numbered([1, 7], 1), "--write-mode", mode)
    stale.merge_insert("k").when_matched_update_all().when_not_matched_insert_all().execute(
        numbered([7], 2).cast(schema)
    )
    assert ordered(assert_agree(graft, path))["v"].to_pylist() == ["0-0", "1-1", "0-2", "2-7"]
