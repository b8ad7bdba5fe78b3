"""Find the words in which two texts differ."""

import functools
import re
import unicodedata
from array import array
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, pairwise

from rapidfuzz.distance import Indel

from neardex.results import Span

# A comparison takes time in proportion to the product of the two lengths, so longer texts are
# compared in windows of this many words.
WINDOW_WORDS = 50_000
# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff"
)


def differing_spans(a: str | Sequence[str], b: str | Sequence[str]) -> list[tuple[Span, Span]]:
    """Find the fewest words that must be removed from one text and added to give the other.

    Letter case and punctuation count, and spacing does not. A number such as 1,200.50 is one word,
    and so is each character of a script without spaces. Moved words differ in both places.

    Texts of any length are compared. Above `WINDOW_WORDS` words, no difference is missed either,
    but more words than the fewest may be reported.

    Args:
        a: A string, or a list of tokens to use as given.
        b: The text to compare it with.

    Returns:
        For each place where the texts differ, in order, its span in `a` and its span in `b`, as in
        `a[start:end]`. Where only one text has words, the other's span is empty.
    """
    if a == b:
        return []
    (words_a, bounds_a), (words_b, bounds_b) = _split_words(a), _split_words(b)
    places, i, j = [], 0, 0
    for start_a, start_b, size in equal_runs(words_a, words_b):
        if (i, j) != (start_a, start_b):
            places.append((_join(bounds_a, i, start_a), _join(bounds_b, j, start_b)))
        i, j = start_a + size, start_b + size
    return places


def equal_runs(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[tuple[int, int, int]]:
    """Yield the two starts and the length of each run of equal words, and an empty run last."""
    i = j = 0
    while i < len(a) and j < len(b):
        is_last = max(len(a) - i, len(b) - j) <= WINDOW_WORDS
        for step in Indel.opcodes(a[i : i + WINDOW_WORDS], b[j : j + WINDOW_WORDS]):
            if step.tag == "equal":
                yield i + step.src_start, j + step.dest_start, step.src_end - step.src_start
            # The words near a window's end may match those beyond it, so they are compared again.
            if not is_last and max(step.src_end, step.dest_end) > WINDOW_WORDS // 2:
                break
        i, j = i + step.src_end, j + step.dest_end
    yield len(a), len(b), 0


def _join(bounds: Sequence[int], first: int, stop: int) -> Span:
    """Return the span of a range of words. An empty range lies at the end of the word before it."""
    end = bounds[2 * stop - 1] if stop else 0
    return (bounds[2 * first] if first < stop else end), end


def _split_words(text: str | Sequence[str]) -> tuple[Sequence[str], Sequence[int]]:
    """Return the words of a text, and the start and end of each, in one flat sequence.

    The index's tokenizer will not do, since it drops punctuation and letter case, and splits 2.4.
    """
    if not isinstance(text, str):
        return text, array("q", chain.from_iterable(pairwise(range(len(text) + 1))))
    # A text may have millions of words, so each distinct one is held once, and no span is a tuple.
    bounds = array("q", chain.from_iterable(map(re.Match.span, _word_pattern().finditer(text))))
    words = (text[bounds[i] : bounds[i + 1]] for i in range(0, len(bounds), 2))
    distinct: dict[str, str] = {}
    return [distinct.setdefault(word, word) for word in words], bounds


@functools.cache
def _word_pattern() -> re.Pattern[str]:
    """Build a pattern for a whole word or number, or else any one character but a space."""
    # `\w` leaves out the combining marks, such as accents and the vowel signs of Indian scripts.
    characters = map(chr, chain(range(0x300, 0x3100), range(0xFE00, 0xFE10)))
    marks = "".join(each for each in characters if unicodedata.category(each).startswith("M"))
    letters = rf"[^\W{_UNSPACED}]+"
    joiner = r"(?<=\d)[.,:](?=\d)|['’](?=\w)"
    return re.compile(rf"{letters}(?:[{marks}]+|(?:{joiner})?{letters})*|\S[{marks}]*")
