"""What a stream of documents may hold. Importing this loads no heavy library."""

import abc
import enum
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from neardex.errors import NeardexError

if TYPE_CHECKING:
    from neardex.ingest.batch import Batch


class Marker(enum.Enum):
    """The type of `FLUSH`."""

    FLUSH = "FLUSH"


FLUSH = Marker.FLUSH
"""Put this in a stream before it pauses, to have everything so far committed or answered."""

NewDocument: TypeAlias = (
    tuple[str, str | Sequence[str]] | tuple[str, str | Sequence[str], Mapping[str, Any] | None]
)
"""`(id, text)` or `(id, text, metadata)`."""
StreamItem: TypeAlias = Union[NewDocument, "Batch", Marker]
Documents: TypeAlias = Iterable[StreamItem]
OnError: TypeAlias = Callable[[NeardexError], object]


class BatchSource(abc.ABC):
    """A source of documents that can hand them over in whole batches, as a file reader does."""

    @abc.abstractmethod
    def batches(self) -> Iterator[StreamItem]:
        """Yield the same documents as iterating does, but as a `Batch` wherever that is faster."""
