"""Plain text with one document on each line."""

from collections.abc import Iterator, Sequence
from itertools import compress

from neardex.sources.batch import Batch, Item, Origin
from neardex.sources.records import ids_of, salvage
from neardex.sources.text import TextStream


def read_lines(text: TextStream, file: str) -> Iterator[Item]:
    origin = Origin(file, "line", text.layout("lines of text"))

    def build(numbers: Sequence[int], lines: list[bytes], originals: list[bytes]) -> Batch:
        texts = [line.decode().rstrip("\r\n") for line in lines]
        ids = ids_of(None, file, numbers, texts)
        return Batch(origin, numbers, ids, texts, [None] * len(texts), originals)

    for first, block in text.blocks():
        if not block:
            yield None
            continue
        numbers, lines = numbered_lines(first, block)
        yield from salvage(origin, build, numbers, lines, lines)


def numbered_lines(first: int, lines: list[bytes]) -> tuple[Sequence[int], list[bytes]]:
    """The lines that are not blank, after their numbers."""
    numbers = range(first, first + len(lines))
    if not any(map(bytes.isspace, lines)):
        return numbers, lines
    filled = [not line.isspace() for line in lines]
    return list(compress(numbers, filled)), list(compress(lines, filled))
