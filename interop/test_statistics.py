"""pyarrow and DuckDB skip row groups by the statistics in graft's Parquet files, and miss no row by that."""

import datetime as dt
import io
import math
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

GROUP_ROWS = 128 << 10
LONG = "é" * 200

# Three ascending values of each type.
VALUES = {
    pa.int8(): [-128, 0, 127],
    pa.uint32(): [1, 2**31, 2**32 - 1],
    pa.uint64(): [1, 2**63, 2**64 - 1],
    pa.float32(): [-math.inf, -0.0, 0.5],
    pa.float64(): [-1.5, 0.0, math.inf],
    pa.decimal128(5, 1): [Decimal("-1.5"), Decimal(0), Decimal("0.1")],
    pa.decimal128(30, 1): [Decimal("-25.6"), Decimal("-0.1"), Decimal("25.6")],
    pa.string(): ["", "z", "é"],
    pa.large_string(): ["a" + LONG, "b" + LONG, "c" + LONG],
    pa.binary(): [b"\x00", b"\x7f", b"\xfe" + b"\xff" * 300],
    pa.date32(): [dt.date(1900, 1, 1), dt.date(1970, 1, 1), dt.date(2100, 1, 1)],
    pa.timestamp("s"): [dt.datetime(1900, 1, 1), dt.datetime(1970, 1, 1), dt.datetime(2100, 1, 1)],
}


def written(graft, path, values):
    graft.run("create", path, pa.table({"v": values}))
    file = path.with_suffix(".parquet")
    file.write_bytes(graft.run("scan", path, "--output", "parquet").stdout)
    return file


def count(file, condition, *values):
    return duckdb.execute(f"SELECT count(*) FROM '{file}' WHERE {condition}", values).fetchone()[0]


@pytest.mark.parametrize("kind", VALUES, ids=str)
def test_row_groups_are_skipped(graft, path, kind):
    scalars = [pa.scalar(value, kind) for value in [*VALUES[kind], None]]
    file = written(graft, path, pa.concat_arrays([pa.repeat(value, GROUP_ROWS) for value in scalars]))
    dataset = ds.dataset(file)
    (fragment,) = dataset.get_fragments()
    for value in scalars:
        wanted = ds.field("v") == value if value.is_valid else ds.field("v").is_null()
        assert 0 < len(fragment.split_by_row_group(wanted)) < fragment.num_row_groups
        assert dataset.count_rows(wanted) == GROUP_ROWS
        assert count(file, "v IS NOT DISTINCT FROM ?", value.as_py()) == GROUP_ROWS
    assert count(file, "v > ?", VALUES[kind][0]) == count(file, "v < ?", VALUES[kind][2]) == 2 * GROUP_ROWS


def test_nan_leaves_no_bounds(graft, path):
    file = written(graft, path, [1.0, math.nan, None])
    assert count(file, "v > 5") == count(file, "v IS NULL") == 1


def test_children(graft, path):
    graft.run("create", path, pa.table({"s": [{"x": 3}, {"x": None}, {"x": 1}], "l": [[1], [], None]}))
    group = pq.read_metadata(io.BytesIO(graft.run("scan", path, "--output", "parquet").stdout)).row_group(0)
    found = group.column(0).statistics
    assert (found.min, found.max, found.null_count) == (1, 3, 1)
    assert group.column(1).statistics is None
