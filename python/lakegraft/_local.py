"""graft merge and graft sql, as functions."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import IO, Any, Protocol, TypeAlias, Unpack

from ._command import run
from ._options import Location, Options, clause_flags, option_flags, storage_environment
from ._outcome import InputError, Result, result_of


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source: TypeAlias = Location | Sequence[Location] | ArrowStream


def merge(
    table: Location,
    source: Source,
    *,
    on: str | Sequence[str],
    when: str | Sequence[str] | None = None,
    storage_options: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Merge changes into a table, as one version.

    Args:
        table: A path or s3:// URI, or with catalog= a name.
        source: One or more files, folders, globs or tables, or an Arrow stream: a pyarrow table or reader, a pandas
            or Polars frame, a DuckDB relation.
        on: The key's columns, each "column" or "table_column=source_column".
        when: Clauses, as they follow WHEN in SQL. Without any, the merge is an upsert.
        storage_options: S3 settings, by Lance's names.
        options: The flags of graft merge, with _ for -.
    """
    if source is None:
        raise TypeError("source must be a path, a list of paths or an Arrow stream, not None")
    arguments = [*clause_flags(on, when), *option_flags(options), "--", os.fsdecode(table), "-"]
    return _run("merge", arguments, source, storage_options)


def sql(
    statement: str,
    *,
    source: Source | None = None,
    storage_options: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Run a MERGE INTO statement. If it says USING '-', source is what it reads. The rest is as for merge."""
    return _run("sql", option_flags(options), source, storage_options, statement.encode())


def _run(
    command: str,
    arguments: Sequence[str],
    source: Source | None,
    storage_options: Mapping[str, str] | None,
    statement: bytes | None = None,
) -> Result:
    environment = storage_environment(storage_options)
    flags = [f"--caller={os.getpid()}", f"--caller-source={source is not None}"]
    files: list[IO[bytes]] = []
    with ExitStack() as stack:

        def attach(flag: str, content: bytes) -> None:
            """Pass what may not fit on a command line in a file, which has no name and so is never left behind."""
            files.append(file := stack.enter_context(tempfile.TemporaryFile()))
            file.write(content)
            file.seek(0)
            flags.append(f"{flag}=/dev/fd/{file.fileno()}")

        if statement is not None:
            attach("--file", statement)
        rows = source if hasattr(source, "__arrow_c_stream__") else None
        if source is not None and rows is None:
            attach("--source-list", json.dumps(_paths(source)).encode())
        return result_of(run(command, [*flags, *arguments], environment, rows=rows, files=files))


def _paths(source: object) -> list[str]:
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(paths, Sequence) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError(f"source must be a path, a list of paths or an Arrow stream, not this {type(source).__name__}")
    if not paths:
        raise InputError("source is an empty list; name a file, a folder or a table")
    return ["./-" if path == "-" else path for path in map(os.fsdecode, paths)]
