"""Stores blocks under the table, where the merge's tasks read them. Ray's workers get this module by value."""

from __future__ import annotations

import itertools
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, cast

import pyarrow as pa
from ray.data import Datasink
from ray.data.block import BlockAccessor

from ._stream import Stream

if TYPE_CHECKING:
    from relay import Binary


class SpoolError(Exception):
    """The binary did not store a stream. The arguments are its exit code and its message."""


class Spooled(NamedTuple):
    """A file of the source."""

    path: str
    rows: int
    columns: list[str]


def spool(
    binary: Path, folder: Sequence[str], environment: Mapping[str, str], blocks: Iterable[pa.Table]
) -> list[Spooled]:
    """Store the blocks, and return the files in order. Each run of blocks with one schema makes a file."""
    files = []
    for schema, alike in itertools.groupby((block for block in blocks if block.num_rows), lambda block: block.schema):
        child = subprocess.Popen(
            [binary, "internal", "spool", "--", *folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **environment},
        )
        try:
            stream = Stream(cast("IO[bytes]", child.stdin), schema)
            rows = 0
            for block in alike:
                stream.write(block.to_batches())
                rows += block.num_rows
            stream.end()
        except BaseException:
            child.terminate()
            with suppress(OSError):
                child.communicate()
            raise
        name, message = child.communicate()
        if child.returncode:
            raise SpoolError(child.returncode, message.decode(errors="replace").partition("\n")[0])
        files.append(Spooled(os.fsdecode(name).removesuffix("\n"), rows, schema.names))
    return files


class GraftDatasink(Datasink[tuple[int, list[Spooled]]]):
    """A task that runs twice stores its blocks twice, but only the names that Ray returns are merged."""

    # No dataclass: Ray would list the fields, and so the credentials, in its records of the dataset.
    def __init__(self, binary: Binary, folder: Sequence[str], environment: Mapping[str, str]) -> None:
        self._binary, self._folder, self._environment = binary, folder, environment
        self.files: list[Spooled] = []

    def write(self, blocks: Iterable[Any], ctx: Any) -> tuple[int, list[Spooled]]:
        tables = (BlockAccessor.for_block(block).to_arrow() for block in blocks)
        return ctx.task_idx, spool(self._binary.install(), self._folder, self._environment, tables)

    def on_write_complete(self, write_result: Any) -> None:
        self.files = [file for _, files in sorted(write_result.write_returns) for file in files]
