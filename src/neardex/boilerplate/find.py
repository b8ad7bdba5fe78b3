"""`find_boilerplate`: the passages that many different texts share."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Unpack

import numpy as np

from neardex import validation
from neardex.boilerplate.differences import has_different_texts
from neardex.boilerplate.sample import sample_texts
from neardex.boilerplate.shingles import ShingledText, shingle_texts
from neardex.jit import I64, U64
from neardex.settings import Settings, TextOptions
from neardex.sketch import winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.text.encoding import Text

_MAX_TEXTS_READ = 100_000
_MIN_TEXTS, _MIN_SHARE = 5, 0.02
_MIN_PASSAGE_WEIGHT = 8 * winnowing.WORD_WEIGHT
# A text has a passage if it has this share of its shingles. And a passage goes on for as long as
# its shingles are in this share of the texts that have its commonest one.
_MOST = 0.75
_TEMPLATE_SHARE = 0.2  # The share of a text that a rare passage must make up.
_TEXTS_TRIED, _TEXTS_COMPARED = 8, 50
_CLOSING_PUNCTUATION = re.compile("[.!?:;\"'\u201d\u2019\u3002\uff01\uff1f\uff1a\u061f\u0964]*")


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
    return _find_passages(sample, sketcher, with_rare_templates=False)


def passages_to_ignore(sample: Sequence[Text], settings: Settings) -> list[Text]:
    """Return what `--ignore-common` adds to the `ignore` setting, given some distinct texts.

    A passage that is too rare for `find_boilerplate` counts too if it is a large part of its texts.
    """
    return _find_passages(sample, Sketcher(settings), with_rare_templates=True)


def _find_passages(
    sample: Sequence[Text], sketcher: Sketcher, *, with_rare_templates: bool
) -> list[Text]:
    if len(sample) < _MIN_TEXTS:
        return []
    found = _PassageFinder(shingle_texts(sample, sketcher), with_rare_templates).passages()
    return [text for text, _ in sorted(found, key=lambda each: (-each[1], -len(each[0])))]


class _PassageFinder:
    """Grows each common shingle into a passage, starting with the commonest.

    The common shingles are numbered in the order of their hashes. One more number, which is in no
    text, stands for all the other shingles.
    """

    def __init__(self, texts: list[ShingledText], with_rare_templates: bool) -> None:
        self._texts = texts
        self._common_count = max(_MIN_TEXTS, _MIN_SHARE * len(texts))
        self._min_count = _MIN_TEXTS if with_rare_templates else self._common_count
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
            if len(rows) >= needed and has_different_texts(compared, _MIN_TEXTS):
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

    def _number_shingles(self, text: ShingledText) -> I64:
        nearest = self._hashes.searchsorted(text.hashes)
        return np.where(self._hashes[nearest] == text.hashes, nearest, len(self._hashes) - 1)

    def _rows_with(self, number: int) -> I64:
        start = self._starts[number]
        return self._rows[start : start + self._counts[number]]

    def _rows_with_most_of(self, numbers: I64) -> list[int]:
        shared = np.bincount(np.concatenate([self._rows_with(number) for number in numbers]))
        rows: list[int] = np.flatnonzero(shared >= _MOST * len(numbers)).tolist()
        return rows


def _original_text(text: ShingledText, start: int, end: int) -> Text:
    """Return a range of units as it is written, with the punctuation that ends its sentence."""
    first, last = int(text.offsets[start, 0]), int(text.offsets[end - 1, 1])
    if isinstance(text.text, str) and (closing := _CLOSING_PUNCTUATION.match(text.text, last)):
        last = closing.end()
    return text.text[first:last]
