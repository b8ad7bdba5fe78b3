"""Choosing a file's reader: by `--input-format`, by its suffix, or by its first bytes."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from neardex.errors import SourceError
from neardex.outputs import DATABASE_SUFFIXES
from neardex.results import UNREAD_PART
from neardex.sources import documents, records
from neardex.sources.fields import Field, FieldSelection, text_rank, usual_ids
from neardex.sources.files import SQLITE_MAGIC, STDIN, WHOLE_FILE, InputFile, file_id
from neardex.sources.json_files import read_json, read_lines
from neardex.sources.options import ReadOptions
from neardex.sources.parquet import read_parquet
from neardex.sources.records import FileLayout, Origin, ReaderItem, RecordChunk, Unread
from neardex.sources.streams import ByteStream, TextStream, decode, find_encoding, split_suffixes
from neardex.sources.tables import find_dialect, read_csv

DATABASE = "is an SQLite database, such as an index, and those are never read as input."
DOCUMENT_FORMATS = ("text", "html", "docx", "pdf", "eml")
"""The formats in which a file is one document."""

_MARKDOWN = (".md", ".markdown", ".mdx")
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
_BINARY_START = re.compile(
    rb"(?s)(?P<pdf>%PDF-)|(?P<parquet>PAR1\x15)|PK\x03\x04(?:(?P<docx>.*word/)|(?P<xlsx>.*xl/))"
)
_JSON_START = re.compile(
    rb'\s*(\{\s*("|\}|$)|\[\s*(\{|"|\[\s*("|\d+,\s*["\d])|\]\s*($|\n\s*[\[{])|$))'
)
_HTML_START = re.compile(
    rb"(?is)\s*(?><\?xml[^>]*>\s*|<!--.*?-->\s*)*<(!doctype\s+html|html|head|body)[\s>]"
)
_MIME_START = re.compile(rb"(?i)([\w-]+:.*\n([ \t].*\n)*)*MIME-Version: *1")

# Read as one text, a file of many records would seem to have no duplicates. So these formats are
# refused. Each has its advice, its suffixes, and a pattern for how its files begin.
_CONVERT = "Convert it to JSON Lines or CSV."
_BINARY_FORMATS = [
    ("Save it as Parquet.", ".arrow .arrows .feather .ipc", rb"ARROW1\0|FEA1\0|\xff{4}"),
    (_CONVERT, ".avro .orc .pkl .pickle .npy .npz .h5 .hdf5", rb"Obj\x01|\x93NUMPY|\x89HDF"),
    (_CONVERT, ".msgpack .bson .cbor .tfrecord .dta .sav .sas7bdat", rb"\x80[\x02-\x05]"),
    (_CONVERT, ".rds .rdata .dbf .mdb .accdb .duckdb", b""),
    ("Save it as docx.", ".doc .odt .rtf .pages", rb"\{\\rtf"),
    ("Save it as xlsx.", ".xls .xlsb .ods .numbers", b""),
    ("Save it as PDF.", ".ppt .pptx .odp .epub .mobi", b""),
    ("Save each message as .eml.", ".msg .pst .ost", b""),
    ("Save it as docx or xlsx, with no password.", "", rb"\xd0\xcf\x11\xe0"),
    ("Save it as docx, xlsx or PDF.", "", rb"(?s)PK\x03\x04(.{26}mimetype|.*ppt/)"),
    ("Unpack it, and name the folder.", ".zip .7z .rar", rb"PK\x03\x04|7z\xbc\xaf|Rar!\x1a"),
    ("Unpack it, and name the folder.", ".tar .tgz", rb"(?s).{257}ustar(\0|  \0)"),
    ("Unpack it first.", ".lz4 .lzma .br .snappy", rb"\x04\x22\x4d\x18"),
]
_EXPORT = "Export it as CSV from a reference manager."
_BIBTEX = rb"(\s|%.*\n)*@(\w+\s*\{[^\s,{}]+,\s*\w+\s*=|(?i:comment|string|preamble)\{)"
_MAILBOX = rb"From \S+ +\w{3} \w{3} +\d+ \d\d:\d\d.*\n[\w-]+:"
_RECORD_FORMATS = [
    (_EXPORT, ".ris .nbib .enw .ciw", rb"\s*(TY  - |PMID- \d|%0 [A-Z]|FN .*\nVR 1)"),
    (_EXPORT, ".bib .bibtex", _BIBTEX),
    ("Save each message as .eml, and name the folder.", ".mbox .mbx", _MAILBOX),
    (_CONVERT, ".vcf .ics .warc .wet", rb"BEGIN:V(CARD|CALENDAR)|WARC/\d\.\d+\r?\n"),
]
# These hold either many records or one document, as in a folder of source code.
_SOURCE_FORMATS = [
    (_CONVERT, ".xml .rss .atom", rb"\s*<(\?xml|rss|feed|mediawiki)\s"),
    (_CONVERT, ".yaml .yml", rb"%YAML|(---\s+)?- \w+: .*\n  \w+:|\[?\{'\w+': "),
    (_CONVERT, ".sql", rb"(--\s+)+(MySQL|MariaDB|PostgreSQL database) dump|PRAGMA foreign_keys="),
]
_AS_TEXT = " To take it all as one text, pass --input-format text."


def format_named_by(path: str) -> str | None:
    """Return the format that a path's suffix stands for, or None if the suffix is unknown."""
    return _BY_SUFFIX.get(split_suffixes(path)[0])


