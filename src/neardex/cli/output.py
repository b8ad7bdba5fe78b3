"""Printing results as a table, JSON Lines or CSV, and the short pieces of texts that they show.

Every format escapes users' text, so that it cannot control a terminal or run in a spreadsheet.
"""

import contextlib
import csv
import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, Self
from uuid import UUID

from neardex.cli.options import OutputFormat
from neardex.cli.terminal import UNSAFE_CHARACTER, escape_controls, stdout_console, terminal

if TYPE_CHECKING:
    from rich.console import RenderableType

    from neardex import Settings

OutputRow = Mapping[str, Any]

_ROWS_PER_PAGE = 500
_NUMERIC_COLUMNS = ("similarity", "coverage", "copied", "cluster", "size")
_TRUNCATED_COLUMNS = ("metadata", "passage")
_TRUNCATED_LENGTH = 60

_EXCERPT_LENGTH = 80
_DIFFERENCES_SHOWN, _CONTEXT_WORDS, _CONTEXT_LENGTH = 3, 3, 30
_WORDS_BEFORE = re.compile(rf"(\S+\s*){{1,{_CONTEXT_WORDS}}}+$")
_WORDS_AFTER = re.compile(rf"(\s*\S+){{1,{_CONTEXT_WORDS}}}")


def resolve_format(format: OutputFormat | None) -> OutputFormat:
    """Return `format` if it was given, and otherwise the default for standard output."""
    return format or ("table" if sys.stdout.isatty() else "jsonl")


class RowWriter:
    """Writes rows a page at a time, to `file` or standard output. Use it in a `with` block.

    Tables and CSV show only `columns`, whereas JSON Lines includes every key of a row. If the block
    fails, the rows that it produced before the error are still written.
    """

    def __init__(
        self, format: OutputFormat | None, columns: Sequence[str], file: BinaryIO | None = None
    ) -> None:
        self.format, self.count = resolve_format(format), 0
        self._columns, self._file = columns, file or sys.stdout.buffer
        self._page: list[OutputRow] = []
        self._widths = {name: len(name) for name in columns}
        self._has_header = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.flush()
        elif self.count:
            with contextlib.suppress(OSError):
                self.flush()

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
            if self.format == "jsonl":
                self._file.write(_json_lines(page).encode())
            elif self.format == "csv":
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


def print_rows(
    format: OutputFormat | None, columns: Sequence[str], rows: Iterable[OutputRow]
) -> int:
    """Print `rows` on standard output, and return how many there were."""
    with RowWriter(format, columns) as writer:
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


def excerpt(text: str | Sequence[str], ignored: Sequence[str] = ()) -> str:
    """Return the start of a text, on one line, after any `ignored` passage that it begins with."""
    if ignored and isinstance(text, str):
        skipped = max((len(passage) for passage in ignored if text.startswith(passage)), default=0)
        if skipped and (rest := excerpt(text[skipped:])):
            return f"...{rest}"
    head = text[: 4 * _EXCERPT_LENGTH]
    line = " ".join(_as_string(head).split())
    is_whole = len(line) <= _EXCERPT_LENGTH and len(head) == len(text)
    return line if is_whole else f"{line[:_EXCERPT_LENGTH]}..."


def differing_excerpts(a: str | Sequence[str], b: str | Sequence[str]) -> list[str]:
    """Show the first few places where two texts differ, or their starts if there are none."""
    from neardex.report.differences import differing_spans

    a, b = _as_string(a), _as_string(b)
    places = differing_spans(a, b)
    if not places:
        return [excerpt(a), excerpt(b)]
    # Differences that lie close together are shown as one.
    joined = [places[0]]
    for in_a, in_b in places[1:]:
        (start_a, end_a), (start_b, _) = joined[-1]
        if len(a[end_a : in_a[0]].split(None, 2 * _CONTEXT_WORDS)) <= 2 * _CONTEXT_WORDS:
            joined[-1] = (start_a, in_a[1]), (start_b, in_b[1])
        else:
            joined.append((in_a, in_b))
    shown = joined[:_DIFFERENCES_SHOWN]
    return [_in_context(text, [place[side] for place in shown]) for side, text in enumerate((a, b))]


def _in_context(text: str, spans: list[tuple[int, int]]) -> str:
    """Return each span with a few words on either side, and "..." for what is left out."""
    pieces, first, last = [], len(text), 0
    for start, end in spans:
        before = _WORDS_BEFORE.search(text, max(0, start - _CONTEXT_LENGTH), start)
        after = _WORDS_AFTER.match(text, end, end + _CONTEXT_LENGTH)
        start, end = before.start() if before else start, after.end() if after else end
        pieces.append(excerpt(text[start:end]))
        first, last = min(first, start), len(text) if pieces[-1].endswith("...") else end
    line = " ... ".join(pieces)
    return f"{'...' if text[:first].strip() else ''}{line}{'...' if text[last:].strip() else ''}"


def _as_string(text: str | Sequence[str]) -> str:
    return text if isinstance(text, str) else " ".join(text)


def ignored_passages(settings: "Settings") -> list[str]:
    """Return the ignored passages that are text, in the form that `excerpt` takes."""
    return [passage.strip() for passage in settings.ignore if isinstance(passage, str)]
