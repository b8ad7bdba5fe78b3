"""Counting all the similar pairs and choosing the best, without listing those between copies."""

import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from neardex.ids import Id
from neardex.results import Pair
from neardex.search.partitioned import PairMatcher


class BestPairs(NamedTuple):
    """The most similar pairs, best first, and how many pairs there are of each similarity."""

    pairs: list[Pair[Id]]
    counts: Counter[float]


def find_best_pairs(
    ids: Sequence[Id], matcher: PairMatcher, limit: int, *, ties_by_id: bool
) -> BestPairs:
    """Choose `limit` pairs. Ties are broken by their ids, or else by the order of adding."""
    order: Sequence[Any] = ids if ties_by_id else range(len(ids))
    counts: Counter[float] = Counter()
    best: list[tuple[Any, ...]] = []
    # A pair must sort before this to be kept. Nothing sorts before the empty tuple.
    bound: tuple[Any, ...] = (1.0,) if limit else ()
    for first, second, similarity in matcher.similar_groups():
        size = len(first)
        counts[similarity] += size * (size - 1) // 2 if first is second else size * len(second)
        if (-similarity,) > bound:
            continue
        for a, b in _pairs_between(first, second, order):
            entry = (-similarity, order[a], order[b], a, b)
            if entry > bound:
                break
            best.append(entry)
            if len(best) == 2 * limit:
                best = sorted(best)[:limit]
                bound = best[-1]
    pairs = [Pair(ids[a], ids[b], -negated) for negated, _, _, a, b in sorted(best)[:limit]]
    return BestPairs(pairs, counts)


def _pairs_between(
    first: list[int], second: list[int], order: Sequence[Any]
) -> Iterator[tuple[int, int]]:
    """Yield the pairs between two groups, or within one, sorted by `order`.

    Each group holds ascending rows, and in each pair the earlier row comes first.
    """
    partners = dict.fromkeys(first, second) | dict.fromkeys(second, first)
    for row in sorted(partners, key=order.__getitem__):
        others = partners[row]
        for other in sorted(others[bisect.bisect(others, row) :], key=order.__getitem__):
            yield row, other
