"""Lance reads the columns that graft adds, and its writers that began earlier neither lose nor misread them."""

import json
import re

import lance
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tables
from checks import UPDATE, assert_agree, assert_refused, assert_same, files, lineage, numbered, ordered, upserted

OLD = numbered(range(30))
SCORES = pa.table({"k": [2, 3, 12, 99], "score": [0.5, None, 1.5, 2.5]})
WITH_W = SCORES.append_column("w", pa.array([-1, -2, -3, -4]))


def widened(source):
    return upserted(OLD.append_column("score", pa.nulls(OLD.num_rows, pa.float64())), source)


@pytest.fixture
def table(path, stable):
    return lance.write_dataset(OLD, path, max_rows_per_file=10, enable_stable_row_ids=stable)


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_every_type(graft, path, version):
    lance.write_dataset(OLD, path, max_rows_per_file=10, data_storage_version=version)
    source = tables.table(tables.every_type(version), 15).add_column(0, "k", pa.array(range(15)))
    if version == "2.0":  # which cannot store a NULL struct
        source = source.select([field.name for field in source.schema if not pa.types.is_struct(field.type)])
    source = source.select([field.name for field in source.schema if not re.search(r"\bnull\b", str(field.type))])
    graft.merge(path, source, "--add-columns", when=UPDATE)
    rows = ordered(assert_agree(graft, path))
    assert_same(rows.select(OLD.column_names), OLD)
    assert rows.select(source.column_names)[:15].to_pylist() == ordered(source).to_pylist()
    assert all(rows[name][15:].null_count == 15 for name in source.column_names[1:])
    lance.dataset(path).optimize.compact_files()
    assert_same(ordered(assert_agree(graft, path)), rows)


def test_no_other_column_is_rewritten(graft, path, table, stable):
    before, was = files(path), stable and lineage(table)
    result = graft.merge(path, SCORES, "--add-columns", when=UPDATE)
    assert (result["version"], result["added_columns"]) == (2, ["score"])
    written = [file for file in files(path) - before if file.parent.name == "data"]
    assert [lance.file.LanceFileReader(str(file)).metadata().schema.names for file in written] == [["score"]] * 2
    assert_same(assert_agree(graft, path), widened(SCORES[:3]))
    assert_same(lance.dataset(path, version=1).to_table(), OLD)
    if stable:
        assert lineage(lance.dataset(path)) == {k: (1, 2 if k in (2, 3, 12) else 1, was[k][2]) for k in was}


def test_a_dropped_column_does_not_come_back(graft, path, table):
    table.drop_columns(["w"])
    graft.merge(path, pa.table({"k": [0], "n": [7]}), "--add-columns")
    assert assert_agree(graft, path)["n"].to_pylist() == [7] + [None] * 29


def test_a_column_without_a_type_is_refused(graft, path, table):
    source = pa.table({"k": [0], "n": pa.nulls(1)})
    assert 'type of "n"' in assert_refused(graft, path, "merge", path, source, "--on", "k", "--add-columns")


@pytest.mark.parametrize("source", [SCORES, WITH_W], ids=["new_column", "old_column_too"])
@pytest.mark.parametrize("late", ["append", "update", "delete", "merge", "index", "compact", "add_columns"])
def test_lance_writer_that_began_earlier(graft, path, table, mode, source, late):
    result = graft.merge(path, source, "--add-columns", "--write-mode", mode)
    assert result.get("schema_first", False) == (source is WITH_W and mode == "columns")
    expected, change = widened(source), pa.table({"k": [2], "v": ["late"]})
    if late == "append":
        table.insert(numbered([100]))
        expected = upserted(expected, numbered([100]))
    elif late == "update":
        table.update({"v": "'late'"}, "k = 2")
        expected = upserted(expected, change)
    elif late == "merge":
        table.merge_insert("k").when_matched_update_all().execute(change)
        expected = upserted(expected, change)
    elif late == "delete":
        table.delete("k = 3")
        expected = expected.filter(pc.field("k") != 3)
    elif late == "index":
        table.create_scalar_index("w", "BTREE")
    else:
        with pytest.raises(Exception, match="conflict"):
            table.optimize.compact_files() if late == "compact" else table.add_columns({"twice": "k * 2"})
    assert_same(ordered(assert_agree(graft, path)), expected)
    for value in [2, 4, -1]:
        assert_same(lance.dataset(path).to_table(filter=f"w = {value}"), expected.filter(pc.field("w") == value))


def test_whole_jobs_from_python(lakegraft, path, table):
    assert lakegraft.merge(path, SCORES, on="k", when=UPDATE, add_columns=True).added_columns == ("score",)
    sync = {"on": "v", "when": "NOT MATCHED BY SOURCE THEN DELETE", "scope": ["score"]}
    source = pa.table({"v": ["absent"], "score": [0.5]})
    with pytest.raises(lakegraft.InputError, match="max_deleted"):
        lakegraft.merge(path, source, max_deleted=0, **sync)
    assert lakegraft.merge(path, source, max_deleted="5%", **sync).num_deleted == 1

    before = files(path)
    lakegraft.compact(path, purge=True)
    lakegraft.cleanup(path, older_than="0s", grace="0s")
    after = lance.dataset(path)
    assert (len(after.versions()), after.stats.dataset_stats()["num_deleted_rows"]) == (1, 0)
    assert before - files(path)
    assert_same(ordered(after.to_table()), widened(SCORES[:3]).filter(pc.field("k") != 2))


