"""Small merges, each standing for a kind of fault that merge tools are known for.

Every case runs with and without a BTREE on the key, and with and without stable row ids.
"""

import struct
from collections import Counter

import lance
import pyarrow as pa
import pytest

from checks import DELETE, UPDATE, assert_agree, assert_refused, assert_same, coverage, lineage

KV = pa.schema([("k", pa.int32()), ("v", pa.string())])
KW = pa.schema([("k", pa.int32()), ("w", pa.int64())])
KVW = KV.append(KW.field("w"))


def rows(schema, *tuples):
    schema = pa.schema(schema)
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in tuples], schema)


class Case:
    """One table, written and read by Lance and merged by graft."""

    def __init__(self, graft, path, stable, btree):
        self.graft, self.path, self.stable, self.btree = graft, path, stable, btree

    @property
    def table(self):
        return lance.dataset(self.path)

    def write(self, first, key="k", **options):
        table = lance.write_dataset(first, self.path, enable_stable_row_ids=self.stable, **options)
        if self.btree:
            table.create_scalar_index(key, "BTREE")
        return table

    def merge(self, source, *flags, **options):
        return self.graft.merge(self.path, source, *flags, **options)

    def refused(self, source, *flags):
        return assert_refused(self.graft, self.path, "merge", self.path, source, "--on", "k", *flags)

    def holds(self, *expected):
        found = assert_agree(self.graft, self.path).to_pylist()
        assert Counter(repr(tuple(row.values())) for row in found) == Counter(map(repr, expected))

    def finds(self, condition, *keys):
        assert sorted(self.table.to_table(filter=condition)["k"].to_pylist()) == list(keys)
        assert sorted(self.graft.scan(self.path, "--where", condition)["k"].to_pylist()) == list(keys)

    def has_ids(self, *pairs):
        """With stable row ids, these are the (key, row id) pairs."""
        if self.stable:
            found = self.table.to_table(columns=["k", "_rowid"]).to_pylist()
            assert sorted((row["k"], row["_rowid"]) for row in found) == list(pairs)


@pytest.fixture(params=[False, True], ids=["no_index", "btree"])
def case(request, graft, path, stable):
    return Case(graft, path, stable, request.param)


def counts(result):
    return result["num_updated"], result["num_inserted"], result["num_deleted"]


# Keys


def test_null_key(case):
    case.write(rows(KV, (1, "a")))
    assert counts(case.merge(rows(KV, (None, "n"), (2, "b")))) == (0, 2, 0)
    case.holds((1, "a"), (None, "n"), (2, "b"))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], [(1, None, 1), (1, None, 2), (1, None, 2)]), (["--null-safe"], [(1, None, 2)])],
    ids=["default", "null_safe"],
)
def test_null_in_a_composite_key(case, flags, expected):
    schema = [(name, pa.int32()) for name in "abn"]
    case.write(rows(schema, (1, None, 1)), key="b")
    for _ in range(2):
        case.merge(rows(schema, (1, None, 2)), *flags, on="a,b")
    case.holds(*expected)


@pytest.mark.parametrize(("rule", "kept"), [("first", "x"), ("last", "y"), ("allow", "xy")])
def test_new_key_twice(case, rule, kept):
    case.write(rows(KV, (1, "a")))
    source = rows(KV, (2, "x"), (2, "y"))
    message = case.refused(source)
    assert "k = 2" in message and "--duplicates" in message
    case.merge(source, "--duplicates", rule)
    case.holds((1, "a"), *((2, v) for v in kept))


def test_equal_after_the_cast(case):
    case.write(pa.table({"k": [1], "v": ["a"]}))
    case.merge(pa.table({"k": ["01", "1", "010"], "v": ["x", "y", "z"]}), "--duplicates", "last")
    case.holds((1, "y"), (10, "z"))


@pytest.mark.parametrize("fragment_rows", [1, 2])
def test_key_twice_in_the_table(case, fragment_rows):
    case.write(rows(KV, (1, "a"), (1, "b")), max_rows_per_file=fragment_rows)
    assert counts(case.merge(rows(KV, (1, "x")), when=UPDATE)) == (2, 0, 0)
    case.holds((1, "x"), (1, "x"))
    case.has_ids((1, 0), (1, 1))


