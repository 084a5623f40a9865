"""Tells whether a function is the same as in an earlier run, so that its checkpoints are still good.

A key that changes without need costs the uncommitted batches. One that stays although the function has changed would
store wrong values. So the key covers all that can be compared between processes: the code, the functions of the same
module that it calls, and the data that it reads from its arguments, its closure and its globals. Of other objects, such
as a model or a client, it covers only the type, since their state differs from run to run.
"""

import dataclasses
import datetime
import decimal
import dis
import enum
import functools
import hashlib
import inspect
import os
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import pyarrow as pa

from ._outcome import InputError

_VALUES = (
    *(type(None), type(...), int, float, complex, str, bytes, range, slice, enum.Enum, os.PathLike, decimal.Decimal),
    *(datetime.date, datetime.time, datetime.timedelta, pa.DataType, pa.Scalar),
)
_MUTATORS = {"append", "extend", "add", "update", "setdefault", "insert", "pop", "popitem", "remove", "clear"}
_LOADS = {"LOAD_CONST", "LOAD_SMALL_INT", "LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_GLOBAL", "LOAD_DEREF"}


def function_key(function: object) -> str:
    hasher = _Hasher()
    try:
        hasher.add(function, called=True)
    except RecursionError:
        raise InputError("the function reads data that is nested too deeply to compare; pass checkpoint_key") from None
    # The meaning of bytecode changes with the release.
    return f"{sys.implementation.cache_tag}-{hasher.hash.hexdigest()}"


class _Hasher:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        # It holds the objects, so that no id is used again.
        self._seen: dict[int, object] = {}
        self._modules: set[str | None] = set()

    def _text(self, *parts: object) -> None:
        self.hash.update(repr(parts).encode())

    def add(self, value: Any, *, called: bool = False) -> None:
        """Add a value. One that is called is the user's own code, wherever it is defined."""
        kind = type(value)
        self._text(kind.__module__, kind.__qualname__)
        if isinstance(value, _VALUES):
            self._text(value)
        elif isinstance(value, tuple | list | dict | set | frozenset):
            self._collection(value)
        elif isinstance(value, re.Pattern):
            self._text(value.pattern, value.flags)
        elif isinstance(value, ModuleType):
            self._text(value.__name__)
        elif isinstance(value, CodeType):
            self._text(value.co_code, value.co_names, value.co_exceptiontable, value.co_argcount, value.co_varnames)
            self.add(value.co_consts)
        elif isinstance(value, pa.Array | pa.ChunkedArray | pa.RecordBatch | pa.Table):
            self._arrow(value)
        elif kind.__module__ == "numpy" and hasattr(value, "tobytes") and not value.dtype.hasobject:
            self._text(value.dtype, value.shape)
            self.hash.update(value.tobytes())
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            self._object(value, called)

    def _collection(self, value: Any) -> None:
        if id(value) in self._seen:  # it holds itself
            return
        self._seen[id(value)] = value
        self._text(len(value))
        if isinstance(value, set | frozenset):  # whose order differs between processes
            self._text(sorted(map(function_key, value)))
        else:
            for item in value.items() if isinstance(value, dict) else value:
                self.add(item)
        del self._seen[id(value)]

    def _arrow(self, value: Any) -> None:
        table = pa.table([value], ["value"]) if isinstance(value, pa.Array | pa.ChunkedArray) else value
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write(table)
        self.hash.update(sink.getvalue())

    def _object(self, value: Any, called: bool) -> None:
        if isinstance(value, functools.partial):
            self.add(value.func, called=called)
            self.add((value.args, value.keywords))
        elif isinstance(value, MethodType):
            self._text(value.__name__)
            self.add(value.__self__, called=called)
            self.add(value.__func__, called=called)
        elif isinstance(value, FunctionType):
            self._function(value, called)
        elif isinstance(value, type):
            self._class(value, called)
        elif inspect.isroutine(value):  # built in, or wrapped by functools.cache
            self._text(getattr(value, "__module__", None), getattr(value, "__qualname__", None))
            self.add(getattr(value, "__wrapped__", None), called=called)
        else:
            kind = type(value)
            self.add(kind, called=called)
            holds_settings = dataclasses.is_dataclass(value) or hasattr(kind, "model_dump")
            if holds_settings or kind.__name__ in ("Namespace", "SimpleNamespace") or kind.__module__ in self._modules:
                self._attributes(value)

    def _function(self, function: FunctionType, called: bool) -> None:
        if called:
            self._modules.add(function.__module__)
        if function.__module__ not in self._modules:
            self._text(function.__module__, function.__qualname__)
            return
        code = function.__code__
        self.add((code, function.__defaults__, function.__kwdefaults__))
        self.add(getattr(function, "__wrapped__", None), called=called)
        named = {step.argval for step in _instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        read = {name: function.__globals__[name] for name in named & function.__globals__.keys()}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                read[name] = cell.cell_contents
            except ValueError:  # it is not assigned yet
                continue
        for name in sorted(read.keys() - _changed_by(code)):
            self._text(name)
            self.add(read[name])

    def _class(self, kind: type, called: bool) -> None:
        self._text(kind.__module__, kind.__qualname__)
        if called:
            self._modules.add(kind.__module__)
        for base in kind.__mro__:
            if base.__module__ in self._modules:
                for name, member in vars(base).items():
                    code = getattr(member, "__func__", None) or getattr(member, "fget", None) or member
                    if isinstance(code, FunctionType) or not name.startswith("_"):
                        self._text(name)
                        self.add(code)

    def _attributes(self, value: object) -> None:
        changed: set[str] = set()
        for name, method in inspect.getmembers_static(type(value), inspect.isfunction):
            if name not in ("__init__", "__post_init__"):
                changed |= _changed_by(method.__code__)
        slots = [name for name, _ in inspect.getmembers_static(type(value), inspect.ismemberdescriptor)]
        for name in sorted({*getattr(value, "__dict__", ()), *slots}):
            if f".{name}" not in changed:
                self._text(name)
                self.add(getattr(value, name, None))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield those of a function, and of the functions and comprehensions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _changed_by(code: CodeType) -> set[str]:
    """Return the variables and the .attributes that code assigns or adds to. They are counters, logs and caches."""

    def name(step: dis.Instruction) -> str:
        return f".{step.argval}" if step.opname.endswith("_ATTR") else str(step.argval)

    steps = list(_instructions(code))
    changed = {name(step) for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")}
    for step, after, last in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR"):
            calls_mutator = after.opname in ("LOAD_ATTR", "LOAD_METHOD") and after.argval in _MUTATORS
            # These are name[key] = value and name[key] += value.
            sets_item = last.opname == "STORE_SUBSCR" or (last.opname == "COPY" and last.arg == 2)
            if calls_mutator or (after.opname in _LOADS and sets_item):
                changed.add(name(step))
    return changed
