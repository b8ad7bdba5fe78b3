"""The sources of a command as one stream for the library, with an account of what was not read."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated, Any

import neardex
from neardex.cli.options import option
from neardex.cli.progress import working
from neardex.cli.terminal import counted, screen
from neardex.errors import NeardexError, SourceError

if TYPE_CHECKING:
    from neardex.ingest.collect import OnError
    from neardex.sources import Reading

_SKIPPED_KEPT = 100


def _input(metavar: str | None, help: str, *names: str) -> Any:
    return option(metavar, help, *names, section="Input")


@dataclasses.dataclass(frozen=True)
class Input:
    """The keywords of `neardex.sources.read`, as options."""

    text_fields: Annotated[
        list[str] | None,
        _input("FIELD", "The text: a name, a.path or a column number. Repeatable.", "--text-field"),
    ] = None
    id_field: Annotated[str | None, _input("FIELD", "The id. Default: id, or one is made.")] = None
    metadata_fields: Annotated[
        list[str] | None,
        _input("FIELD", "Keep only these fields, not all. Repeatable.", "--metadata-field"),
    ] = None
    header: Annotated[bool | None, _input(None, "Whether a table names its columns.")] = None
    delimiter: Annotated[str | None, _input("CHAR", "What separates columns, or 'tab'.")] = None
    short_rows: Annotated[
        bool, _input(None, "Rows may end early; none is a broken line.", "--short-rows")
    ] = False
    sheet: Annotated[str | None, _input("NAME", "The sheet of a workbook.")] = None
    lines: Annotated[bool, _input(None, "Each line is a document.", "--lines")] = False
    encoding: Annotated[str | None, _input("NAME", "Default: UTF-8, or as a BOM says.")] = None
    glob: Annotated[
        list[str] | None, _input("PATTERN", "Which files of a folder to read. Repeatable.")
    ] = None
    input_format: Annotated[
        str | None, _input("NAME", "Such as csv, jsonl or text, whatever the suffix.")
    ] = None
    skip_bad: Annotated[bool, _input(None, "Name each bad record, and go on.", "--skip-bad")] = (
        False
    )


class Feed:
    """Making one lists the sources, so a missing one is an error before anything is written."""

    def __init__(self, sources: Sequence[str], input: Input, index_file: str | None) -> None:
        from neardex.sources import index_files, read

        keywords = dict(vars(input))
        keywords["format"] = keywords.pop("input_format")
        keywords["metadata_fields"] = input.metadata_fields or None
        skip_bad = keywords.pop("skip_bad")
        self.skipped = 0
        self._first_skipped: list[str] = []
        self._globs = input.glob or []
        self.on_error: OnError | None = self._skip if skip_bad else None
        self._read = functools.partial(
            read,
            *sources,
            **keywords,
            base=index_file and os.path.dirname(index_file),
            # The shell may have pointed standard output at a file in one of the folders.
            exclude=["/dev/stdout", *(index_files(index_file) if index_file else ())],
        )
        self.reading = self._read(
            on_bad=self.on_error, on_unread=lambda unread: screen.warn(f"Not read: {unread}")
        )

    def second_reading(self) -> "Reading":
        """The same files again, with no word of the faults that the first reading reports."""
        return self._read(on_bad=self.on_error and (lambda error: None))

    @property
    def is_live(self) -> bool:
        """Whether a source is a pipe, whose writer may be waiting for answers."""
        return self.reading.bytes_total is None

    def documents(self, *, may_be_none: bool = False) -> Iterator[Any]:
        """The documents, with a `FLUSH` wherever a pipe pauses.

        The first of a file is read at once, so that a wrong option leaves no empty index behind.
        """
        flush = [neardex.FLUSH]
        stream = chain.from_iterable(chain(burst, flush) for burst in self.reading.bursts())
        if self.is_live:
            return stream
        first = list(islice(stream, 1))
        if not (first or may_be_none):
            self._refuse_if_all_unread()
        return chain(first, stream)

    def passed_over(self) -> Iterator[str]:
        """A line for each input that went unread. Iterate it after the documents."""
        yield from self._idle_globs()
        yield from map(str, self.reading.missed)
        yield from self._first_skipped
        if more := self.skipped - len(self._first_skipped):
            yield f"{counted(more, 'more bad record')}."

    @contextlib.contextmanager
    def consumed(self, verb: str) -> Iterator[None]:
        """Show progress, give any error its file and line, and sum up what was passed over."""
        try:
            with working(verb, self.reading):
                yield
        except NeardexError as error:
            raise self._placed(error) from None
        reading = self.reading
        for line in self._idle_globs():
            screen.warn(line)
        if reading.unread:
            screen.warn(f"{counted(len(reading.unread), 'file')} not read, or not in full.")
        if self.skipped:
            screen.warn(f"{counted(self.skipped, 'bad record')} skipped.")
        if reading.empty:
            screen.warn(f"{counted(reading.empty, 'document')} had no text to match.")

    def _idle_globs(self) -> Iterator[str]:
        if self._globs and not self.reading.count:
            yield f"No document was found with --glob {' or '.join(map(repr, self._globs))}."

    def _refuse_if_all_unread(self) -> None:
        if missed := len(self.reading.missed):
            raise SourceError(f"No document was read, and {counted(missed, 'file')} passed over.")

    def _skip(self, error: NeardexError) -> None:
        self.skipped += 1
        line = str(self._placed(error))
        if self.skipped <= _SKIPPED_KEPT:
            self._first_skipped.append(line)
        screen.warn(f"Skipped: {line}")

    def _placed(self, error: NeardexError) -> NeardexError:
        if error.position is None or not (place := self.reading.place(error.position)):
            return error
        placed = SourceError(f"{place}: {error.args[0]}")
        placed.committed = error.committed
        return placed
