"""The kernels that compare documents.

`score_hits` and `score_exactly` score the candidates of queries. The other kernels work on a group
of documents compared in memory, where a document is known by its index in the group. They share two
sets of arguments.

The *comparison arguments* decide whether two documents are similar:

- `signatures` has a row for each document.
- `min_agreements` is the number of positions at which two signatures must agree.
- `shingles[bounds[i] : bounds[i + 1]]` are the sorted shingles of document `i`, for exact scores.
  If both arrays are empty, scores are estimated from the signatures.
- `threshold` is the lowest exact score that counts as similar.

The *bucket arguments* find the documents that share a band. They form a hash table for each band,
in which each bucket is a linked list of documents:

- `keys[document, band]` is the document's posting, which has the band key in its high bits. It is
  `NO_POSTING` for a blank text, which matches nothing.
- `heads[band, bucket]` is the first entry of a bucket.
- `links[document, band]` is the entry that follows a document in its bucket.

An entry is a document's index plus one, so that 0 can mark the end of a list. Different keys can
fall in one bucket, so the kernels test that two keys are equal, with `(a ^ b) <= OFFSET_MASK`.
"""

from typing import Any

import numpy as np

from neardex.jit import F64, I64, U8, U32, U64, helper, kernel

u64: Any = np.uint64
# These repeat the constants in `lsh`, because numba's cache would not notice a change made there.
OFFSET_BITS, OFFSET_MASK, NO_POSTING = u64(24), u64(2**24 - 1), u64(2**64 - 1)
NOT_SIMILAR = -1.0
ONE = u64(1)

COMPARISON_ARGUMENTS = ("uint32[][]", "int64", "uint64[]", "int64[]", "float64")
BUCKET_ARGUMENTS = ("uint64[][]", "uint32[][]!", "uint32[][]!")


@helper
def _count_agreements(a: U32, i: int, b: U32, j: Any) -> Any:
    """Count the positions at which the signatures `a[i]` and `b[j]` are equal."""
    count = np.uint32(0)
    for position in range(u64(a.shape[1])):
        count = np.uint32(count + np.uint32(a[u64(i), position] == b[u64(j), position]))
    return np.int64(count)


@helper
def _jaccard(a: U64, i: Any, a_end: Any, b: U64, j: Any, b_end: Any) -> Any:
    """Return the Jaccard similarity of the sorted sets `a[i:a_end]` and `b[j:b_end]`."""
    total, shared = a_end - i + b_end - j, u64(0)
    while i < a_end and j < b_end:
        x, y = a[i], b[j]
        shared += u64(x == y)
        i += u64(x <= y)
        j += u64(y <= x)
    return shared / max(total - shared, u64(1))


@helper
def _score(
    signatures: U32,
    min_agreements: int,
    shingles: U64,
    bounds: I64,
    threshold: float,
    i: int,
    j: Any,
) -> Any:
    """Return the similarity of documents `i` and `j`, or `NOT_SIMILAR` if it is too low."""
    agreements = _count_agreements(signatures, i, signatures, j)
    if agreements < min_agreements:
        return NOT_SIMILAR
    if len(bounds) == 0:
        return agreements / signatures.shape[1]
    exact = _jaccard(
        shingles, u64(bounds[i]), u64(bounds[i + 1]), shingles, u64(bounds[j]), u64(bounds[j + ONE])
    )
    return exact if exact >= threshold else NOT_SIMILAR


@helper
def _bucket_of(posting: Any, heads: U32) -> Any:
    """Choose a posting's bucket, by scaling its top 32 bits to the number of buckets."""
    return ((posting >> u64(32)) * u64(heads.shape[1])) >> u64(32)


@helper
def _add_to_buckets(keys: U64, heads: U32, links: U32, document: int) -> None:
    """Put a document at the front of its bucket in each band, unless its text is blank."""
    for band in range(u64(keys.shape[1] if keys[document, 0] != NO_POSTING else 0)):
        bucket = _bucket_of(keys[u64(document), band], heads)
        links[u64(document), band] = heads[band, bucket]
        heads[band, bucket] = document + 1


