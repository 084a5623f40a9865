"""Blob columns: an upsert of 10,000 blobs of 200 kB, and one blob of 1 GiB under a small --memory."""

import json
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .data import Data
from .extremes import ALLOWANCE
from .measure import Contender, Contest, RunError, launch
from .workloads import Workload

NAME, LARGE = "blobs", "large-blob"

ROWS, BLOB_BYTES, GROUP_ROWS = 10_000, 200_000, 500
SCHEMA = pa.schema([("id", pa.int64()), ("caption", pa.string()), lance.blob_field("image")])
LARGE_BYTES, LARGE_MEBIBYTES = 1 << 30, 256

Digests = dict[str, list[object]]  # the caption and the checksum of the blob, by id


def _groups(ids: np.ndarray, label: str, rng: np.random.Generator, want: Digests) -> Iterator[pa.RecordBatch]:
    """Yield rows whose blobs cannot be compressed, like images, and note them in want."""
    for start in range(0, len(ids), GROUP_ROWS):
        part = ids[start : start + GROUP_ROWS]
        captions, images = [f"{label} {i}" for i in part], [rng.bytes(BLOB_BYTES) for _ in part]
        want.update({str(i): [text, zlib.crc32(image)] for i, text, image in zip(part, captions, images, strict=True)})
        yield pa.record_batch([part, captions, lance.blob_array(images)], schema=SCHEMA)


def _generate(folder: Path, scale: float, seed: int) -> None:
    """The source has the table's even ids and as many new ones, in random order."""
    rng, rows = np.random.default_rng(seed), int(ROWS * scale)
    want: Digests = {}
    old = pa.RecordBatchReader.from_batches(SCHEMA, _groups(np.arange(rows), "old", rng, want))
    lance.write_dataset(old, folder / "target.lance")
    with pq.ParquetWriter(folder / "source.parquet", SCHEMA) as writer:
        for group in _groups(rng.permutation(np.arange(0, 2 * rows, 2)), "new", rng, want):
            writer.write_batch(group)
    (folder / "digests.json").write_text(json.dumps(want))


def contest(root: Path, scale: float, seed: int, binary: Path) -> Contest:
    folder = root / f"{NAME}-scale-{scale:g}-seed-{seed}"
    if not (folder / "digests.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        _generate(folder, scale, seed)
    want = json.loads((folder / "digests.json").read_text())
    data = Data(NAME, Workload(NAME, 0, 0, 0), folder / "target.lance", folder / "source.parquet")

    def check(table: Path) -> None:
        batches = lance.dataset(table).scanner(batch_size=64, blob_handling="all_binary").to_batches()
        rows = (row for batch in batches for row in batch.to_pylist())
        got = [(str(row["id"]), [row["caption"], zlib.crc32(row["image"])]) for row in rows]
        if len(got) != len(want) or dict(got) != want:
            raise RunError(f"the table has {len(got)} rows, of which not all are among the {len(want)} expected")

    graft = Contender("graft", lambda table: [str(binary), "merge", str(table), str(data.source), "--on", "id"])
    # pyarrow's own batches are whole row groups here, so smaller ones are tried too.
    forms = [("reader", 32), ("reader", 128), ("reader", None), ("dataset", 32), ("dataset", None), ("table", None)]
    return Contest(data, graft, [_lance(data, *form) for form in forms], check)


def _lance(data: Data, form: str, batch_rows: int | None) -> Contender:
    script = [sys.executable, "-I", str(Path(__file__).with_name("lance_merge.py"))]
    flags = ["--source-as", form, "--use-index", "no", "--write-mode", "auto", "--insert"]
    flags += ["--batch-rows", str(batch_rows)] if batch_rows else []
    return Contender(
        f"source as {form}" + (f", batches of {batch_rows} rows" if batch_rows else ""),
        lambda table: [*script, str(table), str(data.source), *flags],
        times_itself=True,
    )


def _checksum(table: Path) -> int:
    """Return that of the blob with the id 1."""
    dataset, checksum = lance.dataset(table), 0
    (blob,) = dataset.take_blobs("image", indices=[dataset.to_table(columns=["id"])["id"].to_pylist().index(1)])
    assert blob is not None
    while chunk := blob.read(16 << 20):
        checksum = zlib.crc32(chunk, checksum)
    return checksum


def run_large(root: Path, scale: float, seed: int, binary: Path) -> str:
    """Take one large blob through each way in which it is copied, and return a Markdown table."""
    lines = ["| Command | `--memory` | Seconds | Peak MiB |", "| --- | --- | ---: | ---: |"]
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root, prefix="run-") as name:
        folder, rng, want = Path(name).resolve(), np.random.default_rng(seed), 0
        first, second, video = folder / "first.lance", folder / "second.lance", folder / "video"
        with video.open("wb") as file:
            for _ in range(64):
                chunk = rng.bytes(int(LARGE_BYTES * scale) // 64)
                want = zlib.crc32(chunk, want)
                file.write(chunk)
        for table in (first, second):
            lance.write_dataset(pa.table([[0, 1], ["a", "b"], lance.blob_array([b"a", b"b"])], schema=SCHEMA), table)
        pq.write_table(pa.table({"id": [1], "image": lance.blob_array([str(video)])}), folder / "uri.parquet")
        pq.write_table(pa.table({"id": [1], "caption": ["moved"]}), folder / "caption.parquet")
        steps: dict[str, tuple[Path, list[object]]] = {
            "merge, from a URI": (first, ["merge", folder / "uri.parquet", "--on", "id", "--ingest-blobs", folder]),
            "merge, from a blob table": (second, ["merge", first, "--on", "id"]),
            "merge, moving the row": (first, ["merge", folder / "caption.parquet", "--on", "id", "--write-mode=rows"]),
            "compact": (first, ["compact"]),
        }
        for step, (table, (command, *rest)) in steps.items():
            words = [str(word) for word in (binary, command, table, *rest, "--memory", f"{LARGE_MEBIBYTES}MiB")]
            before = len(list(table.rglob("*.blob")))
            seconds, peak = launch(Contender("graft", lambda _, words=words: words), table)  # type: ignore[misc]
            if _checksum(table) != want or len(list(table.rglob("*.blob"))) != before + 1:
                raise RunError(f"{step} did not copy the blob")
            if peak > ALLOWANCE * LARGE_MEBIBYTES * 2**20:
                raise RunError(f"{step} peaked at {peak / 2**20:.0f} MiB")
            lines.append(f"| {step} | {LARGE_MEBIBYTES}MiB | {seconds:.1f} | {peak / 2**20:.0f} |")
    return "\n".join(lines)
