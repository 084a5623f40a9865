"""The merge of a Ray dataset, with the arguments that are proposed for lance-ray's merge_into."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ._command import run
from ._local import merge
from ._options import Location, check_counts, clause_flags, option_flags, storage_environment, texts
from ._outcome import InputError

if TYPE_CHECKING:
    import lance
    import pyarrow as pa
    import ray.data


def merge_into(
    ds: ray.data.Dataset | pa.Table,
    uri: Location | None = None,
    *,
    on: str | Sequence[str],
    table_id: Sequence[str] | None = None,
    namespace_impl: str | None = None,
    namespace_properties: Mapping[str, str] | None = None,
    storage_options: Mapping[str, str] | None = None,
    num_workers: int = 4,
    num_partitions: int | None = None,
    ray_remote_args: Mapping[str, Any] | None = None,
    when: str | Sequence[str] | None = None,
    duplicates: str = "last",
    select: str | None = None,
    source_where: str | None = None,
    optimize_indexes: bool | Literal["merge", "append"] = False,
) -> lance.LanceDataset:
    """Merge rows into a table on a Ray cluster, as one version, and return the table at that version.

    Args:
        ds: The source. A dataset is executed once, and its rows do not pass through this process.
        uri: The table's path or s3:// URI, which every node must be able to reach.
        on: The key's columns, each "column" or "table_column=source_column".
        table_id: In place of uri, the levels of the table's name in a namespace.
        namespace_impl: "dir", the only kind of namespace that graft reads.
        namespace_properties: The namespace's "root", and storage options with "storage." in front.
        storage_options: S3 settings, by Lance's names. The tasks get them too.
        num_workers: The most tasks that run at once.
        num_partitions: The number of parts that the keys are cut into. By default graft chooses.
        ray_remote_args: Ray's options for each task.
        when: Clauses, as they follow WHEN in SQL. Without any, the merge is an upsert.
        duplicates: The rule for a key that is in the source twice: error, first, last, max:COLUMN or allow.
        select: An SQL select list that shapes the source before anything else.
        source_where: An SQL condition that the source's rows must meet.
        optimize_indexes: Then bring the indexes up to date, on this node, and return the table at that later version.
    """
    import lance
    import pyarrow as pa
    import ray.data

    from . import _cluster

    if not isinstance(ds, ray.data.Dataset | pa.Table):
        raise TypeError(f"ds must be a ray.data.Dataset or a pyarrow.Table, not {type(ds).__name__}")
    check_counts(num_workers=num_workers, num_partitions=num_partitions)
    remote_args = _cluster.checked(ray_remote_args)
    options: dict[str, Any] = {"duplicates": duplicates, "workers": num_workers, "partitions": num_partitions}
    options.update(select=select, source_where=source_where)
    options["optimize_indexes"] = optimize_indexes
    flags = [*clause_flags(on, when), *option_flags(options)]
    storage = dict(storage_options or {})
    if uri is None:
        uri, storage = _look_up(table_id, namespace_impl, namespace_properties or {}, storage)
    elif table_id is not None or namespace_impl is not None:
        raise InputError("give either uri, or namespace_impl and table_id, not both")
    table = location if "://" in (location := os.fsdecode(uri)) else str(Path(location).absolute())
    environment = storage_environment(storage)
    options.update(on=on, when=when, storage_options=storage)

    # A dry run without rows checks all that can be checked before the dataset runs.
    no_rows = ds.schema.empty_table() if isinstance(ds, pa.Table) else pa.table({})
    merge(table, no_rows, dry_run=True, allow_empty_source=True, **options)
    # Lance opens the table now, so that it cannot refuse the settings after the commit.
    dataset = lance.dataset(table, storage_options=storage or None)

    result = None
    try:
        with _cluster.spooled(ds, table, environment, num_workers, remote_args) as sources:
            if sources:
                result = _cluster.merge(table, sources, flags, environment, remote_args)
            else:
                result = merge(table, no_rows, **options)
        return dataset.checkout_version(result.index_version or result.version)
    except BaseException as error:
        if result:
            error.add_note(f"the merge itself succeeded, at version {result.version}")
        raise


def _look_up(
    table_id: Sequence[str] | None, impl: str | None, properties: Mapping[str, str], storage: Mapping[str, str]
) -> tuple[str, dict[str, str]]:
    """Return the location of a namespace's table, and the storage options with the namespace's own."""
    if impl is None or not table_id:
        raise InputError("give either uri, or namespace_impl and table_id")
    if impl != "dir":
        raise InputError(f"graft reads only the namespace_impl 'dir', not {impl!r}; give the table's uri")
    if not (root := properties.get("root")):
        raise InputError("namespace_properties must have the namespace's 'root'")
    for key in properties:
        if key != "root" and not key.startswith("storage."):
            raise InputError(f"graft has no namespace property {key!r}; it has root and storage.*")
    storage = {key.removeprefix("storage."): value for key, value in properties.items() if key != "root"} | {**storage}
    name = ".".join(texts("table_id", table_id))
    tables = run("tables", option_flags({"catalog": root}), storage_environment(storage))["tables"]
    paths = [table["path"] for table in tables or () if table["name"] == name]
    if len(paths) != 1:
        raise InputError(f"{root} has {len(paths) or 'no'} tables named {name!r}; check table_id, or give the uri")
    return paths[0], storage
