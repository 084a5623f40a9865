"""Seeded random histories in which graft and Paimon's Java library take turns, each step checked against a model.

HISTORY_SEEDS sets how many there are of each kind of table.
"""

import os
import random
from dataclasses import dataclass, field

import pyarrow as pa
import pytest

from warehouse import ordered

from .peer import DEFAULTS, DELETE, with_kind

SEEDS = range(int(os.environ.get("HISTORY_SEEDS", "2")))
KEYS, STEPS = 120, 20
# The column s grows with each write, so it can be a sequence field.
SCHEMA = pa.schema([("k", pa.int64()), ("p", pa.string()), ("v", pa.string()), ("w", pa.int64()), ("s", pa.int64())])

VECTORS = {"deletion-vectors.enabled": "true"}
TRACKED = {"row-tracking.enabled": "true"}
BUCKETS = {"bucket": "3", "bucket-key": "k"}
FIXED = {"bucket": "2"}
DYNAMIC = {"dynamic-bucket.target-row-num": "25"}
SEQUENCED = {"sequence.field": "s"}


@dataclass
class Kind:
    options: dict[str, str] = field(default_factory=dict)
    keyed: bool = False

    def has(self, options):
        return options.items() <= self.options.items()


KINDS = {
    "evolution": Kind(DEFAULTS),
    "append": Kind(),
    "append-vectors": Kind(VECTORS),
    "append-tracked": Kind(TRACKED),
    "append-tracked-vectors": Kind(TRACKED | VECTORS),
    "append-buckets": Kind(BUCKETS),
    "append-buckets-vectors": Kind(BUCKETS | VECTORS),
    "keyed": Kind(FIXED, keyed=True),
    "keyed-dynamic": Kind(DYNAMIC, keyed=True),
    "keyed-vectors": Kind(FIXED | VECTORS, keyed=True),
    "keyed-dynamic-vectors": Kind(DYNAMIC | VECTORS, keyed=True),
    "keyed-sequenced": Kind(FIXED | SEQUENCED, keyed=True),
    "keyed-sequenced-vectors": Kind(DYNAMIC | SEQUENCED | VECTORS, keyed=True),
    "keyed-input": Kind(DYNAMIC | {"changelog-producer": "input"}, keyed=True),
    "keyed-lookup": Kind(FIXED | {"changelog-producer": "lookup"}, keyed=True),
    "keyed-lookup-vectors": Kind(FIXED | VECTORS | {"changelog-producer": "lookup"}, keyed=True),
}


