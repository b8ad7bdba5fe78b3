"""Segments kept in memory, within a budget."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neardex.jit import U64
from neardex.sketch import sorting
from neardex.sketch.lsh import OFFSET_BITS
from neardex.store import segments
from neardex.store.segments import BLOCK_POSTINGS, KEYS, Segment
from neardex.store.session import Session

_MOST_JOINED = 2**22
_POSTINGS_PER_LOOKUP = 6  # Sorting this many costs about as much as one more lookup.


class Joined(NamedTuple):
    """Several segments as one run, so that a key is looked up once for all of them."""

    postings: U64
    first: int
    extents: frozenset[tuple[int, int, int]]


class Loaded(NamedTuple):
    """A segment's postings for the keys in `range(low, high)`."""

    postings: U64
    low: int
    high: int
    room: U64
    """`postings` is the start of this. A segment that a merge is filling grows into the rest."""


class Layout:
    """The segments of one kind, as they stand under one layout token."""

    def __init__(self, members: list[Segment], earlier: "Layout | None") -> None:
        self.segments = members
        joined = earlier.split[0] if earlier else None
        if joined and not joined.extents <= {segment.extent for segment in members}:
            joined = None
        self.split: tuple[Joined | None, list[Segment]] = self._split_by(joined)
        """The joined run if there is one, and the segments that are not in it."""
        self.lookups = 0

    def _split_by(self, joined: Joined | None) -> tuple[Joined | None, list[Segment]]:
        return joined, [s for s in self.segments if not joined or s.extent not in joined.extents]

    def join(self, runs: Sequence[tuple[Segment, U64]]) -> None:
        first = min(segment.first for segment, _ in runs)
        parts = [run + np.uint64(segment.first - first) for segment, run in runs]
        extents = frozenset(segment.extent for segment, _ in runs)
        self.split = self._split_by(Joined(sorting.in_order(np.concatenate(parts)), first, extents))


class SegmentCache:
    """The smallest segments are kept, since each saves as many reads as a large one.

    Work is done ahead only once doing without it has cost a fair part as much, so a one-off query
    never loads the index. Threads share it with no lock: a race can only load something twice.
    """

    def __init__(self, budget: int) -> None:
        self._joinable = min(budget // 16 // 8, _MOST_JOINED)  # For each of the two kinds.
        self._budget = budget - 2 * 8 * self._joinable
        self._blocks_read: dict[int, int] = {}
        self.loaded: dict[int, Loaded] = {}

    def plan(self, current: Sequence[Segment]) -> None:
        """Choose among the current segments, and forget all others."""
        room, chosen = self._budget, {}
        for segment in sorted(current, key=lambda segment: segment.postings):
            room -= 8 * segment.postings
            if room >= 0:
                chosen[segment.token] = self._blocks_read.get(segment.token, 0)
        self._blocks_read = chosen
        self.loaded = {token: run for token, run in self.loaded.items() if token in chosen}

    def postings(self, segment: Segment) -> U64 | None:
        """All of the segment's postings if they are here. In mid-merge, there may be more."""
        known = self.loaded.get(segment.token)
        covers = known and known.low <= segment.low and known.high >= segment.high
        return known.postings if known and covers else None

    def load_if_worthwhile(self, session: Session, segment: Segment, wanted: int) -> U64 | None:
        """As `postings`, or None if the caller should read its `wanted` blocks itself."""
        blocks_read, known = self._blocks_read, self.loaded.get(segment.token)
        if segment.token not in blocks_read:
            return None
        if known and not (
            known.low <= segment.low <= known.high and segment.postings <= len(known.room)
        ):
            known = None  # What is missing does not follow on from it, or would not fit.
        start = known.high if known else segment.low
        blocks_read[segment.token] += wanted
        if 3 * blocks_read[segment.token] < len(segment.blocks_for(start, segment.high)):
            return None
        blocks_read[segment.token] = 0  # Other threads need not load it too.
        if known is None:
            expected = 0 if segment.high == KEYS else segment.blocks * BLOCK_POSTINGS * 9 // 8
            room = np.empty(max(segment.postings, expected), np.uint64)
            known = Loaded(room[:0], start, start, room)
        size = len(known.postings)
        for part in segments.read(session, segment, start):
            known.room[size : size + len(part)] = part
            size += len(part)
        known = known._replace(postings=known.room[:size], high=max(start, segment.high))
        if segment.token in self._blocks_read:
            self.loaded = self.loaded | {segment.token: known}
        return known.postings

    def join_if_worthwhile(self, layout: Layout, lookups: int) -> None:
        """Count lookups that were repeated for several segments, and join the newest in the end."""
        layout.lookups += lookups
        if layout.lookups * _POSTINGS_PER_LOOKUP < self._joinable // 4:
            return
        runs, total, last = [], 0, max(segment.last for segment in layout.segments)
        for segment in reversed(layout.segments):
            run, total = self.postings(segment), total + segment.postings
            if run is None or total > self._joinable or (last - segment.first) >> OFFSET_BITS:
                break
            runs.append((segment, segments.within(run, segment.low, segment.high)))
        layout.lookups = 0
        joined = layout.split[0]
        if len(runs) > (len(joined.extents) if joined else 1):
            layout.join(runs[::-1])
