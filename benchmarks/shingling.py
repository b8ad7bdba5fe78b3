"""Shingling in Python, for the true Jaccard."""

import string
from collections.abc import Callable

Shingler = Callable[[str], list[bytes]]

_PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))


def words(text: str) -> list[bytes]:
    """Lowercase word 3-grams. Splitting bytes is several times as fast as a regular expression."""
    tokens = text.lower().encode().translate(_PUNCTUATION).split()
    shingles = list(map(b" ".join, zip(tokens, tokens[1:], tokens[2:], strict=False)))
    return shingles or [b" ".join(tokens)]


def characters(text: str) -> list[bytes]:
    text = text.lower()
    return [text[i : i + 3].encode() for i in range(max(len(text) - 2, 1))]


def shingler(unspaced: bool) -> Shingler:
    return characters if unspaced else words
