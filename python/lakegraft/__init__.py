"""MERGE INTO for Lance and Paimon tables, on one machine or on Ray. The graft binary in this package does the work."""

from ._local import merge, sql
from ._merge_into import merge_into
from ._outcome import ConflictError, Error, IncompleteError, InputError, Result, UnknownOutcomeError
from ._table import Table, create
from ._table import open as open  # not in __all__, where "import *" would hide the built-in
from ._upkeep import cleanup, compact
from ._versions import diff, history, restore

__all__ = [
    "ConflictError",
    "Error",
    "IncompleteError",
    "InputError",
    "Result",
    "Table",
    "UnknownOutcomeError",
    "cleanup",
    "compact",
    "create",
    "diff",
    "history",
    "merge",
    "merge_into",
    "restore",
    "sql",
]

# Tracebacks and pickles then use the public names.
for _class in (ConflictError, Error, IncompleteError, InputError, Result, Table, UnknownOutcomeError):
    _class.__module__ = __name__
