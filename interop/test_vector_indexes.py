"""Each engine extends, compacts and searches the vector indexes of the other."""

import itertools
import shutil

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance.file import LanceFileReader

from checks import DELETE

KINDS = ["IVF_FLAT", "IVF_PQ", "IVF_SQ", "IVF_HNSW_SQ"]
METRICS = ["l2", "cosine", "dot"]
LAYOUTS = list(itertools.product([False, True], ["rows", "columns"]))
# Each kind meets each metric under both builders, and each layout at least once.
CASES = [
    (kind, metric, builder, *LAYOUTS[(k + i) % 4])
    for k, kind in enumerate(KINDS)
    for i, (metric, builder) in enumerate(itertools.product(METRICS, ["lance", "graft"]))
]
DIM, COUNT, PARTITIONS = 16, 1200, 3


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def vectors_of(keys, generation):
    """Unit vectors, so that each is its own nearest under every metric, and far from its key's other generations."""
    first, other = unit(np.random.default_rng(0).normal(size=(2, 2 * COUNT, DIM)))
    other = unit(other - first * (first * other).sum(1, keepdims=True))
    return [first, -first, other][generation][list(keys)].astype(np.float32)


def table_of(keys, vectors):
    keys = list(keys)
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({"k": keys, "v": column, "tag": [k % 3 for k in keys]})


def rows(keys, generation):
    return table_of(keys, vectors_of(keys, generation))


def create(graft, path, builder, kind, metric="l2", partitions=PARTITIONS, sub_vectors=8):
    if builder == "lance":
        lance.dataset(path).create_index(
            "v", kind, metric=metric, num_partitions=partitions, num_sub_vectors=sub_vectors
        )
    else:
        more = ["--sub-vectors", sub_vectors] if kind == "IVF_PQ" else []
        graft.run("index", "create", path, "v", "--type", kind, "--metric", metric, "--partitions", partitions, *more)


def nearest(table, query, k, **settings):
    settings = {"column": "v", "q": query, "k": k, "nprobes": 64, "ef": max(200, k)} | settings
    return table.to_table(columns=["k", "_distance"], nearest=settings)["k"].to_pylist()


def search(graft, path, query, *flags):
    near = "--near=" + ",".join(map(str, query))
    return pa.ipc.open_stream(graft.run("search", path, near, "--output", "arrow", *flags).stdout).read_all()


def entries(path):
    """The row ids in all segments."""
    segments = lance.dataset(path).describe_indices()[0].segments
    files = [LanceFileReader(f"{path}/_indices/{each.uuid}/auxiliary.idx") for each in segments]
    return sorted(row for file in files for row in file.read_all().to_table()["_rowid"].to_pylist())


def assert_covered(path, segments):
    stats = lance.dataset(path).stats.index_stats("v_idx")
    assert (stats["num_unindexed_rows"], stats["num_segments"]) == (0, segments)


def assert_exact_entries(path):
    assert entries(path) == sorted(lance.dataset(path).to_table(columns=[], with_row_id=True)["_rowid"].to_pylist())


def assert_finds(graft, path, generations):
    """Both engines find the keys by the vectors of their generation, by no other, and once."""
    table = lance.dataset(path)
    assert "ANNSubIndex" in table.scanner(nearest={"column": "v", "q": [1] * DIM}).explain_plan()
    for key, generation in itertools.product(generations, range(3)):
        query, current = vectors_of([key], generation)[0], generation == generations[key]
        # Refining would hide a stale entry, since it measures the row's true vector.
        found = nearest(table, query, 1, refine_factor=50) if current else nearest(table, query, 5)
        assert (key in found) == current
    found = nearest(table, query, 4 * COUNT)
    assert len(set(found)) == len(found) > 0.99 * table.count_rows()
    key = min(generations)
    assert search(graft, path, vectors_of([key], generations[key])[0], "-k", 1)["k"].to_pylist() == [key]
    assert sorted(search(graft, path, query, "-k", 4 * COUNT)["k"].to_pylist()) == sorted(
        table.to_table()["k"].to_pylist()
    )
    assert graft.json("verify", path)["unchecked"] == []


@pytest.mark.parametrize(("kind", "metric", "builder", "stable", "mode"), CASES)
def test_merge_optimize_compact(graft, path, kind, metric, builder, stable, mode):
    lance.write_dataset(rows(range(COUNT), 0), path, max_rows_per_file=400, enable_stable_row_ids=stable)
    create(graft, path, builder, kind, metric)
    stats = lance.dataset(path).stats.index_stats("v_idx")
    assert (stats["index_type"], stats["indices"][0]["metric_type"]) == (kind, metric)

    def change(keys, generation, *flags):
        return graft.merge(path, rows(keys, generation).select(["k", "v"]), "--write-mode", mode, *flags)

    change([*range(0, 400, 4), *range(COUNT, COUNT + 50)], 1)
    graft.merge(path, pa.table({"k": range(1, COUNT, 10)}), when=DELETE)
    generations = {0: 1, 1: None, 2: 0, 396: 1, 900: 0, COUNT: 1}
    graft.run("index", "optimize", path, "--mode", "append")
    assert_covered(path, 2)
    assert_finds(graft, path, generations)

    twin = shutil.copytree(path, path.with_name("twin.lance"))
    lance.dataset(twin).insert(rows([COUNT + 99], 0))
    lance.dataset(twin).optimize.optimize_indices(num_indices_to_merge=9)
    lance.dataset(twin).optimize.compact_files()
    assert_covered(twin, 1)
    assert_finds(graft, twin, generations | {COUNT + 99: 0})

    assert change([0, 2], 2, "--optimize-indexes")["index_version"] == lance.dataset(path).version
    assert_covered(path, 1)
    assert_exact_entries(path)
    graft.merge(path, pa.table({"k": [3, 900]}), when=DELETE)
    assert "warnings" not in graft.json("compact", path)
    assert len(lance.dataset(path).get_fragments()) == 1
    assert_covered(path, 1)
    assert_finds(graft, path, generations | {0: 2, 2: 2, 900: None})


