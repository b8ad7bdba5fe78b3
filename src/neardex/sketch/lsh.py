"""Bands: how many to use, what they find, and their keys.

A *posting* is 64 bits: a 40-bit key over a 24-bit offset, which says whose key it is. Sorting
postings therefore brings equal keys together.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from neardex import validation
from neardex.jit import U32, U64, kernel
from neardex.limits import MAX_NUM_HASHES
from neardex.sketch import sorting

u: Any = np.uint64
KEY_BITS, OFFSET_BITS = 40, 24
OFFSET_MASK = u(2**OFFSET_BITS - 1)
KEY_MASK = ~OFFSET_MASK
NO_POSTING = u(2**64 - 1)  # Stands in for the bands of a text that matches nothing.

RECALL = 0.9899  # 99%, to the rounding at which 25 bands of 5 rows reach it at 0.7.


class Banding(NamedTuple):
    """A signature cut into `bands` bands of `rows` hashes."""

    bands: int
    rows: int

    def chance(self, similarity: float) -> float:
        """The chance that two documents this similar share a band."""
        return 1 - (1 - similarity**self.rows) ** self.bands

    def covers(self, threshold: float) -> bool:
        return self.chance(threshold) >= RECALL

    @property
    def lowest_threshold(self) -> float:
        """The lowest similarity, in hundredths, at which 99% of pairs are found."""
        return next(step / 100 for step in range(101) if self.covers(step / 100))

    @classmethod
    def for_threshold(cls, threshold: float, num_hashes: int = 128) -> "Banding":
        """The most rows that still cover `threshold`. Ranking removes the false candidates."""
        threshold = validation.number("threshold", threshold, 1)
        num_hashes = validation.integer("num_hashes", num_hashes, 1, MAX_NUM_HASHES)
        choices = (cls(num_hashes // rows, rows) for rows in range(num_hashes, 0, -1))
        return next((choice for choice in choices if choice.covers(threshold)), cls(num_hashes, 1))


@functools.lru_cache(maxsize=256)
def agreements_needed(threshold: float, num_hashes: int, exact: bool) -> int:
    """How many positions of two signatures must agree for the pair to be worth keeping."""
    if not exact or threshold in (0, 1):
        return next(count for count in range(num_hashes + 1) if count / num_hashes >= threshold)
    # The texts will decide, so allow for the estimate's noise: lose one pair in a thousand of
    # those lying right at the threshold (about three standard deviations).
    lost = 0.0
    for count in range(num_hashes):
        rest = num_hashes - count
        ways = math.lgamma(num_hashes + 1) - math.lgamma(count + 1) - math.lgamma(rest + 1)
        lost += math.exp(ways + count * math.log(threshold) + rest * math.log1p(-threshold))
        if lost > 0.001:
            return count
    return num_hashes


def band_postings(signatures: U32, banding: Banding, blank: U32) -> U64:
    """A row of postings per signature, with the row's number as their offset."""
    postings = np.empty((len(signatures), banding.bands), np.uint64)
    _fill(signatures, banding.rows, blank, postings)
    return postings


def in_order(postings: U64) -> U64:
    """The postings sorted, without those of blank texts."""
    flat = sorting.in_order(postings.ravel())
    if len(flat) and flat[-1] == NO_POSTING:
        return flat[: flat.searchsorted(NO_POSTING)]
    return flat


@kernel("uint32[][]", "int64", "uint32[]", "uint64[][]!")
def _fill(signatures: U32, rows: int, blank: U32, postings: U64) -> None:
    for document in range(len(signatures)):
        signature = signatures[document]
        same = 0
        while same < len(blank) and signature[same] == blank[same]:
            same += 1
        for band in range(postings.shape[1]):
            state = u(band + 1) << u(32)
            for j in range(u(band * rows), u(band * rows + rows)):
                state = (state ^ u(signature[j])) * u(0xBF58476D1CE4E5B9)
                state ^= state >> u(29)
            key = min((state * u(0x94D049BB133111EB)) & KEY_MASK, KEY_MASK - OFFSET_MASK - u(1))
            posting = key | (u(document) & OFFSET_MASK)
            postings[document, band] = NO_POSTING if same == len(blank) else posting
