"""Excel workbooks: the rows of one sheet."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any
from zipfile import ZipFile

from neardex.errors import LimitError
from neardex.sources.extras import import_extra, translate_errors
from neardex.sources.fields import format_names, text_rank
from neardex.sources.header import SAMPLE_ROWS, cell_names, find_header
from neardex.sources.office import check_container
from neardex.sources.options import ReadOptions
from neardex.sources.stream import ByteStream
from neardex.sources.table import TableReader
from neardex.sources.types import (
    FileLayout,
    FileReadError,
    NoSuchFieldError,
    ReaderItem,
    RecordChunk,
    RecordOrigin,
    Unread,
)
from neardex.sources.xlsx_cells import SheetCells, scan_sheet

SheetRow = dict[int, tuple[Any, str | None]]
"""The original form of a row: the value and the number format of each cell, by its column."""

_CHUNK_ROWS = 512
_LAST_DAY = 2_900_000  # Python's dates end soon after this many days.
# calamine holds a sheet as a full rectangle, in which an empty cell takes 32 bytes.
_MAX_SPARSE_CELLS = 2**23


def read_xlsx(stream: ByteStream, file: str, options: ReadOptions) -> Iterator[ReaderItem]:
    """Yield the documents of one sheet, and name the other sheets that hold anything."""
    calamine = import_extra("python_calamine", "An xlsx file", "xlsx")
    with stream.seekable() as content, translate_errors("xlsx"):
        check_container(content, "xlsx")
        with calamine.CalamineWorkbook.from_filelike(content) as book, ZipFile(content) as archive:
            titles = book.sheet_names if options.sheet is None else [_named(book, options.sheet)]
            scans = {title: scan_sheet(archive, title) for title in titles}
            used = {title: cells for title, cells in scans.items() if cells.columns}
            if not used:
                return
            title = _choose_sheet(book, used, options)
            yield from _read_sheet(book, title, used.pop(title), file, options)
            for other in used:
                yield Unread(file, f'the sheet "{other}" was not read. Choose it with --sheet.')


def _named(book: Any, wanted: str) -> str:
    titles: list[str] = book.sheet_names
    for title in titles:
        if title.casefold() == wanted.casefold():
            return title
    raise FileReadError(
        f'no sheet "{wanted}" (found: {format_names(titles)}). Name one with --sheet.'
    )


def _choose_sheet(book: Any, sheets: dict[str, SheetCells], options: ReadOptions) -> str:
    """Return the first sheet with the most usual name for the text, or else the first of all."""
    ranks = {}
    for title, cells in sheets.items() if len(sheets) > 1 else ():
        names = _find_header(_rows(book, title, cells), options)[1]
        if (rank := text_rank(list(names.values()), options)) is not None:
            ranks[title] = rank
    return min(ranks, key=ranks.__getitem__) if ranks else next(iter(sheets))


def _read_sheet(
    book: Any, title: str, cells: SheetCells, file: str, options: ReadOptions
) -> Iterator[ReaderItem]:
    rows = _rows(book, title, cells)
    header_number, names, top = _find_header(rows, options)
    if options.header is False:
        header_number, names = 0, {}
    # A sheet has no separators to misplace, so a cell beyond the header is one more column.
    columns = sorted(set(chain.from_iterable(cells.columns.values())))
    header = [names.get(column, "") for column in range(columns[-1] + 1)]
    try:
        table = TableReader(header, options, columns)
    except NoSuchFieldError as error:
        raise FileReadError(f'in the sheet "{title}", {error}') from None
    above = [top.get(number, {}) for number in range(1, header_number + 1)]
    layout = FileLayout("xlsx", tuple(header) if names else (), header=(title, above))
    origin = RecordOrigin(file, "row", layout, table.text_names)
    yield RecordChunk(origin)
    records = (item for item in chain(top.items(), rows) if item[0] > header_number)
    while chunk := dict(islice(records, _CHUNK_ROWS)):
        shown = [
            [_shown(*row[column]) if column in row else "" for column in table.positions]
            for row in chunk.values()
        ]
        yield from table.items(origin, list(chunk), shown, list(chunk.values()))


def _find_header(
    rows: Iterator[tuple[int, SheetRow]], options: ReadOptions
) -> tuple[int, dict[int, str], dict[int, SheetRow]]:
    """Return the header's row number, its names by column, and the rows taken to find it."""
    top = dict(islice(rows, max(SAMPLE_ROWS, options.header_row or 0)))
    columns = sorted(set(chain.from_iterable(top.values())))

    def names(number: int) -> list[str]:
        row = top.get(number, {})
        return cell_names([_shown(*row[column]) if column in row else "" for column in columns])

    number = options.header_row
    if number is None:
        first = min(top, default=1)
        sample = [names(at) for at in range(1, first + SAMPLE_ROWS)]
        has_header = options.header is not False and any(map(any, sample))
        number = find_header(sample, options) + 1 if has_header else first
    return number, dict(zip(columns, names(number), strict=True)), top


def _rows(book: Any, title: str, cells: SheetCells) -> Iterator[tuple[int, SheetRow]]:
    """Yield each row that is in use, after its number."""
    height = max(cells.columns) - min(cells.columns) + 1
    width = max(map(max, cells.columns.values())) + 1
    if height * width > max(_MAX_SPARSE_CELLS, 20 * sum(map(len, cells.columns.values()))):
        raise FileReadError(
            f'the sheet "{title}" spans {height:,} rows and {width:,} columns, nearly all empty.'
            " Delete the stray cells that lie far from the table.",
            kind=LimitError,
        )
    sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    if sheet.start is None:
        return
    # The rows begin at the top of the sheet, but at the first column that is in use.
    for at, values in enumerate(sheet.iter_rows()):
        row = {}
        for column, number_format in cells.columns.get(at, {}).items():
            if 0 <= column - sheet.start[1] < len(values):
                value = cells.exact.get((at, column), values[column - sheet.start[1]])
                if type(value) is float and number_format:
                    value = _date_or_number(value, number_format, cells.is_1904)
                is_integer = type(value) is float and value.is_integer() and abs(value) < 1e16
                row[column] = (int(value) if is_integer else value, number_format)
        if row:
            yield at + 1, row


def _date_or_number(value: float, number_format: str, is_1904: bool) -> Any:
    """Recognize the dates that calamine misses when a workbook keeps its styles elsewhere."""
    if number_format == "General":
        return value
    formats = import_extra("openpyxl.styles.numbers", "An xlsx file", "xlsx")
    dates = import_extra("openpyxl.utils.datetime", "An xlsx file", "xlsx")
    if not formats.is_date_format(number_format) or not 0 <= value < _LAST_DAY:
        return value
    epoch = dates.MAC_EPOCH if is_1904 else dates.WINDOWS_EPOCH
    return dates.from_excel(value, epoch, formats.is_timedelta_format(number_format))


def _shown(value: Any, number_format: str | None) -> Any:
    """Return a cell's value as JSON can hold it."""
    if type(value) is int and re.fullmatch("00+", number_format or ""):
        return str(value).zfill(len(number_format or ""))  # The user sees 007.
    return value if isinstance(value, str | int | float) else str(value).removesuffix(" 00:00:00")
