"""Deduplicating a plain iterable, which Dask cannot read again when a worker dies."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError

from neardex.dask import cluster, keeping, sheets
from neardex.dask.chunks import Chunks
from neardex.dask.cluster import Client, Future
from neardex.dask.shuffle import Plan, Spread
from neardex.dask.spool import Spool
from neardex.ingest.collect import Batch
from neardex.results import Outcome, Verdict

CHUNK_BYTES = 2**24
_ATTEMPTS = 6
_SETTLING_SECONDS = 0.5  # For the scheduler to tell the client all that went with a worker.


class Run:
    """The chunks go straight to the workers, with a copy on the client's disk.

    As parts of tasks they would be safe too, but the scheduler would hold them all in its memory.
    """

    def __init__(self, client: Client, chunks: Chunks, plan: Plan) -> None:
        self._client, self._chunks, self._plan = client, chunks, plan
        self._read: Spool[list[Batch]] = Spool()
        self._dropped: Spool[list[Verdict]] = Spool()
        self._sheets: dict[int, Future] = {}
        self._starts = [0]

    def close(self) -> None:
        self._read.close()
        self._dropped.close()

    def verdicts(self) -> Iterator[Verdict]:
        with cluster.reporting(self._client):
            self._persevere()
        self._sheets.clear()
        for i in range(len(self._read)):
            dropped = {verdict.position: verdict for verdict in self._dropped[i]}
            for batch in self._read[i]:
                for position, id in zip(batch.positions, batch.ids, strict=True):
                    yield dropped.get(position) or Verdict(position, id, Outcome.ADDED, None)
        self._chunks.raise_held()

    def _persevere(self) -> None:
        for _ in range(_ATTEMPTS - 1):
            with contextlib.suppress(CancelledError):
                return self._attempt()
            time.sleep(_SETTLING_SECONDS)
        return self._attempt()

    def _attempt(self) -> None:
        """Dask cancels all that depends on lost data. What survives is used again."""
        window = 2 * cluster.threads(self._client)
        for i, chunk in self._unsigned():
            if i >= window:
                cluster.load("distributed").wait(self._sheets[i - window])
            self._sheets[i] = self._send(chunk)
        if count := len(self._read):
            signed = Spread([self._sheets[i] for i in range(count)], self._starts, [0] * count)
            for future in keeping.dropped(self._client, signed, self._plan)[len(self._dropped) :]:
                self._dropped.append(future.result())

    def _unsigned(self) -> Iterator[tuple[int, list[Batch]]]:
        for i in range(len(self._read)):
            if i not in self._sheets or self._sheets[i].status != "finished":
                yield i, self._read[i]
        for i, chunk in zip(itertools.count(len(self._read)), self._chunks):
            self._read.append(chunk)
            self._starts.append(self._starts[-1] + sum(len(batch.ids) for batch in chunk))
            yield i, chunk

    def _send(self, chunk: list[Batch]) -> Future:
        self._client.wait_for_workers(1)
        try:
            (data,) = self._client.scatter([chunk], hash=False)
        except OSError as error:
            raise CancelledError("The worker that was to take a chunk has gone.") from error
        return cluster.submit(self._client, sheets.sign_batches, data, recipe=self._plan.recipe)
