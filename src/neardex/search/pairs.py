"""All pairs, and clusters, of the stored documents."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neardex.jit import I64
from neardex.results import Pair
from neardex.search.criteria import Criteria
from neardex.search.pool import Pool
from neardex.sketch import lsh, sorting
from neardex.store import documents, segments
from neardex.store.segments import KEYS, Kind
from neardex.store.snapshot import Snapshot
from neardex.text.tokenizer import Ragged

_POSTINGS_AT_ONCE = 2**18


class Candidates(NamedTuple):
    """The documents that may be in a pair. They are in memory, so using them pins nothing."""

    ids: list[str]
    pool: Pool


def load(snapshot: Snapshot, criteria: Criteria) -> Candidates:
    sketcher = snapshot.sketcher
    bar = criteria.bar(sketcher.settings)
    size, passes = sketcher.settings.num_hashes, criteria.passes
    numbers = _possible(snapshot, sketcher.banding.covers(bar.threshold))

    ids: list[str] = []
    shingles: list[Ragged] = []
    signatures = np.empty((min(len(numbers), snapshot.state.documents), size), np.uint32)
    start, pace = 0, documents.Pace(documents.page_size(size))
    while start < len(numbers):
        wanted = numbers[start : start + pace.rows].tolist()
        rows, page = documents.gathered(snapshot, wanted, size, bool(passes))
        pace.saw(len(rows.ids) or len(wanted), rows.metadata_size)
        start += len(wanted)
        if passes:
            chosen = [i for i, fields in enumerate(rows.metadata) if passes(fields)]
            rows, page = rows.take(chosen), page[chosen]
        if len(ids) + len(page) > len(signatures):
            raise snapshot.damaged("it holds more documents than it has counted")
        signatures[len(ids) : len(ids) + len(page)] = page
        ids += rows.ids
        if criteria.exact:
            shingles += [sketcher.shingle_sets(t) for _, t in snapshot.text_pages(rows.numbers)]
    exact = Ragged.joined(shingles) if criteria.exact else None
    return Candidates(ids, Pool(sketcher, signatures[: len(ids)], bar, exact))


def _possible(snapshot: Snapshot, covered: bool) -> I64:
    """The numbers that may be in a pair: if the stored bands serve, those that share one."""
    stored, pending = snapshot.layout(Kind.BANDS).segments, snapshot.pending_runs(Kind.BANDS)
    first = min([snapshot.state.flushed, *(segment.first for segment in stored)])
    spans = [np.arange(each.first, each.last + 1) for each in stored if not each.target]
    everyone = np.concatenate(
        [*spans, np.arange(snapshot.state.flushed, snapshot.state.next_number)]
    )
    if not covered:
        return everyone
    shared = np.zeros(snapshot.state.next_number - first, np.bool_)
    slices = sum(segment.postings for segment in stored) // _POSTINGS_AT_ONCE + 1
    for part in range(slices):
        low, high = KEYS * part // slices, KEYS * (part + 1) // slices
        # Oldest first, so that the documents under one key are in order already.
        runs = [(run, s.first) for s in stored for run in segments.read(snapshot, s, low, high)]
        runs += [(segments.within(run, low, high), snapshot.state.flushed) for run in pending]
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
        crowded = len(twins) > len(entries) // 2
        if crowded and np.count_nonzero(shared) > 0.9 * snapshot.state.documents:
            return everyone  # The other slices could save next to nothing.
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
    ids = list(map(candidates.ids.__getitem__, members.tolist()))
    starts = [*np.flatnonzero(groups[members] == members).tolist(), len(ids)]
    return (ids[starts[i] : starts[i + 1]] for i in range(len(starts) - 1)[:limit])
