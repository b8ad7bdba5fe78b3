"""Finding the passages that many different texts share, such as a prompt or a footer.

A sample of the texts is split into shingles of five words, whatever the settings. Symbols count as
words, since the records on a template may differ in nothing else. See `sketch.winnowing` for units
and their weights. Each common shingle is then grown into a passage.

A passage counts only if its texts are different, and not edited copies of one. Both kinds have most
of their words in common. But the texts on a template each have a long part of their own, or else
they all vary at the same place. The edits in copies are short and scattered.
"""

import heapq
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from neardex import validation
from neardex.jit import I64, U64
from neardex.limits import MAX_TEXT_BYTES
from neardex.settings import Settings, TextOptions
from neardex.sketch import sorting, winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.text import encoding
from neardex.text.encoding import Ragged, Text

_MAX_TEXTS_READ = 100_000
_MIN_TEXTS, _MIN_SHARE = 5, 0.02
_MIN_PASSAGE_WEIGHT = 8 * winnowing.WORD_WEIGHT
# A text has a passage if it has this share of its shingles. And a passage goes on for as long as
# its shingles are in this share of the texts that have its commonest one.
_MOST = 0.75
_TEMPLATE_SHARE = 0.2  # The share of a text that a rare passage must make up.
_TEXTS_TRIED, _TEXTS_COMPARED = 8, 50
_CLOSING_PUNCTUATION = re.compile("[.!?:;\"'\u201d\u2019\u3002\uff01\uff1f\uff1a\u061f\u0964]*")

_MAX_TEXTS = 2000
_MAX_TOTAL_LENGTH = 4_000_000
_MAX_TEXT_LENGTH = 50_000

_QUOTED_LENGTH = 300

_SHINGLE_WEIGHT = 5 * winnowing.WORD_WEIGHT

_LONG_GAP_WEIGHT = 15 * winnowing.WORD_WEIGHT


def find_boilerplate(texts: Iterable[Text], **settings: Unpack[TextOptions]) -> list[Text]:
    """Find the passages that many different texts share, such as a prompt or a footer.

    A passage counts if it has at least eight words, and is in at least five different texts and 2%
    of the distinct ones. Copies of one text are not different texts, even with scattered edits.

    Args:
        texts: Strings, or lists of tokens. A sample of up to 2,000 is examined. It is drawn from
            the whole of a list, and from the first 100,000 items of any other iterable, which may
            therefore be endless.
        **settings: Any of the settings of `Index` that affect how a text is read, such as `fold`.
            Passages that `ignore` already covers are not returned.

    Returns:
        The passages, commonest first, as they are written in one of the texts. A passage from a
        list of tokens is a list of tokens. Pass the result as the `ignore` setting.

    Raises:
        InvalidTypeError: If `texts` is one string, if a text or a setting has the wrong type, or if
            a setting is unknown.
        InvalidValueError: If a setting has an invalid value.
        LimitError: If a text is over 64 MiB, or a setting is over its limit.

    >>> footer = "You receive this message because you joined our list."
    >>> find_boilerplate(f"{name} has resigned. {footer}" for name in "ABCDEF")
    ['has resigned. You receive this message because you joined our list.']
    """
    sketcher = Sketcher(Settings.from_options(settings))
    items = validation.iterable("texts", texts, "texts")
    if isinstance(texts, list | tuple) and len(texts) > _MAX_TEXTS_READ:
        items = iter(random.Random(0).sample(texts, _MAX_TEXTS_READ))
    sample = sample_texts(islice(items, _MAX_TEXTS_READ))
    return _find_passages(sample, sketcher, _MIN_TEXTS, with_rare_templates=False)


def passages_to_ignore(
    sample: Sequence[Text], settings: Settings, min_texts: int = _MIN_TEXTS
) -> list[Text]:
    """Return what `--ignore-common` adds to the `ignore` setting, given some distinct texts.

    A passage that is too rare for `find_boilerplate` counts too if it is a large part of its texts.
    """
    return _find_passages(sample, Sketcher(settings), min_texts, with_rare_templates=True)


