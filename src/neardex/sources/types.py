"""What the reader of each format hands on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from neardex.errors import NeardexError, SourceError

RecordText: TypeAlias = str | list[str]
RecordMetadata: TypeAlias = dict[str, Any] | None
DocumentTuple: TypeAlias = tuple[str, RecordText, RecordMetadata]


class Place(NamedTuple):
    """Where a document came from. It prints as `feed.csv, line 12`."""

    file: str
    unit: str = ""
    """One of "line", "row" or "record"; empty for a whole file."""
    number: int = 0

    def __str__(self) -> str:
        return f"{self.file}, {self.unit} {self.number}" if self.unit else self.file


class Unread(NamedTuple):
    """A file, or a part of one, that was passed over. It prints as `scan.pdf: the reason`."""

    file: str
    reason: str

    def __str__(self) -> str:
        return f"{self.file}: {self.reason}"


@dataclass(frozen=True)
class FileLayout:
    """How a file holds its records: all that a writer needs to make another like it.

    Records can share an output if their layouts are equal.
    """

    format: str
    columns: tuple[str, ...] = ()
    delimiter: str = ""
    schema: Any = field(default=None, hash=False)
    header: Any = field(default=b"", compare=False)
    """All that stands before the first record: UTF-8 bytes, or a sheet's title and rows."""
    encoding: str = field(default="utf-8", compare=False)
    bom: bytes = field(default=b"", compare=False)


class RecordOrigin(NamedTuple):
    """A file that records come from, and what their numbers count."""

    file: str
    unit: str
    layout: FileLayout

    def place(self, number: int) -> Place:
        return Place(self.file, self.unit, number)

    def error_at(self, number: int, reason: object) -> SourceError:
        kind = NoSuchFieldError if isinstance(reason, NoSuchFieldError) else SourceError
        return kind(f"{self.place(number)}: {reason}")


class RecordChunk(NamedTuple):
    """Documents from one file, column by column, so that no Python code runs for each."""

    origin: RecordOrigin
    numbers: Sequence[int] = ()
    ids: Sequence[str] = ()
    texts: Sequence[RecordText] = ()
    metadata: Sequence[RecordMetadata] = ()
    originals: Any = ()
    """The records as the file has them, in the form that the layout's writer takes."""


class NoSuchFieldError(SourceError):
    """A record or a table lacks a field that is needed."""


class FileReadError(Exception):
    """The rest of a file cannot be read. `Reading` adds the file's name and makes it public."""

    def __init__(self, reason: object, line: int = 0, kind: type[NeardexError] = SourceError):
        super().__init__(reason)
        self.line = line
        self.kind = kind

    def to_public_error(self, file: str) -> NeardexError:
        return self.kind(f"{Place(file, 'line' if self.line else '', self.line)}: {self}")


ReaderItem: TypeAlias = RecordChunk | SourceError | Unread | None
"""What a reader yields: documents, the error of one bad record, a part that it passed over, or
`None` when a slow source has nothing more for the moment."""
