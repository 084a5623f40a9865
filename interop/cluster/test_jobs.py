"""Merges that the command submits as jobs."""

import lance

from checks import check_upsert, numbered


def test_upsert(graft, cluster, location):
    lance.write_dataset(numbered(range(1000)), location, max_rows_per_file=300, enable_stable_row_ids=True)
    check_upsert(graft, location, numbered(range(900, 1100), 1), "--ray", cluster.url)
