"""CSV and TSV, and the rules for a header, which hold for workbooks too.

The structure of a file decides its separator and its header. Its words can only show that the
structure has misled us, and then the result is an error.
"""

import csv
import importlib.util
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

from neardex.errors import LimitError, SourceError
from neardex.plurals import format_count
from neardex.sources.errors import NoSuchFieldError
from neardex.sources.fields import is_number, select, text_rank, usual_ids, with_other_columns
from neardex.sources.options import ReadOptions
from neardex.sources.records import FileLayout, Origin, ReaderItem, build_chunks, column_of, runs
from neardex.sources.streams import HEAD_BYTES, MAX_RECORD_BYTES, TextStream, unless_undecodable

SAMPLE_ROWS = 40
"""How many rows decide the separator and the header."""

_DELIMITERS = "\t;|,"  # The comma loses a tie, since it also turns up in prose and in numbers.
_ONE_COLUMN = "\x1f"  # In a file of one column, commas are part of the text. This never is.
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?\s*')  # A first line that Excel understands.
_SEPARATING_COMMA = re.compile(r"(?<!\d),\S|,[^\s\d]")  # Neither prose nor a decimal number.
# A number, a sentence or a long phrase.
_NOT_A_NAME = re.compile(r"[-+]?[\d.,]+|.*[.?!。？！]|(\S+\s+){3}.*|.{40,}", re.DOTALL)
_NO_HEADER = "If that row is a record, not the names of the columns, pass --no-header"
_ROWS_OR_CELL = (
    "double quotes enclose several lines that each look like a whole row. If they are one cell,"
    " pass --quotes; if the quotes are part of the texts, pass --no-quotes."
)
_CUT_IN_TWO = (
    "the row stops at its text, and line {} has the cells that it lacks. A text with line breaks"
    " must be in double quotes; if these are separate rows, pass --short-rows."
)
_MAX_CELLS = 2**20

# Python's parser refuses a cell of over 131,072 characters. The limit belongs to an instance of its
# module, so we load one of our own, and leave the limit of every other user of `csv` as it is.
_spec: Any = importlib.util.find_spec("_csv")
_csv = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_csv)
_csv.field_size_limit(2 * MAX_RECORD_BYTES)

_Rows = tuple[list[int], list[Any], list[bytes]]
"""The line numbers, the cells and the bytes of some rows."""


class Dialect(NamedTuple):
    """How a CSV file is written.

    Attributes:
        spaced: Whether a space follows each separator.
        quoted: Whether double quotes enclose cells.
        header: The names of the columns or, if there is no header, the cells of the first row.
        lines: Where that row is, counting from 0.
        is_even: Whether there are at least three rows, and all have the same number of cells.
    """

    delimiter: str
    spaced: bool
    quoted: bool
    header: Sequence[str] = ()
    lines: range = range(0)
    is_even: bool = False

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        quoting = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        style = {"delimiter": self.delimiter, "skipinitialspace": self.spaced, "quoting": quoting}
        return _csv.reader(lines, strict=strict, **style)


def find_dialect(top: list[bytes], options: ReadOptions) -> Dialect:
    """Work out the separator and the header from the first lines of a file."""
    # Replacement does no harm here: the lines that are used are decoded again, strictly.
    lines = [line[:HEAD_BYTES].decode(errors="replace") for line in top[:2_000]]
    declared = _DECLARATION.fullmatch(lines[0]) if lines else None
    skipped = (options.header_row or 1) - 1 + bool(declared)
    given = options.delimiter or (declared and declared[1])
    delimiter = given or _find_delimiter(lines[skipped:], options)
    rows, ends = _sample(lines[skipped:], delimiter, options)
    if not any(map(any, rows)):
        if options.header_row and lines:
            raise SourceError(f"has no row {options.header_row}. Check --header-row.")
        return Dialect(delimiter, False, options.quotes is not False, lines=range(skipped, skipped))
    at = 0 if options.header_row else find_header(rows, options)
    span = range(skipped + ends[at], skipped + ends[at + 1])
    spaced = _is_spaced("".join(lines[span.start : span.stop]), delimiter)
    # The last row may have been cut short.
    is_even = len(table := rows[at:]) > 2 and _evenness(table[: max(3, len(table) - 1)]) == 1
    return Dialect(delimiter, spaced, options.quotes is not False, rows[at], span, is_even)


