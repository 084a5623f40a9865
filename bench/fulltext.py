"""The contests of a full-text index: 100,000 documents of 100 words join an index of 200,000."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
from english_words import get_english_words_set
from lance.query import MatchQuery

from . import data
from .measure import Contender, Contest, RunError
from .workloads import WORKLOADS

INDEXED, ADDED, WORDS = 200_000, 100_000, 100
VOCABULARY = 100_000
# The commonest words of English, so that the text has its share of stop words.
COMMONEST = (
    "the of and to a in is that for it as was with be by on not he this are or his from at which but have an had they"
)

# For each job: whether the index has positions, and graft's flags.
JOBS = {
    "fulltext": (False, []),
    "fulltext-append": (False, ["--mode", "append"]),
    "fulltext-positions": (True, []),
    "fulltext-bounded": (False, ["--memory", "128MiB"]),
}
# Lance may add a segment even where graft merges all into one, since its searches are right either way.
PEER_JOBS = ["optimize", "optimize-append"]


def vocabulary(rng: np.random.Generator) -> list[str]:
    """Words from the commonest to the rarest. Short ones tend to be common."""
    words = rng.choice(sorted(get_english_words_set(["gcide"], lower=True, alpha=True)), VOCABULARY, replace=False)
    order = np.argsort(np.char.str_len(words) + rng.normal(0, 3, len(words)))
    return [*COMMONEST.split(), *words[order].tolist()]


def documents(words: list[str], first: int, count: int, rng: np.random.Generator) -> pa.Table:
    """Draw each word by Zipf's law."""
    weights = 1 / np.arange(1, len(words) + 1)
    drawn = rng.choice(len(words), (count, WORDS), p=weights / weights.sum())
    texts = [" ".join([words[i] for i in row]).capitalize() + "." for row in drawn.tolist()]
    return pa.table({"id": np.arange(first, first + count), "text": texts})


def _prepare(root: Path, scale: float, seed: int, positions: bool) -> Path:
    folder = (root if (scale, seed) == (1, 0) else root / f"scale-{scale:g}-seed-{seed}") / f"fulltext-{int(positions)}"
    if not folder.exists():
        partial, rng = folder.with_suffix(".partial"), np.random.default_rng(seed)
        shutil.rmtree(partial, ignore_errors=True)
        words, indexed = vocabulary(rng), int(INDEXED * scale)
        table = lance.write_dataset(documents(words, 0, indexed, rng), partial / "target.lance")
        table.create_scalar_index("text", "INVERTED", with_position=positions)
        table.insert(documents(words, indexed, int(ADDED * scale), rng))
        fresh = lance.write_dataset(table.to_table(), partial / "fresh.lance")
        fresh.create_scalar_index("text", "INVERTED", with_position=positions)
        partial.rename(folder)
    return folder


def contest(name: str, root: Path, scale: float, seed: int, binary: Path) -> Contest:
    positions, flags = JOBS[name]
    folder = _prepare(root, scale, seed, positions)
    target = folder / "target.lance"
    queries = [MatchQuery(word, "text") for word in vocabulary(np.random.default_rng(seed))[40::5000]]

    def search(path: Path) -> list[dict[int, float]]:
        table = lance.dataset(path)
        hits = [table.to_table(columns=["id", "_score"], full_text_query=query).to_pydict() for query in queries]
        return [dict(zip(each["id"], each["_score"], strict=True)) for each in hits]

    want = search(folder / "fresh.lance")

    def check(path: Path) -> None:
        if lance.dataset(path).stats.index_stats("text_idx")["num_unindexed_rows"]:
            raise RunError("rows are missing from the index")
        for got, fresh in zip(search(path), want, strict=True):
            if got.keys() != fresh.keys() or not np.allclose([got[key] for key in fresh], list(fresh.values()), 1e-4):
                raise RunError("a search gives other rows or scores than a fresh index does")

    script = [sys.executable, "-I", str(Path(__file__).with_name("lance_upkeep.py"))]

    def peer(job: str) -> Contender:
        return Contender(job, lambda table: [*script, job, str(table)], times_itself=True)

    graft = Contender("graft", lambda table: [str(binary), "index", "optimize", str(table), *flags])
    inputs = data.Data(name, replace(WORKLOADS["bulk"], rows=INDEXED), target, source=target)
    return Contest(inputs, graft, [peer(job) for job in PEER_JOBS], check)
