"""The ids and texts that a page holds. Each is held once, and rows refer to it by position."""

import json
import re
from collections.abc import Sequence
from typing import NotRequired, TypedDict

from neardex import Index
from neardex.ids import Id
from neardex.report.excerpts import MarkedSpan, PartKind, make_excerpt
from neardex.report.queries import QueryFile, SavedQuery
from neardex.results import UNREAD_PART, Metadata
from neardex.sketch import winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.sources.files import READER_KEYS
from neardex.text import encoding
from neardex.text.encoding import Text

MAX_METADATA_CHARS = 300
_REMOVED = "(removed while the report was being written)"
_START_CHARS = 100
_START_SEARCH_CHARS = 5_000
# Each part of an excerpt is charged this much. Otherwise a text with very many short marks could
# make the page far larger than its limits.
_PART_CHARS = 12
# UTF-8 cannot encode lone surrogates, and browsers drop or hide control characters.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0e-\x1f\ud800-\udfff]")


class Label(TypedDict):
    """How the page names a document: by its id, its metadata and the start of its text."""

    id: str
    metadata: str
    start: str
    unread_part: NotRequired[str]
    """What was not read of its file, if anything."""


class MarkedText(TypedDict):
    """An `Excerpt` whose characters are in `PageContents.texts`."""

    text: int
    parts: list[tuple[PartKind, int]]


class PageContents:
    """Loads documents and queries, and gathers what the page shows of them.

    Attributes:
        labels: The label of each document that the page names.
        texts: The position of each text that the page shows.
        chars: About how many characters the marked texts take up so far.
    """

    def __init__(self, index: Index, query_file: QueryFile) -> None:
        self._index = index
        self._sketcher = Sketcher(index.settings)
        self.query_file = query_file
        self._label_positions: dict[Id | SavedQuery, int] = {}
        self.labels: list[Label] = []
        self.texts: dict[str, int] = {}
        self.chars = 0

    def label(self, key: Id | SavedQuery) -> int:
        """Return the position of a document's label, and load the document only if it has none."""
        if key not in self._label_positions:
            self.load_text(key)
        return self._label_positions[key]

    def load_text(self, key: Id | SavedQuery) -> Text | None:
        """Return a document's text, if that is stored, and make sure that it has a label."""
        text: Text | None
        metadata: Metadata | None
        if isinstance(key, SavedQuery):
            query = self.query_file.load(key)
            id, text = query.id, encoding.decode(query.encoded_text)
            metadata = json.loads(query.metadata_json)
        elif document := self._index.get(key):
            id, text, metadata = str(key), document.text, document.metadata
        else:
            id, text, metadata = str(key), None, None
        if key not in self._label_positions:
            about = _REMOVED if metadata is None else _format_metadata(metadata)
            self._label_positions[key] = self.add_label(id, about, self._start_of(text or ""))
            if metadata and (note := metadata.get(UNREAD_PART)):
                self.labels[-1]["unread_part"] = printable(_shorten(str(note), MAX_METADATA_CHARS))
        return text

    def add_label(self, id: str, metadata: str = "", start: str = "") -> int:
        self.labels.append(
            Label(id=printable(id), metadata=printable(metadata), start=printable(start))
        )
        return len(self.labels) - 1

    def add_text(self, text: Text, marks: Sequence[MarkedSpan], max_chars: int) -> MarkedText:
        shown, parts = make_excerpt(text, marks, max_chars)
        shown = printable(shown)
        self.chars += _PART_CHARS * len(parts) + (0 if shown in self.texts else len(shown))
        return MarkedText(text=self.texts.setdefault(shown, len(self.texts)), parts=parts)

    def _start_of(self, text: Text) -> str:
        """Return a text's first words, after any ignored text, which would be the same for all."""
        start = text[:_START_SEARCH_CHARS]
        start = start if isinstance(start, str) else " ".join(start)[:_START_SEARCH_CHARS]
        if self._sketcher.settings.ignore:
            units, offsets = self._sketcher.winnower.locate(encoding.encode(start))
            own_starts = offsets[units != winnowing.IGNORED, 0]
            if len(own_starts) and units[0] == winnowing.IGNORED:
                start = f"…{start[own_starts[0] :]}"
        return _shorten(" ".join(start.split()), _START_CHARS)


def printable(text: str) -> str:
    """Replace each character that a page cannot show with U+FFFD. The length stays the same."""
    return _UNPRINTABLE.sub("\ufffd", text)


def _format_metadata(metadata: Metadata) -> str:
    line = " · ".join(
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in metadata.items()
        if key not in READER_KEYS
    )
    return _shorten(line, MAX_METADATA_CHARS)


def _shorten(line: str, max_chars: int) -> str:
    return line if len(line) <= max_chars else f"{line[:max_chars]}…"
