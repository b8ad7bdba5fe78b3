"""The stages of a bulk call: collecting a stream into batches, signing, joining, and writing.

Each stage is a generator that runs on the caller's thread, because the caller's iterator may be
tied to that thread. The stages overlap by handing their heavy work to executors, through queues of
a bounded size. Kernels and SQLite both release the GIL, so plain threads use every core.
"""

import dataclasses
import itertools
import math
import os
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

from neardex import metadata, validation
from neardex.errors import InvalidTypeError, InvalidValueError, NeardexError
from neardex.ids import ID_TYPES, STR, Id, IdType
from neardex.ingest import stream
from neardex.ingest.batch import Batch, naming_document
from neardex.ingest.stream import FLUSH, BatchSource, OnError, PartlyRead, report_error
from neardex.settings import Settings
from neardex.text import encoding

BATCH_ITEMS = 1024
BATCH_BYTES = 2**20
_MAX_WAIT_SECONDS = 0.25  # Once a batch is this old, the next item that arrives is its last.
_T = TypeVar("_T")
# How much is joined for one commit. It grows with the stream, because a large commit becomes a
# segment, and a few large segments are cheaper than many small ones.
_MIN_COMMIT_BYTES, _MAX_COMMIT_BYTES = 2 * 2**20, 24 * 2**20
_MAX_COMMIT_ITEMS = 2**15  # Writing a document takes memory, however short its text is.
_SMALL_BATCH = 256


def collect_documents(
    documents: stream.Documents[Any],
    on_error: OnError | None,
    history: stream.InputHistory | None = None,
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
    batches = _gather(items, on_error, check_id, signature_length, start, max_wait)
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
    texts: Iterable[stream.Content | Batch | stream.Marker], signature_length: int | None = None
) -> Iterator[Batch]:
    """Check texts to search for, and gather them into batches."""
    if isinstance(texts, Mapping):
        raise validation.wrong_type("texts", "an iterable of texts, such as its values()", texts)
    items = _refusing_documents(validation.iterable("texts", texts, "texts"))
    return _gather(itertools.chain.from_iterable(items), None, None, signature_length)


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


def _gather(
    items: Iterator[Any],
    on_error: OnError | None,
    check_id: Callable[[object], Id] | None,
    signature_length: int | None,
    position: int = 0,
    max_wait: float = _MAX_WAIT_SECONDS,
) -> Iterator[Batch]:
    """Gather the items of a stream into batches. With no `check_id`, the items are queries."""
    encode, clock, has_ended = encoding.encode, time.monotonic, False
    # The first batches are a fraction of the usual size, so that every thread soon has work.
    divisors = itertools.chain((8, 8, 4, 4, 2, 2), itertools.repeat(1))
    while not has_ended:
        divisor, deadline = next(divisors), clock() + max_wait
        stop, bytes_left = position + BATCH_ITEMS // divisor, BATCH_BYTES // divisor
        rows: list[Any] = []
        partly_read, has_paused = set[int](), False
        try:
            for item in items:  # This runs for every document, so it avoids calls where it can.
                if (has_paused := item is FLUSH) or type(item) is Batch:
                    break
                id, given, fields = None, item, metadata.EMPTY
                try:  # All is encoded at once, since the caller may go on to change it.
                    if check_id:
                        is_pair = type(item) is tuple and len(item) == 2
                        document = item if is_pair else _as_triple(item)
                        id, given = check_id(document[0]), document[1]
                    text = encode(given, signature_length)
                    if check_id and not is_pair:
                        fields = metadata.encode(document[2])
                        partly_read.update([position] if type(item) is PartlyRead else ())
                except NeardexError as error:
                    report_error(naming_document(error, id, position), on_error)
                else:
                    rows += position, id, text, fields
                    bytes_left -= len(text) + len(fields)
                position, has_paused = position + 1, clock() > deadline
                if has_paused or bytes_left <= 0 or position >= stop:
                    break
            else:
                has_ended = True
        finally:  # The documents before an error are passed on too.
            if rows or has_paused:
                yield Batch.from_rows(rows, partly_read, flush=has_paused or has_ended)
        if not has_ended and type(item) is Batch:
            batch = item.replace(positions=item.positions or range(position, position + len(item)))
            # A batch that is already signed gains nothing from waiting for others, or from threads.
            size = _MAX_COMMIT_ITEMS if batch.signed_with else BATCH_ITEMS
            for start in range(0, len(batch), size):
                part = batch.take(range(start, min(start + size, len(batch))))
                part.flush, position = bool(batch.signed_with), part.positions[-1] + 1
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
        ids, good_rows = list(batch.ids), []
        try:
            for row, id in enumerate(batch.ids):
                try:
                    if type(id) is str and id_type is not STR:
                        ids[row] = _parse_id(id_type, id)
                    if key is not None:
                        metadata.partition_of(key, batch.metadata[row])
                    good_rows.append(row)
                except NeardexError as error:
                    report_error(naming_document(error, id, batch.positions[row]), on_error)
        finally:
            yield batch.replace(ids=ids).take(good_rows).replace(flush=batch.flush)


