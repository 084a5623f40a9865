"""Tags and branches that graft makes are Paimon's own, and the reverse."""

import pytest

from test_paimon import sync
from warehouse import SCHEMA, Table, changed, numbered, ordered

from .peer import DEFAULTS

ROWS = numbered(range(6))


@pytest.fixture
def filled(java, table):
    java.create(table, SCHEMA, DEFAULTS, ["p"])
    java.append(table, ROWS.slice(0, 3))
    java.append(table, ROWS.slice(3))
    return table


def check(graft, java, table, branch, rows):
    assert ordered(graft.scan(table, "--branch", branch)) == ordered(rows)
    assert ordered(java.read(table, options={"branch": branch})) == ordered(rows)
    name = table.name if branch == "main" else f"{table.name}$branch_{branch}"
    assert ordered(Table(table.warehouse, name).read()) == ordered(rows)


def test_tags(graft, java, filled):
    graft.run("tag", "create", filled, "ours", "--version=1")
    java.run("create-tag", filled, "theirs", 2)
    filled.open().create_tag("python", 1)
    graft.run("compact", filled, "--purge")
    graft.merge(filled, numbered([1], 1))
    java.run("expire", filled, 1)
    java.run("expire-tags", filled)
    graft.run("tag", "create", filled, "copy", "--version=theirs")
    listed = {tag["name"]: tag["version"] for tag in graft.json("tag", "list", filled)["tags"]}
    assert listed == {"ours": 1, "python": 1, "theirs": 2, "copy": 2}
    assert sorted(java.run("list-refs", filled)[0]) == sorted(filled.open().list_tags()) == sorted(listed)
    for name, version in listed.items():
        rows, options = ordered(ROWS.slice(0, 3 * version)), {"scan.tag-name": name}
        builder = filled.open().copy(options).new_read_builder()
        assert ordered(builder.new_read().to_arrow(builder.new_scan().plan().splits())) == rows
        assert ordered(graft.scan(filled, "--version", name)) == ordered(java.read(filled, options=options)) == rows
    java.run("drop-tag", filled, "ours")
    graft.run("tag", "drop", filled, "theirs")
    assert sorted(java.run("list-refs", filled)[0]) == ["copy", "python"]


@pytest.mark.parametrize("creator", ["graft", "java", "pypaimon"])
def test_branches(graft, java, filled, creator):
    if creator == "graft":
        graft.run("branch", "create", filled, "b")
    else:
        graft.run("tag", "create", filled, "start")
        if creator == "java":
            java.run("create-branch", filled, "b", "start")
        else:
            filled.warehouse.catalog.create_branch("db.t", "b", "start")
        assert "drop that branch first" in graft.fails("tag", "drop", filled, "start")
    (listed,) = graft.json("branch", "list", filled)["branches"]
    assert (listed["name"], listed["version"], listed["parent"], listed["parent_version"]) == ("b", 2, "main", 2)
    assert java.run("list-refs", filled)[1] == ["b"]

    sync(graft, f"{filled}/branch/branch-b", source := numbered([1, 2, 9], 1), 2)
    assert len(graft.run("diff", filled, "main:latest", "b:latest", "--output=jsonl").stdout.splitlines()) == 3
    java.append(filled, more := numbered([10]), options={"branch": "b"})
    rows = changed(changed(ROWS, source, [2]), more)
    graft.merge(filled, numbered([4], 2))
    # Each side drops the files that they shared, and Java expires without a look at the other.
    for branch in ("main", "b"):
        graft.run("compact", filled, "--purge", "--branch", branch)
        java.run("expire", filled, 1, options={"branch": branch})
        java.run("remove-orphans", filled)
        graft.run("cleanup", filled, "--older-than=0s", "--grace=0s", "--branch", branch)
        check(graft, java, filled, "main", changed(ROWS, numbered([4], 2)))
        check(graft, java, filled, "b", rows)
    graft.run("branch", "drop", filled, "b")
    assert java.run("list-refs", filled) == [[] if creator == "graft" else ["start"], []]
    check(graft, java, filled, "main", changed(ROWS, numbered([4], 2)))


def test_a_branch_outlives_the_second_drop_of_a_restored_file(graft, java, filled):
    graft.run("branch", "create", filled, "b")
    graft.run("compact", filled, "--purge")
    graft.run("tag", "create", filled, "without-the-files")
    graft.run("restore", filled, 2)
    graft.run("compact", filled, "--purge")
    java.run("expire", filled, 1)
    check(graft, java, filled, "b", ROWS)


def test_java_fast_forwards_a_branch_of_grafts(graft, java, filled):
    graft.run("branch", "create", filled, "b")
    graft.merge(filled, source := numbered([1, 9], 1), "--branch=b", "--commit-id=batch")
    java.run("fast-forward", filled, "b")
    graft.run("branch", "drop", filled, "b")
    graft.run("cleanup", filled, "--older-than=0s", "--grace=0s")
    assert graft.merge(filled, source, "--commit-id=batch")["replayed"]
    check(graft, java, filled, "main", changed(ROWS, source))


@pytest.mark.parametrize(
    ("keys", "options"), [([], {}), (["k"], {"bucket": 2}), (["k"], {"deletion-vectors.enabled": "true"})]
)
def test_other_kinds_of_table(graft, java, table, keys, options):
    java.create(table, SCHEMA, options, [], keys)
    java.append(table, ROWS)
    graft.run("tag", "create", table, "start")
    graft.run("branch", "create", table, "b")
    sync(graft, f"{table}/branch/branch-b", source := numbered([1, 2, 9], 1), 2)
    changes = graft.run("diff", table, "start", "b:latest", "--on=k", "--output=jsonl").stdout
    assert len(changes.splitlines()) == 3
    graft.run("compact", table, "--branch=b", "--purge")
    graft.run("cleanup", table, "--branch=b", "--older-than=0s")
    check(graft, java, table, "b", changed(ROWS, source, [2]))
    check(graft, java, table, "main", ROWS)


def test_an_empty_branch(graft, java, filled):
    java.run("create-empty-branch", filled, "b")
    assert graft.json("branch", "list", filled)["branches"][0]["empty"]
    graft.merge(filled, source := numbered([1, 9], 1), "--branch=b")
    assert "--on" in graft.fails("diff", filled, "main:latest", "b:latest")
    check(graft, java, filled, "b", source)
    java.run("drop-branch", filled, "b")
    assert graft.json("branch", "list", filled)["branches"] == []
