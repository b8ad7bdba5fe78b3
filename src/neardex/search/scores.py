"""The middle steps of a query: scoring the candidates, and filtering them by their metadata.

These steps pass along an array of *pairs*. Each of its rows holds a query, the row of a candidate
document, and the number of positions at which their signatures agree.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from neardex.jit import I64, U32
from neardex.search import kernels
from neardex.search.candidates import Candidates, agreeing_pairs
from neardex.search.filters import Filter
from neardex.store.documents import verified
from neardex.store.rows import DocumentRows
from neardex.store.transaction import Transaction
from neardex.text.ragged import Ragged

_QUERY, _ROW = 0, 1
_PAIRS_PER_READ = 32  # Comparing this many pairs costs about as much as reading one document.

Scores = Iterable[tuple[int, int, float]]
"""Triples of a query, the row of a candidate document, and their similarity."""


def count_agreements(
    transaction: Transaction, candidates: Candidates, query_signatures: U32, min_agreements: I64
) -> I64:
    """Return the pairs whose signatures agree at enough positions, in the order of their rows.

    The documents in those pairs are verified, so later steps can trust their ids and metadata.
    """
    documents, hits = candidates.documents, candidates.hits
    numbers, stored = np.array(documents.numbers, np.int64), transaction.signatures(documents)
    pairs = agreeing_pairs(hits, numbers, stored, query_signatures, min_agreements)
    if len(pairs) < len(hits):
        transaction.cache.short_signatures.count_wasted_reads(
            min(len(hits) - len(pairs), len(numbers)) + (len(hits) - len(pairs)) // _PAIRS_PER_READ
        )
    # Picking out the rows is worthwhile only if that is sure to leave some out.
    among = None if len(pairs) >= len(numbers) else set(pairs[:, _ROW].tolist())
    verified(transaction, documents, among)
    return pairs


def filter_by_metadata(pairs: I64, documents: DocumentRows, accepts: Filter) -> I64:
    rejected = [row for row in set(pairs[:, _ROW].tolist()) if not accepts(documents.metadata[row])]
    return pairs[~np.isin(pairs[:, _ROW], rejected)] if rejected else pairs


def exact(
    transaction: Transaction,
    pairs: I64,
    documents: DocumentRows,
    query_shingles: Ragged,
    threshold: float,
) -> Iterator[tuple[int, int, float]]:
    """Score each pair by the true Jaccard similarity, and keep those that reach the threshold.

    The documents' texts are read a page at a time.
    """
    needed_rows, first_pairs = np.unique(pairs[:, _ROW], return_index=True)
    first_pairs = np.append(first_pairs, len(pairs))
    for page, texts in transaction.text_pages([documents.numbers[row] for row in needed_rows]):
        stored = transaction.sketcher.shingle_sets(texts)
        page_pairs = pairs[first_pairs[page.start] : first_pairs[page.stop]]
        rows_in_page = needed_rows[page].searchsorted(page_pairs[:, _ROW])
        to_compare = np.stack([page_pairs[:, _QUERY], rows_in_page], axis=1)
        similarities = np.empty(len(to_compare), np.float64)
        kernels.score_exactly(*query_shingles, *stored, to_compare, similarities)
        for (query, row, _), score in zip(page_pairs.tolist(), similarities.tolist(), strict=True):
            if score >= threshold:
                yield query, row, score
