"""Noticing when the pictures in a Word document may be photographed or scanned pages."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from neardex.plurals import format_count

# A Word file does not record its pages, so pictures are judged by their size in centimetres.
_MIN_LARGE_AREA = 100
_MIN_PAGE_HEIGHT = 19
_MAX_LETTERS_PER_PICTURE = 300
_DRAWING_UNITS_PER_CM = 360_000
_CM_PER_STYLE_UNIT = {"cm": 1, "mm": 0.1, "in": 2.54, "pt": 2.54 / 72, "px": 2.54 / 96}
_STYLE_LENGTH = re.compile(r"(?:^|;)\s*(width|height):\s*(\d*\.?\d+)(cm|mm|in|pt|px)")


class _Picture(NamedTuple):
    width: float
    height: float
    is_behind_text: bool


def describe_unread_pictures(body: Any, text: str) -> str | None:
    """Return a note if the body is mostly large pictures, or has pictures that fill a page."""
    large = [each for each in _pictures(body) if each.width * each.height >= _MIN_LARGE_AREA]
    if large and sum(map(str.isalpha, text)) > _MAX_LETTERS_PER_PICTURE * len(large):
        large = [p for p in large if p.height >= _MIN_PAGE_HEIGHT and not p.is_behind_text]
    if not large:
        return None
    return (
        f"has {format_count(len(large), 'large picture')}, and text in pictures is not read."
        " Save it as PDF, and add a text layer with an OCR program, such as ocrmypdf."
    )


def _pictures(body: Any) -> Iterator[_Picture]:
    for drawing in body.iter("{*}inline", "{*}anchor"):
        extent = drawing.find("{*}extent")
        # Charts and text boxes are drawings too, but only a picture has a "blip".
        if extent is not None and drawing.find(".//{*}blip") is not None:
            width, height = (float(extent.get(n, 0)) / _DRAWING_UNITS_PER_CM for n in ("cx", "cy"))
            yield _Picture(width, height, drawing.get("behindDoc") in ("1", "true"))
    # A document that began as a .doc file gives the size of each picture as a CSS style.
    for image in body.iter("{*}imagedata"):
        style = image.getparent().get("style", "")
        size = {
            name: float(number) * _CM_PER_STYLE_UNIT[unit]
            for name, number, unit in _STYLE_LENGTH.findall(style)
        }
        yield _Picture(size.get("width", 0), size.get("height", 0), "z-index:-" in style)
