"""Tables whose columns Lance has added, dropped, renamed or cast."""

import itertools

import lance
import pyarrow as pa
import pytest

from checks import assert_agree, assert_same, check_upsert, numbered, ordered
from tables import VERSIONS

COUNT = 60


def add_computed(table):
    table.add_columns({"double_w": "w * 2"})


def add_all_null(table):
    table.add_columns(pa.schema([("later", pa.string()), ("items", pa.list_(pa.int32()))]))


def add_sub_field(table):
    table.add_columns(pa.table({"s": [{"z": float(k)} for k in range(COUNT)]}))


def drop(table):
    table.drop_columns(["v"])


def drop_sub_field(table):
    table.drop_columns(["s.x"])


def drop_and_add_again(table):
    table.drop_columns(["w"])
    table.add_columns({"w": "concat(v, '!')"})


def rename(table):
    table.alter_columns({"path": "v", "name": "label"}, {"path": "s.x", "name": "ex"})


def swap_names(table):
    for old, new in [("v", "t"), ("w", "v"), ("t", "w")]:
        table.alter_columns({"path": old, "name": new})


def cast(table):
    table.alter_columns({"path": "w", "data_type": pa.int32()}, {"path": "v", "data_type": pa.large_string()})


def values(kind, keys):
    """Values of the type that differ from those the table began with."""
    if pa.types.is_struct(kind):
        return pa.StructArray.from_arrays([values(child.type, keys) for child in kind], fields=list(kind))
    if pa.types.is_list(kind):
        return pa.array([[k, -k] for k in keys], kind)
    return pa.array([-k - len(keys) for k in keys]).cast(kind)


def changes(schema, keys):
    return pa.table([pa.array(keys) if f.name == "k" else values(f.type, keys) for f in schema], schema)


STEPS = [add_computed, add_all_null, drop, drop_sub_field, drop_and_add_again, rename, swap_names, cast]


# Lance adds sub-fields only in format 2.2.
@pytest.mark.parametrize(("evolve", "version"), [*itertools.product(STEPS, VERSIONS), (add_sub_field, "2.2")])
def test_merge_after(graft, path, evolve, version, mode):
    rows = numbered(range(COUNT)).append_column("s", pa.array([{"x": k, "y": str(k)} for k in range(COUNT)]))
    table = lance.write_dataset(
        rows, path, data_storage_version=version, max_rows_per_file=20, enable_stable_row_ids=True
    )
    evolve(table)
    table.delete("k % 10 = 1")
    assert_agree(graft, path)

    check_upsert(graft, path, changes(table.schema, range(30, 70, 2)), "--write-mode", mode)
    partial = changes(table.schema, range(0, COUNT, 5)).select(["k", table.schema.names[-1]])
    table = check_upsert(graft, path, partial, "--write-mode", mode)

    expected = ordered(table.to_table())
    table.optimize.compact_files()
    assert_same(ordered(assert_agree(graft, path)), expected)


@pytest.mark.parametrize("version", VERSIONS)
def test_lance_evolves_a_merged_table(graft, path, version, mode):
    graft.run("create", path, numbered(range(COUNT)), "--storage-version", version)
    table = check_upsert(graft, path, numbered(range(50, 70), 1).select(["k", "w"]), "--write-mode", mode)
    expected = ordered(table.to_table())["w"].to_pylist()

    table.add_columns({"copy": "w"})
    table.alter_columns({"path": "w", "data_type": pa.int32()})
    table.drop_columns(["v"])
    assert ordered(assert_agree(graft, path)).to_pydict() == {"k": list(range(70)), "w": expected, "copy": expected}
