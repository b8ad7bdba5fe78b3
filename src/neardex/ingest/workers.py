"""The threads that sign batches and write them while the caller's thread goes on reading.

Kernels and SQLite both release the GIL, so plain threads use every core.
"""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

from neardex import validation
from neardex.ingest.batch import Batch

_T = TypeVar("_T")


def thread_count(requested: int | None) -> int:
    """Check the `threads` argument, or choose its default."""
    if requested is not None:
        return validation.integer("threads", requested, 1, 256)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 4)  # The one writer cannot keep up with more.


class WorkerPool:
    """A thread pool in which a write goes ahead of any signing.

    `threads` includes the caller's own thread, which signs too whenever it would otherwise wait.
    A plain executor would leave that thread idle, and would queue a write behind the signing.
    """

    def __init__(self, threads: int, sign: Callable[[Batch], Batch]) -> None:
        self._sign = sign
        self._executor = ThreadPoolExecutor(threads - 1, "neardex") if threads > 1 else None
        self._max_unsigned = 2 * threads
        self._unsigned: deque[tuple[Batch, Future[Batch]]] = deque()
        self._write: Future[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._unsigned.clear()
        if self._executor:
            self._executor.shutdown()

    @property
    def has_backlog(self) -> bool:
        """Whether enough is waiting. Reading further ahead would keep the GIL from the workers."""
        return len(self._unsigned) > self._max_unsigned

    @property
    def has_unsigned(self) -> bool:
        return bool(self._unsigned)

    def submit_signing(self, batch: Batch, wake_worker: bool) -> Future[Batch]:
        """Queue a batch for the first thread that is free."""
        future: Future[Batch] = Future()
        self._unsigned.append((batch, future))
        if self._executor and wake_worker:
            self._executor.submit(self._sign_until_write_is_queued)
        return future

    def sign_next(self) -> bool:
        """Sign the oldest unsigned batch on this thread. Returns False if there is none."""
        try:
            batch, future = self._unsigned.popleft()
        except IndexError:
            return False
        try:
            future.set_result(self._sign(batch))
        except Exception as error:
            future.set_exception(error)
        return True

    def _sign_until_write_is_queued(self) -> None:
        while True:
            write = self._write
            is_queued = write is not None and not (write.running() or write.done())
            if is_queued or not self.sign_next():
                return

    def submit_write(self, write: Callable[[Batch], _T], batch: Batch) -> Future[_T] | None:
        """Start a write on a worker. Returns None if the caller's thread is the only one."""
        if not self._executor:
            return None
        self._write = future = self._executor.submit(write, batch)
        # The workers stop signing to make way for a write. This has one of them resume afterwards.
        self._executor.submit(self._sign_until_write_is_queued)
        return future

    @property
    def is_writing(self) -> bool:
        return self._write is not None and not self._write.done()

    def wait_for_write(self) -> None:
        if self._write:
            wait([self._write])
