"""`RecordWriter`, which writes the records that `dedup` keeps in their original form."""

import codecs
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import compress, islice
from typing import Any, Self

from neardex.errors import InvalidValueError, SourceError
from neardex.outputs import atomic_folder, is_device
from neardex.permissions import permission_limit
from neardex.sources.files import HIDDEN, STDIN, InputFile, file_id, is_live_database, stat_file
from neardex.sources.formats import DOCUMENT_FORMATS, format_named_by
from neardex.sources.options import ReadOptions
from neardex.sources.parquet import parquet_sink
from neardex.sources.records import WHOLE_FILES, FileLayout, Origin, ReaderItem, RecordChunk, Unread
from neardex.sources.streams import new_file, split_suffixes

_Sink = Callable[[Any, list[bool]], object]
"""A function that takes original records and a flag for each, and writes those flagged True."""

# For each kind of layout, the formats that the suffix of its input or output file may name.
_SUFFIX_FORMATS = {
    "JSON Lines": ("jsonl", "json"),
    "a JSON array": ("json", "jsonl"),
    "CSV": ("csv", "tsv"),
    "Parquet": ("parquet",),
    "xlsx": ("xlsx",),
    "whole files": DOCUMENT_FORMATS,
}
_ONE_KIND_ADVICE = (
    "Kept records are written as they are, so give sources of one kind at a time, or give -o a"
    " folder, as in clean/, for one output for each input."
)


