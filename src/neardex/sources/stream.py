"""The bytes of a file or a pipe, unpacked, in chunks, with word of when a pipe runs dry."""

import io
import select
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, Any

from neardex.errors import LimitError
from neardex.sources.compression import detect_compression, open_compressed
from neardex.sources.extras import translate_errors
from neardex.sources.types import FileReadError

CHUNK_BYTES = 2**18  # Small enough to stay in the processor's cache from one pass to the next.
HEAD_BYTES = 2**16
PAUSE = b""
"""The chunk that says: nothing more has arrived yet."""

# A pipe pauses after one silence of the first length, or shorter ones that add up to the second.
_SILENCE_SECONDS = 0.02
_TOTAL_WAIT_SECONDS = 0.5
_MAX_UNPACKED_BYTES = 2**30


class ByteStream:
    """One input, to be read once. `head` holds its first bytes, `consumed` counts packed bytes."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self.consumed = 0
        self._file = file
        self._in_place = file.seekable() and file.tell() == 0
        self.head, self._chunks = peek(self._read())
        if compression := detect_compression(self.head):
            self._in_place = False
            self.head, self._chunks = peek(_decompress(compression, self._chunks))

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes] | io.BufferedIOBase]:
        """The content as a file with random access, for formats that are read from their end."""
        if self._in_place:
            self._file.seek(0)
            yield self._file
            return
        with tempfile.TemporaryFile() as copy:
            for chunk in self:
                copy.write(chunk)
                if copy.tell() > max(_MAX_UNPACKED_BYTES, 100 * self.consumed):
                    raise FileReadError("unpacks to over 1 GiB. Unpack it first.", kind=LimitError)
            copy.seek(0)
            yield copy

    def _read(self) -> Iterator[bytes]:
        may_block = not self._file.seekable()
        if may_block:
            _enlarge_pipe_buffer(self._file)
        waited = 0.0
        while True:
            if may_block:
                start = time.monotonic()
                ready = _is_ready(self._file)
                waited += time.monotonic() - start
                if not ready or waited > _TOTAL_WAIT_SECONDS:
                    waited = 0.0
                    yield PAUSE
            chunk = self._file.read1(CHUNK_BYTES)
            if not chunk:
                return
            self.consumed += len(chunk)
            yield chunk


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The start of `chunks`, and all of them again. It waits for no more than one full line."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= HEAD_BYTES or (chunk == PAUSE and b"\n" in head.lstrip()):
            return head[:HEAD_BYTES], chain([head] if chunk else [head, PAUSE], chunks)
    return head, iter([head] if head else [])


def _is_ready(file: io.BufferedIOBase) -> bool:
    try:
        return bool(select.select([file], [], [], _SILENCE_SECONDS)[0])
    except (OSError, ValueError):
        return False  # Windows cannot watch a pipe, so there any read may be the one that blocks.


def _enlarge_pipe_buffer(pipe: io.BufferedIOBase) -> None:
    """Let a fast writer run ahead while the last chunk is being indexed."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError, ValueError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)


class _ChunkFile(io.RawIOBase):
    """Chunks as the file object that a decompressor reads from."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size] = rest[:size]
        self._rest = rest[size:]
        return size


def _decompress(compression: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    with (
        translate_errors("a compressed file"),
        open_compressed(compression, io.BufferedReader(_ChunkFile(chunks)), "rb") as file,
    ):
        while chunk := file.read1(CHUNK_BYTES):
            yield chunk
