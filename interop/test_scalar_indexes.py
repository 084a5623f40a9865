"""BTREE and bitmap indexes: each engine uses, and keeps up, those of the other."""

import datetime as dt
import math
from dataclasses import replace
from decimal import Decimal

import lance
import pyarrow as pa
import pytest

from checks import DELETE, assert_agree, assert_refused, coverage, numbered
from manifests import WRITER_FLAGS, get_field

ADDRESS_FLAG = 1 << 18


@pytest.fixture(params=["btree", "bitmap"])
def kind(request):
    return request.param


def assert_answers(graft, path, *filters):
    """Both engines find through the index what Lance finds without it, and Lance's plan has the index."""
    table = lance.dataset(path)
    for condition in filters:
        want = table.to_table(columns=["k"], filter=condition, use_scalar_index=False)["k"].to_pylist()
        assert "ScalarIndexQuery" in table.scanner(filter=condition).explain_plan(), condition
        assert sorted(table.to_table(columns=["k"], filter=condition)["k"].to_pylist()) == sorted(want), condition
        assert table.count_rows(condition) == len(want), condition
        done = graft.run("scan", path, "--columns", "k", "--where", condition, "--use-index", "always", "-o", "arrow")
        assert (pa.ipc.open_stream(done.stdout).read_all()["k"].to_pylist(), done.stderr) == (want, b""), condition


def stats(path, name):
    found = lance.dataset(path).stats.index_stats(name)
    return found["num_indices"], found["num_indexed_rows"], found["num_unindexed_rows"]


def create(graft, path, engine, column, kind):
    if engine == "graft":
        graft.run("index", "create", path, column, "--type", kind)
    else:
        lance.dataset(path).create_scalar_index(column, kind.upper())


def as_row_id_index(path):
    """Declare the indexes to be of version 0, as before Lance 15. In a first fragment, ids equal addresses."""
    table = lance.dataset(path)
    old = table.get_transactions(1)[0].operation.new_indices
    operation = lance.LanceOperation.CreateIndex([replace(index, index_version=0) for index in old], old)
    lance.LanceDataset.commit(path, operation, read_version=table.version)
    assert not get_field(path, WRITER_FLAGS) & ADDRESS_FLAG


TYPES = {
    "bool": (pa.bool_(), lambda n: n % 2 == 0, "true"),
    "int8": (pa.int8(), lambda n: n % 100, "7"),
    "uint64": (pa.uint64(), lambda n: n % 2**64, "7"),
    "int64": (pa.int64(), int, "-7"),
    "float32": (pa.float32(), lambda n: n / 2, "-3.5"),
    "float64": (pa.float64(), lambda n: math.nan if n == 9 else n / 2, "3.5"),
    "string": (pa.string(), lambda n: f"a long prefix é{n}", "'a long prefix é7'"),
    "large_string": (pa.large_string(), str, "'7'"),
    "binary": (pa.binary(), lambda n: str(n).encode(), "CAST('7' AS BINARY)"),
    "date": (pa.date32(), lambda n: dt.date(1970, 1, 1) + dt.timedelta(n), "DATE '1969-12-25'"),
    "timestamp": (pa.timestamp("us"), lambda n: n * 10**6, "TIMESTAMP '1970-01-01 00:00:07'"),
    "decimal": (pa.decimal128(20, 2), lambda n: Decimal(n) / 2, "CAST(-3.5 AS DECIMAL(20, 2))"),
}


@pytest.mark.parametrize("engine", ["graft", "lance"])
def test_every_type(graft, path, engine, kind):
    """NULLs and one value each fill more than a page."""
    numbers = [None if k % 3 == 0 else 7 if k % 3 == 1 else k * 7919 % 601 - 300 for k in range(13_000)]
    columns = {f"c_{c}": pa.array([n if n is None else f(n) for n in numbers], t) for c, (t, f, _) in TYPES.items()}
    rows = pa.table({"k": range(len(numbers)), **columns})
    lance.write_dataset(rows, path, max_rows_per_file=5000, enable_stable_row_ids=True)
    for name, (_, _, value) in TYPES.items():
        create(graft, path, engine, c := f"c_{name}", kind)
        ranges = [] if name == "bool" else [f"{c} < {value}", f"{c} >= {value}"]
        assert_answers(graft, path, f"{c} = {value}", f"{c} IS NULL", *ranges)
        assert stats(path, f"{c}_idx") == (1, len(numbers), 0)


