"""Full-text indexes that graft builds or maintains are Lance's own, and give Lance's answers."""

import random
import struct

import lance
import pyarrow as pa
import pytest
from lance.query import MatchQuery, PhraseQuery

from checks import DELETE, assert_refused
from texts import COMMON, index_file, index_versions, segment_folders, sentences, unindexed_rows

# graft's flags, and the same in pylance's words.
SETTINGS = {
    "simple": ([], {}),
    "positions": (["--positions"], {"with_position": True}),
    "whitespace": (
        ["--tokenizer", "whitespace", "--positions", "--no-stem", "--keep-case"],
        {"base_tokenizer": "whitespace", "with_position": True, "stem": False, "lower_case": False},
    ),
    "raw": (
        ["--tokenizer", "raw", "--max-token-length", "200", "--keep-stop-words", "--keep-accents"],
        {"base_tokenizer": "raw", "max_token_length": 200, "remove_stop_words": False, "ascii_folding": False},
    ),
    "ngram": (["--tokenizer", "ngram", "--min-gram", "2"], {"base_tokenizer": "ngram", "min_ngram_length": 2}),
    "prefixes": (
        ["--tokenizer", "ngram", "--max-gram", "9", "--prefix-only"],
        {"base_tokenizer": "ngram", "max_ngram_length": 9, "prefix_only": True},
    ),
}


def rows(rng, keys):
    keys = list(keys)
    return pa.table({"k": keys, "text": pa.array(sentences(rng, len(keys)), pa.string())})


def answers(path, column="text", phrases=False, limit=None):
    """The keys and scores that Lance finds for some queries."""
    table = lance.dataset(path)
    words = [
        *COMMON,
        "search running",
        "universe",
        "serch",
        *" ".join(filter(None, sentences(random.Random(0), 3))).split(),
    ]
    queries = [MatchQuery(word, column) for word in words[:30]] + [MatchQuery("serch", column, fuzziness=1)]
    if phrases:
        queries += [PhraseQuery(phrase, column) for phrase in ("search running", "running of café", "search search")]
    found = []
    for query in queries:
        hits = table.to_table(columns=["k", "_score"], full_text_query=query, limit=limit)
        found.append(dict(zip(hits["k"].to_pylist(), hits["_score"].to_pylist(), strict=True)))
        assert len(found[-1]) == hits.num_rows, "a row was found twice"
    assert any(found)
    return found


def assert_as_if_fresh(path, scores=True, column="text", **settings):
    """Scores are the same only if the index has no dead rows, which count in its statistics."""
    fresh = path.with_name("fresh.lance")
    table = lance.write_dataset(lance.dataset(path).to_table(), fresh, mode="overwrite")
    table.create_scalar_index(column, "INVERTED", **settings)
    phrases = settings.get("with_position", False)
    for got, want in zip(answers(path, column, phrases), answers(fresh, column, phrases), strict=True):
        assert got == pytest.approx(want, rel=1e-4) if scores else got.keys() == want.keys()
    # With a limit Lance skips blocks by their bounds, so a bound that is too low loses a hit.
    for got, want in zip(answers(path, column, phrases, 3), answers(fresh, column, phrases, 3), strict=True):
        assert not scores or sorted(got.values()) == pytest.approx(sorted(want.values()), rel=1e-4)


def assert_sound(graft, path):
    report = graft.json("verify", path)
    assert (report["problems"], report["unchecked"]) == ([], [])


def posting_lists(path, name):
    """The bytes and the bounds of the posting lists, in an order that does not depend on the terms' numbers."""
    lists = []
    for row in index_file(path, name, "*invert.lance").to_pylist():
        blocks = row.pop("_posting")
        bounds = [row.pop("_max_score"), *(struct.unpack_from("<f", block)[0] for block in blocks)]
        lists.append((repr(([block[4:] for block in blocks], row)), bounds))
    lists.sort()
    return [stored for stored, _ in lists], [bound for _, bounds in lists for bound in bounds]


@pytest.mark.parametrize("name", SETTINGS)
def test_a_new_index_has_the_bytes_of_lances(graft, path, name):
    flags, settings = SETTINGS[name]
    table = lance.write_dataset(rows(random.Random(1), range(9000)), path)
    table.create_scalar_index("text", "INVERTED", name="theirs", num_workers=1, **settings)
    graft.run("index", "create", path, "text", "--type", "fts", *flags)

    assert index_file(path, "text_idx", "*docs.lance") == index_file(path, "theirs", "*docs.lance")
    (ours, our_bounds), (theirs, their_bounds) = posting_lists(path, "text_idx"), posting_lists(path, "theirs")
    assert len(ours) == len(theirs) and not set(ours) ^ set(theirs)
    assert our_bounds == pytest.approx(their_bounds, rel=1e-5)
    ours, theirs = sorted(lance.dataset(path).describe_indices(), key=lambda index: index.name)
    assert ours.details == theirs.details
    assert_sound(graft, path)

    graft.run("index", "drop", path, "theirs")
    assert_as_if_fresh(path, **settings)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["simple", "positions", "raw", "ngram"])
