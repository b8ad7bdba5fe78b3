"""Turn token hashes into shingles, and shingles into MinHash signatures.

A shingle is a run of `k` tokens, hashed to 64 bits. A signature holds, for each of a family of hash
functions, the smallest value that the function takes over a text's shingles.
"""

import functools
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import xxhash

from neardex.jit import I64, U32, U64, helper, kernel, u32, u64
from neardex.text.encoding import Ragged

ZERO, ONE = u64(0), u64(1)
HASH_MULTIPLIER = u64(0xD1342543DE82EF95)
# The hash functions take 32 bits, but a shingle has 64. Each quarter of the functions reduces the
# shingle to 32 bits in its own way. If all did it the same way, a million short texts would
# sometimes include two different ones with the same signature.
QUARTERS = 4
_WHOLE_TEXT_SEED = u64(0x9E3779B97F4A7C15)


class HashFamily(NamedTuple):
    """The hash functions `a * x + b mod 2**32`, where `x` is the top half of `mixer * shingle`."""

    coefficients: U32
    """Two rows: the `a` of each function, and the `b` of each function."""
    mixers: U64
    """One multiplier for each quarter of the functions."""


@functools.lru_cache(maxsize=32)
def hash_family(num_hashes: int, seed: int) -> HashFamily:
    """Derive `num_hashes` hash functions from `seed`, in the same way on every machine."""

    def random_values(purpose: str, count: int) -> U64:
        names = (f"{purpose} {seed} {i}".encode() for i in range(count))
        return np.fromiter(map(xxhash.xxh3_64_intdigest, names), np.uint64, count)

    # The low half of each value, made odd, is `a`. The high half is `b`.
    values = random_values("function", num_hashes)
    coefficients = np.stack([values | ONE, values >> u64(32)]).astype(np.uint32)
    return HashFamily(coefficients, random_values("mixer", QUARTERS) | ONE)


def shingle_table(shingles: U64) -> U64:
    """Put shingles into a hash table, in which `is_in_table` finds them. A free slot holds 0."""
    # Most lookups find nothing, and in a table this empty they seldom need a second slot.
    table = np.zeros(1 << (4 * len(shingles)).bit_length(), np.uint64)
    _fill_table(shingles, table)
    return table


def as_bags(shingles: Ragged) -> Ragged:
    """Give each repeat of a shingle its own hash, so that a bag can be treated as a set."""
    _sort_each(shingles)
    _make_repeats_distinct(*shingles)
    return shingles


def as_sets(shingles: Ragged) -> Ragged:
    """Return each text's distinct shingles, sorted."""
    _sort_each(shingles)
    values = shingles.values[: shingles.bounds[-1]]
    # Keep each value that differs from the one before it, or that is the first of its text.
    is_first = np.ones(len(values) + 1, np.bool_)
    np.not_equal(values[1:], values[:-1], out=is_first[1:-1])
    is_first[shingles.bounds] = True
    kept = np.flatnonzero(is_first[:-1])
    return Ragged(values[kept], np.searchsorted(kept, shingles.bounds))


def _sort_each(hashes: Ragged) -> None:
    for start, end in pairwise(hashes.bounds.tolist()):
        hashes.values[start:end].sort()


@helper
def count_agreements(a: U32, i: int, b: U32, j: Any) -> Any:
    """Count the positions at which the signatures `a[i]` and `b[j]` are equal."""
    count = np.uint32(0)
    for position in range(u64(a.shape[1])):
        count = np.uint32(count + np.uint32(a[u64(i), position] == b[u64(j), position]))
    return np.int64(count)


@kernel("uint32[][]", "uint32[][]", allocates=False)
def agreements(a: U32, b: U32) -> int:
    """Compare the first signature of `a` with the first of `b`."""
    return int(count_agreements(a, 0, b, 0))


@helper
def _mix_bits(value: Any) -> Any:
    """Scramble a 64-bit value, so that each bit of the result depends on all of its bits."""
    value = (value ^ (value >> u64(32))) * u64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> u64(29))) * u64(0x94D049BB133111EB)
    return value ^ (value >> u64(32))


@kernel("uint64[]!", "int64[]")
def _make_repeats_distinct(shingles: U64, bounds: I64) -> None:
    """Replace the n-th repeat of a shingle with a hash of the shingle and n.

    The shingles of text `i` are `shingles[bounds[i] : bounds[i + 1]]`, and must be sorted.
    """
    for text in range(len(bounds) - 1):
        previous = repeat = ZERO
        for i in range(bounds[text], bounds[text + 1]):
            repeat = repeat + ONE if i > bounds[text] and shingles[i] == previous else ZERO
            previous = shingles[i]
            if repeat:
                shingles[i] = _mix_bits(previous + repeat * HASH_MULTIPLIER)


@helper
def _find_slot(table: U64, shingle: Any) -> Any:
    """Return the slot of a `shingle_table` that holds a shingle, or the free one where it would."""
    mask = u64(len(table)) - ONE
    slot = (shingle >> u64(32)) & mask
    while table[slot] != ZERO and table[slot] != shingle:
        slot = (slot + ONE) & mask
    return slot


