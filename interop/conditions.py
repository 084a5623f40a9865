"""Rows, and random conditions on them, for holding graft against the peers that evaluate SQL with DataFusion."""

import datetime as dt
import random
from decimal import Decimal
from typing import Any

import pyarrow as pa

MOMENTS = [
    dt.datetime(2025, 3, 4),
    dt.datetime(2025, 3, 4, 5, 6, 7, 8000),
    dt.datetime(2025, 3, 4, 5, 6, 7, 8009),
    dt.datetime(2024, 1, 31, 23, 59, 59),
    dt.datetime(1969, 12, 31, 23, 59, 59, 999500),
]
TEXTS = ["keep_1", "keepX1", "other", "", "a\\b", "a%", " pad\u00a0", "Straße", "ΟΔΟΣ", "\u017f", "İ", "7", "a\nb"]
FLOATS = [0.0, -0.0, 0.1, 0.5, -2.5, 2.675, 7.0, 16777216.0, float("nan"), -float("nan")]
COLUMNS: dict[str, tuple[pa.DataType, list[Any]]] = {
    "i": (pa.int32(), [-7, -1, 0, 1, 2, 7, 100, 16777217]),
    "n": (pa.int64(), [-3, 1, 2, 3, 7]),
    "tiny": (pa.int8(), [-100, 1, 2, 7, 100]),
    "f": (pa.float32(), FLOATS),
    "d": (pa.float64(), FLOATS),
    "m": (pa.decimal128(10, 2), [Decimal(text) for text in ["-2.50", "0.10", "1.10", "7.00", "12345.67"]]),
    "v": (pa.string(), TEXTS),
    "w": (pa.string(), TEXTS),
    "b": (pa.bool_(), [True, False]),
    "c": (pa.bool_(), [True, False]),
    "day": (pa.date32(), [moment.date() for moment in MOMENTS]),
    "ms": (pa.timestamp("ms"), MOMENTS),
    "us": (pa.timestamp("us"), MOMENTS),
    "utc": (pa.timestamp("us", "UTC"), MOMENTS),
    "clock": (pa.time32("ms"), [moment.time() for moment in MOMENTS]),
}
ROWS = pa.table(
    {"k": range(150)}
    | {
        name: pa.array(random.Random(name).choices([*values, None], k=150), kind)
        for name, (kind, values) in COLUMNS.items()
    }
)

