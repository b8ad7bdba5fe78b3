"""The two stages that follow `collect` in a bulk call: signing, and then writing.

    collect_documents -> sign_batches -> write_batches

Each stage is a generator that runs on the caller's thread, because the caller's iterator may be
tied to that thread. The stages overlap by handing their heavy work to a `WorkerPool`.
"""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, wait
from typing import NamedTuple, TypeVar

from neardex.ingest.batch import Batch
from neardex.ingest.workers import WorkerPool
from neardex.text import encoding

# How many small batches are joined into one. The number grows with the stream, because each
# commit makes a segment, and few large segments are cheaper than many small ones.
_MIN_JOINED, _MAX_JOINED = 4, 32
_MAX_QUEUED_BYTES = 48 * 2**20

_T = TypeVar("_T")


class _QueuedBatch(NamedTuple):
    signed: Future[Batch]
    size_bytes: int
    flush: bool


def sign_batches(batches: Iterator[Batch], workers: WorkerPool, num_hashes: int) -> Iterator[Batch]:
    """Sign small batches in parallel, and yield them in order, joined into larger ones.

    If `batches` raises, everything before the error is yielded first.
    """
    queue: deque[_QueuedBatch] = deque()
    source_error: BaseException | None = None
    source_ended, batches_read = False, 0
    while queue or not source_ended:
        wanted = min(max(batches_read // 3, _MIN_JOINED), _MAX_JOINED)
        source_paused = source_ended or bool(queue and queue[-1].flush)
        queued_bytes = sum(each.size_bytes for each in queue)
        stop_reading = (
            source_paused or len(queue) >= 2 * wanted or queued_bytes >= _MAX_QUEUED_BYTES
        )
        if stop_reading:  # Yield half, so that the other half is signed while that is being used.
            wanted = min(wanted, (len(queue) + 1) // 2)
        ready = sum(1 for _ in itertools.takewhile(lambda each: each.signed.done(), queue))

        if ready >= wanted and not workers.is_writing:
            yield _pop_joined(queue, ready if source_paused else wanted, source_paused)
        elif not stop_reading and workers.wants_more:
            try:
                batch = next(batches)
                size_bytes = encoding.total_bytes(batch.texts) + 4 * num_hashes * len(batch)
                # A lone batch is signed sooner by this thread than by waking another.
                signed = workers.submit_signing(batch, wake_worker=bool(queue))
                queue.append(_QueuedBatch(signed, size_bytes, batch.flush))
                batches_read += 1
            except StopIteration:
                source_ended = True
            except BaseException as error:
                source_ended, source_error = True, error
        elif not workers.sign_next():
            if ready < wanted:
                wait([queue[ready].signed])
            else:
                workers.wait_for_write()
    if source_error:
        raise source_error


def _pop_joined(queue: deque[_QueuedBatch], count: int, source_paused: bool) -> Batch:
    parts = [queue.popleft().signed.result() for _ in range(count)]
    joined = Batch.concatenate(parts)
    joined.flush = source_paused and not queue
    return joined


def write_batches(
    batches: Iterator[Batch],
    write: Callable[[Batch], _T],
    workers: WorkerPool,
    can_write_in_background: Callable[[], bool],
) -> Generator[_T, None, None]:
    """Write each batch, and yield the results in order.

    Where it can, a write runs on a worker while the next batch is read and signed. It never starts
    until the result before it has been taken, so a caller who stops at that result commits nothing
    more. If anything fails meanwhile, the result of the running write is yielded before the error
    is raised, so that the caller knows what was committed.
    """
    running: Future[_T] | None = None
    try:
        for batch in batches:
            if running:
                wait([running])
                finished, running = running, None
                yield finished.result()
            if not batch.flush and can_write_in_background():
                running = workers.submit_write(write, batch)
            if not running and batch:
                yield write(batch)
    except GeneratorExit:
        raise
    except BaseException:
        if running:
            yield running.result()
        raise
    if running:
        yield running.result()
