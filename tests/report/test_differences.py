"""Which words of a pair are marked as different."""

import cProfile
import random

import pytest
from example_counts import scaled
from writing import text, words

from neardex.report import differences
from neardex.report.differences import DifferenceFinder


def marked(a, b):
    found = DifferenceFinder().compare(a, b)
    return [[each[s:e] for s, e, _ in marks] for each, marks in ((a, found.a), (b, found.b))]


def unmarked(tokens, marks):
    inside = {at for start, end, _ in marks for at in range(start, end)}
    return [token for at, token in enumerate(tokens) if at not in inside]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("It cost 1,200.50 dollars.", "It cost 1,200.75 dollars.", [["1,200.50"], ["1,200.75"]]),
        ("We can go", "We can't go", [["can"], ["can't"]]),
        ("Stop, Paris", "Stop; paris", [[", Paris"], ["; paris"]]),
        ("one two\nthree", "one  two three ", [[], []]),
        ("we agree", "we do not agree", [[], ["do not"]]),
        ("价格是100元，很便宜", "价格是180元，很便宜", [["100"], ["180"]]),
        ("यह किताब अच्छी है", "यह किताबें अच्छी है", [["किताब"], ["किताबें"]]),
        (["oat milk", "tea"], ["soy milk", "tea"], [[["oat milk"]], [["soy milk"]]]),
        ("", "new", [[], ["new"]]),
    ],
)
def test_whole_words_are_marked_and_nothing_else(a, b, expected):
    assert marked(a, b) == expected


@pytest.mark.seeded
@pytest.mark.parametrize("seed", range(scaled(10)))
def test_exactly_the_removed_and_inserted_words_are_marked(seed):
    rng = random.Random(seed)
    common = list(dict.fromkeys(words(seed, 300)))
    a, b = list(common), list(common)
    for edit in range(rng.randint(1, 60)):
        side = rng.choice([a, b])
        side.insert(rng.randint(0, len(side)), f"new{edit}")
    found = DifferenceFinder().compare(a, b)
    assert unmarked(a, found.a) == unmarked(b, found.b) == common


@pytest.mark.seeded
@pytest.mark.parametrize("seed", range(scaled(10)))
def test_unmarked_words_are_the_same_on_both_sides_of_repetitive_texts(seed):
    rng = random.Random(seed)
    a, b = (rng.choices("xyz", k=rng.randint(60, 62)) for _ in "ab")
    found = DifferenceFinder().compare(a, b)
    assert unmarked(a, found.a) == unmarked(b, found.b) != []


@pytest.mark.parametrize("body", [text(1, 30_000), "la " * 30_000], ids=["long", "repetitive"])
def test_three_changes_far_apart_are_found(body):
    changed = body.split()
    changed[10] = changed[15_000] = changed[-10] = "other"
    assert marked(body, " ".join(changed))[1] == ["other"] * 3


def test_work_on_repetitive_texts_stops_at_the_limits(monkeypatch):
    monkeypatch.setattr(differences, "MAX_STEPS_PER_PAIR", 10_000)
    monkeypatch.setattr(differences, "MAX_STEPS", 10_000)
    rng, finder = random.Random(0), DifferenceFinder()
    a, b = rng.choices("01", k=5000), rng.choices("01", k=5001)
    with cProfile.Profile() as profile:
        found = finder.compare(a, b)
    assert sum(entry.callcount for entry in profile.getstats()) < 100_000
    assert not found.is_exact and unmarked(a, found.a) == unmarked(b, found.b)
    assert finder.compare(a, b) is None