@pytest.mark.parametrize("storage", ["2.0", "2.1"])
def test_older_file_formats(graft, path, storage, kind):
    lance.write_dataset(numbered(range(5000)), path, data_storage_version=storage)
    create(graft, path, "graft", "v", kind)
    assert_answers(graft, path, "v = '0-77'", "v > '0-8'")


def test_a_new_index_is_of_version_0_and_sets_no_flag(graft, path, stable, kind):
    lance.write_dataset(numbered(range(9)), path, enable_stable_row_ids=stable)
    before = get_field(path, WRITER_FLAGS)
    create(graft, path, "graft", "k", kind)
    (index,) = lance.dataset(path).get_transactions(1)[0].operation.new_indices
    assert (index.name, index.index_version, index.fragment_ids) == ("k_idx", 0, {0})
    assert get_field(path, WRITER_FLAGS) == before
    graft.run("index", "drop", path, "k_idx")
    assert lance.dataset(path).describe_indices() == []


def test_replacing_the_last_index_of_addresses_lifts_the_flag(graft, path, kind):
    lance.write_dataset(numbered(range(9)), path, enable_stable_row_ids=True).create_scalar_index("k", kind.upper())
    assert [flag["value"] for flag in graft.json("info", path)["feature_flags"]] == [2, ADDRESS_FLAG]
    graft.run("index", "create", path, "k", "--type", kind, "--replace")
    assert not get_field(path, WRITER_FLAGS) & ADDRESS_FLAG
    assert_answers(graft, path, "k = 3")


def test_other_types_keep_the_flag_and_are_named(graft, path):
    lance.write_dataset(numbered(range(9)), path, enable_stable_row_ids=True).create_scalar_index("v", "FM")
    create(graft, path, "graft", "k", "btree")
    graft.merge(path, numbered([20]))
    result = graft.json("index", "optimize", path)
    assert result["indexes"] == ["k_idx"] and "v_idx" in result["warnings"][0]
    for name, flag in (("k_idx", ADDRESS_FLAG), ("v_idx", 0)):
        graft.run("index", "drop", path, name)
        assert get_field(path, WRITER_FLAGS) & ADDRESS_FLAG == flag


@pytest.mark.parametrize("ids", ["addresses", "stable_ids", "row_id_index"])
@pytest.mark.parametrize(("optimize", "kind"), [("append", "btree"), ("append", "bitmap"), ("merge", "btree")])
def test_a_new_segment_revives_no_old_value(graft, path, ids, mode, optimize, kind):
    """Keys 5 and 6 change their w, and the index then comes to cover them again."""
    lance.write_dataset(numbered(range(20)), path, enable_stable_row_ids=ids != "addresses")
    create(graft, path, "lance", "w", kind)
    if ids == "row_id_index":
        as_row_id_index(path)
    graft.merge(path, numbered(range(20, 40)))
    graft.run("index", "optimize", path, "--mode", "merge")
    filters = ["w = 5", "w = 6", "w = 1000005", "w = 2000006", "w < 30", "w IS NULL"]
    for tag, key in ((1, 5), (2, 6)):
        graft.merge(path, numbered([key], tag).select(["k", "w"]), "--write-mode", mode)
        assert_answers(graft, path, *filters)
        assert graft.json("index", "optimize", path, "--mode", optimize)["committed"]
        assert stats(path, "w_idx")[1:] == (40, 0)
        assert_answers(graft, path, *filters)
    assert not graft.json("index", "optimize", path, "--mode", optimize)["committed"]
    graft.merge(path, pa.table({"k": [7, 27]}), when=DELETE)
    assert graft.json("compact", path, "--deleted-share", 0)["committed"]
    assert stats(path, "w_idx")[1:] == (38, 0)
    assert_answers(graft, path, *filters)
    assert bool(get_field(path, WRITER_FLAGS) & ADDRESS_FLAG) == (ids == "stable_ids")


