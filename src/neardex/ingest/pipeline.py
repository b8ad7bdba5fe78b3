"""The two stages that follow `collect` in a bulk call: signing, and then writing.

    collect_documents -> sign_batches -> write_batches

Each stage is a generator that runs on the caller's thread, because the caller's iterator may be
tied to that thread. The stages overlap by handing their heavy work to a `WorkerPool`.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, wait
from typing import NamedTuple, TypeVar

from neardex.ingest.batch import Batch
from neardex.ingest.workers import WorkerPool
from neardex.text import encoding

# How many small batches are joined for one commit. The number grows with the stream, because a
# large commit becomes a segment, and a few large segments are cheaper than many small ones.
_MIN_JOINED, _MAX_JOINED = 6, 32
_MAX_QUEUED_BYTES = 48 * 2**20

_T = TypeVar("_T")


class _QueuedBatch(NamedTuple):
    future: Future[Batch]
    size_bytes: int
    flush: bool


class _SigningQueue:
    """The batches that have been read from a source, and are signed or waiting to be."""

    def __init__(self, source: Iterator[Batch], workers: WorkerPool, num_hashes: int) -> None:
        self._source, self._workers, self._signature_bytes = source, workers, 4 * num_hashes
        self._batches_read = self._queued_bytes = self._known_signed = 0
        self.entries: deque[_QueuedBatch] = deque()
        self.source_ended = False
        self.source_error: BaseException | None = None

    def read_one(self) -> None:
        try:
            batch = next(self._source)
            size_bytes = encoding.total_bytes(batch.texts) + self._signature_bytes * len(batch)
            # A lone batch is signed sooner by this thread than by waking another.
            future = self._workers.submit_signing(batch, wake_worker=bool(self.entries))
            self.entries.append(_QueuedBatch(future, size_bytes, batch.flush))
            self._batches_read += 1
            self._queued_bytes += size_bytes
        except StopIteration:
            self.source_ended = True
        except BaseException as error:
            self.source_ended, self.source_error = True, error

    @property
    def must_drain(self) -> bool:
        """Whether the source has paused or ended, so that the queue must be emptied."""
        return self.source_ended or bool(self.entries and self.entries[-1].flush)

    @property
    def _usual_join_count(self) -> int:
        return min(max(self._batches_read // 3, _MIN_JOINED), _MAX_JOINED)

    def may_read_more(self) -> bool:
        return (
            not self.must_drain
            and len(self.entries) < 2 * self._usual_join_count
            and self._queued_bytes < _MAX_QUEUED_BYTES
        )

    def count_to_join(self) -> int:
        """Return how many batches must be signed before any is handed on."""
        if self.may_read_more():
            return self._usual_join_count
        # No more are coming for now. Hand on half, so that the rest are signed meanwhile.
        return min(self._usual_join_count, (len(self.entries) + 1) // 2)

    def count_signed(self) -> int:
        """Return how many batches at the front of the queue are signed."""
        entries = self.entries
        while self._known_signed < len(entries) and entries[self._known_signed].future.done():
            self._known_signed += 1
        return self._known_signed

    def pop_joined(self, count: int) -> Batch:
        must_drain = self.must_drain
        popped = [self.entries.popleft() for _ in range(count)]
        self._known_signed -= count
        self._queued_bytes -= sum(entry.size_bytes for entry in popped)
        joined = Batch.concatenate([entry.future.result() for entry in popped])
        joined.flush = must_drain and not self.entries
        return joined


def sign_batches(
    batches: Iterator[Batch], workers: WorkerPool, num_hashes: int
) -> Generator[Batch, None, None]:
    """Sign small batches in parallel, and yield them in order, joined into larger ones.

    If `batches` raises, everything before the error is yielded first.
    """
    queue = _SigningQueue(batches, workers, num_hashes)
    try:
        yield from _drain(queue, workers)
    finally:  # Ctrl-C is passed on even if a later stage has failed meanwhile.
        if isinstance(queue.source_error, KeyboardInterrupt):
            raise queue.source_error
    if queue.source_error:
        raise queue.source_error


def _drain(queue: _SigningQueue, workers: WorkerPool) -> Iterator[Batch]:
    # Each time round, this thread does the most useful thing that it can.
    while queue.entries or not queue.source_ended:
        join_count, signed_count = queue.count_to_join(), queue.count_signed()
        if signed_count >= join_count and not workers.is_writing:
            # Hand on the usual number or, if no more input is coming for now, all that are signed.
            yield queue.pop_joined(signed_count if queue.must_drain else join_count)
        elif workers.has_backlog or (workers.has_unsigned and not queue.may_read_more()):
            workers.sign_next()  # Help the workers.
        elif queue.may_read_more():  # Keep them supplied.
            queue.read_one()
        elif signed_count < join_count:  # Wait for a worker to finish signing, or else writing.
            wait([queue.entries[signed_count].future])
        else:
            workers.wait_for_write()


def write_batches(
    batches: Iterator[Batch],
    write: Callable[[Batch], _T],
    workers: WorkerPool,
    can_write_in_background: Callable[[], bool],
    may_run_ahead: bool,
) -> Generator[_T, None, None]:
    """Write each batch, and yield the results in order.

    Where it can, a write runs on a worker while the next batch is read and signed. Unless it
    `may_run_ahead`, it never starts until the result before it has been taken, so a caller who
    stops at that result commits nothing more. If anything fails meanwhile, the result of the
    running write is yielded before the error is raised, so that the caller knows what was
    committed.
    """
    running: Future[_T] | None = None
    try:
        for batch in batches:
            results = []
            if running:
                wait([running])
                finished, running = running, None
                results.append(finished.result())
            if not may_run_ahead:
                yield from results
            if not batch.flush and can_write_in_background():
                running = workers.submit_write(write, batch)
            if may_run_ahead:
                yield from results
            # Otherwise, or if there is no worker, write here. An empty batch only marks a pause.
            if not running and len(batch):
                yield write(batch)
    except GeneratorExit:
        raise
    except BaseException:
        if running:
            yield running.result()
        raise
    if running:
        yield running.result()
