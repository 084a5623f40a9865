"""graft history, diff and restore, as functions. The arguments that merge has too are as there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._options import Location
from ._table import for_one_call

if TYPE_CHECKING:
    import pyarrow as pa


def history(
    table: Location, *, catalog: Location | None = None, storage_options: Mapping[str, str] | None = None
) -> list[dict[str, Any]]:
    """List a table's versions, oldest first, each as in graft history --json."""
    return for_one_call(table, catalog, storage_options).history()


def diff(
    table: Location,
    v1: int,
    v2: int,
    *,
    on: str | Sequence[str] | None = None,
    columns: str | Sequence[str] | None = None,
    memory: int | str | None = None,
    temp_dir: Location | None = None,
    catalog: Location | None = None,
    storage_options: Mapping[str, str] | None = None,
) -> pa.Table:
    """Return the changes that turn version v1 into v2, which may be the earlier one.

    Args:
        on: The columns by which rows are paired. The default is the stable row id.
        columns: The only columns to compare and return, beside the key.
    """
    opened = for_one_call(table, catalog, storage_options)
    return opened.diff(v1, v2, on=on, columns=columns, memory=memory, temp_dir=temp_dir)


def restore(
    table: Location,
    version: int,
    *,
    dry_run: bool = False,
    retries: int | None = None,
    catalog: Location | None = None,
    storage_options: Mapping[str, str] | None = None,
) -> int:
    """Commit a copy of an old version, and return the new version. A dry run only checks, and returns the newest."""
    return for_one_call(table, catalog, storage_options).restore(version, dry_run=dry_run, retries=retries)
