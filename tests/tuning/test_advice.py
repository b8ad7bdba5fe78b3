"""Which settings are advised for which texts."""

import random
import string

import pytest
from writing import edited, text

from neardex import Index
from neardex.tuning import advise, with_typo

CHARACTERS = {"unit": "char", "k": 3}


def letters(count, length, alphabet=string.ascii_lowercase):
    rng = random.Random(length)
    return ["".join(rng.choices(alphabet, k=length)) for _ in range(count)]


def scanned(body):
    """Add a stray letter to every tenth word."""
    return " ".join(word if n % 10 else f"{word}x" for n, word in enumerate(body.split()))


@pytest.mark.parametrize(("copies", "changes"), [(0, {}), (4, {}), (5, CHARACTERS)])
def test_long_texts_get_characters_if_those_find_copies_that_words_miss(copies, changes):
    texts = [text(n, 100) for n in range(30)]
    assert advise(texts + list(map(scanned, texts[:copies])), {}).changes == changes


def test_words_are_kept_if_they_find_nearly_all_the_copies():
    texts = [text(n, 100) for n in range(100)]
    copies = [edited(body, 1) for body in texts[6:]] + list(map(scanned, texts[:6]))
    assert advise(texts + copies, {}).changes == {}


def test_characters_are_not_advised_if_they_join_texts_that_differ_in_a_number():
    titles = [text(n, 6) for n in range(30)]
    issues = [f"{title} {number} {title[::-1]}" for title in titles for number in (17, 18)]
    advice = advise(issues, {})
    assert (advice.changes, "30 of the further matches" in advice.reasons[-1]) == ({}, True)
    misspelt = [f"{title} {word} {title[::-1]}" for title in titles for word in ("teh", "the")]
    assert advise(misspelt, {}).changes == CHARACTERS


def test_characters_are_not_advised_if_long_texts_have_all_the_same_short_runs():
    advice = advise(letters(12, 8000, "abcdefghi "), {})
    assert (advice.changes, "11 of the further matches" in advice.reasons[-1]) == ({}, True)


@pytest.mark.parametrize(
    ("length", "changes"),
    [
        (40, CHARACTERS),
        (18, {"unit": "char", "k": 2}),
        (12, {"unit": "char", "k": 2, "threshold": 0.6}),
        (9, {"unit": "char", "k": 2, "threshold": 0.5}),
    ],
)
def test_shorter_texts_get_looser_settings_which_find_their_typos(length, changes):
    texts, rng = letters(400, length), random.Random(1)
    advice = advise(texts, {})
    assert advice.changes == changes
    with Index(":memory:", **changes) as index:
        index.add_many((body, body) for body in texts)
        found = sum(body in [m.id for m in index.query(with_typo(body, rng))] for body in texts)
    assert found / len(texts) == pytest.approx(advice.typo_recall, abs=0.03)


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ({"threshold": 0.6}, {"unit": "char", "k": 2}),
        ({"bands": 32, "rows": 4}, {"unit": "char", "k": 2}),
        ({"k": 4}, {"unit": "char", "threshold": 0.5}),
        ({"unit": "char"}, {"k": 2, "threshold": 0.5}),
        ({"unit": "word"}, {}),
        ({"ignore": ["a footer"]}, {}),
    ],
)
def test_the_users_own_settings_are_kept(options, changes):
    advice = advise(letters(100, 9), options)
    assert (advice.changes, advice.options) == (changes, options | changes)


def test_a_repeated_placeholder_does_not_decide_the_advice():
    assert advise(["N/A"] * 100 + [text(n) for n in range(10)], {}).changes == {}


def test_texts_without_words_keep_the_defaults():
    advice = advise(["", "!!", ["a", "list"]], {})
    assert (advice.changes, advice.typo_recall) == ({}, None)
