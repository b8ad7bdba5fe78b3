"""Build the rows of a report's tables, with their texts marked, and render them as one page."""

import base64
import dataclasses
import functools
import hashlib
import json
import math
import os
import re
from collections.abc import Iterable, Sequence
from importlib import resources
from itertools import accumulate
from typing import Any, NamedTuple

import jinja2

from neardex import Index, __version__
from neardex.ids import Id
from neardex.ingest.disk_list import DiskList
from neardex.plurals import format_count
from neardex.report.checking import CheckedDocument, Mark, Search, Source, Status, unread_part
from neardex.report.differences import differing_spans
from neardex.results import Span
from neardex.sketch import winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.sources.files import READER_KEYS
from neardex.text.encoding import Text, encode

HISTOGRAM_BINS = 20
# These limits are for one text.
MAX_DOCUMENT_CHARS = 200_000
MAX_PAIR_CHARS = 20_000
MAX_MARKS = 2_000
MAX_METADATA_CHARS = 300
# These are for a whole table.
MAX_SHOWN_DOCUMENT_CHARS = 8_000_000
MAX_SHOWN_PAIR_CHARS = 4_000_000
MAX_COMPARED_CHARS = 100_000_000

# A stretch of a long text is cut to no less than the first, and if unmarked to at most the second.
_MIN_STRETCH_CHARS, _MAX_CONTEXT_CHARS = 100, 600
_MAX_WORD_CHARS = 30
_PART_CHARS = 12  # About how much of the page the description of one stretch takes.
_START_CHARS, _START_SEARCH_CHARS = 100, 5_000
_SHORT_PASSAGE_WORDS = 3
# UTF-8 cannot encode lone surrogates, and browsers drop or hide control characters.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0e-\x1f\ud800-\udfff]")
# These are joined into one script, in this order.
_SCRIPTS = ["elements", "search", "csv", "lists", "table", "evidence", "page"]

Json = dict[str, Any]


class SavedDocument(NamedTuple):
    """Where a checked document is in the list of saved ones. A stored one is known by its id."""

    position: int


def histogram_bin(score: float | None) -> int | None:
    """Say which bar of a histogram counts a score."""
    return None if score is None else min(int(score * HISTOGRAM_BINS), HISTOGRAM_BINS - 1)


