"""Paimon tables that the cluster makes, appends to and compacts, as pypaimon reads them."""

import pytest

from warehouse import Readers, Table, Warehouse, changed, numbered

from .rig import exchanged, relayed

pytestmark = pytest.mark.usefixtures("driver")

KINDS = {
    "data_evolution": ["--partition-by", "p"],
    "append": ["--partition-by", "p", "--option", "data-evolution.enabled=false"],
    "primary_key": ["--primary-key", "k", "--option", "bucket=2"],
}


@pytest.mark.parametrize("kind", KINDS)
def test_create_append_and_purge(graft, minio, tmp_path, kind):
    warehouse = Warehouse(tmp_path / "warehouse")
    table = Table(warehouse, "t")
    sources = [graft.parquet(numbered(range(first, first + 50))) for first in range(0, 200, 50)]
    flags = ("--catalog", warehouse.root, "--max-rows-per-file", 20)
    relayed(graft.binary, "create", "db.t", *sources[:2], "--format", "paimon", *KINDS[kind], *flags)
    relayed(graft.binary, "append", "db.t", *sources[2:], *flags)
    Readers(graft).check(table, numbered(range(200)))

    changes = numbered([3, 70, 150], 1)
    graft.merge(table, changes)
    graft.merge(table, numbered([8, 120]), when=("MATCHED THEN DELETE",))
    compacted = relayed(graft.binary, "compact", table, "--purge")
    assert compacted["num_files_added"] < compacted["num_files_removed"]
    Readers(graft).check(table, changed(numbered(range(200)), changes, deleted=[8, 120]), filtered=["k", "v"])
    assert not exchanged(minio, str(table))
