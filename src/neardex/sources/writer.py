"""The output of `dedup`: the records that are kept, as their files had them."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, Self

from neardex.errors import InvalidValueError, SourceError
from neardex.outputs import atomic_folder, is_device
from neardex.sources.compression import split_suffixes
from neardex.sources.files import STDIN, InputFile
from neardex.sources.formats import WHOLE_FILES, format_named_by
from neardex.sources.options import ReadOptions
from neardex.sources.output import new_file
from neardex.sources.sinks import Sink, copying_sink, file_sink
from neardex.sources.types import RecordChunk, RecordOrigin

# The formats, as suffixes name them, that each layout may be found under and written to.
_NAMED = {
    "JSON Lines": ("jsonl", "json"),
    "a JSON array": ("json", "jsonl"),
    "CSV": ("csv", "tsv"),
    "Parquet": ("parquet",),
    "xlsx": ("xlsx",),
    "whole files": ("text", "html", "docx", "pdf"),
}
_ONE_FORMAT = "Kept records are written as they are, so give sources of one kind at a time."


class RecordWriter:
    """Writes the kept records of a `Reading`. A file appears only if the `with` block succeeds.

    with reading.writer("clean.csv") as writer:
        writer.write(is_new(text) for id, text, metadata in reading)
    """

    def __init__(
        self, output: str, sources: list[str], files: list[InputFile], options: ReadOptions
    ) -> None:
        self._output = output
        self._paths = [os.path.abspath(source) for source in sources if source != STDIN]
        if options.format is None and not options.lines:
            _check_one_kind(files)
        self._stack = ExitStack()
        self._file: Any = None
        self._first: RecordOrigin | None = None
        self._sink: Sink | None = None
        self._pending: deque[tuple[int, Any]] = deque()
        self._settled = 0  # How many records of the first pending batch have had their verdict.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        with self._writing():
            if error is None and self._sink is None:  # No input makes an empty output.
                is_folder = self._output.endswith(os.sep) or os.path.isdir(self._output)
                self._stack.enter_context((atomic_folder if is_folder else new_file)(self._output))
            self._stack.__exit__(kind, error, traceback)

    def write(self, verdicts: Iterable[bool]) -> None:
        """Take a verdict for each of the next documents, in order: true to keep it.

        `verdicts` may be lazy, and pull documents from the reading as it goes.
        """
        verdicts, is_watched = iter(verdicts), is_device(self._output)
        for first in verdicts:
            if not self._pending or self._sink is None:
                raise InvalidValueError("There are more verdicts than documents read.")
            count, originals = self._pending[0]
            start = self._settled
            kept = [first, *islice(verdicts, count - start - 1)]
            self._settled = (start + len(kept)) % count
            if not self._settled:
                self._pending.popleft()
            with self._writing():
                self._sink(originals[start : start + len(kept)], kept)
                if is_watched and self._file:
                    self._file.flush()

    def expect(self, chunk: RecordChunk) -> None:
        """Hold a batch's originals until their verdicts come. The reading calls this."""
        origin = chunk.origin
        if self._first is None:
            self._first = origin
            with self._writing():
                self._sink = self._open(origin)
        elif origin.layout is not self._first.layout and origin.layout != self._first.layout:
            formats = self._first.layout.format, origin.layout.format
            difference = (
                "have different columns or separators"
                if formats[0] == formats[1]
                else f"differ in format ({formats[0]}; {formats[1]})"
            )
            raise SourceError(f"{self._first.file} and {origin.file} {difference}. {_ONE_FORMAT}")
        if chunk.ids:
            self._pending.append((len(chunk.ids), chunk.originals))

    def _open(self, origin: RecordOrigin) -> Sink:
        output, layout = self._output, origin.layout
        names_folder = output.endswith(os.sep) or os.path.isdir(output)
        bare = split_suffixes(output) == ("", None) and not os.path.isfile(output)
        if layout == WHOLE_FILES and (names_folder or (bare and not is_device(output))):
            folders = [p if os.path.isdir(p) else os.path.dirname(p) for p in self._paths]
            draft = self._stack.enter_context(atomic_folder(output))
            return copying_sink(os.path.commonpath(folders), draft)
        if names_folder:
            raise InvalidValueError(f"{output} is a folder. Give -o a file for the kept records.")
        if format_named_by(output) not in (None, "text", *_NAMED.get(layout.format, ())):
            advice = (
                "Give -o a folder to copy the kept files to, or a .txt file to list them in."
                if layout == WHOLE_FILES
                else "Give -o a name with the same suffix as the input."
            )
            raise InvalidValueError(
                f"{output} names another format than the input's ({layout.format}), and kept"
                f" records are written as they are. {advice}"
            )
        self._file = self._stack.enter_context(new_file(output))
        return self._stack.enter_context(file_sink(layout, self._file))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise  # The reader of the pipe has had enough, which is no fault.
        except (OSError, UnicodeEncodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise SourceError(f"{self._output}: cannot be written ({reason}).") from error


def _check_one_kind(files: list[InputFile]) -> None:
    """Refuse a mix that the names give away, before any work is done."""
    kinds: dict[str, str] = {}
    for file in files:
        format = format_named_by(file.path)
        if kind := next((kind for kind, named in _NAMED.items() if format in named), None):
            kinds.setdefault(kind, file.name)
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise SourceError(
            f"{first} and {second} differ in format. {_ONE_FORMAT} In a folder, --glob chooses."
        )
