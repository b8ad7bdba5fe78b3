"""Bringing together the documents that share a band key, without moving the others.

The documents that share a band key form a *bucket*. A *shard* is a group of documents that one
task compares, and each bucket of two or more documents is given to one shard.

The band keys are shuffled first, as 8-byte postings, to find the buckets. Only then do signatures
move. A bucket's first document decides its shard. Near-copies share most of their buckets, and
those have the same first document, so a signature moves about once and not once for each band.

A document is identified in three ways. Its *row* is its index in a partition's batch or in a shard.
Its *number* is its index among all the valid documents of the corpus. Its *position* is its index
in the input, where bad records count too.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neardex import validation
from neardex.dask import cluster
from neardex.dask.cluster import Client, DaskFuture
from neardex.dask.corpus import Corpus
from neardex.dask.partition import PartitionSummary, SignConfig, SignedPartition, check_and_sign
from neardex.errors import InvalidValueError, LimitError
from neardex.ingest.stream import OnError
from neardex.jit import I64, U32, U64
from neardex.search.criteria import Criteria, Cutoff
from neardex.search.self_join import Matcher
from neardex.settings import Banding, Options, Settings
from neardex.sketch import lsh, sorting
from neardex.text.encoding import Ragged

SHARD_POSTINGS = 2**22
"""The corpus gets one shard for about this many postings."""

_OFFSET_BITS = np.uint64(lsh.OFFSET_BITS)


class CompareConfig(NamedTuple):
    """How the documents of a corpus are signed, and what makes two of them a match."""

    sign_config: SignConfig
    cutoff: Cutoff

    @classmethod
    def from_arguments(cls, options: Options, exact: bool) -> "CompareConfig":
        exact = validation.boolean("exact", exact)
        settings = Settings.from_options({**options, "store_text": exact, "passages": False})
        if settings.partition_by is not None:
            raise InvalidValueError(
                "A cluster cannot compare documents by partition. Make one call for each value of"
                f" {validation.short_repr(settings.partition_by)}, or work without a cluster."
            )
        cutoff = Criteria(exact=exact).cutoff(settings)
        return cls(SignConfig(settings, keep_shingles=exact), cutoff)

    @property
    def banding(self) -> Banding:
        return self.cutoff.banding_for_pairs(self.sign_config.settings)


class SignedCorpus(NamedTuple):
    """The client's handle on signed partitions that stay on the workers."""

    partitions: list[DaskFuture]
    """The future of each `SignedPartition`."""
    starts: list[int]
    """The number of each partition's first document, followed by the count of all documents."""
    offsets: list[int]
    """What to add to each partition's positions to get positions in the whole input."""

    @property
    def document_count(self) -> int:
        return self.starts[-1]


class Shard(NamedTuple):
    """Documents to compare with one another, in order of number.

    Dask can measure a tuple by itself, and so knows when to move one to disk.
    """

    numbers: I64
    ids: list[str]
    signatures: U32
    shingles: Ragged | None

    def matcher(self, config: CompareConfig) -> Matcher:
        sketcher, banding = config.sign_config.sketcher, config.banding
        return Matcher(sketcher, self.signatures, self.shingles, config.cutoff, banding)


def sign_corpus(
    client: Client, corpus: Corpus, config: CompareConfig, on_error: OnError | None
) -> SignedCorpus:
    """Sign every partition, and report the bad records in order."""
    sign = functools.partial(
        check_and_sign, config=config.sign_config, stop_at_error=on_error is None
    )
    signed = SignedCorpus(client.compute(corpus.map_partitions(sign)), [0], [0])
    summaries = [
        cluster.submit(client, SignedPartition.summary, partition)
        for partition in signed.partitions
    ]
    for future in summaries:
        summary: PartitionSummary = future.result()
        if summary.document_count > 2**lsh.OFFSET_BITS:
            raise LimitError(
                f"A partition has {summary.document_count:,} documents, over the limit of"
                f" {2**lsh.OFFSET_BITS:,}. Repartition the input."
            )
        summary.report_errors(signed.offsets[-1], on_error)
        signed.starts.append(signed.starts[-1] + summary.document_count)
        signed.offsets.append(signed.offsets[-1] + summary.record_count)
    return signed


