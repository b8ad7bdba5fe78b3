"""Listing all the similar pairs of a corpus."""

import bisect
from collections.abc import Iterable, Sequence
from typing import Unpack

from neardex.dask import cluster, shuffle
from neardex.dask.cluster import Bag, Client
from neardex.dask.corpus import ColumnNames, Corpus, DaskCollection
from neardex.dask.shuffle import CompareConfig, Shard
from neardex.ingest.stream import OnError
from neardex.results import Pair
from neardex.settings import Options

_NumberedPair = tuple[int, int, str, str, float]
"""The numbers of two documents, to sort by, followed by the fields of their `Pair`."""


def pairs(
    documents: DaskCollection,
    *,
    client: Client | None = None,
    exact: bool = False,
    on_error: OnError | None = None,
    id: str = "id",
    text: str = "text",
    **settings: Unpack[Options],
) -> Bag:
    """Find every pair of near-duplicates in a Dask bag or dataframe, without an index.

    Args:
        documents: A Dask dataframe, or a Dask bag of `(id, text)` or `(id, text, metadata)`.
        client: The `dask.distributed.Client` to use. Defaults to the current one.
        exact: Score by the true Jaccard similarity instead of the estimate.
        on_error: A function to call, on the client, with the error of each bad document, which is
            left out.
        id: The column of a dataframe that holds the ids, which must be of the `id_type`.
        text: The column of a dataframe that holds the texts.
        **settings: Settings as for `Index`, such as `threshold=0.8`, but not `partition_by`.

    Returns:
        A Dask bag of `Pair`, with the pairs that `Index.pairs` would give, in the same order. The
        workers may still be comparing when this returns, and the pairs stay with them.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument, a missing column or no client, and
            for the first bad document unless `on_error` is given.
        LimitError: If a partition has more than 16,777,216 documents.
        ClusterError: If the cluster cannot finish the work, or has another version of neardex.
        MissingExtraError: If Dask is not installed.
    """
    config, client = CompareConfig.from_arguments(settings, exact), cluster.resolve_client(client)
    corpus = Corpus(documents, ColumnNames.from_arguments(id, text, ()))
    with cluster.translate_errors(client):
        signed = shuffle.sign_corpus(client, corpus, config, on_error)
        found = [
            cluster.submit(client, _find_pairs, shard, config=config, starts=signed.starts)
            for shard in shuffle.build_shards(client, signed, config)
        ]
        received = cluster.exchange(client, found, len(signed.partitions))
        return cluster.as_bag([cluster.submit(client, _merge_pairs, pieces) for pieces in received])


def _find_pairs(
    shard: Shard, config: CompareConfig, starts: Sequence[int]
) -> list[list[_NumberedPair]]:
    """Return a shard's pairs, grouped by the partition that their first document is in."""
    numbers, ids = shard.numbers.tolist(), shard.ids
    found: list[list[_NumberedPair]] = [[] for _ in starts[1:]]
    for row, others, similarities in shard.matcher(config).later_neighbours():
        found[bisect.bisect_right(starts, numbers[row]) - 1] += (
            (numbers[row], numbers[other], ids[row], ids[other], similarity)
            for other, similarity in zip(others, similarities, strict=True)
        )
    return found


def _merge_pairs(pieces: Iterable[list[_NumberedPair]]) -> list[Pair]:
    """Put one partition's pairs in order. A pair that several shards found is listed once."""
    return [Pair(a, b, similarity) for _, _, a, b, similarity in sorted(set().union(*pieces))]
