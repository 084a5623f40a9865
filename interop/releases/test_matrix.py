"""graft takes turns with a release of Lance or LanceDB, on tables and indexes of that release's making.

After each command of graft's the release must scan, filter, search, append, merge and optimize, with right answers.
A fault is excused only if one of the controls has it too: the same story with the release in graft's place.
"""

from functools import cache

import pytest

from .examine import Table
from .release import Index
from .writers import CONTROLS, ControlWriter, GraftWriter

INDEXES = {
    "key": Index("BTREE", "k"),
    "btree": Index("BTREE", "number"),
    "bitmap": Index("BITMAP", "tag"),
    "full_text": Index("INVERTED", "text"),
    "ivf_pq": Index("IVF_PQ", "vector"),
}
# graft meets these through pylance, since older releases of LanceDB make few of them.
OTHER_INDEXES = {
    "label_list": Index("LABEL_LIST", "labels"),
    "ngram": Index("NGRAM", "text"),
    "zone_map": Index("ZONEMAP", "number"),
    "bloom_filter": Index("BLOOMFILTER", "number"),
}
BUILT_BY_GRAFT = {
    "btree": INDEXES["btree"],
    "bitmap": INDEXES["bitmap"],
    "label_list": OTHER_INDEXES["label_list"],
    "ivf_flat": Index("IVF_FLAT", "vector"),
    "ivf_pq": INDEXES["ivf_pq"],
    "ivf_hnsw_sq": Index("IVF_HNSW_SQ", "vector"),
}
# 200 of the 1,000 rows, in the first two of three fragments.
CHANGED = range(0, 600, 3)


def value_column(index):
    return "note" if index.column == "k" else index.column


def update_indexed_column(writer, index):
    writer.merge(CHANGED, 1, [value_column(index)])
    writer.upkeep("compact")
    writer.upkeep("index optimize")


def add_a_column(writer, index):
    writer.merge(CHANGED, 1, [value_column(index)], added=True)


def upsert(writer, index):
    writer.merge([*CHANGED, 1001], 1)
    writer.upkeep("index optimize --mode append")
    writer.upkeep("index optimize")


def replace_every_row(writer, index):
    writer.merge(range(1000), 1)
    writer.upkeep("index optimize")


def update_and_delete(writer, index):
    writer.merge(CHANGED, 1, ["note"])
    writer.delete(range(300, 620))
    writer.upkeep("compact --uncover")


def take_turns(writer, index):
    writer.append(range(1000, 1100), 1)
    writer.let_release_write(range(1050, 1150), 2)
    writer.merge(range(1000, 1200), 3)
    writer.upkeep("cleanup --older-than 0s")


def restore(writer, index):
    earlier = dict(writer.table.rows)
    version = writer.release.open(writer.path).version
    writer.delete(range(400))
    writer.restore(earlier, version)


def index_and_purge(writer, index):
    writer.create_index(index)
    writer.append(range(1000, 1100), 1)
    writer.upkeep("index optimize --mode append")
    writer.delete(range(300, 620))
    writer.upkeep("compact --purge")


def purge(writer, index):
    writer.delete(range(300, 620))
    writer.upkeep("compact --purge")


STORIES = [update_indexed_column, add_a_column, upsert, replace_every_row, update_and_delete, take_turns, restore]


@pytest.fixture(scope="session")
def starting_table(release, tmp_path_factory):
    """Return a table of the release's with three fragments and perhaps an index. It must only be copied."""

    @cache
    def starting_table(stable, index):
        table = Table(tmp_path_factory.mktemp("start") / "table.lance")
        release.create(table.path, table.expect(range(400), 0), stable)
        for keys in (range(400, 800), range(800, 1000)):
            release.append(table.path, table.expect(keys, 0))
        if index:
            release.create_index(table.path, index)
            table.indexes.add(index)
        return table

    return starting_table


