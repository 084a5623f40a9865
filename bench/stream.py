"""Many small merges with regular upkeep. There is no peer: the late merges are held against the early ones."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from . import digest
from .data import Data, copy_table, settle
from .measure import RunError
from .workloads import make_rows

MERGES, UPDATES, INSERTS, UPKEEP_EVERY, WINDOW = 500, 900, 100, 50, 100


@dataclass(frozen=True)
class Stream:
    """Seconds for each merge, and for the upkeep that follows it."""

    merges: list[float]
    upkeep: list[float]


def batches(shape: str, rows: int, count: int, rng: np.random.Generator) -> Iterator[pa.Table]:
    """Yield upserts for a table of so many rows. Each may update rows that earlier ones inserted."""
    for start in range(rows, rows + count * INSERTS, INSERTS):
        numbers = np.concatenate([rng.choice(start, UPDATES, replace=False), np.arange(start, start + INSERTS)])
        yield make_rows(shape, numbers, rng)


def last_of_each_key(sources: list[pa.Table]) -> pa.Table:
    """Return the one source that leaves the same table as all of them in turn."""
    everything = pa.concat_tables(sources)
    _, last = np.unique(everything["id"].to_numpy()[::-1], return_index=True)
    return everything.take(everything.num_rows - 1 - last)


def run(data: Data, binary: Path, seed: int) -> Stream:
    def timed(*words: object) -> float:
        start = time.perf_counter()
        done = subprocess.run([binary, *map(str, words)], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RunError(f"exit code {done.returncode}: {done.stderr.strip()}")
        return time.perf_counter() - start

    rng, rows = np.random.default_rng(seed), lance.dataset(data.target).count_rows()
    stream, sources = Stream([], []), list(batches(data.workload.shape, rows, MERGES, rng))
    with tempfile.TemporaryDirectory(dir=data.target.parent.parent, prefix="run-") as folder:
        table, source = Path(folder, data.target.name), Path(folder, "source.parquet")
        copy_table(data.target, table)
        settle(table)
        for merge, batch in enumerate(sources, 1):
            pq.write_table(batch, source)
            stream.merges.append(timed("merge", table, source, "--on", "id"))
            jobs = [["index", "optimize"], ["compact"], ["cleanup", "--older-than", "0s"]]
            stream.upkeep.append(sum(timed(*job, table) for job in jobs) if merge % UPKEEP_EVERY == 0 else 0)

        pq.write_table(last_of_each_key(sources), source)
        if (got := digest.actual(data, table)) != (want := digest.expected(replace(data, source=source))):
            raise RunError(f"the table has {got}, not {want}")
    return stream


def markdown(stream: Stream) -> str:
    lines = [f"| stream | First {WINDOW} s | Last {WINDOW} s | Ratio |", "| --- | ---: | ---: | ---: |"]
    together = [merge + upkeep for merge, upkeep in zip(stream.merges, stream.upkeep, strict=True)]
    for name, seconds in (("Merges", stream.merges), ("Merges and upkeep", together)):
        first, last = sum(seconds[:WINDOW]), sum(seconds[-WINDOW:])
        lines.append(f"| {name} | {first:.2f} | {last:.2f} | {last / first:.2f} |")
    return "\n".join(lines)
