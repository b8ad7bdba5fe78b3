"""JSON Lines, JSON arrays, and objects that follow one another. Also plain lines of text."""

import codecs
import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, compress
from typing import Any

import msgspec

from neardex.errors import LimitError, SourceError
from neardex.limits import MAX_TEXT_BYTES
from neardex.sources.chat import is_chat
from neardex.sources.errors import NoSuchFieldError, too_long_error
from neardex.sources.fields import ABSENT, FieldSelection, find, select, text_rank
from neardex.sources.options import ReadOptions
from neardex.sources.records import (
    FileLayout,
    Origin,
    ReaderItem,
    Record,
    RecordChunk,
    Unread,
    build_chunks,
    column_of,
    runs,
)
from neardex.sources.streams import MAX_RECORD_BYTES, PAUSE, TextStream, unless_undecodable

# Written as \uXXXX escapes, a text takes up to three times its bytes.
MAX_JSON_BYTES = MAX_RECORD_BYTES + 2 * MAX_TEXT_BYTES
MAX_VALUES = 2_000_000
"""The most keys and values in one record. Parsed, each can take 30 times its size in the file."""

_decode_strictly = msgspec.json.Decoder().decode
# Python's own parser takes what msgspec refuses and real files hold: NaN, lone surrogates, and raw
# tabs inside strings. NaN and Infinity become null, which metadata can store.
_LENIENT = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_AS_TYPED = json.JSONDecoder(strict=False, parse_constant=lambda _: None, parse_float=str)
_TOKEN = re.compile(r'(?P<open>[\[{])|(?P<close>[\]}])|"(?:[^"\\]++|\\.)*+"?|[^\s",:\[\]{}]+')
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
# A value that is cut off, other than in a string, fails within this many characters of the cut.
_LONGEST_TOKEN = 16
_MAX_SELECTIONS = 1024
_UNWRAP = "If the records are the items of \"{0}\", pipe them in: jq -c '.{0}[]' FILE | neardex ..."

_Block = tuple[Sequence[int], list[Any], list[bytes]]
"""The numbers, the values and the bytes of some records. A value may be an error in parsing it."""


def read_lines(text: TextStream, file: str) -> Iterator[ReaderItem]:
    """Yield a document for each line of a text file that is not blank."""

    def decoded(lines: list[bytes], key: str) -> list[str]:
        return [line.decode().rstrip("\r\n") for line in lines]

    layout = FileLayout("lines of text", encoding=text.encoding)
    origin = Origin(file, "line", layout, column=decoded)
    for block in _split_into_lines(text, MAX_RECORD_BYTES):
        yield from build_chunks(origin, *block) if block else [None]


def read_json(
    text: TextStream, file: str, options: ReadOptions, *, spans_lines: bool
) -> Iterator[ReaderItem]:
    """Yield the documents of a JSON file, and an error for each bad record.

    Each object's own keys decide which of them is its text.
    """
    is_array = spans_lines and text.head.lstrip().startswith(b"[")
    layout = FileLayout("a JSON array" if is_array else "JSON Lines", encoding=text.encoding)
    origin = Origin(file, "record" if spans_lines else "line", layout, is_typed=True)
    yield origin
    selections: dict[tuple[str, ...], FieldSelection] = {}

    def choose(value: Any) -> FieldSelection | SourceError:
        if type(value) is not dict:
            return value if isinstance(value, SourceError) else _not_an_object(value)
        if fields := selections.get(tuple(value)):
            return fields
        try:
            fields = select(list(value), options, "field", (k for k in value if is_chat(value[k])))
        except NoSuchFieldError as error:
            inner = next(_lists_of_objects(value), None)
            return NoSuchFieldError(f"{error} {_UNWRAP.format(inner)}") if inner else error
        if len(selections) >= _MAX_SELECTIONS:
            selections.clear()
        return selections.setdefault(tuple(value), fields)

    unseen = dict.fromkeys(options.text_fields, "--text-field") if options.text_fields[1:] else {}
    unseen |= dict.fromkeys(options.metadata_fields or (), "--metadata-field")

    def build(numbers: Sequence[int], values: list[Any], originals: Any) -> Iterator[ReaderItem]:
        chosen: list[Any] = [None] * len(values)
        if set(map(type, values)) == {dict}:
            chosen = list(map(selections.get, map(tuple, values)))
        if not all(chosen):
            values[:] = [{"text": value} if type(value) is str else value for value in values]
            chosen = list(map(choose, values))
        for fields, part in runs(chosen):
            if isinstance(fields, SourceError):
                yield from (origin.error_at(number, fields) for number in numbers[part])
            else:
                _restore_ids(fields, values[part], originals[part])
                source = origin._replace(fields=fields)
                yield from build_chunks(source, numbers[part], values[part], originals[part])

    count = 0
    lines = _split_into_lines(text, MAX_JSON_BYTES)
    for block in _parse_values(text, is_array) if spans_lines else lines:
        if block is None:
            yield None
        elif block[0] and not spans_lines and options.is_known_good():
            yield _UnparsedLines(origin, block[0], block[2], build)
        elif block[0]:
            numbers, values, originals = block
            values = values if spans_lines else _parse_lines(numbers, originals)
            count += len(values)
            yield from build(numbers, values, originals)
            unseen = {name: option for name, option in unseen.items() if not _any_has(values, name)}
    if count == 1 and not options.text_fields and (key := _wrapped_records(values[0], options)):
        yield Unread(file, f"read as one document. {_UNWRAP.format(key)}")
    for name, option in unseen.items() if count else ():
        yield Unread(file, f'no record has the {option} "{name}".')


