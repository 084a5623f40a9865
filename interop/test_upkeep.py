"""Lance reads what cleanup, restore and a staged transaction leave, and verify accepts what Lance writes."""

import subprocess
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from lance.blob import blob_array, blob_field

from checks import assert_agree, assert_refused, assert_same, files, lineage, numbered, ordered
from manifests import WRITER_FLAGS, set_field

EVERYTHING = ("--older-than", "0s", "--grace", "0s")


def versions(path):
    return [entry["version"] for entry in lance.dataset(path).versions()]


def test_cleanup_leaves_what_lance_would(graft, path, stable):
    table = lance.write_dataset(numbered(range(30)), path, max_rows_per_file=10, enable_stable_row_ids=stable)
    table.create_scalar_index("k", "BTREE")
    table.tags.create("indexed", 2)
    graft.merge(path, numbered(range(5, 35), 1))
    lance.dataset(path).optimize.compact_files()
    lance.dataset(path).optimize.optimize_indices()
    graft.merge(path, numbered([7], 2), "--write-mode", "columns")
    rows, before = assert_agree(graft, path), files(path)

    assert graft.json("cleanup", path)["removed_files"] == []
    planned = graft.json("cleanup", path, *EVERYTHING, "--dry-run")
    assert files(path) == before
    done = graft.json("cleanup", path, *EVERYTHING)
    assert done == planned | {"dry_run": False}
    assert before - files(path) == {path / name for name in done["removed_files"]}

    assert versions(path) == [2, lance.dataset(path).version]
    assert_same(assert_agree(graft, path), rows)
    assert_same(lance.dataset(path, version="indexed").to_table(filter="k < 9"), numbered(range(9)))
    left = files(path)
    options = {"delete_unverified": True, "error_if_tagged_old_versions": False}
    lance.dataset(path).cleanup_old_versions(retain_versions=1, **options)
    assert files(path) == left
    lance.dataset(path).insert(numbered([99]))
    graft.run("verify", path)


def test_cleanup_keeps_branches(graft, path, stable):
    table = lance.write_dataset(numbered(range(10)), path, enable_stable_row_ids=stable)
    table.delete("k = 3")
    table.create_scalar_index("k", "BTREE")
    branch = lance.write_dataset(numbered([50]), table.create_branch("feature/x"), mode="append")
    branch.create_branch("nested").delete("k = 50")
    lance.write_dataset(numbered([1], 1), path, mode="overwrite")
    lance.write_dataset(numbered([2], 2), path, mode="overwrite")
    trees = files(path / "tree")

    assert graft.json("cleanup", path, *EVERYTHING)["removed_versions"] == [1, 2, 4]
    assert files(path / "tree") == trees
    inherited = [0, 1, 2, 4, 5, 6, 7, 8, 9]
    for name, keys in {"feature/x": [*inherited, 50], "nested": inherited}.items():
        branch = lance.dataset(path).checkout_version((name, None))
        assert_same(ordered(branch.to_table(filter="k >= 0")), numbered(keys))


def test_cleanup_of_a_clone_leaves_its_source(graft, path, tmp_path):
    clone = tmp_path / "clone.lance"
    lance.write_dataset(numbered(range(10)), path).shallow_clone(str(clone), 1)
    graft.merge(clone, numbered(range(10), 1), "--write-mode", "rows")
    before = files(path)
    assert graft.json("cleanup", clone, *EVERYTHING)["removed_versions"] == [1]
    assert files(path) == before
    assert_same(ordered(assert_agree(graft, clone)), numbered(range(10), 1))


def test_cleanup_follows_blob_sidecars(graft, path):
    def blobs(byte):
        return pa.table([blob_array([byte * 100_000, byte * 5_000_000])], pa.schema([blob_field("b")]))

    lance.write_dataset(blobs(b"x"), path)
    old = set(path.rglob("*.blob"))
    lance.write_dataset(blobs(b"y"), path, mode="overwrite")
    new = set(path.rglob("*.blob")) - old
    assert old and new
    graft.run("cleanup", path, *EVERYTHING)
    assert set(path.rglob("*.blob")) == new
    assert [blob.read() for blob in lance.dataset(path).take_blobs("b", indices=[0, 1])] == [
        b"y" * 100_000,
        b"y" * 5_000_000,
    ]
    assert graft.json("verify", path)["unchecked"] == []