def test_fixed_binary_key(case):
    schema = [pa.field("k", pa.binary(4), False), pa.field("n", pa.int32(), False), pa.field("v", pa.string(), False)]
    case.write(rows(schema, (b"\0abc", 1, "a")))
    source = [(b"\0abc", 2, "x"), (b"\0abd", 3, "y")]
    case.merge(rows(schema, *source))
    case.holds(*source)


EXTREME_KEYS = {
    "int64": pa.array([-(2**63), 2**63 - 1]),
    "uint64": pa.array([2**63, 2**64 - 1], pa.uint64()),
    "timestamp_ns": pa.array([2**62, 2**62 + 1], pa.timestamp("ns")),
    "time_ns": pa.array([86_399_999_999_998, 86_399_999_999_999], pa.time64("ns")),
    "date": pa.array([3_000_000, 3_000_001], pa.date32()),
    "decimal128": pa.array([10**38 - 1, -1], pa.decimal128(38, 0)).view(pa.decimal128(38, -2)),
    "decimal256": pa.array([10**75, -1], pa.decimal256(76, 0)).view(pa.decimal256(76, -76)),
    "float16": pa.array([65504.0, 0.5]).cast(pa.float16()),
    "dictionary": pa.array(["old", "new"]).dictionary_encode(),
    "string_view": pa.array(["longer than twelve bytes", "short"], pa.string_view()),
}


@pytest.mark.parametrize("kind", EXTREME_KEYS)
def test_extreme_keys(case, kind):
    source = pa.table({"k": EXTREME_KEYS[kind], "v": ["x", "y"]})
    # Lance builds no BTREE on a dictionary.
    indexed = "v" if kind == "dictionary" else "k"
    schema = case.write(pa.table({"k": EXTREME_KEYS[kind][:1], "v": ["a"]}), key=indexed).schema
    assert counts(case.merge(source)) == (1, 1, 0)
    assert_same(assert_agree(case.graft, case.path).sort_by("v"), source.cast(schema))


def test_awkward_names(case):
    names = ["userId", "action", "__action", "a b"]
    schema = [(name, pa.int32()) for name in names]
    table = case.write(rows(schema, (0,) * 4), key="userId")
    if case.btree:
        for name in names[1:]:
            table.create_scalar_index(f"`{name}`", "BTREE")
    expected = [(0,) * 4]
    for n, name in enumerate(names, 1):
        expected[0] = tuple(old if other == name else n for other, old in zip(names, expected[0], strict=True))
        expected.append((100 + n,) * 4)
        assert counts(case.merge(rows(schema, expected[0], expected[-1]), on=name)) == (1, 1, 0)
    case.holds(*expected)


def test_a_dot_in_the_name_of_a_source_key(case):
    """Lance allows no dot in the name of a table's column, so only a source can have one."""
    case.write(rows(KV, (1, "a")))
    case.merge(pa.table({"a.b": [1, 2], "v": ["x", "y"]}), on="k=a.b")
    case.holds((1, "x"), (2, "y"))


# Clauses


def test_change_feed(case, mode):
    version = case.write(rows(KV, (1, "a"), (2, "b"))).version
    source = rows([*KV, ("op", pa.string())], (1, "A", "U"), (2, None, "D"), (3, "c", "U"), (4, None, "D"))
    when = ("MATCHED AND op = 'D' THEN DELETE", *UPDATE, "NOT MATCHED AND op <> 'D' THEN INSERT *")
    assert counts(case.merge(source, "--write-mode", mode, when=when)) == (1, 1, 1)
    case.holds((1, "A"), (3, "c"))
    assert case.table.version == version + 1


def test_table_test_inside_on(case):
    schema = [("k", pa.int32()), ("cost", pa.int32())]
    case.write(rows(schema, (1, None), (2, 50)))
    source = case.graft.parquet(rows(schema, (1, 10), (2, 20)))
    on = "t.k = s.k AND t.cost IS NULL"
    case.graft.run("sql", f"MERGE INTO '{case.path}' t USING '{source}' s ON {on} WHEN MATCHED THEN UPDATE SET *")
    case.holds((1, 10), (2, 50))