@pytest.mark.parametrize(("first", "kind"), [("graft", "btree"), ("lance", "btree"), ("lance", "bitmap")])
def test_taking_turns(graft, path, stable, kind, first):
    rows = 9000 if kind == "btree" else 900
    lance.write_dataset(numbered(range(rows)), path, max_rows_per_file=rows // 3, enable_stable_row_ids=stable)
    create(graft, path, first, "w", kind)
    steps = [
        lambda: graft.run("index", "optimize", path, "--mode", "append"),
        lambda: lance.dataset(path).optimize.optimize_indices(num_indices_to_merge=0),
        lambda: graft.run("index", "optimize", path, "--segments", 2),
        lambda: lance.dataset(path).optimize.compact_files(),
        lambda: graft.run("index", "optimize", path),
        lambda: graft.run("compact", path),
        lambda: lance.dataset(path).optimize.optimize_indices(),
    ]
    for tag, step in enumerate(steps, 1):
        graft.merge(path, numbered(range(tag, rows + 500, 11), tag), "--write-mode", "rows")
        step()
        assert_answers(graft, path, "w IN (1, 12, 899, 1000012, 3000014)", "w > 400 AND w < 2000100")
    assert stats(path, "w_idx")[2] == 0
    assert_agree(graft, path)


def test_segments_pile_up_and_fold(graft, path):
    lance.write_dataset(numbered(range(10)), path)
    create(graft, path, "graft", "k", "btree")
    for n in range(1, 4):
        graft.merge(path, numbered([10 * n]))
        assert graft.json("index", "optimize", path, "--mode", "append")["num_indexed_rows"] == 1
    assert stats(path, "k_idx") == (4, 13, 0)
    for flags, segments in ((["--segments", 2], 3), ([], 1)):
        assert graft.json("index", "optimize", path, *flags)["num_indexed_rows"] == 0
        assert stats(path, "k_idx") == (segments, 13, 0)
        assert graft.json("index", "list", path)["indexes"][0]["num_segments"] == segments
    assert_answers(graft, path, "k > 8")


@pytest.mark.parametrize("engine", ["graft", "lance"])
def test_a_child_of_a_struct(graft, path, engine, mode):
    lance.write_dataset(pa.table({"k": [1, 2, 3, 4], "s": [{"x": 1}, {"x": 2}, None, {"x": None}]}), path)
    create(graft, path, engine, "s.x", "btree")
    graft.merge(path, pa.table({"k": [1], "s": [{"x": 9}]}), "--write-mode", mode)
    graft.run("index", "optimize", path, "--mode", "append")
    assert_answers(graft, path, "s.x = 9", "s.x = 1", "s.x = 0", "s.x IS NULL")


@pytest.mark.parametrize("engine", ["graft", "lance"])
def test_an_index_of_an_empty_table(graft, path, engine, kind):
    lance.write_dataset(numbered([]), path, enable_stable_row_ids=True)
    create(graft, path, engine, "k", kind)
    graft.merge(path, numbered(range(5)))
    assert lance.dataset(path).count_rows("k = 3") == 1
    graft.run("index", "optimize", path, "--mode", "append")
    assert stats(path, "k_idx") == (1, 5, 0)
    assert_answers(graft, path, "k = 3")


def test_lance_commits_over_an_index_that_it_has_not_seen(graft, path, stable):
    stale = lance.write_dataset(numbered(range(20)), path, max_rows_per_file=10, enable_stable_row_ids=stable)
    create(graft, path, "graft", "w", "btree")
    stale.update({"w": "99"}, "k = 5")
    assert coverage(lance.dataset(path), "w_idx") == {0, 1}
    assert_answers(graft, path, "w = 5", "w = 99")


def test_an_unreadable_index_is_skipped(graft, path):
    lance.write_dataset(numbered(range(20)), path).create_scalar_index("k", "BTREE")
    (data,) = path.glob("_indices/*/page_data.lance")
    data.write_bytes(bytes(data.stat().st_size))
    graft.merge(path, numbered([30]))
    done = graft.run("scan", path, "--where", "k = 3", "--use-index", "always", "--columns", "k", "-o", "csv")
    assert done.stdout.split() == [b"k", b"3"] and b'index "k_idx" was not used' in done.stderr
    result = graft.json("index", "optimize", path)
    assert not result["committed"] and "--replace" in result["warnings"][0]
    graft.run("index", "create", path, "k", "--replace")
    assert_answers(graft, path, "k = 3")


def test_refusals(graft, path):
    lance.write_dataset(pa.table({"k": [1], "l": [[1]], "d": pa.array(["a"]).dictionary_encode()}), path)
    create(graft, path, "graft", "k", "btree")
    for words, message in {
        ("create", path, "k"): "--replace",
        ("create", path, "kk"): "no column",
        ("create", path, "l"): "cannot be indexed",
        ("create", path, "d"): "cannot be indexed",
        ("create", path, "k", "--type", "hash"): "btree, bitmap, label_list, ngram, zonemap, bloomfilter, fts",
        ("drop", path, "k"): "no index",
        ("optimize", path, "k"): "no index",
        ("optimize", path, "--mode", "append", "--segments", 1): "--segments",
        ("rebuild", path): "usage",
    }.items():
        assert message in assert_refused(graft, path, "index", *words)
