"""Lance and LanceDB use the tags and branches that graft makes, and the reverse."""

import json
import shutil
import subprocess
from datetime import timedelta

import lance
import lancedb
import numpy as np
import pyarrow as pa
import pytest

from checks import assert_agree, assert_refused, assert_same, files, numbered, ordered, upserted

EVERYTHING = ("--older-than", "0s", "--grace", "0s")
ADD = ("MATCHED THEN UPDATE SET w = t.w + 1",)


def checkout(location, branch, version=None):
    return lance.dataset(location).checkout_version((branch, version))


def rows_of(graft, location, branch):
    """Return the rows of a branch, which Lance and graft must agree on however it is opened."""
    rows = ordered(assert_agree(graft, location if branch == "main" else f"{location}/tree/{branch}"))
    assert_same(ordered(checkout(location, branch).to_table()), rows)
    assert_same(ordered(graft.scan(location, "--branch", branch)), rows)
    graft.run("verify", location, "--branch", branch)
    return rows


def indexed(location, **options):
    table = lance.write_dataset(numbered(range(30)), location, max_rows_per_file=10, **options)
    table.create_scalar_index("k", "BTREE")
    table.delete("k = 3")
    return table


def create_branch(graft, location, maker, name, parent="main"):
    if maker == "graft":
        graft.run("branch", "create", location, name, "--branch", parent)
    else:
        checkout(location, parent).create_branch(name)


def clean_up(graft, location, cleaner, branch):
    if cleaner == "graft":
        graft.run("cleanup", location, "--branch", branch, *EVERYTHING)
    else:
        options = {"delete_unverified": True, "error_if_tagged_old_versions": False}
        checkout(location, branch).cleanup_old_versions(timedelta(0), **options)


@pytest.mark.parametrize("makers", ["graft lance graft", "lance graft lance"])
def test_a_family_of_branches(graft, location, stable, mode, makers):
    expected = {"main": ordered(indexed(location, enable_stable_row_ids=stable).to_table())}
    family = [("team/é", "main"), ("team", "team/é"), ("team/é/x-1.2", "team")]
    for n, (maker, (name, parent)) in enumerate(zip(makers.split(), family, strict=True), 1):
        create_branch(graft, location, maker, name, parent)
        assert_same(rows_of(graft, location, name), expected[parent])
        ours, theirs = numbered([n, 10 + n, 100 + n], n), numbered([20 + n, 200 + n], n)
        graft.merge(location, ours, "--branch", name, "--write-mode", mode, "--use-index", "always")
        upsert = checkout(location, name).merge_insert("k").when_matched_update_all().when_not_matched_insert_all()
        upsert.execute(theirs)
        expected[name] = upserted(upserted(expected[parent], ours), theirs)

    listed = {b["name"]: (b["parent"], b["parent_version"]) for b in graft.json("branch", "list", location)["branches"]}
    branches = lance.dataset(location).branches.list()
    assert listed == {name: (b["parent_branch"] or "main", b["parent_version"]) for name, b in branches.items()}
    assert listed == {"team/é": ("main", 3), "team": ("team/é", 5), "team/é/x-1.2": ("team", 7)}
    assert branches["team/é/x-1.2"]["branch_identifier"][:2] == branches["team"]["branch_identifier"]

    # Each parent gives up all its files, and both cleanups then spare what its descendants need.
    for name in list(expected)[:-1]:
        lance.write_dataset(numbered([1], 9), checkout(location, name), mode="overwrite")
        expected[name] = numbered([1], 9)
        for cleaner in makers.split()[:2]:
            clean_up(graft, location, cleaner, name)
    for name, rows in expected.items():
        assert_same(rows_of(graft, location, name), rows)

    with pytest.raises(Exception, match="is referenced by"):
        lance.dataset(location).branches.delete("team")
    assert "is needed by branch team/é/x-1.2" in graft.fails("branch", "drop", location, "team")
    for dropper, (name, _) in zip(makers.split()[::-1], family[::-1], strict=True):
        if dropper == "lance":
            graft.run("branch", "drop", location, name)
        else:
            lance.dataset(location).branches.delete(name)
        del expected[name]
        assert set(lance.dataset(location).branches.list()) == set(expected) - {"main"}
        for other, rows in expected.items():
            assert_same(rows_of(graft, location, other), rows)


