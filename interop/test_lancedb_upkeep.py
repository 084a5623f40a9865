"""A LanceDB table lives on graft's merges and upkeep alone, and answers as if its indexes were new."""

import random

import lancedb
import numpy as np
import pyarrow as pa
import pytest
from lancedb.index import FTS, BTree, IvfFlat, LabelList
from lancedb.query import PhraseQuery

from checks import DELETE
from texts import sentences

KEYS = 3000
LABELS = ["news", "sport", "science", "art", "rare"]
WORDS = ["search", "universities café", "running 42", "東京"]
PHRASES = ["search running", "running of search", "café not"]
UPKEEP = [
    ["index", "optimize"],
    ["index", "optimize", "--mode", "append"],
    ["compact"],
    ["cleanup", "--older-than", "0s"],
]


def rows(rng, keys):
    vectors = np.random.default_rng(rng.getrandbits(32)).random((len(keys), 8), np.float32)
    labels = [rng.choices(LABELS, [9, 9, 9, 9, 1], k=rng.randrange(3)) if rng.random() < 0.9 else None for _ in keys]
    columns = {"k": keys, "text": pa.array(sentences(rng, len(keys)), pa.string())}
    columns["labels"] = pa.array(labels, pa.list_(pa.string()))
    return pa.table(columns | {"vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 8)})


def create(folder, name, data, stable):
    options = {"new_table_enable_stable_row_ids": str(stable).lower()}
    table = lancedb.connect(folder, storage_options=options).create_table(name, data, mode="overwrite")
    indexes = {
        "k": BTree(),
        "text": FTS(with_position=True),
        "labels": LabelList(),
        "vector": IvfFlat(num_partitions=2),
    }
    for column, config in indexes.items():
        table.create_index(column, config=config)
    return table


def answers(table):
    """The keys that each query finds, with their scores. Probing both partitions makes the vector search exact."""

    def hits(query, score):
        found = query.limit(2 * KEYS).to_arrow()
        assert len(set(found["k"].to_pylist())) == found.num_rows, "a row was found twice"
        return dict(zip(found["k"].to_pylist(), found[score].to_pylist(), strict=True))

    found = {words: hits(table.search(words, query_type="fts"), "_score") for words in WORDS}
    found |= {phrase: hits(table.search(PhraseQuery(phrase, "text")), "_score") for phrase in PHRASES}
    for condition in ("array_has_any(labels, ['rare'])", "NOT array_has_all(labels, ['news', 'art'])"):
        found[condition] = hits(table.search().where(condition), "k")
        found[f"search where {condition}"] = hits(table.search("search", query_type="fts").where(condition), "_score")
    assert all(found.values())
    return found


def hybrid_answer(table):
    """Ranks break ties in any order, so this adds the two scores instead."""
    query = table.search(query_type="hybrid").vector([0.5] * 8).text("universities café").nprobes(2).limit(2 * KEYS)
    found = query.rerank(lancedb.rerankers.LinearCombinationReranker()).to_arrow()
    return dict(zip(found["k"].to_pylist(), found["_relevance_score"].to_pylist(), strict=True))


def assert_as_if_fresh(folder, scores):
    """Scores are the same only if the index has no dead rows, which count in its statistics."""
    table = lancedb.connect(folder).open_table("table")
    assert [table.index_stats(index.name).num_unindexed_rows for index in table.list_indices()] == [0] * 4
    fresh = create(folder, "fresh", table.to_arrow(), stable=False)
    got, want = (answers(each) | {"hybrid": hybrid_answer(each)} for each in (table, fresh))
    for query, hits in want.items():
        assert got[query] == pytest.approx(hits, rel=1e-3, abs=1e-5) if scores else got[query].keys() == hits.keys(), (
            query
        )


@pytest.mark.parametrize("seed", range(8))
def test_random_merges_and_upkeep(graft, tmp_path, path, stable, seed):
    rng = random.Random(seed)
    create(tmp_path, "table", rows(rng, range(KEYS // 2)), stable)
    for _ in range(3):
        for _ in range(4):
            keys = rng.sample(range(KEYS), rng.choice([5, 100, 700]))
            change = rng.choice(["upsert", "upsert", "text", "labels", "vector", "delete"])
            if change == "delete":
                graft.merge(path, pa.table({"k": keys}), when=DELETE)
            elif change == "upsert":
                graft.merge(path, rows(rng, keys))
            else:
                graft.merge(path, rows(rng, keys).select(["k", change]), when=("MATCHED THEN UPDATE SET *",))
            if rng.random() < 0.6:
                assert "warnings" not in graft.json(*rng.choice(UPKEEP), path)
        mode = rng.choice(["merge", "append"])
        for command in (["index", "optimize", "--mode", mode], ["compact"], UPKEEP[-1]):
            assert "warnings" not in graft.json(*command, path)
        assert graft.json("verify", path)["unchecked"] == []
        assert_as_if_fresh(tmp_path, scores=mode == "merge")

    table = lancedb.connect(tmp_path).open_table("table")
    table.optimize()
    table.merge_insert("k").when_matched_update_all().when_not_matched_insert_all().execute(
        rows(rng, range(0, KEYS, 9))
    )
    table.optimize()
    assert_as_if_fresh(tmp_path, scores=False)
    graft.run("verify", path)
