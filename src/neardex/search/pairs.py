"""Listing the similar pairs, and the clusters, among the stored documents."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neardex.ids import Id
from neardex.jit import I64
from neardex.metadata import Partition, partition_of
from neardex.results import Pair
from neardex.search.best_pairs import find_best_pairs
from neardex.search.candidates import selected_numbers
from neardex.search.criteria import Criteria
from neardex.search.memory import MemoryMatcher
from neardex.search.partitioned import PairMatcher, PartitionedMatcher
from neardex.search.shared_keys import numbers_sharing_a_band
from neardex.store import documents as stored
from neardex.store.segments import PostingKind
from neardex.store.transaction import Transaction
from neardex.text.ragged import Ragged


class LoadedDocuments(NamedTuple):
    """The documents that may be in a pair. They are in memory, so using them needs no database."""

    ids: list[Id]
    matcher: PairMatcher


def load_documents(transaction: Transaction, criteria: Criteria) -> LoadedDocuments:
    """Read the documents that may be in a pair, and that the filter accepts."""
    sketcher, num_hashes = transaction.sketcher, transaction.settings.num_hashes
    cutoff, accepts = criteria.cutoff(sketcher.settings), criteria.filter
    key, numbers = sketcher.settings.partition_by, selected_numbers(transaction, accepts)
    if numbers is None and cutoff.bands_suffice:
        numbers = numbers_sharing_a_band(transaction)
    if numbers is None:
        numbers = _all_numbers(transaction)

    ids: list[Id] = []
    partitions: defaultdict[Partition, list[int]] = defaultdict(list)
    shingles: list[Ragged] = []
    matrix = np.empty((min(len(numbers), transaction.state.documents), num_hashes), np.uint32)
    for read in transaction.scan(numbers):
        rows = stored.verified(transaction, read).filter(accepts)
        page = transaction.signatures(rows)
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
    state, members = transaction.state, transaction.segments(PostingKind.BANDS)
    ranges = [np.arange(each.first, each.last + 1) for each in members if each.is_complete]
    return np.concatenate([*ranges, np.arange(state.first_pending, state.next_number)])
