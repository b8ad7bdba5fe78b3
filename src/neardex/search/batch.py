"""Finding what a batch of new documents matches: among the stored ones, and within the batch."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from neardex import metadata
from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.jit import I64
from neardex.search.containment import ContainmentMatcher
from neardex.search.criteria import Criteria
from neardex.search.filters import Filter
from neardex.search.kernels import UNRANKED
from neardex.search.memory import MemoryMatcher
from neardex.search.partitioned import PartitionedMatcher
from neardex.search.rank import ScoredDocument
from neardex.store.transaction import Transaction

_Matcher = MemoryMatcher | ContainmentMatcher


def matcher_for(
    transaction: Transaction, batch: Batch, criteria: Criteria, *, best_only: bool = False
) -> _Matcher | PartitionedMatcher[_Matcher]:
    """Return a matcher that compares the documents of a signed batch with one another.

    With `best_only`, it may leave out matches that cannot be a document's best. The caller must
    then keep only the documents that count as matches, apart from those whose id is repeated.
    """
    sketcher = transaction.sketcher
    cutoff, key = criteria.cutoff(sketcher.settings), sketcher.settings.partition_by
    repeated_ids = _repeated(batch.ids) if best_only else set()

    def make(part: Batch) -> _Matcher:
        signatures, fingerprints = part.require_sketches()
        if criteria.measure == "containment":
            return ContainmentMatcher(sketcher, signatures, fingerprints or (), part.texts, cutoff)
        shingles = sketcher.shingle_sets(part.require_texts()) if cutoff.exact else None
        banding = cutoff.banding_for_queries(sketcher.settings)
        ranks = _ranks(part.ids, repeated_ids) if best_only and len(part) > 1 else None
        return MemoryMatcher(sketcher, signatures, shingles, cutoff, banding, ranks)

    if key is None:
        return make(batch)
    by_value: dict[object, list[int]] = {}
    for row, value in enumerate(metadata.partitions_of(key, batch.metadata)):
        by_value.setdefault(value, []).append(row)
    partitions = list(by_value.values())
    return PartitionedMatcher(partitions, lambda rows: make(batch.take(rows)))


def _repeated(ids: Sequence[Id]) -> set[Id]:
    if len(set(ids)) == len(ids):
        return set()
    return {id for id, count in Counter(ids).items() if count > 1}


def _ranks(ids: Sequence[Id], unranked: set[Id]) -> I64:
    """Rank the rows by id, which is how equally similar matches are ordered."""
    ranks = np.empty(len(ids), np.int64)
    ranks[sorted(range(len(ids)), key=ids.__getitem__)] = np.arange(len(ids))
    if unranked:
        ranks[[id in unranked for id in ids]] = UNRANKED
    return ranks


def describe_rows(
    batch: Batch,
    first_number: int,
    rows: list[int],
    similarities: list[float],
    accepts: Filter | None,
) -> list[ScoredDocument]:
    """Describe rows of the batch as if it were stored from `first_number` on, and filter them."""
    return [
        ScoredDocument(
            similarity, batch.ids[row], first_number + row, batch.digests[row], batch.metadata[row]
        )
        for row, similarity in zip(rows, similarities, strict=True)
        if accepts is None or accepts(batch.metadata[row])
    ]
