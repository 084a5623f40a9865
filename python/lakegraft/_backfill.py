"""Runs the function of a backfill for the binary, which does all else. cmd/graft/backfill.go describes the messages."""

import logging
import os
import struct
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from typing import IO, TYPE_CHECKING, Any, cast

import pyarrow as pa

from ._command import await_output, conclude, owning, scratch, show_progress
from ._connection import Connection
from ._function_key import function_key
from ._objects import array_of
from ._options import check_counts, flags_of
from ._outcome import BackfillResult, InputError

if TYPE_CHECKING:
    from ._ray_calls import RayCalls

_LENGTH = struct.Struct("<Q")
_VALUES_WANTED = 1

_log = logging.getLogger("lakegraft")


def backfill(
    connection: Connection,
    column: str,
    function: Callable[[pa.RecordBatch], Any],
    kind: pa.DataType | pa.Field | None,
    key: str | None,
    remote_args: Mapping[str, Any] | None,
    workers: int | None,
    options: Mapping[str, Any],
) -> BackfillResult:
    if not callable(function):
        raise TypeError(f"function must be callable, not this {type(function).__name__}")
    if not isinstance(kind, pa.DataType | pa.Field | None):
        raise TypeError("type must be a type of pyarrow's, such as pa.list_(pa.float32(), 768)")
    check_counts(workers=workers)
    if workers is not None and remote_args is None:
        raise InputError("workers is the number of Ray's tasks; add ray_remote_args={}, or leave it out")
    declared = pa.field(column, kind) if isinstance(kind, pa.DataType) else kind
    hint = declared or next((field for field in connection.schema() if field.name == column), None)
    flags = flags_of(**options, key=function_key(function) if key is None else f"given-{key}")
    with connection.writing(), ExitStack() as stack:
        calls: _LocalCalls | RayCalls = _LocalCalls(function)
        if remote_args is not None:
            from . import _ray_calls

            calls = stack.enter_context(closing(_ray_calls.RayCalls(function, remote_args)))
            flags += flags_of(in_flight=workers or calls.enough_batches())
        output, errors = stack.enter_context(scratch()), stack.enter_context(scratch())
        reading, writing = os.pipe()
        requests = stack.enter_context(os.fdopen(reading, "rb"))
        with os.fdopen(writing, "wb") as theirs:
            files: dict[str, IO[bytes]] = {"--function": theirs}
            if declared is not None:
                files["--type"] = stack.enter_context(
                    scratch(_stream(pa.schema([declared]).empty_table()).to_pybytes())
                )
            if connection.shows_progress():
                show_progress(stack, files)
            words = ["internal", "backfill", "--json", *connection.arguments(flags, column)]
            child = connection.launcher.start(words, files, output, errors)
        with owning(child):
            # The requests end when the binary does, and its exit code then says why.
            for inputs in _requests(requests):
                if inputs is not None:
                    calls.start(inputs)
                else:
                    values = _array(calls.next(), hint, column)
                    _send(cast("IO[bytes]", child.stdin), pa.table([values], [column]))
            fields = conclude(child, lambda: await_output(child, output), errors)
    result = BackfillResult(**{**fields, "warnings": tuple(fields.get("warnings", ()))})
    for warning in result.warnings:
        _log.warning("%s", warning)
    return result


class _LocalCalls:
    """Calls the function in this thread, when its values are wanted."""

    def __init__(self, function: Callable[[pa.RecordBatch], Any]) -> None:
        self._function = function
        self._batches: deque[bytes] = deque()

    def start(self, inputs: bytes) -> None:
        self._batches.append(inputs)

    def next(self) -> Any:
        return self._function(pa.ipc.open_stream(self._batches.popleft()).read_next_batch())


def _requests(pipe: IO[bytes]) -> Iterator[bytes | None]:
    """Yield the Arrow stream of each batch of inputs, and None where the values of the oldest are wanted."""
    while len(header := pipe.read(_LENGTH.size)) == _LENGTH.size:
        (length,) = _LENGTH.unpack(header)
        if length == _VALUES_WANTED:
            yield None
        elif 0 < length == len(message := pipe.read(length)):
            yield message
        else:
            return


def _send(pipe: IO[bytes], values: pa.Table) -> None:
    message = _stream(values)
    with suppress(BrokenPipeError):
        pipe.write(_LENGTH.pack(message.size))
        pipe.write(message)
        pipe.flush()


def _stream(rows: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)
    return sink.getvalue()


def _array(values: Any, hint: pa.Field | None, column: str) -> pa.Array | pa.ChunkedArray:
    """Return what the function has returned as Arrow."""
    if isinstance(values, pa.RecordBatch | pa.Table):
        if values.num_columns != 1:
            raise InputError(f"the function returned {values.num_columns} columns; return one, which may be a struct")
        return values.column(0)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, list | tuple):
        return array_of(values, hint, column)
    if hasattr(values, "__arrow_c_array__"):
        return pa.array(values)
    if hasattr(values, "__arrow_c_stream__"):  # a Series
        return pa.chunked_array(values)
    if not hasattr(values, "__array__"):
        raise TypeError(f"the function must return an array or a list, not this {type(values).__name__}")
    numbers = values if type(values).__module__.startswith("numpy") else values.__array__()
    if numbers.ndim == 0:
        raise TypeError("the function must return an array or a list, not one number")
    if numbers.ndim == 1 and numbers.dtype.hasobject:
        return array_of(list(numbers), hint, column)
    # Each row of a matrix is a vector, of the fixed size that a search needs.
    array = pa.array(numbers.reshape(-1))
    for size in reversed(numbers.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array
