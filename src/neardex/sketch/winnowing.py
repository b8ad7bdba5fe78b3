"""Fingerprints for passage search, chosen by winnowing (Schleimer, Wilkerson and Aiken, 2003).

Passage search finds the *runs* of at least `passage_words` words that two texts share. A shingle
here is a little shorter than such a run, so every run contains several. A document stores only the
smallest shingle hash of each of its runs, and these are its *fingerprints*. A query looks up all of
its own shingles, so it finds a fingerprint wherever it shares a run with the document.

The functions work on *units*, which come from `Tokenizer.units`. A unit is the hash of a word, a
symbol, or one character in a script without spaces. Its *weight* is its length in quarters of a
word: 4 for a word or a symbol, 2 for a Han character and 1 for a Thai character. The lengths of
runs and shingles are given as weights too.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from neardex.jit import I64, U64, helper, kernel
from neardex.sketch import lsh, sorting
from neardex.text import encoding
from neardex.text.ragged import Ragged
from neardex.text.tokenizer import Tokenizer

u64: Any = np.uint64
WORD_WEIGHT = 4
WEIGHT_MASK = u64(3)  # These bits of a unit say how many times to halve `WORD_WEIGHT`.
# This replaces each unit of ignored boilerplate. It weighs 0, and no shingle or run crosses it.
IGNORED = u64(3)
NO_SHINGLE = u64(2**64 - 1)
HASH_MULTIPLIER = u64(0xD1342543DE82EF95)
INVERSE_MULTIPLIER = u64(pow(int(HASH_MULTIPLIER), -1, 2**64))


class Shingles(NamedTuple):
    """The shingle that starts at each unit of some texts."""

    hashes: U64
    """The shingle's hash, or `NO_SHINGLE` if too little text follows the unit."""
    lengths: I64
    """The number of units in the shingle, or 0 if there is no shingle."""


def weights(units: U64) -> I64:
    """Return the weight of each unit, which is its length in quarters of a word."""
    return np.asarray(WORD_WEIGHT >> (units & WEIGHT_MASK).view(np.int64))


