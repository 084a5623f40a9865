"""Manifests, deletion files, fragments, base paths and transactions, as Lance sees them."""

import lance
import pyarrow as pa
import pytest

import manifests
from checks import DELETE, UPDATE, assert_agree, assert_same, check_upsert, files, lineage, numbered, ordered, upserted


def write(path, count=30, **options):
    return lance.write_dataset(numbered(range(count)), path, **{"max_rows_per_file": 10} | options)


def fragment_ids(fragments):
    return [fragment.id for fragment in fragments]


def test_v1_manifest_names(graft, path):
    write(path, enable_v2_manifest_paths=False)
    for tag in range(1, 11):  # so that the newest name no longer sorts last
        graft.merge(path, numbered([tag], tag))
    check_upsert(graft, path, numbered(range(25, 35), 11)).delete("k = 0")
    assert {file.name for file in (path / "_versions").glob("*.manifest")} == {f"{v}.manifest" for v in range(1, 14)}


@pytest.mark.parametrize(("deleted", "suffix"), [(100, ".arrow"), (6000, ".bin")])
def test_deletion_files(graft, path, stable, mode, deleted, suffix):
    write(path, 13_000, max_rows_per_file=13_000, enable_stable_row_ids=stable).delete(
        f"k % 2 = 0 AND k < {2 * deleted}"
    )
    assert [file.suffix for file in files(path / "_deletions")] == [suffix]
    table = check_upsert(graft, path, numbered(range(0, 13_000, 3), 1), "--write-mode", mode)
    table.delete("k % 5 = 0")
    assert_agree(graft, path)


def test_emptied_fragments_are_dropped(graft, path, stable):
    write(path, enable_stable_row_ids=stable)
    table = check_upsert(graft, path, numbered(range(10, 21), 1), "--write-mode", "rows")
    assert [fragment.fragment_id for fragment in table.get_fragments()] == [0, 2, 3]

    assert graft.merge(path, numbered(range(30)), when=DELETE)["num_deleted"] == 30
    assert lance.dataset(path).get_fragments() == []
    table = check_upsert(graft, path, numbered([1], 2))
    assert [fragment.fragment_id for fragment in table.get_fragments()] == [4]


def test_size_of_new_fragments(graft, path):
    write(path)
    table = check_upsert(graft, path, numbered(range(0, 60, 2), 1), "--workers", 4)
    assert len(table.get_fragments()) == 4
    table = check_upsert(graft, path, numbered(range(100, 350), 1), "--max-rows-per-file", 100)
    assert max(fragment.physical_rows for fragment in table.get_fragments()) <= 100
    assert len(table.get_fragments()) == 7


def test_shallow_clone(graft, path, tmp_path, stable, mode):
    origin = write(tmp_path / "origin.lance", enable_stable_row_ids=stable)
    origin.delete("k % 7 = 0")
    origin.create_scalar_index("k", "BTREE")
    origin.shallow_clone(path, origin.version)
    untouched = files(tmp_path / "origin.lance")

    check_upsert(graft, path, numbered(range(15, 35, 2), 1), "--write-mode", mode).optimize.compact_files()
    check_upsert(graft, path, numbered(range(5), 2), "--write-mode", mode)
    assert files(tmp_path / "origin.lance") == untouched


def test_branch(graft, path, stable, mode):
    main = write(path, enable_stable_row_ids=stable)
    main.delete("k % 7 = 0")
    main.create_branch("draft")
    old, source = main.to_table(), numbered(range(15, 35, 2), 1)

    graft.merge(path / "tree" / "draft", source, "--write-mode", mode)
    assert_same(assert_agree(graft, path), old)
    check_upsert(graft, path, numbered(range(5), 2), "--write-mode", mode)

    branch = lance.dataset(path).checkout_version(("draft", None))
    branch.validate()
    assert_same(ordered(branch.to_table()), upserted(old, source))
    branch.delete("k = 1")
    assert_same(graft.scan(path / "tree" / "draft"), branch.to_table())


@pytest.mark.parametrize("is_root", [False, True])
def test_several_bases(graft, path, tmp_path, mode, is_root):
    bases = [lance.DatasetBasePath(str(tmp_path / name), name, is_root) for name in ("hot", "cold")]
    table = write(path, initial_bases=bases, target_bases=["hot"])
    lance.write_dataset(numbered(range(30, 40)), table, mode="append", target_bases=["cold"])
    assert files(tmp_path / "hot") and files(tmp_path / "cold")

    table = check_upsert(graft, path, numbered(range(25, 45, 2), 1), "--write-mode", mode)
    lance.write_dataset(numbered([99]), table, mode="append", target_bases=["cold"])
    assert_agree(graft, path)


def test_config_metadata_tags_and_primary_key_carry_over(graft, path, mode):
    key = pa.field("k", pa.int64(), False, {"lance-schema:unenforced-primary-key": "true"})
    schema = pa.schema([key, pa.field("v", pa.string(), metadata={"unit": "words"}), ("w", pa.int64())], {"a": "b"})
    table = lance.write_dataset(numbered(range(30)).cast(schema), path)
    table.update_config({"lance.auto_cleanup.interval": "1000", "team": "search"})
    table.update_metadata({"purpose": "tests"})
    table.tags.create("first", 1)
    config = table.config()

    table = check_upsert(graft, path, numbered(range(25, 35), 1), "--write-mode", mode)
    assert table.config() == config
    assert table.metadata == {"purpose": "tests"}
    assert table.schema.metadata == {b"a": b"b"}
    assert [field.is_unenforced_primary_key() for field in table.lance_schema.fields()] == [True, False, False]
    assert lance.dataset(path, version="first").count_rows() == 30
    stats = table.merge_insert().when_matched_update_all().execute(numbered([34], 2).cast(schema))
    assert stats["num_updated_rows"] == 1


