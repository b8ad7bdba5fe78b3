"""`Reading`, which yields the documents of all the sources in turn and tracks its progress."""

import dataclasses
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, takewhile

from neardex.errors import (
    InvalidValueError,
    NeardexError,
)
from neardex.ingest.stream import FLUSH, BatchSource, InputHistory, StreamItem
from neardex.outputs import check_output_path
from neardex.sources.file_reader import FileReader
from neardex.sources.files import (
    HIDDEN,
    STDIN,
    InputFile,
    StrPath,
    list_files,
)
from neardex.sources.formats import ReadContext, reason_to_skip
from neardex.sources.generated_ids import GeneratedIds
from neardex.sources.options import ReadOptions
from neardex.sources.recent import RecentDocuments
from neardex.sources.sync import IndexLike, find_deleted_files, find_moved_files
from neardex.sources.types import (
    DocumentTuple,
    Place,
    RecordChunk,
    RecordText,
    Unread,
)
from neardex.sources.writer import RecordWriter, may_be_whole_file

_MAX_METADATA_FIELDS = 1000
_FIRST_TEXTS, _FIRST_TEXTS_BEFORE_PAUSE, _FIRST_BYTES = 20_000, 200, 2**25


class Reading(BatchSource):
    """The documents of one or more sources, with counts of what has been read and skipped.

    Call `read` to get one. It can be iterated only once, either directly or through `bursts`.

    Attributes:
        count: The number of documents read so far. Files are read in chunks, so this can be a
            little more than the number yielded.
        empty: How many of those documents have an empty text.
        bad: The number of bad records and files that were passed to `on_bad`.
        unread: The files, and parts of files, that have been skipped, each with the reason.
        text_fields: The quoted names of the fields that texts came from, as the keys of a dict.
        metadata_fields: The first thousand or so names that the metadata has held, likewise.
        bytes_total: The total size of the files on disk, or None if a source is a pipe.
        skips_partial_files: Whether a whole file that could be read only in part gives no
            document. `writer` turns this on, since the rest may be what sets the file apart.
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
        listing: list[InputFile | Unread] | None = None,
    ) -> None:
        self._sources, self._options, self._globs = sources, options, globs
        self._exclude = list(exclude)
        self._base = None if base is None else os.path.realpath(base)
        self._on_bad, self._on_unread = on_bad, on_unread
        self._listing = listing or [
            self._skip_if_unsupported(file) for file in list_files(sources, globs, self._exclude)
        ]
        self._files = [file for file in self._listing if isinstance(file, InputFile)]
        # An encoding that is named for the sake of one file must not garble the others.
        is_many = len(self._files) > 1 or any(file.in_folder for file in self._files)
        if is_many and not options.encoding.startswith("utf"):
            self._options = dataclasses.replace(options, prefers_utf8=True)
        sizes = [file.size for file in self._files]
        self.bytes_total = None if None in sizes else sum(filter(None, sizes))
        self.count = self.empty = self.bad = 0
        self.unread: list[Unread] = []
        self.text_fields: dict[str, None] = {}
        self.metadata_fields: dict[str, None] = {}
        self.recent = RecentDocuments()
        self._file_reader = FileReader()
        self._generated_ids = GeneratedIds(self._files, self._base)
        self._writer: RecordWriter | None = None
        self.skips_partial_files = self._started = False
        self._chunks_read_ahead: Iterator[RecordChunk | None] | None = None

    def __iter__(self) -> Iterator[DocumentTuple]:
        """Yield `(id, text, metadata)` for each document, in the order of the sources.

        Errors in a record or a file go to `on_bad` instead, if `read` was given one. A file in a
        folder that fails before its first document is only added to `unread`.

        Raises:
            InvalidValueError: If the sources have already been read.
            SourceError: If a record is bad or a file cannot be read.
            LimitError: If a record or a file is too large.
            MissingExtraError: If a file's format needs a library that is not installed.
        """
        return _documents(filter(None, self.chunks()))

    def bursts(self) -> Iterator[Iterator[DocumentTuple]]:
        """Yield the documents in groups, ending a group whenever a pipe has no more data ready.

        This lets a caller commit what has arrived from a slow stream without waiting for the rest.
        Regular files never pause, so they make a single group.

        Yields:
            Iterators of `(id, text, metadata)`. Finish each one before asking for the next.

        Raises:
            InvalidValueError: If the sources have already been read.
            NeardexError: For a bad record or file, just as when iterating the reading directly.
        """
        chunks = self.chunks()
        for first in filter(None, chunks):
            rest = filter(None, takewhile(bool, chunks))
            yield _documents(chain([first], rest))

    def batches(self, history: InputHistory | None = None) -> Iterator[StreamItem]:
        """Yield the documents in the form that bulk calls take fastest, with a `FLUSH` at a pause.

        `Index.add_many` and its like call this themselves when they are given a reading.

        Args:
            history: The `input_history` of the index that the documents are to be added to. A
                record with no id that is already stored then gets the id that it is stored under,
                even if it has moved to another line.

        Raises:
            NeardexError: Whatever iterating the reading directly would raise.
        """
        from neardex.sources.stored_ids import StoredIds  # Plain reading needs no numpy.

        stored_ids = history and StoredIds(self._generated_ids, history, self._base)
        for chunk in self.chunks():
            if chunk is None:
                yield FLUSH
                continue
            if stored_ids:
                chunk = stored_ids.reuse(chunk)
            yield from chunk.items()
        if stored_ids:
            stored_ids.finish()

    def read_ahead(self) -> bool:
        """Read the first documents now, so that a wrong option fails before other work begins.

        They are still yielded when the reading is iterated. With a pipe, this waits for it.

        Returns:
            Whether there is any document.

        Raises:
            NeardexError: Whatever iterating the reading would raise for them.
        """
        chunks = self.chunks()
        first = next(filter(None, chunks), None)
        self._chunks_read_ahead = chain([first], chunks) if first else iter(())
        return first is not None

    def preview(self) -> Iterator[RecordText]:
        """Yield every text in a pass of its own, which passes over bad records in silence.

        Standard input or a pipe is read to its end and saved in a temporary file, so with those,
        call this before anything else reads from them.
        """
        options = dataclasses.replace(self._options, metadata_fields=())
        other = self._another_pass(options, lambda error: None)
        return chain.from_iterable(chunk.texts for chunk in filter(None, other.chunks()))

    def again(self) -> "Reading":
        """Return a second reading of the same documents, which does not repeat the warnings.

        Standard input or a pipe is saved as it is for `preview`. Two readings of such an input
        must not overlap, so finish one before you start the other.
        """
        other = self._another_pass(self._options, self._on_bad and (lambda error: None))
        other.skips_partial_files = self.skips_partial_files
        return other

    def _another_pass(
        self, options: ReadOptions, on_bad: Callable[[NeardexError], object] | None
    ) -> "Reading":
        self._file_reader.opener.save_pipes(self._files)
        other = Reading(
            self._sources,
            options,
            self._globs,
            self._base,
            self._exclude,
            on_bad,
            None,
            self._listing,
        )
        other._file_reader.opener = self._file_reader.opener.duplicate()
        return other

    def preview_start(self) -> list[RecordText]:
        """Return the first texts, without waiting for the end of a pipe.

        They are still yielded when the reading is iterated. Call this instead of `read_ahead`.

        Returns:
            About 20,000 texts or 32 MiB. It returns sooner if a pipe pauses after 200 texts.

        Raises:
            NeardexError: Whatever iterating the reading would raise for them.
        """
        chunks = self.chunks()
        held: list[RecordChunk | None] = []
        texts: list[RecordText] = []
        length = 0
        for chunk in chunks:
            held.append(chunk)
            if chunk:
                texts += chunk.texts
                length += sum(map(len, chunk.texts))
            enough = _FIRST_TEXTS if chunk else _FIRST_TEXTS_BEFORE_PAUSE
            if len(texts) >= enough or length >= _FIRST_BYTES:
                break
        self._chunks_read_ahead = chain(self._replay(held), chunks)
        return texts

    def _replay(self, chunks: list[RecordChunk | None]) -> Iterator[RecordChunk | None]:
        """Yield the first chunks again, and count them again, since positions come from `count`."""
        self.count = 0
        for chunk in chunks:
            self.count += len(chunk.ids) if chunk else 0
            yield chunk

    @property
    def bytes_done(self) -> int:
        """How many bytes of the sources have been read so far, counted before decompression."""
        done = self._file_reader.bytes_done
        return done if self.bytes_total is None else min(done, self.bytes_total)

    @property
    def missed(self) -> list[Unread]:
        """The entries of `unread` without the hidden files, which are skipped on purpose."""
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

    def place(self, position: int) -> Place | None:
        """Find the file, and the line or row, that a document came from.

        Args:
            position: The document's position in this reading, counting from 0.

        Returns:
            Its place, or None if it has not been read yet or is no longer remembered. At least the
            last 300,000 documents are remembered.
        """
        return self.recent.place(position)

    def writer(
        self,
        output: StrPath,
        *,
        overwrite: bool = False,
        protect: Iterable[str] = (),
        dry_run: bool = False,
    ) -> RecordWriter:
        """Make a writer that copies chosen records to `output` in their original form.

        Call this before iterating, and use the result in a `with` block.

        Args:
            output: A file, or `"-"` for standard output. A suffix such as `.gz` compresses it.
                It may also be a folder, which exists or has a name that ends with a slash. That
                gets one output for each input file, with the same relative path and format.
            overwrite: Whether to replace a file that exists, or write into a folder that is not
                empty. An input is never replaced.
            protect: Other files that an output in a folder must not replace.
            dry_run: Whether to make the same checks, but write nothing.

        Returns:
            A writer that needs to be told, for each document read, whether to keep it.

        Raises:
            InvalidValueError: If reading has begun, or if `output` is an input, is in a folder that
                does not exist, or already exists and `overwrite` is false.
            SourceError: If the suffixes of the input files show that they differ in format.
        """
        if self._started:
            raise InvalidValueError("Ask for the writer before reading any document.")
        path = os.fspath(output)
        check_output_path(path, overwrite=overwrite, inputs=self.paths, allow_folder=True)
        self._writer = RecordWriter(
            path, self._sources, self._listing, self._options, self.paths, protect, dry_run
        )
        self.skips_partial_files = True
        return self._writer

    def digest(self) -> str:
        """Identify the input, so that a later run can tell whether it has the very same one.

        Call this before iterating. A pipe is read to its end, and saved in a temporary file.

        Returns:
            A hash of the names and the contents of the files.
        """
        return self._file_reader.opener.digest(self._files)

    def gone(self, index: IndexLike, *, force: bool = False) -> list[str]:
        """Find the stored documents whose files have left this reading's folders, or have `moved`.

        Only whole files that match the reading's `glob` are considered. A file that exists but
        cannot be read is not reported, and nor is a record inside a file.

        Args:
            index: The index to look in. Its files must have been read with the same `base`.
            force: Report them even if they are most of a folder.

        Returns:
            The ids of those documents, ready to pass to `Index.remove_many`.

        Raises:
            SourceError: If most of a folder's files are missing, as when a disk is not mounted.
            StorageError: If the index cannot be read.
        """
        moved = self.moved(index)
        deleted = find_deleted_files(index, self._sources, self._globs, self._base, moved, force)
        return list(dict.fromkeys(deleted + moved))

    def moved(self, index: IndexLike) -> list[str]:
        """Find out whether this reading's whole files are already stored under other paths.

        That is the case after their folder, or the index, has been moved.

        Args:
            index: The index to look in.

        Returns:
            The ids that the files are stored under. It is empty unless a sample of the files shows
            that several have moved.

        Raises:
            StorageError: If the index cannot be read.
        """

        def read_file(path: str) -> Reading:
            return Reading([path], self._options, (), self._base, (), lambda error: None, None)

        paths = [
            file.path
            for file in self._files
            if file.size and file.path != STDIN and may_be_whole_file(file, self._options)
        ]
        return find_moved_files(index, paths, read_file, self._base)

    def _skip_if_unsupported(self, file: InputFile | Unread) -> InputFile | Unread:
        """Turn a file found in a folder into an `Unread` if its name shows it cannot be read."""
        if isinstance(file, InputFile) and file.in_folder:
            reason = reason_to_skip(file, self._options, asked_for=bool(self._globs))
            return Unread(file.name, reason) if reason else file
        return file

    def chunks(self) -> Iterator[RecordChunk | None]:
        """Begin the one pass over the sources. Every way of iterating a reading starts here.

        Returns:
            An iterator of chunks, none of them empty, with None wherever a pipe pauses.
        """
        if self._chunks_read_ahead:
            chunks, self._chunks_read_ahead = self._chunks_read_ahead, None
            return chunks
        if self._started:
            raise InvalidValueError(
                "These sources have been read. Call read() again to start over."
            )
        self._started = True
        return self._read_chunks()

    def _read_chunks(self) -> Iterator[RecordChunk | None]:
        for file in self._listing:
            if isinstance(file, Unread):
                self._report_unread(file)
                continue
            count_before, bad_before = self.count, self.bad
            if file.size is None:
                yield None  # Opening a pipe can block, so announce a pause first.
            context = ReadContext(
                self._options, self._base, self._writer is not None, self.skips_partial_files
            )
            with closing(
                self._file_reader.read(file, context, skips_bad=self._on_bad is not None)
            ) as items:
                for item in items:
                    if isinstance(item, NeardexError):
                        self._report_bad(item)
                    elif isinstance(item, Unread):
                        self._report_unread(item)
                    elif item is None:
                        yield None
                    elif self._track_chunk(item):
                        item = item._replace(start=self.count - len(item.ids))
                        yield self._generated_ids.make_distinct(item)
            if self.count == count_before and self._writer:
                keep = (
                    self._writer.keep_unread if self.bad > bad_before else self._writer.keep_empty
                )
                keep(file.path)

    def _track_chunk(self, chunk: RecordChunk) -> bool:
        """Count a chunk, note its places and pass it to the writer. Say if it has documents."""
        if self._writer:
            self._writer.expect(chunk)
        if not chunk.ids:
            return False
        self.recent.add(chunk)
        self.text_fields |= dict.fromkeys(chunk.origin.text_fields)
        if len(self.metadata_fields) < _MAX_METADATA_FIELDS:
            self.metadata_fields |= dict.fromkeys(chain.from_iterable(filter(None, chunk.metadata)))
        self.count += len(chunk.ids)
        self.empty += chunk.texts.count("")
        return True

    def _report_bad(self, error: NeardexError) -> None:
        if self._on_bad is None:
            raise error
        self.bad += 1
        self._on_bad(error)

    def _report_unread(self, unread: Unread) -> None:
        self.unread.append(unread)
        if self._writer and unread.reason != HIDDEN:
            self._writer.keep_unread(unread.file)
        if self._on_unread:
            self._on_unread(unread)


def _documents(chunks: Iterable[RecordChunk]) -> Iterator[DocumentTuple]:
    return chain.from_iterable(
        zip(chunk.ids, chunk.texts, chunk.metadata, strict=True) for chunk in chunks
    )
