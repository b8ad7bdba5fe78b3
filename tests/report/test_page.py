"""The report as a reader sees it, in headless Chromium."""

import json
from itertools import combinations

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from writing import edited, text, words

from neardex.report import write

MARKUP = (
    "</template></script><script>window.ran = 1</script>\"'><img src=x onerror='window.ran = 1'>"
    "<!-- {{ 7 * 7 }} &amp;"
)
NEWS = [
    ("doc-10", text(1), {"site": "wire"}),
    ("doc-11", edited(text(1), 2), {"site": "Herald"}),
    ("doc-9", text(2)),
    ("doc-8", f"{text(2)} more"),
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
    assert (
        news.find(".histogram li:last-child button").get_attribute("title") == "95% to 100%: 1 pair"
    )
    assert sum(map(int, news.texts(".histogram button span"))) == 4
    assert news.texts("#clusters button > span") == ["doc-9, doc-8, doc-7", "doc-10, doc-11"]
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
        (".filter", "herald", BY_SCORE[3:]),
        (".filter", "DOC-7 doc-8", BY_SCORE[2:3]),
        (".filter", "nothing", []),
        (".filter", "(.*", []),
        (".filter", f"{words(1)[50]} {words(1)[40]}".upper(), BY_SCORE[3:]),
        (".filter", f'"{words(1)[50]} {words(1)[51]}"', BY_SCORE[3:]),
        (".filter", f'"{words(1)[50]} {words(1)[40]}"', []),
        (".least", "95", BY_SCORE[:1]),
    ],
)
def test_table_filters_by_id_metadata_and_score(news, field, typed, expected):
    news.find(field).send_keys(typed)
    assert news.pairs() == expected
    assert news.find(".count").text.endswith(f"of {len(expected)}, filtered from 4")
    assert news.find("#pairs .evidence h3").is_displayed() == bool(expected)


def test_choosing_a_cluster_shows_its_pairs_until_it_is_chosen_again(news):
    news.find("#clusters li:nth-child(2) button").click()
    assert news.pairs() == BY_SCORE[3:]
    news.find("#clusters li:nth-child(2) button").click()
    assert news.pairs() == BY_SCORE


def test_mouse_and_arrow_keys_choose_the_pair_shown_side_by_side(news):
    news.find("tbody tr:last-child").click()
    assert news.texts("#pairs .evidence .text") == [NEWS[0][1], NEWS[1][1]]
    news.browser.switch_to.active_element.send_keys(Keys.ARROW_UP)
    assert news.texts("#pairs .evidence h3") == ["doc-8", "doc-7"]


def test_colours_follow_the_system_and_the_switch(news):
    def is_dark():
        page, ink = (
            int(news.find("body").value_of_css_property(name).split(",")[1])
            for name in ("background-color", "color")
        )
        assert abs(page - ink) > 150
        return page < ink

    for scheme in ("dark", "light"):
        news.emulate(scheme)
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
    assert page.texts("#pairs .evidence h3") == [f"1 {MARKUP}", f"2 {MARKUP}"]
    assert page.texts("#pairs .evidence .text") == [body, body]
    assert page.texts("#pairs .evidence .about") == [f"{MARKUP}: {MARKUP}"] * 2
    assert page.texts("#documents .text") == [body] * as_query
    assert page.texts("#sources bdi") == [f"2 {MARKUP}"] * as_query
    assert page.browser.execute_script("return window.ran") is None
    assert (len(page.texts("script")), page.texts("img")) == (2, [])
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
    assert page.texts("#pairs .evidence .text")[0] == f"😀😀 \ufffd İ 𝐀 {passage} other"


def test_token_lists_too_short_for_a_passage_have_their_shared_tokens_marked(index_of, show):
    baskets = [("a", ["oat milk", "tea", "jam"]), ("b", ["jam", "figs", "oat milk"])]
    page = show(index_of(baskets, k=1), threshold=0.4, exact=True)
    page.find("#marking [value=shared]").click()
    assert page.marks() == [["oat milk", "jam"], ["jam", "oat milk"]]
    assert "runs of 1 word" in page.find("#legend").text


def test_ignored_prompt_is_not_marked(index_of, show):
    prompt, answer = text("prompt"), text("answer")
    page = show(index_of([(id, f"{prompt} {answer}") for id in "ab"], ignore=prompt))
    assert page.find("tbody small").text.startswith(f"…{answer[:20]}")
    page.find("#marking [value=shared]").click()
    assert page.marks() == [[answer], [answer]]


