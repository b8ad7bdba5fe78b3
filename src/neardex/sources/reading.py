"""`read`, and the `Reading` that yields the documents of all the sources in turn."""

import dataclasses
import os
import shutil
import sys
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from hashlib import file_digest
from itertools import chain, takewhile
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_128

from neardex import errors
from neardex.errors import InvalidTypeError, InvalidValueError, NeardexError, SourceError
from neardex.ingest.stream import FLUSH, BatchSource, InputHistory, StreamItem
from neardex.outputs import check_output_path, temporary_file
from neardex.sources import formats
from neardex.sources.errors import NoSuchFieldError, describe_os_error, in_file
from neardex.sources.files import (
    HIDDEN,
    STDIN,
    InputFile,
    StrPath,
    is_live_database,
    list_files,
    stat_file,
)
from neardex.sources.options import ReadOptions
from neardex.sources.records import (
    DocumentTuple,
    Origin,
    Place,
    ReaderItem,
    RecordChunk,
    RecordText,
    Unread,
)
from neardex.sources.reruns import GeneratedIds, find_deleted_files, find_moved_files
from neardex.sources.streams import ByteStream
from neardex.sources.writer import RecordWriter

if TYPE_CHECKING:
    from neardex.index import Index

_Names = str | int | Iterable[str | int]
_MAX_METADATA_FIELDS, _PLACES_KEPT, _STARTS_KEPT, START_LENGTH = 1000, 300_000, 400, 1200


def read(
    *sources: StrPath,
    format: str | None = None,
    id_field: str | int | None = None,
    text_fields: _Names | None = None,
    metadata_fields: _Names | None = None,
    extra_field: str | None = None,
    extra_key: str | None = None,
    require_id: bool = True,
    check_options: bool = True,
    header: bool | None = None,
    header_row: int | None = None,
    delimiter: str | None = None,
    quotes: bool | None = None,
    short_rows: bool = False,
    sheet: str | None = None,
    html_selector: str | None = None,
    lines: bool = False,
    encoding: str | None = None,
    interactive: bool = False,
    glob: str | Iterable[str] | None = None,
    base: StrPath | None = None,
    exclude: Iterable[StrPath] = (),
    on_bad: Callable[[NeardexError], object] | None = None,
    on_unread: Callable[[Unread], object] | None = None,
) -> "Reading":
    """Read documents from files, folders or standard input.

    Folders are listed at once, but files are opened only as the result is iterated. Errors in a
    file's content are therefore raised during iteration: see `Reading`.

    Args:
        *sources: Paths of files and folders, or `"-"` for standard input.
        format: One of `FORMATS`. By default, each file's suffix or first bytes decide.
        id_field: The field that holds the id: a name in any letter case, a nested path such as
            `post.id`, or a column number counting from 1. By default, a field with a usual name
            such as `id` is used. A record with no id gets one made from its place and its text.
        text_fields: The field or fields that hold the text, named as for `id_field`. Several are
            joined by line breaks. By default, a field with a usual name such as `text` is used,
            and where it holds only a few words, the record's title is put before them.
        metadata_fields: The fields to keep as metadata. By default, all but the id and the text.
        extra_field: A field to add to the metadata under exactly this name, wherever a record has
            it. It may be the id or the text. For a whole file, `"modified"` is its time of change.
        extra_key: Another name to give `extra_field` in the metadata.
        require_id: Whether it is an error if a file lacks `id_field`. If not, the default applies.
        check_options: Whether it is an error if an option, such as `sheet`, suits no source.
        header: Whether a table has a row of column names. By default it is expected to have one,
            but choosing a column by number is an error if that row looks like data.
        header_row: The number of the row that holds the column names, counting from 1. By default
            it is the first row of full width.
        delimiter: The character between the columns of a CSV file, or `"tab"`. By default, a comma,
            semicolon, tab or bar is detected.
        quotes: Whether double quotes enclose the cells of a CSV or TSV file. If false, they are
            part of the text. By default they enclose cells, and a TSV row that could be read
            either way is a bad record.
        short_rows: Accept a CSV row that ends early, at its text, although an unquoted line break
            may have cut it in two.
        sheet: The name of a workbook's sheet. By default, the one with a text column.
        html_selector: A CSS selector for the part of each HTML page to read. By default, the
            page's main content is read, without its navigation.
        lines: Read each line of a text file that is not blank as a separate document.
        encoding: The encoding of files that have no byte order mark. The default is UTF-8.
        interactive: Whether the writer of standard input or a pipe awaits an answer to each line.
            A first line such as `[]` is then a bad record, and not the start of one JSON document.
        glob: One or more patterns, such as `"*.md"`, that choose which files of a folder to read.
        base: The id of a whole file is its path relative to this folder. By default it is absolute.
        exclude: Files and folders that must not be read, such as those that `index_files` lists.
        on_bad: A function to call with the error of each bad record or file, after which reading
            goes on. By default the error is raised.
        on_unread: A function to call with an `Unread` whenever a file, or part of one, is skipped.

    Returns:
        A `Reading`, which yields `(id, text, metadata)` for each document and can be iterated once.

    Raises:
        InvalidTypeError: If a source is not a path.
        InvalidValueError: If `format`, `header_row`, `delimiter` or `encoding` is not valid, or an
            option applies to none of the sources.
        SourceError: If a source does not exist, cannot be listed, or is itself in `exclude`.
    """
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            raise InvalidTypeError(
                f"A source is a path, not {type(source).__name__}. For several, use read(*paths)."
            )
    options = ReadOptions(
        format=format,
        id_field=None if id_field is None else str(id_field),
        text_fields=_names(text_fields),
        metadata_fields=None if metadata_fields is None else _names(metadata_fields),
        extra_field=extra_field,
        extra_key=extra_key,
        require_id=require_id,
        header=header,
        header_row=header_row,
        quotes=quotes,
        delimiter="\t" if delimiter in ("tab", r"\t") else delimiter,
        short_rows=short_rows,
        sheet=sheet,
        html_selector=html_selector,
        lines=lines,
        encoding=encoding,
        interactive=interactive,
        globs=_names(glob),
        base=None if base is None else os.path.realpath(base),
    )
    paths = [os.fspath(source) for source in sources]
    listing = [_unless_skipped(file, options) for file in list_files(paths, options.globs, exclude)]
    files = [file for file in listing if isinstance(file, InputFile)]
    options.has_several_files = len(files) > 1
    if check_options and files:
        _check_options(files, options)
    return Reading(paths, listing, options, on_bad, on_unread)


