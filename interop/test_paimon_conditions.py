"""A condition of lakegraft.paimon selects the rows that it selects in pypaimon, or is refused.

CONDITIONS in the environment sets the number of random conditions of each seed.
"""

import importlib
import os
import random
from collections import defaultdict

import pyarrow as pa
import pytest
from pypaimon.ray.merge_condition import filter_batch

from conditions import ROWS, USUAL, generate


def theirs(condition):
    """Return the keys that pypaimon selects, or None if it fails."""
    rows = ROWS.rename_columns([f"s.{name}" for name in ROWS.column_names])
    try:
        return sorted(filter_batch(rows, condition)["s.k"].to_pylist())
    except Exception:  # DataFusion raises the base class
        return None


@pytest.fixture
def ours(lakegraft, graft, path):
    """A function from conditions to the keys that each selects. Those that graft refuses are left out."""
    clauses = importlib.import_module("lakegraft._clauses")
    source = graft.arrow(ROWS)
    graft.run("create", path, pa.table({"k": [-1], "key": [-1], "number": [-1]}))

    def select(conditions):
        taken = []
        for number, condition in enumerate(conditions):
            insert = clauses.WhenNotMatched({"k": -1, "key": "s.k", "number": number}, condition)
            when = clauses.clauses([], [insert], {"k": "k"}, ["k"], itself=False)
            try:
                lakegraft.merge(path, source, on="k", when=when)
                taken.append(number)
            except lakegraft.InputError:
                pass
        keys = defaultdict(list)
        for row in graft.scan(path).to_pylist():
            keys[row["number"]].append(row["key"])
        return {conditions[number]: sorted(keys[number]) for number in taken}

    return select


def test_usual_conditions(ours):
    assert ours(USUAL) == {condition: theirs(condition) for condition in USUAL}


@pytest.mark.parametrize("seed", range(4))
def test_random_conditions(ours, seed):
    rng = random.Random(seed)
    conditions = [generate(rng, "bool", rng.randint(1, 4)) for _ in range(int(os.environ.get("CONDITIONS", 120)))]
    wanted = {condition: keys for condition in conditions if (keys := theirs(condition)) is not None}
    got = ours(list(wanted))
    assert [condition for condition in got if got[condition] != wanted[condition]] == []
    assert len(got) > len(conditions) / 3


def test_expr_is_grafts_sql(lakegraft, ours):
    expr = importlib.import_module("lakegraft.paimon").expr
    got = ours([half := expr("s.k = 0 AND 7 / 2 = 3.5"), refused := "s.m / 3 > 1", taken := expr(refused)])
    assert got[half] == [0] and got[taken] and refused not in got
