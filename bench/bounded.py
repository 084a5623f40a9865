"""Merges that are larger than the memory they are given. They have no peer: each is held to its bound."""

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb
import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .data import Data
from .measure import Contender, Contest, RunError, measure
from .workloads import Workload, make_rows

Rows = Callable[[np.ndarray, np.random.Generator], pa.Table]


def _values(size: int, kind: pa.DataType) -> Rows:
    def rows(numbers: np.ndarray, rng: np.random.Generator) -> pa.Table:
        letters = rng.integers(97, 123, len(numbers) * size, dtype=np.uint8)
        offsets = np.arange(len(numbers) + 1, dtype=np.int32) * size
        body = pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(offsets), pa.py_buffer(letters)])
        return pa.table({"id": numbers, "body": body})

    return rows


@dataclass(frozen=True)
class Job:
    """An upsert whose source has the table's even keys, and new ones."""

    rows: Rows
    table: int
    source: int
    step: int  # rows in a row group
    settings: tuple[tuple[str, str], ...]  # --memory and --write-mode


_BOTH = (("256MiB", "rows"), ("256MiB", "columns"), ("64GiB", "rows"))
JOBS = {
    "wide": Job(lambda n, rng: make_rows("vectors", n, rng), 4_000_000, 4_000_000, 131_072, _BOTH),
    "narrow": Job(lambda n, rng: make_rows("narrow", n, rng), 60_000_000, 60_000_000, 1_048_576, _BOTH),
    "large-values": Job(_values(100_000, pa.binary()), 1, 2_000, 2_000, (("128MiB", "rows"),)),
    "over-2GiB": Job(_values(1_000_000, pa.string()), 0, 3_000, 100, (("256MiB", "rows"),)),
}


def _digest(rows: pa.Table | pa.RecordBatchReader) -> np.ndarray:
    """Return the count and a sum of hashes, so that the digests of parts add up."""
    db = duckdb.connect()
    db.register("scanned", rows)
    return np.array(db.sql("SELECT count(*), coalesce(sum(hash(r)), 0) FROM scanned r").fetchall()[0], dtype=object)


def _generate(job: Job, folder: Path, scale: float, seed: int) -> None:
    rng, want = np.random.default_rng(seed), np.zeros(2, dtype=object)
    size, changes = (count if count < 2 else int(count * scale) for count in (job.table, job.source))
    schema = job.rows(np.arange(1), rng).schema

    def table() -> Iterator[pa.RecordBatch]:
        for start in range(0, size, job.step):
            numbers = np.arange(start, min(start + job.step, size))
            part = job.rows(numbers, rng)
            want[:] += _digest(part.filter(numbers % 2 == 1))
            yield from part.to_batches()

    lance.write_dataset(pa.RecordBatchReader.from_batches(schema, table()), folder / "target.lance")
    matched = np.arange(0, size, 2)
    numbers = rng.permutation(np.concatenate([matched, np.arange(size, size + changes - len(matched))]))
    with pq.ParquetWriter(folder / "source.parquet", schema) as writer:
        for start in range(0, changes, job.step):
            part = job.rows(numbers[start : start + job.step], rng)
            want[:] += _digest(part)
            writer.write_table(part)
    (folder / "digest.json").write_text(json.dumps(want.tolist()))


def _contest(name: str, root: Path, scale: float, seed: int) -> Contest:
    folder = root / f"bounded-{name}-scale-{scale:g}-seed-{seed}"
    if not (folder / "digest.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        _generate(JOBS[name], folder, scale, seed)
    want = json.loads((folder / "digest.json").read_text())

    def check(table: Path) -> None:
        rows = lance.dataset(table).scanner(batch_size=min(JOBS[name].step, 65_536)).to_reader()
        if (got := _digest(rows).tolist()) != want:
            raise RunError(f"the table has the digest {got}, not {want}")

    data = Data(name, Workload(name, 0, 0, 0), folder / "target.lance", folder / "source.parquet")
    return Contest(data, Contender("graft", lambda _: []), [], check)


def run(root: Path, scale: float, seed: int, binary: Path) -> str:
    """Run each job once at each of its settings, and return a Markdown table."""
    lines = ["| Source | `--memory` | `--write-mode` | Seconds | Peak MiB |", "| --- | --- | --- | ---: | ---: |"]
    for name, job in JOBS.items():
        contest = _contest(name, root, scale, seed)
        for memory, mode in job.settings:
            flags = [str(contest.data.source), "--on", "id", "--memory", memory, "--write-mode", mode]

            def command(table: Path | str, flags: list[str] = flags) -> list[str]:
                return [str(binary), "merge", str(table), *flags, "--temp-dir", str(root)]

            sample = measure(contest, Contender("graft", command))
            lines.append(f"| {name} | {memory} | {mode} | {sample.seconds:.1f} | {sample.peak_bytes / 2**20:.0f} |")
    return "\n".join(lines)
