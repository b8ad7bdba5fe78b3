"""A Bloom filter of a segment's keys, for a segment that is too large to keep in memory.

It takes about a tenth of the memory, and rules out nearly all the blocks that a query would read
in vain. All the bits of one key are in one word, so a lookup touches memory only once.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from neardex.jit import U64, helper, kernel
from neardex.sketch.lsh import KEY_BITS, OFFSET_BITS
from neardex.store.segments import Segment

u64: Any = np.uint64
_NO_WORDS = np.empty(0, np.uint64)


class KeyFilter(NamedTuple):
    words: U64
    low: int
    high: int
    """It knows about the keys in `range(low, high)`, which its segment held when it was made."""

    @classmethod
    def build(cls, parts: Iterable[U64], size_bytes: int, low: int, high: int) -> "KeyFilter":
        words = np.zeros(size_bytes // 8 + 1, np.uint64)
        for postings in parts:
            _add_keys(postings, high, words)
        return cls(words, low, high)

    def covers(self, segment: Segment) -> bool:
        """Say whether this filter knows every key that the segment holds now.

        A segment has more keys again after a step of its merge is rolled back, and in a snapshot
        from before that step.
        """
        return self.low <= segment.low and self.high == segment.high


def blocks_to_read(segment: Segment, keys: KeyFilter | None, postings: U64) -> list[int]:
    """Return the numbers of the segment's blocks that may hold the keys of some sorted postings."""
    blocks, words = np.empty(len(postings), np.uint64), keys.words if keys else _NO_WORDS
    count = _find_blocks(
        postings, words, segment.low, segment.high, segment.blocks, segment.first_row, blocks
    )
    numbers: list[int] = blocks[:count].tolist()
    return numbers


@helper
def _locate(key: Any, high: int, words: U64) -> tuple[Any, Any]:
    """Return a key's word and its four bits there. Sorted keys visit the words in order."""
    word = min(u64(np.float64(key) * (len(words) / high)), u64(len(words) - 1))
    mixed, bits = key * u64(0x9E3779B97F4A7C15), u64(0)
    for i in range(4):
        bits |= u64(1) << ((mixed >> u64(40 + 6 * i)) & u64(63))
    return word, bits


@kernel("uint64[]", "int64", "uint64[]!", allocates=False)
def _add_keys(postings: U64, high: int, words: U64) -> None:
    for i in range(len(postings)):
        word, bits = _locate(postings[i] >> u64(OFFSET_BITS), high, words)
        words[word] |= bits


@kernel("uint64[]", "uint64[]", "int64", "int64", "int64", "int64", "uint64[]!", allocates=False)
def _find_blocks(
    postings: U64, words: U64, low: int, high: int, block_count: int, first_row: int, blocks: U64
) -> int:
    count = 0
    for i in range(len(postings)):
        key = postings[i] >> u64(OFFSET_BITS)
        if not u64(low) <= key < u64(high):
            continue
        if len(words):
            word, bits = _locate(key, high, words)
            if words[word] & bits != bits:
                continue
        block = (key * u64(block_count) >> u64(KEY_BITS)) + u64(first_row)
        if count == 0 or blocks[count - 1] != block:
            blocks[count] = block
            count += 1
    return count