class _UnparsedLines(RecordChunk):
    """Lines that are known to be good records, and so are parsed only if they are asked for."""

    def __init__(
        self, origin: Origin, numbers: Sequence[int], lines: list[bytes], build: Callable[..., Any]
    ) -> None:
        self.origin, self.numbers, self.originals, self._build = origin, numbers, lines, build
        self.texts, self.metadata, self.rows_without_id = [], [], []

    def records(self, rows: Sequence[int]) -> Iterator[Record]:
        numbers, lines = [self.numbers[row] for row in rows], [self.originals[row] for row in rows]
        chunks = self._build(numbers, _parse_lines(numbers, lines), lines)
        parsed = (record for chunk in chunks for record in chunk.records(range(len(chunk))))
        for row, record in zip(rows, parsed, strict=True):
            yield record._replace(position=self.start + row)


def _restore_ids(fields: FieldSelection, records: list[Any], originals: list[bytes]) -> None:
    """Spell the ids as they were typed. As a float, the id 1.50 would come back as 1.5."""
    if fields.id and float in set(map(type, fields.id.values(partial(column_of, records)))):
        for record, original in zip(records, originals, strict=True):
            as_typed = _AS_TYPED.decode(original.decode().lstrip("\ufeff"))
            record[fields.id.key] = as_typed[fields.id.key]


def _split_into_lines(text: TextStream, limit: int) -> Iterator[_Block | None]:
    """Yield the lines that are not blank, with their bytes for values, or None at a pause."""
    for first, block in text.blocks(limit):
        numbers: Sequence[int] = range(first, first + len(block))
        lines = block
        if any(map(bytes.isspace, block)):
            filled = [not line.isspace() for line in block]
            numbers, lines = list(compress(numbers, filled)), list(compress(block, filled))
        yield (numbers, lines, lines) if block else None


def _parse_lines(numbers: Sequence[int], lines: list[bytes]) -> list[Any]:
    if lines and len(lines[0]) > MAX_VALUES:  # Only the first line of a block can be so long.
        _check_value_count(lines[0].decode("latin-1").lstrip("\xef\xbb\xbf"), 0, numbers[0])
    try:
        return list(map(_decode_strictly, lines))
    except (ValueError, RecursionError):
        return list(map(_decode_leniently, lines))


def _decode_leniently(line: bytes) -> Any:
    try:
        # Files that were joined with `cat` bring their byte order marks along.
        return _LENIENT.decode(line.decode().lstrip("\ufeff").rstrip("\r\n"))
    except (ValueError, RecursionError) as error:
        reason = f"{_describe(error)} Each line must hold one whole JSON object."
        return unless_undecodable(SourceError(reason), line)


