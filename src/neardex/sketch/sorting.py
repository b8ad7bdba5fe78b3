"""Sorting hashes.

Hashes are spread evenly, so arithmetic alone puts each one close to its place. Measured against
numpy 2.4 on Arm, that is four to five times as fast from 3,000 to 100,000 values and 1.8 times as
fast at 800,000. At four million it is slower, so numpy sorts the largest arrays, and the smallest.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from neardex.jit import U32, U64, kernel, u64

_Number = TypeVar("_Number", bound=np.number[Any])
_MIN_FOR_KERNEL, _MAX_FOR_KERNEL = 2**11, 2**21


def sort(values: U64) -> U64:
    """Return the values in ascending order. `values` itself may be reordered."""
    if _MIN_FOR_KERNEL <= len(values) < _MAX_FOR_KERNEL:
        result = np.empty_like(values)
        if _bucket_sort(values, np.zeros(len(values) + 1, np.uint32), result):
            return result
    values.sort()
    return values


def merge(a: U64, b: U64, offset: int = 0) -> U64:
    """Return the values of two sorted arrays as one, with `offset` added to those of `b`."""
    merged = np.empty(len(a) + len(b), np.uint64)
    _merge(a, b, offset, merged)
    return merged


@kernel("uint64[]", "uint64[]", "int64", "uint64[]!", allocates=False)
def _merge(a: U64, b: U64, offset: int, out: U64) -> None:
    """Each value of `b` is placed by a binary search, which is fast if either array is short."""
    start = u64(0)
    for i in range(u64(len(b) + 1)):
        stop = u64(len(a))
        low, value = (start, b[i] + u64(offset)) if i < len(b) else (stop, u64(0))
        while low < stop:
            middle = (low + stop) >> u64(1)
            low, stop = (middle + u64(1), stop) if a[middle] < value else (low, middle)
        for j in range(start, stop):
            out[j + i] = a[j]
        if i < len(b):
            out[stop + i], start = value, stop


def unique(values: U64) -> U64:
    """Return each distinct value once, in order. `np.unique` takes over ten times as long."""
    if len(values) < 2:
        return values
    values = sort(values)
    is_first = np.empty(len(values), np.bool_)
    is_first[0] = True
    np.not_equal(values[1:], values[:-1], out=is_first[1:])
    return values[is_first]


def repeats(ordered: NDArray[_Number]) -> NDArray[_Number]:
    """Return the values of a sorted array that are equal to the one before them."""
    repeated: NDArray[_Number] = ordered[1:][ordered[1:] == ordered[:-1]]
    return repeated


@kernel("uint64[]", "uint32[]!", "uint64[]!")
def _bucket_sort(values: U64, starts: U32, out: U64) -> bool:
    """Sort `values` into `out`. Returns False, unfinished, if they are not spread evenly enough."""
    # Divide the range of the values into as many buckets as there are values.
    size = u64(len(values))
    low = high = values[0]
    for i in range(size):
        low, high = min(low, values[i]), max(high, values[i])
    shift = u64(0)
    while (high - low) >> shift >> u64(32):
        shift += u64(1)
    scale = (size << u64(32)) // (((high - low) >> shift) + u64(1))

    # Count the values in each bucket, and then copy them out in the order of their buckets.
    for i in range(size):
        starts[((((values[i] - low) >> shift) * scale) >> u64(32)) + u64(1)] += 1
    for i in range(size):
        starts[i + u64(1)] += starts[i]
    for i in range(size):
        bucket = (((values[i] - low) >> shift) * scale) >> u64(32)
        out[starts[bucket]] = values[i]
        starts[bucket] += 1

    # Finish with an insertion sort. Most values are within two positions of their place, and
    # carrying the two largest along puts those right without a branch to mispredict.
    first, second = min(out[0], out[1]), max(out[0], out[1])
    moves = u64(0)
    for i in range(u64(2), size):
        value, position = out[i], i - u64(2)
        least, rest = min(first, value), max(first, value)
        first, second = min(second, rest), max(second, rest)
        while position and out[position - u64(1)] > least:
            out[position] = out[position - u64(1)]
            position -= u64(1)
            moves += u64(1)
        out[position] = least
        if moves > u64(8) * size:
            return False
    out[size - u64(2)], out[size - u64(1)] = first, second
    return True
