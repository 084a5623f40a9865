"""Replacing the chunks of 100 documents in a table with a BTREE on the document, beside sparse."""

import shutil
import statistics
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from . import data, merge, workloads
from .measure import Contender, Contest, RunError, measure

DOCUMENTS, CHUNKS = 100, 20
_WHEN = ["MATCHED THEN UPDATE SET *", "NOT MATCHED THEN INSERT *", "NOT MATCHED BY SOURCE THEN DELETE"]


def _rows(documents: np.ndarray, chunks: np.ndarray, rng: np.random.Generator) -> pa.Table:
    return workloads.make_rows("narrow", documents, rng).append_column("chunk", pa.array(chunks))


def _generate(folder: Path, rows: int, rng: np.random.Generator) -> None:
    parts = np.array_split(np.arange(rows), workloads.FRAGMENTS)
    batches = (batch for part in parts for batch in _rows(part // CHUNKS, part % CHUNKS, rng).to_batches())
    reader = pa.RecordBatchReader.from_batches(_rows(np.arange(1), np.arange(1), rng).schema, batches)
    table = lance.write_dataset(
        reader, folder / "target.lance", max_rows_per_file=len(parts[0]), enable_stable_row_ids=True
    )
    table.create_scalar_index("id", "BTREE")
    counts = rng.integers(CHUNKS // 2, CHUNKS * 3 // 2, DOCUMENTS)  # some shrink and some grow
    documents = np.repeat(rng.choice(rows // CHUNKS, DOCUMENTS, replace=False), counts)
    pq.write_table(_rows(documents, np.concatenate([np.arange(n) for n in counts]), rng), folder / "source.parquet")


def _contest(sparse: data.Data, seed: int, binary: Path) -> Contest:
    folder, rows = sparse.target.parent.with_name("chunks"), lance.dataset(sparse.target).count_rows()
    files = data.Data("chunks", sparse.workload, folder / "target.lance", folder / "source.parquet")
    if not files.source.exists():
        shutil.rmtree(folder, ignore_errors=True)
        _generate(folder, rows, np.random.default_rng(seed))
    source = pq.read_table(files.source)

    def check(path: Path) -> None:
        table, order = lance.dataset(path), [("id", "ascending"), ("chunk", "ascending")]
        replaced = table.to_table(filter=pc.field("id").isin(source["id"].unique()), use_scalar_index=False)
        if replaced.sort_by(order) != source.sort_by(order):
            raise RunError("the documents' chunks are not those of the source")
        if table.count_rows() != rows - DOCUMENTS * CHUNKS + source.num_rows:
            raise RunError(f"the table has {table.count_rows()} rows")

    flags = [str(files.source), "--on", "id,chunk", "--scope", "id", *(f"--when={clause}" for clause in _WHEN)]
    return Contest(files, Contender("graft", lambda table: [str(binary), "merge", str(table), *flags]), [], check)


def run(root: Path, scale: float, seed: int, binary: Path, runs: int) -> str:
    """Return a line with the medians."""
    sparse = data.prepare("sparse", root, scale, seed)
    contests = [_contest(sparse, seed, binary), merge.contest(sparse, binary)]
    samples = [[measure(contest, contest.graft).seconds for contest in contests] for _ in range(runs)]
    chunks, usual = map(statistics.median, zip(*samples, strict=True))
    return f"chunks: {chunks:.3f} s, which is {chunks / usual:.2f} times the {usual:.3f} s of sparse"
