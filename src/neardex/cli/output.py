"""Printing results as a table, JSON Lines or CSV.

Every format escapes users' text, so that it cannot control a terminal or run in a spreadsheet.
"""

import abc
import contextlib
import csv
import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO
from uuid import UUID

from neardex.cli.formatting import UNSAFE_CHARACTER, escape_controls
from neardex.cli.options.common import OutputFormat
from neardex.cli.terminal import stdout_console, terminal

if TYPE_CHECKING:
    from rich.console import RenderableType

OutputRow = Mapping[str, Any]

_NUMERIC_COLUMNS = ("similarity", "coverage", "copied", "cluster", "size")
_TRUNCATED_COLUMNS = ("metadata", "passage")
_TRUNCATED_LENGTH = 60
_FORMULA_PREFIXES = tuple("=+-@")


def resolve_format(format: OutputFormat | None) -> OutputFormat:
    """Return `format` if it was given, and otherwise the default for standard output."""
    return format or ("table" if sys.stdout.isatty() else "jsonl")


class RowWriter(abc.ABC):
    """Collects rows and writes them a page at a time.

    Tables and CSV show only `columns`, whereas JSON Lines includes every key of a row.
    """

    _rows_per_page = 1000

    def __init__(self, columns: Sequence[str], file: BinaryIO) -> None:
        self.count = 0
        self._columns, self._file = columns, file
        self._page: list[OutputRow] = []

    def write(self, row: OutputRow) -> None:
        """Add a row, which may not appear until the page is full."""
        self.count += 1
        self._page.append(row)
        if len(self._page) >= self._rows_per_page:
            self.flush()

    def flush(self) -> None:
        """Write the rows that have been collected so far."""
        page, self._page = self._page, []
        with terminal.hide_progress():
            self._write_page(page)
            self._file.flush()

    @abc.abstractmethod
    def _write_page(self, page: list[OutputRow]) -> None: ...


class _JsonRowWriter(RowWriter):
    def _write_page(self, page: list[OutputRow]) -> None:
        import msgspec

        try:
            text = msgspec.json.Encoder().encode_lines(page).decode()
        except UnicodeEncodeError:  # msgspec rejects a lone surrogate, but json can escape it.
            text = "".join(f"{_to_json(row)}\n" for row in page)
        # The encoder has already escaped every ASCII control character except DEL.
        if not text.isascii() or "\x7f" in text:
            text = UNSAFE_CHARACTER.sub(_json_escape, text)
        self._file.write(text.encode())


def _to_json(row: OutputRow) -> str:
    return json.dumps(row, separators=(",", ":"), default=str)


def _json_escape(found: re.Match[str]) -> str:
    return "\n" if found[0] == "\n" else f"\\u{ord(found[0]):04x}"


class _CsvRowWriter(RowWriter):
    _wrote_header = False

    def _write_page(self, page: list[OutputRow]) -> None:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if not self._wrote_header:
            self._wrote_header = True
            writer.writerow(self._columns)
        writer.writerows([_csv_cell(row[name]) for name in self._columns] for row in page)
        self._file.write(text.getvalue().encode())


def _csv_cell(value: object) -> object:
    if value is None or type(value) in (int, float):
        return value
    text = escape_controls(_as_text(value), keep="\n\t")
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text


class _TableRowWriter(RowWriter):
    """Prints each page as a table of its own, so that a long result starts to appear at once."""

    _rows_per_page = 200

    def __init__(self, columns: Sequence[str], file: BinaryIO) -> None:
        super().__init__(columns, file)
        self._widths: dict[str, int] = {}

    def _write_page(self, page: list[OutputRow]) -> None:
        from rich.cells import cell_len
        from rich.table import Table

        if not page:
            return
        is_first_page = not self._widths
        table = Table(box=None, pad_edge=False, show_header=is_first_page)
        cells = {name: [_table_cell(name, row[name]) for row in page] for name in self._columns}
        for name, column in cells.items():
            # A column never gets narrower, so that each page lines up with the one before.
            width = max(self._widths.get(name, len(name)), *map(cell_len, column))
            self._widths[name] = width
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


_WRITERS: dict[OutputFormat, type[RowWriter]] = {
    "table": _TableRowWriter,
    "jsonl": _JsonRowWriter,
    "csv": _CsvRowWriter,
}


@contextlib.contextmanager
def open_row_writer(
    format: OutputFormat | None, columns: Sequence[str], file: BinaryIO | None = None
) -> Iterator[RowWriter]:
    """Provide a writer of rows to `file`, or to standard output by default.

    If the block fails, the rows that it produced before the error are still written.
    """
    writer = _WRITERS[resolve_format(format)](columns, file or sys.stdout.buffer)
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
    format: OutputFormat | None,
    record: OutputRow,
    render: Callable[[], Iterable["RenderableType"]],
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
    from rich.table import Table

    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in values.items():
        grid.add_row(name, escape_controls(_as_text(value)))
    return grid
