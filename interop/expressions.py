"""Seeded random SQL expressions that graft and DuckDB both accept, with the same meaning.

Where the two differ on purpose (docs/sql.md), the generator either avoids the form or notes, in `exceptions`, a
DuckDB condition that is true on the rows where they would part.
"""

import random
from collections.abc import Callable, Mapping, Sequence

KINDS = ("bool", "int", "decimal", "float", "text", "date", "timestamp", "interval", "list", "struct")
COMPARISONS = ("=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM")
TEXTS = ("", "a", "A", "ab", "abab", " a b ", "a%b", "a_b", "héllo", "ÉSS", "straße", "日本語", "it's", "\u00a0x\t")
PATTERNS = ("%", "", "a%", "%b", "%a%", "_", "a_b", "%_b%", "h_l%", "%É%", "__語", "%_本_%", "a%%b", "%a_a%b", "a!%b")

LITERALS = {
    "bool": ("true", "false"),
    "int": ("0", "1", "2", "3", "7", "(-1)", "(-5)", "10"),
    "decimal": ("0.0", "0.1", "1.5", "(-2.50)", "2.5", "10.01"),
    "float": ("0e0", "1e0", "(-1.5e0)", "2.5e0", "1e-1"),
    "text": tuple("'" + text.replace("'", "''") + "'" for text in TEXTS),
    "date": ("DATE '2024-02-29'", "DATE '1970-01-01'", "DATE '1969-12-31'", "DATE '2025-01-31'"),
    "timestamp": ("TIMESTAMP '2024-02-29 00:00:00'", "TIMESTAMP '1969-12-31 23:59:59.5'"),
    "interval": ("INTERVAL 1 DAY", "INTERVAL '90 minutes'", "INTERVAL '-2 days 03:00:00'", "INTERVAL '1.5 seconds'"),
    "list": ("[1, 2]", "[1]", "[1, NULL]", "[3, 2, 1]"),
}
EXTREME_LITERALS = {
    "int": ("127", "128", "255", "(-128)", "1000", "2147483647", "3000000000", "9223372036854775807"),
    "decimal": ("0.005", "99999.999", "(-0.5)"),
    "float": ("1e30", "CAST('NaN' AS double)", "CAST('-inf' AS double)", "CAST(0.1 AS float)"),
    "date": ("DATE '0001-01-01'", "DATE '12345-06-07'"),
}