class Page:
    """The data that the page's scripts draw.

    Each document's label, and each text, is held once, and the rows refer to it by its position.
    Rows get texts in the order in which they are given, until their table reaches its limit.

    Attributes:
        documents: The rows of the table of documents. Within the limit, each has its `sources` and
            its marked `text`.
        pairs: The rows of the table of pairs. Within the limit, `shared` and `differences` hold the
            two texts, marked in two ways. If only the first is known, `shared` has just that one.
    """

    def __init__(self, index: Index, search: Search, saved: DiskList[CheckedDocument]) -> None:
        self._index, self._search, self._saved = index, search, saved
        self.documents: list[Json] = []
        self.pairs: list[Json] = []
        self._labels: list[Json] = []
        self._label_positions: dict[Id | SavedDocument, int] = {}
        self._texts: dict[str, int] = {}
        self._chars_left = 0
        # Short texts and sets of tokens can be very similar without sharing a whole passage, so
        # shorter runs of words are marked in them instead.
        settings = index.settings
        shorter = settings.k if settings.unit == "word" else _SHORT_PASSAGE_WORDS
        self._sketchers = {
            words: Sketcher(dataclasses.replace(settings, passage_words=words))
            for words in (settings.passage_words, min(settings.passage_words, shorter))
        }

    def add_documents(self, documents: Iterable[tuple[SavedDocument, int]]) -> None:
        """Make the table of documents, given each with the number of its matches."""
        self._chars_left = MAX_SHOWN_DOCUMENT_CHARS
        for key, source_count in documents:
            document, label = self._load(key), self._label(key)
            row: Json = {
                "label": label,
                "status": document.status,
                "note": _printable(document.note),
            }
            row.update(score=document.score, bin=histogram_bin(document.score))
            row["source_count"] = source_count
            if document.text is not None and self._chars_left > 0:
                row["text"] = self._add_text(document.text, document.marks, MAX_DOCUMENT_CHARS)
                label_count = len(self._labels)
                row["sources"] = [
                    {"label": self._label(each.id), "score": each.score, "added": each.added}
                    for each in document.sources
                ]
                # The sources' labels count too, since there may be many more of them than rows.
                self._chars_left -= len(str([row["sources"], self._labels[label_count:]]))
            self.documents.append(row)

    def add_pairs(
        self, pairs: Iterable[tuple[Id | SavedDocument, Source]], clusters: dict[Id, int]
    ) -> None:
        """Make the table of pairs, given each as a document and its match, and sort it by score."""
        settings, compared = self._index.settings, 0
        self._chars_left = MAX_SHOWN_PAIR_CHARS
        for key, (id, score, spans, _) in pairs:
            row: Json = {"labels": [self._label(key), self._label(id)], "score": score}
            row.update(bin=histogram_bin(score), cluster=clusters.get(id))
            self.pairs.append(row)
            has_texts = settings.store_text or spans is not None
            if not has_texts or self._chars_left <= 0 or compared >= MAX_COMPARED_CHARS:
                continue
            a, b = self._load(key).text, self._load(id).text
            compared += len(a or "") + len(b or "")
            if a is not None and b is not None:
                row.update(self._compare(a, b))
            elif a is not None and spans is not None:
                row.update(shared=[self._add_side(a, spans)], passage_words=settings.passage_words)
        self.pairs.sort(key=lambda row: (-row["score"], row["cluster"] or math.inf))

    def render(self, **context: object) -> str:
        """Return the page's HTML. The template also gets the variables in `context`."""
        passages, where, info = self._search.passages, self._search.where, self._index.info()
        script = "\n".join(['"use strict";', *(_read_asset(f"{name}.js") for name in _SCRIPTS)])
        data = {
            "passages": passages,
            "stores_texts": info.settings.store_text,
            # A search by similarity misses a copied paragraph, so it cannot call a document clean.
            "status_names": {
                Status.MATCHED: "Shares text" if passages else "Near-duplicate",
                Status.PARTLY_CHECKED: "Partly checked",
                Status.NOT_CHECKED: "Not checked",
                Status.CLEAN: "Clean" if passages else "No near-duplicate",
            },
            "labels": self._labels,
            "texts": list(self._texts),
            "documents": self.documents,
            "pairs": self.pairs,
        }
        html = _template().render(
            context,
            # Reports are shared with other people, so the page names no folder and no server.
            name=os.path.basename(self._index.path or ""),
            info=info,
            search=self._search,
            where=where and json.dumps(dict(where), ensure_ascii=False, default=str),
            bins=HISTOGRAM_BINS,
            data=data,
            version=__version__,
            style=_read_asset("report.css"),
            script=script,
            script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        return _printable(html)

    def _load(self, key: Id | SavedDocument) -> CheckedDocument:
        if isinstance(key, SavedDocument):
            return self._saved[key.position]
        if stored := self._index.get(key):
            return CheckedDocument(str(key), text=stored.text, metadata=stored.metadata)
        return CheckedDocument(str(key), metadata={"removed": "while the report was being written"})

    def _label(self, key: Id | SavedDocument) -> int:
        """Return the position of a document's label: its id, metadata and first words."""
        if key not in self._label_positions:
            document = self._load(key)
            metadata = " · ".join(
                f"{name}: {each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)}"
                for name, each in document.metadata.items()
                if name not in READER_KEYS
            )
            label = {"id": document.id, "metadata": _shorten(metadata, MAX_METADATA_CHARS)}
            label["start"] = self._start_of(document.text or "")
            label["unread_part"] = _shorten(unread_part(document.metadata), MAX_METADATA_CHARS)
            self._label_positions[key] = len(self._labels)
            self._labels.append({name: _printable(value) for name, value in label.items()})
        return self._label_positions[key]

    def _start_of(self, text: Text) -> str:
        """Return a text's first words, after any ignored text, which would be the same for all."""
        start = text[:_START_SEARCH_CHARS]
        start = start if isinstance(start, str) else " ".join(start)[:_START_SEARCH_CHARS]
        if self._index.settings.ignore:
            located = self._sketchers[self._index.settings.passage_words].locate(encode(start))
            own_starts = located.offsets[located.units != winnowing.IGNORED, 0]
            if len(own_starts) and located.units[0] == winnowing.IGNORED:
                start = f"…{start[own_starts[0] :]}"
        return _shorten(" ".join(start.split()), _START_CHARS)

    def _compare(self, a: Text, b: Text) -> Json:
        """Mark two texts' shared passages, and their differences."""
        for words, sketcher in self._sketchers.items():
            row: Json = {"passage_words": words}
            located_a, located_b = sketcher.locate(encode(a)), sketcher.locate(encode(b))
            _, spans_a = located_a.shared_with(located_b)
            if spans_a:
                break
        _, spans_b = located_b.shared_with(located_a)
        row["shared"] = [self._add_side(a, spans_a), self._add_side(b, spans_b)]
        places = differing_spans(a, b)
        spans_a, spans_b = [each for each, _ in places], [each for _, each in places]
        row["differences"] = [self._add_side(a, spans_a), self._add_side(b, spans_b)]
        return row

    def _add_side(self, text: Text, spans: list[Span]) -> Json:
        """Add one of a pair's texts, with these spans marked."""
        marks = [(start, end, 1) for start, end in spans if start < end]
        return self._add_text(text, marks, MAX_PAIR_CHARS)

    def _add_text(self, text: Text, marks: Sequence[Mark], max_chars: int) -> Json:
        """Add what is shown of a text, and return its position and its parts."""
        shown, parts = make_excerpt(text, marks, max_chars)
        self._chars_left -= _PART_CHARS * len(parts) + (0 if shown in self._texts else len(shown))
        position = self._texts.setdefault(shown, len(self._texts))
        return {"text": position, "parts": parts, "marks_left_out": len(marks[MAX_MARKS:])}


def make_excerpt(
    text: Text, marks: Sequence[Mark], max_chars: int
) -> tuple[str, list[tuple[str | int, int]]]:
    """Choose what to show of a text, given its marks in order.

    The marks divide the text into stretches. If it is longer than `max_chars`, the longest of them
    lose their middles, so that every mark keeps its start, its end and its surroundings. Only a
    text with more than `MAX_MARKS` marks ends early.

    Returns:
        The characters to show, and the kind and length of each part of the text. A part that is
        shown is "plain", or has the number of its mark. One that is not is a "gap", a "marked-gap"
        within a mark, or the "rest".
    """
    if not isinstance(text, str):
        starts = [0, *accumulate(len(token) + 1 for token in text)]
        text, marks = " ".join(text), [(starts[i], starts[j] - 1, n) for i, j, n in marks]
    stop = marks[MAX_MARKS][0] if len(marks) > MAX_MARKS else len(text)
    stretches: list[tuple[str | int, int]] = []
    position = 0
    for start, end, number in [*marks[:MAX_MARKS], (stop, stop, 0)]:
        # One character can stand for several words, so two passages may overlap in it.
        start, end = max(start, position), max(end, position)
        stretches += [("plain", start - position), (number, end - start)]
        position = end

    def kept(kind: str | int, length: int, width: int) -> int:
        width = min(width, _MAX_CONTEXT_CHARS) if kind == "plain" else width
        # A gap that is smaller than this would take more room than the text that it replaces.
        return width if position > max_chars and length > width + _MIN_STRETCH_CHARS else length

    width = max_chars
    while width > _MIN_STRETCH_CHARS and sum(kept(*each, width) for each in stretches) > max_chars:
        width = max(width * 3 // 4, _MIN_STRETCH_CHARS)
    shown, parts, end = [], [], 0
    for kind, length in stretches:
        start, end, size = end, end + length, kept(kind, length, width)
        # The part to leave out is widened to whole words, if the text has spaces near its edges.
        cut, resume = start + size // 2, end - (size + 1) // 2
        if size < length:
            cut = text.rfind(" ", cut - _MAX_WORD_CHARS, cut) + 1 or cut
            resume = text.find(" ", resume, resume + _MAX_WORD_CHARS) + 1 or resume
        else:
            cut = resume = end
        shown += [text[start:cut], text[resume:end]]
        gap = "gap" if kind == "plain" else "marked-gap"
        parts += [(kind, cut - start), (gap, resume - cut), (kind, end - resume)]
    parts.append(("rest", len(text) - position))
    return _printable("".join(shown)), [part for part in parts if part[1]]


def _printable(text: str) -> str:
    """Replace each character that a page cannot show with U+FFFD. The length stays the same."""
    return _UNPRINTABLE.sub("\ufffd", text)


def _shorten(line: str, max_chars: int) -> str:
    return line if len(line) <= max_chars else f"{line[:max_chars]}…"


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number="{:,}".format, counted=format_count, percent=_format_percent)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment.from_string(_read_asset("report.html.jinja"))


def _read_asset(name: str) -> str:
    return (resources.files("neardex.report") / "assets" / name).read_text("utf-8")


def _format_percent(share: float) -> str:
    """Format a share as a percentage, rounded down so that only a full share shows as 100%."""
    return f"{math.floor(round(share * 1000, 6)) / 10:g}%"
