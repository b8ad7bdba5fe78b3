"""The stages that follow `collect` in a bulk call: signing, joining, and writing.

Each stage is a generator that runs on the caller's thread, because the caller's iterator may be
tied to that thread. The stages overlap by handing their heavy work to executors, through queues of
a bounded size. Kernels and SQLite both release the GIL, so plain threads use every core.
"""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

from neardex import validation
from neardex.ingest.batch import Batch
from neardex.text import encoding

_T = TypeVar("_T")
# How much is joined for one commit. It grows with the stream, because a large commit becomes a
# segment, and a few large segments are cheaper than many small ones.
_MIN_COMMIT_BYTES, _MAX_COMMIT_BYTES = 2 * 2**20, 24 * 2**20
_SMALL_BATCH = 256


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
        """Join batches for a commit. If the writer falls behind, the commits grow faster."""
        parts: list[Batch] = []
        size, enough = 0, _MIN_COMMIT_BYTES
        for batch in signed:
            parts.append(batch)
            size += encoding.total_bytes(batch.texts) + batch.signatures.nbytes
            if batch.flush or size >= enough:
                is_behind = not all(each.done() for each in self._queues[self._writer])
                yield Batch.concatenate(parts)
                enough = min(enough * (6 if is_behind else 3) // 2, _MAX_COMMIT_BYTES)
                parts, size = [], 0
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
                queue.append(executor.submit(work, batch))
                if batch.flush:
                    yield from drain()
            yield from drain()
        except (Exception, KeyboardInterrupt):
            if executor is self._writer:  # The caller has to know what was committed meanwhile.
                yield from drain()
            raise
