"""Split a text into shared and unshared parts, and shorten it to fit on a page."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from neardex.results import Span
from neardex.text.encoding import Text

MAX_CHARS = 20_000
_CONTEXT_CHARS = 300  # How much of a long text is shown on each side of a shared passage.

ExcerptPartKind = Literal["unshared", "shared", "gap"]


class ExcerptPart(NamedTuple):
    """A part of a text. The `text` of a gap is a note of how much was left out."""

    kind: ExcerptPartKind
    text: str


def make_excerpt(text: Text, spans: list[Span]) -> list[ExcerptPart]:
    """Return the parts of `text` to show, given the spans that it shares with another text.

    A text of up to `MAX_CHARS` characters is shown whole. A longer one is cut down to its shared
    passages and their surroundings, and ends once `MAX_CHARS` characters have been shown.
    """
    if not isinstance(text, str):
        text, spans = _join_tokens(list(text), spans)
    parts, chars_left = [], MAX_CHARS
    for kind, start, end in _split_at_spans(len(text), spans):
        if kind == "gap":
            parts.append(_gap(end - start))
            continue
        shown_end = min(end, start + chars_left)
        if start < shown_end:
            parts.append(ExcerptPart(kind, text[start:shown_end]))
            chars_left -= shown_end - start
        if shown_end < end:
            return [*parts, _gap(len(text) - shown_end)]
    return parts


def _split_at_spans(length: int, spans: list[Span]) -> Iterator[tuple[ExcerptPartKind, int, int]]:
    """Yield the kind, start and end of each part of a text, in order. Some may be empty."""
    position = 0
    for start, end in [*spans, (length, length)]:
        # One character can stand for several words, so two passages may overlap in it.
        start = max(start, position)
        if length > MAX_CHARS and start - position > 3 * _CONTEXT_CHARS:
            yield "unshared", position, position + _CONTEXT_CHARS
            yield "gap", position + _CONTEXT_CHARS, start - _CONTEXT_CHARS
            position = start - _CONTEXT_CHARS
        yield "unshared", position, start
        yield "shared", start, end
        position = max(start, end)


def _gap(length: int) -> ExcerptPart:
    noun = "character" if length == 1 else "characters"
    return ExcerptPart("gap", f"{length:,} {noun} left out")


def _join_tokens(tokens: list[str], spans: list[Span]) -> tuple[str, list[Span]]:
    """Join tokens with spaces, and convert the spans from token offsets to character offsets."""
    starts = [0]
    for token in tokens:
        starts.append(starts[-1] + len(token) + 1)
    return " ".join(tokens), [(starts[start], starts[end] - 1) for start, end in spans]
