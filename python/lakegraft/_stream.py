"""Writes Arrow streams to the binary. Ray's workers get this module by value, so it imports no other of ours."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import IO

import pyarrow as pa

# The binary holds a batch in memory whole.
_BATCH_BYTES = 4 << 20


def reader_of(source: object) -> pa.RecordBatchReader:
    # A reader is used as it is, which keeps the type of an exception in the generator behind it.
    return source if isinstance(source, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(source)


class Stream:
    """A stream that has its end marker only after end(). The binary refuses one without, so no half is merged."""

    def __init__(self, pipe: IO[bytes], schema: pa.Schema) -> None:
        # pandas exports an index without a name as a column, once rows have been filtered or sorted.
        self._columns = [i for i, name in enumerate(schema.names) if not re.fullmatch(r"__index_level_\d+__", name)]
        # Every slice of a view would carry all the bytes of the whole.
        unviewed = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
        fields = [
            field.with_type(unviewed.get(field.type.id, field.type)) for field in map(schema.field, self._columns)
        ]
        self._schema = pa.schema(fields, schema.metadata)
        self._unchanged = self._schema.equals(schema)
        self._sliceable = not any(_has_view(field.type) for field in fields)
        self._writer = pa.ipc.new_stream(pipe, self._schema)
        self._heard = True

    def write(self, batches: Iterable[pa.RecordBatch]) -> None:
        """Write until the batches end, or the binary stops reading. Its exit code then says why."""
        for batch in batches:
            rows = batch.num_rows * _BATCH_BYTES // max(batch.nbytes, 1) if self._sliceable else batch.num_rows
            for start in range(0, batch.num_rows, max(rows, 1)):
                part = batch.slice(start, max(rows, 1))
                if not self._unchanged:
                    part = pa.RecordBatch.from_arrays(part.select(self._columns).columns, schema=self._schema)
                try:
                    self._writer.write_batch(part)
                except BrokenPipeError:
                    self._heard = False
                    return

    def end(self) -> None:
        if self._heard:
            with suppress(BrokenPipeError):
                self._writer.close()


def _has_view(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        kind = kind.storage_type
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return True
    return any(_has_view(kind.field(i).type) for i in range(kind.num_fields))
