"""Indexes that a cluster builds, extends and remaps, as Lance then searches them."""

from functools import partial

import lance
import numpy as np
import pyarrow as pa
import pytest

from .rig import exchanged, relayed

pytestmark = pytest.mark.usefixtures("driver")

# For each type of index, a filter that Lance answers through it. Each has a column of its own name.
FILTERS = {
    "btree": "btree BETWEEN 590 AND 610",
    "bitmap": "bitmap = 3",
    "label_list": "array_has_any(label_list, [3])",
    "ngram": "contains(ngram, 'rd3')",
    "zonemap": "zonemap > 590",
    "bloomfilter": "bloomfilter = 601",
}
VECTOR_TYPES = ["ivf_flat", "ivf_pq", "ivf_sq", "ivf_hnsw_sq"]
VECTORS = np.random.default_rng(1).random((900, 16), np.float32)


def rows(start: int, end: int) -> pa.Table:
    keys = list(range(start, end))
    texts = pa.array([f"some word{k % 7}" for k in keys])
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(VECTORS[start:end].ravel()), 16)
    return pa.table(
        dict.fromkeys(["k", "btree", "zonemap", "bloomfilter"], keys)
        | dict.fromkeys(["ngram", "fts"], texts)
        | dict.fromkeys(VECTOR_TYPES, vectors)
        | {"bitmap": [k % 7 for k in keys], "label_list": [[k % 7, k % 5] for k in keys]}
    )


def keys_found(dataset: lance.LanceDataset, step: str, **query: object) -> list[int]:
    """Return the keys that a query finds. Its plan must have a step."""
    scanner = dataset.scanner(columns=["k"], **query)
    assert step in scanner.explain_plan()
    return sorted(scanner.to_table()["k"].to_pylist())


def test_lance_uses_every_type_of_index(graft, minio, path):
    table = str(path)
    lance.write_dataset(rows(0, 300), table, max_rows_per_file=150)
    # One job that extends all indexes spreads its rows as a build does. Only training needs a job of its own.
    for kind in [*FILTERS, "fts"]:
        graft.run("index", "create", table, kind, "--type", kind)
    for kind in VECTOR_TYPES:
        create = partial(relayed, graft.binary) if kind == "ivf_pq" else graft.run
        create("index", "create", table, kind, "--type", kind, "--partitions", 4)
    lance.write_dataset(rows(300, 900), table, mode="append", max_rows_per_file=150).delete("k % 10 = 0")
    assert relayed(graft.binary, "index", "optimize", table)["num_indexed_rows"] == 11 * 540
    assert relayed(graft.binary, "compact", table, "--target-rows", 300)["num_fragments_added"] == 3

    assert not exchanged(minio, table)
    graft.run("verify", table)
    dataset = lance.dataset(table)
    dataset.validate()
    for kind in [*FILTERS, "fts", *VECTOR_TYPES]:
        stats = dataset.stats.index_stats(f"{kind}_idx")
        assert (stats["num_indices"], stats["num_unindexed_rows"]) == (1, 0)
    for condition in FILTERS.values():
        scanned = keys_found(dataset, "Lance", filter=condition, use_scalar_index=False)
        assert scanned
        assert keys_found(dataset, "ScalarIndexQuery", filter=condition) == scanned
    with_word = [k for k in range(900) if k % 7 == 3 and k % 10]
    assert keys_found(dataset, "MatchQuery", full_text_query="word3") == with_word
    for kind in VECTOR_TYPES:
        for k in (1, 455, 899):
            nearest = {"column": kind, "q": VECTORS[k], "k": 1, "nprobes": 4, "refine_factor": 50}
            assert keys_found(dataset, "ANNSubIndex", nearest=nearest) == [k]
