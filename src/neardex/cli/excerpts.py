"""The start of a text, as the commands show it in their lists and summaries."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from neardex import Settings

_EXCERPT_LENGTH = 80
EXCERPT_SOURCE_LENGTH = 4 * _EXCERPT_LENGTH  # How much of a text its excerpt is made from.


def excerpt(text: str | Sequence[str], ignored: Sequence[str] = ()) -> str:
    """Return the start of a text, on one line, after any `ignored` passage that it begins with."""
    if ignored and isinstance(text, str):
        skipped = max((len(passage) for passage in ignored if text.startswith(passage)), default=0)
        if skipped and (rest := excerpt(text[skipped:])):
            return f"...{rest}"
    head = text[:EXCERPT_SOURCE_LENGTH]
    line = " ".join((head if isinstance(head, str) else " ".join(head)).split())
    is_whole = len(line) <= _EXCERPT_LENGTH and len(head) == len(text)
    return line if is_whole else f"{line[:_EXCERPT_LENGTH]}..."


def ignored_passages(settings: "Settings") -> list[str]:
    """Return the ignored passages that are text, in the form that `excerpt` takes."""
    return [passage.strip() for passage in settings.ignore if isinstance(passage, str)]


def printable(text: str) -> str:
    """Replace any lone surrogate, which metadata cannot hold."""
    return text.encode(errors="replace").decode()
