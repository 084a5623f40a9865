"""Draws the progress of a call as one line on standard error, in a terminal or a notebook."""

import os
import sys
import threading
from contextlib import suppress
from typing import IO, Self

# A call that is quicker than the first of these draws nothing.
_FIRST_SECONDS, _NEXT_SECONDS = 0.5, 0.1
_BAR_WIDTH = 20


def is_watched() -> bool:
    """Say whether standard error is a terminal, or the output of a notebook's cell."""
    with suppress(AttributeError, ValueError):  # there is none, or it is closed
        return type(sys.stderr).__module__.startswith(("ipykernel", "marimo")) or sys.stderr.isatty()
    return False


class Progress:
    """Draws from a thread, since the caller's is blocked. The binary keeps "DONE TOTAL STAGE" in the status file."""

    def __init__(self, status: IO[bytes]) -> None:
        # The rows that have gone to the binary, while more are to come. It does not know how many that will be.
        self.rows_sent: int | None = None
        self._status = status
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._draw, name="lakegraft progress", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def _draw(self) -> None:
        drawn, wait = "", _FIRST_SECONDS
        # A notebook obeys a carriage return, but no code that erases a line.
        with suppress(OSError, ValueError):  # standard error is closed, which must not fail the call
            while not self._ended.wait(wait):
                wait = _NEXT_SECONDS
                line = self._line()
                if line and line != drawn:
                    print("\r" + line.ljust(len(drawn)), end="", file=sys.stderr, flush=True)
                    drawn = line
            if drawn:
                print("\r" + " " * len(drawn) + "\r", end="", file=sys.stderr, flush=True)

    def _line(self) -> str:
        if (rows := self.rows_sent) is not None:
            return f"reading the source: {rows:,} rows"
        with suppress(ValueError):  # there is no status yet, or it is half written
            done, total, stage = os.pread(self._status.fileno(), 256, 0).partition(b"\n")[0].decode().split(" ", 2)
            bar = "=" * (_BAR_WIDTH * int(done) // max(int(total), 1))
            count = f" {int(done):,}/{int(total):,}" if int(total) else ""
            return f"[{bar:{_BAR_WIDTH}}] {stage}{count}"
        return ""
