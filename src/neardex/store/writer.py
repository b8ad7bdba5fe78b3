"""Inserting and deleting documents, and keeping the segments in step with them."""

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from neardex.ids import Id, to_stored
from neardex.ingest.batch import Batch
from neardex.jit import U64
from neardex.settings import Settings
from neardex.sketch import sorting
from neardex.sketch.lsh import OFFSET_BITS, OFFSET_MASK
from neardex.store import documents, postings, probe, schema, segments, state
from neardex.store.documents import DocumentRows
from neardex.store.segments import PostingKind
from neardex.store.transaction import Transaction

PENDING_POSTINGS = 2**15
"""When the pending documents have this many postings, they are written as a segment."""

MERGE_EFFORT = 1.5
"""How many postings each merge moves for each one written, so that merging keeps up."""

_MIN_POSTINGS_PER_DOCUMENT = 16  # This limits the pending documents of an index with few bands.
_POSTINGS_PER_REBUILT_SEGMENT = 2**21


def append(transaction: Transaction, batch: Batch, group_names: Sequence[Id | None] = ()) -> range:
    """Store a signed batch of documents whose ids are free. Returns the numbers they were given."""
    before, settings, count = transaction.state, transaction.settings, len(batch.ids)
    numbers = range(before.next_number, before.next_number + count)
    if not numbers:
        return numbers
    added_at = batch.added_at or [time.time_ns() // 1000] * count
    rows = DocumentRows(numbers, batch.ids, batch.digests, added_at, (), batch.metadata)
    runs = {kind: transaction.pending(kind, postings.extend) for kind in postings.kinds(settings)}
    insert_rows(transaction, rows, batch)
    insert_fields(transaction, settings, numbers, batch.metadata)
    if settings.store_text:
        transaction.write_blobs("texts", numbers, list(batch.require_texts()))
    prepared = batch.postings if batch.signed_with is settings else None
    new = prepared() if prepared else postings.of_batch(transaction.sketcher, batch)
    offset, size = numbers.start - before.first_pending, 0
    for kind, run in new.items():
        older, newest = runs[kind] = postings.with_run(runs[kind], run, offset)
        size += len(older) + len(newest)
    size, total = max(size, _MIN_POSTINGS_PER_DOCUMENT * (offset + count)), before.documents + count
    transaction.save_state(runs, next_number=numbers.stop, documents=total, pending_postings=size)
    if size >= PENDING_POSTINGS:
        write_pending_segments(transaction)
    if group_names:
        named = zip(numbers, group_names, strict=True)
        write_groups(transaction, {number: name for number, name in named if name is not None})
    return numbers


def insert_rows(transaction: Transaction, rows: DocumentRows, signed: Batch) -> None:
    """Insert documents and their fingerprints, and nothing else."""
    documents.insert(transaction, rows, signed.signatures)
    if signed.fingerprints:
        transaction.write_blobs("fingerprints", rows.numbers, signed.fingerprints)


def insert_fields(
    transaction: Transaction, settings: Settings, numbers: Sequence[int], metadata: Sequence[str]
) -> None:
    if settings.indexed_keys and (rows := postings.field_rows(settings, numbers, metadata)):
        transaction.insert("fields", *np.array(rows, np.int64).T.copy())


def write_groups(transaction: Transaction, groups: Mapping[int, Id]) -> None:
    """Put documents that are in no group yet into groups. `groups` is keyed by their numbers."""
    if groups:
        if not transaction.settings.has_groups:  # Until now, nothing has had to look for groups.
            transaction.change_settings(transaction.settings.with_groups())
        numbers, names = list(groups), to_stored(list(groups.values()))
        transaction.insert("groups", numbers, list(map(state.checksum, numbers, names)), names)


def write_pending_segments(transaction: Transaction) -> None:
    """Write the postings of the pending documents as segments, and do a share of the merging."""
    before = transaction.state
    numbers = range(before.first_pending, before.next_number)
    template = "SELECT number FROM {documents} WHERE number >= ?"
    present = np.array(documents.numbers_from(transaction, template, numbers.start), np.int64)
    kinds = postings.kinds(transaction.settings)
    searched = [kind for kind in kinds if (kind, before.layout) in transaction.cache.derived]
    for kind in kinds:
        run = postings.pending(transaction, kind)
        if len(present) < len(numbers):
            run = run[np.isin((run & OFFSET_MASK).view(np.int64), present - numbers.start)]
        segment = _write_segment(transaction, kind, numbers, len(present), run)
        if segment and kind in searched:  # The next search would only read it back.
            probe.load(transaction, segment, run)
    _merge(transaction, before.pending_postings)
    transaction.save_state(first_pending=numbers.stop, pending_postings=0, layout=state.new_token())
    growing = map(transaction.database.table_name, ("blocks", *schema.DOCUMENT_TABLES))
    transaction.connection.correct_statistics(list(growing))


def _write_segment(
    transaction: Transaction, kind: PostingKind, numbers: range, count: int, run: U64
) -> segments.Segment | None:
    if not len(run):
        return None
    segment = segments.new(transaction, kind, numbers, count, len(run))
    segments.append(transaction, segment, run)
    return segment


def _merge(transaction: Transaction, postings_changed: int) -> bool:
    """Do an amount of merging in proportion to a write. Returns whether there was any to do."""
    budget = max(int(MERGE_EFFORT * postings_changed), 2 * PENDING_POSTINGS)
    return segments.advance_merges(transaction, budget)


def write_segments_again(transaction: Transaction, kind: PostingKind, allow_damage: bool) -> None:
    """Write the segments of one kind for all documents but the pending ones, where there are none.

    With `allow_damage`, a damaged document gets only a posting for its id, so it can be removed.
    """
    numbers: list[int] = []
    runs: list[U64] = []

    def write() -> None:
        if numbers:
            run, covered = sorting.sort(np.concatenate(runs)), range(numbers[0], numbers[-1] + 1)
            _write_segment(transaction, kind, covered, len(numbers), run)
            _merge(transaction, len(run))
        numbers.clear()
        runs.clear()

    for rows in split_by_offset_range(transaction.scan(range(transaction.state.first_pending))):
        if not allow_damage:
            documents.verified(transaction, rows)
        is_far = numbers and numbers[0] >> OFFSET_BITS != rows.numbers[0] >> OFFSET_BITS
        if is_far or sum(map(len, runs)) > _POSTINGS_PER_REBUILT_SEGMENT:
            write()
        numbers += rows.numbers
        if allow_damage and kind != PostingKind.IDS:
            rows = rows.without(rows.damaged_rows())
        runs.append(postings.of_stored(transaction, kind, rows, numbers[0]))
    write()
    transaction.save_state(layout=state.new_token())


def split_by_offset_range(pages: Iterable[DocumentRows]) -> Iterator[DocumentRows]:
    """Split pages so that the numbers of each are close enough together for a posting's offset."""
    for rows in pages:
        ranges = np.array(rows.numbers, np.int64) >> OFFSET_BITS
        for each in np.unique(ranges):
            yield rows.without(np.flatnonzero(ranges != each).tolist())


def delete(transaction: Transaction, numbers: Sequence[int]) -> None:
    """Delete stored documents. Their postings stay until a merge, and lead to nothing."""
    if not numbers:
        return
    settings, before = transaction.settings, transaction.state
    optional = settings.store_text, settings.passages, settings.indexed_keys, settings.has_groups
    for table in itertools.compress(schema.DOCUMENT_TABLES, (True, *optional)):
        transaction.delete(table, numbers)
    deleted, stale_postings, merge_is_due = np.sort(numbers), 0, False
    for segment in segments.load(transaction) if deleted[0] < before.first_pending else ():
        start, stop = deleted.searchsorted((segment.first, segment.last + 1)).tolist()
        # During a merge only its output records the removal, since its inputs are about to go.
        if start < stop and not segment.target:
            segments.record_removals(transaction, segment, deleted[start:stop] - segment.first)
            stale_postings += (stop - start) * segment.postings // max(segment.documents, 1)
            merge_is_due |= 2 * segment.dead >= segment.documents
    has_merged = merge_is_due and _merge(transaction, stale_postings)
    layout = state.new_token() if has_merged else before.layout
    transaction.save_state(documents=before.documents - len(numbers), layout=layout)
