"""Seeded pyarrow tables that between them reach every type and encoding of Lance.

A column is described by a `Spec`: a name from each of TYPES, DISTRIBUTIONS, NULLS and OPTIONS.
The same spec, row count and seed always give the same values.
"""

import json
import random
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

VERSIONS = ("2.0", "2.1", "2.2")

_POINT = pa.struct([("x", pa.int32()), ("label", pa.string())])

TYPES: dict[str, pa.DataType] = {
    "null": pa.null(),
    "bool": pa.bool_(),
    "int8": pa.int8(),
    "int16": pa.int16(),
    "int32": pa.int32(),
    "int64": pa.int64(),
    "uint8": pa.uint8(),
    "uint16": pa.uint16(),
    "uint32": pa.uint32(),
    "uint64": pa.uint64(),
    "float16": pa.float16(),
    "float32": pa.float32(),
    "float64": pa.float64(),
    "decimal128": pa.decimal128(30, 4),
    "decimal256": pa.decimal256(60, 10),
    "date32": pa.date32(),
    "date64": pa.date64(),
    "time32": pa.time32("ms"),
    "time64": pa.time64("ns"),
    "timestamp": pa.timestamp("us"),
    "timestamp_zone": pa.timestamp("ms", "+05:30"),
    "duration": pa.duration("s"),
    "string": pa.string(),
    "large_string": pa.large_string(),
    "binary": pa.binary(),
    "large_binary": pa.large_binary(),
    "fixed_binary": pa.binary(5),
    "wide_binary": pa.binary(300),
    "uuid": pa.uuid(),
    "json": pa.json_(),
    "dictionary": pa.dictionary(pa.int32(), pa.string()),
    "dictionary_small": pa.dictionary(pa.int8(), pa.large_string()),
    "dictionary_int": pa.dictionary(pa.uint16(), pa.int64()),
    "vector": pa.list_(pa.float32(), 8),
    "vector_wide": pa.list_(pa.float32(), 70),
    "vector_half": pa.list_(pa.float16(), 130),
    "vector_bool": pa.list_(pa.bool_(), 3),
    "matrix": pa.list_(pa.list_(pa.int16(), 3), 2),
    "matrix_wide": pa.list_(pa.list_(pa.float64(), 7), 5),
    "tensor": pa.fixed_shape_tensor(pa.float32(), [2, 3]),
    "list": pa.list_(pa.int32()),
    "list_bool": pa.list_(pa.bool_()),
    "list_null": pa.list_(pa.null()),
    "list_string": pa.list_(pa.string()),
    "large_list": pa.large_list(pa.int64()),
    "list_list": pa.list_(pa.list_(pa.int16())),
    "list_struct": pa.list_(_POINT),
    "list_vector": pa.list_(pa.list_(pa.float32(), 65)),
    "list_dictionary": pa.list_(pa.dictionary(pa.int16(), pa.string())),
    "struct": _POINT,
    "struct_empty": pa.struct([]),
    "struct_json": pa.struct([("doc", pa.json_()), ("n", pa.int8())]),
    "nested": pa.struct(
        [("tags", pa.list_(pa.struct([("path", pa.large_list(pa.string())), ("at", _POINT)]))), ("on", pa.bool_())]
    ),
    "map": pa.map_(pa.string(), pa.int64()),
    "map_nested": pa.map_(pa.int32(), pa.list_(_POINT)),
    "fixed_structs": pa.list_(_POINT, 3),
    "fixed_struct_lists": pa.list_(pa.struct([("v", pa.list_(pa.int32())), ("w", pa.int8())]), 2),
    "fixed_structs_in_list": pa.list_(pa.list_(pa.struct([("v", pa.list_(pa.int8())), ("p", _POINT)]), 2)),
    "packed": pa.struct([("a", pa.int64()), ("b", pa.uint8()), ("c", pa.float32())]),
    "packed_vector": pa.struct([("a", pa.int16()), ("b", pa.list_(pa.float64(), 4))]),
    "packed_variable": pa.struct([("a", pa.int32()), ("s", pa.string()), ("b", pa.large_binary())]),
}

# "long" and "huge" lengthen strings and lists; for other types they are "random".
DISTRIBUTIONS = ("random", "small", "ascending", "few", "runs", "constant", "long", "huge")

# A pattern applies at every level of nesting, except that "leaves" makes all innermost values NULL and no others.
NULLS = ("none", "some", "most", "all", "stretches", "leaves")

