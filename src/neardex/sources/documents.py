"""The text that a person sees in a web page, a Markdown file, an e-mail or a PDF."""

import codecs
import re
import threading
from collections.abc import Container, Iterable, Iterator
from contextlib import closing
from html import escape, unescape
from typing import Any, NamedTuple

import webencodings

from neardex.errors import InvalidTypeError, InvalidValueError, SourceError
from neardex.limits import MAX_TEXT_BYTES
from neardex.sources.errors import (
    format_names,
    import_extra,
    too_long_error,
    translate_errors,
)
from neardex.sources.options import ReadOptions
from neardex.sources.streams import decode, find_encoding

_OCR_ADVICE = "Add one with an OCR program, such as ocrmypdf."
MAX_STAMP_LETTERS = 300
"""A picture may be a scanned page if it comes with no more text than this."""

# "rt" and "rp" hold ruby readings, which spell out the pronunciation of the text beside them.
_SKIPPED_TAGS = re.compile("head|script|style|template|noscript|iframe|title|datalist|rt|rp")
# Any other element separates the words on either side of it.
_INLINE_TAGS = re.compile(
    "a|abbr|acronym|b|bdi|bdo|big|cite|code|data|del|dfn|em|font|i|ins|kbd|mark|nobr|q|rb|ruby|s"
    "|samp|small|span|strike|strong|sub|sup|time|tt|u|var|wbr"
)
_NAVIGATION = "nav, [role=navigation], [role=search]"
_SIDEBARS_AND_FOOTERS = "aside, footer, [role=complementary], [role=contentinfo]"
_MENU_NAMES = ("sidebar", "nav", "navbar", "navigation", "menu", "breadcrumbs", "header", "footer")
_POSSIBLE_MENUS = ", ".join(["header", *(f"#{name}, .{name}" for name in _MENU_NAMES)])
_SELF_CLOSING_TAG = re.compile(r"<([A-Za-z][\w:-]*+)(\s[^<>]*)?/>")
_CDATA_SECTION = re.compile(r"<!\[CDATA\[((?:(?!<!\[CDATA\[|\]\]>).)*+)\]\]>", re.DOTALL)
_TAG = re.compile(r"<!--(?:(?!<!--|-->).)*+-->|</?(\w++)[^<>]*+>", re.DOTALL)
_CHARSET = re.compile(rb"""<!--.*?-->|<meta\s[^>]*charset\s*=\s*["']?\s*([\w:.-]+)""", re.I | re.S)
_MAX_PLACEHOLDER_CHARACTERS = 100
_BODY_TYPES = ("text/plain", "text/html")
_MIN_SCAN_COVERAGE = 0.25
# PDFium must not be called from two threads at once, even for different documents.
_PDFIUM_LOCK = threading.Lock()


class Extract(NamedTuple):
    """What was read from a file that is one document.

    Attributes:
        text: The text that is shown.
        unread: A note on anything that was left out, and may set the file apart from others.
        hidden: The content that a page hides until a script runs.
    """

    text: str
    unread: str | None = None
    hidden: str = ""


