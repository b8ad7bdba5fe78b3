"""Collecting the documents or queries of a caller's stream into checked batches."""

import dataclasses
import enum
import itertools
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from neardex import metadata, validation
from neardex.errors import InvalidTypeError, InvalidValueError, NeardexError
from neardex.ids import ID_TYPES, STR, Id, IdType
from neardex.ingest.batch import Batch, naming_document
from neardex.ingest.stream import (
    FLUSH,
    BatchSource,
    Content,
    Documents,
    InputHistory,
    Marker,
    OnError,
    PartlyRead,
    report_error,
)
from neardex.settings import Settings
from neardex.text import encoding

BATCH_ITEMS = 1024
BATCH_BYTES = 2**20
_SIGNED_BATCH_ITEMS = 2**15
_MAX_WAIT_SECONDS = 0.25  # Once a batch is this old, the next item that arrives is its last.


def collect_documents(
    documents: Documents[Any],
    on_error: OnError | None,
    history: InputHistory | None = None,
    settings: Settings | None = None,
    signature_length: int | None = None,
    max_wait: float = _MAX_WAIT_SECONDS,
) -> Iterator[Batch]:
    """Check documents and gather them into batches.

    A bad document goes to `on_error`. Without one, its error is raised, but only after the
    documents before it have been yielded. The same goes for an error from the stream itself.
    `settings` are those of the index that the documents are for. With `signature_length`, a
    document may have such a signature in the place of its text.
    """
    _check_on_error(on_error)
    id_type = ID_TYPES[settings.id_type] if settings else STR
    check_id, start = id_type.check, 0
    if isinstance(documents, BatchSource):
        start, documents, check_id = documents.start, documents.batches(history), STR.check
    items = validation.iterable("documents", documents, "(id, text) pairs")
    batches = _Collector(items, on_error, check_id, signature_length, start, max_wait).batches()
    if settings and (id_type is not STR or settings.partition_by is not None):
        return _conform(batches, settings, on_error)
    return batches


def collect_documents_or_texts(
    given: Any, on_error: OnError | None, settings: Settings, signature_length: int | None
) -> Iterator[Batch]:
    """Like `collect_documents`, but it also takes plain strings, with positions for ids.

    Only a `FLUSH` counts as a pause, so that no result depends on how fast the items arrive.
    """
    if isinstance(given, BatchSource):
        return collect_documents(given, on_error, None, settings, signature_length, math.inf)
    if isinstance(given, Mapping):
        raise validation.wrong_type("documents", "an iterable, such as its items()", given)
    _check_on_error(on_error)
    items = validation.iterable("documents", given, "(id, text) pairs")

    def batches(settings: Settings) -> Iterator[Batch]:
        start = []
        # Until there is a document, a FLUSH has nothing to wait for.
        for item in itertools.dropwhile(lambda item: item is FLUSH, items):
            start.append(item)
            if not _is_null(item):
                break
        documents: Iterator[Any] = itertools.chain(start, items)
        if start and (isinstance(start[-1], str) or start[-1] is FLUSH or _is_null(start[-1])):
            documents, settings = _numbered(documents), dataclasses.replace(settings, id_type="int")
        yield from collect_documents(
            documents, on_error, None, settings, signature_length, math.inf
        )

    return batches(settings)


def _numbered(texts: Iterator[Any]) -> Iterator[Any]:
    positions = itertools.count()
    for text in texts:
        if isinstance(text, tuple):  # It would be taken for tokens, and silently match nothing.
            raise InvalidTypeError("Give either texts or (id, text) pairs, and not some of each.")
        yield text if text is FLUSH else (next(positions), "" if _is_null(text) else text)


def _is_null(item: object) -> bool:
    """Say whether this is how a column of a table marks a missing text."""
    if isinstance(item, float):
        return math.isnan(item)
    return item is None or item is getattr(sys.modules.get("pandas"), "NA", None)


def _check_on_error(on_error: object) -> None:
    if on_error is not None and not callable(on_error):
        raise validation.wrong_type("on_error", "a function", on_error)


def collect_queries(
    texts: Iterable[Content | Batch | Marker], signature_length: int | None = None
) -> Iterator[Batch]:
    """Check texts to search for, and gather them into batches."""
    if isinstance(texts, Mapping):
        raise validation.wrong_type("texts", "an iterable of texts, such as its values()", texts)
    items = _refusing_documents(validation.iterable("texts", texts, "texts"))
    queries = itertools.chain.from_iterable(items)
    return _Collector(queries, None, None, signature_length).batches()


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


