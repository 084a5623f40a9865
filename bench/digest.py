"""What a merged table must hold, worked out by DuckDB without either merge engine."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import lance
import pyarrow as pa

from .data import Data


@dataclass(frozen=True)
class Digest:
    """Sums of hashes, so the order of the rows does not matter."""

    rows: int
    values: int  # over whole rows
    identities: int | None  # over the key and stable row id of the rows that the table had before


def expected(data: Data) -> Digest:
    target, w = lance.dataset(data.target), data.workload
    db = _connect(target)
    db.read_parquet(str(data.source)).create_view("source")
    supplied = w.columns or target.schema.names
    from_source = f"t.id IS NULL OR (s.id IS NOT NULL AND ({w.condition or 'true'}))"
    values = [
        f"CASE WHEN {from_source} THEN s.{name} ELSE t.{name} END AS {name}" if name in supplied else f"t.{name}"
        for name in target.schema.names
    ]
    source_schema = pa.schema([target.schema.field(name) for name in supplied])
    merged = f"""
        SELECT {", ".join(values)}, t._rowid
        FROM (SELECT {scalars(target.schema)}, _rowid FROM scan) t
        {"FULL" if w.inserts else "LEFT"} JOIN (SELECT {scalars(source_schema)} FROM source) s ON t.id = s.id
    """
    return of_query(db, merged, target)


def actual(data: Data, table: Path) -> Digest:
    result = lance.dataset(table)
    return of_query(_connect(result), f"SELECT {scalars(result.schema)}, _rowid FROM scan", lance.dataset(data.target))


def _connect(table: lance.LanceDataset) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect()
    db.execute("SET enable_progress_bar = false")
    db.register("scan", table.scanner(with_row_id=True).to_reader())
    return db


def scalars(schema: pa.Schema) -> str:
    """Select every column, with a vector reduced to its hash."""
    return ", ".join(f"hash({f.name}) AS {f.name}" if pa.types.is_nested(f.type) else f.name for f in schema)


def of_query(db: duckdb.DuckDBPyConnection, rows: str, target: lance.LanceDataset) -> Digest:
    old = f"_rowid < {target.count_rows()}" if target.has_stable_row_ids else "false"
    sums = f"count(*), sum(hash({', '.join(target.schema.names)})), sum(hash(id, _rowid)) FILTER ({old})"
    with db:
        return Digest(*db.execute(f"SELECT {sums} FROM ({rows})").fetchall()[0])
