"""Merges into a table on MinIO, from a source on disk. The server counts the requests of both sides."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from pyarrow import fs

from . import data, merge
from .compare import Comparison, compare, median
from .measure import Contender, Contest, Sample, launch
from .minio import BUCKET, Minio, serve

WORKLOADS = ["bulk", "sparse"]


def run(root: Path, scale: float, seed: int, binary: Path, runs: int) -> list[Comparison]:
    contests = [merge.contest(data.prepare(name, root, scale, seed), binary) for name in WORKLOADS]
    with tempfile.TemporaryDirectory(dir=root, prefix="minio-") as folder, serve(Path(folder)) as server:
        comparisons = []
        for contest in contests:
            uri = server.upload(contest.data.target, f"s3://{BUCKET}/{contest.data.name}.lance")
            comparison = compare(contest, runs, partial(_measure, server, uri))
            comparisons.append(replace(comparison, name=f"{comparison.name} on MinIO"))
        return comparisons


def _measure(server: Minio, uri: str, contest: Contest, contender: Contender) -> Sample:
    """Merge once, and put the table back as it was."""
    target, client, root = contest.data.target, server.files(), uri.removeprefix("s3://")
    before = server.sizes(uri)
    data.settle(contest.data.source)
    try:
        with server.counting() as requests:
            seconds, peak_bytes = launch(contender, uri)
        written = {name: size for name, size in server.sizes(uri).items() if name not in before}
        with tempfile.TemporaryDirectory(dir=target.parent.parent, prefix="run-") as folder:
            data.copy_table(target, table := Path(folder, target.name))
            for name in written:
                (table / name).parent.mkdir(parents=True, exist_ok=True)
                fs.copy_files(f"{root}/{name}", str(table / name), source_filesystem=client)
            contest.check(table)
        return Sample(seconds, peak_bytes, sum(written.values()), requests.total())
    finally:
        for name in server.sizes(uri).keys() - before.keys():
            client.delete_file(f"{root}/{name}")
        server.upload(target / "_versions", f"{uri}/_versions")  # for the hint


def markdown(comparisons: list[Comparison]) -> str:
    rows = [["Workload", "graft s", "Lance s", "Speed-up", "graft requests", "Lance requests", "Lance's settings"]]
    rows.append(["---", *["---:"] * 5, "---"])
    for comparison in comparisons:
        graft, peer = median(comparison.graft), median(comparison.peer)
        times = f"{graft.seconds:.3f}", f"{peer.seconds:.3f}", f"{peer.seconds / graft.seconds:.2f}"
        rows.append(
            [comparison.name, *times, f"{graft.requests:.0f}", f"{peer.requests:.0f}", comparison.peer_settings]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
