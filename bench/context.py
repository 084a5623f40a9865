"""The bulk merge in DuckDB and delta-rs, each on its own format."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import deltalake
import duckdb
import lance

from . import digest
from .compare import median
from .data import Data, settle
from .measure import Contender, RunError, Sample, launch

LIMIT = 120  # seconds


def _create(engine: str, data: Data, table: Path) -> None:
    rows = lance.dataset(data.target).scanner().to_reader()
    if engine == "delta-rs":
        deltalake.write_deltalake(table, rows)
        return
    with duckdb.connect(table) as db:
        db.register("scanned", rows)
        db.execute("CREATE TABLE target AS FROM scanned")


def _digest(engine: str, data: Data, table: Path) -> digest.Digest:
    if engine == "delta-rs":
        db = duckdb.connect()
        db.read_parquet(deltalake.DeltaTable(table).file_uris()).create_view("target")
    else:
        db = duckdb.connect(table, read_only=True)
    return digest.of_query(db, "SELECT *, 0 AS _rowid FROM target", lance.dataset(data.target))


def _measure(engine: str, data: Data, runs: int) -> Sample:
    folder, want, samples = data.target.parent / engine, digest.expected(data), []
    script = [sys.executable, "-I", str(Path(__file__).with_name("context_merge.py")), engine]
    contender = Contender(engine, lambda table: [*script, str(table), str(data.source)], times_itself=True)
    try:
        (folder / "start").mkdir(parents=True)
        _create(engine, data, folder / "start" / "table")
        for _ in range(runs):
            table = shutil.copytree(folder / "start", folder / "run") / "table"
            settle(table, data.source)
            samples.append(Sample(*launch(replace(contender, limit=LIMIT), table), 0))
            if (got := _digest(engine, data, table)) != want:
                raise RunError(f"the table has {got}, not {want}")
            shutil.rmtree(folder / "run")
    finally:
        shutil.rmtree(folder)
    return median(samples)


def run(data: Data, runs: int) -> str:
    """Return a Markdown table. An engine that fails or passes the time limit gets the reason for its figures."""
    lines = ["| `bulk` in | Seconds | Peak MB |", "| --- | ---: | ---: |"]
    for engine, version in [("DuckDB", duckdb.__version__), ("delta-rs", deltalake.__version__)]:
        try:
            sample = _measure(engine, data, runs)
            figures = f"{sample.seconds:.3f} | {sample.peak_bytes / 1e6:.0f}"
        except RunError as error:
            figures = f"{str(error).splitlines()[-1]} |"
        lines.append(f"| {engine} {version} | {figures} |")
    return "\n".join(lines)
