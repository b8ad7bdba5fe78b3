"""Segments: sorted runs of postings, stored in blocks.

A segment holds the postings of a range of documents. Keys are spread evenly, so its blocks are
equal slices of the range of keys, and the block that holds a key is found by arithmetic alone.
"""

import dataclasses
import enum
import operator
from collections.abc import Iterator, Sequence

import numpy as np
import sqlalchemy as sa

from neardex.jit import U64
from neardex.sketch.lsh import KEY_BITS, OFFSET_BITS
from neardex.store import blobs, schema
from neardex.store.executor import Executor
from neardex.store.state import checksum, new_token
from neardex.text.ragged import Ragged

KEY_COUNT = 1 << KEY_BITS
POSTING_BYTES = 8
BLOCK_POSTINGS = 192  # Five blocks fill a page, and PostgreSQL stores one of this size as it is.
BLOCKS_PER_READ = 8192
_ROWS_PER_SEGMENT = 2**24  # Each segment owns this many numbers in `blocks` and in `removals`.

Run = tuple[U64, int]
"""Sorted postings, and the document number that their offsets count from."""


class PostingKind(enum.IntEnum):
    """What a segment's keys are."""

    BANDS = 0
    PASSAGES = 1
    IDS = 2


@dataclasses.dataclass(slots=True, kw_only=True)
class Segment:
    """One row of the segments table."""

    number: int
    kind: int
    token: int = dataclasses.field(default_factory=new_token)
    """Caches are keyed on this. While it stays the same, the postings of a key never change."""
    first: int
    """The number of its first document. A posting's offset counts from here."""
    last: int
    documents: int
    dead: int = 0
    """How many of its documents have been removed since it was written."""
    postings: int = 0
    blocks: int
    low: int = 0
    high: int = 0
    """It holds the keys in `range(low, high)`, which is all of them except during a merge."""
    target: int = 0
    """The number of the segment that it is being merged into, or 0."""

    @property
    def is_merging(self) -> bool:
        """Whether it is an input or the output of a merge that has not finished."""
        return self.high < KEY_COUNT or bool(self.target)

    @property
    def contents_key(self) -> tuple[int, int, int]:
        """A value that changes whenever its postings do."""
        return self.token, self.low, self.high

    @property
    def first_row(self) -> int:
        """Where its rows begin in the `blocks` and `removals` tables."""
        return self.number * _ROWS_PER_SEGMENT

    def block_of(self, key: int) -> int:
        return key * self.blocks >> KEY_BITS

    def first_key(self, block: int) -> int:
        return -(-block * KEY_COUNT // self.blocks)

    def block_numbers_for_range(self, low: int, high: int) -> range:
        """Return the numbers of the rows in `blocks` that hold the keys in `range(low, high)`."""
        if low >= high:
            return range(0)
        first_row = self.first_row
        return range(first_row + self.block_of(low), first_row + self.block_of(high - 1) + 1)


_FIELDS = [field.name for field in dataclasses.fields(Segment)]
_get_fields = operator.attrgetter(*_FIELDS)


def load(executor: Executor) -> list[Segment]:
    """Read the list of segments, those with the oldest documents first."""
    found = []
    for *values, stored_checksum in executor.fetch(schema.select_all("segments")):
        if checksum(*values) != stored_checksum:
            raise executor.damage_error("a segment fails its checksum")
        found.append(Segment(**dict(zip(_FIELDS, values, strict=True))))
    return sorted(found, key=lambda segment: segment.first)


def _as_row(segment: Segment) -> list[int]:
    values = list(map(int, _get_fields(segment)))
    return [*values, checksum(*values)]


def insert(executor: Executor, segment: Segment) -> None:
    executor.insert_row("segments", *_as_row(segment))


def save(executor: Executor, segment: Segment) -> None:
    """Store the changes to a segment that exists."""
    values = dict(zip(("key", *_FIELDS[1:], "checksum"), _as_row(segment), strict=True))
    executor.execute(schema.update_row("segments"), **values)


def drop(executor: Executor, segment: Segment) -> None:
    executor.delete("segments", [segment.number])
    discard_below(executor, segment, KEY_COUNT)
    _delete_removals(executor, segment)


def drop_all(executor: Executor) -> None:
    for table in ("segments", "blocks", "removals"):
        executor.execute(schema.delete_all(table))


def blocks_needed(postings: int) -> int:
    return min(postings // BLOCK_POSTINGS + 1, 2**23)


def in_key_range(postings: U64, low: int, high: int) -> U64:
    """Return those of the sorted `postings` whose keys are in `range(low, high)`."""
    if low >= high:
        return postings[:0]
    if high - low == KEY_COUNT:
        return postings
    start = postings.searchsorted(np.uint64(low << OFFSET_BITS)) if low else 0
    stop = postings.searchsorted(np.uint64(high << OFFSET_BITS)) if high < KEY_COUNT else None
    return postings[start:stop]


def create(executor: Executor, kind: PostingKind, numbers: Sequence[int], postings: U64) -> None:
    """Write a new segment with the sorted postings of these documents."""
    ((highest,),) = executor.fetch(_select_highest_number)
    segment = Segment(
        number=(highest or 0) + 1,
        kind=kind,
        first=numbers[0],
        last=numbers[-1],
        documents=len(numbers),
        blocks=blocks_needed(len(postings)),
    )
    insert(executor, segment)
    append(executor, segment, postings, KEY_COUNT)


def _select_highest_number(tables: schema.Tables) -> sa.ClauseElement:
    return sa.select(sa.func.max(tables.segments.c.number))


def append(executor: Executor, segment: Segment, postings: U64, high: int) -> None:
    """Extend a segment with sorted postings, up to the key `high`, which must begin a block."""
    rows = segment.block_numbers_for_range(segment.high, high)
    blocks = np.arange(len(rows), dtype=np.uint64) + np.uint64(segment.block_of(segment.high))
    count = np.uint64(segment.blocks)
    first_keys = ((blocks << np.uint64(KEY_BITS)) + count - np.uint64(1)) // count
    bounds = np.append(postings.searchsorted(first_keys << np.uint64(OFFSET_BITS)), len(postings))
    for start in range(0, len(rows), BLOCKS_PER_READ):
        part = bounds[start : start + BLOCKS_PER_READ + 1]
        data = Ragged(postings[part[0] :], part - part[0]).to_blobs()
        blobs.write(executor, "blocks", rows[start : start + len(data)], data)
    segment.postings += len(postings)
    segment.high = high
    save(executor, segment)


def discard_below(executor: Executor, segment: Segment, low: int) -> None:
    """Delete the blocks that hold only keys under `low`."""
    start = segment.first_row
    executor.execute(schema.delete_range("blocks"), start=start, stop=start + segment.block_of(low))
    segment.low = low


def read_blocks(executor: Executor, rows: Sequence[int]) -> U64:
    return np.frombuffer(b"".join(blobs.read(executor, "blocks", rows)), np.uint64)


def read(
    executor: Executor, segment: Segment, low: int = 0, high: int = KEY_COUNT
) -> Iterator[U64]:
    """Read the postings whose keys are in `range(low, high)`, in order, a part at a time."""
    low, high = max(low, segment.low), min(high, segment.high)
    rows = segment.block_numbers_for_range(low, high)
    for start in range(0, len(rows), BLOCKS_PER_READ):
        yield in_key_range(read_blocks(executor, rows[start : start + BLOCKS_PER_READ]), low, high)


def record_removals(executor: Executor, segment: Segment, offsets: U64) -> None:
    """Note that these documents are gone, so that the next merge can leave their postings out."""
    row = segment.first_row + segment.dead
    blobs.write(executor, "removals", [row], [offsets.astype(np.uint32).tobytes()])
    segment.dead += len(offsets)
    save(executor, segment)


def removed_offsets(executor: Executor, segment: Segment) -> U64:
    if not segment.dead:
        return np.empty(0, np.uint64)
    start = segment.first_row
    data = b"".join(blobs.read_range(executor, "removals", start, start + _ROWS_PER_SEGMENT))
    return np.frombuffer(data, np.uint32).astype(np.uint64)


def combine_removals(executor: Executor, segment: Segment) -> None:
    """Put the segment's removals into one row, since each step of a merge reads them all."""
    if segment.dead:
        offsets = removed_offsets(executor, segment)
        _delete_removals(executor, segment)
        segment.dead = 0
        record_removals(executor, segment, offsets)


def _delete_removals(executor: Executor, segment: Segment) -> None:
    start = segment.first_row
    executor.execute(schema.delete_range("removals"), start=start, stop=start + _ROWS_PER_SEGMENT)
