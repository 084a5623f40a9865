"""Seeded text for the tests of indexes, and the files of those indexes."""

import random
from functools import cache
from itertools import accumulate
from pathlib import Path

import lance
import pyarrow as pa
from english_words import get_english_words_set
from lance.file import LanceFileReader

COMMON = ["the", "search", "of", "running", "Universities", "café", "not", "don't", "ﬁnal", "x" * 45, "東京", "42"]


@cache
def english_words() -> list[str]:
    """The words of Webster's Second International and of the GNU Collaborative International Dictionary."""
    return sorted(word for word in get_english_words_set(["web2", "gcide"]) if word and " " not in word)


def sentences(rng: random.Random, count: int) -> list[str | None]:
    """A few words are in most texts and most words in few. Some texts are NULL, empty or very long."""
    words = COMMON + english_words()[::150]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def sentence() -> str | None:
        length = rng.choices([None, 0, 1, 12, 40, 3000], [20, 20, 50, 700, 208, 2])[0]
        if length is None:
            return None
        return rng.choice([" ", ", ", "\n"]).join(rng.choices(words, cum_weights=weights, k=length))

    return [sentence() for _ in range(count)]


def segment_folders(path: Path, name: str) -> list[Path]:
    (index,) = [index for index in lance.dataset(path).describe_indices() if index.name == name]
    return [path / "_indices" / str(segment.uuid) for segment in index.segments]


def index_file(path: Path, name: str, pattern: str) -> pa.Table:
    """The rows of the one file that matches, in an index of one segment."""
    (folder,) = segment_folders(path, name)
    (file,) = folder.glob(pattern)
    return LanceFileReader(str(file)).read_all().to_table()


def index_versions(path: Path) -> dict[str, set[int]]:
    indexes = lance.dataset(path).describe_indices()
    return {index.name: {segment.index_version for segment in index.segments} for index in indexes}


def unindexed_rows(path: Path) -> dict[str, int]:
    table = lance.dataset(path)
    return {index.name: table.stats.index_stats(index.name)["num_unindexed_rows"] for index in table.describe_indices()}
