"""Many small merges with regular upkeep. There is no peer: the late merges are held against the early ones."""

import subprocess
import tempfile
import time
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


def run(data: Data, binary: Path, seed: int) -> Stream:
    def timed(*words: object) -> float:
        start = time.perf_counter()
        done = subprocess.run([binary, *map(str, words)], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RunError(f"exit code {done.returncode}: {done.stderr.strip()}")
        return time.perf_counter() - start

    rng, rows = np.random.default_rng(seed), lance.dataset(data.target).count_rows()
    stream, numbers, sources = Stream([], []), [], []
    with tempfile.TemporaryDirectory(dir=data.target.parent.parent, prefix="run-") as folder:
        table, source = Path(folder, data.target.name), Path(folder, "source.parquet")
        copy_table(data.target, table)
        settle(table)
        for merge in range(1, MERGES + 1):
            numbers.append(np.concatenate([rng.choice(rows, UPDATES, replace=False), np.arange(rows, rows + INSERTS)]))
            sources.append(make_rows(data.workload.shape, numbers[-1], rng))
            rows += INSERTS
            pq.write_table(sources[-1], source)
            stream.merges.append(timed("merge", table, source, "--on", "id"))
            jobs = [["index", "optimize"], ["compact"], ["cleanup", "--older-than", "0s"]]
            stream.upkeep.append(sum(timed(*job, table) for job in jobs) if merge % UPKEEP_EVERY == 0 else 0)

        # The table must be as after one merge of each key's last row.
        _, last = np.unique(np.concatenate(numbers)[::-1], return_index=True)
        everything = pa.concat_tables(sources)
        pq.write_table(everything.take(everything.num_rows - 1 - last), source)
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
