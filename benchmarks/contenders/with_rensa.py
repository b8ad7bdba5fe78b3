"""rensa's full-set R-MinHash, through its batch calls.

Its "rho" pipeline samples token positions, so it does not estimate the same similarity.
"""

import itertools
from collections.abc import Iterator

from rensa import RMinHash, RMinHashDeduplicator, RMinHashLSH

from benchmarks import shingling
from benchmarks.contenders.base import BANDS, ROWS, THRESHOLD, Numbered

_HASHES = BANDS * ROWS
_SEED = 42
_BATCH = 256  # The shingles of a whole corpus at once would not stay in the CPU's cache.


class Rensa(Numbered):
    def __init__(self, unspaced: bool) -> None:
        super().__init__()
        self._shingles = shingling.shingler(unspaced)
        self._index = RMinHashLSH(THRESHOLD, _HASHES, BANDS)

    def _sign(self, text: str) -> RMinHash:
        minhash = RMinHash(_HASHES, _SEED)
        minhash.update(self._shingles(text))
        return minhash

    def _batches(self, texts: list[str]) -> Iterator[list[list[bytes]]]:
        for start in range(0, len(texts), _BATCH):
            yield list(map(self._shingles, texts[start : start + _BATCH]))

    def add_many(self, ids: list[str], texts: list[str]) -> None:
        for first, batch in zip(self.number(ids)[::_BATCH], self._batches(texts), strict=True):
            matrix = RMinHash.digest_matrix_from_token_sets(batch, _HASHES, _SEED)
            self._index.insert_matrix(matrix, first)

    def add(self, document: tuple[str, str]) -> None:
        self._index.insert(self.number([document[0]])[0], self._sign(document[1]))

    def query(self, text: str) -> list[int]:
        return self._index.query(self._sign(text))

    def query_many(self, texts: list[str]) -> list[list[int]]:
        return [
            answer
            for batch in self._batches(texts)
            for answer in self._index.query_all(RMinHash.from_token_sets(batch, _HASHES, _SEED))
        ]


def keep_flags(texts: Iterator[str]) -> Iterator[bool]:
    """Whether each text is the first of its kind."""
    deduplicator = RMinHashDeduplicator(THRESHOLD, _HASHES, use_lsh=True, num_bands=BANDS)
    entries = ((str(number), shingling.words(text)) for number, text in enumerate(texts))
    while batch := list(itertools.islice(entries, _BATCH)):
        yield from deduplicator.add_pairs(batch)
