"""The table of documents and its printed evidence, in headless Chromium."""

import re

import pytest
from selenium.webdriver.common.keys import Keys
from writing import edited, text

from neardex.report import checking, write

SOURCES = [("atlas", text(1, 32)), ("blog", text(2, 25)), ("course", text(3, 20))]
ESSAY = f"{text(2, 25)} {text('own', 23)} {text(1, 32)} {text(3, 20)}"
QUERIES = [("honest", text(4)), ("brief", "See attached."), ("patchwork", ESSAY), ("blank", " ")]


@pytest.fixture
def essays(index_of, show):
    index = index_of(SOURCES, passages=True)
    return show(index, queries=QUERIES, unread=["scan.pdf: no text layer."], threshold=0.22)


def test_documents_come_first_with_their_status_and_total_share(essays):
    assert essays.find("#documents").is_displayed() and not essays.find("#pairs").is_displayed()
    assert essays.documents() == [
        ("patchwork", "Shares text", "77%"),
        ("brief", "Not checked", "–"),
        ("blank", "Not checked", "–"),
        ("scan.pdf", "Not checked", "–"),
        ("honest", "Clean", "0%"),
    ]
    assert "not with one another" in essays.find("header").text
    assert essays.texts("#documents .text") == [ESSAY]
    for number, (_, passage) in enumerate(SOURCES, 1):
        assert essays.texts(f".text mark[data-source='{number}']") == [passage]
    assert essays.texts("#sources bdi") == ["atlas", "blog", "course"]
    assert essays.texts("#sources td:nth-child(3)") == ["32%", "25%", "20%"]

    essays.find(".list tbody tr").send_keys(Keys.ARROW_DOWN)
    assert essays.find(".note").text.startswith("Not checked: too short.")
    assert not essays.find("#sources").is_displayed()
    essays.press(Keys.END)
    assert essays.texts("#documents .text") == [text(4)]
    assert not essays.find(".note").is_displayed()


def test_source_opens_its_pair_unless_that_is_under_the_threshold(essays):
    assert len(essays.texts("#sources button")) == 2
    essays.find("#sources tr:nth-child(2) button").click()
    assert essays.find("#pairs").is_displayed()
    assert essays.texts("#pairs h3") == ["patchwork", "blog"]
    assert essays.marks() == [[text(2, 25)]] * 2


def test_each_histogram_opens_its_own_table(essays):
    essays.find("[data-filters=pairs] button").click()
    assert essays.find("#pairs").is_displayed() and essays.pairs() == [("patchwork", "blog")]
    essays.find("[data-filters=documents] button").click()
    assert essays.find("#documents").is_displayed()
    assert essays.documents() == [("honest", "Clean", "0%")]


def test_documents_are_found_by_their_text_and_by_their_source(essays):
    for typed, id in (text(4).split()[-1], "honest"), ("course", "patchwork"):
        essays.find("#documents .filter").send_keys(typed)
        assert [row[0] for row in essays.documents()] == [id]
        essays.find("#documents .clear").click()


def test_csv_has_no_share_for_what_was_not_checked(essays, tmp_path):
    rows = essays.download("documents", tmp_path)
    assert [row["copied_share"] for row in rows] == ["0.77", "", "", "", "0"]
    assert [(row["id"], row["status"]) for row in rows] == [row[:2] for row in essays.documents()]


def test_search_by_similarity_shows_no_share_and_calls_nothing_clean(index_of, show):
    queries = [("quote", f"{text(1, 20)} {text(2)}"), ("copy", edited(text(1), 0)), ("blank", "")]
    page = show(index_of([("source", text(1))]), queries=queries)
    assert page.documents() == [
        ("copy", "Near-duplicate", "100%"),
        ("blank", "Not checked", "–"),
        ("quote", "No near-duplicate", "–"),
    ]
    assert page.texts("#documents .list th")[-1] == "Similarity"
    assert "Copied passages were not searched for." in page.find("header").text


def test_page_says_which_documents_texts_and_sources_it_leaves_out(index_of, show, monkeypatch):
    monkeypatch.setattr(write, "MAX_DOCUMENTS", 2)
    monkeypatch.setattr("neardex.report.page.MAX_SHOWN_DOCUMENT_CHARS", 10)
    monkeypatch.setattr(checking, "MAX_SOURCES", 2)
    page = show(
        index_of(SOURCES, passages=True), queries=[*QUERIES, ("blog", text(2, 25) + " x" * 25)]
    )
    assert [row[::2] for row in page.documents()] == [("patchwork", "77%"), ("blog", "50%")]
    for said in ("documents has 2 of 5", "the first 1 document only", "with the same id"):
        assert said in page.find("#left-out").text
    assert page.texts("#sources tr:last-child td") == ["", "1 more source", "", "20%", ""]
    assert page.texts(".text mark[data-source='+']") == [text(3, 20)]
    page.find(".list tbody tr:last-child").click()
    assert page.find("#documents .absent").text == "This text is left out of the page."


@pytest.mark.parametrize("dark_by", ["system", "switch"])
def test_printed_evidence_is_light_and_whole_and_numbers_its_sources(index_of, show, dark_by):
    sources = [(f"source-{n}", text(n, 40 - n)) for n in range(1, 13)]
    essay = " ".join(f"{passage} {text(id, 250)}" for id, passage in sources)
    page = show(index_of(sources, passages=True), queries=[("long", essay), ("other", text(0))])
    page.emulate("dark" if dark_by == "system" else "light")
    if dark_by == "switch":
        page.find("#theme").click()

    printed = page.printed_text()
    assert set(re.findall(r"w\d+", printed)) >= set(essay.split())
    for number, (id, passage) in enumerate(sources, 1):
        assert f"{number} {id} " in printed
        assert re.search(rf"\b{number} ?{passage[:20]}", printed)
    assert "other" not in printed.split()
    pixels = page.print()[1].render(grayscale=True).to_numpy()
    assert pixels.mean() > 200 and pixels.min() < 80


def test_printed_list_has_every_row_and_no_evidence(index_of, show):
    queries = [(f"essay-{n}", text(n)) for n in range(10, 220)]
    page = show(index_of(SOURCES, passages=True), queries=queries)
    printed = page.print_list("documents")
    assert re.findall(r"essay-\d+", printed) == [id for id, _ in queries]
    last_word = text(10).split()[-1]
    assert last_word not in printed
    assert last_word in page.printed_text()  # The next print is of the evidence again.


def test_totals_add_up_and_every_printed_sheet_names_an_unread_part(index_of, show):
    scan = {"unread_part": "no text layer on page 2."}
    stored = [("a", text(1), scan), ("b", text(1)), ("c", text(2), scan), ("d", text(3)), ("e", "")]
    page = show(index_of(stored, passages=True), passages=True, unread=["f: damaged."])
    assert page.totals() == {
        "Documents": "6",
        "Shares text": "2",
        "Clean": "1",
        "Partly checked": "1",
        "Not checked": "2",
    }
    assert "Partly checked: no text layer on page 2." in page.printed_text()
    page.show_pairs()
    assert "Partly checked: no text layer on page 2." in page.printed_text()