def test_passage_deep_in_a_long_text_is_shown_with_what_is_left_out(index_of, show):
    passage = text(1, 20)
    book = f"{text(2, 9000)} {passage} {text(3, 9000)}"
    page = show(index_of([("book", book)], passages=True), queries=[("essay", passage)])
    assert page.marks() == [[passage], [passage]]
    gaps = page.texts("#pairs .evidence .gap")
    shown = len(page.texts("#pairs .evidence .text")[1]) - sum(map(len, gaps))
    assert shown < 2000
    assert shown + sum(int(gap.split()[0].replace(",", "")) for gap in gaps) == len(book)


def test_long_copies_are_cut_short_and_say_so(index_of, show):
    book = text(1, 9000)
    page = show(index_of([("a", book), ("b", book)]))
    assert page.find("#legend").text == "No word differs."
    page.find("#marking [value=shared]").click()
    (start, end), other = page.marks()
    assert book.startswith(start) and book.endswith(end) and other == [start, end]
    assert 19_900 < len(start + end) <= 20_000
    gap = f"{len(book) - len(start + end):,} marked characters left out"
    assert page.texts("#pairs .evidence .gap") == [gap] * 2


def test_without_stored_texts_a_query_is_still_marked(index_of, show):
    index = index_of([("source", text(1))], passages=True, store_text=False)
    page = show(index, queries=[("copy", f"{text(1)} {text(2)}"), ("honest", text(3))])
    assert page.find(".summary").text.split("\n")[1].startswith("About ")
    page.show_pairs()
    (marked,), none = page.marks()
    assert marked in text(1) and len(marked.split()) > 50 and none == []
    assert page.find("article:last-child .absent").text == "This text is not stored."
    assert "--store-text" in page.find("#left-out").text
    assert (page.totals()["Documents"], page.totals()["Shares text"]) == ("2", "1")


def test_page_with_100000_pairs_counts_them_all_and_says_what_it_leaves_out(
    index_of, show, monkeypatch
):
    monkeypatch.setattr("neardex.report.page.MAX_SHOWN_PAIR_CHARS", 50_000)
    near = [(f"near-{n}", f"{text(0)} x{n}") for n in range(450)]
    twins = [(f"twin-{n}-{side}", text(n)) for n in range(1, 251) for side in "ab"]
    page = show(index_of(near + twins), exact=True)

    assert page.totals()["Pairs"] == "101,275"
    notes = page.find("#left-out").text
    assert "5,000 of 101,275 pairs" in notes
    assert "the 200 largest of 251 clusters" in notes
    assert f"texts are shown and searched for {page.summary.with_texts} pairs only" in notes
    assert page.texts("#clusters button > span")[0].endswith("near-29 and 420 more")
    assert page.pairs() == [(f"twin-{n}-a", f"twin-{n}-b") for n in range(1, 201)]
    page.find(".more").click()
    assert page.find(".count").text == "Showing 1,200 of 5,000"
    page.find(".filter").send_keys("near-449")
    assert page.find("#pairs .evidence .absent").text == "This text is left out of the page."


def test_boilerplate_that_capped_a_search_is_reported(index_of, show, monkeypatch):
    monkeypatch.setattr(write, "MAX_PAIRS", 5)
    index = index_of([(f"d{n}", words("footer", 12)) for n in range(600)], passages=True)
    page = show(index, queries=[("q", words("footer", 12))])
    assert "In 1 document, a passage is in so many documents" in page.find("#left-out").text
    assert page.find(".note").text.startswith("Partly checked: one of its passages")


def test_empty_index_makes_a_page_that_says_so(index_of, show):
    assert show(index_of([])).find("#nothing").text == "No pairs were found at 70% or over."


def test_unread_input_is_listed_as_text_and_is_no_all_clear(index_of, show):
    unread = [f"<script>{n}</script>.pdf" for n in range(203)]
    page = show(index_of([("a", text(1))]), queries=[("q", text(2))], unread=unread)
    assert page.find("#unread").is_displayed()
    assert page.texts("#unread li") == [*unread[:200], "And 3 more."]
    page.show_pairs()
    assert page.find("#nothing").text.endswith("in what was read.")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (f"{text(1)} cost $", "2.4", "2.5", f" million. {text(2)}"),
        (
            "这家酒店的位置很好，离地铁站只有五分钟，房间也很",
            "大",
            "小",
            "，服务员的态度非常热情。",
        ),
    ],
)
def test_one_changed_word_is_all_that_is_marked(index_of, show, before, old, new, after):
    index = index_of([("a", before + old + after), ("b", before + new + after)])
    page = show(index, threshold=0.5)
    assert page.marks() == [[old], [new]]
    assert page.find("#legend").text == "Marked: the words that differ."


