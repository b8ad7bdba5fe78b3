"""Verifying an index, and repairing whatever can be worked out again from its documents."""

import bisect
import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from neardex import validation
from neardex.errors import DamagedIndexError
from neardex.ids import to_stored
from neardex.jit import I64, U64
from neardex.ops import rebuild
from neardex.results import CheckReport
from neardex.sketch import lsh, sorting
from neardex.store import (
    blobs,
    documents,
    fields,
    groups,
    id_index,
    id_segments,
    postings,
    segments,
    state,
)
from neardex.store.rows import DocumentRows
from neardex.store.segments import PostingKind
from neardex.store.session import Session
from neardex.store.transaction import Transaction

_MAX_PROBLEMS = 100


def check(session: Session, repair: bool) -> CheckReport:
    if repair:
        session.store.require_writable()
    report = _inspect(session)
    if report.ok or not repair:
        return report
    try:
        with session.write(load_state=False) as transaction:
            _repair(transaction)
    except DamagedIndexError as error:
        problems = [*report.problems, f"The repair failed, and changed nothing: {error.fault}"]
        return CheckReport(report.documents, problems, [])
    after = _inspect(session)
    repaired = [problem for problem in report.problems if problem not in after.problems]
    return CheckReport(after.documents, after.problems, repaired)


def _repair(transaction: Transaction) -> None:
    next_number = 0
    with contextlib.suppress(DamagedIndexError):
        transaction.load_state()
        next_number = transaction.state.next_number
    _, settings = state.load_settings(transaction)
    rebuild.rebuild_segments(transaction, settings, next_number, allow_damage=True)


def _inspect(session: Session) -> CheckReport:
    inspection = _Inspection()
    with inspection.recording_damage(), session.read(load_state=False) as transaction:
        inspection.problems += transaction.connection.integrity_problems()
        transaction.load_state()
        # The cached settings would hide damage to the stored ones.
        state.load_settings(transaction)
        inspection.run(transaction)
    return CheckReport(inspection.document_count, inspection.problems[:_MAX_PROBLEMS], [])


def _hash_postings(run: U64, first: int) -> int:
    """Hash postings in a way that depends neither on their order nor on how they are split up."""
    numbers = (run & lsh.OFFSET_MASK) + np.uint64(first)
    mixed = (run & lsh.KEY_MASK) ^ (numbers * np.uint64(0x9E3779B97F4A7C15))
    for _ in range(2):
        mixed ^= mixed >> np.uint64(31)
        mixed *= np.uint64(0xBF58476D1CE4E5B9)
    return int(mixed.sum())


def _hash_fields(rows: list[tuple[int, int]]) -> int:
    return sum(map(hash, rows))


