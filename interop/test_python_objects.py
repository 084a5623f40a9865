"""Dicts, Pydantic models and unlike batches as a source."""

import datetime as dt
import enum
import json
import random
import uuid
from decimal import Decimal

import lance
import numpy as np
import pyarrow as pa
import pydantic
import pytest
from lancedb.pydantic import LanceModel, Vector

from checks import files, ordered

OLD = [{"k": k, "text": "old", "n": 7, "at": None if k == 3 else {"x": 1, "in": {"y": 2, "z": 3}}} for k in range(5)]


def read(path):
    return ordered(lance.dataset(path).to_table()).to_pylist()


def patch(rng, row):
    """Return new values for some fields of a row."""
    kept = {}
    for name, value in row.items():
        if (choice := rng.random()) < 0.55:
            kept[name] = patch(rng, value) if isinstance(value, dict) else type(value)(rng.randrange(100))
        elif choice < 0.7:
            kept[name] = None
    return kept


@pytest.mark.parametrize("missing", ["error", "keep", "null"])
@pytest.mark.parametrize("seed", range(4))
def test_dicts_mean_what_json_lines_mean(lakegraft, tmp_path, missing, seed):
    """However the rows are cut into lists."""
    rng = random.Random(seed)
    with (
        lakegraft.create(tmp_path / "dicts", pa.Table.from_pylist(OLD)) as dicts,
        lakegraft.create(tmp_path / "lines", pa.Table.from_pylist(OLD)) as lines,
    ):
        for _ in range(25):
            rows = [patch(rng, OLD[0]) | {"k": rng.randrange(7)} for _ in range(rng.randint(1, 5))]
            (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
            cut = rng.randint(0, len(rows))
            outcomes = []
            for table, source in [(dicts, iter([rows[:cut], rows[cut:]])), (lines, file)]:
                try:
                    table.merge(source, on="k", duplicates="last", missing=missing)
                    outcomes.append(ordered(table.scan().read_all()).to_pylist())
                except lakegraft.InputError:
                    outcomes.append(None)
            assert outcomes[0] == outcomes[1], rows
            assert outcomes[0] or missing == "error"


@pytest.mark.parametrize("shape", [list, lambda rows: (pa.Table.from_pylist([row]) for row in rows)])
def test_an_absent_key_erases_nothing(lakegraft, path, shape):
    lance.write_dataset(pa.Table.from_pylist(OLD), path)
    rows = [{"k": 1, "text": "new", "n": 1}, {"k": 2, "n": 2}]
    before = files(path)
    with pytest.raises(lakegraft.InputError, match=r'(?s)row 2.*"text".*missing="keep"'):
        lakegraft.merge(path, shape(rows), on="k")
    assert files(path) == before
    lakegraft.merge(path, shape(rows), on="k", missing="keep")
    assert [(row["text"], row["n"]) for row in read(path)[1:3]] == [("new", 1), ("old", 2)]


def test_a_key_that_first_comes_after_many_rows(lakegraft, path):
    rows = ({"k": k, "n": 1} | ({"text": "late", "n": 1.0} if k == 20_000 else {}) for k in range(20_001))
    lance.write_dataset(pa.Table.from_pylist(OLD), path)
    assert lakegraft.merge(path, rows, on="k", missing="keep").num_inserted == 19_996
    assert [row["text"] for row in read(path) if row["text"]] == ["old"] * 5 + ["late"]


class Colour(enum.Enum):
    RED = "red"


class Place(pydantic.BaseModel):
    x: int
    colour: Colour = Colour.RED


ID = uuid.UUID(int=7)
PLACE = pa.struct({"x": pa.int32(), "colour": pa.string()})
VALUES = {
    "uint64": (pa.uint64(), [2**64 - 1, 1], None),
    "decimal": (pa.decimal128(9, 2), [Decimal("1.5"), 2], None),
    "bytes": (pa.binary(), [b"\xff", None], None),
    "uuid": (pa.binary(16), [ID], [ID.bytes]),
    "enum": (pa.string(), [Colour.RED], ["red"]),
    "dates": (
        pa.timestamp("s"),
        [dt.date(2025, 1, 2), dt.datetime(2025, 1, 2, 3)],
        [dt.datetime(2025, 1, 2), dt.datetime(2025, 1, 2, 3)],
    ),
    "vector": (pa.list_(pa.float32(), 2), [np.array([1, 2.5]), [3, 4], None], [[1, 2.5], [3, 4], None]),
    "labels": (pa.list_(pa.string()), [["a", None], [], None], None),
    "model": (PLACE, [Place(x=1), None], [{"x": 1, "colour": "red"}, None]),
    "structs": (pa.list_(PLACE), [[Place(x=1), {"x": 2}]], [[{"x": 1, "colour": "red"}, {"x": 2, "colour": None}]]),
    "map": (pa.map_(pa.int32(), pa.string()), [{1: "a"}, [(2, "b")], {}, None], [[(1, "a")], [(2, "b")], [], None]),
    "json": (pa.json_(), [{"a": [1]}, '{"b":2}', [1, "x"], None], ['{"a":[1]}', '{"b":2}', '[1,"x"]', None]),
}


@pytest.mark.parametrize("kind", VALUES)
def test_values(lakegraft, path, kind):
    column, given, stored = VALUES[kind]
    lance.write_dataset(pa.schema({"k": pa.int64(), "v": column}).empty_table(), path, data_storage_version="2.2")
    lakegraft.merge(path, [{"k": k, "v": value} for k, value in enumerate(given)], on="k")
    assert [row["v"] for row in read(path)] == (stored or given)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        (pa.int32(), 1.5),
        (pa.timestamp("s"), dt.datetime(2025, 1, 2, microsecond=5)),
        (pa.date32(), dt.datetime(2025, 1, 2, 3)),
        (pa.time64("us"), dt.time(1, tzinfo=dt.UTC)),
        (PLACE, {"x": 1, "unknown": 2}),
        (pa.json_(), {"a": float("nan")}),
    ],
)
def test_no_value_is_cut_to_fit(lakegraft, path, column, value):
    lance.write_dataset(pa.schema({"k": pa.int64(), "v": column}).empty_table(), path, data_storage_version="2.2")
    with pytest.raises(lakegraft.InputError, match=r'"v"|v\.unknown'):
        lakegraft.merge(path, [{"k": 1, "v": value}], on="k")


def test_create_takes_the_types_of_a_lance_model(lakegraft, path):
    class Document(LanceModel):
        k: int
        vector: Vector(2)
        note: str | None = None

    lakegraft.create(path, [Document(k=1, vector=[1, 2])]).close()
    assert lance.dataset(path).schema.types == [pa.int64(), pa.list_(pa.float32(), 2), pa.string()]


@pytest.mark.parametrize("error", [ZeroDivisionError, BrokenPipeError, KeyboardInterrupt])
def test_a_failing_generator_merges_nothing(lakegraft, path, error):
    def rows():
        yield from ({"k": k} for k in range(20_000))
        raise error

    lance.write_dataset(pa.Table.from_pylist(OLD), path)
    before = files(path)
    with pytest.raises(error):
        lakegraft.merge(path, rows(), on="k")
    assert files(path) == before


def test_a_generator_without_rows(lakegraft, path):
    lance.write_dataset(pa.Table.from_pylist(OLD), path)
    assert not lakegraft.merge(path, iter([]), on="k").committed
    with pytest.raises(lakegraft.InputError, match="allow_empty_source"):
        lakegraft.merge(path, iter([]), on="k", when="NOT MATCHED BY SOURCE THEN DELETE")