def test_found_phrase_is_highlighted_across_a_mark(index_of, show):
    page = show(index_of([(day, f"{text(1)} on\n{day} {text(2)}") for day in ("Monday", "Friday")]))
    page.find(".filter").send_keys('"on monday"')
    script = "return [...CSS.highlights.get('found')].map(String)"
    assert page.browser.execute_script(script) == ["on\nMonday"]


def test_histogram_bar_shows_its_pairs_until_it_is_clicked_again(news):
    news.find(".histogram li:last-child button").click()
    assert news.pairs() == BY_SCORE[:1]
    news.find(".histogram button").click()
    assert news.pairs() == BY_SCORE[2:]
    news.find(".histogram button").click()
    assert news.pairs() == BY_SCORE


def test_histogram_bar_says_when_its_pairs_are_not_in_the_page(index_of, show, monkeypatch):
    monkeypatch.setattr(write, "MAX_PAIRS", 1)
    page = show(index_of(NEWS), exact=True)
    page.find(".histogram button").click()
    assert page.find(".filters").text.endswith("The page holds 0 of the 2 in that range.")


def test_csv_has_every_filtered_row_and_no_formula(index_of, show, tmp_path):
    ids = ["=1+1", " @SUM(A1)", '-2,"x"\n世界', *(f"+{n}" for n in range(19))]
    copies = [(id, f"=cmd {text(1, 97)} x{n}") for n, id in enumerate(ids)]
    page = show(index_of(copies + NEWS[2:4]), exact=True)
    page.find(".filter").send_keys("cmd")
    rows = page.download("pairs", tmp_path)
    assert len(rows) > len(page.pairs())
    assert {(row["a"], row["b"]) for row in rows} == set(combinations([f"'{i}" for i in ids], 2))
    assert {(row["similarity"][:4], row["start_a"][:5]) for row in rows} == {("0.97", "'=cmd")}


def test_row_shows_the_start_of_its_text_and_both_ends_of_a_long_id(index_of, show):
    page = show(index_of([(f"start/{'folder/' * 30}end-{n}.txt", text(1)) for n in "12"]))
    assert page.find("tbody small").text.startswith(text(1, 5))
    cell, (first, last) = (
        page.find("tbody td").rect,
        page.find("tbody .id").find_elements(By.XPATH, "*"),
    )
    assert first.get_property("scrollWidth") > first.rect["width"] > 40
    assert last.text.endswith("end-1.txt")
    assert last.rect["x"] + last.rect["width"] <= cell["x"] + cell["width"]


def test_long_path_keeps_a_short_file_name_whole(index_of, show):
    page = show(index_of([(f"{'folder/' * 30}wetlands-{n}.txt", text(1)) for n in "12"]))
    assert page.texts("tbody .id :last-child") == ["/wetlands-1.txt", "/wetlands-2.txt"]


def test_each_list_is_one_tab_stop_and_moving_the_focus_keeps_the_choice(news):
    news.find("tbody tr:nth-child(3)").click()
    news.browser.execute_script("document.querySelector('#theme').focus()")
    script = "return arguments[0].closest('.histogram, #clusters, thead, tbody, #marking')"
    stops = [news.press(Keys.TAB) for _ in range(11)]
    lists = [found for stop in stops if (found := news.browser.execute_script(script, stop))]
    assert len(lists) == len(set(lists)) == 5
    assert news.find("tbody tr:nth-child(3)") in stops
    assert news.texts("#pairs h3") == list(BY_SCORE[2])


def test_arrow_keys_reach_the_other_clusters(news):
    news.find("#clusters button").send_keys(Keys.ARROW_DOWN)
    news.press(Keys.ENTER)
    assert news.pairs() == BY_SCORE[3:]


@pytest.mark.parametrize("queries", [None, NEWS])
def test_on_a_phone_choosing_a_row_brings_its_texts_into_view(index_of, show, queries):
    page = show(index_of(NEWS), queries=queries)
    phone = {"width": 390, "height": 700, "deviceScaleFactor": 1, "mobile": True}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)

    def is_in_view(selector):
        script = "return arguments[0].getBoundingClientRect().top"
        return 0 <= page.browser.execute_script(script, page.find(selector)) < 600

    assert not is_in_view(".text")
    page.find(".list tbody tr:nth-child(2)").click()
    assert is_in_view(".text") and not is_in_view("tr[aria-current]")
    assert page.browser.execute_script("return document.documentElement.scrollWidth") == 390
    page.find(".back").click()
    assert is_in_view("tr[aria-current]")
