"""A run that is killed at any moment leaves the old version or the new one, and no spill file."""

import random
import shutil
import signal
import subprocess
import time
from collections import Counter

import lance
import pyarrow.compute as pc
import pytest

from checks import assert_same, numbered, ordered, upserted
from command import Exit

OLD = numbered(range(20_000))
CHANGES = numbered(range(5_000, 35_000, 2), 1)
LARGE = CHANGES.set_column(1, "v", pc.utf8_lpad(CHANGES["v"], 1400))

# The number of runs, the command, its flags, and the source of a merge.
JOBS = {
    "merge_rows": (50, ["merge"], ["--write-mode", "rows"], CHANGES),
    "merge_columns": (50, ["merge"], ["--write-mode", "columns"], CHANGES),
    "merge_spilling": (20, ["merge"], ["--memory", "64MiB"], LARGE),
    "compact": (30, ["compact"], [], None),
    "optimize": (30, ["index", "optimize"], [], None),
    "cleanup": (20, ["cleanup"], ["--older-than", "0s", "--grace", "0s"], None),
}


@pytest.mark.parametrize("name", JOBS)
def test_killed_runs(graft, path, tmp_path, name):
    runs, command, flags, source = JOBS[name]
    original, temp = tmp_path / "original", tmp_path / "temp"
    temp.mkdir()
    table = lance.write_dataset(
        numbered(range(-500, 12_000)), original, max_rows_per_file=4000, enable_stable_row_ids=True
    )
    table.create_scalar_index("k", "BTREE")
    table.delete("k < 0")
    table.update({"w": "w"}, "k < 100")
    table.insert(OLD.slice(12_000))
    words, new = [*command, path, *flags], OLD
    if source:
        words, new = [*words, graft.parquet(source), "--on", "k", "--temp-dir", temp], upserted(OLD, source)

    def start():
        shutil.rmtree(path, ignore_errors=True)
        shutil.copytree(original, path)
        return subprocess.Popen([graft.binary, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)

    if source is LARGE:  # it does spill
        shutil.copytree(original, path)
        assert graft.json(*words[:-1], temp / "absent", code=Exit.FAILED)["committed"] is False

    # The moments of the kills follow the length of a run, wherever the load of the machine takes that.
    with start() as process:
        began = time.perf_counter()
        assert process.wait() == Exit.DONE
        longest = 1.2 * (time.perf_counter() - began)
    last = lance.dataset(path).version

    rng, outcomes = random.Random(name), Counter()
    for run in range(runs):
        how = signal.SIGTERM if run % 4 == 3 else signal.SIGKILL
        with start() as process:
            time.sleep(longest * rng.random() ** 0.6)
            process.send_signal(how)
            _, message = process.communicate(timeout=60)
        code, now = process.returncode, lance.dataset(path)
        longest *= 0.88 if code == Exit.DONE else 1.03
        outcomes[code, now.version] += 1

        # A compaction first commits a version that only reserves fragment ids.
        old = [table.version, *([last - 1] if name == "compact" else [])]
        allowed = {Exit.DONE: [last], -signal.SIGKILL: [*old, last]}
        if how == signal.SIGTERM:  # it can come before graft listens for it
            allowed = {Exit.DONE: [last], Exit.INTERRUPTED: old, -signal.SIGTERM: [table.version]}
        assert now.version in allowed.get(code, []), (code, message)
        assert not list(temp.iterdir())
        graft.run("verify", path)
        now.validate()
        expected = new if now.version == last else OLD
        assert_same(ordered(now.to_table()), expected)
        assert_same(ordered(now.to_table(filter="k IN (50, 5000, 13000)")), expected.take([50, 5000, 13000]))
        if run % 5 == 0:
            graft.run(*words)
            assert_same(ordered(lance.dataset(path).to_table()), new)
    assert any(code == -signal.SIGKILL for code, _ in outcomes), outcomes