def test_tags(graft, location):
    table = indexed(location)
    graft.run("branch", "create", location, "b")
    graft.merge(location, numbered([50]), "--branch", "b")
    graft.run("tag", "create", location, "ours-1.0", "--version", 1)
    graft.run("tag", "create", location, "ours_b", "--branch", "b")
    table.tags.create("2025", 2)
    table.tags.create("theirs", ("b", 4))

    tags = {name: (tag["branch"] or "main", tag["version"]) for name, tag in table.tags.list().items()}
    assert tags == {"ours-1.0": ("main", 1), "ours_b": ("b", 4), "2025": ("main", 2), "theirs": ("b", 4)}
    assert tags == {tag["name"]: (tag["branch"], tag["version"]) for tag in graft.json("tag", "list", location)["tags"]}
    assert table.tags.list()["ours_b"]["manifest_size"] == table.tags.list()["theirs"]["manifest_size"]
    expected = {name: checkout(location, *where).to_table() for name, where in tags.items()}

    for branch in ["main", "b"]:
        lance.write_dataset(numbered([1], 9), checkout(location, branch), mode="overwrite")
        clean_up(graft, location, "graft", branch)
        clean_up(graft, location, "lance", branch)
    for name, rows in expected.items():
        assert_same(lance.dataset(location, version=name).to_table(), rows)
        assert_same(graft.scan(location, "--version", f"@{name}"), rows)

    table.tags.update("ours-1.0", 2)
    assert graft.json("verify", location, "--version", "ours-1.0")["version"] == 2
    table.tags.delete("ours_b")
    graft.run("tag", "drop", location, "2025")
    assert set(table.tags.list()) == {"ours-1.0", "theirs"}


def test_lancedb(graft, location):
    folder, _, name = location.rpartition("/")
    table = lancedb.connect(folder).create_table(name.removesuffix(".lance"), numbered(range(5)))
    table.branches.create("theirs").add(numbered([5]))
    graft.merge(location, numbered([6]), "--branch", "theirs")
    graft.run("branch", "create", location, "ours", "--branch", "theirs")
    graft.run("tag", "create", location, "seven", "--branch", "ours")

    assert set(table.branches.list()) == {"ours", "theirs"}
    ours = table.branches.checkout("ours")
    ours.merge_insert("k").when_not_matched_insert_all().execute(numbered([7]))
    ours.optimize()
    assert_same(rows_of(graft, location, "ours"), numbered(range(8)))
    assert table.branches.create("again", from_tag="seven").count_rows() == 7
    assert_same(rows_of(graft, location, "main"), numbered(range(5)))


@pytest.mark.parametrize("maker", ["graft", "lance"])
def test_upkeep_of_inherited_indexes(graft, location, stable, maker):
    def rows(keys, tag):
        vectors = np.random.default_rng(tag).random(4 * len(keys), np.float32)
        return numbered(keys, tag).append_column("e", pa.FixedSizeListArray.from_arrays(vectors, 4))

    table = lance.write_dataset(rows(range(600), 0), location, max_rows_per_file=200, enable_stable_row_ids=stable)
    table.create_scalar_index("k", "BTREE")
    table.create_scalar_index("v", "BITMAP")
    table.create_index("e", "IVF_FLAT", num_partitions=2)
    before = ordered(table.to_table())
    create_branch(graft, location, maker, "b")
    changes = rows(range(150, 700, 7), 1)
    graft.merge(location, changes, "--branch", "b")
    expected = upserted(before, changes)

    steps = [("index", "optimize"), ("compact",), ("compact", "--purge"), ("cleanup", *EVERYTHING)]
    for step in steps:
        graft.run(*step, location, "--branch", "b")
        branch = checkout(location, "b")
        assert_same(rows_of(graft, location, "b"), expected)
        assert [branch.stats.index_stats(f"{name}_idx")["num_unindexed_rows"] for name in "kve"] == [0, 0, 0]
        assert branch.to_table(["k"], filter="k = 157 OR v IN ('0-157', '0-5')").sort_by("k")["k"].to_pylist() == [
            5,
            157,
        ]
        for row in expected.take([5, 157]).to_pylist():
            nearest = {"column": "e", "q": row["e"], "k": 1, "nprobes": 2}
            assert branch.to_table(["k", "_distance"], nearest=nearest, fast_search=True)["k"].to_pylist() == [row["k"]]
    assert_same(rows_of(graft, location, "main"), before)

    # A purge of main leaves the version that the branch began with, and says so.
    graft.merge(location, numbered([5]), when=("MATCHED THEN DELETE",))
    graft.run("compact", location, "--purge")
    assert graft.json("cleanup", location, *EVERYTHING)["holding_branches"] == ["b"]
    assert_same(ordered(checkout(location, "main", 4).to_table()), before)
    assert_same(rows_of(graft, location, "b"), expected)


@pytest.mark.parametrize("maker", ["graft", "lance"])
def test_commit_ids(graft, path, maker):
    def send(batch, branch):
        return graft.merge(path, pa.table({"k": [0]}), "--commit-id", batch, "--branch", branch, when=ADD)["committed"]

    indexed(path)
    assert send("before", "main")
    lance.dataset(path).insert(numbered([99]))
    create_branch(graft, path, maker, "b")
    assert [send("before", "b"), send("after", "b"), send("after", "b"), send("after", "main")] == [0, 1, 0, 1]

    # The ids that an overwrite has undone do not come back on a branch.
    lance.write_dataset(numbered([0]), path, mode="overwrite")
    lance.dataset(path).insert(numbered([99]))
    create_branch(graft, path, maker, "fresh")
    create_branch(graft, path, maker, "fresher", "fresh")
    assert [send("before", "fresher"), send("before", "fresher"), send("before", "fresh")] == [1, 0, 1]


