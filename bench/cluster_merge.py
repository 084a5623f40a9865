"""The workload bulk at five times its size, on two Ray nodes that share this machine's cores."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from . import cluster, data, merge
from .measure import Contender, Contest, RunError, measure

_SIZE = 5
_PATIENCE = 120
_EMPTY_JOB = "import ray; ray.init(log_to_driver=False); print('answer', ray.get(ray.remote(lambda: 6 * 7).remote()))"
_ROLES = {"driver": b"relay.py\0order.bin\0", "coordinator": b"\0internal\0coordinate\0"}


def run(root: Path, scale: float, seed: int, binary: Path, runs: int) -> str:
    """Measure in a network of its own, and return Markdown."""
    inside = [sys.executable, "-m", __name__, *map(str, (root, scale, seed, binary, runs))]
    done = subprocess.run([sys.executable, "-m", cluster.__name__, *inside], stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise RunError(f"exit code {done.returncode}")
    return done.stdout.decode().strip()


def _medians(runs: int, ways: Mapping[str, Callable[[bool], float]]) -> dict[str, float]:
    """Time the ways in turn. Each is told whether to check its table: once only, as that takes longer than a merge."""
    samples = [{name: once(run == 0) for name, once in ways.items()} for run in range(runs)]
    for name in ways:
        print(f"ray, {name}: {', '.join(f'{each[name]:.2f}' for each in samples)} s", file=sys.stderr)
    return {name: statistics.median(each[name] for each in samples) for name in ways}


def _command(contender: Contender, contest: Contest, check: bool) -> float:
    return measure(contest if check else replace(contest, check=lambda _: None), contender).seconds


def _relayed(contest: Contest, reports: list[dict[str, Any]], check: bool) -> float:
    """Time a merge whose tasks this process carries to the cluster, as the Python package does."""
    with tempfile.TemporaryDirectory(dir=contest.data.target.parent.parent, prefix="run-") as folder:
        data.copy_table(contest.data.target, table := Path(folder, "table.lance"))
        data.settle(table, contest.data.source)
        binary, *arguments = contest.graft.command(table)
        start = time.perf_counter()
        relay = cluster.relay()(Path(binary), [*arguments, "--relay", "--json"])
        if code := relay.serve(lambda line: reports.append(json.loads(line))):
            raise RunError(f"exit code {code}")
        seconds = time.perf_counter() - start
        if check:
            contest.check(table)
        return seconds


def _empty_job(url: str, _check: bool) -> float:
    """Time a job without graft, from its submission until its log has the result of one empty task."""
    from ray.job_submission import JobSubmissionClient

    client = JobSubmissionClient(url)
    start = time.perf_counter()
    job = client.submit_job(entrypoint=f"python -c {shlex.quote(_EMPTY_JOB)}")
    while "answer 42" not in client.get_job_logs(job):
        if time.perf_counter() - start > _PATIENCE:
            raise RunError(f"Ray's empty job did not answer: {client.get_job_logs(job)}")
        time.sleep(0.05)  # as graft does
    return time.perf_counter() - start


def _after_jobs(url: str, once: Callable[[bool], float], check: bool) -> float:
    """Wait for the last job to end, which it does after it has answered."""
    from ray.job_submission import JobSubmissionClient

    while not all(job.status.is_terminal() for job in JobSubmissionClient(url).list_jobs() if job.submission_id):
        time.sleep(0.1)
    return once(check)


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
    lance = _medians(1, {f"Lance, {peer.settings}": partial(_command, peer, contest) for peer in contest.peers})
    reports: list[dict[str, Any]] = []
    alone = partial(_command, contest.graft, contest)
    before_ray = _medians(runs, {"alone": alone})
    with cluster.serve(cpus=max(1, len(os.sched_getaffinity(0)) // 2)) as nodes:

        def job(of: Contest) -> Contender:
            return Contender("job", lambda table: [*of.graft.command(table), "--ray", nodes.url])

        empty_job = partial(_after_jobs, nodes.url, partial(_empty_job, nodes.url))
        tiny_job = partial(_after_jobs, nodes.url, partial(_command, job(tiny), tiny))
        whole_job = partial(_after_jobs, nodes.url, partial(_command, job(contest), contest))
        empty_job(False)  # Ray's first job starts more of Ray
        first = tiny_job(True)  # it uploads the binary
        times = _medians(runs, {"an empty job": empty_job, "a tiny job": tiny_job, "a job": whole_job})
        memory = _memory(contest, job(contest))
        ray.init(address=nodes.address, log_to_driver=False)
        _relayed(contest, [], False)  # it starts Ray's workers
        times |= _medians(runs, {"alone": alone, "from a driver": partial(_relayed, contest, reports)})
        ray.shutdown()
    merges = {
        "graft, without Ray, in turn with the next": times["alone"],
        "graft, from a running driver": times["from a driver"],
        "`graft --ray`, start-up aside": times["a job"] - times["a tiny job"],
        "`graft --ray`, in all": times["a job"],
        "graft, without Ray, run after run before Ray starts": before_ray["alone"],
        "Lance's `merge_insert`, without Ray": min(lance.values()),
    }
    start_up = {
        "Ray's own: a job of one empty task": times["an empty job"],
        "graft's share: a merge of 100 rows takes so much more": times["a tiny job"] - times["an empty job"],
        "The first job, which uploads the binary, takes so much more again (one run)": first - times["a tiny job"],
    }
    lines = ["| ray | Seconds | Times the first |", "| --- | ---: | ---: |"]
    lines += [f"| {name} | {seconds:.2f} | {seconds / times['alone']:.2f} |" for name, seconds in merges.items()]
    lines += ["", "| Start-up | Seconds |", "| --- | ---: |"]
    lines += [f"| {name} | {seconds:.2f} |" for name, seconds in start_up.items()]
    return "\n".join([*lines, "", _exchanged(contest.data.source, reports[-1]), "", *memory])


def _exchanged(source: Path, report: Mapping[str, Any]) -> str:
    stored, decoded = source.stat().st_size, pq.read_table(source).nbytes
    written, read = report["exchange_bytes_written"], report["exchange_bytes_read"]
    return (
        f"The source has {stored / 1e6:.0f} MB, or {decoded / 1e6:.0f} MB decoded. For each byte of the file, "
        f"{written / stored:.2f} are written to the exchange and {read / stored:.2f} are read from it."
    )


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):  # where Ray prints its warnings
        text = _measure(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]), int(sys.argv[5]))
    print(text)
