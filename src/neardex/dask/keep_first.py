"""Deciding which documents to drop from a signed corpus that is on the workers.

A document is dropped if it is similar to an earlier *kept* one, so its verdict can depend on a
chain of documents that crosses every shard. The shards therefore only report which documents are
similar (see `edges.py`), and the client goes through those edges in order.

Documents of one partition that have identical signatures are compared only once.
"""

import array
import itertools
from collections.abc import Sequence

import numpy as np

from neardex.dask import cluster, edges, shuffle
from neardex.dask.cluster import Client, DaskFuture
from neardex.dask.edges import Edges, ShardEdges
from neardex.dask.partition import SignedPartition
from neardex.dask.shuffle import CompareConfig, SignedCorpus
from neardex.jit import I64
from neardex.results import Outcome, Verdict
from neardex.search.candidates import ScoredDocument

_EDGES_PER_STEP = 2**16  # Only this many edges are turned into Python objects at a time.

_MatchFields = tuple[str, int, str]
"""The id, digest and metadata of a kept document, which a verdict needs to describe its match."""


def find_dropped(client: Client, signed: SignedCorpus, config: CompareConfig) -> list[DaskFuture]:
    """Return, for each partition, the future of a list of its dropped documents' verdicts."""
    partitions, starts = signed.partitions, signed.starts
    first_identical = [
        cluster.submit(client, _first_identical_rows, partition, config=config)
        for partition in partitions
    ]
    shards = shuffle.build_shards(client, signed, config, first_identical)
    matches = _find_matches(client, shards, config, signed.document_count)

    # A verdict describes its match, which may be in another partition.
    kept_numbers = np.unique(matches["earlier"])
    kept_fields = _fetch_match_fields(client, signed, kept_numbers)

    verdicts = []
    for i, own in enumerate(np.split(matches, matches["later"].searchsorted(starts[1:-1]))):
        kept_indexes = kept_numbers.searchsorted(own["earlier"]).tolist()
        by_row = {
            later - starts[i]: (kept_fields[index], similarity)
            for (later, _, similarity), index in zip(own.tolist(), kept_indexes, strict=True)
        }
        inputs, offset = (partitions[i], first_identical[i]), signed.offsets[i]
        verdicts.append(cluster.submit(client, _verdicts, *inputs, matches=by_row, offset=offset))
    return verdicts


def _find_matches(
    client: Client, shards: Sequence[DaskFuture], config: CompareConfig, document_count: int
) -> Edges:
    """Return the edge from each dropped document to its earliest kept match, in order.

    Any shard whose guess turns out to be wrong runs again, until none is left.
    """
    results: dict[int, ShardEdges] = {}
    guesses = dict.fromkeys(range(len(shards)), edges.FIRST_GUESS)
    while True:
        running = {
            i: cluster.submit(client, edges.find_edges, shards[i], config=config, guess=guess)
            for i, guess in guesses.items()
        }
        results |= client.gather(running)
        matches = _choose_matches([result.edges for result in results.values()], document_count)
        guesses = {
            i: result.next_guess(matches)
            for i, result in results.items()
            if not result.is_sufficient_for(matches)
        }
        if not guesses:
            return matches


def _choose_matches(edges_by_shard: Sequence[Edges], document_count: int) -> Edges:
    """Go through the documents in order, and choose each one's first edge to a kept document."""
    all_edges = np.concatenate(edges_by_shard)
    order = np.lexsort((all_edges["earlier"], all_edges["later"]))
    is_dropped, chosen = bytearray(document_count), array.array("q")
    for start in range(0, len(order), _EDGES_PER_STEP):
        step = order[start : start + _EDGES_PER_STEP]
        for index, (later, earlier, _) in zip(step.tolist(), all_edges[step].tolist(), strict=True):
            if not (is_dropped[later] or is_dropped[earlier]):
                is_dropped[later] = True
                chosen.append(index)
    return all_edges[np.array(chosen, np.int64)]


def _fetch_match_fields(client: Client, signed: SignedCorpus, numbers: I64) -> list[_MatchFields]:
    """Ask the workers for the fields of the documents with these numbers, which are sorted."""
    by_partition = np.split(numbers, numbers.searchsorted(signed.starts[1:-1]))
    futures = [
        cluster.submit(client, _match_fields_of_rows, partition, rows=own - start)
        for partition, own, start in zip(
            signed.partitions, by_partition, signed.starts, strict=False
        )
    ]
    return list(itertools.chain.from_iterable(client.gather(futures)))


def _first_identical_rows(partition: SignedPartition, config: CompareConfig) -> I64:
    """Return, for each row, the first row that has the same signature, which may be itself.

    For exact scores the shingles must be the same instead. A blank text is identical to no other.
    """
    signatures, shingles = partition.signatures, partition.shingles
    seen: dict[bytes, int] = {}
    first_rows = np.arange(len(signatures))
    for row in np.flatnonzero(~config.sign_config.sketcher.is_blank(signatures)).tolist():
        compared = shingles.at(row) if shingles else signatures[row]
        first_rows[row] = seen.setdefault(compared.tobytes(), row)
    return first_rows


def _match_fields(partition: SignedPartition, row: int) -> _MatchFields:
    batch = partition.batch
    return batch.ids[row], batch.digests[row], batch.metadata[row]


def _match_fields_of_rows(partition: SignedPartition, rows: I64) -> list[_MatchFields]:
    return [_match_fields(partition, row) for row in rows.tolist()]


def _verdicts(
    partition: SignedPartition,
    first_identical: I64,
    matches: dict[int, tuple[_MatchFields, float]],
    offset: int,
) -> list[Verdict]:
    """Return the verdicts of a partition's dropped documents.

    `matches` has the match and the similarity for each row that was compared and dropped. A row
    that is identical to an earlier one was not compared. It matches that earlier row if it was
    kept, and otherwise whatever that row matched.
    """
    batch, verdicts = partition.batch, []
    for row, first in enumerate(first_identical.tolist()):
        if first == row and row not in matches:
            continue
        fields, similarity = matches.get(first) or (_match_fields(partition, first), 1.0)
        id, digest, metadata = fields
        kept = ScoredDocument(similarity, id, number=0, digest=digest, metadata=metadata)
        match, position = kept.as_match(batch.digests[row]), offset + batch.positions[row]
        verdicts.append(Verdict(position, batch.ids[row], Outcome.DROPPED, match))
    return verdicts
