"""The self-join, which compares documents with one another in memory. See `kernels.py` for how."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from neardex.jit import I64, U8, U32, U64
from neardex.search import kernels
from neardex.search.criteria import Cutoff
from neardex.settings import Banding
from neardex.sketch import lsh, sorting
from neardex.sketch.sketcher import Sketcher
from neardex.text.encoding import Ragged

_NO_SHINGLES = Ragged(np.empty(0, np.uint64), np.empty(0, np.int64))
_NO_FLAGS, _NO_PARENTS = np.empty(0, np.uint8), np.empty(0, np.uint32)
# After each call of a kernel, a thread has to wait for the GIL, which another may hold for long.
_ROWS_PER_CALL = 1024

Neighbours = tuple[int, list[int], list[float]]
"""A document's row, the rows of others that are similar to it, and their similarities."""


def group_copies(signatures: U32, details: Callable[[int], Hashable]) -> dict[int, list[int]]:
    """Return each group of two or more identical rows, in ascending order, under its first row.

    Rows are identical if their signatures are equal, and so are their `details`: whatever else a
    comparison looks at.
    """
    if len(signatures) < 2:
        return {}
    # Most rows have no copy, and a sum that no other row has is a quick proof of that.
    sums = signatures.sum(axis=1, dtype=np.uint32)
    repeated = sorting.repeats(np.sort(sums))
    groups: dict[Hashable, list[int]] = {}
    for row in np.flatnonzero(np.isin(sums, repeated)).tolist() if len(repeated) else ():
        groups.setdefault((signatures[row].tobytes(), details(row)), []).append(row)
    return {rows[0]: rows for rows in groups.values() if len(rows) > 1}


def partition_masks(partitions: Sequence[Hashable]) -> U64:
    """Return a mask for each row's keys, which differs between any two partitions."""
    numbers: dict[Hashable, int] = {}
    numbered = np.array([numbers.setdefault(each, len(numbers)) for each in partitions], np.uint64)
    return numbered * np.uint64(0x9E3779B97F) << np.uint64(lsh.OFFSET_BITS)


class Matcher:
    """Finds the similar documents among some signatures. It can be used for one search only.

    For exact scores, `shingles` holds the shingles of each document. With `partitions`, documents
    match only others with the same value. With `best_of`, the documents' ids, only the best match
    of each is found, and of equally similar ones the first in order of id.
    """

    def __init__(
        self,
        sketcher: Sketcher,
        signatures: U32,
        shingles: Ragged | None,
        cutoff: Cutoff,
        banding: Banding,
        partitions: Sequence[Hashable] = (),
        best_of: Sequence[Any] = (),
    ) -> None:
        size = self.size = len(signatures)
        self._signatures, self._shingles = signatures, shingles
        self._cutoff = cutoff
        masks = partition_masks(partitions) if partitions else None
        # A hash table for each band, laid out as `kernels.py` describes.
        self._buckets = (
            sketcher.band_postings(signatures, masks, banding),
            np.zeros((banding.bands, size + 1), np.uint32),
            np.zeros((size, banding.bands), np.uint32),
            np.zeros(size, np.uint8),
        )
        self._ranks = np.argsort(sorted(range(len(best_of)), key=best_of.__getitem__))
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

        def details(row: int) -> Hashable:  # The key tells partitions apart.
            return int(keys[row, 0]) >> lsh.OFFSET_BITS, shingles and shingles.at(row).tobytes()

        groups = group_copies(self._signatures, details)
        for first, rows in groups.items():
            if keys[first, 0] != kernels.NO_POSTING:  # Blank texts do not even match each other.
                keys[rows[1:], 0] = kernels.NO_POSTING  # The first row stands in for the others.
                yield rows, rows, 1.0
        for row, others, similarities in self.later_neighbours():
            rows = groups.get(row) or [row]
            for other, similarity in zip(others, similarities, strict=True):
                yield rows, groups.get(other) or [other], similarity

    def earlier_kept_neighbours(self, always_yield: U8, may_keep: bool) -> Iterator[Neighbours]:
        """Yield each document that is similar to earlier, kept ones, or is flagged to be yielded.

        A document that is not yielded is kept. One that is yielded is dropped, unless the caller
        `may_keep` some, and calls `keep` before asking for the next.
        """
        return self._walk(always_yield, at_once=1 if may_keep else _ROWS_PER_CALL)

    def keep(self, row: int) -> None:
        """Keep the document that was just yielded, so that later ones are compared with it."""
        self._kept_row = row

    def _walk(
        self, always_yield: U8, parents: U32 = _NO_PARENTS, at_once: int = _ROWS_PER_CALL
    ) -> Iterator[Neighbours]:
        size, signatures, cutoff, start = self.size, self._signatures, self._cutoff, 0
        shingles, bounds = self._shingles or _NO_SHINGLES
        scan = kernels.empty_planes(signatures), np.zeros(1, np.uint8), np.empty(size, np.uint32)
        compared, skips = np.zeros(size, np.int64), np.zeros_like(self._buckets[2][: len(parents)])
        found, ranks = np.empty((at_once, 3), np.int64), self._ranks
        others, scores = np.empty(size + at_once, np.int64), np.empty(size + at_once, np.float64)
        while start < size:
            start, count = kernels.find_next_similar(
                signatures, cutoff.min_agreements, shingles, bounds, cutoff.threshold,
                *self._buckets, *scan,
                start, always_yield, ranks, compared, found, others, scores, parents, skips,
            )  # fmt: skip
            for row, first, stop in found[:count].tolist():
                yield row, others[first:stop].tolist(), scores[first:stop].tolist()
                if self._kept_row == row:
                    # Given `~row`, the kernel first puts that document into the buckets. That is
                    # needless if it would lose every tie to its copy.
                    is_copy = stop and len(ranks) and scores[0] == 1
                    start = start if is_copy and ranks[others[0]] < ranks[row] else ~row

    def cluster_roots(self) -> I64:
        """Return, for each document, the row of the first document in its cluster."""
        parents = np.arange(self.size, dtype=np.uint32)
        next(self._walk(_NO_FLAGS, parents), None)
        return parents.astype(np.int64)
