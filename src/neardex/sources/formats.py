"""Choosing a file's reader: by `--input-format`, by its suffix, or by its first bytes."""

import io
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple, cast

from neardex.limits import MAX_TEXT_BYTES
from neardex.outputs import DATABASE_SUFFIXES
from neardex.results import UNREAD_PART, UnreadNote
from neardex.sources.compression import split_suffixes
from neardex.sources.delimited import read_delimited
from neardex.sources.dialect import looks_like_table, starts_with_header
from neardex.sources.files import SQLITE_MAGIC, STDIN, WHOLE_FILE, InputFile, file_id
from neardex.sources.json_array import read_json_values
from neardex.sources.json_lines import read_json_lines
from neardex.sources.lines import read_lines
from neardex.sources.options import ReadOptions
from neardex.sources.parquet import read_parquet
from neardex.sources.records import build_ids
from neardex.sources.stream import ByteStream
from neardex.sources.text import BINARY, TextStream, choose_encoding, decode_head
from neardex.sources.types import (
    FileLayout,
    FileReadError,
    ReaderItem,
    RecordChunk,
    RecordOrigin,
    Unread,
    UnreadPart,
)
from neardex.sources.unsupported import (
    BINARY_FORMATS,
    RECORD_FORMATS,
    SOURCE_FORMATS,
    find_unsupported,
)

WHOLE_FILES = FileLayout("whole files")
PIPED_TEXT = FileLayout("one text")
DATABASE = "is an SQLite database, such as an index, and those are never read as input."

