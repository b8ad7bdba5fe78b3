"""A bounded sample of the distinct texts in a stream."""

import heapq
from collections.abc import Iterable

from xxhash import xxh3_64_intdigest

from neardex.text import encoding
from neardex.text.encoding import Text

_MAX_TEXTS = 2000
_MAX_TOTAL_LENGTH = 4_000_000
_MAX_TEXT_LENGTH = 50_000


def sample_texts(texts: Iterable[Text], max_texts: int = _MAX_TEXTS) -> list[Text]:
    """Read all of `texts`, and return those distinct ones that have the lowest hashes.

    The sample therefore does not depend on the order of the texts, or on how often each is
    repeated. Of a very long text it keeps the start and the end, where boilerplate usually is.
    Only those are hashed, so the samples of several parts of an input can be sampled again.
    """
    sample: dict[int, Text] = {}
    negated_hashes: list[int] = []
    total_length, cutoff = 0, 2**64
    for encoded in map(encoding.encode, texts):
        if len(encoded) > _MAX_TEXT_LENGTH:
            encoded = encoding.encode(_shorten(encoding.decode(encoded)))
        hashed = xxh3_64_intdigest(encoded)
        if hashed >= cutoff or hashed in sample:
            continue
        sample[hashed] = encoding.decode(encoded)
        total_length += len(sample[hashed])
        heapq.heappush(negated_hashes, -hashed)
        while len(sample) > max_texts or total_length > _MAX_TOTAL_LENGTH:
            cutoff = -heapq.heappop(negated_hashes)
            total_length -= len(sample.pop(cutoff))
    return [sample[hashed] for hashed in sorted(sample)]


def _shorten(text: str | list[str]) -> Text:
    if len(text) <= _MAX_TEXT_LENGTH:
        return text
    half = _MAX_TEXT_LENGTH // 2
    if isinstance(text, str):
        return f"{text[:half]}\n{text[-half:]}"
    return text[:half] + text[-half:]
