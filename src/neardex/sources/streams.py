"""Reading a file or a pipe as decompressed bytes or as text, and noticing when a pipe pauses.

Text travels as UTF-8 bytes, which the JSON parser takes and `dedup` writes without conversion.
Any other encoding is turned into UTF-8 here, and back again by the writer.
"""

import codecs
import importlib
import io
import os
import re
import select
import stat
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any

from neardex.errors import LimitError, SourceError
from neardex.limits import MAX_METADATA_BYTES, MAX_TEXT_BYTES
from neardex.outputs import open_output, temporary_file
from neardex.sources.errors import import_extra, too_long_error, translate_errors
from neardex.sources.options import ReadOptions

CHUNK_BYTES = 2**19  # Small enough to stay in the processor's cache from one pass to the next.
HEAD_BYTES = 2**16
MAX_RECORD_BYTES = MAX_TEXT_BYTES + 2 * MAX_METADATA_BYTES
ENCODING_ADVICE = (
    "Save the file as UTF-8 or, if all the sources have its encoding, name that with --encoding"
    " (often cp1252 from Windows or mac-roman from a Mac)."
)
PAUSE = b""
"""An empty chunk, which means that a pipe is still open but has no more data ready."""

# A pause is reported when a pipe is silent for _SILENCE_SECONDS, or when shorter waits add up to
# _TOTAL_WAIT_SECONDS. The second rule makes sure that a steady trickle is committed too.
_SILENCE_SECONDS, _TOTAL_WAIT_SECONDS = 0.02, 0.5
_MAX_UNPACKED_BYTES = 2**30
_COMPRESSED = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P))|(?P<lzma>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
_SUFFIXES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd", ".zstd": "zstd"}
# The mark of UTF-32 comes first, because it begins with that of UTF-16.
_UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_BOMS = {"\ufeff".encode(encoding): encoding for encoding in _UNICODE}


class ByteStream:
    """The decompressed content of one input, whose `chunks` can be iterated once.

    Attributes:
        head: The first bytes, for telling the format. `chunks` yields them too.
        consumed: How many bytes have been read from the input, counted before decompression.
    """

    def __init__(self, file: Any) -> None:
        self.consumed, self._file, self._is_pipe = 0, file, not _can_seek(file)
        self._in_place = not self._is_pipe and file.tell() == 0
        self.head, self.chunks = _peek(self._read())
        if compression := _detect_compression(self.head):
            self._in_place = False
            self.head, self.chunks = _peek(_decompress(compression, self.chunks))

    @contextmanager
    def seekable(self) -> Iterator[Any]:
        """Give the content as a seekable file. A pipe or a compressed file is first copied."""
        with ExitStack() as stack:
            file = self._file if self._in_place else stack.enter_context(temporary_file())
            for chunk in () if self._in_place else self.chunks:
                file.write(chunk)
                if file.tell() > max(_MAX_UNPACKED_BYTES, 100 * self.consumed):
                    raise LimitError("unpacks to over 1 GiB. Unpack it first.")
            file.seek(0)
            yield file

    def whole(self, advice: str = "") -> bytes:
        """Return all the content, unless it is too long to be one text."""
        content = bytearray()
        for chunk in self.chunks:
            content += chunk
            if len(content) > MAX_TEXT_BYTES:
                raise too_long_error("the file", MAX_TEXT_BYTES, advice)
        return bytes(content)

    def _read(self) -> Iterator[bytes]:
        if self._is_pipe and sys.platform == "linux":
            import fcntl

            # A larger buffer lets the pipe's writer go on while a chunk is being indexed. This is
            # F_SETPIPE_SZ, which some builds of Python leave out of `fcntl`.
            with suppress(OSError, ValueError):
                fcntl.fcntl(self._file, 1031, 2**20)
        waited, may_await_answer = 0.0, False
        while True:
            follows_pause = False
            if self._is_pipe:
                start = time.monotonic()
                ready = _is_ready(self._file, 0 if may_await_answer else _SILENCE_SECONDS)
                waited += time.monotonic() - start
                if not ready or waited > _TOTAL_WAIT_SECONDS:
                    waited, follows_pause = 0.0, self.consumed > 0
                    yield PAUSE
            # A signal that came just before a read would not be acted on until the read had ended.
            while follows_pause and _is_ready(self._file, _TOTAL_WAIT_SECONDS) is False:
                pass
            if not (chunk := self._file.read1(CHUNK_BYTES)):
                return
            self.consumed += len(chunk)
            # A program that sends one line after each pause is probably waiting for its answer.
            may_await_answer = follows_pause and chunk.find(b"\n") == len(chunk) - 1
            yield chunk


class TextStream:
    """A stream's `head` and `chunks` in UTF-8, without a byte order mark.

    Attributes:
        encoding: The byte order mark that the stream had, which may be empty, and its encoding.
    """

    def __init__(self, stream: ByteStream, options: ReadOptions) -> None:
        self.encoding = bom, encoding = find_encoding(stream.head, options)
        chunks = stream.chunks
        if bom:
            chunks = chain([next(chunks)[len(bom) :]], chunks)
        self.head, self.chunks = _peek(chunks if encoding == "utf-8" else _utf8(chunks, encoding))

    def blocks(self, limit: int = MAX_RECORD_BYTES) -> Iterator[tuple[int, list[bytes]]]:
        """Yield the number of a line, and a list of whole lines that starts with it.

        The lines keep their line endings. An empty list means that a pipe has paused. Only the
        first line of a list can be longer than a chunk.
        """
        number, unended = 1, bytearray()
        for chunk in self.chunks:
            # A carriage return at the very end may be half of a CRLF.
            end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
            if end:
                lines = _split_lines(b"".join([unended, memoryview(chunk)[:end]]))
                unended.clear()
                yield number, lines
                number += len(lines)
            elif chunk == PAUSE:
                yield number, []
            unended += chunk[end:]
            if len(unended) > limit:
                raise too_long_error(f"line {number}: the line", limit)
        if unended:
            yield number, _split_lines(bytes(unended))


def find_encoding(start: bytes, options: ReadOptions | None) -> tuple[bytes, str]:
    """Return the byte order mark that a text starts with, if any, and the encoding to use.

    Raises:
        SourceError: If that encoding would garble the text without an error.
    """
    bom = next((bom for bom in _BOMS if start.startswith(bom)), b"")
    encoding = _BOMS.get(bom) or (options and options.encoding) or "utf-8"
    # UTF-16 without its mark is often valid UTF-8, with a NUL beside every letter.
    if encoding == "utf-8" and 4 * start.count(0) > len(start):
        raise SourceError(
            "is binary, not text. If it is UTF-16 with no byte order mark, read it by itself with"
            " --encoding utf-16-le."
        )
    # Text in an older encoding is practically never valid UTF-8, unless it is all ASCII.
    if options and options.has_several_files and not encoding.startswith("utf"):
        with suppress(UnicodeDecodeError):
            if not codecs.utf_8_decode(start)[0].isascii():
                raise SourceError(
                    f"is UTF-8, which --encoding {encoding} would garble. Save the other files as"
                    " UTF-8 too, and leave out --encoding."
                )
    return bom, encoding


def decode(data: bytes, options: ReadOptions | None) -> str:
    """Decode a whole text by its byte order mark, the named encoding or UTF-8, in that order."""
    bom, encoding = find_encoding(data, options)
    try:
        return data.removeprefix(bom).decode(encoding)
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise SourceError(f"line {line}: {decode_error(error, encoding)}") from None


def decode_error(error: Exception, encoding: str = "UTF-8") -> SourceError:
    byte = f" (byte 0x{error.object[error.start]:02X})" if type(error) is UnicodeDecodeError else ""
    return SourceError(f"not valid {encoding.upper()}{byte}. {ENCODING_ADVICE}")


def unless_undecodable(value: Any, original: bytes) -> Any:
    """Return the value of a record or, if its bytes are not UTF-8, the error that says so."""
    try:
        original.decode()
    except UnicodeDecodeError as error:
        return decode_error(error)
    return value


def _detect_compression(head: bytes) -> str | None:
    """Name the compression of a file that begins with `head`, or return None if it has none."""
    match = _COMPRESSED.match(head)
    return match.lastgroup if match else None


def split_suffixes(path: str) -> tuple[str, str | None]:
    """Return a path's format suffix, in lower case, and the compression that it names, if any.

    For example, `feed.CSV.gz` gives `(".csv", "gzip")`, and `feed.csv` gives `(".csv", None)`.
    """
    stem, suffix = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if suffix in _SUFFIXES else suffix, _SUFFIXES.get(suffix)


@contextmanager
def new_file(path: str, sources: Iterable[str] = (), like: bytes | None = None) -> Iterator[Any]:
    """Open an output as `neardex.outputs.open_output` does, compressed if its suffix says so.

    With `like`, it is instead compressed in the same way as a file that begins with those bytes.
    """
    compression = split_suffixes(path)[1] if like is None else _detect_compression(like)
    with open_output(path, sources) as file, ExitStack() as stack:
        if compression == "gzip":
            # With no name or time in the header, the same records always give the same bytes.
            file = stack.enter_context(_import_codec("gzip").GzipFile("", "wb", 6, file, mtime=0))
        elif compression:
            file = stack.enter_context(_import_codec(compression).open(file, "wb"))
        yield file


def _can_seek(file: Any) -> bool:
    """Say whether a file can really seek. On Windows, a pipe claims that it can."""
    with suppress(OSError):  # A file in memory has no descriptor.
        return bool(file.seekable()) and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    return bool(file.seekable())


def _decompress(compression: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the content of every compressed stream in a file.

    Python's `bz2.open` and `lzma.open` are not used, because they take damage at the start of a
    later stream for the end of the file.
    """
    decompressor = None
    with translate_errors("a compressed file"):
        for data in filter(None, chunks):
            # Zero bytes between streams, or after the last one, are padding.
            while decompressor or (data := data.lstrip(b"\0")):
                decompressor = decompressor or _new_decompressor(compression)
                if content := decompressor.decompress(data, CHUNK_BYTES):
                    yield content
                if decompressor.eof:
                    data, decompressor = decompressor.unused_data, None
                elif content:
                    # zlib hands back the input that it has not used. The others keep it.
                    data = getattr(decompressor, "unconsumed_tail", b"")
                else:
                    break
        if decompressor:
            raise EOFError("it ends in the middle of the compressed data")


def _new_decompressor(compression: str) -> Any:
    if compression == "gzip":
        return zlib.decompressobj(zlib.MAX_WBITS + 16)  # Adding 16 selects the gzip format.
    codec = _import_codec(compression)
    if compression == "zstd":
        # By default, zstd refuses the 2 GiB window of `zstd --long=31`.
        window = codec.DecompressionParameter.window_log_max
        return codec.ZstdDecompressor(options={window: window.bounds()[1]})
    return codec.BZ2Decompressor() if compression == "bz2" else codec.LZMADecompressor()


def _import_codec(compression: str) -> Any:
    if compression == "zstd":
        package = "compression" if sys.version_info >= (3, 14) else "backports"
        return import_extra(f"{package}.zstd", "zstd compression", "zstd")
    return importlib.import_module(compression)


def _utf8(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chain(chunks, [None]):
            if (text := decoder.decode(chunk or b"", chunk is None)) or chunk == PAUSE:
                yield text.encode()
    except UnicodeError as error:
        raise decode_error(error, encoding) from None


def _split_lines(block: bytes) -> list[bytes]:
    # readlines is several times faster, but knows only the line feed.
    return block.splitlines(keepends=True) if b"\r" in block else io.BytesIO(block).readlines()


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Return up to `HEAD_BYTES` bytes, and an iterator over the whole stream from its beginning.

    If a pipe pauses after a complete line, this returns what has arrived instead of waiting.
    """
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= HEAD_BYTES or (chunk == PAUSE and b"\n" in head.lstrip()):
            return head[:HEAD_BYTES], chain([head] if chunk else [head, PAUSE], chunks)
    return head, iter([head] if head else [])


def _is_ready(pipe: Any, seconds: float) -> bool | None:
    """Wait briefly for data on a pipe, and say whether it can be read without blocking."""
    with suppress(OSError, ValueError):
        return bool(select.select([pipe], [], [], seconds)[0])
    return None  # Windows cannot watch a pipe, so there any read may be the one that blocks.
