"""Random MERGE statements leave the rows that DuckDB's MERGE INTO leaves, and report the same counts."""

import os
import random
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

import duckdb
import lance
import pyarrow as pa
import pytest

from command import Exit
from expressions import TEXTS, Generator

SEEDS = range(int(os.environ.get("GRAFT_SEEDS", "100")))
POINT = pa.struct([("x", pa.int64()), ("y", pa.string())])

# Each column's type, kind of expression and values. The key is among k, j and p.x.
COLUMNS = {
    "k": (pa.int64(), "int", range(30)),
    "j": (pa.string(), "text", ["a", "b", ""]),
    "n": (pa.int64(), "int", range(-3, 10)),
    "x": (pa.float64(), "float", [0.0, 0.5, -1.5, 2.25, 100.0, float("nan")]),
    "price": (pa.decimal128(18, 2), "decimal", [Decimal(v) for v in ("0", "1.5", "-2.5", "10.01")]),
    "v": (pa.string(), "text", TEXTS),
    "flag": (pa.bool_(), "bool", [True, False]),
    "day": (pa.date32(), "date", [date(1970, 1, 1), date(2024, 2, 29), date(2025, 1, 31)]),
    "ts": (pa.timestamp("us"), "timestamp", [datetime(2024, 2, 29), datetime(2025, 1, 31, 1, 2, 3, 400)]),
    "l": (pa.list_(pa.int64()), "list", [[], [1], [1, 2], [1, None]]),
    "p": (POINT, "struct", [{"x": x, "y": y} for x in (None, *range(6)) for y in (None, "a")]),
}
MATCHED, NOT_MATCHED, BY_SOURCE = "MATCHED", "NOT MATCHED", "NOT MATCHED BY SOURCE"
SIDES = {MATCHED: "ts", NOT_MATCHED: "s", BY_SOURCE: "t"}


def random_rows(rng, count, unique):
    def value(values):
        return None if rng.random() < 0.1 else rng.choice(values)

    columns = {name: [value(values) for _ in range(count)] for name, (_, _, values) in COLUMNS.items()}
    if unique:
        columns["k"] = rng.sample([None, *range(max(count, 40))], count)
    return pa.table(columns, pa.schema([(name, kind) for name, (kind, _, _) in COLUMNS.items()]))


def generator(rng, sides):
    columns = {}
    for name, (_, kind, _) in [*COLUMNS.items(), ("p.x", (None, "int", None)), ("p.y", (None, "text", None))]:
        columns.setdefault(kind, []).extend(f"{side}.{name}" for side in sides)
    return Generator(rng, columns)


def random_value(rng, sides, name):
    kind = COLUMNS[name][1]
    text = generator(rng, sides).expression(kind, rng.randint(0, 2))
    return "NULL" if rng.random() < 0.05 else f"round({text}, 2)" if kind == "decimal" else text


@dataclass
class Clause:
    kind: str
    condition: str | None
    action: str
    duckdb_action: str

    def text(self, action):
        return f"WHEN {self.kind}{f' AND {self.condition}' if self.condition else ''} THEN {action}"


def random_action(rng, kind):
    """Return the action as graft and as DuckDB are given it. DuckDB cannot assign to a struct's child."""
    sides, roll = SIDES[kind], rng.random()
    values = {name: random_value(rng, sides, name) for name in rng.sample(list(COLUMNS), rng.randint(1, 4))}
    if roll < 0.1:
        action = "DO NOTHING"
    elif roll < 0.12:
        action = "ERROR 'stop here'"
    elif kind == NOT_MATCHED and roll < 0.5:
        action = "INSERT *"
    elif kind == NOT_MATCHED and roll < 0.6:
        action = f"INSERT VALUES ({', '.join(values.get(name, f's.{name}') for name in COLUMNS)})"
    elif kind == NOT_MATCHED:
        action = f"INSERT ({', '.join(values)}) VALUES ({', '.join(values.values())})"
    elif roll < 0.3:
        action = "DELETE"
    elif kind == MATCHED and roll < 0.45:
        action = "UPDATE SET *"
    else:
        action = "UPDATE SET " + ", ".join(f"{name} = {value}" for name, value in values.items())
        if "p" not in values and rng.random() < 0.4:
            x = random_value(rng, sides, "n")
            return f"{action}, p.x = {x}", f"{action}, p = {{'x': {x}, 'y': t.p.y}}"
    return action, action


