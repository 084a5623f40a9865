"""Ways in which graft could break a table for a release. These have no control, and --sample keeps them all."""

import pyarrow as pa
import pytest

from .examine import Table, examine
from .release import Index
from .writers import GraftWriter

ADDRESS_FLAG = 1 << 18
# The newest file format that a release reads, where it is not graft's newest.
NEWEST_FORMATS = {"pylance-0.38.3": "2.1", "lancedb-0.25.3": "2.1"}


@pytest.fixture
def begin(release, graft, tmp_path):
    """Have the release make a table of 1,000 rows with indexes, and return graft's writer of it."""

    def begin(name, stable, *indexes):
        table = Table(tmp_path / name / "table.lance", indexes=set(indexes))
        release.create(table.path, table.expect(range(1000), 0), stable)
        for index in indexes:
            release.create_index(table.path, index)
        return GraftWriter(release, table, tmp_path / "examined", graft)

    return begin


@pytest.mark.releases("pylance-0.38.3", "lancedb-0.25.3")
def test_graft_is_not_taken_for_an_ancient_lance(begin):
    """Such a release would repair the indexes at its next commit, and so panic or revive stale entries."""
    indexes = Index("BTREE", "number"), Index("BITMAP", "tag"), Index("INVERTED", "text")
    writer = begin("table", False, *indexes)
    writer.merge(range(0, 600, 3), 1, ["number"])
    assert writer.faults == []


@pytest.mark.releases("pylance-14", "lancedb-0.41")
def test_upkeep_locks_no_release_out(begin, graft):
    writer = begin("table", True, Index("BTREE", "number"))
    writer.append(range(1000, 1100), 1)
    writer.upkeep("index optimize")
    writer.create_index(Index("BITMAP", "tag"))
    writer.create_index(Index("BTREE", "k"))
    writer.delete(range(300, 620))
    writer.upkeep("compact --purge")
    assert writer.faults == []
    assert ADDRESS_FLAG not in [flag["value"] for flag in graft.json("info", writer.path)["feature_flags"]]


@pytest.mark.releases("lancedb-0.25", "lancedb-0.30")
def test_searches_after_an_update_of_the_indexed_column(begin):
    for index in (Index("IVF_PQ", "vector"), Index("INVERTED", "text")):
        writer = begin(index.column, False, index)
        writer.merge(range(0, 600, 3), 1, [index.column])
        writer.upkeep("compact")
        assert writer.faults == []


def test_tables_that_graft_creates(release, graft, tmp_path):
    for version in ("2.0", "2.1", "2.2"):
        table = Table(tmp_path / version / "table.lance")
        graft.run("create", table.path, table.expect(range(1000), 0), "--storage-version", version)
        graft.merge(table.path, table.expect(range(900, 1100), 1))
        faults = []
        examine(release, table, 1, faults)
        assert bool(faults) == (version > NEWEST_FORMATS.get(release.name, "2.2")), (version, faults)


@pytest.mark.releases("pylance-0.38.3")
def test_labels_without_a_list_of_nulls(release, graft, path):
    """graft cannot complete that list from the new rows, so the merged index has none either."""
    table = release.module.write_dataset(pa.table({"k": [0, 1], "labels": [["a"], None]}), path)
    table.create_scalar_index("labels", "LABEL_LIST")
    graft.merge(path, pa.table({"k": [2, 3], "labels": [["a"], None]}))
    assert graft.json("index", "optimize", path)["committed"]
    graft.run("verify", path)
    assert sorted(release.filter(release.open(path), "array_has_any(labels, ['a'])")["k"].to_pylist()) == [0, 2]
