"""A JSON array of records, or records that span lines, parsed without loading the whole file."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from neardex.sources.json_lines import MAX_JSON_BYTES
from neardex.sources.json_objects import LENIENT, JsonObjects, describe_syntax_error
from neardex.sources.options import ReadOptions
from neardex.sources.stream import CHUNK_BYTES, PAUSE
from neardex.sources.text import TextStream, describe_decode_error, too_long_error
from neardex.sources.types import FileReadError, ReaderItem, RecordChunk, RecordOrigin

_SPACE = re.compile(r"[ \t\r\n]*")
# A value that is cut off, other than in a string, fails within this many characters of the cut.
_LONGEST_TOKEN = 16


def read_json_values(text: TextStream, file: str, options: ReadOptions) -> Iterator[ReaderItem]:
    is_array = text.head.lstrip().startswith(b"[")
    origin = RecordOrigin(file, "record", text.layout("a JSON array" if is_array else "JSON Lines"))
    yield RecordChunk(origin)
    objects = JsonObjects(origin, options)
    parser = _JsonParser(is_array)
    count = 0
    for chunk in _then_none(text):
        values, originals, fault = parser.feed(chunk)
        yield from objects.items(range(count + 1, count + 1 + len(values)), values, originals)
        count += len(values)
        if fault:
            raise fault
        if chunk == PAUSE:
            yield None
    yield from objects.passed_over()


def _then_none(text: TextStream) -> Iterator[bytes | None]:
    yield from text
    yield None


class _JsonParser:
    """Takes chunks, with `None` after the last, and gives the values that they complete."""

    def __init__(self, is_array: bool) -> None:
        self._is_array = is_array
        self._expects = "[" if is_array else "value"
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._rest = ""
        self._line, self._column = 1, 0
        self._waiting: list[bytes] = []
        self._waiting_bytes = 0

    def feed(self, chunk: bytes | None) -> tuple[list[Any], list[bytes], FileReadError | None]:
        values: list[Any] = []
        originals: list[bytes] = []
        if chunk:
            self._waiting.append(chunk)
            self._waiting_bytes += len(chunk)
            # A long value is parsed again only when it has doubled, which keeps the time linear.
            enough = min(len(self._rest), MAX_JSON_BYTES - len(self._rest))
            if len(self._rest) > CHUNK_BYTES and self._waiting_bytes <= enough:
                return values, originals, None
        try:
            self._take_waiting(final=chunk is None)
            self._parse(values, originals, final=chunk is None)
        except FileReadError as fault:
            return values, originals, fault
        return values, originals, None

    def _take_waiting(self, *, final: bool) -> None:
        try:
            if self._waiting:
                joined, self._waiting, self._waiting_bytes = b"".join(self._waiting), [], 0
                self._rest += self._decoder.decode(joined)
            self._decoder.decode(b"", final)
        except UnicodeDecodeError as error:
            line = self._line_at(len(self._rest)) + error.object.count(b"\n", 0, error.start)
            raise FileReadError(describe_decode_error(error), line) from None

    def _parse(self, values: list[Any], originals: list[bytes], *, final: bool) -> None:
        text, done = self._rest, 0
        while (at := _SPACE.match(text, done).end()) < len(text):  # type: ignore[union-attr]
            if self._expects == "value" and not (self._is_array and text[at] == "]"):
                value, end = self._value(at, final=final)
                if not end:
                    break
                values.append(value)
                # In an array the space before a record is its indentation, which is kept.
                original = text[done:end] if self._is_array else f"{text[at:end]}\n"
                originals.append(original.encode())
                self._expects, done = "," if self._is_array else "value", end
            elif text[at] == self._expects:
                self._expects, done = "value", at + 1
            elif text[at] == "]" and self._expects != "[":
                self._expects, done = (
                    "[",
                    at + 1,
                )  # Another array may follow, as pages of an API do.
            else:
                raise FileReadError(
                    f'not valid JSON (found "{text[at]}" where a comma or the end should be).',
                    self._line_at(at),
                )
        line_start = text.rfind("\n", 0, done) + 1
        self._column = done - line_start if line_start else self._column + done
        self._line, self._rest = self._line_at(done), text[done:]
        if len(self._rest) > MAX_JSON_BYTES:
            raise too_long_error("the record", MAX_JSON_BYTES, self._line)
        if final and self._is_array and self._expects != "[":
            raise FileReadError(
                'the JSON array has no closing "]". The file may be cut short.', self._line
            )

    def _value(self, at: int, *, final: bool) -> tuple[Any, int]:
        """The value at `at` and its end, which is 0 if more text must come first."""
        try:
            return LENIENT.raw_decode(self._rest, at)
        except json.JSONDecodeError as error:
            near_end = error.pos > len(self._rest) - _LONGEST_TOKEN
            if not final and (near_end or error.msg.startswith("Unterminated string")):
                return None, 0
            raise FileReadError(
                describe_syntax_error(error, self._column), self._line_at(error.pos)
            ) from None
        except (ValueError, RecursionError) as error:
            raise FileReadError(describe_syntax_error(error), self._line_at(at)) from None

    def _line_at(self, at: int) -> int:
        return self._line + self._rest.count("\n", 0, at)
