"""Keeping segments in memory, within a budget."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neardex.jit import U64
from neardex.sketch import sorting
from neardex.sketch.lsh import OFFSET_BITS
from neardex.store import segments
from neardex.store.executor import Executor
from neardex.store.key_filter import KeyFilter
from neardex.store.segments import BLOCK_POSTINGS, KEY_COUNT, POSTING_BYTES, Run, Segment

_MAX_COMBINED_POSTINGS = 2**22
_POSTINGS_PER_LOOKUP = 6  # Sorting this many postings costs about as much as looking up one key.
_FILTER_BITS = (10, 7, 5, 3)  # For each posting. There are few choices, as a change is costly.


class CombinedRun(NamedTuple):
    """The postings of several segments in one sorted array, where a key is looked up only once."""

    run: Run
    contents_keys: frozenset[tuple[int, int, int]]


class CachedSegment(NamedTuple):
    """A segment's postings for the keys in `range(low, high)`."""

    postings: U64
    low: int
    high: int
    buffer: U64
    """`postings` is the start of this array. The output of a merge grows into the rest."""


class Placement(NamedTuple):
    """Where the postings of a `SegmentList` are."""

    in_memory: list[Run]
    on_disk: list[Segment]
    loaded: dict[int, CachedSegment]
    """The value of `SegmentCache.loaded` that this was worked out from."""


class SegmentList:
    """The segments of one kind at one moment, some of which may be combined in memory."""

    def __init__(self, members: list[Segment], previous: "SegmentList | None") -> None:
        self.segments = members
        self.repeated_lookups = 0
        self.placement: Placement | None = None
        combined = previous.combined if previous else None
        if combined and not combined.contents_keys <= {each.contents_key for each in members}:
            combined = None
        self.combined: CombinedRun | None = combined

    def combine(self, members: Sequence[tuple[Segment, U64]]) -> None:
        first = min(segment.first for segment, _ in members)
        parts = [postings + np.uint64(segment.first - first) for segment, postings in members]
        keys = frozenset(segment.contents_key for segment, _ in members)
        self.combined = CombinedRun((sorting.sort(np.concatenate(parts)), first), keys)
        self.placement = None


