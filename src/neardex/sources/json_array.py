"""Reading a JSON array, or a series of objects that span lines, one record at a time.

Each record is parsed by `json.JSONDecoder.raw_decode`, which also says where the record ends.
`dedup` needs that position to write the kept records byte for byte.
"""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from neardex.errors import SourceError
from neardex.sources.json_objects import JsonObjects
from neardex.sources.json_syntax import (
    LENIENT,
    MAX_JSON_BYTES,
    MAX_VALUES,
    check_value_count,
    describe_syntax_error,
)
from neardex.sources.options import ReadOptions
from neardex.sources.stream import CHUNK_BYTES, PAUSE
from neardex.sources.text import TextStream, describe_decode_error, too_long_error
from neardex.sources.types import FileReadError, ReaderItem, RecordChunk, RecordOrigin

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
# A value that is cut off, other than in a string, fails within this many characters of the cut.
_LONGEST_TOKEN = 16


def read_json_values(text: TextStream, file: str, options: ReadOptions) -> Iterator[ReaderItem]:
    """Yield the documents of a JSON array, or of objects that follow one another."""
    is_array = text.head.lstrip().startswith(b"[")
    origin = RecordOrigin(file, "record", text.layout("a JSON array" if is_array else "JSON Lines"))
    yield RecordChunk(origin)
    objects = JsonObjects(origin, options)
    parser = _JsonParser(is_array)
    count = 0
    for chunk in chain(text, [None]):  # None marks the end of the file.
        values, originals, error = parser.feed(chunk or b"", is_last=chunk is None)
        yield from objects.items(range(count + 1, count + 1 + len(values)), values, originals)
        count += len(values)
        if error:
            raise error
        if chunk == PAUSE:
            yield None
    yield from objects.warnings()


class _JsonParser:
    """Takes the chunks of a file in turn, and returns the records that each one completes."""

    def __init__(self, is_array: bool) -> None:
        self._is_array = is_array
        self._expects = "[" if is_array else "value"
        # Bytes that are not UTF-8 pass through here, so that they spoil only their own record.
        self._decode = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode
        self._text = ""
        self._line, self._column = 1, 0
        self._pending: list[bytes] = []
        self._pending_size = 0

    def feed(
        self, chunk: bytes, *, is_last: bool
    ) -> tuple[list[Any], list[bytes], FileReadError | None]:
        """Return the completed values, their bytes, and any error that comes after them."""
        values: list[Any] = []
        originals: list[bytes] = []
        self._pending.append(chunk)
        self._pending_size += len(chunk)
        # A long value is parsed again only when it has doubled, which keeps the time linear.
        size = len(self._text)
        if chunk and size > CHUNK_BYTES and self._pending_size <= min(size, MAX_JSON_BYTES - size):
            return values, originals, None
        self._text += self._decode(b"".join(self._pending), is_last)
        self._pending, self._pending_size = [], 0
        try:
            self._parse(values, originals, is_last)
        except FileReadError as error:
            return values, originals, error
        return values, originals, None

    def _parse(self, values: list[Any], originals: list[bytes], is_last: bool) -> None:
        text, done, is_array = self._text, 0, self._is_array
        while found := _NOT_SPACE.search(text, done):
            start = found.start()
            character = text[start]
            if character == self._expects:
                self._expects, done = "value", start + 1
            elif character == "]" and is_array and self._expects != "[":
                self._expects, done = "[", start + 1  # Another array may follow this one.
            elif self._expects != "value":
                reason = f"not valid JSON (found {character!r} where a comma or the end should be)."
                raise FileReadError(reason, self._line_at(start))
            elif parsed := self._value_at(start, is_last):
                value, end = parsed
                # In an array the space before a record is its indentation, which is kept.
                original = text[done:end] if is_array else f"{text[start:end]}\n"
                try:
                    originals.append(original.encode())
                except UnicodeEncodeError as error:
                    originals.append(b"")
                    value = SourceError(describe_decode_error(error))
                values.append(value)
                self._expects, done = "," if is_array else "value", end
            else:
                break
        line_start = text.rfind("\n", 0, done) + 1
        self._column = done - line_start if line_start else self._column + done
        self._line, self._text = self._line_at(done), text[done:]
        if len(self._text) > MAX_JSON_BYTES:
            raise too_long_error("the record", MAX_JSON_BYTES, self._line)
        if is_last and is_array and self._expects != "[":
            reason = 'the JSON array has no closing "]". The file may be cut short.'
            raise FileReadError(reason, self._line)

    def _value_at(self, start: int, is_last: bool) -> tuple[Any, int] | None:
        """Return the value at `start` and its end, or None if the rest of it is still to come."""
        if len(self._text) - start > MAX_VALUES:
            check_value_count(self._text, start, self._line)
        try:
            return LENIENT.raw_decode(self._text, start)
        except json.JSONDecodeError as error:
            near_end = error.pos > len(self._text) - _LONGEST_TOKEN
            if not is_last and (near_end or error.msg.startswith("Unterminated string")):
                return None
            reason = describe_syntax_error(error, self._column)
            raise FileReadError(reason, self._line_at(error.pos)) from None
        except (ValueError, RecursionError) as error:
            raise FileReadError(describe_syntax_error(error), self._line_at(start)) from None

    def _line_at(self, position: int) -> int:
        return self._line + self._text.count("\n", 0, position)