_MODIFIED = "modified"
_SUFFIXES = {
    "jsonl": ".jsonl .ndjson .jsonlines .ldjson .jl",
    "json": ".json",
    "csv": ".csv .psv",
    "tsv": ".tsv .tab",
    "parquet": ".parquet .parq .pq",
    "xlsx": ".xlsx .xlsm",
    "text": ".txt .text .md .markdown .mdx .rst .adoc .org .tex .log",
    "html": ".html .htm .xhtml",
    "docx": ".docx",
    "pdf": ".pdf",
    "eml": ".eml",
}
_BY_SUFFIX = {suffix: format for format, names in _SUFFIXES.items() for suffix in names.split()}
_JSON_START = re.compile(
    rb'\s*(\{\s*("|\}|$)|\[\s*(\{|"|\[\s*("|\d+,\s*["\d])|\]\s*($|\n\s*[\[{])|$))'
)
_EMPTY_LIST = re.compile(rb"\s*\[ *\]")
_HTML_START = re.compile(
    rb"\s*(?><\?xml[^>]*>\s*|<!--.*?-->\s*)*<(!doctype\s+html|html|head|body)[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_MIME_START = re.compile(rb"([\w-]+:.*\n([ \t].*\n)*)*MIME-Version: *1", re.IGNORECASE)


class ReadContext(NamedTuple):
    """What the readers need to know of the reading that they serve."""

    options: ReadOptions
    base: str | None
    keeps_originals: bool
    skips_partial_files: bool


def format_named_by(path: str) -> str | None:
    """Return the format that a path's suffix stands for, or None if the suffix is unknown."""
    return _BY_SUFFIX.get(split_suffixes(path)[0])


def reason_to_skip(file: InputFile, options: ReadOptions, *, asked_for: bool) -> str | None:
    """Say why a file's name rules out reading it, or return None if it does not.

    A file that is `asked_for`, by its name or by a glob, may have an unknown suffix.
    """
    suffix = split_suffixes(file.path)[0]
    if suffix in DATABASE_SUFFIXES:
        return f"ends in {suffix}, as an SQLite database may, and such files are never read."
    if options.format or suffix in _BY_SUFFIX:
        return None
    refused = BINARY_FORMATS if options.lines else BINARY_FORMATS + RECORD_FORMATS
    if unsupported := find_unsupported(refused, suffix=suffix):
        return unsupported.reason
    if suffix and not asked_for:
        return (
            "unknown type. If it is a document, name it as a further source, or add the suffix of"
            " its format to its name, such as .docx or .txt."
        )
    return None


def read_file(stream: ByteStream, file: InputFile, context: ReadContext) -> Iterator[ReaderItem]:
    """Choose the reader for a file's format, and return the iterator of what it reads."""
    options = context.options
    if stream.head.startswith(SQLITE_MAGIC):
        raise FileReadError(DATABASE)
    format = options.format or _choose_format(stream.head, file, options)
    if format in ("parquet", "xlsx", "docx", "pdf") and not stream.head:
        raise FileReadError("the file is empty.")
    if format is None:
        return iter([Unread(file.name, "the file is empty.")] if file.path != STDIN else [])
    if format == "parquet":
        return read_parquet(stream, file.name, options, every_column=context.keeps_originals)
    if format == "xlsx":
        from neardex.sources.xlsx import read_xlsx  # zipfile is slow to import.

        return read_xlsx(stream, file.name, options)
    if format in ("html", "docx", "pdf", "eml"):
        return _read_document(stream, format, file, context)
    if format == "text" and not options.lines:
        return iter([_whole_file(_read_whole_text(stream, options), format, file, context)])
    text = TextStream(stream, options.encoding)
    if format in ("json", "jsonl"):
        spans_lines = _spans_lines(text.head, format) and not _awaits_answer(
            text.head, file, options
        )
        return (read_json_values if spans_lines else read_json_lines)(text, file.name, options)
    if options.lines:
        return read_lines(text, file.name)
    return read_delimited(text, file.name, options)


def _read_whole_text(stream: ByteStream, options: ReadOptions) -> str:
    if not options.prefers_utf8:
        return TextStream(stream, options.encoding).whole()
    with stream.seekable() as content:
        encoding = choose_encoding(content.read(MAX_TEXT_BYTES), options)
        content.seek(0)
        return TextStream(ByteStream(cast(io.BufferedIOBase, content)), encoding).whole()


def _read_document(
    stream: ByteStream, format: str, file: InputFile, context: ReadContext
) -> Iterator[ReaderItem]:
    from neardex.sources.extract import extract_text

    with stream.seekable() as content:
        text, note = extract_text(content, format, context.options)
    # The part that was not read may be what sets this file apart, so a writer must keep it.
    if note and context.skips_partial_files and file.path != STDIN:
        yield Unread(file.name, note)
        return
    yield _whole_file(text, format, file, context, note)
    if note:
        yield UnreadPart(file.name, note)


def _whole_file(
    text: str, format: str, file: InputFile, context: ReadContext, unread_part: str | None = None
) -> RecordChunk:
    metadata: dict[str, str] = {UNREAD_PART: UnreadNote(unread_part)} if unread_part else {}
    if file.path == STDIN or file.size is None:  # A pipe has no path that could be its id.
        ids = build_ids(None, file.name, [1], [text])
        original = text.encode(errors="replace")
        return RecordChunk(
            RecordOrigin(file.name, "", PIPED_TEXT),
            [1],
            ids,
            [text],
            [metadata or None],
            [original],
        )
    ids = [file_id(file.path, context.base)]
    origin = RecordOrigin(file.name, "", WHOLE_FILES)
    metadata[WHOLE_FILE] = format
    if context.options.extra_field == _MODIFIED:
        modified = datetime.fromtimestamp(os.path.getmtime(file.path), UTC)
        metadata[context.options.extra_key or _MODIFIED] = modified.isoformat()
    return RecordChunk(origin, [1], ids, [text], [metadata], [file.path])


def _choose_format(head: bytes, file: InputFile, options: ReadOptions) -> str | None:
    """Return a file's format, or None if it is empty and its suffix names no format.

    Raises:
        FileReadError: If the format is one that is not read, or if it could be either of two.
    """
    format = format_named_by(file.path) or _binary_format(head)
    if not head or format not in (None, "text", "csv", "tsv", "json", "jsonl"):
        return format
    if format and (actual := _binary_format(head)) and b"\0" in head:
        raise FileReadError(f"is {actual}, despite its name. Pass --input-format {actual}.")
    if unsupported := find_unsupported(BINARY_FORMATS, head=head):
        raise FileReadError(unsupported.reason)
    if format not in (None, "text"):
        return format
    head = decode_head(head, options.encoding)
    if format is None and b"\0" in head:
        raise FileReadError(BINARY)
    if options.lines:
        return "text"
    # Citations and mailboxes are often exported under a name that ends in .txt.
    if unsupported := find_unsupported(RECORD_FORMATS, head=head):
        raise FileReadError(unsupported.reason)
    return format or _text_format(head, file, options)


def _binary_format(head: bytes) -> str | None:
    if head.startswith(b"%PDF-"):
        return "pdf"
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if head.startswith(b"PK\x03\x04"):
        return "docx" if b"word/" in head else "xlsx" if b"xl/" in head else None
    return None


def _text_format(head: bytes, file: InputFile, options: ReadOptions) -> str:
    """Return the format of a text file whose suffix names none."""
    if _HTML_START.match(head):
        return "html"
    if not file.in_folder:
        suffix = split_suffixes(file.path)[0]
        if unsupported := find_unsupported(SOURCE_FORMATS, suffix=suffix, head=head):
            raise FileReadError(unsupported.reason)
        if _MIME_START.match(head):
            raise FileReadError(
                "looks like an e-mail message. Pass --input-format eml to read its subject and"
                " body, or --input-format text to read it as it is."
            )
    if _JSON_START.match(head):
        return "jsonl"
    table_options = options.delimiter, options.header, options.header_row, options.quotes
    names_columns = options.text_fields or any(option is not None for option in table_options)
    if (names_columns and not file.in_folder) or starts_with_header(head, options):
        return "csv"
    if not file.in_folder and looks_like_table(head):
        raise FileReadError(
            "looks like a table, with no usual name for a text column. Name the column with"
            " --text-field or, to take it all as one text, pass --input-format text."
        )
    return "text"


def _awaits_answer(head: bytes, file: InputFile, options: ReadOptions) -> bool:
    """Say whether the first line of JSON must count as one record, whatever it holds."""
    if not options.interactive or (file.size is not None and file.path != STDIN):
        return False
    return options.format == "jsonl" or (not options.format and bool(_EMPTY_LIST.match(head)))


def _spans_lines(head: bytes, format: str) -> bool:
    """Say whether JSON is an array or is indented. People use either suffix for either kind."""
    first, *others = head.lstrip().splitlines() or [b""]
    first = first.rstrip()
    if first.startswith(b"["):
        # In JSON Lines, a list on the first line is a bad record, not the whole file.
        return not (others and first.endswith(b"]") and others[0].startswith(b"{"))
    return first == b"{" or (format == "json" and bool(others) and first[-1:] in b"{[,")
