"""CSV and TSV."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, pairwise

from neardex.errors import LimitError
from neardex.sources.csv_parser import CsvError
from neardex.sources.dialect import CsvDialect, find_dialect
from neardex.sources.header import SAMPLE_ROWS, cell_names
from neardex.sources.line_breaks import BadCsvRow, CsvRows, refuse_broken_rows
from neardex.sources.options import ReadOptions
from neardex.sources.stream import CHUNK_BYTES
from neardex.sources.table import TableReader
from neardex.sources.text import MAX_RECORD_BYTES, TextStream, describe_decode_error, split_lines
from neardex.sources.types import (
    FileReadError,
    NoSuchFieldError,
    ReaderItem,
    RecordChunk,
    RecordOrigin,
)

_UNCLOSED = "a double quote opens a cell and is never closed. Close it, or double it to keep it."
_STRAY = (
    "a double quote opens a cell and is not closed at its end."
    ' Inside quotes, write a double quote as "".'
)
_ROWS_OR_CELL = (
    "double quotes enclose several lines that each look like a whole row. If they are one cell,"
    " pass --quotes; if the quotes are part of the texts, pass --no-quotes."
)
_MAX_CELLS = 2**20


def read_delimited(text: TextStream, file: str, options: ReadOptions) -> Iterator[ReaderItem]:
    """Yield the documents of a CSV or TSV file, and the errors of its bad rows."""
    blocks = (lines for _, lines in text.blocks())
    top, rest = _top_lines(blocks, SAMPLE_ROWS + (options.header_row or 0))
    dialect = find_dialect(top, options)
    start = dialect.header_lines.stop
    header = b"".join(top[:start])
    _check_header(top, dialect)
    layout = text.layout(
        "CSV", columns=tuple(dialect.header or ()), delimiter=dialect.delimiter, header=header
    )
    origin = RecordOrigin(file, "line", layout)
    table = None
    if dialect.header:
        table = _table(dialect.header, options, dialect.header_lines.start + 1)
        origin = origin._replace(text_fields=table.text_names)
        yield RecordChunk(origin)
    body = chain([top[start:]] if top[start:] else [], rest)
    # Many TSV files have no quoting at all, so a quote in one may be just part of the text.
    may_be_unquoted = dialect.delimiter == "\t" and options.quotes is None
    parsed = iter(_CsvParser(body, dialect, start + 1, may_be_unquoted))
    if table and table.early_stops and not options.short_rows:
        parsed = refuse_broken_rows(parsed, len(table.names), table.early_stops)
    for rows in parsed:
        if rows is None:
            yield None
        elif isinstance(rows, BadCsvRow):
            yield origin.error_at(*rows)
        else:
            if table is None and (first := next(filter(any, map(cell_names, rows.cells)), None)):
                table = _table(first, options, rows.numbers[0])
                origin = origin._replace(text_fields=table.text_names)
            if table:
                yield from table.items(origin, *rows, check=_check_encoding)


def _could_be_rows(original: bytes, width: int) -> bool:
    """Say whether the lines of what was parsed as one TSV row could as well be a row each."""
    if original.count(b"\t") < 2 * (width - 1):
        return False
    filled = [line for line in split_lines(original) if line.strip()]
    if width < 2 or len(filled) < 2:
        return False
    if any(line.lstrip().count(b"\t") != width - 1 for line in filled):
        return False
    # A program ends all its rows in the same way, so any other line break is part of a cell.
    line_ends = {line[len(line.rstrip(b"\r\n")) :] for line in filled}
    if len(line_ends - {b""}) > 1:
        return False
    # If the first row begins with a number, such as an id, real rows below it have digits there.
    first_cells = [line.partition(b"\t")[0] for line in filled]
    return not first_cells[0].isdigit() or all(re.search(rb"\d", cell) for cell in first_cells)


def _check_header(top: list[bytes], dialect: CsvDialect) -> None:
    span = dialect.header_lines
    for number, line in enumerate(top[: span.stop], 1):
        try:
            line.decode()
        except UnicodeDecodeError as error:
            raise FileReadError(describe_decode_error(error), number) from None
    if dialect.header and len(span) > 1:
        try:
            next(dialect.reader(map(bytes.decode, top[span.start : span.stop]), strict=True))
        except CsvError:
            raise FileReadError(_UNCLOSED, span.start + 1) from None


def _check_encoding(originals: list[bytes]) -> None:
    b"".join(originals).decode()


def _decoded(line: bytes) -> str:
    # Bad bytes must not stop the parser in mid-record. `_check_encoding` refuses the whole record.
    return line.decode(errors="replace")


def _table(first_row: list[str], options: ReadOptions, line: int) -> TableReader:
    try:
        return TableReader(first_row, options)
    except NoSuchFieldError as error:
        raise FileReadError(error, line) from None


def _top_lines(
    blocks: Iterator[list[bytes]], count: int
) -> tuple[list[bytes], Iterator[list[bytes]]]:
    """Enough lines to tell the dialect, or all that a slow stream has, and the blocks after."""
    top: list[bytes] = []
    for lines in blocks:
        top += lines
        if top and not lines:
            return top, chain([lines], blocks)
        if len(top) >= count or sum(map(len, top)) > CHUNK_BYTES:
            break
    return top, blocks


class _CsvParser:
    """Blocks of lines to rows, each with its line number and its bytes. `None` is a pause.

    Each block gets a reader of its own, so that a pipe is never read for more than it has. A
    record that a block leaves open is carried over to the next as if it were a single line.
    """

    def __init__(
        self, blocks: Iterator[list[bytes]], dialect: CsvDialect, number: int, may_be_unquoted: bool
    ) -> None:
        self._may_be_unquoted = may_be_unquoted
        self._blocks = blocks
        self._dialect = dialect
        self._number = number
        self._again: deque[bytes] = deque()
        self._open = bytearray()
        self._open_lines = 0

    def __iter__(self) -> Iterator[CsvRows | BadCsvRow | None]:
        while True:
            lines = self._next_block()
            if lines:
                yield from self._parse(lines)
                if len(self._open) > MAX_RECORD_BYTES:
                    limit = f"{MAX_RECORD_BYTES // 2**20} MiB"
                    yield self._give_up(_UNCLOSED.replace("never closed", f"not closed in {limit}"))
            elif lines is not None:
                yield None
            elif self._open:
                yield self._give_up(_UNCLOSED)
            else:
                return

    def _next_block(self) -> list[bytes] | None:
        return split_lines(self._again.popleft()) if self._again else next(self._blocks, None)

    def _parse(self, lines: list[bytes]) -> Iterator[CsvRows | BadCsvRow]:
        first, hidden = self._number, 0
        if self._open:
            # Only a quote that is not one of a pair can end the cell. Until one comes there is no
            # need to parse it again, which keeps the time for a huge cell in bounds.
            block = b"".join(lines)
            if b'"' not in block.replace(b'""', b""):
                self._open += block
                self._open_lines += len(lines)
                return
            lines, hidden = [bytes(self._open), *lines], self._open_lines - 1
        if max(map(len, lines)) > _MAX_CELLS:
            self._check_cell_count(lines)
        cells, ends, failure = self._split(lines)
        done = ends[-1]
        if cells and done == len(cells) and not hidden:  # Each row is one line.
            self._number += done
            yield CsvRows(list(range(first, first + done)), cells, lines[:done])
        elif cells:
            numbers = [first, *[first + hidden + end for end in ends[1:-1]]]
            originals = [b"".join(lines[start:end]) for start, end in pairwise(ends)]
            self._number, hidden = first + hidden + done, 0
            yield from self._without_unclear_rows(CsvRows(numbers, cells, originals))
        self._open = bytearray().join(lines[done:])
        self._open_lines = len(lines) - done + hidden
        if failure and "unexpected end" not in str(failure):
            yield self._give_up(_STRAY)

    def _check_cell_count(self, lines: list[bytes]) -> None:
        """Refuse a row with so many cells that parsing it would take many times its size."""
        separator = re.escape(self._dialect.delimiter.encode()[-1:])
        cell = rb'(?:"[^"]*+")*+[^%b]*+%b' % (separator, separator)
        if any(re.match(b"(?:%b){%d}+" % (cell, _MAX_CELLS), line) for line in lines):
            raise FileReadError(
                f"a row is past the limit of {_MAX_CELLS:,} cells.", kind=LimitError
            )

    def _without_unclear_rows(self, rows: CsvRows) -> Iterator[CsvRows | BadCsvRow]:
        """Refuse each row that would be several rows if its quotes were part of the text."""
        start = 0
        for at, original in enumerate(rows.originals if self._may_be_unquoted else ()):
            if _could_be_rows(original, len(self._dialect.header or rows.cells[at])):
                yield from rows.part(start, at)
                yield BadCsvRow(rows.numbers[at], _ROWS_OR_CELL)
                start = at + 1
        yield from rows.part(start, len(rows.cells))

    def _split(self, lines: list[bytes]) -> tuple[list[list[str]], list[int], Exception | None]:
        """The whole rows, the lines at which they begin and end, and what stopped the reader."""
        cells, ends = [], [0]
        reader = self._dialect.reader(map(_decoded, lines), strict=True)
        try:
            for row in reader:
                cells.append(row)
                ends.append(reader.line_num)
        except CsvError as error:
            return cells, ends, error
        return cells, ends, None

    def _give_up(self, reason: str) -> CsvRows | BadCsvRow:
        """Refuse the first line of the open record, and read on from its second."""
        number = self._number
        end = re.search(rb"\r\n?|\n|\Z", self._open).end()  # type: ignore[union-attr]
        line = bytes(self._open[:end])
        self._read_again(end)
        if self._may_be_unquoted:
            return CsvRows([number], [_decoded(line).rstrip("\r\n").split("\t")], [line])
        return BadCsvRow(number, reason)

    def _read_again(self, start: int) -> None:
        rest, self._open = self._open, bytearray()
        self._number += 1
        # Small blocks, since each further bad line has the rest of its block split once more.
        pieces = []
        while start < len(rest):
            end = rest.find(b"\n", start + CHUNK_BYTES // 16) + 1 or len(rest)
            pieces.append(bytes(rest[start:end]))
            start = end
        self._again.extendleft(reversed(pieces))
