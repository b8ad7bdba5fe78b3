"""Comparing the documents of a corpus with one another, on the workers.

The documents that share a band key form a *bucket*. A *shard* is a group of documents that one
task compares, and each bucket of two or more documents is given to one shard.

The band keys are shuffled first, to find the buckets. Only then do signatures move. A bucket's
first document decides its shard. Near-copies share most of their buckets, and those have the same
first document, so a signature moves about once and not once for each band.

`pairs` lists all that the shards find. `find_matches` gives deduplication the little that it needs.
"""

import array
import dataclasses
import math
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple, Unpack

import dask.bag
import numpy as np
import pandas as pd
from distributed import Client, Future
from numpy.typing import NDArray

from neardex import validation
from neardex.dask import cluster
from neardex.dask.cluster import for_each
from neardex.dask.corpus import Corpus, DaskCollection, PartitionResult, WorkerSigner
from neardex.errors import InvalidValueError
from neardex.ingest.batch import Batch
from neardex.ingest.stream import OnError
from neardex.jit import I64, U32
from neardex.results import Pair
from neardex.search.criteria import Criteria
from neardex.search.self_join import Matcher
from neardex.settings import Options, Settings
from neardex.sketch import lsh, sorting
from neardex.text.encoding import Ragged

SHARD_KEYS = 2**22
"""The corpus gets one shard for about this many band keys."""
EDGE_LIMIT = 4
"""At first, a document with this many edges may be skipped, and one with more have them cut."""

_DOCUMENT_COLUMNS = ["position", "id", "signature", "shingles"]
_PAIR_COLUMNS = ["position", "later", "pair"]
_EDGE_DTYPE = np.dtype([("later", np.int64), ("earlier", np.int64), ("similarity", np.float64)])
_EDGES_PER_STEP = 2**16  # Only this many edges are turned into Python objects at a time.

Edges = NDArray[Any]
"""An array of `_EDGE_DTYPE`. An edge joins a document to an earlier, similar one, by position."""


class ClusterComparison:
    """How the documents of a corpus are signed, and what makes two of them a match."""

    def __init__(self, settings: Settings, exact: bool) -> None:
        if settings.partition_by is not None:
            raise InvalidValueError(
                "A cluster cannot compare documents by partition. Make one call for each value of"
                f" {validation.short_repr(settings.partition_by)}, or work without a cluster."
            )
        self._exact = validation.boolean("exact", exact)
        settings = dataclasses.replace(settings, store_text=exact, passages=False)
        self.signer, self._cutoff = WorkerSigner(settings), Criteria(exact=exact).cutoff(settings)
        self.banding = self._cutoff.banding_for_pairs(settings)

    def sign(self, batches: Iterable[Batch]) -> pd.DataFrame:
        """Return a frame of what is needed to compare some documents."""
        sketcher = self.signer.sketcher
        rows: list[tuple[Any, ...]] = []
        for batch in batches:
            signatures = map(bytes, sketcher.signatures(batch.texts))
            shingles = sketcher.shingle_sets(batch.texts).to_blobs() if self._exact else repeat(b"")
            rows += zip(batch.positions, batch.ids, signatures, shingles, strict=False)
        return cluster.as_frame(rows, _DOCUMENT_COLUMNS)

    def band_keys(self, documents: pd.DataFrame) -> pd.DataFrame:
        """Return a row for each band key of each document. A blank text has none."""
        postings = self.signer.sketcher.band_postings(
            self._signatures(documents), None, self.banding
        )
        has_keys = postings[:, 0] != lsh.NO_POSTING
        keys = postings[has_keys].ravel() >> np.uint64(lsh.OFFSET_BITS)
        positions = documents["position"].to_numpy()[has_keys].repeat(self.banding.bands)
        return pd.DataFrame({"key": keys.view(np.int64), "position": positions})

    def matcher(self, shard: pd.DataFrame) -> Matcher:
        shingles = Ragged.from_blobs(shard["shingles"].tolist()) if self._exact else None
        signatures = self._signatures(shard)
        return Matcher(self.signer.sketcher, signatures, shingles, self._cutoff, self.banding)

    def _signatures(self, documents: pd.DataFrame) -> U32:
        joined = bytearray().join(documents["signature"].tolist())
        return np.frombuffer(joined, np.uint32).reshape(-1, self.signer.settings.num_hashes)


class SignedCorpus(NamedTuple):
    """The client's handle on signed partitions that stay on the workers."""

    partitions: list[Any]
    """For each partition, the result of `ClusterComparison.sign`, as a future or a delayed call."""
    starts: list[int]
    """The position at which each partition starts, followed by the count of all records."""
    bad_positions: list[int]


