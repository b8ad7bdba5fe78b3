"""Verifying an index, and repairing whatever can be worked out again from its documents."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from neardex import validation
from neardex.errors import DamagedIndexError
from neardex.jit import I64, U64
from neardex.ops.maintenance import rebuild_segments
from neardex.results import CheckReport
from neardex.sketch import lsh, sorting
from neardex.store import documents, find, postings, schema, segments, state, writer
from neardex.store.documents import DocumentRows
from neardex.store.segments import KEY_COUNT, PostingKind
from neardex.store.session import Session
from neardex.store.transaction import Transaction

_MAX_PROBLEMS = 100
_NUMBERS_AT_ONCE = 2**16
_DISAGREEMENTS = {
    PostingKind.BANDS: "The bands disagree with the signatures.",
    PostingKind.PASSAGES: "The passages disagree with the fingerprints.",
    PostingKind.IDS: "The index of ids disagrees with the documents.",
}


def check(session: Session, repair: bool) -> CheckReport:
    if repair:
        session.require_writable()
    report = _inspect(session)
    if report.ok or not repair:
        return report
    try:
        with session.transaction(write=True) as transaction:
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
        transaction.refresh()
        next_number = transaction.state.next_number
    _, settings, _ = state.load_settings(transaction)
    rebuild_segments(transaction, settings, next_number, allow_damage=True)


def _inspect(session: Session) -> CheckReport:
    inspection = _Inspection()
    with inspection.recording_damage(), session.transaction() as transaction:
        inspection.problems += transaction.connection.integrity_problems()
        transaction.refresh()
        # The snapshot would hide damage to the stored state and settings.
        state.load(transaction)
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


def _damaged_blobs(transaction: Transaction, table: str, numbers: Sequence[int]) -> list[int]:
    """Return the indexes in `numbers` of the blobs that are missing or damaged."""
    damaged = []
    for row, number in enumerate(numbers):  # One at a time, since any of them may be huge.
        try:
            transaction.read_blobs(table, range(number, number + 1))
        except DamagedIndexError:
            damaged.append(row)
    return damaged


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
            held = self.document_count
            self.problems.append(f"It counts {counted:,} documents, but holds {held:,}.")
        if transaction.settings.indexed_keys:
            stored_hash = sum(
                _hash_fields(find.stored_fields(transaction, start, start + _NUMBERS_AT_ONCE))
                for start in range(0, next_number, _NUMBERS_AT_ONCE)
            )
            if stored_hash != self._expected_fields_hash:
                self.problems.append("The indexed fields disagree with the metadata.")
        has_id_postings = transaction.statements.revision != schema.REVISIONS[0]
        for kind in postings.kinds(transaction.settings):
            with self.recording_damage():
                stored_hash = self._hash_segments(transaction, kind, intact)
                differs = (stored_hash - self._expected_hashes[kind]) % 2**64
                if differs and (has_id_postings or kind != PostingKind.IDS):
                    self.problems.append(_DISAGREEMENTS[kind])
        with self.recording_damage():
            self._check_ids(transaction, intact)

    def _check_ids(self, transaction: Transaction, intact: I64) -> None:
        # Two different ids may have the same hash, so the documents themselves are compared.
        hashes = np.concatenate(self._id_hashes)
        repeated = sorting.repeats(np.sort(hashes))
        suspects = documents.by_number(transaction, intact[np.isin(hashes, repeated)].tolist())
        self.problems += [
            f"{count:,} documents have the id {validation.short_repr(id)}."
            " Remove it and add it again, or restore a backup."
            for id, count in Counter(suspects.ids).items()
            if count > 1
        ]

    def _check_documents(self, transaction: Transaction) -> I64:
        """Return the numbers of the documents that are intact."""
        settings = transaction.settings
        blob_tables = ["texts"] * settings.store_text + ["fingerprints"] * settings.passages
        intact = [np.empty(0, np.int64)]
        for page in transaction.scan():
            self.document_count += len(page.numbers)
            damaged = page.damaged_rows()
            self._report_documents(page, damaged, "fails its checksum")
            page = page.without(damaged)
            intact.append(np.array(page.numbers, np.int64))
            for table in blob_tables:
                damaged = _damaged_blobs(transaction, table, page.numbers)
                self._report_documents(page, damaged, f"is damaged in the {table}")
            with self.recording_damage():
                find.groups_of(transaction, page.numbers)
            if settings.indexed_keys:
                expected = postings.field_rows(settings, page.numbers, page.metadata)
                self._expected_fields_hash += _hash_fields(expected)
            for rows in writer.split_by_offset_range([page]):
                self._expect_postings(transaction, rows)
            self._id_hashes.append(postings.id_keys(page.ids))
        return np.concatenate(intact)

    def _expect_postings(self, transaction: Transaction, rows: DocumentRows) -> None:
        first = rows.numbers[0]
        flushed = max(transaction.state.first_pending - first, 0)
        for kind in postings.kinds(transaction.settings):
            with self.recording_damage():
                run = postings.of_stored(transaction, kind, rows, first)
                in_segments = run[run & lsh.OFFSET_MASK < flushed]
                self._expected_hashes[kind] += _hash_postings(in_segments, first)

    def _report_documents(self, page: DocumentRows, damaged: Sequence[int], problem: str) -> None:
        self.problems += [
            f"The document {validation.short_repr(page.ids[row])} {problem}."
            " Remove it and add it again, or restore a backup."
            for row in damaged[: max(_MAX_PROBLEMS - len(self.problems), 0)]
        ]

    def _hash_segments(self, transaction: Transaction, kind: PostingKind, intact: I64) -> int:
        """Hash the stored postings of the documents whose numbers are in `intact`."""
        total = 0
        stored = [segment for segment in segments.load(transaction) if segment.kind == kind]
        for segment in stored:
            start, stop = intact.searchsorted((segment.first, segment.last + 1))
            is_present = np.zeros(2**lsh.OFFSET_BITS, np.bool_)
            is_present[intact[start:stop] - segment.first] = True
            removed = segments.removed_offsets(transaction, segment)
            if len(removed) != segment.dead or is_present[removed].any():
                self.problems.append("A segment's record of removed documents is wrong.")
            # Until a merge has finished, its output repeats those keys that its inputs still have.
            high = min([KEY_COUNT, *(each.low for each in stored if each.target == segment.number)])
            for run in segments.read(transaction, segment, high=high):
                total += _hash_postings(run[is_present[run & lsh.OFFSET_MASK]], segment.first)
        return total
