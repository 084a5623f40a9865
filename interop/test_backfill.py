"""Table.backfill: its values, its cost, crashes, and other writers."""

import dataclasses
import functools
import importlib
import os
import random
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import lance
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from checks import files, numbered, ordered

ROWS, FRAGMENT = 60, 20


@pytest.fixture
def table(lakegraft, path, stable):
    lance.write_dataset(numbered(range(ROWS)), path, max_rows_per_file=FRAGMENT, enable_stable_row_ids=stable)
    with lakegraft.open(path) as opened:
        yield opened


def read(path):
    return ordered(lance.dataset(path).to_table())


def assert_filled(path):
    rows = read(path)
    assert rows["out"].to_pylist() == [text.upper() for text in rows["v"].to_pylist()]


def leftovers(path):
    return list(path.glob("_graft/*"))


class Upper:
    """A function that records its inputs, and does something else before some of its calls."""

    def __init__(self, before=()):
        self.seen, self.before = [], dict(before)

    def __call__(self, batch):
        self.before.pop(len(self.seen), lambda: None)()
        self.seen.extend(batch["v"].to_pylist())
        return pc.utf8_upper(batch["v"])


def fail():
    raise ZeroDivisionError


def test_it_adds_the_column_and_keeps_the_indexes(lakegraft, location, stable):
    handle = lance.write_dataset(
        numbered(range(ROWS)), location, max_rows_per_file=FRAGMENT, enable_stable_row_ids=stable
    )
    handle.create_scalar_index("k", "BTREE")
    handle.create_scalar_index("v", "INVERTED")
    handle.delete("k % 10 = 3")
    sizes = []

    def upper(batch):
        sizes.append((batch.schema.names, batch.num_rows))
        return pc.utf8_upper(batch["v"])

    with lakegraft.open(handle) as table:
        result = table.backfill("out", upper, inputs="v", batch_size=8)
        assert dataclasses.astuple(result) == (handle.version, 4, 54, 0, 54, True, True, ())
        assert sizes == [(["v"], 8), (["v"], 8), (["v"], 2)] * 3
        assert_filled(location)
        assert [handle.stats.index_stats(name)["num_unindexed_rows"] for name in ("k_idx", "v_idx")] == [0, 0]

        table.merge(numbered([3]), on="k")
        assert table.backfill("out", upper).num_computed == 1 and sizes[-1] == (["k", "v", "w"], 1)
        assert table.backfill("out", upper).commits == 0
        assert table.verify()["ok"] and table.cleanup(grace="0s", dry_run=True)["removed_files"] == []
    assert_filled(location)


def test_where(table, path):
    assert table.backfill("out", Upper(), where="out IS NULL AND t.k < 30").num_updated == 30
    result = table.backfill("out", lambda batch: ["0-25"] * len(batch), where="k BETWEEN 25 AND 34")
    assert (result.num_computed, result.num_updated) == (10, 9)
    assert read(path)["out"].to_pylist() == [f"0-{k}" for k in range(25)] + ["0-25"] * 10 + [None] * 25


def test_an_indexed_vector_is_computed_again(table, path):
    table.backfill("at", lambda batch: np.stack([batch["k"], batch["k"]], axis=1).astype("float32"), inputs="k")
    table.create_index("at", type="ivf_flat", partitions=1)
    table.create_index("k")
    result = table.backfill("at", lambda batch: [[-k, 0] for k in batch["k"].to_pylist()], inputs="k", where="k >= 10")
    assert (result.num_computed, result.num_updated) == (50, 50)
    assert [index["num_unindexed_rows"] for index in table.list_indexes()] == [0, 0]
    nearest = lance.dataset(path).to_table(["k"], nearest={"column": "at", "q": [-30.1, 0], "k": 2})
    assert nearest["k"].to_pylist() == [30, 31]


