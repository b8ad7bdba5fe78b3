"""A text as a caller gives it, as the bytes that are stored, and as kernels take and return it."""

import contextlib
import dataclasses
import numbers
import operator
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import accumulate, pairwise, repeat
from typing import Any, NamedTuple, overload

import numpy as np
from xxhash import xxh3_64_intdigest

from neardex import validation
from neardex.errors import InvalidTypeError, InvalidValueError, LimitError
from neardex.jit import I64, U8, U32, U64
from neardex.limits import MAX_TEXT_BYTES


@dataclasses.dataclass(frozen=True, init=False)
class Signature:
    """A text's MinHash signature, which may be added or searched for in the place of the text.

    It must have been made with the index's settings. `Index.sign` does that, and
    `Signature(minhash_signature(tokenize(text), 128))` suits an index with the default ones.

    Attributes:
        values: The signature's integers, each from 0 to 2**32 - 1.
        digest: A hash of the text's exact bytes, which `Index.sign` fills in. Without it, the
            index cannot tell whether a text is the very one that this signature was made from.
    """

    values: tuple[int, ...]
    digest: int | None = dataclasses.field(compare=False)

    def __init__(self, values: Iterable[int], digest: int | None = None) -> None:
        if isinstance(values, Set | Mapping):  # Their order is not the signature's.
            raise validation.wrong_type("A signature", "a sequence of ints", values)
        given = tuple(validation.iterable("A signature", values, "ints"))
        for kind in set(map(type, given)):
            if kind is bool or not issubclass(kind, numbers.Integral):
                wrong = next(value for value in given if type(value) is kind)
                raise validation.wrong_type("Each value of a signature", "an int", wrong)
        if not given or min(given) < 0 or max(given) >= 2**32:
            raise InvalidValueError("A signature is one or more ints from 0 to 2**32 - 1.")
        if digest is not None:
            digest = validation.integer("digest", digest, 0, 2**63 - 1)
        object.__setattr__(self, "values", tuple(map(int, given)))
        object.__setattr__(self, "digest", digest)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[int]:
        return iter(self.values)


Text = str | Sequence[str]
"""A text, or a list of tokens to be used as given."""

_TOKEN_MARK = b"\xff"
_NUL_TO_MARK = bytes.maketrans(b"\0", _TOKEN_MARK)
_NOT_TOKEN_LISTS = (bytes, bytearray, memoryview, Mapping)
SURELY_SHORT = MAX_TEXT_BYTES // 18  # Normalisation makes at most 18 characters of one.


class GivenSignature(bytes):
    """Holds the place of a text, as an empty one, when the caller gave its signature instead."""

    values: U32
    digest: int


def encode(text: Text | Signature, signature_length: int | None = None) -> bytes:
    """Check a text, and return it as UTF-8.

    A list of tokens is marked with the byte 0xFF, which UTF-8 never uses: one at the start, and
    one after each token. A `Signature` is accepted only if it has `signature_length` values.
    """
    if isinstance(text, str):
        if len(text) > SURELY_SHORT:
            _check_length(text)
        # Real JSON has lone surrogates, which are no reason to refuse a text.
        encoded = text.encode("utf-8", "surrogatepass")
    elif isinstance(text, Signature):
        return _encode_signature(text, signature_length)
    elif type(text) is not list and (
        isinstance(text, _NOT_TOKEN_LISTS) or not isinstance(text, Iterable)
    ):
        raise InvalidTypeError(
            f"A text must be a str or a list of str tokens, not {type(text).__name__}."
        )
    else:
        encoded = _encode_tokens(text)
    if len(encoded) > MAX_TEXT_BYTES:
        raise _too_long()
    return encoded


def encode_all(texts: Sequence[Any]) -> list[bytes]:
    """Apply `encode` to each text. For ordinary strings, that takes no Python call."""
    with contextlib.suppress(TypeError, ValueError):
        if max(map(str.__len__, texts)) <= SURELY_SHORT:
            return list(map(str.encode, texts))
    return list(map(encode, texts))


def _encode_signature(signature: Signature, length: int | None) -> GivenSignature:
    if length is None:
        raise InvalidTypeError(
            "This needs the text, and was given a Signature. Stored texts, passages, containment"
            " and exact scores all need the text."
        )
    if len(signature) != length:
        raise InvalidValueError(
            f"The signature has {len(signature):,} values, but the index has num_hashes={length}."
        )
    given = GivenSignature()
    given.values = np.array(signature.values, np.uint32)
    given.digest = digest(given.values.tobytes()) if signature.digest is None else signature.digest
    return given


def given_signatures(encoded: Sequence[bytes]) -> dict[int, GivenSignature]:
    """Return the signatures that stand among these texts, by row."""
    if type(encoded) is PackedTexts or all(encoded):
        return {}
    return {row: each for row, each in enumerate(encoded) if isinstance(each, GivenSignature)}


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
        hint = " To give a signature, wrap it in Signature()." if type(wrong) is int else ""
        raise InvalidTypeError(
            f"A token must be a str, not {type(wrong).__name__}.{hint}"
        ) from None
    if joined.count("\0") == len(tokens) - 1:  # No token holds a NUL, so one call encodes all.
        return joined.encode("utf-8", "surrogatepass").translate(_NUL_TO_MARK)
    return _TOKEN_MARK.join(each.encode("utf-8", "surrogatepass") for each in tokens)