def _parse_id(id_type: IdType, text: str) -> Id:
    try:
        return id_type.parse(text)
    except InvalidValueError as error:  # The reader may have made the id up, for lack of one.
        raise InvalidValueError(
            f"{error} Every record needs an id of that type. Name its field with --id-field."
        ) from None


def thread_count(requested: int | None) -> int:
    """Check the `threads` argument, or choose its default."""
    if requested is not None:
        return validation.integer("threads", requested, 1, 256)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 4)  # The one writer cannot keep up with more.


class Pipeline:
    """Runs the stages for one stream, inside a `with` block.

    If the stream raises, its error waits for the end of the block, so that all before it is done.
    """

    def __init__(self, batches: Iterator[Batch], threads: int) -> None:
        self._batches, self._threads = batches, threads
        self._workers, self._writer = (ThreadPoolExecutor(n, "neardex") for n in (threads, 1))
        self._queues: defaultdict[object, deque[Future[Any]]] = defaultdict(deque)
        self._source_error: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        for executor in (self._workers, self._writer):
            executor.shutdown(cancel_futures=True)
        # Ctrl-C is passed on even if a later stage has failed meanwhile.
        error = self._source_error
        if error and (not error_type or isinstance(error, KeyboardInterrupt)):
            raise error

    def _source(self) -> Iterator[Batch]:
        while True:
            try:
                batch = next(self._batches)
            except BaseException as error:
                self._source_error = None if isinstance(error, StopIteration) else error
                return
            yield batch

    def sign(self, sign: Callable[[Batch], _T]) -> Iterator[_T]:
        """Sign the stream's batches in parallel, and yield them in order."""
        return self._in_order(self._workers, sign, self._source(), 2 * self._threads)

    def join(self, signed: Iterable[Batch]) -> Iterator[Batch]:
        """Join batches for a commit. While the writer is busy, the next commit goes on growing."""
        parts: list[Batch] = []
        count, size, enough = 0, 0, _MIN_COMMIT_BYTES
        for batch in signed:
            parts.append(batch)
            count += len(batch)
            size += encoding.total_bytes(batch.texts) + batch.signatures.nbytes
            is_busy = not all(each.done() for each in self._queues[self._writer])
            is_full = size >= (_MAX_COMMIT_BYTES if is_busy else enough)
            if batch.flush or is_full or count >= _MAX_COMMIT_ITEMS:
                yield Batch.concatenate(parts)
                enough = min(enough * 3 // 2, _MAX_COMMIT_BYTES)
                parts, count, size = [], 0, 0
        if parts:
            yield Batch.concatenate(parts)

    def with_postings(self, make: Callable[[Batch], Any], batch: Batch) -> Batch:
        """Have a worker make a large batch's postings while the writer does other things."""
        if self._threads > 1 and len(batch) > _SMALL_BATCH:
            return batch.replace(postings=self._workers.submit(make, batch).result)
        return batch

    def write(
        self,
        write: Callable[[Batch], _T],
        batches: Iterable[Batch],
        is_tied_to_thread: Callable[[], bool],
        may_run_ahead: bool,
    ) -> Iterator[_T]:
        """Write each batch while the next is read and signed, and yield the results in order.

        Unless it `may_run_ahead`, a write never starts until the result before it has been taken,
        so a caller who stops at that result commits nothing more.
        """
        return self._in_order(self._writer, write, batches, 1 + may_run_ahead, is_tied_to_thread)

    def _in_order(
        self,
        executor: ThreadPoolExecutor,
        work: Callable[[Batch], _T],
        batches: Iterable[Batch],
        queue_size: int,
        is_tied_to_thread: Callable[[], bool] = bool,
    ) -> Iterator[_T]:
        """Yield the result of `work` for each batch, and leave none queued after a flush."""
        queue = self._queues[executor]

        def drain(leave: int = 0) -> Iterator[_T]:
            while len(queue) > leave:
                has_failed, future = queue[0].exception(), queue.popleft()
                if has_failed:
                    queue.clear()  # Nothing that follows a failure may be passed on.
                yield future.result()

        try:
            for batch in batches:
                yield from drain(leave=queue_size - 1)
                if self._threads == 1 or is_tied_to_thread() or (batch.flush and not queue):
                    yield from drain()
                    yield work(batch)  # A lone batch is done sooner here than by waking a thread.
                    continue
                if executor is self._writer and not queue:
                    # If Ctrl-C comes as an executor starts a thread, it never waits for that
                    # thread. So the writer is started with a task that writes nothing.
                    executor.submit(bool)
                queue.append(executor.submit(work, batch))
                if batch.flush:
                    yield from drain()
            yield from drain()
        except (Exception, KeyboardInterrupt):
            if executor is self._writer:  # The caller has to know what was committed meanwhile.
                yield from drain()
            raise
