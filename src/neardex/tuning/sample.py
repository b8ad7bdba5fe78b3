"""Drawing a random sample of documents, in bounded time and memory."""

import dataclasses
import heapq
import random
from collections.abc import Iterable

from neardex.sources import DocumentTuple
from neardex.text.encoding import Text

SAMPLE_SIZE = 25_000
MAX_TEXT_LENGTH = 200_000
_CHARACTERS_PER_DOCUMENT = 1000  # A sample of texts that are longer than this holds fewer of them.
_READ_FACTOR = 40  # Reading stops after this many times what the sample can hold.


@dataclasses.dataclass(frozen=True)
class Sample:
    """Documents that were chosen at random, in the order of the input.

    Attributes:
        ids: Their ids.
        texts: Their texts.
        documents_read: The number of documents that they were chosen from.
        read_all: Whether the input was read to its end.
        shortened: How many of the texts were cut to `MAX_TEXT_LENGTH` characters.
    """

    ids: list[str]
    texts: list[Text]
    documents_read: int
    read_all: bool
    shortened: int


def draw_sample(documents: Iterable[DocumentTuple], size: int = SAMPLE_SIZE) -> Sample:
    """Choose up to `size` documents at random. The same input always gives the same sample.

    Each document draws a random priority, and the sample holds those with the highest.
    """
    max_characters = _CHARACTERS_PER_DOCUMENT * max(size, SAMPLE_SIZE)
    max_documents_read = _READ_FACTOR * max(size, SAMPLE_SIZE)
    rng = random.Random(0)
    heap: list[tuple[float, int, str, Text, bool]] = []
    priority_needed = 0.0
    characters_held = characters_read = documents_read = 0
    read_all = True
    for id, text, _ in documents:
        if documents_read >= max_documents_read or characters_read >= _READ_FACTOR * max_characters:
            read_all = False
            break
        documents_read += 1
        characters_read += len(text)
        if (priority := rng.random()) < priority_needed:
            continue
        start = text[:MAX_TEXT_LENGTH]
        heapq.heappush(heap, (priority, documents_read, id, start, len(start) < len(text)))
        characters_held += len(start)
        while len(heap) > size or characters_held > max_characters:
            priority_needed, _, _, removed, _ = heapq.heappop(heap)
            characters_held -= len(removed)
    chosen = sorted(entry[1:] for entry in heap)
    return Sample(
        ids=[id for _, id, _, _ in chosen],
        texts=[text for _, _, text, _ in chosen],
        documents_read=documents_read,
        read_all=read_all,
        shortened=sum(is_shortened for _, _, _, is_shortened in chosen),
    )