def _names(names: _Names | None) -> tuple[str, ...]:
    return (str(names),) if isinstance(names, str | int) else tuple(map(str, names or ()))


def _unless_skipped(file: InputFile | Unread, options: ReadOptions) -> InputFile | Unread:
    """Turn a file found in a folder into an `Unread` if its name shows that it cannot be read."""
    if isinstance(file, InputFile) and file.in_folder:
        try:
            formats.check_name(file, options)
        except SourceError as error:
            return Unread(file.name, str(error))
    return file


def _check_options(files: list[InputFile], options: ReadOptions) -> None:
    """Refuse an option that would be ignored, since the user expects another format."""

    def may_be(file: InputFile, suited: Sequence[str]) -> bool:
        named = options.format or formats.format_named_by(file.path)
        if options.format or named not in (None, "text"):
            return named in suited
        # A pipe cannot be looked into, and a file that fails is reported when it is read.
        with suppress(OSError, NeardexError):
            if not file.is_pipe and file.size:
                with _open(file) as content:
                    return formats.choose_format(ByteStream(content).head, file, options) in suited
        return True

    tables = ("csv", "tsv", "xlsx")
    with_fields = (*tables, "jsonl", "json", "parquet")
    for option, is_given, suited in [
        ("--text-field", options.text_fields, with_fields),
        ("--id-field", options.id_field and options.require_id, with_fields),
        ("--metadata-field", options.metadata_fields, with_fields),
        ("--header or --no-header", options.header is not None, tables),
        ("--header-row", options.header_row, tables),
        ("--delimiter", options.delimiter, tables[:2]),
        ("--quotes or --no-quotes", options.quotes is not None, tables[:2]),
        ("--short-rows", options.short_rows, tables[:2]),
        ("--lines", options.lines, ("text", *tables[:2])),
        ("--sheet", options.sheet, ("xlsx",)),
        ("--html-selector", options.html_selector, ("html",)),
    ]:
        if is_given and not any(may_be(file, suited) for file in files):
            raise InvalidValueError(
                f"{option} applies to none of the sources, since it is for {', '.join(suited)}."
                " Leave it out, or name the format with --input-format."
            )