class RecordWriter:
    """Writes chosen records of a `Reading` in the same form that they had in their files.

    Get one from `Reading.writer`, and use it in a `with` block. The output file appears only if
    the block succeeds. The output is opened when the first records are read, so iterating the
    reading raises `InvalidValueError` if its name does not suit their format, and `SourceError` if
    a later file has another format or other columns. A folder takes any mix of formats, since it
    gets one output for each input file.

    Attributes:
        names_folder: Whether the output is a folder: it exists, its name ends with a slash, or
            it has no suffix and the documents have turned out to be whole files.
        copies_unread: Whether a folder gets a copy of the `unread_files`. By default it does.

    Example:
        with reading.writer("clean.csv") as writer:
            writer.write(is_new(text) for id, text, metadata in reading)
    """

    def __init__(
        self,
        output: str,
        sources: list[str],
        listing: list[InputFile | Unread],
        inputs: list[str],
        dry_run: bool,
    ) -> None:
        self._output, self._listing, self._inputs, self._dry_run = output, listing, inputs, dry_run
        self._files = [file for file in listing if isinstance(file, InputFile)]
        self.names_folder = output.endswith(os.sep) or os.path.isdir(output)
        self.copies_unread = True
        paths = [os.path.abspath(source) for source in sources if source != STDIN]
        self._folders = list(filter(os.path.isdir, paths))
        parents = [path if path in self._folders else os.path.dirname(path) for path in paths]
        self._root = os.path.commonpath(parents or ["."])
        self._stack, self._open_output = ExitStack(), ExitStack()
        self._first: Origin | None = None
        self._sink: _Sink = lambda originals, kept: None
        self._file: Any = None
        self._draft = ""
        self._pending: deque[RecordChunk] = deque()
        self._decided = 0  # How many records of the first pending chunk have had their verdict.
        self._current = ""  # The input whose output is open, if each has its own.
        self._whole: dict[str, bool] = {}  # The files to keep as they are, and which are unread.
        self._dropped: list[str] = []

    def __enter__(self) -> Self:
        """Return the writer itself."""
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        """Complete the output, or discard it if the block raised an error.

        Raises:
            SourceError: If the output cannot be written.
        """
        with self._naming_the_output():
            if error is not None:
                self._stack.__exit__(kind, error, traceback)
                return
            with self._stack:
                self._finish()

    @property
    def unread_files(self) -> list[str]:
        """The files so far that could not be read, or not in full, if the output is a folder."""
        paths = [path for path in self._whole if self._whole[path] and os.path.getsize(path)]
        return paths if self.names_folder else []

    def find_leftovers(self) -> list[str]:
        """List the files that an output folder already has, under the names of inputs left out."""
        left_out = [*self._dropped, *(() if self.copies_unread else self.unread_files)]
        return list(filter(os.path.lexists, (self._target(p, self._output) for p in left_out)))

    def write(self, verdicts: Iterable[bool]) -> None:
        """Keep or drop each of the next documents, in the order in which they were read.

        Each call continues from the document at which the previous call stopped. A file that was
        only partly read is kept, whatever its verdict.

        Args:
            verdicts: True for each document to keep, and False for each to drop. It may be a
                generator that takes documents from the reading as it goes.

        Raises:
            InvalidValueError: If there are more verdicts than documents read.
            SourceError: If the output cannot be written.
            BrokenPipeError: If the output is a pipe and its reader has closed it.
        """
        verdicts = iter(verdicts)
        for first in verdicts:
            if not self._pending:
                raise InvalidValueError("There are more verdicts than documents read.")
            chunk, start = self._pending[0], self._decided
            kept = [first, *islice(verdicts, len(chunk) - start - 1)]
            self._decided = (start + len(kept)) % len(chunk)
            if not self._decided:
                self._pending.popleft()
            with self._naming_the_output():
                self._write(chunk, start, kept)

    def check(self, options: ReadOptions, protected: Iterable[str]) -> None:
        """Refuse an output that the names of the files show to be impossible.

        `Reading.writer` calls this.

        Args:
            options: How the files are read.
            protected: Other files that an output in a folder must not replace.

        Raises:
            InvalidValueError: With the reason, and what to do about it.
        """
        if self.names_folder:
            self._check_folder(protected)
        elif options.format is None and not options.lines:
            kinds: dict[str, str] = {}
            for file in self._files:
                format = format_named_by(file.path)
                if format and split_suffixes(file.path)[0] != ".txt":  # That may be a table.
                    kind = next(kind for kind, named in _SUFFIX_FORMATS.items() if format in named)
                    kinds.setdefault(kind, file.name)
            if len(kinds) > 1:
                first, second, *_ = kinds.values()
                raise SourceError(f"{first} and {second} differ in format. {_ONE_KIND_ADVICE}")

    def follow(self, path: str, items: Iterable[ReaderItem]) -> Iterator[ReaderItem]:
        """Take note of what is read from one file. The reading calls this.

        Records are held until `write` is told which of them to keep. A file that gives none, or is
        only partly read, is kept as it is, since nothing shows it to be a duplicate.

        Args:
            path: The file's path.
            items: What its reader yields.

        Yields:
            The same items.

        Raises:
            InvalidValueError: If the output's name does not suit the format of the input.
            SourceError: If the records differ from the first in format or columns, or if the output
                cannot be written.
        """
        is_kept_whole, is_unread = os.path.isfile(path) and os.access(path, os.R_OK), False
        for item in items:
            if isinstance(item, RecordChunk):
                self._pending.append(item)
                self._expect(item.origin)
                is_kept_whole &= item.partly_read
            elif isinstance(item, Origin):
                self._expect(item)
            elif item is not None:
                is_unread = True
                is_kept_whole &= item != Unread(path, HIDDEN)
            yield item
        if is_kept_whole and not is_live_database(stat_file(path)):
            self._whole[path] = is_unread

    def _expect(self, origin: Origin) -> None:
        if self._first is None:
            self._first = origin
            with self._naming_the_output():
                self._open(origin)
        elif not self.names_folder and origin.layout != self._first.layout:
            first, other = self._first.layout.format, origin.layout.format
            problem = f"differ in format ({first}; {other})"
            problem = "have different columns or separators" if first == other else problem
            raise SourceError(f"{self._first.file} and {origin.file} {problem}. {_ONE_KIND_ADVICE}")

    def _check_folder(self, protected: Iterable[str]) -> None:
        if any(file.is_pipe for file in self._files):
            raise InvalidValueError(
                f"{self._output} is a folder, in which each output is named after its input, and a"
                " pipe has no name. Give -o a file."
            )
        paths = [each[0] for each in self._listing if each[1] != HIDDEN and os.path.isfile(each[0])]
        # A link among a target's folders can lead anywhere, even back to the sources.
        used = [*self._inputs, *paths, *protected] if os.path.isdir(self._output) else []
        taken = {file_id(each, None) for path in used for each in (path, os.path.realpath(path))}
        claimed: set[str] = set()
        for path in paths:
            target = self._target(path, self._output)
            if (name := file_id(target, None)) in taken:
                raise InvalidValueError(
                    f"The output for {path} would be {target}, which this command also reads or"
                    " writes. Name another folder."
                )
            if name in claimed:
                raise self._clash(path)
            if obstacle := _obstacle(target):
                raise InvalidValueError(
                    f"The output for {path} cannot be written, because {obstacle} is in the way."
                )
            claimed.add(name)

    def _open(self, origin: Origin) -> None:
        """Check the output against the layout of the first input, and open it."""
        output, layout, named = self._output, origin.layout, format_named_by(self._output)
        is_new = not os.path.exists(output) and not is_device(output)
        if layout == WHOLE_FILES and is_new and split_suffixes(output) == ("", None):
            self.names_folder |= not any(file.is_pipe for file in self._files)
        if self.names_folder:
            self._open_folder()
            return
        if named not in (None, "text", *_SUFFIX_FORMATS.get(layout.format, ())):
            advice = "Give -o a name with the same suffix as the input."
            if layout == WHOLE_FILES:
                advice = "Give -o a folder to copy the kept files to, or a .txt file to list them."
            raise InvalidValueError(
                f"{output} names another format than the input's ({layout.format}), and kept"
                f" records are written as they are. {advice}"
            )
        is_lone_text = self._inputs == [origin.file] and format_named_by(origin.file) == "text"
        if layout == WHOLE_FILES and is_lone_text and not is_device(output):
            raise InvalidValueError(
                f"{origin.file} is read as one document, so {output} would hold only its path. If"
                " each line is a document, pass --lines."
            )
        if not self._dry_run:
            self._file = self._stack.enter_context(new_file(output, self._inputs))
            self._sink = self._stack.enter_context(_new_sink(layout, self._file))

    def _open_folder(self) -> None:
        if not self._dry_run:
            self._draft = self._stack.enter_context(atomic_folder(self._output, self._inputs))
            self._stack.enter_context(self._open_output)

    def _write(self, chunk: RecordChunk, start: int, kept: list[bool]) -> None:
        path, layout = chunk.origin.file, chunk.origin.layout
        if layout == WHOLE_FILES:
            if kept[0] and not chunk.partly_read:
                self._copy(path)
            elif self.names_folder and not chunk.partly_read:
                self._dropped.append(path)
        else:
            if self._draft and path != self._current:
                self._current = path
                self._open_output.close()  # The records come file by file.
                with open(path, "rb") as source:
                    output = new_file(self._claim(path), [path, *self._folders], source.read(16))
                file = self._open_output.enter_context(output)
                self._sink = self._open_output.enter_context(_new_sink(layout, file))
            self._sink(chunk.originals[start : start + len(kept)], kept)
        if self._file and is_device(self._output):
            self._file.flush()  # Another program may be waiting for each record.

    def _copy(self, path: str) -> None:
        """List a whole file, or copy it and keep it as private as the folders around it did."""
        if self._draft:
            target = shutil.copy2(path, self._claim(path))
            limit = permission_limit(target, [path, *self._folders])
            os.chmod(target, os.stat(path).st_mode & limit)
        elif self._first and self._first.layout == WHOLE_FILES:
            self._sink([os.fsencode(path) + b"\n"], [True])

    def _finish(self) -> None:
        if self._first is None and self.names_folder:
            self._open_folder()
        elif self._first is None and not self._dry_run:  # No input makes an empty output.
            self._stack.enter_context(new_file(self._output, self._inputs))
        for chunk in self._pending:  # The last records may have been refused.
            self._write(chunk, 0, [False])
        left_out = set(() if self.copies_unread else self.unread_files)
        for path in self._whole:
            if path not in left_out:
                self._copy(path)

    def _target(self, path: str, folder: str) -> str:
        """Return where an input's output goes, which is its path below the sources' folder."""
        return os.path.join(folder, os.path.relpath(path, self._root))

    def _claim(self, path: str) -> str:
        """Return the path of an input's output in the draft, and make the folders around it."""
        target = self._target(path, self._draft)
        # Only the file system knows which names are the same to it, as `a.csv` and `A.csv` may be.
        if os.path.lexists(target):
            raise self._clash(path)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        return target

    def _clash(self, path: str) -> InvalidValueError:
        return InvalidValueError(
            f"{path} and another input would both be written as {self._target(path, '')}."
            " Rename one of them."
        )

    @contextmanager
    def _naming_the_output(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise  # A reader such as `head` closed the pipe, which is not a failure to report.
        except (OSError, UnicodeEncodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise SourceError(f"{self._output}: cannot be written ({reason}).") from error


def _obstacle(target: str) -> str | None:
    """Return the folder that has a new file's name, or the file that has its folder's name."""
    if os.path.isdir(target) and not os.path.islink(target):
        return target
    folder = os.path.dirname(target)
    while folder and not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    return None if os.path.isdir(folder or ".") else folder


def _new_sink(layout: FileLayout, file: Any) -> AbstractContextManager[_Sink]:
    """Entering the result writes any header. Leaving it writes what the format needs at the end."""
    if layout.format == "xlsx":
        from neardex.sources.office import xlsx_sink  # zipfile is slow to import.

        return xlsx_sink(layout, file)
    return (parquet_sink if layout.format == "Parquet" else _text_sink)(layout, file)


@contextmanager
def _text_sink(layout: FileLayout, file: Any) -> Iterator[_Sink]:
    """Write lines, or the items of a JSON array, in the encoding that they came in."""
    (bom, encoding), is_array = layout.encoding, layout.format == "a JSON array"
    encode = codecs.getincrementalencoder(encoding)().encode
    line_end = b"\r\n" if layout.start.endswith(b"\r\n") else b"\n"
    separator, end = b"", b"]\n"

    def emit(content: bytes) -> None:
        file.write(content if encoding == "utf-8" else encode(content.decode()))

    def write(records: list[bytes], kept: list[bool]) -> None:
        nonlocal separator, end
        if content := (b"," if is_array else b"").join(compress(records, kept)):
            emit(separator + content)
            # If a file did not end with a line break, one is added before the next file's records.
            separator = b"," if is_array else b"" if content.endswith((b"\n", b"\r")) else line_end
            if content.startswith((b"\n", b"\r\n")):  # The array is indented.
                end = b"\n]\n" if content.startswith(b"\n") else b"\r\n]\r\n"

    file.write(bom)
    emit(b"[" if is_array else b"")
    write([layout.start], [True])
    yield write
    emit(end if is_array else b"")
