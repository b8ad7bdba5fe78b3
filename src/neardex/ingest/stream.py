"""What a stream of documents may hold. Importing this loads no heavy library."""

import abc
import enum
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from neardex.errors import NeardexError
from neardex.results import IdT

if TYPE_CHECKING:
    from neardex.ingest.batch import Batch
    from neardex.text.encoding import Signature


class Marker(enum.Enum):
    """The type of `FLUSH`."""

    FLUSH = "FLUSH"


FLUSH = Marker.FLUSH
"""Put this in a stream before it pauses, to have everything so far committed or answered."""

Content: TypeAlias = Union[str, Sequence[str], "Signature"]
"""A text, its tokens, or its signature."""
NewDocument: TypeAlias = tuple[IdT, Content] | tuple[IdT, Content, Mapping[str, Any] | None]
"""`(id, text)` or `(id, text, metadata)`."""
StreamItem: TypeAlias = Union[NewDocument[IdT], "Batch", Marker]
Documents: TypeAlias = Iterable[StreamItem[IdT]]
OnError: TypeAlias = Callable[[NeardexError], object]


def report_error(error: NeardexError, on_error: OnError | None) -> None:
    """Hand the error of one document to `on_error`, or raise it if there is no such function."""
    if on_error is None:
        raise error from None
    on_error(error)


InputHistory: TypeAlias = Callable[[str], Iterator[tuple[int, str, str]]]
"""Tells a file reader which records an index has from an earlier run.

It takes the `name:` with which generated ids begin, and yields the number, the id and the JSON
metadata of each document that has such an id.
"""


class PartlyRead(tuple[Any, Any, Any]):
    """The `(id, text, metadata)` of a partly read file, which is never a duplicate."""


class BatchSource(abc.ABC):
    """A source of documents that can hand them over in whole batches, as a file reader does."""

    start = 0
    """The position of its first document."""

    @abc.abstractmethod
    def batches(self, history: InputHistory | None = None) -> Iterator[StreamItem]:
        """Yield the documents, as a `Batch` wherever that is faster.

        `history` is given if every document is to be added to an index.
        """

    def __iter__(self) -> Iterator[StreamItem]:
        return self.batches()


class RecordSource(BatchSource):
    """Passes on some of a file reader's records, so that their ids are still parsed from text."""

    def __init__(self, items: Callable[[InputHistory | None], Iterator[StreamItem]]) -> None:
        self._items = items

    def batches(self, history: InputHistory | None = None) -> Iterator[StreamItem]:
        return self._items(history)
