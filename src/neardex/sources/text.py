"""A stream as text: whole, or in blocks of lines.

Text travels as UTF-8 bytes, which the JSON parser takes and `dedup` writes without conversion.
Any other encoding is turned into UTF-8 here, and back again by the writer.
"""

import codecs
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from neardex.errors import LimitError
from neardex.limits import MAX_METADATA_BYTES, MAX_TEXT_BYTES
from neardex.sources.options import ReadOptions
from neardex.sources.stream import PAUSE, ByteStream, peek
from neardex.sources.types import FileLayout, FileReadError
from neardex.sources.unsupported import READABLE

MAX_RECORD_BYTES = MAX_TEXT_BYTES + 2 * MAX_METADATA_BYTES
ENCODING_ADVICE = (
    "Name the file's encoding with --encoding"
    " (often cp1252 from Windows or mac-roman from a Mac; latin-1 accepts any byte)."
)
BINARY = (
    "is binary, not text. If it is UTF-16 with no byte order mark, pass --encoding utf-16-le."
    f" {READABLE}"
)

_BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # Before UTF-16's mark, with which it begins.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class TextStream:
    """A stream's chunks in UTF-8, without a byte order mark. `head` holds the first bytes."""

    def __init__(self, stream: ByteStream, encoding: str) -> None:
        self._bom, self._encoding = find_encoding(stream.head, encoding)
        chunks = iter(stream)
        if self._bom:
            chunks = chain([next(chunks)[len(self._bom) :]], chunks)
        if self._encoding != "utf-8":
            chunks = _transcode(chunks, self._encoding)
        self.head, self._chunks = peek(chunks)
        # UTF-16 without its mark is often valid UTF-8, with a NUL beside every letter.
        if 4 * self.head.count(0) > len(self.head):
            raise FileReadError(BINARY)

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    def layout(self, format: str, **details: Any) -> FileLayout:
        return FileLayout(format, encoding=self._encoding, bom=self._bom, **details)

    def whole(self) -> str:
        content = bytearray()
        for chunk in self:
            content += chunk
            if len(content) > MAX_TEXT_BYTES:
                advice = " If each line is a document, pass --lines."
                raise too_long_error("the text", MAX_TEXT_BYTES, advice=advice)
        try:
            return content.decode()
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise FileReadError(describe_decode_error(error), line) from None

    def blocks(self, limit: int = MAX_RECORD_BYTES) -> Iterator[tuple[int, list[bytes]]]:
        """Yield the number of a line, and a list of whole lines that starts with it.

        The lines keep their line endings. An empty list means that a pipe has paused.
        """
        number = 1
        unended: list[bytes] = []
        size = 0
        for chunk in self:
            if chunk == PAUSE:
                yield number, []
                continue
            # A carriage return at the very end may be half of a CRLF.
            end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
            if end:
                lines = split_lines(b"".join([*unended, memoryview(chunk)[:end]]))
                unended, size = [], 0
                yield number, lines
                number += len(lines)
            unended.append(chunk[end:])
            size += len(chunk) - end
            if size > limit:
                raise too_long_error("the line", limit, number)
        if size:
            yield number, split_lines(b"".join(unended))


def decode_head(head: bytes, encoding: str) -> bytes:
    """Return a stream's first bytes as UTF-8, well enough to tell its format by."""
    bom, encoding = find_encoding(head, encoding)
    return head[len(bom) :].decode(encoding, "replace").encode(errors="replace")


def split_lines(block: bytes) -> list[bytes]:
    # readlines is several times faster, but knows only the line feed.
    return block.splitlines(keepends=True) if b"\r" in block else io.BytesIO(block).readlines()


def too_long_error(what: str, limit: int, line: int = 0, advice: str = "") -> FileReadError:
    reason = f"{what} is longer than the limit of {limit // 2**20} MiB.{advice}"
    return FileReadError(reason, line, LimitError)


def describe_decode_error(error: UnicodeError, encoding: str = "UTF-8") -> str:
    byte = ""
    if isinstance(error, UnicodeDecodeError):
        byte = f" (byte 0x{error.object[error.start]:02X})"
    elif isinstance(error, UnicodeEncodeError):  # The byte was kept by "surrogateescape".
        byte = f" (byte 0x{ord(error.object[error.start]) & 0xFF:02X})"
    return f"not valid {encoding}{byte}. {ENCODING_ADVICE}"


def find_encoding(head: bytes, default: str) -> tuple[bytes, str]:
    """Return the byte order mark that `head` starts with, if any, and the encoding to use."""
    bom = next((bom for bom in _BOMS if head.startswith(bom)), b"")
    return bom, _BOMS.get(bom, default)


def choose_encoding(document: bytes, options: ReadOptions) -> str:
    """Return the encoding of a file that is one document, unless it has a byte order mark."""
    # Text in an older encoding is practically never valid UTF-8, unless it is all ASCII.
    if options.prefers_utf8 and not document.isascii():
        with suppress(UnicodeDecodeError):
            document.decode()
            return "utf-8"
    return options.encoding


def _transcode(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chunks:
            if (text := decoder.decode(chunk)) or chunk == PAUSE:
                yield text.encode()
        if text := decoder.decode(b"", final=True):
            yield text.encode()
    except UnicodeError as error:
        raise FileReadError(describe_decode_error(error, encoding)) from None
