"""What create makes of a select list, and the primary key that a table declares."""

import lance
import pyarrow as pa
import pytest

from checks import assert_agree, ordered

POSITION = "lance-schema:unenforced-primary-key:position"


def chunks(*rows):
    """Return rows (doc, chunk, text), whose key is declared in the other order."""
    fields = [
        pa.field("doc", pa.string(), False, {POSITION: "2"}),
        pa.field("chunk", pa.int16(), False, {POSITION: "1"}),
    ]
    schema = pa.schema([*fields, ("text", pa.string())], {"owner": "search"})
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)


def test_the_primary_key_is_the_default_key(graft, path):
    lance.write_dataset(chunks(("a", 0, "old"), ("a", 1, "kept")), path)
    assert graft.json("info", path)["primary_key"] == ["chunk", "doc"]
    result = graft.json("merge", path, chunks(("a", 0, "new"), ("b", 0, "more")))
    assert (result["num_updated"], result["num_inserted"]) == (1, 1)
    assert sorted(assert_agree(graft, path)["text"].to_pylist()) == ["kept", "more", "new"]
    assert "t.chunk = s.chunk" in graft.json("merge", path, chunks(("a", 0, "x")), "--explain")["plan"]
    changes = pa.ipc.open_stream(graft.run("diff", path, 1, 2, "--output", "arrow").stdout).read_all()
    assert sorted(changes["_change"].to_pylist()) == ["insert", "update"]

    assert graft.json("merge", path, chunks(("b", 7, "y")), "--on", "doc", "--dry-run")["num_updated"] == 1
    assert "--on is empty" in graft.fails("merge", path, chunks(("a", 0, "x")), "--on", "")


@pytest.mark.parametrize(
    ("flags", "key", "metadata"),
    [
        (["--source-where", "chunk = 0"], ["chunk", "doc"], True),
        (["--select", "doc AS name, chunk"], ["chunk", "name"], False),
        (["--select", "doc, text"], None, False),
        (["--select", "*, chunk + 1 AS chunk"], None, True),
    ],
)
def test_a_key_is_kept_only_as_a_whole(graft, path, flags, key, metadata):
    graft.run("create", path, chunks(("a", 0, "x"), ("a", 1, "y")), *flags)
    assert graft.json("info", path).get("primary_key") == key
    rows = assert_agree(graft, path)
    assert bool(rows.schema.metadata) == metadata
    lance.dataset(path).insert(rows[:0])
    if key is None:
        assert "declares no primary key" in graft.fails("merge", path, rows)


def test_types_of_a_selected_text_file(graft, path, tmp_path):
    (source := tmp_path / "rows.csv").write_text('k,empty,code,e,drop\n1,,007,"[1,2]",x\n2,,008,"[3,4]",y\n')
    select = "k, empty, coalesce(empty, 'none') AS note, CAST(code AS int16) AS code, CAST(e AS float32[2]) AS e"
    assert graft.json("create", path, source, "--select", select, "--source-where", "drop = 'y'")["num_inserted"] == 1
    rows = ordered(assert_agree(graft, path))
    assert rows.schema.types == [pa.int64(), pa.string(), pa.string(), pa.int16(), pa.list_(pa.float32(), 2)]
    assert rows.to_pylist() == [{"k": 2, "empty": None, "note": "none", "code": 8, "e": [3, 4]}]
