"""The merge of `bulk`, with the source as one CSV or JSON Lines file."""

import sys
from dataclasses import replace
from pathlib import Path

import duckdb
import pyarrow.csv
import pyarrow.parquet as pq

from . import merge
from .data import Data
from .measure import Contender, Contest

JOBS = ["csv", "jsonl"]

# pyarrow's default, and a size that gives Lance fewer and larger batches.
BLOCK_MEBIBYTES = [1, 16]


def contest(name: str, bulk: Data, binary: Path) -> Contest:
    """Both sides read the text. The rows that they must leave are worked out from the Parquet source."""
    data = replace(bulk, name=name, source=_prepare(bulk.source, name))
    peers = [_lance(data, form, block) for form in ("table", "reader", "dataset") for block in BLOCK_MEBIBYTES]
    return Contest(data, merge.graft(data, binary), peers, merge.contest(bulk, binary).check)


def _prepare(parquet: Path, name: str) -> Path:
    """Return the rows as pyarrow writes CSV, or as DuckDB writes JSON Lines."""
    path = parquet.with_suffix(f".{name}")
    if not path.exists():
        partial = parquet.with_suffix(f".{name}-partial")
        if name == "csv":
            pyarrow.csv.write_csv(pq.read_table(parquet), partial)
        else:
            duckdb.read_parquet(str(parquet)).query("rows", f"COPY rows TO '{partial}' (FORMAT json)")
        partial.rename(path)
    return path


def _lance(data: Data, form: str, block_mebibytes: int) -> Contender:
    script = [sys.executable, "-I", str(Path(__file__).with_name("lance_merge.py"))]
    flags = ["--source-as", form, "--block-bytes", str(block_mebibytes << 20)]
    flags += ["--use-index", "no", "--write-mode", "auto", "--insert"]
    return Contender(
        f"source as {form}, blocks of {block_mebibytes} MiB",
        lambda table: [*script, str(table), str(data.source), *flags],
        times_itself=True,
    )
