"""What docs/paimon-options.md says: every option has its place there, and ignoring one does no harm."""

import io
import re
from fnmatch import fnmatchcase
from pathlib import Path

import fastavro
import pyarrow as pa
import pytest

from test_paimon import sync
from warehouse import SCHEMA, Readers, Table, changed, numbered

from .peer import DEFAULTS

PAGE = Path(__file__).parents[2] / "docs" / "paimon-options.md"
KINDS = {"evolution": DEFAULTS, "append": {"deletion-vectors.enabled": "true"}}

# The ignored options that make Paimon write other files, or read them in another way.
IGNORED = {
    "file indexes": {
        "file-index.bloom-filter.columns": "v",
        "file-index.bitmap.columns": "w",
        "file-index.in-manifest-threshold": "0 b",
    },
    "manifest sidecars": {
        "manifest.sidecar.enabled": "true",
        "manifest-sort.enabled": "true",
        "manifest.merge-min-count": "2",
    },
    "row sidecars": {"data-evolution.row-sidecar.enabled": "true"},
    "external paths": {"data-file.external-paths.strategy": "round-robin", "file.suffix.include.compression": "true"},
    "statistics": {
        "metadata.stats-dense-store": "false",
        "metadata.stats-keep-first-n-columns": "2",
        "manifest.delete-file-drop-stats": "true",
    },
    "tags": {"tag.automatic-creation": "batch", "manifest.compression": "deflate"},
}


def test_the_page_has_every_option(java, table, tmp_path):
    java.run("list-options", table, listing := tmp_path / "options.txt")
    patterns = re.findall(r"`([a-z][\w.*-]*)(?: = [^`]*)?`", PAGE.read_text())
    assert [key for key in listing.read_text().split() if not any(fnmatchcase(key, p) for p in patterns)] == []


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("topic", IGNORED)
def test_ignored_options(graft, java, readers, table, tmp_path, topic, kind):
    options = KINDS[kind] | IGNORED[topic] | {"data-file.external-paths": (tmp_path / "far").as_uri()}
    java.create(table, SCHEMA, options, partition_keys=["p"])
    java.append(table, rows := numbered(range(8)))
    for turn in (1, 2):
        sync(graft, table, source := numbered([turn, 5, 10 + turn], turn), turn)
        java.append(table, more := numbered([20 + turn], turn))
        readers.check(table, rows := changed(changed(rows, source, [turn]), more), filtered="pvw")
        if turn == 1:
            java.run("compact", table)
        else:
            graft.run("compact", table)
        graft.run("cleanup", table, "--older-than=0s", "--grace=0s")
        readers.check(table, rows, filtered="pvw")


def test_what_a_streaming_reader_sees(graft, java, table):
    def stream(**options):
        return [(kind, *row.values()) for kind, row in java.run("stream-json", table, table.version, options=options)]

    java.create(table, {"k": "BIGINT", "n": "BIGINT", "doc": "BLOB"}, DEFAULTS)
    graft.merge(table, pa.table({"k": [0, 1], "n": [0, 0], "doc": [b"a", b"b"]}))
    assert stream() == [("+I", 0, 0, "a"), ("+I", 1, 0, "b")]
    graft.merge(table, pa.table({"k": [1], "doc": [b"c"]}))
    assert stream() == [("+I", None, None, "c")]
    graft.merge(table, pa.table({"k": [0, 2]}), when=("MATCHED THEN DELETE", "NOT MATCHED THEN INSERT *"))
    assert stream() == []
    assert stream(**{"streaming-read-append-overwrite": "true"}) == [("+I", 2, None, None)]
    graft.merge(table, pa.table({"k": [1], "n": [5]}))
    assert stream() == [("+I", None, 0, None), ("+I", None, 5, None)]
    graft.run("compact", table)
    assert stream() == []


@pytest.mark.parametrize("kind", KINDS)
def test_skipped_row_groups_keep_the_deletions_in_place(graft, java, table, kind):
    rows = pa.table({"k": range(300_000)})
    graft.run("create", table, rows, "--format=paimon", f"--option=data-evolution.enabled={kind == 'evolution'}")
    graft.merge(table, pa.table({"k": [5, 290_000]}), when=("MATCHED THEN DELETE",))
    for read in (java.read, Table.read):
        found = [read(table, None, ("equal", "k", k))["k"].to_pylist() for k in (290_000, 290_001, 262_149)]
        assert found == [[], [290_001], [262_149]]


def test_strict_partitions(graft, java, readers, table):
    options = {"partition.timestamp-format.strict": "true", "partition.timestamp-formatter": "yyyyMMdd"}
    java.create(table, {"k": "BIGINT", "p": "STRING"}, DEFAULTS | options, partition_keys=["p"])
    java.append(table, pa.table({"k": [0], "p": ["20250304"]}))
    graft.merge(table, rows := pa.table({"k": [0, 1], "p": ["20250304"] * 2}))
    assert "strict" in graft.fails("append", table, pa.table({"k": [2], "p": ["soon"]}))
    readers.check(table, rows)


@pytest.mark.parametrize("keys", [[], ["k"]], ids=["append", "keyed"])
def test_statistics_for_readers_of_all_columns(graft, java, readers, table, keys):
    columns = {"b": "BYTES", "k": "BIGINT NOT NULL", "l": {"type": "ARRAY", "element": "BIGINT"}, "v": "STRING"}
    options = {"metadata.stats-dense-store": "false"} | ({"bucket": 1} if keys else {})
    java.create(table, columns, options, primary_keys=keys)
    graft.merge(table, rows := pa.table({"b": [b"a", None], "k": [1, 2], "l": [[1], None], "v": ["a", None]}))
    (manifest,) = Path(str(table)).glob("manifest/manifest-graft-*")
    (entry,) = fastavro.reader(io.BytesIO(manifest.read_bytes()))
    assert entry["_FILE"]["_VALUE_STATS_COLS"] is None
    assert entry["_FILE"]["_VALUE_STATS"]["_NULL_COUNTS"] == [None, 0, None, 1]
    assert table.files(("equal", "k", 3)) == []
    readers.check(table, rows, filtered="bkv")
    Readers(graft).check(table, rows, filtered="kv")
