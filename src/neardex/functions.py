"""The public functions that need no index: tokenizing, signing, comparing, and `warm_up`."""

import contextlib
import dataclasses
import functools
import importlib
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import Any, Unpack

import numpy as np

from neardex import jit, validation
from neardex.errors import InvalidTypeError, InvalidValueError
from neardex.limits import LATEST_SCHEME, MAX_K, SEEDS
from neardex.results import Comparison
from neardex.settings import Settings, TextOptions, Unit, check_options
from neardex.sketch.sketcher import Sketcher
from neardex.text import encoding
from neardex.text.encoding import Text
from neardex.text.tokenizer import Tokenizer

_MAX_SIGNATURE_LENGTH = 2**20
_SAMPLE = "This sentence has enough words in it to be found again as a passage."


def tokenize(
    text: Text,
    *,
    unit: Unit = "word",
    symbols: bool = True,
    fold: bool = True,
    scheme: int = LATEST_SCHEME,
    stop_symbols: Iterable[str] | None = None,
    stop_words: Iterable[str] | None = None,
) -> list[str]:
    """Split a text into tokens, as an index with these settings would.

    The text is normalised (NFKC) and case folded, and sentence punctuation is dropped. Each Han or
    kana character is a token. Other scripts without spaces, such as Thai, give overlapping windows
    of characters, which run across spaces and punctuation. A text of only emoji or punctuation is a
    single token.

    Args:
        text: A string. A list of tokens is also accepted, and its tokens are returned unchanged.
        unit: `"word"` to make a token of each word, or `"char"` for each character, including one
            space between words.
        symbols: Make a token of each operator, sign, bracket, currency sign and emoji, and one
            token of a URL or a `data:` URI. If false, all of these only separate words.
        fold: Make spelling variants equal: accents, optional vowel marks, keyboard variants and
            look-alike letters from another script.
        scheme: The version of the rules. Pass 1 for those of an index made by 0.1.0 or 0.2.0.
        stop_symbols: Characters to remove before splitting. With `"-"`, "e-mail" is one word.
        stop_words: Words or phrases to drop, in any letter case.

    Returns:
        The tokens, in order.

    Raises:
        InvalidTypeError: If an argument has the wrong type.
        InvalidValueError: If `unit` or `scheme` is unknown, or a stop symbol is longer than one
            character.
        LimitError: If the text is over 64 MiB.

    >>> tokenize("Don’t PANIC, 世界!")
    ['don', 't', 'panic', '世', '界']
    >>> tokenize("José paid $5")
    ['jose', 'paid', '$', '5']
    >>> tokenize("José paid $5", symbols=False, fold=False)
    ['josé', 'paid', '5']
    """
    options = check_options(
        {
            "unit": unit,
            "symbols": symbols,
            "fold": fold,
            "scheme": scheme,
            "stop_symbols": stop_symbols,
            "stop_words": stop_words,
        }
    )
    return Tokenizer(Settings(bands=1, rows=1, **options)).tokens(encoding.encode(text))


def shingles(tokens: Iterable[str], k: int = 3) -> list[tuple[str, ...]]:
    """List the shingles of some tokens. A shingle is a run of `k` consecutive tokens.

    Args:
        tokens: The tokens, such as those from `tokenize`.
        k: The number of tokens in a shingle, from 1 to 1,000.

    Returns:
        The shingles in order, including repeats. If there are fewer than `k` tokens, or none, they
        make a single shingle.

    Raises:
        InvalidTypeError: If `tokens` is one string or holds anything but strings, or if `k` is not
            an int.
        InvalidValueError: If `k` is out of range, or the tokens are over 64 MiB.

    >>> shingles(["a", "b", "c"], k=2)
    [('a', 'b'), ('b', 'c')]
    """
    token_list = encoding.decode(_encode_tokens(tokens))
    k = validation.integer("k", k, 1, MAX_K)
    return [tuple(token_list[i : i + k]) for i in range(max(len(token_list) - k + 1, 1))]


def minhash_signature(
    tokens: Iterable[str], num_hashes: int = 64, k: int = 3, seed: int = 0
) -> list[int]:
    """Compute the MinHash signature of some tokens, for use with `estimate_jaccard`.

    Two signatures can be compared only if they were made with the same `num_hashes`, `k` and
    `seed`. An index with default settings stores `minhash_signature(tokenize(text), 128)`.

    Args:
        tokens: The tokens, such as those from `tokenize`. They are used as given.
        num_hashes: The length of the signature, from 1 to 2**20. Longer ones estimate better.
        k: The number of tokens in a shingle, from 1 to 1,000.
        seed: Chooses the hash functions. It may be any signed or unsigned 64-bit integer.

    Returns:
        For each of the `num_hashes` hash functions, its smallest value over the shingles. Each is
        an unsigned 32-bit integer.

    Raises:
        InvalidTypeError: If `tokens` is one string or holds anything but strings, or if another
            argument is not an int.
        InvalidValueError: If a number is out of range, or the tokens are over 64 MiB.
    """
    encoded = _encode_tokens(tokens)
    sketcher = _token_sketcher(
        validation.integer("num_hashes", num_hashes, 1, _MAX_SIGNATURE_LENGTH),
        validation.integer("k", k, 1, MAX_K),
        validation.integer("seed", seed, *SEEDS),
    )
    return list(sketcher.signatures([encoded])[0].tolist())


@functools.lru_cache(maxsize=32)
def _token_sketcher(num_hashes: int, k: int, seed: int) -> Sketcher:
    # `symbols` and `fold` do not affect a list of tokens, so their tables need not be loaded.
    settings = Settings(num_hashes=num_hashes, k=k, seed=seed, bands=1, rows=1)
    return Sketcher(dataclasses.replace(settings, symbols=False, fold=False))


