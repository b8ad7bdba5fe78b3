"""Everything that one choice of settings makes of a text."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neardex.jit import U32, U64
from neardex.settings import Settings
from neardex.sketch import lsh, minhash, sorting
from neardex.sketch.winnowing import Winnower
from neardex.text import encoding as texts
from neardex.text.tokenizer import Ragged, Tokenizer


class Sketches(NamedTuple):
    """What an index keeps of some texts."""

    signatures: U32
    fingerprints: list[bytes] | None = None

    def take(self, chosen: Sequence[int]) -> "Sketches":
        fingerprints = self.fingerprints and [self.fingerprints[i] for i in chosen]
        return Sketches(self.signatures[np.array(chosen, np.intp)], fingerprints)

    @classmethod
    def joined(cls, parts: Sequence["Sketches"]) -> "Sketches":
        if len(parts) == 1:
            return parts[0]
        signatures = np.concatenate([part.signatures for part in parts])
        if parts[0].fingerprints is None:
            return cls(signatures)
        return cls(signatures, [each for part in parts for each in part.fingerprints or ()])


class Sketcher:
    """The one signing path. Its parts are built on first use, since they may run kernels."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.banding = settings.banding
        self._family = minhash.hash_family(settings.num_hashes, settings.seed)
        self._templates = list(map(texts.encode, settings.ignore))
        self.blank: U32 = self._family.coefficients[1]
        """The signature of a text with no shingles. It matches nothing, not even itself."""

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        settings = self.settings
        return Tokenizer(settings.unit, settings.stop_symbols, settings.stop_words)

    @functools.cached_property
    def winnower(self) -> Winnower:
        return Winnower(self.tokenizer, self.settings.passage_words, self._templates)

    @functools.cached_property
    def _ignored(self) -> U64:
        nothing = np.empty(0, np.uint64)
        if not self._templates:
            return nothing
        tokens = self.tokenizer.hashes(texts.pack(self._templates))
        shingles = minhash.shingle_sets(tokens, self.settings.k, False, nothing)
        return sorting.distinct(shingles.values)

    def sign(self, encoded: Sequence[bytes]) -> Sketches:
        """Signatures alone, which is all that a query needs."""
        tokens, settings = self.tokenizer.hashes(texts.pack(encoded)), self.settings
        return Sketches(minhash.sign(tokens, settings.k, settings.bag, self._ignored, self._family))

    def sketch(self, encoded: Sequence[bytes]) -> Sketches:
        """All that is stored for these texts."""
        sketches = self.sign(encoded)
        if not self.settings.passages:
            return sketches
        found = self.winnower.fingerprints(texts.pack(encoded))
        return Sketches(sketches.signatures, found.to_blobs())

    def shingle_sets(self, encoded: Sequence[bytes]) -> Ragged:
        tokens, settings = self.tokenizer.hashes(texts.pack(encoded)), self.settings
        return minhash.shingle_sets(tokens, settings.k, settings.bag, self._ignored)

    def band_postings(self, signatures: U32, banding: lsh.Banding | None = None) -> U64:
        return lsh.band_postings(signatures, banding or self.banding, self.blank)

    def is_blank(self, signatures: U32) -> NDArray[np.bool_]:
        return np.asarray((signatures == self.blank).all(axis=1))
