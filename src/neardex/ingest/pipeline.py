"""Overlapping the three stages of a stream: reading, signing, and storing or searching.

The caller's thread reads, since its iterator may be tied to that thread. Whichever thread is free
signs. Kernels and SQLite release the GIL, so plain threads use every core.
"""

import functools
import itertools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple, TypeVar

from neardex import validation
from neardex.ingest import collect as intake
from neardex.ingest.collect import Batch
from neardex.sketch.sketcher import Sketcher, Sketches
from neardex.store.store import Store

LEAST_GROUP, LARGEST_GROUP = 4, 32
"""Batches to a commit. Groups grow with the stream, since each commit makes a segment."""
_LARGEST_BYTES = 48 * 2**20  # Of texts and signatures, waiting or being signed.

_T = TypeVar("_T")
Sign = Callable[[Sketcher, Sequence[bytes]], Sketches]


def thread_count(given: int | None) -> int:
    if given is not None:
        return validation.integer("threads", given, 1, 256)
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(available or 1, 4)  # One writer cannot keep up with more.


class _Job(NamedTuple):
    batch: Batch
    size: int
    sketches: Future[Sketches]


class Crew:
    """Threads that sign batches whenever they have no write to do."""

    def __init__(self, sketcher: Sketcher, sign: Sign, helpers: int) -> None:
        self._sketcher, self._sign = sketcher, sign
        self._pool = ThreadPoolExecutor(helpers, "neardex") if helpers else None
        self._backlog = 2 + 2 * helpers
        self._unsigned: deque[_Job] = deque()
        self._write: Future[object] | None = None

    @property
    def writing(self) -> bool:
        return self._write is not None and not self._write.done()

    @property
    def hungry(self) -> bool:
        """Whether to read another batch. Reading on and on would keep the GIL from the others."""
        return len(self._unsigned) <= self._backlog

    def wait_for(self, job: _Job | None) -> None:
        """Wait until `job` is signed, or with none, until the write is done."""
        if job:
            wait([job.sketches])
        elif self._write:
            wait([self._write])

    def take(self, batch: Batch, alone: bool) -> _Job:
        """Queue a batch. One that is `alone` is not worth waking a thread for."""
        size = sum(map(len, batch.texts)) + self._sketcher.blank.nbytes * len(batch.texts)
        self._unsigned.append(job := _Job(batch, size, Future()))
        if self._pool and not alone:
            self._pool.submit(self._sign_while_free)
        return job

    def sign_one(self) -> bool:
        try:
            job = self._unsigned.popleft()
        except IndexError:
            return False
        try:
            job.sketches.set_result(self._sign(self._sketcher, job.batch.texts))
        except Exception as error:
            job.sketches.set_exception(error)
        return True

    def _sign_while_free(self) -> None:
        while not (self.writing and self._write and not self._write.running()) and self.sign_one():
            pass

    def start(self, write: Callable[[], _T]) -> Future[_T] | None:
        """Begin a write ahead of any signing, if there is a thread for it."""
        if not self._pool:
            return None
        self._write = started = self._pool.submit(write)  # type: ignore[assignment]
        self._pool.submit(self._sign_while_free)
        return started

    def close(self) -> None:
        self._unsigned.clear()
        if self._pool:
            self._pool.shutdown()


class Signed(NamedTuple):
    batch: Batch
    sketches: Sketches
    sketcher: Sketcher
    crew: Crew | None = None

    def digests(self) -> list[int]:
        return intake.digests(self.batch.texts)

    def under(self, current: Sketcher, sign: Sign) -> Sketches:
        """The sketches, made again if the index was rebuilt since they were."""
        if current is self.sketcher or current.settings == self.sketcher.settings:
            return self.sketches
        return sign(current, self.batch.texts)


Groups = Generator[Signed, None, None]


def signed(source: Iterator[Batch], sketcher: Sketcher, sign: Sign, threads: int) -> Groups:
    """The batches of `source`, joined into groups and signed. Its error, if any, comes last."""
    crew = Crew(sketcher, sign, threads - 1)
    queue: deque[_Job] = deque()
    failure: BaseException | None = None
    ended, pulled, waiting = False, 0, 0
    try:
        while not ended or queue:
            size = min(max(pulled // 3, LEAST_GROUP), LARGEST_GROUP)
            paused = ended or bool(queue and queue[-1].batch.urgent)
            full = paused or len(queue) >= 2 * size or waiting >= _LARGEST_BYTES
            if full:  # The other half is signed while this one is stored or searched for.
                size = min(size, (len(queue) + 1) // 2)
            ready = list(itertools.takewhile(lambda job: job.sketches.done(), queue))
            if len(ready) >= size and not crew.writing:
                group = [queue.popleft() for _ in (ready if paused else ready[:size])]
                waiting -= sum(job.size for job in group)
                batch = Batch.joined([job.batch for job in group])
                batch.urgent = paused and not queue
                sketches = Sketches.joined([job.sketches.result() for job in group])
                del ready, group
                yield Signed(batch, sketches, sketcher, crew)
            elif not full and crew.hungry:
                try:
                    queue.append(crew.take(next(source), alone=not queue))
                except StopIteration:
                    ended = True
                except BaseException as error:
                    ended, failure = True, error
                else:
                    pulled, waiting = pulled + 1, waiting + queue[-1].size
            elif not crew.sign_one():
                crew.wait_for(queue[len(ready)] if len(ready) < size else None)
    finally:
        crew.close()
    if failure:
        raise failure


def stored(
    groups: Iterator[Signed], write: Callable[[Signed], _T], store: Store
) -> Generator[_T, None, None]:
    """`write` of each group, in order. Where it can, it runs while the next group is read.

    A group is begun only once the result before it has been taken. Whatever goes wrong here, the
    result of the one that is under way comes out before the error does.
    """
    running: Future[_T] | None = None
    try:
        for group in groups:
            if running:
                wait([running])
                done, running = running, None
                yield done.result()
            if group.crew and store.may_write_aside and not group.batch.urgent:
                running = group.crew.start(functools.partial(write, group))
            if not running and group.batch.texts:
                yield write(group)
    except GeneratorExit:
        raise
    except BaseException:
        if running:
            yield running.result()
        raise
    if running:
        yield running.result()
