"""Finds out what a release gets wrong on a table."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from .release import NEAREST, Index, Release
from .rows import SCHEMA, WORDS, Row, filters, row, rows

TURNS = ["at once", "after its append", "after its merge", "after its optimize"]
WRITE = "the write"


@dataclass
class Fault:
    """A wrong answer or a failure of the release, in one of the TURNS after a step of a story."""

    step: int
    turn: int
    question: str
    message: str

    def explains(self, step: int, turn: int, question: str) -> bool:
        """Whether the release was already at fault in this matter, no later in the story and in no later turn."""
        return self.question in (question, WRITE) and self.step <= step and self.turn <= turn

    def __str__(self) -> str:
        return f"step {self.step}, {TURNS[self.turn]}, {self.question}: {self.message}"


@dataclass
class Table:
    """A table, and what it should hold."""

    path: Path
    rows: dict[int, Row] = field(default_factory=dict)
    indexes: set[Index] = field(default_factory=set)
    # Those of every edition that the table has had. A stale index would still find past ones.
    words: set[str] = field(default_factory=set)

    def copy(self, folder: Path) -> "Table":
        shutil.rmtree(folder, ignore_errors=True)
        path = shutil.copytree(self.path, folder / self.path.name)
        return Table(path, dict(self.rows), set(self.indexes), set(self.words))

    def expect(self, keys: Iterable[int], edition: int, columns: Iterable[str] = SCHEMA.names) -> pa.Table:
        """Return a source, and note the result of its upsert."""
        source = rows(keys, edition, columns)
        self.words.add(WORDS[edition])
        for new in source.to_pylist():
            self.rows[new["k"]] = self.rows.get(new["k"], {}) | new
        return source


def examine(release: Release, table: Table, step: int, faults: list[Fault]) -> None:
    """Have the release query the table, and again after each of an append, a merge and an optimize.

    What goes wrong is added to the faults. What has gone wrong is not tried again, since older releases can hang then.
    """
    last = len(WORDS) - 1
    writes: list[Callable[[], None]] = [
        lambda: None,
        lambda: release.append(table.path, table.expect(range(5000, 5010), last)),
        lambda: release.upsert(table.path, table.expect([6, 300, 1001, 5005, 5020], last)),
        lambda: release.optimize(table.path),
    ]
    for turn, write in enumerate(writes):
        for question, action in [(WRITE, write), *_questions(release, table)]:
            if any(fault.explains(step, turn, question) for fault in faults):
                continue
            failure = attempt(action)
            if failure:
                faults.append(Fault(step, turn, question, failure))


def attempt(action: Callable[[], object]) -> str | None:
    """Return how an action fails. A panic of Lance's is no Exception."""
    try:
        action()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return f"{type(error).__name__}: {error}".splitlines()[0][:200]
    return None


def _questions(release: Release, table: Table) -> Iterator[tuple[str, Callable[[], None]]]:
    yield "scan", partial(_check_scan, release, table)
    yield "list of indexes", partial(_check_indexes, release, table)
    for index in table.indexes:
        if index.is_vector:
            yield "vector search", partial(_check_vectors, release, table)
        elif index.type == "INVERTED":
            yield "text search", partial(_check_words, release, table)
        else:
            yield f"filter on {index.column}", partial(_check_filters, release, table, index.column)


def _check_scan(release: Release, table: Table) -> None:
    found = release.scan(table.path).select(SCHEMA.names).sort_by("k")
    _check_keys("the scan", found, list(table.rows))
    wanted = pa.Table.from_pylist([table.rows[key] for key in sorted(table.rows)], SCHEMA)
    wrong = [name for name in SCHEMA.names if not found[name].equals(wanted[name])]
    assert not wrong, f"the columns {wrong} have wrong values"


def _check_indexes(release: Release, table: Table) -> None:
    found = release.indexed_columns(table.path)
    assert found == {index.column for index in table.indexes}, f"the indexes are on {found}"


def _check_filters(release: Release, table: Table, column: str) -> None:
    opened = release.open(table.path)
    for condition in filters(column, sorted(table.words)):
        wanted = [key for key, values in table.rows.items() if condition.test(values)]
        _check_keys(condition.sql, release.filter(opened, condition.sql), wanted)


def _check_words(release: Release, table: Table) -> None:
    opened = release.open(table.path)
    for word in sorted(table.words):
        wanted = [key for key, values in table.rows.items() if word in values["text"]]
        _check_keys(word, release.search_text(opened, word), wanted)


def _check_vectors(release: Release, table: Table) -> None:
    """Search near the first and the present vectors of rows that the tests change."""
    opened = release.open(table.path)
    keys = np.array(list(table.rows))
    vectors = np.array([values["vector"] for values in table.rows.values()])
    for key in (6, 510):
        for near in (row(key, 0), table.rows.get(key, row(key, 1))):
            nearest = keys[np.argsort(((vectors - near["vector"]) ** 2).sum(axis=1))[:NEAREST]]
            _check_keys(f"near {near['note']}", release.search_vector(opened, near["vector"]), nearest.tolist())


def _check_keys(query: str, result: pa.Table, wanted: Iterable[int]) -> None:
    found = Counter(result["k"].to_pylist())
    expected = Counter(wanted)
    extra = sorted((found - expected).elements())
    missing = sorted((expected - found).elements())
    assert found == expected, f"{query} has {len(extra)} extra {extra[:3]} and lacks {len(missing)} {missing[:3]}"