class Winnower:
    """Turns texts into units and fingerprints, for one choice of settings.

    Args:
        tokenizer: Splits the texts into units.
        words: The number of words in the shortest run to find.
        ignored_texts: The encoded boilerplate texts whose passages are to be ignored.

    Attributes:
        run_weight: The weight of the shortest run to find.
        shingle_weight: The weight of a shingle.
        words_per_fingerprint: How many words of a text a fingerprint stands for, on average.
        overhang: The number of words in a shingle after the first.
        fingerprints_per_gap: How many more fingerprints than words a change to a text spoils.
    """

    def __init__(self, tokenizer: Tokenizer, words: int, ignored_texts: Sequence[bytes]) -> None:
        self._tokenizer = tokenizer
        self.run_weight = words * WORD_WEIGHT
        # A shingle is two words shorter than a run, so about half of the shingles are stored. For
        # short runs the difference is smaller, since shingles of very few words are in every text.
        self.shingle_weight = (words - min(2, words // 4)) * WORD_WEIGHT
        # Winnowing keeps, on average, two of every `shingles_per_run + 1` shingles.
        shingles_per_run = (self.run_weight - self.shingle_weight) / WORD_WEIGHT + 1
        self.words_per_fingerprint = (shingles_per_run + 1) / 2
        self.overhang = self.shingle_weight / WORD_WEIGHT - 1
        self.fingerprints_per_gap = math.ceil(self.overhang / self.words_per_fingerprint)
        self._ignored = np.empty(0, np.uint64)
        if ignored_texts:
            units = tokenizer.units(encoding.pack(ignored_texts))
            hashes, lengths = shingles(units, self.shingle_weight)
            self._ignored = sorting.unique(hashes[lengths > 0])

    def units(self, packed: encoding.PackedTexts) -> Ragged:
        """Return the units of each text, with `IGNORED` in the place of each ignored one."""
        return self._mask_boilerplate(self._tokenizer.units(packed))

    def fingerprints(self, packed: encoding.PackedTexts) -> Ragged:
        """Return the fingerprints of each text."""
        units = self.units(packed)
        hashes, lengths = shingles(units, self.shingle_weight)
        _winnow(*units, lengths, self.run_weight, hashes)
        return Ragged(hashes[: units.bounds[-1]].copy(), units.bounds)

    def locate(self, encoded: bytes) -> tuple[U64, I64]:
        """Return the units of one text, and a row of (start, end) in the text for each of them."""
        units, offsets = self._tokenizer.located_units(encoded)
        return self._mask_boilerplate(Ragged.single(units)).values, offsets

    def _mask_boilerplate(self, units: Ragged) -> Ragged:
        """Overwrite with `IGNORED` each unit that lies in a shingle of the ignored texts."""
        if len(self._ignored):
            hashes, lengths = shingles(units, self.shingle_weight)
            nearest = self._ignored.take(self._ignored.searchsorted(hashes), mode="clip")
            positions = np.arange(len(hashes))
            # For each unit, find the furthest end of the ignored shingles that have started so far.
            ignored_until = np.maximum.accumulate((positions + lengths) * (nearest == hashes))
            units.values[: len(hashes)][positions < ignored_until] = IGNORED
        return units


def shingles(units: Ragged, shingle_weight: int) -> Shingles:
    """Hash the shingle at each unit: the fewest units from there that reach `shingle_weight`."""
    count = units.bounds[-1]
    result = Shingles(np.empty(count, np.uint64), np.empty(count, np.int64))
    _hash_shingles(*units, shingle_weight, *result)
    return result


def posting_keys(hashes: U64) -> U64:
    """Turn shingle hashes or fingerprints into the keys under which they are stored.

    Fingerprints are minima, so most of them are small numbers. Multiplying spreads them evenly over
    the range of keys, as segments require.
    """
    return np.asarray((hashes * HASH_MULTIPLIER) & lsh.KEY_MASK)


def postings(fingerprints: Ragged, offsets: U64) -> U64:
    """Return the sorted, distinct postings for some texts' fingerprints.

    `offsets[i]` is the number that identifies text `i` in the low bits of its postings.
    """
    keys = posting_keys(fingerprints.values)
    return sorting.unique(keys ^ np.repeat(offsets, np.diff(fingerprints.bounds)))


@helper
def unit_weight(unit: Any) -> Any:
    return np.int64(u64(WORD_WEIGHT) >> (unit & WEIGHT_MASK))


@helper
def mix_bits(value: Any) -> Any:
    """Scramble a 64-bit value, so that similar values give very different results."""
    value = (value ^ (value >> u64(32))) * u64(0xBF58476D1CE4E5B9)
    return (value ^ (value >> u64(29))) * u64(0x94D049BB133111EB)


@kernel("uint64[]", "int64[]", "int64", "uint64[]!", "int64[]!")
def _hash_shingles(units: U64, bounds: I64, shingle_weight: int, hashes: U64, lengths: I64) -> None:
    """Hash the shingle that starts at each unit, with a rolling hash over `units[start:end]`.

    Args:
        units: The units of all the texts.
        bounds: The range of `units` that belongs to each text.
        shingle_weight: The weight that a shingle must reach.
        hashes: Receives `Shingles.hashes`.
        lengths: Receives `Shingles.lengths`.
    """
    for text in range(len(bounds) - 1):
        end, text_end = u64(bounds[text]), u64(bounds[text + 1])
        state, power, weight = u64(0), u64(1), 0
        for start in range(end, text_end):
            # Add units at the end until the shingle is long enough.
            end = max(end, start)
            while weight < shingle_weight and end < text_end and units[end] != IGNORED:
                state = state * HASH_MULTIPLIER + mix_bits(units[end])
                power *= HASH_MULTIPLIER
                weight += unit_weight(units[end])
                end += u64(1)
            is_whole = weight >= shingle_weight
            hashes[start] = min(mix_bits(state), NO_SHINGLE - u64(1)) if is_whole else NO_SHINGLE
            lengths[start] = end - start if is_whole else u64(0)
            # Take the first unit out again. `power` becomes its multiplier in the hash.
            if start < end:
                power *= INVERSE_MULTIPLIER
                state -= mix_bits(units[start]) * power
                weight -= unit_weight(units[start])


@kernel("uint64[]", "int64[]!", "int64[]", "int64", "uint64[]!")
def _winnow(units: U64, bounds: I64, lengths: I64, run_weight: int, hashes: U64) -> None:
    """Choose the fingerprints, which are the smallest shingle hash of each run.

    Args:
        units: The units of all the texts.
        bounds: The range of `units` that belongs to each text. It is overwritten with the range of
            `hashes` that holds the text's fingerprints.
        lengths: `Shingles.lengths` for these units.
        run_weight: The weight that a run must reach.
        hashes: `Shingles.hashes` for these units. It is overwritten with the fingerprints.
    """
    kept = text_start = u64(0)
    for text in range(len(bounds) - 1):
        end, text_end, weight = text_start, u64(bounds[text + 1]), 0
        previous = NO_SHINGLE
        for start in range(text_start, text_end):
            # Add units at the end until `units[start:end]` is a whole run.
            end = max(end, start)
            while weight < run_weight and end < text_end and units[end] != IGNORED:
                weight += unit_weight(units[end])
                end += u64(1)
            # Keep the smallest shingle inside the run, unless the previous run chose the same one.
            if weight >= run_weight:
                smallest, i = NO_SHINGLE, start
                while i < end and lengths[i] and i + u64(lengths[i]) <= end:
                    smallest = min(smallest, hashes[i])
                    i += u64(1)
                hashes[kept] = smallest
                kept += u64(smallest != previous)
                previous = smallest
            weight -= unit_weight(units[start])
        bounds[text + 1] = kept
        text_start = text_end
