"""Has Lance write the small tables with blobs that blobs_test.go reads.

.venv/bin/python lance/testdata/make_blob_tables.py
"""

import shutil
from pathlib import Path

import lance
import pyarrow as pa

FOLDER = Path(__file__).parent
# With the thresholds below, version 2 has two of each kind, and two packs.
SIZES = [None, 0, 5, 300, 900, 1000, 1001, 1500]


def payload(k: int, size: int | None) -> bytes | None:
    return None if size is None else bytes((k + i) % 251 for i in range(size))


def main() -> None:
    for version in ("2.0", "2.1", "2.2"):
        path = FOLDER / f"blobs-{version}.lance"
        shutil.rmtree(path, ignore_errors=True)
        docs: list[object] = [payload(k, size) for k, size in enumerate(SIZES)]
        if version == "2.2":
            limits = {"inline_size_threshold": 300, "dedicated_size_threshold": 1000, "pack_file_size_threshold": 1500}
            field = lance.blob_field("doc", **limits)
            values = lance.blob_array([*docs, "/media/a b", lance.Blob.from_uri("file:///elsewhere/c", 2, 3)])
        else:
            field = pa.field("doc", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
            values = pa.array(docs, field.type)
        rows = pa.table({"k": range(len(values)), "v": ["a"] * len(values)}).append_column(field, values)
        lance.write_dataset(
            rows,
            path,
            data_storage_version=version,
            enable_stable_row_ids=version == "2.2",
            initial_bases=[lance.DatasetBasePath("/media", name="media")],
            allow_external_blob_outside_bases=True,
        )


if __name__ == "__main__":
    main()
