"""The results of a report's searches. All are counted, but only what fits on a page is kept."""

import enum
import heapq
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from neardex.ids import Id
from neardex.report.queries import SavedQuery
from neardex.results import Span
from neardex.sources.types import UnreadPart

HISTOGRAM_BINS = 20
MAX_DOCUMENTS = 5_000
MAX_PAIRS = 5_000
MAX_CLUSTERS = 200
MAX_IDS_PER_CLUSTER = 30
MAX_UNREAD = 200

T = TypeVar("T")


class Status(enum.StrEnum):
    """What checking a document showed. Only one that was checked in full can be clean."""

    MATCHED = "matched"
    PARTLY_CHECKED = "partly-checked"
    NOT_CHECKED = "not-checked"
    CLEAN = "clean"


class CheckedDocument(NamedTuple):
    """A query, or an input that could not be read, as the table of documents lists it."""

    query: SavedQuery | str
    """Where the query was saved, or the name of the input."""
    status: Status
    note: str
    """Why it was not checked in full. This is empty if it was."""
    score: float | None = None
    """Its copied share, or else its highest similarity. None if neither is known."""
    source_count: int = 0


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


def histogram_bin(score: float) -> int:
    return min(int(score * HISTOGRAM_BINS), HISTOGRAM_BINS - 1)


def document_rank(status: Status, score: float | None) -> float:
    """Rank matches by their score, above whatever was not checked, and clean documents last."""
    return score or -list(Status).index(status)


def wholly_unread(inputs: Iterable[object]) -> Iterator[object]:
    """Return those of the unread inputs that gave no document to check."""
    return (each for each in inputs if not isinstance(each, UnreadPart))


class Highest(Generic[T]):
    """The items with the highest ranks so far, up to a limit on their number."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        # The top of this heap is the item to drop next: the lowest rank, and the last one found.
        self._heap: list[tuple[float, int, T]] = []
        self._arrivals = itertools.count()

    def accepts(self, rank: float) -> bool:
        """Say whether an item of this rank would be kept."""
        return len(self._heap) < self._limit or rank > self._heap[0][0]

    def add(self, rank: float, item: T) -> None:
        push = heapq.heappush if len(self._heap) < self._limit else heapq.heappushpop
        push(self._heap, (rank, -next(self._arrivals), item))

    def items(self) -> list[T]:
        """Return the kept items, highest rank first. Ties are in the order they were found."""
        return [item for _, _, item in sorted(self._heap, reverse=True)]


class Findings:
    """The running totals of a report, and the pairs and documents that it will list.

    Attributes:
        total: The number of pairs found.
        histogram: The number of pairs in each of `HISTOGRAM_BINS` equal ranges of score.
        pairs: The pairs with the highest scores.
        clusters: The index's clusters, or None in a report on queries.
        documents: The queries and unread inputs with the highest `document_rank`.
        statuses: The number of queries and unread inputs that have each status.
        document_histogram: The number of queries in each range of score.
        queries: The number of queries, or None in a report on an index's own pairs.
        queries_are_stored: Whether the queries are the index's own texts.
        matched_queries: The number of queries with a match that reaches the threshold.
        capped_queries: The number of queries that have a passage so common that not every
            document holding it was looked up.
        self_matches: The number of queries that match a stored document with the same id.
        unread: Descriptions of the first `MAX_UNREAD` inputs that could not be checked.
        unread_total: The number of all such inputs.
    """

    def __init__(self) -> None:
        self.total = 0
        self.histogram = [0] * HISTOGRAM_BINS
        self.pairs = Highest[ScoredPair](MAX_PAIRS)
        self.clusters: ClusterSummary | None = None
        self.documents = Highest[CheckedDocument](MAX_DOCUMENTS)
        self.statuses: Counter[Status] = Counter()
        self.document_histogram = [0] * HISTOGRAM_BINS
        self.queries: int | None = None
        self.queries_are_stored = False
        self.matched_queries = 0
        self.capped_queries = 0
        self.self_matches = 0
        self.unread: list[str] = []
        self.unread_total = 0

    def count_pairs(self, score: float, count: int) -> None:
        """Count some pairs that have the same score."""
        self.total += count
        self.histogram[histogram_bin(score)] += count

    def count_document(self, status: Status, score: float | None) -> None:
        self.statuses[status] += 1
        if score is not None:
            self.document_histogram[histogram_bin(score)] += 1

    def note_unchecked(self, description: str) -> None:
        """Add a line to the list of what was not checked."""
        self.unread_total += 1
        if len(self.unread) < MAX_UNREAD:
            self.unread.append(description)

    def add_unread(self, inputs: Iterable[object]) -> None:
        """Record inputs that could not be read. In a report on queries, each also gets a row."""
        # A query that was read in part has been recorded already.
        for description in map(str, inputs if self.queries is None else wholly_unread(inputs)):
            self.note_unchecked(description)
            if self.queries is not None:
                name, _, reason = description.partition(": ")
                document = CheckedDocument(name, Status.NOT_CHECKED, reason)
                self.count_document(document.status, None)
                self.documents.add(document_rank(document.status, None), document)
