"""What every contender does, and the settings that they share."""

import abc
from collections.abc import Iterable, Sequence
from typing import Any

THRESHOLD = 0.7
BANDS, ROWS = 25, 5
"""What neardex chooses for this threshold. A peer computes only the 125 hashes that they need."""


class Contender(abc.ABC):
    """An empty index. Answers stay in the library's own form until the clock has stopped."""

    @abc.abstractmethod
    def add_many(self, ids: list[str], texts: list[str]) -> None: ...

    @abc.abstractmethod
    def add(self, document: tuple[str, str]) -> None: ...

    @abc.abstractmethod
    def query(self, text: str) -> Sequence[Any]: ...

    def check_and_add(self, document: tuple[str, str]) -> None:
        if not self.query(document[1]):
            self.add(document)

    def query_many(self, texts: list[str]) -> Sequence[Sequence[Any]]:
        return [self.query(text) for text in texts]

    def ids(self, answer: Sequence[Any]) -> Iterable[str]:
        return answer

    def close(self) -> None:  # noqa: B027 (An index in memory has nothing to close.)
        pass


class Numbered(Contender):
    """For a library whose keys are integers."""

    def __init__(self) -> None:
        self._ids: list[str] = []

    def number(self, ids: list[str]) -> range:
        self._ids += ids
        return range(len(self._ids) - len(ids), len(self._ids))

    def ids(self, answer: Sequence[int]) -> Iterable[str]:
        return (self._ids[number] for number in answer)
