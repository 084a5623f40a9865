"""The commands, as methods of a table. The functions of the same names call them on a table that is not kept open."""

from __future__ import annotations

import json
import mmap
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, TypeAlias, Unpack

from ._command import Launcher, Processes, capture, run
from ._options import (
    AppendOptions,
    CreateOptions,
    Location,
    MergeOptions,
    absolute,
    clause_flags,
    flags_of,
    option_flags,
    storage_environment,
)
from ._outcome import InputError, Result, result_of
from ._server import Server

if TYPE_CHECKING:
    import pyarrow as pa


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source: TypeAlias = Location | Sequence[Location] | ArrowStream
Columns: TypeAlias = str | Sequence[str]
UseIndex: TypeAlias = Literal["auto", "always", "never"]


class Table:
    """A table that stays open, from lakegraft.open. Each call sees the newest version. Threads may share it.

    Each method runs the command of its name. Its keywords are that command's flags, and None is a flag's default.
    Unless it says otherwise, it returns what the command prints with --json.
    """

    def __init__(self, launcher: Launcher, name: Location, catalog: Location | None) -> None:
        self._launcher = launcher
        self._name = os.fsdecode(name)
        self._catalog = flags_of(catalog=catalog)

    def __repr__(self) -> str:
        return f"lakegraft.Table({self._name!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Wait for the calls of other threads, and end the table's process."""
        self._launcher.close()

    def merge(
        self, source: Source, *, on: Columns, when: str | Sequence[str] | None = None, **options: Unpack[MergeOptions]
    ) -> Result:
        """Merge changes into the table, as one version. The arguments are those of lakegraft.merge."""
        return result_of(self._load("merge", [*clause_flags(on, when), *option_flags(options, MergeOptions)], source))

    def sql(self, statement: str, *, source: Source | None = None, **options: Unpack[MergeOptions]) -> Result:
        """Run a MERGE INTO statement that names this table. If it says USING '-', source is what it reads."""
        flags = [*self._catalog, *option_flags(options, MergeOptions), f"--caller-source={source is not None}"]
        rows, attached = (None, {}) if source is None else _supply(source)
        attached["--file"] = statement.encode()
        return result_of(run("sql", flags, self._launcher, rows=rows, attached=attached))

    def append(self, source: Source, **options: Unpack[AppendOptions]) -> Result:
        """Add every row of the source, as one version."""
        return result_of(self._load("append", option_flags(options, AppendOptions), source))

    def scan(
        self,
        *,
        columns: Columns | None = None,
        where: str | None = None,
        limit: int | None = None,
        version: int | None = None,
        use_index: UseIndex | None = None,
        temp_dir: Location | None = None,
    ) -> pa.Table:
        """Return rows. They are mapped from a file in temp_dir, so they may be more than fits in memory."""
        flags = flags_of(columns=columns, where=where, limit=limit, version=version, use_index=use_index)
        return self._rows("scan", flags, temp_dir=temp_dir)

    def search(
        self,
        near: Iterable[float],
        *,
        column: str | None = None,
        limit: int | None = None,
        where: str | None = None,
        columns: Columns | None = None,
        metric: Literal["l2", "cosine", "dot"] | None = None,
        nprobes: int | None = None,
        refine: int | None = None,
        use_index: UseIndex | None = None,
        version: int | None = None,
    ) -> pa.Table:
        """Return the rows whose vectors are nearest to one, with their _distance."""
        flags = flags_of(near=",".join(str(float(number)) for number in near), column=column, limit=limit, where=where)
        flags += flags_of(columns=columns, metric=metric, nprobes=nprobes, refine=refine)
        return self._rows("search", flags + flags_of(use_index=use_index, version=version))

    def info(self) -> dict[str, Any]:
        """Describe the table's version, size, columns and indexes."""
        return self._run("info", [])

    def history(self) -> list[dict[str, Any]]:
        """List the versions, oldest first."""
        return list(self._run("history", [])["versions"])

    def diff(
        self,
        v1: int,
        v2: int,
        *,
        on: Columns | None = None,
        columns: Columns | None = None,
        memory: int | str | None = None,
        temp_dir: Location | None = None,
    ) -> pa.Table:
        """Return the changes that turn version v1 into v2, as lakegraft.diff does."""
        flags = flags_of(on=on, columns=columns, memory=memory, temp_dir=temp_dir)
        return self._rows("diff", flags, str(v1), str(v2), temp_dir=temp_dir)

    def restore(self, version: int, *, dry_run: bool = False, retries: int | None = None) -> int:
        """Commit a copy of an old version, and return the new one. A dry run only checks, and returns the newest."""
        return int(self._run("restore", flags_of(dry_run=dry_run, retries=retries), str(version))["version"])

    def verify(self, *, version: int | None = None) -> dict[str, Any]:
        """Check that the table is whole. If it is not, raise an Error with a note for each problem."""
        return self._run("verify", flags_of(version=version))

    def compact(
        self,
        *,
        purge: bool = False,
        uncover: bool = False,
        target_rows: int | None = None,
        deleted_share: float | None = None,
        memory: int | str | None = None,
        temp_dir: Location | None = None,
        retries: int | None = None,
    ) -> dict[str, Any]:
        """Join small fragments. With purge, also rewrite all that holds a deleted or superseded value."""
        flags = flags_of(purge=purge, uncover=uncover, target_rows=target_rows, deleted_share=deleted_share)
        return self._run("compact", flags + flags_of(memory=memory, temp_dir=temp_dir, retries=retries))

    def cleanup(self, *, older_than: str = "7d", grace: str = "7d", dry_run: bool = False) -> dict[str, Any]:
        """Remove the versions of at least older_than, and the files of no version from the age grace on."""
        # 7d is the command's default too, and a Paimon table refuses the flag.
        age = None if older_than == "7d" else older_than
        return self._run("cleanup", flags_of(older_than=age, grace=grace, dry_run=dry_run))

    def create_index(
        self,
        column: str,
        *,
        type: str | None = None,
        name: str | None = None,
        replace: bool = False,
        metric: Literal["l2", "cosine", "dot"] | None = None,
        partitions: int | None = None,
        sub_vectors: int | None = None,
        memory: int | str | None = None,
        temp_dir: Location | None = None,
        retries: int | None = None,
    ) -> dict[str, Any]:
        """Index a column, or a struct's child."""
        flags = flags_of(type=type, name=name, replace=replace, metric=metric, partitions=partitions)
        flags += flags_of(sub_vectors=sub_vectors, memory=memory, temp_dir=temp_dir, retries=retries)
        return self._run("index create", flags, column)

    def list_indexes(self) -> list[dict[str, Any]]:
        """List the indexes and what they cover."""
        return list(self._run("index list", [])["indexes"] or ())

    def optimize_indexes(
        self,
        *names: str,
        mode: Literal["merge", "append"] | None = None,
        segments: int | None = None,
        memory: int | str | None = None,
        temp_dir: Location | None = None,
        retries: int | None = None,
    ) -> dict[str, Any]:
        """Make the named indexes, or all, cover every row."""
        flags = flags_of(mode=mode, segments=segments, memory=memory, temp_dir=temp_dir, retries=retries)
        return self._run("index optimize", flags, *names)

    def drop_index(self, name: str) -> dict[str, Any]:
        """Remove an index of any type."""
        return self._run("index drop", [], name)

    def _arguments(self, flags: Sequence[str], *more: str) -> list[str]:
        return [*self._catalog, *flags, "--", self._name, *more]

    def _run(self, command: str, flags: Sequence[str], *more: str) -> dict[str, Any]:
        return dict(run(command, self._arguments(flags, *more), self._launcher))

    def _load(self, command: str, flags: Sequence[str], source: Source) -> dict[str, Any]:
        rows, attached = _supply(source)
        return dict(run(command, self._arguments(flags, "-"), self._launcher, rows=rows, attached=attached))

    def _rows(self, command: str, flags: Sequence[str], *more: str, temp_dir: Location | None = None) -> pa.Table:
        import pyarrow as pa

        with tempfile.TemporaryFile(dir=temp_dir) as output:
            capture(command, self._arguments([*flags, "--output=arrow"], *more), self._launcher, output)
            return pa.ipc.open_stream(pa.py_buffer(mmap.mmap(output.fileno(), 0, access=mmap.ACCESS_READ))).read_all()


