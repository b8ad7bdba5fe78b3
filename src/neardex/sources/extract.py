"""Extracting the text of an HTML page, a Word document or a PDF."""

from collections.abc import Iterator
from typing import Any

from neardex.limits import MAX_TEXT_BYTES
from neardex.sources.extras import import_extra, translate_errors
from neardex.sources.fields import format_names
from neardex.sources.office import check_container
from neardex.sources.options import ReadOptions
from neardex.sources.text import too_long_error
from neardex.sources.types import FileReadError

_INVISIBLE = {"head", "script", "style", "template", "noscript", "iframe", "title", "datalist"}
# Any other element parts the words on either side of it.
_INLINE = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font"),
    *("i", "ins", "kbd", "mark", "nobr", "q", "s", "samp", "small", "span", "strike", "strong"),
    *("sub", "sup", "time", "tt", "u", "var", "wbr", "-comment"),
}
_WORD_SEPARATORS = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
# Properties, moved-away text, and the second copy of a text box that is kept for old programs.
_WORD_UNSEEN = {"pPr", "del", "moveFrom", "Fallback"}


def extract_text(content: Any, format: str, options: ReadOptions) -> tuple[str, str | None]:
    """Return the text of a seekable binary file, and a note on any part that could not be read."""
    if format == "html":
        return html_text(content.read().decode(options.encoding)), None
    return pdf_text(content) if format == "pdf" else (docx_text(content), None)


def html_text(markup: str) -> str:
    """What a visitor would see, with a line for each block."""
    parser = import_extra("selectolax.lexbor", "An HTML file", "documents").LexborHTMLParser
    parts = []
    with translate_errors("HTML"):
        page = parser(markup)
        stack = [page.root]
        while stack:
            node = stack.pop()
            if isinstance(node, str):
                parts.append(node)
            elif node.tag == "-text":
                parts.append(node.text_content.replace("\n", " "))
            elif _is_visible(node):
                edge = "" if node.tag in _INLINE else "\n"
                stack += [edge, *reversed(list(node.iter(include_text=True))), edge]
    lines = (" ".join(line.split()) for line in "".join(parts).split("\n"))
    return "\n".join(filter(None, lines))


def _is_visible(node: Any) -> bool:
    if node.tag in _INVISIBLE or not node.is_element_node:
        return False
    attributes = node.attributes
    style = (attributes.get("style") or "").replace(" ", "").lower()
    return "hidden" not in attributes and "display:none" not in style


def docx_text(content: Any) -> str:
    """The body, with its tables and text boxes, as it reads with tracked changes accepted."""
    docx = import_extra("docx", "A docx file", "documents")
    with translate_errors("docx"):
        check_container(content, "docx")
        return "".join(_word_text(docx.Document(content).element.body)).strip()


def _word_text(element: Any) -> Iterator[str]:
    name = str(element.tag).rpartition("}")[2]
    if name == "t":
        yield element.text or ""
    elif name not in _WORD_UNSEEN:
        for child in element:
            yield from _word_text(child)
        yield _WORD_SEPARATORS.get(name, "")


def pdf_text(content: Any) -> tuple[str, str | None]:
    """The text layer, and what to tell the user if some pages are only pictures."""
    pypdf = import_extra("pypdf", "A PDF file", "documents")
    texts, scanned, size = [], [], 0
    with translate_errors("PDF"):
        reader = pypdf.PdfReader(content)
        if reader.is_encrypted and not reader.decrypt(""):
            raise FileReadError("the PDF has a password. Save a copy without one.")
        for number, page in enumerate(reader.pages, 1):
            text = page.extract_text().strip()
            if text:
                texts.append(text)
            elif len(page.images):
                scanned.append(str(number))
            size += len(text)
            if size > MAX_TEXT_BYTES:
                raise too_long_error("the text", MAX_TEXT_BYTES)
    advice = "Add one with an OCR program, such as ocrmypdf."
    if not texts:
        raise FileReadError(f"the PDF has no text layer. {advice}")
    note = f"no text layer on page {format_names(scanned)}. {advice}" if scanned else None
    return "\n".join(texts), note
