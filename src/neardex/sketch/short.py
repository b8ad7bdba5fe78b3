"""Short signatures, which have one byte for each value of a signature.

Equal values give equal bytes, so two short signatures agree at least wherever the full ones do. A
pair whose short signatures agree too little can therefore be ruled out, and no match is lost.
"""

from typing import Any

import numpy as np

from neardex.jit import U8, U32, helper, kernel

u64: Any = np.uint64
u32: Any = np.uint32
u8: Any = np.uint8
_LANES = 128  # So many agreements are counted in one byte, which lets a vector hold more of them.


def shorten(signatures: U32) -> U8:
    """Return the short signature of each row."""
    short = np.empty(signatures.shape, np.uint8)
    shorten_into(signatures, short)
    return short


@helper
def shorten_value(value: Any) -> Any:
    # The low bits alone would agree for a quarter of the hash functions at once, or for none.
    return u8(u32(value * u32(0x9E3779B1)) >> u32(24))


@kernel("uint32[][]", "uint8[][]!", allocates=False)
def shorten_into(signatures: U32, short: U8) -> None:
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
