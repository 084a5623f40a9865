"""Format 2.0 stores a NULL struct only by leaving its column out of a fragment."""

import lance
import pyarrow as pa
import pytest

from checks import UPDATE, assert_agree, assert_refused, lineage, ordered

POINT = pa.struct({"x": pa.int64(), "name": pa.string()})
OLD = pa.table({"k": range(4), "v": [0] * 4, "s": pa.array([{"x": k, "name": "a"} for k in range(4)], POINT)})
NARROW = pa.table({"k": range(3, 8), "v": [1] * 5})


def create(path, stable=False, rows=OLD):
    return lance.write_dataset(rows, path, data_storage_version="2.0", enable_stable_row_ids=stable)


def structs(graft, path):
    return ordered(assert_agree(graft, path))["s"].to_pylist()


def test_an_insert_stores_what_lance_stores(graft, path, tmp_path, stable, mode):
    """Lance 15 takes such a source only with an index on the key. Releases up to 4 always do."""
    theirs = create(tmp_path / "theirs", stable)
    theirs.create_scalar_index("k", "BTREE")
    theirs.merge_insert("k").when_matched_update_all().when_not_matched_insert_all().execute(NARROW)
    create(path, stable)
    graft.merge(path, NARROW, "--write-mode", mode)
    assert structs(graft, path) == OLD["s"].to_pylist() + [None] * 4
    assert ordered(lance.dataset(path).to_table()) == ordered(lance.dataset(tmp_path / "theirs").to_table())
    graft.run("verify", path)


def test_such_rows_can_be_moved_set_and_compacted(graft, path, stable):
    create(path, stable)
    graft.run("append", path, NARROW[1:])
    before = stable and lineage(lance.dataset(path))
    graft.merge(path, pa.table({"k": [5, 2, 6, 1], "v": [2] * 4}), "--write-mode", "rows")
    graft.merge(path, pa.table({"k": [4], "s": pa.array([{"x": 9, "name": "b"}], POINT)}), when=UPDATE)
    wanted = [*OLD["s"].to_pylist(), {"x": 9, "name": "b"}, None, None, None]
    assert structs(graft, path) == wanted
    graft.run("compact", path)
    assert structs(graft, path) == wanted
    assert len(lance.dataset(path).get_fragments()) == 2
    if stable:
        assert all(now[::2] == before[k][::2] for k, now in lineage(lance.dataset(path)).items())


@pytest.mark.parametrize("rows_per_file", [1, 1000])
def test_a_null_in_the_source_is_refused_as_by_lance(graft, path, rows_per_file):
    """Lance could not compact the table afterwards."""
    create(path)
    source = pa.table({"k": [8, 9], "s": pa.array([None, {"x": 1}], POINT)})
    message = assert_refused(graft, path, "merge", path, source, "--on", "k", "--max-rows-per-file", rows_per_file)
    assert "NULL struct" in message


def test_every_set_of_null_structs(graft, path):
    def rows(keys):
        columns = {f"s{bit}": pa.array([None if k >> bit & 1 else {"x": k} for k in keys], POINT) for bit in range(4)}
        return pa.table({"k": keys} | columns)

    create(path, rows=rows([0]))
    graft.run("append", path, pa.table({"k": [15]}))
    graft.merge(path, rows(range(100)))
    assert ordered(assert_agree(graft, path)) == rows(range(100))