def find_header(rows: list[list[str]], options: ReadOptions) -> int:
    """Return the position of the first row of full width. The rows must not all be empty.

    A row's width reaches to its last cell that is not empty, and most rows have the full width.
    """
    widths = [max((at for at, cell in enumerate(row, 1) if cell), default=0) for row in rows]
    full = 1 if options.header is False else _commonest(filter(None, widths))[0]
    found = next(at for at, width in enumerate(widths) if width >= full)
    for at in range(found - 1, -1, -1):
        # A row that names the text is surely a title only if it is one cell, and stands apart.
        is_title = sum(map(bool, rows[at])) == 1 and not any(rows[found - 1])
        if not is_title and text_rank(rows[at], options) is not None:
            raise SourceError(
                f"either row {at + 1} or row {found + 1} could hold the names of the columns."
                " Say which with --header-row."
            )
    return found


def _find_delimiter(lines: list[str], options: ReadOptions) -> str:
    """Return the separator that splits the most rows, and over half, into as many cells."""
    scores: dict[str, tuple[bool, float]] = {}
    for delimiter in _DELIMITERS:
        rows, ends = _sample(lines, delimiter, options)
        first: list[str] = next(filter(any, rows), [])
        split = next((lines[ends[at]] for at, row in enumerate(rows) if len(row) > 1), "")
        is_even = (evenness := _evenness(rows)) > 0.5
        # A first row that is not split can be a title, but not if the separator reads as prose.
        may_be_title = not (options.header_row or _is_spaced(split, delimiter))
        if (is_even or options.header is not False) if len(first) > 1 else is_even and may_be_title:
            scores[delimiter] = is_even, evenness
    best = max(scores, key=scores.__getitem__, default=_ONE_COLUMN)
    is_tie = best != "," and "," in scores and scores[","] == scores[best]
    if is_tie and options.header is False and _SEPARATING_COMMA.search(lines[0]):
        raise SourceError(
            f"either ',' or {best!r} could separate the columns. Say which with --delimiter."
        )
    return best


def _sample(lines: list[str], delimiter: str, options: ReadOptions) -> tuple[list[Any], list[int]]:
    """Return the first rows, and the lines at which they begin and end."""
    reader = Dialect(delimiter, delimiter != " ", options.quotes is not False).reader(lines)
    rows, ends, filled = [], [0], 0
    for row in reader:
        rows.append([cell.strip() for cell in row])
        ends.append(reader.line_num)
        if (filled := filled + any(rows[-1])) == SAMPLE_ROWS:
            break
    return rows, ends


def _evenness(rows: list[list[str]]) -> float:
    """Return the share of the rows that have the commonest number of cells, if that is over 1."""
    widths = [len(row) for row in rows if any(row)] or [1]
    width, count = _commonest(widths)
    return count / len(widths) if width > 1 else 0.0


def _commonest(widths: Iterable[int]) -> tuple[int, int]:
    return max(Counter(widths).items(), key=lambda pair: pair[::-1])


def _is_spaced(line: str, delimiter: str) -> bool:
    line = re.sub(r'"[^"]*"', "x", line)
    return line.count(f"{delimiter} ") == line.count(delimiter) > 0


def with_columns(
    origin: Origin, first_row: list[str], options: ReadOptions, used: Iterable[int] = ()
) -> tuple[Origin, set[int]]:
    """Choose the fields of the rows under a header. With no header, `first_row` gives the width.

    Args:
        origin: The file and its layout.
        first_row: The names of the columns, or the first record.
        options: The options that choose the fields.
        used: The columns that hold anything, counting from 0, if that is known.

    Returns:
        The origin with those fields, and the numbers of the text columns, counting from 1.
    """
    # A column with no name goes by its number, and a repeated name has its number added.
    columns: dict[str, int] = {}
    for at, cell in enumerate(first_row):
        name = cell if cell and options.header is not False else str(at + 1)
        while name in columns:
            name = f"{name}_{at + 1}"
        columns[name] = at
    names = list(columns)
    fields = _select_columns(names, first_row, options)
    fields = with_other_columns(fields, [names[at] for at in used] or names)

    def column(rows: list[Any], key: str) -> list[Any]:
        return column_of(rows, columns[key])

    def trimmed(rows: list[Any], key: str) -> list[Any]:
        return [cell.strip() if type(cell) is str else cell for cell in column(rows, key)]

    origin = origin._replace(fields=fields, column=column, tidy_column=trimmed)
    return origin, {columns[field.key] + 1 for field in fields.texts}


