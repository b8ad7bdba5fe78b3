"""`RecordWriter`, which writes the records that `dedup` keeps in their original form."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, Self

from neardex.errors import InvalidValueError, SourceError
from neardex.outputs import atomic_folder, file_identity, is_device
from neardex.sources.compression import split_suffixes
from neardex.sources.files import HIDDEN, STDIN, InputFile, is_live_database
from neardex.sources.folder_output import FolderLayout, FolderOutput
from neardex.sources.formats import WHOLE_FILES, format_named_by
from neardex.sources.options import ReadOptions
from neardex.sources.output import new_file
from neardex.sources.sinks import Sink, file_sink
from neardex.sources.types import FileLayout, RecordChunk, RecordOrigin, Unread

# For each kind of layout, the formats that the suffix of its input or output file may name.
_SUFFIX_FORMATS = {
    "JSON Lines": ("jsonl", "json"),
    "a JSON array": ("json", "jsonl"),
    "CSV": ("csv", "tsv"),
    "Parquet": ("parquet",),
    "xlsx": ("xlsx",),
    "whole files": ("text", "html", "docx", "pdf", "eml"),
}
_ONE_FORMAT_ADVICE = (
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
        options: ReadOptions,
        inputs: list[str],
        protected: Iterable[str],
        dry_run: bool = False,
    ) -> None:
        self._dry_run = dry_run
        self._output = output
        self._inputs = inputs
        self._layout = FolderLayout(source for source in sources if source != STDIN)
        files = [file for file in listing if isinstance(file, InputFile)]
        self._has_pipe = any(file.path == STDIN or file.size is None for file in files)
        if self.names_folder:
            if self._has_pipe:
                raise InvalidValueError(
                    f"{output} is a folder, in which each output is named after its input, and a"
                    " pipe has no name. Give -o a file."
                )
            skipped = [
                each.file for each in listing if isinstance(each, Unread) and each.reason != HIDDEN
            ]
            paths = [*(file.path for file in files), *filter(os.path.isfile, skipped)]
            self._layout.check(paths, output, [*inputs, *paths, *protected])
        elif options.format is None and not options.lines:
            _check_same_format(files)
        self._stack = ExitStack()
        self._file: Any = None
        self._is_folder = False
        self._first: RecordOrigin | None = None
        self._sink: Sink | None = None
        self._folder: FolderOutput | None = None
        self._pending: deque[tuple[RecordOrigin, int, Any]] = deque()
        self._unread: dict[str, None] = {}
        self._empty: list[str] = []
        self._with_records: set[str] = set()
        self.copies_unread = True
        self._decided = 0  # How many records of the first pending chunk have had their verdict.

    def __enter__(self) -> Self:
        """Return the writer itself."""
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        """Complete the output, or discard it if the block raised an error.

        Raises:
            SourceError: If the output cannot be written.
        """
        with self._translate_write_errors():
            if error is not None:
                self._stack.__exit__(kind, error, traceback)
                return
            with self._stack:
                self._finish()

    @property
    def names_folder(self) -> bool:
        """Whether the output is an existing folder, or has a name that ends with a slash."""
        return self._output.endswith(os.sep) or os.path.isdir(self._output)

    @property
    def unread_files(self) -> list[str]:
        """The files so far that could not be read, if the output is a folder."""
        if not (self._folder or self.names_folder):
            return []
        paths = (path for path in self._unread if path not in self._with_records)
        return [path for path in paths if _can_be_copied(path) and os.path.getsize(path)]

    def find_leftovers(self) -> list[str]:
        """List the files that an output folder already has, under the names of inputs left out."""
        if self._folder is None:
            return []
        left_out = [*self._folder.dropped_files, *(() if self.copies_unread else self.unread_files)]
        targets = (self._layout.target(path, self._output) for path in left_out)
        return list(filter(os.path.lexists, targets))

    def keep_empty(self, path: str) -> None:
        """Keep a file that was read without a fault, and holds no document.

        The reading calls this. It has no effect if records are written to a single file.

        Args:
            path: The file's path.
        """
        self._empty.append(path)

    def keep_unread(self, path: str) -> None:
        """Keep a file that was not read in full, since nothing shows it to be a duplicate.

        The reading calls this. It has no effect if records are written to a single file.

        Args:
            path: The file's path.
        """
        self._unread[path] = None

    def _finish(self) -> None:
        if self._dry_run:
            return
        if self._first is None and self.names_folder:
            self._open_folder()
        paths = list(dict.fromkeys([*self._unread, *self._empty]))
        if self._folder:
            for origin, _, originals in self._pending:  # The last records may have been refused.
                self._folder.write(origin, originals[:1], [False])
            left_out = self._with_records.union(() if self.copies_unread else self.unread_files)
            for path in paths:
                if path not in left_out and _can_be_copied(path):
                    self._folder.copy(path)
        elif self._first is None or self._sink is None:  # No input makes an empty output.
            self._stack.enter_context(new_file(self._output, self._inputs))
        elif self._first.layout == WHOLE_FILES:
            self._sink(paths, list(map(_can_be_copied, paths)))

    def write(self, verdicts: Iterable[bool]) -> None:
        """Keep or drop each of the next documents, in the order in which they were read.

        Each call continues from the document at which the previous call stopped.

        Args:
            verdicts: True for each document to keep, and False for each to drop. It may be a
                generator that takes documents from the reading as it goes.

        Raises:
            InvalidValueError: If there are more verdicts than documents read.
            SourceError: If the output cannot be written.
            BrokenPipeError: If the output is a pipe and its reader has closed it.
        """
        verdicts = iter(verdicts)
        # Another program may be waiting for each record on a pipe.
        should_flush = is_device(self._output)
        for first in verdicts:
            if not self._pending:
                raise InvalidValueError("There are more verdicts than documents read.")
            origin, count, originals = self._pending[0]
            start = self._decided
            kept = [first, *islice(verdicts, count - start - 1)]
            self._decided = (start + len(kept)) % count
            if not self._decided:
                self._pending.popleft()
            records = originals[start : start + len(kept)]
            with self._translate_write_errors():
                if self._folder:
                    self._folder.write(origin, records, kept)
                elif self._sink:
                    self._sink(records, kept)
                if should_flush and self._file:
                    self._file.flush()

    def expect(self, chunk: RecordChunk) -> None:
        """Hold a chunk's original records until `write` is told which of them to keep.

        The reading calls this for every chunk, so applications do not need to.

        Args:
            chunk: The records that were just read. The first chunk decides the output's format.

        Raises:
            InvalidValueError: If the output's name does not suit the format of the input.
            SourceError: If the chunk differs from the first in format or columns, or if the output
                cannot be written.
        """
        origin = chunk.origin
        if self._first is None:
            self._first = origin
            with self._translate_write_errors():
                self._open(origin.layout)
        elif not self._is_folder and origin.layout != self._first.layout:
            formats = self._first.layout.format, origin.layout.format
            difference = (
                "have different columns or separators"
                if formats[0] == formats[1]
                else f"differ in format ({formats[0]}; {formats[1]})"
            )
            raise SourceError(
                f"{self._first.file} and {origin.file} {difference}. {_ONE_FORMAT_ADVICE}"
            )
        if chunk.ids:
            self._pending.append((origin, len(chunk.ids), chunk.originals))
            if self._folder and origin.layout is not WHOLE_FILES:
                self._with_records.add(origin.file)

    def _open(self, layout: FileLayout) -> None:
        """Open the output, given the layout of the first input."""
        output = self._output
        is_free = not os.path.exists(output) and not is_device(output)
        could_be_new_folder = is_free and split_suffixes(output) == ("", None)
        if self.names_folder or (
            layout == WHOLE_FILES and could_be_new_folder and not self._has_pipe
        ):
            self._is_folder = True
            if not self._dry_run:
                self._open_folder()
        else:
            self._open_file(layout)

    def _open_folder(self) -> None:
        draft = self._stack.enter_context(atomic_folder(self._output, self._inputs))
        self._folder = self._stack.enter_context(FolderOutput(self._layout, draft))

    def _open_file(self, layout: FileLayout) -> None:
        output = self._output
        if format_named_by(output) not in (None, "text", *_SUFFIX_FORMATS.get(layout.format, ())):
            advice = (
                "Give -o a folder to copy the kept files to, or a .txt file to list them in."
                if layout == WHOLE_FILES
                else "Give -o a name with the same suffix as the input."
            )
            raise InvalidValueError(
                f"{output} names another format than the input's ({layout.format}), and kept"
                f" records are written as they are. {advice}"
            )
        if self._dry_run:
            return
        self._file = self._stack.enter_context(new_file(output, self._inputs))
        self._sink = self._stack.enter_context(file_sink(layout, self._file))

    @contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        """Turn a failure to write into a `SourceError` that names the output."""
        try:
            yield
        except BrokenPipeError:
            raise  # A reader such as `head` closed the pipe, which is not a failure to report.
        except (OSError, UnicodeEncodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise SourceError(f"{self._output}: cannot be written ({reason}).") from error


def may_be_whole_file(file: InputFile, options: ReadOptions) -> bool:
    """Say whether a file's name and the options leave it possible that it is one document."""
    format = options.format or format_named_by(file.path)
    return not options.lines and format in (None, *_SUFFIX_FORMATS["whole files"])


def _can_be_copied(path: str) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    return not is_live_database(InputFile(path, os.path.getsize(path), file_identity(path)))


def _check_same_format(files: list[InputFile]) -> None:
    """Refuse files whose suffixes show different formats, before any of them is read."""
    kinds: dict[str, str] = {}
    for file in files:
        format = format_named_by(file.path)
        if kind := next((kind for kind, named in _SUFFIX_FORMATS.items() if format in named), None):
            kinds.setdefault(kind, file.name)
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise SourceError(
            f"{first} and {second} differ in format. {_ONE_FORMAT_ADVICE}"
            " In a folder, --glob chooses."
        )
