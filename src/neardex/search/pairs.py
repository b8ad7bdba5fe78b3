"""All pairs, and clusters, of the stored documents."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neardex import lsh, sorting
from neardex.jit import I64
from neardex.results import Pair
from neardex.search.criteria import Criteria
from neardex.search.pool import Pool
from neardex.store import documents, segments
from neardex.store.documents import Rows
from neardex.store.segments import KEYS, Kind
from neardex.store.snapshot import Snapshot
from neardex.text.tokenizer import Ragged

_POSTINGS_AT_ONCE = 2**19


class Candidates(NamedTuple):
    """The documents that may be in a pair. They are in memory, so using them pins nothing."""

    ids: list[str]
    pool: Pool


def load(snapshot: Snapshot, criteria: Criteria) -> Candidates:
    sketcher = snapshot.sketcher
    bar = criteria.bar(sketcher.settings)
    numbers = _in_shared_buckets(snapshot) if sketcher.banding.covers(bar.threshold) else None
    pages = snapshot.scan() if numbers is None else _pages(snapshot, numbers)
    most = snapshot.state.documents if numbers is None else len(numbers)

    ids: list[str] = []
    shingles: list[Ragged] = []
    signatures = np.empty((most, sketcher.settings.num_hashes), np.uint32)
    for page in pages:
        rows = page.passing(criteria.passes)
        if len(ids) + len(rows.ids) > most:
            raise snapshot.damaged("it holds more documents than it has counted")
        signatures[len(ids) : len(ids) + len(rows.ids)] = snapshot.signatures(rows)
        ids += rows.ids
        if criteria.exact:
            shingles += [sketcher.shingle_sets(t) for _, t in snapshot.text_pages(rows.numbers)]
    exact = Ragged.joined(shingles) if criteria.exact else None
    return Candidates(ids, Pool(sketcher, signatures[: len(ids)], bar, exact))


def _pages(snapshot: Snapshot, numbers: I64) -> Iterator[Rows]:
    step = documents.page_size(snapshot.sketcher.settings.num_hashes)
    for start in range(0, len(numbers), step):
        yield snapshot.by_number(numbers[start : start + step].tolist())


def _in_shared_buckets(snapshot: Snapshot) -> I64 | None:
    """The numbers of the documents that share a stored band with another; None for nearly all."""
    stored, pending = snapshot.layout(Kind.BANDS).segments, snapshot.pending_runs(Kind.BANDS)
    first = min([snapshot.state.flushed, *(segment.first for segment in stored)])
    shared = np.zeros(snapshot.state.next_number - first, np.bool_)
    slices = sum(segment.postings for segment in stored) // _POSTINGS_AT_ONCE + 1
    for part in range(slices):
        low, high = KEYS * part // slices, KEYS * (part + 1) // slices
        runs = [(segments.within(run, low, high), snapshot.state.flushed) for run in pending]
        for segment in stored:
            runs += [(run, segment.first) for run in segments.read(snapshot, segment, low, high)]
        # Within a slice the keys' leading bits say little, so they make way for the whole number.
        # Two keys that then look alike only bring in a candidate that ranking turns away.
        width = np.uint64(max(len(shared).bit_length(), lsh.OFFSET_BITS))
        entries = np.concatenate(
            [np.empty(0, np.uint64)]
            + [
                (run >> np.uint64(lsh.OFFSET_BITS) << width)
                | ((run & lsh.OFFSET_MASK) + np.uint64(base - first))
                for run, base in runs
            ]
        )
        entries = sorting.in_order(entries)
        twins = np.flatnonzero((entries[1:] ^ entries[:-1]) >> width == 0)
        mask = (np.uint64(1) << width) - np.uint64(1)
        shared[entries[twins] & mask] = shared[entries[twins + 1] & mask] = True
        if part == 0 and np.count_nonzero(shared) > 0.9 * snapshot.state.documents:
            return None
    return np.flatnonzero(shared) + first


def pairs(candidates: Candidates, limit: int | None) -> Iterator[Pair]:
    ids = candidates.ids
    everything = (
        Pair(ids[a], ids[b], score)
        for a, others, scores in candidates.pool.pairs()
        for b, score in sorted(zip(others, scores, strict=True))
    )
    if limit is None:
        return everything
    return iter(heapq.nsmallest(limit, everything, lambda pair: (-pair.similarity, pair[:2])))


def clusters(candidates: Candidates, limit: int | None) -> Iterator[list[str]]:
    groups = candidates.pool.groups()
    members = np.flatnonzero(np.bincount(groups)[groups] > 1)
    members = members[np.argsort(groups[members], kind="stable")]
    ids = [candidates.ids[member] for member in members.tolist()]
    starts = [*np.flatnonzero(groups[members] == members).tolist(), len(ids)]
    return (ids[starts[i] : starts[i + 1]] for i in range(len(starts) - 1)[:limit])
