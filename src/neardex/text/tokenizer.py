"""The one tokenizer behind `tokenize`, signatures and passage offsets."""

import functools
from collections.abc import Sequence
from importlib import resources
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neardex.jit import I64, U32, U64
from neardex.text import encoding as texts
from neardex.text import scanner
from neardex.text.encoding import Packed


class Ragged(NamedTuple):
    """One array of hashes for each text: `values[bounds[i]:bounds[i + 1]]`."""

    values: U64
    bounds: I64

    def at(self, i: int) -> U64:
        return self.values[self.bounds[i] : self.bounds[i + 1]]

    @classmethod
    def joined(cls, parts: Sequence["Ragged"]) -> "Ragged":
        values = [np.empty(0, np.uint64), *(part.values[: part.bounds[-1]] for part in parts)]
        sizes = np.concatenate([np.zeros(1, np.int64), *(np.diff(part.bounds) for part in parts)])
        return cls(np.concatenate(values), sizes.cumsum())

    def to_blobs(self) -> list[bytes]:
        data = self.values[: self.bounds[-1]].tobytes()
        return [data[start:end] for start, end in pairwise((self.bounds * 8).tolist())]

    @classmethod
    def from_blobs(cls, blobs: Sequence[bytes]) -> "Ragged":
        data, offsets, _ = texts.pack(blobs)
        return cls(data.view(np.uint64), offsets // 8)


@functools.cache
def _unicode_table() -> U32:
    path = resources.files("neardex.text") / "unicode14.npz"
    with path.open("rb") as file, np.load(file) as runs:
        return np.cumsum(np.repeat(runs["steps"], runs["repeats"]), dtype=np.uint32)


class Tokenizer:
    def __init__(
        self, unit: str = "word", stop_symbols: str = "", stop_words: Sequence[str] = ()
    ) -> None:
        self._emit = scanner.CHARACTERS if unit == "char" else scanner.WORDS
        self._stop_symbols = np.empty(0, np.uint8)
        self._stop_words = np.empty(0, np.uint64)
        if stop_symbols:
            flags = np.zeros(int(scanner.CODE_POINT) + 1, np.uint8)
            for symbol in stop_symbols:
                # The letter in front keeps a symbol from being read as a text with no words.
                scratch = self._scan(texts.pack([texts.encode(f"0{symbol}")]), scanner.UNITS)[1]
                form = scratch[0, 1 : np.argmax(scratch[1] == 2)] & np.uint32(scanner.CODE_POINT)
                flags[[ord(symbol), *(form if len(form) == 1 else ())]] = 1
            self._stop_symbols = flags
        if stop_words:
            self._stop_words = self._phrases(stop_words)

    def hashes(self, packed: Packed) -> Ragged:
        """The hash of each token of each text."""
        return self._scan(packed, self._emit)[0]

    def units(self, packed: Packed) -> Ragged:
        """What passages are made of: every word and lone character, with its weight."""
        return self._scan(packed, scanner.UNITS)[0]

    def tokens(self, encoded: bytes) -> list[str]:
        if texts.is_token_list(encoded):
            return list(texts.decode(encoded))
        found, (chars, _, starts, ends) = self._scan(texts.pack([encoded]), self._emit, True)
        count = found.bounds[1]
        points = chars[: ends[count - 1] if count else 0] & np.uint32(scanner.CODE_POINT)
        canonical = points.tobytes().decode("utf-32-le", "surrogatepass")
        spans = zip(starts[:count].tolist(), ends[:count].tolist(), strict=True)
        return [canonical[start:end] for start, end in spans]

    def located_units(self, encoded: bytes) -> tuple[U64, I64]:
        """One text's units, and each one's (start, end) in the text as it was given."""
        found, (_, origins, starts, ends) = self._scan(texts.pack([encoded]), scanner.UNITS)
        count = found.bounds[1]
        places = np.empty((count, 2), np.int64, order="F")
        if texts.is_token_list(encoded):
            places[:] = np.arange(count)[:, None] + (0, 1)
        else:
            places[:, 0] = origins[starts[:count]]
            # A unit may end inside one original character, as the 1 of ½ does.
            places[:, 1] = np.maximum(origins[ends[:count]], origins[ends[:count] - 1] + 1)
        return found.values[:count], places

    def _scan(self, packed: Packed, emit: int, locate: bool = False) -> tuple[Ragged, U32]:
        data, offsets, longest = packed
        bounds = np.empty(len(offsets), np.int64)
        spare = 64 + longest // 8
        while True:
            scratch = np.empty((4, longest + spare), np.uint32)
            hashes = np.empty(len(data) + spare, np.uint64)
            status = scanner.scan(
                data, offsets, _unicode_table(), self._stop_symbols, self._stop_words,
                emit, locate, scratch, hashes, bounds,
            )  # fmt: skip
            if status != scanner.NO_ROOM:
                return Ragged(hashes, bounds), scratch
            spare *= 4  # Normalisation lengthened a text.

    def _phrases(self, stop_words: Sequence[str]) -> U64:
        """Hash each stop word as the scanner will: `don't` and `我们` are two units each."""
        spelled = []
        for word in stop_words:
            encoded = texts.encode(word)
            found, (chars, _, starts, ends) = self._scan(texts.pack([encoded]), scanner.UNITS)
            points = chars & np.uint32(scanner.CODE_POINT)
            spans = zip(starts[: found.bounds[1]], ends[: found.bounds[1]], strict=True)
            spelled.append(["".join(map(chr, points[start:end])) for start, end in spans])
        units = self._scan(texts.pack(list(map(texts.encode, spelled))), scanner.WORDS)[0]
        phrases = []
        for i in range(len(spelled)):
            state = 0
            for value in units.at(i).tolist():
                state = (state * int(scanner.PHRASE_STEP) + (value ^ value >> 32)) % 2**64
            phrases.append(state)
        return np.array([max(map(len, spelled)), *sorted(phrases)], np.uint64)
