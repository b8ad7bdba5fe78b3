"""Collecting the documents or queries of a caller's stream into checked batches."""

import dataclasses
import enum
import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from neardex import metadata, validation
from neardex.errors import InvalidTypeError, NeardexError
from neardex.ingest.batch import Batch, naming_document
from neardex.ingest.stream import FLUSH, BatchSource, Documents, InputHistory, Marker, OnError
from neardex.text import encoding
from neardex.text.encoding import Text

BATCH_ITEMS = 1024
BATCH_BYTES = 2**20
_SIGNED_BATCH_ITEMS = 2**15
_MAX_WAIT_SECONDS = 0.25  # Once a batch is this old, the next item that arrives is its last.


def collect_documents(
    documents: Documents, on_error: OnError | None, history: InputHistory | None = None
) -> Iterator[Batch]:
    """Check documents and gather them into batches.

    A bad document goes to `on_error`. Without one, its error is raised, but only after the
    documents before it have been yielded. The same goes for an error from the stream itself.
    """
    if on_error is not None and not callable(on_error):
        raise validation.wrong_type("on_error", "a function", on_error)
    if isinstance(documents, BatchSource):
        documents = documents.batches(history)
    items = validation.iterable("documents", documents, "(id, text) pairs")
    return _Collector(items, on_error, are_queries=False).batches()


def collect_queries(texts: Iterable[Text | Batch | Marker]) -> Iterator[Batch]:
    """Check texts to search for, and gather them into batches."""
    if isinstance(texts, Mapping):
        raise validation.wrong_type("texts", "an iterable of texts, such as its values()", texts)
    items = _refusing_documents(validation.iterable("texts", texts, "texts"))
    return _Collector(
        itertools.chain.from_iterable(items), on_error=None, are_queries=True
    ).batches()


def _refusing_documents(items: Iterator[Any]) -> Iterator[Iterable[Any]]:
    """Yield the stream in two parts, after checking that it does not start with `(id, text)`.

    Such a pair would otherwise be taken for two tokens, and would silently match nothing.
    """
    for first in items:
        if isinstance(first, tuple) and (
            len(first) == 2 or (len(first) == 3 and not isinstance(first[2], str))
        ):
            raise InvalidTypeError(
                "texts must hold texts, not (id, text) tuples. Pass the texts alone: the answers"
                " come in the same order. If these are tokens, give each text's as a list."
            )
        yield [first]
        yield items


def report_error(error: NeardexError, on_error: OnError | None) -> None:
    """Hand the error of one document to `on_error`, or raise it if there is no such function."""
    if on_error is None:
        raise error from None
    on_error(error)


class _Stop(enum.Enum):
    """Why a batch was not filled any further."""

    FULL = enum.auto()
    SOURCE_PAUSED = enum.auto()
    SOURCE_ENDED = enum.auto()


class _Collector:
    """Gathers the items of one stream into batches."""

    def __init__(self, items: Iterator[Any], on_error: OnError | None, are_queries: bool) -> None:
        self._items, self._on_error = items, on_error
        self._are_queries = are_queries
        self._next_position = 0
        self._start_batch()

    def batches(self) -> Iterator[Batch]:
        # The first batches are a fraction of the usual size, so that every thread soon has work.
        divisors = itertools.chain((8, 8, 4, 4, 2, 2), itertools.repeat(1))
        stopped_by = None
        while stopped_by is not _Stop.SOURCE_ENDED:
            divisor = next(divisors)
            try:
                stopped_by = self._fill(BATCH_ITEMS // divisor, BATCH_BYTES // divisor)
            except BaseException:
                yield self._finish_batch()
                raise
            if self._positions or stopped_by is _Stop.SOURCE_PAUSED:
                yield self._finish_batch(flush=stopped_by is _Stop.SOURCE_PAUSED)
            if isinstance(stopped_by, Batch):
                yield from self._pass_on(stopped_by)

    def _fill(self, max_items: int, bytes_left: int) -> _Stop | Batch:
        """Append items to the current batch. A ready-made `Batch` ends it, and is returned."""
        # This loop runs for every document, so it avoids calls and attribute lookups where it can.
        ids, texts, fields, positions = self._ids, self._texts, self._metadata, self._positions
        check_id, encode, clock = validation.document_id, encoding.encode, time.monotonic
        are_queries, deadline = self._are_queries, clock() + _MAX_WAIT_SECONDS
        last_position = self._next_position + max_items - 1
        for position, item in enumerate(self._items, self._next_position):
            if item is FLUSH:
                return _Stop.SOURCE_PAUSED
            if type(item) is Batch:
                return item
            self._next_position = position + 1
            id = None
            try:  # All is encoded at once, since the caller may go on to change a list or a dict.
                if are_queries:
                    text = encode(item)
                else:
                    is_pair = type(item) is tuple and len(item) == 2
                    if not is_pair:
                        item = _as_triple(item)
                    id = check_id(item[0])
                    text = encode(item[1])
                    as_json = metadata.EMPTY if is_pair else metadata.encode(item[2])
                    ids.append(id)
                    fields.append(as_json)
                    bytes_left -= len(as_json)
            except NeardexError as error:
                refusal = naming_document(error, id) if id else error
                refusal.position = position
                report_error(refusal, self._on_error)
                continue
            texts.append(text)
            positions.append(position)
            bytes_left -= len(text)
            if bytes_left <= 0 or position >= last_position:
                return _Stop.FULL
            if clock() > deadline:
                return _Stop.SOURCE_PAUSED
        return _Stop.SOURCE_ENDED

    def _start_batch(self) -> None:
        self._ids: list[str] = []
        self._texts: list[bytes] = []
        self._metadata: list[str] = []
        self._positions: list[int] = []

    def _finish_batch(self, flush: bool = False) -> Batch:
        # An interrupt may have come between two appends. The position is always the last of them.
        count = len(self._positions)
        batch = Batch(
            ids=self._ids[:count],
            texts=self._texts[:count],
            metadata=self._metadata[:count],
            positions=self._positions,
            flush=flush,
        )
        self._start_batch()
        return batch

    def _pass_on(self, batch: Batch) -> Iterator[Batch]:
        """Yield a ready-made batch in parts that suit the stages that follow."""
        positions = batch.positions or range(self._next_position, self._next_position + len(batch))
        # A batch that is already signed gains nothing from waiting for others, or from threads.
        is_signed = batch.sketches is not None
        batch = dataclasses.replace(batch, positions=positions)
        size = _SIGNED_BATCH_ITEMS if is_signed else BATCH_ITEMS
        for start in range(0, len(batch), size):
            part = batch.take(range(start, min(start + size, len(batch))))
            part.flush, self._next_position = is_signed, part.positions[-1] + 1
            yield part


def _as_triple(document: Any) -> Any:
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
