"""Listing the similar pairs, and the clusters, among the stored documents."""

import bisect
from collections.abc import Iterator
from typing import Any

import numpy as np

from neardex import metadata
from neardex.ids import Id
from neardex.jit import I64, U8, U64, kernel, u64
from neardex.results import Pair
from neardex.search.candidates import selected_numbers
from neardex.search.criteria import Criteria
from neardex.search.self_join import Matcher
from neardex.store import documents, postings, segments
from neardex.store.segments import KEY_COUNT, PostingKind
from neardex.store.transaction import Item, Transaction
from neardex.text.encoding import Ragged

# These repeat the constants in `lsh`, because numba's cache would not notice a change made there.
OFFSET_BITS, OFFSET_MASK = u64(24), u64(2**24 - 1)
_POSTINGS_AT_ONCE = 2**16
_SLOTS_PER_POSTING = 3


def load_documents(transaction: Transaction, criteria: Criteria) -> tuple[list[Id], Matcher]:
    """Read the documents that may be in a pair, and that the filter accepts, into memory."""
    sketcher, settings, state = transaction.sketcher, transaction.settings, transaction.state
    cutoff, numbers = criteria.cutoff(settings), selected_numbers(transaction, criteria.filter)
    if numbers is None and cutoff.bands_suffice:
        numbers = _numbers_sharing_a_band(transaction)
    ids: list[Id] = []
    partitions: list[metadata.Partition] = []
    shingles: list[Ragged] = []
    size = state.documents if numbers is None else min(len(numbers), state.documents)
    matrix = np.empty((size, settings.num_hashes), np.uint32)
    for page in transaction.scan() if numbers is None else transaction.scan(numbers):
        rows = documents.verified(transaction, page).filter(criteria.filter)
        if len(ids) + len(rows.ids) > size:
            raise transaction.damage_error("it holds more documents than it has counted")
        matrix[len(ids) : len(ids) + len(rows.ids)] = transaction.signatures(rows)
        ids += rows.ids
        partitions += metadata.partitions_of(settings.partition_by, rows.metadata)
        if criteria.exact:
            for _, texts in transaction.text_pages(rows.numbers):
                shingles.append(sketcher.shingle_sets(texts))
    sets = Ragged.concatenate(shingles) if criteria.exact else None
    banding = cutoff.banding_for_pairs(settings)
    return ids, Matcher(sketcher, matrix[: len(ids)], sets, cutoff, banding, partitions)


def list_pairs(ids: list[Id], matcher: Matcher, limit: int | None) -> Iterator[Pair[Id]]:
    if limit is not None:
        return iter(_best_pairs(ids, matcher, limit))
    return (
        Pair(ids[row], ids[other], similarity)
        for row, others, similarities in matcher.later_neighbours()
        for other, similarity in sorted(zip(others, similarities, strict=True))
    )


def list_clusters(ids: list[Id], matcher: Matcher, limit: int | None) -> Iterator[list[Id]]:
    roots = matcher.cluster_roots()
    members = np.flatnonzero(np.bincount(roots)[roots] > 1)
    members = members[np.argsort(roots[members], kind="stable")]
    ids = list(map(ids.__getitem__, members.tolist()))
    starts = [*np.flatnonzero(roots[members] == members).tolist(), len(ids)]
    return (ids[starts[i] : starts[i + 1]] for i in range(len(starts) - 1)[:limit])


def _best_pairs(ids: list[Id], matcher: Matcher, limit: int) -> list[Pair[Id]]:
    """Choose the `limit` most similar pairs. Ties are broken by their ids."""
    best: list[tuple[Any, ...]] = []
    # A pair must sort before this to be kept. Nothing sorts before the empty tuple.
    bound: tuple[Any, ...] = (1.0,) if limit else ()
    for first, second, similarity in matcher.similar_groups():
        if (-similarity,) > bound:
            continue
        for a, b in _pairs_between(first, second, ids):
            entry = (-similarity, ids[a], ids[b])
            if entry > bound:
                break
            best.append(entry)
            if len(best) == 2 * limit:
                best = sorted(best)[:limit]
                bound = best[-1]
    return [Pair(a, b, -negated) for negated, a, b in sorted(best)[:limit]]


def _pairs_between(first: list[int], second: list[int], ids: list[Id]) -> Iterator[tuple[int, int]]:
    """Yield the pairs between two groups, or within one, sorted by their ids.

    Each group holds ascending rows, and in each pair the earlier row comes first.
    """
    partners = dict.fromkeys(first, second) | dict.fromkeys(second, first)
    for row in sorted(partners, key=ids.__getitem__):
        others = partners[row]
        for other in sorted(others[bisect.bisect(others, row) :], key=ids.__getitem__):
            yield row, other


def _numbers_sharing_a_band(transaction: Transaction) -> I64 | None:
    """Find the documents that share a band with another, since no others can be in a pair.

    It reads all the postings, a slice of the keys at a time. It returns None as soon as it is
    clear that nearly all documents do.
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
