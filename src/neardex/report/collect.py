"""Run the searches for a report, and collect their results."""

from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from neardex import Index, SettingsError, validation
from neardex.ids import Id
from neardex.ingest.collect import collect_documents
from neardex.ingest.stream import Documents, OnError
from neardex.metadata import partition_of
from neardex.report.findings import MAX_PAIRS, Findings, SavedQuery, ScoredPair, summarize_clusters
from neardex.results import Metadata, Span
from neardex.search.best_pairs import find_best_pairs
from neardex.search.criteria import Criteria
from neardex.search.filters import Where
from neardex.text import encoding
from neardex.text.encoding import Text


class ReportSearch(NamedTuple):
    """What a report searches for: the arguments of `write_report`, with defaults filled in."""

    threshold: float
    where: Where | None
    exact: bool
    passages: bool


class _QueryMatch(NamedTuple):
    """A document that a query matched, by similarity or by shared passages."""

    id: Id
    score: float
    spans: list[Span] | None
    metadata: Metadata


class _QueryAnswer(NamedTuple):
    """All that one query matched. `capped` is as in `PassageMatches`."""

    matches: list[_QueryMatch]
    capped: bool = False


def collect_findings(
    index: Index,
    queries: Documents | None,
    search: ReportSearch,
    query_file: IO[bytes],
    on_error: OnError | None,
) -> Findings:
    """Search for what `queries` match, or if there are none, for matches within the index.

    Queries that may appear on the page are saved in `query_file`, a temporary file, because
    thousands of long ones would fill the memory.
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
    ids, matcher = index._load_for_pairs(criteria)
    best = find_best_pairs(ids, matcher, MAX_PAIRS, ties_by_id=False)
    del ids, matcher  # The search for clusters loads its own.
    for pair in best.pairs:
        findings.keep_pair(ScoredPair(*pair))
    for similarity, count in best.counts.items():
        findings.count_pairs(similarity, count)
    listed_ids = {id for pair in findings.best_pairs() for id in (pair.a, pair.b)}
    clusters = index.clusters(threshold=threshold, where=where, exact=exact)
    findings.clusters = summarize_clusters(clusters, listed_ids)
    return findings


def _collect_matches(
    index: Index,
    queries: Documents,
    search: ReportSearch,
    query_file: IO[bytes],
    *,
    are_stored: bool = False,
    on_error: OnError | None = None,
) -> Findings:
    """Run each query. If they `are_stored`, each matches only the others of its partition."""
    findings = Findings()
    findings.queries = 0
    key = index.settings.partition_by
    documents = validation.iterable("queries", queries, "(id, text) pairs")
    # This raises if the index has no passages to search, even when there are no queries.
    _run_queries(index, [], search)
    # The queries have ids and metadata, so they are checked in the same way as new documents.
    for batch in collect_documents(documents, on_error):
        answers = _run_queries(index, map(encoding.decode, batch.texts), search)
        for id, text, metadata, answer in zip(
            batch.ids, batch.texts, batch.metadata, answers, strict=True
        ):
            matches = [each for each in answer.matches if not (are_stored and str(each.id) == id)]
            if are_stored and key is not None:
                own = partition_of(key, metadata)
                matches = [each for each in matches if each.metadata[key] == own]
            findings.queries += 1
            findings.matched_queries += bool(matches)
            findings.capped_queries += answer.capped
            if not matches and not text.strip():
                findings.add_unread([f"{id}: has no text."])
            saved = None
            for match in matches:
                findings.count_pairs(match.score, 1)
                if findings.is_among_best(match.score):
                    saved = saved or _save_query(query_file, metadata, text)
                    findings.keep_pair(ScoredPair(id, match.id, match.score, saved, match.spans))
    return findings


def _run_queries(
    index: Index, texts: Iterable[Text], search: ReportSearch
) -> Iterator[_QueryAnswer]:
    """Return an answer for each text, in the same form for both kinds of search."""
    threshold, where, exact, passages = search
    if passages:
        return (
            _QueryAnswer(
                [_QueryMatch(m.id, m.coverage, m.spans, m.metadata) for m in matches],
                matches.capped,
            )
            for matches in index.find_passages_many(texts, min_coverage=threshold, where=where)
        )
    return (
        _QueryAnswer([_QueryMatch(m.id, m.similarity, None, m.metadata) for m in matches])
        for matches in index.query_many(texts, threshold=threshold, where=where, exact=exact)
    )


def _save_query(query_file: IO[bytes], metadata_json: str, encoded_text: bytes) -> SavedQuery:
    offset = query_file.tell()
    metadata_bytes = query_file.write(encoding.encode(metadata_json))
    text_bytes = query_file.write(encoded_text)
    return SavedQuery(offset, metadata_bytes, text_bytes)
