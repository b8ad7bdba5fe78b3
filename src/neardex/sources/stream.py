"""Reading a file or a pipe as chunks of decompressed bytes, and noticing when a pipe pauses."""

import io
import os
import select
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO

from neardex.errors import LimitError
from neardex.sources.compression import decompress, detect_compression
from neardex.sources.types import FileReadError

CHUNK_BYTES = 2**19  # Small enough to stay in the processor's cache from one pass to the next.
HEAD_BYTES = 2**16
PAUSE = b""
"""An empty chunk, which means that a pipe is still open but has no more data ready."""

# A pause is reported when a pipe is silent for _SILENCE_SECONDS, or when shorter waits add up to
# _TOTAL_WAIT_SECONDS. The second rule makes sure that a steady trickle is committed too.
_SILENCE_SECONDS = 0.02
_TOTAL_WAIT_SECONDS = 0.5
_MAX_UNPACKED_BYTES = 2**30


class ByteStream:
    """The decompressed content of one input, which can be iterated once as chunks of bytes.

    Attributes:
        head: The first bytes, for detecting the format. Iteration yields them too.
        consumed: How many bytes have been read from the input, counted before decompression.
    """

    def __init__(self, file: io.BufferedIOBase) -> None:
        self.consumed = 0
        self._file = file
        self._is_pipe = not can_seek(file)
        self._in_place = not self._is_pipe and file.tell() == 0
        self.head, self._chunks = peek(self._read())
        if compression := detect_compression(self.head):
            self._in_place = False
            self.head, self._chunks = peek(decompress(compression, self._chunks, CHUNK_BYTES))

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes] | io.BufferedIOBase]:
        """Give the content as a seekable file, which formats such as Parquet and PDF need.

        A pipe or a compressed file is first copied to a temporary file.
        """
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
        if self._is_pipe:
            _enlarge_pipe_buffer(self._file)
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
            chunk = self._file.read1(CHUNK_BYTES)
            if not chunk:
                return
            self.consumed += len(chunk)
            # A program that sends one line after each pause is probably waiting for its answer.
            may_await_answer = follows_pause and chunk.find(b"\n") == len(chunk) - 1
            yield chunk


def can_seek(file: IO[bytes] | io.BufferedIOBase) -> bool:
    """Say whether a file can really seek. On Windows, a pipe claims that it can."""
    try:
        return file.seekable() and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except OSError:  # A file in memory has no descriptor.
        return file.seekable()


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Look at the first bytes of a stream without using them up.

    If a pipe pauses after a complete line, this returns what has arrived instead of waiting.

    Returns:
        Up to `HEAD_BYTES` bytes, and an iterator over the whole stream from its beginning.
    """
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= HEAD_BYTES or (chunk == PAUSE and b"\n" in head.lstrip()):
            return head[:HEAD_BYTES], chain([head] if chunk else [head, PAUSE], chunks)
    return head, iter([head] if head else [])


def _is_ready(file: io.BufferedIOBase, seconds: float) -> bool:
    """Wait briefly for data on a pipe, and say whether it can be read without blocking."""
    try:
        return bool(select.select([file], [], [], seconds)[0])
    except (OSError, ValueError):
        return False  # Windows cannot watch a pipe, so there any read may be the one that blocks.


def _enlarge_pipe_buffer(pipe: io.BufferedIOBase) -> None:
    """Let the program that writes to the pipe keep going while a chunk is being indexed."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError, ValueError):
            # This is F_SETPIPE_SZ, which some builds of Python leave out of `fcntl`.
            fcntl.fcntl(pipe, 1031, 2**20)
