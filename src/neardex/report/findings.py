"""The results of a report's searches. All are counted, but only what fits on a page is kept."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from neardex.ids import Id
from neardex.results import Span

HISTOGRAM_BINS = 20
MAX_PAIRS = 5_000
MAX_CLUSTERS = 200
MAX_IDS_PER_CLUSTER = 30
MAX_UNREAD = 200


class SavedQuery(NamedTuple):
    """Where a query was saved in a temporary file: its metadata, followed by its text."""

    offset: int
    metadata_bytes: int
    text_bytes: int


class ScoredPair(NamedTuple):
    """The ids of two documents, or of a query and a document, with their similarity or coverage."""

    a: Id
    b: Id
    score: float
    query: SavedQuery | None = None
    """Where to read `a` if it is a query, since a query cannot be fetched from the index."""
    spans: list[Span] | None = None
    """The shared passages in the query, if the search was for passages."""


class ListedCluster(NamedTuple):
    """A cluster as the page lists it: its size, and the first few of its ids."""

    size: int
    first_ids: list[Id]


class ClusterSummary(NamedTuple):
    """What the page says about an index's clusters."""

    sizes: Counter[int]
    """The number of clusters of each size."""
    largest: list[ListedCluster]
    rank_by_id: dict[Id, int]
    """For the ids in the table, the position of their cluster in `largest`, counting from 1."""


def summarize_clusters(clusters: Iterable[list[Id]], listed_ids: set[Id]) -> ClusterSummary:
    """Count all the clusters and keep the largest. `listed_ids` are the ids in the page's table."""
    sizes: Counter[int] = Counter()

    def count_size(ids: list[Id]) -> list[Id]:
        sizes[len(ids)] += 1
        return ids

    largest = heapq.nlargest(MAX_CLUSTERS, map(count_size, clusters), key=len)
    return ClusterSummary(
        sizes,
        [ListedCluster(len(ids), ids[:MAX_IDS_PER_CLUSTER]) for ids in largest],
        {id: rank for rank, ids in enumerate(largest, 1) for id in listed_ids.intersection(ids)},
    )


class Findings:
    """The running totals of a report, and the pairs with the highest scores so far.

    Attributes:
        total: The number of pairs found.
        histogram: The number of pairs in each of `HISTOGRAM_BINS` equal ranges of score.
        clusters: The index's clusters, or None in a report on queries.
        queries: The number of queries, or None in a report on an index's own pairs.
        matched_queries: The number of queries with at least one match.
        capped_queries: The number of queries that have a passage so common that not every
            document holding it was looked up.
        unread: Descriptions of the first `MAX_UNREAD` inputs that could not be checked.
        unread_total: The number of all such inputs.
    """

    def __init__(self) -> None:
        self.total = 0
        self.histogram = [0] * HISTOGRAM_BINS
        self.clusters: ClusterSummary | None = None
        self.queries: int | None = None
        self.matched_queries = 0
        self.capped_queries = 0
        self.unread: list[str] = []
        self.unread_total = 0
        # The top of this heap is the pair to drop next: the lowest score, and the last one found.
        self._best: list[tuple[float, int, ScoredPair]] = []
        self._arrivals = itertools.count()

    def count_pairs(self, score: float, count: int) -> None:
        """Count some pairs that have the same score."""
        self.total += count
        self.histogram[min(int(score * HISTOGRAM_BINS), HISTOGRAM_BINS - 1)] += count

    def is_among_best(self, score: float) -> bool:
        """Say whether a pair with this score should go to `keep_pair`."""
        return len(self._best) < MAX_PAIRS or score > self._best[0][0]

    def keep_pair(self, pair: ScoredPair) -> None:
        """Keep a pair for the table. If the table is full, drop its worst pair."""
        push = heapq.heappush if len(self._best) < MAX_PAIRS else heapq.heapreplace
        push(self._best, (pair.score, -next(self._arrivals), pair))

    def add_unread(self, inputs: Iterable[object]) -> None:
        """Record inputs that could not be checked."""
        for description in inputs:
            self.unread_total += 1
            if len(self.unread) < MAX_UNREAD:
                self.unread.append(str(description))

    def best_pairs(self) -> list[ScoredPair]:
        """Return the kept pairs, highest score first. Ties are in the order they were found."""
        return [pair for _, _, pair in sorted(self._best, reverse=True)]
