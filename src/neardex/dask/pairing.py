"""All the similar pairs of a corpus."""

import bisect
from collections.abc import Iterable, Sequence
from typing import Unpack

from neardex.dask import cluster, shuffle
from neardex.dask.cluster import Bag, Client
from neardex.dask.corpus import Collection, Columns, Corpus
from neardex.dask.shuffle import Plan, Shard
from neardex.ingest.collect import OnError
from neardex.results import Pair
from neardex.settings import Options

_Numbered = tuple[int, int, str, str, float]
"""The numbers of two documents, and then the fields of their `Pair`."""


def pairs(
    documents: Collection,
    *,
    client: Client | None = None,
    exact: bool = False,
    on_error: OnError | None = None,
    id: str = "id",
    text: str = "text",
    **settings: Unpack[Options],
) -> Bag:
    """A bag of what `Index.pairs` would give for these documents, in the same order."""
    plan, client = Plan.of(settings, exact), cluster.chosen(client)
    corpus = Corpus(documents, Columns.of(id, text, ()))
    with cluster.reporting(client):
        signed = shuffle.spread(client, corpus, plan, on_error)
        found = [
            cluster.submit(client, _compare, shard, plan=plan, starts=signed.starts)
            for shard in shuffle.shards(client, signed, plan)
        ]
        received = cluster.exchange(client, found, len(signed.sheets))
        return cluster.as_bag([cluster.submit(client, _merge, pieces) for pieces in received])


def _compare(shard: Shard, plan: Plan, starts: Sequence[int]) -> list[list[_Numbered]]:
    """A shard's pairs, by the partition of their first document."""
    numbers, ids = shard.numbers.tolist(), shard.ids
    found: list[list[_Numbered]] = [[] for _ in starts[1:]]
    for a, others, scores in shard.pool(plan).pairs():
        found[bisect.bisect_right(starts, numbers[a]) - 1] += (
            (numbers[a], numbers[b], ids[a], ids[b], score)
            for b, score in zip(others, scores, strict=True)
        )
    return found


def _merge(pieces: Iterable[list[_Numbered]]) -> list[Pair]:
    """Two documents may meet in several shards."""
    return [Pair(a, b, score) for _, _, a, b, score in sorted(set().union(*pieces))]
