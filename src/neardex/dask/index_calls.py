"""Adding to an index and querying it. Workers sign, and only the client touches the database."""

import contextlib
import dataclasses
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence

import dask
from distributed import Client, Future

from neardex import validation
from neardex.dask import cluster
from neardex.dask.corpus import Corpus, DaskCollection, PartitionResult, WorkerSigner, in_chunks
from neardex.index import Index
from neardex.ingest.batch import Batch
from neardex.ingest.stream import Documents, InputHistory, OnError
from neardex.results import Counts, Match
from neardex.search.criteria import Where
from neardex.settings import Settings
from neardex.text import encoding

_CHUNK_BYTES = 2**22  # Dask warns about a task that carries 10 MB.
_MAX_PENDING_CHUNKS = 16  # The one writer cannot keep up with more.


def add(
    index: Index,
    documents: DaskCollection | Documents,
    *,
    client: Client | None = None,
    replace: bool = False,
    on_error: OnError | None = None,
    id: str = "id",
    text: str | Sequence[str] = "text",
    metadata: str | Iterable[str] = (),
) -> Counts:
    """Store documents as `Index.add_many` does, with their signatures computed on a cluster.

    Args:
        index: An open index. Only this process uses it, so the workers need no access to it.
        documents: A Dask dataframe, or a Dask bag or any iterable of `(id, text)` or
            `(id, text, metadata)`.
        client: The `dask.distributed.Client` to use. Defaults to the current one.
        replace: Overwrite the documents that have the same ids.
        on_error: A function to call, on the client, with the error of each bad document, which is
            skipped.
        id: The column of a dataframe that holds the ids, which must be of the index's `id_type`.
        text: The column of a dataframe that holds the texts, or several columns to join.
        metadata: The column or columns of a dataframe to store as metadata.

    Returns:
        How many documents were added, unchanged and replaced.

    Raises:
        NeardexError: What `Index.add` would raise for the first bad document, unless `on_error` is
            given. All before it are committed, as the error's `position` and `committed` say.
        InvalidTypeError, InvalidValueError: For a bad argument, a missing column or no client.
        ReadOnlyError: If the index was opened read-only.
        SettingsError: If the index is rebuilt meanwhile with settings that change the signatures,
            and the client does not have the texts to sign them again.
        ClusterError: If the cluster cannot finish the work, or has another version of neardex.
    """
    settings = _settings_of(index)
    signer = WorkerSigner(settings, keeps_texts=settings.store_text)
    if dask.is_dask_collection(documents):
        documents = Corpus(documents, id, text, metadata)
    signed = _sign_on_cluster(
        cluster.resolve_client(client), documents, signer, on_error, index.input_history
    )
    with contextlib.closing(signed):
        return index.add_many(signed, replace=replace, on_error=on_error)


def query(
    index: Index,
    documents: DaskCollection | Documents,
    *,
    client: Client | None = None,
    threshold: float | None = None,
    limit: int | None = None,
    where: Where | None = None,
    exact: bool = False,
    on_error: OnError | None = None,
    id: str = "id",
    text: str | Sequence[str] = "text",
) -> Iterator[tuple[str, list[Match]]]:
    """Search an index for each of many documents, with their signatures computed on a cluster.

    Args:
        index: An open index. Only this process uses it, so the workers need no access to it.
        documents: A Dask dataframe, or a Dask bag or any iterable of `(id, text)` or
            `(id, text, metadata)`. The ids only label the results.
        client: The `dask.distributed.Client` to use. Defaults to the current one.
        threshold: The lowest similarity to return, from 0 to 1. Defaults to the index's.
        limit: Return only this many of the best matches for each document.
        where: A filter on the metadata of the stored documents, such as `{"year": {"gte": 2020}}`.
        exact: Score by the true Jaccard similarity instead of the estimate.
        on_error: A function to call, on the client, with the error of each bad document, which
            gets no result.
        id: The column of a dataframe that holds the ids, which must be strings.
        text: The column of a dataframe that holds the texts, or several columns to join.

    Returns:
        An iterator of `(id, matches)` for each document, in order. The matches are those that
        `Index.query` returns for its text. The work is done as the iterator is read.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument, a missing column or no client, and
            for the first bad document unless `on_error` is given.
        SettingsError: If `exact` is set and the index stores no texts. Also if the index is rebuilt
            meanwhile with settings that change the signatures, and the client does not have the
            texts to sign them again.
        ClusterError: If the cluster cannot finish the work, or has another version of neardex.
    """
    signer = WorkerSigner(_settings_of(index), validation.boolean("exact", exact), for_queries=True)
    if dask.is_dask_collection(documents):
        documents = Corpus(documents, id, text)
    signed = _sign_on_cluster(cluster.resolve_client(client), documents, signer, on_error)
    unanswered_ids: deque[str] = deque()

    def remember_ids(batch: Batch) -> Batch:
        unanswered_ids.extend(batch.ids)
        return batch

    results = index.query_many(
        map(remember_ids, signed), threshold=threshold, limit=limit, where=where, exact=exact
    )
    return ((unanswered_ids.popleft(), matches) for matches in results)


def _settings_of(index: object) -> Settings:
    if not isinstance(index, Index):
        raise validation.wrong_type("index", "an open Index", index)
    return index.settings


def _sign_on_cluster(
    client: Client,
    documents: Corpus | Documents,
    signer: WorkerSigner,
    on_error: OnError | None,
    history: InputHistory | None = None,
) -> Generator[Batch, None, None]:
    """Return the documents as signed batches, in order.

    Only a few tasks are started at a time. Otherwise the whole signed corpus would pile up on the
    workers whenever the index is slower than they are.
    """
    if isinstance(documents, Corpus):
        return _sign_partitions(client, documents, signer, on_error)
    batches = signer.check(documents, on_error, history)
    return _sign_chunks(client, in_chunks(batches, _CHUNK_BYTES, ends_at_flush=True), signer)


def _sign_partitions(
    client: Client, corpus: Corpus, signer: WorkerSigner, on_error: OnError | None
) -> Generator[Batch, None, None]:
    """Sign a bag or a dataframe, which the workers read and check for themselves."""
    tasks, start = corpus.map_batches(signer.sign, signer, on_error is None), 0
    pending: deque[Future] = deque()
    while tasks or pending:
        with cluster.translate_errors(client):
            if len(pending) <= (threads := cluster.total_threads(client)):
                pending += client.compute(tasks[:threads])
                del tasks[:threads]
            result: PartitionResult = pending.popleft().result()
        yield result.value.replace(positions=[start + each for each in result.value.positions])
        result.report_errors(start, on_error)
        start += result.record_count


def _sign_chunks(
    client: Client, chunks: Iterator[Batch], signer: WorkerSigner
) -> Generator[Batch, None, None]:
    """Sign a plain iterable. The client keeps the documents, and sends out only their texts."""
    signer = dataclasses.replace(signer, keeps_texts=False)
    pending: deque[tuple[Batch, Future]] = deque()
    with cluster.translate_errors(client):
        max_pending = min(cluster.total_threads(client) + 1, _MAX_PENDING_CHUNKS)
        for chunk in chunks:
            if chunk:
                # The texts are part of the task, so it can run again if its worker dies.
                texts = Batch(texts=encoding.pack(chunk.require_texts()))
                pending.append((chunk, client.submit(signer.sign, [texts], pure=False)))
            while len(pending) > (0 if chunk.flush else max_pending):
                batch, future = pending.popleft()
                signed: Batch = future.result()
                batch.signatures, batch.fingerprints = signed.signatures, signed.fingerprints
                yield batch.replace(digests=signed.digests, signed_with=signer.settings)
