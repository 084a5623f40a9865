"""Turns Python's objects into Arrow arrays, and notes which rows lack which fields.

Types are inferred from the values, and the binary casts them. pyarrow's own conversion to a given type would cut off
what does not fit. The table's type is only asked what a dict stands for: a struct, a map or JSON.
"""

import datetime
import enum
import itertools
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa

from ._outcome import InputError

# The names that lead to a field, and for each row whether it lacks the field. None is a row in which a struct around
# the field is None. A field that no row lacks has no mask.
Masks: TypeAlias = dict[tuple[str, ...], Sequence[bool | None]]

# internal/fileformat/files/parts.go reads the columns that have this metadata.
_MASK_KEY = b"graft:absent"
_ABSENT = object()


def is_row(kind: type) -> bool:
    """Say whether a type is that of a dict or a Pydantic model."""
    return issubclass(kind, Mapping) or hasattr(kind, "model_dump")


def batch_of(rows: Sequence[Any], schema: pa.Schema | None) -> pa.RecordBatch:
    """Return dicts or Pydantic models as a batch, of which the last columns are masks."""
    # A model of LanceDB's knows types that its values do not show, such as the size of a vector.
    declared = rows[0].to_arrow_schema() if hasattr(rows[0], "to_arrow_schema") else None
    masks: Masks = {}
    columns = _children(rows, schema or declared or (), (), masks)
    if not columns:
        raise InputError("the rows of the source have no field")
    for field in declared or ():
        if field.name in columns and (schema is None or pa.types.is_fixed_size_list(field.type)):
            columns[field.name] = columns[field.name].cast(field.type)
    batch = pa.record_batch(columns)
    for path, mask in masks.items():
        batch = batch.append_column(mask_field(*path), pa.array(mask, pa.bool_()))
    return batch


def mask_field(*path: str) -> pa.Field:
    return pa.field(f"absent {json.dumps(path)}", pa.bool_(), metadata={_MASK_KEY: json.dumps(path)})


def is_mask(field: pa.Field) -> bool:
    return _MASK_KEY in (field.metadata or ())


def mask_of(batch: pa.RecordBatch, column: str) -> pa.Array:
    """Return for each row whether it lacks a column."""
    place = _mask_place(batch, column)
    return pa.repeat(column not in batch.schema.names, batch.num_rows) if place is None else batch.column(place)


def _mask_place(batch: pa.RecordBatch, column: str) -> int | None:
    places = (i for i, f in enumerate(batch.schema) if is_mask(f) and json.loads(f.metadata[_MASK_KEY]) == [column])
    return next(places, None)


def with_column(batch: pa.RecordBatch, column: str, values: pa.Array, absent: pa.Array) -> pa.RecordBatch:
    """Return the batch with other values of a column, or with that column added, and with its mask."""
    if (place := _mask_place(batch, column)) is not None:
        batch = batch.remove_column(place)
    if column in batch.schema.names:
        batch = batch.set_column(batch.schema.names.index(column), column, values)
    else:
        batch = batch.add_column(sum(not is_mask(field) for field in batch.schema), column, values)
    return batch.append_column(mask_field(column), absent) if absent.true_count else batch


def array_of(values: Sequence[Any], hint: pa.Field | None, name: str) -> pa.Array:
    """Return the values of one column. A key that a dict lacks is NULL."""
    return _array(values, hint, (name,), {})


def _children(
    rows: Sequence[Any], hints: Sequence[pa.Field], path: tuple[str, ...], masks: Masks
) -> dict[str, pa.Array]:
    """Return an array for each key that any of the rows has. A row may also be None or _ABSENT."""
    rows = [row.model_dump() if hasattr(row, "model_dump") else row for row in rows]
    present = [row for row in rows if row is not None and row is not _ABSENT]
    hint_of = {field.name: field for field in hints}
    arrays = {}
    for key in dict.fromkeys(itertools.chain.from_iterable(present)):
        if not isinstance(key, str):
            raise InputError(f"{_describe(path)} has the key {key!r}; the name of a field must be a string")
        values = [row if row is None or row is _ABSENT else row.get(key, _ABSENT) for row in rows]
        if any(key not in row for row in present):
            masks[*path, key] = [None if row is None else v is _ABSENT for row, v in zip(rows, values, strict=True)]
        elif any(parent in masks for parent in _prefixes(path)):
            masks[*path, key] = [None if row is None else row is _ABSENT for row in rows]
        arrays[key] = _array(values, hint_of.get(key), (*path, key), masks)
    return arrays


