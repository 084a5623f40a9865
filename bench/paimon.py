"""The merges bulk and backfill on a table that pypaimon wrote. The variable PAIMON_VENV names its environment."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import duckdb
import lance
import pyarrow as pa
import pyarrow.parquet as pq

from . import cluster, data, digest, merge, report
from .compare import Comparison, compare
from .measure import Contender, Contest, RunError, Sample, measure

# Each is one of the six merges, at a share of its size.
JOBS = {"paimon-bulk": ("bulk", 0.2), "paimon-backfill": ("backfill", 1.0)}

_TABLE = "db.db/t"  # in the warehouse, which is what a run copies
_LIMIT = 1800  # seconds
_START_UP = 30  # seconds that the limit of a trial allows for imports, which are not timed
_METHODS = {
    "pypaimon, Ray `merge_into`": ["ray"],
    "pypaimon-rust, SQL `MERGE INTO`": ["sql"],
    "pypaimon-rust, pypaimon's upsert": ["upsert", "--native"],
    "pypaimon, local `merge_into`": ["merge"],
    "pypaimon, local upsert": ["upsert"],
}


def _peer(verb: str, *arguments: object) -> list[str]:
    python = Path(os.environ.get("PAIMON_VENV", ".venv-paimon"), "bin", "python").absolute()
    if not python.is_file():
        raise RunError(f"{python} is missing: run make bench")
    isolation = [str(python), "-m", cluster.__name__] if verb == "ray" else []
    return [*isolation, str(python), "-m", "bench.paimon_peer", verb, *map(str, arguments)]


def _prepare(files: data.Data) -> Path:
    """Return a warehouse with the rows of the Lance table, written a fragment at a time."""
    warehouse = files.target.with_name("warehouse")
    if not warehouse.exists():
        partial = warehouse.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        table = lance.dataset(files.target)
        with (
            subprocess.Popen(_peer("create", partial), stdin=subprocess.PIPE) as peer,
            pa.ipc.new_stream(peer.stdin, table.schema) as stream,
        ):
            for fragment in table.get_fragments():
                stream.write_table(fragment.to_table().combine_chunks())
        if peer.returncode != 0:
            raise RunError("pypaimon could not write the table")
        partial.rename(warehouse)
    return warehouse


def _contest(name: str, files: data.Data, binary: Path) -> Contest:
    start, want, w = _prepare(files), digest.expected(files), files.workload
    old = {file.relative_to(start) for file in data.sizes(start)}

    def check(warehouse: Path) -> None:
        with subprocess.Popen(_peer("read", warehouse), stdout=subprocess.PIPE) as peer:
            rows, db = pa.ipc.open_stream(peer.stdout), duckdb.connect()
            db.execute("SET enable_progress_bar = false")
            db.register("scan", rows)
            query = f"SELECT {digest.scalars(rows.schema)}, 0 AS _rowid FROM scan"
            got = digest.of_query(db, query, lance.dataset(files.target))
        if got != want or peer.returncode != 0:
            raise RunError(f"the table has {got}, not {want}")
        if w.columns:
            new = [file for file in warehouse.rglob("data-*") if file.relative_to(warehouse) not in old]
            written = {column for file in new for column in pq.read_schema(file).names}
            if not written or written - set(w.columns):
                raise RunError(f"the new files have the columns {sorted(written)}")

    def pypaimon(method: str) -> Contender:
        verb, *flags = _METHODS[method]
        if w.inserts:
            flags.append("--insert")
        return Contender(method, lambda root: _peer(verb, root, files.source, *flags), times_itself=True)

    on_lance = merge.graft(files, binary)
    graft = Contender("graft", lambda root: on_lance.command(f"{root}/{_TABLE}"))
    # Ray's trial is the first, because the limit of a later one has no room for starting a cluster.
    return Contest(replace(files, name=name, target=start), graft, [*map(pypaimon, _METHODS)], check)


def _measure(contest: Contest, contender: Contender) -> Sample:
    return measure(contest, replace(contender, limit=contender.limit + _START_UP if contender.limit else _LIMIT))


def run(name: str, root: Path, scale: float, seed: int, binary: Path, runs: int) -> Comparison:
    workload, share = JOBS[name]
    return compare(_contest(name, data.prepare(workload, root, scale * share, seed), binary), runs, _measure)


def markdown(comparisons: list[Comparison]) -> str:
    lines = [report.markdown(comparisons, "Paimon"), "", "| One trial of | With | Seconds |", "| --- | --- | ---: |"]
    for comparison in comparisons:
        for method, trial in comparison.trials.items():
            outcome = f"{trial.seconds:.3f}" if isinstance(trial, Sample) else trial.splitlines()[-1]
            lines.append(f"| {comparison.name} | {method} | {outcome} |")
    note = "Ray is timed on a running cluster that has done one small merge. Its memory is that of its largest process."
    return "\n".join([*lines, "", note])