def _open(file: InputFile) -> AbstractContextManager[Any]:
    if file.saved:
        file.saved.seek(0)
        return nullcontext(file.saved)
    if file.path == STDIN:
        return nullcontext(sys.stdin.buffer)
    if is_live_database(file):
        raise SourceError(formats.DATABASE)
    return open(file.path, "rb")


class Reading(BatchSource):
    """The documents of one or more sources, with counts of what has been read and skipped.

    Call `read` to get one. It can be iterated only once, in any one of the ways that it offers.

    Attributes:
        count: The number of documents read so far. Files are read in chunks, so this can be a
            little more than the number yielded.
        empty: How many of those documents have an empty text.
        bad: The number of bad records and files that were passed to `on_bad`.
        unread: The files, and parts of files, that have been skipped, each with the reason.
        text_fields: The quoted names of the fields that texts came from, as the keys of a dict.
        metadata_fields: The first thousand or so names that the metadata has held, likewise.
        text_starts: The beginnings of a few hundred texts, evenly spread over the documents.
        bytes_total: The total size of the files on disk, or None if a source is a pipe.
    """

    def __init__(
        self,
        sources: list[str],
        listing: list[InputFile | Unread],
        options: ReadOptions,
        on_bad: Callable[[NeardexError], object] | None,
        on_unread: Callable[[Unread], object] | None = None,
    ) -> None:
        self._sources, self._listing, self._options = sources, listing, options
        self._on_bad, self._on_unread = on_bad, on_unread
        sizes = [file.size for file in self._files]
        self.bytes_total = None if None in sizes else sum(filter(None, sizes))
        self.count = self.empty = self.bad = self._bytes_before = self._halvings = 0
        self.unread: list[Unread] = []
        self.text_fields: dict[str, None] = {}
        self.metadata_fields: dict[str, None] = {}
        self._places: list[tuple[int, str, str, Sequence[int]]] = []
        self.text_starts: list[RecordText] = []
        self._stream: ByteStream | None = None
        self._writer: RecordWriter | None = None
        self._ahead: list[RecordChunk | None] = []
        self._rest: Iterator[RecordChunk | None] | None = self._read_files()
        self._is_repeat = self._is_good = False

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
        return _documents(self.chunks())

    def chunks(self, history: InputHistory | None = None) -> Iterator[RecordChunk | None]:
        """Begin the one pass over the sources. Every way of iterating a reading starts here.

        Args:
            history: The `input_history` of the index that the documents are to be added to. A
                record with no id that is already stored then gets the id that it is stored under,
                even if it has moved to another line.

        Returns:
            An iterator of chunks, none of them empty, with None wherever a pipe pauses.

        Raises:
            NeardexError: Whatever iterating the reading directly would raise.
        """
        if self._rest is None:
            raise InvalidValueError("These sources have been read. Call read() to start over.")
        chunks, self._rest = chain(self._replay(), self._rest), None
        return map(GeneratedIds(self._files, self._options.base, history).adjust, chunks)

    def look_ahead(self) -> Iterator[RecordChunk | None]:
        """Yield the first chunks without using them up. They are held in memory until then."""
        yield from self._ahead
        for chunk in self._rest or ():
            self._ahead.append(chunk)
            yield chunk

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
            yield _documents(chain([first], takewhile(bool, chunks)))

    def batches(self, history: InputHistory | None = None) -> Iterator[StreamItem]:
        """Yield the documents in the form that bulk calls take fastest, with a `FLUSH` at a pause.

        `Index.add_many` and its like call this themselves when they are given a reading.

        Args:
            history: The `input_history` of the index that they are for, as for `chunks`.

        Raises:
            NeardexError: Whatever iterating the reading directly would raise.
        """
        for chunk in self.chunks(history):
            yield from chunk.items() if chunk else [FLUSH]

    def read_ahead(self) -> bool:
        """Read the first documents now, so that a wrong option fails before other work begins.

        They are still yielded when the reading is iterated. With a pipe, this waits for it.

        Returns:
            Whether there is any document.

        Raises:
            NeardexError: Whatever iterating the reading would raise for them.
        """
        return any(self.look_ahead())

    def again(self) -> "Reading":
        """Return a fresh reading of the same documents, which does not repeat the warnings.

        Standard input or a pipe is read to its end and saved in a temporary file, so with those,
        call this before anything else reads from them, and finish each reading before the next.

        Raises:
            SourceError: If a file has changed since it was listed. The new reading checks that
                again at the end of each file.
        """
        self._save_pipes()
        on_bad = self._on_bad and (lambda error: None)
        other = Reading(self._sources, self._listing, self._options, on_bad)
        other._is_repeat = True
        for file in self._files:
            _check_unchanged(file)
        return other

    def skim(self) -> "Reading":
        """Return a reading as `again` does, whose chunks are only for copying and for `records`.

        Once this reading has ended without a fault, that one need not parse every line of JSON.

        Raises:
            SourceError: As for `again`.
        """
        other = self.again()
        other._options = dataclasses.replace(self._options, is_known_good=lambda: self._is_good)
        return other

    @property
    def bytes_done(self) -> int:
        """How many bytes of the sources have been read so far, counted before decompression."""
        stream = self._stream  # A progress bar may ask from another thread.
        done = self._bytes_before + (stream.consumed if stream else 0)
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
        paths += [file.path for file in self._files if file.in_folder]
        if any(file.path == STDIN and file.identity for file in self._files):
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
        at = bisect_right(self._places, position, key=lambda places: places[0]) - 1
        if at < 0 or position >= self.count:
            return None
        start, file, unit, numbers = self._places[at]
        return Place(file, unit, numbers[position - start])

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
        if self._rest is None or self._ahead:
            raise InvalidValueError("Ask for the writer before reading any document.")
        path = os.fspath(output)
        check_output_path(path, overwrite=overwrite, inputs=self.paths, allow_folder=True)
        self._writer = RecordWriter(path, self._sources, self._listing, self.paths, dry_run)
        self._writer.check(self._options, protect)
        return self._writer

    def digest(self) -> str:
        """Identify the input, so that a later run can tell whether it has the very same one.

        Call this before iterating. A pipe is read to its end, and saved in a temporary file.

        Returns:
            A hash of the names and the contents of the files.
        """
        self._save_pipes()
        whole = xxh3_128()
        for file in self._files:
            # A file that cannot be opened is reported when its turn comes to be read.
            with suppress(OSError, SourceError), _open(file) as content:
                name = b"" if file.is_pipe else os.fsencode(os.path.basename(file.path))
                whole.update(name + file_digest(content, xxh3_128).digest())
        return whole.hexdigest()

    def gone(self, index: "Index[Any]", *, force: bool = False) -> list[str]:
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
        gone, moved = [], self.moved(index)
        for source in self._sources if index.settings.id_type == "str" else ():
            if source != STDIN and os.path.isdir(source):
                gone += find_deleted_files(index, source, self._options, set(moved), force)
        return list(dict.fromkeys(gone + moved))

    def moved(self, index: "Index[Any]") -> list[str]:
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
        options, suited = self._options, (None, *formats.DOCUMENT_FORMATS)
        # A whole file's id is its path, so an index with another type of id holds only records.
        if options.lines or index.settings.id_type != "str":
            return []

        def read_file(file: InputFile) -> Reading:
            return Reading([file.path], [file], options, lambda error: None)

        files = [file for file in self._files if file.size and not file.is_pipe]
        files = [f for f in files if (options.format or formats.format_named_by(f.path)) in suited]
        return find_moved_files(index, files, read_file, options.base)

    @property
    def _files(self) -> list[InputFile]:
        return [file for file in self._listing if isinstance(file, InputFile)]

    def _save_pipes(self) -> None:
        for at, file in enumerate(self._listing):
            if isinstance(file, InputFile) and file.is_pipe and not file.saved:
                with _open(file) as pipe:
                    shutil.copyfileobj(pipe, saved := temporary_file())
                saved.flush()
                self._listing[at] = file._replace(saved=saved)

    def _replay(self) -> Iterator[RecordChunk | None]:
        while self._ahead:
            if chunk := self._ahead.pop(0):
                self.count = chunk.start + len(chunk)
            yield chunk

    def _read_files(self) -> Iterator[RecordChunk | None]:
        for file in self._listing:
            with closing(self._read_file(file)) as items:
                for item in self._writer.follow(file[0], items) if self._writer else items:
                    if isinstance(item, NeardexError):
                        if self._on_bad is None:
                            raise item
                        self.bad += 1
                        self._on_bad(item)
                    elif isinstance(item, Unread):
                        self.unread.append(item)
                        if self._on_unread:
                            self._on_unread(item)
                    elif not isinstance(item, Origin):
                        yield item and self._counted(item)
        self._is_good = not (self.bad or self.missed)

    def _read_file(self, file: InputFile | Unread) -> Generator[ReaderItem, None, None]:
        """Yield what the reader of the file's format yields, followed by its error if it fails.

        A folder may hold all sorts of files, so one that fails before its first document is
        reported as unread instead of as an error.
        """
        if isinstance(file, Unread):
            yield file
            return
        if file.size is None:
            yield None  # Opening a pipe can block, so announce a pause first.
        count_before = self.count
        failure: NeardexError | None = None
        try:
            formats.check_name(file, self._options)
            with _open(file) as content:
                self._stream = stream = ByteStream(content)
                for item in formats.read_file(stream, file, self._options, bool(self._writer)):
                    may_be_skipped = file.in_folder and self.count == count_before
                    if may_be_skipped and isinstance(item, NoSuchFieldError):
                        raise item
                    yield in_file(file.name, item) if isinstance(item, NeardexError) else item
        except (SourceError, errors.LimitError, errors.MissingExtraError) as error:
            failure = error
        except OSError as error:
            failure = SourceError(describe_os_error(error))
        except MemoryError:
            failure = errors.LimitError("a record does not fit in memory.")
        self._bytes_before += file.size or (self._stream.consumed if self._stream else 0)
        self._stream = None
        if self._is_repeat:
            _check_unchanged(file)
        if failure and file.in_folder and self.count == count_before:
            yield Unread(file.name, str(failure))
        elif failure:
            goes_on = self._on_bad and self.count > count_before
            rest = " The rest of the file was not read." if goes_on else ""
            yield in_file(file.name, failure, rest)

    def _counted(self, chunk: RecordChunk) -> RecordChunk:
        chunk.start, origin = self.count, chunk.origin
        if self._places and self.count - self._places[0][0] > 2 * _PLACES_KEPT:
            self._places = [p for p in self._places if p[0] + len(p[3]) > self.count - _PLACES_KEPT]
        self._places.append((self.count, origin.file, origin.unit, chunk.numbers))
        self.text_fields |= dict.fromkeys(origin.fields.text_names)
        # Looking at every record takes time, and a table whose columns are all known has no news.
        columns = set(map(str, origin.fields.metadata or ()))
        is_known = columns and not origin.fields.extra and columns <= self.metadata_fields.keys()
        if not is_known and len(self.metadata_fields) < _MAX_METADATA_FIELDS:
            names = set().union(*filter(None, chunk.metadata))
            self.metadata_fields |= dict.fromkeys(sorted(names))
        step = 2**self._halvings
        sampled = chunk.texts[-self.count % step :: step]
        self.text_starts += [text[:START_LENGTH] for text in sampled]
        while len(self.text_starts) > _STARTS_KEPT:
            del self.text_starts[1::2]
            self._halvings += 1
        self.count += len(chunk)
        self.empty += chunk.texts.count("")
        return chunk


def _check_unchanged(file: InputFile) -> None:
    if not file.is_pipe and stat_file(file.path)._replace(in_folder=file.in_folder) != file:
        raise SourceError(f"{file.name} changed while it was being read. Run the command again.")


def _documents(chunks: Iterable[RecordChunk | None]) -> Iterator[DocumentTuple]:
    return chain.from_iterable(chunk.documents() for chunk in chunks if chunk)
