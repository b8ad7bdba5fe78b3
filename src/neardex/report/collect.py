"""Run the searches for a report, and collect their results."""

from neardex import Index
from neardex.index import load_for_pairs
from neardex.ingest.stream import Documents, OnError
from neardex.report.checking import (
    CheckedQuery,
    ReportSearch,
    check_queries,
    check_stored_documents,
)
from neardex.report.findings import (
    MAX_PAIRS,
    CheckedDocument,
    Findings,
    ScoredPair,
    Status,
    document_rank,
    summarize_clusters,
)
from neardex.report.queries import QueryFile
from neardex.search.criteria import Criteria
from neardex.search.pairs import find_best_pairs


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
    if queries is None and not search.passages:
        return _collect_pairs_and_clusters(index, search)
    findings = Findings()
    findings.queries, findings.queries_are_stored = 0, queries is None
    if queries is None:
        checked_queries = check_stored_documents(index, search)
    else:
        checked_queries = check_queries(index, queries, search, on_error=on_error)
    for checked in checked_queries:
        findings.queries += 1
        _record_query(findings, checked, search.threshold, query_file)
    return findings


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


def _record_query(
    findings: Findings, checked: CheckedQuery, threshold: float, query_file: QueryFile
) -> None:
    """Count a query and its pairs, and save the query if the page may list it or one of them."""
    query, result, matches, capped, is_partly_read = checked
    findings.capped_queries += capped
    findings.self_matches += any(str(each.id) == query.id for each in matches)
    if is_partly_read or result.status is Status.NOT_CHECKED:
        findings.note_unchecked(f"{query.id}: {result.note}")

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
