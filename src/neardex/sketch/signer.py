"""`Signer`: signing one text after another in the same arrays.

For a short text, allocating arrays and gathering the kernels' arguments would take several times as
long as the kernels themselves.
"""

import numpy as np

from neardex.jit import U64, bind
from neardex.settings import Settings
from neardex.sketch import lsh, minhash
from neardex.text.encoding import PackedTexts
from neardex.text.scanner import BUFFER_TOO_SMALL
from neardex.text.tokenizer import Tokenizer

_CAPACITY = 2**15


class Signer:
    """Holds the signature and the band keys of one text. Only one thread may use it at a time."""

    def __init__(
        self, settings: Settings, tokenizer: Tokenizer, ignored: U64, family: minhash.HashFamily
    ) -> None:
        packed = PackedTexts(np.empty(_CAPACITY, np.uint8), np.zeros(2, np.int64), _CAPACITY)
        self._data, self._offsets = packed.data.data, packed.offsets.data
        self._scan, tokens = tokenizer.prepare(packed)
        self._sign, self.signatures = minhash.prepare(
            tokens, settings.k, ignored, family, settings.match_ignored
        )
        """The signature of the last text, as the only row."""
        self._capacity = 0 if settings.bag else _CAPACITY  # A bag takes more steps than these two.
        self.keys, self.bounds = np.empty(settings.bands, np.uint64), np.array([0, settings.bands])
        self.id_key, self.flag = np.empty(1, np.uint64), np.zeros(1, np.uint8)
        """Room for the key of the text's id, and for a lookup to say that it has met a crowd."""
        blank, no_offset = family.coefficients[1], np.zeros(1, np.uint64)
        arguments = self.signatures, settings.rows, blank, no_offset, self.keys[None]
        self.hash_bands = bind(lsh.hash_bands, *arguments)
        other = np.empty_like(self.signatures)
        self._other_bytes = other.data.cast("B")
        self._compare = bind(minhash.agreements, self.signatures, other)

    def try_sign(self, text: bytes) -> bool:
        """Sign a text, or return False if it does not suit these arrays."""
        length = len(text)
        if not 0 < length <= self._capacity:
            return False
        self._data[:length], self._offsets[1] = text, length
        if self._scan() == BUFFER_TOO_SMALL:
            return False
        self._sign()
        return True

    def agreements(self, signature: bytes) -> int:
        """Compare a stored signature with this one, or raise if it is not of the same length."""
        self._other_bytes[:] = signature
        return self._compare()
