"""JSON Lines: one record on each line."""

from collections.abc import Iterator
from typing import Any

import msgspec

from neardex.errors import SourceError
from neardex.limits import MAX_TEXT_BYTES
from neardex.sources.json_objects import LENIENT, JsonObjects, describe_syntax_error
from neardex.sources.lines import numbered_lines
from neardex.sources.options import ReadOptions
from neardex.sources.text import MAX_RECORD_BYTES, TextStream, describe_decode_error
from neardex.sources.types import ReaderItem, RecordOrigin

# Written as \uXXXX escapes, a text takes up to three times its bytes.
MAX_JSON_BYTES = MAX_RECORD_BYTES + 2 * MAX_TEXT_BYTES

_decode_strictly = msgspec.json.Decoder().decode


def read_json_lines(text: TextStream, file: str, options: ReadOptions) -> Iterator[ReaderItem]:
    objects = JsonObjects(RecordOrigin(file, "line", text.layout("JSON Lines")), options)
    for first, block in text.blocks(MAX_JSON_BYTES):
        if not block:
            yield None
            continue
        numbers, lines = numbered_lines(first, block)
        yield from objects.items(numbers, [_decode(line) for line in lines], lines)
    yield from objects.passed_over()


def _decode(line: bytes) -> Any:
    try:
        return _decode_strictly(line)
    except (msgspec.DecodeError, ValueError, RecursionError):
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
