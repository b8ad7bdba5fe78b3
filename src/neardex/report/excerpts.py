"""A text cut into shared and unshared pieces, and shortened to fit a page."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from neardex.results import Span
from neardex.text.encoding import Text

MAX_CHARS = 20_000
_CONTEXT_CHARS = 300

Kind = Literal["own", "shared", "gap"]


class Piece(NamedTuple):
    kind: Kind
    text: str


def excerpt(text: Text, spans: list[Span]) -> list[Piece]:
    """All of a short text. Of a long one, the shared passages with some context."""
    if not isinstance(text, str):
        text, spans = _joined(list(text), spans)
    pieces, room = [], MAX_CHARS
    for kind, start, end in _stretches(len(text), spans):
        stop = end if kind == "gap" else min(end, start + room)
        if kind == "gap":
            pieces.append(_gap(end - start))
        elif start < stop:
            pieces.append(Piece(kind, text[start:stop]))
            room -= stop - start
        if stop < end:
            return [*pieces, _gap(len(text) - stop)]
    return pieces


def _stretches(length: int, spans: list[Span]) -> Iterator[tuple[Kind, int, int]]:
    done = 0
    for start, end in [*spans, (length, length)]:
        # One character can stand for several words, so two passages may share it.
        start = max(start, done)
        if length > MAX_CHARS and start - done > 3 * _CONTEXT_CHARS:
            yield "own", done, done + _CONTEXT_CHARS
            yield "gap", done + _CONTEXT_CHARS, start - _CONTEXT_CHARS
            done = start - _CONTEXT_CHARS
        yield "own", done, start
        yield "shared", start, end
        done = max(start, end)


def _gap(length: int) -> Piece:
    return Piece("gap", f"{length:,} character{'s' * (length != 1)} left out")


def _joined(tokens: list[str], spans: list[Span]) -> tuple[str, list[Span]]:
    """Tokens as a text, with spans of tokens as spans of its characters."""
    starts = [0]
    for token in tokens:
        starts.append(starts[-1] + len(token) + 1)
    return " ".join(tokens), [(starts[start], starts[end] - 1) for start, end in spans]
