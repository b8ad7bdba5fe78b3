import pytest

from neardex import dedup
from neardex.errors import InvalidTypeError, InvalidValueError, LimitError, SourceError
from neardex.sources import html_text, read, streams

pytest.importorskip("selectolax")

LINKS = "".join(f'<li><a href="{n}.html">Chapter {n} of the guide</a>' for n in range(80))
ARTICLE = "Tighten the spokes a quarter turn at a time."
TEMPLATES = [
    f"<nav>{LINKS}</nav><main>%s</main><p>All rights reserved",
    f'<div>{LINKS}</div><div role="main"><nav>Previous, next</nav>%s</div>',
    f"<header>{LINKS}</header><div>%s</div><aside>Our shop</aside><footer>Contact</footer>",
    f'<div role="navigation">{LINKS}</div>%s<div role="contentinfo">Contact</div>',
    f'<div id="sidebar">Contents{LINKS}</div><div class="content">%s</div>',
    "<main hidden>Another view</main><main><div role=main>%s</div></main>",
]


def text_of(path, **options):
    [(_, text, _)] = read(path, **options)
    return text


@pytest.mark.parametrize("template", TEMPLATES, ids=range(len(TEMPLATES)))
def test_an_article_reads_the_same_under_any_template(template):
    assert html_text(template % f"<p>{ARTICLE}</p>") == ARTICLE


def test_pages_are_not_dropped_for_their_navigation(save):
    for number, text in enumerate([ARTICLE, "Oil the chain after rain.", "Page not found"]):
        save(f"site/{number}.html", TEMPLATES[0] % text)
    assert len(list(dedup(read("site")))) == 3


@pytest.mark.parametrize(
    "page",
    [
        "<header><h1>one</h1></header><main>two</main>",
        "<header>one</header><p>two",
        "<main>one<aside>two</aside></main>",
        "<main>one</main><main>two</main>",
        "<article>one<footer>two</footer></article>",
        "<aside><article>one</article></aside>two",
        '<div class="menu">one</div>two',
        '<body style="display: none">one<p>two',
        'one<div hidden="until-found">two</div>',
    ],
)
def test_text_that_may_tell_pages_apart_is_kept(page):
    assert html_text(page) == "one\ntwo"


def test_a_page_whose_main_element_is_empty_has_no_text():
    assert html_text("<h1>Our site</h1><main></main><p>Loading") == ""


@pytest.mark.parametrize(
    "page",
    [
        "<html><head><title/></head><body>%s</body></html>",
        '<html><head><script src="js/a.js" /><style/></head><body>%s</body></html>',
        '<body><iframe src="a"/><textarea/><div hidden=""/><nav/>%s</body>',
        "<body><noscript><table><tr><td></noscript>%s</body>",
        "<body><pre><![CDATA[%s]]></pre></body>",
    ],
)
def test_xhtml_and_unclosed_tags_do_not_hide_the_body(save, page):
    assert text_of(save("f.xhtml", page % ARTICLE)) == ARTICLE


def test_ruby_readings_are_left_out():
    assert html_text("青い<ruby>空<rp>(</rp><rt>そら</rt><rp>)</rp></ruby>だ") == "青い空だ"


def test_each_page_is_decoded_by_its_own_charset(save):
    pages = {"euc-kr": "바다", "koi8-r": "море", "shift_jis": "うみ", "windows-1252": "cœur"}
    for charset, text in pages.items():
        save(f"site/{charset}.html", f'<meta charset="{charset}"><p>{text}'.encode(charset))
    assert [text for _, text, _ in read("site")] == list(pages.values())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("option", [None, "cp1252"])
def test_a_byte_order_mark_decides_the_encoding(save, encoding, option):
    path = save("f.html", '\ufeff<meta charset="koi8-r"><p>море'.encode(encoding))
    assert text_of(path, encoding=option) == "море"


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8"])
def test_a_named_encoding_overrides_the_declared_one(save, encoding):
    path = save("f.html", '<meta charset="koi8-r"><p>море'.encode(encoding))
    assert text_of(path, encoding=encoding) == "море"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_a_page_in_an_undeclared_encoding_is_refused(save, encoding):
    with pytest.raises(SourceError, match="--encoding"):
        text_of(save("f.html", "<p>café".encode(encoding)))


