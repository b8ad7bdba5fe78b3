"""Splitting texts into the shingles by which boilerplate is found.

They have five words, whatever the settings. Symbols count as words, since the records on a template
may differ in nothing else. See `sketch.winnowing` for units and their weights.
"""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neardex.jit import I64, U64
from neardex.sketch import sorting, winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.text import encoding
from neardex.text.encoding import Ragged, Text

_SHINGLE_WEIGHT = 5 * winnowing.WORD_WEIGHT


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

    def shingles_among(self, sorted_hashes: U64) -> NDArray[np.bool_]:
        """Say for each unit whether the shingle that starts there has one of these hashes."""
        if not len(sorted_hashes):
            return np.zeros(len(self.hashes), np.bool_)
        nearest = sorted_hashes.take(sorted_hashes.searchsorted(self.hashes), mode="clip")
        return np.asarray(nearest == self.hashes)

    def covered_by(self, is_chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Say for each unit whether it lies in one of the chosen shingles."""
        positions = np.arange(len(self.units))
        return positions < np.maximum.accumulate((positions + self.lengths) * is_chosen)

    def weight_of_words(self, positions: I64) -> int:
        """Return the weight of the units at these positions, leaving out the symbols."""
        firsts = (self.text[offset][:1] for offset in self.offsets[positions, 0].tolist())
        is_word = [not first or unicodedata.category(first)[0] not in "PS" for first in firsts]
        return int(winnowing.weights(self.units[positions]).sum(where=np.array(is_word, np.bool_)))


def shingle_texts(texts: Sequence[Text], sketcher: Sketcher) -> list[ShingledText]:
    """Split each text. What the settings already ignore is in none of the shingles."""

    def split(text: Text) -> ShingledText:
        units, offsets = sketcher.tokenizer.located_units(encoding.encode(text))
        return _shingle(text, units.copy(), offsets)  # The units are a view of a large buffer.

    shingled = list(map(split, texts))
    if not sketcher.settings.ignore:
        return shingled
    ignored = sorting.unique(
        np.concatenate([split(text).distinct_hashes for text in sketcher.settings.ignore])
    )
    for text in shingled:
        text.units[text.covered_by(text.shingles_among(ignored))] = winnowing.IGNORED
    return [_shingle(text.text, text.units, text.offsets) for text in shingled]


def _shingle(text: Text, units: U64, offsets: I64) -> ShingledText:
    hashes, lengths = winnowing.shingles(Ragged.single(units), _SHINGLE_WEIGHT)
    return ShingledText(text, units, offsets, hashes, lengths, sorting.unique(hashes[lengths > 0]))
