"""Writes documents in each format that neardex reads."""

import bz2
import csv
import gzip
import html
import itertools
import lzma
import os
import sys
import textwrap
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

import msgspec

Records = Iterable[tuple[Any, ...]]
"""Each is an id and a text. Only JSON keeps a third item, a mapping of further fields."""

_ROW_GROUP = 100_000


def _objects(records: Records) -> Iterable[dict[str, Any]]:
    return ({"id": id, "text": text, **(more[0] if more else {})} for id, text, *more in records)


def _json_lines(path: Path, records: Records, opener: Callable[..., IO[bytes]] = open) -> None:
    with opener(path, "wb") as file:
        file.writelines(msgspec.json.encode(each) + b"\n" for each in _objects(records))


def _open_zstd(path: Path, mode: str) -> IO[bytes]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.open(path, mode)


def _delimited(path: Path, records: Records, delimiter: str) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(itertools.chain([("id", "text")], records))


def _parquet(path: Path, records: Records) -> None:
    import pyarrow
    import pyarrow.parquet

    schema = pyarrow.schema({"id": pyarrow.string(), "text": pyarrow.string()})
    objects = iter(_objects(records))
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        while group := list(itertools.islice(objects, _ROW_GROUP)):
            writer.write_table(pyarrow.Table.from_pylist(group, schema))


def _xlsx(path: Path, records: Records) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in itertools.chain([("id", "text")], records):
        sheet.append(row)
    book.save(path)


def _docx(path: Path, text: str) -> None:
    import docx

    document = docx.Document()
    document.add_paragraph(text)
    document.save(str(path))


def _pdf(path: Path, text: str) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    page = Figure()
    page.text(0, 0, textwrap.fill(text, 120), size=6, weight="medium")
    with matplotlib.rc_context({"pdf.use14corefonts": True}):  # Embedding a font is slow.
        page.savefig(path)


_TABLES: dict[str, Callable[[Path, Records], object]] = {
    "jsonl": _json_lines,
    "jsonl.gz": partial(_json_lines, opener=partial(gzip.open, compresslevel=1)),
    "jsonl.bz2": partial(_json_lines, opener=bz2.open),
    "jsonl.xz": partial(_json_lines, opener=partial(lzma.open, preset=0)),
    "jsonl.zst": partial(_json_lines, opener=_open_zstd),
    "json": lambda path, records: path.write_bytes(msgspec.json.encode(list(_objects(records)))),
    "csv": partial(_delimited, delimiter=","),
    "tsv": partial(_delimited, delimiter="\t"),
    "parquet": _parquet,
    "xlsx": _xlsx,
    "lines.txt": lambda path, records: path.write_text("\n".join(each[1] for each in records)),
}
_WHOLE_FILES: dict[str, Callable[[Path, str], object]] = {
    "txt": Path.write_text,
    "html": lambda path, text: path.write_text(f"<html><body><p>{html.escape(text)}</body></html>"),
    "docx": _docx,
    "pdf": _pdf,
}
TABLE_FORMATS = tuple(_TABLES)
WHOLE_FILE_FORMATS = tuple(_WHOLE_FILES)


def write(folder: Path, name: str, format: str, records: Records) -> Path:
    """One file of records or, for a format that holds one document a file, a folder of them."""
    if format in _TABLES:
        path = folder / f"{name}.{format}"
        _TABLES[format](path, records)
    else:
        path = folder / f"{name}-{format}"
        path.mkdir()
        for id, text in records:
            _WHOLE_FILES[format](path / f"{id}.{format}", text)
    os.sync()  # Or the disk would still be busy with it during the first timing.
    return path
