"""Comparing documents in memory when each may match only those of its own partition."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from neardex.jit import I64, U8
from neardex.search.containment import ContainmentMatcher
from neardex.search.memory import MemoryMatcher, Neighbours

_Matcher = TypeVar("_Matcher", bound=MemoryMatcher | ContainmentMatcher)


class PartitionedMatcher(Generic[_Matcher]):
    """Has a matcher for each partition, and gives their results as one matcher would.

    `partitions` lists the rows of each partition, and `make` returns a matcher for some rows.
    """

    def __init__(
        self, partitions: Sequence[list[int]], make: Callable[[list[int]], _Matcher]
    ) -> None:
        self._size = sum(map(len, partitions))
        self._parts = [(rows, make(rows)) for rows in partitions]
        self._last_yielded: tuple[_Matcher, int] | None = None

    def later_neighbours(self: "PartitionedMatcher[MemoryMatcher]") -> Iterator[Neighbours]:
        return self._merge([matcher.later_neighbours() for _, matcher in self._parts])

    def similar_groups(
        self: "PartitionedMatcher[MemoryMatcher]",
    ) -> Iterator[tuple[list[int], list[int], float]]:
        for rows, matcher in self._parts:
            for first, second, similarity in matcher.similar_groups():
                shared = [rows[row] for row in first]
                yield (
                    shared,
                    shared if second is first else [rows[row] for row in second],
                    similarity,
                )

    def earlier_kept_neighbours(self, always_yield: U8) -> Iterator[Neighbours]:
        return self._merge(
            [matcher.earlier_kept_neighbours(always_yield[rows]) for rows, matcher in self._parts]
        )

    def keep(self, row: int) -> None:
        assert self._last_yielded is not None
        matcher, own_row = self._last_yielded
        matcher.keep(own_row)

    def cluster_roots(self: "PartitionedMatcher[MemoryMatcher]") -> I64:
        roots = np.empty(self._size, np.int64)
        for rows, matcher in self._parts:
            roots[rows] = np.array(rows)[matcher.cluster_roots()]
        return roots

    def _merge(self, walks: list[Iterator[Neighbours]]) -> Iterator[Neighbours]:
        """Merge the results of the partitions in order of row.

        Each iterator advances only after its last result has been handled, as `keep` requires.
        """

        def in_shared_rows(part: int) -> Iterator[tuple[Any, ...]]:
            rows, matcher = self._parts[part]
            for row, others, scores in walks[part]:
                yield rows[row], [rows[other] for other in others], scores, (matcher, row)

        for row, others, scores, origin in heapq.merge(*map(in_shared_rows, range(len(walks)))):
            self._last_yielded = origin
            yield row, others, scores


PairMatcher = MemoryMatcher | PartitionedMatcher[MemoryMatcher]
