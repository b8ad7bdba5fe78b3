"""Comparing documents with one another in memory, as pairs, clusters and deduplication do."""

from collections.abc import Iterator

import numpy as np

from neardex.banding import Banding
from neardex.jit import I64, U8, U32
from neardex.search import kernels
from neardex.search.bit_planes import empty_planes
from neardex.search.copies import group_copies
from neardex.search.criteria import Cutoff
from neardex.sketch.sketcher import Sketcher
from neardex.text.ragged import Ragged

_NO_SHINGLES = Ragged(np.empty(0, np.uint64), np.empty(0, np.int64))
_NO_FLAGS = np.empty(0, np.uint8)
_NO_RANKS = np.empty(0, np.int64)


Neighbours = tuple[int, list[int], list[float]]
"""A document's row, the rows of others that are similar to it, and their similarities."""


class MemoryMatcher:
    """Finds the similar documents among some signatures. It can be used for one search only.

    For exact scores, `shingles` holds the shingles of each document. With `ranks`, matches that
    cannot be a document's best are left out, as `kernels.find_next_similar` describes.
    """

    def __init__(
        self,
        sketcher: Sketcher,
        signatures: U32,
        shingles: Ragged | None,
        cutoff: Cutoff,
        banding: Banding,
        ranks: I64 | None = None,
    ) -> None:
        size = self._size = len(signatures)
        self._signatures, self._shingles = signatures, shingles
        self._comparison = (
            signatures, cutoff.min_agreements, *(shingles or _NO_SHINGLES), cutoff.threshold
        )  # fmt: skip
        # A hash table for each band, laid out as `kernels.py` describes.
        self._buckets = (
            sketcher.band_postings(signatures, None, banding),
            np.zeros((banding.bands, size + 1), np.uint32),
            np.zeros((size, banding.bands), np.uint32),
            np.zeros(size, np.uint8),
        )
        self._scan = (empty_planes(signatures), np.zeros(1, np.uint8), np.empty(size, np.uint32))
        self._ranks = _NO_RANKS if ranks is None else ranks
        self._last_compared_with = np.zeros(size, np.int64)
        self._kept_row = -1

    def later_neighbours(self) -> Iterator[Neighbours]:
        """Yield each document that is similar to later ones, so that every pair appears once."""
        kernels.fill_buckets(*self._buckets)
        return self._walk(_NO_FLAGS)

    def similar_groups(self) -> Iterator[tuple[list[int], list[int], float]]:
        """Cover the same pairs as `later_neighbours`, but with copies gathered into groups.

        Each item holds the rows of two groups, and the similarity of every pair between them. The
        pairs within a group come first, as items that hold the same list twice.
        """
        keys, shingles = self._buckets[0], self._shingles
        groups = group_copies(self._signatures, lambda row: shingles and shingles.at(row).tobytes())
        for first, rows in groups.items():
            if keys[first, 0] != kernels.NO_POSTING:  # Blank texts do not even match each other.
                keys[rows[1:], 0] = kernels.NO_POSTING  # The first row stands in for the others.
                yield rows, rows, 1.0
        for row, others, similarities in self.later_neighbours():
            rows = groups.get(row) or [row]
            for other, similarity in zip(others, similarities, strict=True):
                yield rows, groups.get(other) or [other], similarity

    def earlier_kept_neighbours(self, always_yield: U8) -> Iterator[Neighbours]:
        """Yield each document that is similar to earlier, kept ones, or is flagged to be yielded.

        A document that is not yielded is kept. One that is yielded is dropped, unless the caller
        calls `keep` before asking for the next.
        """
        return self._walk(always_yield)

    def keep(self, row: int) -> None:
        """Keep the document that was just yielded, so that later ones are compared with it."""
        self._kept_row = row

    def _walk(self, always_yield: U8) -> Iterator[Neighbours]:
        others, scores = np.empty(self._size, np.int64), np.empty(self._size, np.float64)
        start = 0
        while True:
            row, count = kernels.find_next_similar(
                *self._comparison, *self._buckets, *self._scan,
                start, always_yield, self._ranks, self._last_compared_with, others, scores,
            )  # fmt: skip
            if row == self._size:
                return
            yield row, others[:count].tolist(), scores[:count].tolist()
            # Given `~row`, the kernel first puts that document into the buckets.
            start = ~row if self._kept_row == row else row + 1

    def cluster_roots(self) -> I64:
        """Return, for each document, the row of the first document in its cluster."""
        parents = np.arange(self._size, dtype=np.uint32)
        skips = np.zeros(self._buckets[0].shape, np.uint32)
        kernels.find_clusters(
            *self._comparison, *self._buckets, *self._scan,
            skips, self._last_compared_with, parents,
        )  # fmt: skip
        return parents.astype(np.int64)
