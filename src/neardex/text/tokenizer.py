"""Split texts into tokens, for `tokenize`, signatures and passage search alike.

The kernel in `scanner` does the work. This module prepares its arguments and reads its results.
"""

import functools
from collections.abc import Callable, Sequence
from importlib import resources

import numpy as np

from neardex.jit import I64, U8, U32, U64, bind
from neardex.settings import Settings
from neardex.text import encoding, scanner
from neardex.text.encoding import PackedTexts, Ragged
from neardex.text.scanner import CODE_POINT, PHRASE_MULTIPLIER


@functools.cache
def _unicode_table() -> U32:
    """Load the scanner's table. It is stored as the run-length encoded steps between entries."""
    path = resources.files("neardex.text") / "unicode14.npz"
    with path.open("rb") as file, np.load(file) as runs:
        return np.cumsum(np.repeat(runs["steps"], runs["repeats"]), dtype=np.uint32)


@functools.cache
def _rule_tables() -> tuple[U8, U32]:
    """Load the scanner's `roles` and `folds` tables."""
    path = resources.files("neardex.text") / "rules14.npz"
    with path.open("rb") as file, np.load(file) as tables:
        return tables["roles"], tables["folds"]


class Tokenizer:
    """Splits texts into tokens, for one choice of settings.

    It obeys `unit`, `symbols`, `fold`, `scheme`, `stop_symbols` and `stop_words`. The stop words do
    not affect `units` or `located_units`.
    """

    def __init__(self, settings: Settings) -> None:
        self._scheme = settings.scheme
        self._emit = scanner.CHARACTERS if settings.unit == "char" else scanner.WORDS
        self._roles = _rule_tables()[0] if settings.symbols else np.empty(0, np.uint8)
        # These start empty, because the stop symbols are prepared by a scan that uses none of them.
        self._folds = np.empty((0, 0), np.uint32)
        self._stop_symbols = np.empty(0, np.uint8)
        self._stop_words = np.empty(0, np.uint64)
        if settings.stop_symbols:
            self._stop_symbols = self._flag_stop_symbols(settings.stop_symbols)
        if settings.fold:
            self._folds = _rule_tables()[1]
        if settings.stop_words:
            self._stop_words = self._hash_stop_words(settings.stop_words)

    def hashes(self, packed: PackedTexts) -> Ragged:
        """Return the hash of each token of each text."""
        return self._scan(packed, self._emit)[0]

    def units(self, packed: PackedTexts) -> Ragged:
        """Return the hash of each unit of each text, for passage search.

        A unit is a word, a symbol that is a token, or one character of a script without spaces. The
        low bits of its hash say how much of a word it counts for: see `scanner.UNIT_WEIGHT_BITS`.
        """
        return self._scan(packed, scanner.UNITS)[0]

    def tokens(self, encoded: bytes) -> list[str]:
        """Return the tokens of one text, as normalised strings."""
        if encoding.is_token_list(encoded):
            return list(encoding.decode(encoded))
        return self._strings(encoded, self._emit)

    def located_units(self, encoded: bytes) -> tuple[U64, I64]:
        """Return the units of one text, and a row of (start, end) for each of them.

        The offsets count the characters of the original text, or the tokens of a list of tokens.
        """
        packed = encoding.pack([encoded])
        units, (_, origins, starts, ends) = self._scan(packed, scanner.UNITS)
        count = units.bounds[1]
        spans = np.empty((count, 2), np.int64)
        if encoding.is_token_list(encoded):
            spans[:] = np.arange(count)[:, None] + (0, 1)
        else:
            spans[:, 0] = origins[starts[:count]]
            # A unit may end inside an original character, as the 1 of ½ does. Include all of it.
            spans[:, 1] = np.maximum(origins[ends[:count]], origins[ends[:count] - 1] + 1)
        return units.values[:count], spans

    def prepare(self, packed: PackedTexts) -> tuple[Callable[[], int], Ragged]:
        """Return a call that hashes whatever texts are then in `packed`, and where it puts them.

        The call returns `scanner.BUFFER_TOO_SMALL` in the rare case that `hashes` has to be used.
        """
        return self._prepare(packed, self._emit, False, growth=1)[:2]

    def _prepare(
        self, packed: PackedTexts, emit: int, locate: bool, growth: int
    ) -> tuple[Callable[[], int], Ragged, U32]:
        extra = growth * (64 + packed.longest // 8)  # Normalisation can lengthen a text.
        scratch = np.empty((4, packed.longest + extra), np.uint32)
        hashes = np.empty(len(packed.data) + extra, np.uint64)
        bounds = np.empty(len(packed.offsets), np.int64)
        scan = bind(
            scanner.scan, packed.data, packed.offsets, _unicode_table(), self._scheme,
            self._roles, self._folds, self._stop_symbols, self._stop_words, emit, locate,
            scratch, hashes, bounds,
        )  # fmt: skip
        return scan, Ragged(hashes, bounds), scratch

    def _scan(self, packed: PackedTexts, emit: int, *, locate: bool = False) -> tuple[Ragged, U32]:
        """Run `scanner.scan`, and return its hashes and its four rows of working space."""
        growth = 1
        while True:
            scan, hashes, scratch = self._prepare(packed, emit, locate, growth)
            if scan() != scanner.BUFFER_TOO_SMALL:
                return hashes, scratch
            growth *= 4

    def _strings(self, encoded: bytes, emit: int) -> list[str]:
        """Return the tokens or the units of one text, as normalised strings."""
        hashes, (chars, _, starts, ends) = self._scan(encoding.pack([encoded]), emit, locate=True)
        count = hashes.bounds[1]
        code_points = chars[: ends[count - 1] if count else 0] & np.uint32(CODE_POINT)
        normalised = code_points.tobytes().decode("utf-32-le", "surrogatepass")
        spans = zip(starts[:count].tolist(), ends[:count].tolist(), strict=True)
        return [normalised[start:end] for start, end in spans]

    def _flag_stop_symbols(self, stop_symbols: str) -> U8:
        """Build the scanner's `stop_symbols` argument, which has a flag for each code point.

        Each symbol is flagged, and so is its normalised form if that is a single character.
        """
        flags = np.zeros(int(CODE_POINT) + 1, np.uint8)
        for symbol in stop_symbols:
            # Put a digit first, because the scanner treats a text with no words specially.
            packed = encoding.pack([encoding.encode(f"0{symbol}")])
            _, (chars, origins, _, _) = self._scan(packed, scanner.UNITS)
            end = np.argmax(origins == 2)  # The original text ends at offset 2.
            normalised = chars[1:end] & np.uint32(CODE_POINT)
            flags[ord(symbol)] = 1
            if len(normalised) == 1:
                flags[normalised[0]] = 1
        return flags

    def _hash_stop_words(self, stop_words: Sequence[str]) -> U64:
        """Build the scanner's `stop_words` argument.

        A stop word may be a phrase of several units: `don't` and `我们` have two each.
        """
        phrases = [self._strings(encoding.encode(word), scanner.UNITS) for word in stop_words]
        # Scanning each phrase as a list of tokens gives exactly one hash for each of its units.
        packed = encoding.pack(list(map(encoding.encode, phrases)))
        unit_hashes, _ = self._scan(packed, scanner.WORDS)
        phrase_hashes = []
        for i in range(len(phrases)):
            # This must compute the same hash as `scanner.drop_stop_words`.
            state = 0
            for value in unit_hashes.at(i).tolist():
                state = (state * int(PHRASE_MULTIPLIER) + (value ^ value >> 32)) % 2**64
            phrase_hashes.append(state)
        return np.array([max(map(len, phrases)), *sorted(phrase_hashes)], np.uint64)
