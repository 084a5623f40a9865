"""An upsert into a primary-key table of four buckets that pypaimon wrote, and a scan of the result."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from . import data, digest, merge, paimon
from .compare import Comparison, compare
from .measure import Contender, Contest, RunError

UPSERT, SCAN = NAMES = ("paimon-keyed", "paimon-keyed-scan")

_JAVA = Path(__file__).with_name("ScanPaimon.java")
_JARS = Path(".tools/paimon-java")


def _upsert(files: data.Data, binary: Path) -> Contest:
    want = digest.expected(files)
    on_lance = merge.graft(files, binary)
    graft = Contender("graft", lambda root: on_lance.command(f"{root}/{paimon.TABLE}"))

    def peer(settings: str, verb: str, *flags: str) -> Contender:
        return Contender(settings, lambda root: paimon.peer(verb, root, files.source, *flags), times_itself=True)

    def check(warehouse: Path) -> None:
        paimon.check_rows(paimon.peer("read", warehouse, "--native"), files, want)

    peers = [
        peer("pypaimon-rust, pypaimon's plain write", "write", "--native"),
        peer("pypaimon-rust, SQL `INSERT`", "insert"),
        peer("pypaimon, plain write", "write"),
    ]
    return Contest(replace(files, name=UPSERT, target=paimon.prepare(files, keyed=True)), graft, peers, check)


def _upserted(files: data.Data) -> Path:
    """Return a warehouse into which the peer has written the source too, so that each bucket needs merging."""
    warehouse = files.target.with_name("warehouse-upserted")
    if not warehouse.exists():
        partial = warehouse.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        shutil.copytree(paimon.prepare(files, keyed=True), partial)
        subprocess.run(paimon.peer("write", partial, files.source, "--native"), check=True, stdout=subprocess.DEVNULL)
        partial.rename(warehouse)
    return warehouse


def _scan(files: data.Data, binary: Path) -> Contest:
    """Every contender drops the rows that it reads. A peer fails unless it has counted them all."""
    warehouse, want = _upserted(files), digest.expected(files)
    scan = [str(binary), "scan", "--output", "arrow"]
    paimon.check_rows([*scan, f"{warehouse}/{paimon.TABLE}"], files, want)
    graft = Contender("graft", lambda root: ["sh", "-c", 'exec "$@" >/dev/null', "sh", *scan, f"{root}/{paimon.TABLE}"])
    if not _JARS.is_dir():
        raise RunError(f"{_JARS} is missing: run make bench")

    def peer(settings: str, verb: str, *flags: str) -> Contender:
        return Contender(
            settings, lambda root: paimon.peer(verb, root, f"--rows={want.rows}", *flags), times_itself=True
        )

    def java(root: Path | str) -> list[str]:
        return ["java", "-cp", f"{_JARS}/*", str(_JAVA), f"{root}/{paimon.TABLE}", str(want.rows)]

    peers = [
        peer("pypaimon-rust, pypaimon's read", "scan", "--native"),
        peer("pypaimon-rust, SQL `SELECT`", "select"),
        Contender("Paimon's Java library, a thread for each core", java, times_itself=True),
        peer("pypaimon, read", "scan"),
    ]
    return Contest(replace(files, name=SCAN, target=warehouse), graft, peers, lambda _: None)


def run(name: str, root: Path, scale: float, seed: int, binary: Path, runs: int) -> Comparison:
    files = data.prepare("bulk", root, scale * 0.2, seed)
    return compare((_upsert if name == UPSERT else _scan)(files, binary), runs, paimon.measure_with_start_up)
