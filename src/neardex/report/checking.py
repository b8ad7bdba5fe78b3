"""Check documents against an index, or the index's own documents against one another."""

import dataclasses
import enum
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from neardex import Index, InvalidValueError, SettingsError, validation
from neardex.ids import Id
from neardex.ingest.pipeline import collect_documents
from neardex.ingest.stream import Documents, OnError
from neardex.metadata import decode as decode_metadata
from neardex.metadata import partition_of
from neardex.results import UNREAD_PART, Metadata, PassageMatch, PassageMatches, Span
from neardex.search.criteria import Criteria, Where
from neardex.sketch import winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.sources.records import UnreadPart
from neardex.text import encoding
from neardex.text.encoding import Text

MAX_SOURCES = 20
_CAPPED = "one of its passages is in so many documents that not all of them were looked up."

Mark = tuple[int, int, int]
"""The start and end of a span to mark, and the number of its source, or 0 if that is not listed."""


class Search(NamedTuple):
    """What to search for: the arguments of `write_report`, with their defaults filled in."""

    threshold: float = 0.0
    where: Where | None = None
    exact: bool = False
    passages: bool = True


class Status(enum.StrEnum):
    """What checking a document showed. Only one that was checked in full can be clean."""

    MATCHED = "matched"
    PARTLY_CHECKED = "partly-checked"
    NOT_CHECKED = "not-checked"
    CLEAN = "clean"


class Source(NamedTuple):
    """A stored document that a checked one matched.

    Attributes:
        id: Its id.
        score: Its similarity, or the share of the checked text that it covers.
        spans: The shared passages in the checked text, if passages were searched for.
        added: The share of the checked text that it has and no earlier source has. This is known
            only for the `sources` of a search for passages.
    """

    id: Id
    score: float
    spans: list[Span] | None = None
    added: float | None = None


@dataclasses.dataclass
class CheckedDocument:
    """What is known about one document, or about an input that could not be read.

    Attributes:
        id: Its id, or the name of the input.
        status: What the check showed.
        note: Why it was not checked in full. This is empty if it was.
        text: Its text, or None if it could not be read.
        metadata: Its metadata.
        score: Its copied share, or else its highest similarity. None if neither is known.
        matches: All that it matched, best first.
        sources: The `MAX_SOURCES` matches that add most, best first.
        marks: Its copied passages. Each has its source's place in `sources`, counting from 1.
        capped: Whether one of its passages is too common for all its sources to be looked up.
    """

    id: str
    status: Status = Status.NOT_CHECKED
    note: str = ""
    text: Text | None = None
    metadata: Metadata = dataclasses.field(default_factory=dict)
    score: float | None = None
    matches: Sequence[Source] = ()
    sources: Sequence[Source] = ()
    marks: Sequence[Mark] = ()
    capped: bool = False


def choose_search(
    index: Index,
    has_queries: bool,
    threshold: float | None,
    where: Where | None,
    exact: bool,
    passages: bool | None,
) -> Search:
    """Check the arguments of `write_report` that describe the search, and fill in the defaults."""
    settings = index.settings
    Criteria.from_arguments(threshold, None, where, exact).cutoff(settings)
    if passages is None:
        passages = has_queries and settings.passages and not exact
    if validation.boolean("passages", passages) and exact:
        raise InvalidValueError("exact is about similarities, so it cannot go with passages.")
    if threshold is None:
        threshold = 0.0 if passages else settings.threshold
    return Search(float(threshold), where, exact, passages)


def check_documents(
    index: Index, search: Search, queries: Documents | None = None, on_error: OnError | None = None
) -> Iterator[CheckedDocument]:
    """Check each of some documents against an index, as a stream.

    Args:
        index: The index to search.
        search: What to search for. `Search()` finds all shared passages. Their threshold is left
            for the caller to apply, because even a small source adds to the copied share.
        queries: The documents to check. By default, each stored document is checked against the
            others of its partition.
        on_error: A function to call with the error of each invalid query, which is then skipped.

    Raises:
        SettingsError: If the index lacks the passages or the texts that the search needs.
    """
    sketcher, key = Sketcher(index.settings), index.settings.partition_by
    are_stored = queries is None
    if queries is None:
        if not index.settings.store_text:
            raise SettingsError(
                "A report on an index's own passages needs the texts, and this index stores none."
                " Give the texts as queries, or create it with store_text=True (--store-text)."
            )
        stored = index.documents(where=search.where)
        queries = ((str(each.id), each.text or "", each.metadata) for each in stored)
    items = validation.iterable("queries", queries, "(id, text) pairs")
    _search(index, search, [])  # This raises for an unsuitable index, even if there are no queries.
    # The queries have ids and metadata, so they are validated in the same way as new documents.
    for batch in collect_documents(items, on_error):
        answers = _search(index, search, map(encoding.decode, batch.texts))
        for id, text, metadata, matches in zip(
            map(str, batch.ids), batch.texts, batch.metadata, answers, strict=True
        ):
            document = CheckedDocument(id, text=encoding.decode(text))
            document.metadata = decode_metadata(metadata)
            document.capped = isinstance(matches, PassageMatches) and matches.capped
            if are_stored:
                matches = [each for each in matches if str(each.id) != id]
            if are_stored and key is not None:
                own = partition_of(key, metadata)
                matches = [each for each in matches if each.metadata[key] == own]
            document.matches = [
                Source(each.id, each.coverage, each.spans)
                if isinstance(each, PassageMatch)
                else Source(each.id, each.similarity)
                for each in matches
            ]
            _judge(document, text, sketcher, search.passages)
            yield document


