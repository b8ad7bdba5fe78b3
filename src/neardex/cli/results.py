"""Results as a table, JSON Lines or CSV, none of which can act on a terminal or a spreadsheet."""

import abc
import contextlib
import csv
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

from neardex.cli.options import FormatName
from neardex.cli.terminal import UNSAFE, console, printable, screen

if TYPE_CHECKING:
    from rich.console import RenderableType

Row = Mapping[str, Any]

_NUMBERS = ("similarity", "coverage", "cluster", "size")
_CUT_SHORT = ("metadata", "passage")
_CUT_AT = 60
_FORMULA_STARTS = tuple("=+-@")


def chosen(format: FormatName | None) -> FormatName:
    return format or ("table" if sys.stdout.isatty() else "jsonl")


class Results(abc.ABC):
    """Rows, written a page at a time. JSON Lines has all of a row's keys, the others `columns`."""

    _page_rows = 1000

    def __init__(self, columns: Sequence[str], file: BinaryIO) -> None:
        self.count = 0
        self._columns, self._file = columns, file
        self._page: list[Row] = []

    def write(self, row: Row) -> None:
        self.count += 1
        self._page.append(row)
        if len(self._page) >= self._page_rows:
            self.flush()

    def flush(self) -> None:
        page, self._page = self._page, []
        with screen.cleared():
            self._write_page(page)
            self._file.flush()

    @abc.abstractmethod
    def _write_page(self, page: list[Row]) -> None: ...


class _JsonLines(Results):
    def _write_page(self, page: list[Row]) -> None:
        import msgspec

        try:
            text = msgspec.json.Encoder().encode_lines(page).decode()
        except UnicodeEncodeError:  # A lone surrogate, which only an escape can spell.
            text = "".join(f"{json.dumps(row, separators=(',', ':'))}\n" for row in page)
        if not text.isascii() or "\x7f" in text:
            text = UNSAFE.sub(_json_escape, text)
        self._file.write(text.encode())


def _json_escape(found: Any) -> str:
    return "\n" if found[0] == "\n" else f"\\u{ord(found[0]):04x}"


class _Csv(Results):
    _has_header = False

    def _write_page(self, page: list[Row]) -> None:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if not self._has_header:
            self._has_header = True
            writer.writerow(self._columns)
        writer.writerows([_csv_cell(row[name]) for name in self._columns] for row in page)
        self._file.write(text.getvalue().encode())


def _csv_cell(value: object) -> object:
    if value is None or type(value) in (int, float):
        return value
    text = printable(_as_text(value), keep="\n\t")
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


class _Table(Results):
    _page_rows = 200

    def __init__(self, columns: Sequence[str], file: BinaryIO) -> None:
        super().__init__(columns, file)
        self._widths: dict[str, int] = {}

    def _write_page(self, page: list[Row]) -> None:
        from rich.cells import cell_len
        from rich.table import Table

        if not page:
            return
        table = Table(box=None, pad_edge=False, show_header=not self._widths)
        cells = {name: [_table_cell(name, row[name]) for row in page] for name in self._columns}
        for name, column in cells.items():
            # Columns never narrow, so that one page lines up with the last.
            width = max(self._widths.get(name, len(name)), *map(cell_len, column))
            self._widths[name] = width
            if name in _NUMBERS:
                table.add_column(name, justify="right", no_wrap=True, min_width=width)
            else:
                overflow: Any = "ellipsis" if name in _CUT_SHORT else "fold"
                table.add_column(name, overflow=overflow, no_wrap=width <= 12)
                column[0] += " " * (width - cell_len(column[0]))
        for row in zip(*cells.values(), strict=True):
            table.add_row(*row)
        console().print(table)


def _table_cell(name: str, value: object) -> str:
    if name == "metadata" and isinstance(value, dict):
        value = " ".join(f"{key}={_as_text(each)}" for key, each in value.items())
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, bool) or value is None:
        return "yes" if value else ""
    text = _as_text(value)
    if name in _CUT_SHORT and len(text) > _CUT_AT:
        text = f"{text[: _CUT_AT - 1]}…"
    return printable(text)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


_KINDS: dict[str, type[Results]] = {"table": _Table, "jsonl": _JsonLines, "csv": _Csv}


@contextlib.contextmanager
def results(
    format: FormatName | None, columns: Sequence[str], file: BinaryIO | None = None
) -> Iterator[Results]:
    """Rows for standard output, or for `file`. Those found before an error are written too."""
    rows = _KINDS[chosen(format)](columns, file or sys.stdout.buffer)
    try:
        yield rows
    except BaseException:
        if rows.count:
            with contextlib.suppress(OSError):
                rows.flush()
        raise
    rows.flush()


def write_rows(format: FormatName | None, columns: Sequence[str], rows: Iterable[Row]) -> int:
    """Returns how many there were."""
    with results(format, columns) as output:
        for row in rows:
            output.write(row)
    return output.count


def write_record(
    format: FormatName | None, record: Row, view: Callable[[], Iterable["RenderableType"]]
) -> None:
    """A single result, which people see as `view` draws it and not as a table of one row."""
    if chosen(format) == "table":
        console().print(*view(), sep="\n")
    else:
        write_rows(format, list(record), [record])


def labelled(values: Mapping[str, object]) -> "RenderableType":
    """Names down the left, and their values beside them."""
    from rich.table import Table

    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in values.items():
        grid.add_row(name, printable(_as_text(value)))
    return grid
