"""Plain text with one document on each line."""

from collections.abc import Iterator, Sequence
from itertools import compress

from neardex.sources.records import (
    DocumentColumns,
    build_chunks,
    build_ids,
)
from neardex.sources.text import TextStream
from neardex.sources.types import ReaderItem, RecordOrigin


def read_lines(text: TextStream, file: str) -> Iterator[ReaderItem]:
    origin = RecordOrigin(file, "line", text.layout("lines of text"))

    def build(numbers: Sequence[int], lines: list[bytes], originals: object) -> DocumentColumns:
        texts = [line.decode().rstrip("\r\n") for line in lines]
        return build_ids(None, file, numbers, texts), texts, [None] * len(texts), None

    for first, block in text.blocks():
        if not block:
            yield None
            continue
        numbers, lines = numbered_lines(first, block)
        yield from build_chunks(origin, build, numbers, lines, lines)


def numbered_lines(first: int, lines: list[bytes]) -> tuple[Sequence[int], list[bytes]]:
    """Return the numbers of the lines that are not blank, and those lines."""
    numbers = range(first, first + len(lines))
    if not any(map(bytes.isspace, lines)):
        return numbers, lines
    filled = [not line.isspace() for line in lines]
    return list(compress(numbers, filled)), list(compress(lines, filled))
