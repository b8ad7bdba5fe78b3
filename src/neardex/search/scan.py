"""Finding candidates for a threshold that is too low for the bands, by looking at every document.

Documents whose short signatures are in memory are screened on those. The signatures of the others,
and of those that pass, are read from the database and compared in full.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from neardex.ingest.batch import Batch
from neardex.jit import I64, U8, U64, kernel
from neardex.search.candidates import agreeing_pairs, masks_for
from neardex.search.criteria import Criteria
from neardex.sketch import lsh, short
from neardex.sketch.short import count_finer_agreements, count_short_agreements
from neardex.store import documents, find, probe
from neardex.store.probe import ShortSignatures
from neardex.store.segments import PostingKind
from neardex.store.transaction import Item, Transaction

_PAIRS_AT_ONCE = 2**19
_FIRST_STEP = 16
_SCANS_PER_READ = 5  # Loading a screen costs a little more than one scan, so one scan loads none.


def scan_for_hits(
    transaction: Transaction, queries: Batch, criteria: Criteria, min_agreements: I64
) -> Iterator[U64]:
    """Yield sorted hits on the documents that agree enough. `min_agreements` may rise meanwhile."""
    settings, signatures, accepts = transaction.settings, queries.signatures, criteria.filter
    if not queries.partitions:
        masks_for(transaction, accepts)  # This raises if no partition is named.
    by_partition: defaultdict[Any, list[int]] = defaultdict(list)
    for row in np.flatnonzero(~transaction.sketcher.is_blank(signatures)).tolist():
        by_partition[queries.partitions[row] if queries.partitions else None].append(row)

    def compare(numbers: range | I64, rows: list[int]) -> Iterator[U64]:
        step = _FIRST_STEP  # It starts small, so that a limit takes effect before much is fetched.
        for found, stored in documents.signatures(transaction, settings.num_hashes, numbers):
            remaining = found[~(transaction.sketcher.is_blank(stored) | np.isin(found, compared))]
            while len(remaining):
                every_pair = _as_hits(remaining[:step, None], np.array(rows)).ravel()
                pairs = agreeing_pairs(every_pair, found, stored, signatures, min_agreements)
                yield _as_hits(found[pairs[:, 1]], pairs[:, 0])
                remaining, step = remaining[step:], min(2 * step, _PAIRS_AT_ONCE // len(rows) + 1)

    compared: list[int] = []
    for partition, rows in by_partition.items():
        if criteria.limit and not min_agreements[rows[0]] and criteria.ties_by_id(settings):
            # Of the documents that agree nowhere, only the first few by id can be returned.
            first = _first_by_id(transaction, criteria.limit)
            yield from compare(np.array(first, np.int64), rows)
            compared, min_agreements[:] = first, np.maximum(min_agreements, 1)
        allowed = dict(accepts.allowed_values) if accepts else {}
        if settings.partition_by and partition is not None:
            allowed[settings.partition_by] = [partition]
        if (selected := find.by_fields(transaction, allowed)) is not None:
            yield from compare(selected, rows)
            continue
        loaded, unscreened = _screens(transaction, len(rows))
        best_first = not (criteria.limit is None or criteria.earliest_first or criteria.exact)
        shortened = short.shorten(signatures), short.extra_bits(signatures)
        for row in rows if loaded else ():
            for numbers in _screen(loaded, *shortened, row, min_agreements, best_first):
                yield from compare(numbers, [row])
        for span in unscreened:
            yield from compare(span, rows)


def _first_by_id(transaction: Transaction, limit: int) -> list[int]:
    """Finding these reads every document, so the answer is kept until the next write."""
    question, derived = (transaction.state.token, limit), transaction.cache.derived
    asked, numbers = derived.get(_first_by_id, (None, []))
    if asked != question:
        blank = transaction.sketcher.blank_signature.tobytes()
        numbers = sorted(documents.first_by_id(transaction, blank, min(limit, documents.END)))
        derived[_first_by_id] = question, numbers
    return list(numbers)


def _as_hits(numbers: I64, query_rows: I64) -> U64:
    return np.asarray(numbers << lsh.OFFSET_BITS | query_rows).view(np.uint64)


def _screens(transaction: Transaction, scans: int) -> tuple[list[ShortSignatures], list[range]]:
    """Return the short signatures that are loaded, and the numbers that they do not cover."""
    loaded, unscreened = [probe.pending_screen(transaction, PostingKind.BANDS)], []
    for segment in filter(lambda each: each.is_complete, transaction.segments(PostingKind.BANDS)):
        if transaction.cache.get(Item.SCREEN, segment) is None:
            probe.load_screen_if_due(
                transaction, segment, scans * segment.documents / _SCANS_PER_READ
            )
        if screen := transaction.cache.get(Item.SCREEN, segment):
            screen.bring_up_to_date(transaction)
            loaded.append(screen)
        unscreened.append(segment.numbers[len(screen.rows) if screen else 0 :])
    return sorted(filter(None, loaded), key=lambda each: each.first), unscreened


def _screen(
    loaded: list[ShortSignatures],
    queries: U8,
    extra: U8,
    query: int,
    min_agreements: I64,
    best_first: bool,
) -> Iterator[I64]:
    """Yield the numbers of the documents that may agree enough with one query.

    With `best_first`, the most promising come first, so that a limit soon rules out the rest.
    """
    histogram = np.zeros(queries.shape[1] + 2, np.int64)
    bounds = [np.empty(len(each.rows), np.int16) for each in loaded]
    for each, its_bounds in zip(loaded, bounds, strict=True):
        _upper_bounds(
            each.rows, each.status, probe.CAN_MATCH, queries, query, its_bounds, histogram
        )
    at_least = np.cumsum(histogram[:0:-1])[::-1]  # How many documents reach each bound.
    high, done = len(at_least), 0
    while high > (needed := int(min_agreements[query])) and at_least[needed] > done:
        promising = int((at_least >= 4 * done + _FIRST_STEP).sum()) - 1
        low = max(needed, promising) if best_first else needed
        numbers, count = np.empty(at_least[low] - done + 1, np.int64), 0
        for each, its_bounds in zip(loaded, bounds, strict=True):
            count += _select(
                its_bounds, low, high, each.rows, each.extra, each.first,
                queries[query], extra[query], needed, numbers[count:],
            )  # fmt: skip
        yield numbers[:count]
        high, done = low, at_least[low]


@kernel(
    "uint8[][]", "uint8[]", "int64", "uint8[][]", "int64", "int16[]!", "int64[]!", allocates=False
)
def _upper_bounds(
    stored: U8, status: U8, usable: int, queries: U8, query: int, bounds: np.ndarray, histogram: I64
) -> None:
    """Find the most agreements that each document can have with a query, or -1 if it cannot match.

    The documents with the bound `b` are counted in `histogram[b + 1]`.
    """
    for row in range(len(stored)):
        bound = count_short_agreements(stored, row, queries, query) if status[row] == usable else -1
        bounds[row] = bound
        histogram[bound + 1] += 1


@kernel(
    "int16[]", "int64", "int64", "uint8[][]", "uint8[][]", "int64",
    "uint8[]", "uint8[]", "int64", "int64[]!", allocates=False,
)  # fmt: skip
def _select(
    bounds: np.ndarray, low: int, high: int, stored: U8, stored_extra: U8, first: int,
    query: U8, extra: U8, needed: int, numbers: I64,
) -> int:  # fmt: skip
    """List the documents with a bound in `range(low, high)` that pass a finer screen."""
    count = passed = 0
    for row in range(len(bounds)):  # To avoid a branch, every row is written, and most overwritten.
        numbers[np.uint64(count)] = row
        count += (low <= bounds[np.uint64(row)]) & (bounds[np.uint64(row)] < high)
    for i in range(count):
        row = numbers[i]
        numbers[passed] = row + first
        passed += count_finer_agreements(stored[row], stored_extra[row], query, extra) >= needed
    return passed