def build_shards(
    client: Client,
    signed: SignedCorpus,
    config: CompareConfig,
    first_identical: Sequence[DaskFuture] | None = None,
) -> list[DaskFuture]:
    """Build shards such that any two documents that share a band key are together in at least one.

    `first_identical` gives, for each row of each partition, the first row that is identical to it.
    If it is given, only those first rows take part.
    """
    partitions, starts = signed.partitions, signed.starts
    posting_count = signed.document_count * config.banding.bands
    shard_count = max(
        -(-posting_count // SHARD_POSTINGS),  # This division rounds up.
        min(cluster.total_threads(client), len(partitions)),
    )

    # Each partition divides its postings into ranges of keys.
    postings = [
        cluster.submit(client, _split_postings, partition, firsts, config=config, count=shard_count)
        for partition, firsts in zip(
            partitions, first_identical or [None] * len(partitions), strict=True
        )
    ]
    # One task for each range finds its buckets, and tells the partitions what to send where.
    routes = [
        cluster.submit(client, _route_buckets, pieces, starts=starts, shard_count=shard_count)
        for pieces in cluster.exchange(client, postings, shard_count)
    ]
    # Each partition sends those documents to their shards.
    shard_parts = [
        cluster.submit(
            client, _split_documents, partition, pieces, start=start, shard_count=shard_count
        )
        for partition, pieces, start in zip(
            partitions, cluster.exchange(client, routes, len(partitions)), starts, strict=False
        )
    ]
    return [
        cluster.submit(client, _join_shard, pieces)
        for pieces in cluster.exchange(client, shard_parts, shard_count)
    ]


def _split_at_keys(postings: U64, keys: Sequence[int]) -> list[U64]:
    """Split sorted postings, starting a new piece at each of `keys`."""
    return np.split(postings, postings.searchsorted(np.array(keys, np.uint64) << _OFFSET_BITS))


def _split_postings(
    partition: SignedPartition, first_identical: I64 | None, config: CompareConfig, count: int
) -> list[U64]:
    """Return a partition's postings, sorted and split into `count` equal ranges of keys."""
    postings = config.sign_config.sketcher.band_postings(partition.signatures, None, config.banding)
    if first_identical is not None:
        postings = postings[first_identical == np.arange(len(first_identical))]
    boundaries = [2**lsh.KEY_BITS * i // count for i in range(1, count)]
    return _split_at_keys(lsh.sort_postings(postings.ravel()), boundaries)


def _route_buckets(pieces: Sequence[U64], starts: Sequence[int], shard_count: int) -> list[U64]:
    """Find the buckets in one range of keys, and choose a shard for each.

    `pieces` holds each partition's postings in that range. The result holds each partition's
    routes. A route says to send a row to a shard, and is packed like a posting, with the shard in
    place of the key.
    """
    keys = np.concatenate(pieces)
    keys >>= _OFFSET_BITS
    keys.sort()
    # The value added at the end is higher than any key, so every search below lands on an entry.
    shared_keys = np.append(sorting.unique(sorting.repeats(keys)), lsh.NO_POSTING)
    first_numbers = np.full(len(shared_keys), starts[-1], np.uint64)
    routes = []
    for piece, start in zip(pieces, starts, strict=False):
        keys = piece >> _OFFSET_BITS
        buckets = shared_keys.searchsorted(keys)
        is_shared = shared_keys[buckets] == keys
        buckets, rows = buckets[is_shared], piece[is_shared] & lsh.OFFSET_MASK
        # Partitions come in order, so no later one can hold the first document of these buckets.
        np.minimum.at(first_numbers, buckets, rows + np.uint64(start))
        shards = first_numbers[buckets] % np.uint64(shard_count)
        routes.append(sorting.unique(shards << _OFFSET_BITS | rows))
    return routes


def _split_documents(
    partition: SignedPartition, routes: Sequence[U64], start: int, shard_count: int
) -> list[Shard]:
    """Return this partition's part of each shard. `start` is the number of its first document."""
    parts = []
    all_ids, all_shingles = partition.batch.ids, partition.shingles
    for to_shard in _split_at_keys(sorting.unique(np.concatenate(routes)), range(1, shard_count)):
        rows = (to_shard & lsh.OFFSET_MASK).astype(np.int64)
        ids = [all_ids[row] for row in rows.tolist()]
        shingles = None
        if all_shingles is not None:
            shingles = Ragged.from_blobs([all_shingles.at(row).tobytes() for row in rows.tolist()])
        parts.append(Shard(rows + start, ids, partition.signatures[rows], shingles))
    return parts


def _join_shard(parts: Sequence[Shard]) -> Shard:
    numbers, ids, signatures, shingles = zip(*parts, strict=True)
    return Shard(
        np.concatenate(numbers),
        list(itertools.chain.from_iterable(ids)),
        np.concatenate(signatures),
        None if shingles[0] is None else Ragged.concatenate(shingles),
    )
