"""Deduplicating a plain iterable, which Dask cannot read again when a worker dies."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError

from neardex.dask import cluster, keep_first
from neardex.dask.chunks import ChunkReader
from neardex.dask.cluster import Client, DaskFuture
from neardex.dask.partition import sign_partition
from neardex.dask.shuffle import CompareConfig, SignedCorpus
from neardex.ingest.batch import Batch
from neardex.ingest.disk_list import DiskList
from neardex.results import Outcome, Verdict
from neardex.text import encoding

CHUNK_BYTES = 2**24
_MAX_ATTEMPTS = 6
# This gives the scheduler time to tell the client about everything that a dead worker held.
_RETRY_DELAY_SECONDS = 0.5


class StreamDeduplicator:
    """Sends each chunk to a worker as a partition, and keeps a copy on disk in case it is lost.

    Putting the chunks inside the tasks would also protect them, but the scheduler would then hold
    the whole input in its memory.
    """

    def __init__(self, client: Client, chunks: ChunkReader, config: CompareConfig) -> None:
        self._client, self._chunks, self._config = client, chunks, config
        self._saved_chunks: DiskList[list[Batch]] = DiskList()
        self._dropped_by_chunk: DiskList[list[Verdict]] = DiskList()
        self._partitions: dict[int, DaskFuture] = {}
        self._starts = [0]

    def close(self) -> None:
        self._saved_chunks.close()
        self._dropped_by_chunk.close()

    def verdicts(self) -> Iterator[Verdict]:
        """Read and compare the whole input, and then yield a verdict for each document."""
        with cluster.translate_errors(self._client):
            self._find_dropped_with_retries()
        self._partitions.clear()
        for i in range(len(self._saved_chunks)):
            dropped = {verdict.position: verdict for verdict in self._dropped_by_chunk[i]}
            for batch in self._saved_chunks[i]:
                for position, id in zip(batch.positions, batch.ids, strict=True):
                    yield dropped.get(position) or Verdict(position, id, Outcome.ADDED, None)
        self._chunks.raise_if_failed()

    def _find_dropped_with_retries(self) -> None:
        # When a worker dies, Dask cancels every task that depends on a chunk that it held.
        for _ in range(_MAX_ATTEMPTS - 1):
            with contextlib.suppress(CancelledError):
                return self._find_dropped()
            time.sleep(_RETRY_DELAY_SECONDS)
        return self._find_dropped()

    def _find_dropped(self) -> None:
        """Fill `_dropped_by_chunk`, reusing whatever is left from an earlier attempt."""
        max_pending = 2 * cluster.total_threads(self._client)
        for i, chunk in self._chunks_to_send():
            if i >= max_pending:
                cluster.import_extra("distributed").wait(self._partitions[i - max_pending])
            self._partitions[i] = self._send_and_sign(chunk)
        if count := len(self._saved_chunks):
            partitions = [self._partitions[i] for i in range(count)]
            # The positions in a chunk already count from the start of the input.
            signed = SignedCorpus(partitions, self._starts, offsets=[0] * count)
            futures = keep_first.find_dropped(self._client, signed, self._config)
            for future in futures[len(self._dropped_by_chunk) :]:
                self._dropped_by_chunk.append(future.result())

    def _chunks_to_send(self) -> Iterator[tuple[int, list[Batch]]]:
        """Yield, with their indexes, the saved chunks that no worker has signed, then new ones."""
        for i in range(len(self._saved_chunks)):
            if i not in self._partitions or self._partitions[i].status != "finished":
                yield i, self._saved_chunks[i]
        for i, chunk in zip(itertools.count(len(self._saved_chunks)), self._chunks):
            # Replacing the batches in place frees their unpacked texts.
            chunk[:] = map(_pack_texts, chunk)
            self._saved_chunks.append(chunk)
            self._starts.append(self._starts[-1] + sum(map(len, chunk)))
            yield i, chunk

    def _send_and_sign(self, chunk: list[Batch]) -> DaskFuture:
        self._client.wait_for_workers(1)
        try:
            (sent,) = self._client.scatter([chunk], hash=False)
        except OSError as error:
            raise CancelledError("The worker that was to take a chunk has gone.") from error
        return cluster.submit(self._client, sign_partition, sent, config=self._config.sign_config)


def _pack_texts(batch: Batch) -> Batch:
    return batch.replace(texts=encoding.pack(batch.texts))
