"""The first step of a query: finding the stored documents that are worth scoring."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from neardex.ingest.batch import Batch
from neardex.jit import I64, U8, U64
from neardex.metadata import Partition
from neardex.search.criteria import Criteria, Cutoff, Filter, named_partitions
from neardex.sketch import lsh, sorting, winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.store import documents, fields, probe
from neardex.store.documents import DocumentRows
from neardex.store.executor import PageSizer
from neardex.store.segments import PostingKind
from neardex.store.transaction import Transaction
from neardex.text.encoding import Ragged

NO_MORE = 2**30
"""The agreements that are asked of a candidate once its query wants no more matches."""
CONTAINMENT_CROWD = 64
"""Scoring containment is slow, so fewer documents make a crowd than for bands."""
_OFFSET_BITS = np.uint64(lsh.OFFSET_BITS)
FEW_HITS, _MANY_HITS = 16, 256
_NUMBERS_PER_ROW = 8  # Selecting this many numbers costs about as much as reading one document.


def masks_for(
    transaction: Transaction, accepts: Filter | None, partitions: Sequence[Partition] = ()
) -> U64:
    """Return the masks of each query's own partition, or else of those that the filter names."""
    key = transaction.settings.partition_by
    if key is None:
        return probe.NO_MASKS
    if partitions:
        return fields.partition_masks(key, partitions)[:, None]
    return np.unique(fields.partition_masks(key, named_partitions(key, accepts)))[None]


def fingerprint_lookup(sketcher: Sketcher, fingerprints: Ragged, cutoff: Cutoff) -> probe.Lookup:
    keys = winnowing.posting_keys(fingerprints.values)
    lookup = probe.Lookup(PostingKind.PASSAGES, keys, fingerprints.bounds, cutoff.min_estimate)
    lookup.run_weight, lookup.crowd = sketcher.winnower.fingerprints_per_gap, CONTAINMENT_CROWD
    return lookup


def look_up(
    transaction: Transaction, queries: Batch, criteria: Criteria, cutoff: Cutoff, crowded: U8
) -> tuple[U64, int]:
    """Find the documents that share a band, or for containment enough fingerprints, with a query.

    Returns the hits of the first few queries, and the number of those queries.
    """
    sketcher, signatures = transaction.sketcher, queries.signatures
    if criteria.measure == "containment":
        lookup = fingerprint_lookup(sketcher, Ragged.from_blobs(queries.fingerprints), cutoff)
    else:
        keys, needed = sketcher.band_postings(signatures), cutoff.min_agreements
        bounds = np.arange(0, keys.size + 1, keys.shape[1])
        lookup = probe.Lookup(PostingKind.BANDS, keys.ravel(), bounds, needed, signatures)
    lookup.masks = masks_for(transaction, criteria.filter, queries.partitions)
    lookup.crowded, lookup.oldest_first = crowded, int(criteria.earliest_first)
    hits, count = probe.find_hits(transaction, lookup)
    return sorting.unique(hits), count


def narrow(transaction: Transaction, queries: Batch, hits: U64, criteria: Criteria) -> U64:
    """Where there are many hits, have the database rule out those that it can."""
    if criteria.filter and len(hits) > 4 * FEW_HITS:
        return _without_rejected(transaction, hits, criteria.filter)
    if len(hits) > _MANY_HITS and len(queries) == 1:
        return _without_surplus_copies(transaction, hits, queries.signatures.tobytes(), criteria)
    return hits


def _without_rejected(transaction: Transaction, hits: U64, accepts: Filter) -> U64:
    """Leave out the hits that an indexed key rules out, if that is cheaper than reading them."""
    settings, allowed = transaction.settings, dict(accepts.allowed_values)
    allowed.pop(settings.partition_by or "", None)
    selected = fields.select(transaction, settings, allowed, _NUMBERS_PER_ROW * len(hits))
    if selected is None:
        return hits
    return hits[np.isin((hits >> _OFFSET_BITS).view(np.int64), selected)]


def _without_surplus_copies(
    transaction: Transaction, hits: U64, query: bytes, criteria: Criteria
) -> U64:
    """If most hits of one query are copies of each other, keep only as many of those as its limit.

    Copies tie, and ties go by id, so the database can choose without handing every row over.
    `query` holds the bytes of the query's signature.
    """
    limit = criteria.limit
    if limit is None or len(hits) < 4 * limit or not criteria.ties_by_id(transaction.settings):
        return hits
    numbers = (hits >> _OFFSET_BITS).tolist()
    sample = documents.by_number(transaction, numbers[:: len(numbers) // 8]).signatures
    for signature, count in Counter(sample).most_common(1):
        if 2 * count > len(sample):
            listed = transaction.database.encode_list(numbers)
            kept = documents.first_copies(transaction, listed, signature, limit)
            if signature != query or len(kept) < limit:  # Otherwise nothing can score as much.
                kept += documents.other_than_copies(transaction, listed, signature)
            return np.sort(np.array(kept, np.uint64)) << _OFFSET_BITS
    return hits


def read(
    transaction: Transaction, hits: U64, min_agreements: I64
) -> Iterator[tuple[DocumentRows, U64]]:
    """Read the documents that sorted hits point to, a few megabytes at a time, with their hits."""
    sizer = PageSizer(documents.rows_at_once(transaction.settings.num_hashes))
    while len(hits):
        page = hits
        if len(hits) > FEW_HITS:  # A page ends with all the hits on its last document.
            page = hits[: hits.searchsorted(hits[: sizer.rows][-1] | lsh.OFFSET_MASK, "right")]
        hits = hits[len(page) :]
        if len(page) > FEW_HITS:
            page = page[min_agreements[page & lsh.OFFSET_MASK] < NO_MORE]
        numbers = list(dict.fromkeys((page >> _OFFSET_BITS).tolist()))
        rows = documents.by_number(transaction, numbers)
        yield rows, page
        sizer.update(len(rows.numbers) or sizer.rows, rows.metadata_size)


def selected_numbers(transaction: Transaction, accepts: Filter | None) -> I64 | None:
    """Return numbers that include all that the filter accepts, or None if it has no indexed key."""
    return fields.select(
        transaction, transaction.settings, accepts.allowed_values if accepts else {}
    )
