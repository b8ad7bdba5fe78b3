"""Extracting the text of a file that is one whole document."""

from typing import Any

from neardex.errors import SourceError
from neardex.limits import MAX_TEXT_BYTES
from neardex.sources.html import decode_html, html_text
from neardex.sources.mail import mail_text
from neardex.sources.options import ReadOptions
from neardex.sources.pdf import pdf_text
from neardex.sources.text import choose_encoding, too_long_error
from neardex.sources.types import FileReadError
from neardex.sources.word import word_text


def extract_text(content: Any, format: str, options: ReadOptions) -> tuple[str, str | None]:
    """Return the text of a seekable binary file, and a note on any part that was not read."""
    if format == "pdf":
        return pdf_text(content)
    if format == "docx":
        return word_text(content)
    data = content.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise too_long_error("the file", MAX_TEXT_BYTES)
    encoding = choose_encoding(data, options) if options.encoding_given else None
    if format == "eml":
        return mail_text(data, encoding)
    html = decode_html(data, encoding)
    try:
        return html_text(html, options.html_selector), None
    except SourceError as error:
        raise FileReadError(error) from None
