"""The functions that write original records to an output, one for each kind of file."""

import codecs
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import compress, groupby
from typing import Any

from neardex.sources.extras import import_extra, import_pyarrow
from neardex.sources.stream import can_seek
from neardex.sources.types import FileLayout

Sink = Callable[[Any, list[bool]], object]
"""A function that takes original records and a flag for each, and writes those flagged True."""

_ROW_GROUP_BYTES = 2**25
# A workbook spells a control character as _x000D_, and so must escape an underscore in such a text.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f]|_(?=x00[0-9A-Fa-f]{2}_)")


def file_sink(layout: FileLayout, file: Any) -> AbstractContextManager[Sink]:
    """Return a context manager that gives a sink for writing records of `layout` to `file`.

    Entering it writes any header. Leaving it writes whatever the format needs at the end.
    """
    sinks = {
        "Parquet": _parquet_sink,
        "xlsx": _xlsx_sink,
        "a JSON array": _json_array_sink,
        "whole files": _path_list_sink,
    }
    return sinks.get(layout.format, _line_sink)(layout, file)


@contextmanager
def _path_list_sink(layout: FileLayout, file: Any) -> Iterator[Sink]:
    """Write the path of each kept file on a line of its own."""
    yield lambda paths, kept: file.writelines(
        os.fsencode(path) + b"\n" for path in compress(paths, kept)
    )


def _start_text_output(layout: FileLayout, file: Any) -> Callable[[bytes], object]:
    """Write any byte order mark, and return a function that writes UTF-8 in the file's encoding."""
    file.write(layout.bom)
    if layout.encoding == "utf-8":
        return file.write  # type: ignore[no-any-return]
    encode = codecs.getincrementalencoder(layout.encoding)().encode
    return lambda content: file.write(encode(content.decode()))


@contextmanager
def _line_sink(layout: FileLayout, file: Any) -> Iterator[Sink]:
    """Write the header and then the kept lines, for CSV, JSON Lines and plain text."""
    emit = _start_text_output(layout, file)
    line_end = b"\r\n" if layout.header.endswith(b"\r\n") else b"\n"
    needs_line_end = False

    def write(lines: list[bytes], kept: list[bool]) -> None:
        nonlocal needs_line_end
        if content := b"".join(compress(lines, kept)):
            # If the previous file did not end with a line break, add one before these records.
            emit(line_end + content if needs_line_end else content)
            needs_line_end = not content.endswith((b"\n", b"\r"))

    write([layout.header], [True])
    yield write


@contextmanager
def _json_array_sink(layout: FileLayout, file: Any) -> Iterator[Sink]:
    """Write the kept items as one JSON array, with the indentation that they had."""
    emit = _start_text_output(layout, file)
    emit(b"[")
    separator, end = b"", b"]\n"

    def write(records: list[bytes], kept: list[bool]) -> None:
        nonlocal separator, end
        if content := b",".join(compress(records, kept)):
            emit(separator + content)
            separator = b","
            if content.startswith((b"\n", b"\r\n")):
                end = b"\n]\n" if content.startswith(b"\n") else b"\r\n]\r\n"

    yield write
    emit(end)


@contextmanager
def _parquet_sink(layout: FileLayout, file: Any) -> Iterator[Sink]:
    """Write the kept rows, collecting them into row groups of about `_ROW_GROUP_BYTES`."""
    group: list[Any] = []
    size = 0

    def end_group() -> None:
        nonlocal size
        if group:
            writer.write_table(import_pyarrow().concat_tables(group))
        group.clear()
        size = 0

    def write(rows: Any, kept: list[bool]) -> None:
        nonlocal size
        # pyarrow cannot filter columns of every type, such as string_view, but it can slice them.
        start, runs = 0, []
        for is_kept, run in groupby(kept, bool):
            count = len(list(run))
            if is_kept:
                runs.append(rows.slice(start, count))
            start += count
        if runs:
            group.append(import_pyarrow().Table.from_batches(runs, layout.schema).combine_chunks())
            size += group[-1].get_total_buffer_size()
        if size > _ROW_GROUP_BYTES:
            end_group()

    parquet = import_pyarrow(".parquet")
    with closing(parquet.ParquetWriter(file, layout.schema, compression=layout.codec)) as writer:
        yield write
        end_group()


@contextmanager
def _xlsx_sink(layout: FileLayout, file: Any) -> Iterator[Sink]:
    """Write the header and the kept rows to a workbook with one sheet."""
    openpyxl = import_extra("openpyxl", "Writing an xlsx file", "xlsx")
    title, header = layout.header
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(title)
    new_cell = openpyxl.cell.WriteOnlyCell

    def cell_of(value: Any, number_format: str | None) -> Any:
        if isinstance(value, str):
            value = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
        cell = new_cell(sheet, value)
        if isinstance(value, str):
            cell.data_type = "s"  # Otherwise a text that begins with "=" becomes a formula.
        cell.number_format = number_format or "General"
        return cell

    def write(rows: list[dict[int, tuple[Any, str | None]]], kept: list[bool]) -> None:
        for row in compress(rows, kept):
            columns = range(max(row, default=-1) + 1)
            sheet.append([cell_of(*row[at]) if at in row else None for at in columns])

    try:
        write(header, [True] * len(header))
        yield write
    except BaseException:
        sheet.close()
        raise
    if can_seek(file):
        book.save(file)
        return
    # The ZIP writer goes back to fill in sizes whenever a seek seems to work.
    with tempfile.TemporaryFile() as copy:
        book.save(copy)
        copy.seek(0)
        shutil.copyfileobj(copy, file)