class _Stop(enum.Enum):
    """Why a batch was not filled any further."""

    FULL = enum.auto()
    SOURCE_PAUSED = enum.auto()
    SOURCE_ENDED = enum.auto()


class _Collector:
    """Gathers the items of one stream into batches. With no `check_id`, the items are queries."""

    def __init__(
        self,
        items: Iterator[Any],
        on_error: OnError | None,
        check_id: Callable[[object], Id] | None,
        signature_length: int | None,
        start: int = 0,
        max_wait: float = _MAX_WAIT_SECONDS,
    ) -> None:
        self._items, self._on_error = items, on_error
        self._check_id, self._signature_length = check_id, signature_length
        self._next_position, self._max_wait = start, max_wait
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
                yield self._finish_batch(
                    flush=stopped_by in (_Stop.SOURCE_PAUSED, _Stop.SOURCE_ENDED)
                )
            if isinstance(stopped_by, Batch):
                yield from self._pass_on(stopped_by)

    def _fill(self, max_items: int, bytes_left: int) -> _Stop | Batch:
        """Append items to the current batch. A ready-made `Batch` ends it, and is returned."""
        # This loop runs for every document, so it avoids calls and attribute lookups where it can.
        ids, texts, fields, positions = self._ids, self._texts, self._metadata, self._positions
        check_id, encode, clock = self._check_id, encoding.encode, time.monotonic
        signature_length, deadline = self._signature_length, clock() + self._max_wait
        last_position = self._next_position + max_items - 1
        for position, item in enumerate(self._items, self._next_position):
            if item is FLUSH:
                return _Stop.SOURCE_PAUSED
            if type(item) is Batch:
                return item
            self._next_position = position + 1
            id = None
            try:  # All is encoded at once, since the caller may go on to change a list or a dict.
                if check_id is None:
                    text = encode(item, signature_length)
                else:
                    is_pair = type(item) is tuple and len(item) == 2
                    if not is_pair:
                        item = _as_triple(item)
                    id = check_id(item[0])
                    text = encode(item[1], signature_length)
                    as_json = metadata.EMPTY if is_pair else metadata.encode(item[2])
                    if type(item) is PartlyRead:
                        self._partly_read.add(position)
                    ids.append(id)
                    fields.append(as_json)
                    bytes_left -= len(as_json)
            except NeardexError as error:
                refusal = error if id is None else naming_document(error, id)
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
        self._ids: list[Id] = []
        self._texts: list[bytes] = []
        self._metadata: list[str] = []
        self._positions: list[int] = []
        self._partly_read: set[int] = set()

    def _finish_batch(self, flush: bool = False) -> Batch:
        # An interrupt may have come between two appends. The position is always the last of them.
        count = len(self._positions)
        batch = Batch(
            ids=self._ids[:count],
            texts=self._texts[:count],
            metadata=self._metadata[:count],
            positions=self._positions,
            partly_read=frozenset(self._partly_read),
            flush=flush,
        )
        self._start_batch()
        return batch

    def _pass_on(self, batch: Batch) -> Iterator[Batch]:
        """Yield a ready-made batch in parts that suit the stages that follow."""
        positions = batch.positions or range(self._next_position, self._next_position + len(batch))
        # A batch that is already signed gains nothing from waiting for others, or from threads.
        is_signed = batch.signed_with is not None
        batch = batch.replace(positions=positions)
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


def _conform(
    batches: Iterator[Batch], settings: Settings, on_error: OnError | None
) -> Iterator[Batch]:
    """Parse the ids that a file reader gave as text, and check that each document has a partition.

    A bad document goes to `on_error`. Without one, the documents before it are yielded first.
    """
    id_type, key = ID_TYPES[settings.id_type], settings.partition_by
    for batch in batches:
        typed_ids, good_rows, failure = list(batch.ids), [], None
        for row, id in enumerate(batch.ids):
            try:
                if type(id) is str and id_type is not STR:
                    typed_ids[row] = _parse_id(id_type, id)
                if key is not None:
                    metadata.partition_of(key, batch.metadata[row])
                good_rows.append(row)
            except NeardexError as error:
                refusal = naming_document(error, id)
                refusal.position = batch.positions[row]
                try:
                    report_error(refusal, on_error)
                except BaseException as raised:
                    failure = raised
                    break
        checked = batch.replace(ids=typed_ids).take(good_rows)
        checked.flush = batch.flush
        yield checked
        if failure:
            raise failure


def _parse_id(id_type: IdType, text: str) -> Id:
    try:
        return id_type.parse(text)
    except InvalidValueError as error:  # The reader may have made the id up, for lack of one.
        raise InvalidValueError(
            f"{error} Every record needs an id of that type. Name its field with --id-field."
        ) from None
