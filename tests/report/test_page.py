"""The report as a reader sees it, in headless Chromium."""

import json

import pytest
from selenium.webdriver.common.keys import Keys
from writing import edited, text, words

from neardex.report import findings, table

MARKUP = (
    "</template></script><script>window.ran = 1</script>\"'><img src=x onerror='window.ran = 1'>"
    "<!-- {{ 7 * 7 }} &amp;"
)
NEWS = [
    ("doc-10", text(1), {"site": "wire"}),
    ("doc-11", edited(text(1), 2), {"site": "Herald"}),
    ("doc-9", text(2)),
    ("doc-8", text(2)),
    ("doc-7", edited(text(2), 1)),
    ("alone", text(3)),
]
BY_SCORE = [("doc-9", "doc-8"), ("doc-9", "doc-7"), ("doc-8", "doc-7"), ("doc-10", "doc-11")]


@pytest.fixture
def news(index_of, show):
    return show(index_of(NEWS), exact=True)


def test_totals_histogram_and_clusters_describe_the_index(news):
    assert news.totals() == {
        "Documents indexed": "6",
        "Pairs": "4",
        "Clusters": "2",
        "Documents in clusters": "5",
    }
    assert news.find("#histogram li:last-child").get_attribute("title") == "95% to 100%: 1 pair"
    assert sum(map(int, news.texts("#histogram li[title] span"))) == 4
    assert news.texts("#clusters span") == ["doc-9, doc-8, doc-7", "doc-10, doc-11"]
    assert not news.find("#left-out").is_displayed()


def test_table_sorts_by_score_and_by_id_with_numbers_in_order(news):
    assert news.pairs() == BY_SCORE
    news.find("th[data-key=score]").click()
    assert [news.pairs()[0], news.pairs()[-1]] == [BY_SCORE[-1], BY_SCORE[0]]
    news.find("th[data-key=b]").click()
    assert [b for _, b in news.pairs()] == ["doc-7", "doc-7", "doc-8", "doc-11"]
    news.find("th[data-key=b]").click()
    assert [b for _, b in news.pairs()] == ["doc-11", "doc-8", "doc-7", "doc-7"]


@pytest.mark.parametrize(
    ("field", "typed", "expected"),
    [
        ("#filter", "herald", BY_SCORE[3:]),
        ("#filter", "DOC-7 doc-8", BY_SCORE[2:3]),
        ("#filter", "nothing", []),
        ("#least", "100", BY_SCORE[:1]),
    ],
)
def test_table_filters_by_id_metadata_and_score(news, field, typed, expected):
    news.find(field).send_keys(typed)
    assert news.pairs() == expected
    assert news.find("#count").text.endswith(f"of {len(expected)}, filtered from 4")
    assert news.find("#evidence h3").is_displayed() == bool(expected)


def test_choosing_a_cluster_shows_its_pairs_until_it_is_chosen_again(news):
    news.find("#clusters li:nth-child(2) button").click()
    assert news.pairs() == BY_SCORE[3:]
    news.find("#clusters li:nth-child(2) button").click()
    assert news.pairs() == BY_SCORE


def test_mouse_and_arrow_keys_choose_the_pair_shown_side_by_side(news):
    news.find("tbody tr:last-child").click()
    assert news.texts("#evidence .text") == [NEWS[0][1], NEWS[1][1]]
    news.browser.switch_to.active_element.send_keys(Keys.ARROW_UP)
    assert news.texts("#evidence h3") == ["doc-8", "doc-7"]


def test_colours_follow_the_system_and_the_switch(news):
    def is_dark():
        page, ink = (
            int(news.find("body").value_of_css_property(name).split(",")[1])
            for name in ("background-color", "color")
        )
        assert abs(page - ink) > 150
        return page < ink

    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        news.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        assert is_dark() == (scheme == "dark")
    news.find("#theme").click()
    assert is_dark()


@pytest.mark.parametrize("as_query", [False, True])
def test_markup_in_ids_texts_and_metadata_stays_text_and_nothing_is_fetched(
    index_of, show, as_query
):
    body = f"{MARKUP} {text(1)} {MARKUP}"
    documents = [(f"{n} {MARKUP}", body, {MARKUP: MARKUP}) for n in "12"]
    index = index_of(documents[as_query:])
    page = show(index, queries=documents[:1] if as_query else None, where={MARKUP: MARKUP})

    assert page.pairs() == [(f"1 {MARKUP}", f"2 {MARKUP}")]
    assert page.texts("#evidence h3") == [f"1 {MARKUP}", f"2 {MARKUP}"]
    assert page.texts("#evidence .text") == [body, body]
    assert page.texts("#evidence .about") == [f"{MARKUP}: {MARKUP}"] * 2
    assert page.browser.execute_script("return window.ran") is None
    assert (len(page.texts("script")), page.texts("img")) == (1, [])
    events = [
        json.loads(each["message"])["message"] for each in page.browser.get_log("performance")
    ]
    requested = {
        event["params"]["request"]["url"]
        for event in events
        if event["method"] == "Network.requestWillBeSent"
    }
    assert requested - {"data:,"} == {page.browser.current_url}


