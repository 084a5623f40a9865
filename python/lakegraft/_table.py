"""The commands, as methods of a table. The functions of the same names call them on a table that is not kept open."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from ._connection import Connection, Source
from ._merge_insert import MergeInsertBuilder
from ._options import Columns, Location, SourceFormat, clause_flags, flags_of, keywords, texts
from ._outcome import BackfillResult, Batch, FollowResult, Result, result_of

if TYPE_CHECKING:
    import pyarrow as pa

UseIndex: TypeAlias = Literal["auto", "always", "never"]
# A number, a tag, "BRANCH:NUMBER" or "BRANCH:latest".
Version: TypeAlias = int | str


class Table:
    """A table that stays open, from lakegraft.open. Each call sees the newest version. Threads may share it.

    Each method runs the command of its name. Its keywords are that command's flags, and None is a flag's default.
    Unless it says otherwise, it returns what the command prints with --json.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __repr__(self) -> str:
        return f"lakegraft.Table({self._connection.name!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop any follow and unread scan, wait for the calls of other threads, and end the table's process."""
        self._connection.close()

    def merge(
        self,
        source: Source,
        *,
        on: Columns | None = None,
        when: str | Sequence[str] | None = None,
        duplicates: str | None = None,
        missing: Literal["error", "keep", "null"] | None = None,
        skip_unchanged: bool | None = None,
        rejects: Location | None = None,
        null_safe: bool | None = None,
        ignore_extra: bool | None = None,
        add_columns: bool | None = None,
        keep_embeddings: bool | None = None,
        scope: Columns | None = None,
        max_deleted: int | str | None = None,
        allow_empty_source: bool | None = None,
        commit_id: str | None = None,
        dry_run: bool | None = None,
        explain: bool | None = None,
        write_mode: Literal["auto", "rows", "columns"] | None = None,
        use_index: UseIndex | None = None,
        optimize_indexes: bool | Literal["merge", "append"] | None = None,
        memory: int | str | None = None,
        workers: int | None = None,
        ray: str | None = None,
        ray_binary: Location | None = None,
        partitions: int | None = None,
        retries: int | None = None,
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
    ) -> Result:
        """Merge changes into the table, as one version. The arguments are those of lakegraft.merge."""
        options = keywords(locals(), "source", "on", "when")
        clauses = clause_flags(on, when)
        embed = self._connection.embedding(options, None if when is None else texts("when", when))
        return result_of(self._connection.load("merge", source, options, clauses, embed))

    def follow(
        self,
        source: Source,
        *,
        on: Columns | None = None,
        when: str | Sequence[str] | None = None,
        every: str | None = None,
        until_idle: bool | None = None,
        no_upkeep: bool | None = None,
        older_than: str | None = None,
        ledger: str | None = None,
        on_batch: Callable[[Batch], object] | None = None,
        duplicates: str | None = None,
        missing: Literal["error", "keep", "null"] | None = None,
        skip_unchanged: bool | None = None,
        rejects: Location | None = None,
        null_safe: bool | None = None,
        ignore_extra: bool | None = None,
        add_columns: bool | None = None,
        keep_embeddings: bool | None = None,
        scope: Columns | None = None,
        max_deleted: int | str | None = None,
        allow_empty_source: bool | None = None,
        write_mode: Literal["auto", "rows", "columns"] | None = None,
        use_index: UseIndex | None = None,
        optimize_indexes: bool | Literal["merge", "append"] | None = None,
        memory: int | str | None = None,
        workers: int | None = None,
        partitions: int | None = None,
        retries: int | None = None,
        select: str | None = None,
        source_where: str | None = None,
        source_format: SourceFormat | None = None,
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
    ) -> FollowResult:
        """Keep merging what arrives in a folder, each file once, or in a stream of Arrow data.

        It returns at the stream's end, with until_idle once no file is left, or when another thread closes the table.
        An exception from on_batch, or KeyboardInterrupt, stops it cleanly and is raised again. After any exception, the
        batches that were passed to on_batch are committed.

        Args:
            source: A folder or a store's prefix, or Arrow data or an iterable of it, such as a generator of batches.
            every: The time from one look at the folder to the next, or that a row waits for others. By default "5s".
            on_batch: Is called with each batch, once that is committed.
        """
        flags = [*clause_flags(on, when), *flags_of(**keywords(locals(), "source", "on", "when", "on_batch"))]
        return self._connection.follow(source, flags, on_batch)

    def merge_insert(self, on: str | Iterable[str] | None = None) -> MergeInsertBuilder:
        """Start a merge that is spelled as in LanceDB."""
        return MergeInsertBuilder(self._connection, on)

    def sql(
        self,
        statement: str,
        *,
        source: Source | None = None,
        duplicates: str | None = None,
        missing: Literal["error", "keep", "null"] | None = None,
        skip_unchanged: bool | None = None,
        rejects: Location | None = None,
        null_safe: bool | None = None,
        ignore_extra: bool | None = None,
        add_columns: bool | None = None,
        keep_embeddings: bool | None = None,
        scope: Columns | None = None,
        max_deleted: int | str | None = None,
        allow_empty_source: bool | None = None,
        commit_id: str | None = None,
        dry_run: bool | None = None,
        explain: bool | None = None,
        write_mode: Literal["auto", "rows", "columns"] | None = None,
        use_index: UseIndex | None = None,
        optimize_indexes: bool | Literal["merge", "append"] | None = None,
        memory: int | str | None = None,
        workers: int | None = None,
        ray: str | None = None,
        ray_binary: Location | None = None,
        partitions: int | None = None,
        retries: int | None = None,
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
    ) -> Result:
        """Run a MERGE, UPDATE, DELETE or INSERT that names this table. Where it reads '-', that is source."""
        return result_of(self._connection.sql(statement, source, keywords(locals(), "statement", "source")))

    def append(
        self,
        source: Source,
        *,
        ignore_extra: bool | None = None,
        keep_embeddings: bool | None = None,
        commit_id: str | None = None,
        allow_empty_source: bool | None = None,
        retries: int | None = None,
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
    ) -> Result:
        """Add every row of the source, as one version."""
        options = keywords(locals(), "source")
        return result_of(self._connection.load("append", source, options, change=self._connection.embedding(options)))

    def backfill(
        self,
        column: str,
        function: Callable[[pa.RecordBatch], Any],
        *,
        inputs: Columns | None = None,
        where: str | None = None,
        batch_size: int | None = None,
        type: pa.DataType | pa.Field | None = None,
        checkpoint_key: str | None = None,
        ray_remote_args: Mapping[str, Any] | None = None,
        workers: int | None = None,
        keep_embeddings: bool | None = None,
        memory: int | str | None = None,
        temp_dir: Location | None = None,
        retries: int | None = None,
    ) -> BackfillResult:
        """Compute a column, which is added if the table lacks it, and commit it fragment by fragment.

        After a crash or an exception, the same call goes on where this one stopped. No value is stored in a row whose
        inputs another writer has changed meanwhile. That row is computed again.

        Args:
            function: Takes a batch of the inputs, and returns an array, a matrix or a list with a value for each row.
            inputs: The columns that the function gets. The default is all the others.
            where: An SQL condition on the rows to compute. The default is those in which the column is NULL.
            batch_size: The most rows in a batch, by default 1,024.
            type: The type of a new column. The default is that of the first values.
            checkpoint_key: Identifies the function to later calls, in place of its code and the data that it reads.
            ray_remote_args: Run the function as tasks with these options, such as {"num_gpus": 1} or {}, on the Ray
                cluster that this process is a driver of.
            workers: The most of those tasks at once. The default is as many as the cluster can take.
        """
        options = keywords(locals(), "column", "function", "type", "checkpoint_key", "ray_remote_args", "workers")
        from ._backfill import backfill

        return backfill(self._connection, column, function, type, checkpoint_key, ray_remote_args, workers, options)

    def scan(
        self,
        *,
        columns: Columns | None = None,
        where: str | None = None,
        limit: int | None = None,
        version: Version | None = None,
        use_index: UseIndex | None = None,
    ) -> pa.RecordBatchReader:
        """Return the rows of one version as a stream, to be read before the table is closed. read_all collects it."""
        return self._connection.stream("scan", keywords(locals()))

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
        version: Version | None = None,
    ) -> pa.Table:
        """Return the rows whose vectors are nearest to one, with their _distance."""
        options = keywords(locals())
        options["near"] = ",".join(str(float(number)) for number in near)
        return self._connection.collect("search", options)

    def info(self) -> dict[str, Any]:
        """Describe the table's version, size, columns and indexes."""
        return self._connection.ask("info", {})

    def history(self) -> list[dict[str, Any]]:
        """List the versions, oldest first."""
        return list(self._connection.ask("history", {})["versions"])

    def diff(
        self,
        v1: Version,
        v2: Version,
        *,
        on: Columns | None = None,
        columns: Columns | None = None,
        memory: int | str | None = None,
        temp_dir: Location | None = None,
    ) -> pa.Table:
        """Return the changes that turn version v1 into v2, as lakegraft.diff does."""
        return self._connection.collect("diff", keywords(locals(), "v1", "v2"), str(v1), str(v2))

    def restore(self, version: Version, *, dry_run: bool = False, retries: int | None = None) -> int:
        """Commit a copy of an old version, and return the new one. A dry run only checks, and returns the newest."""
        return int(self._connection.change("restore", keywords(locals(), "version"), str(version))["version"])

    def verify(self, *, version: Version | None = None) -> dict[str, Any]:
        """Check that the table is whole. If it is not, raise an Error with a note for each problem."""
        return self._connection.ask("verify", keywords(locals()))

    def optimize(
        self,
        *,
        older_than: str | None = None,
        dry_run: bool = False,
        memory: int | str | None = None,
        temp_dir: Location | None = None,
        retries: int | None = None,
        ray: str | None = None,
        ray_binary: Location | None = None,
        workers: int | None = None,
    ) -> dict[str, Any]:
        """Do whatever upkeep is due, by the table's own settings: update indexes, compact and clean up."""
        return self._connection.change("optimize", keywords(locals()))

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
        ray: str | None = None,
        ray_binary: Location | None = None,
        workers: int | None = None,
    ) -> dict[str, Any]:
        """Join small fragments. With purge, also rewrite all that holds a deleted or superseded value."""
        return self._connection.change("compact", keywords(locals()))

    def cleanup(self, *, older_than: str | None = None, grace: str = "7d", dry_run: bool = False) -> dict[str, Any]:
        """Remove the versions of at least older_than, and the files of no version from the age grace on.

        Without older_than, versions stay for 7 days, and for as long as a Paimon table's retention options say.
        """
        return self._connection.change("cleanup", {"older_than": older_than, "grace": grace, "dry_run": dry_run})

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
        tokenizer: Literal["simple", "whitespace", "raw", "ngram"] | None = None,
        positions: bool | None = None,
        max_token_length: int | None = None,
        keep_case: bool | None = None,
        no_stem: bool | None = None,
        keep_stop_words: bool | None = None,
        keep_accents: bool | None = None,
        min_gram: int | None = None,
        max_gram: int | None = None,
        prefix_only: bool | None = None,
        memory: int | str | None = None,
        temp_dir: Location | None = None,
        retries: int | None = None,
        ray: str | None = None,
        ray_binary: Location | None = None,
        workers: int | None = None,
    ) -> dict[str, Any]:
        """Index a column, or a struct's child."""
        return self._connection.change("index create", keywords(locals(), "column"), column)

    def list_indexes(self) -> list[dict[str, Any]]:
        """List the indexes and what they cover."""
        return list(self._connection.ask("index list", {})["indexes"] or ())

    def optimize_indexes(
        self,
        *names: str,
        mode: Literal["merge", "append"] | None = None,
        segments: int | None = None,
        memory: int | str | None = None,
        temp_dir: Location | None = None,
        retries: int | None = None,
        ray: str | None = None,
        ray_binary: Location | None = None,
        workers: int | None = None,
    ) -> dict[str, Any]:
        """Make the named indexes, or all, cover every row."""
        return self._connection.change("index optimize", keywords(locals(), "names"), *names)

    def drop_index(self, name: str) -> dict[str, Any]:
        """Remove an index of any type."""
        return self._connection.change("index drop", {}, name)

    def create_tag(self, name: str, *, version: Version | None = None) -> dict[str, Any]:
        """Name a version, by default the newest. No cleanup removes it while the tag exists."""
        return self._connection.ask("tag create", {"version": version}, name)

    def list_tags(self) -> list[dict[str, Any]]:
        """List the tags of all branches."""
        return list(self._connection.ask("tag list", {})["tags"] or ())

    def drop_tag(self, name: str) -> dict[str, Any]:
        """Remove a tag."""
        return self._connection.ask("tag drop", {}, name)

    def create_branch(self, name: str, *, version: Version | None = None) -> dict[str, Any]:
        """Start a branch from a version, by default the newest. To work on it, open the table with branch=name."""
        return self._connection.ask("branch create", {"version": version}, name)

    def list_branches(self) -> list[dict[str, Any]]:
        """List the branches beside main."""
        return list(self._connection.ask("branch list", {})["branches"] or ())

    def drop_branch(self, name: str) -> dict[str, Any]:
        """Remove a branch, with its versions and the files that it wrote."""
        return self._connection.ask("branch drop", {}, name)
