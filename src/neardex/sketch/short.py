"""Short signatures, which have one byte for each value of a signature.

Equal values give equal bytes, so two short signatures agree at least wherever the full ones do. A
pair whose short signatures agree too little can therefore be ruled out, and no match is lost.

Among a million documents, a tenth agree with any query in two bytes by chance. The nearest
neighbours of a text often agree no more than that, so finding them takes a finer screen. Its *extra
bits* are four more bits of each value.
"""

from typing import Any

import numpy as np

from neardex.jit import U8, U32, helper, kernel, u8, u32, u64

_LANES = 128  # So many agreements are counted in one byte, which lets a vector hold more of them.
_EXTRA_LANES = 64


def shorten(signatures: U32) -> U8:
    """Return the short signature of each row."""
    short = np.empty(signatures.shape, np.uint8)
    _shorten_into(signatures, short)
    return short


@helper
def shorten_value(value: Any) -> Any:
    # The low bits alone would agree for a quarter of the hash functions at once, or for none.
    return u8(u32(value * u32(0x9E3779B1)) >> u32(24))


@kernel("uint32[][]", "uint8[][]!", allocates=False)
def _shorten_into(signatures: U32, short: U8) -> None:
    for row in range(u64(len(signatures))):
        for position in range(u64(signatures.shape[1])):
            short[row, position] = shorten_value(signatures[row, position])


@helper
def count_short_agreements(a: U8, i: Any, b: U8, j: Any) -> Any:
    """Count the positions at which the short signatures `a[i]` and `b[j]` are equal."""
    length, start, total = u64(a.shape[1]), u64(0), u64(0)
    while start + u64(_LANES) <= length:  # A fixed length lets the compiler unroll this completely.
        count = u8(0)
        for offset in range(u64(_LANES)):
            count = u8(count + u8(a[u64(i), start + offset] == b[u64(j), start + offset]))
        start, total = start + u64(_LANES), total + count
    for position in range(start, length):
        total += u64(a[u64(i), position] == b[u64(j), position])
    return np.int64(total)


def extra_width(num_hashes: int) -> int:
    return (num_hashes + 1) // 2


def extra_bits(signatures: U32) -> U8:
    """Return the extra bits of each signature, with its first half in the low bits of the bytes."""
    extra = np.zeros((len(signatures), extra_width(signatures.shape[1])), np.uint8)
    _fill_extra(signatures, extra)
    return extra


@kernel("uint32[][]", "uint8[][]!", allocates=False)
def _fill_extra(signatures: U32, extra: U8) -> None:
    length, width = u64(signatures.shape[1]), u64(extra.shape[1])
    for row in range(u64(len(signatures))):
        for i in range(width):
            extra[row, i] = u32(signatures[row, i] * u32(0x85EBCA6B)) >> u32(28)
        for i in range(length - width):
            extra[row, i] |= u32(signatures[row, width + i] * u32(0x85EBCA6B)) >> u32(28) << u32(4)


@helper
def _agrees(a: U8, a_extra: U8, b: U8, b_extra: U8, position: Any, byte: Any, mask: int) -> Any:
    different = (a[position] ^ b[position]) | ((a_extra[byte] ^ b_extra[byte]) & u8(mask))
    return u8(u8(different) == u8(0))


@helper
def count_finer_agreements(a: U8, a_extra: U8, b: U8, b_extra: U8) -> Any:
    """Count the positions at which two signatures have the same byte and the same extra bits."""
    width, total = u64(len(a_extra)), u64(0)
    for first, size, mask in ((u64(0), width, 0x0F), (width, u64(len(a)) - width, 0xF0)):
        start = u64(0)
        while start + u64(_EXTRA_LANES) <= size:
            count = u8(0)
            for offset in range(u64(_EXTRA_LANES)):
                byte = start + offset
                count = u8(count + _agrees(a, a_extra, b, b_extra, first + byte, byte, mask))
            start, total = start + u64(_EXTRA_LANES), total + count
        for byte in range(start, size):
            total += _agrees(a, a_extra, b, b_extra, first + byte, byte, mask)
    return np.int64(total)
