"""graft reads the records of a primary-key table as Paimon's Java library does."""

import random

import pyarrow as pa
import pytest

from warehouse import ordered

from .peer import DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE

COLUMNS = {"k": "BIGINT", "a": "BIGINT", "b": "STRING", "c": "BIGINT", "g": "BIGINT", "h": "STRING", "t": "BIGINT"}
SCHEMA = pa.schema(
    [*((name, pa.string() if kind == "STRING" else pa.int64()) for name, kind in COLUMNS.items()), ("_kind", pa.int8())]
)
ADDS = [INSERT, UPDATE_AFTER]
ALL = [*ADDS, *ADDS, UPDATE_BEFORE, DELETE]
PARTIAL = {"merge-engine": "partial-update"}
GROUPS = PARTIAL | {"fields.g.sequence-group": "a", "fields.h,t.sequence-group": "b"}
VECTORS = {"deletion-vectors.enabled": "true"}
ENGINES = {
    "deduplicate": ({}, ALL),
    "ignore-delete": ({"ignore-delete": "true"}, ALL),
    "sequence": ({"sequence.field": "t"}, ALL),
    "sequence-of-two": ({"sequence.field": "h,t"}, ALL),
    "sequence-descending": ({"sequence.field": "h,t", "sequence.field.sort-order": "descending"}, ALL),
    "vectors": (VECTORS, ALL),
    "vectors-merge-on-read": (VECTORS | {"deletion-vectors.merge-on-read": "true"}, ALL),
    "dynamic": ({"bucket": "-1", "dynamic-bucket.target-row-num": "10"}, ALL),
    "first-row": ({"merge-engine": "first-row"}, ADDS),
    "first-row-ignore-delete": ({"merge-engine": "first-row", "ignore-delete": "true"}, ALL),
    "partial": (PARTIAL, ADDS),
    "partial-vectors": (PARTIAL | VECTORS, ADDS),
    "partial-sequence": (PARTIAL | {"sequence.field": "t"}, ADDS),
    "partial-ignore-delete": (PARTIAL | {"ignore-delete": "true"}, ALL),
    "partial-remove": (PARTIAL | {"partial-update.remove-record-on-delete": "true"}, ALL),
    "partial-groups": (GROUPS, ALL),
    "partial-groups-remove": (GROUPS | {"partial-update.remove-record-on-sequence-group": "g"}, ALL),
}


def records(draw, kinds):
    def value(name):
        number = draw.choice([None, None, 0, 1, 2, 3])
        return "x" * number if number is not None and COLUMNS[name] == "STRING" else number

    keys = draw.sample(range(40), draw.choice([3, 25]))
    rows = [{name: value(name) for name in COLUMNS} | {"k": k, "_kind": draw.choice(kinds)} for k in keys]
    return pa.Table.from_pylist(rows, SCHEMA)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("engine", ENGINES)
def test_random_records(graft, java, table, engine, seed):
    options, kinds = ENGINES[engine]
    draw = random.Random(f"{engine}{seed}")
    java.create(table, COLUMNS, {"bucket": "2"} | options, primary_keys=["k"])
    versions = {}
    for step in range(8):
        # Without compaction the files pile up in level 0, where some kinds of table hide them.
        java.append(table, records(draw, kinds), options={"write-only": str(step % 4 > 0).lower()})
        versions[table.version] = rows = ordered(java.read(table))
        assert ordered(graft.scan(table)) == rows
        assert ordered(graft.scan(table, "--where", "a = 1")) == [row for row in rows if row["a"] == 1]
    graft.run("verify", table)
    counts = {entry["version"]: entry["num_rows"] for entry in graft.json("history", table)["versions"]}
    assert all(counts[version] == len(rows) for version, rows in versions.items())
    older, newer = ({row["k"]: row for row in rows} for rows in list(versions.values())[-3::2])
    diff = pa.ipc.open_stream(graft.run("diff", table, *list(versions)[-3::2], "--output", "arrow").stdout).read_all()
    assert sorted(diff["k"].to_pylist()) == sorted(
        k for k in older.keys() | newer.keys() if older.get(k) != newer.get(k)
    )


def test_postponed_rows_stay_hidden(graft, java, table):
    java.create(table, COLUMNS, {"bucket": "-2"}, primary_keys=["k"])
    java.append(table, records(random.Random(0), ADDS))
    assert table.version == 1
    assert graft.scan(table).num_rows == java.read(table).num_rows == 0
    graft.run("verify", table)


@pytest.mark.parametrize(
    "options",
    [{"merge-engine": "aggregation"}, GROUPS | {"fields.a.aggregate-function": "sum"}],
    ids=["engine", "column"],
)
def test_aggregation_is_refused(graft, java, table, options):
    java.create(table, COLUMNS, options, primary_keys=["k"])
    assert "aggregat" in graft.fails("scan", table)
