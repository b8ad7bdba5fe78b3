"""Looking keys up in the postings.

The result is a list of *hits*. A hit is a 64-bit integer that says which document shares a key
with which query: the document's number is in its high 40 bits, and the query's in its low 24.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from neardex.jit import I64, U8, U32, U64, kernel
from neardex.sketch import lsh, sorting
from neardex.sketch.short import count_short_agreements
from neardex.store import blobs, segments
from neardex.store.key_filter import blocks_to_read
from neardex.store.postings import pending_runs
from neardex.store.segments import BLOCK_POSTINGS, BLOCKS_PER_READ, PostingKind, Run, Segment
from neardex.store.transaction import Transaction

u64: Any = np.uint64
# These repeat the values in `lsh`, since numba's cache would not notice a change in another file.
OFFSET_BITS, OFFSET_MASK, NO_POSTING = u64(24), u64(2**24 - 1), u64(2**64 - 1)
MAX_HITS = 2**22
NO_QUOTAS = np.empty(0, np.int64)
_NO_HITS = np.empty(0, np.uint64)
_NONE_SEEN = np.empty(0, np.uint32)
NO_FLAGS = np.empty(0, np.uint8)
_CROWD, _SAMPLE = 1000, 4
_KEYS_PER_GUESS, _NEARBY = 32, 4
_FEW_KEYS = 64


class TooManyHitsError(Exception):
    """The queries would need too much memory together. Ask again with fewer at a time."""


class Screen(NamedTuple):
    """Short signatures by which to rule out documents. Those that have none here always pass."""

    stored: U8
    first: int
    """The number of the document in the first row of `stored`."""
    queries: U8
    min_agreements: int


NO_SCREEN = Screen(np.empty((0, 0), np.uint8), 0, np.empty((0, 0), np.uint8), 0)


class Prober:
    """Looks keys up in one kind of postings. It can be used again while the index is unchanged.

    Args:
        transaction: The transaction to read in.
        kind: Which postings to look in.
        query_count: The number of queries in each lookup.
        key_count: About how many keys each lookup has.
        lookups: About how many lookups there will be.
    """

    def __init__(
        self,
        transaction: Transaction,
        kind: PostingKind,
        query_count: int,
        key_count: int,
        lookups: int = 1,
    ) -> None:
        self._transaction, self._query_count, state = transaction, query_count, transaction.state
        segment_list = transaction.segment_list(kind)
        self._runs, self._on_disk, _ = transaction.cache.segments.locate(
            segment_list, key_count * lookups
        )
        if state.first_pending < state.next_number:
            self._runs = self._runs + [
                (run, state.first_pending) for run in pending_runs(transaction, kind)
            ]
        self._hits = np.empty(2 * key_count + 1024, np.uint64)
        self._scratch = np.empty(_KEYS_PER_GUESS + query_count, np.int64)

    def find_hits(
        self,
        query_postings: U64,
        quotas: I64 = NO_QUOTAS,
        crowded: U8 = NO_FLAGS,
        screen: Screen = NO_SCREEN,
    ) -> U64:
        """Find the documents that have any of some keys.

        Args:
            query_postings: The keys, as postings whose offsets are queries and not documents. They
                may be in any order, which may be changed.
            quotas: If given, the most hits that each query may have. They are counted down in
                place, and one that ends below zero means that its query had more.
            crowded: If given, a flag for each query, which is set once one of its keys turns out to
                have a thousand documents. From then on, it gets only a few hits for each key.
            screen: What else a document must pass to be a hit.

        Returns:
            The hits, sorted and without repeats. They may name documents that have been removed,
            and the next lookup may overwrite them.
        """
        runs: Iterable[Run] = self._runs
        if self._on_disk or len(query_postings) > _FEW_KEYS:
            query_postings = lsh.sort_postings(query_postings)
            runs = itertools.chain(
                _read_runs(self._transaction, self._on_disk, query_postings), runs
            )
        hits, scratch, seen, count = self._hits, self._scratch, _NONE_SEEN, 0
        stored, stored_first, queries, min_agreements = screen
        for postings, first in runs:
            while True:
                quotas_before = quotas if quotas is NO_QUOTAS else quotas.copy()
                new_count = _search_run(
                    postings, first, query_postings, quotas, crowded,
                    stored, stored_first, queries, min_agreements, scratch, seen, hits, count,
                )  # fmt: skip
                if new_count <= len(hits):
                    break
                # They did not fit, so search this run again with a larger array.
                next_number = self._transaction.state.next_number
                if len(seen):
                    if new_count > MAX_HITS and self._query_count > 1:
                        raise TooManyHitsError
                    seen[:] = 0
                elif quotas is NO_QUOTAS and new_count > min(next_number // 16, MAX_HITS):
                    # Most are repeats, which can be skipped if the queries come one after another.
                    order = (query_postings & OFFSET_MASK).argsort(kind="stable")
                    query_postings, seen = query_postings[order], np.zeros(next_number, np.uint32)
                    new_count = min(new_count, max(MAX_HITS // 2, count))
                hits = np.concatenate((hits[:count], np.empty(2 * new_count - count, np.uint64)))
                quotas[:], scratch[:] = quotas_before, 0
            count = new_count
        if count < 2:
            return hits[:1] if count else _NO_HITS
        return sorting.unique(hits[:count])


def _read_runs(
    transaction: Transaction, on_disk: list[Segment], query_postings: U64
) -> Iterator[Run]:
    """Read the blocks that may hold some sorted keys. For a few keys, that takes one statement."""
    cache = transaction.cache.segments
    waiting: list[tuple[Segment, list[int]]] = []
    for segment in on_disk:
        key_filter = cache.key_filter(segment)
        blocks = blocks_to_read(segment, key_filter, query_postings)
        if key_filter is None and cache.count_reads(transaction, segment, len(blocks)):
            if (postings := cache.get(segment)) is not None:
                yield postings, segment.first
                continue
            blocks = blocks_to_read(segment, cache.key_filter(segment), query_postings)
        if len(blocks) <= _FEW_KEYS and len(query_postings) <= BLOCKS_PER_READ:
            waiting.append((segment, blocks))
            continue
        for start in range(0, len(blocks), BLOCKS_PER_READ):
            postings = segments.read_blocks(transaction, blocks[start : start + BLOCKS_PER_READ])
            yield segments.in_key_range(postings, segment.low, segment.high), segment.first

    numbers = sorted([number for _, blocks in waiting for number in blocks])
    data = dict(zip(numbers, blobs.read(transaction, "blocks", numbers), strict=True))
    for segment, blocks in waiting:
        if blocks:
            postings = np.frombuffer(b"".join(map(data.__getitem__, blocks)), np.uint64)
            if len(postings) > 4 * BLOCK_POSTINGS * len(blocks) and not cache.key_filter(segment):
                # A block that holds a very common key costs as much as many ordinary ones.
                cache.count_reads(transaction, segment, len(postings) // BLOCK_POSTINGS)
            yield segments.in_key_range(postings, segment.low, segment.high), segment.first


@kernel(
    "uint64[]", "int64", "uint64[]", "int64[]!", "uint8[]!",
    "uint8[][]", "int64", "uint8[][]", "int64",
    "int64[]!", "uint32[]!", "uint64[]!", "int64",
    allocates=False,
)  # fmt: skip
def _search_run(
    postings: U64, first: int, query_postings: U64, quotas: I64, crowded: U8,
    short_stored: U8, short_first: int, short_queries: U8, min_agreements: int,
    scratch: I64, seen: U32, hits: U64, count: int,
) -> int:  # fmt: skip
    """Append the hits in one sorted run to `hits[count:]`.

    The second line of arguments is a `Screen`. `scratch` is working space that is kept from one run
    to the next. So is `seen`, which unless it is empty remembers the query that last met each
    document. Returns the new count, even if that is more than fits.
    """
    size = len(postings)
    if size == 0:
        return count
    # Postings per unit of key. It is capped so that no jump below overflows an integer.
    density = min(size / (np.float64(postings[size - 1] - postings[0]) + 1.0), 0.25)
    guesses, last_hit = scratch[:_KEYS_PER_GUESS], scratch[_KEYS_PER_GUESS:]
    if count == 0:
        for k in range(len(last_hit)):
            last_hit[k] = 0
    low = 0
    for i in range(u64(len(query_postings))):
        # 1. Guess where each key is. Keys are spread evenly, so three rounds of interpolation land
        # within a few positions. Guessing for many keys together lets their cache misses overlap.
        if i % u64(_KEYS_PER_GUESS) == 0:
            ahead = min(u64(_KEYS_PER_GUESS), u64(len(query_postings)) - i)
            for j in range(ahead):
                guesses[j] = min(low, size - 1)
            for _ in range(3):
                for j in range(ahead):
                    at = guesses[j]
                    jump = (
                        np.float64(query_postings[i + j]) - np.float64(postings[u64(at)])
                    ) * density
                    guesses[j] = min(max(at + np.int64(jump), 0), size - 1)
        if query_postings[i] == NO_POSTING:
            continue
        key, query = query_postings[i] & ~OFFSET_MASK, query_postings[i] & OFFSET_MASK
        if key > postings[size - 1] or key | OFFSET_MASK < postings[0]:
            continue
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
            number = np.int64(postings[low] & OFFSET_MASK) + first
            low += 1
            if last_hit[query] == number + 1:  # A near-copy is hit again in most of its bands.
                continue
            last_hit[query] = number + 1
            if number < len(seen):
                if seen[number] == query + u64(1):
                    continue
                seen[number] = query + u64(1)
            row = u64(number - short_first)
            if (
                row >= u64(len(short_stored))
                or count_short_agreements(short_stored, row, short_queries, query) >= min_agreements
            ):
                if count < len(hits):
                    hits[count] = (u64(number) << OFFSET_BITS) | query
                count += 1
    return count
