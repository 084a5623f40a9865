"""What LanceDB does to the vectors of a source: it computes those that are missing, and checks them all."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ._objects import mask_of, with_column
from ._outcome import InputError

# An embedding function gets at most so many rows at once, which the usual services accept.
EMBEDDING_ROWS = 1024
# To LanceDB, a shorter list of floats is a vector only by the name of its column.
_LEAST_DIMENSION = 10


@dataclass(frozen=True)
class Embedder:
    """Computes the vector of each row that has the input of an embedding function, and a NULL vector or none."""

    # LanceDB's EmbeddingFunctionConfig for each vector column.
    functions: Mapping[str, Any]
    schema: pa.Schema
    # LanceDB hands the function a NULL input too, which many do not expect.
    embeds_null: bool = False
    # LanceDB computes nothing for a batch that has any vector, and then takes the missing ones for bad.
    refuses_mixed: bool = False
    # The columns in which some row had a vector, and those in which one was computed.
    _given: set[str] = dataclasses.field(default_factory=set)
    _computed: set[str] = dataclasses.field(default_factory=set)

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for column, config in self.functions.items():
            if config.source_column in batch.schema.names:
                batch = self._fill(batch, column, config)
        return batch

    def _fill(self, batch: pa.RecordBatch, column: str, config: Any) -> pa.RecordBatch:
        # The lists may have any length, so that a wrong one is reported with its row.
        kind = pa.large_list(self.schema.field(column).type.value_type)
        vectors = _cast(batch, column, kind) if column in batch.schema.names else pa.nulls(batch.num_rows, kind)
        inputs, no_input = batch[config.source_column], mask_of(batch, config.source_column)
        wanted = pc.and_not(vectors.is_null(), no_input)
        if not self.embeds_null:
            wanted = pc.and_(wanted, inputs.is_valid())
        if vectors.null_count < len(vectors):
            self._given.add(column)
        if wanted.true_count:
            self._computed.add(column)
        if self.refuses_mixed and column in self._given & self._computed:
            raise InputError(
                f'only some rows of the source have a vector in "{column}". LanceDB would take the others for bad, '
                'and graft would compute them; pass on_bad_vectors="error" for that'
            )
        if wanted.true_count:
            if pa.types.is_string_view(inputs.type) or pa.types.is_binary_view(inputs.type):  # filter takes neither
                inputs = inputs.cast(pa.large_string() if pa.types.is_string_view(inputs.type) else pa.large_binary())
            computed = list(config.function.compute_source_embeddings_with_retry(inputs.filter(wanted)))
            if len(computed) != wanted.true_count:
                raise InputError(
                    f'the embedding function of "{column}" gave {len(computed)} vectors for {wanted.true_count} rows'
                )
            # As in LanceDB, a result of another length stands for none.
            size = config.function.ndims()
            computed = [vector if vector is not None and len(vector) == size else None for vector in computed]
            places = iter(range(len(vectors), len(vectors) + len(computed)))
            picks = [next(places) if is_wanted else row for row, is_wanted in enumerate(wanted.to_pylist())]
            new = pa.array(computed, pa.large_list(pa.float64())).cast(kind)
            vectors = pa.concat_arrays([vectors, new]).take(picks)
        return with_column(batch, column, vectors, pc.and_(mask_of(batch, column), no_input))


@dataclass
class VectorCheck:
    """Applies on_bad_vectors to vectors that are NULL, have the wrong length, or hold NaN or NULL."""

    schema: pa.Schema
    rule: str
    fill_value: float
    # Whether a row that lacks the column keeps the table's vector, and so has no bad one.
    keeps_absent: bool
    _rows_before: int = 0
    _sizes: dict[str, int] = dataclasses.field(default_factory=dict)

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        rows = batch.num_rows
        for field in self.schema:
            if field.name in batch.schema.names and self._is_vector(field, batch.schema.field(field.name).type):
                batch = self._check(batch, field)
        self._rows_before += rows
        return batch

    def _is_vector(self, field: pa.Field, given: pa.DataType) -> bool:
        """LanceDB's rule, which decides the rows that drop, fill and null change."""
        if not _holds_floats(field.type) or not _is_list(given):
            return False
        functions = json.loads((self.schema.metadata or {}).get(b"embedding_functions", "[]"))
        named = ["vector", *(function.get("vector_column") for function in functions)]
        if field.name in named or (field.name == "embedding" and _size(field.type)):
            return True
        return _holds_floats(given) and _size(given) >= _LEAST_DIMENSION

    def _check(self, batch: pa.RecordBatch, field: pa.Field) -> pa.RecordBatch:
        kind = pa.large_list(field.type.value_type)
        vectors = batch[field.name]
        if self.rule in ("fill", "null") or not _holds_floats(vectors.type):
            vectors = _cast(batch, field.name, kind)
        lengths = pc.list_value_length(vectors)
        # A column of lists of any length takes that of most of its first vectors.
        size = _size(field.type) or self._usual_size(field.name, lengths)
        misshapen = pc.not_equal(lengths, size).fill_null(True)
        bad = pc.or_(misshapen, _has_nan(vectors))
        absent = mask_of(batch, field.name)
        if self.keeps_absent:
            bad = pc.and_not(bad, absent)
        if self.rule == "drop":
            return _filtered(batch, pc.invert(bad)) if bad.true_count else batch
        if self.rule == "error":
            if bad.true_count:
                row = bad.index(True).as_py()
                flaw = "holds NaN or NULL"
                if misshapen[row].as_py():
                    flaw = f"has {lengths[row]} numbers instead of {size}" if lengths[row].is_valid else "is missing"
                raise InputError(
                    f'source row {self._rows_before + row + 1}, column "{field.name}": the vector {flaw}; '
                    'correct it, or pass on_bad_vectors="drop", "fill" or "null"'
                )
            return batch
        if bad.true_count:
            vectors = pc.if_else(bad, self._filled(vectors, size) if self.rule == "fill" else None, vectors)
        return with_column(batch, field.name, vectors, pc.and_not(absent, bad))

    def _usual_size(self, column: str, lengths: pa.Array) -> int:
        if column not in self._sizes and (modes := pc.mode(lengths.filter(pc.greater(lengths, 0)))):
            self._sizes[column] = modes[0]["mode"].as_py()
        return self._sizes.get(column, 0)

    def _filled(self, vectors: pa.Array, size: int) -> pa.Array:
        """Cut or pad the vectors to a size, and replace each NaN and NULL in them."""
        numbers = vectors.cast(pa.large_list(pa.float64())).fill_null([])
        items = pc.list_slice(numbers, 0, size, return_fixed_size_list=True).flatten()
        items = pc.if_else(pc.is_null(items, nan_is_null=True), float(self.fill_value), items)
        return pa.FixedSizeListArray.from_arrays(items, size).cast(vectors.type)


