"""Diffs of versions that Lance wrote, against Lance's own scans of them."""

import random

import lance
import pyarrow as pa
import pytest

import tables
from checks import assert_same, numbered, ordered, upserted

APPLY = [
    "MATCHED AND s._change = 'delete' THEN DELETE",
    "MATCHED AND s._change = 'update' THEN UPDATE SET *",
    "NOT MATCHED AND s._change = 'insert' THEN INSERT *",
]


def by_key(path, version):
    return {row["k"]: row for row in lance.dataset(path, version=version).to_table().to_pylist()}


def expected(path, v1, v2):
    old, new = by_key(path, v1), by_key(path, v2)
    before, after = (lance.dataset(path, version=v).schema.names for v in (v1, v2))
    for k in sorted(old | new):
        was, now = old.get(k, {}), new.get(k, {})
        if any(was.get(name) != now.get(name) for name in before + after):
            change = "update" if was and now else "insert" if now else "delete"
            olds = {f"_old_{name}": was.get(name) for name in before if name != "k"}
            yield {"_change": change} | {name: (now or was).get(name) for name in after} | olds


def test_a_history_of_lances(lakegraft, path, stable):
    table = lance.write_dataset(numbered(range(200)), path, max_rows_per_file=50, enable_stable_row_ids=stable)
    table.delete("k % 7 = 0")
    table.update({"w": "w + 1"}, "k % 10 = 1")
    table.merge_insert("k").when_matched_update_all().execute(numbered(range(20, 70), 2).select(["k", "v"]))
    table.merge_insert("k").when_matched_update_all().when_not_matched_insert_all().execute(
        numbered(range(197, 210), 3)
    )
    table.optimize.compact_files()
    table = lance.dataset(path)
    table.add_columns({"x": "nullif(k % 2, 0)"})
    table.drop_columns(["w"])
    table.checkout_version(2).restore()
    newest = lance.write_dataset(numbered(range(100, 300)), path, mode="overwrite").version

    draw = random.Random(0)
    pairs = [(v, v + 1) for v in range(1, newest)] + [draw.sample(range(1, newest + 1), 2) for _ in range(15)]
    for v1, v2 in pairs:
        assert ordered(lakegraft.diff(path, v1, v2, on="k")).to_pylist() == [*expected(path, v1, v2)], (v1, v2)
    if stable:
        by_id = lakegraft.diff(path, 1, 6).sort_by("k").drop_columns(["_rowid", "_old_k"])
        assert by_id.to_pylist() == [*expected(path, 1, 6)]


@pytest.mark.parametrize("version", ["2.0", "2.2"])
def test_every_type(lakegraft, path, version, mode):
    pool = tables.table(tables.every_type(version), 200)
    old = pool.slice(0, 100).add_column(0, "k", pa.array(range(100)))
    new = pool.slice(100, 30).add_column(0, "k", pa.array(range(80, 110)))
    lance.write_dataset(old, path, data_storage_version=version, enable_stable_row_ids=True)
    lakegraft.merge(path, pa.concat_tables([old.slice(0, 50), new]), on="k", write_mode=mode)

    old = ordered(old)
    forward = ordered(lakegraft.diff(path, 1, 2, on="k"))
    assert_same(forward.select(old.column_names), ordered(new))
    olds = forward.select(["k", *(f"_old_{name}" for name in pool.column_names)]).rename_columns(old.column_names)
    nullable = pa.schema([field.with_nullable(True) for field in old.schema])
    assert_same(olds.slice(0, 20), pa.table(old.slice(80).columns, schema=nullable))

    lakegraft.merge(path, lakegraft.diff(path, 2, 1, on="k"), on="k", when=APPLY, ignore_extra=True)
    assert_same(ordered(lance.dataset(path).to_table()), old)


def test_a_changed_type(lakegraft, path):
    table = lance.write_dataset(pa.table({"k": [1], "n": pa.array([1], pa.int32()), "v": ["a"]}), path)
    table.alter_columns({"path": "n", "data_type": pa.int64()})
    with pytest.raises(lakegraft.InputError, match='"n" is int32 in version 1 and int64 in version 2'):
        lakegraft.diff(path, 1, 2, on="k")
    assert lakegraft.diff(path, 1, 2, on="k", columns="v").num_rows == 0


def test_history_and_restore_from_python(lakegraft, location):
    old, new = numbered(range(10)), numbered(range(8, 13), 1)
    lance.write_dataset(old, location, enable_stable_row_ids=True)
    wrapped = pa.table({"row": new.to_struct_array()})
    lakegraft.merge(location, wrapped, on="k", select="row.*", source_where="row.k < 12", commit_id="one")
    assert_same(ordered(lance.dataset(location).to_table()), ordered(upserted(old, new.slice(0, 4))))
    last = lakegraft.history(location)[-1]
    assert (last["commit_id"], last["merge"]["num_updated"], last["merge"]["num_inserted"]) == ("one", 2, 2)
    assert lakegraft.diff(location, 1, 2).num_rows == 4
    assert lakegraft.restore(location, 1, dry_run=True) == lance.dataset(location).version == 2
    assert lakegraft.restore(location, 1) == 3
    assert_same(lance.dataset(location).to_table(), old)
