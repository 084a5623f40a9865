"""Append tables without data evolution, beside Paimon's Java library."""

import json
from pathlib import Path

import pyarrow as pa
import pytest

from test_paimon import DELETE, sync
from warehouse import SCHEMA, Readers, changed, numbered, ordered

from .peer import JavaError

VECTORS = {"deletion-vectors.enabled": "true"}
TRACKED = {"row-tracking.enabled": "true"}
BUCKETS = {"bucket": "3", "bucket-key": "k"}
KINDS = {
    "plain": {},
    "vectors": VECTORS,
    "tracked": TRACKED,
    "tracked-vectors": TRACKED | VECTORS,
    "buckets": BUCKETS,
    "buckets-vectors": BUCKETS | VECTORS,
    "by-text": {"bucket": "4", "bucket-key": "v,w"} | VECTORS,
    "by-modulus": BUCKETS | {"bucket-function.type": "mod"},
}


def fill(java, table, options, partition_keys=()):
    java.create(table, SCHEMA, options, partition_keys)
    for start in (0, 20, 40):
        java.append(table, numbered(range(start, start + 20)))
    return numbered(range(60))


def kind_of_commit(table):
    return json.loads(Path(f"{table}/snapshot/snapshot-{table.version}").read_text())["commitKind"]


@pytest.mark.parametrize("partition_keys", [[], ["p"]])
@pytest.mark.parametrize("kind", KINDS)
def test_taking_turns(graft, java, readers, table, kind, partition_keys):
    rows = fill(java, table, KINDS[kind], partition_keys)
    first = rows
    for turn in (1, 2):
        if VECTORS.items() <= KINDS[kind].items():
            java.run("delete-by-vectors", table, [10 + turn, 50 + turn])
            readers.check(table, rows := changed(rows, deleted=[10 + turn, 50 + turn]))
        sync(graft, table, source := numbered([turn, 5, 25, 60 + turn], turn), turn)
        readers.check(table, rows := changed(rows, source, [turn]), filtered="kvw")
        Readers(graft).check(table, rows)
        assert java.run("misplaced-rows", table) == 0
        java.append(table, more := numbered([70 + turn]))
        java.run("compact", table)
        readers.check(table, rows := changed(rows, more))

    graft.run("restore", table, 3)
    sync(graft, table, source := numbered([1, 5, 25], 7), 1)
    java.run("expire", table, 1)
    java.run("remove-orphans", table)
    java.run("read-system-tables", table)
    readers.check(table, changed(first, source, [1]))


@pytest.mark.parametrize("kind", KINDS)
def test_java_takes_the_tables_that_graft_makes(graft, java, readers, table, kind):
    options = {"data-evolution.enabled": "false", "deletion-vectors.enabled": "false"} | KINDS[kind]
    flags = [f"--option={key}={value}" for key, value in options.items()]
    graft.run("create", table, rows := numbered(range(40)), "--format=paimon", "--partition-by=p", *flags)
    java.run("validate", table)
    java.append(table, more := numbered(range(40, 50)))
    graft.run("append", table, last := numbered(range(50, 60)))
    assert kind_of_commit(table) == "APPEND"
    assert java.run("misplaced-rows", table) == 0
    readers.check(table, pa.concat_tables([rows, more, last]), filtered="kp")


@pytest.mark.parametrize("kind", ["tracked", "tracked-vectors"])
def test_rows_keep_their_lineage(graft, java, table, kind):
    def lineage():
        theirs = java.lineage(table)
        assert ordered(graft.scan(table, "--columns", ",".join(theirs.column_names))) == ordered(theirs)
        return {row["k"]: (row["_ROW_ID"], row["_SEQUENCE_NUMBER"]) for row in theirs.to_pylist()}

    fill(java, table, KINDS[kind], ["p"])
    wanted = lineage()
    for turn, upkeep in enumerate([None, "compact", None], 1):
        if upkeep:
            java.run(upkeep, table)
            assert lineage() == wanted
        source = pa.table({"k": [turn, 5, 25, 60 + turn], "p": ["p0", f"q{turn}", "p1", "p0"]})
        sync(graft, table, source, turn)
        del wanted[turn]
        wanted |= {k: (wanted[k][0], table.version) for k in (5, 25)} | {60 + turn: (59 + turn, table.version)}
        assert lineage() == wanted

    ids = pa.table({"_ROW_ID": [wanted[k][0] for k in (5, 6, 63)]})
    assert graft.merge(table, ids, on="_ROW_ID", when=("MATCHED THEN DELETE",))["num_deleted"] == 3
    assert lineage() == {k: v for k, v in wanted.items() if k not in (5, 6, 63)}
    graft.run("verify", table)


