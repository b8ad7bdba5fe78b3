"""Having the workers sign documents, while the client takes the signed batches in order."""

import dataclasses
import functools
from collections import deque
from collections.abc import Generator

from neardex.dask import cluster
from neardex.dask.chunks import ChunkReader
from neardex.dask.cluster import Client, DaskFuture
from neardex.dask.corpus import ColumnNames, Corpus, DaskCollection, is_collection
from neardex.dask.partition import SignConfig, SignedPartition, check_and_sign
from neardex.ingest.batch import Batch
from neardex.ingest.stream import Documents, InputHistory, OnError
from neardex.text import encoding
from neardex.text.encoding import PackedTexts

_CHUNK_BYTES = 2**22  # Dask warns about a task that carries 10 MB.
_MAX_PENDING_CHUNKS = 16  # The one writer cannot keep up with more.

SignedStream = Generator[Batch, None, None]


def sign_on_cluster(
    client: Client,
    documents: DaskCollection | Documents,
    columns: ColumnNames,
    config: SignConfig,
    on_error: OnError | None,
    history: InputHistory | None = None,
) -> SignedStream:
    """Return the documents as signed batches, for `Index.add_many` or `Index.query_many`.

    The index finishes with a signed batch before it asks for the next, which limits how many signed
    documents the client holds.
    """
    if is_collection(documents):
        return _sign_partitions(client, Corpus(documents, columns), config, on_error)
    chunks = ChunkReader(
        config.collect(documents, on_error, history), _CHUNK_BYTES, end_at_flush=True
    )
    return _sign_chunks(client, chunks, config)


def _sign_partitions(
    client: Client, corpus: Corpus, config: SignConfig, on_error: OnError | None
) -> SignedStream:
    """Sign a bag or a dataframe, which the workers read and check for themselves."""
    sign = functools.partial(check_and_sign, config=config, stop_at_error=on_error is None)
    tasks = corpus.map_partitions(sign)
    pending: deque[DaskFuture] = deque()
    started = offset = 0
    for _ in tasks:
        with cluster.translate_errors(client):
            # Only a few tasks are started at a time. Otherwise the whole signed corpus would pile
            # up on the workers whenever the index is slower than they are.
            threads = cluster.total_threads(client)
            if len(pending) <= threads:
                pending += client.compute(tasks[started : started + threads])
                started += threads
            partition: SignedPartition = pending.popleft().result()
        positions = [offset + each for each in partition.batch.positions]
        yield partition.batch.replace(positions=positions)
        summary = partition.summary()
        summary.report_errors(offset, on_error)
        offset += summary.record_count


def _sign_chunks(client: Client, chunks: ChunkReader, config: SignConfig) -> SignedStream:
    """Sign a plain iterable. The client keeps the documents, and sends out only their texts."""
    config = dataclasses.replace(config, keep_texts=False)  # The client has them already.
    pending: deque[tuple[Batch, DaskFuture]] = deque()

    def finish_oldest(leave: int) -> SignedStream:
        while len(pending) > leave:
            batch, future = pending.popleft()
            signed: Batch = future.result()
            batch.signatures, batch.fingerprints = signed.signatures, signed.fingerprints
            yield batch.replace(digests=signed.digests, signed_with=config.settings)

    with cluster.translate_errors(client):
        max_pending = min(cluster.total_threads(client) + 1, _MAX_PENDING_CHUNKS)
        for chunk in chunks:
            batch = Batch.concatenate(chunk)
            if batch:
                # The texts are part of the task, so if a worker dies, the scheduler can run the
                # task again without the client's help.
                future = cluster.submit(
                    client, _sign_texts, config, texts=encoding.pack(batch.require_texts())
                )
                pending.append((batch, future))
            yield from finish_oldest(leave=0 if batch.flush else max_pending)
        yield from finish_oldest(leave=0)
    chunks.raise_if_failed()


def _sign_texts(config: SignConfig, texts: PackedTexts) -> Batch:
    return config.sign(Batch(texts=texts))
