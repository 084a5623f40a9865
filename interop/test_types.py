"""Every type, distribution and field option, in each storage version and in both directions."""

import lance
import numpy as np
import pyarrow as pa
import pytest

import tables
from checks import DELETE, assert_agree, assert_same, check_upsert, decoded, ordered, upserted
from tables import DISTRIBUTIONS, NULLS, OPTIONS, VERSIONS, Spec

pytestmark = pytest.mark.parametrize("version", VERSIONS)


def keyed(rows, keys):
    return rows.add_column(0, "k", pa.array(keys, pa.int64()))


def lance_can_compact(spec):
    """Lance 15 refuses to write some packed structs as full-zip pages, and to compact those that have NULLs."""
    return not spec.type.startswith("packed") or (spec.nulls in ("none", "leaves") and "fullzip" not in spec.options)


def spread(version, nulls):
    """Every type with the pattern of NULLs, or without NULLs where the version has no room for them."""
    specs = {spec.type: spec for spec in tables.every_type(version, nulls="none")}
    specs |= {spec.type: spec for spec in tables.every_type(version, nulls=nulls) if lance_can_compact(spec)}
    return list(specs.values())


def take_turns(graft, path, specs, count, version, stable):
    """Lance writes count rows, graft merges in both modes, Lance does its upkeep and merges, and graft merges again."""
    pool, rng = tables.table(specs, 2 * count), np.random.default_rng(count)

    def changes(keys):
        start = rng.integers(0, pool.num_rows - len(keys))
        return keyed(pool.slice(start, len(keys)), rng.permutation(keys))

    first = keyed(pool.slice(0, count), range(count))
    lance.write_dataset(
        first, path, data_storage_version=version, enable_stable_row_ids=stable, max_rows_per_file=count // 2
    )
    assert_same(assert_agree(graft, path), first)

    check_upsert(graft, path, changes(range(0, count + count // 2, 3)), "--write-mode", "rows")
    check_upsert(graft, path, changes(range(0, count + count // 2, 5)), "--write-mode", "columns")
    half = first.column_names[::2]
    check_upsert(graft, path, changes(range(0, count, 7)).select(half), "--write-mode", "rows")
    table = check_upsert(graft, path, changes(range(0, count, 11)).select(half), "--write-mode", "columns")
    assert table.data_storage_version == version

    # A copy, since Lance 15 panics on a slice of fixed-size lists of structs.
    source = changes(range(0, 2 * count, 13))
    source = source.take(list(range(source.num_rows)))
    expected = upserted(table.to_table(), source)
    assert table.optimize.compact_files().fragments_removed > 1
    table.create_scalar_index("k", "BTREE")
    table.merge_insert("k").use_index(False).when_matched_update_all().when_not_matched_insert_all().execute(source)
    assert_same(ordered(assert_agree(graft, path)), expected)

    check_upsert(graft, path, changes(range(0, 2 * count, 4)))


def test_every_type(graft, path, version, stable):
    take_turns(graft, path, spread(version, "some"), 200, version, stable)


def test_random_columns(graft, path, version, stable):
    specs = tables.random_specs(version, 40, seed=int(stable))
    take_turns(graft, path, [spec for spec in specs if lance_can_compact(spec)], 1200, version, stable)


@pytest.mark.parametrize("nulls", NULLS)
def test_patterns_of_nulls(graft, path, version, nulls):
    pool = tables.table(tables.every_type(version, nulls=nulls), 300)
    lance.write_dataset(keyed(pool.slice(0, 150), range(150)), path, data_storage_version=version)
    check_upsert(graft, path, keyed(pool.slice(150), range(75, 225)), "--write-mode", "rows")
    check_upsert(graft, path, keyed(pool.slice(100, 100), range(0, 200, 2)), "--write-mode", "columns")


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_long_columns(graft, path, version, distribution):
    """Enough rows for several chunks, and for the encodings that short columns do not get."""
    names = ["bool", "int16", "int64", "float32", "decimal128", "string", "large_binary", "list", "list_string"]
    specs = [Spec(name, distribution, nulls) for name in names for nulls in ("none", "some")]
    count = 1500 if distribution == "long" else 6000
    rows = keyed(tables.table(specs, count), range(count))
    lance.write_dataset(rows, path, data_storage_version=version)
    check_upsert(graft, path, keyed(tables.table(specs, count, seed=1), range(count // 2, count + count // 2)))


def test_field_options(graft, path, version):
    kinds = [("int32", "runs"), ("float64", "random"), ("string", "few"), ("string", "ascending"), ("list", "small")]
    specs = [Spec(name, distribution, "some", options) for name, distribution in kinds for options in OPTIONS]
    rows = keyed(tables.table(specs, 5000), range(5000))
    lance.write_dataset(rows, path, data_storage_version=version)
    check_upsert(graft, path, keyed(tables.table(specs, 500, seed=1), range(0, 6000, 12)))


def test_graft_creates_and_appends(graft, path, version, stable):
    rows = keyed(tables.table(spread(version, "some"), 500), range(500))
    flags = ["--storage-version", version, f"--stable-row-ids={str(stable).lower()}"]
    graft.run("create", path, rows.slice(0, 300), *flags)
    graft.run("append", path, rows.slice(300))
    rows = decoded(rows)  # a new table has the value type of a dictionary column

    table = lance.dataset(path)
    assert (table.version, table.data_storage_version, table.has_stable_row_ids) == (2, version, stable)
    assert_same(assert_agree(graft, path), rows)
    assert_same(table.take([499, 0, 300]), rows.take([499, 0, 300]))
    assert_same(lance.dataset(path, version=1).to_table(), rows.slice(0, 300))
    assert_same(graft.scan(path, "--version", 1), rows.slice(0, 300))

    assert graft.merge(path, pa.table({"k": range(100)}), when=DELETE)["num_deleted"] == 100
    lance.dataset(path).optimize.compact_files()
    assert_same(assert_agree(graft, path), rows.slice(100))
