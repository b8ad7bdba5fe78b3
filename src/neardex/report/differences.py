"""Find the words in which two texts differ, using `difflib` within a limit on its work."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import accumulate, chain
from typing import NamedTuple

from neardex.report.excerpts import MarkedSpan
from neardex.results import Span
from neardex.text.encoding import Text

MAX_CHARS = 1_000_000
# A step is one turn of the innermost loop of difflib, which is quadratic or worse without a limit.
MAX_STEPS_PER_PAIR = 6_000_000
MAX_STEPS = 40_000_000
_STEPS_PER_WORD = 3  # This is charged for splitting the texts into words.
# Phrases are seldom repeated, so matching them first is fast, and leaves only short stretches in
# which to match single words.
_PHRASE_WORDS = 5
# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff"
)


class Differences(NamedTuple):
    """The parts of each text that the other lacks at that place."""

    a: list[MarkedSpan]
    b: list[MarkedSpan]
    is_exact: bool
    """False if the limit on work was reached, so that some stretches are marked whole."""


class _Stretch(NamedTuple):
    """A range of the words of each text, not yet matched with one another."""

    a: range
    b: range


class DifferenceFinder:
    """Compares the pairs of one report, which share a limit of `MAX_STEPS`."""

    def __init__(self) -> None:
        self._steps_left = MAX_STEPS

    def compare(self, a: Text, b: Text) -> Differences | None:
        """Find the differences, or return None if a text is too long or the limit is used up."""
        if a == b:
            return Differences([], [], True)
        if self._steps_left <= 0 or max(len(a), len(b)) > MAX_CHARS:
            return None
        (words_a, spans_a), (words_b, spans_b) = _split_words(a), _split_words(b)
        alignment = _Alignment(words_a, words_b)
        stretches = alignment.unmatched()
        self._steps_left -= alignment.steps + _STEPS_PER_WORD * (len(words_a) + len(words_b))
        return Differences(
            _to_marks([each.a for each in stretches], spans_a),
            _to_marks([each.b for each in stretches], spans_b),
            alignment.is_exact,
        )


class _Alignment:
    """Matches the words of two texts, and counts the steps that it takes."""

    def __init__(self, a: Sequence[str], b: Sequence[str]) -> None:
        self._a, self._b = a, b
        self.steps = 0
        self.is_exact = True

    def unmatched(self) -> list[_Stretch]:
        whole = self._trim(_Stretch(range(len(self._a)), range(len(self._b))))
        stretches = [whole]
        for width in (_PHRASE_WORDS, 1):
            stretches = [
                self._trim(part) for each in stretches for part in self._split(each, width)
            ]
        if len(whole.a) != len(whole.b):
            return stretches
        # In a repetitive text, difflib may match a part with the wrong repeat. If words were only
        # replaced, comparing them in place then marks fewer.
        replaced = [(i, j) for i, j in zip(*whole, strict=True) if self._a[i] != self._b[j]]
        if len(replaced) >= sum(len(each.a) for each in stretches):
            return stretches
        return [_Stretch(range(i, i + 1), range(j, j + 1)) for i, j in replaced]

    def spend(self, steps: int) -> bool:
        """Count some steps if they are within the limit, and say whether they are."""
        if self.steps + steps > MAX_STEPS_PER_PAIR:
            self.is_exact = False
            return False
        self.steps += steps
        return True

    def _trim(self, stretch: _Stretch) -> _Stretch:
        """Drop the words that are equal at the start and at the end of a stretch."""
        a, b = stretch
        for _ in ("start", "end"):
            unequal = (
                n for n, (i, j) in enumerate(zip(a, b, strict=False)) if self._a[i] != self._b[j]
            )
            equal = next(unequal, min(len(a), len(b)))
            a, b = a[equal:][::-1], b[equal:][::-1]
        return _Stretch(a, b)

    def _split(self, stretch: _Stretch, width: int) -> Iterator[_Stretch]:
        """Yield what is left of a stretch after matching its runs of `width` words."""
        a, b = stretch
        if min(len(a), len(b)) < width:
            yield stretch
            return
        matcher = _LimitedMatcher(_runs(self._a, a, width), _runs(self._b, b, width), self)
        i = j = 0
        # Only the first word of each run is taken as matched here. `_trim` finds the others.
        for start_a, start_b, size in matcher.get_matching_blocks()[:-1]:
            yield _Stretch(a[i:start_a], b[j:start_b])
            i, j = start_a + size, start_b + size
        yield _Stretch(a[i:], b[j:])


class _LimitedMatcher(SequenceMatcher[Hashable]):
    """A matcher that finds no match wherever the search would exceed the limit on steps."""

    def __init__(self, a: list[Hashable], b: list[Hashable], alignment: _Alignment) -> None:
        super().__init__(None, a, b, autojunk=False)
        self._alignment = alignment
        counts = Counter(b)
        self._steps_before = [0, *accumulate(1 + counts.get(item, 0) for item in a)]

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        steps = self._steps_before[-1 if ahi is None else ahi] - self._steps_before[alo]
        if not self._alignment.spend(steps):
            return Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


def _runs(words: Sequence[str], within: range, width: int) -> list[Hashable]:
    shifted = (words[within.start + shift : within.stop] for shift in range(width))
    return list(zip(*shifted, strict=False))


def _to_marks(ranges: list[range], spans: list[Span]) -> list[MarkedSpan]:
    return [MarkedSpan(spans[each[0]][0], spans[each[-1]][1]) for each in ranges if each]


def _split_words(text: Text) -> tuple[Sequence[str], list[Span]]:
    """Return the words of a text, and their spans. A list of tokens is used as given.

    The index's tokenizer will not do, since it drops punctuation and letter case, and splits 2.4.
    """
    if not isinstance(text, str):
        return text, [(i, i + 1) for i in range(len(text))]
    spans = [match.span() for match in _word_pattern().finditer(text)]
    return [text[start:end] for start, end in spans], spans


@functools.cache
def _word_pattern() -> re.Pattern[str]:
    """Build a pattern for a whole word or number, or else any one character but a space."""
    # `\w` leaves out the combining marks, such as accents and the vowel signs of Indian scripts.
    characters = map(chr, chain(range(0x300, 0x3100), range(0xFE00, 0xFE10)))
    marks = "".join(each for each in characters if unicodedata.category(each).startswith("M"))
    letters = rf"[^\W{_UNSPACED}]+"
    joiner = r"(?<=\d)[.,:](?=\d)|['’](?=\w)"
    return re.compile(rf"{letters}(?:[{marks}]+|(?:{joiner})?{letters})*|\S[{marks}]*")