def test_only_what_changed(case):
    case.write(rows(KVW, (1, "a", None), (2, "b", 1), (3, "c", 5)))
    source = [(1, "a", 7), (2, "b", None), (3, "c", 5)]
    result = case.merge(rows(KVW, *source), when=("MATCHED AND t.w IS DISTINCT FROM s.w THEN UPDATE SET *",))
    assert (result["num_updated"], result["num_unchanged"]) == (2, 1)
    case.holds(*source)


def test_condition_on_a_partial_source(case, mode):
    case.write(pa.table({"k": [1, 2], "ts": [10, 20], "body": ["p", "q"]}))
    source = pa.table({"k": [1, 2], "ts": [11, 19]})
    case.merge(source, "--write-mode", mode, when=("MATCHED AND s.ts > t.ts THEN UPDATE SET *",))
    case.holds((1, 11, "p"), (2, 20, "q"))


def test_unreachable_clause(case):
    case.write(rows(KV, (1, "a")))
    second = "MATCHED AND s.v = 'x' THEN UPDATE SET *"
    assert second in case.refused(rows(KV, (1, "x")), "--when", *DELETE, "--when", second)


def test_nan_in_a_condition(case):
    bits = struct.pack("<QQd", 0x7FF8 << 48, 0xFFF8 << 48, 1.0)
    case.write(pa.table({"k": [1, 2, 3], "x": pa.Array.from_buffers(pa.float64(), 3, [None, pa.py_buffer(bits)])}))
    case.merge(pa.table({"k": [1, 2, 3]}), when=("MATCHED AND t.x > 5 THEN DELETE",))
    case.holds((3, 1.0))


def test_merge_on_row_id(case):
    case.write(rows(KV, (1, "a"), (2, "b"))).delete("k = 1")
    source = pa.table({"rid": [0, 1, 99], "v": ["x", "y", "z"]})
    result = case.merge(source, on="_rowid=rid", when=("MATCHED THEN UPDATE SET v = s.v",))
    assert (result["num_matched"], *counts(result)) == (1, 1, 0, 0)
    case.holds((2, "y"))
    case.has_ids((2, 1))


# Columns and size


def test_column_added_later(case, mode):
    case.write(rows(KV, (1, "a"), (2, "b"))).add_columns(KW.field("w"))
    case.merge(rows(KVW, (1, "a", 5), (3, "c", 6)), "--write-mode", mode)
    case.holds((1, "a", 5), (2, "b", None), (3, "c", 6))


def test_empty_table(case):
    version = case.write(rows(KV)).version
    result = case.merge(rows(KV, (1, "a")), when=UPDATE)
    assert (result["committed"], result["version"], case.table.version) == (False, version, version)
    assert counts(case.merge(rows(KV, (1, "a")))) == (0, 1, 0)
    case.holds((1, "a"))
    case.finds("k = 1", 1)


def test_nullable_source_required_column(case):
    case.write(rows([field.with_nullable(False) for field in KV], (1, "a")))
    case.merge(rows(KV, (1, "x")))
    message = case.refused(rows(KV, (1, "y"), (2, None)))
    assert "row 2" in message and '"v"' in message
    case.holds((1, "x"))


def test_struct_to_and_from_null(case, mode):
    schema = [("k", pa.int32()), ("s", pa.struct([("x", pa.int32())]))]
    case.write(rows(schema, (1, {"x": 1}), (2, None), (3, {"x": 3})))
    case.merge(rows(schema, (1, None), (2, {"x": None})), "--write-mode", mode, when=UPDATE)
    case.holds((1, None), (2, {"x": None}), (3, {"x": 3}))


def test_deleted_rows_first(case):
    case.write(rows(KVW, *((k, "a", k) for k in range(20_000)))).delete("k < 10000")
    case.merge(rows(KW, (19_999, -1)), "--write-mode", "columns", when=UPDATE)
    case.holds(*((k, "a", k) for k in range(10_000, 19_999)), (19_999, "a", -1))