def random_clauses(rng):
    clauses, open_kinds = [], [MATCHED, MATCHED, NOT_MATCHED, BY_SOURCE]
    while open_kinds and (not clauses or rng.random() < 0.8):
        kind, condition = rng.choice(open_kinds), None
        if rng.random() < 0.6:
            condition = generator(rng, SIDES[kind]).expression("bool", rng.randint(1, 2))
        else:
            open_kinds = [other for other in open_kinds if other != kind]
        clauses.append(Clause(kind, condition, *random_action(rng, kind)))
    return clauses


def random_on(rng):
    keys = rng.choice([["k"], ["k"], ["k"], ["k", "j"], ["j", "k"], ["k", "flag"], ["p.x", "k"], ["p.x", "j"]])
    terms = []
    for key in keys:
        left, right = rng.sample([f"t.{key}", f"s.{key}" + (" + 1" if key == "k" and rng.random() < 0.2 else "")], 2)
        terms.append(f"({left} {rng.choice(['=', '=', 'IS NOT DISTINCT FROM'])} {right})")
    if rng.random() < 0.4:
        terms.append(generator(rng, rng.choice(["t", "s", "ts"])).expression("bool", 1))
    rng.shuffle(terms)
    return " AND ".join(terms)


def contents(rows):
    return Counter(repr(row).replace("-0.0", "0.0") for row in rows.to_pylist())


@dataclass
class Outcome:
    rows: Counter
    counts: dict | None  # None if the merge must fail


def by_duckdb(old, source, on, clauses):
    db = duckdb.connect(config={"threads": 1})
    db.register("old_rows", old)
    db.register("source_rows", source)
    db.execute("CREATE TABLE target AS FROM old_rows; CREATE TABLE source AS FROM source_rows")

    # The pairs tell what DuckDB's own counts do not: the rows matched, and any that two source rows would change.
    acts = " ".join(
        f"WHEN {clause.condition or 'true'} THEN {clause.action != 'DO NOTHING'}"
        for clause in clauses
        if clause.kind == MATCHED
    )
    changes = db.execute(
        f"SELECT count(*) FILTER (CASE {acts} WHEN true THEN false END) FROM target t JOIN source s ON {on}"
        " GROUP BY t.rowid"
    ).fetchall()
    if any(count > 1 for (count,) in changes):
        return Outcome(contents(old), None)

    whens = " ".join(clause.text(clause.duckdb_action) for clause in clauses)
    try:
        done = db.execute(f"MERGE INTO target t USING source s ON {on} {whens} RETURNING merge_action").fetchall()
    except duckdb.ConstraintException as error:
        assert "stop here" in str(error)
        return Outcome(contents(old), None)
    actions = Counter(action for (action,) in done)
    counts = {
        "num_matched": len(changes),
        "num_unchanged": changes.count((0,)),
        "num_updated": actions["UPDATE"],
        "num_deleted": actions["DELETE"],
        "num_inserted": actions["INSERT"],
        "committed": bool(done),
    }
    return Outcome(contents(db.sql("FROM target").to_arrow_table()), counts)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_merges(graft, path, mode, seed):
    """Each table takes two merges, so that the second reads what the first wrote."""
    rng = random.Random(seed)
    first = random_rows(rng, rng.choice([0, 5, 40, 40, 100]), unique=rng.random() < 0.5)
    table = lance.write_dataset(
        first, path, max_rows_per_file=rng.choice([7, 25, 1000]), enable_stable_row_ids=rng.random() < 0.5
    )
    if rng.random() < 0.6:
        table.delete(rng.choice(["n < 0", "k % 3 = 0", "k > 10"]))

    for _ in range(2):
        before = lance.dataset(path)
        source = random_rows(rng, rng.choice([1, 10, 30]), unique=rng.random() < 0.7)
        on, clauses = random_on(rng), random_clauses(rng)
        expected = by_duckdb(before.to_table(), source, on, clauses)

        file = graft.parquet(source, row_group_size=8) if rng.random() < 0.5 else graft.arrow(source)
        whens = " ".join(clause.text(clause.action) for clause in clauses)
        statement = f"MERGE INTO '{path}' t USING '{file}' s ON {on} {whens}"
        code = Exit.DONE if expected.counts else Exit.BAD_INPUT
        result = graft.json("sql", statement, "--write-mode", mode, code=code)

        counts = expected.counts or {"committed": False}
        assert {name: result[name] for name in counts} == counts, statement
        after = lance.dataset(path)
        after.validate()
        assert after.version == before.version + counts["committed"]
        assert contents(after.to_table()) == expected.rows, statement
