"""Run the searches for a report, and collect their results."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from neardex import Index, SettingsError, validation
from neardex.index import load_for_pairs
from neardex.ingest.batch import Batch
from neardex.ingest.collect import collect_documents
from neardex.ingest.stream import Documents, OnError
from neardex.metadata import partition_of
from neardex.report.attribution import SourceMatch
from neardex.report.findings import (
    MAX_PAIRS,
    CheckedDocument,
    Findings,
    ScoredPair,
    Status,
    document_rank,
    summarize_clusters,
)
from neardex.report.queries import Query, QueryFile
from neardex.report.status import CheckResult, QueryChecker
from neardex.search.best_pairs import find_best_pairs
from neardex.search.criteria import Criteria
from neardex.search.filters import Where
from neardex.sources import Reading
from neardex.sources.types import Place, Unread
from neardex.text import encoding
from neardex.text.encoding import Text


class ReportSearch(NamedTuple):
    """What a report searches for: the arguments of `write_report`, with defaults filled in."""

    threshold: float
    where: Where | None
    exact: bool
    passages: bool


class _QueryAnswer(NamedTuple):
    """All that one query matched. `capped` is as in `PassageMatches`."""

    matches: list[SourceMatch]
    capped: bool = False


def collect_findings(
    index: Index,
    queries: Documents | None,
    search: ReportSearch,
    query_file: QueryFile,
    on_error: OnError | None,
) -> Findings:
    """Search for what `queries` match, or if there are none, for matches within the index.

    Queries that may appear on the page are saved in `query_file`.
    """
    if queries is not None:
        return _collect_matches(index, queries, search, query_file, on_error=on_error)
    if not search.passages:
        return _collect_pairs_and_clusters(index, search)
    if not index.settings.store_text:
        raise SettingsError(
            "A report on an index's own passages needs the texts, and this index stores none."
            " Give the texts as queries, or create it with store_text=True (--store-text)."
        )
    stored = (
        (str(document.id), document.text or "", document.metadata)
        for document in index.documents(where=search.where)
    )
    return _collect_matches(index, stored, search, query_file, are_stored=True)


def _collect_pairs_and_clusters(index: Index, search: ReportSearch) -> Findings:
    threshold, where, exact, _ = search
    findings = Findings()
    criteria = Criteria.from_arguments(threshold, None, where, exact)
    ids, matcher = load_for_pairs(index, criteria)
    best = find_best_pairs(ids, matcher, MAX_PAIRS, ties_by_id=False)
    del ids, matcher  # The search for clusters loads its own.
    for pair in best.pairs:
        findings.pairs.add(pair.similarity, ScoredPair(*pair))
    for similarity, count in best.counts.items():
        findings.count_pairs(similarity, count)
    listed_ids = {id for pair in findings.pairs.items() for id in (pair.a, pair.b)}
    clusters = index.clusters(threshold=threshold, where=where, exact=exact)
    findings.clusters = summarize_clusters(clusters, listed_ids)
    return findings


def _collect_matches(
    index: Index,
    queries: Documents,
    search: ReportSearch,
    query_file: QueryFile,
    *,
    are_stored: bool = False,
    on_error: OnError | None = None,
) -> Findings:
    """Run each query. If they `are_stored`, each matches only the others of its partition."""
    findings = Findings()
    findings.queries, findings.queries_are_stored = 0, are_stored
    key = index.settings.partition_by
    checker = QueryChecker(index.settings, search.passages)
    documents = validation.iterable("queries", queries, "(id, text) pairs")
    # This raises if the index has no passages to search, even when there are no queries.
    _run_queries(index, [], search)
    # The queries have ids and metadata, so they are checked in the same way as new documents.
    batches = collect_documents(documents, on_error)
    # A reader tells of a file's unread pages after giving its text, so stay one batch behind it.
    for batch, _ in pairwise(chain(batches, [None])):
        assert batch is not None
        answers = _run_queries(index, map(encoding.decode, batch.texts), search)
        unread_parts = _find_unread_parts(queries, batch)
        for id, text, metadata, (matches, capped), unread in zip(
            map(str, batch.ids), batch.texts, batch.metadata, answers, unread_parts, strict=True
        ):
            if are_stored:
                matches = [each for each in matches if str(each.id) != id]
            if are_stored and key is not None:
                own = partition_of(key, metadata)
                matches = [each for each in matches if each.metadata[key] == own]
            findings.queries += 1
            findings.capped_queries += capped
            findings.self_matches += any(str(each.id) == id for each in matches)
            result = checker.check(text, matches, capped, unread)
            if unread:
                findings.partly_read.add(str(unread))
            elif result.status is Status.NOT_CHECKED:
                findings.note_unchecked(f"{id}: {result.note}")
            query = Query(id, metadata, text, result.attribution)
            _record_query(findings, query, result, matches, search.threshold, query_file)
    return findings


def _record_query(
    findings: Findings,
    query: Query,
    result: CheckResult,
    matches: list[SourceMatch],
    threshold: float,
    query_file: QueryFile,
) -> None:
    """Count a query and its pairs, and save the query if the page may list it or one of them."""
    saved = None
    findings.count_document(result.status, result.score)
    rank = document_rank(result.status, result.score)
    if findings.documents.accepts(rank):
        saved = query_file.save(query)
        document = CheckedDocument(saved, result.status, result.note, result.score, len(matches))
        findings.documents.add(rank, document)

    matches = [each for each in matches if each.spans is None or each.score >= threshold]
    findings.matched_queries += bool(matches)
    for id, score, spans, _ in matches:
        findings.count_pairs(score, 1)
        if findings.pairs.accepts(score):
            saved = saved or query_file.save(query)
            findings.pairs.add(score, ScoredPair(query.id, id, score, saved, spans))


def _find_unread_parts(queries: Documents, batch: Batch) -> list[Unread | None]:
    """For each query that is a whole file, return the part of it that was not read, if any."""
    if not (isinstance(queries, Reading) and queries.unread):
        return [None] * len(batch.ids)
    by_place = {Place(unread.file): unread for unread in queries.missed}
    places = map(queries.place, batch.positions)
    return [by_place.get(Place(each.file)) if each and not each.unit else None for each in places]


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
