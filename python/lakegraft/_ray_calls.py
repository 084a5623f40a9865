"""Calls the function of a backfill in Ray's tasks. Workers get this module by value, so it imports no other of ours."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import pyarrow as pa
import ray
import ray.cloudpickle
from ray.exceptions import RayTaskError

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


class RayCalls:
    """The calls that are under way, oldest first."""

    def __init__(self, function: Callable[[pa.RecordBatch], Any], remote_args: Mapping[str, Any]) -> None:
        # Ray would end a worker after each task that uses a GPU, and the next would load the model again.
        self._options = {"max_calls": 0, "name": "graft backfill", **remote_args}
        self._task = ray.remote(**self._options)(_call)
        self._function = ray.put(function)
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
        self._running.append(self._task.remote([self._function], inputs))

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


def _call(stored: list[ray.ObjectRef[Any]], inputs: bytes) -> tuple[Any]:
    """Run in a worker, which loads the function once. In a tuple, Ray gives the values no meaning of its own."""
    # Each backfill brings its own copy of this module. They share one place, so a worker holds only the last model.
    kept = vars(sys.modules.setdefault("_lakegraft_function", ModuleType("_lakegraft_function")))
    if kept.get("id") != stored[0].hex():
        kept.update(id=None, function=None)
        kept.update(function=ray.get(stored[0]), id=stored[0].hex())
    return (kept["function"](pa.ipc.open_stream(inputs).read_next_batch()),)
