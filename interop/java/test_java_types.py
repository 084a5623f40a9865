"""After a change of a column's type, graft reads the values that Paimon's Java library does, or refuses."""

import random
import subprocess
from datetime import date, time
from decimal import Decimal

import pyarrow as pa
import pytest

from warehouse import Table, ordered

from .peer import DEFAULTS, JavaError

dice = random.Random(18)
FLOATS = [0.0, -0.0, 1.0, 0.1, 0.001, 0.00099, -2.5, 1.005, 127.9, -129.5, 9999999.0, 1e7]
FLOATS += [dice.uniform(-1, 1) * 10 ** dice.randint(-9, 7) for _ in range(200)]
SECONDS = [0, 1, -1, 86399, -86401, 1741064767, -2208988800]


def stamps(digits, zone=None):
    unit = -(-digits // 3)
    fractions = {
        n // 10 ** (9 - digits) * 10 ** (3 * unit - digits) for n in (0, 500000000, 123456789, 999999999, 1000)
    }
    values = [s * 1000**unit + f for s in SECONDS for f in sorted(fractions)]
    return pa.array(values, pa.timestamp(["s", "ms", "us", "ns"][unit], zone))


def decimals(precision, scale, *values):
    return pa.array(map(Decimal, values), pa.decimal128(precision, scale))


# A name, a type, values, and the new types for which graft must not refuse them.
NUMBERS = "TINYINT|SMALLINT|INT|BIGINT|FLOAT|DOUBLE"
TEXTS = "STRING|VARCHAR(3)|CHAR(6)"
STAMPS = "TIMESTAMP(0)|TIMESTAMP(2)|TIMESTAMP(3)|TIMESTAMP(5)|TIMESTAMP(9)"
BINARIES = "BYTES|VARBINARY(3)|BINARY(6)"
WIDE = "DECIMAL(38, 10)"
FROM_STAMPS = f"{STAMPS}|DATE|TIME(3)|INT|BIGINT|STRING"
SOURCES = {
    "boolean": ("BOOLEAN", pa.array([True, False]), f"{NUMBERS}|{TEXTS}|DECIMAL(9, 2)"),
    "tinyint": ("TINYINT", pa.array([0, -128, 127], pa.int8()), f"{NUMBERS}|{TEXTS}|BOOLEAN|DECIMAL(9, 2)"),
    "int": ("INT", pa.array([0, 383, -(2**31), 2**24 + 1], pa.int32()), f"{NUMBERS}|{TEXTS}|{STAMPS}|{WIDE}"),
    "bigint": ("BIGINT", pa.array([2**63 - 1, -(2**63), 2**53 + 1, 2**60 + 2**36 + 1]), f"{NUMBERS}|{TEXTS}|{WIDE}"),
    "float": ("FLOAT", pa.array(FLOATS, pa.float32()), f"{NUMBERS}|{TEXTS}|{WIDE}"),
    "double": ("DOUBLE", pa.array([*FLOATS, 123456789012.345, 3e9]), f"{NUMBERS}|{TEXTS}|{WIDE}"),
    "special": ("DOUBLE", pa.array(map(float, ["nan", "inf", "-inf"])), f"{NUMBERS}|{TEXTS}"),
    "extreme": ("DOUBLE", pa.array([2e23, -1e300, 5e-324, 2.0**-44, 2.0**63]), NUMBERS),
    "decimal": ("DECIMAL(7, 3)", decimals(7, 3, "0", "1.005", "-1.005", "9999.995", "-0.004"), f"{NUMBERS}|{TEXTS}"),
    "long": ("DECIMAL(18, 5)", decimals(18, 5, "9007199254740.99301", "-0.3"), f"{NUMBERS}|{TEXTS}|{WIDE}"),
    "wide": ("DECIMAL(38, 12)", decimals(38, 12, "-98765432109876543210.00000000005", "1E-12"), f"{NUMBERS}|{WIDE}"),
    "words": ("STRING", pa.array(["", "é𝄞", "abcdefgé", "ab "]), f"{TEXTS}|{BINARIES}"),
    "char": ("CHAR(4)", pa.array(["ab", "abcd", "a   "]), f"{TEXTS}|{BINARIES}"),
    "numerals": ("STRING", pa.array(["1", "+07", "-128", "3.999", "-0.005", "5."]), f"{NUMBERS}|DECIMAL(9, 2)"),
    "powers": ("STRING", pa.array(["1e3", "-2.5E-3", ".5", "16777217"]), f"FLOAT|DOUBLE|{WIDE}"),
    "loose": ("STRING", pa.array([" 1.5\t", "NaN", "-Infinity", "1e999"]), "FLOAT|DOUBLE"),
    "flags": ("STRING", pa.array(["T", "yes", "0", "False", "n"]), "BOOLEAN"),
    "days": ("STRING", pa.array(["2024-02-29", "1900-03-01"]), f"DATE|{STAMPS}"),
    "clocks": ("STRING", pa.array(["00:00:00", "23:59:59.5", "05:06:07.008"]), "TIME(3)"),
    "moments": ("STRING", pa.array(["2025-03-04 05:06:07", "1969-12-31 23:59:59.987654321"]), STAMPS),
    "bytes": ("BYTES", pa.array([b"", b"ab", "abcdefgé".encode()]), f"{TEXTS}|{BINARIES}"),
    "raw": ("BINARY(4)", pa.array([b"\xff\x00", b"abcd"]), BINARIES),
    "date": ("DATE", pa.array([date(1970, 1, 1), date(1900, 2, 28), date(2200, 12, 31)]), f"STRING|{STAMPS}"),
    "old": ("DATE", pa.array([date(1, 1, 1), date(1582, 10, 10), date(9999, 12, 31)]), "STRING|TIMESTAMP(3)"),
    "time": ("TIME(3)", pa.array([time(), time(5, 6, 7, 80000), time(23, 59, 59, 999000)], pa.time32("ms")), "STRING"),
    "seconds": ("TIME(0)", pa.array([time(5, 6, 7)], pa.time32("ms")), f"STRING|{STAMPS}"),
    **{f"timestamp{n}": (f"TIMESTAMP({n})", stamps(n), FROM_STAMPS) for n in (0, 3, 6, 9)},
    "instant": ("TIMESTAMP_LTZ(6)", stamps(6, "UTC"), "INT|BIGINT|TIMESTAMP_LTZ(2)|TIMESTAMP_LTZ(9)"),
}
TARGETS = sorted({target for _, _, targets in SOURCES.values() for target in targets.split("|")})


def comparable(values):
    """Return values in a form that tells the zeros apart, and has NaN equal to itself."""
    if pa.types.is_timestamp(values.type):
        nanos = 1000 ** ["ns", "us", "ms", "s"].index(values.type.unit)
        return [value and value * nanos for value in values.cast("int64").to_pylist()]
    return [repr(value) for value in values.to_pylist()]


@pytest.mark.parametrize("name", SOURCES)
def test_every_change_of_a_scalar(graft, java, table, name):
    was, values, followed = SOURCES[name]
    values = pa.concat_arrays([values, pa.nulls(1, values.type)])
    columns = {f"c{i}": now for i, now in enumerate(TARGETS)}
    java.create(table, dict.fromkeys(columns, was))
    java.append(table, pa.table(dict.fromkeys(columns, values)))
    read = set()
    for column, now in columns.items():
        try:
            java.alter(table, ("type", column, now))
        except JavaError:
            continue
        command = [graft.binary, "scan", str(table), f"--columns={column}", "--output=arrow"]
        done = subprocess.run(command, capture_output=True, check=False)
        if done.returncode != 0:
            assert done.returncode == 2 and b"with Paimon" in done.stderr, (now, done.stderr)
            continue
        ours = pa.ipc.open_stream(done.stdout).read_all()[column]
        java.run("read-column", table, java.output, column)
        theirs = java.get()[column]
        assert comparable(ours) == comparable(theirs), now
        read.add(now)
    assert read >= set(followed.split("|"))


@pytest.mark.parametrize("options", [{}, DEFAULTS], ids=["append", "evolution"])
def test_changes_inside_nested_types(graft, java, readers, warehouse, options):
    point = pa.struct([pa.field("x", pa.string(), False), ("y", pa.float64())])
    schema = pa.schema(
        [("k", pa.int64()), ("s", point), ("l", pa.list_(point)), ("m", pa.map_(pa.string(), pa.int32()))]
    )
    rows = [
        {"k": 0, "s": {"x": "7", "y": 2.5}, "l": [{"x": "8", "y": None}, None], "m": [("a", 383), ("b", None)]},
        {"k": 1, "s": None, "l": None, "m": None},
        {"k": 2, "s": {"x": "-1", "y": 1e-4}, "l": [], "m": []},
    ]
    table = java.create(Table(warehouse, "t"), schema, options)
    java.append(table, pa.Table.from_pylist(rows, schema))
    changes = {"s.x": "INT", "s.y": "STRING", "l.element.x": "DOUBLE", "m.value": "TINYINT"}
    java.alter(table, *(("type", path, now) for path, now in changes.items()))
    theirs = java.read(table)
    assert ordered(theirs)[0] == {
        "k": 0,
        "s": {"x": 7, "y": "2.5"},
        "l": [{"x": 8.0, "y": None}, None],
        "m": [("a", 127), ("b", None)],
    }
    readers.check(table, theirs)
    graft.merge(table, pa.table({"k": [2]}), when=("MATCHED THEN UPDATE SET s.y = t.s.y, l = t.l",))
    readers.check(table, theirs)


def test_old_statistics_do_not_hide_a_converted_value(graft, java, table):
    java.create(table, {"k": "VARCHAR(9)", "n": "INT"})
    java.append(table, pa.table({"k": ["abcdef"], "n": pa.array([1], pa.int32())}))
    java.alter(table, ("type", "k", "VARCHAR(3)"))
    assert graft.merge(table, pa.table({"k": ["abc"], "n": [2]}))["num_updated"] == 1
