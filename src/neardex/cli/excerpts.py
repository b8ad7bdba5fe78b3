"""Short pieces of texts, as the commands show them in their lists and summaries."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from neardex import Settings

_EXCERPT_LENGTH = 80
_DIFFERENCES_SHOWN, _CONTEXT_WORDS, _CONTEXT_LENGTH = 3, 3, 30
_WORDS_BEFORE = re.compile(rf"(\S+\s*){{1,{_CONTEXT_WORDS}}}+$")
_WORDS_AFTER = re.compile(rf"(\s*\S+){{1,{_CONTEXT_WORDS}}}")


def excerpt(text: str | Sequence[str], ignored: Sequence[str] = ()) -> str:
    """Return the start of a text, on one line, after any `ignored` passage that it begins with."""
    if ignored and isinstance(text, str):
        skipped = max((len(passage) for passage in ignored if text.startswith(passage)), default=0)
        if skipped and (rest := excerpt(text[skipped:])):
            return f"...{rest}"
    head = text[: 4 * _EXCERPT_LENGTH]
    line = " ".join(_as_string(head).split())
    is_whole = len(line) <= _EXCERPT_LENGTH and len(head) == len(text)
    return line if is_whole else f"{line[:_EXCERPT_LENGTH]}..."


def differing_excerpts(a: str | Sequence[str], b: str | Sequence[str]) -> list[str]:
    """Show the first few places where two texts differ, or their starts if there are none."""
    from neardex.report.differences import differing_spans

    a, b = _as_string(a), _as_string(b)
    places = differing_spans(a, b)
    if not places:
        return [excerpt(a), excerpt(b)]
    # Differences that lie close together are shown as one.
    joined = [places[0]]
    for in_a, in_b in places[1:]:
        (start_a, end_a), (start_b, _) = joined[-1]
        if len(a[end_a : in_a[0]].split(None, 2 * _CONTEXT_WORDS)) <= 2 * _CONTEXT_WORDS:
            joined[-1] = (start_a, in_a[1]), (start_b, in_b[1])
        else:
            joined.append((in_a, in_b))
    shown = joined[:_DIFFERENCES_SHOWN]
    return [_in_context(text, [place[side] for place in shown]) for side, text in enumerate((a, b))]


def _in_context(text: str, spans: list[tuple[int, int]]) -> str:
    """Return each span with a few words on either side, and "..." for what is left out."""
    pieces, first, last = [], len(text), 0
    for start, end in spans:
        before = _WORDS_BEFORE.search(text, max(0, start - _CONTEXT_LENGTH), start)
        after = _WORDS_AFTER.match(text, end, end + _CONTEXT_LENGTH)
        start, end = before.start() if before else start, after.end() if after else end
        pieces.append(excerpt(text[start:end]))
        first, last = min(first, start), len(text) if pieces[-1].endswith("...") else end
    line = " ... ".join(pieces)
    return f"{'...' if text[:first].strip() else ''}{line}{'...' if text[last:].strip() else ''}"


def _as_string(text: str | Sequence[str]) -> str:
    return text if isinstance(text, str) else " ".join(text)


def ignored_passages(settings: "Settings") -> list[str]:
    """Return the ignored passages that are text, in the form that `excerpt` takes."""
    return [passage.strip() for passage in settings.ignore if isinstance(passage, str)]