def _cast(batch: pa.RecordBatch, column: str, kind: pa.DataType) -> pa.Array:
    try:
        return batch[column].cast(kind)
    except pa.ArrowException:
        raise InputError(f'column "{column}" of the source is {batch[column].type}; give it lists of floats') from None


def _filtered(batch: pa.RecordBatch, keep: pa.Array) -> pa.RecordBatch:
    """Return the rows to keep. It joins slices, because pyarrow's filter refuses the views that Polars exports."""
    runs = pc.run_end_encode(keep)
    ends = runs.run_ends.to_pylist()
    kept = [
        batch[start:end]
        for start, end, wanted in zip([0, *ends], ends, runs.values.to_pylist(), strict=False)
        if wanted
    ]
    if not kept:
        return batch[:0]
    columns = [pa.concat_arrays([part.column(i) for part in kept]) for i in range(batch.num_columns)]
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema)


def _has_nan(vectors: pa.Array) -> pa.Array:
    items = vectors.flatten()
    flawed = pc.is_null(items.cast(pa.float32()) if pa.types.is_float16(items.type) else items, nan_is_null=True)
    if not flawed.true_count:
        return pa.repeat(False, len(vectors))
    # flatten leaves out what lies under a NULL, so the rows are counted off by their lengths.
    ends = pc.cumulative_sum(pc.list_value_length(vectors).fill_null(0).cast(pa.int64()))
    offsets = pa.concat_arrays([pa.array([0]), ends])
    rows = pc.list_parent_indices(pa.LargeListArray.from_arrays(offsets, flawed)).filter(flawed)
    return pc.is_in(pa.array(range(len(vectors))), rows.unique())


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _holds_floats(kind: pa.DataType) -> bool:
    return _is_list(kind) and pa.types.is_floating(kind.value_type)


def _size(kind: pa.DataType) -> int:
    return kind.list_size if pa.types.is_fixed_size_list(kind) else 0
