"""A bounded sample of the distinct texts in a stream."""

import heapq
from collections.abc import Iterable
from typing import Generic, TypeVar

from xxhash import xxh3_64_intdigest

from neardex.text import encoding
from neardex.text.encoding import Text

_MAX_TEXTS = 2000
_MAX_TOTAL_LENGTH = 4_000_000
_MAX_TEXT_LENGTH = 50_000
_HASH_RANGE = 2**64

_T = TypeVar("_T")


class TextSample(Generic[_T]):
    """Keeps the texts that have the lowest hashes, each with a value that the caller attaches.

    The sample therefore does not depend on the order of the texts, or on how often each is
    repeated. Of a very long text it keeps the start and the end, where boilerplate usually is.
    """

    def __init__(self, max_texts: int = _MAX_TEXTS) -> None:
        self._max_texts = max_texts
        self._entries: dict[int, tuple[Text, _T]] = {}
        self._negated_hashes: list[int] = []
        self._total_length = 0
        self._cutoff = _HASH_RANGE

    def add(self, text: Text, value: _T) -> None:
        """Offer a text to the sample."""
        encoded = encoding.encode(text)
        hashed = xxh3_64_intdigest(encoded)
        if hashed >= self._cutoff or hashed in self._entries:
            return
        kept = _shorten(encoding.decode(encoded))
        self._entries[hashed] = kept, value
        self._total_length += len(kept)
        heapq.heappush(self._negated_hashes, -hashed)
        while len(self._entries) > self._max_texts or self._total_length > _MAX_TOTAL_LENGTH:
            self._cutoff = -heapq.heappop(self._negated_hashes)
            self._total_length -= len(self._entries.pop(self._cutoff)[0])

    def entries(self) -> list[tuple[Text, _T]]:
        """Return the sampled texts with their values, in the order of their hashes."""
        return [self._entries[hashed] for hashed in sorted(self._entries)]

    def texts(self) -> list[Text]:
        """Return the sampled texts alone."""
        return [text for text, _ in self.entries()]

    @property
    def distinct_count(self) -> float:
        """How many distinct texts were offered. It is an estimate once the sample is full."""
        return len(self._entries) * _HASH_RANGE / self._cutoff


def sample_texts(texts: Iterable[Text]) -> list[Text]:
    """Read all of `texts`, and return a bounded sample of the distinct ones."""
    sample: TextSample[None] = TextSample()
    for text in texts:
        sample.add(text, None)
    return sample.texts()


def _shorten(text: str | list[str]) -> Text:
    if len(text) <= _MAX_TEXT_LENGTH:
        return text
    half = _MAX_TEXT_LENGTH // 2
    if isinstance(text, str):
        return f"{text[:half]}\n{text[-half:]}"
    return text[:half] + text[-half:]
