"""Remembering where the documents of a reading came from."""

from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from operator import itemgetter

from neardex.sources.types import Place, RecordChunk, RecordOrigin, RecordText

_PLACES_KEPT = 300_000
_STARTS_KEPT, START_LENGTH = 400, 1200


class RecentDocuments:
    """The places of the latest documents and, on request, their texts.

    Attributes:
        text_starts: The beginnings of a few hundred texts, evenly spread over all the documents.
            For a list of tokens, it is empty.
    """

    def __init__(self) -> None:
        self.keeps_texts = False
        self.text_starts: list[str] = []
        self._start_interval = 1
        self._count = 0
        self._places: list[tuple[int, RecordOrigin, Sequence[int]]] = []
        self._texts: deque[tuple[int, Sequence[RecordText]]] = deque()

    def add(self, chunk: RecordChunk) -> None:
        if self._places and self._count - self._places[0][0] > 2 * _PLACES_KEPT:
            self._places = self._places[self._chunk_at(self._count - _PLACES_KEPT) :]
        self._places.append((self._count, chunk.origin, chunk.numbers))
        if self.keeps_texts:
            self._texts.append((self._count, chunk.texts))
        self._sample_starts(chunk.texts)
        self._count += len(chunk.ids)

    def _sample_starts(self, texts: Sequence[RecordText]) -> None:
        chosen = texts[-self._count % self._start_interval :: self._start_interval]
        self.text_starts += [
            text[:START_LENGTH] if isinstance(text, str) else "" for text in chosen
        ]
        while len(self.text_starts) > _STARTS_KEPT:
            del self.text_starts[1::2]
            self._start_interval *= 2

    def place(self, position: int) -> Place | None:
        at = self._chunk_at(position)
        if at < 0 or position >= self._count:
            return None
        start, origin, numbers = self._places[at]
        return origin.place(numbers[position - start])

    def text(self, position: int) -> RecordText:
        """Return the text at a position. Those before it can no longer be asked for."""
        start, texts = self._texts[0]
        while position >= start + len(texts):
            self._texts.popleft()
            start, texts = self._texts[0]
        return texts[position - start]

    def _chunk_at(self, position: int) -> int:
        return bisect_right(self._places, position, key=itemgetter(0)) - 1