# For each kind of value: its simplest forms, and those in which <kind> stands for an operand.
GRAMMAR = {
    "number": (
        "s.i;s.n;s.tiny;s.f;s.d;s.m;0;1;2;7;-3;0.0;-0.0;0.1;1.1;2.5;12345.67;1e0;16777217",
        "<number> + <number>;<number> - <number>;<number> * <number>;<number> / s.n;<number> / 2;<number> % 2;"
        "(<number>);-(<number>);abs(<number>);round(<number>);round(<number>, 2);floor(<number>);ceil(<number>);"
        "trunc(<number>);length(<text>);coalesce(<number>, <number>);nullif(<number>, <number>);"
        "greatest(<number>, <number>);least(<number>, <number>);CAST(<number> AS double);CAST(<number> AS float);"
        "CAST(<number> AS bigint);CAST(<number> AS decimal(20, 3));CAST(<bool> AS int);s.day - DATE '2025-01-01';"
        "CASE WHEN <bool> THEN <number> ELSE <number> END;CASE <number> WHEN <number> THEN <number> END",
    ),
    "text": (
        "s.v;s.w;'keep_1';'';'a';'STRASSE';'οδος';'7';'pad';'a%';'a\\b'",
        "<text> || <text>;<text> || s.n;concat(<text>, <text>);lower(<text>);upper(<text>);trim(<text>);"
        "rtrim(<text>);ltrim(<text>, 'ak');substr(<text>, s.n);substr(<text>, -1);substr(<text>, s.n, 3);"
        "substring(<text> FROM 0 FOR 2);replace(<text>, 'e', <text>);replace(<text>, <text>, 'x');"
        "coalesce(<text>, <text>);nullif(<text>, <text>);greatest(<text>, <text>);CAST(<number> AS varchar);"
        "CAST(<bool> AS varchar);CAST(<moment> AS varchar)",
    ),
    "moment": (
        "s.day;s.ms;s.us;s.utc;DATE '2025-03-04';TIMESTAMP '2025-03-04 05:06:07.008009';TIMESTAMP '2024-02-29'",
        "<moment> + INTERVAL '1 month';<moment> - INTERVAL '1 hour';<moment> + INTERVAL 1 DAY;s.day + 1;"
        "date_trunc('day', <moment>);date_trunc('week', <moment>);date_trunc('second', <moment>);"
        "CAST(<moment> AS date);CAST(<moment> AS timestamp);coalesce(<moment>, <moment>);least(<moment>, <moment>)",
    ),
    "when": ("'2025-03-04';'2025-03-04 05:06:07.008009';'2025-03-04T06:06:07.008+01:00';'1970-01-01'", "<moment>"),
    "pattern": (
        r"'keep\_%';'keep_%';'%\%';'a\\b';'a\b';'%\';'%';'_';'a_b';'%E%';'s';'i';'%ς';'%ss%';''",
        "<text> || '%'",
    ),
    "op": ("=;<>;<;<=;>;>=;IS DISTINCT FROM;IS NOT DISTINCT FROM", "="),
    "not": (";NOT", "NOT"),
    "bool": (
        "s.b;s.c;TRUE;NULL",
        "<number> <op> <number>;<number> <op> <number>;<number> <op> <number>;<text> <op> <text>;"
        "<moment> <op> <when>;<moment> <op> <moment>;<bool> <op> <bool>;s.clock <op> '05:06:07.008';"
        "<number> <not> IN (<number>, <number>);<number> <not> IN (0.0, 1, 2, 7, NULL);s.d IN (0, 1, 2, 7, 0.5);"
        "<text> <not> IN (<text>, 'other');<moment> IN (<when>, <when>);<moment> BETWEEN <when> AND <when>;"
        "<number> <not> BETWEEN <number> AND <number>;<text> <not> LIKE <pattern>;<text> <not> ILIKE <pattern>;"
        "starts_with(<text>, <text>);ends_with(<text>, <text>);contains(<text>, <text>);isnan(<number>);"
        "<number> IS <not> NULL;<bool> IS <not> TRUE;<bool> AND <bool>;<bool> OR <bool>;NOT <bool>;(<bool>)",
    ),
}

# What programs often write must also work.
USUAL = [
    r"s.v NOT LIKE 'keep\_%'",
    r"s.v ILIKE 'KEEP\_%'",
    "s.i / 2 = 3",
    "7 / 2 = 3",
    "s.d / 2 > 1",
    "substr(s.v, -1) = 'other'",
    "substr(s.v, 0, 2) = 'k'",
    "s.d = 0.0",
    "s.d < 0",
    "s.d > 5",
    "s.f = 0.1",
    "s.f = s.i",
    "s.m > 1.1",
    "s.m * 2 >= s.n",
    "0.1 + 0.2 = 0.3",
    "round(s.d, 2) = 2.68",
    "upper(s.v) = 'STRASSE'",
    "trim(s.v) = 'pad'",
    "s.ms = s.us",
    "s.ms < now()",
    "s.utc >= '2025-03-04 05:06:07'",
    "s.day BETWEEN '2024-01-01' AND '2025-01-01'",
    "CAST(s.us AS date) = s.day",
    "s.us + INTERVAL '1 day' > s.utc",
    "s.v IS DISTINCT FROM s.w",
    "s.b IS DISTINCT FROM s.c",
    "s.b IS NOT TRUE AND s.v IN ('other', '7')",
    "coalesce(s.i, 0) % 2 = 1 OR s.w IS NULL",
]


def generate(rng: random.Random, kind: str, depth: int) -> str:
    simple, compound = GRAMMAR[kind]
    form = rng.choice((compound if depth > 0 else simple).split(";"))
    for operand in GRAMMAR:
        while f"<{operand}>" in form:
            below = 0 if operand in ("op", "not") else rng.randrange(max(depth, 1))
            form = form.replace(f"<{operand}>", generate(rng, operand, below), 1)
    return form
