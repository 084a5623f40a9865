"""Merges into a table on a distant store: MinIO behind a relay that delays each request. The source is on disk."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

from . import data, merge, s3
from .compare import Comparison, compare, median
from .measure import Contender, Contest, Sample, launch
from .minio import BUCKET, Minio, serve
from .workloads import WORKLOADS

DELAY = "30ms"
JOBS = ["far-bulk", "far-sparse", "far-labels"]


@dataclass(frozen=True)
class Relay:
    port: int

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Send the programs that start meanwhile through the relay."""
        self.count()
        endpoint = f"http://127.0.0.1:{self.port}"
        with mock.patch.dict(os.environ, AWS_ENDPOINT_URL=endpoint, AWS_ENDPOINT=endpoint):
            yield

    def count(self) -> tuple[int, int]:
        """Return the requests since the last call, and the longest chain of them that do not overlap."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request("GET", "/_relay")
            report = json.load(connection.getresponse())
        finally:
            connection.close()
        return len(report["requests"]), report["in_a_row"]


@contextmanager
def distant_store(root: Path) -> Iterator[tuple[Minio, Relay]]:
    with tempfile.TemporaryDirectory(dir=root, prefix="minio-") as folder:
        binary = Path(folder, "relay").resolve()
        subprocess.run(["go", "build", "-o", binary, "."], cwd=Path(__file__).with_name("relay"), check=True)
        with (
            serve(Path(folder)) as server,
            subprocess.Popen([binary, str(server.port), DELAY], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as relay,
        ):
            assert relay.stdout
            yield server, Relay(int(relay.stdout.readline()))


def prepare(name: str, root: Path, scale: float, seed: int) -> data.Data:
    if name == "far-labels":
        return data.prepare(name, root, scale, seed, replace(WORKLOADS["backfill"], rows=100_000, updates=1_000))
    return replace(data.prepare(name.removeprefix("far-"), root, scale / 5, seed), name=name)


def run(name: str, root: Path, scale: float, seed: int, binary: Path, runs: int) -> Comparison:
    contest = merge.contest(prepare(name, root, scale, seed), binary)
    with distant_store(root) as (server, relay):
        uri = server.upload(contest.data.target, f"s3://{BUCKET}/{name}.lance")
        return compare(contest, runs, partial(_measure, server, relay, uri))


def _measure(server: Minio, relay: Relay, uri: str, contest: Contest, contender: Contender) -> Sample:
    with s3.undone(server, uri, contest.data.target) as written:
        data.settle(contest.data.source)
        with relay.in_use():
            seconds, peak_bytes = launch(contender, uri)
        requests, in_a_row = relay.count()
        return Sample(seconds, peak_bytes, s3.check(server, uri, contest, written()), requests, in_a_row)


def markdown(comparisons: list[Comparison]) -> str:
    header = ["Workload", "graft s", "Lance s", "Speed-up", "graft in a row", "Lance in a row"]
    rows = [[*header, "graft requests", "Lance requests", "graft peak MB", "Lance peak MB", "Lance's settings"]]
    rows.append(["---", *["---:"] * 9, "---"])
    for comparison in comparisons:
        sides = graft, peer = median(comparison.graft), median(comparison.peer)
        row = [comparison.name, f"{graft.seconds:.3f}", f"{peer.seconds:.3f}", f"{peer.seconds / graft.seconds:.2f}"]
        row += [f"{side.in_a_row:.0f}" for side in sides] + [f"{side.requests:.0f}" for side in sides]
        rows.append([*row, *(f"{side.peak_bytes / 1e6:.0f}" for side in sides), comparison.peer_settings])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
