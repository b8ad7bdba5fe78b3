"""The kernels that compare documents.

`score_hits` and `score_exactly` score the candidates of queries. The other kernels work on a group
of documents compared in memory, where a document is known by its index in the group. They share
three sets of arguments.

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
- `present[document]` is 1 once the document is in the buckets.

An entry is a document's index plus one, so that 0 can mark the end of a list. Different keys can
fall in one bucket, so the kernels test that two keys are equal, with `(a ^ b) <= OFFSET_MASK`.

Following a link costs ten times as much as comparing with one more document in a scan. So a
document that shares a band with a good part of the others leaves the lists, and scans them all. It
still matches only those that share a band, so both ways give the same answers. The *scan arguments*
are the working space for that:

- `planes` is filled in when it is first needed, as described below.
- `has_planes[0]` is 1 once that has happened.
- `differences` has an item for each document.

In a scan, four bits of each value stand in for it. Equal values have equal bits, so the count of
differing positions can only be too low, and no match is lost.

The bits are stored in *planes*. For each run of 64 positions there are four rows, one for each bit,
and a row has a 64-bit word for each document. A vector instruction then works on several documents.
"""

from typing import Any

import numpy as np

from neardex.jit import F64, I64, U8, U32, U64, helper, kernel, u64
from neardex.sketch.minhash import count_agreements
from neardex.sketch.short import shorten_value

# These repeat the constants in `lsh`, because numba's cache would not notice a change made there.
OFFSET_BITS, OFFSET_MASK, NO_POSTING = u64(24), u64(2**24 - 1), u64(2**64 - 1)
ONE = u64(1)
_PLANES, _WORD_BITS = 4, 64
# After so many links, a document samples the others. It scans them if enough share a band with it.
_LONG_WALK, _SAMPLE, _CROWDED_SAMPLE = 48, 32, 2

BUCKET_ARGUMENTS = ("uint64[][]", "uint32[][]!", "uint32[][]!", "uint8[]!")


@helper
def _jaccard(a: U64, a_bounds: I64, a_text: Any, b: U64, b_bounds: I64, b_text: Any) -> Any:
    """Return the Jaccard similarity of two texts, given the sorted shingles of a list of each."""
    i, a_end = u64(a_bounds[u64(a_text)]), u64(a_bounds[u64(a_text) + ONE])
    j, b_end = u64(b_bounds[u64(b_text)]), u64(b_bounds[u64(b_text) + ONE])
    total, shared = a_end - i + b_end - j, u64(0)
    while i < a_end and j < b_end:
        x, y = a[i], b[j]
        shared += u64(x == y)
        i += u64(x <= y)
        j += u64(y <= x)
    return shared / max(total - shared, u64(1))


@helper
def _bucket_of(posting: Any, heads: U32) -> Any:
    """Choose a posting's bucket, by scaling its top 32 bits to the number of buckets."""
    return ((posting >> u64(32)) * u64(heads.shape[1])) >> u64(32)


@helper
def _add_to_buckets(keys: U64, heads: U32, links: U32, present: U8, document: int) -> None:
    """Put a document at the front of its bucket in each band, unless its text is blank."""
    present[document] = keys[document, 0] != NO_POSTING
    for band in range(u64(keys.shape[1] if present[document] else 0)):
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
            agreements = count_agreements(stored, row, queries, query)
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
        scores[pair] = _jaccard(a, a_bounds, pairs[pair, 0], b, b_bounds, pairs[pair, 1])


@helper
def _find_root(parents: U32, i: Any) -> Any:
    """Return the first document of `i`'s cluster, and shorten the path to it along the way."""
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = u64(parents[i])
    return i


@helper
def _share_a_band(keys: U64, i: int, j: Any) -> bool:
    for band in range(u64(keys.shape[1])):
        if (keys[u64(i), band] ^ keys[j, band]) <= OFFSET_MASK:
            return True
    return False