def test_marks_lie_right_after_emoji_ligatures_and_lone_surrogates(index_of, show):
    passage = text(1, 12)
    index = index_of([("source", f"ﬁ ß \0 {passage} one end")], passages=True)
    page = show(index, queries=[("essay", f"😀😀 \ud800 İ 𝐀 {passage} other")])
    assert page.marks() == [[passage], [passage]]
    assert page.texts("#evidence .text")[0] == f"😀😀 \ufffd İ 𝐀 {passage} other"


def test_token_lists_too_short_for_a_passage_have_their_shared_tokens_marked(index_of, show):
    baskets = [("a", ["oat milk", "tea", "jam"]), ("b", ["jam", "figs", "oat milk"])]
    page = show(index_of(baskets, k=1), threshold=0.4, exact=True)
    assert page.marks() == [["oat milk", "jam"], ["jam", "oat milk"]]
    assert "runs of 1 word" in page.find("#legend").text


def test_ignored_prompt_is_not_marked(index_of, show):
    prompt, answer = text("prompt"), text("answer")
    page = show(index_of([(id, f"{prompt} {answer}") for id in "ab"], ignore=prompt))
    assert page.marks() == [[answer], [answer]]


def test_passage_deep_in_a_long_text_is_shown_with_what_is_left_out(index_of, show):
    passage = text(1, 20)
    book = f"{text(2, 9000)} {passage} {text(3, 9000)}"
    page = show(index_of([("book", book)], passages=True), queries=[("essay", passage)])
    assert page.marks() == [[passage], [passage]]
    gaps = page.texts("#evidence .gap")
    shown = len(page.texts("#evidence .text")[1]) - sum(map(len, gaps))
    assert shown < 2000
    assert shown + sum(int(gap.split()[0].replace(",", "")) for gap in gaps) == len(book)


def test_long_copies_are_cut_short_and_say_so(index_of, show):
    book = text(1, 9000)
    page = show(index_of([("a", book), ("b", book)]))
    assert page.marks() == [[book[:20_000]]] * 2
    assert page.texts("#evidence .gap") == [f"{len(book) - 20_000:,} characters left out"] * 2


def test_without_stored_texts_a_query_is_still_marked(index_of, show):
    index = index_of([("source", text(1))], passages=True, store_text=False)
    page = show(index, queries=[("copy", f"{text(1)} {text(2)}"), ("honest", text(3))])
    (marked,), none = page.marks()
    assert marked in text(1) and len(marked.split()) > 50 and none == []
    assert page.find("article:last-child .absent").text == "This text is not stored."
    assert "--store-text" in page.find("#left-out").text
    assert (page.totals()["Queries"], page.totals()["Queries with a match"]) == ("2", "1")


def test_page_with_100000_pairs_counts_them_all_and_says_what_it_leaves_out(
    index_of, show, monkeypatch
):
    monkeypatch.setattr(table, "MAX_SHOWN_CHARS", 50_000)
    near = [(f"near-{n}", f"{text(0)} x{n}") for n in range(450)]
    twins = [(f"twin-{n}-{side}", text(n)) for n in range(1, 251) for side in "ab"]
    page = show(index_of(near + twins), exact=True)

    assert page.totals()["Pairs"] == "101,275"
    notes = page.find("#left-out").text
    assert "the 5,000 highest of 101,275 pairs" in notes
    assert "the 200 largest of 251 clusters" in notes
    assert f"texts are shown for the {page.summary.with_texts} highest" in notes
    assert page.texts("#clusters span")[0].endswith("near-29 and 420 more")
    assert page.pairs() == [(f"twin-{n}-a", f"twin-{n}-b") for n in range(1, 201)]
    page.find("#more").click()
    assert page.find("#count").text == "Showing 1,200 of 5,000"
    page.find("#filter").send_keys("near-449")
    assert page.find("#evidence .absent").text == "This text is left out of the page."


def test_boilerplate_that_capped_a_search_is_reported(index_of, show, monkeypatch):
    monkeypatch.setattr(findings, "MAX_PAIRS", 5)
    index = index_of([(f"d{n}", words("footer", 12)) for n in range(600)], passages=True)
    page = show(index, queries=[("q", words("footer", 12))])
    assert "In 1 query, a passage is in so many documents" in page.find("#left-out").text


def test_empty_index_makes_a_page_that_says_so(index_of, show):
    assert show(index_of([])).find("#nothing").text == "No pairs were found at 70% or over."


def test_unread_input_is_listed_as_text_and_is_no_all_clear(index_of, show):
    unread = [f"<script>{n}</script>.pdf" for n in range(203)]
    page = show(index_of([("a", text(1))]), queries=[("q", text(2))], unread=unread)
    assert page.find("#unread").is_displayed()
    assert page.texts("#unread li") == [*unread[:200], "And 3 more."]
    assert page.find("#nothing").text.endswith("in what was read.")