def sample_input(contents: Iterable[object]) -> list[Text]:
    """Sample the texts of an input that is yet to be checked, and may hold signatures too.

    A text that may be over the limit is left for the main pass, which can say where it is.
    """
    texts = (each for each in contents if isinstance(each, str | list))
    return sample_texts(text for text in texts if len(text) <= MAX_TEXT_BYTES // 4)


def sample_texts(texts: Iterable[Text], max_texts: int = _MAX_TEXTS) -> list[Text]:
    """Read all of `texts`, and return those distinct ones that have the lowest hashes.

    The sample therefore does not depend on the order of the texts, or on how often each is
    repeated. Of a very long text it keeps the start and the end, where boilerplate usually is.
    Only those are hashed, so the samples of several parts of an input can be sampled again.
    """
    sample: dict[int, Text] = {}
    negated_hashes: list[int] = []
    total_length, cutoff = 0, 2**64
    for encoded in map(encoding.encode, texts):
        if len(encoded) > _MAX_TEXT_LENGTH:
            encoded = encoding.encode(_shorten(encoding.decode(encoded)))
        hashed = xxh3_64_intdigest(encoded)
        if hashed >= cutoff or hashed in sample:
            continue
        sample[hashed] = encoding.decode(encoded)
        total_length += len(sample[hashed])
        heapq.heappush(negated_hashes, -hashed)
        while len(sample) > max_texts or total_length > _MAX_TOTAL_LENGTH:
            cutoff = -heapq.heappop(negated_hashes)
            total_length -= len(sample.pop(cutoff))
    return [sample[hashed] for hashed in sorted(sample)]


def _shorten(text: str | list[str]) -> Text:
    if len(text) <= _MAX_TEXT_LENGTH:
        return text
    half = _MAX_TEXT_LENGTH // 2
    if isinstance(text, str):
        return f"{text[:half]}\n{text[-half:]}"
    return text[:half] + text[-half:]


def quote_passage(passage: str | Sequence[str]) -> str:
    """Put a passage on one line, in quotation marks, and without its middle if it is long."""
    line = " ".join((passage if isinstance(passage, str) else " ".join(passage)).split())
    if len(line) > _QUOTED_LENGTH:
        line = f"{line[: _QUOTED_LENGTH * 2 // 3]} [...] {line[-_QUOTED_LENGTH // 3 :]}"
    return f'"{line}"'


class _ShingledText(NamedTuple):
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


def _find_passages(
    sample: Sequence[Text], sketcher: Sketcher, min_texts: int, *, with_rare_templates: bool
) -> list[Text]:
    if len(sample) < min_texts:
        return []
    found = _PassageFinder(
        _shingle_texts(sample, sketcher), min_texts, with_rare_templates
    ).passages()
    return [text for text, _ in sorted(found, key=lambda each: (-each[1], -len(each[0])))]


class _PassageFinder:
    """Grows each common shingle into a passage, starting with the commonest.

    The common shingles are numbered in the order of their hashes. One more number, which is in no
    text, stands for all the other shingles.
    """

    def __init__(
        self, texts: list[_ShingledText], min_texts: int, with_rare_templates: bool
    ) -> None:
        self._texts, self._min_texts = texts, min_texts
        self._common_count = max(min_texts, _MIN_SHARE * len(texts))
        self._min_count = min_texts if with_rare_templates else self._common_count
        hashes = np.concatenate([text.distinct_hashes for text in texts])
        rows = np.repeat(np.arange(len(texts)), [len(text.distinct_hashes) for text in texts])
        order = np.argsort(hashes, kind="stable")
        distinct, starts, counts = np.unique(hashes[order], return_index=True, return_counts=True)
        is_common = counts >= self._min_count
        self._hashes: U64 = np.append(distinct[is_common], winnowing.NO_SHINGLE)
        self._counts: I64 = np.append(counts[is_common], 0)
        self._rows, self._starts = rows[order], starts[is_common]
        self._numbers = [self._number_shingles(text) for text in texts]
        self._is_used = np.zeros(len(self._hashes), np.bool_)

    def passages(self) -> Iterator[tuple[Text, int]]:
        """Yield each passage, and the number of texts that have it."""
        for seed in np.argsort(-self._counts[:-1], kind="stable").tolist():
            if self._is_used[seed]:
                continue
            # One text may have a typing error in the passage, so take the longest of several.
            spans = (self._grow(seed, row) for row in self._rows_with(seed)[:_TEXTS_TRIED])
            row, start, stop = max(spans, key=lambda span: span[2] - span[1])
            text, numbers = self._texts[row], self._numbers[row]
            end = stop - 1 + int(text.lengths[stop - 1])
            is_new = ~text.covered_by(self._is_used[numbers])[start:end]
            self._is_used[numbers[start:stop]] = True
            is_long = end - start >= _TEMPLATE_SHARE * len(text.units)
            needed = self._min_count if is_long else self._common_count
            if self._counts[seed] < needed:
                continue
            if text.weight_of_words(start + np.flatnonzero(is_new)) < _MIN_PASSAGE_WEIGHT:
                continue
            rows = self._rows_with_most_of(np.unique(numbers[start:stop]))
            compared = [self._texts[each] for each in rows[:_TEXTS_COMPARED]]
            if len(rows) >= needed and _has_different_texts(compared, self._min_texts):
                yield _original_text(text, start, end), len(rows)

    def _grow(self, seed: int, row: int) -> tuple[int, int, int]:
        """Return the row, and the range of its shingles around `seed` that are about as common."""
        numbers = self._numbers[row]
        at = int(np.argmax(numbers == seed))
        is_rarer = self._counts[numbers] < _MOST * self._counts[seed]
        limits = np.concatenate([[-1], np.flatnonzero(is_rarer), [len(numbers)]])
        after = int(limits.searchsorted(at))
        start, stop = int(limits[after - 1]) + 1, int(limits[after])
        # Leave out either end if an earlier passage has it.
        unused = start + np.flatnonzero(~self._is_used[numbers[start:stop]])
        return row, int(unused[0]), int(unused[-1]) + 1

    def _number_shingles(self, text: _ShingledText) -> I64:
        nearest = self._hashes.searchsorted(text.hashes)
        return np.where(self._hashes[nearest] == text.hashes, nearest, len(self._hashes) - 1)

    def _rows_with(self, number: int) -> I64:
        start = self._starts[number]
        return self._rows[start : start + self._counts[number]]

    def _rows_with_most_of(self, numbers: I64) -> list[int]:
        shared = np.bincount(np.concatenate([self._rows_with(number) for number in numbers]))
        rows: list[int] = np.flatnonzero(shared >= _MOST * len(numbers)).tolist()
        return rows


def _original_text(text: _ShingledText, start: int, end: int) -> Text:
    """Return a range of units as it is written, with the punctuation that ends its sentence."""
    first, last = int(text.offsets[start, 0]), int(text.offsets[end - 1, 1])
    if isinstance(text.text, str) and (closing := _CLOSING_PUNCTUATION.match(text.text, last)):
        last = closing.end()
    return text.text[first:last]


def _shingle_texts(texts: Sequence[Text], sketcher: Sketcher) -> list[_ShingledText]:
    """Split each text. What the settings already ignore is in none of the shingles."""

    def split(text: Text) -> _ShingledText:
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


def _shingle(text: Text, units: U64, offsets: I64) -> _ShingledText:
    hashes, lengths = winnowing.shingles(Ragged.single(units), _SHINGLE_WEIGHT)
    return _ShingledText(text, units, offsets, hashes, lengths, sorting.unique(hashes[lengths > 0]))


class _Gap(NamedTuple):
    """A part of a text that few of the other texts have."""

    start: int
    end: int
    weight: int
    neighbours: list[tuple[str, int]]
    """What identifies its place in the template: the common shingles, or an end, beside it."""


def _has_different_texts(texts: Sequence[_ShingledText], needed: int) -> bool:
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


def _find_gaps(text: _ShingledText, common: U64) -> list[_Gap]:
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


def _gap_content(text: _ShingledText, gap: _Gap) -> set[int]:
    """Return the shingles that start in a gap, and a hash of the gap, which may be too short."""
    start, end = gap.start, gap.end
    shingles = text.hashes[start:end][text.lengths[start:end] > 0]
    return {*shingles.tolist(), hash(tuple(text.units[start:end].tolist()))}
