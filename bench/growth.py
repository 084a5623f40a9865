"""How graft's time grows with the table: a workload beside one of ten times its size."""

import statistics
from dataclasses import replace
from pathlib import Path

from . import data, merge, workloads
from .measure import measure

# The large sparse table takes the same thousand changes as the small one.
_sparse, _bulk = workloads.WORKLOADS["sparse"], workloads.WORKLOADS["bulk"]
LARGE = {
    "sparse": replace(_sparse, rows=10 * _sparse.rows),
    "bulk": replace(_bulk, rows=10 * _bulk.rows, updates=10 * _bulk.updates, inserts=10 * _bulk.inserts),
}


def run(root: Path, scale: float, seed: int, binary: Path, runs: int) -> str:
    """Return a Markdown table of the medians."""
    lines = ["| Workload | Seconds | Ten times as large | Ratio |", "| --- | ---: | ---: | ---: |"]
    for name, large in LARGE.items():
        inputs = [data.prepare(name, root, scale, seed), data.prepare(f"{name}-10x", root, scale, seed, large)]
        contests = [merge.contest(each, binary) for each in inputs]
        samples = [[measure(contest, contest.graft).seconds for contest in contests] for _ in range(runs)]
        small, big = map(statistics.median, zip(*samples, strict=True))
        lines.append(f"| {name} | {small:.3f} | {big:.3f} | {big / small:.1f} |")
    return "\n".join(lines)
