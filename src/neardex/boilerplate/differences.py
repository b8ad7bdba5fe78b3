"""Telling different texts on one template from edited copies of one text.

Both have most of their words in common. But the texts on a template each have a long part of their
own, or else they all vary at the same place. The edits in copies are short and scattered.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neardex.jit import I64, U64
from neardex.sketch import sorting, winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.text import encoding
from neardex.text.encoding import Text
from neardex.text.ragged import Ragged

_SHINGLE_WEIGHT = 5 * winnowing.WORD_WEIGHT
_LONG_GAP_WEIGHT = 15 * winnowing.WORD_WEIGHT


class ShingledText(NamedTuple):
    """A text, with its units and the five-word shingle that starts at each of them."""

    text: Text
    units: U64
    offsets: I64
    """A row of (start, end) for each unit."""
    hashes: U64
    lengths: I64
    """The number of units in each shingle, or 0 where none starts."""
    distinct_hashes: U64

    @classmethod
    def of(cls, text: Text, sketcher: Sketcher) -> "ShingledText":
        """Split a text. What the settings already ignore is in none of its shingles."""
        units, offsets, _ = sketcher.winnower.locate(encoding.encode(text))
        units = units.copy()  # It is a view of a much larger buffer.
        hashes, lengths = winnowing.shingles(Ragged.single(units), _SHINGLE_WEIGHT)
        return cls(text, units, offsets, hashes, lengths, sorting.unique(hashes[lengths > 0]))

    def covered_by(self, is_chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Say for each unit whether it lies in one of the chosen shingles."""
        positions = np.arange(len(self.units))
        return positions < np.maximum.accumulate((positions + self.lengths) * is_chosen)


class _Gap(NamedTuple):
    """A part of a text that few of the other texts have."""

    weight: int
    neighbours: list[tuple[str, int]]
    """The common shingles just before and after it, which identify its place in the template."""
    content: set[int]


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
    for gaps in gaps_by_text:
        own: set[int] = set()
        for gap in gaps:
            if gap.weight >= _LONG_GAP_WEIGHT or not varying_places.isdisjoint(gap.neighbours):
                own |= gap.content
        if own and all(2 * len(own & other) < len(own | other) for other in different):
            different.append(own)
            if len(different) >= needed:
                return True
    return False


def _find_gaps(text: ShingledText, common: U64) -> list[_Gap]:
    is_common = np.isin(text.hashes, common)
    is_own = ~text.covered_by(is_common) & (text.units != winnowing.IGNORED)
    common_starts = np.flatnonzero(is_common)
    shingle_ends = np.arange(len(text.units)) + text.lengths
    gaps = []
    for start, end in np.flatnonzero(np.diff(is_own, prepend=False, append=False)).reshape(-1, 2):
        following = int(common_starts.searchsorted(start))
        neighbours = [
            (side, int(text.hashes[common_starts[at]]))
            for side, at in (("before", following - 1), ("after", following))
            if 0 <= at < len(common_starts)
        ]
        overlapping = text.hashes[:end][(shingle_ends[:end] > start) & (text.lengths[:end] > 0)]
        units = text.units[start:end]
        # A short gap beside ignored text is in no shingle, so its units are included as well.
        content = {*overlapping.tolist(), hash(tuple(units.tolist()))}
        gaps.append(_Gap(int(winnowing.weights(units).sum()), neighbours, content))
    return gaps