def html_text(html: str, selector: str | None = None) -> str:
    """Extract the main content of an HTML page, or of a fragment of one, as plain text.

    The main content is the page's `<main>` element or, if it has none, its body without sidebars
    and footers. Navigation and scripts are left out. So are hidden elements, unless they hold more
    text than is shown. Nothing is fetched or run.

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
    page = read_html(html, selector)
    return f"{page.text}\n{page.hidden}".strip()


def read_html(html: str, selector: str | None) -> Extract:
    """Read a page as `html_text` describes."""
    lexbor = import_extra("selectolax.lexbor", "Reading HTML", "documents")
    # An HTML parser takes XHTML's <title/> for an opening tag, and a CDATA section for a comment.
    html = _CDATA_SECTION.sub(lambda match: escape(match[1]), html.removeprefix("\ufeff"))
    # With scripting on, a tag that is left open in <noscript> cannot swallow the rest of the page.
    page = lexbor.LexborHTMLParser(_SELF_CLOSING_TAG.sub(r"<\1\2></\1>", html), scripting=True)
    if selector is None:
        return _main_content(page)
    try:
        elements = page.css(selector)
    except lexbor.SelectolaxError:
        raise InvalidValueError(
            f'"{selector}" is not a valid CSS selector.'
            ' Give one such as "article", "#content" or "div.post".'
        ) from None
    if not elements:
        raise SourceError(f'no element matches the selector "{selector}".')
    return Extract(_visible_text(elements))


def decode_html(data: bytes, options: ReadOptions | None) -> str:
    """Decode a page by its byte order mark, the named encoding or its own charset, or as UTF-8."""
    label = next(filter(None, _CHARSET.findall(data[:1024])), b"")
    declared = webencodings.lookup(label.decode())
    is_overruled = (options and options.encoding) or find_encoding(data, None)[0]
    # A browser takes a page that declares UTF-16 in ASCII for UTF-8.
    if is_overruled or not declared or declared.name.startswith("utf"):
        return decode(data, options)
    return str(webencodings.decode(data, declared)[0])


def _main_content(page: Any) -> Extract:
    skipped = {element.mem_id for element in page.css(_NAVIGATION)}
    # The asides, headers and footers of an article or a quotation are part of what it says.
    in_article = page.css(":is(article, section, blockquote) :is(aside, header, footer)")
    candidates = page.css(_SIDEBARS_AND_FOOTERS) + list(filter(_is_menu, page.css(_POSSIBLE_MENUS)))
    around = {element.mem_id for element in candidates if not element.css_first("h1, article")}
    around = skipped | around - {element.mem_id for element in in_article}
    if mains := list(filter(_is_visible, page.css(":is(main, [role=main])"))):
        text = _visible_text(mains, skipped)
        # Some templates put the title above <main>, and it may be all that tells pages apart.
        if text and not any(main.css_first("h1") for main in mains):
            text = f"{_visible_text(page.css('h1'))}\n{text}".lstrip()
    else:
        text = _visible_text(page.css("body"), around)
    # A page that is sent in pieces has a placeholder, and its content waits in hidden elements.
    around |= {each.mem_id for each in page.css(f":is({_NAVIGATION}) *, dialog, [role=dialog]")}
    waiting = (each for each in page.css("body :is([hidden], [style])") if not _is_visible(each))
    content = [each for each in waiting if each.mem_id not in around and not _is_menu(each)]
    hidden = _visible_text([e for e in content if not _SKIPPED_TAGS.fullmatch(e.tag)], around)
    if len(hidden) > len(text):
        return Extract(text, hidden=hidden)
    if len(text) <= _MAX_PLACEHOLDER_CHARACTERS and page.css_first("script"):
        return Extract(
            text, "has almost no text, and its scripts, which may add more, are not run."
        )
    return Extract(text)


def _is_menu(element: Any) -> bool:
    """Say whether most of an element's text is in links."""
    linked = sum(len(link.text(strip=True)) for link in element.css("a[href]"))
    return 2 * linked > len(element.text(strip=True))


def _visible_text(elements: list[Any], skipped_ids: Container[int] = ()) -> str:
    """Join the text of `elements`, reading any that lies inside an earlier one only once."""
    pieces, seen = [], set()
    for element in (element for element in elements if element.mem_id not in seen):
        seen.add(element.mem_id)
        stack = ["\n", *reversed(list(element.iter(include_text=True)))]
        while stack:
            node = stack.pop()
            if isinstance(node, str):
                pieces.append(node)
            elif node.is_text_node:
                pieces.append(node.text_content.replace("\n", " "))
            elif _is_visible(node) and node.mem_id not in skipped_ids:
                seen.add(node.mem_id)
                edge = "" if _INLINE_TAGS.fullmatch(node.tag) else "\n"
                stack += [edge, *reversed(list(node.iter(include_text=True))), edge]
    return _tidy_lines("".join(pieces))