# Field metadata, set at every level of nesting.
OPTIONS: dict[str, dict[str, str]] = {
    "default": {},
    "plain": {"compression": "none"},
    "lz4": {"compression": "lz4"},
    "zstd": {"compression": "zstd", "compression-level": "3"},
    "fsst": {"compression": "fsst"},
    "split": {"compression": "zstd", "bss": "on"},
    "rle": {"rle-threshold": "1.0"},
    "no_rle": {"rle-threshold": "0.0"},
    "dictionary": {"dict-divisor": "1", "dict-size-ratio": "0.99"},
    "dictionary_zstd": {"dict-values-compression": "zstd"},
    "dictionary_plain": {"dict-values-compression": "none"},
    "fullzip": {"structural-encoding": "fullzip"},
    "fullzip_lz4": {"structural-encoding": "fullzip", "compression": "lz4"},
    "miniblock": {"structural-encoding": "miniblock"},
    "small_chunks": {"minichunk-size": "256"},
    "large_chunks": {"minichunk-size": "131072"},
}

_WORDS = ["lake", "graft", "merge", "row", "naïve", "表", "column", "-", "0", "42", " ", "https://example.org/", "Z"]


@dataclass(frozen=True)
class Spec:
    """One column."""

    type: str
    distribution: str = "random"
    nulls: str = "none"
    options: str = "default"

    @property
    def name(self) -> str:
        return f"{self.type}-{self.distribution}-{self.nulls}-{self.options}"

    def fits(self, version: str) -> bool:
        """Whether the format version can hold such a column. Lance still refuses some options for some types."""
        if self.type.startswith(("map", "fixed_struct", "packed_variable")):
            return version == "2.2"
        if self.type == "packed_vector" and version == "2.1":
            return False
        if self.type == "struct_empty":
            return self.nulls in ("none", "leaves")
        has_structs = "struct" in str(TYPES[self.type])
        return version != "2.0" or not has_structs or self.nulls in ("none", "leaves")


def table(specs: Iterable[Spec], rows: int, seed: int = 0) -> pa.Table:
    """Return a table with a column for each spec."""
    fields, arrays = [], []
    for spec in specs:
        metadata = {f"lance-encoding:{key}": value for key, value in OPTIONS[spec.options].items()}
        field = _with_metadata(pa.field(spec.name, TYPES[spec.type]), metadata)
        if spec.type.startswith("packed"):
            field = field.with_metadata(metadata | {"lance-encoding:packed": "true"})
        rng = np.random.default_rng([seed, zlib.crc32(spec.name.encode())])
        fields.append(field)
        arrays.append(_Maker(spec, rng).array(field.type, rows, spec.nulls))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def every_type(version: str, distribution: str = "random", nulls: str = "some") -> list[Spec]:
    """Return a spec for each type that the version can hold."""
    specs = (Spec(name, distribution, nulls) for name in TYPES)
    return [spec for spec in specs if spec.fits(version)]


def random_specs(version: str, count: int, seed: int) -> list[Spec]:
    """Return distinct specs that the version can hold, half of them with default options."""
    rng = random.Random(seed)
    specs: dict[Spec, None] = {}
    while len(specs) < count:
        options = rng.choice(["default", rng.choice(list(OPTIONS))])
        spec = Spec(rng.choice(list(TYPES)), rng.choice(DISTRIBUTIONS), rng.choice(NULLS), options)
        if spec.fits(version):
            specs[spec] = None
    return list(specs)


def _with_metadata(field: pa.Field, metadata: dict[str, str]) -> pa.Field:
    if not metadata:
        return field
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct([_with_metadata(child, metadata) for child in kind])
    elif pa.types.is_list(kind):
        kind = pa.list_(_with_metadata(kind.value_field, metadata))
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_with_metadata(kind.value_field, metadata))
    return field.with_type(kind).with_metadata(metadata)


