"""Printing results as a table, JSON Lines or CSV.

Every format escapes users' text, so that it cannot control a terminal or run in a spreadsheet.
"""

import contextlib
import csv
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO
from uuid import UUID

from neardex.cli.options.common import OutputFormat
from neardex.cli.terminal import UNSAFE_CHARACTER, escape_controls, stdout_console, terminal

if TYPE_CHECKING:
    from rich.console import RenderableType

OutputRow = Mapping[str, Any]

_ROWS_PER_PAGE = 500
_NUMERIC_COLUMNS = ("similarity", "coverage", "copied", "cluster", "size")
_TRUNCATED_COLUMNS = ("metadata", "passage")
_TRUNCATED_LENGTH = 60


def resolve_format(format: OutputFormat | None) -> OutputFormat:
    """Return `format` if it was given, and otherwise the default for standard output."""
    return format or ("table" if sys.stdout.isatty() else "jsonl")


class RowWriter:
    """Collects rows and writes them a page at a time, so that a long result appears as it comes.

    Tables and CSV show only `columns`, whereas JSON Lines includes every key of a row.
    """

    def __init__(self, format: OutputFormat, columns: Sequence[str], file: BinaryIO) -> None:
        self.count = 0
        self._format, self._columns, self._file = format, columns, file
        self._page: list[OutputRow] = []
        self._widths = {name: len(name) for name in columns}
        self._has_header = False

    def write(self, row: OutputRow) -> None:
        """Add a row, which may not appear until the page is full."""
        self.count += 1
        self._page.append(row)
        if len(self._page) >= _ROWS_PER_PAGE:
            self.flush()

    def flush(self) -> None:
        """Write the rows that have been collected so far."""
        page, self._page = self._page, []
        with terminal.hide_progress():
            if self._format == "jsonl":
                self._file.write(_json_lines(page).encode())
            elif self._format == "csv":
                self._write_csv(page)
            elif page:
                self._write_table(page)
            self._file.flush()

    def _write_csv(self, page: list[OutputRow]) -> None:
        header = [] if self._has_header else [self._columns]
        rows = ([_csv_cell(row[name]) for name in self._columns] for row in page)
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows([*header, *rows])
        self._file.write(text.getvalue().encode())
        self._has_header = True

    def _write_table(self, page: list[OutputRow]) -> None:
        from rich.cells import cell_len
        from rich.table import Table

        table = Table(box=None, pad_edge=False, show_header=not self._has_header)
        cells = {name: [_table_cell(name, row[name]) for row in page] for name in self._columns}
        for name, column in cells.items():
            # A column never gets narrower, so that each page lines up with the one before.
            width = self._widths[name] = max(self._widths[name], *map(cell_len, column))
            if name in _NUMERIC_COLUMNS:
                table.add_column(name, justify="right", no_wrap=True, min_width=width)
            else:
                overflow: Any = "ellipsis" if name in _TRUNCATED_COLUMNS else "fold"
                table.add_column(name, overflow=overflow, no_wrap=width <= 12)
                # Unlike min_width, padding a cell still lets rich fit a narrow terminal.
                column[0] += " " * (width - cell_len(column[0]))
        for row in zip(*cells.values(), strict=True):
            table.add_row(*row)
        stdout_console().print(table)
        self._has_header = True


def _json_lines(rows: list[OutputRow]) -> str:
    import msgspec

    try:
        text = msgspec.json.Encoder().encode_lines(rows).decode()
    except UnicodeEncodeError:  # msgspec rejects a lone surrogate, but json can escape it.
        text = "".join(json.dumps(row, separators=(",", ":"), default=str) + "\n" for row in rows)
    if text.isascii() and "\x7f" not in text:  # The encoder escapes the other ASCII controls.
        return text
    return UNSAFE_CHARACTER.sub(
        lambda found: "\n" if found[0] == "\n" else f"\\u{ord(found[0]):04x}", text
    )


def _csv_cell(value: object) -> object:
    if value is None or type(value) in (int, float):
        return value
    text = escape_controls(_as_text(value), keep="\n\t")
    is_formula = text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text


def _table_cell(column: str, value: object) -> str:
    if column == "metadata" and isinstance(value, dict):
        value = " ".join(f"{key}={_as_text(item)}" for key, item in value.items())
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, bool) or value is None:
        return "yes" if value else ""
    text = _as_text(value)
    if column in _TRUNCATED_COLUMNS and len(text) > _TRUNCATED_LENGTH:
        text = f"{text[: _TRUNCATED_LENGTH - 1]}…"
    return escape_controls(text)


def _as_text(value: object) -> str:
    return str(value) if isinstance(value, str | UUID) else json.dumps(value, ensure_ascii=False)


@contextlib.contextmanager
def open_row_writer(
    format: OutputFormat | None, columns: Sequence[str], file: BinaryIO | None = None
) -> Iterator[RowWriter]:
    """Provide a writer of rows to `file`, or to standard output by default.

    If the block fails, the rows that it produced before the error are still written.
    """
    writer = RowWriter(resolve_format(format), columns, file or sys.stdout.buffer)
    try:
        yield writer
    except BaseException:
        if writer.count:
            with contextlib.suppress(OSError):
                writer.flush()
        raise
    writer.flush()


def print_rows(
    format: OutputFormat | None, columns: Sequence[str], rows: Iterable[OutputRow]
) -> int:
    """Print `rows` on standard output, and return how many there were."""
    with open_row_writer(format, columns) as writer:
        for row in rows:
            writer.write(row)
    return writer.count


def print_record(
    format: OutputFormat | None, record: OutputRow, render: Callable[[], Iterable["RenderableType"]]
) -> None:
    """Print the result of a command that has only one.

    A table with a single row is hard to read, so the table format prints what `render` returns.
    """
    if resolve_format(format) == "table":
        stdout_console().print(*render(), sep="\n")
    else:
        print_rows(format, list(record), [record])


def key_value_table(values: Mapping[str, object]) -> "RenderableType":
    """Lay out names on the left and their values on the right."""
    from rich.table import Column, Table

    grid = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, value in values.items():
        grid.add_row(name, escape_controls(_as_text(value)))
    return grid


def format_fields(names: Iterable[str]) -> str:
    """Join the quoted names of some fields, as in `"title" and "body"`."""
    return " and ".join(names)


def format_size(byte_count: float) -> str:
    """Write a number of bytes with a suitable unit, as in "1.2 MB"."""
    from rich.filesize import decimal

    return decimal(round(byte_count))
