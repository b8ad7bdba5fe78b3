"""Running the searches that a report is about."""

from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from neardex import validation
from neardex.index import Index
from neardex.ingest import collect as intake
from neardex.ingest.collect import Documents, OnError
from neardex.report.findings import Clusters, Findings, Found, Query
from neardex.results import Span
from neardex.search.filters import Where
from neardex.text import encoding as texts
from neardex.text.encoding import Text


class Search(NamedTuple):
    threshold: float
    where: Where | None
    exact: bool
    passages: bool


class _Answer(NamedTuple):
    matches: list[tuple[str, float, list[Span] | None]]
    capped: bool = False


def of_index(index: Index, search: Search) -> Findings:
    threshold, where, exact, _ = search
    findings = Findings()
    for a, b, similarity in index.pairs(threshold=threshold, where=where, exact=exact):
        if findings.count(similarity):
            findings.keep(Found(a, b, similarity))
    findings.clusters = Clusters.of(
        index.clusters(threshold=threshold, where=where, exact=exact),
        {id for found in findings.best() for id in (found.a, found.b)},
    )
    return findings


def of_queries(
    index: Index,
    queries: Documents,
    search: Search,
    spool: IO[bytes],
    *,
    are_stored: bool = False,
    on_error: OnError | None = None,
) -> Findings:
    """A query that may be listed waits in `spool`: thousands of long ones would fill memory."""
    findings = Findings()
    findings.queries = 0
    items = validation.iterable("queries", queries, "(id, text) pairs")
    _answers(index, [], search)  # An index without passages is an error even with no queries.
    for batch in intake.batches(items, on_error, queries=False):
        answers = _answers(index, map(texts.decode, batch.texts), search)
        for id, text, metadata, answer in zip(
            batch.ids, batch.texts, batch.metadata, answers, strict=True
        ):
            matches = [match for match in answer.matches if not (are_stored and match[0] == id)]
            findings.queries += 1
            findings.matched_queries += bool(matches)
            findings.capped_queries += answer.capped
            if not (matches or text.strip()):
                findings.note_unread([f"{id}: has no text."])
            query = None
            for other, score, spans in matches:
                if findings.count(score):
                    query = query or Query(
                        spool.tell(), spool.write(texts.encode(metadata)), spool.write(text)
                    )
                    findings.keep(Found(id, other, score, query, spans))
    return findings


def _answers(index: Index, queries: Iterable[Text], search: Search) -> Iterator[_Answer]:
    threshold, where, exact, passages = search
    if passages:
        return (
            _Answer([(match.id, match.coverage, match.spans) for match in found], found.capped)
            for found in index.find_passages_many(queries, min_coverage=threshold, where=where)
        )
    return (
        _Answer([(match.id, match.similarity, None) for match in found])
        for found in index.query_many(queries, threshold=threshold, where=where, exact=exact)
    )
