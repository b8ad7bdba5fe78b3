"""A query on arrays: finding the candidates, scoring them, and ranking the matches."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from neardex import metadata
from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.jit import I64, U8, U32, U64
from neardex.results import Match
from neardex.search import kernels
from neardex.search.criteria import Criteria, Cutoff, Filter, named_partitions
from neardex.sketch import lsh, sorting, winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.store import documents, find, postings, probe
from neardex.store.documents import DocumentRows, verified
from neardex.store.executor import PageSizer
from neardex.store.segments import PostingKind
from neardex.store.transaction import Transaction
from neardex.text.encoding import Ragged

NO_MORE = 2**30
"""The agreements that are asked of a candidate once its query wants no more matches."""
CONTAINMENT_CROWD = 64
"""Scoring containment is slow, so fewer documents make a crowd than for bands."""
_OFFSET_BITS = np.uint64(lsh.OFFSET_BITS)
FEW_HITS, _MANY_HITS = 16, 256
_NUMBERS_PER_ROW = 8  # Selecting this many numbers costs about as much as reading one document.
_ID, _NUMBER, _SIMILARITY = attrgetter("id"), attrgetter("number"), attrgetter("similarity")
_new_tuple = tuple.__new__  # This builds a named tuple twice as fast as calling its class does.

Scores = Iterable[tuple[int, int, float]]
"""Triples of a query, the row of a verified document, and their similarity."""


# Finding candidates


def masks_for(transaction: Transaction, accepts: Filter | None) -> U64:
    """Return the masks of the partitions that a filter names, or raise if it has to name some."""
    key = transaction.settings.partition_by
    if key is None:
        return probe.NO_MASKS
    return np.unique(postings.partition_masks(key, named_partitions(key, accepts)))


def fingerprint_lookup(sketcher: Sketcher, fingerprints: Ragged, cutoff: Cutoff) -> probe.Lookup:
    keys = winnowing.posting_keys(fingerprints.values)
    lookup = probe.Lookup(PostingKind.PASSAGES, keys, fingerprints.bounds, cutoff.min_estimate)
    lookup.run_weight, lookup.crowd = sketcher.winnower.fingerprints_per_gap, CONTAINMENT_CROWD
    return lookup


def look_up(
    transaction: Transaction, queries: Batch, criteria: Criteria, cutoff: Cutoff, crowded: U8
) -> tuple[U64, int]:
    """Find the documents that share a band, or for containment enough fingerprints, with a query.

    Returns the hits of the first few queries, and the number of those queries.
    """
    sketcher, signatures = transaction.sketcher, queries.signatures
    if criteria.measure == "containment":
        lookup = fingerprint_lookup(sketcher, Ragged.from_blobs(queries.fingerprints), cutoff)
    else:
        keys, needed = sketcher.band_postings(signatures), cutoff.min_agreements
        bounds = np.arange(0, keys.size + 1, keys.shape[1])
        lookup = probe.Lookup(PostingKind.BANDS, keys.ravel(), bounds, needed, signatures)
    if queries.partitions and (key := transaction.settings.partition_by):
        lookup.keep_to_partitions(postings.partition_masks(key, queries.partitions))
    else:
        lookup.masks = masks_for(transaction, criteria.filter)
    lookup.crowded, lookup.oldest_first = crowded, int(criteria.earliest_first)
    hits, count = probe.find_hits(transaction, lookup)
    return sorting.unique(hits), count


def narrow(transaction: Transaction, queries: Batch, hits: U64, criteria: Criteria) -> U64:
    """Where there are many hits, have the database rule out those that it can."""
    if criteria.filter and len(hits) > 4 * FEW_HITS:
        return _without_rejected(transaction, hits, criteria.filter)
    if len(hits) > _MANY_HITS and len(queries) == 1:
        return _without_surplus_copies(transaction, hits, queries.signatures.tobytes(), criteria)
    return hits


def _without_rejected(transaction: Transaction, hits: U64, accepts: Filter) -> U64:
    """Leave out the hits that an indexed key rules out, if that is cheaper than reading them."""
    settings, allowed = transaction.settings, dict(accepts.allowed_values)
    allowed.pop(settings.partition_by or "", None)
    selected = find.by_fields(transaction, allowed, _NUMBERS_PER_ROW * len(hits))
    if selected is None:
        return hits
    return hits[np.isin((hits >> _OFFSET_BITS).view(np.int64), selected)]


def _without_surplus_copies(
    transaction: Transaction, hits: U64, query: bytes, criteria: Criteria
) -> U64:
    """If most hits of one query are copies of each other, keep only as many of those as its limit.

    Copies tie, and ties go by id, so the database can choose without handing every row over.
    `query` holds the bytes of the query's signature.
    """
    limit = criteria.limit
    if limit is None or len(hits) < 4 * limit or not criteria.ties_by_id(transaction.settings):
        return hits
    numbers = (hits >> _OFFSET_BITS).tolist()
    sample = documents.by_number(transaction, numbers[:: len(numbers) // 8]).signatures
    for signature, count in Counter(sample).most_common(1):
        if 2 * count > len(sample):
            listed = transaction.database.encode_list(numbers)
            kept = documents.first_copies(transaction, listed, signature, limit)
            if signature != query or len(kept) < limit:  # Otherwise nothing can score as much.
                kept += documents.other_than_copies(transaction, listed, signature)
            return np.sort(np.array(kept, np.uint64)) << _OFFSET_BITS
    return hits


def _read(
    transaction: Transaction, hits: U64, min_agreements: I64
) -> Iterator[tuple[DocumentRows, U64]]:
    """Read the documents that sorted hits point to, a few megabytes at a time, with their hits."""
    sizer = PageSizer(documents.rows_at_once(transaction.settings.num_hashes))
    while len(hits):
        page = hits
        if len(hits) > FEW_HITS:  # A page ends with all the hits on its last document.
            page = hits[: hits.searchsorted(hits[: sizer.rows][-1] | lsh.OFFSET_MASK, "right")]
        hits = hits[len(page) :]
        if len(page) > FEW_HITS:
            page = page[min_agreements[page & lsh.OFFSET_MASK] < NO_MORE]
        numbers = list(dict.fromkeys((page >> _OFFSET_BITS).tolist()))
        rows = documents.by_number(transaction, numbers)
        yield rows, page
        sizer.update(len(rows.numbers) or sizer.rows, rows.metadata_size)


def selected_numbers(transaction: Transaction, accepts: Filter | None) -> I64 | None:
    """Return numbers that include all that the filter accepts, or None if it has no indexed key."""
    return find.by_fields(transaction, accepts.allowed_values if accepts else {})


# Scoring and ranking


class ScoredDocument(msgspec.Struct, gc=False):
    """A document that matched a query, with its metadata still encoded.

    Unlike a named tuple, a struct can be hidden from the garbage collector, which would otherwise
    take a tenth of the time of a batch of queries.
    """

    similarity: float
    id: Id
    number: int
    digest: int
    metadata: str

    def as_match(self, query_digest: int) -> Match[Id]:
        return as_matches([self], query_digest)[0]


def as_matches(found: Iterable[ScoredDocument], query_digest: int) -> list[Match[Id]]:
    matches = []
    for each in found:
        fields = {} if each.metadata == metadata.EMPTY else metadata.decode(each.metadata)
        identical = each.digest == query_digest
        matches.append(_new_tuple(Match, (each.id, each.similarity, fields, identical)))
    return matches


def sort_best_first(matches: list[ScoredDocument]) -> None:
    """Put the most similar first, and equally similar ones in order of id."""
    matches.sort(key=_ID)
    matches.sort(key=_SIMILARITY, reverse=True)


def sort_earliest_first(matches: list[ScoredDocument]) -> None:
    """Put the matches in the order they were added."""
    matches.sort(key=_NUMBER)


def agreeing_pairs(hits: U64, numbers: I64, stored: U32, queries: U32, min_agreements: I64) -> I64:
    """Compare the two signatures of each hit, and keep the hits where enough positions agree.

    `numbers` and `stored` are the documents' numbers and signatures. Each row of the result holds
    a query, the document's row in `numbers`, and their number of agreements.
    """
    pairs = np.empty((len(hits), 3), np.int64)
    return pairs[: kernels.score_hits(hits, numbers, stored, queries, min_agreements, pairs)]


def score(
    transaction: Transaction,
    queries: Batch,
    rows: DocumentRows,
    hits: U64,
    cutoff: Cutoff,
    min_agreements: I64,
) -> Scores:
    """Return the Jaccard similarity of each hit that reaches the threshold."""
    numbers, stored = np.array(rows.numbers, np.int64), transaction.signatures(rows)
    pairs = agreeing_pairs(hits, numbers, stored, queries.signatures, min_agreements)
    scored = list(dict.fromkeys(pairs[:, 1].tolist()))
    verified(transaction, rows.take(scored) if len(scored) < len(numbers) else rows)
    if cutoff.exact:
        return _score_exactly(transaction, queries, rows, pairs, cutoff.threshold)
    shares = pairs[:, 2] / stored.shape[1]  # This is the score of `estimate_jaccard`.
    return zip(*pairs[:, :2].T.tolist(), shares.tolist(), strict=True)


def _score_exactly(
    transaction: Transaction, queries: Batch, rows: DocumentRows, pairs: I64, threshold: float
) -> Iterator[tuple[int, int, float]]:
    """Score each pair on its texts, which are read a page at a time."""
    if not queries.prepared:
        queries.prepared[0] = transaction.sketcher.shingle_sets(queries.texts)
    shingles: Ragged = queries.prepared[0]
    needed_rows, first_pairs = np.unique(pairs[:, 1], return_index=True)
    first_pairs = np.append(first_pairs, len(pairs))
    for page, texts in transaction.text_pages([rows.numbers[row] for row in needed_rows]):
        stored = transaction.sketcher.shingle_sets(texts)
        page_pairs = pairs[first_pairs[page.start] : first_pairs[page.stop]]
        rows_in_page = needed_rows[page].searchsorted(page_pairs[:, 1])
        to_compare = np.stack([page_pairs[:, 0], rows_in_page], axis=1)
        similarities = np.empty(len(to_compare), np.float64)
        kernels.score_exactly(*shingles, *stored, to_compare, similarities)
        for (query, row, _), score in zip(page_pairs.tolist(), similarities.tolist(), strict=True):
            if score >= threshold:
                yield query, row, score


class Ranking:
    """Collects the matches of several queries, keeping no more of them than the limit needs."""

    def __init__(
        self, transaction: Transaction, queries: Batch, criteria: Criteria, cutoff: Cutoff
    ) -> None:
        self._transaction, self._settings = transaction, transaction.settings
        self._queries, self._criteria, self._cutoff = queries, criteria, cutoff
        self.min_agreements = np.empty(len(queries), np.int64)
        """What a candidate of each query needs. It rises once the query has reached its limit."""
        self.min_agreements[:] = cutoff.min_agreements
        self._matches: list[Any] = [()] * len(queries)
        self._unsorted: set[int] = set()
        self._size = self._size_after_cut = 0

    def keep_first(self, count: int) -> None:
        """Give up on all but the first queries."""
        if count < len(self._matches):
            del self._matches[count:]
            self.min_agreements[count:] = NO_MORE
            self._unsorted = {query for query in self._unsorted if query < count}
            self._size = sum(map(len, self._matches))

    def of(
        self, parts: Iterable[U64], score: Callable[..., Scores]
    ) -> list[Sequence[ScoredDocument]]:
        """Read and score the candidates in some arrays of hits, and return each query's matches."""
        transaction, needed = self._transaction, self.min_agreements
        for hits in parts:
            for rows, page in _read(transaction, hits, needed):
                self._add(rows, score(transaction, self._queries, rows, page, self._cutoff, needed))
        self._sort_and_cut()
        return self._matches

    def _add(self, rows: DocumentRows, scores: Scores) -> None:
        """Take in the scores for a page of documents."""
        numbers, ids, digests, _, _, fields, _ = rows
        matches, size, unsorted = self._matches, self._size, self._unsorted
        if self._criteria.filter or self._queries.partitions:
            scores = self._accepted(scores, fields)
        for query, row, similarity in scores:
            found = ScoredDocument(similarity, ids[row], numbers[row], digests[row], fields[row])
            if matches[query]:
                matches[query].append(found)
            else:
                matches[query] = [found]
            unsorted.add(query)
            size += 1
        self._size = size
        if self._criteria.limit is not None and size > self._size_after_cut:
            self._sort_and_cut()
            self._size_after_cut = self._size + self._size // 4
        if self._size > probe.MAX_HITS:
            self.keep_first((len(matches) + 1) // 2)

    def _accepted(self, scores: Scores, fields: Sequence[str]) -> Scores:
        accepts, partitions = self._criteria.filter, self._queries.partitions
        key, verdicts = self._settings.partition_by or "", dict[int, bool]()
        for query, row, similarity in scores:
            if partitions and metadata.partition_of(key, fields[row]) != partitions[query]:
                continue
            if row not in verdicts:
                verdicts[row] = accepts is None or accepts(fields[row])
            if verdicts[row]:
                yield query, row, similarity

    def _sort_and_cut(self) -> None:
        criteria, limit = self._criteria, self._criteria.limit
        for query in self._unsorted:
            matches = self._matches[query]
            if len(matches) > 1:
                (sort_earliest_first if criteria.earliest_first else sort_best_first)(matches)
            if limit is None or len(matches) < limit:
                continue
            self._size -= len(matches) - limit
            del matches[limit:]
            if not criteria.earliest_first and matches and not criteria.needs_texts:
                worst = round(matches[-1].similarity * self._settings.num_hashes)
                self.min_agreements[query] = max(worst, self.min_agreements[query])
            elif criteria.earliest_first and self._cutoff.bands_suffice:
                # Unlike a scan, a lookup gives the documents in the order they were added.
                self.min_agreements[query] = NO_MORE
        self._unsorted.clear()
