"""One run of one program on a fresh copy of a table."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .data import Data, copy_table, settle, sizes


class RunError(Exception):
    """A run failed or left the wrong rows."""


@dataclass(frozen=True)
class Contender:
    """A program at some settings."""

    settings: str
    command: Callable[[Path | str], list[str]]  # given the table to change
    limit: float = field(default=0, kw_only=True)  # seconds after which a run is stopped, if not 0
    times_itself: bool = False  # it prints its seconds, which leave out its start-up


@dataclass(frozen=True)
class Contest:
    """One job, the ways to do it, and a check of the resulting table that raises RunError."""

    data: Data
    graft: Contender
    peers: list[Contender]
    check: Callable[[Path], None]


@dataclass(frozen=True)
class Sample:
    seconds: float
    peak_bytes: float
    bytes_written: float
    requests: float = 0  # to an object store
    in_a_row: float = 0  # the longest chain of them that do not overlap


@contextmanager
def fresh_table(data: Data) -> Iterator[Path]:
    """Yield a copy of the table, cached and with nothing left to be written."""
    with tempfile.TemporaryDirectory(dir=data.target.parent.parent, prefix="run-") as folder:
        table = Path(folder, data.target.name)
        copy_table(data.target, table)
        settle(table, data.source)
        yield table


def measure(contest: Contest, contender: Contender) -> Sample:
    with fresh_table(contest.data) as table:
        before = sizes(table)
        seconds, peak_bytes = launch(contender, table)
        contest.check(table)
        return Sample(seconds, peak_bytes, sum(size for file, size in sizes(table).items() if file not in before))


def launch(contender: Contender, table: Path | str) -> tuple[float, float]:
    """Return the seconds and the peak bytes of one run."""
    launcher = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launch.py"))]
    command, environment = launcher + contender.command(table), {**os.environ, "BENCH_LIMIT": str(contender.limit)}
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    if done.returncode != 0:
        raise RunError(f"exit code {done.returncode}: {done.stderr.strip()}")
    usage = json.loads(done.stdout)
    return float(usage["output"] if contender.times_itself else usage["seconds"]), usage["peak_bytes"]