def _is_visible(node: Any) -> bool:
    if not node.is_element_node or _SKIPPED_TAGS.fullmatch(node.tag):
        return False
    attributes = node.attributes
    # A collapsed section is marked "until-found", and opens when the reader searches the page.
    if "hidden" in attributes and (attributes["hidden"] or "").lower() != "until-found":
        return False
    return "display:none" not in (attributes.get("style") or "").replace(" ", "").lower()


def _tidy_lines(text: str) -> str:
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))


def read_markdown(source: str) -> Extract:
    """Return the text as it is shown, without its markup and the addresses of its links."""
    from markdown_it import MarkdownIt

    def gap(tag: re.Match[str]) -> str:
        return "" if _INLINE_TAGS.fullmatch(tag[1] or "") else "\n"

    # The tags are cut out, not parsed, so that Markdown can be read without the `documents` extra.
    html = MarkdownIt("js-default", {"html": True}).render(source)
    return Extract(_tidy_lines(unescape(_TAG.sub(gap, html))))


def read_mail(data: bytes, options: ReadOptions | None) -> Extract:
    """Return a message's subject and body, with a note that names any attachments."""
    import email.policy  # It is slow to import.

    texts, attachments = [], []
    with translate_errors("an e-mail message"):
        data = data.removeprefix(codecs.BOM_UTF8).lstrip()
        message = email.message_from_bytes(data, policy=email.policy.default)
        if not message.keys():
            raise SourceError("is not an e-mail message, because it starts with no header.")
        for part in _mail_parts(message):
            if isinstance(part, str):
                texts.append(part)
            elif _is_body(part):
                texts.append(_body_text(part, options))
            else:
                attachments.append(part.get_filename() or part.get_content_type())
        subject = str(message.get("subject", "")).strip()
    names = format_names(attachments)
    if attachments and not any(texts):
        raise SourceError(f"the message has no text, only attachments ({names}).")
    note = f"attachments are not read ({names})." if attachments else None
    return Extract("\n".join(filter(None, [subject, *texts])), note)


def _mail_parts(part: Any) -> Iterator[Any]:
    """Yield the parts that a mail program would show, and the subjects of forwarded messages."""
    kind = part.get_content_type()
    if not part.is_multipart():
        yield part
        return
    # HTML is preferred, because the plain form may only say "View this in your browser".
    body = part.get_body(("html", "plain")) if kind == "multipart/alternative" else None
    for child in part.get_payload()[: 1 if kind == "multipart/signed" else None]:
        if kind == "message/rfc822":
            yield str(child.get("subject", "")).strip()
        is_shown = body is None or body in child.walk()
        yield from (each for each in _mail_parts(child) if is_shown or not _is_body(each))


def _is_body(part: Any) -> bool:
    return isinstance(part, str) or (
        part.get_content_type() in _BODY_TYPES and not part.is_attachment()
    )


def _body_text(part: Any, options: ReadOptions | None) -> str:
    # The library returns a body undecoded if a space follows the name of its encoding, or if its
    # base64 is cut short. Its get_content() would also replace the bytes that it cannot decode.
    if transfer := part["Content-Transfer-Encoding"]:
        part.replace_header("Content-Transfer-Encoding", transfer.cte)
    data = part.get_payload(decode=True)
    if any("Base64Length" in type(defect).__name__ for defect in part.defects):
        raise SourceError("the message is cut short, or its base64 is damaged.")
    is_html, label = part.get_content_type() == "text/html", part.get_content_charset("us-ascii")
    try:
        if label == "us-ascii":  # This is the default, and programs often leave it there wrongly.
            text = (decode_html if is_html else decode)(data, options)
        else:
            known = webencodings.lookup(label)
            text = data.decode(
                known.codec_info.name if known and known.name != "replacement" else label
            )
    except (UnicodeError, LookupError):
        raise SourceError(
            f'the message cannot be decoded as "{label}", the charset that it declares.'
        ) from None
    return html_text(text, ":root") if is_html else text.replace("\r\n", "\n").strip()


