"""Finds, opens and creates tables."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

from ._access import catalog_environment, storage_environment
from ._command import Processes, run
from ._connection import Connection, Source
from ._handles import Handle, handle_of
from ._options import Columns, Location, SourceFormat, absolute, flags_of, keywords
from ._outcome import InputError
from ._server import Server
from ._table import Table


class OpenElsewhere(Protocol):
    """A LanceDB table or a Lance dataset."""

    def checkout_latest(self) -> Any: ...


Target: TypeAlias = Location | OpenElsewhere


def open(
    table: Target,
    *,
    branch: str | None = None,
    catalog: Location | None = None,
    catalog_options: Mapping[str, str] | None = None,
    storage_options: Mapping[str, str] | None = None,
    progress: bool | None = None,
) -> Table:
    """Open a table for many calls. They share one graft process, and what that has read of the table.

    Args:
        table: A path or URI, or with catalog a name. Or a LanceDB table or a Lance dataset, which supplies the
            branch and the storage options, and is brought to the newest version after each call that writes.
        branch: The branch to work on, instead of main.
        catalog_options: The settings of a REST catalog, such as its token.
        storage_options: The object store's settings, by Lance's or Paimon's names.
            They and the environment are read now, for all calls.
        progress: Whether to draw a progress bar. By default it is drawn in a terminal or a notebook.
    """
    connection = _connect(table, branch, catalog, catalog_options, storage_options, progress, kept=True)
    try:
        connection.ask("internal open", {})
    except BaseException:
        connection.close()
        raise
    return Table(connection)


def create(
    table: Location,
    source: Source,
    *,
    catalog: Location | None = None,
    catalog_options: Mapping[str, str] | None = None,
    storage_options: Mapping[str, str] | None = None,
    progress: bool | None = None,
    format: Literal["lance", "paimon"] | None = None,
    stable_row_ids: bool | None = None,
    storage_version: str | None = None,
    partition_by: Columns | None = None,
    primary_key: Columns | None = None,
    option: str | Sequence[str] | None = None,
    select: str | None = None,
    source_where: str | None = None,
    source_format: SourceFormat | None = None,
    source_version: int | str | None = None,
    delimiter: str | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    encoding: str | None = None,
    header_line: int | None = None,
    names: Columns | None = None,
    escape: str | None = None,
    raw_text: bool | None = None,
    null: str | Sequence[str] | None = None,
    ingest_blobs: Location | None = None,
    allow_external_blobs: bool | None = None,
    max_rows_per_file: int | None = None,
    temp_dir: Location | None = None,
    ray: str | None = None,
    ray_binary: Location | None = None,
    workers: int | None = None,
    memory: int | str | None = None,
) -> Table:
    """Make a table with the columns and rows of the source, and open it. The other keywords are create's flags."""
    options = keywords(locals(), "table", "source", "catalog", "catalog_options", "storage_options", "progress")
    # Nothing that can fail comes after the commit, since an exception would deny it.
    created = _connect(os.fsdecode(table), None, catalog, catalog_options, storage_options, progress, kept=True)
    once = _connect(table, None, catalog, catalog_options, storage_options, progress, kept=False)
    once.load("create", source, options)
    return Table(created)


def tables(
    catalog: Location,
    *,
    catalog_options: Mapping[str, str] | None = None,
    storage_options: Mapping[str, str] | None = None,
) -> list[dict[str, Any]]:
    """List the tables of a Lance directory namespace, a Paimon warehouse or a REST catalog."""
    environment = catalog_environment(catalog, catalog_options) | storage_environment(storage_options)
    return list(run("tables", flags_of(catalog=catalog), Processes(environment))["tables"] or ())


def version() -> str:
    """Return graft's version."""
    return str(run("version", [], Processes({}))["version"])


def for_one_call(
    table: Target,
    branch: str | None,
    catalog: Location | None,
    catalog_options: Mapping[str, str] | None,
    storage_options: Mapping[str, str] | None,
    progress: bool | None = None,
) -> Table:
    """Return a table that starts a process for each command, and needs no closing."""
    return Table(_connect(table, branch, catalog, catalog_options, storage_options, progress, kept=False))


def _connect(
    table: Target,
    branch: str | None,
    catalog: Location | None,
    catalog_options: Mapping[str, str] | None,
    storage_options: Mapping[str, str] | None,
    progress: bool | None,
    *,
    kept: bool,
) -> Connection:
    """Leave no process running. That of a kept table starts with its first call."""
    handle = None
    if isinstance(table, str | bytes | os.PathLike):
        name = os.fsdecode(table)
    else:
        handle = handle_of(table)
        if catalog is not None:
            raise InputError("catalog goes with the name of a table, and this table is open already; leave it out")
        if branch not in (None, handle.branch or "main"):
            raise InputError(
                f"the table is open on the branch {handle.branch or 'main'!r}; check {branch!r} out in it first"
            )
        name, branch = handle.uri, handle.branch
        if handle.managed:
            name, catalog = handle.managed.name, handle.managed.url
            catalog_options = {**handle.managed.options, **(catalog_options or {})}
        else:  # the caller cannot know whether a namespace manages the versions
            catalog_options = None
    if kept:
        # The program may change its directory. An empty path is left for the binary to refuse.
        if catalog is None:
            name = name and absolute(name)
        else:
            catalog = catalog and absolute(os.fsdecode(catalog))
    storage = _storage(handle, storage_options)
    for_catalog = catalog_environment(catalog, catalog_options)

    def variables() -> Mapping[str, str]:
        return {**for_catalog, **storage()}

    environment = variables()  # bad options fail now
    if handle and handle.managed:
        found = run("internal open", [*flags_of(catalog=catalog), "--", name], Processes(environment))
        handle.check_is_at(found["path"])
    flags = flags_of(catalog=catalog, branch=branch)
    launcher = Server([*flags, "--", name], variables) if kept else Processes(environment)
    return Connection(launcher, name, flags, handle, progress)


def _storage(handle: Handle | None, given: Mapping[str, str] | None) -> Callable[[], Mapping[str, str]]:
    """Return a function that gives the binary's variables."""
    # Lance ignores the options of a local table, and graft would apply them to sources on an object store.
    if handle is None or "://" not in handle.uri or handle.uri.lower().startswith("file:"):
        environment = storage_environment(given)
        return lambda: environment
    if given is None and handle.storage_options() is None:
        raise InputError(
            "this LanceDB table does not tell its storage options; pass them as storage_options, or {} if it has none"
        )
    own = dict(given or {})
    return lambda: storage_environment(*handle.storage_options() or (), own)
