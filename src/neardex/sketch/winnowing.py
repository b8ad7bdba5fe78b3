"""Fingerprints for passage search, chosen by winnowing (Schleimer, Wilkerson and Aiken, 2003).

Passage search finds the *runs* of at least `passage_words` words that two texts share. A shingle
here is a little shorter than such a run, so every run contains several. A document stores only the
smallest shingle hash of each of its runs, and these are its *fingerprints*. A query looks up all of
its own shingles, so it finds a fingerprint wherever it shares a run with the document.

The functions work on *units*, which come from `Tokenizer.units`. A unit is the hash of a word, a
symbol, or one character in a script without spaces. Its *weight* is its length in quarters of a
word: 4 for a word or a symbol, 2 for a Han character and 1 for a Thai character. The lengths of
runs and shingles are given as weights too.

A *window* is a range of units that is just long enough to be a run, so the runs that two texts
share are covered by the windows that they share. `LocatedText` finds them, exactly or from the
fingerprints of one text.
"""

import functools
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from neardex.jit import F64, I64, U32, U64, helper, kernel, u64
from neardex.results import Passage, Span
from neardex.sketch import lsh, minhash, sorting
from neardex.sketch.minhash import is_in_table
from neardex.text import encoding
from neardex.text.encoding import Ragged
from neardex.text.tokenizer import Tokenizer

WORD_WEIGHT = 4
WEIGHT_MASK = u64(3)  # These bits of a unit say how many times to halve `WORD_WEIGHT`.
# This replaces each unit of ignored boilerplate. It weighs 0, and no shingle or run crosses it.
IGNORED = u64(3)
NO_SHINGLE = u64(2**64 - 1)
HASH_MULTIPLIER = u64(0xD1342543DE82EF95)
INVERSE_MULTIPLIER = u64(pow(int(HASH_MULTIPLIER), -1, 2**64))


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


def shingles(units: Ragged, shingle_weight: int) -> tuple[U64, I64]:
    """Find the shingle at each unit: the fewest units from there that reach `shingle_weight`.

    Returns each one's hash and its number of units, which are `NO_SHINGLE` and 0 where too little
    text follows the unit.
    """
    hashes, lengths = np.empty(units.bounds[-1], np.uint64), np.empty(units.bounds[-1], np.int64)
    _hash_shingles(*units, shingle_weight, hashes, lengths)
    return hashes, lengths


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
        hashes: Receives the hash of each shingle, as `shingles` describes.
        lengths: Receives their lengths.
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
        lengths: The length of the shingle at each unit.
        run_weight: The weight that a run must reach.
        hashes: The hash of that shingle. It is overwritten with the fingerprints.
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


CoveredSpans = tuple[float, list[Span]]
"""The share of a text's words that lie in some spans, from 0 to 1, and those spans."""


class Ranges(NamedTuple):
    """Ranges of a text's units, in order of their starts, with the hash of each."""

    hashes: U64
    starts: I64
    ends: I64


