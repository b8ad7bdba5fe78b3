"""The page hides no evidence, and shows and prints the evidence that the reader asked for."""

import json
import random
import re
import subprocess
import sys

import pytest
from reports import report_data
from writing import edited, text, words

from neardex.report import write
from neardex.report.page import MAX_MARKS, make_excerpt

STORIES = [
    ("1", f"{text(1)} The price rose to 25."),
    ("2", f"{text(1)} The price rose to 26."),
    ("250", f"{text(2)} Rice isn’t cheap, and 大米很贵"),
    ("3", f"{edited(text(2), 1)} Rice isn’t cheap, and 大米很贵"),
    ("25", text(3)),
    ("4", edited(text(3), 2)),
]
PRICE, RICE, LAST = ("1", "2"), ("250", "3"), ("25", "4")


@pytest.fixture
def stories(index_of, show):
    page = show(index_of(STORIES), exact=True)
    assert page.pairs() == [PRICE, RICE, LAST]
    return page


def drafts(length, edits):
    """Two texts that differ in evenly spaced words, and the old and new words."""
    first = words(1, length)
    step = length // edits
    second = [f"new{n}" if n % step == step // 2 else word for n, word in enumerate(first)]
    changes = [(old, new) for old, new in zip(first, second, strict=True) if old != new]
    documents = [("first", " ".join(first)), ("second", " ".join(second))]
    return documents, [list(side) for side in zip(*changes, strict=True)]


@pytest.mark.parametrize(("length", "edits"), [(3_680, 40), (30_000, 600)])
def test_every_edit_of_a_long_draft_is_marked(index_of, show, length, edits):
    documents, changes = drafts(length, edits)
    page = show(index_of(documents))
    assert page.marks() == changes and len(changes[0]) == edits
    assert all(gap.endswith("unmarked characters left out") for gap in page.texts(".gap"))
    assert set(changes[1]) <= set(page.printed_text().split())


def test_passage_after_a_very_long_one_is_marked(index_of, show):
    long, short = text(1, 3000), text(2, 20)
    index = index_of([("book", f"{long} {text(3)} {short}")], passages=True)
    page = show(index, queries=[("essay", f"{long} {text(4)} {short}")])
    assert page.texts("#documents .text mark") == [long, short]
    assert [side[-1] for side in page.marks()] == [short, short]


def test_marks_past_the_limit_are_counted_at_the_top_and_at_the_end(index_of, show, monkeypatch):
    monkeypatch.setattr("neardex.report.page.MAX_MARKS", 30)
    documents, changes = drafts(3_680, 40)
    page = show(index_of(documents))
    assert page.marks() == [side[:30] for side in changes]
    first, *_, last = page.texts("article:first-child .gap")
    assert "10 marks" in first and "10 marks" in last
    assert "20 marks" in page.find("#legend").text


@pytest.mark.parametrize("seed", range(20))
def test_excerpt_accounts_for_every_character_and_mark(seed):
    rng = random.Random(seed)
    body = text(seed, rng.choice([50, 5000]))
    count = min(rng.choice([0, 3, 200, MAX_MARKS + 5]), len(body) // 2)
    bounds = sorted(rng.sample(range(len(body) + 1), 2 * count))
    marks = [(*bounds[2 * n : 2 * n + 2], n + 1) for n in range(count)]
    shown, parts = make_excerpt(body, marks, 3000)

    position, pieces, numbers = 0, [], set()
    for kind, length in parts:
        covering = [n for start, end, n in marks if start < position + length and position < end]
        if kind == "plain" or isinstance(kind, int):
            pieces.append(body[position : position + length])
            numbers.update(covering)
        if kind != "rest":
            assert len(covering) == (kind not in ("plain", "gap"))
            assert not isinstance(kind, int) or covering == [kind]
        position += length
    assert (position, "".join(pieces)) == (len(body), shown)
    assert numbers == set(range(1, min(count, MAX_MARKS) + 1))


def test_long_text_is_cut_between_words():
    body = text(1, 9000)
    shown, parts = make_excerpt(body, [(30_000, 30_001, 1)], 20_000)
    assert sum(kind == "gap" for kind, _ in parts) == 2
    assert set(shown.split()) <= set(body.split())


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("rice", [RICE]),
        ("price", [PRICE]),
        ("pric", []),
        ("isn't", [RICE]),
        ("“rice isn‘t”", [RICE]),
        ("米", [RICE]),
    ],
)
def test_search_matches_whole_words_with_any_apostrophe(stories, typed, expected):
    stories.find(".filter").send_keys(typed)
    assert stories.pairs() == expected


