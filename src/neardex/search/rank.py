"""The last step of a query: collecting the scored documents, and putting the best first."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

import msgspec
import numpy as np

from neardex import metadata
from neardex.ids import Id
from neardex.results import Match
from neardex.search.criteria import Criteria, Cutoff
from neardex.search.scores import Scores
from neardex.store import probe
from neardex.store.rows import DocumentRows

_ID, _NUMBER, _SIMILARITY = attrgetter("id"), attrgetter("number"), attrgetter("similarity")
_new_tuple = tuple.__new__  # This builds a named tuple twice as fast as calling its class does.


class ScoredDocument(msgspec.Struct, gc=False):
    """A document that matched a query, with its metadata still encoded.

    Unlike a named tuple, a struct can be hidden from the garbage collector, which would otherwise
    take a tenth of the time of a batch of queries.
    """

    similarity: float
    id: Id
    number: int
    digest: int
    metadata: str

    def as_match(self, query_digest: int) -> Match[Id]:
        fields, identical = metadata.decode(self.metadata), self.digest == query_digest
        return _new_tuple(Match, (self.id, self.similarity, fields, identical))


def sort_best_first(matches: list[ScoredDocument]) -> None:
    """Put the most similar first, and equally similar ones in order of id."""
    matches.sort(key=_ID)
    matches.sort(key=_SIMILARITY, reverse=True)


def sort_earliest_first(matches: list[ScoredDocument]) -> None:
    """Put the matches in the order they were added."""
    matches.sort(key=_NUMBER)


class Ranking:
    """Collects the matches of several queries, keeping no more of them than the limit needs."""

    def __init__(
        self, query_count: int, criteria: Criteria, cutoff: Cutoff, num_hashes: int
    ) -> None:
        self._query_count, self._limit = query_count, criteria.limit
        self._earliest_first = criteria.earliest_first
        self._exact, self._num_hashes = cutoff.exact, num_hashes
        self._matches: defaultdict[int, list[ScoredDocument]] = defaultdict(list)
        self._size = self._size_after_cut = 0
        self.min_agreements = np.array([cutoff.min_agreements] * query_count, np.int64)
        """What a candidate needs, for each query. With a limit, it rises as matches pile up."""

    def add(self, scores: Scores, rows: DocumentRows) -> None:
        """Take in the scores for a page of documents. For `earliest_first`, pages come in order."""
        numbers, ids, digests, _, _, fields, _ = rows
        matches, size = self._matches, self._size
        for query, row, similarity in scores:
            document = ScoredDocument(similarity, ids[row], numbers[row], digests[row], fields[row])
            matches[query].append(document)
            size += 1
        self._size = size
        if self._limit is not None and size > self._size_after_cut + self._query_count // 4:
            self._sort_and_cut()
            self._size = sum(map(len, matches.values()))
            self._size_after_cut = self._size + self._size // 4
        if self._query_count > 1 and self._size > probe.MAX_HITS // 4:
            raise probe.TooManyHitsError

    def best_first(self) -> list[Sequence[ScoredDocument]]:
        """Return each query's matches."""
        self._sort_and_cut()
        return [self._matches.get(query, ()) for query in range(self._query_count)]

    def _sort_and_cut(self) -> None:
        limit = self._limit
        for query, matches in self._matches.items():
            if len(matches) > 1:
                (sort_earliest_first if self._earliest_first else sort_best_first)(matches)
            if limit is not None and len(matches) >= limit:
                del matches[limit:]
                if self._earliest_first:  # No later document can take the place of these.
                    self.min_agreements[query] = self._num_hashes + 1
                elif matches and not self._exact:
                    self.min_agreements[query] = round(matches[-1].similarity * self._num_hashes)
