"""Recognizing formats that neardex does not read, and saying what to do with them.

Read as one text, a file of many records would seem to have no duplicates in it.
"""

import re
from typing import NamedTuple

READABLE = (
    "The formats that are read are JSON Lines, JSON, CSV, TSV, Parquet, xlsx, text, HTML, docx,"
    " PDF and eml."
)
_CONVERT = "Convert it to JSON Lines or CSV."


class UnsupportedFormat(NamedTuple):
    """A format that is refused.

    Attributes:
        name: What to call a file of this format in a message.
        suffixes: Its file name suffixes, separated by spaces.
        start: A regular expression for how such a file begins, if that is distinctive.
        advice: How to get its content into a format that is read.
        is_text: Whether it can be read as plain text, for a user who asks for that.
    """

    name: str
    suffixes: str
    start: bytes = b""
    advice: str = _CONVERT
    is_text: bool = False

    @property
    def reason(self) -> str:
        """The message, in words that can follow the file's name."""
        as_text = " To take it all as one text, pass --input-format text." if self.is_text else ""
        return f"is {self.name}, which is not read. {self.advice}{as_text} {READABLE}"


def _text(name: str, suffixes: str, start: bytes, advice: str = _CONVERT) -> UnsupportedFormat:
    return UnsupportedFormat(name, suffixes, start, advice, is_text=True)


BINARY_FORMATS = (
    UnsupportedFormat(
        "an Arrow file",
        ".arrow .arrows .feather .ipc",
        rb"ARROW1\0|FEA1\0|\xff{4}",
        "Save it as Parquet.",
    ),
    UnsupportedFormat(
        "a binary data file",
        ".avro .orc .pkl .pickle .npy .npz .h5 .hdf5 .msgpack .bson .cbor .tfrecord .dta .sav"
        " .sas7bdat .rds .rdata .dbf .mdb .accdb .duckdb",
        rb"Obj\x01|\x93NUMPY|\x89HDF|\x80[\x02-\x05]",
    ),
    UnsupportedFormat(
        "a word processor's file", ".doc .odt .rtf .pages", rb"\{\\rtf", "Save it as docx."
    ),
    UnsupportedFormat("a spreadsheet", ".xls .xlsb .ods .numbers", b"", "Save it as xlsx."),
    UnsupportedFormat(
        "a presentation or an e-book", ".ppt .pptx .odp .epub .mobi", b"", "Save it as PDF."
    ),
    UnsupportedFormat("an Outlook file", ".msg .pst .ost", b"", "Save each message as .eml."),
    UnsupportedFormat(
        "an old or password-protected Office file",
        "",
        rb"\xd0\xcf\x11\xe0",
        "Save it as docx or xlsx, with no password.",
    ),
    UnsupportedFormat(
        "an OpenDocument file, a presentation or an e-book",
        "",
        rb"(?s)PK\x03\x04(.{26}mimetype|.*ppt/)",
        "Save it as docx, xlsx or PDF.",
    ),
    UnsupportedFormat(
        "an archive",
        ".zip .tar .tgz .7z .rar",
        rb"(?s)PK\x03\x04|7z\xbc\xaf|Rar!\x1a|.{257}ustar(\0|  \0)",
        "Unpack it, and name the folder.",
    ),
    UnsupportedFormat(
        "a file with an unusual compression",
        ".lz4 .lzma .br .snappy",
        rb"\x04\x22\x4d\x18",
        "Unpack it first.",
    ),
)
RECORD_FORMATS = (
    _text(
        "a list of citations",
        ".ris .bib .bibtex .nbib .enw .ciw",
        rb"\s*(TY  - |PMID- \d|%0 [A-Z]|FN .*\nVR 1)"
        rb"|(\s|%.*\n)*@(\w+\s*\{[^\s,{}]+,\s*\w+\s*=|(?i:comment|string|preamble)\{)",
        "Export it as CSV from a reference manager.",
    ),
    _text(
        "a mailbox",
        ".mbox .mbx",
        rb"From \S+ +\w{3} \w{3} +\d+ \d\d:\d\d.*\n[\w-]+:",
        "Save each message as .eml, and name the folder.",
    ),
    _text("a list of contacts or events", ".vcf .ics", rb"BEGIN:V(CARD|CALENDAR)"),
    _text("a web archive", ".warc .wet", rb"WARC/\d\.\d+\r?\n"),
)
SOURCE_FORMATS = (
    _text("XML", ".xml .rss .atom", rb"\s*<(\?xml|rss|feed|mediawiki)\s"),
    _text("YAML", ".yaml .yml", rb"%YAML|(---\s+)?- \w+: .*\n  \w+:"),
    _text("SQL", ".sql", rb"(--\s+)+(MySQL|MariaDB|PostgreSQL database) dump|PRAGMA foreign_keys="),
    _text("a list of Python dictionaries", "", rb"\[?\{'\w+': "),
)
"""Formats that hold either many records or one document, as in a folder of source code."""


def find_unsupported(
    formats: tuple[UnsupportedFormat, ...], *, suffix: str = "", head: bytes = b""
) -> UnsupportedFormat | None:
    """Return the first of `formats` that has this suffix, or that begins as `head` does."""
    for format in formats:
        if suffix in format.suffixes.split() or (format.start and re.match(format.start, head)):
            return format
    return None
