"""Passage fingerprints, by winnowing (Schleimer, Wilkerson and Aiken, 2003).

Lengths are in quarters of a word, since a Han character counts as half a word and a Thai one as a
quarter. A document keeps the least shingle hash of every run of `passage_words` words. A query
looks up all of its shingles, so it meets that hash wherever it shares such a run.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from neardex.jit import I64, U32, U64, helper, kernel
from neardex.sketch import lsh, sorting
from neardex.text import encoding as texts
from neardex.text.tokenizer import Ragged, Tokenizer

u: Any = np.uint64
WORD = 4
WEIGHT_MASK = u(3)
IGNORED = u(3)  # A unit of an ignored template. No shingle or run crosses one.
NO_SHINGLE = u(2**64 - 1)
STEP = u(0xD1342543DE82EF95)
STEP_BACK = u(pow(int(STEP), -1, 2**64))


class Shingles(NamedTuple):
    """For each unit, the shingle that starts there, and how many units it holds (or 0)."""

    hashes: U64
    lengths: I64


class Located(NamedTuple):
    """One text's units, with the (start, end) of each in the original."""

    units: U64
    places: I64
    length: int
    """Of the whole text, in quarters of a word."""


def weights(units: U64) -> I64:
    """Each unit's length in quarters. An ignored one has none."""
    return np.asarray(WORD >> (units & WEIGHT_MASK).view(np.int64))