class _Inspection:
    """Verifies each document, and compares the postings it should have with those in segments."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.document_count = 0
        self._expected_hashes = dict.fromkeys(PostingKind, 0)
        self._expected_fields_hash = 0
        self._id_hashes = [np.empty(0, np.uint64)]

    @contextlib.contextmanager
    def recording_damage(self) -> Iterator[None]:
        try:
            yield
        except DamagedIndexError as error:
            if error.fault not in self.problems:
                self.problems.append(error.fault)

    def run(self, transaction: Transaction) -> None:
        intact = self._check_documents(transaction)
        counted, next_number = transaction.state.documents, transaction.state.next_number
        if self.document_count != counted or (len(intact) and intact[-1] >= next_number):
            self.problems.append(
                f"It counts {counted:,} documents, but holds {self.document_count:,}."
            )
        if transaction.settings.indexed_keys:
            stored_hash = sum(
                _hash_fields(rows) for rows in fields.read_all(transaction, next_number)
            )
            if stored_hash != self._expected_fields_hash:
                self.problems.append("The indexed fields disagree with the metadata.")
        for kind in transaction.posting_kinds:
            with self.recording_damage():
                stored_hash = self._hash_segments(transaction, kind, intact)
                if (stored_hash - self._expected_hashes[kind]) % 2**64:
                    source = "signatures" if kind == PostingKind.BANDS else "fingerprints"
                    self.problems.append(f"The {kind.name.lower()} disagree with the {source}.")
        if id_index.is_in_use(transaction):
            with self.recording_damage():
                self._check_ids(transaction, intact)

    def _check_ids(self, transaction: Transaction, intact: I64) -> None:
        # Two different ids may have the same hash, so the documents themselves are compared.
        hashes = np.concatenate(self._id_hashes)
        repeated = sorting.repeats(np.sort(hashes))[:_MAX_PROBLEMS]
        suspects = documents.by_number(transaction, intact[np.isin(hashes, repeated)].tolist())
        self.problems += [
            f"{count:,} documents have the id {validation.short_repr(id)}."
            " Remove it and add it again, or restore a backup."
            for id, count in Counter(suspects.ids).items()
            if count > 1
        ]
        stored_hash = self._hash_segments(transaction, PostingKind.IDS, intact)
        if (stored_hash - self._expected_hashes[PostingKind.IDS]) % 2**64:
            self.problems.append("The index of ids disagrees with the documents.")

    def _check_documents(self, transaction: Transaction) -> I64:
        """Return the numbers of the documents that are intact."""
        settings = transaction.settings
        blob_tables = ["texts"] * settings.store_text + ["fingerprints"] * settings.passages
        intact = [np.empty(0, np.int64)]
        for page in documents.scan(transaction, settings.num_hashes, allow_damage=True):
            self.document_count += len(page.numbers)
            damaged = page.damaged_rows()
            self._report_documents(page, damaged, "fails its checksum")
            page = page.without(damaged)
            intact.append(np.array(page.numbers, np.int64))
            for table in blob_tables:
                damaged = blobs.damaged_rows(transaction, table, page.numbers)
                self._report_documents(page, damaged, f"is damaged in the {table}")
            with self.recording_damage():
                groups.read(transaction, page.numbers)
            if settings.indexed_keys:
                expected = fields.rows_for(settings, page.numbers, page.metadata)
                self._expected_fields_hash += _hash_fields(expected)
            for rows in rebuild.split_by_offset_range(page):
                self._expect_postings(transaction, rows)
                self._expect_ids(transaction, rows)
        return np.concatenate(intact)

    def _expect_ids(self, transaction: Transaction, rows: DocumentRows) -> None:
        numbers, ids = rows.numbers, to_stored(rows.ids)
        self._id_hashes.append(id_segments.hash_ids(ids))
        flushed = bisect.bisect_left(numbers, transaction.state.first_pending)
        if flushed:
            run = id_segments.postings_for(numbers[:flushed], ids[:flushed])
            self._expected_hashes[PostingKind.IDS] += _hash_postings(run, numbers[0])

    def _expect_postings(self, transaction: Transaction, rows: DocumentRows) -> None:
        first = rows.numbers[0]
        for kind in transaction.posting_kinds:
            with self.recording_damage():
                run = postings.from_rows(transaction, kind, rows, first)
                is_flushed = (run & lsh.OFFSET_MASK) < max(
                    transaction.state.first_pending - first, 0
                )
                self._expected_hashes[kind] += _hash_postings(run[is_flushed], first)

    def _report_documents(self, page: DocumentRows, damaged: Sequence[int], problem: str) -> None:
        self.problems += [
            f"The document {validation.short_repr(page.ids[row])} {problem}."
            " Remove it and add it again, or restore a backup."
            for row in damaged[: max(_MAX_PROBLEMS - len(self.problems), 0)]
        ]

    def _hash_segments(self, transaction: Transaction, kind: PostingKind, intact: I64) -> int:
        """Hash the stored postings of the documents whose numbers are in `intact`."""
        total = 0
        for segment in segments.load(transaction):
            if segment.kind != kind:
                continue
            start, stop = intact.searchsorted((segment.first, segment.last + 1))
            is_present = np.zeros(2**lsh.OFFSET_BITS, np.bool_)
            is_present[intact[start:stop] - segment.first] = True
            removed = segments.removed_offsets(transaction, segment)
            if len(removed) != segment.dead or is_present[removed].any():
                self.problems.append("A segment's record of removed documents is wrong.")
            for run in segments.read(transaction, segment):
                total += _hash_postings(run[is_present[run & lsh.OFFSET_MASK]], segment.first)
        return total
