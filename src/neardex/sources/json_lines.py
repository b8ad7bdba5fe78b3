"""Reading JSON Lines, which has one record on each line."""

from collections.abc import Iterator
from typing import Any

import msgspec

from neardex.errors import SourceError
from neardex.sources.json_objects import JsonObjects
from neardex.sources.json_syntax import (
    LENIENT,
    MAX_JSON_BYTES,
    MAX_VALUES,
    check_value_count,
    describe_syntax_error,
)
from neardex.sources.lines import numbered_lines
from neardex.sources.options import ReadOptions
from neardex.sources.text import TextStream, describe_decode_error
from neardex.sources.types import ReaderItem, RecordOrigin

_decode_strictly = msgspec.json.Decoder().decode


def read_json_lines(text: TextStream, file: str, options: ReadOptions) -> Iterator[ReaderItem]:
    """Yield the documents of a JSON Lines file, and an error for each line that is bad."""
    objects = JsonObjects(RecordOrigin(file, "line", text.layout("JSON Lines")), options)
    for first, block in text.blocks(MAX_JSON_BYTES):
        if not block:
            yield None
            continue
        if len(block[0]) > MAX_VALUES:  # Only a block's first line can be longer than a chunk.
            check_value_count(block[0].decode("latin-1").lstrip("\xef\xbb\xbf"), 0, first)
        numbers, lines = numbered_lines(first, block)
        yield from objects.items(numbers, _decode_all(lines), lines)
    yield from objects.warnings()


def _decode_all(lines: list[bytes]) -> list[Any]:
    try:
        return list(map(_decode_strictly, lines))
    except (ValueError, RecursionError):
        return list(map(_decode, lines))


def _decode(line: bytes) -> Any:
    """Return the value on a line, or a `SourceError` that says why it has none."""
    try:
        return _decode_strictly(line)
    except (ValueError, RecursionError):
        pass
    try:
        # Files joined with `cat` bring their byte order marks along.
        return LENIENT.decode(line.decode().lstrip("\ufeff").rstrip("\r\n"))
    except UnicodeDecodeError as error:
        return SourceError(describe_decode_error(error))
    except (ValueError, RecursionError) as error:
        return SourceError(
            f"{describe_syntax_error(error)} Each line must hold one whole JSON object."
        )