RESULTS = {
    "matrix": (lambda n: np.ones((n, 2), "float32"), None, pa.list_(pa.float32(), 2), [1, 1]),
    "lists": (lambda n: [[1, 0.5]] * n, pa.list_(pa.float16(), 2), pa.list_(pa.float16(), 2), [1, 0.5]),
    "dicts": (lambda n: [{"a": 1}] * n, None, pa.struct({"a": pa.int64()}), {"a": 1}),
    "json": (lambda n: [{"a": 1}] * n, pa.json_(), pa.json_(), '{"a":1}'),
    "pandas": (lambda n: pa.array([1.5] * n).to_pandas(), None, pa.float64(), 1.5),
    "polars": (lambda n: pl.Series(["a"] * n), None, pa.string(), "a"),
    "batch": (lambda n: pa.record_batch({"any": [True] * n}), None, pa.bool_(), True),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_what_the_function_may_return(lakegraft, path, kind):
    values, declared, stored, value = RESULTS[kind]
    with lakegraft.create(path, numbered(range(3))) as table:
        table.backfill("out", lambda batch: values(len(batch)), type=declared)
    assert (read(path)["out"].type, read(path)["out"].to_pylist()) == (stored, [value] * 3)


def test_null_results(table, path):
    assert not table.backfill("out", lambda batch: [None] * len(batch)).added_column
    result = table.backfill("out", lambda batch: [k if k > 29 else None for k in batch["k"].to_pylist()], batch_size=5)
    assert (result.num_computed, result.num_updated, result.complete) == (60, 30, True)
    assert read(path)["out"].to_pylist() == [None] * 30 + [*range(30, 60)]
    assert table.backfill("none", fail, where="false", type=pa.int8()).added_column and not leftovers(path)


def test_blobs(lakegraft, path):
    images = [bytes([k]) * 100_000 for k in range(4)]
    lance.write_dataset(pa.table({"k": range(4), "image": lance.blob_array(images)}), path, data_storage_version="2.2")
    with lakegraft.open(path) as table:
        table.backfill("first", lambda batch: [b[0] for b in payloads(batch["image"])], inputs="image")
        table.backfill("copy", lambda batch: payloads(batch["image"]), inputs="image", type=lance.blob_field("copy"))
    dataset = lance.dataset(path)
    assert dataset.to_table(["first"])["first"].to_pylist() == [0, 1, 2, 3]
    assert [blob.read() for blob in dataset.take_blobs("copy", indices=[0, 1, 2, 3])] == images


def payloads(blobs):
    return getattr(blobs, "storage", blobs).field("data").to_pylist()


def test_paimon_and_a_branch(lakegraft, tmp_path, path):
    with lakegraft.create(tmp_path / "paimon", numbered(range(9)), format="paimon", max_rows_per_file=4) as table:
        function = Upper({4: lambda: table.merge([{"k": 5, "v": "changed"}], on="k")})
        table.backfill("out", function, inputs="v")
        rows = table.scan().read_all()
        assert rows["out"].equals(pc.utf8_upper(rows["v"])) and len(function.seen) == 10
    branch = lance.write_dataset(numbered(range(9)), path).create_branch("trial")
    with lakegraft.open(branch) as table:
        table.backfill("out", Upper())
    assert branch.count_rows("out IS NOT NULL") == 9 and "out" not in lance.dataset(path).schema.names


def test_refusals(lakegraft, path):
    schema = numbered([]).schema.append(pa.field("sure", pa.int8(), nullable=False))
    lance.write_dataset(numbered(range(3)).append_column("sure", pa.array([1] * 3, pa.int8())).cast(schema), path)
    before = files(path)
    with lakegraft.open(path) as table:
        for column, function, options, message in [
            ("out", fail, {"inputs": ["vv"]}, 'no column "vv"'),
            ("v", fail, {"inputs": ["v"]}, "its own input"),
            ("out", fail, {"where": "nope = 1"}, "nope"),
            ("out", fail, {"where": ""}, "empty"),
            ("out", fail, {"batch_size": 0}, "batch_size"),
            ("w", fail, {"type": pa.string()}, "is int64"),
            ("a.b", fail, {"type": pa.string()}, "dot"),
            ("out", lambda batch: [1], {}, "1 values for 3 rows"),
            ("out", lambda batch: [[]] * 3, {}, "`type`"),
            ("sure", lambda batch: [1, 300, 1], {"where": "true"}, "row id 1.*300"),
            ("sure", lambda batch: [1, 1, None], {"where": "true"}, "row id 2.*NOT NULL"),
        ]:
            with pytest.raises(lakegraft.InputError, match=message):
                table.backfill(column, function, **options)
        with pytest.raises(TypeError, match="NoneType"):
            table.backfill("out", lambda batch: None)
    assert files(path) == before


@pytest.mark.parametrize("kind", [ZeroDivisionError, BrokenPipeError, StopIteration, KeyboardInterrupt])
def test_an_exception_passes_through_and_the_call_resumes(table, path, kind):
    error = kind("mine")

    def throw():
        raise error

    function = Upper({30: throw})
    with pytest.raises(kind) as raised:
        table.backfill("out", function, batch_size=5)
    assert raised.value is error and not hasattr(error, "__notes__") and error.__context__ is None
    assert read(path)["out"].null_count == ROWS - FRAGMENT
    # The rows of the checkpoints are now elsewhere, and the batches are cut in other places.
    lance.dataset(path).delete("k = 21")
    lance.dataset(path).optimize.compact_files()
    result = table.backfill("out", function, batch_size=7)
    assert (result.num_reused, result.num_computed) == (9, 30) and len(function.seen) == ROWS
    assert_filled(path)
    assert not leftovers(path)


def test_checkpoints_of_other_code_or_inputs_are_not_used(table, path):
    def tagged(tag, stop):
        def function(batch):
            if batch["k"][0].as_py() == 10 and stop.is_set():
                fail()
            return [f"{tag}{text}" for text in batch["v"].to_pylist()]

        return function

    (stop := threading.Event()).set()
    for tag in "ab":
        with pytest.raises(ZeroDivisionError):
            table.backfill("out", tagged(tag, stop), batch_size=5)
    stop.clear()
    lance.dataset(path).update({"v": "'changed'"}, "k = 2")
    assert table.backfill("out", tagged("b", stop)).num_reused == 9
    assert read(path)["out"].to_pylist() == [f"b{text}" for text in read(path)["v"].to_pylist()]
    assert len(leftovers(path)) == 1
    table.cleanup(grace="0s")
    assert not list(path.glob("_graft/*/*"))


def test_checkpoint_key_outlives_a_change_of_code(table):
    with pytest.raises(ZeroDivisionError):
        table.backfill("out", Upper({10: fail}), batch_size=5, checkpoint_key="v1")
    assert table.backfill("out", lambda batch: batch["v"], checkpoint_key="v1").num_reused == 10


def test_rows_with_equal_inputs_keep_their_own_values(table, path):
    table.backfill("same", lambda batch: [1] * len(batch))
    numbers = iter(range(1000))

    def draw(batch):
        drawn = [next(numbers) for _ in range(len(batch))]
        return fail() if 10 in drawn else drawn

    with pytest.raises(ZeroDivisionError):
        table.backfill("out", draw, inputs="same", batch_size=5)
    table.backfill("out", draw, inputs="same", batch_size=5)
    assert read(path)["out"].to_pylist() == [*range(10), *range(15, 65)]


@pytest.mark.parametrize("damage", [lambda data: data[:-30] + b"x" * 30, lambda data: data[:7]])
def test_a_damaged_checkpoint_is_computed_again(table, path, damage):
    function = Upper({10: fail})
    with pytest.raises(ZeroDivisionError):
        table.backfill("out", function, batch_size=5)
    file = min(path.glob("_graft/*/*"))
    file.write_bytes(damage(file.read_bytes()))
    assert table.backfill("out", function).num_computed == ROWS - 5
    assert_filled(path)


def test_function_keys(lakegraft):
    key = importlib.import_module("lakegraft._function_key").function_key

    def compiled(source):
        names = {"__name__": "program", "functools": functools, "np": np, "dataclasses": dataclasses}
        exec(source, names)
        return key(names["f"])

    instance = "class C:\n def __call__(s, b): s.n += 1; return s.x\nf = C()\n"
    for template in [
        "f = lambda b: b + {}",
        "N = {}\nf = lambda b: [N for _ in b]",
        "def g(b): return {}\nf = lambda b: g(b)",
        "@functools.cache\ndef g(): return {}\nf = lambda b: g()",
        "f = (lambda n: lambda b: n)({})",
        "f = functools.partial(max, key={})",
        "def f(b, *, n={}): pass",
        "CONFIG = dict(model=[{}])\nf = lambda b: CONFIG['model']",
        "W = np.full(5000, {})\nf = lambda b: W",
        "S = {{'a', 'b', {}}}\nf = lambda b: S",
        instance + "f.x = {}",
        "x = {}\ndef f(b): b.x = x",
    ]:
        assert compiled(template.format(1)) == compiled("\n\n" + template.format(1)) != compiled(template.format(2))
    for template in [
        "n = {}\ndef f(b):\n global n\n n += 1",
        "log = [{}]\nf = lambda b: log.append(b)",
        "state = dict(calls={})\ndef f(b): state['calls'] += 1",
        "unused = {}\nf = lambda b: b",
        instance + "f.n = {}",
    ]:
        assert compiled(template.format(1)) == compiled(template.format(2)), template


PROGRAM = """
import sys, lakegraft, pyarrow.compute as pc
path, log, where = sys.argv[1:]
def upper(batch):
    with open(log, "a") as file:
        print(*batch["v"].to_pylist(), file=file)
    print(flush=True)
    return pc.utf8_upper(batch["v"])
with lakegraft.open(path) as table:
    table.backfill("out", upper, inputs="v", batch_size=4, where=where or None)
"""


@pytest.mark.parametrize("where", ["", "true"])
@pytest.mark.parametrize("kill", [os.killpg, os.kill], ids=["all", "python"])
def test_kills(lakegraft, path, tmp_path, stable, where, kill):
    """Each run is killed after some calls, at whatever it is doing by then."""
    lance.write_dataset(numbered(range(ROWS)), path, max_rows_per_file=FRAGMENT, enable_stable_row_ids=stable)
    log, kills = tmp_path / "log", [3, 3, 5]
    for calls in [*kills, None]:
        command = [sys.executable, "-c", PROGRAM, path, log, where]
        folder = Path(lakegraft.__file__).parent.parent
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, start_new_session=True) as program:
            if calls and all(program.stdout.readline() for _ in range(calls)):
                kill(program.pid, signal.SIGKILL)
            assert program.wait(120) in (0, -signal.SIGKILL)
        if lance.dataset(path).count_rows("out IS NULL") == 0 and not leftovers(path):
            break
    assert_filled(path)
    computed = Counter(log.read_text().split())
    assert len(computed) == ROWS and computed.total() <= ROWS + 4 * len(kills)
    assert lance.dataset(path).version == 2 + ROWS // FRAGMENT, "a fragment is written twice"
    assert lakegraft.open(path).verify()["ok"]