@pytest.fixture
def play(release, graft, starting_table, tmp_path, record_property):
    """Run a story about an index, which the table has at first unless it is to be built."""

    def play(story, index, stable, built=True):
        table = starting_table(stable, index if built else None)
        assert graft.json("info", table.path)["stable_row_ids"] == stable
        writer = GraftWriter(release, table.copy(tmp_path / "graft"), tmp_path / "examined", graft)
        story(writer, index)
        unexplained = list(writer.faults)
        for control in CONTROLS:
            if not unexplained:
                break
            alone = ControlWriter(release, table.copy(tmp_path / "control"), tmp_path / "examined", control)
            story(alone, index)
            for fault in list(unexplained):
                if any(own.explains(fault.step, fault.turn, fault.question) for own in alone.faults):
                    unexplained.remove(fault)
                    record_property("excused", f"by {control.name}, {fault}")
        assert not unexplained, "\n".join(map(str, unexplained))

    return play


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_indexes_of_the_release(play, story, index, stable):
    play(story, index, stable)


@pytest.mark.releases("pylance")
@pytest.mark.parametrize("story", [update_indexed_column, upsert, update_and_delete])
@pytest.mark.parametrize("index", OTHER_INDEXES.values(), ids=OTHER_INDEXES)
def test_other_indexes(play, story, index, stable):
    play(story, index, stable)


@pytest.mark.parametrize("name", ["btree", "bitmap", "ivf_pq"])
def test_purge(play, name, stable):
    play(purge, INDEXES[name], stable)


@pytest.mark.parametrize("index", BUILT_BY_GRAFT.values(), ids=BUILT_BY_GRAFT)
def test_indexes_of_graft(play, index, stable):
    play(index_and_purge, index, stable, built=False)


@pytest.mark.releases("pylance-14", "pylance-15", "lancedb-0.4")
def test_full_text_index_of_graft(play, stable):
    play(index_and_purge, INDEXES["full_text"], stable, built=False)


@pytest.mark.releases("pylance-0", "pylance-4", "lancedb-0.2", "lancedb-0.3")
def test_graft_adds_no_terms_that_an_old_release_would_miss(release, graft, starting_table, tmp_path):
    """These releases have another stemmer, other stop words and another folding. Without those, the terms agree."""
    table = starting_table(False, INDEXES["full_text"]).copy(tmp_path / "graft")
    graft.run("append", table.path, table.expect(range(1000, 1100), 1))
    result = graft.json("index", "optimize", table.path)
    assert not result["committed"] and "differs from graft" in result["warnings"][0]
    create = ["index", "create", table.path, "text", "--type", "fts", "--replace"]
    assert "have that release build the index" in graft.fails(*create)

    graft.run(*create, "--no-stem", "--keep-stop-words", "--keep-accents", "--positions")
    writer = GraftWriter(release, table, tmp_path / "examined", graft)
    upsert(writer, INDEXES["full_text"])
    assert not writer.faults and graft.json("index", "list", table.path)["indexes"][0]["num_unindexed_rows"] == 0


@pytest.mark.releases("pylance-4")
def test_optimize_drops_the_former_texts_that_an_old_release_kept(release, graft, starting_table, tmp_path):
    table = starting_table(True, None).copy(tmp_path / "graft")
    no_filters = ["--no-stem", "--keep-stop-words", "--keep-accents"]
    graft.run("index", "create", table.path, "text", "--type", "fts", *no_filters)
    release.upsert(table.path, table.expect(CHANGED, 1))
    release.open(table.path).optimize.optimize_indices()
    assert "other terms" in graft.json("verify", table.path, code=1)["problems"][0]
    graft.run("append", table.path, table.expect(range(1000, 1100), 1))
    graft.run("index", "optimize", table.path)
    assert graft.json("verify", table.path)["unchecked"] == []


@pytest.mark.releases("pylance")
@pytest.mark.parametrize("name", ["zone_map", "bloom_filter"])
def test_zones_of_graft(release, graft, starting_table, play, name, stable):
    index = OTHER_INDEXES[name]
    if release.name == "pylance-0.38.3" or (release.name == "pylance-4.0.1" and stable):
        path = starting_table(stable, None).path
        assert "can miss rows" in graft.fails("index", "create", path, index.column, "--type", index.type)
    else:
        play(index_and_purge, index, stable, built=False)
