"""Split a text into marked and unmarked parts, and shorten it to fit on a page."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from neardex.text.encoding import Text

_CONTEXT_CHARS = 300  # How much of a long text is shown on each side of a mark.

PartKind = Literal["plain", "gap"] | int
"""Unmarked text, text that is left out, or the label of a mark."""


class MarkedSpan(NamedTuple):
    """A span of a text to highlight. The label tells the sources of a document apart."""

    start: int
    end: int
    label: int = 1


class Excerpt(NamedTuple):
    """The characters of a text that are shown, and the kind and length of each part of the text."""

    shown: str
    parts: list[tuple[PartKind, int]]


def make_excerpt(text: Text, marks: Sequence[MarkedSpan], max_chars: int) -> Excerpt:
    """Choose what to show of `text`, given its marks in order.

    A text of up to `max_chars` characters is shown whole. A longer one is cut down to its marks and
    their surroundings, and ends once `max_chars` characters have been shown.
    """
    if not isinstance(text, str):
        text, marks = _join_tokens(text, marks)
    shown: list[str] = []
    parts: list[tuple[PartKind, int]] = []
    chars_left = max_chars
    for kind, start, end in _split_at_marks(len(text), marks, len(text) > max_chars):
        if kind == "gap":
            parts.append((kind, end - start))
            continue
        shown_end = min(end, start + chars_left)
        if start < shown_end:
            shown.append(text[start:shown_end])
            parts.append((kind, shown_end - start))
            chars_left -= shown_end - start
        if shown_end < end:
            parts.append(("gap", len(text) - shown_end))
            break
    return Excerpt("".join(shown), parts)


def _split_at_marks(
    length: int, marks: Sequence[MarkedSpan], with_gaps: bool
) -> Iterator[tuple[PartKind, int, int]]:
    """Yield the kind, start and end of each part of a text, in order. Some may be empty."""
    position = 0
    for start, end, label in [*marks, MarkedSpan(length, length)]:
        # One character can stand for several words, so two passages may overlap in it.
        start = max(start, position)
        if with_gaps and start - position > 3 * _CONTEXT_CHARS:
            yield "plain", position, position + _CONTEXT_CHARS
            yield "gap", position + _CONTEXT_CHARS, start - _CONTEXT_CHARS
            position = start - _CONTEXT_CHARS
        yield "plain", position, start
        yield label, start, end
        position = max(start, end)


def _join_tokens(
    tokens: Sequence[str], marks: Sequence[MarkedSpan]
) -> tuple[str, list[MarkedSpan]]:
    """Join tokens with spaces, and convert the marks from token offsets to character offsets."""
    starts = [0]
    for token in tokens:
        starts.append(starts[-1] + len(token) + 1)
    return " ".join(tokens), [
        MarkedSpan(starts[start], starts[end] - 1, n) for start, end, n in marks
    ]
