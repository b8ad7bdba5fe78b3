"""Turning texts into *sketches*, the small summaries that an index stores and compares.

A text's sketch is its MinHash signature and, in an index of passages, its fingerprints.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from neardex.errors import SettingsError
from neardex.jit import U32, U64, bind
from neardex.settings import Banding, Settings
from neardex.sketch import lsh, minhash
from neardex.sketch.winnowing import LocatedText, Winnower
from neardex.text import encoding
from neardex.text.encoding import PackedTexts, Ragged, pack
from neardex.text.scanner import BUFFER_TOO_SMALL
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
        return Tokenizer(self.settings)

    @functools.cached_property
    def winnower(self) -> Winnower:
        return Winnower(self.tokenizer, self.settings.passage_words, self._boilerplate)

    @functools.cached_property
    def _ignored_shingles(self) -> U64:
        if not self._boilerplate:
            return np.empty(0, np.uint64)
        plain = Sketcher(dataclasses.replace(self.settings, ignore=(), bag=False))
        return minhash.shingle_table(plain.shingle_sets(self._boilerplate).values)

    def sign_one(self, text: bytes) -> "Signer":
        """Sign a text in reused arrays. Append the result to `spare_signers` afterwards."""
        try:
            signer = self.spare_signers.pop()  # This is atomic, so no two threads get the same.
        except IndexError:
            signer = Signer(self)
        if not signer.try_sign(text):
            signer.signatures[:] = self.signatures([text])
        signer.hash_bands()
        return signer

    def signatures(self, texts: Sequence[bytes]) -> U32:
        """Return the MinHash signature of each text, one to a row."""
        if self.settings.bag:
            sign, signatures = self.prepare(self._shingles(texts), k=0)
        else:
            sign, signatures = self.prepare(self.tokenizer.hashes(pack(texts)), self.settings.k)
        sign()
        for row, given in encoding.given_signatures(texts).items():
            if len(given.values) != self.settings.num_hashes:
                raise SettingsError("The index was rebuilt, and this signature no longer suits it.")
            signatures[row] = given.values
        return signatures

    def prepare(self, tokens: Ragged, k: int, signs: bool = True) -> tuple[Callable[[], None], U32]:
        """Return a call of `shingle_and_sign` for whatever is then in `tokens`, and its output."""
        family = self._hash_family if signs else minhash.hash_family(0, 0)
        signatures = np.empty((len(tokens.bounds) - 1, family.coefficients.shape[1]), np.uint32)
        ignoring = self._ignored_shingles, int(self.settings.match_ignored)
        arguments = *tokens, k, *ignoring, *family, signatures
        return bind(minhash.shingle_and_sign, *arguments), signatures

    def _shingles(self, texts: Sequence[bytes]) -> Ragged:
        hashes = self.tokenizer.hashes(pack(texts))
        replace_with_shingles, _ = self.prepare(hashes, self.settings.k, signs=False)
        replace_with_shingles()
        return minhash.as_bags(hashes) if self.settings.bag else hashes

    def fingerprints(self, texts: Sequence[bytes]) -> Sequence[bytes]:
        return self.winnower.fingerprints(pack(texts)).to_blobs()

    def locate(self, text: bytes) -> LocatedText:
        """Prepare a text for finding the passages that it shares with others."""
        return LocatedText(self.winnower, text)

    def shingle_sets(self, texts: Sequence[bytes]) -> Ragged:
        """Return the sorted hashes of each text's shingles, from which exact scores are made."""
        return minhash.as_sets(self._shingles(texts))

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


_CAPACITY = 2**15


class Signer:
    """Holds the signature and the band keys of one text. Only one thread may use it at a time.

    For a short text, allocating arrays and gathering the kernels' arguments would take several
    times as long as the kernels themselves, so a signer does that once for many texts.
    """

    def __init__(self, sketcher: Sketcher) -> None:
        settings = sketcher.settings
        packed = PackedTexts(np.empty(_CAPACITY, np.uint8), np.zeros(2, np.int64), _CAPACITY)
        self._data, self._offsets = packed.data.data, packed.offsets.data
        self._scan, tokens = sketcher.tokenizer.prepare(packed)
        self._sign, self.signatures = sketcher.prepare(tokens, settings.k)
        """The signature of the last text, as the only row."""
        self._capacity = 0 if settings.bag else _CAPACITY  # A bag takes more steps than these two.
        self.keys, self.bounds = np.empty(settings.bands, np.uint64), np.array([0, settings.bands])
        self.id_key, self.flag = np.empty(1, np.uint64), np.zeros(1, np.uint8)
        """Room for the key of the text's id, and for a lookup to say that it has met a crowd."""
        blank, no_offset = sketcher.blank_signature, np.zeros(1, np.uint64)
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
