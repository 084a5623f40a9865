"""Blobs that one task reads by reference, and another copies."""

import lance
import pytest

from blobs import BlobTable, bytes_of, externals, rows

from .rig import relayed

pytestmark = pytest.mark.usefixtures("driver")


def test_blobs_of_a_table_and_of_uris(graft, location, tmp_path):
    table = BlobTable(graft, location, "2.2").create(enable_stable_row_ids=True)
    source = BlobTable(graft, location.replace("table.lance", "source.lance"), "2.1")
    lance.write_dataset(source.changes(5, 1), source.location, data_storage_version="2.1", max_rows_per_file=4)
    relayed(graft.binary, "merge", location, source.location, "--on", "k", "--partitions", 3)
    table.docs |= source.docs
    table.check()

    uris = dict(enumerate(externals(tmp_path / "in", 2), 13))
    relayed(graft.binary, "merge", location, graft.parquet(rows(uris)), "--on", "k", "--ingest-blobs", tmp_path / "in")
    table.docs |= {k: bytes_of(doc) for k, doc in uris.items()}
    table.check()