class _Maker:
    def __init__(self, spec: Spec, rng: np.random.Generator) -> None:
        self.distribution = spec.distribution
        self.packed = spec.type.startswith("packed")
        self.rng = rng

    def array(self, kind: pa.DataType, n: int, nulls: str) -> pa.Array:
        if isinstance(kind, pa.BaseExtensionType) and kind != pa.json_():
            return pa.ExtensionArray.from_storage(kind, self.array(kind.storage_type, n, nulls))
        if pa.types.is_null(kind):
            return pa.nulls(n)
        if pa.types.is_nested(kind):
            return self.nested(kind, n, nulls)
        mask = self.mask(n, "all" if nulls == "leaves" else nulls)
        if pa.types.is_dictionary(kind):
            entries = _Maker(Spec("string"), self.rng).distinct(kind.value_type, 40).unique()
            indices = pa.array(self.picks(n, len(entries)) % len(entries), kind.index_type, mask=mask)
            return pa.DictionaryArray.from_arrays(indices, entries)
        picks = self.picks(n, 20)
        return self.distinct(kind, int(picks.max(initial=0)) + 1).take(pa.array(picks, mask=mask))

    def nested(self, kind: pa.DataType, n: int, nulls: str) -> pa.Array:
        mask = self.mask(n, nulls)
        if pa.types.is_struct(kind):
            if kind.num_fields == 0:
                return pa.array([{}] * n, kind, mask=mask)
            # A packed struct has no room for the NULLs of its children.
            children = [self.array(child.type, n, "none" if self.packed else nulls) for child in kind]
            return pa.StructArray.from_arrays(children, fields=list(kind), mask=pa.array(mask))
        if pa.types.is_fixed_size_list(kind):
            items = self.array(kind.value_type, n * kind.list_size, nulls)
            return pa.FixedSizeListArray.from_arrays(items, type=kind, mask=pa.array(mask))
        lengths = self.rng.integers(1 if self.distribution == "ascending" else 0, 4, n)
        if self.distribution == "huge" and n:
            lengths[self.rng.integers(0, n, 2)] = 5000
        lengths[mask] = 0
        offsets = pa.array(np.concatenate([[0], np.cumsum(lengths)]))
        count = int(lengths.sum())
        if pa.types.is_map(kind):
            keys, items = self.array(kind.key_type, count, "none"), self.array(kind.item_type, count, nulls)
            return pa.MapArray.from_arrays(offsets, keys, items, type=kind, mask=pa.array(mask))
        maker = pa.LargeListArray if pa.types.is_large_list(kind) else pa.ListArray
        return maker.from_arrays(offsets, self.array(kind.value_type, count, nulls), type=kind, mask=pa.array(mask))

    def mask(self, n: int, nulls: str) -> np.ndarray:
        if nulls == "stretches":
            return np.arange(n) // max(n // 5, 1) % 2 == 1
        return self.rng.random(n) < {"some": 0.1, "most": 0.9, "all": 1.0}.get(nulls, 0.0)

    def picks(self, n: int, few: int) -> np.ndarray:
        """Return which of the distinct values each row gets."""
        if self.distribution == "constant":
            return np.zeros(n, np.int64)
        if self.distribution == "few":
            return self.rng.integers(0, few, n)
        if self.distribution == "runs":
            return np.cumsum(self.rng.random(n) < 0.01)
        return np.arange(n)

    def distinct(self, kind: pa.DataType, n: int) -> pa.Array:
        """Return n values that are not NULL and mostly differ."""
        if kind == pa.json_():
            documents = [{"id": i, "tags": [text, None, i / 4]} for i, text in enumerate(self.texts(n))]
            return pa.array([json.dumps(doc, ensure_ascii=False, separators=(",", ":")) for doc in documents], kind)
        if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            return pa.array(self.texts(n), pa.string()).cast(kind)
        if pa.types.is_boolean(kind):
            return pa.array(self.rng.random(n) < 0.5)
        if pa.types.is_fixed_size_binary(kind):
            data = self.rng.integers(0, 2 if self.distribution == "small" else 256, n * kind.byte_width, np.uint8)
        elif pa.types.is_floating(kind):
            floats = self.rng.normal(size=n) if self.distribution == "random" else self.integers(n, 11)
            data = floats.astype(f"f{kind.byte_width}")
        elif pa.types.is_decimal(kind):
            low = self.integers(n, 64)
            data = np.column_stack([low] + [low >> 63] * (kind.byte_width // 8 - 1))
        elif pa.types.is_date64(kind):
            data = self.integers(n, 16) * 86_400_000
        elif pa.types.is_temporal(kind):
            data = np.abs(self.integers(n, 20 if kind.byte_width == 4 else 40)).astype(f"i{kind.byte_width}")
        else:
            data = self.integers(n, kind.bit_width).astype(f"i{kind.byte_width}")
        return pa.Array.from_buffers(kind, n, [None, pa.py_buffer(data.tobytes())])

    def integers(self, n: int, bits: int) -> np.ndarray:
        if self.distribution == "ascending":
            return np.arange(n) % (1 << min(bits - 1, 62))
        if self.distribution == "small":
            return self.rng.integers(0, 1 << bits // 3, n)
        return self.rng.integers(-(1 << bits - 1), 1 << bits - 1, n)

    def texts(self, n: int) -> list[str]:
        if self.distribution == "ascending":
            return [f"key-{i:08}" for i in range(n)]
        counts = self.rng.integers(0, {"small": 2, "long": 120}.get(self.distribution, 9), n)
        if self.distribution == "huge":
            counts[self.rng.integers(0, n, 2)] = 20_000
        elif self.distribution == "constant":
            counts += 1
        words = [_WORDS[i] for i in self.rng.integers(0, len(_WORDS), counts.sum())]
        ends = np.cumsum(counts)
        return ["".join(words[end - count : end]) for end, count in zip(ends, counts, strict=True)]
