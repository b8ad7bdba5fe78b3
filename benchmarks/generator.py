"""A seeded, news-like corpus of any size.

A document is a function of the seed and its number alone, so any range can be made on its own.
Words are drawn one by one: pasting together slices of a fixed text would be as fast, but unrelated
documents would then share shingles and flatter, or punish, an index.
"""

import functools
from collections.abc import Iterable, Iterator

import numba
import numpy as np
import xxhash
from numpy.typing import NDArray

WORDS = 220
DUPLICATE_SHARE = 0.1

_VOCABULARY = 50_000
_WIDTH = 12  # The longest word, in letters.
_DRAW_BITS = 20
_RECENT = 1000
_MOST_EDITS = 0.03  # Of the words. This leaves a near-copy at a Jaccard of about 0.85 or more.
_CHUNK_BYTES = 2**20
_WORD, _LENGTH, _IS_COPY, _IS_RECENT, _SOURCE, _EDIT_RATE, _IS_EDITED = range(7)


def documents(
    start: int,
    stop: int,
    *,
    seed: int = 0,
    words: int = WORDS,
    duplicate_share: float = DUPLICATE_SHARE,
) -> Iterator[tuple[str, str]]:
    """The documents numbered from `start` up to `stop`, as `(id, text)`.

    Lengths vary from half of `words` to one and a half times it (1.3 kB on average by default).
    `duplicate_share` of the documents are near-copies: half of a recent document, half of any
    earlier one. With a share of 1 they are all near-copies of one text.
    """
    letters, lengths, draws = _vocabulary()
    longest = (2 * words + 1) * (_WIDTH + 2)
    step = max(_CHUNK_BYTES // longest, 1)
    buffer = np.empty(step * longest, np.uint8)
    for first in range(start, stop, step):
        last = min(first + step, stop)
        size = _write(buffer, first, last, seed, words, duplicate_share, letters, lengths, draws)
        texts = str(buffer[: size - 1], "ascii").split("\n")
        yield from zip(map(document_id, range(first, last)), texts, strict=True)


def document_id(number: int) -> str:
    return f"doc-{number:09d}"


def with_random_ids(documents: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Replace each id with its hash, so that the ids come in no order, as UUIDs and URLs do."""
    return ((xxhash.xxh128_hexdigest(id.encode()), text) for id, text in documents)


def queries(indexed: int, count: int, seed: int) -> Iterator[tuple[str, str]]:
    """Documents drawn from all of the first `indexed`, and unseen ones, in turn."""
    for turn, number in enumerate(
        np.random.RandomState(seed).randint(indexed, size=count).tolist()
    ):
        number += turn % 2 * indexed
        yield from documents(number, number + 1)


@functools.cache
def _vocabulary() -> tuple[NDArray[np.uint8], NDArray[np.uint8], NDArray[np.uint16]]:
    """Each word's letters and length, and a table in which words occur by Zipf's law."""
    random = np.random.RandomState(0)  # Unlike `default_rng`, its stream is frozen.
    ranks = np.arange(1, _VOCABULARY + 1)
    letters = random.randint(ord("a"), ord("z") + 1, (_VOCABULARY, _WIDTH), np.uint8)
    lengths = np.clip(1.5 + 0.65 * np.log(ranks) + random.normal(0, 1, _VOCABULARY), 2, _WIDTH)
    shares = np.cumsum(1 / (ranks + 1))
    edges = np.round(shares / shares[-1] * 2**_DRAW_BITS).astype(np.int64)
    draws = np.repeat((ranks - 1).astype(np.uint16), np.diff(edges, prepend=0))
    return letters, lengths.astype(np.uint8), draws


@numba.njit(cache=True)
def _mix(state: np.uint64, value: int) -> np.uint64:
    """One step of SplitMix64."""
    x = state + np.uint64(value + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@numba.njit(cache=True)
def _uniform(state: np.uint64, value: int) -> float:
    return (_mix(state, value) >> np.uint64(11)) / 2.0**53


@numba.njit(cache=True)
def _original(corpus: np.uint64, number: int, share: float) -> int:
    """The document that this one descends from, which may be itself."""
    if share >= 1:
        return 0
    while number > 0 and _uniform(_mix(corpus, number), _IS_COPY) < share:
        key = _mix(corpus, number)
        reach = min(number, _RECENT) if _uniform(key, _IS_RECENT) < 0.5 else number
        number -= 1 + int(_uniform(key, _SOURCE) * reach)
    return number


@numba.njit(cache=True, nogil=True)
def _write(
    out: NDArray[np.uint8],
    first: int,
    last: int,
    seed: int,
    words: int,
    share: float,
    letters: NDArray[np.uint8],
    lengths: NDArray[np.uint8],
    draws: NDArray[np.uint16],
) -> int:
    """Write the texts to `out`, a line each. Returns the number of bytes."""
    corpus, at = _mix(np.uint64(0), seed), 0
    for number in range(first, last):
        own, original = _mix(corpus, number), _mix(corpus, _original(corpus, number, share))
        edit_rate = 0.0 if own == original else _MOST_EDITS * _uniform(own, _EDIT_RATE)
        own_words, original_words = _mix(own, _WORD), _mix(original, _WORD)
        edits, opens_sentence = _mix(own, _IS_EDITED), True
        for position in range(max(int(words * (0.5 + _uniform(original, _LENGTH))), 1)):
            edited = edit_rate > 0 and _uniform(edits, position) < edit_rate
            bits = _mix(own_words if edited else original_words, position)
            word = draws[bits >> np.uint64(64 - _DRAW_BITS)]
            for letter in range(_WIDTH):  # A fixed count is faster than the word's own length.
                out[np.uint64(at + letter)] = letters[word, letter]
            out[at] -= 32 * opens_sentence
            at += lengths[word]
            opens_sentence = (bits & np.uint64(15)) == 0
            out[at] = ord(".")
            at += opens_sentence
            out[at] = ord(" ")
            at += 1
        out[at - 1] = ord("\n")
    return at