@kernel("uint64[]", "int64[]", "uint32[][]", "uint32[][]", "int64[]", "int64[][]!", allocates=False)
def score_hits(
    hits: U64, numbers: I64, stored: U32, queries: U32, min_agreements: I64, found: I64
) -> int:
    """Compare the signatures of queries with those of their candidates, and keep the close ones.

    Args:
        hits: The candidates, sorted. Each is `document number << OFFSET_BITS | query index`.
        numbers: The sorted numbers of the documents that were loaded. Other hits are skipped.
        stored: The signature of each of those documents.
        queries: The signature of each query.
        min_agreements: For each query, at how many positions a signature must agree with it.
        found: Receives a row of (query index, index in `numbers`, agreements) for each hit that is
            kept. It must have as many rows as there are hits.

    Returns:
        The number of hits that were kept.
    """
    count = row = 0
    for hit in hits:
        number, query = np.int64(hit >> OFFSET_BITS), np.int64(hit & OFFSET_MASK)
        while row < len(numbers) and numbers[row] < number:
            row += 1
        if row < len(numbers) and numbers[row] == number:
            agreements = _count_agreements(stored, row, queries, query)
            # To avoid a branch, always write the row. The next hit overwrites it if it is not kept.
            found[count, 0], found[count, 1], found[count, 2] = query, row, agreements
            count += agreements >= min_agreements[query]
    return count


@kernel("uint64[]", "int64[]", "uint64[]", "int64[]", "int64[][]", "float64[]!")
def score_exactly(a: U64, a_bounds: I64, b: U64, b_bounds: I64, pairs: I64, scores: F64) -> None:
    """Compute the true Jaccard similarity of some pairs of texts.

    Args:
        a: The sorted, distinct shingles of each text in one list of texts.
        a_bounds: The range of `a` that belongs to each of those texts.
        b: The same as `a`, for a second list of texts.
        b_bounds: The range of `b` that belongs to each of those texts.
        pairs: A row for each pair, which starts with an index into each of the two lists.
        scores: Receives the similarity of each pair.
    """
    for pair in range(len(pairs)):
        i, j = pairs[pair, 0], pairs[pair, 1]
        scores[pair] = _jaccard(
            a, u64(a_bounds[i]), u64(a_bounds[i + 1]), b, u64(b_bounds[j]), u64(b_bounds[j + 1])
        )


@kernel(*BUCKET_ARGUMENTS)
def fill_buckets(keys: U64, heads: U32, links: U32) -> None:
    """Add every document to the buckets, last first, so that its links lead to later documents."""
    for document in range(len(keys) - 1, -1, -1):
        _add_to_buckets(keys, heads, links, document)


@kernel(
    *COMPARISON_ARGUMENTS, *BUCKET_ARGUMENTS,
    "int64", "uint8[]", "int64[]!", "int64[]!", "float64[]!",
)  # fmt: skip
def find_next_similar(
    signatures: U32, min_agreements: int, shingles: U64, bounds: I64, threshold: float,
    keys: U64, heads: U32, links: U32,
    start: int, always_return: U8, compared: I64, others: I64, scores: F64,
) -> tuple[int, int]:  # fmt: skip
    """Find the next document that is similar to others. Call it repeatedly to visit them all.

    It has two modes:

    - To list pairs, call `fill_buckets` first and pass an empty `always_return`. Each document is
      then compared with the later ones.
    - To deduplicate, begin with empty buckets and pass a flag in `always_return` for each document.
      Each is then compared with the earlier ones that were kept. If it has no match and is not
      flagged, it is kept, which means that it is added to the buckets. Otherwise it is returned,
      and the caller decides whether to keep it.

    The comparison arguments and the bucket arguments come first. The rest are these.

    Args:
        start: The document to begin with. After document `i` was returned, pass `i + 1` to go on,
            or the negative number `~i` to keep that document and then go on.
        always_return: The flags of the documents to return even if they have no match.
        compared: Working space with an item for each document, all zeros before the first call. It
            keeps a pair that shares several bands from being scored more than once.
        others: Receives the indices of the documents that the returned one is similar to.
        scores: Receives their similarities.

    Returns:
        The document's index, and the number of items written to `others` and `scores`. When no
        documents remain, the index is the number of documents.
    """
    if start < 0:
        _add_to_buckets(keys, heads, links, ~start)
        start = ~start + 1
    for i in range(start, len(keys)):
        # Score each document that shares a band with this one. A blank text has no bands.
        count = 0
        for band in range(u64(keys.shape[1] if keys[i, 0] != NO_POSTING else 0)):
            key = keys[u64(i), band]
            entry = u64(
                heads[band, _bucket_of(key, heads)] if len(always_return) else links[u64(i), band]
            )
            while entry:
                j = entry - ONE
                if compared[j] != i + 1 and (keys[j, band] ^ key) <= OFFSET_MASK:
                    compared[j] = i + 1
                    others[count] = j
                    scores[count] = _score(
                        signatures, min_agreements, shingles, bounds, threshold, i, j
                    )
                    count += scores[count] != NOT_SIMILAR
                entry = u64(links[j, band])
        # Return the document to the caller, or else keep it if we are deduplicating.
        if count or (len(always_return) and always_return[i]):
            return i, count
        if len(always_return):
            _add_to_buckets(keys, heads, links, i)
    return len(keys), 0


