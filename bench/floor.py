"""Where a merge's time goes: its stages, and the floor that storage alone sets."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from .compare import Comparison, median
from .data import settle, sizes
from .measure import Contest, fresh_table

_CHUNK = 1 << 20


@dataclass(frozen=True)
class Breakdown:
    name: str
    seconds: float
    floor: float
    bytes_read: int
    bytes_written: int
    stages: dict[str, float]


def run(contest: Contest, comparison: Comparison, runs: int) -> Breakdown:
    """The floor reads what graft read, and writes what the thriftier side wrote."""
    stages, floors, read = defaultdict(list), [], 0
    graft = median(comparison.graft)
    written = int(min(graft.bytes_written, median(comparison.peer).bytes_written))
    for _ in range(runs):
        with fresh_table(contest.data) as table:
            command = [*contest.graft.command(table), "--json", "--timings"]
            done = subprocess.run(command, capture_output=True, text=True, check=True)
            for line in done.stderr.splitlines():
                seconds, stage = line.split(" s  ")
                stages[stage].append(float(seconds))
            read = json.loads(done.stdout)["bytes_read"]
            floors.append(_floor(table, read, written))
    medians = {stage: statistics.median(times) for stage, times in stages.items()}
    return Breakdown(comparison.name, graft.seconds, statistics.median(floors), read, written, medians)


def _floor(table: Path, read: int, written: int) -> float:
    """Time one thread that reads cached bytes into one buffer, then writes and syncs one file."""
    buffer, files = memoryview(bytearray(os.urandom(_CHUNK))), cycle(sizes(table / "data"))
    settle(table)
    with tempfile.TemporaryFile(dir=table.parent, buffering=0) as out:
        start = time.perf_counter()
        while read > 0:
            with next(files).open("rb", buffering=0) as stream:
                while read > 0 and (count := stream.readinto(buffer[: min(read, _CHUNK)])):
                    read -= count
        while written > 0:
            written -= out.write(buffer[: min(written, _CHUNK)])
        os.fsync(out.fileno())
        return time.perf_counter() - start


def markdown(breakdowns: list[Breakdown]) -> str:
    stages = list(
        dict.fromkeys(stage for each in sorted(breakdowns, key=lambda b: -len(b.stages)) for stage in each.stages)
    )
    rows = [["Workload", "MB read", "MB written", "Floor ms", "graft ms", "Times the floor", *stages]]
    rows.append(["---", *["---:"] * (len(rows[0]) - 1)])
    for each in breakdowns:
        amounts = [each.bytes_read / 1e6, each.bytes_written / 1e6, each.floor * 1e3, each.seconds * 1e3]
        times = [f"{each.stages[stage] * 1e3:.0f}" if stage in each.stages else "" for stage in stages]
        rows.append([each.name, *(f"{amount:.1f}" for amount in [*amounts, each.seconds / each.floor]), *times])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
