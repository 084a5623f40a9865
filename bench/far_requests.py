"""The requests in a row that other jobs take on the distant store of far.py. Only graft runs, once each."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import lance
import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq

from . import data, far, s3, workloads
from .measure import RunError
from .minio import BUCKET, Minio

MERGES = 100
SOURCES = 200


class _Jobs:
    """Runs jobs on the store, and keeps a line of the report for each."""

    def __init__(self, binary: Path, server: Minio, relay: far.Relay) -> None:
        self.binary, self.server, self.relay = binary, server, relay
        self.uris: dict[Path, str] = {}
        self.lines = ["| Job | In a row | Requests | Seconds |", "| --- | ---: | ---: | ---: |"]

    def graft(self, *arguments: str | Path) -> str:
        done = subprocess.run([self.binary, *arguments], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RunError(done.stderr.strip())
        return done.stdout

    def count(self, label: str, command: str, table: Path, *arguments: str | Path) -> str:
        """Run a command on a copy of the table on the store, and return its output."""
        if table not in self.uris:
            self.uris[table] = self.server.upload(table, f"s3://{BUCKET}/table-{len(self.uris)}")
        with s3.undone(self.server, self.uris[table], table), self.relay.in_use():
            start = time.perf_counter()
            output = self.graft(*command.split(), self.uris[table], *arguments)
            seconds = time.perf_counter() - start
            requests, in_a_row = self.relay.count()
        self.lines.append(f"| {label} | {in_a_row} | {requests} | {seconds:.2f} |")
        return output

    def merge(self, label: str, table: Path, source: str | Path, rows: int, *flags: str) -> None:
        result = json.loads(self.count(label, "merge", table, source, "--on", "id", "--json", *flags))
        _expect(label, result["num_updated"] + result["num_inserted"], rows)

    def scan(self, label: str, table: Path, rows: int, *flags: str) -> None:
        _expect(label, self.count(label, "scan", table, "--output", "csv", *flags).count("\n") - 1, rows)


def _expect(label: str, got: int, want: int) -> None:
    if got != want:
        raise RunError(f"{label}: {got} rows, not {want}")


def run(root: Path, scale: float, seed: int, binary: Path) -> str:
    table = far.prepare("far-sparse", root, scale, seed).target
    rows, rng = lance.dataset(table).count_rows(), np.random.default_rng(seed)
    with tempfile.TemporaryDirectory(dir=root, prefix="run-") as name, far.distant_store(root) as (server, relay):
        jobs, folder = _Jobs(binary, server, relay), Path(name)
        source = folder / "source.parquet"
        scattered = workloads.make_rows("narrow", rng.choice(rows, 1000, replace=False), rng)

        pq.write_table(scattered.select(["id", "score"]), source)
        update = "--when", "MATCHED THEN UPDATE SET *"
        jobs.merge("One column of 1,000 rows, in `rows` mode", table, source, 1000, *update, "--write-mode", "rows")
        ids = ", ".join(map(str, scattered["id"][:100].to_pylist()))
        jobs.scan("`scan` of 100 ids through an index", table, 100, "--where", f"id IN ({ids})")

        (folder / "csv").mkdir()
        for i, batch in enumerate(scattered.to_batches(len(scattered) // SOURCES)):
            pyarrow.csv.write_csv(batch, folder / "csv" / f"{i}.csv")
        jobs.merge(f"{SOURCES} small CSV sources", table, server.upload(folder / "csv", f"s3://{BUCKET}/csv"), 1000)

        data.copy_table(table, worn := folder / "worn.lance")
        for _ in range(MERGES):
            pq.write_table(workloads.make_rows("narrow", rng.choice(rows, 200, replace=False), rng), source)
            jobs.graft("merge", worn, source, "--on", "id")
        after = f"after {MERGES} small merges"
        jobs.count(f"`compact` {after}", "compact", worn)
        jobs.scan(f"`scan` {after}", worn, rows)
        jobs.count(f"`index optimize` {after}", "index optimize", worn)
        jobs.count(f"`history` {after}", "history", worn)
        pq.write_table(scattered[:1], source)
        jobs.merge(f"A merge of one row {after}", worn, source, 1)

        for job in far.JOBS:
            files = far.prepare(job, root, scale, seed)
            per_file = str(lance.dataset(files.target).count_rows() // workloads.FRAGMENTS)
            jobs.graft("create", folder / job, files.target, "--format", "paimon", "--max-rows-per-file", per_file)
            flags = () if files.workload.inserts else update
            jobs.merge(
                f"`{job}` on Paimon", folder / job, files.source, pq.read_metadata(files.source).num_rows, *flags
            )
        return "\n".join(jobs.lines)
