"""lakegraft.open takes a release's own handle of a table."""

import pyarrow as pa


def test_a_handle_follows_the_merges(lakegraft, release, path):
    def rows(*keys):
        return pa.table({"k": keys, "vector": pa.array([[k, 0] for k in keys], pa.list_(pa.float32(), 2))})

    release.create(path, rows(1, 2), False)
    handle = release.open(path)
    with lakegraft.open(handle) as table:
        merged = table.merge_insert("k").when_matched_update_all().when_not_matched_insert_all().execute(rows(2, 3))
        assert merged.version == handle.version and handle.count_rows() == 3
        filled = table.backfill("twice", lambda batch: [2 * k for k in batch["k"].to_pylist()], inputs="k")
        assert filled.version == handle.version and handle.count_rows("twice = 2 * k") == 3
