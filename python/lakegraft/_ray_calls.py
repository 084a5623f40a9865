"""Calls the function of a backfill in Ray's tasks. Workers get this module by value, so it imports no other of ours."""

from __future__ import annotations

import os
import sys
import threading
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa
import ray
import ray.cloudpickle
from ray.exceptions import RayTaskError

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])

# In a worker, the function once it has been loaded.
_loaded: list[Callable[[pa.RecordBatch], Any]] = []
# In a worker, what will end it.
_watched: list[ray.ObjectRef[Any]] = []


class RayCalls:
    """The calls that are under way, oldest first."""

    def __init__(self, function: Callable[[pa.RecordBatch], Any], remote_args: Mapping[str, Any]) -> None:
        # Ray would end a worker after each task that uses a GPU, and the next would load the model again.
        self._options = {"max_calls": 0, "name": "graft backfill", **remote_args}
        self._options["runtime_env"] = _with_own_workers(remote_args.get("runtime_env") or {})
        self._task = ray.remote(**self._options)(_call)
        self._function = ray.put(function)
        end_options: dict[str, Any] = {"num_cpus": 0, "max_retries": -1, "name": "graft backfill end"}
        self._end = ray.remote(**end_options)(_await_cancel).remote()
        self._running: deque[ray.ObjectRef[tuple[Any]]] = deque()

    def enough_batches(self) -> int:
        """Return twice the tasks that the cluster can run at once, so that one is ready whenever another ends."""
        needs = {"CPU": 1, **(self._options.get("resources") or {})}
        for resource, option in ("CPU", "num_cpus"), ("GPU", "num_gpus"), ("memory", "memory"):
            if self._options.get(option) is not None:
                needs[resource] = self._options[option]
        resources = ray.cluster_resources()
        fitting = [resources.get(resource, 0) / amount for resource, amount in needs.items() if amount]
        return 2 * max(1, int(min(fitting, default=resources.get("CPU", 1))))

    def start(self, inputs: bytes) -> None:
        # Inside a list, Ray leaves the function in its store until the worker asks for it.
        self._running.append(self._task.remote([self._function, self._end], inputs))

    def next(self) -> Any:
        """Return what the oldest call returned, or raise what it raised."""
        try:
            (values,) = ray.get(self._running[0])
        except RayTaskError as error:
            error.cause.add_note(f"The function raised this on Ray:\n{error}")
            raise error.cause from None
        self._running.popleft()
        return values

    def close(self) -> None:
        while self._running:
            # Only force stops a function that is inside native code, as most models are.
            ray.cancel(self._running.pop(), force=True)
        ray.cancel(self._end, force=True)


def _with_own_workers(runtime_env: Mapping[str, Any]) -> dict[str, Any]:
    """Return an environment like no other. Ray gives its workers no other task, so they can be ended."""
    return {**runtime_env, "env_vars": {**(runtime_env.get("env_vars") or {}), "LAKEGRAFT_BACKFILL": uuid.uuid4().hex}}


def _await_cancel() -> None:
    """Last as long as the backfill. A driver cannot address a worker, but every worker can wait for this task."""
    threading.Event().wait()


def _call(stored: list[ray.ObjectRef[Any]], inputs: bytes) -> tuple[Any]:
    """Run in a worker, which loads the function once. In a tuple, Ray gives the values no meaning of its own."""
    function, end = stored
    if not _watched:
        _watched.append(end)
        # Dropping the function would not do: frameworks keep the GPU's memory until their process ends.
        end.future().add_done_callback(lambda _: os._exit(0))
    if not _loaded:
        _loaded.append(ray.get(function))
    return (_loaded[0](pa.ipc.open_stream(inputs).read_next_batch()),)
