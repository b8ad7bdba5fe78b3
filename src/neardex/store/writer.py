"""Inserting and deleting documents, and keeping the segments in step with them."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from neardex.ids import to_stored
from neardex.ingest.batch import Batch
from neardex.sketch.sketcher import Sketches
from neardex.store import (
    blobs,
    documents,
    fields,
    groups,
    id_index,
    merge,
    partitions,
    postings,
    segments,
    state,
)
from neardex.store.rows import DocumentRows
from neardex.store.transaction import Transaction

PENDING_POSTINGS = 2**15
"""When the pending documents have this many postings, they are written as a segment."""

MERGE_EFFORT = 1.5
"""How many postings each merge moves for each one written, so that merging keeps up."""

_GROWING_TABLES = ("documents", "texts", "fingerprints", "blocks", "fields", "groups")
_FINGERPRINT_BYTES = 8
_MIN_POSTINGS_PER_DOCUMENT = 16  # This limits the pending documents of an index with few bands.


def append(transaction: Transaction, batch: Batch) -> range:
    """Store a signed batch of documents whose ids are free. Returns the numbers they were given."""
    before, sketches = transaction.state, batch.require_sketches()
    numbers = range(before.next_number, before.next_number + len(batch))
    if not numbers:
        return numbers
    rows = DocumentRows(
        numbers=numbers,
        ids=batch.ids,
        digests=batch.digests,
        added_at=batch.added_at or [time.time_ns() // 1000] * len(numbers),
        metadata=batch.metadata,
    )
    settings = transaction.settings
    if settings.partition_by is not None:
        masks = partitions.masks_for_documents(settings.partition_by, batch.metadata)
        sketches = sketches._replace(partition_masks=masks)
    insert_rows(transaction, rows, sketches)
    fields.insert(transaction, settings, numbers, batch.metadata)
    if settings.store_text:
        blobs.write(transaction, "texts", numbers, list(batch.require_texts()))
    transaction.state = before._replace(
        next_number=numbers.stop,
        documents=before.documents + len(numbers),
        pending_postings=before.pending_postings + estimate_postings(transaction, sketches),
    )
    if transaction.state.pending_postings >= PENDING_POSTINGS:
        write_pending_segments(transaction, newest=sketches, newest_ids=to_stored(rows.ids))
    transaction.save_state()
    if transaction.state.first_pending < numbers.stop:
        id_index.pending_ids(transaction, newest=to_stored(rows.ids))
    if batch.groups:
        named = zip(numbers, batch.groups, strict=True)
        groups.write(transaction, {number: name for number, name in named if name is not None})
    return numbers


def insert_rows(transaction: Transaction, rows: DocumentRows, sketches: Sketches) -> None:
    """Insert documents and their fingerprints, and nothing else."""
    documents.insert(transaction, rows, sketches.signatures)
    if sketches.fingerprints is not None:
        blobs.write(transaction, "fingerprints", rows.numbers, sketches.fingerprints)


def estimate_postings(transaction: Transaction, sketches: Sketches) -> int:
    bands = max(transaction.sketcher.banding.bands, _MIN_POSTINGS_PER_DOCUMENT)
    fingerprints = sum(map(len, sketches.fingerprints or ())) // _FINGERPRINT_BYTES
    return bands * len(sketches.signatures) + fingerprints


def write_pending_segments(
    transaction: Transaction, newest: Sketches | None = None, newest_ids: Sequence[str] = ()
) -> None:
    """Write the postings of the pending documents as segments.

    The `newest` documents are not read back if the caller has their sketches and ids at hand.
    """
    before = transaction.state
    first_at_hand = before.next_number - (len(newest.signatures) if newest else 0)
    numbers: list[int] = []
    ids: list[str] = []
    parts = []
    for rows in transaction.scan(before.first_pending, first_at_hand):
        numbers += rows.numbers
        ids += map(str, rows.ids)
        parts.append(transaction.sketches(rows))
    if newest:
        ids += newest_ids
        numbers += range(first_at_hand, before.next_number)
        parts.append(newest)
    if numbers:
        write_segments(transaction, numbers, Sketches.concatenate(parts))
        id_index.write_segment(transaction, numbers, ids)
    transaction.state = before._replace(
        first_pending=before.next_number, pending_postings=0, layout=state.new_token()
    )
    merge_segments(transaction, postings_changed=before.pending_postings)
    transaction.connection.correct_statistics(
        [transaction.tables[name].name for name in _GROWING_TABLES]
    )


def write_segments(transaction: Transaction, numbers: Sequence[int], sketches: Sketches) -> None:
    """Write a new segment for each kind of posting that is made from the documents' sketches."""
    for kind in transaction.posting_kinds:
        run = postings.from_sketches(transaction.sketcher, kind, numbers, sketches, numbers[0])
        if len(run):
            segments.create(transaction, kind, numbers, run)


def merge_segments(
    transaction: Transaction, postings_changed: int = 0, merge_all: bool = False
) -> bool:
    """Do an amount of merging in proportion to a write. Returns whether there was any to do."""
    budget = max(int(MERGE_EFFORT * postings_changed), 2 * PENDING_POSTINGS)
    if not merge.advance_merges(
        transaction, merge.STEP_POSTINGS if merge_all else budget, merge_all
    ):
        return False
    transaction.state = transaction.state._replace(layout=state.new_token())
    return True


def delete(transaction: Transaction, numbers: Sequence[int]) -> None:
    """Delete stored documents. Their postings stay until a merge, and lead to nothing."""
    if not numbers:
        return
    settings = transaction.settings
    tables_in_use = {
        "documents": True,
        "texts": settings.store_text,
        "fingerprints": settings.passages,
        "fields": settings.indexed_keys,
        "groups": settings.has_groups,
    }
    for table in filter(tables_in_use.get, tables_in_use):
        transaction.delete(table, numbers)
    before = transaction.state
    transaction.state = before._replace(documents=before.documents - len(numbers))

    deleted = sorted(numbers)
    stale_postings, merge_is_due = 0, False
    for segment in segments.load(transaction) if deleted[0] < before.first_pending else ():
        start, stop = bisect_left(deleted, segment.first), bisect_right(deleted, segment.last)
        # During a merge only its output records the removal, since its inputs are about to go.
        if start < stop and not segment.target:
            offsets = np.array([each - segment.first for each in deleted[start:stop]], np.uint64)
            segments.record_removals(transaction, segment, offsets)
            stale_postings += len(offsets) * segment.postings // max(segment.documents, 1)
            merge_is_due |= 2 * segment.dead >= segment.documents
    if merge_is_due:
        merge_segments(transaction, stale_postings)
    transaction.save_state()
