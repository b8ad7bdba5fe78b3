"""The right answers, worked out without an index."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set

import numba
import numpy as np
from numpy.typing import NDArray


def similar_sets(
    queries: Sequence[Set[Hashable]], documents: Iterable[Set[Hashable]], threshold: float
) -> Iterator[tuple[int, int]]:
    """The positions of each query and document whose true Jaccard reaches the threshold.

    A match lacks at most a share of `1 - threshold` of a query's shingles, so it must hold one of
    any larger group of them. Trying only such documents loses no pair.
    """
    frequency = Counter(shingle for query in queries for shingle in query)
    askers = defaultdict(list)
    for position, query in enumerate(queries):
        enough = len(query) - math.floor(threshold * len(query)) + 1
        for shingle in sorted(query, key=frequency.__getitem__)[:enough]:
            askers[shingle].append(position)
    for number, document in enumerate(documents):
        for position in {each for s in document if s in askers for each in askers[s]}:
            shared = len(queries[position] & document)
            if shared / (len(queries[position]) + len(document) - shared) >= threshold:
                yield position, number


@numba.njit(cache=True)
def similar_signatures(
    signatures: NDArray[np.uint32], threshold: float
) -> list[tuple[int, int, float]]:
    """Every pair whose estimate reaches the threshold, by comparing each with every other."""
    count, width = signatures.shape
    pairs = []
    for a in range(count):
        for b in range(a + 1, count):
            agreements = np.int32(0)
            for position in range(width):
                agreements = np.int32(
                    agreements + (signatures[a, position] == signatures[b, position])
                )
            if agreements / width >= threshold:
                pairs.append((a, b, agreements / width))
    return pairs


def recall(found: Set[Hashable], true: Set[Hashable]) -> float | None:
    return len(found & true) / len(true) if true else None


def precision(found: Set[Hashable], true: Set[Hashable]) -> float | None:
    return recall(true, found)