class LocatedText:
    """One text, split into units. What is worked out about it serves all of its comparisons."""

    def __init__(self, winnower: Winnower, encoded: bytes) -> None:
        self._winnower = winnower
        self.units, self.offsets = winnower.locate(encoded)
        """The units, and a row of (start, end) in the original text for each."""
        self._weight_before = np.concatenate(([0], weights(self.units).cumsum()))
        self.total_weight = int(self._weight_before[-1])

    @functools.cached_property
    def shingles(self) -> Ranges:
        """The shingles that fingerprints are chosen from."""
        weight = self._winnower.shingle_weight
        hashes, lengths = shingles(Ragged.single(self.units), weight)
        starts = np.flatnonzero(lengths)
        return Ranges(hashes[starts], starts, starts + lengths[starts])

    @functools.cached_property
    def windows(self) -> Ranges:
        hashes, starts, ends = np.empty((3, 2 * len(self.units)), np.int64)
        count = _hash_windows(self.units, self._winnower.run_weight, hashes.view(u64), starts, ends)
        return Ranges(hashes.view(u64)[:count], starts[:count], ends[:count])

    @functools.cached_property
    def _table(self) -> U64:
        return minhash.shingle_table(self.windows.hashes)

    def shared_with(self, other: "LocatedText") -> CoveredSpans:
        """Find exactly the parts of this text that lie in runs that it shares with another."""
        merged = np.empty((len(self.units), 2), np.int64)
        before, offsets = self._weight_before, self.offsets
        count, weight = _cover(*self.windows, other._table, before, offsets, merged)
        return weight / max(self.total_weight, 1), list(map(tuple, merged[:count].tolist()))

    def spans(self, starts: I64, ends: I64) -> list[Span]:
        """Convert each range of units, from `starts[i]` to `ends[i]`, to a span of the text."""
        offsets = self.offsets
        return list(zip(offsets[starts, 0].tolist(), offsets[ends - 1, 1].tolist(), strict=True))

    def passages(self, other: "LocatedText") -> list[Passage]:
        """List the runs that two texts share. Of a run that `other` repeats, one copy is listed."""
        slots = np.zeros(2 * len(other.windows.hashes) + 1, np.uint32)
        runs = np.empty((len(self.windows.hashes), 3), np.int64)
        count = _find_runs(self.units, *self.windows, other.units, *other.windows[:2], slots, runs)
        here, there, sizes = runs[:count].T
        return list(map(Passage, self.spans(here, here + sizes), other.spans(there, there + sizes)))

    def find(self, ranges: Ranges, documents: Ragged) -> dict[int, CoveredSpans]:
        """Find the parts of this text that each of many documents has too.

        Args:
            ranges: This text's `windows` or its `shingles`.
            documents: The hashes of each document's windows, or its fingerprints.

        Returns:
            The shared parts, by the document's index. Documents with none are left out.
        """
        count, found = 1024 + len(documents.values) // 4, np.empty(0, np.int64)
        while count > len(found):  # If that guess is too low, the loop runs twice.
            found = np.empty(count, np.int64)
            scratch = np.zeros((4, 2 * len(ranges.hashes) + 1), np.uint32)
            count = _find_occurrences(*ranges, *documents, scratch, found)
        if not count:
            return {}
        owners, occurrences = np.divmod(np.sort(found[:count]), 2**32)
        starts = ranges.starts[occurrences]
        # Find the furthest end so far. With its document in the high bits, each starts afresh.
        ends = np.maximum.accumulate(owners << 32 | scratch[3, occurrences]) & 0xFFFFFFFF

        # A merged range stops where the document changes, or where a gap follows.
        breaks = np.flatnonzero((owners[1:] != owners[:-1]) | (starts[1:] > ends[:-1]))
        firsts, lasts = np.concatenate(([0], breaks + 1)), np.concatenate((breaks, [len(ends) - 1]))
        owners, starts, ends = owners[firsts], starts[firsts], ends[lasts]

        weights = np.bincount(owners, self._weight_before[ends] - self._weight_before[starts])
        coverages, spans = (weights / self.total_weight).tolist(), self.spans(starts, ends)
        bounds = [*np.flatnonzero(np.diff(owners, prepend=-1)).tolist(), len(owners)]
        parts = zip(owners[bounds[:-1]].tolist(), pairwise(bounds), strict=True)
        return {owner: (coverages[owner], spans[first:stop]) for owner, (first, stop) in parts}


def estimate_coverages(fingerprints: Ragged, other: U64, winnower: Winnower) -> list[float]:
    """For each text, estimate the share of its words that lie in passages of one other text.

    The estimate is exactly 1 if a text is a part of the other, with no changes.

    Args:
        fingerprints: The fingerprints of each text, in the order in which they occur.
        other: A `minhash.shingle_table` of the other text's fingerprints or shingles.
        winnower: The winnower that made the fingerprints.
    """
    coverages = np.empty(len(fingerprints.bounds) - 1, np.float64)
    _estimate(*fingerprints, other, winnower.words_per_fingerprint, winnower.overhang, coverages)
    estimates: list[float] = coverages.tolist()
    return estimates


@kernel("uint64[]", "int64[]", "uint64[]", "float64", "float64", "float64[]!", allocates=False)
def _estimate(
    fingerprints: U64, bounds: I64, other: U64, words_each: float, overhang: float, coverages: F64
) -> None:
    """Add up each text's gaps, which are its runs of fingerprints that `other` does not hold."""
    for text in range(len(coverages)):
        start, end = bounds[text], bounds[text + 1]
        unshared_words, gap, shares_any = 0.0, 0, False
        for i in range(u64(start), u64(end)):
            if not is_in_table(other, fingerprints[i]):
                gap += 1
                continue
            if shares_any and gap:
                # One changed word spoils every shingle that includes it, so a gap between two
                # shared passages is `overhang` words shorter than its fingerprints suggest.
                unshared_words += max(gap * words_each - overhang, 1.0)
            else:
                unshared_words += gap * words_each
            gap, shares_any = 0, True
        unshared_words += gap * words_each
        words = (end - start) * words_each + overhang
        coverages[text] = 1 - unshared_words / words if shares_any else 0.0


@kernel("uint64[]", "int64", "uint64[]!", "int64[]!", "int64[]!", allocates=False)
def _hash_windows(units: U64, run_weight: int, hashes: U64, starts: I64, ends: I64) -> int:
    """List each range that would be too short without its first unit, or without its last."""
    count = start = weight = 0
    state, power = u64(0), u64(1)
    for last in range(len(units)):
        if units[last] == IGNORED:
            start, weight, state, power = last + 1, 0, u64(0), u64(1)
            continue
        state, power = state * HASH_MULTIPLIER + mix_bits(units[last]), power * HASH_MULTIPLIER
        weight += unit_weight(units[last])
        while weight >= run_weight:
            needs_first = weight - unit_weight(units[start]) < run_weight
            if needs_first or weight - unit_weight(units[last]) < run_weight:
                hashes[count] = mix_bits(state) | u64(1)
                starts[count], ends[count] = start, last + 1
                count += 1
            if needs_first:
                break
            power *= INVERSE_MULTIPLIER
            state -= mix_bits(units[start]) * power
            weight -= unit_weight(units[start])
            start += 1
    return count