@helper
def is_in_table(table: U64, shingle: Any) -> Any:
    return table[_find_slot(table, shingle)] != ZERO


@kernel("uint64[]", "uint64[]!")
def _fill_table(shingles: U64, table: U64) -> None:
    for shingle in shingles:
        table[_find_slot(table, shingle)] = shingle


@helper
def _hash_whole_text(values: U64, start: Any, end: Any) -> Any:
    state = _WHOLE_TEXT_SEED
    for i in range(start, end):
        state = _mix_bits(state + values[i])
    return state


@helper
def _hash_shingles(values: U64, start: Any, end: Any, k: Any, ignored: U64, write_at: Any) -> Any:
    """Hash each run of `k` tokens in `values[start:end]`, with a rolling hash.

    The shingles that are not in `ignored` are written to `values`, from `write_at` on. Returns the
    index after the last one. A text with fewer than `k` tokens has one shingle.
    """
    if start == end:
        return write_at
    for i in range(start, end):
        values[i] = _mix_bits(values[i])
    k = min(k, end - start)
    # Start the hash with the first k - 1 tokens.
    state, oldest_multiplier = ZERO, ONE
    for i in range(start, start + k - ONE):
        state = state * HASH_MULTIPLIER + values[i]
        oldest_multiplier *= HASH_MULTIPLIER
    for i in range(start + k - ONE, end):
        # Add the next token, which completes a shingle, and then take the oldest token out.
        state = state * HASH_MULTIPLIER + values[i]
        shingle = (state ^ (state >> u64(32))) * HASH_MULTIPLIER
        state -= oldest_multiplier * values[i + ONE - k]
        if len(ignored) == 0 or not is_in_table(ignored, shingle):
            values[write_at] = shingle
            write_at += ONE
    return write_at


@kernel(
    "uint64[]!", "int64[]!", "int64", "uint64[]", "int64", "uint32[][]", "uint64[]", "uint32[][]!"
)
def shingle_and_sign(
    values: U64,
    bounds: I64,
    k: int,
    ignored: U64,
    match_ignored: int,
    coefficients: U32,
    mixers: U64,
    signatures: U32,
) -> None:
    """Replace each text's tokens with its shingles, and compute its signature.

    Args:
        values: The token hashes of all the texts. They are overwritten with the shingles.
        bounds: The range of `values` that belongs to each text. It is updated to match.
        k: The number of tokens in a shingle, or 0 if `values` already holds shingles.
        ignored: A `shingle_table` of the shingles to leave out, or an empty array.
        match_ignored: 1 to give a text with only ignored shingles a shingle of its own, or 0.
        coefficients: The coefficients of the `HashFamily`.
        mixers: The mixers of the `HashFamily`.
        signatures: Receives a row for each text. A text with no shingles is signed as if it had
            the single shingle 0, which makes its signature the row of `b` coefficients.
    """
    a, b = coefficients[0], coefficients[1]
    num_hashes = u64(len(a))
    tokens_start = start = ZERO
    for text in range(len(bounds) - 1):
        # Put this text's shingles in `values[start:end]`.
        end = tokens_end = u64(bounds[text + 1])
        if k:
            end = _hash_shingles(values, tokens_start, tokens_end, u64(k), ignored, start)
        if match_ignored and end == start and tokens_start < tokens_end:
            # No shingle was written, so none of the text's tokens has been overwritten.
            values[start] = _hash_whole_text(values, tokens_start, tokens_end)
            end = start + ONE
        bounds[text + 1] = end

        # Find the minimum of each hash function, for one quarter of the functions at a time.
        signature = signatures[text]
        for j in range(num_hashes):
            signature[j] = b[j] if start == end else u32(0xFFFFFFFF)
        for quarter in range(QUARTERS):
            low = num_hashes * u64(quarter) // u64(QUARTERS)
            high = num_hashes * u64(quarter + 1) // u64(QUARTERS)
            mixer = mixers[quarter]
            # The innermost loop runs over the functions in 32-bit arithmetic, so that the compiler
            # vectorises it. Each pass handles four shingles, to save loads and stores. When fewer
            # than four remain, the last one is repeated, which cannot change a minimum.
            i = start
            while i < end and low < high:
                x0 = u32((values[i] * mixer) >> u64(32))
                x1 = u32((values[min(i + u64(1), end - ONE)] * mixer) >> u64(32))
                x2 = u32((values[min(i + u64(2), end - ONE)] * mixer) >> u64(32))
                x3 = u32((values[min(i + u64(3), end - ONE)] * mixer) >> u64(32))
                for j in range(low, high):
                    # Each y equals `a * x + b`. Computing it from the previous y takes a single
                    # multiply-add in the same register.
                    y0 = u32(b[j] + a[j] * x0)
                    y1 = u32(y0 + a[j] * u32(x1 - x0))
                    y2 = u32(y1 + a[j] * u32(x2 - x1))
                    y3 = u32(y2 + a[j] * u32(x3 - x2))
                    signature[j] = min(min(min(min(signature[j], y0), y1), y2), y3)
                i += u64(4)
        tokens_start, start = tokens_end, end
