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

TABLE = "db.db/t"  # in the warehouse, which is what a run copies
_LIMIT = 1800  # seconds
_START_UP = 30  # seconds that the limit of a trial allows for imports, which are not timed
_METHODS = {
    "pypaimon, Ray `merge_into`": ["ray"],
    "pypaimon-rust, SQL `MERGE INTO`": ["sql"],
    "pypaimon-rust, pypaimon's upsert": ["upsert", "--native"],
    "pypaimon, local `merge_into`": ["merge"],
    "pypaimon, local upsert": ["upsert"],
}


def peer(verb: str, *arguments: object) -> list[str]:
    python = Path(os.environ.get("PAIMON_VENV", ".venv-paimon"), "bin", "python").absolute()
    if not python.is_file():
        raise RunError(f"{python} is missing: run make bench")
    isolation = [str(python), "-m", cluster.__name__] if verb == "ray" else []
    return [*isolation, str(python), "-m", "bench.paimon_peer", verb, *map(str, arguments)]


def prepare(files: data.Data, keyed: bool = False) -> Path:
    """Return a warehouse with the rows of the Lance table, written a fragment at a time."""
    warehouse = files.target.with_name("warehouse-keyed" if keyed else "warehouse")
    if not warehouse.exists():
        partial = warehouse.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        table = lance.dataset(files.target)
        with (
            subprocess.Popen(peer("create-keyed" if keyed else "create", partial), stdin=subprocess.PIPE) as process,
            pa.ipc.new_stream(process.stdin, table.schema) as stream,
        ):
            for fragment in table.get_fragments():
                stream.write_table(fragment.to_table().combine_chunks())
        if process.returncode != 0:
            raise RunError("pypaimon could not write the table")
        partial.rename(warehouse)
    return warehouse


def check_rows(command: list[str], files: data.Data, want: digest.Digest) -> None:
    """Check the Arrow stream that a command prints."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        rows, db = pa.ipc.open_stream(process.stdout), duckdb.connect()
        db.execute("SET enable_progress_bar = false")
        db.register("scan", rows)
        query = f"SELECT {digest.scalars(rows.schema)}, 0 AS _rowid FROM scan"
        got = digest.of_query(db, query, lance.dataset(files.target))
    if got != want or process.returncode != 0:
        raise RunError(f"the table has {got}, not {want}")


def _contest(name: str, files: data.Data, binary: Path) -> Contest:
    start, want, w = prepare(files), digest.expected(files), files.workload
    old = {file.relative_to(start) for file in data.sizes(start)}

    def check(warehouse: Path) -> None:
        check_rows(peer("read", warehouse), files, want)
        if w.columns:
            new = [file for file in warehouse.rglob("data-*") if file.relative_to(warehouse) not in old]
            written = {column for file in new for column in pq.read_schema(file).names}
            if not written or written - set(w.columns):
                raise RunError(f"the new files have the columns {sorted(written)}")

    def pypaimon(method: str) -> Contender:
        verb, *flags = _METHODS[method]
        if w.inserts:
            flags.append("--insert")
        return Contender(method, lambda root: peer(verb, root, files.source, *flags), times_itself=True)

    on_lance = merge.graft(files, binary)
    graft = Contender("graft", lambda root: on_lance.command(f"{root}/{TABLE}"))
    # Ray's trial is the first, because the limit of a later one has no room for starting a cluster.
    return Contest(replace(files, name=name, target=start), graft, [*map(pypaimon, _METHODS)], check)


def measure_with_start_up(contest: Contest, contender: Contender) -> Sample:
    return measure(contest, replace(contender, limit=contender.limit + _START_UP if contender.limit else _LIMIT))


def run(name: str, root: Path, scale: float, seed: int, binary: Path, runs: int) -> Comparison:
    workload, share = JOBS[name]
    return compare(
        _contest(name, data.prepare(workload, root, scale * share, seed), binary), runs, measure_with_start_up
    )


def markdown(comparisons: list[Comparison]) -> str:
    lines = [report.markdown(comparisons, "Paimon"), "", "| One trial of | With | Seconds |", "| --- | --- | ---: |"]
    for comparison in comparisons:
        for method, trial in comparison.trials.items():
            outcome = f"{trial.seconds:.3f}" if isinstance(trial, Sample) else trial.splitlines()[-1]
            lines.append(f"| {comparison.name} | {method} | {outcome} |")
    note = "Ray is timed on a running cluster that has done one small merge. Its memory is that of its largest process."
    return "\n".join([*lines, "", note])
