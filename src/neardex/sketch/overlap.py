"""Estimating how much of a text is shared with another, from its fingerprints alone."""

import numpy as np

from neardex.jit import F64, I64, U64, kernel
from neardex.sketch.minhash import is_in_table
from neardex.sketch.winnowing import WORD_WEIGHT, Winnower
from neardex.text.ragged import Ragged


def estimate_coverages(fingerprints: Ragged, other: U64, winnower: Winnower) -> list[float]:
    """For each text, estimate the share of its words that lie in passages of one other text.

    The estimate is exactly 1 if a text is a part of the other, with no changes.

    Args:
        fingerprints: The fingerprints of each text, in the order in which they occur.
        other: A `minhash.shingle_table` of the other text's fingerprints or shingles.
        winnower: The winnower that made the fingerprints.
    """
    # Winnowing keeps, on average, two of every `shingles_per_run + 1` shingles.
    shingles_per_run = (winnower.run_weight - winnower.shingle_weight) / WORD_WEIGHT + 1
    words_per_fingerprint = (shingles_per_run + 1) / 2
    overhang = winnower.shingle_weight / WORD_WEIGHT - 1
    coverages = np.empty(len(fingerprints.bounds) - 1, np.float64)
    _estimate_coverages(*fingerprints, other, words_per_fingerprint, overhang, coverages)
    estimates: list[float] = coverages.tolist()
    return estimates


@kernel("uint64[]", "int64[]", "uint64[]", "float64", "float64", "float64[]!", allocates=False)
def _estimate_coverages(
    fingerprints: U64,
    bounds: I64,
    other: U64,
    words_per_fingerprint: float,
    overhang: float,
    coverages: F64,
) -> None:
    """Add up each text's gaps, which are its runs of fingerprints that `other` does not hold.

    `overhang` is the number of words in a shingle after the first.
    """
    for text in range(len(coverages)):
        start, end = bounds[text], bounds[text + 1]
        unshared_words, gap, shares_any = 0.0, 0, False
        for i in range(np.uint64(start), np.uint64(end)):
            if not is_in_table(other, fingerprints[i]):
                gap += 1
                continue
            if shares_any and gap:
                # One changed word spoils every shingle that includes it, so a gap between two
                # shared passages is `overhang` words shorter than its fingerprints suggest.
                unshared_words += max(gap * words_per_fingerprint - overhang, 1.0)
            else:
                unshared_words += gap * words_per_fingerprint
            gap, shares_any = 0, True
        unshared_words += gap * words_per_fingerprint
        words = (end - start) * words_per_fingerprint + overhang
        coverages[text] = 1 - unshared_words / words if shares_any else 0.0