def test_upkeep_of_lances_index(graft, path, stable, name, version):
    rng, settings = random.Random(2), SETTINGS[name][1]
    table = lance.write_dataset(rows(rng, range(1500)), path, max_rows_per_file=500, enable_stable_row_ids=stable)
    table.create_scalar_index("text", "INVERTED", format_version=version, **settings)

    def upkeep(*command, scores):
        assert "warnings" not in graft.json(*command, path)
        assert unindexed_rows(path) == {"text_idx": 0} and index_versions(path) == {"text_idx": {version}}
        assert_sound(graft, path)
        assert_as_if_fresh(path, scores, **settings)

    graft.merge(path, rows(rng, range(0, 2000, 3)))
    upkeep("index", "optimize", "--mode", "append", scores=False)
    assert len(segment_folders(path, "text_idx")) == 2
    graft.merge(path, pa.table({"k": range(0, 2000, 7)}), when=DELETE)
    upkeep("compact", scores=not stable)
    graft.merge(path, rows(rng, range(100, 200)), "--write-mode", "columns")
    upkeep("index", "optimize", "--mode", "append", scores=False)
    upkeep("index", "optimize", scores=True)
    assert not graft.json("index", "optimize", path)["committed"]
    graft.merge(path, pa.table({"k": [1]}), when=DELETE)
    upkeep("compact", "--purge", scores=True)

    lance.write_dataset(rows(rng, range(3000, 3200)), path, mode="append").optimize.optimize_indices()
    assert_sound(graft, path)
    assert_as_if_fresh(path, **settings)


def test_a_delta_of_text_that_was_replaced_in_place(graft, path, stable):
    """The old segment still covers other fragments, and has the former text at addresses that are live."""
    rng = random.Random(8)
    lance.write_dataset(rows(rng, range(600)), path, max_rows_per_file=200, enable_stable_row_ids=stable)
    graft.run("index", "create", path, "text", "--type", "fts")
    graft.merge(path, rows(rng, range(50)), "--write-mode", "columns")
    graft.run("index", "optimize", path, "--mode", "append")
    assert len(segment_folders(path, "text_idx")) == 2
    assert_as_if_fresh(path, scores=False)


def test_segments_of_a_distributed_build_in_both_versions(graft, path):
    table = lance.write_dataset(rows(random.Random(9), range(600)), path, max_rows_per_file=200)
    segments = [
        table.create_index_uncommitted(
            "text", "INVERTED", name="text_idx", fragment_ids=[fragment], format_version=version, with_position=True
        )
        for fragment, version in enumerate([2, 1, 2])
    ]
    table.commit_existing_index_segments("text_idx", "text", segments)
    assert index_versions(path) == {"text_idx": {1, 2}}
    assert "warnings" not in graft.json("index", "optimize", path)
    assert len(segment_folders(path, "text_idx")) == 1
    assert_as_if_fresh(path, with_position=True)


def test_little_memory_makes_more_partitions_and_the_same_answers(graft, path):
    rng = random.Random(3)
    texts = pa.array([f"{text} unique{i}x{'z' * 20}" for i, text in enumerate(sentences(rng, 6000) * 50)])
    lance.write_dataset(pa.table({"k": range(len(texts)), "text": texts}), path, max_rows_per_file=70_000)
    graft.run("index", "create", path, "text", "--type", "fts", "--positions", "--memory", "64MiB")
    assert len(list(segment_folders(path, "text_idx")[0].glob("*docs.lance"))) > 1
    graft.merge(path, rows(rng, range(0, len(texts), 100)))
    graft.run("index", "optimize", path, "--memory", "64MiB")
    assert_sound(graft, path)
    fresh = lance.write_dataset(lance.dataset(path).to_table(), path.with_name("fresh.lance"))
    fresh.create_scalar_index("text", "INVERTED", with_position=True)
    for got, want in zip(answers(path, phrases=True, limit=5), answers(fresh.uri, phrases=True, limit=5), strict=True):
        assert sorted(got.values()) == pytest.approx(sorted(want.values()), rel=1e-4)