def compact(path):
    lance.dataset(path).delete("k = 1")
    lance.dataset(path).optimize.compact_files()


def compact_and_clean(path):
    compact(path)
    lance.dataset(path).cleanup_old_versions(timedelta(0), delete_unverified=True)


def overwrite(path):
    """Give the same row ids to other rows."""
    rows = read(path).sort_by([("k", "descending")])
    lance.write_dataset(rows, path, mode="overwrite", max_rows_per_file=FRAGMENT)


CHANGED = pa.table({"k": [22, 45], "v": ["x", "y"]})
# What another writer does while the second fragment is half computed, and how many rows must then be computed twice.
RACES = {
    "lance_update": (lambda path, table: lance.dataset(path).update({"v": "'x'"}, "k IN (22, 45)"), 1),
    "rows": (lambda path, table: table.merge(CHANGED, on="k", write_mode="rows"), 1),
    "columns": (lambda path, table: table.merge(CHANGED, on="k", write_mode="columns"), 1),
    "other_column": (lambda path, table: lance.dataset(path).update({"w": "0"}, "k IN (22, 45)"), 0),
    "compaction": (lambda path, table: compact(path), 0),
    "grafts_compaction": (lambda path, table: table.compact(), 0),
    "cleanup": (lambda path, table: compact_and_clean(path), 0),
    "new_column": (lambda path, table: lance.dataset(path).add_columns({"z": "k"}), 0),
    "overwrite": (lambda path, table: overwrite(path), 0),
}


