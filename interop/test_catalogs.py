"""graft and Lance's directory namespace see each other's tables."""

from concurrent.futures import ThreadPoolExecutor

import lance
import lance_namespace as requests
import pytest
from lance.namespace import DirectoryNamespace

from checks import assert_refused, assert_same, numbered, ordered


@pytest.fixture
def root(tmp_path):
    return tmp_path / "catalog"


def create(graft, namespace, *levels):
    namespace.create_table(requests.CreateTableRequest(id=list(levels)), graft.arrow(numbered([1, 2])).read_bytes())


def listed(namespace, *levels):
    return sorted(namespace.list_tables(requests.ListTablesRequest(id=list(levels))).tables)


def read(namespace, *levels):
    return ordered(lance.dataset(namespace_client=namespace, table_id=list(levels)).to_table())


def names(graft, root):
    return {entry["name"]: entry["declared"] for entry in graft.json("tables", "--catalog", root)["tables"]}


def test_plain_layout(graft, root):
    namespace = DirectoryNamespace(root=str(root), manifest_enabled="false")
    create(graft, namespace, "theirs")
    create(graft, namespace, "hidden")
    namespace.deregister_table(requests.DeregisterTableRequest(id=["hidden"]))
    graft.run("create", "--catalog", root, "ours", numbered([2, 3], 1))
    assert names(graft, root) == {"ours": False, "theirs": False}
    assert "ours" in listed(namespace)
    assert not (root / "__manifest").exists()

    graft.run("sql", "--catalog", root, "MERGE INTO theirs USING ours ON theirs.k = ours.k WHEN MATCHED THEN DELETE")
    assert_same(read(namespace, "theirs"), numbered([1]))
    assert "has no table" in graft.fails("scan", "--catalog", root, "hidden")
    assert "deregistered" in assert_refused(graft, root, "create", "--catalog", root, "hidden", numbered([1]))


def test_manifest_layout(graft, root):
    namespace = DirectoryNamespace(root=str(root))
    for levels in (["a"], ["a", "b"]):
        namespace.create_namespace(requests.CreateNamespaceRequest(id=levels))
    for levels in (["top"], ["a", "b", "deep"], ["a", "5%$"], ["a", "twin"], ["a.twin"]):
        create(graft, namespace, *levels)
    namespace.declare_table(requests.DeclareTableRequest(id=["a", "later"]))
    assert names(graft, root) == {"a.5%$": False, "a.b.deep": False, "a.later": True, "a.twin": False, "top": False}
    assert "names both" in graft.fails("info", "--catalog", root, "a.twin")
    assert "declared" in graft.fails("info", "--catalog", root, "a.later")
    assert_same(graft.scan("a.5%$", "--catalog", root), numbered([1, 2]))

    graft.merge("a.b.deep", numbered([1, 2], 1), "--catalog", root)
    assert_same(read(namespace, "a", "b", "deep"), numbered([1, 2], 1))
    for name in ("a.later", "a.b.new", "new"):
        graft.run("create", "--catalog", root, name, numbered([7]))
        assert_same(read(namespace, *name.split(".")), numbered([7]))
    assert listed(DirectoryNamespace(root=str(root), dir_listing_enabled="false")) == ["a.twin", "new", "top"]
    for name, why in {"a.b.new": "already has", "a.b": "already has", "x.y": 'no namespace "x"'}.items():
        assert why in assert_refused(graft, root, "create", "--catalog", root, name, numbered([7]))

    namespace.drop_table(requests.DropTableRequest(id=["a", "b", "new"]))
    assert "a.b.new" not in names(graft, root)


def test_racing_creates(graft, root):
    namespace = DirectoryNamespace(root=str(root))
    namespace.create_namespace(requests.CreateNamespaceRequest(id=["a"]))
    source = graft.arrow(numbered([1]))
    with ThreadPoolExecutor(6) as pool:
        ours = [pool.submit(graft.run, "create", "--catalog", root, f"a.g{i}", source) for i in range(6)]
        for i in range(3):
            create(graft, namespace, "a", f"l{i}")
        for each in ours:
            each.result()
    assert listed(namespace, "a") == [*(f"g{i}" for i in range(6)), "l0", "l1", "l2"]


def test_refusals(graft, root):
    create(graft, DirectoryNamespace(root=str(root)), "t")
    manifest = lance.dataset(root / "__manifest")
    manifest.update({"location": "'../t.lance'"})
    assert "outside itself" in graft.fails("info", "--catalog", root, "t")
    manifest.update({"location": "'t.lance'"})

    manifest.update_metadata({"lance.namespace.manifest.writer_feature_flags": "2"})
    graft.run("info", "--catalog", root, "t")
    assert "writer feature flags" in assert_refused(graft, root, "create", "--catalog", root, "u", numbered([1]))
    manifest.update_metadata({"lance.namespace.manifest.reader_feature_flags": "2"})
    assert "reader feature flags" in graft.fails("tables", "--catalog", root)
