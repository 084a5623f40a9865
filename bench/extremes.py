"""Inputs of unusual shapes under a small --memory. They have no peer: each may peak at 1.5 times its bound."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .measure import Contender, RunError, launch

ALLOWANCE = 1.5


@dataclass(frozen=True)
class Step:
    """A command, in which TABLE and SOURCE stand for those. Afterwards so many rows meet the condition."""

    name: str
    words: tuple[str, ...]
    condition: str
    rows: int


@dataclass(frozen=True)
class Job:
    table: Callable[[], pa.Table]
    source: Callable[[], Iterator[pa.Table]]  # a file for each
    mebibytes: int
    steps: tuple[Step, ...]
    formats: tuple[str, ...] = ("lance", "paimon", "keyed")


def _merge(*flags: str) -> tuple[str, ...]:
    return ("merge", "TABLE", "SOURCE", "--on", "k", *flags)


def _set(value: str, *flags: str) -> tuple[str, ...]:
    return _merge("--when", f"MATCHED THEN UPDATE SET v = {value}", *flags)


def _numbers(count: int, value: int) -> pa.Table:
    return pa.table({"k": np.arange(count), "v": np.full(count, value)})


def _long_keys(start: int, value: int) -> pa.Table:
    keys = [np.random.default_rng(number).bytes(50_000).hex() for number in range(start, start + 3_000)]
    return pa.table({"k": keys, "v": np.full(len(keys), value)})


def _wide(value: int) -> pa.Table:
    return pa.table({"k": np.arange(2_000), **{f"c{c}": np.arange(2_000) + value for c in range(3_000)}})


def _only_keys() -> Iterator[pa.Table]:
    yield pa.table({"k": np.arange(8_000)})


_LITERAL = "x" * 50_000
JOBS = {
    "8,000 compressible values of 50 KB": Job(
        lambda: pa.table({"k": np.arange(8_000), "v": [f"{k}{_LITERAL}" for k in range(8_000)]}),
        _only_keys,
        128,
        (
            Step("extend each", _set("t.v || 'y'"), "v LIKE '%xy'", 8_000),
            Step("again, in place", _set("t.v || 'z'", "--write-mode", "columns"), "v LIKE '%xyz'", 8_000),
        ),
    ),
    "A literal of 50 KB in 8,000 rows": Job(
        lambda: pa.table({"k": np.arange(8_000), "v": ["short"] * 8_000}),
        _only_keys,
        128,
        (
            Step("assign it", _set(f"'{_LITERAL}'"), "length(v) = 50000", 8_000),
            Step("extend each", _set("t.v || 'y'"), "length(v) = 50001", 8_000),
            Step("select it", _merge("--select", f"k, '{_LITERAL}' AS v"), "length(v) = 50000", 8_000),
        ),
    ),
    "3,000 keys of 100 KB": Job(
        lambda: _long_keys(0, 0),
        lambda: iter([_long_keys(1_500, 1)]),
        128,
        (Step("merge", _merge(), "v = 1", 3_000),),
    ),
    "3,000 keys of 100 KB, indexed": Job(
        lambda: _long_keys(0, 0),
        lambda: iter([_long_keys(1_500, 1)]),
        128,
        (
            Step("index create", ("index", "create", "TABLE", "k"), "v = 0", 3_000),
            Step("merge", _merge("--use-index", "always"), "v = 1", 3_000),
            Step("index optimize", ("index", "optimize", "TABLE"), "v = 1", 3_000),
            Step("compact", ("compact", "TABLE"), "v = 1", 3_000),
        ),
        ("lance",),
    ),
    "3,000 columns": Job(
        lambda: _wide(0),
        lambda: iter([_wide(1)]),
        128,
        (Step("merge", _merge(), "c2999 = k + 1", 2_000),),
    ),
    "One key in 5M rows": Job(
        lambda: pa.table({"k": np.full(5_000_000, 0), "v": np.arange(5_000_000)}),
        lambda: iter([_numbers(1, -1)]),
        64,
        (
            Step("index create", ("index", "create", "TABLE", "k"), "v = -1", 0),
            Step("merge", _merge("--use-index", "always"), "v = -1", 5_000_000),
        ),
        ("lance",),
    ),
    "20,000 source files": Job(
        lambda: _numbers(100_000, 0),
        lambda: (pa.table({"k": np.arange(10) + 10 * file, "v": np.full(10, 1)}) for file in range(20_000)),
        64,
        (Step("merge", _merge(), "v = 1", 200_000),),
        ("lance",),
    ),
    "2M patches of 1M keys": Job(
        lambda: pa.table({"k": np.arange(1_000_000), "v": np.zeros(1_000_000, int), "text": ["old"] * 1_000_000}),
        lambda: iter(
            [
                pa.table({"k": np.arange(1_000_000), "text": [f"{k:200}" for k in range(1_000_000)]}),
                _numbers(1_000_000, 1),
            ]
        ),
        128,
        (
            Step(
                "merge", _merge("--duplicates", "last", "--missing", "keep"), "v = 1 AND length(text) = 200", 1_000_000
            ),
        ),
    ),
}


def _run_step(step: Step, job: Job, table: Path, source: Path, binary: Path) -> tuple[float, float]:
    """Return the seconds and the peak MiB."""
    words = [{"TABLE": str(table), "SOURCE": str(source)}.get(word, word) for word in step.words]
    command = [str(binary), *words, "--memory", f"{job.mebibytes}MiB", "--temp-dir", str(table.parent)]
    seconds, peak_bytes = launch(Contender("graft", lambda _: command), table)
    scan = [str(binary), "scan", str(table), "--columns", "k", "--where", step.condition, "--output", "arrow"]
    rows = pa.ipc.open_stream(subprocess.run(scan, capture_output=True, check=True).stdout).read_all().num_rows
    if rows != step.rows:
        raise RunError(f"after {step.name}, {rows} rows meet {step.condition}, not {step.rows}")
    return seconds, peak_bytes / 2**20


def run(root: Path, binary: Path) -> str:
    """Run each job once on each format, and return a Markdown table."""
    lines = ["| Input | Step | Format | `--memory` | Seconds | Peak MiB |", "| --- | --- | --- | ---: | ---: | ---: |"]
    over = []
    root.mkdir(parents=True, exist_ok=True)
    for name, job in JOBS.items():
        with tempfile.TemporaryDirectory(dir=root, prefix="run-") as folder:
            rows, source = Path(folder, "rows.parquet"), Path(folder, "source")
            pq.write_table(job.table(), rows)
            source.mkdir()
            for number, part in enumerate(job.source()):
                pq.write_table(part, source / f"{number:05}.parquet")
            for kind in job.formats:
                table = Path(folder, kind)
                flags = ["--format", "paimon", "--primary-key", "k"] if kind == "keyed" else ["--format", kind]
                subprocess.run([binary, "create", table, rows, *flags], capture_output=True, check=True)
                for step in job.steps:
                    if kind == "keyed" and "columns" in step.words:  # it has files of whole rows
                        continue
                    seconds, peak = _run_step(step, job, table, source, binary)
                    lines.append(f"| {name} | {step.name} | {kind} | {job.mebibytes}MiB | {seconds:.1f} | {peak:.0f} |")
                    if peak > ALLOWANCE * job.mebibytes:
                        over.append(lines[-1])
    if over:
        raise RunError("\n".join([f"these peaks are over {ALLOWANCE} times --memory:", *over]))
    return "\n".join(lines)
