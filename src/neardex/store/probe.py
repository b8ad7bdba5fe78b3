"""Looking keys up in the postings.

The result is a list of *hits*. A hit is a 64-bit integer that says which document shares a key
with which query: the document's number is in its high 40 bits, and the query's in its low 24.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from neardex.jit import I64, U8, U64, kernel
from neardex.sketch import sorting
from neardex.store import segments
from neardex.store.postings import pending_runs
from neardex.store.segments import KEY_COUNT, PostingKind
from neardex.store.transaction import Transaction

u64: Any = np.uint64
# These repeat the values in `lsh`, since numba's cache would not notice a change in another file.
OFFSET_BITS, OFFSET_MASK = u64(24), u64(2**24 - 1)
MAX_HITS = 2**22
NO_QUOTAS = np.empty(0, np.int64)
NO_SAMPLING = np.empty(0, np.uint8)
_CROWD, _SAMPLE = 1000, 4
_KEYS_PER_GUESS, _NEARBY = 32, 4


class TooManyHitsError(Exception):
    """The queries would need too much memory together. Ask again with fewer at a time."""


def find_hits(
    transaction: Transaction,
    kind: PostingKind,
    query_postings: U64,
    query_count: int,
    quotas: I64 = NO_QUOTAS,
    crowded: U8 = NO_SAMPLING,
) -> U64:
    """Find the documents that have any of some keys.

    Args:
        transaction: The transaction to read in.
        kind: Which postings to look in.
        query_postings: The keys, as sorted postings whose offsets are queries and not documents.
        query_count: The number of queries.
        quotas: If given, the most hits that each query may have. They are counted down in place,
            and one that ends below zero means that its query had more.
        crowded: If given, a flag for each query, which is set once one of its keys turns out to
            have a thousand documents. From then on, it gets only a few hits for each key in a run.

    Returns:
        The hits, sorted and without repeats. They may name documents that have been removed.
    """
    hits, count = np.empty(2 * len(query_postings) + (2**14 if len(quotas) else 64), np.uint64), 0
    last_hit = np.zeros(query_count, np.uint64)
    for postings, first, wanted in _runs_to_search(transaction, kind, query_postings):
        while True:
            quotas_before = quotas.copy() if len(quotas) else quotas
            new_count = _search_run(postings, first, wanted, last_hit, quotas, crowded, hits, count)
            if new_count <= len(hits):
                break
            if new_count > MAX_HITS and query_count > 1 and not len(quotas):
                raise TooManyHitsError
            # They did not fit, so search this run again with a larger array.
            hits = np.concatenate((hits[:count], np.empty(2 * new_count - count, np.uint64)))
            quotas[:], last_hit[:] = quotas_before, 0
        count = new_count
    return sorting.unique(hits[:count])


def _runs_to_search(
    transaction: Transaction, kind: PostingKind, query_postings: U64
) -> Iterator[tuple[U64, int, U64]]:
    """Yield sorted postings, the number that their offsets count from, and the keys to find there.

    The postings come from memory where they are cached, and otherwise from just the blocks needed.
    """
    cache, segment_list = transaction.cache.segments, transaction.segment_list(kind)
    combined, separate = cache.runs_for_lookup(segment_list, len(query_postings))
    if combined:
        yield combined.postings, combined.first, query_postings
    for segment in separate:
        has_all_keys = segment.low == 0 and segment.high == KEY_COUNT
        wanted = (
            query_postings
            if has_all_keys
            else segments.in_key_range(query_postings, segment.low, segment.high)
        )
        postings = cache.get(segment)
        if postings is None:
            postings = cache.load_if_worthwhile(transaction, segment, len(wanted))
        if postings is not None:
            yield postings, segment.first, wanted
            continue
        block_of_key = segment.block_numbers_for_keys(wanted)
        all_blocks = sorting.unique(block_of_key.copy())
        for start in range(0, len(all_blocks), segments.BLOCKS_PER_READ):
            blocks = all_blocks[start : start + segments.BLOCKS_PER_READ]
            low = block_of_key.searchsorted(blocks[0])
            high = block_of_key.searchsorted(blocks[-1], "right")
            postings = segments.read_blocks(transaction, blocks.tolist())
            cache.count_oversized_blocks(segment, len(blocks), len(postings))
            yield postings, segment.first, wanted[low:high]
    state = transaction.state
    if state.first_pending < state.next_number:
        for postings in pending_runs(transaction, kind):
            yield postings, state.first_pending, query_postings


@kernel("uint64[]", "int64", "uint64[]", "uint64[]!", "int64[]!", "uint8[]!", "uint64[]!", "int64")
def _search_run(
    postings: U64,
    first: int,
    query_postings: U64,
    last_hit: U64,
    quotas: I64,
    crowded: U8,
    hits: U64,
    count: int,
) -> int:
    """Append the hits in one sorted run to `hits[count:]`.

    Returns the new count, even if that is more than fits. `last_hit` holds, for each query, the
    number of the document that it hit last, plus one.
    """
    size = len(postings)
    if size == 0:
        return count
    # Postings per unit of key. It is capped so that no jump below overflows an integer.
    density = min(size / (np.float64(postings[size - 1] - postings[0]) + 1.0), 0.25)
    guesses = np.empty(_KEYS_PER_GUESS, np.int64)
    low = 0
    for i in range(u64(len(query_postings))):
        # 1. Guess where each key is. Keys are spread evenly, so three rounds of interpolation land
        # within a few positions. Guessing for many keys together lets their cache misses overlap.
        if i % u64(_KEYS_PER_GUESS) == 0:
            ahead = min(u64(_KEYS_PER_GUESS), u64(len(query_postings)) - i)
            guesses[:] = min(low, size - 1)
            for _ in range(3):
                for j in range(ahead):
                    at = guesses[j]
                    jump = (
                        np.float64(query_postings[i + j]) - np.float64(postings[u64(at)])
                    ) * density
                    guesses[j] = min(max(at + np.int64(jump), 0), size - 1)
        key, query = query_postings[i] & ~OFFSET_MASK, query_postings[i] & OFFSET_MASK
        at = guesses[i % u64(_KEYS_PER_GUESS)]

        # 2. Count the smaller postings nearby, which settles most keys without a branch.
        if _NEARBY <= at < size - _NEARBY:
            start = u64(at - _NEARBY)
            at -= _NEARBY
            for j in range(2 * _NEARBY):
                at += postings[start + u64(j)] < key

        # 3. Search outwards and then by halves, which is right however the keys are spread.
        low, high, stride = at, at, 1
        while low > 0 and postings[low - 1] >= key:
            low, high, stride = max(low - stride, 0), low - 1, stride * 2
        while high < size and postings[high] < key:
            low, high, stride = high + 1, min(high + stride, size), stride * 2
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if postings[middle] < key else (low, middle)

        # 4. Record a hit for each posting with this key.
        stop = size
        if len(crowded):
            if low + _CROWD < size and postings[low + _CROWD] & ~OFFSET_MASK == key:
                crowded[query] = 1
            stop = min(low + _SAMPLE, size) if crowded[query] else size
        while low < stop and postings[low] & ~OFFSET_MASK == key:
            if len(quotas):
                quotas[query] -= 1
                if quotas[query] < 0:
                    break
            number = (postings[low] & OFFSET_MASK) + u64(first)
            if last_hit[query] != number + u64(1):  # A near-copy is hit again in most of its bands.
                last_hit[query] = number + u64(1)
                if count < len(hits):
                    hits[count] = (number << OFFSET_BITS) | query
                count += 1
            low += 1
    return count
