"""Paimon tables as pypaimon writes and reads them. Tables here have a unique integer key `k`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pypaimon import CatalogFactory, Schema

from bench.minio import Minio
from command import Graft

OPTIONS = {
    "row-tracking.enabled": "true",
    "data-evolution.enabled": "true",
    "deletion-vectors.enabled": "true",
    "metadata.stats-mode": "full",  # in any other mode pypaimon writes no statistics
}
SCHEMA = pa.schema([("k", pa.int64()), ("p", pa.string()), ("v", pa.string()), ("w", pa.int64())])

Filter = tuple[str, str, Any]  # a method of the predicate builder, a column and a value


def numbered(keys: Iterable[int], tag: int = 0) -> pa.Table:
    """Return a row for each key. The tag tells one generation of values from another."""
    return pa.Table.from_pylist(
        [{"k": k, "p": f"p{k % 2}", "v": f"{tag}-{k}", "w": tag * 1000 + k} for k in keys], SCHEMA
    )


def changed(old: pa.Table, source: pa.Table | None = None, deleted: Iterable[int] = ()) -> pa.Table:
    """Return what an upsert of the source and a delete of some keys leave."""
    rows = {row["k"]: row for row in old.to_pylist()}
    for row in source.to_pylist() if source else ():
        rows[row["k"]] = rows.get(row["k"], {}) | row
    for key in deleted:
        del rows[key]
    return pa.Table.from_pylist([rows[key] for key in sorted(rows)], old.schema)


def ordered(rows: pa.Table) -> list[dict[str, Any]]:
    return sorted(rows.to_pylist(), key=lambda row: row["k"])


def s3_options(minio: Minio) -> dict[str, str]:
    return {
        "fs.s3.endpoint": minio.endpoint,
        "fs.s3.region": "us-east-1",
        "fs.s3.accessKeyId": minio.key,
        "fs.s3.accessKeySecret": minio.secret,
        "fs.s3.path.style.access": "true",
    }


class Warehouse:
    """A catalog with the database db."""

    def __init__(self, root: object, settings: dict[str, str] | None = None) -> None:
        self.root = str(root)
        self.options = {"warehouse": self.root, **(settings or {})}
        self.catalog = CatalogFactory.create(self.options)
        self.catalog.create_database("db", True)

    def create(
        self, *parts: pa.Table, name: str = "t", options: dict[str, str] = OPTIONS, **layout: Sequence[str]
    ) -> "Table":
        """Make a table with one snapshot for each part that has rows."""
        schema = Schema.from_pyarrow_schema(parts[0].schema, options=dict(options), **layout)
        self.catalog.create_table(f"db.{name}", schema, False)
        table = Table(self, name)
        for part in filter(len, parts):
            table.append(part)
        return table


@dataclass
class Table:
    warehouse: Warehouse
    name: str

    def __str__(self) -> str:
        return f"{self.warehouse.root}/db.db/{self.name}"

    def open(self, version: int | None = None) -> Any:
        table = self.warehouse.catalog.get_table(f"db.{self.name}")
        return table.copy({"scan.snapshot-id": str(version)}) if version else table

    @property
    def version(self) -> int:
        return int(self.open().snapshot_manager().get_latest_snapshot().id)

    def alter(self, *changes: object) -> None:
        self.warehouse.catalog.alter_table(f"db.{self.name}", list(changes))

    def begin(self, write: Callable[[Any], Any]) -> Callable[[], None]:
        """Write files with a write builder, and return the function that commits them."""
        builder = self.open().new_batch_write_builder()
        messages = write(builder)
        return lambda: builder.new_commit().commit(messages)

    def begin_append(self, rows: pa.Table) -> Callable[[], None]:
        def write(builder: Any) -> Any:
            writer = builder.new_write()
            writer.write_arrow(rows)
            return writer.prepare_commit()

        return self.begin(write)

    def begin_update(self, rows: pa.Table) -> Callable[[], None]:
        """Set the columns other than k."""
        ids = self.row_ids()
        values = rows.drop_columns("k").append_column("_ROW_ID", [[ids[k] for k in rows["k"].to_pylist()]])
        return self.begin(lambda builder: builder.new_update().update_by_arrow_with_row_id(values))

    def begin_delete(self, *keys: int) -> Callable[[], None]:
        ids = self.row_ids()
        return self.begin(lambda builder: builder.new_update().delete_by_row_id([ids[k] for k in keys]))

    def append(self, rows: pa.Table) -> None:
        self.begin_append(rows)()

    def overwrite(self, rows: pa.Table) -> None:
        """Replace the table or, if it has partitions, those that the rows are in."""
        builder = self.open().new_batch_write_builder().overwrite()
        writer = builder.new_write()
        writer.write_arrow(rows)
        builder.new_commit().commit(writer.prepare_commit())

    def _reader(self, version: int | None, where: Filter | None) -> Any:
        builder = self.open(version).new_read_builder()
        if where:
            method, column, value = where
            arguments = [column] if value is None else [column, value]
            builder = builder.with_filter(getattr(builder.new_predicate_builder(), method)(*arguments))
        return builder

    def read(self, version: int | None = None, where: Filter | None = None, columns: Sequence[str] = ()) -> pa.Table:
        builder = self._reader(version, where)
        if columns:
            builder = builder.with_projection(list(columns))
        return builder.new_read().to_arrow(builder.new_scan().plan().splits())

    def files(self, where: Filter | None = None) -> list[Any]:
        """Return the data files that a read would open."""
        return [file for split in self._reader(None, where).new_scan().plan().splits() for file in split.files]

    def row_ids(self) -> dict[int, int]:
        rows = self.read(columns=["k", "_ROW_ID"])
        return dict(zip(rows["k"].to_pylist(), rows["_ROW_ID"].to_pylist(), strict=True))


def matching(rows: pa.Table, where: Filter) -> pa.Table:
    method, column, value = where
    if method == "is_null":
        return rows.filter(rows[column].is_null())
    return rows.filter(pc.equal(rows[column], pa.scalar(value, rows[column].type)))


def edges(rows: pa.Table, columns: Iterable[str]) -> list[Filter]:
    """Return the filters that too narrow statistics would fail: each column's least and greatest value, and NULL."""
    filters: list[Filter] = []
    for column in columns:
        values = sorted(set(rows[column].drop_null().to_pylist()))
        filters += [("is_null", column, None), *(("equal", column, value) for value in values[:1] + values[1:][-1:])]
    return filters


@dataclass
class Readers:
    """graft, and one of Paimon's libraries."""

    graft: Graft
    read: Callable[[Table, int | None, Filter | None], pa.Table] = Table.read

    def check(self, table: Table, rows: pa.Table, version: int | None = None, filtered: Iterable[str] = ()) -> None:
        """Both read these rows, and Paimon finds them by filters on some columns."""
        flags = ["--version", version] if version else []
        assert ordered(self.graft.scan(table, *flags)) == ordered(rows)
        self.graft.run("verify", table, *flags)
        assert ordered(self.read(table, version, None)) == ordered(rows)
        for where in edges(rows, filtered):
            assert ordered(self.read(table, version, where)) == ordered(matching(rows, where)), where
