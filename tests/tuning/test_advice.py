"""Which settings are advised for which texts."""

import random
import string

import pytest
from writing import text

from neardex import Index, compare
from neardex.tuning.advice import CHANGED_WORDS, advise, with_typo


def letters(count, length):
    rng = random.Random(length)
    return ["".join(rng.choices(string.ascii_lowercase, k=length)) for _ in range(count)]


def test_words_are_advised_from_the_length_that_survives_a_few_changed_words():
    needed = advise(["a"], {}).words_needed
    for count, survives in ((needed, True), (needed - 1, False)):
        words = text(1, count).split()
        changed = ["x" if i in range(5, 50, 5)[:CHANGED_WORDS] else w for i, w in enumerate(words)]
        assert (compare(words, changed).jaccard >= 0.7) == survives
        assert (advise([text(n, count) for n in range(20)], {}).changes == {}) == survives


@pytest.mark.parametrize(
    ("length", "changes"),
    [
        (40, {"unit": "char", "k": 3}),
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
        ({"threshold": 0.9}, {"unit": "char", "k": 2}),
        ({"bands": 16, "rows": 8}, {"unit": "char", "k": 2}),
        ({"k": 4}, {"unit": "char", "threshold": 0.5}),
        ({"unit": "word"}, {}),
        ({"ignore": ["a footer"]}, {}),
    ],
)
def test_the_users_own_settings_are_kept(options, changes):
    assert advise(letters(100, 9), options).changes == changes


def test_a_repeated_placeholder_does_not_decide_the_advice():
    assert advise(["N/A"] * 100 + [text(n) for n in range(10)], {}).changes == {}


def test_texts_without_words_get_no_advice():
    assert advise(["", "!!", ["a", "list"]], {}) is None
