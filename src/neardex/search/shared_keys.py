"""Finding the stored documents that share a band with another. No others can be in a pair."""

from typing import Any

import numpy as np

from neardex.jit import I64, U8, U64, kernel
from neardex.store import postings, segments
from neardex.store.cache import Item
from neardex.store.segments import KEY_COUNT, PostingKind
from neardex.store.transaction import Transaction

u64: Any = np.uint64
# These repeat the constants in `lsh`, because numba's cache would not notice a change made there.
OFFSET_BITS, OFFSET_MASK = u64(24), u64(2**24 - 1)
_POSTINGS_AT_ONCE = 2**16
_SLOTS_PER_POSTING = 3


def numbers_sharing_a_band(transaction: Transaction) -> I64 | None:
    """Read all the postings, a slice of the keys at a time, and note where two share a key.

    Returns None as soon as it is clear that nearly all documents do.
    """
    state, stored = transaction.state, transaction.segments(PostingKind.BANDS)
    first = min([state.first_pending, *(segment.first for segment in stored)])
    shares_a_key = np.zeros(state.next_number - first, np.uint8)
    number_bits = max(len(shares_a_key).bit_length(), int(OFFSET_BITS))
    slices = sum(segment.postings for segment in stored) // _POSTINGS_AT_ONCE + 1
    for i in range(slices):
        low, high = KEY_COUNT * i // slices, KEY_COUNT * (i + 1) // slices
        runs = _runs(transaction, low, high)
        count = sum(len(run) for run, _ in runs)
        table = np.zeros(_SLOTS_PER_POSTING * count, np.uint64)
        repeats = sum(
            _mark_repeats(run, start - first, low, high, number_bits, table, shares_a_key)
            for run, start in runs
        )
        if repeats > count // 2 and np.count_nonzero(shares_a_key) > 0.9 * state.documents:
            return None
    return np.flatnonzero(shares_a_key) + first


def _runs(transaction: Transaction, low: int, high: int) -> list[tuple[U64, int]]:
    """Return the postings for a range of keys, with the number that their offsets count from."""
    runs = []
    for segment in transaction.segments(PostingKind.BANDS):
        if (cached := transaction.cache.get(Item.POSTINGS, segment)) is not None:
            runs.append((segments.in_key_range(cached, low, high), segment.first))
        else:
            runs += [(run, segment.first) for run in segments.read(transaction, segment, low, high)]
    pending = postings.pending(transaction, PostingKind.BANDS)
    return [*runs, (segments.in_key_range(pending, low, high), transaction.state.first_pending)]


@kernel("uint64[]", "int64", "int64", "int64", "int64", "uint64[]!", "uint8[]!", allocates=False)
def _mark_repeats(
    postings: U64, first: int, low: int, high: int, number_bits: int, table: U64, marks: U8
) -> int:
    """Put postings into a hash table, and mark both documents wherever a key is already there.

    Slots are in the order of their keys, so a sorted run goes through the table from front to back.

    Args:
        postings: Postings whose keys are in `range(low, high)`.
        first: The index in `marks` that their offsets count from.
        low: The lowest key.
        high: The key after the highest.
        number_bits: How many low bits of a slot hold an index in `marks`, plus one. They may push
            out the top bits of the key, but within one range those hardly vary.
        table: The slots, of which the empty ones are 0. There must be more than it will get keys.
        marks: A flag for each document.

    Returns:
        How many of the keys were already there.
    """
    shift, size, repeats = u64(number_bits), u64(len(table)), 0
    slots_per_key = len(table) / (high - low)
    for posting in postings:
        key, document = posting >> OFFSET_BITS, (posting & OFFSET_MASK) + u64(first)
        if document >= u64(len(marks)):  # Only a damaged index has such a posting.
            continue
        slot = min(u64(np.int64(key - u64(low)) * slots_per_key), size - u64(1))
        while table[slot] and (table[slot] ^ (key << shift)) >> shift:
            slot = slot + u64(1) if slot + u64(1) < size else u64(0)
        if table[slot]:
            marks[document] = marks[(table[slot] ^ (key << shift)) - u64(1)] = 1
            repeats += 1
        else:
            table[slot] = (key << shift) | (document + u64(1))
    return repeats