def test_very_wide(case, mode):
    names = ["k", *(f"c{n}" for n in range(1, 900))]
    case.write(rows([(name, pa.int32()) for name in names], range(900)))
    case.merge(pa.table({"k": [0], "c500": [-1]}), "--write-mode", mode, when=UPDATE)
    case.holds((*range(500), -1, *range(501, 900)))


# Row ids and indexes


def test_same_key_twice_in_a_row(case, mode):
    case.write(rows(KV, (1, "a"), (2, "b"), (3, "c")))
    for value in "xy":
        case.merge(rows(KV, (1, value)), "--write-mode", mode, when=UPDATE)
    case.holds((1, "y"), (2, "b"), (3, "c"))
    case.has_ids((1, 0), (2, 1), (3, 2))
    case.finds("k = 1", 1)


def test_lineage(case, mode):
    table = case.write(rows(KV, (0, "z")))
    table.insert(rows(KV, (1, "a"), (2, "b")))
    appended = case.table.version
    merged = case.merge(rows(KV, (5, "n"), (1, "A")), "--write-mode", mode)["version"]
    case.holds((0, "z"), (1, "A"), (2, "b"), (5, "n"))
    if case.stable:
        expected = {0: (1, 1, 0), 1: (appended, merged, 1), 2: (appended, appended, 2), 5: (merged, merged, 3)}
        assert lineage(case.table) == expected


def test_interleaved_ids(case, mode):
    case.write(rows(KV, (0, "z")))
    case.merge(rows(KV, *((k, "a") for k in range(1, 7))))
    when = ("MATCHED AND s.v IS NULL THEN DELETE", *UPDATE)
    case.merge(rows(KV, (5, "x"), (3, None), (2, "x")), "--write-mode", mode, when=when)
    case.holds((0, "z"), (1, "a"), (2, "x"), (4, "a"), (5, "x"), (6, "a"))
    case.has_ids(*((k, k) for k in (0, 1, 2, 4, 5, 6)))


def test_indexed_column_changes(case, mode):
    case.write(rows(KVW, (1, "a", 10), (2, "b", 20))).create_scalar_index("w", "BTREE")
    case.merge(rows(KW, (1, 99)), "--write-mode", mode, when=UPDATE)
    upkeep = case.table.optimize
    for step in (lambda: None, upkeep.optimize_indices, upkeep.compact_files, upkeep.optimize_indices):
        step()
        case.finds("w = 99", 1)
        case.finds("w = 10")


def test_key_index_survives(case, mode):
    case.write(rows(KVW, (1, "a", 10), (2, "b", 20), (3, "c", 30))).create_scalar_index("k", "BTREE")
    case.merge(rows(KW, (1, 99)), "--write-mode", mode, when=UPDATE)
    assert 0 in coverage(case.table, "k_idx")
    case.finds("k <= 2", 1, 2)


def test_two_partial_updates(case, mode):
    case.write(rows(KVW, *((k, "a", 0) for k in range(1, 5))), max_rows_per_file=2)
    case.merge(rows(KW, (1, 11)), "--write-mode", mode, when=UPDATE)
    case.merge(rows(KW, (1, 12), (3, 31)), "--write-mode", mode, when=UPDATE)
    case.holds((1, "a", 12), (2, "a", 0), (3, "a", 31), (4, "a", 0))


def test_index_on_the_child_of_a_struct(case, mode):
    case.write(pa.table({"k": [1, 2], "s": [{"x": 1, "y": 0}, {"x": 2, "y": 0}]})).create_scalar_index("s.x", "BTREE")
    case.merge(pa.table({"k": [1], "s": [{"x": 9, "y": 0}]}), "--write-mode", mode, when=UPDATE)
    case.finds("s.x = 9", 1)
    case.finds("s.x = 1")


def test_an_index_that_graft_does_not_read(case, mode):
    case.write(rows(KV, (1, "a"), (2, "b"))).create_scalar_index("k", "ZONEMAP", name="zones")
    for value in "xy":
        case.merge(rows(KV, (1, value)), "--write-mode", mode, when=UPDATE)
    case.holds((1, "y"), (2, "b"))
    case.finds("k = 1", 1)