class Winnower:
    def __init__(self, tokenizer: Tokenizer, words: int, templates: Sequence[bytes]) -> None:
        self._tokenizer = tokenizer
        self.run = words * WORD
        # Two words shorter than a run, which keeps about half of the shingles. A short run gives up
        # less, since a shingle of very few words is in every text.
        self.span = (words - min(2, words // 4)) * WORD
        self._ignored = np.empty(0, np.uint64)
        if templates:
            hashes, lengths = shingles(tokenizer.units(texts.pack(templates)), self.span)
            self._ignored = sorting.distinct(hashes[lengths > 0])

    def fingerprints(self, packed: texts.Packed) -> Ragged:
        units = self._without_templates(self._tokenizer.units(packed))
        hashes, lengths = shingles(units, self.span)
        _winnow(*units, lengths, self.run, hashes)
        return Ragged(hashes[: units.bounds[-1]].copy(), units.bounds)

    def locate(self, encoded: bytes) -> Located:
        units, places = self._tokenizer.located_units(encoded)
        units = self._without_templates(alone(units)).values
        return Located(units, places, int(weights(units).sum()))

    def _without_templates(self, units: Ragged) -> Ragged:
        if len(self._ignored):
            hashes, lengths = shingles(units, self.span)
            found = self._ignored.take(self._ignored.searchsorted(hashes), mode="clip") == hashes
            reach = np.maximum.accumulate((np.arange(len(hashes)) + lengths) * found)
            units.values[: len(hashes)][reach > np.arange(len(hashes))] = IGNORED
        return units


def alone(units: U64) -> Ragged:
    return Ragged(units, np.array((0, len(units)), np.int64))


def shingles(units: Ragged, span: int) -> Shingles:
    count = units.bounds[-1]
    found = Shingles(np.empty(count, np.uint64), np.empty(count, np.int64))
    _shingle(*units, span, *found)
    return found


def keys_of(hashes: U64) -> U64:
    """Fingerprints are minima, and so bunched low. Segments need keys that are spread evenly."""
    return np.asarray((hashes * STEP) & lsh.KEY_MASK)


def postings(fingerprints: Ragged, offsets: U64) -> U64:
    """Each text's fingerprints as postings: sorted, and once each."""
    keys = keys_of(fingerprints.values)
    return sorting.distinct(keys | np.repeat(offsets, np.diff(fingerprints.bounds)))


def meetings(shingles: Shingles, documents: Ragged) -> tuple[I64, I64, I64]:
    """The ranges of units under each document's fingerprints: documents, starts, ends."""
    room = 1024 + len(documents.values) // 4
    while True:
        found = np.empty(room, np.int64)
        table = np.zeros((4, 4 * len(shingles.hashes) + 1), np.uint32)
        room = _meet(*shingles, *documents, table, found)
        if room <= len(found):
            found = np.sort(found[:room])
            starts = found & 0xFFFFFFFF
            return found >> 32, starts, table[3, starts].astype(np.int64)


def shared_runs(a: U64, b: U64, run: int) -> I64:
    """Rows of (start in a, start in b, units): runs that cover all that `a` shares with `b`."""
    mine, theirs = shingles(alone(a), run), shingles(alone(b), run)
    order = np.argsort(theirs.hashes, kind="stable")
    if not len(order):
        return np.empty((0, 3), np.int64)
    partners = order.take(theirs.hashes[order].searchsorted(mine.hashes), mode="clip")
    starts = np.flatnonzero((theirs.hashes[partners] == mine.hashes) & (mine.lengths > 0))
    runs = np.empty((len(starts), 3), np.int64)
    return runs[: _extend(a, b, starts, partners, mine.lengths, runs)]


@helper
def _weight(unit: Any) -> Any:
    return np.int64(u(WORD) >> (unit & WEIGHT_MASK))


@helper
def _stir(value: Any) -> Any:
    value = (value ^ (value >> u(32))) * u(0xBF58476D1CE4E5B9)
    return (value ^ (value >> u(29))) * u(0x94D049BB133111EB)


@kernel("uint64[]", "int64[]", "int64", "uint64[]!", "int64[]!")
def _shingle(units: U64, bounds: I64, span: int, hashes: U64, lengths: I64) -> None:
    for text in range(len(bounds) - 1):
        end, last = u(bounds[text]), u(bounds[text + 1])
        state, power, weight = u(0), u(1), 0
        for start in range(end, last):
            end = max(end, start)
            while weight < span and end < last and units[end] != IGNORED:
                state = state * STEP + _stir(units[end])
                power *= STEP
                weight += _weight(units[end])
                end += u(1)
            hashes[start] = min(_stir(state), NO_SHINGLE - u(1)) if weight >= span else NO_SHINGLE
            lengths[start] = end - start if weight >= span else u(0)
            if start < end:
                power *= STEP_BACK
                state -= _stir(units[start]) * power
                weight -= _weight(units[start])


@kernel("uint64[]", "int64[]!", "int64[]", "int64", "uint64[]!")
def _winnow(units: U64, bounds: I64, lengths: I64, run: int, hashes: U64) -> None:
    """Move each text's fingerprints to the front of `hashes`, and set `bounds` to them."""
    kept = first = u(0)
    for text in range(len(bounds) - 1):
        end, last, weight = first, u(bounds[text + 1]), 0
        previous = NO_SHINGLE
        for start in range(first, last):
            end = max(end, start)
            while weight < run and end < last and units[end] != IGNORED:
                weight += _weight(units[end])
                end += u(1)
            if weight >= run:
                least, i = NO_SHINGLE, start
                while i < end and lengths[i] and i + u(lengths[i]) <= end:
                    least = min(least, hashes[i])
                    i += u(1)
                hashes[kept] = least
                kept += u(least != previous)
                previous = least
            weight -= _weight(units[start])
        bounds[text + 1] = kept
        first = last


@kernel("uint64[]", "uint64[]", "int64[]", "int64[]", "int64[]", "int64[][]!")
def _extend(a: U64, b: U64, starts: I64, partners: I64, lengths: I64, runs: I64) -> int:
    count = covered = 0
    for i in starts:
        if i + lengths[i] > covered:
            j, size = partners[i], 0
            while i + size < len(a) and j + size < len(b) and a[i + size] == b[j + size] != IGNORED:
                size += 1
            if size >= lengths[i]:
                runs[count, 0], runs[count, 1], runs[count, 2] = i, j, size
                count += 1
                covered = i + size
    return count


@helper
def _slot_of(value: Any, hashes: U64, slots: U32) -> Any:
    slot = (((value >> u(8)) & u(0xFFFFFFFF)) * u(len(slots))) >> u(32)
    while slots[slot] and hashes[slots[slot] - u(1)] != value:
        slot = slot + u(1) if slot + u(1) < u(len(slots)) else u(0)
    return slot


@kernel("uint64[]", "int64[]", "uint64[]", "int64[]", "uint32[][]!", "int64[]!")
def _meet(hashes: U64, lengths: I64, fingerprints: U64, bounds: I64, table: U32, found: I64) -> int:
    """Returns how many there are, even if that is more than fits in `found`."""
    # An open hash table of each shingle's last place, plus one, chained to its earlier places.
    # Places that overlap count as one long one, or a text of one repeated word would swamp us.
    slots, earlier, met, ends = table[0], table[1], table[2], table[3]
    for i in range(len(hashes)):
        if hashes[i] != NO_SHINGLE:
            slot = _slot_of(hashes[i], hashes, slots)
            if not slots[slot] or ends[slots[slot] - u(1)] < i:
                earlier[i], slots[slot] = slots[slot], i + 1
            ends[slots[slot] - u(1)] = i + lengths[i]
    count = 0
    for document in range(len(bounds) - 1):
        for i in range(u(bounds[document]), u(bounds[document + 1])):
            place = np.int64(slots[_slot_of(fingerprints[i], hashes, slots)])
            if place and met[place] <= document:
                met[place] = document + 1
                while place:
                    if count < len(found):
                        found[count] = document << 32 | (place - 1)
                    count += 1
                    place = np.int64(earlier[place - 1])
    return count
