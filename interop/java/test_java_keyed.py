"""Merges into primary-key tables, beside Paimon's Java library."""

import random
from datetime import date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from command import Exit
from warehouse import SCHEMA, Readers, changed, numbered, ordered

from .peer import DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE, with_kind

FIXED = {"bucket": "2"}
VECTORS = {"deletion-vectors.enabled": "true"}
INPUT = {"changelog-producer": "input"}
LOOKUP = {"changelog-producer": "lookup"}
KINDS = {
    "fixed": FIXED,
    "dynamic": {"dynamic-bucket.target-row-num": "12"},
    "modulus": FIXED | {"bucket-function.type": "mod"},
    "thin": FIXED | {"data-file.thin-mode": "true"},
    "sequence": FIXED | {"sequence.field": "w"},
    "snapshot-numbers": FIXED | {"write.sequence-number-init-mode": "snapshot", "write-only": "true"},
    "input": FIXED | INPUT,
    "lookup": FIXED | LOOKUP,
    "vectors": FIXED | VECTORS,
    "vectors-dynamic": VECTORS | {"dynamic-bucket.target-row-num": "12", "index-file-in-data-file-dir": "true"},
    "vectors-input": FIXED | VECTORS | INPUT,
    "vectors-lookup": FIXED | VECTORS | LOOKUP,
}
# The kinds in which Paimon itself allows a second writer beside one that compacts.
LEVEL_0 = [name for name, options in KINDS.items() if "vectors" not in name and name != "lookup"]
SYNC = ("MATCHED AND s.v IS NULL THEN DELETE", "MATCHED THEN UPDATE SET *", "NOT MATCHED THEN INSERT *")


def create(java, table, options, partitioned=False):
    return java.create(table, SCHEMA, options, ["p"] * partitioned, ["p"] * partitioned + ["k"])


def sync(graft, table, source, deleted=(), *flags):
    """Upsert the source, and delete some keys."""
    gone = numbered(deleted)
    gone = gone.set_column(2, "v", pa.nulls(len(gone), pa.string()))
    return graft.merge(table, pa.concat_tables([source, gone]), *flags, when=SYNC)


def changes(java, table, version):
    java.run("read-changes", table, version, java.output)
    return java.get().to_pylist()


def replay(rows, records, complete):
    """Apply a streaming reader's records. A complete changelog retracts each row as it was, before it replaces it."""
    state = {row["k"]: row for row in rows.to_pylist()}
    for record in records:
        kind, key = record.pop("_kind"), record["k"]
        if kind in (INSERT, UPDATE_AFTER):
            assert not complete or key not in state
            state[key] = record
        elif complete:
            assert state.pop(key) == record
        else:
            state.pop(key, None)
    return [state[key] for key in sorted(state)]


