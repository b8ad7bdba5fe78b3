"""The first step of a query: finding the stored documents that are worth scoring."""

from collections.abc import Iterator

import msgspec
import numpy as np

from neardex.jit import I64, U8, U32, U64
from neardex.search import kernels
from neardex.search.criteria import Cutoff
from neardex.search.filters import Filter
from neardex.search.selection import find_allowed_hits, selected_numbers
from neardex.sketch import lsh
from neardex.store import paging, signatures
from neardex.store.rows import DocumentRows
from neardex.store.segments import PostingKind
from neardex.store.transaction import Transaction

_OFFSET_BITS = np.uint64(lsh.OFFSET_BITS)
_SCANNED_PAIRS_AT_ONCE = 2**19


class Candidates(msgspec.Struct):
    """Some stored documents, and which queries to compare each of them with."""

    documents: DocumentRows
    hits: U64
    """Sorted pairs of a document's number and a query, packed as `store/probe.py` describes."""


def find_candidates(
    transaction: Transaction,
    query_signatures: U32,
    cutoff: Cutoff,
    min_agreements: I64,
    accepts: Filter | None,
    crowded: U8,
) -> Iterator[Candidates]:
    """Yield the candidates for some signatures, a few megabytes at a time.

    They are the documents that share a band with a query. If the threshold is too low for the
    index's bands to find 99% of the matches, every stored signature is scanned instead. Some of the
    documents that the filter `accepts` rejects may be left out. For `crowded`, see `find_hits`.
    """
    sketcher = transaction.sketcher
    if not sketcher.banding.covers(cutoff.threshold):
        return _scan(
            transaction, query_signatures, min_agreements, selected_numbers(transaction, accepts)
        )
    query_postings = lsh.sort_postings(sketcher.band_postings(query_signatures))
    hits = find_allowed_hits(
        transaction,
        PostingKind.BANDS,
        query_postings,
        len(query_signatures),
        accepts,
        crowded=crowded,
    )
    return fetch_candidates(transaction, hits)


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


def _scan(
    transaction: Transaction, query_signatures: U32, min_agreements: I64, only: I64 | None
) -> Iterator[Candidates]:
    """Compare every stored signature with every query, and fetch only those that agree enough."""
    is_blank = transaction.sketcher.is_blank
    query_rows = np.flatnonzero(~is_blank(query_signatures))
    if not len(query_rows):
        return
    step = 16  # It starts small, so that a limit can raise `min_agreements` before much is fetched.
    max_step = max(_SCANNED_PAIRS_AT_ONCE // len(query_rows), step)
    for page_numbers, stored in signatures.scan(transaction, query_signatures.shape[1], only):
        numbers = np.array(page_numbers, np.int64)
        remaining = numbers[~is_blank(stored)]
        while len(remaining):
            every_pair = _as_hits(remaining[:step, None], query_rows).ravel()
            agreeing = agreeing_pairs(every_pair, numbers, stored, query_signatures, min_agreements)
            agreeing_queries, agreeing_rows, _ = agreeing.T
            yield from fetch_candidates(
                transaction, _as_hits(numbers[agreeing_rows], agreeing_queries)
            )
            remaining, step = remaining[step:], min(2 * step, max_step)


def _as_hits(numbers: I64, query_rows: I64) -> U64:
    return np.asarray(numbers << lsh.OFFSET_BITS | query_rows).view(np.uint64)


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
