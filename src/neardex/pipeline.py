"""Signing batches on other threads while this one reads the next and stores the last."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from neardex.intake import Batch
from neardex.sketcher import Sketcher, Sketches

LEAST_GROUP, LARGEST_GROUP = 4, 32
"""Batches to a commit. Groups grow with the stream, since each commit makes a segment."""
_LARGEST_BYTES = 2**26  # Of texts and signatures, waiting or being signed.

Sign = Callable[[Sketcher, Sequence[bytes]], Sketches]


def default_threads() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(available or 1, 4)  # One writer cannot keep up with more.


class Signed(NamedTuple):
    batch: Batch
    sketches: Sketches
    sketcher: Sketcher

    def under(self, current: Sketcher, sign: Sign) -> Sketches:
        """The sketches, made again if the index was rebuilt since they were."""
        if current is self.sketcher or current.settings == self.sketcher.settings:
            return self.sketches
        return sign(current, self.batch.texts)


Groups = Generator[Signed, None, None]


class _Job:
    def __init__(self, batch: Batch, num_hashes: int) -> None:
        self.batch = batch
        self.size = sum(map(len, batch.texts)) + 4 * num_hashes * len(batch.texts)
        self.future: Future[Sketches] | None = None
        self.sketches: Sketches | None = None

    @property
    def done(self) -> bool:
        return self.sketches is not None or (self.future is not None and self.future.done())

    def claim(self) -> bool:
        """Take the job for this thread, if no other has begun it."""
        return self.sketches is None and (self.future is None or self.future.cancel())


def signed(source: Iterator[Batch], sketcher: Sketcher, sign: Sign, threads: int) -> Groups:
    """The batches of `source`, joined into groups and signed. Its error, if any, comes last."""
    queue: deque[_Job] = deque()
    failure: BaseException | None = None
    ended, pulled = False, 0
    pool = ThreadPoolExecutor(max(threads - 1, 1), "neardex")
    try:
        while not ended or queue:
            size = min(max(pulled // 4, LEAST_GROUP), LARGEST_GROUP)
            waiting = sum(job.size for job in queue)
            while not ended and len(queue) < 2 * size and waiting < _LARGEST_BYTES:
                if queue and queue[-1].batch.urgent:
                    break
                try:
                    queue.append(_Job(next(source), sketcher.settings.num_hashes))
                except StopIteration:
                    ended = True
                except BaseException as error:
                    ended, failure = True, error
                else:
                    pulled, waiting = pulled + 1, waiting + queue[-1].size
                    if threads > 1 and len(queue) > 1:
                        queue[-1].future = pool.submit(sign, sketcher, queue[-1].batch.texts)
            # Half is held back for the others to sign while the caller is busy with this group.
            count = len(queue) if len(queue) <= 2 else (len(queue) + 1) // 2
            group = _finish(queue, count, lambda batch: sign(sketcher, batch.texts))
            batch = Batch.joined([batch for batch, _ in group])
            if batch.texts:
                yield Signed(batch, Sketches.joined([each for _, each in group]), sketcher)
    finally:
        pool.shutdown(cancel_futures=True)
    if failure:
        raise failure


def _finish(
    queue: deque[_Job], count: int, sign: Callable[[Batch], Sketches]
) -> list[tuple[Batch, Sketches]]:
    """Take the first `count` jobs off the queue, signing here rather than waiting for them."""
    finished = []
    for _ in range(count):
        job = queue[0]
        for other in queue:
            if job.done:
                break
            if other.claim():
                other.sketches = sign(other.batch)
        sketches = job.sketches or (job.future.result() if job.future else sign(job.batch))
        finished.append((queue.popleft().batch, sketches))
    return finished
