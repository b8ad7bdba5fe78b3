"""Excel workbooks: the rows of one sheet."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from neardex.sources.extras import import_extra, translate_errors
from neardex.sources.fields import format_names
from neardex.sources.office import check_container
from neardex.sources.options import ReadOptions
from neardex.sources.stream import ByteStream
from neardex.sources.table import SAMPLE_ROWS, TableReader, cell_names, find_header, find_named_row
from neardex.sources.types import (
    FileLayout,
    FileReadError,
    NoSuchFieldError,
    ReaderItem,
    RecordChunk,
    RecordOrigin,
    Unread,
)

SheetRow = list[tuple[Any, str | None]]
"""The original form of a row: each cell's value and number format."""

_CHUNK_ROWS = 512
_ESCAPED_CONTROL = re.compile("_x00([01][0-9A-F])_")


def import_openpyxl(module: str = "") -> Any:
    return import_extra(f"openpyxl{module}", "An xlsx file", "xlsx")


def read_xlsx(stream: ByteStream, file: str, options: ReadOptions) -> Iterator[ReaderItem]:
    with stream.seekable() as content, translate_errors("xlsx"):
        check_container(content, "xlsx")
        book = import_openpyxl().load_workbook(content, read_only=True, data_only=True)
        with closing(book):
            samples = {sheet.title: _sample(sheet) for sheet in book.worksheets}
            title = _choose_sheet(samples, options)
            if title is None:
                return
            yield from _read_sheet(book[title], samples[title], file, options)
            for other, sample in samples.items():
                if options.sheet is None and other != title and any(map(any, sample)):
                    reason = f'the sheet "{other}" was not read. Choose it with --sheet.'
                    yield Unread(file, reason)


def _choose_sheet(samples: dict[str, list[list[str]]], options: ReadOptions) -> str | None:
    """The sheet asked for; else the one that names the text most surely; else the first in use."""
    if options.sheet is not None:
        for title in samples:
            if title.casefold() == options.sheet.casefold():
                return title if any(map(any, samples[title])) else None
        raise FileReadError(
            f'no sheet "{options.sheet}" (found: {format_names(list(samples))}).'
            " Name one with --sheet."
        )
    used = [title for title, sample in samples.items() if any(map(any, sample))]
    ranks = {title: row.rank for title in used if (row := find_named_row(samples[title], options))}
    return min(ranks, key=ranks.__getitem__) if ranks else next(iter(used), None)


def _read_sheet(
    sheet: Any, sample: list[list[str]], file: str, options: ReadOptions
) -> Iterator[ReaderItem]:
    has_header = options.header is not False
    at = find_header(sample, options) if has_header else 0
    rows = _rows(sheet)
    above = list(islice(rows, at + 1 if has_header else 0))
    layout = FileLayout(
        "xlsx", tuple(sample[at]) if has_header else (), header=(sheet.title, above)
    )
    origin = RecordOrigin(file, "row", layout)
    number = len(above) + 1
    table = None
    while True:
        originals = list(islice(rows, _CHUNK_ROWS))
        # A sheet has no separators to misplace, so a cell beyond the header is one more column.
        width = max([len(sample[at]), *map(len, originals)])
        if table is None or width > len(table.names):
            try:
                table = TableReader(_padded(sample[at], width), options)
            except NoSuchFieldError as error:
                raise FileReadError(f'in the sheet "{sheet.title}", {error}') from None
            yield RecordChunk(origin)
        if not originals:
            return
        cells = [_padded(_shown(row), len(table.names)) for row in originals]
        yield from table.items(origin, range(number, number + len(cells)), cells, originals)
        number += len(cells)


def _sample(sheet: Any) -> list[list[str]]:
    """The rows in which to look for the header: any empty ones at the top, and then some."""
    rows = _rows(sheet)
    top: list[SheetRow] = []
    while more := list(islice(rows, SAMPLE_ROWS)):
        top += more
        if any(more):
            break
    names = [cell_names(_shown(row)) for row in top]
    width = max(map(len, names), default=0)
    return [_padded(row, width) for row in names]


def _rows(sheet: Any) -> Iterator[SheetRow]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would hide rows.
    for row in sheet.iter_rows():
        cells = [(cell.value, cell.number_format) for cell in row]
        while cells and cells[-1][0] is None:
            cells.pop()
        yield cells


def _padded(row: list[Any], width: int) -> list[Any]:
    return row + [""] * (width - len(row))


def _shown(row: SheetRow) -> list[Any]:
    return [_value(value, number_format) for value, number_format in row]


def _value(value: Any, number_format: str | None) -> Any:
    """A cell's value as JSON can hold it."""
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    if type(value) is int and re.fullmatch("00+", number_format or ""):
        return str(value).zfill(len(number_format or ""))  # The user sees 007.
    if isinstance(value, int | float):
        return value
    return "" if value is None else str(value).removesuffix(" 00:00:00")
