"""datasketch, with the faster hash function, shared permutations and sessions that it documents."""

from collections.abc import Iterable, Iterator
from typing import Any

import xxhash
from datasketch import MinHash, MinHashLSH, MinHashLSHEnsemble

from benchmarks import shingling
from benchmarks.contenders.base import BANDS, ROWS, Contender


class Signer:
    """Copies one empty MinHash, as `MinHash.generator` does, so permutations are drawn once."""

    def __init__(self, hashes: int) -> None:
        self._empty = MinHash(hashes, hashfunc=xxhash.xxh32_intdigest)

    def __call__(self, shingles: Iterable[bytes]) -> MinHash:
        minhash = self._empty.copy()
        minhash.update_batch(shingles)
        return minhash


class Datasketch(Contender):
    def __init__(self, unspaced: bool, storage: dict[str, Any] | None = None) -> None:
        self._shingles = shingling.shingler(unspaced)
        self._sign = Signer(BANDS * ROWS)
        self._index = MinHashLSH(
            num_perm=BANDS * ROWS, params=(BANDS, ROWS), storage_config=storage
        )

    def add_many(self, ids: list[str], texts: list[str]) -> None:
        with self._index.insertion_session() as session:
            for id, text in zip(ids, texts, strict=True):
                session.insert(id, self._sign(self._shingles(text)), check_duplication=False)

    def add(self, document: tuple[str, str]) -> None:
        # A session would halve the round trips, but it reconnects to Redis when it ends.
        id, text = document
        self._index.insert(id, self._sign(self._shingles(text)), check_duplication=False)

    def query(self, text: str) -> list[str]:
        return self._index.query(self._sign(self._shingles(text)))

    def add_if_new(self, id: int, text: str) -> bool:
        minhash = self._sign(self._shingles(text))
        if self._index.query(minhash):
            return False
        self._index.insert(id, minhash, check_duplication=False)
        return True


class DatasketchOnRedis(Datasketch):
    """Closing empties the server, so there can be only one at a time."""

    def __init__(self, unspaced: bool, port: int) -> None:
        self._server = {"host": "127.0.0.1", "port": port}
        super().__init__(unspaced, {"type": "redis", "redis": self._server})

    def close(self) -> None:
        import redis

        with redis.Redis(**self._server, socket_timeout=None) as client:
            client.flushall()


class Ensemble:
    """Finds the documents that contain at least `threshold` of a query's shingles."""

    def __init__(self, documents: Iterable[tuple[str, str]], threshold: float) -> None:
        self._index = MinHashLSHEnsemble(threshold)
        self._sign = Signer(self._index.h)
        self._index.index([(id, *self._sketch(text)) for id, text in documents])

    def _sketch(self, text: str) -> tuple[MinHash, int]:
        shingles = set(shingling.words(text))
        return self._sign(shingles), len(shingles)

    def query(self, text: str) -> list[str]:
        return list(self._index.query(*self._sketch(text)))


def keep_flags(texts: Iterator[str]) -> Iterator[bool]:
    """Whether each text is the first of its kind."""
    index = Datasketch(unspaced=False)
    return (index.add_if_new(number, text) for number, text in enumerate(texts))
