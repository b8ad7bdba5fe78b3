"""Overlapping the three stages of a stream: reading, signing, and storing or searching.

The caller's thread reads, since its iterator may be tied to that thread. Whichever thread is free
signs. Kernels and SQLite release the GIL, so plain threads use every core.
"""

import functools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple, TypeVar

from neardex import checks, intake
from neardex.intake import Batch
from neardex.sketcher import Sketcher, Sketches
from neardex.store.store import Store

LEAST_GROUP, LARGEST_GROUP = 4, 32
"""Batches to a commit. Groups grow with the stream, since each commit makes a segment."""
_LARGEST_BYTES = 2**26  # Of texts and signatures, waiting or being signed.

_T = TypeVar("_T")
Sign = Callable[[Sketcher, Sequence[bytes]], Sketches]


def thread_count(given: int | None) -> int:
    if given is not None:
        return checks.whole_number("threads", given, 1, 256)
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
        self._unsigned: deque[_Job] = deque()
        self._write: Future[object] | None = None

    @property
    def writing(self) -> bool:
        return self._write is not None and not self._write.done()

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
    ended, pulled = False, 0
    try:
        while not ended or queue:
            size = min(max(pulled // 6, LEAST_GROUP), LARGEST_GROUP)
            waiting = sum(job.size for job in queue)
            while not ended and len(queue) < 2 * size and waiting < _LARGEST_BYTES:
                if queue and queue[-1].batch.urgent:
                    break
                try:
                    queue.append(crew.take(next(source), alone=not queue))
                except StopIteration:
                    ended = True
                except BaseException as error:
                    ended, failure = True, error
                else:
                    pulled, waiting = pulled + 1, waiting + queue[-1].size
                    if crew.writing:
                        crew.sign_one()  # Reading on and on would keep the GIL from the writer.
            # Half is held back, to be signed while this group is stored or searched for.
            count = len(queue) if len(queue) <= 2 else (len(queue) + 1) // 2
            group = [queue.popleft() for _ in range(count)]
            for job in group:
                while not job.sketches.done() and crew.sign_one():
                    pass
            if group:
                batch = Batch.joined([job.batch for job in group])
                batch.urgent = not queue and (ended or group[-1].batch.urgent)
                sketches = Sketches.joined([job.sketches.result() for job in group])
                yield Signed(batch, sketches, sketcher, crew)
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
