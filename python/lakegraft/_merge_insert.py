"""LanceDB's merge_insert builder, as the clauses of a merge."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, Unpack

from ._clauses import Expression
from ._connection import Connection, Source
from ._options import MergeOptions, clause_flags, option_flags
from ._outcome import InputError, Result, result_of

if TYPE_CHECKING:
    import pyarrow as pa

    from ._sources import Rows


class LanceDBExpression(Protocol):
    def to_sql(self) -> str: ...


@dataclass(frozen=True, kw_only=True)
class MergeResult(Result):
    """A Result that also has the fields of LanceDB's."""

    num_updated_rows: int
    num_inserted_rows: int
    num_deleted_rows: int
    num_attempts: int
    num_rows: int
    """The rows that were updated or inserted."""


class MergeInsertBuilder:
    """A merge that is spelled as in LanceDB, from Table.merge_insert. It gives the same rows as there, or refuses.

    A condition that is a string has the meaning that LanceDB gives it. For graft's own SQL, wrap it in lakegraft.expr.
    """

    def __init__(self, connection: Connection, on: str | Iterable[str] | None) -> None:
        self._connection = connection
        self._on = on if isinstance(on, str | None) else list(on)
        # As in LanceDB, calling a method again replaces its clause.
        self._clauses: dict[str, str] = {}
        self._use_index = True

    def when_matched_update_all(self, *, where: str | Expression | None = None) -> Self:
        """Give a matched row the source's values. where names columns as target.x and source.x."""
        self._clauses["update"] = f"MATCHED{_condition(where)} THEN UPDATE SET *"
        return self

    def when_not_matched_insert_all(self) -> Self:
        """Insert the source rows that match no row."""
        self._clauses["insert"] = "NOT MATCHED THEN INSERT *"
        return self

    def when_not_matched_by_source_delete(self, condition: str | Expression | LanceDBExpression | None = None) -> Self:
        """Delete the table rows that match no source row, and that meet the condition."""
        self._clauses["delete"] = f"NOT MATCHED BY SOURCE{_condition(condition)} THEN DELETE"
        return self

    def use_index(self, use_index: bool) -> Self:
        """Allow or forbid finding the keys through an index."""
        self._use_index = use_index
        return self

    def use_rte(self, enable: bool) -> Self:
        """Accept False, since graft has no MemWAL to write through."""
        if enable:
            raise InputError("graft cannot write through a MemWAL; leave out use_rte, or use LanceDB")
        return self

    def validate_single_shard(self, validate_single_shard: bool) -> Self:
        """Do nothing, as LanceDB does on a table without a MemWAL."""
        return self

    def execute(
        self,
        new_data: Source,
        on_bad_vectors: Literal["error", "drop", "fill", "null"] = "error",
        fill_value: float = 0.0,
        timeout: timedelta | None = None,
        **options: Unpack[MergeOptions],
    ) -> MergeResult:
        """Run the merge.

        Args:
            on_bad_vectors: What to do with a vector that is NULL, has the wrong length, or holds NaN or NULL.
            fill_value: What "fill" puts in place of the numbers that are bad or missing.
            timeout: The time after which the merge is stopped, unless it is committing.
            options: The keywords of Table.merge, such as commit_id or optimize_indexes.
        """
        option_flags(options)  # refuses unknown keywords
        if not self._clauses:
            raise InputError("the merge has no clause; call when_matched_update_all or another when_ method first")
        rule = on_bad_vectors or "error"
        if rule not in ("error", "drop", "fill", "null"):
            raise InputError(f'on_bad_vectors is "error", "drop", "fill" or "null", not {rule!r}')
        defaults = {"duplicates": "allow", "use_index": "auto" if self._use_index else "never"}
        flags = defaults | {name: value for name, value in options.items() if value is not None}
        clauses = clause_flags(self._on, list(self._clauses.values()))
        schema = self._connection.schema()
        if isinstance(new_data, list | tuple) and not new_data:
            new_data = schema.empty_table()
        if hasattr(new_data, "reset_index"):  # to LanceDB, the index of a pandas frame is never a column
            new_data = new_data.reset_index(drop=True)
        functions = self._connection.embedding_functions(flags)

        def prepare(rows: Rows) -> Rows:
            return _as_in_lancedb(rows, schema, functions, rule, fill_value or 0.0, options.get("missing"))

        seconds = None if timeout is None else timeout.total_seconds()
        result = result_of(self._connection.load("merge", new_data, flags, clauses, prepare, seconds))
        return MergeResult(
            **vars(result),
            num_updated_rows=result.num_updated,
            num_inserted_rows=result.num_inserted,
            num_deleted_rows=result.num_deleted,
            num_attempts=result.attempts,
            num_rows=result.num_updated + result.num_inserted,
        )


def _as_in_lancedb(
    rows: Rows, schema: pa.Schema, functions: Mapping[str, Any], rule: str, fill_value: float, missing: str | None
) -> Rows:
    from ._vectors import EMBEDDING_ROWS, Embedder, VectorCheck

    if rows.from_objects and missing is None:
        rows = rows.changed(_FirstRowCheck())
    if functions:
        embedder = Embedder(functions, schema, embeds_null=True, refuses_mixed=rule != "error")
        rows = rows.changed(embedder, EMBEDDING_ROWS)
    return rows.changed(VectorCheck(schema, rule, fill_value, keeps_absent=missing == "keep"))


class _FirstRowCheck:
    """Refuses a key that the first dict lacks. LanceDB takes its columns from that dict, and ignores such a key."""

    def __init__(self) -> None:
        self._first: set[str] | None = None

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        from ._objects import is_mask, mask_of

        if not batch.num_rows:
            return batch
        columns = [field.name for field in batch.schema if not is_mask(field)]
        if self._first is None:
            self._first = {column for column in columns if not mask_of(batch, column)[0].as_py()}
        for column in columns:
            if column not in self._first:
                raise InputError(
                    f'the first row of the source lacks "{column}", so LanceDB would ignore it in all rows; '
                    'to write it where it is given, pass missing="keep" or missing="null"'
                )
        return batch


def _condition(condition: str | Expression | LanceDBExpression | None) -> str:
    if condition is None:
        return ""
    if isinstance(condition, Expression):
        return f" AND {condition.sql}"
    text = condition if isinstance(condition, str) else condition.to_sql()
    return f" AND lancedb({text}\n)"  # the line's end closes a comment
