"""Have Lance write the fixtures of this folder. Needs pylance, pyarrow and numpy.

NAME.VERSION.lance is a data file, and NAME.arrow holds the values that went into every version of it.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
from lance.file import LanceFileWriter

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[3] / "interop"))

import tables
from tables import VERSIONS, Spec


def specs(text: str) -> list[Spec]:
    return [Spec(*word.split("-")) for word in text.split()]


# Columns long enough for several chunks, and for the encodings that short ones do not get.
ENCODINGS = specs("""
    int8-small int16-small-some int32-ascending int64-small-stretches uint8-runs int16-runs float32-runs-some
    int64-runs-none-rle int64-few float64-few-some decimal128-few int64-constant
    int32-constant-some bool-constant-some string-constant large_string-constant-some
    int64-random-all bool-random-some string-ascending large_string-ascending-some string-few-some
    large_string-few string-few-none-dictionary_zstd string-few-none-dictionary_plain string-ascending-some-fsst
    string-small-some-lz4 string-ascending-none-zstd float32-ascending-none-split float64-small-some-split
    int32-ascending-none-lz4 int32-runs-none-zstd string-small-none-small_chunks string-ascending-none-large_chunks
    list-constant-some list-small-all list_bool-huge-some list_list-small-some list_string-few-stretches
    list_dictionary-few-most list_null-small-some struct-few-stretches nested-few-most map-few-some packed-runs
""")

FULL_ZIP = specs("""
    string-long-some binary-long large_string-long-some-fullzip_lz4 string-huge-some wide_binary-small-some
    int32-small-some-fullzip bool-random-some-fullzip list-small-some-fullzip list_string-long-some
    nested-few-some-fullzip vector_wide-small vector_wide-small-some vector-small-leaves matrix-small-leaves
    matrix_wide-small-some list_vector-small-most packed_vector-small
    wide_binary-constant packed_variable-few-stretches
""")


def oddities() -> pa.Table:
    """Arrays with content under their NULLs, and dictionaries that hold NULL."""
    valid = pa.py_buffer(np.packbits([1, 0, 1, 1, 0, 1], bitorder="little"))
    indices = pa.Array.from_buffers(pa.int8(), 6, [valid, pa.py_buffer(bytes([0, 99, 1, 2, 77, 0]))])
    offsets = pa.py_buffer(np.array([0, 1, 3, 3, 4, 6, 7], np.int32))
    return pa.table(
        {
            "wild_indices": pa.DictionaryArray.from_arrays(indices, ["a", "b", ""]),
            "null_entry": pa.DictionaryArray.from_arrays(pa.array([0, 1, 2, 1, None, 0], pa.int8()), ["a", None, "c"]),
            "bool_entries": pa.DictionaryArray.from_arrays(indices, [True, False, True]),
            "masked_items": pa.Array.from_buffers(
                pa.list_(pa.int64()), 6, [valid, offsets], children=[pa.array(range(7))]
            ),
            "masked_text": pa.Array.from_buffers(pa.string(), 6, [valid, offsets, pa.py_buffer(b"abcdefg")]),
        }
    )


def wanted(spec: Spec, version: str) -> bool:
    """Format 2.0 stores numbers in one way whatever they are, so a few such columns are enough."""
    repeats = spec.distribution in ("few", "runs", "constant") and not spec.type.startswith(("string", "list"))
    ignored = spec.options not in ("default", "fsst", "lz4", "zstd")
    return spec.fits(version) and not (version == "2.0" and (repeats or ignored))


def write_file(path: Path, data: pa.Table, version: str, pages: int) -> None:
    with LanceFileWriter(str(path), data.schema, version=version, data_cache_bytes=1) as writer:
        for rows in np.array_split(np.arange(data.num_rows), pages):
            writer.write_batch(data.take(rows) if pages > 1 else data)


def write_as_table(path: Path, data: pa.Table, version: str) -> None:
    """Only the table writer converts JSON and stores blobs."""
    with tempfile.TemporaryDirectory() as folder:
        lance.write_dataset(data, folder, data_storage_version=version)
        shutil.copy(next(Path(folder, "data").glob("*.lance")), path)


def write(name: str, data: pa.Table, columns: list[Spec] | None = None, pages: int = 1) -> None:
    """Write every version in so many pages, or through the table writer if that is 0."""
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(HERE / f"{name}.arrow", data.schema, options=options) as expected:
        expected.write_table(data)
    for version in VERSIONS:
        path = HERE / f"{name}.{version}.lance"
        part = data.select([spec.name for spec in columns if wanted(spec, version)]) if columns else data
        if name == "blobs" and version == "2.2":
            continue  # which has only blobs of version 2
        if pages:
            write_file(path, part, version, pages)
        else:
            write_as_table(path, part, version)


def main() -> None:
    types = list(dict.fromkeys(tables.every_type("2.2", "small") + tables.every_type("2.0", "small", "none")))
    types = [spec for spec in types if spec.nulls == "some" or "struct" in str(tables.TYPES[spec.type])]
    json = [spec for spec in types if "json" in spec.type]
    types = [spec for spec in types if spec not in json]
    write("types", tables.table(types, 45), types, pages=3)
    write("json", tables.table(json, 45), json, pages=0)
    write("encodings", tables.table(ENCODINGS, 3100), ENCODINGS)
    write("fullzip", tables.table(FULL_ZIP, 150), FULL_ZIP)
    write("oddities", oddities())

    blob = pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    blobs = [b"first", None, b"", b"x" * 5000, b"last", None]
    write("blobs", pa.table([pa.array(range(6)), blobs], pa.schema([("id", pa.int64()), blob])), pages=0)


if __name__ == "__main__":
    main()
