"""Segments kept in memory, within a budget."""

import threading
from collections.abc import Sequence

import numpy as np

from neardex.jit import U64
from neardex.store import segments
from neardex.store.segments import Segment
from neardex.store.session import Session


class SegmentCache:
    """The smallest segments are kept, since each saves as many reads as a large one.

    A segment is loaded only when reading it piecemeal has cost a fair part of loading it, so a
    one-off query never loads the index.
    """

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._lock = threading.Lock()
        self._blocks_read: dict[int, int] = {}
        self.loaded: dict[int, U64] = {}

    def plan(self, current: Sequence[Segment]) -> None:
        """Choose among the current segments, and forget all others."""
        room, chosen = self._budget, {}
        for segment in sorted(current, key=lambda segment: segment.postings):
            room -= 8 * segment.postings
            if room >= 0:
                chosen[segment.token] = self._blocks_read.get(segment.token, 0)
        with self._lock:
            self._blocks_read = chosen
            self.loaded = {token: run for token, run in self.loaded.items() if token in chosen}

    def load_if_worthwhile(self, session: Session, segment: Segment, wanted: int) -> U64 | None:
        """The whole segment, or None if the caller should read its `wanted` blocks itself."""
        with self._lock:
            if segment.token not in self._blocks_read:
                return None
            self._blocks_read[segment.token] += wanted
            if 3 * self._blocks_read[segment.token] < segment.blocks:
                return None
            self._blocks_read[segment.token] = 0  # Other threads need not load it too.
        run, size = np.empty(segment.postings, np.uint64), 0
        for part in segments.read(session, segment):
            run[size : size + len(part)] = part
            size += len(part)
        with self._lock:
            if segment.token in self._blocks_read:
                self.loaded = self.loaded | {segment.token: run[:size]}
        return run[:size]