class Generator:
    """Makes expressions over the columns, which are listed by kind.

    Without `extreme`, no expression fails on small values, and none has exceptions.
    """

    def __init__(self, rng: random.Random, columns: Mapping[str, Sequence[str]], extreme: bool = False) -> None:
        self.rng, self.columns, self.extreme = rng, columns, extreme
        self.exceptions: list[str] = []

    def expression(self, kind: str, depth: int) -> str:
        """Return an expression of the kind, nested at most this deep."""
        if depth <= 0 or self.rng.random() < 0.1:
            return self._leaf(kind)
        forms: dict[str, Callable[[int], str]] = {
            "bool": self._bool,
            "int": self._int,
            "decimal": self._decimal,
            "float": self._float,
            "text": self._text,
            "date": self._date,
            "timestamp": self._timestamp,
            "interval": self._interval,
            "list": self._list,
        }
        chosen = kind not in forms or self.rng.random() < 0.2
        text = self._choice(kind, depth - 1) if chosen else forms[kind](depth - 1)
        if self.extreme and kind in ("int", "decimal"):
            # DuckDB may skip a failing operand beside a NULL, and the two have different limits at 38 digits.
            self.exceptions.append(
                f"TRY([{text}]) IS NULL OR TRY(abs(({text})::double) >= 1e38) OR typeof({text}) LIKE 'DECIMAL(38,%'"
            )
        return text

    def _pick(self, *options: str) -> str:
        return self.rng.choice(options)

    def _leaf(self, kind: str) -> str:
        if self.columns.get(kind) and (kind not in LITERALS or self.rng.random() < 0.75):
            return self._pick(*self.columns[kind])
        return self._pick(*LITERALS[kind], *(EXTREME_LITERALS.get(kind, ()) if self.extreme else ()))

    def _kind(self) -> str:
        return self._pick("int", "int", *(kind for kind in KINDS if self.columns.get(kind)))

    def _fill(self, depth: int, *templates: str) -> str:
        """Pick a template, and put an expression for each {kind} in it."""
        first, *rest = self._pick(*templates).split("{")
        holes = (piece.split("}") for piece in rest)
        return first + "".join(self.expression(kind, depth) + tail for kind, tail in holes)

    def _choice(self, kind: str, depth: int) -> str:
        templates = (
            "CASE WHEN {bool} THEN {x} ELSE {x} END",
            "CASE WHEN {bool} THEN {x} WHEN {bool} THEN NULL WHEN {bool} THEN {x} END",
            "CASE {int} WHEN 1 THEN {x} WHEN 2 THEN {x} ELSE {x} END",
            "coalesce({x}, {x})",
            "coalesce({x}, NULL, {x}, {x})",
            "nullif({x}, {x})",
        )
        extremes = ("greatest({x}, {x})", "least({x}, {x}, {x})") if kind not in ("list", "struct") else ()
        return self._fill(depth, *(template.replace("{x}", "{" + kind + "}") for template in templates + extremes))

    def _bool(self, depth: int) -> str:
        kind, op, negated = self._kind(), self._pick(*COMPARISONS), self._pick("", "NOT ")
        if kind == "struct":
            op = self._pick("=", "IS DISTINCT FROM")
        x = "{" + kind + "}"
        listed = ", ".join(self._pick(*LITERALS.get(kind, ()), "NULL") for _ in range(self.rng.randint(1, 4)))
        return self._fill(
            depth,
            *[f"({x} {op} {x})"] * 6,
            f"({{int}} {op} {{decimal}})",
            f"({{float}} {op} {self._pick(*LITERALS['decimal'], *LITERALS['int'])})",
            f"({{date}} {op} {{timestamp}})",
            f"({{timestamp}} {op} '2024-02-29 00:00:00')",
            f"({{date}} {op} '1970-01-01')",
            f"({x} IS {negated}NULL)",
            f"({x} {negated}IN ({listed}))",
            f"({x} {negated}IN ({x}, {x}))",
            f"({x} {negated}BETWEEN {x} AND {x})" if kind != "struct" else "{bool}",
            f"({{text}} {negated}{self._pick('LIKE', 'ILIKE')} '{self._pick(*PATTERNS)}')",
            f"({{text}} {self._pick('LIKE', 'ILIKE')} '{self._pick(*PATTERNS)}' ESCAPE '!')",
            "({text} LIKE {text})",
            f"{self._pick('starts_with', 'ends_with', 'contains')}({{text}}, {{text}})",
            *["({bool} AND {bool})", "({bool} OR {bool})"] * 2,
            "({bool} AND {bool} OR NOT {bool} AND {bool})",
            "(NOT {bool})",
            f"({{bool}} IS {negated}{self._pick('TRUE', 'FALSE')})",
        )

    def _divisor(self, kind: str) -> str:
        return "{" + kind + "}" if self.extreme else "nullif({" + kind + "}, 0)"

    def _int(self, depth: int) -> str:
        return self._fill(
            depth,
            *["({int} + {int})", "({int} - {int})", "({int} * {int})"] * 2,
            f"({{int}} // {self._divisor('int')})",
            f"({{int}} % {self._divisor('int')})",
            "(- {int})",
            "abs({int})",
            "round({int}, -1)",
            f"CAST({{int}} AS {self._pick('tinyint', 'uinteger', 'ubigint') if self.extreme else 'bigint'})",
            "CAST(round({decimal}) AS bigint)",
            "CAST({bool} AS integer)",
            "length({text})",
            "length({list})",
            "({date} - {date})" if self.extreme else "{int}",
        )

    def _decimal(self, depth: int) -> str:
        return self._fill(
            depth,
            f"({{decimal}} {self._pick('+', '-', '*')} {{{self._pick('decimal', 'int')}}})",
            f"({{int}} {self._pick('+', '-', '*')} {{decimal}})",
            f"({{decimal}} % {self._divisor('decimal')})",
            f"{self._pick('abs', 'round', 'floor', 'ceil', 'trunc', '-')}({{decimal}})",
            f"round({{decimal}}, {self.rng.randint(-2, 3)})",
            "CAST({int} AS decimal(24, 2))",
        )

    def _float(self, depth: int) -> str:
        if self.rng.random() < 0.35:
            return self._fill(
                depth,
                f"{self._pick('abs', 'round', 'floor', 'ceil', 'trunc', '-')}({{float}})",
                f"round({{float}}, {self.rng.randint(-2, 3)})",
                "CAST({float} AS double)",
            )
        op = self._pick("+", "-", "*", "/", "%")
        kinds = [("float", "float"), ("float", "int"), ("int", "float"), *([("int", "int")] if op == "/" else [])]
        left, right = self.rng.choice(kinds)
        a = self.expression(left, depth)
        b = self._fill(depth, self._divisor(right) if op in "/%" else "{" + right + "}")
        if self.extreme:  # graft refuses these, and DuckDB gives an infinity or NaN
            self.exceptions.append(f"isinf({a} {op} {b}) AND isfinite({a}::double) AND isfinite({b}::double)")
            self.exceptions += [f"{b} = 0"] if op in "/%" else []
        return f"({a} {op} {b})"

    def _text(self, depth: int) -> str:
        start, count = self.rng.randint(-7, 7), self.rng.randint(-4, 6)
        return self._fill(
            depth,
            "({text} || {text})",
            f"({{text}} || {{{self._pick('int', 'bool')}}})",
            "concat({text}, {int}, NULL, {text})",
            f"{self._pick('lower', 'upper', 'trim', 'ltrim', 'rtrim')}({{text}})",
            f"{self._pick('trim', 'ltrim', 'rtrim')}({{text}}, {{text}})",
            f"substring({{text}}, {start}, {count})",
            f"substring({{text}} FROM {start})",
            "substring({text}, length({text}) - 2, length({text}))",
            "replace({text}, {text}, {text})",
            "CAST({int} AS varchar)",
        )

    def _date(self, depth: int) -> str:
        days = self.rng.randint(0, 400)
        return self._fill(
            depth, f"({{date}} + {days})", f"({{date}} - {days})", "CAST(date_trunc('day', {timestamp}) AS date)"
        )

    def _timestamp(self, depth: int) -> str:
        months = self._pick("INTERVAL 1 MONTH", "INTERVAL '1 year 2 days'", "INTERVAL '-13 months 5 hours'")
        unit = self._pick("year", "quarter", "month", "week", "day", "hour", "second")
        return self._fill(
            depth,
            f"({{{self._pick('timestamp', 'date')}}} {self._pick('+', '-')} {self._pick('{interval}', months)})",
            "({interval} + {timestamp})",
            f"date_trunc('{unit}', {{timestamp}})",
            "CAST({date} AS timestamp)",
        )

    def _interval(self, depth: int) -> str:
        return self._fill(
            depth, "({timestamp} - {timestamp})", "({interval} + {interval})", "(- {interval})", "({interval} * 3)"
        )

    def _list(self, depth: int) -> str:
        return self._fill(depth, "[{int}, {int}]", "[{int}]", "({list} || {list})")
