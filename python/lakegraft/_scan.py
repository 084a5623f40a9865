"""Reads the rows that a command prints, while it prints them."""

import fcntl
import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO

import pyarrow as pa

from ._command import Child, Launcher, close_input, failure_of, scratch
from ._outcome import InputError

_PIPE_BYTES = 1 << 20


class Scan:
    """A running command. It is stopped when its reader is collected, or by cancel."""

    def __init__(self, command: str, arguments: Sequence[str], launcher: Launcher) -> None:
        self._launcher = launcher  # whose process must live as long as this
        self._cancelled = False
        self._owner = os.getpid()
        self._errors = scratch()
        reading, writing = os.pipe()
        with suppress(AttributeError, OSError):  # only Linux has this, and up to a limit for each user
            fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._pipe = os.fdopen(reading, "rb")
        with os.fdopen(writing, "wb") as output:
            try:
                self._child = launcher.start([command, *arguments], {}, output, self._errors)
            except BaseException:
                self._pipe.close()
                self._errors.close()
                raise
        self._end = weakref.finalize(self, _end, self._owner, self._child, self._pipe, self._errors)
        close_input(self._child)

    def reader(self) -> pa.RecordBatchReader:
        """Wait for the schema, so that a bad argument fails here."""
        try:
            stream = pa.ipc.open_stream(self._pipe)
        except (pa.ArrowInvalid, OSError):
            self._check()
            raise
        return pa.RecordBatchReader.from_batches(stream.schema, self._batches(stream))

    def cancel(self) -> None:
        """Stop the command, which may be waiting for its rows to be read. Any thread may call this."""
        if os.getpid() == self._owner:
            self._cancelled = True
            self._child.terminate()

    def _batches(self, stream: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        try:
            yield from stream
        except (pa.ArrowInvalid, OSError):
            self._check()
            raise
        # A stream that is cut off between two batches looks whole.
        self._check()

    def _check(self) -> None:
        self._pipe.close()
        try:
            if code := self._child.wait():
                if self._cancelled:
                    raise InputError("the table was closed before the scan's end; read the rows first") from None
                raise failure_of(code, self._errors) from None
        finally:
            self._end()


def _end(owner: int, child: Child, pipe: IO[bytes], errors: IO[bytes]) -> None:
    pipe.close()
    if os.getpid() == owner:  # the child of a fork leaves the command to its parent
        child.terminate()
        child.wait()
    errors.close()
