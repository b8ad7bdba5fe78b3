"""Segments: sorted runs of postings, stored in blocks.

A segment holds the postings of a range of documents, and they never change once it is complete.
Keys are spread evenly, so its blocks are equal slices of the range of keys, and the block that
holds a key is found by arithmetic alone.
"""

import enum
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from neardex.jit import I64, U64
from neardex.sketch.lsh import KEY_BITS, OFFSET_BITS
from neardex.store import blobs
from neardex.store.executor import Executor
from neardex.store.state import checksum, new_token
from neardex.text.encoding import Ragged

KEY_COUNT = 1 << KEY_BITS
BLOCK_POSTINGS = 192  # Five blocks fill a page, and PostgreSQL stores one of this size as it is.
BLOCKS_PER_READ = 8192
_ROWS_PER_SEGMENT = 2**24  # Each segment owns this many numbers in `blocks` and in `removals`.


class PostingKind(enum.IntEnum):
    """What a segment's keys are."""

    BANDS = 0
    PASSAGES = 1
    IDS = 2


class Segment(msgspec.Struct, gc=False):
    """One row of the segments table."""

    number: int
    kind: int
    token: int
    """A random value, by which the cache knows it."""
    first: int
    """The number of its first document. A posting's offset counts from here."""
    last: int
    documents: int
    dead: int = 0
    """How many of its documents have been removed since it was written."""
    postings: int = 0
    blocks: int = 0
    low: int = 0
    """Above 0 only if an earlier format began to merge it, and deleted the keys that had moved."""
    high: int = 0
    """It holds the keys in `range(low, high)`. A merge raises this as it writes its output."""
    target: int = 0
    """The number of the segment that it is being merged into, or 0."""

    @property
    def is_complete(self) -> bool:
        return self.high == KEY_COUNT

    @property
    def numbers(self) -> range:
        return range(self.first, self.last + 1)

    @property
    def rows(self) -> range:
        """The numbers that it owns in the `blocks` and `removals` tables."""
        return range(self.number * _ROWS_PER_SEGMENT, (self.number + 1) * _ROWS_PER_SEGMENT)

    def block_of(self, key: int) -> int:
        return key * self.blocks >> KEY_BITS

    def rows_for_keys(self, low: int, high: int) -> range:
        """Return the numbers of the rows in `blocks` that hold the keys in `range(low, high)`."""
        return self.rows[self.block_of(low) : self.block_of(high - 1) + 1 if low < high else 0]


def load(executor: Executor) -> list[Segment]:
    """Read the list of segments, those with the oldest documents first."""
    rows = executor.fetch("SELECT * FROM {segments}")
    if any(checksum(*row[:-1]) != row[-1] for row in rows):
        raise executor.damage_error("a segment fails its checksum")
    return sorted((Segment(*row[:-1]) for row in rows), key=lambda each: (each.first, each.number))


def searchable(stored: Sequence[Segment]) -> list[Segment]:
    """Leave out the unfinished output of a merge, as long as its inputs still have every key."""
    needed = {segment.target for segment in stored if segment.low}
    return [segment for segment in stored if segment.is_complete or segment.number in needed]


def save(executor: Executor, segment: Segment) -> None:
    values = list(map(int, msgspec.structs.astuple(segment)))
    executor.delete_range("segments", segment.number, segment.number + 1)
    executor.insert_row("segments", *values, checksum(*values))


def drop(executor: Executor, segment: Segment) -> None:
    executor.delete_range("segments", segment.number, segment.number + 1)
    for table in ("blocks", "removals"):
        executor.delete_range(table, segment.rows.start, segment.rows.stop)


def new(executor: Executor, kind: int, numbers: range, documents: int, postings: int) -> Segment:
    """Describe an empty segment for about so many postings. `append` and `save` store it."""
    number = (executor.fetch("SELECT max(number) FROM {segments}")[0][0] or 0) + 1
    blocks = min(postings // BLOCK_POSTINGS + 1, 2**23)
    return Segment(number, kind, new_token(), numbers[0], numbers[-1], documents, blocks=blocks)


def append(executor: Executor, segment: Segment, postings: U64, high: int = KEY_COUNT) -> None:
    """Extend a segment with sorted postings, up to the key `high`, which must begin a block."""
    rows = segment.rows_for_keys(segment.high, high)
    blocks = np.arange(len(rows), dtype=np.uint64) + np.uint64(segment.block_of(segment.high))
    count = np.uint64(segment.blocks)
    first_keys = ((blocks << np.uint64(KEY_BITS)) + count - np.uint64(1)) // count
    bounds = np.append(postings.searchsorted(first_keys << np.uint64(OFFSET_BITS)), len(postings))
    for start in range(0, len(rows), BLOCKS_PER_READ):
        part = bounds[start : start + BLOCKS_PER_READ + 1]
        data = Ragged(postings[part[0] :], part - part[0]).to_blobs()
        blobs.write(executor, "blocks", rows[start : start + len(data)], data)
    segment.postings, segment.high = segment.postings + len(postings), high
    save(executor, segment)


def in_key_range(postings: U64, low: int, high: int) -> U64:
    """Return those of the sorted `postings` whose keys are in `range(low, high)`."""
    start = postings.searchsorted(np.uint64(low << OFFSET_BITS))
    stop = postings.searchsorted(np.uint64(high << OFFSET_BITS)) if high < KEY_COUNT else None
    return postings[start:stop]


def read_blocks(executor: Executor, rows: Sequence[int]) -> U64:
    return np.frombuffer(b"".join(blobs.read(executor, "blocks", rows)), np.uint64)


def read(
    executor: Executor, segment: Segment, low: int = 0, high: int = KEY_COUNT
) -> Iterator[U64]:
    """Read the postings whose keys are in `range(low, high)`, in order, a part at a time."""
    low, high = max(low, segment.low), min(high, segment.high)
    rows = segment.rows_for_keys(low, high)
    for start in range(0, len(rows), BLOCKS_PER_READ):
        yield in_key_range(read_blocks(executor, rows[start : start + BLOCKS_PER_READ]), low, high)


def record_removals(executor: Executor, segment: Segment, offsets: I64) -> None:
    """Note that these documents are gone, so that the next merge can leave their postings out."""
    row = segment.rows[segment.dead]
    blobs.write(executor, "removals", [row], [offsets.astype(np.uint32).tobytes()])
    segment.dead += len(offsets)
    save(executor, segment)


def removed_offsets(executor: Executor, segment: Segment) -> I64:
    data = blobs.read_range(executor, "removals", segment.rows.start, segment.rows.stop)
    return np.frombuffer(b"".join(data), np.uint32).astype(np.int64)