def test_cleanup_refuses_unknown_flags(graft, path):
    lance.write_dataset(numbered([1]), path).insert(numbered([2]))
    set_field(path, WRITER_FLAGS, 1 << 40)
    assert "unknown feature" in assert_refused(graft, path, "cleanup", path, *EVERYTHING)


def test_restore_is_lances(graft, path, tmp_path, stable):
    def state(where, restore):
        table = lance.write_dataset(numbered(range(20)), where, max_rows_per_file=10, enable_stable_row_ids=stable)
        table.create_scalar_index("k", "BTREE")
        graft.merge(where, numbered(range(15, 25), 1), "--commit-id", "batch")
        lance.dataset(where).drop_columns(["w"])
        restore(where)
        table = lance.dataset(where)
        assert table.read_transaction(5).operation == lance.LanceOperation.Restore(2)
        assert_same(assert_agree(graft, where), numbered(range(20)))
        assert "ScalarIndexQuery" in table.scanner(filter="k = 5").explain_plan()
        assert graft.merge(where, numbered(range(15, 25), 1), "--commit-id", "batch")["committed"]
        lance.dataset(where).insert(numbered([77]))
        graft.run("verify", where)
        return lance.dataset(where).to_table(with_row_id=True, with_row_address=True)

    ours = state(path, lambda where: graft.run("restore", where, 2))
    assert ours == state(tmp_path / "other.lance", lambda where: lance.dataset(where, version=2).restore())


@pytest.fixture(scope="module")
def stager(tmp_path_factory):
    binary = tmp_path_factory.mktemp("stager") / "stager"
    subprocess.run(["go", "build", "-o", binary, "./testdata/stager"], cwd=Path(__file__).parent, check=True)
    return binary


@pytest.mark.parametrize("how", ["move", "replace"])
def test_staged_transaction(graft, path, stager, how):
    table = lance.write_dataset(numbered(range(1, 5)), path, max_rows_per_file=2, enable_stable_row_ids=True)
    table.create_scalar_index("w", "BTREE")
    subprocess.run([stager, how, path, graft.arrow(numbered([2], 1))], check=True)

    assert ordered(assert_agree(graft, path))["v"].to_pylist() == ["0-1", "1-2", "0-3", "0-4"]
    after = lance.dataset(path)
    assert lineage(after) == {1: (1, 1, 0), 2: (1, 3, 1), 3: (1, 1, 2), 4: (1, 1, 3)}
    assert isinstance(after.read_transaction(3).operation, lance.LanceOperation.Update)
    assert [after.count_rows(f"w = {w}") for w in (2, 1_000_002)] == [0, 1]
    graft.run("verify", path)


@pytest.mark.parametrize("kind", ["BTREE", "BITMAP"])
def test_verify_reads_lances_indexes(graft, path, stable, kind):
    count = 9000
    columns = {
        "i": [None if k % 7 == 0 else k * 7919 % 1000 - 500 for k in range(count)],
        "f": [[0.0, -0.0, float("nan"), None, -1.5, float("inf")][k % 6] for k in range(count)],
        "t": [None if k % 2 else f"a long common prefix {k % 300}" for k in range(count)],
        "b": [[True, False, None][k % 3] for k in range(count)],
        "s": [None if k % 5 == 0 else {"x": k % 11} for k in range(count)],
    }
    table = lance.write_dataset(pa.table(columns), path, max_rows_per_file=4000, enable_stable_row_ids=stable)
    for column in ("i", "f", "t", "b", "s.x"):
        table.create_scalar_index(column, kind)
    table.delete("i < -400")
    assert graft.json("verify", path) == {"ok": True, "version": 7, "problems": [], "unchecked": []}