def test_search_for_an_id_opens_and_prints_that_pair(stories):
    stories.find(".filter").send_keys("25")
    assert stories.pairs() == [LAST, PRICE]
    printed = stories.printed_text()
    assert words(3)[-1] in printed and words(1)[-1] not in printed


def test_search_for_an_id_opens_and_prints_that_document(index_of, show):
    essays = [("ann", text(1)), ("bob", f"{text(1)} {text(2)}")]
    page = show(index_of(essays, passages=True), passages=True)
    assert page.texts("#documents h3") == ["ann"]
    page.find("#documents .filter").send_keys("bob")
    assert [id for id, _, _ in page.documents()] == ["bob", "ann"]
    assert page.texts("#documents h3") == ["bob"]
    assert words(2)[-1] in page.printed_text()


def test_printed_list_has_only_the_filtered_rows_and_names_the_filter(index_of, show):
    documents = [(f"story-{id}", body) for id, body in STORIES]
    page = show(index_of(documents), exact=True, unread=["story-9: damaged."])
    page.find(".filter").send_keys("rice")
    printed = page.print_list("pairs")
    assert re.findall(r"story-\d+", printed) == ["story-250", "story-3"]
    assert "the search for rice" in printed


def test_report_by_find_shows_and_saves_ids_alone(open_page, tmp_path):
    source, output = tmp_path / "stories.jsonl", tmp_path / "found.html"
    source.write_text("\n".join(json.dumps({"id": id, "text": body}) for id, body in STORIES))
    command = [sys.executable, "-m", "neardex", "find", source, "--exact", "--report", output]
    subprocess.run(command, check=True, capture_output=True)
    page = open_page(output)
    saved = [(row["a"], row["b"]) for row in page.download("pairs", tmp_path)]
    assert page.pairs() == saved == [PRICE, RICE, LAST]
    assert tmp_path.name not in output.read_text("utf-8")


def test_identical_copies_take_one_row_each_and_leave_no_cluster_empty(index_of, show, tmp_path):
    copies = [(f"copy-{n}", text(0)) for n in range(110)]
    others = [(f"{n}-{edits}", edited(text(n), edits)) for n in range(1, 21) for edits in (0, 1)]
    page = show(index_of(copies + others))
    assert page.totals()["Pairs"] == "6,015"
    assert page.pairs()[:109] == [("copy-0", id) for id, _ in copies[1:]]
    assert len(page.pairs()) == 129
    assert "5,886 pairs that would repeat other rows" in page.find("#left-out").text
    assert {row["cluster"] for row in report_data(tmp_path / "report.html")["pairs"]} == {
        *range(1, 22)
    }


def test_identical_essays_take_one_match_each(index_of, show):
    essays = [(f"copy-{n}", text(0)) for n in range(110)]
    page = show(index_of(essays, passages=True), passages=True)
    assert (page.summary.pairs, page.summary.listed) == (110 * 109, 2 * 109)
    assert page.documents() == [(id, "Shares text", "100%") for id, _ in essays]


def test_crowd_of_near_copies_leaves_each_cluster_its_best_pair(index_of, show, monkeypatch):
    monkeypatch.setattr(write, "MAX_PAIRS", 10)
    crowd = [(f"near-{n}", f"{text(0, 200)} x{n}") for n in range(10)]
    page = show(index_of(crowd + STORIES), exact=True)
    assert page.pairs()[-3:] == [PRICE, RICE, LAST]


def test_filters_that_exclude_each_other_are_named_and_can_be_cleared(stories):
    stories.find("#clusters button").click()
    stories.find(".histogram button").click()
    assert stories.pairs() == []
    said = stories.find(".filters").text
    assert re.fullmatch(r"No row passes: the cluster of 2 with 1; scores from \d+% to \d+%\.", said)
    stories.find(".clear").click()
    assert stories.pairs() == [PRICE, RICE, LAST]
    assert not stories.find(".filters").is_displayed()


def test_after_sorting_the_evidence_is_for_the_row_at_the_top(index_of, show):
    page = show(index_of([(f"{n}{side}", text(n)) for n in range(1, 61) for side in "ab"]))
    page.find("tbody tr:nth-child(40)").click()
    for _ in "up", "down":
        page.find("th[data-key=a]").click()
    assert page.texts("#pairs h3") == page.texts("tr[aria-current] bdi") == ["60a", "60b"]
    assert page.pairs()[0] == ("60a", "60b")
    assert page.find(".list .scroll").get_property("scrollTop") == 0