def read_pdf(content: Any) -> Extract:
    """Return the text of a PDF, with a note that lists any pages that are only pictures."""
    pdfium = import_extra("pypdfium2", "A PDF file", "documents")
    texts, pictures, size = {}, {}, 0
    with _PDFIUM_LOCK, translate_errors("PDF"), closing(_open_pdf(pdfium, content)) as document:
        for number in range(1, len(document) + 1):
            texts[number], coverage = _read_page(pdfium.raw, document, number - 1)
            if coverage > (_MIN_SCAN_COVERAGE if texts[number] else 0):
                pictures[number] = coverage
            if (size := size + len(texts[number])) > MAX_TEXT_BYTES:
                raise too_long_error("the text", MAX_TEXT_BYTES)
    # A scanner repeats its stamp on every page, whereas slides on a background picture differ.
    only_stamps = _is_stamp(texts[number] for number in pictures)
    scans = [number for number in pictures if only_stamps or not texts[number]]
    text_pages = {number for number, text in texts.items() if text}.difference(scans)
    # Otherwise, different scans behind the same typed cover sheet would be taken for copies.
    if sum(pictures[number] > _MIN_SCAN_COVERAGE for number in scans) >= len(text_pages):
        where = " on half or more of its pages" if text_pages else ""
        raise SourceError(f"the PDF has no text layer{where}. {_OCR_ADVICE}")
    note = f"no text layer on page {format_names(list(map(str, scans)))}. {_OCR_ADVICE}"
    return Extract("\n".join(filter(None, texts.values())), note if scans else None)


def _open_pdf(pdfium: Any, content: Any) -> Any:
    try:
        document = pdfium.PdfDocument(content)
    except pdfium.PdfiumError as error:
        if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD:
            raise SourceError("the PDF has a password. Save a copy without one.") from None
        raise
    document.init_forms()
    return document


def _read_page(raw: Any, document: Any, index: int) -> tuple[str, float]:
    """Return a page's text and, if that may be only a stamp, how much of it pictures cover."""
    page = document[index]
    typed = list(_undrawn_annotations(raw, page))
    # This makes form values and annotations part of the page, once it is loaded again.
    if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS:
        page.close()
        page = document[index]
    with closing(page):
        # PDFium puts U+FFFE in place of a hyphen that splits a word at the end of a line.
        text = page.get_textpage().get_text_range().replace("\ufffe", "").replace("\r\n", "\n")
        coverage = 0.0
        for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]) if _is_stamp([text]) else ():
            bounds, group = picture.get_bounds(), picture.container
            while group is not None:  # A picture in a group is measured in the group's own units.
                bounds, group = group.get_matrix().on_rect(*bounds), group.container
            left, bottom, right, top = bounds
            coverage += (right - left) * (top - bottom) / (page.get_width() * page.get_height())
        return "\n".join([text.strip(), *typed]).strip(), coverage


def _undrawn_annotations(raw: Any, page: Any) -> Iterator[str]:
    """Yield the typed annotations that are left for a viewer to draw, which PDFium does not do."""
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, number)
        is_typed = raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_FREETEXT
        if is_typed and not raw.FPDFAnnot_HasKey(annotation, b"AP"):
            size = raw.FPDFAnnot_GetStringValue(annotation, b"Contents", None, 0)
            text = (raw.FPDF_WCHAR * (size // 2))()
            raw.FPDFAnnot_GetStringValue(annotation, b"Contents", text, size)
            yield bytes(text)[:-2].decode("utf-16-le", "replace")
        raw.FPDFPage_CloseAnnot(annotation)


def _is_stamp(texts: Iterable[str]) -> bool:
    """Say whether the distinct lines have few letters. Digits, as in page numbers, do not count."""
    lines = {re.sub(r"[\W\d_]+", "", line) for text in texts for line in text.splitlines()}
    return sum(map(len, lines)) <= MAX_STAMP_LETTERS