def open(
    table: Location, *, catalog: Location | None = None, storage_options: Mapping[str, str] | None = None
) -> Table:
    """Open a table for many calls. They share one graft process, and what that has read of the table.

    Args:
        table: A path or s3:// URI, or with catalog a name.
        storage_options: S3 settings, by Lance's names. They and the environment are read now, for all calls.
    """
    opened = _kept(table, catalog, storage_options)
    try:
        opened._run("internal open", [])
    except BaseException:
        opened.close()
        raise
    return opened


def create(
    table: Location,
    source: Source,
    *,
    catalog: Location | None = None,
    storage_options: Mapping[str, str] | None = None,
    **options: Unpack[CreateOptions],
) -> Table:
    """Make a table with the columns and rows of the source, and open it. The options are the flags of graft create."""
    # Nothing that can fail comes after the commit, since an exception would deny it.
    created = _kept(table, catalog, storage_options)
    for_one_call(table, catalog, storage_options)._load("create", option_flags(options, CreateOptions), source)
    return created


def _kept(table: Location, catalog: Location | None, storage_options: Mapping[str, str] | None) -> Table:
    """Return a table whose first call starts its process."""
    name = os.fsdecode(table)
    # The program may change its directory. An empty path is left for the binary to refuse.
    if catalog is None:
        name = name and absolute(name)
    else:
        catalog = catalog and absolute(os.fsdecode(catalog))
    return Table(Server([*flags_of(catalog=catalog), "--", name], storage_environment(storage_options)), name, catalog)


def for_one_call(table: Location, catalog: Location | None, storage_options: Mapping[str, str] | None) -> Table:
    """Return a table that starts a process for each call, and needs no closing."""
    return Table(Processes(storage_environment(storage_options)), table, catalog)


def _supply(source: object) -> tuple[object, dict[str, bytes]]:
    """Return the rows for standard input, or else the file that lists the paths."""
    if hasattr(source, "__arrow_c_stream__"):
        return source, {}
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(paths, Sequence) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError(f"source must be a path, a list of paths or an Arrow stream, not this {type(source).__name__}")
    if not paths:
        raise InputError("source is an empty list; name a file, a folder or a table")
    listed = ["./-" if path == "-" else path for path in map(os.fsdecode, paths)]
    return None, {"--source-list": json.dumps(listed).encode()}
