"""Indexes that Lance built are carried through graft's merges and still give right answers in Lance."""

import lance
import numpy as np
import pyarrow as pa
import pytest

from checks import DELETE, assert_agree, assert_refused, check_upsert, coverage, numbered

COUNT = 600


def rows(keys, tag):
    """Every value tells its key and its generation."""
    keys = list(keys)
    vectors = np.stack([np.random.default_rng([tag, k]).random(8, np.float32) for k in keys])
    columns = {
        "k": keys,
        "tree": [tag * 10_000 + k for k in keys],
        "zone": [tag * 10_000 + k for k in keys],
        "bits": [f"b{tag}-{k % 3}" for k in keys],
        "text": [f"word{tag}x{k % 5} common" for k in keys],
        "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 8),
        "plain": [tag] * len(keys),
    }
    return pa.table(columns)


def build(path, stable):
    table = lance.write_dataset(rows(range(COUNT), 0), path, max_rows_per_file=200, enable_stable_row_ids=stable)
    for column, kind in {
        "k": "BTREE",
        "tree": "BTREE",
        "zone": "ZONEMAP",
        "bits": "BITMAP",
        "text": "INVERTED",
    }.items():
        table.create_scalar_index(column, kind)
    table.create_index("vector", "IVF_FLAT", num_partitions=2)
    return table


def assert_right_answers(path):
    """Queries for the values of each generation find exactly the rows that a plain scan shows to hold them."""
    table = lance.dataset(path)
    assert sum(index.name.endswith("_idx") for index in table.describe_indices()) == 6
    truth = table.to_table().to_pylist()

    def keys(**query):
        return sorted(table.to_table(columns=["k"], **query)["k"].to_pylist())

    def holding(column, wanted):
        return sorted(row["k"] for row in truth if row[column] in wanted)

    assert keys(filter="k >= 0") == holding("k", range(2 * COUNT))
    for tag in range(3):
        span = range(tag * 10_000 + 100, tag * 10_000 + 700)
        for column in ("tree", "zone"):
            assert keys(filter=f"{column} >= {span.start} AND {column} < {span.stop}") == holding(column, span)
        assert keys(filter=f"bits = 'b{tag}-0'") == holding("bits", [f"b{tag}-0"])
        search = {"full_text_query": f"word{tag}x1", "disable_scoring_autoprojection": True}
        assert keys(**search) == holding("text", [f"word{tag}x1 common"])

        for query in rows([0, 150, 300], tag)["vector"].to_pylist():
            distances = np.linalg.norm(np.array([row["vector"] for row in truth]) - query, axis=1)
            nearest = {"column": "vector", "q": query, "k": 3, "nprobes": 2}
            found = keys(nearest=nearest, disable_scoring_autoprojection=True)
            assert found == sorted(truth[i]["k"] for i in np.argsort(distances)[:3])


@pytest.mark.parametrize("columns", [None, ["k", "plain"], ["k", "tree", "text"]], ids=["all", "unindexed", "some"])
def test_answers_after_merges_and_upkeep(graft, path, stable, mode, columns):
    names = columns or rows([0], 0).column_names
    build(path, stable)
    check_upsert(graft, path, rows(range(0, 400, 3), 1).select(names), "--write-mode", mode)
    assert_right_answers(path)
    check_upsert(graft, path, rows(range(COUNT, COUNT + 50), 1), "--write-mode", mode)
    graft.merge(path, pa.table({"k": range(1, COUNT, 10)}), when=DELETE)
    assert_right_answers(path)

    lance.dataset(path).optimize.optimize_indices()
    assert_right_answers(path)
    table = check_upsert(graft, path, rows(range(0, COUNT, 10), 2).select(names), "--write-mode", mode)
    assert_right_answers(path)
    table.optimize.compact_files()
    assert_right_answers(path)
    assert_agree(graft, path)


def test_column_rewrite_costs_only_the_changed_columns_their_coverage(graft, path, stable):
    build(path, stable)
    table = check_upsert(graft, path, rows([5, 405], 1).select(["k", "tree", "vector"]), "--write-mode", "columns")
    for column in ("k", "zone", "bits", "text"):
        assert coverage(table, f"{column}_idx") == {0, 1, 2}
    for column in ("tree", "vector"):
        assert coverage(table, f"{column}_idx") == {1}
    assert "ScalarIndexQuery" in table.scanner(filter="k = 5").explain_plan()


def test_deferred_index_remap(graft, path):
    table = build(path, stable=False)
    table.delete("k % 4 = 1")
    table.optimize.compact_files(defer_index_remap=True)
    before = {index.name for index in table.describe_indices()}
    assert "__lance_frag_reuse" in before

    args = ["merge", path, rows([0], 1), "--on", "k", "--write-mode", "columns"]
    assert "fragment reuse index" in assert_refused(graft, path, *args)
    table = check_upsert(graft, path, rows(range(0, COUNT, 2), 1).select(["k", "tree"]))
    assert {index.name for index in table.describe_indices()} == before
    assert_right_answers(path)
    table.optimize.optimize_indices()
    assert_right_answers(path)


def test_lance_merges_through_its_index_after_graft(graft, path, stable, mode):
    lance.write_dataset(numbered(range(30)), path, enable_stable_row_ids=stable).create_scalar_index("k", "BTREE")
    table = check_upsert(graft, path, numbered(range(20, 40), 1), "--write-mode", mode)
    merge = table.merge_insert("k").when_matched_update_all().when_not_matched_insert_all()
    stats = merge.execute(numbered(range(10, 50), 2))
    assert (stats["num_updated_rows"], stats["num_inserted_rows"]) == (30, 10)
    assert assert_agree(graft, path).sort_by("k") == pa.concat_tables([numbered(range(10)), numbered(range(10, 50), 2)])
