"""The last step of a query: collecting the scored documents, and putting the best first."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec

from neardex import metadata
from neardex.ids import Id
from neardex.jit import I64
from neardex.results import Match
from neardex.search.criteria import Criteria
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

    __slots__ = (
        "_criteria",
        "_matches",
        "_min_agreements",
        "_num_hashes",
        "_size",
        "_size_after_cut",
        "_unsorted",
    )

    def __init__(self, criteria: Criteria, min_agreements: I64, num_hashes: int) -> None:
        """`min_agreements` is what a candidate of each query needs. With a limit, it is raised."""
        self._criteria, self._num_hashes = criteria, num_hashes
        self._min_agreements = min_agreements
        self._matches: list[Any] = [()] * len(min_agreements)
        self._unsorted: set[int] = set()
        self._size = self._size_after_cut = 0

    def add(self, scores: Scores, rows: DocumentRows, divisor: int = 1) -> None:
        """Take in the scores for a page of documents, each of which is to be divided by `divisor`.

        For `earliest_first`, the pages must come in the order of adding.
        """
        numbers, ids, digests, _, _, fields, _ = rows
        matches, size, limit = self._matches, self._size, self._criteria.limit
        for query, row, score in scores:
            document = ScoredDocument(
                score / divisor, ids[row], numbers[row], digests[row], fields[row]
            )
            if matches[query]:
                matches[query].append(document)
                self._unsorted.add(query)
            else:
                matches[query] = [document]
                if limit is not None and limit < 2:
                    self._unsorted.add(query)
            size += 1
        self._size = size
        if limit is not None and size > self._size_after_cut:
            self._sort_and_cut()
            self._size_after_cut = self._size + self._size // 4
        if self._size > probe.MAX_HITS // 4 and len(matches) > 1:
            raise probe.TooManyHitsError

    def best_first(self) -> list[Sequence[ScoredDocument]]:
        """Return each query's matches."""
        if self._unsorted:
            self._sort_and_cut()
        return self._matches

    def _sort_and_cut(self) -> None:
        limit, earliest_first = self._criteria.limit, self._criteria.earliest_first
        for query in self._unsorted:
            matches = self._matches[query]
            if len(matches) > 1:
                (sort_earliest_first if earliest_first else sort_best_first)(matches)
            if limit is not None and len(matches) >= limit:
                self._size -= len(matches) - limit
                del matches[limit:]
                if earliest_first:  # No later document can take the place of these.
                    self._min_agreements[query] = self._num_hashes + 1
                elif matches and not self._criteria.exact:
                    self._min_agreements[query] = round(matches[-1].similarity * self._num_hashes)
        self._unsorted.clear()
