"""The rows of the tables that releases and graft share, and the questions that a release must answer about them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

Row = dict[str, Any]

DIMENSION = 16
SCHEMA = pa.schema(
    {
        "k": pa.int64(),
        "number": pa.int64(),
        "tag": pa.string(),
        "labels": pa.list_(pa.string()),
        "text": pa.string(),
        "vector": pa.list_(pa.float32(), DIMENSION),
        "note": pa.string(),
        "payload": pa.binary(),
    }
)
# A row has other values in each edition, and so tells which write it came from.
WORDS = ["amber", "birch", "cedar", "delta", "ember"]


@cache
def row(key: int, edition: int) -> Row:
    random = np.random.default_rng([key, edition])
    word = WORDS[edition]
    return {
        "k": key,
        "number": 10_000 * edition + key,
        "tag": word,
        "labels": [word, "any"],
        "text": f"{word} text",
        "vector": random.random(DIMENSION, np.float32).tolist(),
        "note": f"{word} {key}",
        # Wide enough that replacing any other column is cheaper than moving rows.
        "payload": random.bytes(1000),
    }


def rows(keys: Iterable[int], edition: int, columns: Iterable[str] = SCHEMA.names) -> pa.Table:
    return pa.Table.from_pylist([row(key, edition) for key in keys], SCHEMA).select(list(columns))


@dataclass
class Filter:
    sql: str
    test: Callable[[Row], bool]


def filters(column: str, words: Iterable[str]) -> list[Filter]:
    """Conditions that an index of the column serves. They ask for the values of the editions with these words."""
    if column == "k":
        return [Filter("k IN (5, 6, 7, 510, 1001)", lambda row: row["k"] in (5, 6, 7, 510, 1001))]
    return [condition for word in words for condition in _edition_filters(column, word)]


def _edition_filters(column: str, word: str) -> list[Filter]:
    low = 10_000 * WORDS.index(word)
    return {
        "number": [
            Filter(f"number = {low + 6}", lambda row: row["number"] == low + 6),
            Filter(f"number >= {low} AND number < {low + 600}", lambda row: low <= row["number"] < low + 600),
        ],
        "tag": [Filter(f"tag = '{word}'", lambda row: row["tag"] == word)],
        "labels": [Filter(f"array_has_any(labels, ['{word}'])", lambda row: word in row["labels"])],
        "text": [Filter(f"contains(text, '{word}')", lambda row: word in row["text"])],
    }[column]