def _prefixes(path: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [path[:end] for end in range(1, len(path) + 1)]


def _array(values: Sequence[Any], hint: pa.Field | None, path: tuple[str, ...], masks: Masks) -> pa.Array:
    kinds = set(map(type, values))
    given = [None if value is _ABSENT else value for value in values] if object in kinds else values
    kinds -= {type(None), object}
    target = hint.type if hint else pa.null()
    if hint and _is_json(hint):
        texts = [value if isinstance(value, str | None) else _json(value, path) for value in given]
        return pa.array(texts, pa.large_string())
    if kinds and pa.types.is_map(target) and all(issubclass(kind, Mapping | list | tuple) for kind in kinds):
        return _map(given, target, path)
    if kinds and all(map(is_row, kinds)):
        children = _children(values, list(target) if pa.types.is_struct(target) else (), path, masks)
        nulls = pa.array([value is None for value in given])
        if not children:
            return pa.array([None if value is None else {} for value in given], pa.struct([]))
        return pa.StructArray.from_arrays(list(children.values()), list(children), mask=nulls)
    if kinds and all(issubclass(kind, list | tuple) for kind in kinds) and not _holds_numbers(given):
        items = list(itertools.chain.from_iterable(filter(None, given)))
        # A list is one value, so what its items lack is NULL.
        return _lists(given, _array(items, getattr(target, "value_field", None), path, {}))
    return _scalars(given, kinds, path)


def _holds_numbers(lists: Sequence[Any]) -> bool:
    """Say whether lists start with a number. pyarrow takes those much faster whole, and refuses any other item."""
    return type(next(filter(None, lists), [None])[0]) in (int, float)


def _lists(lists: Sequence[Any], items: pa.Array) -> pa.Array:
    offsets = pa.array(itertools.accumulate((len(value or ()) for value in lists), initial=0), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array([value is None for value in lists]))


def _map(maps: Sequence[Any], target: pa.MapType, path: tuple[str, ...]) -> pa.Array:
    """Return dicts or lists of pairs as lists of key and value, which the binary casts to a map."""
    entries = [entry for value in maps for entry in (value.items() if isinstance(value, Mapping) else value or ())]
    pairs = [(entry["key"], entry["value"]) if isinstance(entry, Mapping) else entry for entry in entries]
    keys = _array([key for key, _ in pairs], target.key_field, path, {})
    items = _array([item for _, item in pairs], target.item_field, path, {})
    return _lists(maps, pa.StructArray.from_arrays([keys, items], ["key", "value"]))


def _scalars(values: Sequence[Any], kinds: set[type], path: tuple[str, ...]) -> pa.Array:
    # Among dates, pyarrow would cut the time off a datetime.
    mixed_dates = datetime.date in kinds and len(kinds) > 1
    if mixed_dates or any(issubclass(kind, enum.Enum | os.PathLike | datetime.time) for kind in kinds):
        values = [_plain(value, mixed_dates, path) for value in values]
    try:
        try:
            array = pa.array(values)
        except OverflowError:
            array = pa.array(values, pa.uint64()) if kinds == {int} else pa.array(values)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"{_describe(path)} has values that fit no one Arrow type: {error}") from None
    if isinstance(array, pa.ChunkedArray):  # it has more than 2 GiB
        return pa.array(values, pa.large_string() if pa.types.is_string(array.type) else pa.large_binary())
    return array


def _plain(value: Any, as_datetime: bool, path: tuple[str, ...]) -> Any:
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, datetime.time) and value.tzinfo:
        raise InputError(f"{_describe(path)} has the time {value}, but Arrow's times have no zone; convert it first")
    if as_datetime and type(value) is datetime.date:
        return datetime.datetime.combine(value, datetime.time())
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _is_json(field: pa.Field) -> bool:
    name = (
        getattr(field.type, "extension_name", "") or (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    )
    return name in ("arrow.json", "lance.json")


def _json(value: Any, path: tuple[str, ...]) -> str:
    try:
        return json.dumps(value.model_dump(mode="json") if hasattr(value, "model_dump") else value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{_describe(path)} is JSON, which cannot hold a value: {error}") from None


def _describe(path: tuple[str, ...]) -> str:
    return f'column "{".".join(path)}"' if path else "a row of the source"
