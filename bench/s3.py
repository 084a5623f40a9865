"""Merges into a table on MinIO, from a source on disk. The server counts the requests of both sides."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
    with undone(server, uri, contest.data.target) as written:
        data.settle(contest.data.source)
        with server.counting() as requests:
            seconds, peak_bytes = launch(contender, uri)
        return Sample(seconds, peak_bytes, check(server, uri, contest, written()), requests.total())


@contextmanager
def undone(server: Minio, uri: str, original: Path) -> Iterator[Callable[[], dict[str, int]]]:
    """Give a function that lists the sizes of a table's new files. Afterwards, put the table back as it was."""
    before = server.sizes(uri)

    def written() -> dict[str, int]:
        return {name: size for name, size in server.sizes(uri).items() if name not in before}

    try:
        yield written
    finally:
        for name in written():
            server.files().delete_file(f"{uri.removeprefix('s3://')}/{name}")
        for hint in [*original.glob("_versions/*.json"), *original.glob("snapshot/LATEST")]:
            server.upload(hint, f"{uri}/{hint.relative_to(original)}")


def check(server: Minio, uri: str, contest: Contest, written: dict[str, int]) -> int:
    """Check a copy of the table on disk, and return the bytes that were written."""
    target, client = contest.data.target, server.files()
    with tempfile.TemporaryDirectory(dir=target.parent.parent, prefix="run-") as folder:
        data.copy_table(target, table := Path(folder, target.name))
        for name in written:
            (table / name).parent.mkdir(parents=True, exist_ok=True)
            fs.copy_files(f"{uri.removeprefix('s3://')}/{name}", str(table / name), source_filesystem=client)
        contest.check(table)
    return sum(written.values())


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