def check_name(file: InputFile, options: ReadOptions) -> None:
    """Raise `SourceError` if a file's name rules out reading it."""
    suffix = split_suffixes(file.path)[0]
    if suffix in DATABASE_SUFFIXES:
        raise SourceError(f"ends in {suffix}, as an SQLite database may, and is never read.")
    if options.format or suffix in _BY_SUFFIX:
        return
    _refuse(_BINARY_FORMATS, suffix)
    _refuse([] if options.lines else _RECORD_FORMATS, suffix)
    if suffix and file.in_folder and not options.globs:
        raise SourceError(
            "unknown type. If it is a document, name it as a further source, or add the suffix of"
            " its format to its name, such as .docx or .txt."
        )


def _refuse(formats: list[tuple[str, str, bytes]], suffix: str = "", head: bytes = b"") -> None:
    for advice, suffixes, start in formats:
        if suffix in suffixes.split() or (start and re.match(start, head)):
            advice += "" if formats is _BINARY_FORMATS else _AS_TEXT
            raise SourceError(
                f"is in a format that is not read. {advice} The formats that are read are JSON"
                " Lines, JSON, CSV, TSV, Parquet, xlsx, text, HTML, docx, PDF and eml."
            )


def choose_format(head: bytes, file: InputFile, options: ReadOptions) -> str | None:
    """Return a file's format, or None if it is empty and its suffix names no format.

    Raises:
        SourceError: If the format is one that is not read, or if it could be either of two.
    """
    if head.startswith(SQLITE_MAGIC):
        raise SourceError(DATABASE)
    actual = match.lastgroup if (match := _BINARY_START.match(head)) else None
    format, suffix = format_named_by(file.path) or actual, split_suffixes(file.path)[0]
    if options.format or not head or format not in (None, "text", "csv", "tsv", "json", "jsonl"):
        return options.format or format
    if format and actual and b"\0" in head:
        raise SourceError(f"is {actual}, despite its name. Pass --input-format {actual}.")
    _refuse(_BINARY_FORMATS, head=head)
    if format not in (None, "text"):
        return format
    bom, encoding = find_encoding(head, options)
    head = head.removeprefix(bom).decode(encoding, "replace").encode(errors="replace")
    if format is None and b"\0" in head:
        raise SourceError("is binary, not text.")
    if options.lines:
        return "text"
    # Citations, mailboxes and tables are often exported under a name that ends in .txt.
    _refuse(_RECORD_FORMATS, head=head)
    if format:
        return "csv" if suffix == ".txt" and _is_table(head, file, options) else format
    if _HTML_START.match(head):
        return "html"
    if not file.in_folder:
        _refuse(_SOURCE_FORMATS, suffix, head)
        if _MIME_START.match(head):
            raise SourceError(f"looks like an e-mail. Pass --input-format eml.{_AS_TEXT}")
    if _JSON_START.match(head):
        return "jsonl"
    return "csv" if _is_table(head, file, options) else "text"


