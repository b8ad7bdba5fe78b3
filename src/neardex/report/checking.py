"""Check documents against an index, or the index's own documents against one another."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from neardex import Index, SettingsError, validation
from neardex.ingest.collect import collect_documents
from neardex.ingest.stream import Documents, OnError
from neardex.metadata import decode as decode_metadata
from neardex.metadata import partition_of
from neardex.report.attribution import SourceMatch
from neardex.report.queries import Query
from neardex.report.status import CheckResult, QueryChecker
from neardex.results import UNREAD_PART
from neardex.search.filters import Where
from neardex.text import encoding
from neardex.text.encoding import Text


class ReportSearch(NamedTuple):
    """What a report searches for: the arguments of `write_report`, with defaults filled in."""

    threshold: float
    where: Where | None
    exact: bool
    passages: bool


class CheckedQuery(NamedTuple):
    """A document that was checked, and all that it matched. `capped` is as in `PassageMatches`."""

    query: Query
    result: CheckResult
    matches: list[SourceMatch]
    capped: bool
    is_partly_read: bool


class _QueryAnswer(NamedTuple):
    """All that one query matched. `capped` is as in `PassageMatches`."""

    matches: list[SourceMatch]
    capped: bool = False


def check_stored_documents(index: Index, search: ReportSearch) -> Iterator[CheckedQuery]:
    """Check each stored document against the others of its partition."""
    if not index.settings.store_text:
        raise SettingsError(
            "A report on an index's own passages needs the texts, and this index stores none."
            " Give the texts as queries, or create it with store_text=True (--store-text)."
        )
    stored = (
        (str(document.id), document.text or "", document.metadata)
        for document in index.documents(where=search.where)
    )
    return check_queries(index, stored, search, are_stored=True)


def check_queries(
    index: Index,
    queries: Documents,
    search: ReportSearch,
    *,
    are_stored: bool = False,
    on_error: OnError | None = None,
) -> Iterator[CheckedQuery]:
    """Run each query. If they `are_stored`, each matches only the others of its partition."""
    key = index.settings.partition_by
    checker = QueryChecker(index.settings, search.passages)
    documents = validation.iterable("queries", queries, "(id, text) pairs")
    # This raises if the index has no passages to search, even when there are no queries.
    _run_queries(index, [], search)
    # The queries have ids and metadata, so they are checked in the same way as new documents.
    for batch in collect_documents(documents, on_error):
        answers = _run_queries(index, map(encoding.decode, batch.texts), search)
        for id, text, metadata, (matches, capped) in zip(
            map(str, batch.ids), batch.texts, batch.metadata, answers, strict=True
        ):
            if are_stored:
                matches = [each for each in matches if str(each.id) != id]
            if are_stored and key is not None:
                own = partition_of(key, metadata)
                matches = [each for each in matches if each.metadata[key] == own]
            unread_part = str(decode_metadata(metadata).get(UNREAD_PART) or "")
            result = checker.check(text, matches, capped, unread_part)
            query = Query(id, metadata, text, result.attribution)
            yield CheckedQuery(query, result, matches, capped, bool(unread_part))


def _run_queries(
    index: Index, texts: Iterable[Text], search: ReportSearch
) -> Iterator[_QueryAnswer]:
    """Return an answer for each text, in the same form for both kinds of search."""
    threshold, where, exact, passages = search
    if passages:
        # The threshold is applied later, because even a small source adds to the copied share.
        return (
            _QueryAnswer(
                [SourceMatch(m.id, m.coverage, m.spans, m.metadata) for m in matches],
                matches.capped,
            )
            for matches in index.find_passages_many(texts, where=where)
        )
    return (
        _QueryAnswer([SourceMatch(m.id, m.similarity, None, m.metadata) for m in matches])
        for matches in index.query_many(texts, threshold=threshold, where=where, exact=exact)
    )
