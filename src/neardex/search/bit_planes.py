"""Helpers that compare one signature with thousands of others, at a few nanoseconds each.

Four bits of each value stand in for it. Equal values have equal bits, so the count of differing
positions can only be too low, and no match is lost.

The bits are stored in *planes*. For each run of 64 positions there are four rows, one for each bit,
and a row has a 64-bit word for each document. A vector instruction then works on several documents.
"""

from typing import Any

import numpy as np

from neardex.jit import U32, U64, helper
from neardex.sketch.short import shorten_value

u64: Any = np.uint64
_PLANES, _WORD_BITS = 4, 64


def empty_planes(signatures: U32) -> U64:
    """Return an array for `fill_planes` to write to."""
    words = -(-signatures.shape[1] // _WORD_BITS)
    return np.empty((words * _PLANES, len(signatures)), np.uint64)


@helper
def fill_planes(signatures: U32, planes: U64) -> None:
    for document in range(len(signatures)):
        for word in range(len(planes) // _PLANES):
            a = b = c = d = u64(0)
            start = word * _WORD_BITS
            for bit in range(u64(min(_WORD_BITS, signatures.shape[1] - start))):
                value = u64(shorten_value(signatures[document, u64(start) + bit]))
                a |= (value >> u64(7) & u64(1)) << bit
                b |= (value >> u64(6) & u64(1)) << bit
                c |= (value >> u64(5) & u64(1)) << bit
                d |= (value >> u64(4) & u64(1)) << bit
            row = word * _PLANES
            planes[row, document], planes[row + 1, document] = a, b
            planes[row + 2, document], planes[row + 3, document] = c, d


@helper
def _count_bits(x: Any) -> Any:
    """The compiler recognises this as a population count, and uses the processor's instruction."""
    x -= (x >> u64(1)) & u64(0x5555555555555555)
    x = (x & u64(0x3333333333333333)) + ((x >> u64(2)) & u64(0x3333333333333333))
    x = (x + (x >> u64(4))) & u64(0x0F0F0F0F0F0F0F0F)
    return (x * u64(0x0101010101010101)) >> u64(56)


@helper
def count_differences(planes: U64, i: int, start: int, stop: int, differences: U32) -> None:
    """For each document in a range, count the positions at which its bits differ from `i`'s."""
    for j in range(u64(start), u64(stop)):
        differences[j] = 0
    for word in range(len(planes) // _PLANES):
        row = word * _PLANES
        a, b, c, d = planes[row], planes[row + 1], planes[row + 2], planes[row + 3]
        own_a, own_b, own_c, own_d = a[i], b[i], c[i], d[i]
        for j in range(u64(start), u64(stop)):
            differing = (a[j] ^ own_a) | (b[j] ^ own_b) | (c[j] ^ own_c) | (d[j] ^ own_d)
            differences[j] += np.uint32(_count_bits(differing))


@helper
def next_close(differences: U32, allowed: int, j: Any, stop: Any) -> Any:
    """Return the first document from `j` on that has no more differences than that, or `stop`."""
    while j < stop and differences[j] > allowed:
        j += u64(1)
    return j