@kernel(
    "uint64[]", "int64[]", "int64[]", "uint64[]", "int64[]", "int64[][]", "int64[][]!",
    allocates=False,
)  # fmt: skip
def _cover(
    hashes: U64, starts: I64, ends: I64, other: U64, weight_before: I64, offsets: I64, spans: I64
) -> tuple[int, int]:
    """Merge the ranges whose hashes are in a table into spans. Returns their number and weight."""
    count = weight = end = 0
    for i in range(len(hashes)):
        if is_in_table(other, hashes[i]):
            if count == 0 or starts[i] > end:
                spans[count, 0], end, count = offsets[starts[i], 0], starts[i], count + 1
            weight += weight_before[ends[i]] - weight_before[end]
            spans[count - 1, 1], end = offsets[ends[i] - 1, 1], ends[i]
    return count, weight


@helper
def _find_slot(value: Any, hashes: U64, slots: U32) -> Any:
    """Return the slot that leads to `value` in `hashes`, or the empty one where it belongs.

    A slot holds an index plus one, so that 0 can mean none.
    """
    slot = (((value >> u64(8)) & u64(0xFFFFFFFF)) * u64(len(slots))) >> u64(32)
    while slots[slot] and hashes[slots[slot] - u64(1)] != value:
        slot = slot + u64(1) if slot + u64(1) < u64(len(slots)) else u64(0)
    return slot


@kernel(
    "uint64[]", "uint64[]", "int64[]", "int64[]", "uint64[]", "uint64[]", "int64[]",
    "uint32[]!", "int64[][]!", allocates=False,
)  # fmt: skip
def _find_runs(
    a: U64, hashes: U64, starts: I64, ends: I64, b: U64, b_hashes: U64, b_starts: I64,
    slots: U32, runs: I64,
) -> int:  # fmt: skip
    """Extend shared windows for as long as the units agree, and return the number of runs.

    Each row of `runs` receives a start in `a`, a start in `b`, and a number of units.
    """
    for j in range(len(b_hashes) - 1, -1, -1):
        slots[_find_slot(b_hashes[j], b_hashes, slots)] = j + 1
    count = covered_until = 0
    for w in range(len(hashes)):
        entry = np.int64(slots[_find_slot(hashes[w], b_hashes, slots)])
        if entry and ends[w] > covered_until:
            i, j, size = starts[w], b_starts[entry - 1], 0
            while i + size < len(a) and j + size < len(b) and a[i + size] == b[j + size] != IGNORED:
                size += 1
            runs[count, 0], runs[count, 1], runs[count, 2] = i, j, size
            count, covered_until = count + 1, i + size
    return count


@kernel(
    "uint64[]", "int64[]", "int64[]", "uint64[]", "int64[]", "uint32[][]!", "int64[]!",
    allocates=False,
)  # fmt: skip
def _find_occurrences(
    hashes: U64, starts: I64, ends: I64, wanted: U64, bounds: I64, scratch: U32, found: I64
) -> int:
    """Find every occurrence of some documents' hashes among a text's ranges.

    `scratch` has four rows of zeros. Afterwards, `scratch[3, i]` is the end of the occurrence that
    begins with range `i`. `found` receives `document << 32 | i` for each occurrence. Returns their
    number, even if they did not all fit.
    """
    # `slots` leads to the last occurrence of a hash, and `previous` from each to the one before.
    # Occurrences that overlap or touch are merged, because a text that repeats one word would
    # otherwise have a huge number of them.
    slots, previous, last_document, merged_ends = scratch[0], scratch[1], scratch[2], scratch[3]
    for i in range(len(hashes)):
        slot = _find_slot(hashes[i], hashes, slots)
        if not slots[slot] or merged_ends[slots[slot] - u64(1)] < starts[i]:
            previous[i], slots[slot] = slots[slot], i + 1
        merged_ends[slots[slot] - u64(1)] = ends[i]

    count = 0  # `last_document` keeps a document from reporting a hash twice.
    for document in range(len(bounds) - 1):
        for i in range(u64(bounds[document]), u64(bounds[document + 1])):
            entry = np.int64(slots[_find_slot(wanted[i], hashes, slots)])
            if entry and last_document[entry] <= document:
                last_document[entry] = document + 1
                while entry:
                    if count < len(found):
                        found[count] = document << 32 | (entry - 1)
                    count += 1
                    entry = np.int64(previous[entry - 1])
    return count
