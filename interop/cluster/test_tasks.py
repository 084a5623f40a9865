"""Merges whose tasks run on the cluster, carried there by one driver."""

import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import lance
import pyarrow as pa
import pytest

from bench.cluster import relay
from checks import numbered
from command import Exit

from .rig import STALL, contents, counts, exchanged, processes, relayed, rigged, wait_for

pytestmark = pytest.mark.usefixtures("driver")

CLAUSES = [
    ["MATCHED AND s.w % 7 = 0 THEN DELETE", "MATCHED AND t.w % 3 = 0 THEN UPDATE SET v = s.v || t.v", None],
    ["MATCHED THEN UPDATE SET *", "MATCHED AND s.w > t.w THEN UPDATE SET w = t.w + s.w"],
    ["NOT MATCHED THEN INSERT *", "NOT MATCHED AND s.w % 2 = 0 THEN INSERT (k, w) VALUES (s.k, -s.w)", None],
    ["NOT MATCHED BY SOURCE AND t.k % 11 = 0 THEN DELETE", "NOT MATCHED BY SOURCE AND t.k < 99 THEN UPDATE SET w = 0"]
    + [None] * 2,
]


def twins(graft, location, rows):
    """Write the table, and return the path of an equal one."""
    for table in (location, twin := graft.scratch / "twin.lance"):
        lance.write_dataset(rows, table, max_rows_per_file=len(rows) // 4, enable_stable_row_ids=True)
    return twin


def random_rows(dice, count):
    keys = [dice.randrange(3000) if dice.random() < 0.98 else None for _ in range(count)]
    texts = [dice.choice([None, "", "é" * 30, str(k)]) for k in keys]
    return pa.table([keys, texts, [dice.randrange(5000) for _ in keys]], numbered([]).schema)


@pytest.mark.parametrize("partitions", [1, 3, 32])
def test_random_merges_equal_local_ones(graft, minio, location, partitions):
    dice = random.Random(f"{partitions} {location.startswith('s3')}")
    twin = twins(graft, location, numbered(range(2000)))
    for turn, rule in enumerate(["first", "last", "max:w", "error"]):
        if turn == 1:
            for table in (location, twin):
                lance.dataset(table).create_scalar_index("k", "BTREE")
        sources = [graft.parquet(random_rows(dice, n), row_group_size=200) for n in (700, 0, dice.randrange(500))]
        clauses = [word for options in CLAUSES if (clause := dice.choice(options)) for word in ("--when", clause)]
        args = [*sources, "--on", "k", *clauses, "--duplicates", rule, "--use-index", dice.choice(["always", "never"])]
        args += ["--write-mode", dice.choice(["rows", "columns"])]
        code = Exit.BAD_INPUT if rule == "error" else Exit.DONE
        got = relayed(graft.binary, "merge", location, *args, "--partitions", partitions, code=code)
        assert counts(got) == counts(graft.json("merge", twin, *args, code=code))
        assert contents(location) == contents(twin)
        assert not exchanged(minio, location)


@pytest.mark.parametrize("partitions", [1, 32])
@pytest.mark.parametrize(("rule", "winner"), [("first", 0), ("last", 399_999)])
def test_one_hot_key_across_blocks(graft, path, partitions, rule, winner):
    lance.write_dataset(numbered(range(10)), path)
    keys = [1000 + row % 500 if row % 100 == 50 else 7 for row in range(400_000)]
    source = graft.parquet(pa.table({"k": keys, "w": range(len(keys))}), row_group_size=30_000)
    got = relayed(graft.binary, "merge", path, source, "--on", "k", "--duplicates", rule, "--partitions", partitions)
    assert (got["num_updated"], got["num_inserted"], got["num_duplicates"]) == (1, 5, len(keys) - 6)
    assert lance.dataset(path).to_table(filter="k = 7")["w"].to_pylist() == [winner]


# The parent of a worker is a process of Ray's. At the first try of each bundle that dies, in turn just after the worker
# has got its spec, and when it has written all its files.
KILL = """
touch kills
retries=0; rmdir retry 2>/dev/null && retries=1
pass_retry() { [ $retries = 0 ] || head -n 1; }
die() { mkdir retry; echo >> kills; kill -9 $PPID; }
if [ $(( $(wc -l < kills) % 2 )) = 0 ]; then
    mkfifo specs$$; exec 3<&0
    { pass_retry; read -r spec && echo "$spec" && die; } <&3 >specs$$ &
    "$graft" "$@" <specs$$ | { pass_retry; cat >/dev/null; }  # a quick worker must not answer before the kill
    kill $!  # a worker also ends by itself, once the merge has
else
    "$graft" "$@" | { pass_retry; read -r _ && die; }
fi
exit 1
"""


def test_a_worker_is_killed_in_each_stage(graft, minio, path):
    twin = twins(graft, path, numbered(range(2000)))
    args = [graft.parquet(numbered(range(1500, 2500), 1), row_group_size=300), "--on", "k", "--workers", 1]
    got = relayed(rigged(graft, KILL), "merge", path, *args, "--partitions", 3)
    assert len((graft.scratch / "kills").read_text()) >= 8  # stage, scatter, scan, join, decide, admit, route, write
    assert counts(got) == counts(graft.json("merge", twin, *args))
    assert (lance.dataset(path).version, contents(path)) == (2, contents(twin))
    wait_for(lambda: not processes())
    assert not exchanged(minio, path)


def test_a_task_that_always_dies(graft, minio, path):
    lance.write_dataset(numbered(range(10)), path)
    binary = rigged(graft, "echo out of memory >&2; exit 9")
    got = relayed(binary, "merge", path, graft.parquet(numbered([1], 1)), "--on", "k", code=Exit.FAILED)
    assert "exit code 9 out of memory" in got["error"]
    assert lance.dataset(path).version == 1 and not exchanged(minio, path)


def test_a_lost_race_is_run_again(graft, location):
    lance.write_dataset(numbered(range(10)), location)
    rival = (
        f"""mkdir raced 2>/dev/null && "$graft" merge '{location}' '{graft.parquet(numbered([20], 1))}' --on k >&2"""
    )
    got = relayed(rigged(graft, rival), "merge", location, graft.parquet(numbered([20], 2)), "--on", "k")
    assert (got["attempts"], got["version"], got["num_updated"], got["num_inserted"]) == (2, 3, 1, 0)
    assert lance.dataset(location).to_table(filter="k = 20") == numbered([20], 2)


def test_cleanup_finds_the_files_of_a_dead_coordinator(graft, minio, location):
    lance.write_dataset(numbered(range(10)), location)
    args = ["merge", location, str(graft.parquet(numbered([1], 1))), "--on", "k", "--workers", "1", "--relay"]
    running = relay()(rigged(graft, STALL), args)
    with ThreadPoolExecutor() as pool:
        code = pool.submit(running.serve, print)
        try:
            wait_for((graft.scratch / "stalled").exists)
        finally:
            os.kill(running.process.pid, signal.SIGKILL)
    assert code.result() == -signal.SIGKILL
    wait_for(lambda: not processes())
    graft.run("cleanup", location)
    assert exchanged(minio, location), "young files may be those of a running merge"
    graft.run("cleanup", location, "--grace", "0s")
    assert not exchanged(minio, location)
