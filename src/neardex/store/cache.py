"""Segments kept in memory, within a budget."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neardex import sorting
from neardex.jit import U64
from neardex.lsh import OFFSET_BITS
from neardex.store import segments
from neardex.store.segments import Segment
from neardex.store.session import Session

_MOST_JOINED = 2**22
_POSTINGS_PER_LOOKUP = 6  # Sorting this many costs about as much as one more lookup.


class Joined(NamedTuple):
    """Several segments as one run, so that a key is looked up once for all of them."""

    postings: U64
    first: int
    tokens: frozenset[int]


class Layout:
    """The segments of one kind, as they stand under one layout token."""

    def __init__(self, members: list[Segment], earlier: "Layout | None") -> None:
        self.segments = members
        joined = earlier.split[0] if earlier else None
        if joined and not joined.tokens <= {segment.token for segment in members}:
            joined = None
        self.split: tuple[Joined | None, list[Segment]] = self._split_by(joined)
        """The joined run if there is one, and the segments that are not in it."""
        self.lookups = 0

    def _split_by(self, joined: Joined | None) -> tuple[Joined | None, list[Segment]]:
        return joined, [s for s in self.segments if not joined or s.token not in joined.tokens]

    def join(self, runs: Sequence[tuple[Segment, U64]]) -> None:
        first = min(segment.first for segment, _ in runs)
        parts = [run + np.uint64(segment.first - first) for segment, run in runs]
        tokens = frozenset(segment.token for segment, _ in runs)
        self.split = self._split_by(Joined(sorting.in_order(np.concatenate(parts)), first, tokens))


class SegmentCache:
    """The smallest segments are kept, since each saves as many reads as a large one.

    Work is done ahead only once doing without it has cost a fair part as much, so a one-off query
    never loads the index. Threads share it with no lock: a race can only load something twice.
    """

    def __init__(self, budget: int) -> None:
        self._joinable = min(budget // 16 // 8, _MOST_JOINED)  # For each of the two kinds.
        self._budget = budget - 2 * 8 * self._joinable
        self._blocks_read: dict[int, int] = {}
        self.loaded: dict[int, U64] = {}

    def plan(self, current: Sequence[Segment]) -> None:
        """Choose among the current segments, and forget all others."""
        room, chosen = self._budget, {}
        for segment in sorted(current, key=lambda segment: segment.postings):
            room -= 8 * segment.postings
            if room >= 0:
                chosen[segment.token] = self._blocks_read.get(segment.token, 0)
        self._blocks_read = chosen
        self.loaded = {token: run for token, run in self.loaded.items() if token in chosen}

    def load_if_worthwhile(self, session: Session, segment: Segment, wanted: int) -> U64 | None:
        """The whole segment, or None if the caller should read its `wanted` blocks itself."""
        blocks_read = self._blocks_read
        if segment.token not in blocks_read:
            return None
        blocks_read[segment.token] += wanted
        if 3 * blocks_read[segment.token] < segment.blocks:
            return None
        blocks_read[segment.token] = 0  # Other threads need not load it too.
        run, size = np.empty(segment.postings, np.uint64), 0
        for part in segments.read(session, segment):
            run[size : size + len(part)] = part
            size += len(part)
        if segment.token in self._blocks_read:
            self.loaded = self.loaded | {segment.token: run[:size]}
        return run[:size]

    def join_if_worthwhile(self, layout: Layout, lookups: int) -> None:
        """Count lookups that were repeated for several segments, and join the newest in the end."""
        layout.lookups += lookups
        if layout.lookups * _POSTINGS_PER_LOOKUP < self._joinable // 4:
            return
        runs, total, last = [], 0, max(segment.last for segment in layout.segments)
        for segment in reversed(layout.segments):
            run, total = self.loaded.get(segment.token), total + segment.postings
            if run is None or total > self._joinable or (last - segment.first) >> OFFSET_BITS:
                break
            runs.append((segment, run))
        layout.lookups = 0
        joined = layout.split[0]
        if len(runs) > (len(joined.tokens) if joined else 1):
            layout.join(runs[::-1])