@pytest.mark.parametrize("partitioned", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_taking_turns(graft, java, readers, table, kind, partitioned):
    options, draw = KINDS[kind], random.Random(f"{kind}{partitioned}")
    create(java, table, options, partitioned)
    java.append(table, rows := numbered(range(30)))
    # Seven merges in a row leave no level free.
    for turn, who in enumerate("gjggggggcjgJg", 1):
        before, version, keys = rows, table.version, rows["k"].to_pylist()
        deleted = draw.sample(keys, 2)
        source = numbered({*draw.sample(range(45), 6), max(keys), 29} - {*deleted}, turn)
        if who in "gj":
            rows = changed(rows, source, deleted)
        if who == "g":
            counts = sync(graft, table, source, deleted)
            updated = len({*keys} & {*source["k"].to_pylist()})
            assert [counts[f"num_{what}"] for what in ("updated", "inserted", "deleted")] == [
                updated,
                len(source) - updated,
                2,
            ]
            assert table.version == version + 1
        elif who == "j":
            java.append(
                table, pa.concat_tables([with_kind(source, INSERT), with_kind(numbered(deleted, turn), DELETE)])
            )
        elif who == "c":
            graft.run("compact", table, *["--purge"] * partitioned)
        else:
            java.run("compact", table, options={"write-only": "false"})
        readers.check(table, rows, filtered="kw")
        assert ordered(table.read()) == ordered(rows)
        complete = options.get("changelog-producer") == "lookup" or ("changelog-producer" in options and who == "g")
        assert replay(before, changes(java, table, version + 1), complete) == ordered(rows)
        assert (
            graft.json("info", table)["num_rows"]
            == graft.json("history", table)["versions"][-1]["num_rows"]
            == len(rows)
        )
    assert "dynamic" in kind or java.run("misplaced-rows", table) == 0
    java.run("read-system-tables", table)


@pytest.mark.parametrize("kind", ["fixed", "input", "lookup", "vectors", "vectors-lookup"])
def test_a_streaming_reader_gets_just_the_changes(graft, java, table, kind):
    create(java, table, KINDS[kind])
    java.append(table, numbered(range(30)))
    version = table.version
    sync(graft, table, numbered([3, 40], 1), [5])
    want = [(3, UPDATE_AFTER, "1-3"), (5, DELETE, "0-5"), (40, INSERT, "1-40")]
    if "changelog-producer" in KINDS[kind]:
        want.insert(0, (3, UPDATE_BEFORE, "0-3"))
    assert sorted((r["k"], r["_kind"], r["v"]) for r in changes(java, table, version + 1)) == want


@pytest.mark.parametrize("first", [[], [1], range(20)], ids=["empty", "one", "many"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_open_writer_wins_with_its_later_write(graft, java, readers, table, kind, first):
    options = {name: value for name, value in KINDS[kind].items() if name != "dynamic-bucket.target-row-num"}
    create(java, table, options | ({"bucket": "1"} if "bucket" in options else {}))
    # Where graft writes above level 0, the other writer must leave compaction to it.
    java.run("open-writer", table, options={} if kind in LEVEL_0 else {"write-only": "true"})
    # Beside a job that it can see, graft gives no key a dynamic bucket.
    known = [50, 51] if first and "dynamic" in kind else []
    java.run("write", table, java.put(rows := numbered([*known, *(first or [7])])))
    if first:
        java.run("checkpoint", table)
    if first and kind not in LEVEL_0:
        graft.run("compact", table)
    # The last key has the highest sequence number, which the writer's next one follows.
    last = rows["k"][-1].as_py()
    for turn in (1, 2, 3):
        rows = changed(rows if first or turn > 1 else numbered([]), source := numbered([last, 50, 51], turn))
        sync(graft, table, source)
        readers.check(table, rows)
    later = numbered([last, 50], 3).set_column(2, "v", pa.array(["java", "java"]))
    java.run(
        "write", table, java.put(pa.concat_tables([with_kind(later, INSERT), with_kind(numbered([51], 3), DELETE)]))
    )
    java.run("checkpoint", table)
    rows = changed(rows, later, [51])
    if kind in LEVEL_0:
        readers.check(table, rows)
    java.run("compact", table, options={"write-only": "false"})
    readers.check(table, rows)


@pytest.mark.parametrize("kind", ["vectors", "lookup"])
def test_a_job_that_compacts_is_not_overtaken(graft, java, readers, table, kind):
    create(java, table, KINDS[kind])
    java.run("open-writer", table)
    for tag in (0, 1):
        java.run("write", table, java.put(numbered(range(0, 200, 1 + 50 * tag), tag)))
        java.run("checkpoint", table)
    version = table.version
    for command in (
        ["merge", table, numbered([1], 2)],
        ["merge", table, numbered([1], 2), "--dry-run"],
        ["compact", table],
    ):
        assert "its next compaction would undo" in graft.fails(*command, code=Exit.CONFLICT)
    assert table.version == version


def checkpoint(java, table, records):
    java.run("write", table, java.put(records))
    java.run("checkpoint", table)


@pytest.mark.parametrize("compacts", [False, True])
def test_a_row_that_a_job_deletes_stays_deleted(graft, java, readers, table, compacts):
    """A job that compacts would drop its delete, unaware of graft's record in level 0."""
    create(java, table, {"bucket": "1"})
    java.run("open-writer", table, options={"write-only": str(not compacts).lower()})
    for tag in range(6):
        checkpoint(java, table, numbered(range(10), tag))
    graft.run("cleanup", table, "--older-than", "0s")
    if compacts:
        assert "would come back" in graft.fails("merge", table, numbered([3], 7), code=Exit.CONFLICT)
    else:
        sync(graft, table, numbered([3], 7))
    checkpoint(java, table, with_kind(numbered([3]), DELETE))
    for tag in range(6):
        checkpoint(java, table, rows := numbered([0, 1, 2, *range(4, 10)], tag))
    readers.check(table, rows)


def test_an_open_writer_wins_in_a_bucket_that_was_emptied(graft, java, readers, table):
    create(java, table, {"bucket": "1", "write-only": "true"})
    for tag in range(3):
        sync(graft, table, numbered([1], tag))
    java.run("open-writer", table)
    checkpoint(java, table, numbered([1], 3))
    sync(graft, table, numbered([]), [1])
    graft.run("compact", table)
    sync(graft, table, numbered([1], 4))
    checkpoint(java, table, rows := numbered([1], 5))
    readers.check(table, rows)


def test_no_restore_overrules_an_open_writer(graft, java, readers, table):
    create(java, table, {"bucket": "1", "write-only": "true"})
    java.append(table, numbered([1]))
    sync(graft, table, second := numbered([1], 1))
    java.run("open-writer", table)
    checkpoint(java, table, numbered([1], 2))
    assert "higher sequence numbers" in graft.fails("restore", table, 1, code=Exit.CONFLICT)
    graft.run("restore", table, 2)
    readers.check(table, second)
    checkpoint(java, table, rows := numbered([1], 3))
    readers.check(table, rows)


def test_history_after_java_has_copied_a_merges_properties(graft, java, table):
    create(java, table, FIXED)
    java.append(table, numbered(range(9)))
    sync(graft, table, numbered([20, 21]))
    graft.run("compact", table)
    sync(graft, table, numbered([30, 31, 32]))
    java.run("compact-manifests", table)
    java.run("rollback-as-latest", table, 2)
    assert [version["num_rows"] for version in graft.json("history", table)["versions"]] == [9, 11, 11, 14, 14, 11]


def test_postponed_rows_after_the_table_got_buckets(graft, java, table):
    create(java, table, {"bucket": "-2"})
    java.append(table, numbered(range(5)))
    java.alter(table, ("set", "bucket", "2"))
    assert java.read(table).num_rows == 5
    assert "no Parquet file" in graft.fails("scan", table)
    assert "INSERT OVERWRITE" in graft.fails("merge", table, numbered([1], 1))
    graft.run("compact", table)
    assert table.version == 1


@pytest.mark.parametrize("count", [5, 30], ids=["one-bucket", "three-buckets"])
def test_new_keys_get_no_dynamic_bucket_beside_a_job(graft, java, readers, table, count):
    create(java, table, KINDS["dynamic"])
    java.run("open-writer", table)
    checkpoint(java, table, rows := numbered(range(count)))
    sync(graft, table, source := numbered([1, count - 1], 1), [2])
    graft.run("cleanup", table, "--older-than", "0s")
    for flags in ([], ["--dry-run"]):
        assert "keys through the job" in graft.fails("merge", table, numbered([40]), *flags, code=Exit.CONFLICT)
    readers.check(table, changed(rows, source, [2]))


@pytest.mark.parametrize("left_out", ["update-before", "delete"])
def test_records_that_the_changelog_leaves_out(graft, java, table, left_out):
    create(java, table, KINDS["lookup"] | {f"changelog-producer.ignore-{left_out}": "true"})
    java.append(table, numbered(range(9)))
    first = table.version
    java.append(table, pa.concat_tables([with_kind(numbered([1], 1), INSERT), with_kind(numbered([2]), DELETE)]))
    by_java, second = sorted(record["_kind"] for record in changes(java, table, first + 1)), table.version
    sync(graft, table, numbered([3], 1), [4])
    assert sorted(record["_kind"] for record in changes(java, table, second + 1)) == by_java
    assert len(by_java) == 2


@pytest.mark.parametrize("kind", ["vectors", "lookup", "vectors-lookup"])
def test_records_that_wait_in_level_0(graft, java, readers, table, kind):
    create(java, table, KINDS[kind])
    java.append(table, first := numbered(range(20)))
    version = table.version
    records = pa.concat_tables([with_kind(numbered([1, 2, 30], 1), INSERT), with_kind(numbered([3], 1), DELETE)])
    java.append(table, records, options={"write-only": "true"})
    rows = changed(first, numbered([1, 2, 30], 1), [3])
    if "vectors" in kind:
        readers.check(table, first)
        assert "run graft compact first" in graft.fails("merge", table, numbered([1], 2))
    else:
        sync(graft, table, numbered([1], 2))
        rows = changed(rows, numbered([1], 2))
    graft.run("compact", table)
    readers.check(table, rows)
    assert replay(first, changes(java, table, version + 1), "lookup" in kind) == ordered(rows)


KEYS = {
    "BOOLEAN": (pa.bool_(), [True, False]),
    "TINYINT": (pa.int8(), [-128, -1, 0, 127]),
    "INT": (pa.int32(), [-(2**31), -1, 0, 5]),
    "BIGINT": (pa.int64(), [-(2**63), -1, 0, 2**63 - 1]),
    "DOUBLE": (pa.float64(), [-1e300, -1.5, 0.0, 1e300]),
    "FLOAT": (pa.float32(), [-2.0, -1.5, 0.0, 3.0]),
    "DATE": (pa.date32(), [date(1, 1, 1), date(1969, 12, 31), date(2026, 1, 1)]),
    "TIME(3)": (pa.time32("ms"), [time(0), time(12, 0, 1), time(23, 59)]),
    "TIMESTAMP(3)": (pa.timestamp("ms"), [datetime(1960, 1, 1), datetime(2026, 1, 1, 0, 0, 0, 1000)]),
    "TIMESTAMP(6)": (pa.timestamp("us"), [datetime(1960, 1, 1, 0, 0, 0, 1), datetime(2026, 1, 1, 0, 0, 0, 7)]),
    "DECIMAL(9, 2)": (pa.decimal128(9, 2), [Decimal("-5.25"), Decimal(0), Decimal("0.01")]),
    "DECIMAL(30, 2)": (pa.decimal128(30, 2), [Decimal("-1e25"), Decimal(-1), Decimal("1.28"), Decimal("1e25")]),
    "STRING": (pa.string(), ["", "\0", "a", "a\0", "a\0b", "seven77", "eight888", "eight8889", "é", "\uffff", "😀"]),
    "BYTES": (pa.binary(), [b"", b"\0", b"\0\xff", b"\x7f", b"\x80" * 9, b"\xff"]),
}


@pytest.mark.parametrize("columns", [["a"], ["a", "b"], ["b", "a"]], ids="".join)
@pytest.mark.parametrize("name", KEYS)
def test_types_of_key(graft, java, table, name, columns):
    """Java finds graft's rows in their buckets and in its own order, and the reverse."""
    kind, values = KEYS[name]
    seconds = [-1, 1] if "b" in columns else [0]

    def rows(tag, step=1):
        keys = [(a, b) for a in values for b in seconds][::-step]
        a, b = zip(*keys, strict=True)
        return pa.table({"a": pa.array(a, kind), "b": pa.array(b, pa.int16()), "tag": pa.array([tag] * len(keys))})

    def check(want):
        for got in (graft.scan(table), java.read(table)):
            assert sorted(map(repr, got.cast(want.schema).to_pylist())) == sorted(map(repr, want.to_pylist()))

    java.create(table, {"a": name, "b": "SMALLINT", "tag": "BIGINT"}, {"bucket": "2"}, primary_keys=columns)
    java.append(table, rows(0, 2))
    graft.run("merge", table, rows(1))
    check(rows(1))
    java.append(table, rows(2))
    check(rows(2))
    graft.run("verify", table)
    graft.run("compact", table)
    last = rows(2).slice(0, 1)
    assert java.read(table, where=("equal", "a", last["a"][0].as_py())).num_rows == len(seconds)
    java.append(table, rows(3))
    check(rows(3))


@pytest.mark.parametrize("kind", KINDS)
def test_create(graft, java, readers, table, kind):
    options = {name: value for name, value in KINDS[kind].items() if not name.startswith("write.")}
    flags = [word for option in options.items() for word in ("--option", "=".join(option))]
    rows = numbered(range(40))
    graft.run("create", table, rows, "--format", "paimon", "--primary-key", "k,p", "--partition-by", "p", *flags)
    java.run("validate", table)
    readers.check(table, rows, filtered="kvw")
    java.append(table, source := numbered([0, 39, 41], 1))
    readers.check(table, rows := changed(rows, source))
    graft.run("append", table, source := numbered([50, 51], 2))
    Readers(graft).check(table, changed(rows, source))


@pytest.mark.parametrize("kind", ["fixed", "dynamic", "vectors", "lookup"])
def test_updates_of_the_key_and_the_partition(graft, java, readers, table, kind):
    create(java, table, KINDS[kind], partitioned=True)
    java.append(table, rows := numbered(range(20)))
    when = ("MATCHED AND s.w < 4 THEN UPDATE SET p = 'elsewhere'", "MATCHED THEN UPDATE SET k = t.k + 2")
    assert graft.merge(table, numbered([0, 1, 16, 18, 19]), on="v", when=when)["num_updated"] == 5
    want = rows.to_pylist()
    for row in want:
        row["p"] = "elsewhere" if row["w"] < 2 else row["p"]
        row["k"] += 2 if row["w"] in (16, 18, 19) else 0
    readers.check(table, pa.Table.from_pylist(want, SCHEMA), filtered="kp")
    assert "which another row of the table has" in graft.fails(
        "merge", table, numbered([4]), "--on", "v", "--when", when[1]
    )


def test_pypaimon_takes_turns(graft, java, readers, table):
    create(java, table, FIXED)
    rows = numbered([])
    for turn in (1, 3, 5):
        sync(graft, table, source := numbered(range(turn, 12), turn))
        readers.check(table, rows := changed(rows, source))
        table.append(source := numbered(range(0, 12, 2), turn + 1))
        readers.check(table, rows := changed(rows, source))


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"merge-engine": "first-row"}, "merge-engine = first-row"),
        ({"merge-engine": "partial-update"}, "merge-engine = partial-update"),
        ({"changelog-producer": "full-compaction"}, "changelog-producer = full-compaction"),
        ({"rowkind.field": "v"}, "rowkind.field"),
        ({"bucket": "-2"}, "bucket = -2"),
        ({"bucket": "2", "bucket-function.type": "hive"}, "bucket-function.type = hive"),
    ],
)
def test_refusals(graft, java, table, options, name):
    create(java, table, options)
    for command in (["merge"], ["append"], ["merge", "--when", "MATCHED THEN DELETE"]):
        assert name in graft.fails(*command, table, numbered([1]))
    assert graft.scan(table).num_rows == 0


def test_keys_that_cross_partitions_are_only_read(graft, java, readers, table):
    java.create(table, SCHEMA, FIXED, ["p"], ["k"])
    java.append(table, rows := numbered(range(6)))
    readers.check(table, rows)
    assert 'lacks the partition key "p"' in graft.fails("merge", table, numbered([1]))


def test_a_partition_keeps_its_buckets(graft, java, readers, table):
    create(java, table, FIXED)
    java.append(table, rows := numbered(range(20)))
    java.alter(table, ("set", "bucket", "5"))
    sync(graft, table, source := numbered(range(10, 30), 1))
    readers.check(table, changed(rows, source))
    # Java's writer does not look at the other buckets of a partition.
    java.append(table, numbered([1], 2))
    assert "different numbers of buckets" in graft.fails("merge", table, numbered([1], 3))
