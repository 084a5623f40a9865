"""Table.backfill with its function in Ray's tasks."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import lance
import pyarrow.compute as pc
import pytest
import ray.cloudpickle

from checks import numbered, ordered

from .rig import wait_for

pytestmark = pytest.mark.usefixtures("driver")


@pytest.fixture
def table(lakegraft, path):
    lance.write_dataset(numbered(range(60)), path, max_rows_per_file=20, enable_stable_row_ids=True)
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with lakegraft.open(path) as opened:
        yield opened
    ray.cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def assert_filled(path):
    rows = ordered(lance.dataset(path).to_table())
    assert rows["out"].to_pylist() == [text.upper() for text in rows["v"].to_pylist()]
    assert not list(path.glob("_graft/*"))


def upper(batch):
    return pc.utf8_upper(batch["v"])


def test_a_model_is_sent_once_and_loaded_once_in_each_worker_which_then_ends(table, path, tmp_path):
    def note(event):
        with (tmp_path / event).open("a") as log:
            print(os.getpid(), file=log)

    class Model:
        def __getstate__(self):
            note("pickled")
            return {"weights": 1}

        def __setstate__(self, state):
            note("loaded")

        def __call__(self, batch):
            note("called")
            return upper(batch)

    result = table.backfill("out", Model(), batch_size=5, ray_remote_args={}, checkpoint_key="model")
    assert (result.num_computed, result.num_updated, result.commits) == (60, 60, 4)
    assert_filled(path)
    pickled, loaded, called = ((tmp_path / event).read_text().split() for event in ("pickled", "loaded", "called"))
    assert (len(pickled), len(called)) == (1, 12)
    assert sorted(loaded) == sorted(set(called))
    assert str(os.getpid()) not in called
    wait_for(lambda: not any(Path("/proc", worker).exists() for worker in loaded))


def test_an_exception_comes_back_and_the_batches_before_it_are_kept(table, path):
    class BadRowError(Exception):
        pass

    def failing(batch):
        if 35 in batch["k"].to_pylist():
            raise BadRowError("row", 35)
        return upper(batch)

    with pytest.raises(BadRowError) as caught:
        table.backfill("out", failing, batch_size=5, ray_remote_args={}, checkpoint_key="upper")
    assert (type(caught.value), caught.value.args) == (BadRowError, ("row", 35))
    result = table.backfill("out", upper, checkpoint_key="upper")
    assert (result.num_reused, result.num_computed) == (15, 25)
    assert_filled(path)


@pytest.fixture
def ctrl_c():
    """A process that a script has started in the background ignores SIGINT."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_cancels_the_tasks(table, tmp_path):
    def stalling(_batch):
        (tmp_path / f"running-{os.getpid()}").touch()
        time.sleep(600)

    def workers():
        return [Path("/proc", file.name.removeprefix("running-")) for file in tmp_path.glob("running-*")]

    def interrupt():
        wait_for(lambda: len(workers()) == 2)  # the batches of two fragments, at once
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        table.backfill("out", stalling, ray_remote_args={}, workers=2)
    wait_for(lambda: not any(worker.exists() for worker in workers()))


def test_workers_need_ray(lakegraft, table):
    with pytest.raises(lakegraft.InputError, match="ray_remote_args"):
        table.backfill("out", upper, workers=2)