INNER = pa.struct([("a", pa.int64())])
META = pa.struct([("x", pa.int32()), ("inner", INNER), ("spans", pa.list_(INNER))])
WIDER_INNER = pa.struct([*INNER, ("b", pa.string())])
WIDER = pa.struct([("x", pa.int32()), ("inner", WIDER_INNER), ("spans", pa.list_(WIDER_INNER)), ("y", pa.float64())])
METAS = [{"x": 1, "inner": {"a": 1}, "spans": [{"a": 1}, None]}, None, {"x": None, "inner": None, "spans": []}] * 3
NEW_META = {"x": 7, "inner": {"a": 8, "b": "in"}, "spans": [{"a": 9, "b": "item"}], "y": 0.5}


def with_metas(path, **options):
    rows = pa.table({"k": range(9), "meta": pa.array(METAS, META), "last": range(9)})
    return lance.write_dataset(rows, path, max_rows_per_file=3, **options)


@pytest.mark.parametrize("form", ["arrow", "json", "select"])
def test_a_struct_gains_children(graft, path, tmp_path, stable, mode, form):
    with_metas(path, enable_stable_row_ids=stable).create_scalar_index("meta.x", "BTREE")
    rows = [{"k": 1, "meta": NEW_META}, {"k": 20, "meta": NEW_META}]
    source, flags = pa.Table.from_pylist(rows, pa.schema([("k", pa.int64()), ("meta", WIDER)])), []
    if form != "arrow":
        source = tmp_path / "rows.jsonl"
        source.write_text("\n".join(json.dumps({"after": row} if form == "select" else row) for row in rows))
        flags = ["--select", "after.*"] * (form == "select")
    result = graft.merge(path, source, "--add-columns", "--write-mode", mode, *flags)
    assert result["added_columns"] == ["meta.inner.b", "meta.spans.b", "meta.y"]

    expected = pa.array([METAS[0], NEW_META, *METAS[2:], NEW_META], WIDER).to_pylist()
    for step in ["merged", "compacted by graft", "optimized", "compacted by Lance"]:
        table = lance.dataset(path)
        assert table.schema.field("meta").type == WIDER, step
        assert ordered(assert_agree(graft, path))["meta"].to_pylist() == expected, step
        for condition in ["meta.x = 7", "meta.y = 0.5", "meta.inner.b = 'in'"]:
            assert sorted(table.to_table(["k"], filter=condition)["k"].to_pylist()) == [1, 20], step
        assert table.count_rows("meta IS NULL") == 2, step
        if step == "merged":
            graft.run("verify", path)
            graft.run("compact", path)
        elif step == "compacted by graft":
            table.optimize.optimize_indices()
        else:
            table.optimize.compact_files(target_rows_per_fragment=4)
    assert lance.dataset(path, version=2).schema.field("meta").type == META


def test_a_child_is_assigned_by_name(graft, path):
    with_metas(path)
    source = pa.table({"k": [0], "score": [2.5], "meta": [{"unused": 1}]})
    result = graft.merge(path, source, "--add-columns", when=("MATCHED THEN UPDATE SET meta.rank = s.score",))
    assert result["added_columns"] == ["meta.rank"]
    assert ordered(assert_agree(graft, path))["meta"].to_pylist()[:2] == [METAS[0] | {"rank": 2.5}, None]


def test_a_child_that_first_appears_late_in_a_file(graft, path, tmp_path):
    with_metas(path)
    lines = [{"k": k, "meta": {"x": k} | ({"late": True} if k == 50_123 else {})} for k in range(100, 200_000)]
    (source := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert graft.merge(path, source, "--add-columns")["added_columns"] == ["meta.late"]
    assert lance.dataset(path).to_table(["k"], filter="meta.late")["k"].to_pylist() == [50_123]


def test_children_that_lance_cannot_add_are_refused(graft, path, tmp_path):
    source = pa.table({"k": [0], "meta": [{"x": 5, "y": 0.5}]})
    with_metas(path, data_storage_version="2.1")
    assert "only from file format 2.2 on" in assert_refused(
        graft, path, "merge", path, source, "--on=k", "--add-columns"
    )
    assert "added_columns" not in graft.merge(path, source, "--add-columns", "--ignore-extra")

    field = pa.field("meta", pa.struct([("x", pa.int64())]), metadata={"packed": "true"})
    packed = tmp_path / "packed.lance"
    lance.write_dataset(pa.table([[0], [{"x": 1}]], pa.schema([("k", pa.int64()), field])), packed)
    assert 'child to "meta"' in assert_refused(graft, packed, "merge", packed, source, "--on=k", "--add-columns")
