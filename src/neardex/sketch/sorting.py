"""Sorting hashes, which are spread evenly enough to be put nearly in place by arithmetic."""

from typing import Any

import numpy as np

from neardex.jit import U32, U64, kernel

u: Any = np.uint64
_FEW = 2048  # Fewer than this, and numpy is done before the kernel has been called.


def in_order(values: U64) -> U64:
    """The values, sorted. `values` itself may be reordered."""
    if _FEW < len(values) < 2**32:
        spread = np.empty_like(values)
        if _spread(values, np.zeros(len(values) + 1, np.uint32), spread):
            return spread
    values.sort()
    return values


def distinct(values: U64) -> U64:
    """The values, sorted and once each. Several times faster than `np.unique`."""
    if len(values) < 2:
        return values
    values = in_order(values)
    fresh = np.empty(len(values), np.bool_)
    fresh[0] = True
    np.not_equal(values[1:], values[:-1], out=fresh[1:])
    return values[fresh]


@kernel("uint64[]", "uint32[]!", "uint64[]!")
def _spread(values: U64, starts: U32, out: U64) -> bool:
    """Deal the values into one bin each on average, then tidy. False if they are too bunched."""
    size = u(len(values))
    low = high = values[0]
    for i in range(size):
        low, high = min(low, values[i]), max(high, values[i])
    shift = u(0)
    while (high - low) >> shift >> u(32):
        shift += u(1)
    scale = (size << u(32)) // (((high - low) >> shift) + u(1))
    for i in range(size):
        starts[((((values[i] - low) >> shift) * scale) >> u(32)) + u(1)] += 1
    for i in range(size):
        starts[i + u(1)] += starts[i]
    for i in range(size):
        home = (((values[i] - low) >> shift) * scale) >> u(32)
        out[starts[home]] = values[i]
        starts[home] += 1

    # Most values are at most two places out, which is put right with no branch to mispredict.
    first, second = min(out[0], out[1]), max(out[0], out[1])
    moves = u(0)
    for i in range(u(2), size):
        value, place = out[i], i - u(2)
        least, rest = min(first, value), max(first, value)
        first, second = min(second, rest), max(second, rest)
        while place and out[place - u(1)] > least:
            out[place] = out[place - u(1)]
            place -= u(1)
            moves += u(1)
        out[place] = least
        if moves > u(8) * size:
            return False
    out[size - u(2)], out[size - u(1)] = first, second
    return True
