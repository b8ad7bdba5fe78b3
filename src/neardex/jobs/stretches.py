"""Opening an input so that it can be read more than once.

A *stretch* is the part of an input that is decided at one time. Files, tables and lists are one
stretch each. A pipe or an iterator may never end, so it is cut wherever it pauses, and whenever
enough has been read ahead.
"""

import abc
import bisect
import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar, runtime_checkable

from neardex import metadata
from neardex.errors import NeardexError
from neardex.ingest.batch import Batch
from neardex.ingest.disk_list import DiskList
from neardex.ingest.pipeline import collect_documents_or_texts
from neardex.ingest.stream import OnError, RecordSource, StreamItem
from neardex.settings import Settings
from neardex.sources.records import Record
from neardex.text import encoding

STRETCH_RECORDS, STRETCH_BYTES = 20_000, 2**25

_T = TypeVar("_T")


class Chunk(Protocol):
    """Consecutive records of a file or a table, of which the first is at position `start`."""

    @property
    def start(self) -> int: ...
    @property
    def has_parts(self) -> bool: ...
    @property
    def texts(self) -> Sequence[Any]: ...
    def items(self) -> Iterable[StreamItem]: ...
    def records(self, rows: Sequence[int]) -> Iterator[Record]: ...
    def __len__(self) -> int: ...


@runtime_checkable
class ChunkSource(Protocol):
    """A source that knows the parts of its records, such as a `Reading`."""

    def chunks(self) -> Iterator[Chunk | None]: ...
    def skim(self) -> "ChunkSource": ...


class Stretch(abc.ABC):
    """Some consecutive records of an input.

    Attributes:
        is_whole: Whether they are all of the input.
        has_parts: Whether any may have parts, or other fields. It is known after `batches`.
    """

    is_whole, has_parts = True, False

    @abc.abstractmethod
    def batches(self) -> Iterator[Batch]:
        """Check the records, and report the bad ones. This is called once."""

    @abc.abstractmethod
    def records(self, positions: Sequence[int] | None = None) -> Iterator[Record]:
        """Read again the records at some ascending positions, or all of them."""


def open_stretches(
    documents: Any,
    settings: Settings,
    signature_length: int | None,
    on_error: OnError | None,
    *,
    may_cut: bool,
) -> Iterator[Stretch]:
    """Open what `neardex.dedup` takes. Unless it `may_cut` it, all of it is one stretch."""

    def check(source: Any, on_error: OnError | None = on_error) -> Iterator[Batch]:
        return collect_documents_or_texts(source, on_error, settings, signature_length)

    if isinstance(documents, ChunkSource):
        if may_cut and getattr(documents, "bytes_total", 0) is None:
            runs = _read_ahead(documents.chunks(), lambda chunk: chunk.texts)
            return (_Chunks(run, run.__iter__, check, run[0].start, is_whole=False) for run in runs)
        documents.skim()  # This saves a pipe, which has to be done before it is read.
        return iter([_Chunks(documents.chunks(), lambda: documents.skim().chunks(), check)])
    batches = check(documents)
    if isinstance(documents, Collection):
        return iter([_Batches(batches, lambda: check(documents, lambda error: None))])
    if not may_cut:
        return _saved(batches)
    with_pauses = (each for batch in batches for each in [batch, None][: 1 + batch.flush])
    runs_of_batches = _read_ahead(with_pauses, lambda batch: batch.texts)
    return (_Batches(iter(run), run.__iter__, is_whole=False) for run in runs_of_batches)


def _read_ahead(
    pieces: Iterator[_T | None], texts_of: Callable[[_T], Sequence[Any]]
) -> Iterator[list[_T]]:
    """Gather the pieces of a stream up to each pause, which is None, or until there are enough."""
    run: list[_T] = []
    count = size = 0
    try:
        for piece in pieces:
            if piece is not None and (texts := texts_of(piece)):
                run.append(piece)
                count, size = count + len(texts), size + sum(map(len, texts))
            if run and (piece is None or count >= STRETCH_RECORDS or size >= STRETCH_BYTES):
                yield run
                run, count, size = [], 0, 0
    except NeardexError:
        yield from filter(None, [run])  # The records before a bad one are still dealt with.
        raise
    yield from filter(None, [run])


def _saved(batches: Iterator[Batch]) -> Iterator[Stretch]:
    with contextlib.closing(DiskList[Batch]()) as saved:
        saved.extend(batches)
        yield _Batches(iter(saved), saved.__iter__)


def _among(positions: Sequence[int] | None, start: int, stop: int) -> Sequence[int]:
    if positions is None:
        return range(start, stop)
    return positions[bisect.bisect_left(positions, start) : bisect.bisect_left(positions, stop)]


@dataclasses.dataclass
class _Chunks(Stretch):
    """Records of files or of a table, of which the first is at position `start`."""

    first: Iterable[Chunk | None]
    again: Callable[[], Iterable[Chunk | None]]
    check: Callable[[RecordSource], Iterator[Batch]]
    start: int = 0
    is_whole: bool = True

    def batches(self) -> Iterator[Batch]:
        source = RecordSource(lambda history: self._items())
        source.start = self.start
        return self.check(source)

    def _items(self) -> Iterator[StreamItem]:
        for chunk in filter(None, self.first):
            self.has_parts = self.has_parts or chunk.has_parts
            yield from chunk.items()

    def records(self, positions: Sequence[int] | None = None) -> Iterator[Record]:
        for chunk in filter(None, self.again()):
            wanted = _among(positions, chunk.start, chunk.start + len(chunk))
            yield from chunk.records([position - chunk.start for position in wanted])


@dataclasses.dataclass
class _Batches(Stretch):
    """Documents from Python, whose texts have no parts."""

    first: Iterator[Batch]
    again: Callable[[], Iterable[Batch]]
    is_whole: bool = True

    def batches(self) -> Iterator[Batch]:
        return self.first

    def records(self, positions: Sequence[int] | None = None) -> Iterator[Record]:
        for batch in filter(None, self.again()):
            rows = {position: row for row, position in enumerate(batch.positions)}
            for position in _among(positions, batch.positions[0], batch.positions[-1] + 1):
                if (row := rows.get(position)) is not None:
                    text, id = batch.texts[row], batch.ids[row]
                    content: Any = encoding.decode_content(text)
                    yield Record(position, id, content, metadata.decode(batch.metadata[row]))
