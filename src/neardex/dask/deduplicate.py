"""Deduplicating a corpus that may be too large for any one process."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Unpack

import numpy as np

from neardex.dask import cluster, keep_first, shuffle, stream
from neardex.dask.chunks import ChunkReader
from neardex.dask.cluster import Bag, Client
from neardex.dask.corpus import ColumnNames, Corpus, DaskCollection, RecordMask
from neardex.dask.partition import SignedPartition
from neardex.dask.shuffle import CompareConfig
from neardex.ingest.stream import Documents, OnError
from neardex.results import Verdict
from neardex.settings import Options


class Deduplicated(NamedTuple):
    """The result of `neardex.dask.dedup`. A bad record is in neither collection.

    Attributes:
        kept: The kept records, unchanged and in order. This is a Dask bag if the input was a bag,
            and otherwise a Dask dataframe with all the input's columns.
        dropped: A Dask bag with a `Verdict` for each dropped record, which names the earliest kept
            record that it matches.
    """

    kept: DaskCollection
    dropped: Bag


def dedup(
    documents: DaskCollection,
    *,
    client: Client | None = None,
    exact: bool = False,
    on_error: OnError | None = None,
    id: str = "id",
    text: str = "text",
    metadata: str | Iterable[str] = (),
    **settings: Unpack[Options],
) -> Deduplicated:
    """Keep the first of each set of near-duplicates in a Dask bag or dataframe.

    The same records are kept as by `neardex.dedup`. The comparing is done by the time this returns.

    Args:
        documents: A Dask dataframe, or a Dask bag of `(id, text)` or `(id, text, metadata)`. It is
            read again when `kept` is computed, and must give the same records each time.
        client: The `dask.distributed.Client` to use. Defaults to the current one.
        exact: Decide by the true Jaccard similarity instead of the estimate.
        on_error: A function to call, on the client, with the error of each bad record, which is
            neither kept nor listed as dropped.
        id: The column of a dataframe that holds the ids, which must be of the `id_type`.
        text: The column of a dataframe that holds the texts.
        metadata: The column or columns of a dataframe to give as the metadata of each match.
        **settings: Settings as for `Index`, such as `threshold=0.8`, but not `partition_by`.

    Returns:
        The kept records and the verdicts of the dropped ones, as two Dask collections.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument, a missing column or no client, and
            for the first bad record unless `on_error` is given.
        LimitError: If a partition has more than 16,777,216 documents.
        ClusterError: If the cluster cannot finish the work, or has another version of neardex.
        MissingExtraError: If Dask is not installed.
    """
    config, client = CompareConfig.from_arguments(settings, exact), cluster.resolve_client(client)
    corpus = Corpus(documents, ColumnNames.from_arguments(id, text, metadata))
    with cluster.translate_errors(client):
        signed = shuffle.sign_corpus(client, corpus, config, on_error)
        dropped = keep_first.find_dropped(client, signed, config)
        futures = [
            cluster.submit(client, _kept_mask, partition, verdicts, offset=offset)
            for partition, verdicts, offset in zip(
                signed.partitions, dropped, signed.offsets, strict=False
            )
        ]
        masks = client.gather(futures)
    return Deduplicated(corpus.filter(masks), cluster.as_bag(dropped))


def dedup_stream(
    documents: Documents,
    *,
    client: Client | None = None,
    exact: bool = False,
    on_error: OnError | None = None,
    **settings: Unpack[Options],
) -> Iterator[Verdict]:
    """Keep the first of each set of near-duplicates in any iterable, comparing on a cluster.

    The whole input is read before the first verdict is given. A copy of it is kept in a temporary
    file on the client, so that the work survives the loss of a worker.

    Args:
        documents: An iterable of `(id, text)` or `(id, text, metadata)`. Ids may repeat.
        client: The `dask.distributed.Client` to use. Defaults to the current one.
        exact: Decide by the true Jaccard similarity instead of the estimate.
        on_error: A function to call with the error of each bad document, which gets no verdict.
        **settings: Settings as for `Index`, such as `threshold=0.8`, but not `partition_by`.

    Returns:
        An iterator of the verdicts that `neardex.dedup` would give, in order. A dropped document
        names its earliest kept match.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument or no client. Also for the first bad
            document, after the verdicts of those before it, unless `on_error` is given.
        ClusterError: If the cluster cannot finish the work, or has another version of neardex.
        MissingExtraError: If Dask is not installed.
    """
    config, client = CompareConfig.from_arguments(settings, exact), cluster.resolve_client(client)
    batches = config.sign_config.collect(documents, on_error)
    chunks = ChunkReader(batches, stream.CHUNK_BYTES, end_at_flush=False)

    def verdicts() -> Iterator[Verdict]:
        with contextlib.closing(stream.StreamDeduplicator(client, chunks, config)) as deduplicator:
            yield from deduplicator.verdicts()

    return verdicts()


def _kept_mask(partition: SignedPartition, dropped: list[Verdict], offset: int) -> RecordMask:
    """Flag the records of a partition that are valid documents and were not dropped."""
    is_kept = np.zeros(partition.summary().record_count, np.bool_)
    is_kept[np.asarray(partition.batch.positions, np.int64)] = True
    is_kept[[verdict.position - offset for verdict in dropped]] = False
    return RecordMask.from_flags(is_kept)