def _is_table(head: bytes, file: InputFile, options: ReadOptions) -> bool:
    """Say whether a text file is a table. One named `.txt` is only if an option says so."""
    given = options.delimiter, options.header, options.header_row, options.quotes
    is_described = any(option is not None for option in given)
    is_expected, is_txt = is_described or options.text_fields, format_named_by(file.path)
    if is_txt and not is_expected:
        return False
    if is_expected and not (is_txt or file.in_folder):
        return True
    dialect = find_dialect(head.splitlines(keepends=True), options)
    names, is_split = dialect.header, len(dialect.header) > 1
    # Prose can begin with a line such as "text, images", but its commas have spaces after them.
    is_regular = dialect.is_even and not dialect.spaced and sum(map(bool, names)) > 1
    is_named = text_rank(names, options) is not None or (is_split and usual_ids(names))
    if is_expected:
        return bool(is_named or is_regular or (is_described and is_split))
    if is_named and is_split and all(len(name.split()) <= 2 for name in names):
        return True
    if is_regular and not file.in_folder:
        raise SourceError(f"looks like a table. Name its text with --text-field.{_AS_TEXT}")
    return False


def read_file(
    stream: ByteStream, file: InputFile, options: ReadOptions, keeps_originals: bool
) -> Iterator[ReaderItem]:
    """Choose the reader for a file's format, and yield what it reads."""
    format = choose_format(stream.head, file, options)
    if format in ("parquet", "xlsx", "docx", "pdf") and not stream.head:
        raise SourceError("the file is empty.")
    if format is None:
        yield from [] if file.path == STDIN else [Unread(file.name, "the file is empty.")]
    elif format == "parquet":
        yield from read_parquet(stream, file.name, options, every_column=keeps_originals)
    elif format == "xlsx":
        from neardex.sources.office import read_xlsx  # zipfile is slow to import.

        with stream.seekable() as content:
            yield from read_xlsx(content, file.name, options)
    elif format in ("json", "jsonl"):
        text = TextStream(stream, options)
        spans_lines = _spans_lines(text.head, format, file, options)
        yield from read_json(text, file.name, options, spans_lines=spans_lines)
    elif options.lines and format in ("text", "csv", "tsv"):
        yield from read_lines(TextStream(stream, options), file.name)
    elif format in ("csv", "tsv"):
        yield from read_csv(TextStream(stream, options), file.name, options)
    else:
        yield from _whole_file(_extract(stream, format, file, options), format, file, options)


def _spans_lines(head: bytes, format: str, file: InputFile, options: ReadOptions) -> bool:
    """Say whether JSON is an array or is indented. People use either suffix for either kind."""
    first, *others = head.lstrip().splitlines() or [b""]
    first = first.rstrip()
    is_one_record = options.format == "jsonl" or (not options.format and first in (b"[]", b"[ ]"))
    if options.interactive and file.is_pipe and is_one_record:
        return False
    if first.startswith(b"["):
        # In JSON Lines, a list on the first line is a bad record, not the whole file.
        return not (others and first.endswith(b"]") and others[0].startswith(b"{"))
    return first == b"{" or (format == "json" and bool(others) and first[-1:] in b"{[,")


def _extract(
    stream: ByteStream, format: str, file: InputFile, options: ReadOptions
) -> documents.Extract:
    if format in ("pdf", "docx"):
        from neardex.sources.office import read_word  # zipfile is slow to import.

        with stream.seekable() as content:
            return (documents.read_pdf if format == "pdf" else read_word)(content)
    if format == "eml":
        return documents.read_mail(stream.whole(), options)
    if format == "html":
        html = documents.decode_html(stream.whole(), options)
        return documents.read_html(html, options.html_selector)
    text = decode(stream.whole(" If each line is a document, pass --lines."), options)
    is_markdown = split_suffixes(file.path)[0] in _MARKDOWN and not options.format
    return documents.read_markdown(text) if is_markdown else documents.Extract(text)


def _whole_file(
    extract: documents.Extract, format: str, file: InputFile, options: ReadOptions
) -> Iterator[ReaderItem]:
    """Yield the file as one record, whose fields are its id, its texts and its metadata."""
    row = {"shown": extract.text, "hidden": extract.hidden, "id": ""}
    fields = FieldSelection((Field("shown"), Field("hidden")), Field("id"), metadata=None)
    if extract.unread:
        row[UNREAD_PART] = extract.unread
    layout, original = FileLayout("one text"), extract.text.encode(errors="replace")
    if not file.is_pipe:
        layout, original = records.WHOLE_FILES, b""
        row |= {"id": file_id(file.path, options.base), WHOLE_FILE: format}
        if options.extra_field == "modified":
            modified = datetime.fromtimestamp(file.modified / 1e9, UTC)
            row[options.extra_key or "modified"] = modified.isoformat()
    chunk = RecordChunk(Origin(file.name, "", layout, fields), [1], [row], [original])
    chunk.partly_read = bool(extract.unread)
    yield chunk
    if extract.unread:
        yield records.UnreadPart(file.name, extract.unread)