@pytest.mark.parametrize("earlier_vectors", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_compaction_that_began_earlier_brings_no_row_back(graft, java, readers, table, kind, earlier_vectors):
    rows = fill(java, table, KINDS[kind])
    if earlier_vectors:
        graft.merge(table, numbered(range(20, 30)), when=(DELETE,))
        rows = changed(rows, deleted=range(20, 30))
    java.run("prepare-compaction", table)
    graft.merge(table, numbered([1, 41]), when=(DELETE,))
    assert kind_of_commit(table) == "OVERWRITE"
    with pytest.raises(JavaError, match=r"conflict|not exists"):
        java.run("commit-compaction", table)
    readers.check(table, changed(rows, deleted=[1, 41]))


def test_a_writer_that_was_open_keeps_the_vectors_of_its_bucket(graft, java, readers, table):
    """It would compact only the first files, and then store the vectors that it saw when it began."""
    options = {"bucket": "1", "bucket-key": "k", "compaction.min.file-num": "3", "target-file-size": "40 kb"}
    java.create(table, SCHEMA, options | VECTORS)
    graft.run("append", table, large := numbered(range(100, 60000)), "--max-rows-per-file=100000")
    java.append(table, numbered(range(10)))
    java.run("delete-by-vectors", table, [1])
    java.run("open-writer", table)
    java.run("write", table, java.put(numbered([20])))
    java.run("checkpoint", table)

    graft.merge(table, numbered([100]), when=(DELETE,))
    with pytest.raises(JavaError, match="conflict"):
        for k in (21, 22, 23):
            java.run("write", table, java.put(numbered([k])))
            java.run("checkpoint", table)
    keys = set(java.read(table)["k"].to_pylist())
    assert not keys & {1, 100} and len(keys) > len(large)


@pytest.mark.parametrize("kind", KINDS)
def test_what_a_streaming_reader_sees(graft, java, table, kind):
    def streamed(**options):
        java.run("read-changes", table, table.version, java.output, options=options)
        return set(java.get()["k"].to_pylist())

    fill(java, table, KINDS[kind])
    graft.merge(table, numbered([70, 71]))
    assert streamed() == {70, 71}
    graft.merge(table, numbered([1, 72], 1))
    assert streamed() == set()
    again = streamed(**{"streaming-read-append-overwrite": "true"})
    assert again == {1, 72} if kind in ("vectors", "tracked-vectors") else again > {1, 72}


@pytest.mark.parametrize("kind", KINDS)
def test_commands_that_read(graft, java, table, tmp_path, kind):
    rows = fill(java, table, KINDS[kind], ["p"])
    sync(graft, table, source := numbered([1, 2, 60], 1), 1)
    info = graft.json("info", table)
    assert (info["kind"], info["num_rows"]) == ("append", 60)
    assert [version["num_rows"] for version in graft.json("history", table)["versions"]] == [20, 40, 60, 60]
    key = [] if TRACKED.items() <= KINDS[kind].items() else ["--on=k"]
    changes = pa.ipc.open_stream(graft.run("diff", table, 3, 4, "--output=arrow", *key).stdout).read_all()
    assert sorted(changes["_change"].to_pylist()) == ["delete", "insert", "update"]
    graft.run("create", tmp_path / "copy.lance", table)
    assert ordered(graft.scan(tmp_path / "copy.lance")) == ordered(changed(rows, source, [1]))


def test_a_bucket_keeps_its_order(graft, java, table):
    fill(java, table, {"bucket": "1", "bucket-key": "k"})
    graft.merge(table, numbered([3, 99], 1))
    java.append(table, numbered([70]))
    wanted = [k for k in range(60) if k != 3] + [3, 99, 70]
    assert java.read(table)["k"].to_pylist() == graft.scan(table)["k"].to_pylist() == wanted
    java.run("compact", table)
    assert java.read(table)["k"].to_pylist() == wanted


def test_a_partition_keeps_its_buckets(graft, java, readers, table):
    rows = fill(java, table, BUCKETS, ["p"])
    java.alter(table, ("set", "bucket", "5"))
    more = pa.Table.from_pylist([{"k": k, "p": ["p0", "new"][k % 2]} for k in range(100, 160)], SCHEMA)
    graft.run("append", table, more)
    buckets = {p: len(list(Path(f"{table}/p={p}").iterdir())) for p in ("p0", "new")}
    assert buckets == {"p0": 3, "new": 5}
    readers.check(table, changed(rows, more))


def test_what_needs_row_ids_is_refused(graft, java, table):
    fill(java, table, {})
    assert "_ROW_ID" in graft.fails("scan", table, "--columns", "_ROW_ID")
    assert "_ROW_ID" in graft.fails("merge", table, pa.table({"_ROW_ID": [1]}), "--on", "_ROW_ID")
    assert "--on" in graft.fails("diff", table, 1, 2)
    assert "whole rows" in graft.fails("merge", table, numbered([1]), "--on=k", "--write-mode=columns")
    assert "row 8 of " in graft.fails("scan", table, "--where", "1 / (k - 7) > 9")