def test_row_ids_around_two_to_the_63(graft, path, mode):
    write(path, 2, enable_stable_row_ids=True)
    manifests.set_field(path, manifests.NEXT_ROW_ID, 2**63 - 4)
    lance.write_dataset(numbered(range(2, 10)), path, mode="append")

    table = check_upsert(graft, path, numbered([9, 0, 10, 3, 6, 11], 1), "--write-mode", mode)
    assert sorted(row_id for _, _, row_id in lineage(table).values()) == [0, 1, *range(2**63 - 4, 2**63 + 6)]
    source = pa.table({"rid": pa.array([2**63], pa.uint64()), "v": ["by id"]})
    graft.merge(path, source, on="_rowid=rid", when=("MATCHED THEN UPDATE SET v = s.v",))
    assert lance.dataset(path).to_table(filter="v = 'by id'")["k"].to_pylist() == [6]


@pytest.mark.parametrize(("first", "second"), [("2.0", "2.2"), ("2.2", "2.0"), ("2.1", "2.2")])
def test_mixed_file_versions(graft, path, mode, first, second):
    rows = numbered(range(40)).append_column("s", pa.array([{"x": [k]} for k in range(40)]))
    lance.write_dataset(rows.slice(0, 20), path, data_storage_version=first)
    table = lance.write_dataset(rows.slice(20), path, mode="append", data_storage_version=second)
    stored = [file for fragment in table.get_fragments() for file in fragment.data_files()]
    assert [f"{file.file_major_version}.{file.file_minor_version}" for file in stored] == [first, second]

    source = pa.table({"k": range(15, 45), "s": [{"x": [k, k]} for k in range(30)]})
    table = check_upsert(graft, path, source, "--write-mode", mode)
    assert table.data_storage_version == first
    table.optimize.compact_files()
    assert_agree(graft, path)


def test_transaction_of_moved_rows(graft, path, stable):
    write(path, enable_stable_row_ids=stable)
    table = check_upsert(graft, path, numbered([*range(10, 21), 99], 1), "--write-mode", "rows")
    transaction = table.read_transaction(2)
    update = transaction.operation
    assert isinstance(update, lance.LanceOperation.Update)
    assert transaction.read_version == 1
    assert (path / "_transactions" / f"1-{transaction.uuid}.txn").is_file()
    assert (update.update_mode, update.fields_modified) == ("rewrite_rows", [])
    assert (update.removed_fragment_ids, fragment_ids(update.updated_fragments)) == ([1], [2])
    assert [fragment.physical_rows for fragment in update.new_fragments] == [12]
    assert {1, 2} <= set(update.fields_for_preserving_frag_bitmap)

    (path / "_transactions" / f"1-{transaction.uuid}.txn").unlink()
    assert lance.dataset(path).read_transaction(2).uuid == transaction.uuid


def test_transaction_of_replaced_columns(graft, path, stable):
    before = write(path, enable_stable_row_ids=stable)
    table = check_upsert(graft, path, numbered([3, 25, 99], 1).select(["k", "w"]), "--write-mode", "columns")
    update = table.read_transaction(2).operation
    assert (update.update_mode, update.fields_modified) == ("rewrite_columns", [2])
    assert (update.removed_fragment_ids, fragment_ids(update.updated_fragments)) == ([], [0, 2])
    assert [fragment.physical_rows for fragment in update.new_fragments] == [1]
    if stable:
        assert set(update.updated_fragment_offsets) == {0, 2}
    old, new = table.get_fragment(0).data_files()
    assert (old.path, old.fields, new.fields) == (before.get_fragment(0).data_files()[0].path, [0, 1, -2], [2])


def test_column_commit_that_also_deletes_and_inserts(graft, path, stable):
    write(path, enable_stable_row_ids=stable)
    when = ("MATCHED AND s.k >= 5 AND s.k < 20 THEN DELETE", *UPDATE, "NOT MATCHED THEN INSERT *")
    source = numbered([*range(25), 99], 1).select(["k", "w"])
    graft.merge(path, source, "--write-mode", "columns", when=when)
    expected = upserted(numbered(range(30)), source)
    assert_same(ordered(assert_agree(graft, path)), pa.concat_tables([expected.slice(0, 5), expected.slice(20)]))


def test_cleanup_by_lance_keeps_what_graft_wrote(graft, path, mode):
    write(path)
    graft.merge(path, numbered(range(5, 35), 1), "--write-mode", mode)
    table = check_upsert(graft, path, numbered(range(0, 40, 2), 2), "--write-mode", mode)
    rows = table.to_table()
    assert table.cleanup_old_versions(retain_versions=1, delete_unverified=True).old_versions == 2
    assert_same(assert_agree(graft, path), rows)
