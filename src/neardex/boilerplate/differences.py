"""Telling different texts on one template from edited copies of one text.

Both have most of their words in common. But the texts on a template each have a long part of their
own, or else they all vary at the same place. The edits in copies are short and scattered.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neardex.boilerplate.shingles import ShingledText
from neardex.jit import U64
from neardex.sketch import winnowing

_LONG_GAP_WEIGHT = 15 * winnowing.WORD_WEIGHT


class _Gap(NamedTuple):
    """A part of a text that few of the other texts have."""

    start: int
    end: int
    weight: int
    neighbours: list[tuple[str, int]]
    """What identifies its place in the template: the common shingles, or an end, beside it."""


def has_different_texts(texts: Sequence[ShingledText], needed: int) -> bool:
    """Say whether at least `needed` of these texts differ by more than scattered edits."""
    hashes, counts = np.unique(
        np.concatenate([text.distinct_hashes for text in texts]), return_counts=True
    )
    common = hashes[counts >= max(3, len(texts) / 3)]
    gaps_by_text = [_find_gaps(text, common) for text in texts]
    gaps_at = Counter(
        place
        for gaps in gaps_by_text
        for place in {place for gap in gaps for place in gap.neighbours}
    )
    varying_places = {place for place, count in gaps_at.items() if count >= max(4, len(texts) / 4)}

    different: list[set[int]] = []
    for text, gaps in zip(texts, gaps_by_text, strict=True):
        own: set[int] = set()
        for gap in gaps:
            if gap.weight >= _LONG_GAP_WEIGHT or not varying_places.isdisjoint(gap.neighbours):
                own |= _gap_content(text, gap)
        if own and all(2 * len(own & other) < len(own | other) for other in different):
            different.append(own)
            if len(different) >= needed:
                return True
    return False


def _find_gaps(text: ShingledText, common: U64) -> list[_Gap]:
    is_common = text.shingles_among(common)
    is_own = ~text.covered_by(is_common) & (text.units != winnowing.IGNORED)
    common_starts = np.flatnonzero(is_common)
    weights = winnowing.weights(text.units)
    gaps = []
    for start, end in np.flatnonzero(np.diff(is_own, prepend=False, append=False)).reshape(-1, 2):
        following = int(common_starts.searchsorted(start))
        neighbours = [
            (side, int(text.hashes[common_starts[at]]))
            for side, at in (("before", following - 1), ("after", following))
            if 0 <= at < len(common_starts)
        ]
        # Several texts may begin their own parts with the same words, which then count as common.
        if end == len(text.units):
            neighbours.append(("end", 0))
        if start == 0:
            neighbours.append(("start", 0))
        gaps.append(_Gap(start, end, int(weights[start:end].sum()), neighbours))
    return gaps


def _gap_content(text: ShingledText, gap: _Gap) -> set[int]:
    """Return the shingles that start in a gap, and a hash of the gap, which may be too short."""
    start, end = gap.start, gap.end
    shingles = text.hashes[start:end][text.lengths[start:end] > 0]
    return {*shingles.tolist(), hash(tuple(text.units[start:end].tolist()))}
