"""The text of an HTML page, without the navigation around it."""

import re
from collections.abc import Container
from html import escape
from typing import Any

from neardex.errors import InvalidTypeError, InvalidValueError, SourceError
from neardex.sources.extras import import_extra
from neardex.sources.text import describe_decode_error, find_encoding
from neardex.sources.types import FileReadError

# "rt" and "rp" hold ruby readings, which spell out the pronunciation of the text beside them.
_SKIPPED_TAGS = {
    *("head", "script", "style", "template", "noscript", "iframe", "title", "datalist"),
    *("rt", "rp"),
}
# Any other element separates the words on either side of it.
_INLINE_TAGS = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font"),
    *("i", "ins", "kbd", "mark", "nobr", "q", "rb", "ruby", "s", "samp", "small", "span"),
    *("strike", "strong", "sub", "sup", "time", "tt", "u", "var", "wbr", "acronym"),
}
_MAIN = ":is(main, [role=main])"
_NAVIGATION = "nav, [role=navigation], [role=search]"
_SIDEBARS_AND_FOOTERS = "aside, footer, [role=complementary], [role=contentinfo]"
_MENU_NAMES = ("sidebar", "nav", "navbar", "navigation", "menu", "breadcrumbs", "header", "footer")
_POSSIBLE_MENUS = ", ".join(["header", *(f"#{name}, .{name}" for name in _MENU_NAMES)])

_SELF_CLOSING_TAG = re.compile(r"<([A-Za-z][\w:-]*+)(\s[^<>]*)?/>")
_CDATA_SECTION = re.compile(r"<!\[CDATA\[((?:(?!<!\[CDATA\[|\]\]>).)*+)\]\]>", re.DOTALL)


def html_text(html: str, selector: str | None = None) -> str:
    """Extract the main content of an HTML page, or of a fragment of one, as plain text.

    The main content is the page's `<main>` element or, if it has none, its body without sidebars
    and footers. Navigation, scripts and hidden elements are left out. Nothing is fetched or run.

    Args:
        html: The markup, in HTML or XHTML.
        selector: A CSS selector, such as `"div.post"`. If given, all the visible text of the
            elements that it matches is returned in place of the main content.

    Returns:
        The text, with one line for each paragraph, heading, table cell or other block.

    Raises:
        InvalidTypeError: If `html` is not a string.
        InvalidValueError: If `selector` is not a valid CSS selector.
        SourceError: If `selector` matches no element.
        MissingExtraError: If the `documents` extra is not installed.
    """
    if not isinstance(html, str):
        raise InvalidTypeError(f"html must be a string, not {type(html).__name__}.")
    # An HTML parser takes XHTML's <title/> for an opening tag, and a CDATA section for a comment.
    html = _CDATA_SECTION.sub(lambda match: escape(match[1]), html.removeprefix("\ufeff"))
    html = _SELF_CLOSING_TAG.sub(r"<\1\2></\1>", html)
    # With scripting on, a tag that is left open in <noscript> cannot swallow the rest of the page.
    page = _import_lexbor().LexborHTMLParser(html, scripting=True)
    return _main_content(page) if selector is None else _visible_text(_select(page, selector))


def decode_html(data: bytes, encoding: str | None = None) -> str:
    """Decode a page by its byte order mark, `encoding` or its declared charset, in that order."""
    bom, encoding = find_encoding(data, encoding or "")
    try:
        if encoding:
            return data.removeprefix(bom).decode(encoding)
        utf8: bytes = _import_lexbor().LexborHTMLParser(data, encoding=True).raw_html
        if 4 * utf8.count(0) > len(utf8):
            raise FileReadError(
                "is binary, not HTML. If it is UTF-16 with no byte order mark,"
                " pass --encoding utf-16-le."
            )
        return utf8.decode()
    except UnicodeError as error:
        raise FileReadError(describe_decode_error(error, encoding or "UTF-8")) from None


def _import_lexbor() -> Any:
    return import_extra("selectolax.lexbor", "Reading HTML", "documents")


def _select(page: Any, selector: str) -> list[Any]:
    try:
        elements: list[Any] = page.css(selector)
    except _import_lexbor().SelectolaxError:
        raise InvalidValueError(
            f'"{selector}" is not a valid CSS selector.'
            ' Give one such as "article", "#content" or "div.post".'
        ) from None
    if not elements:
        raise SourceError(f'no element matches the selector "{selector}".')
    return elements


def _main_content(page: Any) -> str:
    navigation = {element.mem_id for element in page.css(_NAVIGATION)}
    if mains := [element for element in page.css(_MAIN) if _is_visible(element)]:
        text = _visible_text(mains, navigation)
        # Some templates put the title above <main>, and it may be all that tells pages apart.
        if text and not any(main.css_first("h1") for main in mains):
            return f"{_visible_text(page.css('h1'))}\n{text}".lstrip()
        return text
    # The asides, headers and footers of an article or a quotation are part of what it says.
    in_article = page.css(":is(article, section, blockquote) :is(aside, header, footer)")
    candidates = page.css(_SIDEBARS_AND_FOOTERS) + list(filter(_is_menu, page.css(_POSSIBLE_MENUS)))
    boilerplate = {element.mem_id for element in candidates if not element.css_first("h1, article")}
    boilerplate -= {element.mem_id for element in in_article}
    return _visible_text(page.css("body"), navigation | boilerplate)


def _is_menu(element: Any) -> bool:
    """Say whether most of an element's text is in links."""
    linked = sum(len(link.text(strip=True)) for link in element.css("a[href]"))
    return 2 * linked > len(element.text(strip=True))


def _visible_text(elements: list[Any], skipped_ids: Container[int] = ()) -> str:
    """Join the text of `elements`, reading any that lies inside an earlier one only once."""
    parts = []
    seen = set()
    for element in elements:
        if element.mem_id in seen:
            continue
        seen.add(element.mem_id)
        stack = ["\n", *reversed(list(element.iter(include_text=True)))]
        while stack:
            node = stack.pop()
            if isinstance(node, str):
                parts.append(node)
            elif node.is_text_node:
                parts.append(node.text_content.replace("\n", " "))
            elif _is_visible(node) and node.mem_id not in skipped_ids:
                seen.add(node.mem_id)
                edge = "" if node.tag in _INLINE_TAGS else "\n"
                stack += [edge, *reversed(list(node.iter(include_text=True))), edge]
    lines = (" ".join(line.split()) for line in "".join(parts).split("\n"))
    return "\n".join(filter(None, lines))


def _is_visible(node: Any) -> bool:
    if not node.is_element_node or node.tag in _SKIPPED_TAGS:
        return False
    attributes = node.attributes
    # A collapsed section is marked "until-found", and opens when the reader searches the page.
    if "hidden" in attributes and (attributes["hidden"] or "").lower() != "until-found":
        return False
    return "display:none" not in (attributes.get("style") or "").replace(" ", "").lower()
