"""The files of a workload: generated once, and copied for each run."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import workloads


@dataclass(frozen=True)
class Data:
    name: str
    workload: workloads.Workload
    target: Path
    source: Path


def prepare(name: str, root: Path, scale: float, seed: int, workload: workloads.Workload | None = None) -> Data:
    """Return the workload's files under root, generating them unless they are there."""
    workload = workload or workloads.WORKLOADS[name]
    folder = (root if (scale, seed) == (1, 0) else root / f"scale-{scale:g}-seed-{seed}") / name
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        workloads.generate(workload, partial, scale, seed)
        partial.rename(folder)
    return Data(name, workload, folder / "target.lance", folder / "source.parquet")


def copy_table(table: Path, to: Path) -> None:
    """Copy a table by hard links. Only version hints are ever written twice, so they get real copies."""

    def link(old: str, new: str) -> None:
        (shutil.copy if old.endswith((".json", "LATEST", "EARLIEST")) else os.link)(old, new)

    shutil.copytree(table, to, copy_function=link)


def sizes(path: Path) -> dict[Path, int]:
    """Return the size of each file at or under the path."""
    return {file: file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()}


def settle(*paths: Path) -> None:
    """Bring the files into the page cache, and flush what earlier runs left to be written."""
    buffer = bytearray(1 << 20)
    for path in paths:
        for file in sizes(path):
            with file.open("rb", buffering=0) as stream:
                while stream.readinto(buffer):
                    pass
    os.sync()
