"""Checking the caller's documents and gathering them into batches."""

import dataclasses
import enum
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from neardex import metadata, validation
from neardex.errors import InvalidTypeError, NeardexError
from neardex.limits import MAX_ID_BYTES
from neardex.text import encoding as texts
from neardex.text.encoding import Text

BATCH_ITEMS = 1024
BATCH_BYTES = 2**20
_PATIENCE_SECONDS = 0.25  # A source that takes longer to fill a batch is not waited for.


class Marker(enum.Enum):
    FLUSH = "FLUSH"


FLUSH = Marker.FLUSH
"""Put this in a stream to say that nothing more is ready: commit, or answer, what came before."""

NewDocument = tuple[str, Text] | tuple[str, Text, Mapping[str, Any] | None]
Documents = Iterable[NewDocument | Marker]
OnError = Callable[[NeardexError], object]


@dataclasses.dataclass(slots=True)
class Batch:
    """Documents, or queries, as they will be stored: a list to a column."""

    texts: list[bytes] = dataclasses.field(default_factory=list)
    ids: list[str] = dataclasses.field(default_factory=list)
    metadata: list[str] = dataclasses.field(default_factory=list)
    positions: list[int] = dataclasses.field(default_factory=list)
    urgent: bool = False
    """The source is slow or has paused, so this must not wait for later batches."""

    @classmethod
    def of(cls, id: object, text: Text, fields: object) -> "Batch":
        id = validation.document_id(id)
        try:
            return cls([texts.encode(text)], [id], [metadata.encode(fields)])
        except NeardexError as error:
            raise _about(id, error) from None

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        whole = cls()
        for batch in batches:
            whole.texts += batch.texts
            whole.ids += batch.ids
            whole.metadata += batch.metadata
            whole.positions += batch.positions
        return whole


def digest(text: bytes) -> int:
    return xxh3_64_intdigest(text) >> 1


def digests(encoded: Sequence[bytes]) -> list[int]:
    """`digest` of each."""
    hashed = np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(encoded))
    shifted: list[int] = (hashed >> np.uint64(1)).tolist()
    return shifted


def refuse(error: NeardexError, position: int | None, on_error: OnError | None) -> None:
    """Hand an item's fault to `on_error`, or raise it."""
    error.position = position
    if on_error is None:
        raise error
    on_error(error)


def _about(id: str, error: NeardexError) -> NeardexError:
    return type(error)(f"Document {validation.short_repr(id)}: {error}")


def _unpack(document: Any) -> tuple[Any, Any, Any]:
    if isinstance(document, Sequence) and not isinstance(document, str | bytes):
        if len(document) == 2:
            return document[0], document[1], None
        if len(document) == 3:
            return document[0], document[1], document[2]
    raise InvalidTypeError(
        f"A document must be (id, text) or (id, text, metadata), not {validation.short_repr(document)}."
    )


def batches(items: Iterator[Any], on_error: OnError | None, queries: bool) -> Iterator[Batch]:
    """Batches of documents, or of bare texts. On any error, what came before is yielded first."""
    if on_error is not None and not callable(on_error):
        raise validation.wrong_type("on_error", "a function", on_error)
    clock, encode, empty = time.monotonic, texts.encode, metadata.EMPTY
    short_id = MAX_ID_BYTES // 4
    position = -1
    # The first batches are smaller, so that every thread soon has work.
    for share in itertools.chain((8, 8, 4, 4, 2, 2), itertools.repeat(1)):
        batch, room, deadline = Batch(), BATCH_BYTES // share, clock() + _PATIENCE_SECONDS
        last = position + BATCH_ITEMS // share
        try:
            for item in items:
                if item is FLUSH:
                    batch.urgent = True
                    break
                position += 1
                try:
                    if queries:
                        encoded = encode(item)
                    else:
                        if type(item) is tuple and len(item) == 2:
                            (id, text), fields = item, None
                        elif type(item) is tuple and len(item) == 3:
                            id, text, fields = item
                        else:
                            id, text, fields = _unpack(item)
                        if not (type(id) is str and 0 < len(id) < short_id and id.isprintable()):
                            id = validation.document_id(id)
                        try:
                            encoded = encode(text)
                            stored = empty if fields is None else metadata.encode(fields)
                        except NeardexError as error:
                            raise _about(id, error) from None
                        batch.ids.append(id)
                        batch.metadata.append(stored)
                        room -= len(stored)
                except NeardexError as error:
                    refuse(error, position, on_error)
                    continue
                batch.positions.append(position)
                batch.texts.append(encoded)
                room -= len(encoded)
                if room <= 0 or position >= last:
                    break
                if clock() > deadline:
                    batch.urgent = True
                    break
            else:
                if batch.texts:
                    yield batch
                return
        except GeneratorExit:
            raise
        except BaseException:
            whole = len(batch.texts)  # An interrupt may have come between two appends.
            del batch.ids[whole:], batch.metadata[whole:], batch.positions[whole:]
            yield batch
            raise
        yield batch
