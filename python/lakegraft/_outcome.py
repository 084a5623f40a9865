"""What a merge returns or raises."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a merge did, or in a dry run would do. The names are those of graft merge --json."""

    read_version: int
    """The version whose rows were matched."""
    version: int
    """The new version, or read_version if nothing was committed."""
    committed: bool
    replayed: bool
    """Nothing was done, because version was committed earlier with the same commit_id."""
    num_matched: int
    num_updated: int
    num_deleted: int
    num_inserted: int
    num_unchanged: int
    """Matched rows that no clause changed, and any others that skip_unchanged left alone."""
    num_duplicates: int
    """Source rows that lost to another of the same key."""
    num_rejected: int = 0
    """Source rows that were set aside in the file that rejects names."""
    attempts: int
    bytes_read: int
    bytes_written: int
    seconds: float
    exchange_bytes_read: int = 0
    exchange_bytes_written: int = 0
    """What the tasks of a cluster passed to each other."""
    index_version: int | None = None
    """The later version that optimize_indexes made, if any."""
    added_columns: tuple[str, ...] = ()
    schema_first: bool = False
    """The added columns were committed on their own, before the rows."""
    warnings: tuple[str, ...] = ()
    """What cost time but changed no row, such as a damaged index."""
    plan: str | None = None
    """With explain=True, the plan and its reasons. The wording may change."""
    rows: "pa.Table | None" = field(default=None, repr=False)
    """The rows of a statement's RETURNING, mapped from a temporary file. None without one, and for a replay."""


@dataclass(frozen=True, kw_only=True)
class Batch(Result):
    """One merge of Table.follow."""

    files: tuple[str, ...]
    """Relative to the folder, in the order that they count in. A stream has none."""
    time: str
    """When the merge ended, in ISO 8601."""
    upkeep: Mapping[str, Any] | None
    """What was done after the merge, as Table.optimize returns it."""


@dataclass(frozen=True, kw_only=True)
class FollowResult:
    """What Table.follow did in all."""

    num_batches: int = 0
    num_files: int = 0
    num_updated: int = 0
    num_deleted: int = 0
    num_inserted: int = 0

    def after(self, batch: Batch) -> "FollowResult":
        """Return the sums with one more batch."""
        return FollowResult(
            num_batches=self.num_batches + 1,
            num_files=self.num_files + len(batch.files),
            num_updated=self.num_updated + batch.num_updated,
            num_deleted=self.num_deleted + batch.num_deleted,
            num_inserted=self.num_inserted + batch.num_inserted,
        )


@dataclass(frozen=True, kw_only=True)
class BackfillResult:
    """What Table.backfill did."""

    version: int
    """The newest version that it committed, or else that it read."""
    commits: int
    num_computed: int
    """Rows that were passed to the function."""
    num_reused: int
    """Rows whose values were found in checkpoints."""
    num_updated: int
    """Rows that got another value than they had."""
    added_column: bool
    complete: bool
    """False if other writers were still adding or changing rows when it stopped."""
    warnings: tuple[str, ...] = ()


def result_of(fields: Mapping[str, Any]) -> Result:
    return Result(**{**fields, **{name: tuple(fields.get(name, ())) for name in ("warnings", "added_columns")}})


class Error(Exception):
    """The merge failed. Unless this is an UnknownOutcomeError or an IncompleteError, nothing was committed."""


class InputError(Error, ValueError):
    """An argument or the source is bad, or the table has a feature that graft refuses."""


class ConflictError(Error):
    """Other writers won every try. It is safe to run the merge again."""


class UnknownOutcomeError(Error):
    """The merge may have been committed. With a commit_id it is safe to run again."""


class IncompleteError(Error):
    """The merge or the purge is committed, but the work on the indexes after it failed."""

    result: Result
    """What the merge did. After a purge it is not set."""
