"""Writing original records, in each of the layouts that the readers know."""

import codecs
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import compress
from typing import Any

from neardex.sources.parquet import import_pyarrow
from neardex.sources.types import FileLayout

Sink = Callable[[Any, list[bool]], object]
"""Takes the originals of a batch, and for each whether to write it."""

_ROW_GROUP_BYTES = 2**25


def file_sink(layout: FileLayout, file: Any) -> AbstractContextManager[Sink]:
    sinks = {"Parquet": _parquet, "xlsx": _xlsx, "a JSON array": _json_array, "whole files": _paths}
    return sinks.get(layout.format, _lines)(layout, file)


def copying_sink(root: str, folder: str) -> Sink:
    """Copies whole files into `folder`, each to the path that it has from `root`."""

    def write(paths: list[str], kept: list[bool]) -> None:
        for path in compress(paths, kept):
            target = os.path.join(folder, os.path.relpath(path, root))
            os.makedirs(os.path.dirname(target), exist_ok=True)
            shutil.copy2(path, target)

    return write


@contextmanager
def _paths(layout: FileLayout, file: Any) -> Iterator[Sink]:
    yield lambda paths, kept: file.writelines(
        os.fsencode(path) + b"\n" for path in compress(paths, kept)
    )


def _encoded(layout: FileLayout, file: Any) -> Callable[[bytes], object]:
    """Begins the file, and gives the function that writes UTF-8 to it in the layout's encoding."""
    file.write(layout.bom)
    if layout.encoding == "utf-8":
        return file.write  # type: ignore[no-any-return]
    encode = codecs.getincrementalencoder(layout.encoding)().encode
    return lambda content: file.write(encode(content.decode()))


@contextmanager
def _lines(layout: FileLayout, file: Any) -> Iterator[Sink]:
    emit = _encoded(layout, file)
    line_end = b"\r\n" if layout.header.endswith(b"\r\n") else b"\n"
    unended = False

    def write(lines: list[bytes], kept: list[bool]) -> None:
        nonlocal unended
        if content := b"".join(compress(lines, kept)):
            # One file's last line may have no end, and the next file's records must not join it.
            emit(line_end + content if unended else content)
            unended = not content.endswith((b"\n", b"\r"))

    write([layout.header], [True])
    yield write


@contextmanager
def _json_array(layout: FileLayout, file: Any) -> Iterator[Sink]:
    emit = _encoded(layout, file)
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
def _parquet(layout: FileLayout, file: Any) -> Iterator[Sink]:
    group: list[Any] = []
    size = 0

    def end_group() -> None:
        nonlocal size
        if group:
            writer.write_table(import_pyarrow().Table.from_batches(group, layout.schema))
        group.clear()
        size = 0

    def write(rows: Any, kept: list[bool]) -> None:
        nonlocal size
        if any(kept):
            group.append(
                rows if all(kept) else rows.filter(import_pyarrow().array(list(map(bool, kept))))
            )
            size += group[-1].nbytes
        if size > _ROW_GROUP_BYTES:
            end_group()

    with closing(import_pyarrow(".parquet").ParquetWriter(file, layout.schema)) as writer:
        yield write
        end_group()


@contextmanager
def _xlsx(layout: FileLayout, file: Any) -> Iterator[Sink]:
    from neardex.sources.xlsx import SheetRow, import_openpyxl

    title, header = layout.header
    book = import_openpyxl().Workbook(write_only=True)
    sheet = book.create_sheet(title)
    new_cell = import_openpyxl(".cell").WriteOnlyCell

    def cell_of(value: Any, number_format: str | None) -> Any:
        cell = new_cell(sheet, value)
        if isinstance(value, str):
            cell.data_type = "s"  # Else a text that begins with "=" would become a formula.
        cell.number_format = number_format or "General"
        return cell

    def write(rows: list[SheetRow], kept: list[bool]) -> None:
        for row in compress(rows, kept):
            sheet.append([cell_of(*cell) for cell in row])

    try:
        write(header, [True] * len(header))
        yield write
    except BaseException:
        sheet.close()
        raise
    book.save(file)
