"""Collecting the documents or queries of a caller's stream into checked batches."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from neardex import metadata, validation
from neardex.errors import InvalidTypeError, NeardexError
from neardex.ingest.batch import Batch, naming_document
from neardex.ingest.stream import FLUSH, BatchSource, Documents, Marker, OnError
from neardex.text import encoding
from neardex.text.encoding import Text

BATCH_ITEMS = 1024
BATCH_BYTES = 2**20
_MAX_WAIT_SECONDS = 0.25  # A batch that takes longer than this to fill is sent on as it is.


def collect_documents(documents: Documents, on_error: OnError | None) -> Iterator[Batch]:
    """Check documents and gather them into batches.

    A bad document goes to `on_error`. Without one, its error is raised, but only after the
    documents before it have been yielded. The same goes for an error from the stream itself.
    """
    if on_error is not None and not callable(on_error):
        raise validation.wrong_type("on_error", "a function", on_error)
    if isinstance(documents, BatchSource):
        documents = documents.batches()
    items = validation.iterable("documents", documents, "(id, text) pairs")
    return _collect(items, _BatchBuilder.append_document, on_error)


def collect_queries(texts: Iterable[Text | Batch | Marker]) -> Iterator[Batch]:
    """Check texts to search for, and gather them into batches."""
    return _collect(validation.iterable("texts", texts, "texts"), _BatchBuilder.append_query, None)


def report_error(error: NeardexError, on_error: OnError | None) -> None:
    """Hand the error of one document to `on_error`, or raise it if there is no such function."""
    if on_error is None:
        raise error
    on_error(error)


class _BatchBuilder:
    """The columns of the batch that is being filled. Each `append_` method returns a size."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.texts: list[bytes] = []
        self.metadata: list[str] = []
        self.positions: list[int] = []

    def append_document(self, document: Any) -> int:
        # Everything is encoded at once, since the caller may go on to change a list or a dict.
        if type(document) is tuple and len(document) == 2:
            (id, text), fields = document, None
        else:
            id, text, fields = _unpack(document)
        id = validation.document_id(id)
        try:
            encoded_text = encoding.encode(text)
            encoded_fields = metadata.EMPTY if fields is None else metadata.encode(fields)
        except NeardexError as error:
            raise naming_document(error, id) from None
        self.ids.append(id)
        self.texts.append(encoded_text)
        self.metadata.append(encoded_fields)
        return len(encoded_text) + len(encoded_fields)

    def append_query(self, text: Any) -> int:
        self.texts.append(encoded := encoding.encode(text))
        return len(encoded)

    def build(self, flush: bool = False) -> Batch:
        # An interrupt may have come between two appends. The position is always the last of them.
        for column in (self.ids, self.texts, self.metadata):
            del column[len(self.positions) :]
        return Batch(**vars(self), flush=flush)


def _unpack(document: Any) -> Any:
    if type(document) is tuple or (
        isinstance(document, Sequence) and not isinstance(document, str | bytes)
    ):
        if len(document) == 3:
            return document
        if len(document) == 2:
            return *document, None
    raise InvalidTypeError(
        "A document must be (id, text) or (id, text, metadata), not"
        f" {validation.short_repr(document)}."
    )


def _collect(
    items: Iterator[Any], append: Callable[[_BatchBuilder, Any], int], on_error: OnError | None
) -> Iterator[Batch]:
    clock, position = time.monotonic, -1
    # The first batches are a fraction of the usual size, so that every thread soon has work.
    for divisor in itertools.chain((8, 8, 4, 4, 2, 2), itertools.repeat(1)):
        builder, bytes_left = _BatchBuilder(), BATCH_BYTES // divisor
        last_position, deadline = position + BATCH_ITEMS // divisor, clock() + _MAX_WAIT_SECONDS
        try:
            for item in items:
                if item is FLUSH or type(item) is Batch:
                    break
                position += 1
                try:
                    bytes_left -= append(builder, item)
                except NeardexError as error:
                    error.position = position
                    report_error(error, on_error)
                    continue
                builder.positions.append(position)
                if bytes_left <= 0 or position >= last_position or clock() > deadline:
                    break
            else:
                break
        except BaseException:
            yield builder.build()
            raise
        if type(item) is not Batch:
            yield builder.build(flush=item is FLUSH or clock() > deadline)
            continue
        if builder.positions:
            yield builder.build()
        for start in range(0, len(item), BATCH_ITEMS):
            yield item.take(range(start, min(start + BATCH_ITEMS, len(item))))
        position = item.positions[-1] if item else position
    if builder.positions:
        yield builder.build()
