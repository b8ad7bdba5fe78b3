"""Estimating how much of a text is shared with another, from its fingerprints alone."""

from collections.abc import Container, Sequence

from neardex.sketch.winnowing import WORD_WEIGHT, Winnower


def estimate_coverage(
    fingerprints: Sequence[int], other: Container[int], winnower: Winnower
) -> float:
    """Estimate the share of a text's words that lie in passages which another text has too.

    `fingerprints` are the text's, in order. `other` holds the other text's fingerprints or
    shingles. The estimate is exactly 1 if the text is a part of the other, with no changes.
    """
    gaps = bytes(map(other.__contains__, fingerprints)).split(b"\1")
    if len(gaps) == 1:
        return 0.0
    # Winnowing keeps, on average, two of every `shingles_per_run + 1` shingles.
    shingles_per_run = (winnower.run_weight - winnower.shingle_weight) / WORD_WEIGHT + 1
    words_per_fingerprint = (shingles_per_run + 1) / 2
    overhang = winnower.shingle_weight / WORD_WEIGHT - 1
    # One changed word spoils every shingle that includes it, so a gap between two shared passages
    # is `overhang` words shorter than its fingerprints suggest.
    first, *inner, last = gaps
    unshared = (len(first) + len(last)) * words_per_fingerprint
    unshared += sum(max(len(gap) * words_per_fingerprint - overhang, 1) for gap in inner if gap)
    return 1 - unshared / (len(fingerprints) * words_per_fingerprint + overhang)
