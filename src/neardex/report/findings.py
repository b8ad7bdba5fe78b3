"""Tallies that count everything, and keep only as much as a page can hold."""

import heapq
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from neardex.results import Span

BINS = 20
MAX_PAIRS = 5_000
MAX_CLUSTERS = 200
MAX_IDS_PER_CLUSTER = 30
MAX_UNREAD = 200


class Query(NamedTuple):
    """Where a query's metadata and text lie in the spool, end to end."""

    offset: int
    metadata_bytes: int
    text_bytes: int


class Found(NamedTuple):
    a: str
    b: str
    score: float
    query: Query | None = None
    """Set if `a` is a query, and so cannot be fetched from the index."""
    spans: list[Span] | None = None
    """The shared passages in the query, if passages were searched for."""


class Cluster(NamedTuple):
    size: int
    first_ids: list[str]


class Clusters(NamedTuple):
    sizes: Counter[int]
    largest: list[Cluster]
    numbers: dict[str, int]
    """For each id of a listed pair, the place of its cluster in `largest`, from 1."""

    @classmethod
    def of(cls, groups: Iterable[list[str]], listed_ids: set[str]) -> "Clusters":
        sizes: Counter[int] = Counter()

        def counted(ids: list[str]) -> list[str]:
            sizes[len(ids)] += 1
            return ids

        largest = heapq.nlargest(MAX_CLUSTERS, map(counted, groups), len)
        return cls(
            sizes,
            [Cluster(len(ids), ids[:MAX_IDS_PER_CLUSTER]) for ids in largest],
            {id: n for n, ids in enumerate(largest, 1) for id in listed_ids.intersection(ids)},
        )


class Findings:
    def __init__(self) -> None:
        self.total = 0
        self.histogram = [0] * BINS
        self.clusters: Clusters | None = None
        self.queries: int | None = None
        self.matched_queries = 0
        self.capped_queries = 0
        self.unread: list[str] = []
        self.unread_total = 0
        self._best: list[tuple[float, int, Found]] = []

    def count(self, score: float) -> bool:
        """Count a pair. Returns whether it is among the best so far, and so is one to `keep`."""
        self.total += 1
        self.histogram[min(int(score * BINS), BINS - 1)] += 1
        return len(self._best) < MAX_PAIRS or score > self._best[0][0]

    def keep(self, found: Found) -> None:
        push = heapq.heappush if len(self._best) < MAX_PAIRS else heapq.heapreplace
        push(self._best, (found.score, -self.total, found))

    def note_unread(self, inputs: Iterable[object]) -> None:
        for each in inputs:
            self.unread_total += 1
            if len(self.unread) < MAX_UNREAD:
                self.unread.append(str(each))

    def best(self) -> list[Found]:
        """The highest scores first, and ties in the order found."""
        return [found for _, _, found in sorted(self._best, reverse=True)]
