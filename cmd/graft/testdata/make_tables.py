"""Has Lance write the small tables in tables/, on which the command's tests run.

.venv/bin/python cmd/graft/testdata/make_tables.py
"""

import shutil
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).parent / "tables"
USERS = pa.table({"id": [1, 2, 3, 4], "name": ["a", "b", "c", "d"], "age": pa.array([10, 20, 30, None], pa.int8())})


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    pq.write_table(pa.table({"id": [2, 5], "name": ["B", "e"], "age": [21, 50]}), FOLDER / "changes.parquet")

    for version in ("2.0", "2.1", "2.2"):
        users = lance.write_dataset(
            USERS,
            FOLDER / f"users-{version}.lance",
            data_storage_version=version,
            max_rows_per_file=2,
            enable_stable_row_ids=version == "2.2",
            enable_v2_manifest_paths=version != "2.0",
        )
        users.delete("id = 3")
    users.create_scalar_index("id", "BTREE")

    added = lance.write_dataset(pa.table({"k": [1, 2], "v": ["a", "b"]}), FOLDER / "added.lance")
    added.add_columns(pa.field("w", pa.int64()))

    lance.write_dataset(USERS, FOLDER / "legacy.lance", data_storage_version="0.1")


if __name__ == "__main__":
    main()