@pytest.mark.parametrize("storage", ["2.0", "2.1", "2.2"])
def test_kinds_of_column(graft, path, storage):
    def wide_rows(rng, keys):
        texts = sentences(rng, len(keys))
        lists = [text and [None, "", *text.split(" "), None] if text != "" else [] for text in texts]
        columns = {"k": keys, "large": pa.array(texts, pa.large_string()), "list": lists}
        return pa.table(columns | {"nested": [{"text": text} for text in texts]})

    rng = random.Random(4)
    lance.write_dataset(wide_rows(rng, range(400)), path, data_storage_version=storage)
    columns = ("large", "list", "nested.text")
    for column in columns:
        graft.run("index", "create", path, column, "--type", "fts", "--positions")
    graft.merge(path, wide_rows(rng, range(300, 600)))
    graft.run("index", "optimize", path)
    assert_sound(graft, path)
    for column in columns:
        assert_as_if_fresh(path, column=column, with_position=True)


@pytest.mark.parametrize("column", ["list", "nested.list", "nested.text"])
def test_empty_and_null_values_make_the_documents_of_lance(graft, path, column):
    """The raw tokenizer shows them, since it makes a term even of an empty text."""
    lists = [["", "a"], ["a", "", None], [""], [None], [], None, None]
    nested = [{"list": each, "text": each[0] if each else None} for each in lists[:-1]]
    table = lance.write_dataset(pa.table({"list": lists, "nested": [*nested, None]}), path)
    table.create_scalar_index(column, "INVERTED", name="theirs", base_tokenizer="raw")
    graft.run("index", "create", path, column, "--type", "fts", "--tokenizer", "raw", "--name", "ours")
    assert index_file(path, "ours", "*docs.lance") == index_file(path, "theirs", "*docs.lance")
    assert_sound(graft, path)


@pytest.mark.parametrize("texts", [[], [None, "", "the"]], ids=["no_rows", "no_terms"])
def test_an_index_without_documents(graft, path, texts):
    lance.write_dataset(
        pa.table({"k": pa.array(range(len(texts)), pa.int64()), "text": pa.array(texts, pa.string())}), path
    )
    graft.run("index", "create", path, "text", "--type", "fts")
    assert lance.dataset(path).to_table(full_text_query="search").num_rows == 0
    graft.merge(path, rows(random.Random(5), range(10, 200)))
    graft.run("index", "optimize", path)
    assert_as_if_fresh(path)


def test_an_index_of_one_short_term(graft, tmp_path):
    """Lance refuses the shortest maps of terms, unless they have its own version of their format."""
    for term in ("", "b", "7"):
        path = tmp_path / f"of-{term}.lance"
        table = lance.write_dataset(pa.table({"text": [term]}), path)
        table.create_scalar_index("text", "INVERTED", name="theirs", base_tokenizer="raw")
        graft.run("index", "create", path, "text", "--type", "fts", "--tokenizer", "raw")
        assert index_file(path, "text_idx", "*tokens.lance") == index_file(path, "theirs", "*tokens.lance")
        graft.run("index", "drop", path, "theirs")
        assert lance.dataset(path).to_table(full_text_query=MatchQuery(term, "text")).num_rows == 1


@pytest.mark.parametrize(
    ("settings", "named"),
    [({"language": "French"}, '"French"'), ({"base_tokenizer": "icu"}, '"icu"'), ({"block_size": 256}, "version 3")],
)
def test_other_settings_are_named_and_stay_valid(graft, path, stable, settings, named):
    rng = random.Random(6)
    table = lance.write_dataset(rows(rng, range(600)), path, max_rows_per_file=200, enable_stable_row_ids=stable)
    table.create_scalar_index("text", "INVERTED", **settings)
    graft.merge(path, rows(rng, range(0, 800, 5)))
    result = graft.json("index", "optimize", path)
    assert not result["committed"] and named in result["warnings"][0] and "still valid" in result["warnings"][0]
    assert named in assert_refused(graft, path, "compact", path, "--purge")
    assert named in graft.json("verify", path)["unchecked"][0]

    # Following a compaction takes no tokenizer, but graft must know the files.
    follows = stable or "block_size" not in settings
    assert graft.json("compact", path)["num_fragments_removed"] == (3 if follows else 0)
    assert unindexed_rows(path) == {"text_idx": 160}
    lance.dataset(path).optimize.optimize_indices()
    assert_as_if_fresh(path, scores=False, **settings)


def test_on_an_object_store(graft, path, prefix):
    rng, remote = random.Random(7), f"{prefix}/table.lance"
    lance.write_dataset(rows(rng, range(900)), remote, max_rows_per_file=300).create_scalar_index("text", "INVERTED")
    graft.merge(remote, rows(rng, range(0, 1200, 4)))
    for command in (["index", "optimize"], ["compact"]):
        assert graft.json(*command, remote)["committed"]
    assert_sound(graft, remote)
    lance.write_dataset(lance.dataset(remote).to_table(), path).create_scalar_index("text", "INVERTED")
    for got, want in zip(answers(remote), answers(path), strict=True):
        assert got == pytest.approx(want, rel=1e-4)
