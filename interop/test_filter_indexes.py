"""LABEL_LIST, NGRAM, ZONEMAP and BLOOMFILTER indexes that graft builds or maintains give Lance's answers."""

import datetime
import random
import struct
from decimal import Decimal

import lance
import pyarrow as pa
import pytest

from checks import DELETE, assert_refused
from texts import index_file, index_versions, sentences, unindexed_rows

NEGATIVE_NAN = struct.unpack("<d", b"\0\0\0\0\0\0\xf8\xff")[0]
INDEXES = {"labels": "LABEL_LIST", "text": "NGRAM", "zoned": "ZONEMAP", "filtered": "BLOOMFILTER"}
CONDITIONS = {
    "labels": [
        "array_has_any(labels, ['a', 'e1'])",
        "array_has_all(labels, ['b', 'c'])",
        "NOT array_has_any(labels, ['a'])",
        "array_has(labels, 'e2')",
    ],
    "text": [
        "contains(text, 'search')",
        "contains(text, 'café')",
        "contains(text, 'a™b')",
        "contains(text, 'edition2')",
    ],
    "zoned": [
        "zoned < 100",
        "zoned = 1300",
        "zoned > 2500",
        "zoned IS NULL",
        "zoned IS NOT NULL",
        "zoned IN (3, 2009)",
    ],
    "filtered": ["filtered = 'v30'", "filtered IN ('v1300', 'v2009')", "filtered IS NULL"],
}


def rows(keys, edition):
    rng, keys = random.Random(edition), list(keys)

    def sometimes(value):
        return None if rng.random() < 0.1 else value

    return pa.table(
        {
            "k": keys,
            "labels": [sometimes(rng.choices(["a", "b", "c", None, f"e{edition}"], k=rng.randrange(4))) for _ in keys],
            "text": [
                text and f"{text[:200]} edition{edition} {'a™b' * (len(text) % 2)}"
                for text in sentences(rng, len(keys))
            ],
            "zoned": [sometimes(rng.choice([1000.0 * edition + k] * 50 + [float("nan"), NEGATIVE_NAN])) for k in keys],
            "filtered": [sometimes(f"v{1000 * edition + k}") for k in keys],
        }
    )


def assert_right_answers(graft, path):
    table = lance.dataset(path)
    for conditions in CONDITIONS.values():
        assert "ScalarIndexQuery" in table.scanner(filter=conditions[0]).explain_plan()
        for condition in conditions:
            got, want = (
                sorted(table.to_table(columns=["k"], filter=condition, use_scalar_index=use)["k"].to_pylist())
                for use in (True, False)
            )
            assert got == want, condition
    report = graft.json("verify", path)
    assert (report["problems"], report["unchecked"]) == ([], [])


@pytest.mark.parametrize("builder", ["lance", "graft"])
def test_upkeep(graft, path, stable, mode, builder):
    table = lance.write_dataset(rows(range(900), 0), path, max_rows_per_file=300, enable_stable_row_ids=stable)
    for column, kind in INDEXES.items():
        if builder == "lance":
            table.create_scalar_index(column, kind)
        else:
            graft.run("index", "create", path, column, "--type", kind)
    versions = index_versions(path)

    def upkeep(*command):
        result = graft.json(*command, path)
        assert result["committed"] and "warnings" not in result
        assert set(unindexed_rows(path).values()) == {0} and index_versions(path) == versions
        assert_right_answers(graft, path)

    graft.merge(path, rows([*range(0, 600, 3), 1000], 1), "--write-mode", mode)
    upkeep("index", "optimize", "--mode", "append")
    graft.merge(path, pa.table({"k": range(0, 900, 7)}), when=DELETE)
    upkeep("compact")
    graft.merge(path, rows(range(0, 1200, 9), 2), "--write-mode", mode)
    upkeep("index", "optimize")
    assert not graft.json("index", "optimize", path)["committed"]
    upkeep("compact", "--purge")

    table = lance.write_dataset(rows(range(2000, 2100), 3), path, mode="append")
    table.optimize.optimize_indices()
    assert_right_answers(graft, path)


def values_of(kind, rng, count):
    """Values of a type, some of them NULL, and a run of NULLs longer than a zone."""
    numbers = [None if rng.random() < 0.1 or 100 <= i < 250 else rng.randrange(100) for i in range(count)]
    if pa.types.is_floating(kind):
        odd = {0: float("nan"), 1: -0.0, 2: float("-inf"), 3: NEGATIVE_NAN, 4: 0.0}
        return pa.array([odd.get(n, n) for n in numbers], pa.float64()).cast(kind)
    convert = {
        pa.bool_(): lambda n: n % 50 > 0,
        pa.string(): lambda n: "é" * n,
        pa.large_binary(): lambda n: b"common prefix" + bytes([255 - n]),
        pa.binary(3): lambda n: bytes([n * 2] * 3),
        pa.decimal128(20, 2): lambda n: Decimal(n - 50),
        pa.date32(): lambda n: datetime.date(1930 + n, 1, 1),
        pa.uint64(): lambda n: n << 57,
        pa.time32("s"): lambda n: n,
    }.get(kind, lambda n: n - 50)
    return pa.array([None if n is None else convert(n) for n in numbers], kind)