NAMES = ["a b", "a//b", "/a", "a/", "a..b", "../a", "a/.", "a\\b", "a.lock", "a:b", "a%2Fb", "a@b", "", "main"]
NAMES += ["a/data", "a/_Versions/b", "a/_x_mem_wal", "data", "_versions", ".a", "a.", "-a", "a/b.lock/c", "Main", "a²"]


def test_graft_takes_the_names_that_lance_takes(graft, tmp_path):
    ours, theirs = (lance.write_dataset(numbered([1]), tmp_path / name) for name in ["ours", "theirs"])
    for name in NAMES:
        for kind, create in [("branch", theirs.create_branch), ("tag", lambda name: theirs.tags.create(name, 1))]:
            try:
                create(name)
            except (OSError, ValueError):
                assert_refused(graft, tmp_path / "ours", kind, "create", "--", ours.uri, name)
            else:
                graft.run(kind, "create", "--", ours.uri, name, code=2 * (kind == "tag" and not name.isascii()))
    assert set(ours.branches.list()) == set(theirs.branches.list())
    assert set(ours.tags.list()) == {"-a", "Main", "_versions", "data", "main"}
    # That is why graft makes no tag outside ASCII.
    with pytest.raises(ValueError, match="Not found"):
        theirs.tags.list()
    graft.run("tag", "drop", theirs.uri, "a²")
    assert set(theirs.tags.list()) == set(ours.tags.list())


@pytest.mark.parametrize("kind", ["branch", "tag"])
def test_creates_at_once(graft, location, kind):
    indexed(location)
    command = [graft.binary, kind, "create", location, "x", "--json", "--version"]
    racers = [subprocess.Popen([*command, version], stdout=subprocess.PIPE) for version in "123123"]
    results = [json.loads(racer.communicate()[0]) for racer in racers]
    assert sorted(racer.returncode for racer in racers) == [0, 2, 2, 2, 2, 2]
    (version,) = (result["version"] for result in results if "name" in result)
    if kind == "branch":
        assert [entry["version"] for entry in checkout(location, "x").versions()] == [version]
    else:
        assert lance.dataset(location, version="x").version == version


def test_a_branch_that_lance_made_by_a_relative_path(graft, path, monkeypatch):
    indexed(path)
    with monkeypatch.context() as patch:
        patch.chdir(path.parent)
        lance.dataset(path.name).create_branch("a").insert(numbered([50]))
        rows = checkout(path.name, "a").create_branch("b").to_table()
    assert_same(graft.scan(path, "--branch", "b"), rows)


def test_a_branch_that_graft_made_by_a_relative_path(graft, path, monkeypatch):
    rows = indexed(path).to_table()
    with monkeypatch.context() as patch:
        patch.chdir(path.parent)
        graft.run("branch", "create", path.name, "a")
    assert_same(checkout(path, "a").to_table(), rows)


def test_a_branch_outside_its_table_is_not_cleaned_up(graft, path, tmp_path):
    indexed(path).create_branch("a").insert(numbered([50]))
    moved = shutil.move(path / "tree" / "a", tmp_path / "moved")
    assert "outside its table" in assert_refused(graft, moved, "cleanup", moved, *EVERYTHING)
    assert "move it back" in assert_refused(graft, moved, "tag", "create", moved, "t")


def test_a_branch_without_a_reference_can_be_dropped(graft, path):
    table = indexed(path)
    table.create_branch("a").insert(numbered([50]))
    table.create_branch("a/b")
    kept = {file for file in files(path) if "b" in file.relative_to(path).parts or file.name == "a%2Fb.json"}
    (path / "_refs" / "branches" / "a.json").unlink()  # as if Lance had been killed before it wrote this
    assert "graft branch drop" in assert_refused(graft, path, "branch", "create", path, "a")
    graft.run("branch", "drop", path, "a")
    assert files(path / "tree") | files(path / "_refs") == kept
    graft.run("branch", "create", path, "a")
    assert_same(rows_of(graft, path, "a"), rows_of(graft, path, "a/b"))


def test_a_warning_of_the_cleanup_of_older_releases(graft, path):
    indexed(path)
    assert "warnings" not in graft.json("branch", "create", path, "a")
    manifest = min((path / "_versions").glob("*.manifest"))
    manifest.write_bytes(manifest.read_bytes().replace(lance.__version__.encode(), b"14.0.2"))
    (warning,) = graft.json("branch", "create", path, "b")["warnings"]
    assert warning.endswith(f"opens the table as {path}")
