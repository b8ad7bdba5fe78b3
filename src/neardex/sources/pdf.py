"""The text layer of a PDF."""

import threading
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from neardex.limits import MAX_TEXT_BYTES
from neardex.sources.extras import import_extra, translate_errors
from neardex.sources.fields import format_names
from neardex.sources.text import too_long_error
from neardex.sources.types import FileReadError

# PDFium must not be called from two threads at once, even for different documents.
_PDFIUM_LOCK = threading.Lock()
# PDFium puts this in place of a hyphen that splits a word at the end of a line.
_LINE_END_HYPHEN = "\ufffe"
# A page may be a scan if it has no more text than a stamp, and pictures cover this much of it.
_MAX_STAMP_LETTERS = 300
_MIN_SCAN_COVERAGE = 0.25
_OCR_ADVICE = "Add one with an OCR program, such as ocrmypdf."


def pdf_text(content: Any) -> tuple[str, str | None]:
    """Return the text of a PDF, and a note that lists any pages that are only pictures."""
    texts, pictures = _read_pages(content)
    # A scanner repeats its stamp on every page, whereas slides on a background picture differ.
    only_stamps = _count_letters(texts[number] for number in pictures) <= _MAX_STAMP_LETTERS
    scans = [number for number in pictures if only_stamps or not texts[number]]
    text_pages = {number for number, text in texts.items() if text}.difference(scans)
    if not text_pages:
        stamp = ", apart from a few words on its pictures" if any(texts.values()) else ""
        raise FileReadError(f"the PDF has no text layer{stamp}. {_OCR_ADVICE}")
    # Otherwise, different scans behind the same typed cover sheet would be taken for copies.
    if sum(pictures[number] > _MIN_SCAN_COVERAGE for number in scans) >= len(text_pages):
        raise FileReadError(
            f"the PDF has no text layer on half or more of its pages. {_OCR_ADVICE}"
        )
    numbers = format_names([str(number) for number in scans])
    note = f"no text layer on page {numbers}. {_OCR_ADVICE}" if scans else None
    return "\n".join(filter(None, texts.values())), note


def _read_pages(content: Any) -> tuple[dict[int, str], dict[int, float]]:
    """Return each page's text, and the picture coverage of each page that may be a scan."""
    pdfium = import_extra("pypdfium2", "A PDF file", "documents")
    texts, pictures, size = {}, {}, 0
    with _PDFIUM_LOCK, translate_errors("PDF"), closing(_open(pdfium, content)) as document:
        for number, page in enumerate(document, 1):
            with closing(page):
                text = page.get_textpage().get_text_range()
                text = text.replace(_LINE_END_HYPHEN, "").replace("\r\n", "\n").strip()
                if _count_letters([text]) <= _MAX_STAMP_LETTERS:
                    coverage = _picture_coverage(pdfium, page)
                    if coverage > (_MIN_SCAN_COVERAGE if text else 0):
                        pictures[number] = coverage
            texts[number] = text
            size += len(text)
            if size > MAX_TEXT_BYTES:
                raise too_long_error("the text", MAX_TEXT_BYTES)
    return texts, pictures


def _open(pdfium: Any, content: Any) -> Any:
    try:
        return pdfium.PdfDocument(content)
    except pdfium.PdfiumError as error:
        if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD:
            raise FileReadError("the PDF has a password. Save a copy without one.") from None
        raise


def _count_letters(texts: Iterable[str]) -> int:
    """Count the letters of the distinct lines, stopping once they are too many for a stamp."""
    lines = set()
    count = 0
    for line in (line for text in texts for line in text.splitlines()):
        # Digits are left out, so that a page number does not make each stamp a distinct line.
        letters = "".join(filter(str.isalpha, line))
        if letters not in lines:
            lines.add(letters)
            count += len(letters)
        if count > _MAX_STAMP_LETTERS:
            break
    return count


def _picture_coverage(pdfium: Any, page: Any) -> float:
    """Return the area of a page's pictures as a share of the area of the page."""
    area = 0.0
    for picture in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]):
        bounds = picture.get_bounds()
        group = picture.container
        while group is not None:  # A picture in a group is measured in the group's own units.
            bounds, group = group.get_matrix().on_rect(*bounds), group.container
        left, bottom, right, top = bounds
        area += (right - left) * (top - bottom)
    return float(area / (page.get_width() * page.get_height()))
