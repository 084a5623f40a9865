"""Sources as pyarrow, DuckDB and Lance write them."""

import datetime as dt
from decimal import Decimal

import duckdb
import lance
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import tables
from checks import assert_agree, assert_refused, assert_same, numbered, ordered, upserted


def everyday(keys, tag):
    """Columns that every source format can hold."""
    keys = list(keys)

    def column(value, kind):
        return pa.array([None if k % 7 == tag else value(k + tag) for k in keys], kind)

    columns = {
        "k": pa.array(keys),
        "flag": column(lambda n: n % 2 == 0, pa.bool_()),
        "small": column(lambda n: -n, pa.int16()),
        "ratio": column(lambda n: n / 7, pa.float64()),
        "price": column(lambda n: Decimal(n) / 4, pa.decimal128(12, 2)),
        "text": column(lambda n: f'naïve, "{n}"\n表', pa.string()),
        "day": column(lambda n: dt.date(2020, 1, 1) + dt.timedelta(n), pa.date32()),
        "at": column(lambda n: dt.datetime(2020, 1, 1) + dt.timedelta(n, n, n), pa.timestamp("us")),
    }
    return pa.table(columns)


def nested(keys, tag):
    rows = everyday(keys, tag)
    rows = rows.append_column("vector", pa.array([[k, tag, 0.5] for k in keys], pa.list_(pa.float32(), 3)))
    return rows.append_column("info", pa.array([{"n": k, "tags": [str(tag)] * (k % 3)} for k in keys]))


def check_source(graft, path, make, write, *flags):
    """Merge the source that write makes of some changes."""
    old, changes = make(range(200), 0), make(range(100, 400), 1)
    lance.write_dataset(old, path)
    graft.merge(path, write(changes), *flags)
    assert_same(ordered(assert_agree(graft, path)), upserted(old, changes))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "zstd", "data_page_version": "2.0", "row_group_size": 64},
        {"compression": "gzip", "use_dictionary": False, "data_page_size": 256, "write_batch_size": 16},
        {"compression": "lz4", "store_schema": False, "store_decimal_as_integer": True},
        {"compression": "brotli", "use_deprecated_int96_timestamps": True},
        {
            "compression": "none",
            "use_dictionary": False,
            "column_encoding": {"k": "DELTA_BINARY_PACKED", "text": "DELTA_BYTE_ARRAY", "ratio": "BYTE_STREAM_SPLIT"},
        },
    ],
    ids=lambda options: options.get("compression", "default"),
)
def test_parquet_by_pyarrow(graft, path, options):
    check_source(graft, path, nested, lambda rows: graft.parquet(rows, **options))


def test_parquet_of_every_type(graft, path):
    specs = [spec for spec in tables.every_type("2.2", "small", "none") if spec.type != "struct_empty"]
    pool = tables.table(specs, 600)

    def make(keys, tag):
        return pool.slice(300 * tag, len(keys)).add_column(0, "k", pa.array(keys))

    check_source(graft, path, make, graft.parquet)


@pytest.mark.parametrize(
    ("name", "options", "make"),
    [
        ("changes.parquet", "", nested),
        ("changes.parquet", "(PARQUET_VERSION v2, COMPRESSION zstd)", nested),
        ("changes.csv", "", everyday),
        ("changes.tsv", "(FORMAT csv, DELIMITER '\t')", everyday),
        ("changes.jsonl", "(FORMAT json)", nested),
    ],
    ids=["parquet", "parquet_v2", "csv", "tsv", "jsonl"],
)
def test_files_by_duckdb(graft, path, tmp_path, name, options, make):
    def write(rows):
        duckdb.connect().register("rows", rows).execute(f"COPY rows TO '{tmp_path / name}' {options}")
        return tmp_path / name

    check_source(graft, path, make, write)


def test_csv_by_pyarrow(graft, path, tmp_path):
    def write(rows):
        pyarrow.csv.write_csv(rows, tmp_path / "changes.csv")
        return tmp_path / "changes.csv"

    check_source(graft, path, everyday, write)


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_arrow_file(graft, path, tmp_path, compression):
    def write(rows):
        options = pa.ipc.IpcWriteOptions(compression=compression)
        with pa.ipc.new_file(tmp_path / "changes.arrow", rows.schema, options=options) as writer:
            writer.write_table(rows, max_chunksize=64)
        return tmp_path / "changes.arrow"

    check_source(graft, path, nested, write)


def test_partitioned_folder(graft, path, tmp_path):
    def write(rows):
        folder = tmp_path / "changes"
        pyarrow.dataset.write_dataset(rows, folder, format="parquet", partitioning=["flag"], partitioning_flavor="hive")
        return folder

    check_source(graft, path, nested, write)


def test_lance_table(graft, path, tmp_path):
    def write(rows):
        extra = pa.concat_tables([rows, nested(range(500, 510), 1)])
        lance.write_dataset(extra, tmp_path / "changes.lance", max_rows_per_file=70).delete("k >= 500")
        return tmp_path / "changes.lance"

    check_source(graft, path, nested, write)


def test_standard_input(graft, path):
    lance.write_dataset(numbered(range(5)), path)
    stream = graft.arrow(numbered(range(3, 8), 1)).read_bytes()
    graft.run("merge", path, "-", "--source-format", "arrow", "--on", "k", stdin=stream)
    assert_same(ordered(assert_agree(graft, path)), upserted(numbered(range(5)), numbered(range(3, 8), 1)))


def test_truncated_parquet(graft, path):
    lance.write_dataset(numbered(range(5)), path)
    source = graft.parquet(numbered(range(500), 1))
    source.write_bytes(source.read_bytes()[:-20])
    assert source.name in assert_refused(graft, path, "merge", path, source, "--on", "k")


def test_pyarrow_reads_the_parquet_of_a_scan(graft, path):
    rows = nested(range(200), 0)
    lance.write_dataset(rows, path)
    output = graft.run("scan", path, "--output", "parquet").stdout
    assert pq.read_table(pa.BufferReader(output)).to_pylist() == rows.to_pylist()
