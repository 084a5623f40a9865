"""Writes faults_*.lance: files with the faults of older writers that Lance still reads, and their values.

Run it with pylance 4.0.1, after make peers:

    PYTHONPATH=.tools/releases/pylance-4.0.1 .venv/bin/python lance/internal/decode/testdata/make_faults.py
"""

import shutil
import tempfile
from pathlib import Path

import lance
import pyarrow as pa

HERE = Path(__file__).parent
VECTOR = pa.list_(pa.float32(), 128)


def write(name: str, version: str, data: pa.Table, skipped: int = 0) -> None:
    """Write a table, and keep the file of the rows after those that are skipped."""
    with tempfile.TemporaryDirectory() as folder:
        table = lance.write_dataset(data, folder, data_storage_version=version, max_rows_per_file=skipped or len(data))
        shutil.copyfile(
            Path(folder, "data", table.get_fragments()[-1].data_files()[0].path), HERE / f"{name}.{version}.lance"
        )
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(HERE / f"{name}.arrow", data.schema, options=options) as expected:
        expected.write_table(data[skipped:])


def main() -> None:
    assert lance.__version__ == "4.0.1", lance.__version__

    # The columns have NULLs, but the second file has none. Its pages get control words that they do not declare.
    def column(values: list[object], kind: pa.DataType) -> pa.Array:
        return pa.array([None] * len(values) + values, kind)

    numbers = range(6)
    padded = {
        "binary": column([bytes([n]) * (256 + n) for n in numbers], pa.binary()),
        "text": column(["some words " * (30 + n) for n in numbers], pa.large_string()),
        "fixed": column([bytes([n]) * 300 for n in numbers], pa.binary(300)),
        "vector": column([[float(n + i) for i in range(128)] for n in numbers], VECTOR),
        # A page of NULL vectors is described as a constant.
        "no_vector": column([None] * len(numbers), VECTOR),
    }
    write("faults_control_words", "2.1", pa.table(padded), skipped=len(numbers))

    # One chunk has more levels than its count of 16 bits can say.
    lists = [list(range(n, n + 32)) for n in range(600)] + [None] * 66_000 + [[7]]
    write("faults_level_count", "2.2", pa.table({"list": pa.array(lists, pa.list_(pa.uint32()))}))


if __name__ == "__main__":
    main()
