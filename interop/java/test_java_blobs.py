"""BLOB and VARIANT columns, and files of single children, between graft, Java and pypaimon."""

import random
from pathlib import Path

import pyarrow as pa
import pytest

from warehouse import Table, ordered

from .peer import DEFAULTS

BLOBS = {"k": "BIGINT", "p": "BIGINT", "doc": "BLOB"}
UPDATE = ("MATCHED THEN UPDATE SET *",)
NESTED = DEFAULTS | {"data-evolution.nested-field.enabled": "true"}
KINDS = {
    "evolution": DEFAULTS,
    "rewrites": {},
    "vectors": {"deletion-vectors.enabled": "true", "row-tracking.enabled": "true"},
    "keyed": {"bucket": "2"},
}


def read(java, table, *columns):
    return sorted(java.run("read-json", table, columns), key=lambda row: row.get("k", 0))


def as_arrow(rows):
    return pa.Table.from_pylist(rows, pa.schema({"k": pa.int64(), "p": pa.int64(), "doc": pa.large_binary()}))


def stored(table, text):
    return any(text.encode() in file.read_bytes() for file in Path(str(table)).rglob("*.blob"))


@pytest.mark.parametrize("seed", range(8))
def test_random_histories(graft, java, table, seed):
    dice, model = random.Random(seed), {}

    def some(keys, step):
        texts = {k: dice.choice([None, "", f"{step}-{k};", f"{step}-{k};" * 100, f"{k}-{step}!" * 200]) for k in keys}
        rows = [{"k": k, "p": k % 2, "doc": text} for k, text in texts.items()]
        model.update((row["k"], row) for row in rows)
        return rows

    options = DEFAULTS | {"blob.target-file-size": ["1 kb", "1 mb"][seed % 2]}
    options |= {"data-evolution.write-cols-optimization.enabled": str(seed >= 4)}
    java.create(table, BLOBS, options, partition_keys=["p"] * (seed // 2 % 2))
    java.run("append-json", table, some(range(8), 0))
    for step in range(1, 15):
        old, new = dice.sample(sorted(model), min(3, len(model))), [10 * step + i for i in range(3)]
        match action := dice.choice(
            ["graft", "graft", "graft", "java", "python", "delete", "compact", "purge", "java-compact"]
        ):
            case "graft":
                graft.merge(table, as_arrow(some(old + new[: dice.randrange(3)], step)))
            case "java":
                java.run("append-json", table, some(new, step))
            case "python":
                table.begin_update(as_arrow(some(old, step)).drop_columns("p"))()
            case "delete":
                graft.merge(table, pa.table({"k": [model.pop(old[0])["k"]]}), when=("MATCHED THEN DELETE",))
            case "java-compact":
                java.run("compact-blobs", table)
            case _:
                graft.run("compact", table, *["--purge"] * (action == "purge"))
        rows = [model[k] for k in sorted(model)]
        assert read(java, table) == rows, action
        assert sorted(row["doc"] or "" for row in read(java, table, "doc")) == sorted(row["doc"] or "" for row in rows)
        assert ordered(graft.scan(table)) == ordered(table.read()) == ordered(as_arrow(rows)), action
    assert graft.json("verify", table)["unchecked"] == []


def test_create_and_add_columns(graft, java, table):
    graft.run(
        "create",
        table,
        as_arrow([{"k": k, "p": 0, "doc": "a"} for k in range(3)]),
        "--format=paimon",
        "--option=blob-field=doc",
    )
    marked = pa.field("more", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    graft.merge(table, pa.table({"k": [1], "more": [b"b"]}, pa.schema([("k", pa.int64()), marked])), "--add-columns")
    java.run("validate", table)
    assert [column.get("blob") for column in graft.json("info", table)["columns"]] == [None, None, True, True]
    assert read(java, table, "k", "doc", "more") == [
        {"k": k, "doc": "a", "more": "b" if k == 1 else None} for k in range(3)
    ]
    assert table.read()["more"].to_pylist() == [None, b"b", None]
    changes = graft.run("diff", table, 1, 2, "--on=k", "--output=jsonl").stdout
    assert changes.count(b"\n") == 1


def test_purge_erases_blobs(graft, java, table):
    java.create(table, BLOBS | {"old": "BLOB", "many": {"type": "ARRAY", "element": "BLOB"}}, DEFAULTS)
    rows = [{"k": k, "doc": f"doc-{k}", "old": "dropped", "many": [f"item-{k}", None]} for k in range(3)]
    java.run("append-json", table, rows)
    java.alter(table, ("drop", "old"))
    graft.merge(
        table, pa.table({"k": [0, 1], "doc": [None, b"new"]}), when=("MATCHED AND s.k = 0 THEN DELETE", *UPDATE)
    )
    graft.run("compact", table, "--purge")
    assert read(java, table, "k", "doc", "many") == [
        {"k": 1, "doc": "new", "many": ["item-1", None]},
        {"k": 2, "doc": "doc-2", "many": ["item-2", None]},
    ]
    graft.run("cleanup", table, "--older-than=0s", "--grace=0s")
    assert [text for text in ("doc-0", "doc-1", "doc-2", "item-0", "dropped") if stored(table, text)] == ["doc-2"]


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [
        ("BLOB", {"blob-descriptor-field": "doc"}, "blob-descriptor-field"),
        ("BLOB", {"blob-view-field": "doc"}, "blob-view-field"),
        ("BLOB", {"video-frame-field": "doc"}, "video-frame-field"),
        ({"type": "ARRAY", "element": "BLOB"}, {}, "an array or a map"),
        ({"type": "MAP", "key": "STRING", "value": "BLOB"}, {}, "an array or a map"),
    ],
    ids=["descriptor", "view", "video", "array", "map"],
)
def test_refused_columns_can_stay_null(graft, java, table, kind, options, words):
    java.create(table, {"k": "BIGINT", "doc": kind}, DEFAULTS | options)
    java.run("append-json", table, [{"k": 0}])
    graft.merge(table, pa.table({"k": [1]}))
    graft.run("append", table, pa.table({"k": [2], "doc": [None]}))
    assert words in graft.fails("scan", table)
    assert words in graft.fails("merge", table, pa.table({"k": [3], "doc": [b"a"]}), "--on=k")
    for compact in (lambda: None, lambda: graft.run("compact", table), lambda: java.run("compact", table)):
        compact()
        assert read(java, table) == [{"k": k, "doc": None} for k in range(3)]


def test_blobs_of_a_primary_key_table_stay(graft, java, table):
    java.create(table, {"k": "BIGINT NOT NULL", "doc": "BLOB"}, {"bucket": "1"}, primary_keys=["k"])
    java.run("append-json", table, [{"k": 0, "doc": "a"}, {"k": 1, "doc": "b"}])
    graft.merge(table, pa.table({"k": [1, 2]}), when=("NOT MATCHED THEN INSERT *",))
    assert "BLOB" in graft.fails("compact", table, "--purge")
    graft.run("cleanup", table, "--older-than=0s", "--grace=0s")
    for verb in ("remove-orphans", "compact"):
        java.run(verb, table)
        assert read(java, table) == [{"k": 0, "doc": "a"}, {"k": 1, "doc": "b"}, {"k": 2, "doc": None}]


def test_an_insert_copies_no_blob_of_a_primary_key_table(graft, java, table):
    options = {"bucket": "1", "deletion-vectors.enabled": "true", "num-levels": "2"}
    java.create(table, {"k": "BIGINT NOT NULL", "doc": "BLOB"}, options, primary_keys=["k"])
    java.run("append-json", table, [{"k": 0, "doc": "a"}])
    assert "BLOB" in graft.fails("append", table, pa.table({"k": [1]}))


def test_compaction_keeps_descriptors(graft, java, table, tmp_path):
    (file := tmp_path / "outside").write_text("far")
    java.create(table, BLOBS, DEFAULTS | {"blob-descriptor-field": "doc"})
    java.run("append-json", table, [{"k": 0, "doc": {"file": file}}])
    graft.merge(table, pa.table({"k": [0, 1], "p": [5, 6]}))
    assert graft.json("compact", table)["committed"]
    assert read(java, table) == [{"k": 0, "p": 5, "doc": "far"}, {"k": 1, "p": 6, "doc": None}]


@pytest.mark.parametrize("kind", KINDS)
def test_variants_pass_through(graft, java, warehouse, table, kind):
    columns = {"k": "BIGINT NOT NULL", "n": "BIGINT", "v": "VARIANT", "vs": {"type": "ARRAY", "element": "VARIANT"}}
    values = [{"a": [1, 2.5, None], "é": "x" * 100}, 7, None, "text"]
    rows = [{"k": k, "n": 0, "v": value, "vs": [value]} for k, value in enumerate(values)]
    java.create(table, columns, KINDS[kind], primary_keys=["k"] * (kind == "keyed"))
    java.run("append-json", table, rows)
    other = java.create(Table(warehouse, "other"), columns, DEFAULTS)
    java.run("append-json", other, more := [{"k": k, "n": 1, "v": {"new": k}, "vs": None} for k in (2, 4)])

    graft.merge(table, other)
    graft.merge(table, pa.table({"k": [0, 5], "n": [2, 2]}))
    wanted = [rows[0] | {"n": 2}, rows[1], more[0], rows[3], more[1], {"k": 5, "n": 2, "v": None, "vs": None}]
    assert read(java, table) == wanted
    assert ordered(graft.scan(table)) == ordered(table.read())
    graft.run("compact", table)
    graft.run("create", copy := Table(warehouse, "copy"), table, "--format=paimon", "--select=*")
    graft.run("create", wider := Table(warehouse, "wider"), table, "--format=paimon", "--select=k, n")
    graft.merge(wider, table, "--add-columns")
    assert read(java, table) == read(java, copy) == read(java, wider) == wanted


def test_shredded_variants(graft, java, table):
    java.create(
        table, {"k": "BIGINT", "n": "BIGINT", "v": "VARIANT"}, DEFAULTS | {"variant.inferShreddingSchema": "true"}
    )
    java.run("append-json", table, [{"k": 0, "v": {"a": 1}}])
    assert "shredded" in graft.fails("scan", table)
    variant = pa.struct([pa.field(name, pa.binary(), nullable=False) for name in ("value", "metadata")])
    graft.merge(table, pa.table({"k": [0, 1], "n": [5, 6]}))
    graft.run("append", table, pa.table({"k": [2], "v": pa.array([(b"\x04", b"\x01\x00\x00")], variant)}))
    assert "shredded" in graft.fails("compact", table)
    assert [(row["n"], row["v"]) for row in read(java, table)] == [(5, {"a": 1}), (6, None), (None, True)]


@pytest.mark.parametrize("seed", range(4))
def test_files_of_single_children(graft, java, table, seed):
    dice = random.Random(seed)
    children = {"x": pa.int64(), "y": pa.string(), "z": pa.struct({"a": pa.int64(), "b": pa.int64()})}

    def values(*names):
        def row():
            n = dice.randrange(100)
            return {
                name: dice.choice([value, value, None]) for name, value in (("x", n), ("y", str(n)), ("z", {"a": n}))
            }

        kind = pa.struct({name: children[name] for name in names})
        return pa.array([dice.choice([row(), row(), None]) for _ in range(6)], kind)

    rows = pa.table({"k": range(6), "s": values(*children)})
    java.append(java.create(table, rows.schema, NESTED), rows)
    for _ in range(10):
        wanted = ordered(java.read(table))
        child = dice.choice(list(children))
        match dice.choice(["java", "java", "java", "merge", "compact"]):
            case "java":
                java.run("update-child", table, f"s.{child}", java.put(pa.table({"s": values(child)})))
                wanted = ordered(java.read(table))
            case "merge":
                row = dice.choice(wanted)
                graft.merge(table, pa.table({"k": [row["k"]]}), when=("MATCHED THEN UPDATE SET s.x = -1",))
                row["s"] = (row["s"] or dict.fromkeys(children)) | {"x": -1}
            case "compact":
                graft.run("compact", table)
        assert ordered(graft.scan(table)) == ordered(java.read(table)) == wanted
        assert ordered(graft.scan(table, "--where=k % 3 = 1")) == wanted[1::3]
    assert graft.json("verify", table)["unchecked"] == []


def test_null_beside_a_dropped_child(graft, java, table):
    rows = pa.table({"k": [0], "s": [{"x": 1, "y": 2}]})
    java.append(java.create(table, rows.schema, NESTED), rows)
    java.alter(table, ("drop", "s.y"))
    source = pa.table({"k": [0], "s": [None]})
    assert "--purge" in graft.fails("merge", table, source, "--on=k")
    graft.run("compact", table, "--purge")
    graft.merge(table, source)
    assert ordered(graft.scan(table)) == ordered(java.read(table)) == [{"k": 0, "s": None}]
