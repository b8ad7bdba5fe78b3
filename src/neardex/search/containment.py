"""The containment measure: the share of the shorter of two texts that lies in shared passages.

A pair is a candidate if it shares enough fingerprints. It is then scored by an estimate from the
fingerprints or, for exact scores, on the two texts. A fingerprint stands for a run that is a little
shorter than a passage, so a very short text can seem contained in another because of one phrase. If
the texts are at hand, such a match is therefore confirmed on them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from neardex.jit import I64, U8, U32, U64
from neardex.search.candidates import Candidates, fetch_candidates
from neardex.search.criteria import Criteria, Cutoff
from neardex.search.filters import Filter
from neardex.search.memory import Neighbours
from neardex.search.rank import Ranking, ScoredDocument
from neardex.search.selection import find_passage_hits
from neardex.sketch import lsh, minhash, sorting, spans, winnowing
from neardex.sketch.overlap import estimate_coverages
from neardex.sketch.sketcher import Sketcher
from neardex.sketch.winnowing import Winnower
from neardex.store import probe
from neardex.store.documents import verified
from neardex.store.transaction import Transaction
from neardex.text.ragged import Ragged

# A text that is shared in many runs of the least length still shares about a fifth of its
# fingerprints. A candidate must share this fraction of them, times the threshold.
_MIN_SHARED_FRACTION = 0.15
# A fingerprint that is in more documents than this is a stock phrase, and is followed no further.
# The exception is a query that consists largely of such fingerprints: it has that many copies.
_COMMON = 64
_FEW_FINGERPRINTS = 32
_KEYS_AT_ONCE = 2**16
_ALL_SHARED = 2**40


def find_by_containment(
    transaction: Transaction,
    fingerprints: Sequence[bytes],
    texts: Sequence[bytes],
    criteria: Criteria,
) -> list[Sequence[ScoredDocument]]:
    """Return, for each query, the stored documents that meet `criteria`, best first."""
    cutoff, queries = criteria.cutoff(transaction.settings), Ragged.from_blobs(fingerprints)
    if len(fingerprints) > 1 and len(queries.values) > _KEYS_AT_ONCE:
        raise probe.TooManyHitsError
    ranking = Ranking(
        criteria, np.zeros(len(fingerprints), np.int64), transaction.settings.num_hashes
    )
    hits, shared_counts = _count_shared_fingerprints(
        transaction, queries, cutoff.threshold, criteria.filter
    )
    for candidates in fetch_candidates(transaction, hits):
        counts = shared_counts[hits.searchsorted(candidates.hits)]
        scores = _score(transaction, candidates, counts, queries, texts, criteria)
        ranking.add(scores, candidates.documents)
    return ranking.best_first()


def _count_shared_fingerprints(
    transaction: Transaction, queries: Ragged, threshold: float, accepts: Filter | None
) -> tuple[U64, I64]:
    """Return sorted hits, and for each how many of the query's fingerprints the document has."""
    sizes = np.diff(queries.bounds)
    keys = winnowing.posting_keys(queries.values)
    query_of_key = np.repeat(np.arange(len(sizes), dtype=np.uint64), sizes)
    found, common_counts = [np.empty(0, np.uint64)], np.zeros(len(sizes), np.int64)
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        # Each key is looked up as a query of its own, so that its hits can be counted and capped.
        part, owners = (each[start : start + _KEYS_AT_ONCE] for each in (keys, query_of_key))
        postings = lsh.sort_postings(part | np.arange(len(part), dtype=np.uint64))
        quotas = np.full(len(part), _COMMON, np.int64)
        key_hits = find_passage_hits(transaction, postings, len(part), accepts, quotas)
        found.append(key_hits & lsh.KEY_MASK | owners[key_hits & lsh.OFFSET_MASK])
        common_counts += np.bincount(owners[quotas < 0].view(np.int64), minlength=len(sizes))
    hits, counts = np.unique(np.concatenate(found), return_counts=True)

    has_many_copies = (common_counts > 0) & (common_counts >= sizes * threshold / 2)
    if not has_many_copies.any():
        return hits, counts
    postings = lsh.sort_postings((keys | query_of_key)[has_many_copies[query_of_key]])
    uncapped = find_passage_hits(transaction, postings, len(sizes), accepts)
    others = ~has_many_copies[hits & lsh.OFFSET_MASK]
    hits = np.concatenate([hits[others], uncapped])
    counts = np.concatenate([counts[others], np.full(len(uncapped), _ALL_SHARED)])
    order = hits.argsort()
    return hits[order], counts[order]