def clustered(count, seed):
    centres, random = np.random.default_rng(1).normal(size=(40, 32)), np.random.default_rng(seed)
    return (centres[random.integers(0, 40, count)] + 0.6 * random.normal(size=(count, 32))).astype(np.float32)


def distances(metric, queries, vectors):
    if metric == "l2":
        return (queries**2).sum(1)[:, None] + (vectors**2).sum(1) - 2 * queries @ vectors.T
    return 1 - (unit(queries) @ unit(vectors).T if metric == "cosine" else queries @ vectors.T)


def recall(path, metric, queries):
    table = lance.dataset(path)
    data = table.to_table()
    order = distances(metric, queries, np.stack(data["v"].to_numpy())).argpartition(10)[:, :10]
    truth = data["k"].to_numpy()[order]
    settings = {"column": "v", "q": queries, "k": 10, "nprobes": 4, "ef": 30}
    found = table.to_table(columns=["k", "_distance"], nearest=settings)
    return (truth[found["query_index"].to_numpy()] == found["k"].to_numpy()[:, None]).sum() / truth.size


@pytest.mark.parametrize(("kind", "metric"), list(zip(KINDS, ["dot", "l2", "cosine", "cosine"], strict=True)))
def test_recall(graft, path, kind, metric):
    """Lance's search does as well over what graft has appended, folded or built as over its own."""
    lance.write_dataset(table_of(range(3000), clustered(3000, 2)), path)
    create(graft, path, "lance", kind, metric, 8, 16)
    graft.merge(path, table_of(range(2400, 4000), clustered(1600, 3)))
    queries, results = clustered(500, 4), {}
    for job, engine in itertools.product(["append", "merge", "create"], ["lance", "graft"]):
        copy = shutil.copytree(path, path.with_name(f"{job}-{engine}.lance"))
        if job == "create":
            lance.dataset(copy).drop_index("v_idx")
            create(graft, copy, engine, kind, metric, 8, 16)
        elif engine == "lance":
            lance.dataset(copy).optimize.optimize_indices(num_indices_to_merge=int(job == "merge"))
        else:
            graft.run("index", "optimize", copy, "--mode", job)
        results[job, engine] = recall(copy, metric, queries)
    assert all(results[job, "graft"] >= results[job, "lance"] - 0.02 for job, _ in results), results


@pytest.mark.parametrize("metric", METRICS)
def test_search(graft, path, stable, metric):
    """With every partition read, a flat index gives the exact answer, whatever covers a row."""
    lance.write_dataset(table_of(range(7000), clustered(7000, 2)), path, enable_stable_row_ids=stable)
    create(graft, path, "lance", "IVF_FLAT", metric, 8)
    graft.merge(path, table_of(range(0, 7500, 7), clustered(1072, 3)), "--optimize-indexes=append")
    graft.merge(path, table_of(range(0, 7500, 11), clustered(682, 4)))
    table, query = lance.dataset(path), clustered(1, 5)[0]
    for where in ["true", "tag = 1", "k < 9"]:
        exact = {"column": "v", "q": query, "k": 20, "metric": metric, "use_index": False}
        want = table.to_table(nearest=exact, filter=where, prefilter=True)
        for use in ["auto", "always", "never"]:
            got = search(graft, path, query, "-k", 20, "--where", where, "--use-index", use, "--refine", 1)
            assert got.drop_columns("_distance") == want.drop_columns("_distance")
            assert got["_distance"].to_numpy() == pytest.approx(want["_distance"].to_numpy(), abs=1e-4)
    assert search(graft, path, query, "--nprobes", 1, "--where", "k % 500 = 1", "--use-index", "always").num_rows == 10


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_vectors_without_a_distance(graft, path, metric):
    """graft leaves out the rows that Lance does, also when that is all of a segment."""
    odd = [None, [np.nan] * DIM, [np.inf] + [1] * (DIM - 1), [0] * DIM, [1e-30] * DIM, [1] * DIM]
    source = pa.table({"k": range(500, 506), "v": pa.array(odd, pa.list_(pa.float32(), DIM))})
    lance.write_dataset(rows(range(300), 0), path)
    create(graft, path, "lance", "IVF_HNSW_SQ", metric)
    graft.merge(path, source[:3], "--optimize-indexes=append")
    graft.merge(path, source[3:])
    twin = shutil.copytree(path, path.with_name("twin.lance"))
    lance.dataset(twin).optimize.optimize_indices(num_indices_to_merge=0)
    graft.run("index", "optimize", path, "--mode", "append")
    assert_covered(path, 3)
    assert entries(path) == entries(twin)
    assert nearest(lance.dataset(path), [1] * DIM, 1) == [505]
    graft.run("index", "create", path, "v", "--type", "ivf_pq", "--metric", metric, "--replace")
    assert entries(path) == entries(twin)


