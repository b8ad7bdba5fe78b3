"""Segments: sorted runs of postings, which are stored in blocks and merged over time.

A segment holds the postings of a range of documents, and they never change once it is complete.
Keys are spread evenly, so its blocks are equal slices of the range of keys, and the block that
holds a key is found by arithmetic alone.

Small segments are merged into larger ones, a slice of the range of keys at a time. A merge of any
size is spread over many writes, so that none of them stalls. Searches go on using its inputs until
the output is complete, and then the one takes the place of the others.
"""

import enum
from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from neardex.jit import I64, U64
from neardex.sketch import sorting
from neardex.sketch.lsh import KEY_BITS, OFFSET_BITS, OFFSET_MASK
from neardex.store.executor import Executor
from neardex.store.state import checksum, new_token
from neardex.text.encoding import Ragged

KEY_COUNT = 1 << KEY_BITS
BLOCK_POSTINGS = 192  # Five blocks fill a page, and PostgreSQL stores one of this size as it is.
BLOCKS_PER_READ = 8192
_ROWS_PER_SEGMENT = 2**24  # Each segment owns this many numbers in `blocks` and in `removals`.

FAN_OUT = 8
"""Segments are merged when this many neighbours are of similar size."""
ID_FAN_OUT = 2
"""Ids are few, so merging them is cheap, but every new document is looked for in each segment."""
STEP_POSTINGS = 2**20
"""The most postings that one step holds in memory."""
MAX_POSTINGS = 2**30
MAX_DOCUMENT_RANGE = 2**OFFSET_BITS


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
    executor.write_blobs("blocks", rows, Ragged(postings, bounds).to_blobs())
    segment.postings, segment.high = segment.postings + len(postings), high
    save(executor, segment)


def in_key_range(postings: U64, low: int, high: int) -> U64:
    """Return those of the sorted `postings` whose keys are in `range(low, high)`."""
    start = postings.searchsorted(np.uint64(low << OFFSET_BITS))
    stop = postings.searchsorted(np.uint64(high << OFFSET_BITS)) if high < KEY_COUNT else None
    return postings[start:stop]


def read_blocks(executor: Executor, rows: Sequence[int]) -> U64:
    return np.frombuffer(b"".join(executor.read_blobs("blocks", rows)), np.uint64)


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
    executor.write_blobs("removals", [row], [offsets.astype(np.uint32).tobytes()])
    segment.dead += len(offsets)
    save(executor, segment)


def removed_offsets(executor: Executor, segment: Segment) -> I64:
    data = executor.read_blobs("removals", segment.rows, all_exist=False)
    return np.frombuffer(b"".join(data), np.uint32).astype(np.int64)


# Merging


def advance_merges(executor: Executor, budget: int, merge_all: bool = False) -> bool:
    """Start the merges that are due, and advance each unfinished one by about `budget` postings.

    With `merge_all`, a merge is due wherever segments can be joined or have removed documents.
    Returns whether there was anything to do.
    """
    spent: Counter[int] = Counter()
    while True:  # A finished merge may make another one due, which gets a budget of its own.
        current = load(executor)
        for kind in PostingKind:
            neighbours = [each for each in current if each.kind == kind and not each.target]
            if inputs := _choose_inputs(neighbours, merge_all):
                current.append(_start_merge(executor, inputs))
        outputs = [each for each in current if not each.is_complete and spent[each.token] < budget]
        if not outputs:
            return bool(spent)
        for output in outputs:
            inputs = [segment for segment in current if segment.target == output.number]
            step_size = min(budget - spent[output.token], STEP_POSTINGS)
            spent[output.token] += _merge_step(executor, output, inputs, step_size)


def _choose_inputs(neighbours: Sequence[Segment], merge_all: bool) -> Sequence[Segment]:
    """Return the segments to merge next, if any.

    Merging only neighbours of similar size means that each posting is rewritten just a few times.
    Failing that, a segment is rewritten by itself once half of its documents have been removed.
    """
    for start in range(len(neighbours)):
        chosen: Sequence[Segment] = ()
        total = largest = 0
        fan_out = ID_FAN_OUT if neighbours[start].kind == PostingKind.IDS else FAN_OUT
        for end, segment in enumerate(neighbours[start:], start + 1):
            total, largest = total + segment.postings, max(largest, segment.postings)
            too_wide = segment.last - neighbours[start].first >= MAX_DOCUMENT_RANGE
            if not segment.is_complete or too_wide or total > MAX_POSTINGS:
                break
            similar_sizes = end - start >= fan_out and 4 * total >= 3 * fan_out * largest
            if similar_sizes or (merge_all and end - start > 1):
                chosen = neighbours[start:end]
        if chosen:
            return chosen
    for segment in neighbours:
        half_removed = 2 * segment.dead >= segment.documents
        if segment.dead and segment.is_complete and (merge_all or half_removed):
            return [segment]
    return ()


def _start_merge(executor: Executor, inputs: Sequence[Segment]) -> Segment:
    """Create the empty output segment, and point the inputs at it."""
    remaining = [max(segment.documents - segment.dead, 0) for segment in inputs]
    postings = sum(
        max(segment.postings * count // max(segment.documents, 1), segment.postings // 8)
        for segment, count in zip(inputs, remaining, strict=True)
    )
    numbers = range(inputs[0].first, inputs[-1].last + 1)
    output = new(executor, inputs[0].kind, numbers, sum(remaining), postings)
    save(executor, output)
    for segment in inputs:
        # Each step reads all of the segment's removals, so they are put into one row.
        offsets = removed_offsets(executor, segment)
        executor.delete_range("removals", segment.rows.start, segment.rows.stop)
        segment.target, segment.dead = output.number, 0
        record_removals(executor, segment, offsets)
    return output


def _merge_step(executor: Executor, output: Segment, inputs: Sequence[Segment], size: int) -> int:
    """Copy the next `size` postings or so from `inputs` to `output`. Returns how many it read."""
    total = max(sum(segment.postings for segment in inputs), 1)
    stop_block = output.block_of(output.high) + max(size * output.blocks // total, 1)
    high = min(-(-stop_block * KEY_COUNT // output.blocks), KEY_COUNT)
    parts, postings_read = [np.empty(0, np.uint64)], 0
    for segment in inputs:
        is_present = np.ones(len(segment.numbers) if segment.dead else 0, np.bool_)
        is_present[removed_offsets(executor, segment)] = False
        for postings in read(executor, segment, output.high, high):
            postings_read += len(postings)
            kept = postings[is_present[postings & OFFSET_MASK]] if segment.dead else postings
            parts.append(kept + np.uint64(segment.first - output.first))
        if high == KEY_COUNT:
            drop(executor, segment)
    append(executor, output, sorting.sort(np.concatenate(parts)), high)
    if output.is_complete and not output.postings:
        drop(executor, output)
    return postings_read + 1  # Even a step over an empty slice must use up some of the budget.
