"""Answering a query: find the candidates, score them, filter them, and put them in order."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from neardex import metadata
from neardex.ids import Id
from neardex.jit import I64, U32
from neardex.results import Match
from neardex.search import scores
from neardex.search.candidates import (
    BandLookup,
    Candidates,
    fetch_candidates,
    without_surplus_copies,
)
from neardex.search.containment import find_by_containment
from neardex.search.criteria import Criteria, Cutoff
from neardex.search.rank import Ranking, ScoredDocument
from neardex.search.scan import scan_for_candidates
from neardex.search.selection import require_partition
from neardex.store import documents
from neardex.store.probe import NO_FLAGS
from neardex.store.transaction import Transaction
from neardex.text import encoding

_MANY_HITS = 256


class Queries(msgspec.Struct):
    """One or more things to search for. A query is known by its row in these columns."""

    signatures: U32
    texts: Sequence[bytes]
    """These are needed only for exact scores."""
    fingerprints: Sequence[bytes] = ()
    """These are needed only for containment."""

    def take_slice(self, start: int, stop: int | None = None) -> "Queries":
        return Queries(
            self.signatures[start:stop], self.texts[start:stop], self.fingerprints[start:stop]
        )

    def take(self, rows: list[int]) -> "Queries":
        texts, fingerprints = (
            [column[row] for row in rows] if column else ()
            for column in (self.texts, self.fingerprints)
        )
        return Queries(self.signatures[rows], texts, fingerprints)


def find_matches(
    transaction: Transaction, queries: Queries, criteria: Criteria
) -> list[Sequence[ScoredDocument]]:
    """Return, for each query, the stored documents that meet `criteria`, most similar first.

    Raises:
        TooManyHitsError: If there are several queries, and they match too much to hold at once.
    """
    if criteria.measure == "containment":
        require_partition(transaction.settings, criteria.filter)
        return _find_contained(transaction, queries, criteria)
    return Search(transaction, queries, criteria.cutoff(transaction.settings)).run(criteria)


class Search:
    """A search by Jaccard similarity, prepared so that it can be run many times.

    A batch runs it once. Single queries share one, and overwrite its signature before each run.
    """

    def __init__(
        self, transaction: Transaction, queries: Queries, cutoff: Cutoff, runs: int = 1
    ) -> None:
        self._transaction, self._queries, self._cutoff = transaction, queries, cutoff
        self._settings, self._count = transaction.settings, len(queries.signatures)
        self._min_agreements = np.full(self._count, cutoff.min_agreements, np.int64)
        self._bands = (
            BandLookup(transaction, queries.signatures, cutoff, runs)
            if cutoff.bands_suffice
            else None
        )

    def run(self, criteria: Criteria) -> list[Sequence[ScoredDocument]]:
        """Return each query's matches. `criteria` must agree with the cutoff that was given."""
        transaction, signatures = self._transaction, self._queries.signatures
        if self._settings.partition_by is not None:
            require_partition(self._settings, criteria.filter)
        # With a limit, the ranking raises these in place, so later candidates are screened harder.
        min_agreements = (
            self._min_agreements if criteria.limit is None else self._min_agreements.copy()
        )
        if self._bands is None:
            candidates = scan_for_candidates(transaction, signatures, criteria, min_agreements)
            return self._rank(candidates, criteria, min_agreements)

        crowded = np.zeros(self._count, np.uint8) if criteria.sample_crowds else NO_FLAGS
        hits = self._bands.find_hits(criteria.filter, crowded)
        if not len(hits) and crowded is NO_FLAGS:
            return [()] * self._count
        if len(hits) > _MANY_HITS and self._count == 1:
            hits = without_surplus_copies(transaction, hits, signatures.tobytes(), criteria)
        results = self._rank(fetch_candidates(transaction, hits), criteria, min_agreements)
        if criteria.sample_crowds:
            # A sample can prove that there are matches, but not that there are none.
            unproven = [
                row for row in crowded.nonzero()[0].tolist() if len(results[row]) != criteria.limit
            ]
            _search_again(
                transaction,
                self._queries,
                unproven,
                criteria._replace(sample_crowds=False),
                results,
            )
        return results

    def _rank(
        self, pages: Iterable[Candidates], criteria: Criteria, min_agreements: I64
    ) -> list[Sequence[ScoredDocument]]:
        """Score the candidates, filter them, and put them in order."""
        transaction, queries = self._transaction, self._queries
        num_hashes = self._settings.num_hashes
        ranking = Ranking(criteria, min_agreements, num_hashes)
        shingles = transaction.sketcher.shingle_sets(queries.texts) if criteria.exact else None
        for candidates in pages:
            documents = candidates.documents
            pairs = scores.count_agreements(
                transaction, candidates, queries.signatures, min_agreements
            )
            if criteria.filter is not None:
                pairs = scores.filter_by_metadata(pairs, documents, criteria.filter)
            if shingles is None:  # As in `estimate_jaccard`, the score is the share of agreements.
                ranking.add(pairs.tolist(), documents, num_hashes)
            else:
                ranking.add(
                    scores.exact(transaction, pairs, documents, shingles, self._cutoff.threshold),
                    documents,
                )
        return ranking.best_first()


