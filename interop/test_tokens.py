"""graft makes the terms that Lance makes, since Lance looks for them."""

import json
import random
import subprocess
from pathlib import Path

import lance
import pytest

from texts import english_words

NO_FILTERS = {"lower_case": False, "stem": False, "remove_stop_words": False, "ascii_folding": False}
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]


@pytest.fixture(scope="session")
def tokenize(tmp_path_factory):
    """Return graft's terms of each of some texts, with positions that count from the first term, as Lance's do."""
    binary = tmp_path_factory.mktemp("tokens") / "tokens"
    program = "./lance/internal/analyzer/testdata/tokens"
    subprocess.run(["go", "build", "-o", binary, program], cwd=Path(__file__).parent.parent, check=True)

    def tokenize(texts, settings):
        done = subprocess.run([binary, json.dumps(settings)], input=json.dumps(texts).encode(), capture_output=True)
        assert done.returncode == 0, done.stderr
        return [[(term, at - terms[0][1]) for term, at in terms] for terms in json.loads(done.stdout)]

    return tokenize


def assert_same_terms(tokenize, pieces, settings, separator=" ", together=2000):
    """Compare the terms of texts that each join some pieces. A failure names the pieces that differ."""

    def differing(texts):
        theirs = [[(token.text, token.position) for token in lance.tokenize(text, **settings)] for text in texts]
        return [(i, ours, theirs[i]) for i, ours in enumerate(tokenize(texts, settings)) if ours != theirs[i]]

    groups = [pieces[at : at + together] for at in range(0, len(pieces), together)]
    wrong = [groups[i] for i, _, _ in differing([separator.join(group) for group in groups])]
    suspects = [piece for group in wrong[:20] for piece in group]
    assert not wrong, [(ascii(suspects[i]), ours, theirs) for i, ours, theirs in differing(suspects)[:50]]


@pytest.mark.parametrize("ending", ["", "s", "ed", "ing", "'s", "ly", "ingly", "ation"])
def test_english_words(tokenize, ending):
    words = [word + ending for word in english_words()]
    assert len(words) > 300_000
    assert_same_terms(tokenize, words, {"base_tokenizer": "whitespace"})


def test_english_words_at_the_defaults(tokenize):
    assert_same_terms(tokenize, english_words(), {})


def test_every_character(tokenize):
    assert_same_terms(tokenize, CHARACTERS, NO_FILTERS)
    for name in ("lower_case", "ascii_folding"):
        assert_same_terms(tokenize, CHARACTERS, NO_FILTERS | {name: True, "base_tokenizer": "whitespace"})


def random_text(rng):
    """Mostly what the stemmer looks at, mixed with anything at all."""
    parts = [
        lambda: rng.choice(CHARACTERS),
        lambda: chr(rng.randrange(0x2200)),
        lambda: rng.choice("aeiouyYlst'\u2019 \t\v\n-İΣßﬁ\0"),
        lambda: rng.choice(["ing", "ed", "ies", "eed", "li", "past", "inter", "ogist", "tion", "ll", "the", "ss"]),
        lambda: rng.choice(english_words()),
    ]
    return "".join(part() for part in rng.choices(parts, [1, 2, 6, 3, 1], k=rng.randrange(12)))


@pytest.mark.parametrize("seed", range(8))
def test_random_unicode_and_settings(tokenize, seed):
    rng = random.Random(seed)
    for tokenizer in ["simple", "whitespace", "raw", "ngram"] * 3:
        settings = {name: rng.random() < 0.7 for name in NO_FILTERS}
        settings |= {"base_tokenizer": tokenizer, "max_token_length": rng.choice([None, 40, 40, 5])}
        if rng.random() < 0.2:
            settings["custom_stop_words"] = rng.choice([[], ["ing", "e", "The"]])
        if tokenizer == "ngram":
            least = rng.randint(1, 3)
            settings |= {"min_ngram_length": least, "max_ngram_length": least + rng.randrange(3)}
            settings["prefix_only"] = rng.random() < 0.3
        texts = [random_text(rng) for _ in range(2000)]
        texts.append(" ".join(texts))
        assert_same_terms(tokenize, texts, settings, together=1)
