"""The peer's own verbs work on every kind of table, so that a test which fails has found a fault of graft's."""

import pyarrow as pa
import pytest

from warehouse import SCHEMA, changed, numbered, ordered

from .peer import DELETE, JavaError, with_kind

VECTORS = {"deletion-vectors.enabled": "true"}


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ([], {}),
        ([], VECTORS),
        ([], {"row-tracking.enabled": "true"}),
        ([], {"bucket": 2, "bucket-key": "k"}),
        (["p", "k"], {"bucket": 2}),
        (["p", "k"], {"dynamic-bucket.target-row-num": 2}),
        (["p", "k"], {"bucket": 2, "changelog-producer": "lookup"} | VECTORS),
    ],
)
def test_verbs(java, table, keys, options):
    java.create(table, SCHEMA, options, ["p"], keys)
    for start in (0, 12, 24):  # a bucket of an append table needs three files to be compacted
        java.append(table, numbered(range(start, start + 12)))
    rows = numbered(range(36))
    if keys:
        java.append(table, pa.concat_tables([with_kind(numbered([1]), DELETE), with_kind(numbered([2], 1), 0)]))
        rows = changed(rows, numbered([2], 1), [1])
    before = table.version
    java.run("compact", table)
    assert table.version == before + 1
    assert ordered(java.read(table)) == ordered(rows)
    if "row-tracking.enabled" in options:
        assert sorted(java.lineage(table)["_ROW_ID"].to_pylist()) == list(range(36))

    java.alter(table, ("type", "w", "STRING"), ("rename", "v", "u"), ("set", "target-file-size", "1 mb"))
    assert ordered(java.read(table))[0] == {"k": 0, "p": "p0", "u": "0-0", "w": "0"}
    with pytest.raises(JavaError, match="ColumnNotExist"):
        java.alter(table, ("drop", "v"))