def test_a_selector_chooses_each_element_once():
    page = "<main>no</main><div class=a>one<nav class=a>two</nav></div><b class=a>three</b>"
    assert html_text(page, ".a, div") == "one\ntwo\nthree"


def test_a_page_where_the_selector_matches_nothing_is_unread(save):
    save("site/a.html", "<p>one<p id=post>two")
    other = save("site/b.html", "<p>three")
    reading = read("site", html_selector="#post")
    assert [text for _, text, _ in reading] == ["two"]
    assert list(reading.unread) == [(other, 'no element matches the selector "#post".')]


@pytest.mark.parametrize("selector", ["div[", "", "//div"])
def test_a_bad_selector_stops_the_reading(save, selector):
    save("site/a.html", "<p>one")
    with pytest.raises(InvalidValueError, match="not a valid CSS selector"):
        list(read("site", html_selector=selector))


def test_html_must_be_a_string():
    with pytest.raises(InvalidTypeError, match="not NoneType"):
        html_text(None)


def test_a_page_past_the_size_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr(streams, "MAX_TEXT_BYTES", 10)
    with pytest.raises(LimitError):
        text_of(save("f.html", ARTICLE))


STORIES = [
    f"{ARTICLE} Then true the wheel.",
    "Oil the chain after rain, and wipe off what is left.",
]


@pytest.mark.parametrize("hiding", ["hidden", 'style="display: none"'])
@pytest.mark.parametrize("shown", ["<main>Loading...</main>", "<p>Loading...</p>"])
def test_content_that_waits_in_a_hidden_element_is_read(save, hiding, shown):
    for number, story in enumerate([*STORIES, STORIES[0]]):
        save(f"site/{number}.html", f"{shown}<div {hiding}><p>{story}</div><script>show()</script>")
    assert text_of("site/1.html") == f"Loading...\n{STORIES[1]}"
    assert [verdict.kept for verdict in dedup(read("site"))] == [True, True, False]


def test_pages_are_not_dropped_for_a_long_hidden_notice(save):
    notice = " ".join(f"clause{number}" for number in range(500))
    for number, story in enumerate(STORIES):
        save(f"site/{number}.html", f"<p>{story}</p><div hidden>{notice}</div>")
    assert all(verdict.kept for verdict in dedup(read("site")))
    for hidden in f"<div hidden>{LINKS}</div>", f"<div hidden role=dialog>{notice}</div>":
        assert html_text(f"<p>{ARTICLE}</p>{hidden}") == ARTICLE


def test_a_page_that_only_a_script_fills_is_partly_read(save):
    for number, story in enumerate(STORIES):
        save(f"site/{number}.html", f"<p>Loading...</p><script>show({story!r})</script>")
    reading = read("site")
    assert all(verdict.kept for verdict in dedup(reading))
    assert ["scripts" in each.reason for each in reading.unread] == [True, True]


def test_markdown_has_the_text_of_the_same_page_in_html(save):
    source = (
        "# Boats &amp; tides\n\nSee the **new** [time*table*](https://example.org/a/long/path).\n\n"
        "| Route | Leaves |\n|---|--:|\n| North quay | Dawn |\n\n1. `a < b`\n\n"
        "<!-- a note --><div>Last</div><div>line</div>\n"
    )
    page = (
        "<h1>Boats &amp; tides</h1><p>See the new timetable.<table><tr><th>Route<th>Leaves<tr>"
        "<td>North quay<td>Dawn</table><ol><li>a &lt; b</ol>Last<br>line"
    )
    assert text_of(save("f.md", source)) == html_text(page)
    assert text_of("f.md", format="text") == source
