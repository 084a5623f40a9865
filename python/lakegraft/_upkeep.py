"""graft compact and cleanup, as functions. Each returns what its command prints with --json."""

import os
from collections.abc import Mapping
from typing import Any

from ._command import run
from ._options import Location, option_flags, storage_environment


def compact(
    table: Location,
    *,
    purge: bool = False,
    uncover: bool = False,
    memory: int | str | None = None,
    catalog: Location | None = None,
    storage_options: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Join small fragments. With purge, also rewrite all that holds a deleted or superseded value."""
    flags = [*option_flags({"memory": memory, "catalog": catalog}), f"--purge={purge}", f"--uncover={uncover}"]
    return dict(run("compact", [*flags, "--", os.fsdecode(table)], storage_environment(storage_options)))


def cleanup(
    table: Location,
    *,
    older_than: str = "7d",
    grace: str = "7d",
    dry_run: bool = False,
    catalog: Location | None = None,
    storage_options: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Remove the versions of at least older_than, and the files of no version from the age grace on."""
    flags = [*option_flags({"dry_run": dry_run, "catalog": catalog}), f"--grace={grace}"]
    if older_than != "7d":  # the command's default too, and a Paimon table refuses the flag
        flags.append(f"--older-than={older_than}")
    return dict(run("cleanup", [*flags, "--", os.fsdecode(table)], storage_environment(storage_options)))
