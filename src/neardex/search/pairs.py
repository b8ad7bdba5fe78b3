"""Listing the similar pairs, and the clusters, among the stored documents."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from neardex.ids import Id
from neardex.jit import I64, U64
from neardex.metadata import Partition, partition_of
from neardex.results import Pair
from neardex.search.best_pairs import find_best_pairs
from neardex.search.criteria import Criteria
from neardex.search.memory import MemoryMatcher
from neardex.search.partitioned import PairMatcher, PartitionedMatcher
from neardex.search.selection import selected_numbers
from neardex.sketch import lsh, sorting
from neardex.store import paging, segments, signatures
from neardex.store.postings import pending_runs
from neardex.store.segments import KEY_COUNT, PostingKind
from neardex.store.transaction import Transaction
from neardex.text.ragged import Ragged

_POSTINGS_AT_ONCE = 2**18


class LoadedDocuments(NamedTuple):
    """The documents that may be in a pair. They are in memory, so using them needs no database."""

    ids: list[Id]
    matcher: PairMatcher


def load_documents(transaction: Transaction, criteria: Criteria) -> LoadedDocuments:
    """Read the documents that may be in a pair, and that the filter accepts."""
    sketcher, num_hashes = transaction.sketcher, transaction.settings.num_hashes
    cutoff, accepts = criteria.cutoff(sketcher.settings), criteria.filter
    key, numbers = sketcher.settings.partition_by, selected_numbers(transaction, accepts)
    if numbers is None:
        bands_suffice = sketcher.banding.covers(cutoff.threshold)
        numbers = (_numbers_sharing_a_band if bands_suffice else _all_numbers)(transaction)

    ids: list[Id] = []
    partitions: defaultdict[Partition, list[int]] = defaultdict(list)
    shingles: list[Ragged] = []
    matrix = np.empty((min(len(numbers), transaction.state.documents), num_hashes), np.uint32)
    start, sizer = 0, paging.PageSizer(paging.max_page_rows(num_hashes))
    while start < len(numbers):
        wanted = numbers[start : start + sizer.rows].tolist()
        rows, page = signatures.by_number(transaction, wanted, num_hashes)
        sizer.update(len(rows.ids) or len(wanted), rows.metadata_size)
        start += len(wanted)
        if accepts:
            accepted = [row for row, fields in enumerate(rows.metadata) if accepts(fields)]
            rows, page = rows.take(accepted), page[accepted]
        if len(ids) + len(page) > len(matrix):
            raise transaction.damage_error("it holds more documents than it has counted")
        matrix[len(ids) : len(ids) + len(page)] = page
        if key is not None:
            for row, fields in enumerate(rows.metadata, len(ids)):
                partitions[partition_of(key, fields)].append(row)
        ids += rows.ids
        if criteria.exact:
            pages = transaction.text_pages(rows.numbers)
            shingles += [sketcher.shingle_sets(texts) for _, texts in pages]
    all_shingles = Ragged.concatenate(shingles) if criteria.exact else None
    banding = cutoff.banding_for_pairs(sketcher.settings)
    if len(partitions) < 2:
        return LoadedDocuments(
            ids, MemoryMatcher(sketcher, matrix[: len(ids)], all_shingles, cutoff, banding)
        )

    def matcher_for(rows: list[int]) -> MemoryMatcher:
        own_shingles = all_shingles and Ragged.concatenate(
            [Ragged.single(all_shingles.at(row)) for row in rows]
        )
        return MemoryMatcher(sketcher, matrix[rows], own_shingles, cutoff, banding)

    return LoadedDocuments(ids, PartitionedMatcher(list(partitions.values()), matcher_for))


def list_pairs(documents: LoadedDocuments, limit: int | None) -> Iterator[Pair[Id]]:
    ids = documents.ids
    if limit is not None:
        return iter(find_best_pairs(ids, documents.matcher, limit, ties_by_id=True).pairs)
    return (
        Pair(ids[row], ids[other], similarity)
        for row, others, similarities in documents.matcher.later_neighbours()
        for other, similarity in sorted(zip(others, similarities, strict=True))
    )


def list_clusters(documents: LoadedDocuments, limit: int | None) -> Iterator[list[Id]]:
    roots = documents.matcher.cluster_roots()
    members = np.flatnonzero(np.bincount(roots)[roots] > 1)
    members = members[np.argsort(roots[members], kind="stable")]
    ids = list(map(documents.ids.__getitem__, members.tolist()))
    starts = [*np.flatnonzero(roots[members] == members).tolist(), len(ids)]
    return (ids[starts[i] : starts[i + 1]] for i in range(len(starts) - 1)[:limit])


def _all_numbers(transaction: Transaction) -> I64:
    """Return every number that a document with a text may have, including some removed ones."""
    state, stored = transaction.state, transaction.segment_list(PostingKind.BANDS).segments
    ranges = [np.arange(each.first, each.last + 1) for each in stored if not each.target]
    return np.concatenate([*ranges, np.arange(state.first_pending, state.next_number)])


def _numbers_sharing_a_band(transaction: Transaction) -> I64:
    """Read all the postings, a slice of the keys at a time, and note where two share a key."""
    state, stored = transaction.state, transaction.segment_list(PostingKind.BANDS).segments
    first = min([state.first_pending, *(segment.first for segment in stored)])
    shares_a_key = np.zeros(state.next_number - first, np.bool_)
    number_bits = np.uint64(max(len(shares_a_key).bit_length(), lsh.OFFSET_BITS))
    number_mask = (np.uint64(1) << number_bits) - np.uint64(1)
    slices = sum(segment.postings for segment in stored) // _POSTINGS_AT_ONCE + 1
    for i in range(slices):
        low, high = KEY_COUNT * i // slices, KEY_COUNT * (i + 1) // slices
        entries = sorting.sort(_entries(transaction, low, high, first, number_bits))
        repeats = np.flatnonzero((entries[1:] ^ entries[:-1]) >> number_bits == 0)
        shares_a_key[entries[repeats] & number_mask] = True
        shares_a_key[entries[repeats + 1] & number_mask] = True
        mostly_repeats = len(repeats) > len(entries) // 2
        if mostly_repeats and np.count_nonzero(shares_a_key) > 0.9 * state.documents:
            return _all_numbers(transaction)  # Reading the other slices could rule out very few.
    return np.flatnonzero(shares_a_key) + first


def _entries(transaction: Transaction, low: int, high: int, first: int, number_bits: Any) -> U64:
    """Return the postings for a range of keys, with offsets that all count from `first`.

    Those offsets need `number_bits` bits, which may push out the top bits of the key. Within one
    range those hardly vary, and two keys that then look alike only cost one needless comparison.
    """
    runs = [
        (run, segment.first)
        for segment in transaction.segment_list(PostingKind.BANDS).segments
        for run in segments.read(transaction, segment, low, high)
    ]
    for run in pending_runs(transaction, PostingKind.BANDS):
        runs.append((segments.in_key_range(run, low, high), transaction.state.first_pending))
    parts = [
        (run >> np.uint64(lsh.OFFSET_BITS) << number_bits)
        | ((run & lsh.OFFSET_MASK) + np.uint64(run_first - first))
        for run, run_first in runs
    ]
    return np.concatenate([np.empty(0, np.uint64), *parts])
