"""Four more bits of each value of a signature, to go with its short signature.

Among a million documents, a tenth agree with any query in two bytes by chance. The nearest
neighbours of a text often agree no more than that, so finding them takes a finer screen.
"""

from typing import Any

import numpy as np

from neardex.jit import U8, U32, helper, kernel

u64: Any = np.uint64
u32: Any = np.uint32
u8: Any = np.uint8


def extra_width(num_hashes: int) -> int:
    return (num_hashes + 1) // 2


def extra_bits(signatures: U32) -> U8:
    """Return a row for each signature, with its first half in the low bits of the bytes."""
    extra = np.zeros((len(signatures), extra_width(signatures.shape[1])), np.uint8)
    _fill(signatures, extra)
    return extra


@kernel("uint32[][]", "uint8[][]!", allocates=False)
def _fill(signatures: U32, extra: U8) -> None:
    length, width = u64(signatures.shape[1]), u64(extra.shape[1])
    for row in range(u64(len(signatures))):
        for i in range(width):
            extra[row, i] = u32(signatures[row, i] * u32(0x85EBCA6B)) >> u32(28)
        for i in range(length - width):
            extra[row, i] |= u32(signatures[row, width + i] * u32(0x85EBCA6B)) >> u32(28) << u32(4)


@helper
def count_finer_agreements(a: U8, a_extra: U8, i: Any, b: U8, b_extra: U8, j: Any) -> Any:
    """Count the positions at which `a[i]` and `b[j]` have the same byte and the same extra bits."""
    length, width, i, j, count = u64(a.shape[1]), u64(a_extra.shape[1]), u64(i), u64(j), u32(0)
    for k in range(width):
        different = (a[i, k] ^ b[j, k]) | ((a_extra[i, k] ^ b_extra[j, k]) & u8(15))
        count = u32(count + u32(u8(different) == u8(0)))
    for k in range(length - width):
        different = (a[i, width + k] ^ b[j, width + k]) | ((a_extra[i, k] ^ b_extra[j, k]) >> u8(4))
        count = u32(count + u32(u8(different) == u8(0)))
    return np.int64(count)
