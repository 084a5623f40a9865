"""Many graft processes write to one table at once, on disk and on MinIO, with no lock and the default retries."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import lance
import pyarrow as pa
import pytest

from checks import assert_agree

WRITERS, MERGES = 8, 25
ADD = ("MATCHED THEN UPDATE SET n = t.n + s.n", "NOT MATCHED THEN INSERT *")


def counters(keys, n):
    return pa.table({"k": pa.array(keys, pa.int64()), "n": pa.array([n] * len(keys), pa.int64())})


def create(location, stable=True):
    """Make a table of the counters 0 to 399, all zero, in four fragments."""
    return lance.write_dataset(counters(range(400), 0), location, max_rows_per_file=100, enable_stable_row_ids=stable)


def overlapping(writer, step):
    """One key that all want, two that some want, and one that is new to whoever gets to this step first."""
    return [0, *random.Random(writer * 1000 + step).sample(range(1, 400, 50), 2), 1000 + step]


def increment(graft, location, batches, flags, rows=lambda keys: counters(keys, 1)):
    """Run each list of batches in a thread of its own, one process a batch. Return all results."""
    sources = [[graft.arrow(rows(keys)) for keys in own] for own in batches]

    def write(own):
        return [graft.merge(location, source, *flags(step), when=ADD) for step, source in enumerate(own)]

    with ThreadPoolExecutor(len(sources)) as pool:
        return [result for results in pool.map(write, sources) for result in results]


def assert_counts(graft, location, batches, others=()):
    """Every key is there once, and counts the batches that had it."""
    expected = Counter(dict.fromkeys([*range(400), *others], 0))
    expected.update(key for own in batches for keys in own for key in keys)
    rows = assert_agree(graft, location)
    assert sorted(zip(rows["k"].to_pylist(), rows["n"].to_pylist(), strict=True)) == sorted(expected.items())
    graft.run("verify", location)


def test_overlapping_keys(graft, location, mode):
    create(location, stable=mode == "rows")
    batches = [[overlapping(writer, step) for step in range(MERGES)] for writer in range(WRITERS)]
    results = increment(graft, location, batches, lambda _: ["--write-mode", mode])
    assert sorted(result["version"] for result in results) == list(range(2, 2 + WRITERS * MERGES))
    assert sum(result["num_inserted"] for result in results) == MERGES
    assert max(result["attempts"] for result in results) > 1
    assert_counts(graft, location, batches)


def test_disjoint_keys_write_their_data_once(graft, location, mode):
    # Replacing a column conflicts for a whole fragment, so in that mode each writer has its own.
    own, ballast = 400 // WRITERS, random.Random(0).randbytes(1 << 20)
    rows = counters(range(400), 0).append_column("ballast", pa.nulls(400, pa.binary()))
    lance.write_dataset(rows, location, max_rows_per_file=own if mode == "columns" else 400)
    batches = [[[w * own + step, w * own + 20, 1000 + w * own + step] for step in range(6)] for w in range(WRITERS)]

    def source(keys):
        return counters(keys, 1).append_column("ballast", pa.array([None, None, ballast]))

    results = increment(graft, location, batches, lambda _: ["--write-mode", mode], source)
    assert max(result["attempts"] for result in results) > 1
    assert all(1 < result["bytes_written"] / len(ballast) < 2 for result in results)
    assert_counts(graft, location, batches)


def test_beside_lance(graft, location, mode):
    create(location, stable=mode == "columns").create_scalar_index("k", "BTREE")
    appended, done, stop = [], Counter(append=0, compact=0, optimize=0), threading.Event()

    def append(table):
        table.insert(counters([key := 5000 + len(appended)], 0))
        appended.append(key)

    jobs = {
        "append": append,
        "compact": lambda table: table.optimize.compact_files(),
        "optimize": lambda table: table.optimize.optimize_indices(),
    }

    def maintain():
        while not stop.wait(0.05):
            for name, job in jobs.items():
                try:
                    job(lance.dataset(location))
                    done[name] += 1
                except (OSError, RuntimeError) as error:
                    assert "conflict" in str(error).lower(), error

    merges = 10 if location.startswith("s3://") else MERGES  # MinIO is slow
    batches = [[overlapping(writer, step) for step in range(merges)] for writer in range(WRITERS)]

    def flags(step):
        # Lance can lose every race, so halfway each writer waits until all its jobs have got through again.
        before = done.copy()
        while step == merges // 2 and (done - before).keys() != jobs.keys() and not maintenance.done():
            time.sleep(0.02)
        return ["--write-mode", mode]

    with ThreadPoolExecutor(1) as pool:
        maintenance = pool.submit(maintain)
        try:
            results = increment(graft, location, batches, flags)
        finally:
            stop.set()
        maintenance.result()
    versions = [result["version"] for result in results]
    assert max(versions) - min(versions) >= len(versions), "Lance committed nothing between the merges"
    assert_counts(graft, location, batches, appended)
    table = lance.dataset(location)
    for key in [0, 1000, *batches[3][7], *appended[-1:]]:
        found = [table.to_table(filter=f"k = {key}", use_scalar_index=use) for use in (True, False)]
        assert found[0] == found[1] and found[0].num_rows == 1


def test_replays_race_with_themselves(graft, location):
    create(location)
    batches = [overlapping(0, step) for step in range(8)]
    results = increment(graft, location, [batches] * WRITERS, lambda step: ["--commit-id", f"batch {step}"])
    assert sorted(result["version"] for result in results if result["committed"]) == list(range(2, 10))
    assert [result["version"] for result in results] == list(range(2, 10)) * WRITERS
    assert all(result["committed"] != result.get("replayed", False) for result in results)
    assert_counts(graft, location, [batches])


@pytest.mark.parametrize("tool", ["graft", "lance"])
def test_replays_across_other_commits(graft, location, tool):
    def send(name):
        result = graft.merge(location, counters([0], 1), "--commit-id", name, when=ADD)
        return result["committed"], result["version"]

    create(location)
    assert (send("a"), send("b")) == ((True, 2), (True, 3))
    lance.dataset(location).insert(counters([5000], 0))
    lance.dataset(location).create_scalar_index("k", "BTREE")
    lance.dataset(location).optimize.compact_files()
    assert (send("a"), send("b")) == ((False, 2), (False, 3))

    if tool == "graft":
        graft.run("restore", location, 2)
    else:
        lance.dataset(location, version=2).restore()
    again = lance.dataset(location).version + 1
    assert (send("a"), send("b")) == ((False, 2), (True, again))

    lance.dataset(location).insert(counters([5001], 0))
    if tool == "graft":
        graft.run("cleanup", location, "--older-than", "0s")
    else:
        lance.dataset(location).cleanup_old_versions(timedelta(0))
    assert len(lance.dataset(location).versions()) == 1
    assert (send("a"), send("b")) == ((False, 2), (False, again))
    assert_counts(graft, location, [[[0], [0]]], [5001])
