"""Keeping segments in memory, within a budget."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neardex.jit import U64
from neardex.sketch import sorting
from neardex.sketch.lsh import OFFSET_BITS
from neardex.store import segments
from neardex.store.executor import Executor
from neardex.store.segments import BLOCK_POSTINGS, KEY_COUNT, Segment

_POSTING_BYTES = 8
_MAX_COMBINED_POSTINGS = 2**22
_POSTINGS_PER_LOOKUP = 6  # Sorting this many postings costs about as much as looking up one key.


class CombinedRun(NamedTuple):
    """The postings of several segments in one sorted array, where a key is looked up only once."""

    postings: U64
    first: int
    """The document number that the offsets count from."""
    contents_keys: frozenset[tuple[int, int, int]]


class CachedSegment(NamedTuple):
    """A segment's postings for the keys in `range(low, high)`."""

    postings: U64
    low: int
    high: int
    buffer: U64
    """`postings` is the start of this array. The output of a merge grows into the rest."""


class SegmentList:
    """The segments of one kind at one moment, some of which may be combined in memory."""

    def __init__(self, members: list[Segment], previous: "SegmentList | None") -> None:
        self.segments = members
        self.repeated_lookups = 0
        combined = previous.runs[0] if previous else None
        if combined and not combined.contents_keys <= {each.contents_key for each in members}:
            combined = None
        self._set_combined(combined)

    def _set_combined(self, combined: CombinedRun | None) -> None:
        included = combined.contents_keys if combined else ()
        others = [each for each in self.segments if each.contents_key not in included]
        # One attribute holds both, so that another thread never sees one without the other.
        self.runs: tuple[CombinedRun | None, list[Segment]] = combined, others
        """The combined run if there is one, and the segments that are not in it."""

    def combine(self, members: Sequence[tuple[Segment, U64]]) -> None:
        first = min(segment.first for segment, _ in members)
        parts = [postings + np.uint64(segment.first - first) for segment, postings in members]
        keys = frozenset(segment.contents_key for segment, _ in members)
        self._set_combined(CombinedRun(sorting.sort(np.concatenate(parts)), first, keys))


class SegmentCache:
    """Keeps the smallest segments, since a small one saves as many reads as a large one.

    A segment is loaded only after reading it block by block has cost a good part of what loading
    would, so a one-off query never loads the index. Threads share the cache without a lock: the
    worst that a race can do is to load something twice.
    """

    def __init__(self, budget_bytes: int) -> None:
        # Each of the two kinds of posting may use a sixteenth of the budget for its combined run.
        self._max_combined = min(budget_bytes // 16 // _POSTING_BYTES, _MAX_COMBINED_POSTINGS)
        self._budget_bytes = budget_bytes - 2 * _POSTING_BYTES * self._max_combined
        self._blocks_read: dict[int, int] = {}
        """For the token of each segment that fits the budget, how many blocks queries have read."""
        self.loaded: dict[int, CachedSegment] = {}

    def choose_among(self, current: Sequence[Segment]) -> None:
        """Decide which of the current segments fit the budget, and forget all others."""
        bytes_left, chosen = self._budget_bytes, {}
        for segment in sorted(current, key=lambda segment: segment.postings):
            bytes_left -= _POSTING_BYTES * segment.postings
            if bytes_left >= 0:
                chosen[segment.token] = self._blocks_read.get(segment.token, 0)
        self._blocks_read = chosen
        self.loaded = {token: each for token, each in self.loaded.items() if token in chosen}

    def get(self, segment: Segment) -> U64 | None:
        """Return the segment's postings if all are cached. During a merge there may be extras."""
        cached = self.loaded.get(segment.token)
        if cached and cached.low <= segment.low and cached.high >= segment.high:
            return cached.postings
        return None

    def load_if_worthwhile(self, executor: Executor, segment: Segment, blocks: int) -> U64 | None:
        """Load and return the segment's postings, or None if reading `blocks` blocks is cheaper."""
        blocks_read, cached = self._blocks_read, self.loaded.get(segment.token)
        if segment.token not in blocks_read:
            return None
        # The output of a merge only grows, so what is cached of it can usually be extended.
        if cached and not (
            cached.low <= segment.low <= cached.high and segment.postings <= len(cached.buffer)
        ):
            cached = None
        start = cached.high if cached else segment.low
        blocks_read[segment.token] += blocks
        if 3 * blocks_read[segment.token] < len(
            segment.block_numbers_for_range(start, segment.high)
        ):
            return None
        blocks_read[segment.token] = 0  # This keeps other threads from loading it too.
        if cached is None:
            still_growing = segment.high < KEY_COUNT
            expected = segment.blocks * BLOCK_POSTINGS * 9 // 8 if still_growing else 0
            buffer = np.empty(max(segment.postings, expected), np.uint64)
            cached = CachedSegment(buffer[:0], start, start, buffer)
        size = len(cached.postings)
        for part in segments.read(executor, segment, start):
            cached.buffer[size : size + len(part)] = part
            size += len(part)
        cached = cached._replace(postings=cached.buffer[:size], high=max(start, segment.high))
        if segment.token in self._blocks_read:
            self.loaded = self.loaded | {segment.token: cached}
        return cached.postings

    def count_oversized_blocks(self, segment: Segment, blocks: int, postings: int) -> None:
        """A block that holds a very common key costs as much to read as many ordinary ones."""
        blocks_read = self._blocks_read
        if segment.token in blocks_read:
            blocks_read[segment.token] += max(postings // BLOCK_POSTINGS - blocks, 0)

    def runs_for_lookup(
        self, segment_list: SegmentList, key_count: int
    ) -> tuple[CombinedRun | None, list[Segment]]:
        """Return `segment_list.runs` for a lookup of so many keys, combining them first if due."""
        combined, separate = segment_list.runs
        if len(separate) + bool(combined) > 1:
            self._combine_if_worthwhile(segment_list, key_count * len(separate))
        return segment_list.runs

    def _combine_if_worthwhile(self, segment_list: SegmentList, lookups: int) -> None:
        """Combine the newest segments once looking keys up in each separately has cost enough."""
        segment_list.repeated_lookups += lookups
        if segment_list.repeated_lookups * _POSTINGS_PER_LOOKUP < self._max_combined // 4:
            return
        members, total = [], 0
        last = max(segment.last for segment in segment_list.segments)
        for segment in reversed(segment_list.segments):
            postings, total = self.get(segment), total + segment.postings
            too_wide = (last - segment.first) >> OFFSET_BITS
            if postings is None or total > self._max_combined or too_wide:
                break
            members.append((segment, segments.in_key_range(postings, segment.low, segment.high)))
        segment_list.repeated_lookups = 0
        combined = segment_list.runs[0]
        if len(members) > (len(combined.contents_keys) if combined else 1):
            segment_list.combine(members[::-1])