@pytest.mark.parametrize(
    ("kind", "floats", "version"),
    [
        ("IVF_FLAT", np.float16, "2.0"),
        ("IVF_FLAT", np.float64, "2.1"),
        ("IVF_PQ", np.float16, "2.1"),
        ("IVF_PQ", np.float64, "2.0"),
        ("IVF_SQ", np.float64, "2.2"),
        ("IVF_HNSW_SQ", np.float16, "2.0"),
    ],
)
@pytest.mark.parametrize("builder", ["lance", "graft"])
def test_other_floats_and_file_formats(graft, path, kind, floats, version, builder):
    lance.write_dataset(
        table_of(range(400), vectors_of(range(400), 0).astype(floats)), path, data_storage_version=version
    )
    create(graft, path, builder, kind, "cosine")
    graft.merge(path, table_of([0, 400], vectors_of([0, 400], 1).astype(floats)), "--optimize-indexes")
    assert_covered(path, 1)
    assert_finds(graft, path, {0: 1, 7: 0, 400: 1})


def test_four_bit_codes_in_a_struct(graft, path):
    def nested(keys, generation):
        flat = rows(keys, generation)
        return pa.table({"k": flat["k"], "s": flat.select(["v"]).to_struct_array()})

    lance.write_dataset(nested(range(400), 0), path).create_index("s.v", "IVF_PQ", num_sub_vectors=16, num_bits=4)
    graft.merge(path, nested([0, 400], 1), "--optimize-indexes")
    for key, generation in [(0, 1), (7, 0), (400, 1)]:
        query = vectors_of([key], generation)[0]
        assert nearest(lance.dataset(path), query, 1, column="s.v") == [key]
        assert search(graft, path, query, "-k", 1, "--refine", 1)["k"].to_pylist() == [key]


@pytest.mark.parametrize("builder", ["lance", "graft"])
@pytest.mark.parametrize("trainer", ["lance", "graft"])
def test_an_index_waits_for_enough_rows(graft, path, builder, trainer):
    lance.write_dataset(rows(range(10), 0), path)
    create(graft, path, builder, "IVF_PQ", "cosine", 1)
    assert "too few vectors" in graft.json("index", "optimize", path)["warnings"][0]
    assert nearest(lance.dataset(path), vectors_of([3], 0)[0], 1) == [3]
    graft.merge(path, rows(range(10, 400), 0))
    if trainer == "lance":
        lance.dataset(path).optimize.optimize_indices()
    else:
        graft.run("index", "optimize", path)
    assert_covered(path, 1)
    assert_finds(graft, path, {3: 0, 399: 0})


def test_segments_with_models_of_their_own(graft, path, stable):
    table = lance.write_dataset(rows(range(800), 0), path, max_rows_per_file=400, enable_stable_row_ids=stable)
    segments = [
        table.create_index_uncommitted("v", "IVF_SQ", name="v_idx", num_partitions=2 + i, fragment_ids=[i])
        for i in range(2)
    ]
    table.commit_existing_index_segments("v_idx", "v", segments)
    assert_covered(path, 2)
    assert_finds(graft, path, {0: 0, 799: 0})
    graft.run("index", "optimize", path)
    assert_covered(path, 1)
    assert_exact_entries(path)
    assert_finds(graft, path, {0: 0, 799: 0})


@pytest.mark.parametrize("kind", ["IVF_RQ", "IVF_HNSW_PQ", "IVF_HNSW_FLAT"])
def test_other_kinds_are_left_valid(graft, path, kind):
    lance.write_dataset(rows(range(300), 0), path)
    create(graft, path, "lance", kind, "cosine", 1)
    result = graft.merge(path, rows([0], 1), "--optimize-indexes")
    assert "index_version" not in result
    assert kind.lower() in result["warnings"][0]
    query = vectors_of([0], 1)[0]
    assert nearest(lance.dataset(path), query, 1, refine_factor=10) == [0]
    assert search(graft, path, 2 * query, "-k", 1)["_distance"][0].as_py() == pytest.approx(0, abs=1e-6)
    assert "was not used" in graft.run("search", path, "--near", "1," * DIM).stderr.decode()


def test_on_each_store(graft, location):
    lance.write_dataset(rows(range(400), 0), location)
    create(graft, location, "graft", "IVF_HNSW_SQ")
    graft.merge(location, rows([0, 400], 1), "--optimize-indexes")
    assert_finds(graft, location, {0: 1, 7: 0, 400: 1})
