"""The metadata and the marked texts behind each listed pair."""

import json
from typing import IO, NamedTuple

from neardex.functions import compare
from neardex.index import Index
from neardex.report.excerpts import Piece, excerpt
from neardex.report.findings import Found, Query
from neardex.results import Metadata
from neardex.settings import SIGNING, Settings
from neardex.text import encoding as texts
from neardex.text.encoding import Text

MAX_METADATA_CHARS = 300
MAX_SHOWN_CHARS = 4_000_000
MAX_COMPARED_CHARS = 100_000_000
_MARKUP_CHARS = 30  # Around each piece, so that a text marked in crumbs cannot swell the page.
_SHORT_RUN = 3


class Marked(NamedTuple):
    a: list[Piece]
    b: list[Piece] | None
    """`None` if the document's text is not stored."""
    run: int
    """The fewest words in a marked passage."""


class Row(NamedTuple):
    a: str
    b: str
    score: float
    about_a: str
    about_b: str
    marked: Marked | None


class _Side(NamedTuple):
    about: str
    text: Text | None


def rows(index: Index, pairs: list[Found], spool: IO[bytes]) -> list[Row]:
    """A row for each pair. The first ones have texts, for as long as there is room."""
    settings, listed = index.settings, []
    abouts: dict[str | Query, str] = {}
    shown = compared = 0

    def side(source: str | Query, with_text: bool) -> _Side:
        if with_text or source not in abouts:
            read = _stored(index, source) if isinstance(source, str) else _spooled(spool, source)
            abouts[source] = read.about
            if with_text:
                return read
        return _Side(abouts[source], None)

    for found in pairs:
        has_texts = settings.store_text or found.spans is not None
        wanted = has_texts and shown < MAX_SHOWN_CHARS and compared < MAX_COMPARED_CHARS
        a, b = side(found.query or found.a, wanted), side(found.b, wanted)
        marked = None
        if a.text is not None and b.text is not None:
            marked = _compared(a.text, b.text, settings)
        elif a.text is not None and found.spans is not None:
            marked = Marked(excerpt(a.text, found.spans), None, settings.passage_words)
        if marked:
            compared += len(a.text or "") + len(b.text or "")
            shown += sum(len(piece.text) + _MARKUP_CHARS for piece in marked.a + (marked.b or []))
        listed.append(Row(found.a, found.b, found.score, a.about, b.about, marked))
    return listed


def _compared(a: Text, b: Text, settings: Settings) -> Marked:
    options = {name: getattr(settings, name) for name in SIGNING}
    run = settings.passage_words
    comparison = compare(a, b, **options, passage_words=run)
    # Tweets and sets can be much alike and still share no run as long as a passage.
    if not comparison.passages:
        run = min(run, settings.k if settings.unit == "word" else _SHORT_RUN)
        comparison = compare(a, b, **options, passage_words=run)
    return Marked(excerpt(a, comparison.spans_a), excerpt(b, comparison.spans_b), run)


def _stored(index: Index, id: str) -> _Side:
    document = index.get(id)
    if document is None:
        return _Side("(removed while the report was being written)", None)
    return _Side(_about(document.metadata), document.text)


def _spooled(spool: IO[bytes], query: Query) -> _Side:
    spool.seek(query.offset)
    about = _about(json.loads(spool.read(query.metadata_bytes)))
    return _Side(about, texts.decode(spool.read(query.text_bytes)))


def _about(metadata: Metadata) -> str:
    line = " · ".join(
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in metadata.items()
    )
    return line if len(line) <= MAX_METADATA_CHARS else f"{line[:MAX_METADATA_CHARS]}…"
