"""Declared types and defaults mean to graft what they mean to Paimon's Java library."""

import pyarrow as pa
from pypaimon import Schema
from pypaimon.schema.data_types import AtomicType, DataField

from warehouse import Table, ordered

from .peer import DEFAULTS


def declare(warehouse, *columns):
    """Make a table of k and further columns, each a name, a type and a default."""
    fields = [DataField(0, "k", AtomicType("BIGINT"))]
    fields += [DataField(i, name, AtomicType(kind), None, value) for i, (name, kind, value) in enumerate(columns, 1)]
    warehouse.catalog.create_table("db.t", Schema(fields=fields, options=DEFAULTS), False)
    return Table(warehouse, "t")


def test_defaults(graft, java, warehouse):
    table = declare(
        warehouse,
        ("quoted", "STRING", "'new york'"),
        ("bare", "VARCHAR(9)", "none"),
        ("code", "CHAR(2)", "'en'"),
        ("flag", "BOOLEAN", "TRUE"),
        ("small", "SMALLINT", "-7"),
        ("single", "FLOAT", "0.1"),
        ("price", "DECIMAL(5, 2)", "'1.5'"),
        ("day", "DATE", "'2025-03-04'"),
        ("clock", "TIME(3)", "'05:06:07.008'"),
        ("moment", "TIMESTAMP(6)", "'2025-03-04 05:06:07.000008'"),
    )
    java.append(table, pa.table({"k": [1]}))
    graft.merge(table, pa.table({"k": [2]}))
    graft.run("append", table, pa.table({"k": [3]}))
    theirs, *ours = ordered(java.read(table, None, None))
    assert None not in theirs.values()
    assert ours == [theirs | {"k": k} for k in (2, 3)]


def test_padded_keys(graft, java, readers, warehouse):
    table = declare(warehouse, ("code", "CHAR(4)", None))
    java.append(table, pa.table({"k": [1], "code": ["ab  "]}))
    java.append(table, pa.table({"k": [2], "code": ["cd"]}))
    graft.merge(table, pa.table({"k": [3, 4], "code": ["ab", "cd  "]}), on="code")
    readers.check(table, pa.table({"k": [3, 4], "code": ["ab  ", "cd"]}), filtered=["code"])
