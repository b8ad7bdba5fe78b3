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
from neardex.sources.files import STDIN, InputFile, is_live_database
from neardex.sources.formats import WHOLE_FILES, format_named_by
from neardex.sources.options import ReadOptions
from neardex.sources.output import new_file
from neardex.sources.sinks import Sink, copying_sink, file_sink
from neardex.sources.types import RecordChunk, RecordOrigin

# For each kind of layout, the formats that the suffix of its input or output file may name.
_SUFFIX_FORMATS = {
    "JSON Lines": ("jsonl", "json"),
    "a JSON array": ("json", "jsonl"),
    "CSV": ("csv", "tsv"),
    "Parquet": ("parquet",),
    "xlsx": ("xlsx",),
    "whole files": ("text", "html", "docx", "pdf", "eml"),
}
_ONE_FORMAT_ADVICE = "Kept records are written as they are, so give sources of one kind at a time."


class RecordWriter:
    """Writes chosen records of a `Reading` in the same form that they had in their files.

    Get one from `Reading.writer`, and use it in a `with` block. The output file appears only if
    the block succeeds. The output is opened when the first records are read, so iterating the
    reading raises `InvalidValueError` if its name does not suit their format, and `SourceError` if
    a later file has another format or other columns.

    Example:
        with reading.writer("clean.csv") as writer:
            writer.write(is_new(text) for id, text, metadata in reading)
    """

    def __init__(
        self,
        output: str,
        sources: list[str],
        files: list[InputFile],
        options: ReadOptions,
        inputs: list[str],
    ) -> None:
        self._output = output
        self._inputs = inputs
        self._paths = [os.path.abspath(source) for source in sources if source != STDIN]
        if options.format is None and not options.lines:
            _check_same_format(files)
        self._stack = ExitStack()
        self._file: Any = None
        self._first: RecordOrigin | None = None
        self._sink: Sink | None = None
        self._pending: deque[tuple[int, Any]] = deque()
        self._unread: dict[str, None] = {}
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

    def keep_unread(self, path: str) -> None:
        """Keep a file that was not read in full, since nothing shows it to be a duplicate.

        The reading calls this. It has an effect only if the documents are whole files.

        Args:
            path: The file's path.
        """
        self._unread[path] = None

    def _finish(self) -> None:
        if self._first is None and self.names_folder:
            self._first = RecordOrigin(self._output, "", WHOLE_FILES)
            self._sink = self._open(self._first)
        if self._first is None or self._sink is None:  # No input makes an empty output.
            self._stack.enter_context(new_file(self._output, self._inputs))
        elif self._first.layout == WHOLE_FILES:
            paths = list(self._unread)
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
            if not self._pending or self._sink is None:
                raise InvalidValueError("There are more verdicts than documents read.")
            count, originals = self._pending[0]
            start = self._decided
            kept = [first, *islice(verdicts, count - start - 1)]
            self._decided = (start + len(kept)) % count
            if not self._decided:
                self._pending.popleft()
            with self._translate_write_errors():
                self._sink(originals[start : start + len(kept)], kept)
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
                self._sink = self._open(origin)
        elif origin.layout is not self._first.layout and origin.layout != self._first.layout:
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
            self._pending.append((len(chunk.ids), chunk.originals))

    def _open(self, origin: RecordOrigin) -> Sink:
        """Open the output, and return the function that writes records of this layout to it."""
        output, layout = self._output, origin.layout
        names_folder = self.names_folder
        could_be_new_folder = split_suffixes(output) == ("", None) and not os.path.isfile(output)
        if layout == WHOLE_FILES and (
            names_folder or (could_be_new_folder and not is_device(output))
        ):
            folders = [p if os.path.isdir(p) else os.path.dirname(p) for p in self._paths]
            draft = self._stack.enter_context(atomic_folder(output, self._inputs))
            return copying_sink(os.path.commonpath(folders or ["."]), draft)
        if names_folder:
            raise InvalidValueError(f"{output} is a folder. Give -o a file for the kept records.")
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
        self._file = self._stack.enter_context(new_file(output, self._inputs))
        return self._stack.enter_context(file_sink(layout, self._file))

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
