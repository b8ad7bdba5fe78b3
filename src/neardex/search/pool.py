"""Documents held in memory and compared with one another."""

from collections.abc import Generator, Iterator

import numpy as np

from neardex.jit import I64, U8, U32
from neardex.search import kernels
from neardex.search.criteria import Bar
from neardex.sketch.sketcher import Sketcher
from neardex.text.tokenizer import Ragged

_NO_SHINGLES = Ragged(np.empty(0, np.uint64), np.empty(0, np.int64))
_NO_STOPS = np.empty(0, np.uint8)

Alike = tuple[int, list[int], list[float]]
"""A document's place in the pool, the places of others that it is like, and their scores."""


class Pool:
    """With `shingles`, scores are exact. A pool serves one call of one of its methods."""

    def __init__(
        self,
        sketcher: Sketcher,
        signatures: U32,
        bar: Bar,
        shingles: Ragged | None = None,
        as_query: bool = False,
    ) -> None:
        banding = bar.banding(sketcher.settings, shingles is not None, as_query)
        self._size = len(signatures)
        self._arguments = (
            signatures, bar.agreements, *(shingles or _NO_SHINGLES), bar.threshold,
            sketcher.band_postings(signatures, banding),
            np.zeros((banding.bands, self._size + 1), np.uint32),
            np.zeros((self._size, banding.bands), np.uint32),
        )  # fmt: skip
        self._compared = np.zeros(self._size, np.int64)

    def pairs(self) -> Iterator[Alike]:
        """Each document that is like later ones, in order."""
        kernels.enter_all(*self._arguments[-3:])
        return self._walk(_NO_STOPS)

    def sieve(self, stops: U8) -> Generator[Alike, bool | None, None]:
        """Keep the first of each set of near-copies.

        Yields each document that is like earlier kept ones, or is marked in `stops`. Send True to
        keep it, or nothing to drop it. Documents that are not yielded are kept.
        """
        return self._walk(stops)

    def _walk(self, stops: U8) -> Generator[Alike, bool | None, None]:
        others, scores = np.empty(self._size, np.int64), np.empty(self._size, np.float64)
        start = 0
        while True:
            i, count = kernels.next_alike(
                *self._arguments, start, stops, self._compared, others, scores
            )
            if i == self._size:
                return
            keep = yield i, others[:count].tolist(), scores[:count].tolist()
            start = ~i if keep else i + 1

    def groups(self) -> I64:
        """For each document, the place of the first one in its connected group."""
        parents = np.arange(self._size, dtype=np.uint32)
        skips = np.zeros(self._arguments[-1].shape, np.uint32)
        kernels.connect(*self._arguments, skips, self._compared, parents)
        return parents.astype(np.int64)
