"""Looking keys up in the postings."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from neardex.jit import I64, U64, kernel
from neardex.sketch import sorting
from neardex.store import segments
from neardex.store.segments import KEYS, Kind
from neardex.store.snapshot import Snapshot

u: Any = np.uint64
# The same as in `lsh`. A kernel's cache would not notice a change in another module.
OFFSET_BITS, OFFSET_MASK = u(24), u(2**24 - 1)
MOST_HITS = 2**22
_AHEAD, _NEAR = 32, 4
NO_LIMIT = np.empty(0, np.int64)


class TooManyHitsError(Exception):
    """Ask again with fewer queries at a time."""


def probe(snapshot: Snapshot, kind: Kind, keys: U64, queries: int, left: I64 = NO_LIMIT) -> U64:
    """Hits for sorted `keys`, which are postings whose offsets number the `queries`.

    A hit is a document's number over a query's. They come sorted, once each, and may name removed
    documents. With `left`, each query takes at most that many; it goes negative if there were more.
    """
    hits, count = np.empty(2 * len(keys) + (2**14 if len(left) else 64), np.uint64), 0
    latest = np.zeros(queries, np.uint64)
    for postings, first, wanted in _runs(snapshot, kind, keys):
        while True:
            before = left.copy() if len(left) else left
            total = _probe(postings, first, wanted, latest, left, hits, count)
            if total <= len(hits):
                break
            if total > MOST_HITS and queries > 1 and not len(left):
                raise TooManyHitsError
            hits = np.concatenate((hits[:count], np.empty(2 * total - count, np.uint64)))
            left[:], latest[:] = before, 0
        count = total
    return sorting.distinct(hits[:count])


def _runs(snapshot: Snapshot, kind: Kind, keys: U64) -> Iterator[tuple[U64, int, U64]]:
    """Sorted postings that hold all there is of some keys, their first number, and those keys."""
    cache, layout = snapshot.cache, snapshot.layout(kind)
    joined, apart = layout.split
    if len(apart) + bool(joined) > 1:
        cache.join_if_worthwhile(layout, len(keys) * len(apart))
        joined, apart = layout.split
    if joined:
        yield joined.postings, joined.first, keys
    for segment in apart:
        whole = segment.low == 0 and segment.high == KEYS
        wanted = keys if whole else segments.within(keys, segment.low, segment.high)
        postings = cache.postings(segment)
        if postings is None:
            postings = cache.load_if_worthwhile(snapshot, segment, len(wanted))
        if postings is not None:
            yield postings, segment.first, wanted
            continue
        homes = segment.blocks_holding(wanted)
        blocks = sorting.distinct(homes.copy())
        for start in range(0, len(blocks), segments.BLOCKS_PER_READ):
            rows = blocks[start : start + segments.BLOCKS_PER_READ]
            part = wanted[homes.searchsorted(rows[0]) : homes.searchsorted(rows[-1], "right")]
            yield segments.read_blocks(snapshot, rows.tolist()), segment.first, part
    for postings in snapshot.pending_runs(kind):
        yield postings, snapshot.state.flushed, keys


@kernel("uint64[]", "int64", "uint64[]", "uint64[]!", "int64[]!", "uint64[]!", "int64")
def _probe(postings: U64, first: int, keys: U64, latest: U64, left: I64, hits: U64, n: int) -> int:
    """Append to `hits[n:]`, and return the new length, even if it is more than fits."""
    size = len(postings)
    if size == 0:
        return n
    # Capped, so that no jump is too long for an integer.
    density = min(size / (np.float64(postings[size - 1] - postings[0]) + 1.0), 0.25)
    guesses = np.empty(_AHEAD, np.int64)
    low = 0
    for i in range(u(len(keys))):
        # Keys are spread evenly, so three guesses land within a few places of the answer, and
        # galloping from there is right however they are spread. Guessing for many keys at once
        # lets their cache misses overlap.
        if i % u(_AHEAD) == 0:
            ahead = min(u(_AHEAD), u(len(keys)) - i)
            guesses[:] = min(low, size - 1)
            for _ in range(3):
                for j in range(ahead):
                    at = guesses[j]
                    jump = (np.float64(keys[i + j]) - np.float64(postings[u(at)])) * density
                    guesses[j] = min(max(at + np.int64(jump), 0), size - 1)
        key, query, at = keys[i] & ~OFFSET_MASK, keys[i] & OFFSET_MASK, guesses[i % u(_AHEAD)]
        if _NEAR <= at < size - _NEAR:  # This settles most keys with no branch to mispredict.
            start = u(at - _NEAR)
            at -= _NEAR
            for j in range(2 * _NEAR):
                at += postings[start + u(j)] < key
        low, high, stride = at, at, 1
        while low > 0 and postings[low - 1] >= key:
            low, high, stride = max(low - stride, 0), low - 1, stride * 2
        while high < size and postings[high] < key:
            low, high, stride = high + 1, min(high + stride, size), stride * 2
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if postings[middle] < key else (low, middle)
        while low < size and postings[low] & ~OFFSET_MASK == key:
            if len(left):
                left[query] -= 1
                if left[query] < 0:
                    break
            number = (postings[low] & OFFSET_MASK) + u(first)
            if latest[query] != number + u(1):  # A near-copy is hit in most of its bands.
                latest[query] = number + u(1)
                if n < len(hits):
                    hits[n] = (number << OFFSET_BITS) | query
                n += 1
            low += 1
    return n
