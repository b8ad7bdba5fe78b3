"""From token hashes to shingles, and from shingles to a MinHash signature."""

import functools
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import xxhash

from neardex.jit import I64, U32, U64, helper, kernel
from neardex.text.tokenizer import Ragged

u: Any = np.uint64
w: Any = np.uint32
ZERO, ONE = u(0), u(1)
STEP = u(0xD1342543DE82EF95)
# Each quarter of the hash functions sees its own 32 bits of a shingle's 64. With the same 32 for
# all, two of a million short texts would now and then get one signature.
QUARTERS = 4


class HashFamily(NamedTuple):
    """The functions `a * x + b mod 2**32`, where `x` is the top half of `mixer * shingle`."""

    coefficients: U32  # The row of `a`s, then the row of `b`s.
    mixers: U64


@functools.lru_cache(maxsize=32)
def hash_family(num_hashes: int, seed: int) -> HashFamily:
    def draw(purpose: str, count: int) -> U64:
        names = (f"{purpose} {seed} {i}".encode() for i in range(count))
        return np.fromiter(map(xxhash.xxh3_64_intdigest, names), np.uint64, count)

    drawn = draw("function", num_hashes)
    coefficients = np.stack([drawn | ONE, drawn >> u(32)]).astype(np.uint32)
    return HashFamily(coefficients, draw("mixer", QUARTERS) | ONE)


def sign(tokens: Ragged, k: int, bag: bool, ignored: U64, family: HashFamily) -> U32:
    """One signature per text. Each text's tokens are replaced, in place, by its shingles."""
    signatures = np.empty((len(tokens.bounds) - 1, family.coefficients.shape[1]), np.uint32)
    if bag:
        # A bag is the set in which each repeat of a shingle carries its own number.
        sign(tokens, k, False, ignored, hash_family(0, 0))
        _sort_each(tokens)
        _number_repeats(*tokens)
        k, ignored = 0, ignored[:0]
    _sign(*tokens, k, ignored, *family, signatures)
    return signatures


def shingle_sets(tokens: Ragged, k: int, bag: bool, ignored: U64) -> Ragged:
    """Each text's distinct shingles, sorted."""
    sign(tokens, k, bag, ignored, hash_family(0, 0))
    _sort_each(tokens)
    values = tokens.values[: tokens.bounds[-1]]
    fresh = np.ones(len(values) + 1, np.bool_)
    np.not_equal(values[1:], values[:-1], out=fresh[1:-1])
    fresh[tokens.bounds] = True
    kept = np.flatnonzero(fresh[:-1])
    return Ragged(values[kept], np.searchsorted(kept, tokens.bounds))


def _sort_each(hashes: Ragged) -> None:
    for start, end in pairwise(hashes.bounds.tolist()):
        hashes.values[start:end].sort()


@helper
def _mix(value: Any) -> Any:
    value = (value ^ (value >> u(32))) * u(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> u(29))) * u(0x94D049BB133111EB)
    return value ^ (value >> u(32))


@kernel("uint64[]!", "int64[]")
def _number_repeats(shingles: U64, bounds: I64) -> None:
    for text in range(len(bounds) - 1):
        previous = repeat = ZERO
        for i in range(bounds[text], bounds[text + 1]):
            repeat = repeat + ONE if i > bounds[text] and shingles[i] == previous else ZERO
            previous = shingles[i]
            if repeat:
                shingles[i] = _mix(previous + repeat * STEP)


@helper
def _roll(values: U64, start: Any, end: Any, k: Any, ignored: U64, kept: Any) -> Any:
    """Hash each `k` tokens of `values[start:end]` into `values[kept:]`. Returns the new end."""
    if start == end:
        return kept
    for i in range(start, end):
        values[i] = _mix(values[i])
    k = min(k, end - start)
    state, oldest_weight = ZERO, ONE
    for i in range(start, start + k - ONE):
        state = state * STEP + values[i]
        oldest_weight *= STEP
    for i in range(start + k - ONE, end):
        state = state * STEP + values[i]
        hashed = (state ^ (state >> u(32))) * STEP
        state -= oldest_weight * values[i + ONE - k]
        low, high = ZERO, u(len(ignored))
        while low < high:
            middle = (low + high) >> ONE
            low, high = (middle + ONE, high) if ignored[middle] < hashed else (low, middle)
        if low == u(len(ignored)) or ignored[low] != hashed:
            values[kept] = hashed
            kept += ONE
    return kept


@kernel("uint64[]!", "int64[]!", "int64", "uint64[]", "uint32[][]", "uint64[]", "uint32[][]!")
def _sign(
    values: U64, bounds: I64, k: int, ignored: U64, coefficients: U32, mixers: U64, signatures: U32
) -> None:
    """Shingle (unless `k` is 0) and sign. No shingles at all count as the one shingle 0."""
    a, b = coefficients[0], coefficients[1]
    size = u(len(a))
    start = first = ZERO
    for text in range(len(bounds) - 1):
        end = u(bounds[text + 1])
        last = _roll(values, start, end, u(k), ignored, first) if k else end
        bounds[text + 1] = last
        signature = signatures[text]
        for j in range(size):
            signature[j] = b[j] if first == last else w(0xFFFFFFFF)
        for quarter in range(QUARTERS):
            low, high = size * u(quarter) // u(QUARTERS), size * u(quarter + 1) // u(QUARTERS)
            mixer = mixers[quarter]
            # The innermost loop runs over functions, in 32-bit lanes, so that it vectorises. Four
            # shingles a pass share its loads and stores; past the end, the last one repeats.
            i = first
            while i < last and low < high:
                x0 = w((values[i] * mixer) >> u(32))
                x1 = w((values[min(i + u(1), last - ONE)] * mixer) >> u(32))
                x2 = w((values[min(i + u(2), last - ONE)] * mixer) >> u(32))
                x3 = w((values[min(i + u(3), last - ONE)] * mixer) >> u(32))
                for j in range(low, high):
                    # Each value is reached from the one before, by a multiply-add in place.
                    y0 = w(b[j] + a[j] * x0)
                    y1 = w(y0 + a[j] * w(x1 - x0))
                    y2 = w(y1 + a[j] * w(x2 - x1))
                    y3 = w(y2 + a[j] * w(x3 - x2))
                    signature[j] = min(min(min(min(signature[j], y0), y1), y2), y3)
                i += u(4)
        start, first = end, last