class SegmentCache:
    """Keeps the smallest segments, since a small one saves as many reads as a large one.

    Of each of the others it keeps a `KeyFilter`, as far as the budget allows. Either is loaded only
    after reading the segment block by block has cost a good part of what loading would, so a
    one-off query never loads the index. Threads share the cache without a lock: the worst that a
    race can do is to load something twice.
    """

    def __init__(self, budget_bytes: int) -> None:
        # Each of the two kinds of posting may use a sixteenth of the budget for its combined run.
        self._max_combined = min(budget_bytes // 16 // POSTING_BYTES, _MAX_COMBINED_POSTINGS)
        self._budget_bytes = budget_bytes - 2 * POSTING_BYTES * self._max_combined
        self._reserved_bytes = 0
        self._current: Sequence[Segment] = ()
        # These are all keyed by a segment's token.
        self._blocks_read: dict[int, int] = {}
        """For each segment that may be loaded or given a filter, how many blocks have been read."""
        self._filter_bytes: dict[int, int] = {}
        self.loaded: dict[int, CachedSegment] = {}
        self._filters: dict[int, KeyFilter] = {}

    def reserve(self, size_bytes: int) -> None:
        """Leave this much of the budget to another cache."""
        self._reserved_bytes = size_bytes
        self.choose_among(self._current)

    def choose_among(self, current: Sequence[Segment]) -> None:
        """Decide which of the current segments to keep whole or to filter. Forget all others."""
        self._current, bytes_left = current, self._budget_bytes - self._reserved_bytes
        total = sum(segment.postings for segment in current)
        bits = next((bits for bits in _FILTER_BITS if bits * total // 8 <= bytes_left), 0)
        bytes_left -= bits * total // 8
        whole, filter_bytes = set(), {}
        for segment in sorted(current, key=lambda segment: segment.postings):
            bytes_left -= (8 * POSTING_BYTES - bits) * segment.postings // 8
            if bytes_left >= 0:
                whole.add(segment.token)
            elif bits:
                filter_bytes[segment.token] = bits * segment.postings // 8
        self._filter_bytes = filter_bytes
        self._blocks_read = {
            each: self._blocks_read.get(each, 0) for each in (*whole, *filter_bytes)
        }
        self.loaded = {token: each for token, each in self.loaded.items() if token in whole}
        self._filters = {
            token: each
            for token, each in self._filters.items()
            if token in filter_bytes and each.words.nbytes <= filter_bytes[token] + 8
        }

    def get(self, segment: Segment) -> U64 | None:
        """Return the segment's postings if all are cached."""
        cached = self.loaded.get(segment.token)
        if cached and cached.low <= segment.low and cached.high >= segment.high:
            return segments.in_key_range(cached.postings, segment.low, segment.high)
        return None

    def key_filter(self, segment: Segment) -> KeyFilter | None:
        found = self._filters.get(segment.token)
        return found if found and found.covers(segment) else None

    def count_reads(self, executor: Executor, segment: Segment, blocks: int) -> bool:
        """Count reads of a segment's blocks. If enough have added up, load it, and return True."""
        token, blocks_read = segment.token, self._blocks_read
        if token not in blocks_read:
            return False
        cached, filter_bytes = self.loaded.get(token), self._filter_bytes.get(token)
        # The output of a merge only grows, so what is cached of it can usually be extended.
        if cached and not (
            cached.low <= segment.low <= cached.high and segment.postings <= len(cached.buffer)
        ):
            cached = None
        start = cached.high if cached else segment.low
        blocks_read[token] += blocks
        if 3 * blocks_read[token] < len(segment.block_numbers_for_range(start, segment.high)):
            return False
        blocks_read[token] = 0  # This keeps other threads from loading it too.
        if filter_bytes is None:
            self.loaded = self.loaded | {token: _load(executor, segment, cached)}
        else:
            parts = segments.read(executor, segment)
            self._filters = self._filters | {
                token: KeyFilter.build(parts, filter_bytes, segment.low, segment.high)
            }
        return True

    def locate(self, segment_list: SegmentList, key_count: int) -> Placement:
        """Say where to look up so many keys. Segments are first combined, if that is due."""
        placement = segment_list.placement
        if placement is None or placement.loaded is not self.loaded:
            combined, loaded = segment_list.combined, self.loaded
            placement = Placement([], [], loaded)
            for segment in segment_list.segments:
                if combined is None or segment.contents_key not in combined.contents_keys:
                    if (postings := self.get(segment)) is None:
                        placement.on_disk.append(segment)
                    else:
                        placement.in_memory.append((postings, segment.first))
            if combined:
                placement.in_memory.append(combined.run)
            segment_list.placement = placement
        if len(placement.in_memory) > 1:
            segment_list.repeated_lookups += key_count * len(placement.in_memory)
            # Combine the newest segments once looking keys up in each separately has cost enough.
            if segment_list.repeated_lookups * _POSTINGS_PER_LOOKUP >= self._max_combined // 4:
                self._combine(segment_list)
                return self.locate(segment_list, 0) if key_count else placement
        return placement

    def _combine(self, segment_list: SegmentList) -> None:
        members, total = [], 0
        last = max(segment.last for segment in segment_list.segments)
        for segment in reversed(segment_list.segments):
            postings, total = self.get(segment), total + segment.postings
            too_wide = (last - segment.first) >> OFFSET_BITS
            if postings is None or total > self._max_combined or too_wide:
                break
            members.append((segment, postings))
        segment_list.repeated_lookups = 0
        combined = segment_list.combined
        if len(members) > (len(combined.contents_keys) if combined else 1):
            segment_list.combine(members[::-1])


def _load(executor: Executor, segment: Segment, cached: CachedSegment | None) -> CachedSegment:
    """Read a segment's postings, or those that follow the ones that are `cached`."""
    if cached is None:
        still_growing = segment.high < KEY_COUNT
        expected = segment.blocks * BLOCK_POSTINGS * 9 // 8 if still_growing else 0
        buffer = np.empty(max(segment.postings, expected), np.uint64)
        cached = CachedSegment(buffer[:0], segment.low, segment.low, buffer)
    size = len(cached.postings)
    for part in segments.read(executor, segment, cached.high):
        cached.buffer[size : size + len(part)] = part
        size += len(part)
    return cached._replace(postings=cached.buffer[:size], high=max(cached.high, segment.high))
