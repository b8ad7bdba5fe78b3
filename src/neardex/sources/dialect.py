"""The separator and the header of a CSV file, worked out from its first lines."""

import re
from collections import Counter
from itertools import islice, pairwise
from typing import Any, NamedTuple

from neardex.sources.csv_parser import csv_reader
from neardex.sources.fields import text_rank, usual_ids
from neardex.sources.options import ReadOptions
from neardex.sources.stream import HEAD_BYTES
from neardex.sources.table import SAMPLE_ROWS, cell_names, find_header, find_named_row

# The comma loses a tie, since it also turns up in prose and in decimal numbers.
_DELIMITERS = "\t;|,"
# In a file of one column, commas are part of the text. This control character never is.
_ONE_COLUMN = "\x1f"
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?\s*')  # A first line that Excel understands.
_TOP_LINES = 8


class CsvDialect(NamedTuple):
    delimiter: str
    spaced: bool = False
    """Whether a space follows each separator."""
    header: list[str] | None = None
    header_lines: range = range(0)
    """Where the header is, counting from 0. The records begin at its `stop`."""

    def reader(self, lines: Any, **rules: Any) -> Any:
        return csv_reader(lines, delimiter=self.delimiter, skipinitialspace=self.spaced, **rules)


class _Sample(NamedTuple):
    delimiter: str
    rows: list[list[str]]
    ends: list[int]


def find_dialect(lines: list[bytes], options: ReadOptions) -> CsvDialect:
    # Replacement does no harm here: lines that are used are decoded again, strictly.
    text = [line[:HEAD_BYTES].decode(errors="replace") for line in lines[:2_000]]
    declared = _DECLARATION.fullmatch(text[0]) if text else None
    skipped = 1 if declared else 0
    delimiters = options.delimiter or (declared[1] if declared else _DELIMITERS)
    samples = [_sample(text, skipped, delimiter) for delimiter in delimiters]
    sample = _likeliest(samples, options) or _sample(text, skipped, _ONE_COLUMN)
    if not any(map(any, sample.rows)):
        return CsvDialect(sample.delimiter, header_lines=range(skipped))
    at = 0 if options.header is False else find_header(sample.rows, options)
    span = range(sample.ends[at - 1] if at else skipped, sample.ends[at])
    first = "".join(text[span.start : span.stop])
    spaced = first.count(f"{sample.delimiter} ") >= len(sample.rows[at]) - 1 > 0
    if options.header is False:
        return CsvDialect(sample.delimiter, spaced, None, range(skipped))
    return CsvDialect(sample.delimiter, spaced, sample.rows[at], span)


def starts_with_header(head: bytes, options: ReadOptions) -> bool:
    """Whether text of no stated format is plainly a table that names its text or its id."""
    lines = [line.decode(errors="replace") for line in head.splitlines(keepends=True)[:_TOP_LINES]]
    if lines and _DECLARATION.fullmatch(lines[0]):
        return True
    for delimiter in _DELIMITERS:
        rows = _sample(lines, 0, delimiter).rows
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
        rows = list(filter(any, _sample(lines, 0, delimiter).rows))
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


def _sample(lines: list[str], skipped: int, delimiter: str) -> _Sample:
    reader = CsvDialect(delimiter, spaced=delimiter != " ").reader(lines[skipped:])
    sample = _Sample(delimiter, [], [])
    for row in islice(reader, SAMPLE_ROWS):
        sample.rows.append(cell_names(row))
        sample.ends.append(skipped + reader.line_num)
    return sample


def _likeliest(samples: list[_Sample], options: ReadOptions) -> _Sample | None:
    """The sample that was split by the right separator; `None` if there is only one column."""
    if len(samples) == 1:
        return samples[0]
    if options.header is not False:
        named = [
            (row, sample) for sample in samples if (row := find_named_row(sample.rows, options))
        ]
        if named:
            row, sample = min(named, key=lambda pair: (pair[0], -len(pair[1].rows[pair[0].at])))
            return sample if len(sample.rows[row.at]) > 1 else None
    best = max(samples, key=_regularity)
    return best if _regularity(best) > 0.5 else None


def _regularity(sample: _Sample) -> float:
    """The share of rows that have the commonest width, if that is more than one column."""
    widths = Counter(len(row) for row in sample.rows if any(row))
    if not widths:
        return 0.0
    width, count = max(widths.items(), key=lambda pair: pair[::-1])
    return count / widths.total() if width > 1 else 0.0