HASHED = [pa.int8(), pa.int32(), pa.uint64(), pa.float32(), pa.float64(), pa.string(), pa.large_binary()]
HASHED += [pa.date32(), pa.time32("s"), pa.timestamp("us", "UTC")]
ORDERED = [*HASHED, pa.bool_(), pa.float16(), pa.binary(3), pa.decimal128(20, 2), pa.duration("ms")]


@pytest.mark.parametrize(
    ("index_type", "kinds", "parameters"),
    [
        ("zonemap", ORDERED, {"rows_per_zone": 64}),
        ("bloomfilter", HASHED, {"number_of_items": 64, "probability": 0.01}),
    ],
    ids=["zonemap", "bloomfilter"],
)
def test_zones_are_those_that_lance_makes(graft, path, index_type, kinds, parameters):
    """graft adds zones to Lance's index, which then has those of one that Lance builds anew."""
    rng = random.Random(1)
    data = pa.table({"k": range(900)} | {f"c{i}": values_of(kind, rng, 900) for i, kind in enumerate(kinds)})
    config = lance.indices.IndexConfig(index_type, parameters)
    table = lance.write_dataset(data.slice(800), path)
    for column in data.column_names[1:]:
        table.create_scalar_index(column, config)
    table = lance.write_dataset(data.slice(0, 800), path, mode="append", max_rows_per_file=500)
    # Lance 15 counts deleted rows toward the size of a zone map's zones. graft and Lance 14 do not, which is as valid.
    if index_type == "bloomfilter":
        table.delete("k < 800 AND k % 9 = 0")
    assert "warnings" not in graft.json("index", "optimize", path)
    assert graft.json("verify", path)["unchecked"] == []
    for column in data.column_names[1:]:
        lance.dataset(path).create_scalar_index(column, config, name=f"{column}_theirs")
        ours, theirs = index_file(path, f"{column}_idx", "*"), index_file(path, f"{column}_theirs", "*")
        assert ours.schema == theirs.schema
        assert repr(ours.to_pylist()) == repr(theirs.to_pylist()), data[column].type


def test_labels_of_every_type(graft, path):
    rng, kinds = random.Random(2), [kind for kind in ORDERED if kind != pa.float16()]
    offsets = pa.array([0, *sorted(rng.choices(range(600), k=199)), 600], pa.int32())
    nulls = pa.array([i % 9 == 0 for i in range(200)])
    columns = {
        f"c{i}": pa.ListArray.from_arrays(offsets, values_of(kind, rng, 600), mask=nulls)
        for i, kind in enumerate(kinds)
    }
    lance.write_dataset(pa.table(columns), path)
    for column in columns:
        graft.run("index", "create", path, column, "--type", "label_list")
        lance.dataset(path).create_scalar_index(column, "LABEL_LIST", name=f"{column}_theirs")
        ours, theirs = (index_file(path, f"{column}_{maker}", "*")["keys"] for maker in ("idx", "theirs"))
        assert sorted(map(repr, ours.to_pylist())) == sorted(map(repr, theirs.to_pylist()))
    # Both indexes are sound by one checksum, so they have the same rows for each label.
    report = graft.json("verify", path)
    assert (report["problems"], report["unchecked"]) == ([], [])


def test_columns_that_a_type_does_not_take(graft, path):
    lance.write_dataset(rows(range(9), 0), path)
    for column, kind in [
        ("text", "label_list"),
        ("zoned", "ngram"),
        ("labels", "zonemap"),
        ("labels", "bloomfilter"),
        ("k", "fts"),
    ]:
        message = assert_refused(graft, path, "index", "create", path, column, "--type", kind)
        assert f'column "{column}"' in message and kind in message
    assert "--type fts" in assert_refused(graft, path, "index", "create", path, "text", "--positions")


def test_an_index_on_a_dictionary_is_left_to_lance(graft, path):
    """Lance keeps the keys as a dictionary, and fails to search any others."""
    data = pa.table({"labels": pa.ListArray.from_arrays([0, 1, 2], pa.array(["a", "b"]).dictionary_encode())})
    lance.write_dataset(data, path).create_scalar_index("labels", "LABEL_LIST")
    lance.write_dataset(data, path, mode="append")
    result = graft.json("index", "optimize", path)
    (warning,) = result["warnings"]
    assert not result["committed"] and "dictionary" in warning and "use Lance" in warning


def test_a_name_that_is_taken_by_another_type(graft, path):
    lance.write_dataset(rows(range(9), 0), path).create_scalar_index("text", "INVERTED")
    message = assert_refused(graft, path, "index", "create", path, "text", "--type", "ngram")
    assert '"text_idx", of the type "inverted"' in message and '"ngram" in its place' in message
