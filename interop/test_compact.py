"""graft's compaction, with Lance as the reader and as the other writer."""

import lance
import pytest

from checks import assert_agree, assert_refused, coverage, lineage, numbered
from test_indexes import assert_right_answers, build, rows
from test_scalar_indexes import assert_answers


def sizes(path):
    return [fragment.count_rows() for fragment in lance.dataset(path).get_fragments()]


@pytest.mark.parametrize("storage", ["2.0", "2.2"])
def test_rows_order_and_lineage_are_kept(graft, path, stable, mode, storage):
    options = {"max_rows_per_file": 100, "enable_stable_row_ids": stable, "data_storage_version": storage}
    lance.write_dataset(numbered(range(400)), path, **options)
    graft.merge(path, numbered(range(0, 500, 3), 1).select(["k", "w"]), "--write-mode", mode)
    before = lance.dataset(path)
    before.delete("k % 7 = 0")

    result = graft.json("compact", path)
    after = lance.dataset(path)
    assert (result["version"], result["num_fragments_removed"]) == (before.version + 2, 5)
    assert sizes(path) == [result["num_rewritten_rows"]]
    assert assert_agree(graft, path) == before.to_table()
    assert not stable or lineage(after) == lineage(before)
    assert not graft.json("compact", path)["committed"]
    after.insert(numbered([1000]))
    after.optimize.compact_files()
    assert assert_agree(graft, path).num_rows == before.count_rows() + 1


def test_thresholds(graft, path):
    table = lance.write_dataset(numbered(range(500)), path, max_rows_per_file=100)
    table.delete("k < 5 OR k >= 480")
    for flags, expected in [
        (["--target-rows", 100], [95, 100, 100, 100, 80]),
        (["--target-rows", 100, "--deleted-share", 0], [100, 100, 100, 80, 95]),
        (["--target-rows", 250], [95, 200, 180]),
    ]:
        assert graft.json("compact", path, *flags)["committed"]
        assert sizes(path) == expected
    assert "--deleted-share" in assert_refused(graft, path, "compact", path, "--deleted-share", 10)


def test_only_fragments_under_the_same_segments_are_joined(graft, path, stable):
    table = lance.write_dataset(numbered(range(256)), path, max_rows_per_file=64, enable_stable_row_ids=stable)
    table.create_scalar_index("v", "BTREE")
    table.create_scalar_index("w", "BITMAP")
    table.insert(numbered(range(256, 276)), max_rows_per_file=10)
    table.delete("k % 50 = 3")
    graft.run("compact", path)
    assert sizes(path) == [250, 20]
    assert coverage(lance.dataset(path), "v_idx") == coverage(lance.dataset(path), "w_idx") == {6}
    assert_answers(graft, path, "v >= ''", "v = '0-3'", "v = '0-200'", "w > 190", "w = 53")
    graft.run("index", "optimize", path)
    graft.run("compact", path)
    assert sizes(path) == [270]
    assert_answers(graft, path, "v >= ''", "v = '0-260'", "w > 190")


def test_an_index_that_graft_cannot_carry(graft, path):
    """graft does not know version 3 of the full-text index, which here stores addresses."""
    table = build(path, stable=False)
    table.create_scalar_index("text", "INVERTED", block_size=256)
    table.delete("k % 4 = 2")
    graft.merge(path, rows([150, 300], 1), "--write-mode", "rows")
    held = {"text_idx"}
    result = graft.json("compact", path)
    assert not result["committed"] and {warning.split('"')[1] for warning in result["warnings"]} == held

    assert graft.json("compact", path, "--uncover")["num_fragments_removed"] == 3
    for index in lance.dataset(path).describe_indices():
        assert coverage(lance.dataset(path), index.name) == (set() if index.name in held else {4})
    assert_right_answers(path)
    lance.dataset(path).optimize.optimize_indices()
    assert_right_answers(path)


def test_lance_judges_the_rewrite(graft, path, stable):
    """Each of its writers read the table before the compaction."""
    lance.write_dataset(numbered(range(40)), path, max_rows_per_file=10, enable_stable_row_ids=stable)
    appender, updater, deleter, compactor = (lance.dataset(path) for _ in range(4))
    graft.run("compact", path)
    with pytest.raises(OSError, match="Rewrite"):
        compactor.optimize.compact_files()
    appender.insert(numbered([40]))
    updater.update({"w": "-1"}, "k = 5")
    deleter.delete("k = 6")
    found = assert_agree(graft, path).sort_by("k")
    assert found["w"].to_pylist() == [-1 if k == 5 else k for k in range(41) if k != 6]


def test_deferred_index_remap_is_refused(graft, path):
    table = lance.write_dataset(numbered(range(40)), path, max_rows_per_file=10)
    table.create_scalar_index("k", "BTREE")
    table.optimize.compact_files(defer_index_remap=True)
    assert "fragment reuse index" in assert_refused(graft, path, "compact", path)
    assert graft.scan(path, "--where", "k = 25", "--use-index", "always") == numbered([25])