class History:
    """A table, and the rows that it should have. Each method in STEP_WEIGHTS is a step."""

    def __init__(self, graft, java, table, kind, seed):
        self.graft, self.java, self.table, self.kind = graft, java, table, kind
        self.random = random.Random(f"{kind} {seed}")
        self.partitioned = seed % 2 == 1
        self.model, self.past, self.writes = {}, {}, 0
        partition_keys = ["p"] if self.partitioned else []
        options = kind.options | {"manifest.merge-min-count": self.random.choice(["3", "30"])}
        java.create(table, SCHEMA, options, partition_keys, [*partition_keys, "k"] if kind.keyed else [])
        self.java_write(range(0, KEYS, 2))

    def some(self, keys):
        keys = sorted(keys)
        return self.random.sample(keys, min(len(keys), self.random.choice([1, 5, 30])))

    def unused_keys(self):
        return self.some(set(range(2 * KEYS)) - set(self.model))

    def new_rows(self, keys):
        """Return a row for each key, in the partition of the key's present row."""
        self.writes += 1
        return [
            {
                "k": k,
                "p": self.model[k]["p"] if k in self.model else self.random.choice("abc"),
                "v": self.random.choice([None, "", f"v{self.writes}"]),
                "w": self.random.choice([None, *range(8)]),
                "s": self.writes,
            }
            for k in keys
        ]

    def store(self, rows):
        """Put whole rows or some of their columns in the model, and return them as a source."""
        for row in rows:
            self.model[row["k"]] = self.model.get(row["k"], dict.fromkeys(SCHEMA.names)) | row
        names = rows[0] if rows else SCHEMA.names
        return pa.Table.from_pylist(rows, pa.schema(map(SCHEMA.field, names)))

    def forget(self, keys):
        for k in keys:
            del self.model[k]

    def merge(self, source, *when, on="k", updated=0, inserted=0, deleted=0):
        counts = self.graft.merge(self.table, source, "--allow-empty-source", on=on, when=when)
        assert [counts[f"num_{word}"] for word in ("updated", "inserted", "deleted")] == [updated, inserted, deleted]

    def java_write(self, keys=None):
        keys = keys or (self.some(range(KEYS)) if self.kind.keyed else self.unused_keys())
        self.java.append(self.table, self.store(self.new_rows(keys)))

    def java_write_too_late(self):
        """Write rows that lose by their sequence field."""
        if self.kind.has(SEQUENCED):
            rows = [row | {"s": 0} for row in self.new_rows(self.some(self.model))]
            self.java.append(self.table, pa.Table.from_pylist(rows, SCHEMA))

    def java_delete(self):
        keys = self.some(self.model)
        if self.kind.keyed:
            self.java.append(self.table, with_kind(pa.Table.from_pylist(self.new_rows(keys), SCHEMA), DELETE))
        elif self.kind.has(VECTORS) and not self.kind.has(DEFAULTS):
            self.java.run("delete-by-vectors", self.table, keys)
        else:
            return
        self.forget(keys)

    def java_compact(self):
        self.java.run("compact", self.table)

    def java_expire(self):
        self.java.run("expire", self.table, self.random.choice([1, 3]))
        self.java.run("remove-orphans", self.table)
        self.past.clear()

    def java_overwrite(self):
        """Replace the table or, if it has partitions, those that the new rows are in."""
        rows = self.new_rows(self.unused_keys())
        partitions = {row["p"] for row in rows}
        self.forget([k for k, row in self.model.items() if row["p"] in partitions or not self.partitioned])
        self.java.run("overwrite", self.table, self.java.put(self.store(rows)))

    def python_write(self):
        if not self.kind.keyed:  # where Java's writer would compact, pypaimon's rows can stay hidden
            self.table.append(self.store(self.new_rows(self.unused_keys())))

    def graft_upsert(self):
        rows = self.new_rows(self.some(range(KEYS)))
        if self.random.random() < 0.5:
            rows = [{name: row[name] for name in ("k", "p", "w", "s")} for row in rows]
        updated = sum(row["k"] in self.model for row in rows)
        self.merge(self.store(rows), updated=updated, inserted=len(rows) - updated)

    def graft_append(self):
        self.graft.run("append", self.table, self.store(self.new_rows(self.unused_keys())))

    def graft_delete(self):
        keys = self.some(self.model)
        self.merge(pa.table({"k": pa.array(keys, pa.int64())}), "MATCHED THEN DELETE", deleted=len(keys))
        self.forget(keys)

    def graft_update_by_another_column(self):
        """Add to w where it has one value, and delete by source the rows that have the next."""
        w = self.random.randrange(8)
        updated, deleted = ([k for k, row in self.model.items() if row["w"] == value] for value in (w, w + 1))
        when = "MATCHED THEN UPDATE SET w = t.w + 3", f"NOT MATCHED BY SOURCE AND t.w = {w + 1} THEN DELETE"
        self.merge(pa.table({"w": [w]}), *when, on="w", updated=len(updated), deleted=len(deleted))
        self.store([{"k": k, "w": w + 3} for k in updated])
        self.forget(deleted)

    def graft_change_partitions(self):
        rows = [
            {"k": r["k"], "p": self.random.choice("abd"), "s": r["s"]} for r in self.new_rows(self.some(self.model))
        ]
        self.merge(self.store(rows), "MATCHED THEN UPDATE SET *", updated=len(rows))

    def graft_change_keys(self):
        self.writes += 1
        pairs = list(zip(self.some(self.model), self.unused_keys(), strict=False))
        source = pa.Table.from_pylist(
            [{"k": k, "fresh": fresh} for k, fresh in pairs], pa.schema({"k": "int64", "fresh": "int64"})
        )
        self.merge(source, f"MATCHED THEN UPDATE SET k = s.fresh, s = {self.writes}", updated=len(pairs))
        self.store([self.model.pop(k) | {"k": fresh, "s": self.writes} for k, fresh in pairs])

    def graft_restore(self):
        if self.past:
            version = self.random.choice(sorted(self.past))
            self.graft.run("restore", self.table, version)
            self.model = dict(self.past[version])

    def graft_compact(self):
        self.graft.run("compact", self.table, *self.random.choice([[], ["--purge"]]))

    def graft_cleanup(self):
        self.graft.run("cleanup", self.table, "--older-than=0s", "--grace=0s")
        self.past.clear()

    def check(self):
        wanted = [self.model[k] for k in sorted(self.model)]
        assert ordered(self.java.read(self.table)) == wanted, "Java"
        assert ordered(self.graft.scan(self.table)) == wanted, "graft"
        assert ordered(self.table.read()) == wanted, "pypaimon"
        # A filter finds a row only if its bucket and the statistics of its file are right.
        for k in self.random.sample(sorted(self.model), min(2, len(self.model))):
            assert self.java.read(self.table, None, ("equal", "k", k)).to_pylist() == [self.model[k]]
        self.past[self.table.version] = dict(self.model)


STEP_WEIGHTS = {
    History.java_write: 4,
    History.java_write_too_late: 1,
    History.java_delete: 2,
    History.java_compact: 2,
    History.java_expire: 1,
    History.java_overwrite: 0.5,
    History.python_write: 1,
    History.graft_upsert: 4,
    History.graft_append: 1,
    History.graft_delete: 2,
    History.graft_update_by_another_column: 1,
    History.graft_change_partitions: 2,
    History.graft_change_keys: 1,
    History.graft_restore: 1,
    History.graft_compact: 2,
    History.graft_cleanup: 1,
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_history(graft, java, table, kind, seed):
    history = History(graft, java, table, KINDS[kind], seed)
    history.check()
    for step in history.random.choices(list(STEP_WEIGHTS), list(STEP_WEIGHTS.values()), k=STEPS):
        print(step.__name__, "after version", table.version)
        step(history)
        history.check()
    graft.run("verify", table)
    java.run("read-system-tables", table)
