"""The stages that follow `collect` in a bulk call: signing, joining, and writing.

Each stage is a generator that runs on the caller's thread, because the caller's iterator may be
tied to that thread. The stages overlap by handing their heavy work to executors, through queues of
a bounded size. Kernels and SQLite both release the GIL, so plain threads use every core.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

from neardex import validation
from neardex.ingest.batch import Batch
from neardex.text import encoding

_T = TypeVar("_T")
# How much is joined for one commit. It grows with the stream, because a large commit becomes a
# segment, and a few large segments are cheaper than many small ones.
_MIN_COMMIT_BYTES, _MAX_COMMIT_BYTES = 2 * 2**20, 24 * 2**20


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
        self._batches, self._has_threads = batches, threads > 1
        self._workers, self._writer = (ThreadPoolExecutor(n, "neardex") for n in (threads, 1))
        self._source_error: BaseException | None = None
        self._commit_bytes = _MIN_COMMIT_BYTES

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        for executor in (self._workers, self._writer):
            executor.shutdown(cancel_futures=True)
        # Ctrl-C is passed on even if a later stage has failed meanwhile.
        if self._source_error and (
            not error_type or isinstance(self._source_error, KeyboardInterrupt)
        ):
            raise self._source_error

    def _source(self) -> Iterator[Batch]:
        while True:
            try:
                batch = next(self._batches)
            except BaseException as error:
                self._source_error = None if isinstance(error, StopIteration) else error
                return
            yield batch

    def sign(self, sign: Callable[[Batch], Batch], num_hashes: int) -> Iterator[Batch]:
        """Sign small batches in parallel, and yield them in order, joined into larger ones."""

        def share_of_commit(batch: Batch) -> float:
            size = encoding.total_bytes(batch.texts) + 4 * num_hashes * len(batch)
            return size / self._commit_bytes

        parts: list[Batch] = []
        for batch in self._in_order(self._workers, sign, self._source(), share_of_commit):
            parts.append(batch)
            if batch.flush or sum(map(share_of_commit, parts)) >= 1:
                yield Batch.concatenate(parts)
                parts.clear()
                self._commit_bytes = min(self._commit_bytes * 3 // 2, _MAX_COMMIT_BYTES)
        if parts:
            yield Batch.concatenate(parts)

    def with_postings(self, make: Callable[[Batch], Any], batch: Batch) -> Batch:
        """Have a worker make a batch's postings while the batch before it is being written."""
        if self._has_threads and not batch.flush:
            return batch.replace(postings=self._workers.submit(make, batch))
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
        share = 0.5 if may_run_ahead else 1
        return self._in_order(self._writer, write, batches, lambda _: share, is_tied_to_thread)

    def _in_order(
        self,
        executor: ThreadPoolExecutor,
        work: Callable[[Batch], _T],
        batches: Iterable[Batch],
        share_of_queue: Callable[[Batch], float],
        is_tied_to_thread: Callable[[], bool] = bool,
    ) -> Iterator[_T]:
        """Yield the result of `work` for each batch, and leave none queued after a flush."""
        queue: deque[tuple[Future[_T], float]] = deque()

        def drain(below: float = 0) -> Iterator[_T]:
            while queue and sum(share for _, share in queue) >= below:
                wait([queue[0][0]])
                future, _ = queue.popleft()
                if future.exception():
                    queue.clear()  # Nothing that follows a failure may be passed on.
                yield future.result()

        try:
            for batch in batches:
                yield from drain(below=1)
                if not self._has_threads or is_tied_to_thread() or (batch.flush and not queue):
                    yield from drain()
                    yield work(batch)  # A lone batch is done sooner here than by waking a thread.
                    continue
                queue.append((executor.submit(work, batch), share_of_queue(batch)))
                if batch.flush:
                    yield from drain()
            yield from drain()
        except (Exception, KeyboardInterrupt):
            if executor is self._writer:  # The caller has to know what was committed meanwhile.
                yield from drain()
            raise
