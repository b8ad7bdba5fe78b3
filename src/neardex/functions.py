"""Signatures and similarity with no index."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import Any, Unpack

import numpy as np

from neardex import validation
from neardex.errors import InvalidTypeError, InvalidValueError
from neardex.limits import MAX_K, SEEDS
from neardex.results import Comparison, Passage
from neardex.settings import Settings, TextOptions, Unit, checked
from neardex.sketch import minhash, spans, winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.text import encoding as texts
from neardex.text.encoding import Text
from neardex.text.tokenizer import Tokenizer

_MAX_SIGNATURE_LENGTH = 2**20
_PLAIN = Tokenizer()
_NOTHING = np.empty(0, np.uint64)


def tokenize(
    text: Text,
    *,
    unit: Unit = "word",
    stop_symbols: Iterable[str] | None = None,
    stop_words: Iterable[str] | None = None,
) -> list[str]:
    """The tokens that an index with these settings sees in `text`.

    >>> tokenize("Don’t PANIC, 世界!")
    ['don', 't', 'panic', '世', '界']
    """
    given = checked({"unit": unit, "stop_symbols": stop_symbols, "stop_words": stop_words})
    return Tokenizer(**given).tokens(texts.encode(text))


def shingles(tokens: Iterable[str], k: int = 3) -> list[tuple[str, ...]]:
    """Each run of `k` tokens, in order and with repeats. Fewer than `k` tokens make one shingle."""
    listed = texts.decode(_encode_tokens(tokens))
    k = validation.integer("k", k, 1, MAX_K)
    return [tuple(listed[i : i + k]) for i in range(max(len(listed) - k + 1, 1))]


def minhash_signature(
    tokens: Iterable[str], num_hashes: int = 64, k: int = 3, seed: int = 0
) -> list[int]:
    """For each of `num_hashes` independent hash functions, its minimum over the `k`-shingles."""
    hashes = _PLAIN.hashes(texts.pack([_encode_tokens(tokens)]))
    family = minhash.hash_family(
        validation.integer("num_hashes", num_hashes, 1, _MAX_SIGNATURE_LENGTH),
        validation.integer("seed", seed, *SEEDS),
    )
    k = validation.integer("k", k, 1, MAX_K)
    signature: list[int] = minhash.sign(hashes, k, False, _NOTHING, family)[0].tolist()
    return signature


def _encode_tokens(tokens: Any) -> bytes:
    if isinstance(tokens, str):
        raise InvalidTypeError(
            "tokens must be a list of tokens, not a str. Use tokenize(text) for words,"
            " or list(text) for characters."
        )
    return texts.encode(tokens)


def estimate_jaccard(sig_a: Sequence[int] | Any, sig_b: Sequence[int] | Any) -> float:
    """The fraction of positions at which two signatures agree."""
    for each in (sig_a, sig_b):
        if isinstance(each, Set | Mapping):
            raise validation.wrong_type("A signature", "a list or an array", each)
    a, b = (list(validation.iterable("A signature", each, "int")) for each in (sig_a, sig_b))
    if len(a) != len(b) or not a:
        raise InvalidValueError(
            f"Signatures must be of one length, and not empty. These have {len(a)} and {len(b)}."
        )
    for value in (a[0], b[0]):
        if not isinstance(value, int | float | np.number):
            raise validation.wrong_type("Each value of a signature", "an int", value)
    return sum(1 for x, y in zip(a, b, strict=True) if x == y) / len(a)


def jaccard(a: Iterable[Hashable], b: Iterable[Hashable]) -> float:
    """The exact Jaccard similarity of two collections, as sets. Two empty ones are the same."""
    try:
        first, second = set(a), set(b)
    except TypeError as error:
        raise InvalidTypeError(f"jaccard takes collections of hashable items: {error}.") from None
    shared = len(first & second)
    return shared / (len(first) + len(second) - shared) if first or second else 1.0


def jaccard_distance(a: Iterable[Hashable], b: Iterable[Hashable]) -> float:
    return 1 - jaccard(a, b)


def compare(text_a: Text, text_b: Text, **settings: Unpack[TextOptions]) -> Comparison:
    """Compare two texts as an index with these settings would, and show what they share."""
    sketcher = Sketcher(Settings.of(settings))
    encoded = [texts.encode(text_a), texts.encode(text_b)]
    sets = sketcher.shingle_sets(encoded)
    size_a, size_b = len(sets.at(0)), len(sets.at(1))
    shared = len(np.intersect1d(sets.at(0), sets.at(1), assume_unique=True))
    similarity = shared / max(size_a + size_b - shared, 1)

    a, b = map(sketcher.winnower.locate, encoded)
    run = sketcher.winnower.run
    runs = winnowing.shared_runs(a.units, b.units, run)
    return Comparison(
        jaccard=similarity,
        distance=1 - similarity,
        dice=2 * shared / max(size_a + size_b, 1),
        containment=shared / max(size_a, 1),
        estimate=estimate_jaccard(*sketcher.sign(encoded).signatures) if size_a and size_b else 0.0,
        shingles_a=size_a,
        shingles_b=size_b,
        shingles_shared=shared,
        passages=list(
            map(
                Passage,
                spans.in_text(a, runs[:, 0], runs[:, 0] + runs[:, 2]),
                spans.in_text(b, runs[:, 1], runs[:, 1] + runs[:, 2]),
            )
        ),
        spans_a=spans.shared(a, b, run)[1],
        spans_b=spans.shared(b, a, run)[1],
    )
