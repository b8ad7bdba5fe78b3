"""Segments: sorted runs of postings, stored in blocks.

Keys are spread evenly, so a segment's blocks are equal slices of the key range, and a key's block
is found by arithmetic alone.
"""

import dataclasses
import enum
from collections.abc import Iterator, Sequence

import numpy as np

from neardex.jit import U64
from neardex.sketch.lsh import KEY_BITS, OFFSET_BITS
from neardex.store import blobs, schema
from neardex.store.session import Session
from neardex.store.state import checksum, new_token
from neardex.text.tokenizer import Ragged

KEYS = 1 << KEY_BITS
BLOCK_POSTINGS = 128
_BLOCK_BITS = 24  # A block's row is its segment's number over its own.
_REMOVAL_BITS = 24
BLOCKS_PER_READ = 8192


class Kind(enum.IntEnum):
    BANDS = 0
    PASSAGES = 1


@dataclasses.dataclass(slots=True, kw_only=True)
class Segment:
    number: int
    kind: int
    token: int = dataclasses.field(default_factory=new_token)
    """Caches are keyed on it. Under one token, a key's postings never change."""
    first: int
    """The document number that offsets count from."""
    last: int
    documents: int
    dead: int = 0
    """How many of the documents have since been removed."""
    postings: int = 0
    blocks: int
    low: int = 0
    high: int = 0
    """It holds the keys in `range(low, high)`: all of them, except in mid-merge."""
    target: int = 0
    """The segment that it is being merged into, or 0."""

    @property
    def whole(self) -> bool:
        return self.high == KEYS and not self.target

    @property
    def extent(self) -> tuple[int, int, int]:
        """Says exactly which postings it holds."""
        return self.token, self.low, self.high

    def block_of(self, key: int) -> int:
        return key * self.blocks >> KEY_BITS

    def first_key(self, block: int) -> int:
        return -(-block * KEYS // self.blocks)

    def blocks_for(self, low: int, high: int) -> range:
        """The rows of the blocks that hold the keys in `range(low, high)`."""
        base = self.number << _BLOCK_BITS
        if low >= high:
            return range(0)
        return range(base + self.block_of(low), base + self.block_of(high - 1) + 1)

    def blocks_holding(self, postings: U64) -> U64:
        keys = postings >> np.uint64(OFFSET_BITS)
        blocks = keys * np.uint64(self.blocks) >> np.uint64(KEY_BITS)
        return blocks + np.uint64(self.number << _BLOCK_BITS)


_FIELDS = [field.name for field in dataclasses.fields(Segment)]


def load(session: Session) -> list[Segment]:
    """Every segment, oldest documents first."""
    found = []
    for *values, stored in session.rows(schema.select_all("segments")):
        if checksum(*values) != stored:
            raise session.damaged("a segment fails its checksum")
        found.append(Segment(**dict(zip(_FIELDS, values, strict=True))))
    return sorted(found, key=lambda segment: segment.first)


def save(session: Session, segment: Segment) -> None:
    values = [int(getattr(segment, name)) for name in _FIELDS]
    session.delete("segments", [segment.number])
    session.insert("segments", *([value] for value in (*values, checksum(*values))))


def drop(session: Session, segment: Segment) -> None:
    session.delete("segments", [segment.number])
    discard_below(session, segment, KEYS)
    _delete_removals(session, segment)


def drop_all(session: Session) -> None:
    for table in ("segments", "blocks", "removals"):
        session.run(schema.delete_all(table))


def blocks_needed(postings: int) -> int:
    return min(postings // BLOCK_POSTINGS + 1, 2**23)


def within(postings: U64, low: int, high: int) -> U64:
    """Those of the sorted `postings` whose keys are in `range(low, high)`."""
    start = postings.searchsorted(np.uint64(low << OFFSET_BITS)) if 0 < low < KEYS else 0
    stop = postings.searchsorted(np.uint64(high << OFFSET_BITS)) if high < KEYS else len(postings)
    return postings[start:stop] if low < high else postings[:0]


def append(session: Session, segment: Segment, postings: U64, high: int) -> None:
    """Extend a segment to the key `high`, the start of a block, with these sorted postings."""
    rows = segment.blocks_for(segment.high, high)
    blocks = np.arange(len(rows), dtype=np.uint64) + np.uint64(segment.block_of(segment.high))
    count = np.uint64(segment.blocks)
    first_keys = ((blocks << np.uint64(KEY_BITS)) + count - np.uint64(1)) // count
    bounds = np.append(postings.searchsorted(first_keys << np.uint64(OFFSET_BITS)), len(postings))
    for start in range(0, len(rows), BLOCKS_PER_READ):
        part = bounds[start : start + BLOCKS_PER_READ + 1]
        data = Ragged(postings[part[0] :], part - part[0]).to_blobs()
        blobs.write(session, "blocks", rows[start : start + len(data)], data)
    segment.postings += len(postings)
    segment.high = high
    save(session, segment)


def discard_below(session: Session, segment: Segment, low: int) -> None:
    """Delete the blocks that hold only keys under `low`."""
    base = segment.number << _BLOCK_BITS
    session.run(schema.delete_range("blocks"), start=base, stop=base + segment.block_of(low))
    segment.low = low


def read_blocks(session: Session, rows: Sequence[int]) -> U64:
    return np.frombuffer(b"".join(blobs.read(session, "blocks", rows)), np.uint64)


def read(session: Session, segment: Segment, low: int = 0, high: int = KEYS) -> Iterator[U64]:
    """The segment's postings with keys in `range(low, high)`, in order, a part at a time."""
    low, high = max(low, segment.low), min(high, segment.high)
    rows = segment.blocks_for(low, high)
    for start in range(0, len(rows), BLOCKS_PER_READ):
        yield within(read_blocks(session, rows[start : start + BLOCKS_PER_READ]), low, high)


def note_removed(session: Session, segment: Segment, offsets: U64) -> None:
    """Record whose postings the next merge of this segment may leave out."""
    row = (segment.number << _REMOVAL_BITS) + segment.dead
    blobs.write(session, "removals", [row], [offsets.astype(np.uint32).tobytes()])
    segment.dead += len(offsets)
    save(session, segment)


def removed(session: Session, segment: Segment) -> U64:
    """The offsets of the segment's removed documents."""
    if not segment.dead:
        return np.empty(0, np.uint64)
    start = segment.number << _REMOVAL_BITS
    rows = blobs.read_range(session, "removals", start, start + 2**_REMOVAL_BITS)
    return np.frombuffer(b"".join(data for _, data in rows), np.uint32).astype(np.uint64)


def gather_removals(session: Session, segment: Segment) -> None:
    """Put the segment's removals in one row, since each step of a merge reads them."""
    if segment.dead:
        offsets = removed(session, segment)
        _delete_removals(session, segment)
        segment.dead = 0
        note_removed(session, segment, offsets)


def _delete_removals(session: Session, segment: Segment) -> None:
    start = segment.number << _REMOVAL_BITS
    session.run(schema.delete_range("removals"), start=start, stop=start + 2**_REMOVAL_BITS)