@pytest.mark.parametrize("where", [None, "true"])
@pytest.mark.parametrize("race", RACES)
def test_another_writer(table, path, race, where):
    write, repeats = RACES[race]
    function = Upper({30: lambda: write(path, table)})
    assert table.backfill("out", function, inputs="v", where=where, batch_size=5).complete
    assert_filled(path)
    assert len(function.seen) == ROWS + repeats and not leftovers(path)


def test_another_writers_value_stays(table, path):
    table.backfill(
        "out", Upper({30: lambda: table.merge([{"k": 22, "out": "theirs"}], on="k")}), inputs="v", batch_size=5
    )
    assert read(path)["out"][22].as_py() == "theirs"


def test_a_writer_that_never_rests(table, path):
    def function(batch):
        table.merge([{"k": 0, "v": f"{random.random()}"}], on="k")
        return pc.utf8_upper(batch["v"])

    result = table.backfill("out", function, inputs="v")
    assert not result.complete and "again" in result.warnings[0]
    assert read(path)["out"].is_null().to_pylist() == [True] + [False] * (ROWS - 1)


WRITER = """
import random, sys, lance, lakegraft
path, seed = sys.argv[1:]
rng, table = random.Random(seed), lakegraft.open(path)
print(flush=True)
for step in range(25):
    k = rng.randrange(600)
    # Whoever changes the input erases the value.
    row = [{"k": k, "v": f"s{step}", "out": None}]
    try:
        rng.choice([
            lambda: table.merge(row, on="k", write_mode="rows"),
            lambda: table.merge(row, on="k", write_mode="columns"),
            lambda: lance.dataset(path).update({"v": f"'u{step}'", "out": "NULL"}, f"k = {k}"),
            lambda: lance.dataset(path).delete(f"k = {k}"),
            lambda: lance.dataset(path).optimize.compact_files(target_rows_per_fragment=rng.choice([60, 200])),
            lambda: table.compact(target_rows=150),
        ])()
    except (OSError, lakegraft.ConflictError) as error:
        assert "conflict" in repr(error).lower(), error
"""


@pytest.mark.parametrize("seed", range(4))
def test_no_version_has_a_wrong_value(lakegraft, path, stable, seed):
    """Two backfills run beside a process that updates, deletes and compacts."""
    rows = numbered(range(600), 0).append_column("out", pa.nulls(600, pa.string()))
    lance.write_dataset(rows, path, max_rows_per_file=30, enable_stable_row_ids=stable)
    command, folder = [sys.executable, "-c", WRITER, path, str(seed)], Path(lakegraft.__file__).parent.parent

    def upper(batch):
        return pc.utf8_upper(batch["v"])

    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as writer, lakegraft.open(path) as table:

        def fill(_):
            while writer.poll() is None:
                table.backfill("out", upper, inputs="v", batch_size=7)

        writer.stdout.readline()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(fill, range(2)))
        assert writer.returncode == 0 and table.backfill("out", upper, inputs="v").complete
    assert_filled(path)
    dataset = lance.dataset(path)
    for version in range(1, dataset.version + 1):
        assert dataset.checkout_version(version).count_rows("out <> upper(v)") == 0