def _select_columns(names: list[str], first_row: list[str], options: ReadOptions) -> Any:
    if options.header is False and len(names) == 1 and not options.text_fields:
        options = replace(options, text_fields=("1",))
    is_header = options.header or options.header_row or usual_ids(names)
    is_header = is_header or text_rank(names, options) is not None
    try:
        fields = select(names, options)
    except NoSuchFieldError as error:
        advice = "If the names are in another row, pass --header-row."
        if options.header is False:
            advice = "With --no-header, columns go by number."
        elif not is_header:
            advice += f" {_NO_HEADER} and give the column's number."
        raise NoSuchFieldError(f"{error} {advice}") from None
    if options.header is False:
        return fields
    if not (options.text_fields and all(map(is_number, options.text_fields))):
        for key in (field.key for field in fields.texts if first_row.count(field.key) > 1):
            raise NoSuchFieldError(
                f'more than one column is named "{key}". Give --text-field its number.'
            )
    elif not is_header and any(map(_NOT_A_NAME.fullmatch, first_row)):
        raise NoSuchFieldError(
            f"the first row does not look like a header. {_NO_HEADER}; otherwise pass --header."
        )
    return fields


def read_csv(text: TextStream, file: str, options: ReadOptions) -> Iterator[ReaderItem]:
    """Yield the documents of a CSV or TSV file, and the errors of its bad rows."""
    blocks: Iterator[list[bytes]] = (lines for _, lines in text.blocks())
    top: list[bytes] = []
    for lines in blocks:
        top += lines
        is_enough = len(top) >= SAMPLE_ROWS + (options.header_row or 0) or not lines
        if top and (is_enough or sum(map(len, top)) > 8 * HEAD_BYTES):
            blocks = chain([] if lines else [lines], blocks)
            break
    dialect = find_dialect(top, options)
    header = list(dialect.header)
    if not any(header):
        rest = chain(top[dialect.lines.stop :], chain.from_iterable(blocks))
        if any(line.strip(b' \t\r\n,;|"') for line in rest):
            raise SourceError("has no names of columns at its top. Give their --header-row.")
        return
    start = dialect.lines.start if options.header is False else dialect.lines.stop
    columns = dialect.delimiter, options.header is False or header
    layout = FileLayout("CSV", columns, b"".join(top[:start]), text.encoding)
    try:
        if undecodable := unless_undecodable(None, layout.start):
            raise undecodable
        if start > dialect.lines.start + 1:
            next(dialect.reader(map(bytes.decode, top[dialect.lines.start : start]), strict=True))
        origin, text_ends = with_columns(Origin(file, "line", layout), header, options)
    except (SourceError, _csv.Error) as error:
        reason = error if isinstance(error, SourceError) else _describe(error)
        raise SourceError(f"line {dialect.lines.start + 1}: {reason}") from None
    yield origin
    body = _parse(chain([top[start:]] if top[start:] else [], blocks), dialect, start + 1, options)
    for numbers, rows, originals in _fit_rows(body, header, text_ends, options):
        if not rows:
            yield None
        for kind, part in runs(map(type, rows)):
            if kind is list:
                yield from build_chunks(origin, numbers[part], rows[part], originals[part])
            elif kind is SourceError:
                yield from map(origin.error_at, numbers[part], rows[part])


def _fit_rows(
    blocks: Iterator[_Rows], header: list[str], text_ends: set[int], options: ReadOptions
) -> Iterator[_Rows]:
    """Put None for each row that is no record, and an error for one that does not fit the header.

    A row that stops at its text may have been cut in two by a line break. Its line is remembered as
    `stopped`, and it is refused if the next row has just the cells that it is `lacking`.
    """
    # Files that were joined with `cat` repeat their header, which is no record.
    repeat = header if options.header is not False and sum(map(bool, header)) > 1 else None
    width, text_end, stopped, lacking = len(header), min(text_ends), 0, 0
    for numbers, rows, originals in blocks:
        for at, row in enumerate(rows):
            if type(row) is not list:
                lacking = 0
            elif len(row) == width and row[text_end - 1].strip() and row != repeat and not lacking:
                continue
            elif row == repeat or not "".join(row).strip():
                rows[at] = None
            elif lacking and len(row) == lacking + 1:
                first = bisect_left(numbers, stopped)
                error = SourceError(_CUT_IN_TWO.format(numbers[at]))
                rows[first : at + 1] = [error, *[None] * (at - first)]
                numbers[first], lacking = stopped, 0
            else:
                if len(row) > 1 or not lacking:
                    may_be_cut = len(row) in text_ends and any(header[len(row) :])
                    may_be_cut = may_be_cut and row[-1].strip() and not options.short_rows
                    stopped, lacking = numbers[at], width - len(row) if may_be_cut else 0
                rows[at] = _fitted(row, width, text_end)
        yield numbers, rows, originals


