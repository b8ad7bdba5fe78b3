"""Which words of a pair are marked as different."""

import random
import subprocess
import sys

import pytest
from example_counts import scaled
from writing import text, words

from neardex.report import differences
from neardex.report.differences import differing_spans


def marked(a, b):
    places = differing_spans(a, b)
    return [
        [each[slice(*place[side])] for place in places if place[side][0] < place[side][1]]
        for side, each in enumerate([a, b])
    ]


def unmarked(a, b):
    """Apply the differences to `a`, check that this gives `b`, and return the untouched words."""
    edited, untouched = list(a), list(a)
    for in_a, in_b in reversed(differing_spans(a, b)):
        edited[slice(*in_a)] = b[slice(*in_b)]
        del untouched[slice(*in_a)]
    assert edited == b
    return untouched


def longest_common_length(a, b):
    row = [0] * (len(b) + 1)
    for word in a:
        above, row = row, [0]
        for j, other in enumerate(b):
            row.append(above[j] + 1 if word == other else max(above[j + 1], row[j]))
    return row[-1]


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


def test_an_insertion_has_an_empty_span_where_the_other_text_lacks_it():
    assert differing_spans("we agree", "we do not agree") == [((2, 2), (3, 9))]


@pytest.mark.seeded
@pytest.mark.parametrize("seed", range(scaled(10)))
@pytest.mark.parametrize("window", [50, 1000])
def test_exactly_the_removed_and_inserted_words_are_marked(seed, window, monkeypatch):
    monkeypatch.setattr(differences, "WINDOW_WORDS", window)
    rng = random.Random(seed)
    common = list(dict.fromkeys(words(seed, 300)))
    a, b = list(common), list(common)
    for edit in range(rng.randint(1, 60)):
        side = rng.choice([a, b])
        side.insert(rng.randint(0, len(side)), f"new{edit}")
    assert unmarked(a, b) == common


@pytest.mark.seeded
@pytest.mark.parametrize("seed", range(scaled(10)))
def test_the_fewest_words_are_marked_and_windows_miss_no_difference(seed, monkeypatch):
    rng = random.Random(seed)
    a, b = (rng.choices("xyz", k=rng.randint(0, 80)) for _ in "ab")
    fewest = longest_common_length(a, b)
    assert len(unmarked(a, b)) == fewest
    monkeypatch.setattr(differences, "WINDOW_WORDS", 8)
    assert len(unmarked(a, b)) <= fewest


@pytest.mark.parametrize("body", [text(1, 120_000), "la " * 30_000], ids=["long", "repetitive"])
def test_three_changes_far_apart_are_found(body):
    changed = body.split()
    changed[10] = changed[15_000] = changed[-10] = "other"
    assert marked(body, " ".join(changed))[1] == ["other"] * 3


def test_comparing_words_does_not_load_the_page():
    code = "import sys, neardex.report.differences; sys.exit('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
