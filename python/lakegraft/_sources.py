"""Turns whatever holds rows into record batches, and sends those to the binary."""

from __future__ import annotations

import itertools
import json
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, cast

import pyarrow as pa

from ._objects import batch_of, is_row
from ._progress import Progress
from ._stream import Stream, reader_of

# internal/fileformat/files/parts.go describes a stream in parts.
_PARTS_MAGIC = b"\xffGRAFT"
# The first dicts are converted on their own, to see how many of the next fit in so many bytes.
_FIRST_ROWS, _MOST_ROWS, _OBJECT_BYTES = 64, 8192, 64 << 20


@dataclass(frozen=True)
class Rows:
    """Batches that can be read once. Without a schema they may differ in their columns, and have masks."""

    batches: Iterable[pa.RecordBatch]
    schema: pa.Schema | None
    # Whether they are made of an iterable of Python's.
    from_objects: bool = False

    def changed(self, change: Callable[[pa.RecordBatch], pa.RecordBatch], most_rows: int | None = None) -> Rows:
        """Apply a function to each batch. The schema of its result must depend on that of the batch alone."""
        batches = self.batches if most_rows is None else _sliced(self.batches, most_rows)
        return Rows(map(change, batches), None if self.schema is None else change(_empty(self.schema)).schema)

    def send(self, pipe: IO[bytes], progress: Progress | None) -> Callable[[], None]:
        """Write all but the end, without which the binary commits nothing. Return the function that writes that."""
        batches = _counted(self.batches, progress) if progress else self.batches
        if self.schema is None:
            return _send_parts(pipe, batches)
        stream = Stream(pipe, self.schema)
        stream.write(batches)
        return stream.end


def rows_of(source: object, table_schema: Callable[[], pa.Schema | None]) -> Rows:
    """Return the rows of a source that is no path. table_schema is called only for dicts and models."""
    if (reader := _reader(source)) is not None:
        return Rows(reader, reader.schema)
    if not _is_collection(source):
        advice = "; put it in a list" if is_row(type(source)) else ""
        raise TypeError(f"source must be paths, Arrow data or a list of rows, not this {type(source).__name__}{advice}")
    return Rows(_batches(cast("Iterable[Any]", source), table_schema), None, from_objects=True)


def _reader(source: Any) -> pa.RecordBatchReader | None:
    """Return a reader of what has one schema. It goes by methods, so that no optional package is imported."""
    if hasattr(source, "__arrow_c_stream__"):
        return reader_of(source)
    if hasattr(source, "collect_schema"):  # a LazyFrame of Polars
        frames = source.collect_batches() if hasattr(source, "collect_batches") else [source.collect()]
        schema = pa.table(source.clear().collect()).schema
        batches = (batch for frame in frames for batch in pa.table(frame).to_batches())
        return pa.RecordBatchReader.from_batches(schema, batches)
    if hasattr(source, "scanner"):  # a dataset of pyarrow or Lance
        source = source.scanner()
    return source.to_reader() if hasattr(source, "to_reader") else None


def _is_collection(source: object) -> bool:
    return isinstance(source, Iterable) and not isinstance(source, str | bytes | bytearray) and not is_row(type(source))


def _batches(items: Iterable[Any], table_schema: Callable[[], pa.Schema | None]) -> Iterator[pa.RecordBatch]:
    """Yield the rows of items that are rows, Arrow data, or lists of those."""
    for kind, alike in itertools.groupby(items, type):
        if is_row(kind):
            count = _FIRST_ROWS
            while rows := list(itertools.islice(alike, count)):
                batch = batch_of(rows, table_schema())
                count = min(_MOST_ROWS, 1 + len(rows) * _OBJECT_BYTES // max(batch.nbytes, 1))
                yield batch
            continue
        for item in alike:
            if (reader := _reader(item)) is not None:
                yield from with_columns(reader)
            elif isinstance(item, list | tuple):
                yield from _batches(item, table_schema)
            else:
                raise TypeError(f"the items of source must be dicts, models or Arrow data, not this {kind.__name__}")


def with_columns(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """Yield an empty batch first, which tells the columns of a reader that has no rows."""
    yield _empty(reader.schema)
    yield from reader


def _send_parts(pipe: IO[bytes], batches: Iterable[pa.RecordBatch]) -> Callable[[], None]:
    output = _Output(pipe)
    output.write(_PARTS_MAGIC)
    extents = []
    for schema, alike in itertools.groupby(_with_rows(batches), lambda batch: batch.schema):
        stream = Stream(cast("IO[bytes]", output), schema)
        rows = 0
        for batch in alike:
            stream.write([batch])
            rows += batch.num_rows
            if output.closed:  # the binary has stopped reading, and its exit code says why
                return lambda: None
        stream.end()
        extents.append({"End": output.size, "Rows": rows})
    listing = json.dumps(extents).encode()
    return lambda: output.write(listing + struct.pack("<Q", len(listing)) + _PARTS_MAGIC)


def _with_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Leave out empty batches, whose columns say nothing about any row. If there is no other, yield one."""
    last_empty, found = pa.record_batch({}), False
    for batch in batches:
        if batch.num_rows:
            found = True
            yield batch
        else:
            last_empty = batch
    if not found:
        yield last_empty


class _Output:
    """A pipe that counts its bytes, and is closed once its reader has gone."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.size, self.closed = 0, False
        self._pipe = pipe

    def write(self, data: bytes) -> None:
        with suppress(BrokenPipeError):
            self.size += self._pipe.write(data)
            return
        self.closed = True


def _counted(batches: Iterable[pa.RecordBatch], progress: Progress) -> Iterator[pa.RecordBatch]:
    progress.rows_sent = 0
    for batch in batches:
        yield batch
        progress.rows_sent += batch.num_rows
    progress.rows_sent = None


def _sliced(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for start in range(0, max(batch.num_rows, 1), rows):
            yield batch.slice(start, rows)


def _empty(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)