def _search_again(
    transaction: Transaction,
    queries: Queries,
    rows: list[int],
    criteria: Criteria,
    results: list[Sequence[ScoredDocument]],
) -> None:
    """Replace the results in these rows with those of a search by other criteria."""
    if rows:
        for row, found in zip(
            rows, find_matches(transaction, queries.take(rows), criteria), strict=True
        ):
            results[row] = found


def _find_contained(
    transaction: Transaction, queries: Queries, criteria: Criteria
) -> list[Sequence[ScoredDocument]]:
    results = find_by_containment(transaction, queries.fingerprints, queries.texts, criteria)
    # A text that is shorter than a passage has no fingerprints, but it still matches its copies.
    short = [row for row, each in enumerate(queries.fingerprints) if not each]
    copies_only = criteria._replace(measure="jaccard", threshold=1.0)
    _search_again(transaction, queries, short, copies_only, results)
    return results


class _PreparedSearch:
    """The signer and the search that the queries of one `OptimisticRead` share."""

    def __init__(self, transaction: Transaction, criteria: Criteria) -> None:
        self.threshold, self.signer = criteria.threshold, transaction.sketcher.new_signer()
        queries, cutoff = Queries(self.signer.signatures, ()), criteria.cutoff(transaction.settings)
        self.search = Search(transaction, queries, cutoff, transaction.uses_left)


def query_text(transaction: Transaction, text: bytes, criteria: Criteria) -> list[Match[Id]]:
    """Answer `Index.query`."""
    if transaction.uses_left and not criteria.exact and criteria.measure == "jaccard":
        prepared = transaction.prepared_search
        if prepared is None or prepared.threshold != criteria.threshold:
            prepared = transaction.prepared_search = _PreparedSearch(transaction, criteria)
        if not prepared.signer.try_sign(text):
            prepared.signer.signatures[:] = transaction.sketcher.signatures([text])
        (found,) = prepared.search.run(criteria)
    else:
        sketches = transaction.sketcher.sketches([text], criteria.needs_fingerprints)
        queries = Queries(sketches.signatures, [text], sketches.fingerprints or ())
        (found,) = find_matches(transaction, queries, criteria)
    if not found:
        return []
    digest = encoding.digest(text)
    return [document.as_match(digest) for document in found]


def query_id(transaction: Transaction, id: Id, criteria: Criteria) -> list[Match[Id]]:
    """Answer `Index.similar_to`."""
    rows = documents.require(transaction, id)
    if (key := transaction.settings.partition_by) is not None:
        criteria = criteria.within(key, metadata.partition_of(key, rows.metadata[0]))
    needs_text = criteria.needs_texts and transaction.settings.store_text
    queries = Queries(
        transaction.signatures(rows), transaction.texts(rows.numbers) if needs_text else []
    )
    if criteria.needs_fingerprints:
        queries.fingerprints = transaction.fingerprints(rows.numbers)
    # The document will find itself, so ask for one more.
    limit = criteria.limit
    with_itself = criteria if limit is None else criteria._replace(limit=limit + 1)
    (found,) = find_matches(transaction, queries, with_itself)
    return [document.as_match(rows.digests[0]) for document in found if document.id != id][:limit]