@helper
def _is_crowded(keys: U64, present: U8, i: int, start: int, stop: int) -> bool:
    """Guess whether scanning a range of documents is quicker than walking the buckets of `i`."""
    sharing = 0
    for sample in range(_SAMPLE):
        j = u64(start + (stop - start) * sample // _SAMPLE)
        sharing += present[j] != 0 and _share_a_band(keys, i, j)
    return sharing >= _CROWDED_SAMPLE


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
def next_close(differences: U32, allowed: int, j: Any, stop: Any) -> Any:
    """Return the first document from `j` on that has no more differences than that, or `stop`."""
    while j < stop and differences[j] > allowed:
        j += u64(1)
    return j


@helper
def _begin_scan(
    signatures: U32, planes: U64, has_planes: U8, differences: U32, i: int, start: int, stop: int
) -> None:
    """For each document in a range, count the positions at which its bits differ from `i`'s."""
    if not has_planes[0]:
        fill_planes(signatures, planes)
        has_planes[0] = 1
    for j in range(u64(start), u64(stop)):
        differences[j] = 0
    for word in range(len(planes) // _PLANES):
        row = word * _PLANES
        a, b, c, d = planes[row], planes[row + 1], planes[row + 2], planes[row + 3]
        own_a, own_b, own_c, own_d = a[i], b[i], c[i], d[i]
        for j in range(u64(start), u64(stop)):
            differing = (a[j] ^ own_a) | (b[j] ^ own_b) | (c[j] ^ own_c) | (d[j] ^ own_d)
            differences[j] += np.uint32(_count_bits(differing))


@kernel(*BUCKET_ARGUMENTS, allocates=False)
def fill_buckets(keys: U64, heads: U32, links: U32, present: U8) -> None:
    """Add every document to the buckets, last first, so that its links lead to later documents."""
    for document in range(len(keys) - 1, -1, -1):
        _add_to_buckets(keys, heads, links, present, document)


@kernel(
    "uint32[][]", "int64", "uint64[]", "int64[]", "float64",
    *BUCKET_ARGUMENTS,
    "uint64[][]!", "uint8[]!", "uint32[]!",
    "int64", "uint8[]", "int64[]", "int64[]!", "int64[][]!", "int64[]!", "float64[]!",
    "uint32[]!", "uint32[][]!", allocates=False,
)  # fmt: skip
def find_next_similar(
    signatures: U32, min_agreements: int, shingles: U64, bounds: I64, threshold: float,
    keys: U64, heads: U32, links: U32, present: U8,
    planes: U64, has_planes: U8, differences: U32,
    start: int, always_return: U8, ranks: I64, compared: I64, found: I64, others: I64, scores: F64,
    parents: U32, skips: U32,
) -> tuple[int, int]:  # fmt: skip
    """Find the next documents that are similar to others. Call it repeatedly to visit them all.

    It has three modes:

    - To list pairs, call `fill_buckets` first and pass an empty `always_return`. Each document is
      then compared with the later ones.
    - To deduplicate, begin with empty buckets and pass a flag in `always_return` for each document.
      Each is then compared with the earlier ones that were kept. If it has no match and is not
      flagged, it is kept, which means that it is added to the buckets. Otherwise it is returned.
      The caller can keep only the last one that a call returns.
    - To find clusters, begin with empty buckets and pass `parents`. Each document is compared with
      the earlier ones of other clusters, and a match joins the two. Nothing is returned.

    The comparison, bucket and scan arguments come first. The rest are these.

    Args:
        start: The document to begin with. After document `i` was returned, pass `i + 1` to go on,
            or the negative number `~i` to keep that document and then go on.
        always_return: The flags of the documents to return even if they have no match.
        ranks: If not empty, a rank for each document. Only the most similar match is then
            returned. The lowest rank wins a tie.
        compared: Working space with an item for each document, all zeros before the first call. It
            keeps a pair that shares several bands from being scored more than once.
        found: Receives a row for each document that is returned: its index, and the start and the
            stop of its range of `others`. The call ends when this is full.
        others: Receives the indices of the documents that the returned ones are similar to. It must
            have an item for each document, and one more for each row of `found`.
        scores: Receives their similarities.
        parents: If not empty, the forest of the union-find algorithm. At first, `parents[i]` must
            be `i`. Afterwards it is the first document in the cluster of document `i`.
        skips: For clusters, working space with the shape of `links`. Where `links` leads to the
            next document in a bucket, this leads to the next one that was in a different cluster.
            A bucket full of near-duplicates can then be crossed in one step.

    Returns:
        The document to go on with, and the number of rows written to `found`.
    """
    if start < 0:
        _add_to_buckets(keys, heads, links, present, ~start)
        start = ~start + 1
    clustering, found_count, used = len(parents) > 0, 0, 0
    looks_back = clustering or len(always_return) > 0
    for i in range(start, len(keys)):
        first, stop = (0, i) if looks_back else (i + 1, len(keys))
        # A document is redundant if no later one needs to be compared with it. That is so if it is
        # blank, or if it joins a cluster with a score of 1, since its match has the same matches.
        count, needed, root, redundant = 0, min_agreements, u64(i), keys[i, 0] == NO_POSTING
        band, entry, key, steps, scanning = u64(0), u64(0), u64(0), 0, False
        while not redundant:
            # Take the next candidate, from the scan or else from the buckets.
            if scanning:
                j = next_close(differences, signatures.shape[1] - needed, entry, u64(stop))
                if j == u64(stop):
                    break
                entry = j + ONE
                is_known = compared[j] == i + 1 or (clustering and _find_root(parents, j) == root)
                if is_known or not present[j] or not _share_a_band(keys, i, j):
                    continue
            elif entry == 0:
                if band == u64(keys.shape[1]):
                    break
                key = keys[u64(i), band]
                head = heads[band, _bucket_of(key, heads)] if looks_back else links[u64(i), band]
                entry, band = u64(head), band + ONE
                continue
            else:
                j = entry - ONE
                is_known = clustering and _find_root(parents, j) == root
                entry = u64(skips[j, band - ONE] if is_known else links[j, band - ONE])
                if is_known or compared[j] == i + 1 or (keys[j, band - ONE] ^ key) > OFFSET_MASK:
                    continue
                compared[j], steps = i + 1, steps + 1
                if steps == _LONG_WALK and _is_crowded(keys, present, i, first, stop):
                    _begin_scan(signatures, planes, has_planes, differences, i, first, stop)
                    scanning, entry = True, u64(first)
            agreements = count_agreements(signatures, i, signatures, j)
            if agreements < needed:
                continue
            score = agreements / signatures.shape[1]
            if len(bounds):
                score = _jaccard(shingles, bounds, i, shingles, bounds, j)
                if score < threshold:
                    continue
            if clustering:
                other_root, redundant = _find_root(parents, j), score == 1.0
                parents[max(root, other_root)] = min(root, other_root)
                root = min(root, other_root)
            elif len(ranks) == 0:
                others[used + count], scores[used + count] = j, score
                count += 1
            elif count == 0 or (score, -ranks[j]) > (scores[used], -ranks[others[used]]):
                others[used], scores[used], count = j, score, 1
                if len(bounds) == 0:  # Nothing less similar than this is of any use now.
                    needed = agreements
        # Return the document to the caller, or else keep it for comparing with the later ones.
        if count or (len(always_return) and always_return[i]):
            row = found[found_count]
            row[0], row[1], row[2] = i, used, used + count
            found_count, used = found_count + 1, used + count
            if max(found_count, used) >= len(found):
                return i + 1, found_count
        elif looks_back and not redundant:
            _add_to_buckets(keys, heads, links, present, i)
            for band in range(u64(keys.shape[1] if clustering else 0)):
                entry = u64(links[u64(i), band])
                while entry and _find_root(parents, entry - ONE) == root:
                    entry = u64(skips[entry - ONE, band])
                skips[u64(i), band] = entry
    # A parent always comes before its children, so one pass points every document at its root.
    for i in range(len(parents)):
        parents[i] = parents[parents[i]]
    return len(keys), found_count
