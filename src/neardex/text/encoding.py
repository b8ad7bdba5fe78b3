"""Texts as bytes: what is digested, stored and handed to the kernels."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from neardex import validation
from neardex.errors import InvalidTypeError, LimitError
from neardex.jit import I64, U8
from neardex.limits import MAX_TEXT_BYTES

Text = str | Sequence[str]
"""A text, or a list of tokens to be used as given."""

_TOKEN_LIST = b"\xff"
_FROM_NULS = bytes.maketrans(b"\0", _TOKEN_LIST)
_NO_TOKENS = (bytes, bytearray, memoryview, Mapping)


def encode(text: Text) -> bytes:
    """UTF-8 for a text. A list of tokens starts with, and ends each token with, the byte 0xFF."""
    if isinstance(text, str):
        if len(text) > MAX_TEXT_BYTES:
            raise _too_long()
        # Lone surrogates come out of real JSON, and are no reason to lose a document.
        encoded = text.encode("utf-8", "surrogatepass")
    elif type(text) is not list and (
        isinstance(text, _NO_TOKENS) or not isinstance(text, Iterable)
    ):
        raise InvalidTypeError(
            f"A text must be a str or a list of str tokens, not {type(text).__name__}."
        )
    else:
        encoded = _encode_tokens(text)
    if len(encoded) > MAX_TEXT_BYTES:
        raise _too_long()
    return encoded


def _encode_tokens(given: Iterable[str]) -> bytes:
    tokens = ["", *validation.iterable("A text", given, "tokens"), ""]
    try:
        if sum(map(len, tokens)) > MAX_TEXT_BYTES:
            raise _too_long()
        if isinstance(given, (set, frozenset)):
            tokens[1:-1] = sorted(given)  # A set's own order differs from one process to the next.
        joined = "\0".join(tokens)
    except TypeError:
        wrong = next(token for token in tokens if not isinstance(token, str))
        raise InvalidTypeError(f"A token must be a str, not {type(wrong).__name__}.") from None
    if joined.count("\0") == len(tokens) - 1:  # Each NUL is one of ours, so one call encodes all.
        return joined.encode("utf-8", "surrogatepass").translate(_FROM_NULS)
    return _TOKEN_LIST.join(each.encode("utf-8", "surrogatepass") for each in tokens)


def _too_long() -> LimitError:
    return LimitError(f"The text is over the limit of {MAX_TEXT_BYTES >> 20} MiB.")


def is_token_list(encoded: bytes) -> bool:
    return encoded.startswith(_TOKEN_LIST)


def decode(encoded: bytes) -> str | list[str]:
    if is_token_list(encoded):
        return [part.decode("utf-8", "surrogatepass") for part in encoded.split(_TOKEN_LIST)[1:-1]]
    return encoded.decode("utf-8", "surrogatepass")


class Packed(NamedTuple):
    """Encoded texts end to end, so that one kernel call serves them all."""

    data: U8
    offsets: I64
    longest: int


def pack(encoded: Sequence[bytes]) -> Packed:
    lengths = [0, *map(len, encoded)]
    offsets = np.fromiter(accumulate(lengths), np.int64, len(lengths))
    return Packed(np.frombuffer(b"".join(encoded), np.uint8), offsets, max(lengths))
