"""Finding the edges of the similarity graph that deduplication needs from one shard.

An *edge* joins a document to an earlier one that is similar to it. A family of near-copies has an
edge for every pair, but a verdict needs only the edge to the earliest kept document. A shard cannot
know which documents will be kept, so it guesses, and saves work in two ways:

- A document that is similar to many earlier ones will almost surely be dropped. It is *skipped*,
  which means that later documents are not compared with it.
- A document's long list of edges is *truncated* once it reaches one that is expected to be kept.

The shard reports where it did either, and runs again if the verdicts prove a guess wrong.
"""

import array
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neardex.dask.shuffle import CompareConfig, Shard
from neardex.jit import I64

_EDGE_DTYPE = np.dtype([("later", np.int64), ("earlier", np.int64), ("similarity", np.float64)])
Edges = NDArray[Any]
"""An array of `_EDGE_DTYPE`, in which documents are given by their numbers."""


class ShardGuess(NamedTuple):
    """What a shard assumes about the verdicts while it looks for edges."""

    edge_limit: int
    """A document with this many edges may be skipped, and one with more may have them truncated."""
    kept: I64
    """The numbers of the documents that the previous round kept."""
    dropped: I64
    """The numbers of the documents that the previous round dropped."""


FIRST_GUESS = ShardGuess(4, np.empty(0, np.int64), np.empty(0, np.int64))


class ShardEdges(NamedTuple):
    """The edges that a shard found, and where it left some out.

    The methods take `matches`, which has the edge from each dropped document of the corpus to its
    match, sorted by the dropped document.
    """

    edge_limit: int
    edges: Edges
    skipped: I64
    """The numbers of the documents that later ones were not compared with."""
    truncated_after: Edges
    """The last edge of each list that was truncated."""

    def is_sufficient_for(self, matches: Edges) -> bool:
        """Return whether `matches` would be the same if this shard had left no edge out."""
        last_edges = self.truncated_after
        assumed_dropped = np.union1d(self.skipped, last_edges["later"])
        if not np.isin(assumed_dropped, matches["later"]).all():
            return False
        # An edge that was cut off a list could only matter if the match comes after the cut.
        their_matches = matches[matches["later"].searchsorted(last_edges["later"])]
        return bool((their_matches["earlier"] <= last_edges["earlier"]).all())

    def next_guess(self, matches: Edges) -> ShardGuess:
        """Return the guess for another round, which assumes that `matches` is right.

        The limit doubles each round, so even at worst a few rounds report every edge.
        """
        numbers = np.union1d(self.edges["earlier"], self.edges["later"])
        is_dropped = np.isin(numbers, matches["later"])
        return ShardGuess(2 * self.edge_limit, numbers[~is_dropped], numbers[is_dropped])


def find_edges(shard: Shard, config: CompareConfig, guess: ShardGuess) -> ShardEdges:
    """Compare the documents of a shard, leaving out the edges that `guess` makes needless."""
    numbers, edge_limit = shard.numbers, guess.edge_limit
    was_kept = np.isin(numbers, guess.kept).tolist()
    expect_kept = np.isin(numbers, guess.dropped, invert=True).tolist()
    later, earlier, skipped, truncated_after = (array.array("q") for _ in range(4))
    similarities = array.array("d")
    matcher = shard.matcher(config)
    for row, others, scores in matcher.earlier_kept_neighbours(np.zeros(len(numbers), np.uint8)):
        reported = sorted(others)
        first_kept = next((i for i, other in enumerate(reported) if expect_kept[other]), None)
        if first_kept is not None:
            expect_kept[row] = False
            del reported[max(first_kept + 1, edge_limit) :]
        later.extend([row] * len(reported))
        earlier.extend(reported)
        similarity_to = dict(zip(others, scores, strict=True))
        similarities.extend(map(similarity_to.__getitem__, reported))
        if len(reported) < len(others):
            truncated_after.append(len(similarities) - 1)
        if len(others) < edge_limit or expect_kept[row] or was_kept[row]:
            matcher.keep(row)
        else:
            skipped.append(row)
    edges = np.empty(len(similarities), _EDGE_DTYPE)
    edges["later"], edges["earlier"] = numbers[later], numbers[earlier]
    edges["similarity"] = similarities
    return ShardEdges(edge_limit, edges, numbers[skipped], edges[truncated_after])
