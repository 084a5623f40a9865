"""The side of pypaimon and pypaimon-rust in the benchmark, on the table db.t of a warehouse.

A merge, a write and a scan print their seconds. create and read take and give an Arrow stream. Each batch of it
becomes a snapshot.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import redirect_stdout
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pypaimon import CatalogFactory, Schema
from pypaimon.ray import WhenMatched, WhenNotMatched, merge_into
from pypaimon.schema.data_types import PyarrowFieldParser
from pypaimon_rust.datafusion import SQLContext

from . import cluster

_NAME = "db.t"
_VERBS = ["create", "create-keyed", "read", "ray", "sql", "merge", "upsert", "write", "insert", "scan", "select"]
_OPTIONS = {"row-tracking.enabled": "true", "data-evolution.enabled": "true"}
_NATIVE = {"write.native.enabled": "true", "read.native.enabled": "true", "commit.native.enabled": "true"}


def _open(warehouse: str, native: bool = False) -> Any:
    table = CatalogFactory.create({"warehouse": warehouse}).get_table(_NAME)
    return table.copy(_NATIVE) if native else table


def _sql(warehouse: str) -> Any:
    context = SQLContext()
    context.register_catalog("paimon", {"warehouse": warehouse}, "db")
    return context


def _create(warehouse: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch], keyed: bool = False) -> None:
    catalog = CatalogFactory.create({"warehouse": warehouse})
    catalog.create_database("db", False)
    layout = {"primary_keys": ["id"], "options": {"bucket": "4"}} if keyed else {"options": dict(_OPTIONS)}
    catalog.create_table(_NAME, Schema.from_pyarrow_schema(schema, **layout), False)
    for batch in batches:
        _write(_open(warehouse), pa.table(batch))


def _write(table: Any, rows: pa.Table) -> None:
    builder = table.new_batch_write_builder()
    writer = builder.new_write()
    writer.write_arrow(rows)
    builder.new_commit().commit(writer.prepare_commit())
    writer.close()


def _time_write(warehouse: str, source: str, by_sql: bool, native: bool) -> float:
    """On a primary-key table a plain write is an upsert, which reads nothing of the table."""
    start = time.perf_counter()
    rows = pq.read_table(source)
    if by_sql:
        context = _sql(warehouse)
        context.register_batch("source", rows.combine_chunks().to_batches()[0])
        context.sql(f"INSERT INTO paimon.{_NAME} SELECT * FROM source")
    else:
        table = _open(warehouse, native)
        _write(table, rows.cast(PyarrowFieldParser.from_paimon_schema(table.fields)))
    return time.perf_counter() - start


def _time_scan(warehouse: str, rows: int, by_sql: bool, native: bool) -> float:
    start = time.perf_counter()
    if by_sql:
        count = sum(batch.num_rows for batch in _sql(warehouse).sql(f"SELECT * FROM paimon.{_NAME}"))
    else:
        builder = _open(warehouse, native).new_read_builder()
        count = builder.new_read().to_arrow(builder.new_scan().plan().splits()).num_rows
    if count != rows:
        sys.exit(f"the table has {count} rows, not {rows}")
    return time.perf_counter() - start


def _read(warehouse: str, native: bool) -> None:
    builder = _open(warehouse, native).new_read_builder()
    rows = builder.new_read().to_arrow_batch_reader(builder.new_scan().plan().splits())
    with pa.ipc.new_stream(sys.stdout.buffer, rows.schema) as stream:
        for batch in rows:
            stream.write_batch(batch)


def _merge_by_sql(warehouse: str, source: str, insert: bool) -> float:
    start = time.perf_counter()
    rows = pq.read_table(source).combine_chunks().to_batches()[0]
    context = _sql(warehouse)
    context.register_batch("source", rows)
    names = rows.schema.names
    assignments = ", ".join(f"{name} = s.{name}" for name in names if name != "id")
    statement = f"MERGE INTO paimon.{_NAME} t USING source s ON t.id = s.id WHEN MATCHED THEN UPDATE SET {assignments}"
    if insert:
        values = ", ".join(f"s.{name}" for name in names)
        statement += f" WHEN NOT MATCHED THEN INSERT ({', '.join(names)}) VALUES ({values})"
    context.sql(statement)
    return time.perf_counter() - start


def _merge(method: str, warehouse: str, source: str, insert: bool, native: bool = False) -> float:
    start = time.perf_counter()
    columns = [name for name in pq.read_schema(source).names if name != "id"]
    clauses = {
        "on": ["id"],
        "when_matched": [WhenMatched.update({name: f"s.{name}" for name in columns})],
        "when_not_matched": [WhenNotMatched("*")] if insert else [],
    }
    if method == "ray":
        import ray.data

        merge_into(_NAME, ray.data.read_parquet(source), {"warehouse": warehouse}, **clauses)
    else:
        builder, rows = _open(warehouse, native).new_batch_write_builder(), pq.read_table(source)
        if method == "merge":
            messages = builder.new_update().merge_into(rows, **clauses)
        else:
            messages = builder.new_update().with_update_type(columns).upsert_by_arrow_with_key(rows, ["id"])
        builder.new_commit().commit(messages)
    return time.perf_counter() - start


def _merge_on_ray(warehouse: str, source: str, insert: bool) -> float:
    import ray

    cpus = max(1, len(os.sched_getaffinity(0)) // 2)
    with redirect_stdout(sys.stderr), cluster.serve(cpus, 2 << 30) as nodes, tempfile.TemporaryDirectory() as small:
        ray.init(address=nodes.address, log_to_driver=False)
        rows = next(pq.ParquetFile(source).iter_batches(100))
        _create(small, rows.schema, [rows.slice(0, 50)])
        pq.write_table(pa.table(rows), f"{small}/source.parquet")
        _merge("ray", small, f"{small}/source.parquet", insert)  # the workers start and import pypaimon
        seconds = _merge("ray", warehouse, source, insert)
        ray.shutdown()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=_VERBS)
    parser.add_argument("warehouse", type=os.path.abspath)
    parser.add_argument("source", nargs="?", type=os.path.abspath)
    parser.add_argument("--insert", action="store_true")
    parser.add_argument("--native", action="store_true", help="has pypaimon hand its work to pypaimon-rust")
    parser.add_argument("--rows", type=int, help="that a scan must find")
    args = parser.parse_args()
    if args.verb in ("create", "create-keyed"):
        rows = pa.ipc.open_stream(sys.stdin.buffer)
        _create(args.warehouse, rows.schema, rows, keyed=args.verb == "create-keyed")
    elif args.verb == "read":
        _read(args.warehouse, args.native)
    elif args.verb in ("write", "insert"):
        print(_time_write(args.warehouse, args.source, args.verb == "insert", args.native))
    elif args.verb in ("scan", "select"):
        print(_time_scan(args.warehouse, args.rows, args.verb == "select", args.native))
    elif args.verb == "ray":
        print(_merge_on_ray(args.warehouse, args.source, args.insert))
    elif args.verb == "sql":
        print(_merge_by_sql(args.warehouse, args.source, args.insert))
    else:
        print(_merge(args.verb, args.warehouse, args.source, args.insert, args.native))


if __name__ == "__main__":
    main()
