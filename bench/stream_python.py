"""Many small upserts from one Python process: lakegraft.open against one open Lance dataset."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from . import data, digest, report
from .compare import Comparison, compare
from .measure import Contender, Contest, RunError, Sample, fresh_table
from .stream import batches, last_of_each_key

NAME = "stream-python"
MERGES = 100


def run(root: Path, scale: float, seed: int, binary: Path, runs: int) -> Comparison:
    sparse = data.prepare("sparse", root, scale / 5, seed)
    source, winners = sparse.source.with_name("stream.arrow"), sparse.source.with_name("stream.parquet")
    sources = list(
        batches(sparse.workload.shape, lance.dataset(sparse.target).count_rows(), MERGES, np.random.default_rng(seed))
    )
    with pa.ipc.new_file(source, sources[0].schema) as writer:
        for rows in sources:
            writer.write_table(rows)
    pq.write_table(last_of_each_key(sources), winners)
    want = digest.expected(replace(sparse, source=winners))
    last_version = lance.dataset(sparse.target).version + MERGES

    def check(table: Path) -> None:
        if (got := digest.actual(sparse, table)) != want:
            raise RunError(f"the table has {got}, not {want}")
        if (version := lance.dataset(table).version) != last_version:
            raise RunError(f"the table is at version {version}, not {last_version}")

    def contender(settings: str, *flags: str) -> Contender:
        script = [sys.executable, "-I", str(Path(__file__).with_name("stream_client.py"))]
        return Contender(settings, lambda table: [*script, str(table), str(source), *flags])

    peers = [contender("index", "--lance-index"), contender("no index")]
    files = replace(sparse, name=NAME, source=source)
    return compare(Contest(files, contender("graft", f"--graft={binary}"), peers, check), runs, _measure)


def _measure(contest: Contest, contender: Contender) -> Sample:
    """The client measures itself, because the peak of graft's side is that of two processes."""
    launcher = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launch.py"))]
    with fresh_table(contest.data) as table:
        before = data.sizes(table)
        done = subprocess.run(launcher + contender.command(table), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RunError(f"exit code {done.returncode}: {done.stderr.strip()}")
        contest.check(table)
        seconds, peak_bytes = json.loads(json.loads(done.stdout)["output"])
        return Sample(seconds, peak_bytes, sum(size for file, size in data.sizes(table).items() if file not in before))


def markdown(comparison: Comparison) -> str:
    table = report.markdown([comparison]).splitlines()[:3]  # one row needs no mean
    return "\n".join([*table, "", "Both peaks include Python and pyarrow. graft's is the sum of its two processes."])
