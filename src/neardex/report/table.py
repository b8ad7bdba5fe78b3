"""Build the rows of the report's table: each pair with its metadata and its marked texts."""

import json
from typing import IO, NamedTuple

from neardex import Index, Settings, compare
from neardex.ids import Id
from neardex.report.excerpts import ExcerptPart, make_excerpt
from neardex.report.findings import SavedQuery, ScoredPair
from neardex.results import Metadata
from neardex.settings import SIGNATURE_SETTINGS
from neardex.text import encoding
from neardex.text.encoding import Text

MAX_METADATA_CHARS = 300
MAX_SHOWN_CHARS = 4_000_000
MAX_COMPARED_CHARS = 100_000_000
# Each part of an excerpt is charged this much for its HTML tags. Otherwise a text with very many
# short marked parts could make the page far larger than `MAX_SHOWN_CHARS`.
_MARKUP_CHARS = 30
_SHORT_PASSAGE_WORDS = 3


class MarkedTexts(NamedTuple):
    """Excerpts of a pair's two texts, with their shared passages marked."""

    a: list[ExcerptPart]
    b: list[ExcerptPart] | None
    """None if the document's text is not stored."""
    passage_words: int
    """The fewest words in a marked passage."""


class PairRow(NamedTuple):
    """One row of the table."""

    a: Id
    b: Id
    score: float
    metadata_a: str
    metadata_b: str
    texts: MarkedTexts | None


class _PairMember(NamedTuple):
    """What the table shows of one document or query."""

    metadata_line: str
    text: Text | None


def build_rows(index: Index, pairs: list[ScoredPair], query_file: IO[bytes]) -> list[PairRow]:
    """Make a row for each pair. Rows include texts until the limits on characters are reached.

    `query_file` is the temporary file in which `collect_findings` saved the queries.
    """
    settings = index.settings
    # A document may be in many pairs. Once texts are no longer needed, it is read at most once.
    metadata_lines: dict[Id | SavedQuery, str] = {}

    def load(source: Id | SavedQuery, with_text: bool) -> _PairMember:
        if not with_text and source in metadata_lines:
            return _PairMember(metadata_lines[source], None)
        if isinstance(source, SavedQuery):
            member = _read_query(query_file, source)
        else:
            member = _read_document(index, source)
        metadata_lines[source] = member.metadata_line
        return member if with_text else member._replace(text=None)

    rows = []
    shown_chars = compared_chars = 0
    for pair in pairs:
        has_texts = settings.store_text or pair.spans is not None
        within_limits = shown_chars < MAX_SHOWN_CHARS and compared_chars < MAX_COMPARED_CHARS
        a = load(pair.query or pair.a, has_texts and within_limits)
        b = load(pair.b, has_texts and within_limits)
        texts = None
        if a.text is not None and b.text is not None:
            texts = _mark_shared_passages(a.text, b.text, settings)
        elif a.text is not None and pair.spans is not None:
            texts = MarkedTexts(make_excerpt(a.text, pair.spans), None, settings.passage_words)
        if texts:
            compared_chars += len(a.text or "") + len(b.text or "")
            shown_chars += sum(len(part.text) + _MARKUP_CHARS for part in texts.a + (texts.b or []))
        rows.append(PairRow(pair.a, pair.b, pair.score, a.metadata_line, b.metadata_line, texts))
    return rows


def _mark_shared_passages(a: Text, b: Text, settings: Settings) -> MarkedTexts:
    options = {name: getattr(settings, name) for name in SIGNATURE_SETTINGS}
    words = settings.passage_words
    comparison = compare(a, b, **options, passage_words=words)
    if not comparison.passages:
        # Short texts and sets of tokens can be very similar without sharing a whole passage, so
        # mark shorter runs of words instead.
        words = min(words, settings.k if settings.unit == "word" else _SHORT_PASSAGE_WORDS)
        comparison = compare(a, b, **options, passage_words=words)
    return MarkedTexts(
        make_excerpt(a, comparison.spans_a), make_excerpt(b, comparison.spans_b), words
    )


def _read_document(index: Index, id: Id) -> _PairMember:
    document = index.get(id)
    if document is None:
        return _PairMember("(removed while the report was being written)", None)
    return _PairMember(_format_metadata(document.metadata), document.text)


def _read_query(query_file: IO[bytes], query: SavedQuery) -> _PairMember:
    query_file.seek(query.offset)
    metadata = json.loads(query_file.read(query.metadata_bytes))
    text = encoding.decode(query_file.read(query.text_bytes))
    return _PairMember(_format_metadata(metadata), text)


def _format_metadata(metadata: Metadata) -> str:
    line = " · ".join(
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in metadata.items()
    )
    return line if len(line) <= MAX_METADATA_CHARS else f"{line[:MAX_METADATA_CHARS]}…"
