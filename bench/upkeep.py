"""The contests of upkeep: building a BTREE, optimizing it, and compaction."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

from . import data, digest
from .measure import Contender, Contest, RunError
from .workloads import make_rows

# For each job: the workload whose table it takes, and graft's words before and after the table.
JOBS = {
    "build": ("bulk", ["index", "create"], ["id"]),
    "build-uuid": ("uuid", ["index", "create"], ["id"]),
    "optimize": ("sparse", ["index", "optimize"], ["--mode", "merge"]),
    "optimize-append": ("sparse", ["index", "optimize"], ["--mode", "append"]),
    "compact": ("sparse", ["compact"], []),
}


def contest(name: str, root: Path, scale: float, seed: int, binary: Path) -> Contest:
    workload, before, after = JOBS[name]
    inputs = data.prepare(workload, root, scale, seed)
    inputs = replace(_worn(inputs, seed) if inputs.workload.btree else inputs, name=name)
    want, start = digest.actual(inputs, inputs.target), lance.dataset(inputs.target)
    sample = start.take(range(0, start.count_rows(), 1 + start.count_rows() // 100), columns=["id"])["id"]
    condition = f"id IN ({', '.join(map(repr, sample.to_pylist()))})"

    def check(path: Path) -> None:
        table = lance.dataset(path)
        if (got := digest.actual(inputs, path)) != want:
            raise RunError(f"the table has {got}, not {want}")
        if not table.to_table(columns=["id"], filter=condition)["id"].sort().equals(sample.sort()):
            raise RunError("the index finds the wrong rows")
        allowed = start.stats.index_stats("id_idx")["num_unindexed_rows"] if name == "compact" else 0
        if table.stats.index_stats("id_idx")["num_unindexed_rows"] > allowed:
            raise RunError("rows are missing from the index")
        if name == "compact" and table.stats.dataset_stats()["num_deleted_rows"]:
            raise RunError("deleted rows remain")

    job = name.removesuffix("-uuid")
    script = [sys.executable, "-I", str(Path(__file__).with_name("lance_upkeep.py")), job]
    graft = Contender("graft", lambda table: [str(binary), *before, str(table), *after])
    return Contest(inputs, graft, [Contender(job, lambda table: [*script, str(table)], times_itself=True)], check)


def _worn(inputs: data.Data, seed: int) -> data.Data:
    """Return the table after Lance has deleted 15% of its rows, and added 1% in 50 fragments."""
    folder = inputs.target.parent.with_name("worn")
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        data.copy_table(inputs.target, partial / inputs.target.name)
        table = lance.dataset(partial / inputs.target.name)
        rows = table.count_rows()
        table.delete("score < 0.15")
        added: pa.Table = make_rows("narrow", np.arange(rows, rows + rows // 100), np.random.default_rng(seed))
        table.insert(added, max_rows_per_file=max(1, added.num_rows // 50))
        partial.rename(folder)
    return replace(inputs, target=folder / inputs.target.name)