@helper
def _find_root(parents: U32, i: Any) -> Any:
    """Return the first document of `i`'s cluster, and shorten the path to it along the way."""
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = u64(parents[i])
    return i


@kernel(*COMPARISON_ARGUMENTS, *BUCKET_ARGUMENTS, "uint32[][]!", "int64[]!", "uint32[]!")
def find_clusters(
    signatures: U32, min_agreements: int, shingles: U64, bounds: I64, threshold: float,
    keys: U64, heads: U32, links: U32,
    skips: U32, compared: I64, parents: U32,
) -> None:  # fmt: skip
    """Join similar documents into clusters, with the union-find algorithm.

    The comparison arguments and the bucket arguments come first, and the buckets must be empty.
    The rest are these.

    Args:
        skips: Working space with the shape of `links`. Where `links` leads to the next document in
            a bucket, this leads to the next one that was in a different cluster. A bucket full of
            near-duplicates can then be crossed in one step.
        compared: Working space with a zero for each document. It keeps a pair that shares several
            bands from being scored more than once.
        parents: At first, `parents[i]` must be `i`. Afterwards it is the index of the first
            document in the cluster of document `i`.
    """
    for i in range(len(keys)):
        # A document is redundant if no later one needs to be compared with it. That is so if it is
        # blank, or if it scores 1 with an earlier document, which has all the same matches.
        root, redundant = u64(i), keys[i, 0] == NO_POSTING

        # Join the cluster of each earlier document that shares a band and is similar.
        for band in range(u64(keys.shape[1])):
            key = keys[u64(i), band]
            entry = u64(heads[band, _bucket_of(key, heads)])
            while entry and not redundant:
                j = entry - ONE
                other_root = _find_root(parents, j)
                if other_root != root and compared[j] <= i and (keys[j, band] ^ key) <= OFFSET_MASK:
                    compared[j] = i + 1
                    score = _score(signatures, min_agreements, shingles, bounds, threshold, i, j)
                    if score != NOT_SIMILAR:
                        redundant = score == 1.0
                        parents[max(root, other_root)] = min(root, other_root)
                        root = other_root = min(root, other_root)
                entry = u64(skips[j, band] if other_root == root else links[j, band])

        # Add the document to the buckets, and point its skips past the rest of its cluster.
        if not redundant:
            _add_to_buckets(keys, heads, links, i)
            for band in range(u64(keys.shape[1])):
                entry = u64(links[u64(i), band])
                while entry and _find_root(parents, entry - ONE) == root:
                    entry = u64(skips[entry - ONE, band])
                skips[u64(i), band] = entry

    # A parent always comes before its children, so one pass points every document at its root.
    for i in range(len(keys)):
        parents[i] = parents[parents[i]]
