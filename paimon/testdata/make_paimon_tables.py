"""Writes the warehouse of the Go tests with pypaimon, and beside each table the rows that pypaimon reads.

.venv-paimon/bin/python paimon/testdata/make_paimon_tables.py
"""

import shutil
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
from pypaimon import CatalogFactory, Schema
from pypaimon.schema.data_types import AtomicType
from pypaimon.schema.schema_change import SchemaChange

ROOT = Path(__file__).parent / "warehouse"
EVOLVING = {"row-tracking.enabled": "true", "data-evolution.enabled": "true"}
OPTIONS = {**EVOLVING, "deletion-vectors.enabled": "true", "metadata.stats-mode": "truncate(16)"}

shutil.rmtree(ROOT, ignore_errors=True)
catalog = CatalogFactory.create({"warehouse": str(ROOT)})
catalog.create_database("db", False)


def create(name: str, schema: pa.Schema, options: dict[str, str], **keys: list[str]) -> None:
    catalog.create_table(f"db.{name}", Schema.from_pyarrow_schema(schema, options=options, **keys), False)


def builder(name: str) -> Any:
    return catalog.get_table(f"db.{name}").new_batch_write_builder()


def append(name: str, rows: pa.Table) -> None:
    b = builder(name)
    writer = b.new_write()
    writer.write_arrow(rows)
    b.new_commit().commit(writer.prepare_commit())
    writer.close()


def update(name: str, rows: pa.Table) -> None:
    b = builder(name)
    b.new_commit().commit(b.new_update().with_update_type(rows.column_names[1:]).update_by_arrow_with_row_id(rows))


def delete(name: str, ids: list[int]) -> None:
    b = builder(name)
    b.new_commit().commit(b.new_update().delete_by_row_id(ids))


def save(name: str) -> None:
    b = catalog.get_table(f"db.{name}").new_read_builder()
    rows = b.new_read().to_arrow(b.new_scan().plan().splits()).sort_by("k").combine_chunks()
    with pa.ipc.new_stream(ROOT / f"{name}.arrows", rows.schema) as out:
        out.write(rows)


def types() -> None:
    columns = {
        "k": pa.array([0, 1, 2, 3]),
        "flag": pa.array([True, False, None, True]),
        "tiny": pa.array([-128, 127, None, 0], pa.int8()),
        "small": pa.array([-3, 300, None, 0], pa.int16()),
        "int": pa.array([-70000, 5, None, 0], pa.int32()),
        "float": pa.array([-0.5, 1e30, None, 0], pa.float32()),
        "double": pa.array([-1.5, 1e300, None, 0]),
        "money": pa.array([Decimal("-1.25"), Decimal("999.99"), None, 0], pa.decimal128(5, 2)),
        "large": pa.array([Decimal("-1e24"), Decimal("128"), None, 0], pa.decimal128(30, 4)),
        "text": pa.array(["é" * 20, "", None, "a"]),
        "bytes": pa.array([b"\xff" * 9, b"", None, b"a"]),
        "day": pa.array([date(1969, 12, 31), date(2025, 1, 1), None, date(1970, 1, 1)]),
        "time": pa.array([time(1, 2, 3, 4000), time(23, 59), None, time()], pa.time32("ms")),
        "seconds": pa.array([-1, 1_700_000_000, None, 0], pa.timestamp("s")),
        "micros": pa.array([-1, 1_700_000_000_000_001, None, 0], pa.timestamp("us")),
        "nanos": pa.array([-1000, 1_700_000_000_000_001_000, None, 0], pa.timestamp("ns", "UTC")),
        "list": pa.array([["a", None], [], None, ["b"]]),
        "vector": pa.array([[1, 2], [3, 4], [5, 6], [7, 8]], pa.list_(pa.float32(), 2)),
        "map": pa.array([[("a", 1), ("b", None)], [], None, []], pa.map_(pa.string(), pa.int32())),
        "row": pa.array([{"x": 1, "y": [2]}, {"x": None, "y": None}, None, {"x": 0, "y": []}]),
    }
    rows = pa.table(columns)
    create("types", rows.schema, OPTIONS)
    append("types", rows)
    update("types", pa.table({"_ROW_ID": [1], "text": ["z"]}))
    delete("types", [3])
    save("types")


def partitions() -> None:
    rows = pa.table(
        {
            "k": [0, 1],
            "d": [date(2025, 1, 2), None],
            "t": pa.array([datetime(2025, 1, 2, 3, 4, 5, 6000), None], pa.timestamp("us")),
            "s": ["a/b=%é", " "],
            "b": [True, None],
            "m": pa.array([Decimal("-0.50"), None], pa.decimal128(20, 2)),
        }
    )
    for name, legacy in {"parts": "true", "named": "false"}.items():
        options = {**OPTIONS, "partition.legacy-name": legacy, "partition.default-name": "none"}
        create(name, rows.schema, options, partition_keys=rows.column_names[1:])
        append(name, rows)
        save(name)


def evolved() -> None:
    point = pa.struct([("x", pa.int32()), ("y", pa.int32())])
    rows = pa.table({"k": [0, 1], "a": pa.array([1, 2], pa.int32()), "b": ["old", "old"], "c": [1.5, 2.5]})
    rows = rows.append_column("p", pa.array([{"x": 1, "y": 2}, None], point))
    create("evolved", rows.schema, OPTIONS)
    append("evolved", rows)
    update("evolved", pa.table({"_ROW_ID": [1], "a": pa.array([2000], pa.int32())}))
    for change in [
        SchemaChange.drop_column("b"),
        SchemaChange.rename_column("c", "b"),
        SchemaChange.add_column("c", AtomicType("DOUBLE")),
        SchemaChange.update_column_type("a", AtomicType("BIGINT")),
        SchemaChange.drop_column(["p", "x"]),
        SchemaChange.rename_column(["p", "y"], "x"),
        SchemaChange.add_column(["p", "y"], AtomicType("STRING")),
    ]:
        catalog.alter_table("db.evolved", [change])
    save("evolved")


def guarded() -> None:
    rows = pa.table({"k": [0, 1], "v": ["a", "b"]})
    create("indexed", rows.schema, OPTIONS)
    append("indexed", rows)
    catalog.get_table("db.indexed").create_global_index("v")
    append("indexed", pa.table({"k": [2], "v": ["c"]}))

    blobs = rows.append_column("blob", pa.array([b"one", b"two"], pa.large_binary()))
    create("blobs", blobs.schema, OPTIONS)
    append("blobs", blobs)

    create("avro", rows.schema, {**OPTIONS, "file.format": "avro"})
    append("avro", rows)
    create("keyed", rows.schema, {"bucket": "1"}, primary_keys=["k"])
    create("bucketed", rows.schema, {"bucket": "2", "bucket-key": "k"})
    create("plain", rows.schema, {})
    create("empty", rows.schema, EVOLVING)


types()
partitions()
evolved()
guarded()
