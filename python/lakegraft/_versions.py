"""graft history, diff and restore, as functions. The arguments that merge has too are as there."""

from __future__ import annotations

import mmap
import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._command import capture, run
from ._options import Location, list_flag, option_flags, storage_environment

if TYPE_CHECKING:
    import pyarrow as pa


def history(
    table: Location, *, catalog: Location | None = None, storage_options: Mapping[str, str] | None = None
) -> list[dict[str, Any]]:
    """List a table's versions, oldest first, each as in graft history --json."""
    arguments = [*option_flags({"catalog": catalog}), "--", os.fsdecode(table)]
    return list(run("history", arguments, storage_environment(storage_options))["versions"])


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
    import pyarrow as pa

    flags = option_flags({"memory": memory, "temp_dir": temp_dir, "catalog": catalog})
    flags += [list_flag(name, value) for name, value in (("on", on), ("columns", columns)) if value is not None]
    arguments = [*flags, "--output=arrow", "--", os.fsdecode(table), str(v1), str(v2)]
    with tempfile.TemporaryFile(dir=temp_dir) as output:
        capture("diff", arguments, storage_environment(storage_options), output)
        return pa.ipc.open_stream(pa.py_buffer(mmap.mmap(output.fileno(), 0, access=mmap.ACCESS_READ))).read_all()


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
    flags = option_flags({"dry_run": dry_run, "retries": retries, "catalog": catalog})
    arguments = [*flags, "--", os.fsdecode(table), str(version)]
    return int(run("restore", arguments, storage_environment(storage_options))["version"])
