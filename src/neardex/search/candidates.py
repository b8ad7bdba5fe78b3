"""The first step of a query: finding the stored documents that are worth scoring."""

from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np

from neardex import ids
from neardex.jit import I64, U8, U32, U64
from neardex.search import kernels
from neardex.search.criteria import Criteria, Cutoff
from neardex.search.filters import Filter
from neardex.search.selection import find_allowed_hits
from neardex.sketch import lsh
from neardex.sketch.short import shorten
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


def find_band_hits(
    transaction: Transaction, signatures: U32, cutoff: Cutoff, accepts: Filter | None, crowded: U8
) -> U64:
    """Find the documents that share a band with each of some signatures.

    Documents that are known to agree too little, or to be rejected by the filter `accepts`, are
    left out. For `crowded`, see `probe.find_hits`.
    """
    stored, screen = transaction.cache.short_signatures.get(transaction), probe.NO_SCREEN
    if stored is not NONE_LOADED:
        screen = probe.Screen(stored.rows, stored.first, shorten(signatures), cutoff.min_agreements)
    postings = transaction.sketcher.band_postings(signatures).ravel()
    return find_allowed_hits(
        transaction,
        PostingKind.BANDS,
        postings,
        len(signatures),
        accepts,
        probe.NO_QUOTAS,
        crowded,
        screen,
    )


def without_surplus_copies(
    transaction: Transaction, hits: U64, query: bytes, criteria: Criteria
) -> U64:
    """If most hits of one query are copies of each other, keep only as many of those as its limit.

    Copies tie, and ties go by id, so the database can choose without handing every row over.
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


def fetch_candidates(transaction: Transaction, hits: U64) -> Iterator[Candidates]:
    """Read the documents that sorted hits point to."""
    page_rows, sizer = paging.FIRST_PAGE_ROWS, None
    while len(hits):
        if len(hits) <= paging.FIRST_PAGE_ROWS:  # For so few, Python is faster than NumPy.
            numbers = list({hit >> lsh.OFFSET_BITS: None for hit in hits.tolist()})
            yield Candidates(transaction.read_candidates(numbers), hits)
            return
        page = hits
        if len(hits) > page_rows:  # A page ends with all the hits on its last document.
            page = hits[: hits.searchsorted(hits[page_rows - 1] | lsh.OFFSET_MASK, "right")]
        numbers = list(dict.fromkeys((page >> _OFFSET_BITS).tolist()))
        rows = transaction.read_candidates(numbers)
        yield Candidates(rows, page)
        if page is hits:
            return
        sizer = sizer or paging.PageSizer(paging.max_page_rows(transaction.settings.num_hashes))
        sizer.update(len(rows.numbers) or len(numbers), rows.metadata_size)
        page_rows, hits = sizer.rows, hits[len(page) :]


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
