"""Writes this folder's Parquet files with pyarrow and DuckDB, and beside each family the rows that it holds."""

import random
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

HERE = Path(__file__).parent
ROWS = 150
rng = random.Random(1)


def maybe(value: Any) -> Any:
    return None if rng.random() < 0.2 else value


def column(make: Any, kind: pa.DataType) -> pa.Array:
    return pa.array([maybe(make()) for _ in range(ROWS)], kind)


def word() -> str:
    return rng.choice(["", "é", "prefix-"]) + "ab" * rng.randrange(12)


def some(make: Any) -> list[Any]:
    return [maybe(make()) for _ in range(rng.randrange(3))]


def write_rows(name: str, table: pa.Table) -> None:
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(HERE / f"{name}.arrows", table.schema, options=options) as out:
        out.write_table(table.combine_chunks())


def write_pyarrow() -> None:
    pair = pa.struct([("a", pa.int8()), ("b", pa.list_(pa.list_(pa.bool_())))])
    table = pa.table(
        {
            "flag": column(lambda: rng.random() < 0.5, pa.bool_()),
            "small": column(lambda: rng.randrange(65536), pa.uint16()),
            "wide": column(lambda: rng.choice([-(2**63), 2**63 - 1, rng.randrange(99)]), pa.int64()),
            "real": column(lambda: rng.randrange(99) / 8, pa.float64()),
            "word": column(word, pa.string()),
            "blob": column(lambda: word().encode(), pa.large_binary()),
            "price": column(lambda: Decimal(rng.randrange(-9999, 9999)) / 100, pa.decimal128(7, 2)),
            "huge": column(lambda: Decimal(rng.randrange(-9, 9) * 10**45), pa.decimal256(50, 0)),
            "at": column(lambda: rng.choice([-1, 0, 253402300799]), pa.timestamp("s", "Asia/Tokyo")),
            "vector": column(lambda: [rng.randrange(4)] * 10, pa.list_(pa.float32(), 10)),
            "tags": column(lambda: [(word(), maybe(1))], pa.map_(pa.string(), pa.int32())),
            "pairs": column(
                lambda: some(lambda: {"a": maybe(-3), "b": maybe(some(lambda: some(bool)))}), pa.list_(pair)
            ),
        }
    )
    encodings = {
        "flag": "RLE",
        "small": "DELTA_BINARY_PACKED",
        "wide": "DELTA_BINARY_PACKED",
        "real": "BYTE_STREAM_SPLIT",
        "word": "DELTA_BYTE_ARRAY",
        "blob": "DELTA_LENGTH_BYTE_ARRAY",
        "huge": "DELTA_BYTE_ARRAY",
    }
    variants: dict[str, dict[str, Any]] = {
        "snappy": {},
        "zstd-v2": {"compression": "zstd", "data_page_version": "2.0", "data_page_size": 64, "write_batch_size": 50},
        "gzip-int96": {"compression": "gzip", "use_deprecated_int96_timestamps": True, "write_page_checksum": True},
        "lz4-fallback": {"compression": "lz4", "dictionary_pagesize_limit": 16, "write_batch_size": 50},
        "brotli-groups": {"compression": "brotli", "row_group_size": 70, "store_decimal_as_integer": True},
        "delta": {"compression": "none", "use_dictionary": False, "column_encoding": encodings},
    }
    write_rows("pyarrow", table)
    for name, options in variants.items():
        pq.write_table(table, HERE / f"pyarrow-{name}.parquet", write_statistics=False, **options)


def write_duckdb() -> None:
    query = f"""
        select i, (i * -1.5)::decimal(9, 2) narrow, (i * 1.5)::decimal(30, 4) wide, md5((i % 5)::varchar)::uuid id,
            json_object('a', i) doc, case when i % 3 > 0 then [i, null] end items, map {{'k': i}} tags, i / 4 ratio
        from range({ROWS}) rows(i)"""
    for version in ("v1", "v2"):
        duckdb.sql(f"copy ({query}) to '{HERE}/duckdb-{version}.parquet' (parquet_version {version})")
    write_rows("duckdb", pq.read_table(HERE / "duckdb-v1.parquet"))


if __name__ == "__main__":
    write_pyarrow()
    write_duckdb()
