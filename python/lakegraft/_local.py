"""graft merge and graft sql, as functions."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from ._options import Location, MergeOptions
from ._outcome import Result
from ._table import Source, for_one_call


def merge(
    table: Location,
    source: Source,
    *,
    on: str | Sequence[str],
    when: str | Sequence[str] | None = None,
    catalog: Location | None = None,
    storage_options: Mapping[str, str] | None = None,
    **options: Unpack[MergeOptions],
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
    return for_one_call(table, catalog, storage_options).merge(source, on=on, when=when, **options)


def sql(
    statement: str,
    *,
    source: Source | None = None,
    catalog: Location | None = None,
    storage_options: Mapping[str, str] | None = None,
    **options: Unpack[MergeOptions],
) -> Result:
    """Run a MERGE INTO statement. If it says USING '-', source is what it reads. The rest is as for merge."""
    return for_one_call("", catalog, storage_options).sql(statement, source=source, **options)
