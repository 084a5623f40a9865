"""The contests of vector indexes, on the table of `vectors` after its merge."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import lance
import numpy as np
import pyarrow.parquet as pq

from . import data
from .measure import Contender, Contest, RunError

# For each contest: its job, the type of index, and its share of the table's rows. A graph of them all takes Lance
# too long to build six times.
JOBS = {
    "append-pq": ("append", "IVF_PQ", 1),
    "create-pq": ("create", "IVF_PQ", 1),
    "append-hnsw-tenth": ("append", "IVF_HNSW_SQ", 0.1),
    "create-hnsw-tenth": ("create", "IVF_HNSW_SQ", 0.1),
}
SUB_VECTORS = 16  # graft's default; Lance's Python API has none
QUERIES = 40


def contest(name: str, root: Path, scale: float, seed: int, binary: Path) -> Contest:
    job, kind, share = JOBS[name]
    inputs = data.prepare("vectors", root, scale * share, seed)
    inputs = replace(_merged(inputs, kind if job == "append" else None, binary), name=name)
    changed = next(pq.ParquetFile(inputs.source).iter_batches(QUERIES)).to_pylist()

    def check(path: Path) -> None:
        table = lance.dataset(path)
        stats = table.stats.index_stats("vector_idx")
        if (stats["index_type"], stats["num_unindexed_rows"], stats["num_segments"]) != (
            kind,
            0,
            1 + (job == "append"),
        ):
            raise RunError("the index has other segments or rows than it should")
        found = 0
        for row in changed:
            nearest = {"column": "vector", "q": np.array(row["vector"]), "k": 10, "nprobes": 2, "ef": 400}
            found += row["id"] in table.to_table(columns=["id", "_distance"], nearest=nearest)["id"].to_pylist()
        if found < 0.8 * len(changed):
            raise RunError(f"the index finds only {found} of {len(changed)} changed rows by their vectors")

    script = [sys.executable, "-I", str(Path(__file__).with_name("lance_upkeep.py"))]
    if job == "append":
        verb, flags, peer = "optimize", ["--mode", "append"], "optimize-append"
    else:
        verb, flags, peer = "create", ["vector", "--type", kind], kind
    graft = Contender("graft", lambda table: [str(binary), "index", verb, str(table), *flags])
    return Contest(
        inputs, graft, [Contender(peer, lambda table: [*script, peer, str(table)], times_itself=True)], check
    )


def _merged(inputs: data.Data, kind: str | None, binary: Path) -> data.Data:
    """Return the table after Lance has built an index of a kind, or none, and graft has merged the source."""
    folder = inputs.target.parent.with_name(f"merged-{kind or 'plain'}".lower())
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        data.copy_table(inputs.target, table := partial / inputs.target.name)
        if kind:
            lance.dataset(table).create_index("vector", kind, num_sub_vectors=SUB_VECTORS)
        subprocess.run([binary, "merge", table, inputs.source, "--on", "id"], check=True, stdout=subprocess.DEVNULL)
        partial.rename(folder)
    return replace(inputs, target=folder / inputs.target.name)
