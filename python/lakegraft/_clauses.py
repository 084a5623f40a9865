"""Clauses as pypaimon spells them, and their SQL."""

from __future__ import annotations

import datetime
import decimal
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from ._outcome import InputError

Spec: TypeAlias = Literal["*"] | Mapping[str, Any]

_STRING = r"'(?:[^']|'')*'"
# The qualifier s., or something in which it would be none.
_SOURCE = re.compile(rf"""{_STRING}|"[^"]*"|`[^`]*`|--.*|/\*[\s\S]*?\*/|(?<![\w.])((?i:s|source))(?=\s*\.)""")


@dataclass(frozen=True)
class Expression:
    sql: str


# A string has the meaning that pypaimon gives it, which is DataFusion's.
Condition: TypeAlias = str | Expression | None


def expr(sql: str) -> Expression:
    """Any expression in graft's SQL, in which t is the table and s the source."""
    return Expression(f"({sql}\n)")  # the line's end closes a comment


def source_col(name: str) -> Expression:
    return Expression(f"s.{_name(name)}")


def target_col(name: str) -> Expression:
    return Expression(f"t.{_name(name)}")


def lit(value: Any) -> Expression:
    """A constant, even if it is a string that looks like a column. It is cast to the type of its column."""
    if not isinstance(value, str | int | float | list | tuple | dict | None):
        value = _plain(value)
    if value is None:
        return Expression("NULL")
    if isinstance(value, int):
        return Expression(json.dumps(value))
    if isinstance(value, float):
        return Expression(f"CAST('{float(value)}' AS double)")
    text = value if isinstance(value, str) else json.dumps(value, default=_plain)
    return Expression("'" + text.replace("'", "''") + "'")


class WhenMatched:
    """A clause for table rows that have a source row: WhenMatched.update(...) or WhenMatched.delete(...)."""

    def __init__(
        self,
        action: Literal["update", "delete"] = "update",
        *,
        update: Spec | None = None,
        condition: Condition = None,
    ) -> None:
        if (action, update is None) not in (("update", False), ("delete", True)):
            raise InputError("WhenMatched takes either update=, or the action 'delete'")
        # As in pypaimon, an instance's update and delete hide the class's.
        vars(self).update(update=update, delete=action == "delete")
        self.condition = condition

    @classmethod
    def update(cls, update: Spec = "*", condition: Condition = None) -> WhenMatched:
        return cls(update=update, condition=condition)

    @classmethod
    def delete(cls, condition: Condition = None) -> WhenMatched:
        return cls("delete", condition=condition)


@dataclass
class WhenNotMatched:
    """A clause for source rows that have no table row."""

    insert: Spec
    condition: Condition = None


def clauses(
    matched: Sequence[WhenMatched],
    not_matched: Sequence[WhenNotMatched],
    keys: Mapping[str, str],
    columns: Sequence[str],
    *,
    itself: bool,
) -> list[str]:
    """Return the SQL. A table that is merged with itself needs no source, so all its rows then go unmatched."""
    if not matched and not not_matched:
        raise InputError("give a clause in when_matched or when_not_matched")
    if itself and not_matched:
        raise InputError("a table that is merged with itself on _ROW_ID has no row for when_not_matched")
    texts = []
    for clause in matched:
        action = "DELETE"
        if (spec := vars(clause)["update"]) is not None:
            values = _values(spec, keys, columns)
            if spec == "*":  # a matched row has its key already
                values = {name: value for name, value in values.items() if name not in keys} or values
            action = "UPDATE SET " + ", ".join(f"{_name(name)} = {value}" for name, value in values.items())
        text = _then(clause.condition, action)
        if itself:
            texts.append("NOT MATCHED BY SOURCE" + _SOURCE.sub(lambda found: "t" if found[1] else found[0], text))
        else:
            texts.append("MATCHED" + text)
    for insert in not_matched:
        values = {name: source_col(keys[name]).sql for name in keys if name in columns}
        values |= _values(insert.insert, keys, columns)
        action = f"INSERT ({', '.join(map(_name, values))}) VALUES ({', '.join(values.values())})"
        texts.append("NOT MATCHED" + _then(insert.condition, action))
    return texts


def _then(condition: Condition, action: str) -> str:
    if condition is None:
        return f" THEN {action}"
    if isinstance(condition, Expression):
        return f" AND {condition.sql} THEN {action}"
    return f" AND datafusion{expr(condition).sql} THEN {action}"


def _values(spec: Spec, keys: Mapping[str, str], columns: Sequence[str]) -> dict[str, str]:
    # SQL's * would pass over a column that the source lacks, and refuse one that the table lacks.
    if spec == "*":
        return {name: source_col(keys.get(name, name)).sql for name in columns}
    if not isinstance(spec, Mapping):
        raise TypeError(f"update and insert take '*' or a mapping of columns to values, not {type(spec).__name__}")
    if not spec:
        raise InputError("update and insert need at least one column")
    return {name: _value(name, value).sql for name, value in spec.items()}


def _value(column: str, value: Any) -> Expression:
    if isinstance(value, Expression):
        return value
    if callable(value):
        raise TypeError(f"the value of {column!r} is a callable, which graft cannot run; write it with expr()")
    if isinstance(value, str):
        if re.fullmatch(_STRING, value):
            return Expression(value)
        if value.startswith(("s.", "t.")):
            return Expression(value[:2] + _name(value[2:]))
    match type(value).__module__.partition(".")[0], type(value).__name__:
        case "pypaimon", "SourceColumnRef":
            return source_col(value.column)
        case "pypaimon", "TargetColumnRef":
            return target_col(value.column)
        case "pypaimon", "LiteralValue":
            return lit(value.value)
    return lit(value)


def _name(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def _plain(value: Any) -> Any:
    """Return the value in a type that JSON has."""
    if isinstance(value, bytes | bytearray):
        return "\\x" + value.hex()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    for method in ("as_py", "tolist"):  # of pyarrow's and NumPy's
        if hasattr(value, method):
            return json.loads(json.dumps(getattr(value, method)(), default=_plain))
    raise TypeError(f"graft has no constant of the type {type(value).__name__}; write it with expr()")