def sign_corpus(
    client: Client, corpus: Corpus, comparison: ClusterComparison, on_error: OnError | None
) -> SignedCorpus:
    """Sign every partition, and report the bad records in order."""
    results = client.compute(
        corpus.map_batches(comparison.sign, comparison.signer, on_error is None)
    )
    starts, bad_positions = [0], []
    for future in client.compute(for_each(PartitionResult._replace, results, value=None)):
        result: PartitionResult = future.result()
        result.report_errors(starts[-1], on_error)
        bad_positions += [error.position or 0 for error in result.errors]
        starts.append(starts[-1] + result.record_count)
    return SignedCorpus(for_each(_place_documents, results, starts), starts, bad_positions)


def _place_documents(result: PartitionResult, start: int) -> pd.DataFrame:
    return result.value.assign(position=result.value["position"] + start)


def build_shards(
    client: Client, signed: SignedCorpus, comparison: ClusterComparison
) -> list[Future]:
    """Build shards such that any two documents that share a band key are together in one."""
    needed = math.ceil(signed.starts[-1] * comparison.banding.bands / SHARD_KEYS)
    count = max(needed, min(cluster.total_threads(client), len(signed.partitions)))
    key_ranges = [2**lsh.KEY_BITS * i // count for i in range(count + 1)]
    keys = for_each(comparison.band_keys, signed.partitions)
    keys = cluster.shuffle(keys, ["key", "position"], key_ranges)
    routes = for_each(_route_buckets, keys, shard_count=count)
    routes = cluster.shuffle(routes, ["position", "shard"], signed.starts)
    sent = for_each(_send_documents, signed.partitions, routes)
    shards = cluster.shuffle(sent, ["shard", *_DOCUMENT_COLUMNS], range(count + 1))
    return list(client.compute(for_each(pd.DataFrame.sort_values, shards, by="position")))


def _route_buckets(keys: pd.DataFrame, shard_count: int) -> pd.DataFrame:
    """Find the buckets in one range of keys, and say to which shards each document must go."""
    shared = keys[keys["key"].isin(sorting.repeats(np.sort(keys["key"])))]
    shards = shared.groupby("key", sort=False)["position"].transform("min") % shard_count
    return shared[["position"]].assign(shard=shards).drop_duplicates()


def _send_documents(documents: pd.DataFrame, routes: pd.DataFrame) -> pd.DataFrame:
    return routes.drop_duplicates().merge(documents, on="position")


def pairs(
    documents: DaskCollection,
    *,
    client: Client | None = None,
    exact: bool = False,
    on_error: OnError | None = None,
    id: str = "id",
    text: str | Sequence[str] = "text",
    **settings: Unpack[Options],
) -> dask.bag.Bag:
    """Find every pair of near-duplicates in a Dask bag or dataframe, without an index.

    Args:
        documents: A Dask dataframe, or a Dask bag of `(id, text)` or `(id, text, metadata)`.
        client: The `dask.distributed.Client` to use. Defaults to the current one.
        exact: Score by the true Jaccard similarity instead of the estimate.
        on_error: A function to call, on the client, with the error of each bad document, which is
            left out.
        id: The column of a dataframe that holds the ids, which must be of the `id_type`.
        text: The column of a dataframe that holds the texts, or several columns to join.
        **settings: Settings as for `Index`, such as `threshold=0.8`, but not `partition_by`.

    Returns:
        A Dask bag of `Pair`, with the pairs that `Index.pairs` would give, in the same order. The
        workers may still be comparing when this returns, and the pairs stay with them.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument, a missing column or no client, and
            for the first bad document unless `on_error` is given.
        ClusterError: If the cluster cannot finish the work, or has another version of neardex.
    """
    comparison = ClusterComparison(Settings.from_options(settings), exact)
    client, corpus = cluster.resolve_client(client), Corpus(documents, id, text)
    with cluster.translate_errors(client):
        signed = sign_corpus(client, corpus, comparison, on_error)
        shards = build_shards(client, signed, comparison)
        found = for_each(_find_pairs, shards, comparison=comparison)
        found = cluster.shuffle(found, _PAIR_COLUMNS, signed.starts)
        return cluster.start_bag(client, for_each(_list_pairs, found))


def _find_pairs(shard: pd.DataFrame, comparison: ClusterComparison) -> pd.DataFrame:
    positions, ids = shard["position"].tolist(), shard["id"].tolist()
    rows = [
        (positions[row], positions[other], Pair(ids[row], ids[other], similarity))
        for row, others, similarities in comparison.matcher(shard).later_neighbours()
        for other, similarity in zip(others, similarities, strict=True)
    ]
    return cluster.as_frame(rows, _PAIR_COLUMNS)


def _list_pairs(found: pd.DataFrame) -> list[Pair[Any]]:
    """Put one partition's pairs in order. A pair that several shards found is listed once."""
    order = ["position", "later"]
    return list(found.drop_duplicates(order).sort_values(order)["pair"])


def find_matches(client: Client, signed: SignedCorpus, comparison: ClusterComparison) -> Edges:
    """Return the edge from each duplicate to the earliest kept document that it matches, in order.

    Whether a document is kept can depend on a chain of others that crosses every shard, so the
    shards only report edges, and the client goes through them in order. A family of near-copies has
    an edge for every pair. So each shard guesses which documents will be kept, to leave most edges
    out, and runs again with twice the limit if the outcome proves it wrong.
    """
    shards = build_shards(client, signed, comparison)
    results: dict[int, _ShardEdges] = {}
    guesses = dict.fromkeys(range(len(shards)), _Guess(EDGE_LIMIT))
    while guesses:
        again = [shards[i] for i in guesses]
        tasks = for_each(_find_edges, again, guesses.values(), comparison=comparison)
        results.update(zip(guesses, client.gather(client.compute(tasks)), strict=True))
        edges = np.concatenate([result.edges for result in results.values()])
        matches = _choose_matches(edges, signed.starts[-1])
        guesses = {i: guess for i, each in results.items() if (guess := each.correct(matches))}
    return matches


class _Guess(NamedTuple):
    """What a shard assumes: the documents that the round before kept, and those that it dropped."""

    edge_limit: int
    kept: I64 = np.empty(0, np.int64)
    dropped: I64 = np.empty(0, np.int64)


class _ShardEdges(NamedTuple):
    """The edges that a shard found, and where it left some out."""

    edge_limit: int
    edges: Edges
    skipped: I64
    """The documents that later ones were not compared with."""
    cut_after: Edges
    """The last edge of each document whose edges were cut short."""

    def correct(self, matches: Edges) -> _Guess | None:
        """Return a better guess, unless `matches` would be the same with no edge left out."""
        dropped = matches["later"]
        if np.isin(np.union1d(self.skipped, self.cut_after["later"]), dropped).all():
            # An edge that was cut off could only matter if the match comes after the cut.
            their_matches = matches[dropped.searchsorted(self.cut_after["later"])]
            if (their_matches["earlier"] <= self.cut_after["earlier"]).all():
                return None
        positions = np.union1d(self.edges["earlier"], self.edges["later"])
        is_dropped = np.isin(positions, dropped)
        return _Guess(2 * self.edge_limit, positions[~is_dropped], positions[is_dropped])


def _find_edges(shard: pd.DataFrame, guess: _Guess, comparison: ClusterComparison) -> _ShardEdges:
    """Compare the documents of a shard, leaving out the edges that `guess` makes needless.

    A document that is similar to many earlier ones will almost surely be dropped, so later ones
    skip it. A long list of edges is cut once it reaches a document that is expected to be kept.
    """
    positions, edge_limit = shard["position"].to_numpy(), guess.edge_limit
    was_kept = np.isin(positions, guess.kept).tolist()
    expect_kept = np.isin(positions, guess.dropped, invert=True).tolist()
    later, earlier, skipped, cut_after = (array.array("q") for _ in range(4))
    similarities, matcher = array.array("d"), comparison.matcher(shard)
    no_flags = np.zeros(len(shard), np.uint8)
    for row, others, scores in matcher.earlier_kept_neighbours(no_flags, may_keep=True):
        reported = sorted(zip(others, scores, strict=True))
        first_kept = next((i for i, (other, _) in enumerate(reported) if expect_kept[other]), None)
        if first_kept is not None:
            expect_kept[row] = False
            del reported[max(first_kept + 1, edge_limit) :]
        for other, similarity in reported:
            later.append(row)
            earlier.append(other)
            similarities.append(similarity)
        if len(reported) < len(others):
            cut_after.append(len(later) - 1)
        if len(others) < edge_limit or expect_kept[row] or was_kept[row]:
            matcher.keep(row)
        else:
            skipped.append(row)
    edges = np.empty(len(later), _EDGE_DTYPE)
    edges["later"], edges["earlier"] = positions[later], positions[earlier]
    edges["similarity"] = similarities
    return _ShardEdges(edge_limit, edges, positions[skipped], edges[cut_after])


def _choose_matches(edges: Edges, record_count: int) -> Edges:
    """Go through the documents in order, and choose each one's first edge to a kept document."""
    order = np.lexsort((edges["earlier"], edges["later"]))
    is_dropped, chosen = bytearray(record_count), array.array("q")
    for start in range(0, len(order), _EDGES_PER_STEP):
        step = order[start : start + _EDGES_PER_STEP]
        for index, (later, earlier, _) in zip(step.tolist(), edges[step].tolist(), strict=True):
            if not (is_dropped[later] or is_dropped[earlier]):
                is_dropped[later] = True
                chosen.append(index)
    return edges[np.array(chosen, np.int64)]
