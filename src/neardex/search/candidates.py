"""The first step of a query: finding the stored documents that are worth scoring."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from neardex import ids
from neardex.jit import I64, U8, U32, U64
from neardex.search import kernels
from neardex.search.criteria import Criteria, Cutoff
from neardex.search.filters import Filter
from neardex.search.selection import in_named_partitions, without_rejected
from neardex.sketch import lsh
from neardex.sketch.short import shorten_into
from neardex.store import copies, paging, probe
from neardex.store.rows import DocumentRows
from neardex.store.segments import PostingKind
from neardex.store.short_signatures import NONE_LOADED
from neardex.store.transaction import Transaction

_OFFSET_BITS = np.uint64(lsh.OFFSET_BITS)


class Candidates(msgspec.Struct):
    """Some stored documents, and which queries to compare each of them with."""

    documents: DocumentRows
    hits: U64
    """Sorted pairs of a document's number and a query, packed as `store/probe.py` describes."""


class BandLookup:
    """Finds the documents that share a band with each of some signatures.

    The caller may overwrite `signatures` and look up again. `lookups` estimates how many times it
    will do so.
    """

    def __init__(
        self, transaction: Transaction, signatures: U32, cutoff: Cutoff, lookups: int
    ) -> None:
        self._transaction, self._signatures = transaction, signatures
        sketcher = transaction.sketcher
        count, (bands, rows) = len(signatures), sketcher.banding
        self._postings = np.empty(count * bands, np.uint64)
        self._hash_bands = functools.partial(
            lsh.hash_bands,
            signatures,
            rows,
            sketcher.blank_signature,
            self._postings.reshape(count, bands),
        )
        self._screen = probe.NO_SCREEN
        if (stored := transaction.cache.short_signatures.get(transaction)) is not NONE_LOADED:
            short = np.empty(signatures.shape, np.uint8)
            self._screen = probe.Screen(stored.rows, stored.first, short, cutoff.min_agreements)
        self._prober = probe.Prober(transaction, PostingKind.BANDS, count, count * bands, lookups)

    def find_hits(self, accepts: Filter | None, crowded: U8) -> U64:
        """Return the sorted hits for the values that `signatures` holds now.

        Documents that are known to agree too little, or to be rejected by the filter `accepts`,
        are left out. For `crowded`, see `Prober.find_hits`.
        """
        self._hash_bands()
        screen, postings = self._screen, self._postings
        if screen is not probe.NO_SCREEN:
            shorten_into(self._signatures, screen.queries)
        if accepts is None:
            return self._prober.find_hits(postings, probe.NO_QUOTAS, crowded, screen)
        postings = in_named_partitions(self._transaction.settings, postings, accepts)
        hits = self._prober.find_hits(postings, probe.NO_QUOTAS, crowded, screen)
        return without_rejected(self._transaction, hits, accepts)


def without_surplus_copies(
    transaction: Transaction, hits: U64, query: bytes, criteria: Criteria
) -> U64:
    """If most hits of one query are copies of each other, keep only as many of those as its limit.

    Copies tie, and ties go by id, so the database can choose without handing every row over.
    It cannot for ids that are ints, because it would sort them as text. `query` holds the bytes of
    the query's signature.
    """
    limit = criteria.limit
    needs_each_row = criteria.filter is not None or criteria.exact or criteria.earliest_first
    if limit is None or len(hits) < 4 * limit or needs_each_row or transaction.id_type is ids.INT:
        return hits
    numbers = (hits >> _OFFSET_BITS).tolist()
    sample = transaction.read_candidates(numbers[:: len(numbers) // 8]).signatures
    for signature, count in Counter(sample).most_common(1):
        if 2 * count > len(sample):
            kept = copies.first_by_id(transaction, numbers, signature, limit)
            if signature != query or len(kept) < limit:  # Otherwise nothing can score as much.
                kept += copies.others(transaction, numbers, signature)
            return np.sort(np.array(kept, np.uint64)) << _OFFSET_BITS
    return hits


def fetch_candidates(transaction: Transaction, hits: U64) -> Iterable[Candidates]:
    """Read the documents that sorted hits point to, a few megabytes at a time."""
    if len(hits) > paging.FIRST_PAGE_ROWS:
        return _fetch_in_pages(transaction, hits)
    numbers = [hit >> lsh.OFFSET_BITS for hit in hits.tolist()]
    if len(numbers) > 1:
        numbers = list(dict.fromkeys(numbers))
    return (Candidates(transaction.read_candidates(numbers), hits),) if numbers else ()


def _fetch_in_pages(transaction: Transaction, hits: U64) -> Iterator[Candidates]:
    sizer = paging.PageSizer(paging.max_page_rows(transaction.settings.num_hashes))
    while len(hits):
        # A page ends with all the hits on its last document.
        last = hits[min(sizer.rows, len(hits)) - 1] | lsh.OFFSET_MASK
        page = hits[: hits.searchsorted(last, "right")]
        numbers = list(dict.fromkeys((page >> _OFFSET_BITS).tolist()))
        rows = transaction.read_candidates(numbers)
        yield Candidates(rows, page)
        sizer.update(len(rows.numbers) or len(numbers), rows.metadata_size)
        hits = hits[len(page) :]


def agreeing_pairs(
    hits: U64, numbers: I64, stored: U32, query_signatures: U32, min_agreements: I64
) -> I64:
    """Compare the two signatures of each hit, and keep the hits where enough positions agree.

    `numbers` and `stored` are the documents' numbers and signatures. Each row of the result holds
    a query, the document's row in `numbers`, and their number of agreements.
    """
    pairs = np.empty((len(hits), 3), np.int64)
    return pairs[
        : kernels.score_hits(hits, numbers, stored, query_signatures, min_agreements, pairs)
    ]