def _encode_tokens(tokens: Any) -> bytes:
    """Encode a list of tokens, and refuse a string, which would otherwise be read as a text."""
    if isinstance(tokens, str):
        raise InvalidTypeError(
            "tokens must be a list of tokens, not a str. Use tokenize(text) for words,"
            " or list(text) for characters."
        )
    return encoding.encode(tokens)


def estimate_jaccard(sig_a: Sequence[int] | Any, sig_b: Sequence[int] | Any) -> float:
    """Estimate the Jaccard similarity of two texts from their MinHash signatures.

    Args:
        sig_a: A signature, as a list or an array of integers.
        sig_b: Another signature, made with the same settings.

    Returns:
        The fraction of positions at which the signatures agree, from 0 to 1.

    Raises:
        InvalidTypeError: If a signature is not a sequence of numbers.
        InvalidValueError: If the signatures are empty or differ in length.

    >>> estimate_jaccard([1, 2, 3, 4], [1, 2, 3, 9])
    0.75
    """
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
    """Compute the exact Jaccard similarity of two collections, treated as sets.

    Args:
        a: Any hashable items, such as tokens or shingles. A string counts as its characters.
        b: The items to compare them with.

    Returns:
        The size of the intersection divided by the size of the union, from 0 to 1. Two empty
        collections have a similarity of 1.

    Raises:
        InvalidTypeError: If an argument is not iterable, or an item is not hashable.

    >>> jaccard({"a", "b", "c"}, {"b", "c", "d"})
    0.5
    """
    try:
        first, second = set(a), set(b)
    except TypeError as error:
        raise InvalidTypeError(f"jaccard takes collections of hashable items: {error}.") from None
    shared = len(first & second)
    return shared / (len(first) + len(second) - shared) if first or second else 1.0


def jaccard_distance(a: Iterable[Hashable], b: Iterable[Hashable]) -> float:
    """Compute the Jaccard distance of two collections, which is `1 - jaccard(a, b)`.

    Args:
        a: Any hashable items, such as tokens or shingles. A string counts as its characters.
        b: The items to compare them with.

    Returns:
        A distance from 0, for equal sets, to 1, for sets with nothing in common.

    Raises:
        InvalidTypeError: If an argument is not iterable, or an item is not hashable.
    """
    return 1 - jaccard(a, b)


def compare(text_a: Text, text_b: Text, **settings: Unpack[TextOptions]) -> Comparison:
    """Compare two texts as an index with these settings would, and find the passages they share.

    Args:
        text_a: A string, or a list of tokens to use as given.
        text_b: The text to compare it with.
        **settings: Any of the settings of `Index` that affect how a text is read: `num_hashes`,
            `k`, `seed`, `unit`, `symbols`, `fold`, `scheme`, `stop_symbols`, `stop_words`,
            `ignore`, `match_ignored`, `bag` and `passage_words`. They have the same defaults as for
            a new index.

    Returns:
        The exact similarity by several measures, the MinHash estimate, the counts of shingles and
        the shared passages. A text with no shingles, such as a blank one, has a similarity of 0
        with every text.

    Raises:
        InvalidTypeError: If a text or a setting has the wrong type, or a setting is unknown.
        InvalidValueError: If a setting has an invalid value.
        LimitError: If a text is over 64 MiB, or a setting is over its limit.

    >>> compare("the quick brown fox jumps", "the quick brown cat sleeps").jaccard
    0.2
    """
    sketcher = Sketcher(Settings.from_options(settings))
    encoded = [encoding.encode(text_a), encoding.encode(text_b)]

    # The exact measures come from the two sets of shingles.
    shingle_sets = sketcher.shingle_sets(encoded)
    set_a, set_b = shingle_sets.at(0), shingle_sets.at(1)
    size_a, size_b = len(set_a), len(set_b)
    size_shared = len(np.intersect1d(set_a, set_b, assume_unique=True))
    similarity = size_shared / max(size_a + size_b - size_shared, 1)

    # The estimate comes from the signatures. Two blank texts have equal ones, but do not match.
    estimate = 0.0
    if size_a and size_b:
        signature_a, signature_b = sketcher.signatures(encoded)
        estimate = estimate_jaccard(signature_a, signature_b)

    # The passages come from the words themselves, with their offsets in each text.
    a, b = map(sketcher.locate, encoded)
    return Comparison(
        jaccard=similarity,
        distance=1 - similarity,
        dice=2 * size_shared / max(size_a + size_b, 1),
        containment=size_shared / max(size_a, 1),
        estimate=estimate,
        shingles_a=size_a,
        shingles_b=size_b,
        shingles_shared=size_shared,
        passages=a.passages(b),
        spans_a=a.shared_with(b)[1],
        spans_b=b.shared_with(a)[1],
    )


def warm_up() -> None:
    """Compile and load every kernel now, with the modules and tables that a first call needs.

    Call it when a server starts, before it forks its workers. It takes several seconds the first
    time on a machine, and much less once the compiled code is cached. It touches no index, and
    leaves no thread or connection behind.
    """
    # A kernel registers itself when its module is imported, and the public names need them all.
    package = importlib.import_module("neardex")
    for name in package.__all__:
        getattr(package, name)
    jit.load_all_kernels()

    with contextlib.suppress(ImportError):
        importlib.import_module("psycopg")
    # This loads the tokenizer's tables, and whatever numpy, numba and Alembic import on first use.
    with package.Index(":memory:", passages=True, indexed="key", threads=1) as index:
        index.add_many([("a", _SAMPLE, {"key": 1})])
        index.assign("b", _SAMPLE)
        index.query(_SAMPLE, where={"key": 1})
        index.find_passages(_SAMPLE)
        list(index.documents(where={"key": 1}))
