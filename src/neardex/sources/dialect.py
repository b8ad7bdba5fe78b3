"""The separator and the header of a CSV file, worked out from its first lines."""

import csv
import re
from collections import Counter
from itertools import islice, pairwise
from typing import Any, NamedTuple

from neardex.sources.csv_parser import csv_reader
from neardex.sources.fields import text_rank, usual_ids
from neardex.sources.header import SAMPLE_ROWS, cell_names, find_header, find_named_header
from neardex.sources.options import ReadOptions
from neardex.sources.stream import HEAD_BYTES
from neardex.sources.types import FileReadError

# The comma loses a tie, since it also turns up in prose and in decimal numbers.
_DELIMITERS = "\t;|,"
# In a file of one column, commas are part of the text. This control character never is.
_ONE_COLUMN = "\x1f"
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?\s*')  # A first line that Excel understands.
_SEPARATING_COMMA = re.compile(r"(?<!\d),\S|,[^\s\d]")  # Neither prose nor a decimal number.
_TOP_LINES = 8


class CsvDialect(NamedTuple):
    delimiter: str
    spaced: bool = False
    """Whether a space follows each separator."""
    quoted: bool = True
    """Whether double quotes enclose cells."""
    header: list[str] | None = None
    header_lines: range = range(0)
    """Where the header is, counting from 0. The records begin at its `stop`."""

    def reader(self, lines: Any, *, strict: bool = False) -> Any:
        """Return a reader, like `csv.reader`, of lines in this dialect."""
        return csv_reader(
            lines,
            delimiter=self.delimiter,
            skipinitialspace=self.spaced,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            strict=strict,
        )


class _Sample(NamedTuple):
    """The first rows as one separator splits them, and the line at which each row ends."""

    delimiter: str
    rows: list[list[str]]
    ends: list[int]


def find_dialect(lines: list[bytes], options: ReadOptions) -> CsvDialect:
    """Work out the separator and the header from the first lines of a file."""
    # Replacement does no harm here: lines that are used are decoded again, strictly.
    text = [line[:HEAD_BYTES].decode(errors="replace") for line in lines[:2_000]]
    declared = _DECLARATION.fullmatch(text[0]) if text else None
    skipped = (options.header_row or 1) - 1 + (1 if declared else 0)
    quoted = options.quotes is not False
    delimiter = options.delimiter or (
        declared[1] if declared else _find_delimiter(text[skipped:], options)
    )
    _, rows, ends = _sample(text[skipped:], delimiter, quoted)
    if not any(map(any, rows)):
        if options.header_row and text:
            raise FileReadError(f"has no row {options.header_row}. Check --header-row.")
        return CsvDialect(delimiter, quoted=quoted, header_lines=range(skipped))
    at = 0 if options.header is False or options.header_row else find_header(rows, options)
    span = range(skipped + (ends[at - 1] if at else 0), skipped + ends[at])
    first = re.sub(r'"[^"]*"', "x", "".join(text[span.start : span.stop]))
    spaced = first.count(f"{delimiter} ") >= len(rows[at]) - 1 > 0
    if options.header is False:
        return CsvDialect(delimiter, spaced, quoted, None, range(skipped))
    return CsvDialect(delimiter, spaced, quoted, rows[at], span)


def starts_with_header(head: bytes, options: ReadOptions) -> bool:
    """Whether text of no stated format is plainly a table that names its text or its id."""
    lines = [line.decode(errors="replace") for line in head.splitlines(keepends=True)[:_TOP_LINES]]
    if lines and _DECLARATION.fullmatch(lines[0]):
        return True
    for delimiter in _DELIMITERS:
        rows = _sample(lines, delimiter).rows
        for at, (row, below) in enumerate(pairwise([*rows, []])):
            # Prose can hold a line such as "text, images", but hardly with another like it below.
            if (
                len(row) > 1
                and (at == 0 or len(below) == len(row))
                and all(len(cell.split()) <= 2 for cell in row)
                and (text_rank(row, options) is not None or usual_ids(row))
            ):
                return True
    return False


def looks_like_table(head: bytes) -> bool:
    """Whether the first rows split evenly, at separators that prose would follow with a space."""
    lines = [line.decode(errors="replace") for line in head.splitlines(keepends=True)[:2_000]]
    for delimiter in _DELIMITERS:
        rows = list(filter(any, _sample(lines, delimiter).rows))
        if len(head) >= HEAD_BYTES:
            rows = rows[:-1]  # It may have been cut short.
        first: list[str] = next(CsvDialect(delimiter).reader(filter(str.strip, lines)), [])
        if (
            len(rows) >= 3
            and {len(row) for row in rows} == {len(first)}
            and sum(map(bool, first)) > 1
            and not any(cell.startswith(" ") for cell in first)
        ):
            return True
    return False


def _sample(lines: list[str], delimiter: str, quoted: bool = True) -> _Sample:
    reader = CsvDialect(delimiter, delimiter != " ", quoted).reader(lines)
    sample = _Sample(delimiter, [], [])
    for row in islice(reader, SAMPLE_ROWS):
        sample.rows.append(cell_names(row))
        sample.ends.append(reader.line_num)
    return sample


def _find_delimiter(lines: list[str], options: ReadOptions) -> str:
    """Choose the separator that reveals a header, or else the one that splits rows most evenly."""
    samples = [_sample(lines, delimiter, options.quotes is not False) for delimiter in _DELIMITERS]
    if options.header is not False and (delimiter := _delimiter_of_header(samples, options)):
        return delimiter
    best, commas = max(samples, key=_regularity), samples[-1]
    if _regularity(best) <= 0.5:
        return _ONE_COLUMN
    is_tie = best is not commas and _regularity(commas) == _regularity(best)
    if is_tie and options.header is False and _SEPARATING_COMMA.search(lines[0]):
        raise FileReadError(
            f"either ',' or {best.delimiter!r} could separate the columns."
            " Say which with --delimiter."
        )
    return best.delimiter


def _delimiter_of_header(samples: list[_Sample], options: ReadOptions) -> str | None:
    """Return the separator that reveals a row which names the text, if there is one."""
    for delimiter, rows, _ in samples:
        widths = {len(row) for row in rows if any(row)}
        if rows and widths == {len(rows[0])} != {1} and text_rank(rows[0], options) is not None:
            return delimiter
    # Otherwise prefer a header with several columns, then evenly split rows, then the earliest.
    ranks = {}
    for sample in samples:
        rows = sample.rows[:1] if options.header_row else sample.rows
        if (at := find_named_header(rows, options)) is not None:
            is_uneven = _regularity(sample._replace(rows=rows[at:])) <= 0.5
            ranks[sample.delimiter] = (len(rows[at]) == 1, is_uneven, sample.ends[at])
    if not ranks:
        return None
    delimiter = min(ranks, key=ranks.__getitem__)
    return _ONE_COLUMN if ranks[delimiter][0] else delimiter


def _regularity(sample: _Sample) -> float:
    """The share of rows that have the commonest width, if that is more than one column."""
    widths = Counter(len(row) for row in sample.rows if any(row))
    if not widths:
        return 0.0
    width, count = max(widths.items(), key=lambda pair: pair[::-1])
    return count / widths.total() if width > 1 else 0.0
