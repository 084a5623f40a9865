"""Seeded random histories in which graft and Lance take turns, each step checked against a model.

HISTORY_SEEDS sets how many there are of each kind.
"""

import os
import random
from datetime import timedelta

import lance
import numpy as np
import pyarrow as pa
import pytest

from checks import DELETE, coverage

SEEDS = range(int(os.environ.get("HISTORY_SEEDS", "2")))
KEYS, STEPS = 400, 22
SCALAR_INDEXES = {"k": "BTREE", "w": "BTREE", "c": "BITMAP"}
SCALARS = [("k", pa.int64()), ("w", pa.int64()), ("c", pa.string())]
SEARCHED = [("text", pa.string()), ("vector", pa.list_(pa.float32(), 4))]


class History:
    """A table, and the rows that it should have."""

    def __init__(self, graft, path, seed, stable, searched):
        self.graft, self.path, self.random, self.searched = graft, path, random.Random(seed), searched
        self.schema = pa.schema(SCALARS + (SEARCHED if searched else []))
        self.model = {k: self.row(k) for k in range(0, KEYS, 2)}
        self.replaced = []
        self.built_by_graft, self.plans_with_grafts_index = set(), 0
        table = lance.write_dataset(self.rows(self.model), path, max_rows_per_file=60, enable_stable_row_ids=stable)
        if searched:
            table.create_scalar_index("text", "INVERTED")
            table.create_index("vector", "IVF_FLAT", num_partitions=2)
        self.graft_index("k")

    @property
    def table(self):
        return lance.dataset(self.path)

    def row(self, k):
        pick = self.random
        row = {"k": k, "w": pick.choice([None, *pick.sample(range(100), 9)]), "c": pick.choice([None, *"abcd"])}
        if self.searched:
            vector = [float(np.float32(pick.random())) for _ in range(4)]
            row |= {"text": f"word{pick.randrange(8)} common", "vector": vector}
        return row

    def rows(self, rows):
        return pa.Table.from_pylist(list(rows.values()), self.schema)

    def some(self, keys):
        keys = sorted(keys)
        return self.random.sample(keys, min(len(keys), self.random.choice([1, 5, 40])))

    def upserted(self):
        """Change the model, and return a source with all columns or with some."""
        partial = self.random.random() < 0.4
        names = ["k", self.random.choice(self.schema.names[1:])] if partial else self.schema.names
        changes = {k: self.row(k) for k in self.some(self.model if partial else range(KEYS))}
        self.replaced = [self.model[k] for k in changes if k in self.model] or self.replaced
        for k, row in changes.items():
            self.model[k] = self.model.get(k, {}) | {name: row[name] for name in names}
        return self.rows(changes).select(names)

    def appended(self):
        new = {k: self.row(k) for k in self.some(set(range(2 * KEYS)) - set(self.model))}
        self.model |= new
        return self.rows(new)

    def deleted(self):
        self.replaced = [self.model.pop(k) for k in self.some(self.model)]
        return [row["k"] for row in self.replaced]

    def graft_merge(self):
        mode, use = self.random.choice(["rows", "columns"]), self.random.choice(["always", "never"])
        source = self.upserted()
        result = self.graft.merge(self.path, source, "--write-mode", mode, "--use-index", use)
        assert result["num_updated"] + result["num_inserted"] == source.num_rows
        assert "warnings" not in result

    def lance_merge(self):
        source = self.upserted()
        merge = self.table.merge_insert("k").when_matched_update_all().use_index(False)
        (merge.when_not_matched_insert_all() if source.schema == self.schema else merge).execute(source)

    def graft_append(self):
        self.graft.run("append", self.path, self.appended())

    def lance_append(self):
        self.table.insert(self.appended())

    def graft_delete(self):
        self.graft.merge(self.path, pa.table({"k": self.deleted()}), "--use-index", "always", when=DELETE)

    def lance_delete(self):
        self.table.delete(f"k IN ({', '.join(map(str, self.deleted()))})")

    def graft_index(self, column=None):
        column = column or self.random.choice(list(SCALAR_INDEXES))
        self.graft.run("index", "create", self.path, column, "--type", SCALAR_INDEXES[column].lower(), "--replace")
        self.built_by_graft.add(column)

    def lance_index(self):
        column = self.random.choice(list(SCALAR_INDEXES))
        self.table.create_scalar_index(column, SCALAR_INDEXES[column], replace=True)
        self.built_by_graft.discard(column)

    def graft_optimize(self):
        flags = self.random.choice([["--mode", "append"], ["--mode", "merge"], ["--segments", 1]])
        self.graft.run("index", "optimize", self.path, *flags)
        for index in self.graft.json("info", self.path)["indexes"]:
            assert index["num_unindexed_rows"] == 0 or index["type"] not in ("btree", "bitmap")

    def lance_optimize(self):
        self.table.optimize.optimize_indices()
        self.built_by_graft.clear()

    def graft_compact(self):
        self.graft.run("compact", self.path, "--target-rows", self.random.choice([100, 1000]))

    def lance_compact(self):
        self.table.optimize.compact_files(target_rows_per_fragment=self.random.choice([100, 1000]))
        self.built_by_graft.clear()

    def graft_cleanup(self):
        self.graft.run("cleanup", self.path, "--older-than", "0s", "--grace", "0s")
        assert len(self.table.versions()) == 1

    def lance_cleanup(self):
        self.table.cleanup_old_versions(older_than=timedelta(0), delete_unverified=True)

    def filters(self):
        """Return conditions with their tests. They ask for values that rows have just lost, too."""
        row = self.random.choice(self.replaced or list(self.model.values()))
        k, w, c = row["k"], row["w"] or 0, row["c"] or "a"
        return {
            f"k = {k}": lambda r: r["k"] == k,
            f"k >= {k - 30} AND k < {k + 30}": lambda r: k - 30 <= r["k"] < k + 30,
            f"w = {w}": lambda r: r["w"] == w,
            f"w > {w - 5} AND w <= {w + 5}": lambda r: r["w"] is not None and w - 5 < r["w"] <= w + 5,
            f"c = '{c}'": lambda r: r["c"] == c,
            "w IS NULL": lambda r: r["w"] is None,
        }

    def check(self):
        def by_key(rows):
            return sorted(rows.to_pylist(), key=lambda row: row["k"])

        assert self.graft.json("verify", self.path)["problems"] == []
        table, expected = self.table, [self.model[k] for k in sorted(self.model)]
        table.validate()
        assert by_key(table.to_table()) == expected
        assert by_key(self.graft.scan(self.path)) == expected
        filters = self.filters()
        unindexed = self.random.sample(list(filters), 2)
        for where, test in filters.items():
            wanted = [row for row in expected if test(row)]
            assert by_key(self.graft.scan(self.path, "--where", where)) == wanted, where
            if where in unindexed:  # no index serves an OR with an expression
                assert by_key(self.graft.scan(self.path, "--where", f"({where}) OR k * k < 0")) == wanted, where
            for use in (True, False):
                assert by_key(table.to_table(filter=where, use_scalar_index=use)) == wanted, (where, use)
            column = where[0]
            if column in self.built_by_graft and coverage(table, f"{column}_idx"):
                assert f"@{column}_idx" in table.scanner(filter=where).explain_plan()
                self.plans_with_grafts_index += 1
        if self.searched:
            self.check_searches(table, expected)

    def check_searches(self, table, expected):
        def keys(**query):
            return sorted(table.to_table(columns=["k"], disable_scoring_autoprojection=True, **query)["k"].to_pylist())

        vectors = np.array([row["vector"] for row in expected])
        for row in [*self.replaced[:2], self.random.choice(expected)]:
            word = row["text"].split()[0]
            assert keys(full_text_query=word) == [r["k"] for r in expected if r["text"] == row["text"]]
            nearest = np.argsort(np.linalg.norm(vectors - row["vector"], axis=1))[:3]
            found = keys(nearest={"column": "vector", "q": row["vector"], "k": 3, "nprobes": 2})
            assert found == sorted(expected[i]["k"] for i in nearest)

    def run(self):
        verbs = ["merge"] * 4 + ["index", "optimize"] * 2 + ["append", "delete", "compact", "cleanup"]
        self.check()
        for _ in range(STEPS):
            step = f"{self.random.choice(['graft', 'graft', 'lance'])}_{self.random.choice(verbs)}"
            print(step)  # pytest shows the history of a test that fails
            getattr(self, step)()
            self.check()
        assert self.plans_with_grafts_index > 0


@pytest.mark.parametrize("seed", SEEDS)
def test_scalar_indexes(graft, path, stable, seed):
    History(graft, path, 2 * seed + stable, stable, searched=False).run()


@pytest.mark.parametrize("seed", SEEDS[: (len(SEEDS) + 2) // 3])
def test_full_text_and_vector_indexes(graft, path, stable, seed):
    History(graft, path, 1000 + 2 * seed + stable, stable, searched=True).run()
