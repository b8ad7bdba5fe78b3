"""Finding candidates for a threshold that is too low for the bands, by looking at every document.

Documents whose short signatures are in memory are screened on those. The signatures of the others,
and of those that pass, are read from the database and compared in full.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from neardex.jit import I64, U8, U32, U64, kernel
from neardex.search.candidates import Candidates, agreeing_pairs, fetch_candidates
from neardex.search.criteria import Criteria
from neardex.search.selection import selected_numbers
from neardex.sketch import lsh
from neardex.sketch.extra_bits import count_finer_agreements, extra_bits
from neardex.sketch.short import count_short_agreements, shorten
from neardex.store import documents, signatures
from neardex.store.short_signatures import ShortSignatures
from neardex.store.transaction import Transaction

_PAIRS_AT_ONCE = 2**19
_FIRST_STEP = 16


def scan_for_candidates(
    transaction: Transaction, query_signatures: U32, criteria: Criteria, min_agreements: I64
) -> Iterator[Candidates]:
    """Yield the documents that agree enough with a query. `min_agreements` may rise meanwhile."""
    num_hashes = query_signatures.shape[1]
    query_rows = np.flatnonzero(~transaction.sketcher.is_blank(query_signatures))
    if not len(query_rows):
        return

    def compare(pages: Iterable[tuple[Sequence[int], U32]], rows: I64) -> Iterator[Candidates]:
        for hits in _agreeing_hits(transaction, pages, query_signatures, rows, min_agreements):
            yield from fetch_candidates(transaction, hits)

    if (selected := selected_numbers(transaction, criteria.filter)) is not None:
        yield from compare(signatures.scan_listed(transaction, num_hashes, selected), query_rows)
        return
    stored = transaction.cache.short_signatures.get_for_scan(transaction, len(query_rows))
    if len(stored.rows):
        queries = shorten(query_signatures), extra_bits(query_signatures)
        best_first = not (criteria.limit is None or criteria.earliest_first or criteria.exact)
        for query in query_rows.tolist():
            for numbers in _screen(stored, *queries, query, min_agreements, best_first):
                pages = signatures.scan_listed(transaction, num_hashes, numbers)
                yield from compare(pages, np.array([query]))
    yield from compare(
        signatures.scan(transaction, num_hashes, stored.stop, documents.END), query_rows
    )


def _screen(
    stored: ShortSignatures,
    short_queries: U8,
    extra: U8,
    query: int,
    min_agreements: I64,
    best_first: bool,
) -> Iterator[I64]:
    """Yield the numbers of the documents that may agree enough with one query.

    With `best_first`, the most promising come first, so that a limit soon rules out the rest.
    """
    bounds, histogram = (
        np.empty(len(stored.rows), np.int16),
        np.zeros(stored.rows.shape[1] + 2, np.int64),
    )
    _upper_bounds(stored.rows, stored.can_match, short_queries, query, bounds, histogram)
    at_least = np.cumsum(histogram[:0:-1])[::-1]  # How many documents reach each bound.
    high, done = len(at_least), 0
    while high > min_agreements[query] and at_least[min_agreements[query]] > done:
        low = int(min_agreements[query])
        if best_first:
            low = max(low, int((at_least >= 4 * done + _FIRST_STEP).sum()) - 1)
        rows = np.empty(at_least[low] - done + 1, np.int64)
        count = _select(
            bounds,
            low,
            high,
            stored.rows,
            stored.extra,
            short_queries,
            extra,
            query,
            min_agreements[query],
            rows,
        )
        yield rows[:count] + stored.first
        high, done = low, at_least[low]


@kernel("uint8[][]", "uint8[]", "uint8[][]", "int64", "int16[]!", "int64[]!", allocates=False)
def _upper_bounds(
    stored: U8, can_match: U8, queries: U8, query: int, bounds: np.ndarray, histogram: I64
) -> None:
    """Find the most agreements that each document can have with a query, or -1 if it cannot match.

    The documents with the bound `b` are counted in `histogram[b + 1]`.
    """
    for row in range(len(stored)):
        bound = count_short_agreements(stored, row, queries, query) if can_match[row] else -1
        bounds[row] = bound
        histogram[bound + 1] += 1


@kernel(
    "int16[]", "int64", "int64", "uint8[][]", "uint8[][]", "uint8[][]", "uint8[][]",
    "int64", "int64", "int64[]!", allocates=False,
)  # fmt: skip
def _select(
    bounds: np.ndarray, low: int, high: int, stored: U8, stored_extra: U8, queries: U8, extra: U8,
    query: int, min_agreements: int, rows: I64,
) -> int:  # fmt: skip
    """List the rows with a bound in `range(low, high)` that pass a finer screen, and count them."""
    count = passed = 0
    for row in range(len(bounds)):  # To avoid a branch, every row is written, and most overwritten.
        rows[np.uint64(count)] = row
        count += (low <= bounds[np.uint64(row)]) & (bounds[np.uint64(row)] < high)
    for i in range(count):
        rows[passed] = row = rows[i]
        passed += (
            count_finer_agreements(stored[row], stored_extra[row], queries[query], extra[query])
            >= min_agreements
        )
    return passed


def _agreeing_hits(
    transaction: Transaction,
    pages: Iterable[tuple[Sequence[int], U32]],
    query_signatures: U32,
    query_rows: I64,
    min_agreements: I64,
) -> Iterator[U64]:
    """Compare every signature in `pages` with each of these queries."""
    step = _FIRST_STEP  # It starts small, so that a limit can take effect before much is fetched.
    max_step = max(_PAIRS_AT_ONCE // len(query_rows), step)
    for page_numbers, stored in pages:
        numbers = np.array(page_numbers, np.int64)
        remaining = numbers[~transaction.sketcher.is_blank(stored)]
        while len(remaining):
            every_pair = _as_hits(remaining[:step, None], query_rows).ravel()
            agreeing = agreeing_pairs(every_pair, numbers, stored, query_signatures, min_agreements)
            agreeing_queries, agreeing_rows, _ = agreeing.T
            yield _as_hits(numbers[agreeing_rows], agreeing_queries)
            remaining, step = remaining[step:], min(2 * step, max_step)


def _as_hits(numbers: I64, query_rows: I64) -> U64:
    return np.asarray(numbers << lsh.OFFSET_BITS | query_rows).view(np.uint64)