def _check_length(text: str) -> None:
    """The memory for signing goes by the number of characters after normalisation."""
    pieces = (text[start : start + 256] for start in range(0, len(text), 256))
    lengths = accumulate(len(unicodedata.normalize("NFKD", piece)) for piece in pieces)
    if len(text) > MAX_TEXT_BYTES or any(length > MAX_TEXT_BYTES for length in lengths):
        raise _too_long()


def _too_long() -> LimitError:
    return LimitError(
        f"The text is over the limit of {MAX_TEXT_BYTES >> 20} MiB, as given or once normalised."
    )


def is_token_list(encoded: bytes) -> bool:
    return encoded.startswith(_TOKEN_MARK)


def decode(encoded: bytes) -> str | list[str]:
    if is_token_list(encoded):
        return [part.decode("utf-8", "surrogatepass") for part in encoded.split(_TOKEN_MARK)[1:-1]]
    return encoded.decode("utf-8", "surrogatepass")


def decode_content(encoded: bytes) -> Text | Signature:
    """Like `decode`, but for what may be a signature."""
    if type(encoded) is GivenSignature:
        return Signature(encoded.values.tolist(), encoded.digest)
    return decode(encoded)


class PackedTexts(Sequence[bytes]):
    """Encoded texts in one buffer, so that a single kernel call can read them all.

    Text `i` is `data[offsets[i]:offsets[i + 1]]`, which is also how Arrow lays out strings.
    """

    __slots__ = ("data", "longest", "offsets")

    def __init__(self, data: U8, offsets: I64, longest: int) -> None:
        self.data, self.offsets = data, offsets
        self.longest = longest
        """No text has more bytes than this."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> bytes: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[bytes]: ...
    def __getitem__(self, index: int | slice) -> bytes | Sequence[bytes]:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self.data[self.offsets[chosen] : self.offsets[chosen + 1]].tobytes()
        if chosen.step != 1 or not chosen:
            return [self[i] for i in chosen]
        offsets = self.offsets[chosen.start : chosen.stop + 1]
        return PackedTexts(self.data[offsets[0] : offsets[-1]], offsets - offsets[0], self.longest)

    def __iter__(self) -> Iterator[bytes]:
        data = self.data.tobytes()
        return (data[start:end] for start, end in pairwise(self.offsets.tolist()))


def pack(encoded: Sequence[bytes]) -> PackedTexts:
    """Put encoded texts into one buffer, unless they are in one already."""
    if type(encoded) is PackedTexts:
        return encoded
    sizes = [0, *map(len, encoded)]
    offsets = np.fromiter(accumulate(sizes), np.int64, len(sizes))
    return PackedTexts(np.frombuffer(b"".join(encoded), np.uint8), offsets, max(sizes))


def lengths(encoded: Sequence[bytes]) -> list[int]:
    """Return the number of characters in each text. A token counts as if a space followed it."""
    packed = pack(encoded)
    continuation_bytes = np.flatnonzero(packed.data & 0xC0 == 0x80)
    starts = packed.offsets - np.searchsorted(continuation_bytes, packed.offsets)
    return list(np.diff(starts).tolist())


def total_bytes(encoded: Sequence[bytes]) -> int:
    return len(encoded.data) if type(encoded) is PackedTexts else sum(map(len, encoded))


def digest(encoded: bytes) -> int:
    """Return a 63-bit hash of a text, by which the very same text is recognised later."""
    return encoded.digest if type(encoded) is GivenSignature else xxh3_64_intdigest(encoded) >> 1


def digests(encoded: Sequence[bytes]) -> list[int]:
    """Apply `digest` to each text. For ordinary ones, that takes no Python call."""
    buffers: Iterable[Any] = encoded
    if type(encoded) is PackedTexts:
        offsets = encoded.offsets.tolist()
        buffers = map(encoded.data.data.__getitem__, map(slice, offsets, offsets[1:]))
    elif not all(encoded):
        return list(map(digest, encoded))
    return list(map(operator.rshift, map(xxh3_64_intdigest, buffers), repeat(1)))


class Ragged(NamedTuple):
    """A ragged array: a list of hashes for each of several texts, stored one after another.

    Those of text `i` are `values[bounds[i] : bounds[i + 1]]`. Anything in `values` after
    `bounds[-1]` is unused space.
    """

    values: U64
    bounds: I64

    def at(self, i: int) -> U64:
        """Return the hashes of text `i`, as a view."""
        return self.values[self.bounds[i] : self.bounds[i + 1]]

    @classmethod
    def single(cls, values: U64) -> "Ragged":
        """Wrap the hashes of one text, for the functions that take many texts."""
        return cls(values, np.array((0, len(values)), np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """Concatenate several ragged arrays into one that has all their texts, in order."""
        values = [np.empty(0, np.uint64), *(part.values[: part.bounds[-1]] for part in parts)]
        sizes = np.concatenate([np.zeros(1, np.int64), *(np.diff(part.bounds) for part in parts)])
        return cls(np.concatenate(values), sizes.cumsum())

    def to_blobs(self) -> list[bytes]:
        """Return each text's hashes as bytes, for storing."""
        data = self.values[: self.bounds[-1]].tobytes()
        return [data[start:end] for start, end in pairwise((self.bounds * 8).tolist())]

    @classmethod
    def from_blobs(cls, blobs: Sequence[bytes]) -> "Ragged":
        """Rebuild a ragged array from the result of `to_blobs`."""
        packed = pack(blobs)
        return cls(packed.data.view(np.uint64), packed.offsets // 8)
