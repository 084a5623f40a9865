"""graft's cleanup of the tables that Paimon's Java library makes, with Java's own expiry as the oracle."""

import shutil
from pathlib import Path

import pytest

from warehouse import SCHEMA, Table, changed, numbered, ordered

from .peer import DEFAULTS

EVERYTHING = ("--older-than=0s", "--grace=0s")
KEYS = ["p", "k"]
VECTORS = {"deletion-vectors.enabled": "true"}
KINDS = {
    "evolution": ([], DEFAULTS),
    "orc": ([], {"file.format": "orc", "data-file.prefix": "part-", "data-file.path-directory": "data"}),
    "file-indexes": ([], {"file-index.bloom-filter.columns": "v", "file-index.in-manifest-threshold": "1 b"}),
    "sidecars": ([], {"manifest.sidecar.enabled": "true", "manifest.merge-min-count": 2}),
    "avro-input": (KEYS, {"bucket": 2, "file.format": "avro", "changelog-producer": "input"}),
    "dynamic": (KEYS, {"dynamic-bucket.target-row-num": 2, "file.suffix.include.compression": "true"}),
    "lookup": (KEYS, {"bucket": 2, "changelog-producer": "lookup", "index-file-in-data-file-dir": "true"} | VECTORS),
}


def files(table):
    """Return the names of the files, but for the hints."""
    root = Path(str(table))
    return {str(f.relative_to(root)) for f in root.rglob("*") if f.is_file() and f.name not in ("EARLIEST", "LATEST")}


def wear(java, table, keys, options):
    java.create(table, SCHEMA, options, ["p"], keys)
    for start in (0, 6, 12):
        java.append(table, numbered(range(start, start + 6)))
    java.run("analyze", table)
    java.run("compact", table)  # which lifts some files to another level, unread
    java.run("analyze", table)
    java.append(table, more := numbered([1, 20] if keys else [20], 1))
    return changed(numbered(range(18)), more)


@pytest.mark.parametrize("tagged", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_cleanup_leaves_what_java_leaves(graft, java, warehouse, table, kind, tagged):
    rows = wear(java, table, *KINDS[kind])
    if tagged:
        java.run("create-tag", table, "old", 2)
    old = java.read(table, 2)
    shutil.copytree(str(table), str(twin := Table(warehouse, "twin")))
    assert graft.json("cleanup", table, "--grace=0s")["removed_files"] == []
    result = graft.json("cleanup", table, *EVERYTHING)
    assert result["removed_versions"] == list(range(1, table.version))
    assert result["notes"] == []
    java.run("expire", twin, 1)
    assert files(table) == files(twin)
    if tagged:
        assert ordered(java.read(table, options={"scan.tag-name": "old"})) == ordered(old)
    java.append(table, more := numbered([21]))
    java.run("expire", table, 1)
    assert ordered(java.read(table)) == ordered(changed(rows, more))


@pytest.mark.parametrize("kind", [*KINDS, "postponed"])
def test_orphans_of_every_kind(graft, java, table, kind):
    """A rollback that keeps its files makes orphans of them."""
    keys, options = KINDS.get(kind, (KEYS, {"bucket": -2, "postpone.batch-write-fixed-bucket": "false"}))
    java.create(table, SCHEMA, options, ["p"], keys)
    java.append(table, numbered(range(6)))
    before, version = files(table), table.version
    java.append(table, numbered(range(3, 9), 1))
    java.run("analyze", table)
    for later in range(table.version, version, -1):
        Path(f"{table}/snapshot/snapshot-{later}").unlink()
    assert graft.json("cleanup", table)["num_young_files"] == len(files(table) - before)
    graft.run("cleanup", table, "--grace=0s")
    assert files(table) == before


@pytest.mark.parametrize("producer", ["none", "input"])
def test_changelogs_that_outlive_their_snapshots(graft, java, table, producer):
    java.create(
        table, SCHEMA, {"bucket": 1, "changelog-producer": producer, "changelog.time-retained": "9 d"}, [], ["k"]
    )
    for turn in range(3):
        java.append(table, numbered(range(4), turn))
    java.run("compact", table)
    java.run("expire-to-changelogs", table, 1)
    graft.run("cleanup", table, "--grace=0s")
    assert java.run("count-changes", table, options={"scan.snapshot-id": 1}) == 12

    java.run("set-consumer", table, "reader", 3)
    assert "reader" in graft.json("cleanup", table, *EVERYTHING)["notes"][0]
    assert java.run("count-changes", table, options={"consumer-id": "reader", "consumer.expiration-time": "1 d"}) == 4

    Path(f"{table}/consumer/consumer-reader").unlink()
    graft.run("cleanup", table, *EVERYTHING)
    assert [name for name in files(table) if "changelog" in name] == []
    assert sum(name.endswith(".parquet") for name in files(table)) == 1
    java.append(table, rows := numbered(range(4), 9))
    java.run("expire-to-changelogs", table, 1)
    assert ordered(java.read(table)) == ordered(rows)


def test_files_at_external_paths_stay(graft, java, table, tmp_path):
    external = {
        "data-file.external-paths": f"file://{tmp_path}/far",
        "data-file.external-paths.strategy": "round-robin",
    }
    rows = wear(java, table, [], external)
    before = files(tmp_path / "far")
    assert "external paths" in graft.json("cleanup", table, *EVERYTHING)["notes"][0]
    assert files(tmp_path / "far") == before
    assert ordered(java.read(table)) == ordered(rows)


def test_a_java_writer_keeps_the_snapshots_after_its_files(graft, java, table):
    wear(java, table, [], {})
    java.append(table, numbered([22]))
    java.run("prepare-compaction", table)
    version = table.version
    for key in (23, 24):
        graft.merge(table, numbered([key]))
    result = graft.json("cleanup", table, "--older-than=0s")
    assert result["removed_versions"][-1] == version - 1
    java.run("commit-compaction", table)
    assert len(java.read(table)) == 22
