"""How graft's time grows with the table: a workload beside one of ten times its size."""

import statistics
from dataclasses import replace
from pathlib import Path

from . import data, merge, workloads
from .measure import measure

# The large sparse table takes the same thousand changes as the small one.
_sparse, _bulk = workloads.WORKLOADS["sparse"], workloads.WORKLOADS["bulk"]
LARGE = {
    "sparse-10x": replace(_sparse, rows=10 * _sparse.rows),
    "bulk-10x": replace(_bulk, rows=10 * _bulk.rows, updates=10 * _bulk.updates, inserts=10 * _bulk.inserts),
}


def run(name: str, root: Path, scale: float, seed: int, binary: Path, runs: int) -> str:
    """Return a line with the medians."""
    usual = name.removesuffix("-10x")
    inputs = [data.prepare(usual, root, scale, seed), data.prepare(name, root, scale, seed, LARGE[name])]
    contests = [merge.contest(each, binary) for each in inputs]
    samples = [[measure(contest, contest.graft).seconds for contest in contests] for _ in range(runs)]
    small, large = map(statistics.median, zip(*samples, strict=True))
    return f"{usual}: {small:.3f} s, and at ten times the size {large:.3f} s, which is {large / small:.1f} times that"
