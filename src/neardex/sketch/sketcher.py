"""Turning texts into *sketches*, the small summaries that an index stores and compares.

A text's sketch is its MinHash signature and, in an index of passages, its fingerprints.
"""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from neardex.banding import Banding
from neardex.errors import SettingsError
from neardex.jit import U32, U64
from neardex.settings import Settings
from neardex.sketch import lsh, minhash
from neardex.sketch.signer import Signer
from neardex.sketch.spans import LocatedText
from neardex.sketch.winnowing import Winnower
from neardex.text import encoding
from neardex.text.ragged import Ragged
from neardex.text.tokenizer import Tokenizer


class Sketcher:
    """Applies one choice of settings to encoded texts.

    Its parts are built on first use, so that merely opening an index runs no kernel.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.banding = settings.banding
        self._hash_family = minhash.hash_family(settings.num_hashes, settings.seed)
        self.spare_signers: list[Signer] = []
        self._boilerplate = list(map(encoding.encode, settings.ignore))
        self.blank_signature: U32 = self._hash_family.coefficients[1]
        """The signature of a text with no shingles. It matches nothing, not even itself."""

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        settings = self.settings
        return Tokenizer(
            settings.unit,
            settings.stop_symbols,
            settings.stop_words,
            symbols=settings.symbols,
            fold=settings.fold,
            scheme=settings.scheme,
        )

    @functools.cached_property
    def winnower(self) -> Winnower:
        return Winnower(self.tokenizer, self.settings.passage_words, self._boilerplate)

    @functools.cached_property
    def _ignored_shingles(self) -> U64:
        nothing = np.empty(0, np.uint64)
        if not self._boilerplate:
            return nothing
        tokens = self.tokenizer.hashes(encoding.pack(self._boilerplate))
        shingles = minhash.shingle_sets(tokens, self.settings.k, False, nothing)
        return minhash.shingle_table(shingles.values)

    def sign_one(self, text: bytes) -> Signer:
        """Sign a text in reused arrays. Append the result to `spare_signers` afterwards."""
        try:
            signer = self.spare_signers.pop()  # This is atomic, so no two threads get the same.
        except IndexError:
            ignored, family = self._ignored_shingles, self._hash_family
            signer = Signer(self.settings, self.tokenizer, ignored, family)
        if not signer.try_sign(text):
            signer.signatures[:] = self.signatures([text])
        signer.hash_bands()
        return signer

    def signatures(self, texts: Sequence[bytes]) -> U32:
        """Return the MinHash signature of each text, one to a row."""
        tokens, settings = self.tokenizer.hashes(encoding.pack(texts)), self.settings
        ignored, family = self._ignored_shingles, self._hash_family
        signatures = minhash.sign(
            tokens, settings.k, settings.bag, ignored, family, settings.match_ignored
        )
        for row, given in encoding.given_signatures(texts).items():
            if len(given.values) != settings.num_hashes:
                raise SettingsError("The index was rebuilt, and this signature no longer suits it.")
            signatures[row] = given.values
        return signatures

    def fingerprints(self, texts: Sequence[bytes]) -> Sequence[bytes]:
        return self.winnower.fingerprints(encoding.pack(texts)).to_blobs()

    def locate(self, text: bytes) -> LocatedText:
        """Prepare a text for finding the passages that it shares with others."""
        return LocatedText(self.winnower, text)

    def shingle_sets(self, texts: Sequence[bytes]) -> Ragged:
        """Return the sorted hashes of each text's shingles, from which exact scores are made."""
        tokens, settings = self.tokenizer.hashes(encoding.pack(texts)), self.settings
        return minhash.shingle_sets(
            tokens, settings.k, settings.bag, self._ignored_shingles, settings.match_ignored
        )

    def band_postings(
        self, signatures: U32, offsets: U64 | None = None, banding: Banding | None = None
    ) -> U64:
        """Return a row of postings for each signature. By default, its offset is the row."""
        bands, rows = banding or self.banding
        postings = np.empty((len(signatures), bands), np.uint64)
        if offsets is None:
            offsets = np.arange(len(signatures), dtype=np.uint64) & lsh.OFFSET_MASK
        lsh.hash_bands(signatures, rows, self.blank_signature, offsets, postings)
        return postings

    def is_blank(self, signatures: U32) -> NDArray[np.bool_]:
        return np.asarray((signatures == self.blank_signature).all(axis=1))
