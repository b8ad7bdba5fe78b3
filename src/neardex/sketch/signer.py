"""`Signer`: signing one text after another in the same arrays.

For a short text, allocating arrays and gathering the kernels' arguments would take several times as
long as the kernels themselves.
"""

import numpy as np

from neardex.sketch import minhash
from neardex.sketch.sketcher import Sketcher
from neardex.text.encoding import PackedTexts
from neardex.text.scanner import BUFFER_TOO_SMALL

_CAPACITY = 2**15


class Signer:
    """Only one thread may use it at a time."""

    def __init__(self, sketcher: Sketcher) -> None:
        self._sketcher, settings = sketcher, sketcher.settings
        packed = PackedTexts(np.empty(_CAPACITY, np.uint8), np.zeros(2, np.int64), _CAPACITY)
        self._data, self._offsets = packed.data.data, packed.offsets.data
        self._scan, tokens = sketcher.tokenizer.prepare(packed)
        self._sign, self.signatures = minhash.prepare(
            tokens,
            settings.k,
            sketcher.ignored_shingles,
            sketcher.hash_family,
            settings.match_ignored,
        )
        """The signature of the last text, as the only row."""
        self._capacity = 0 if settings.bag else _CAPACITY  # A bag takes more steps than these two.

    def sign(self, text: bytes) -> None:
        length = len(text)
        if 0 < length <= self._capacity:
            self._data[:length], self._offsets[1] = text, length
            if self._scan() != BUFFER_TOO_SMALL:
                self._sign()
                return
        self.signatures[:] = self._sketcher.signatures([text])