def _score(
    transaction: Transaction,
    candidates: Candidates,
    shared_counts: I64,
    queries: Ragged,
    texts: Sequence[bytes],
    criteria: Criteria,
) -> Iterator[tuple[int, int, float]]:
    """Yield a query, a candidate's row and their containment, for the pairs that match."""
    documents, cutoff = candidates.documents, criteria.cutoff(transaction.settings)
    winnower, numbers = transaction.sketcher.winnower, np.array(documents.numbers, np.int64)
    stored = Ragged.from_blobs(transaction.fingerprints(documents.numbers))
    hit_numbers = (candidates.hits >> np.uint64(lsh.OFFSET_BITS)).view(np.int64)
    exists = np.isin(hit_numbers, numbers)
    rows = numbers.searchsorted(hit_numbers[exists])
    query_rows = (candidates.hits[exists] & lsh.OFFSET_MASK).view(np.int64)
    shorter = np.minimum(np.diff(stored.bounds)[rows], np.diff(queries.bounds)[query_rows])
    promising = shared_counts[exists] >= _MIN_SHARED_FRACTION * cutoff.threshold * shorter
    verified(transaction, documents, set(rows[promising].tolist()))

    for query, row in zip(query_rows[promising].tolist(), rows[promising].tolist(), strict=True):
        score = _estimate(queries.at(query), stored.at(row), winnower)
        size = min(len(queries.at(query)), len(stored.at(row)))
        if transaction.settings.store_text and _should_compare_texts(score, size, cutoff):
            (text,) = transaction.texts([documents.numbers[row]])
            score = _exact(texts[query], text, winnower)
        is_match = score > 0 and score >= cutoff.threshold
        if is_match and (criteria.filter is None or criteria.filter(documents.metadata[row])):
            yield query, row, score


def _estimate(a: U64, b: U64, winnower: Winnower) -> float:
    """Estimate the containment of two texts from their fingerprints, given in either order."""
    if len(a) != len(b):
        shorter, longer = (a, b) if len(a) < len(b) else (b, a)
    elif a.tobytes() == b.tobytes():
        return 1.0
    else:
        shorter, longer = sorted((a, b), key=np.ndarray.tolist)
    return estimate_coverages(Ragged.single(shorter), minhash.shingle_table(longer), winnower)[0]


def _should_compare_texts(estimate: float, fewer_fingerprints: int, cutoff: Cutoff) -> bool:
    """Say whether to score a pair on its texts. One with no fingerprints matches only as a copy."""
    if not (estimate and fewer_fingerprints):
        return False
    return cutoff.exact or (estimate >= cutoff.threshold and fewer_fingerprints < _FEW_FINGERPRINTS)


def _exact(a: bytes, b: bytes, winnower: Winnower) -> float:
    if a == b:
        return 1.0
    shorter, longer = sorted(map(winnower.locate, sorted((a, b))), key=lambda x: x.total_weight)
    return spans.shared_spans(shorter, longer, winnower.run_weight)[0]


class ContainmentMatcher:
    """Compares the documents of a batch with one another, as `MemoryMatcher` does for Jaccard."""

    def __init__(
        self,
        sketcher: Sketcher,
        signatures: U32,
        fingerprints: Sequence[bytes],
        texts: Sequence[bytes],
        cutoff: Cutoff,
    ) -> None:
        self._winnower, self._cutoff, self._texts = sketcher.winnower, cutoff, texts
        self._stores_text = sketcher.settings.store_text
        self._signatures, self._is_blank = signatures, sketcher.is_blank(signatures)
        self._fingerprints = Ragged.from_blobs(fingerprints)
        self._sizes = np.diff(self._fingerprints.bounds).tolist()
        # Nearly all fingerprints appear only once in a batch, and need not be remembered.
        self._repeated = set(sorting.repeats(np.sort(self._fingerprints.values)).tolist())
        self._kept_rows: dict[int | bytes, list[int]] = {}

    def earlier_kept_neighbours(self, always_yield: U8) -> Iterator[Neighbours]:
        """See `MemoryMatcher.earlier_kept_neighbours`."""
        for row, is_flagged in enumerate(always_yield.tolist()):
            keys = self._keys(row)
            scores = self._matches(row, keys) if keys else {}
            if scores or is_flagged:
                yield row, list(scores), list(scores.values())
            else:
                self._remember(row, keys)

    def keep(self, row: int) -> None:
        self._remember(row, self._keys(row))

    def _remember(self, row: int, keys: Sequence[int | bytes]) -> None:
        for key in set(keys):
            self._kept_rows.setdefault(key, []).append(row)

    def _keys(self, row: int) -> Sequence[int | bytes]:
        """Return a row's repeated fingerprints, or its signature if it is too short to have any."""
        if self._sizes[row]:
            return list(filter(self._repeated.__contains__, self._fingerprints.at(row).tolist()))
        return [] if self._is_blank[row] else [self._signatures[row].tobytes()]

    def _matches(self, row: int, keys: Sequence[int | bytes]) -> dict[int, float]:
        size, threshold = self._sizes[row], self._cutoff.threshold
        holders = list(filter(None, map(self._kept_rows.get, keys)))
        if sum(len(rows) > _COMMON for rows in holders) < size * threshold / 2:
            holders = [rows[:_COMMON] for rows in holders]
        scores = {}
        for other, shared in Counter(chain.from_iterable(holders)).items():
            if shared >= _MIN_SHARED_FRACTION * threshold * min(size, self._sizes[other]):
                scores[other] = self._score(row, other)
        return {other: score for other, score in scores.items() if score and score >= threshold}

    def _score(self, row: int, other: int) -> float:
        score = _estimate(self._fingerprints.at(row), self._fingerprints.at(other), self._winnower)
        size = min(self._sizes[row], self._sizes[other])
        if self._stores_text and _should_compare_texts(score, size, self._cutoff):
            return _exact(self._texts[row], self._texts[other], self._winnower)
        return score
