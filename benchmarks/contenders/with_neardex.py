"""neardex with its default settings."""

import tempfile
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.contenders.base import Contender
from neardex import Index, Match


class Neardex(Contender):
    def __init__(self, index: Index) -> None:
        self.index = index

    def add_many(self, ids: list[str], texts: list[str]) -> None:
        self.index.add_many(zip(ids, texts, strict=True))

    def add(self, document: tuple[str, str]) -> None:
        self.index.add(*document)

    def check_and_add(self, document: tuple[str, str]) -> None:
        self.index.add_if_new(*document)

    def query(self, text: str) -> list[Match]:
        return self.index.query(text)

    def query_many(self, texts: list[str]) -> list[list[Match]]:
        return list(self.index.query_many(texts))

    def ids(self, answer: Sequence[Match]) -> Iterable[str]:
        return (match.id for match in answer)

    def close(self) -> None:
        self.index.close()


def on_sqlite(scratch: Path) -> Neardex:
    return Neardex(Index(Path(tempfile.mkdtemp(dir=scratch), "index.db")))


def on_postgres(url: str) -> Neardex:
    return Neardex(Index(url, name=f"run{uuid.uuid4().hex[:8]}"))