def _fitted(row: list[str], width: int, min_width: int) -> list[str] | SourceError:
    """Return a row with as many cells as the header has, or the error that it is."""
    counts = f"{format_count(len(row), 'cell')} in a table of {width} columns."
    if "".join(row[width:]).strip():
        return SourceError(
            f"{counts} A text that holds the separator must be in double quotes;"
            " if the separator is another, name it with --delimiter."
        )
    if len(row) < min_width:
        return SourceError(f"{counts} A text with line breaks must be in double quotes.")
    return [*row[:width], *[""] * (width - len(row))]


def _parse(
    blocks: Iterator[list[bytes]], dialect: Dialect, number: int, options: ReadOptions
) -> Iterator[_Rows]:
    """Yield the rows of each block of lines, or no rows for a pause.

    A row that cannot be parsed is given as its error. Each block gets a reader of its own, so that
    a pipe is never asked for more than it has, and a row that is left open waits for the next.
    """
    # Many TSV files have no quoting at all, so a quote in one may be just part of the text.
    may_be_unquoted = dialect.delimiter == "\t" and options.quotes is None
    lines: list[bytes] = []
    size = tried = 0
    for block in chain(blocks, [None]):
        lines += block or ()
        size += sum(map(len, block or ()))
        # A long row is parsed again only when it has doubled, which keeps the time linear.
        if block and size < min(2 * tried, MAX_RECORD_BYTES):
            continue
        if size > _MAX_CELLS:
            _check_cell_count(lines, dialect.delimiter)
        # Bad bytes must not stop the parser in the middle of a row, so they are looked for later.
        texts = [line.decode("utf-8", "replace") for line in lines]
        rows, ends = [], [0]
        while (first := ends[-1]) < len(lines):
            reader = dialect.reader(map(texts.__getitem__, range(first, len(lines))), strict=True)
            try:
                for row in reader:
                    rows.append(row)
                    ends.append(first + reader.line_num)
            except _csv.Error as error:
                is_open = "unexpected end" in str(error) and block is not None
                if is_open and sum(map(len, lines[ends[-1] :])) < MAX_RECORD_BYTES:
                    break
                cells = texts[ends[-1]].rstrip("\r\n").split("\t")
                rows.append(cells if may_be_unquoted else _describe(error))
                ends.append(ends[-1] + 1)
        originals = lines[: ends[-1]]
        if len(rows) < len(originals):
            originals = [b"".join(lines[start:end]) for start, end in pairwise(ends)]
            for at, (start, end) in enumerate(pairwise(ends) if may_be_unquoted else ()):
                if end > start + 1 and _could_be_rows(lines[start:end], rows[at]):
                    rows[at] = SourceError(_ROWS_OR_CELL)
        if "\ufffd" in "".join(texts):
            rows = list(map(unless_undecodable, rows, originals))
        if rows:
            yield [number + end for end in ends[:-1]], rows, originals
        if block == []:
            yield [], [], []
        lines, number = lines[ends[-1] :], number + ends[-1]
        size = tried = sum(map(len, lines))


def _could_be_rows(lines: list[bytes], cells: list[str]) -> bool:
    """Say whether the lines of what was parsed as one TSV row could as well be a row each."""
    filled = [line for line in lines if line.strip()]
    # A program ends all its rows in the same way, so any other line break is part of a cell.
    line_ends = {line[len(line.rstrip(b"\r\n")) :] for line in filled} - {b""}
    is_even = {line.lstrip().count(b"\t") + 1 for line in filled} == {len(cells)} != {1}
    # If the first row begins with a number, such as an id, real rows below it have digits there.
    starts = [line.partition(b"\t")[0] for line in filled]
    is_numbered = not starts[0].isdigit() or all(re.search(rb"\d", start) for start in starts)
    return len(filled) > 1 and len(line_ends) == 1 and is_even and is_numbered


def _check_cell_count(lines: list[bytes], delimiter: str) -> None:
    """Refuse a row with so many cells that parsing it would take many times its size."""
    separator = re.escape(delimiter.encode()[-1:])
    cell = rb'(?:"[^"]*+")*+[^%b\r\n]*+%b' % (separator, separator)
    too_many = re.compile(b"(?:%b){%d}+" % (cell, _MAX_CELLS))
    # Such a row is either one long line, or was left open and so comes first.
    if too_many.match(max(lines, key=len)) or too_many.match(b"".join(lines)):
        raise LimitError(f"a row is past the limit of {_MAX_CELLS:,} cells.")


def _describe(error: Exception) -> SourceError:
    problem = "never closed" if "unexpected end" in str(error) else "not closed at its end"
    return SourceError(f'a double quote opens a cell and is {problem}. In quotes, write one as "".')