def _parse_values(stream: TextStream, is_array: bool) -> Iterator[_Block | None]:
    """Parse the items of arrays, or values that follow one another, as their bytes arrive.

    No faster library does that while accepting NaN, which Python's `json.dump` writes.
    """
    # Bytes that are not UTF-8 pass through here, so that they spoil only their own record.
    decode = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode
    expected = "[" if is_array else "value"
    text, tried, line, column, count = "", 0, 1, 0, 0
    failure: Exception | None = None
    for chunk in chain(stream.chunks, [None]):
        text += decode(chunk or b"", chunk is None)
        # A long value is parsed again only when it has doubled, which keeps the time linear.
        if chunk and len(text) < min(2 * tried, MAX_JSON_BYTES):
            continue
        values, originals, done = [], [], 0
        try:
            while found := _NOT_SPACE.search(text, done):
                start = found.start()
                if found[0] == expected:
                    expected, done = "value", start + 1
                elif found[0] == "]" and is_array and expected != "[":
                    expected, done = "[", start + 1  # Another array may follow this one.
                elif expected != "value":
                    raise json.JSONDecodeError("Expecting a comma or the end", text, start)
                else:
                    if len(text) - start > MAX_VALUES:
                        _check_value_count(text, start, line)
                    value, end = _LENIENT.raw_decode(text, start)
                    # In an array the space before a record is its indentation, which is kept.
                    original = text[done:end] if is_array else f"{text[start:end]}\n"
                    originals.append(original.encode(errors="surrogateescape"))
                    values.append(unless_undecodable(value, originals[-1]))
                    expected, done = "," if is_array else "value", end
        except LimitError as error:
            failure = error
        except (ValueError, RecursionError) as error:
            at = getattr(error, "pos", done)
            is_cut = at > len(text) - _LONGEST_TOKEN or "Unterminated string" in str(error)
            if chunk is None or not is_cut:
                number = line + text.count("\n", 0, at)
                failure = SourceError(f"line {number}: {_describe(error, column)}")
        yield range(count + 1, count + 1 + len(values)), values, originals
        if failure:
            raise failure
        line_start = text.rfind("\n", 0, done) + 1
        column = done - line_start + (0 if line_start else column)
        line, text, count = line + text.count("\n", 0, done), text[done:], count + len(values)
        if (tried := len(text)) >= MAX_JSON_BYTES:
            raise too_long_error(f"line {line}: the record", MAX_JSON_BYTES)
        if chunk == PAUSE:
            yield None
    if is_array and expected != "[":
        raise SourceError(f'line {line}: the array has no closing "]". The file may be cut short.')


def _check_value_count(text: str, start: int, line: int) -> None:
    """Refuse the record at `start`, without parsing it, if it has too many keys and values."""
    depth = count = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        count += token.lastgroup != "close"
        if depth <= 0:
            return
        if count > MAX_VALUES:
            reason = f"the record has more than the limit of {MAX_VALUES:,} keys and values."
            raise LimitError(f"line {line}: {reason} {_UNWRAP.format('KEY')}")


def _describe(error: Exception, columns_before: int = 0) -> str:
    """Describe a parser's error. `columns_before` is the column at which its input began."""
    if isinstance(error, json.JSONDecodeError):
        column = error.colno + (columns_before if error.lineno == 1 else 0)
        return f"not valid JSON ({error.msg.removesuffix(' at').lower()} at column {column})."
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply."
    return "the JSON holds a number with too many digits."


def _not_an_object(value: Any) -> SourceError:
    found = "a list" if isinstance(value, list) else json.dumps(value)[:40]
    return NoSuchFieldError(f'expected an object such as {{"text": "..."}}, found {found}.')


def _any_has(values: list[Any], name: str) -> bool:
    fields = ((value, find(list(value), name)) for value in values if type(value) is dict)
    return any(f and f.values(partial(column_of, [value])) != [ABSENT] for value, f in fields)


def _wrapped_records(value: Any, options: ReadOptions) -> str | None:
    """Return the key of the records in a wrapper that also has a text, such as a description."""
    for key in _lists_of_objects(value):
        outer, inner = (text_rank(list(each), options) for each in (value, value[key][0]))
        if outer and inner is not None and inner <= outer:
            return key
    return None


def _lists_of_objects(value: Any) -> Iterator[str]:
    """Yield the keys that may hold the records of a wrapper such as `{"data": [...]}`."""
    for key, inner in value.items() if isinstance(value, dict) else ():
        if isinstance(inner, list) and len(inner) > 1 and isinstance(inner[0], dict):
            yield key
