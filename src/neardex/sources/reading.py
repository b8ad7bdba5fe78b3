"""The documents of any number of sources, as one stream."""

import os
import sys
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain, takewhile
from operator import itemgetter

from neardex.errors import (
    InvalidValueError,
    LimitError,
    MissingExtraError,
    NeardexError,
)
from neardex.outputs import check_output_path, file_identity
from neardex.sources.files import (
    HIDDEN,
    STDIN,
    InputFile,
    StrPath,
    describe_os_error,
    is_live_database,
    list_files,
)
from neardex.sources.formats import DATABASE, ReadContext, read_file, reason_to_skip
from neardex.sources.options import ReadOptions
from neardex.sources.stream import ByteStream
from neardex.sources.sync import IndexLike, find_deleted_files
from neardex.sources.types import (
    DocumentTuple,
    FileReadError,
    NoSuchFieldError,
    Place,
    ReaderItem,
    RecordChunk,
    RecordOrigin,
    Unread,
)
from neardex.sources.writer import RecordWriter

_PLACES_KEPT = 300_000


class Reading:
    """The documents of some sources, to be iterated once, and an account of the reading.

    Attributes:
        count: Documents read so far, which runs a little ahead of those pulled.
        empty: How many of those have an empty text.
        bad: Records and files handed to `on_bad`.
        unread: Files, and parts of files, that were passed over, each with the reason.
        bytes_total: The size of the files on disk; `None` if one of the sources is a pipe.
    """

    def __init__(
        self,
        sources: list[str],
        options: ReadOptions,
        globs: Sequence[str],
        base: StrPath | None,
        exclude: Iterable[StrPath],
        on_bad: Callable[[NeardexError], object] | None,
        on_unread: Callable[[Unread], object] | None,
    ) -> None:
        self._sources, self._options, self._globs = sources, options, globs
        self._base = None if base is None else os.path.realpath(base)
        self._on_bad, self._on_unread = on_bad, on_unread
        self._listing = [self._by_name(file) for file in list_files(sources, globs, exclude)]
        self._files = [file for file in self._listing if isinstance(file, InputFile)]
        sizes = [file.size for file in self._files]
        self.bytes_total = None if None in sizes else sum(filter(None, sizes))
        self.count = self.empty = self.bad = 0
        self.unread: list[Unread] = []
        self._bytes_before = 0
        self._stream: ByteStream | None = None
        self._places: list[tuple[int, RecordOrigin, Sequence[int]]] = []
        self._writer: RecordWriter | None = None
        self._started = False

    def __iter__(self) -> Iterator[DocumentTuple]:
        return _documents(filter(None, self._start()))

    def bursts(self) -> Iterator[Iterator[DocumentTuple]]:
        """The documents in runs, each ending when a pipe has no more for the moment.

        Files make a single burst. Use each burst up before asking for the next.
        """
        batches = self._start()
        for first in filter(None, batches):
            rest = filter(None, takewhile(bool, batches))
            yield _documents(chain([first], rest))

    @property
    def bytes_done(self) -> int:
        stream = self._stream  # A progress bar may ask from another thread.
        done = self._bytes_before + (stream.consumed if stream else 0)
        return done if self.bytes_total is None else min(done, self.bytes_total)

    @property
    def missed(self) -> list[Unread]:
        """`unread`, less the hidden files, which nobody counts among a folder's documents."""
        return [unread for unread in self.unread if unread.reason != HIDDEN]

    @property
    def paths(self) -> list[str]:
        """The files and folders that are read: each source, and the files found in the folders.

        Pass them as `inputs` to `neardex.outputs.check_output_path`, so that no output replaces
        one. Standard input is listed only if it is redirected from a file, as `/dev/fd/0`.
        """
        paths = [source for source in self._sources if source != STDIN]
        for file in self._files:
            if file.in_folder:
                paths.append(file.path)
            elif file.path == STDIN and file.identity is not None:
                paths.append(f"/dev/fd/{sys.stdin.fileno()}")
        return list(dict.fromkeys(paths))

    def reads(self, path: StrPath) -> bool:
        """Whether `path` is one of the files to be read, under any name."""
        identity = file_identity(path)
        return identity is not None and any(file.identity == identity for file in self._files)

    def place(self, position: int) -> Place | None:
        """Where the document at `position`, from 0, came from, if it is among the last 300,000."""
        at = bisect_right(self._places, position, key=itemgetter(0)) - 1
        if at < 0 or position >= self.count:
            return None
        start, origin, numbers = self._places[at]
        return origin.place(numbers[position - start])

    def writer(self, output: StrPath, *, overwrite: bool = False) -> RecordWriter:
        """A writer of chosen records in their original form. Get it before iterating."""
        if self._started:
            raise InvalidValueError("Ask for the writer before reading any document.")
        path = os.fspath(output)
        check_output_path(path, overwrite=overwrite, inputs=self.paths, allow_folder=True)
        self._writer = RecordWriter(path, self._sources, self._files, self._options)
        return self._writer

    def gone(self, index: IndexLike) -> list[str]:
        """The ids in `index` of whole files that were in this reading's folders and are no more."""
        return find_deleted_files(index, self._sources, self._globs, self._base)

    def _by_name(self, file: InputFile | Unread) -> InputFile | Unread:
        if isinstance(file, InputFile) and file.in_folder:
            reason = reason_to_skip(file, self._options, asked_for=bool(self._globs))
            return Unread(file.name, reason) if reason else file
        return file

    def _start(self) -> Iterator[RecordChunk | None]:
        if self._started:
            raise InvalidValueError(
                "These sources have been read. Call read() again to start over."
            )
        self._started = True
        return self._batches()

    def _batches(self) -> Iterator[RecordChunk | None]:
        for file in self._listing:
            if isinstance(file, Unread):
                self._pass_over(file)
                continue
            if file.size is None:
                yield None  # Even opening a pipe can block.
            with closing(self._items(file)) as items:
                for item in items:
                    if isinstance(item, NeardexError):
                        self._refuse(item)
                    elif isinstance(item, Unread):
                        self._pass_over(item)
                    elif item is None or self._admit(item):
                        yield item

    def _items(self, file: InputFile) -> Generator[ReaderItem | NeardexError, None, None]:
        """A file's items. One in a folder that fails before its first document is just unread."""
        count_before = self.count
        try:
            with ExitStack() as stack:
                self._stream = self._open(file, stack)
                context = ReadContext(self._options, self._base, self._writer is not None)
                for item in read_file(self._stream, file, context):
                    is_first = file.in_folder and self.count == count_before
                    if is_first and isinstance(item, NoSuchFieldError):
                        yield Unread(file.name, str(item).removeprefix(f"{file.name}, "))
                        return
                    yield item
        except (FileReadError, OSError, MissingExtraError, MemoryError) as error:
            fault = _as_fault(error)
            if self.count == count_before and file.in_folder:
                yield Unread(file.name, f"line {fault.line}: {fault}" if fault.line else str(fault))
            elif self.count > count_before and self._on_bad:
                yield fault.kind(
                    f"{fault.to_public_error(file.name)} The rest of the file was not read."
                )
            else:
                yield fault.to_public_error(file.name)
        finally:
            stream, self._stream = self._stream, None
            self._bytes_before += file.size or (stream.consumed if stream else 0)

    def _open(self, file: InputFile, stack: ExitStack) -> ByteStream:
        if file.path == STDIN:
            return ByteStream(sys.stdin.buffer)  # type: ignore[arg-type]
        if reason := reason_to_skip(file, self._options, asked_for=True):
            raise FileReadError(reason)
        if is_live_database(file):
            raise FileReadError(DATABASE)
        return ByteStream(stack.enter_context(open(file.path, "rb")))

    def _admit(self, chunk: RecordChunk) -> bool:
        if self._writer:
            self._writer.expect(chunk)
        if not chunk.ids:
            return False
        if self._places and self.count - self._places[0][0] > 2 * _PLACES_KEPT:
            stale = bisect_right(self._places, self.count - _PLACES_KEPT, key=itemgetter(0)) - 1
            self._places = self._places[stale:]
        self._places.append((self.count, chunk.origin, chunk.numbers))
        self.count += len(chunk.ids)
        self.empty += chunk.texts.count("")
        return True

    def _refuse(self, error: NeardexError) -> None:
        if self._on_bad is None:
            raise error
        self.bad += 1
        self._on_bad(error)

    def _pass_over(self, unread: Unread) -> None:
        self.unread.append(unread)
        if self._on_unread:
            self._on_unread(unread)


def _documents(batches: Iterable[RecordChunk]) -> Iterator[DocumentTuple]:
    return chain.from_iterable(
        zip(chunk.ids, chunk.texts, chunk.metadata, strict=True) for chunk in batches
    )


def _as_fault(error: FileReadError | OSError | MissingExtraError | MemoryError) -> FileReadError:
    if isinstance(error, MemoryError):
        return FileReadError("a record is too large for the memory that is free.", kind=LimitError)
    if isinstance(error, MissingExtraError):
        return FileReadError(error, kind=MissingExtraError)
    return FileReadError(describe_os_error(error)) if isinstance(error, OSError) else error
