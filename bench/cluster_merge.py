"""The workload bulk at five times its size, on two Ray nodes that share this machine's cores."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from . import cluster, data, merge
from .measure import Contender, Contest, RunError, measure

_SIZE = 5
_ROLES = {"driver": b"relay.py\0order.bin\0", "coordinator": b"\0internal\0coordinate\0"}


def run(root: Path, scale: float, seed: int, binary: Path, runs: int) -> str:
    """Measure in a network of its own, and return Markdown."""
    inside = [sys.executable, "-m", __name__, *map(str, (root, scale, seed, binary, runs))]
    done = subprocess.run([sys.executable, "-m", cluster.__name__, *inside], stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise RunError(f"exit code {done.returncode}")
    return done.stdout.decode().strip()


def _median(label: str, contest: Contest, runs: int, once: Callable[[Contest], float]) -> float:
    """Only the first run's table is checked, which takes longer than the merge."""
    seconds = [once(replace(contest, check=lambda _: None) if run else contest) for run in range(runs)]
    print(f"ray, {label}: {', '.join(f'{each:.2f}' for each in seconds)} s", file=sys.stderr)
    return statistics.median(seconds)


def _command(contender: Contender, contest: Contest) -> float:
    return measure(contest, contender).seconds


def _relayed(contest: Contest) -> float:
    """Time a merge whose tasks this process carries to the cluster, as the Python package does."""
    with tempfile.TemporaryDirectory(dir=contest.data.target.parent.parent, prefix="run-") as folder:
        data.copy_table(contest.data.target, table := Path(folder, "table.lance"))
        data.settle(table, contest.data.source)
        binary, *arguments = contest.graft.command(table)
        start = time.perf_counter()
        if code := cluster.relay()(Path(binary), [*arguments, "--relay", "--json"]).serve(lambda _: None):
            raise RunError(f"exit code {code}")
        seconds = time.perf_counter() - start
        contest.check(table)
        return seconds


def _peaks(command: list[str]) -> dict[str, int]:
    """Run a job, and return the peak bytes of each of its roles, as last seen."""
    peaks = {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as client:
        while client.poll() is None:
            for process in Path("/proc").glob("[0-9]*"):
                with suppress(OSError, IndexError):  # it has just ended
                    line = (process / "cmdline").read_bytes()
                    for role in (role for role, words in _ROLES.items() if words in line):
                        peaks[role] = int((process / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024
            time.sleep(0.02)
    if client.returncode != 0 or peaks.keys() != _ROLES.keys():
        raise RunError(f"exit code {client.returncode}, having seen {list(peaks)}")
    return peaks


def _memory(contest: Contest, job: Contender) -> list[str]:
    files, peaks = contest.data, []
    with tempfile.TemporaryDirectory(dir=files.target.parent.parent, prefix="run-") as folder:
        rows, tenth = pq.read_table(files.source), Path(folder, "tenth.parquet")
        pq.write_table(rows.slice(0, len(rows) // 10), tenth, row_group_size=131_072)
        for source in (tenth, files.source):
            data.copy_table(files.target, table := Path(folder, f"{source.stem}.lance"))
            peaks.append(_peaks([str(source) if word == str(files.source) else word for word in job.command(table)]))
    small, large = peaks
    return [
        f"| Peak MB | {len(rows) // 10:,} source rows | {len(rows):,} | Growth |",
        "| --- | ---: | ---: | ---: |",
        *(f"| {r} | {small[r] / 1e6:.1f} | {large[r] / 1e6:.1f} | {large[r] / small[r] - 1:+.0%} |" for r in _ROLES),
    ]


def _measure(root: Path, scale: float, seed: int, binary: Path, runs: int) -> str:
    import ray

    contest = merge.contest(data.prepare("bulk", root, scale * _SIZE, seed), binary)
    tiny = merge.contest(data.prepare("bulk", root, 0.0001, seed), binary)
    local = _median("graft alone", contest, runs, partial(_command, contest.graft))
    lance = min(_median(f"Lance, {peer.settings}", contest, 1, partial(_command, peer)) for peer in contest.peers)
    with cluster.serve(cpus=max(1, len(os.sched_getaffinity(0)) // 2)) as nodes:

        def job(of: Contest) -> Contender:
            return Contender("job", lambda table: [*of.graft.command(table), "--ray", nodes.url])

        _command(job(tiny), tiny)  # the first job uploads the binary
        start_up = _median("a tiny job", tiny, runs, partial(_command, job(tiny)))
        whole = _median("a job", contest, runs, partial(_command, job(contest)))
        memory = _memory(contest, job(contest))
        ray.init(address=nodes.address, log_to_driver=False)
        _relayed(tiny)  # it starts the workers
        relayed = _median("from a driver", contest, runs, _relayed)
        ray.shutdown()
    times = {
        "graft, without Ray": local,
        "graft, from a running driver": relayed,
        "`graft --ray`, start-up aside": whole - start_up,
        "`graft --ray`, in all": whole,
        "Lance's `merge_insert`, without Ray": lance,
    }
    lines = ["| ray | Seconds | Times graft without Ray |", "| --- | ---: | ---: |"]
    lines += [f"| {name} | {seconds:.2f} | {seconds / local:.2f} |" for name, seconds in times.items()]
    return "\n".join([*lines, "", f"Start-up is the time of a job of 100 rows: {start_up:.2f} s.", "", *memory])


if __name__ == "__main__":
    print(_measure(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]), int(sys.argv[5])))