def unread_documents(inputs: Iterable[object]) -> Iterator[CheckedDocument]:
    """Describe, as not checked, those of the unread inputs that gave no document at all."""
    for each in inputs:
        if not isinstance(each, UnreadPart):
            name, _, reason = str(each).partition(": ")
            yield CheckedDocument(name, note=reason)


def unread_part(metadata: Metadata) -> str:
    """Return what a document's reader had to leave out of its text, or else an empty string."""
    return str(metadata.get(UNREAD_PART) or "")


def _search(index: Index, search: Search, texts: Iterable[Text]) -> Iterator[list[Any]]:
    threshold, where, exact, passages = search
    if passages:
        return index.find_passages_many(texts, where=where)
    return index.query_many(texts, threshold=threshold, where=where, exact=exact)


def _judge(document: CheckedDocument, text: bytes, sketcher: Sketcher, passages: bool) -> None:
    """Work out a document's sources, score, status and note from its matches and encoded text."""
    document.note = unread_part(document.metadata) or (_CAPPED if document.capped else "")
    if document.matches:
        document.status = Status.MATCHED
        if passages:
            _attribute_passages(document, sketcher.locate(text))
        else:
            document.score = document.matches[0].score
            document.sources = document.matches[:MAX_SOURCES]
    elif reason := _why_unmatchable(text, sketcher, passages):
        document.note = document.note or reason
    elif document.note:
        document.status = Status.PARTLY_CHECKED
    else:
        document.status, document.score = Status.CLEAN, 0.0 if passages else None


def _why_unmatchable(text: bytes, sketcher: Sketcher, passages: bool) -> str | None:
    """Say why an encoded text could not have matched anything, or return None if it could."""
    if not any(map(str.strip, encoding.decode(text))):
        return "has no text."
    if passages and not len(sketcher.locate(text).windows.hashes):
        apart = ", apart from the ignored texts" if sketcher.settings.ignore else ""
        return (
            f"too short{apart}. A passage needs {sketcher.settings.passage_words} words in a row."
        )
    if not passages and sketcher.is_blank(sketcher.signatures([text]))[0]:
        return "has no words that the index compares."
    return None


def _attribute_passages(document: CheckedDocument, text: winnowing.LocatedText) -> None:
    """Attribute each copied word to the first match that has it, so that it counts once."""
    matches = dict(enumerate(document.matches, 1))
    # For each unit, this is the position of its match, counting from 1, or 0 if it has none.
    owners = np.zeros(len(text.units), np.int64)
    starts, ends = np.ascontiguousarray(text.offsets.T)
    for position, match in reversed(matches.items()):
        for start, end in match.spans or ():
            owners[starts.searchsorted(start) : ends.searchsorted(end, "right")] = position
    weights = np.bincount(owners, winnowing.weights(text.units), len(matches) + 1).tolist()
    document.score = sum(weights[1:]) / text.total_weight

    # A small source that adds a passage matters more than a large one that repeats another.
    listed = sorted(sorted(matches, key=lambda position: -weights[position])[:MAX_SOURCES])
    document.sources = [matches[i]._replace(added=weights[i] / text.total_weight) for i in listed]
    numbers = {position: number for number, position in enumerate(listed, 1)}

    bounds = np.flatnonzero(np.diff(owners, prepend=0, append=0))
    is_copied = owners[bounds[:-1]] > 0
    firsts, stops = bounds[:-1][is_copied], bounds[1:][is_copied]
    document.marks = [
        (*span, numbers.get(owner, 0))
        for span, owner in zip(text.spans(firsts, stops), owners[firsts].tolist(), strict=True)
    ]
