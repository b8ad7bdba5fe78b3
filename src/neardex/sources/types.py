"""The types that the format readers, `Reading` and `RecordWriter` pass to one another."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from neardex.errors import NeardexError, SourceError

if TYPE_CHECKING:
    from neardex.ingest.stream import StreamItem

RecordText: TypeAlias = str | list[str]
RecordMetadata: TypeAlias = dict[str, Any] | None
DocumentTuple: TypeAlias = tuple[str, RecordText, RecordMetadata]
"""A document as a `Reading` yields it: `(id, text, metadata)`. The text may be a list of tokens."""


class Place(NamedTuple):
    """Where a document came from. It prints as `feed.csv, line 12`.

    Attributes:
        file: The file's path, or "stdin".
        unit: What `number` counts: "line", "row" or "record". It is empty for a whole file.
        number: The document's line, row or record in the file, counting from 1.
    """

    file: str
    unit: str = ""
    number: int = 0

    def __str__(self) -> str:
        return f"{self.file}, {self.unit} {self.number}" if self.unit else self.file


class Record(NamedTuple):
    """One document of a reading, with all that is needed to compare it with another in detail."""

    position: int
    id: str
    text: RecordText
    metadata: RecordMetadata = None
    place: Place | None = None
    parts: Mapping[str, RecordText] = {}
    other_fields: Mapping[str, str] = {}


class Unread(NamedTuple):
    """A file, or a part of one, that was not read. It prints as `scan.pdf: the reason`.

    Attributes:
        file: The path of the file or folder, or "stdin".
        reason: Why it was not read, in words for the user.
    """

    file: str
    reason: str

    def __str__(self) -> str:
        return f"{self.file}: {self.reason}"


class UnreadPart(Unread):
    """What was not read of a file that still gave a document."""

    __slots__ = ()


@dataclass(frozen=True)
class FileLayout:
    """How a file stores its records, in enough detail to write another file like it.

    Records from two files can go to the same output if the files' layouts are equal.
    """

    format: str
    columns: tuple[str, ...] = ()
    delimiter: str = ""
    schema: Any = field(default=None, hash=False)
    header: Any = field(default=b"", compare=False)
    """All that stands before the first record: UTF-8 bytes, or a sheet's title and rows."""
    encoding: str = field(default="utf-8", compare=False)
    bom: bytes = field(default=b"", compare=False)
    codec: str = field(default="", compare=False)
    """The compression inside a Parquet file, under the name that pyarrow's writer takes."""


class RecordOrigin(NamedTuple):
    """The file that records come from, its layout, and the unit in which they are numbered."""

    file: str
    unit: str
    layout: FileLayout
    text_fields: tuple[str, ...] = ()
    """The fields that the texts are made from, each as a message should name it."""

    def place(self, number: int) -> Place:
        return Place(self.file, self.unit, number)

    def error_at(self, number: int, reason: object) -> SourceError:
        kind = NoSuchFieldError if isinstance(reason, NoSuchFieldError) else SourceError
        return kind(f"{self.place(number)}: {reason}")


class RecordChunk(NamedTuple):
    """Consecutive documents from one file, stored as parallel columns.

    Columns let most of the work be done once for a chunk instead of once for each document. A chunk
    with no documents tells the writer the file's layout, so that a header is written even if no
    record follows it.
    """

    origin: RecordOrigin
    numbers: Sequence[int] = ()
    ids: Sequence[str] = ()
    texts: Sequence[RecordText] = ()
    metadata: Sequence[RecordMetadata] = ()
    originals: Any = ()
    """The records as the file has them, in the form that the layout's writer takes."""
    details: Callable[[int], tuple[Mapping[str, RecordText], Mapping[str, str]]] | None = None
    start: int = 0
    """The position of the first record in the reading."""

    def record(self, row: int) -> Record:
        """Return one record of the chunk, counting from 0."""
        place = self.origin.place(self.numbers[row])
        parts, others = self.details(row) if self.details else ({}, {})
        document = self.ids[row], self.texts[row], self.metadata[row]
        return Record(self.start + row, *document, place, parts, others)

    def items(self) -> "Iterable[StreamItem]":
        """Return the documents in the form that bulk calls take fastest."""
        from neardex.ingest.batch import Batch  # It loads numpy, which plain reading does not need.

        # A few records are batched with those that follow, and one past a limit is refused alone.
        if len(self.ids) >= 32:
            positions = range(self.start, self.start + len(self.ids))
            with suppress(NeardexError):
                return [Batch.from_columns(self.ids, self.texts, self.metadata, positions)]
        return zip(self.ids, self.texts, self.metadata, strict=True)


class NoSuchFieldError(SourceError):
    """A record or a table lacks a field that is needed."""


class FileReadError(Exception):
    """The rest of a file cannot be read. `Reading` turns this into a public error."""

    def __init__(self, reason: object, line: int = 0, kind: type[NeardexError] = SourceError):
        super().__init__(reason)
        self.line = line
        self.kind = kind

    def to_public_error(self, file: str) -> NeardexError:
        """Return the error for the caller, with the file's name and the line in its message."""
        return self.kind(f"{Place(file, 'line' if self.line else '', self.line)}: {self}")


ReaderItem: TypeAlias = RecordChunk | SourceError | Unread | None
"""What a reader yields: documents, the error of one bad record, a part that it passed over, or
`None` when a slow source has nothing more for the moment."""
