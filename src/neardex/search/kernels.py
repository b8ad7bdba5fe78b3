"""The kernels that compare documents.

A *pool* is some signatures, the agreements that a pair needs, and, for exact scores, each
document's sorted shingles and the threshold. Its *buckets* are a chained hash table for each
band: `heads[band, slot]` and `links[document, band]` hold a document's place plus one, or 0.
"""

from typing import Any

import numpy as np

from neardex.jit import F64, I64, U8, U32, U64, helper, kernel

u: Any = np.uint64
# The same as in `lsh`. A kernel's cache would not notice a change in another module.
OFFSET_BITS, OFFSET_MASK, NO_POSTING = u(24), u(2**24 - 1), u(2**64 - 1)
UNLIKE = -1.0
ONE = u(1)

POOL = ("uint32[][]", "int64", "uint64[]", "int64[]", "float64")
BUCKETS = ("uint64[][]", "uint32[][]!", "uint32[][]!")


@helper
def _agreements(a: U32, i: int, b: U32, j: Any) -> Any:
    count = np.uint32(0)
    for place in range(u(a.shape[1])):
        count = np.uint32(count + np.uint32(a[u(i), place] == b[u(j), place]))
    return np.int64(count)


@helper
def _jaccard(a: U64, i: Any, a_end: Any, b: U64, j: Any, b_end: Any) -> Any:
    total, shared = a_end - i + b_end - j, u(0)
    while i < a_end and j < b_end:
        x, y = a[i], b[j]
        shared += u(x == y)
        i += u(x <= y)
        j += u(y <= x)
    return shared / max(total - shared, u(1))


@helper
def _score(
    signatures: U32, needed: int, shingles: U64, bounds: I64, threshold: float, i: int, j: Any
) -> Any:
    agreeing = _agreements(signatures, i, signatures, j)
    if agreeing < needed:
        return UNLIKE
    if len(bounds) == 0:
        return agreeing / signatures.shape[1]
    exact = _jaccard(
        shingles, u(bounds[i]), u(bounds[i + 1]), shingles, u(bounds[j]), u(bounds[j + ONE])
    )
    return exact if exact >= threshold else UNLIKE


@helper
def _slot(posting: Any, heads: U32) -> Any:
    return ((posting >> u(32)) * u(heads.shape[1])) >> u(32)


@helper
def _enter(keys: U64, heads: U32, links: U32, document: int) -> None:
    for band in range(u(keys.shape[1] if keys[document, 0] != NO_POSTING else 0)):
        slot = _slot(keys[u(document), band], heads)
        links[u(document), band] = heads[band, slot]
        heads[band, slot] = document + 1


@kernel("uint64[]", "int64[]", "uint32[][]", "uint32[][]", "int64[]", "int64[][]!")
def score_hits(hits: U64, numbers: I64, stored: U32, queries: U32, needed: I64, found: I64) -> int:
    """Keep the hits that agree enough, as rows of (query, place in `numbers`, agreements)."""
    count = row = 0
    for hit in hits:
        number, query = np.int64(hit >> OFFSET_BITS), np.int64(hit & OFFSET_MASK)
        while row < len(numbers) and numbers[row] < number:
            row += 1
        if row < len(numbers) and numbers[row] == number:
            agreeing = _agreements(stored, row, queries, query)
            found[count, 0], found[count, 1], found[count, 2] = query, row, agreeing
            count += agreeing >= needed[query]
    return count


@kernel("uint64[]", "int64[]", "uint64[]", "int64[]", "int64[][]", "float64[]!")
def score_exactly(a: U64, a_bounds: I64, b: U64, b_bounds: I64, pairs: I64, scores: F64) -> None:
    for n in range(len(pairs)):
        i, j = pairs[n, 0], pairs[n, 1]
        scores[n] = _jaccard(
            a, u(a_bounds[i]), u(a_bounds[i + 1]), b, u(b_bounds[j]), u(b_bounds[j + 1])
        )


@kernel(*BUCKETS)
def enter_all(keys: U64, heads: U32, links: U32) -> None:
    """Chain the documents so that each leads to the later ones in its buckets."""
    for document in range(len(keys) - 1, -1, -1):
        _enter(keys, heads, links, document)


@kernel(*POOL, *BUCKETS, "int64", "uint8[]", "int64[]!", "int64[]!", "float64[]!")
def next_alike(
    signatures: U32, needed: int, shingles: U64, bounds: I64, threshold: float,
    keys: U64, heads: U32, links: U32,
    start: int, stops: U8, compared: I64, others: I64, scores: F64,
) -> tuple[int, int]:  # fmt: skip
    """From `start` on, the first document that is like others, and how many `others` it is like.

    With no `stops`, all are already in the buckets, and the others are later documents. With them,
    the others are earlier ones: each document that is passed over is entered, a marked document is
    never passed over, and a negative `start` first enters the document `~start`, and skips it.
    """
    if start < 0:
        _enter(keys, heads, links, ~start)
        start = ~start + 1
    for i in range(start, len(keys)):
        count = 0
        for band in range(u(keys.shape[1] if keys[i, 0] != NO_POSTING else 0)):
            key = keys[u(i), band]
            entry = u(heads[band, _slot(key, heads)] if len(stops) else links[u(i), band])
            while entry:
                j = entry - ONE
                if compared[j] != i + 1 and (keys[j, band] ^ key) <= OFFSET_MASK:
                    compared[j] = i + 1
                    others[count] = j
                    scores[count] = _score(signatures, needed, shingles, bounds, threshold, i, j)
                    count += scores[count] != UNLIKE
                entry = u(links[j, band])
        if count or (len(stops) and stops[i]):
            return i, count
        if len(stops):
            _enter(keys, heads, links, i)
    return len(keys), 0


@helper
def _root(parents: U32, i: Any) -> Any:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = u(parents[i])
    return i


@kernel(*POOL, *BUCKETS, "uint32[][]!", "int64[]!", "uint32[]!")
def connect(
    signatures: U32, needed: int, shingles: U64, bounds: I64, threshold: float,
    keys: U64, heads: U32, links: U32,
    skips: U32, compared: I64, parents: U32,
) -> None:  # fmt: skip
    """Set `parents[i]` to the first document of `i`'s connected group.

    `skips` is like `links`, but leads past the documents that were in the same group, so a bucket
    full of near-copies is crossed in one step.
    """
    for i in range(len(keys)):
        mine, twin = u(i), keys[i, 0] == NO_POSTING
        for band in range(u(keys.shape[1])):
            key = keys[u(i), band]
            entry = u(heads[band, _slot(key, heads)])
            while entry and not twin:
                j = entry - ONE
                theirs = _root(parents, j)
                if theirs != mine and compared[j] <= i and (keys[j, band] ^ key) <= OFFSET_MASK:
                    compared[j] = i + 1
                    score = _score(signatures, needed, shingles, bounds, threshold, i, j)
                    if score != UNLIKE:
                        twin = score == 1.0  # Whatever is like this one is like its twin.
                        parents[max(mine, theirs)] = min(mine, theirs)
                        mine = theirs = min(mine, theirs)
                entry = u(skips[j, band] if theirs == mine else links[j, band])
        if not twin:
            _enter(keys, heads, links, i)
            for band in range(u(keys.shape[1])):
                entry = u(links[u(i), band])
                while entry and _root(parents, entry - ONE) == mine:
                    entry = u(skips[entry - ONE, band])
                skips[u(i), band] = entry
    for i in range(len(keys)):
        parents[i] = parents[parents[i]]
