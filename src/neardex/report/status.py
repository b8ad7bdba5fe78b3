"""Decide what the matches of a query say about it, and whether it could be checked at all."""

from typing import NamedTuple

from neardex import Settings
from neardex.report.attribution import (
    Attribution,
    SourceMatch,
    attribute_passages,
    list_similar_sources,
)
from neardex.report.findings import Status
from neardex.sketch.sketcher import Sketcher
from neardex.sketch.spans import LocatedText
from neardex.text import encoding

_CAPPED = "one of its passages is in so many documents that not all of them were looked up."


class CheckResult(NamedTuple):
    """What is known about one query. The first three fields are those of `CheckedDocument`."""

    status: Status
    note: str
    score: float | None
    attribution: Attribution


class QueryChecker:
    """Judges the queries of a search for passages, or of a search by similarity."""

    def __init__(self, settings: Settings, passages: bool) -> None:
        self._settings = settings
        self._sketcher = Sketcher(settings)
        self._passages = passages

    def check(
        self, text: bytes, matches: list[SourceMatch], capped: bool, unread_part: str
    ) -> CheckResult:
        """Judge an encoded text, given all its matches, best first, and any part left unread."""
        if self._passages:
            located = self._sketcher.locate(text)
            attribution = attribute_passages(located, matches)
            score = attribution.share
            can_match = bool(matches) or self._has_passage(located)
        else:
            attribution = list_similar_sources(matches)
            score = matches[0].score if matches else None
            can_match = bool(matches) or self._has_shingle(text)

        if not can_match:
            note = unread_part or self._explain_unchecked(text)
            return CheckResult(Status.NOT_CHECKED, note, None, attribution)
        note = unread_part or (_CAPPED if capped else "")
        if matches:
            return CheckResult(Status.MATCHED, note, score, attribution)
        if note:
            return CheckResult(Status.PARTLY_CHECKED, note, None, attribution)
        return CheckResult(Status.CLEAN, note, score, attribution)

    def _has_passage(self, text: LocatedText) -> bool:
        return bool(len(text.windows.hashes))

    def _has_shingle(self, text: bytes) -> bool:
        return not self._sketcher.is_blank(self._sketcher.signatures([text]))[0]

    def _explain_unchecked(self, text: bytes) -> str:
        if not any(map(str.strip, encoding.decode(text))):
            return "has no text."
        if not self._passages:
            return "has no words that the index compares."
        apart = ", apart from the ignored texts" if self._settings.ignore else ""
        return f"too short{apart}. A passage needs {self._settings.passage_words} words in a row."
