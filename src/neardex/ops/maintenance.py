"""Operations on a whole index: compacting, merging, rebuilding, checking and repairing."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from neardex import metadata, validation
from neardex.errors import (
    DamagedIndexError,
    DuplicateIdError,
    InvalidTypeError,
    InvalidValueError,
    SettingsError,
)
from neardex.ids import Id
from neardex.ingest.batch import Batch, naming_document
from neardex.jit import I64, U64
from neardex.ops.assign import free_name
from neardex.ops.stored import as_batch
from neardex.ops.write import difference, existing_documents
from neardex.results import CheckReport, Counts
from neardex.settings import (
    BAND_SETTINGS,
    SIGNATURE_SETTINGS,
    SKETCH_SETTINGS,
    Settings,
    require_settings,
    settings_differ,
)
from neardex.sketch import lsh, sorting
from neardex.sketch.sketcher import Sketcher
from neardex.store import (
    documents,
    find,
    postings,
    schema,
    segments,
    state,
    writer,
)
from neardex.store.documents import DocumentRows
from neardex.store.segments import KEY_COUNT, PostingKind
from neardex.store.session import Session
from neardex.store.transaction import Transaction


def compact(session: Session) -> None:
    """Merge all segments, and give the space of removed documents back."""

    def flush(transaction: Transaction) -> int:
        writer.write_pending_segments(transaction)
        current = segments.load(transaction)
        return 4 * sum(each.postings for each in current) // segments.STEP_POSTINGS + 2 * len(
            current
        )

    def merge_step(transaction: Transaction) -> bool:
        if has_merged := segments.advance_merges(
            transaction, segments.STEP_POSTINGS, merge_all=True
        ):
            transaction.save_state(layout=state.new_token())
        return has_merged

    session.require_no_block()
    # Each step of merging has its own transaction, so that other writers get their turns. A busy
    # writer could go on making new segments for ever, so the number of steps is fixed beforehand,
    # at more than enough to finish the merges under way and then to join what remains.
    all(session.write(merge_step) for _ in range(session.write(flush)))
    with session.connect() as connection:
        connection.vacuum(list(map(session.database.table_name, schema.TABLES)))


def merge_from(target: Transaction, other: Session) -> Counts:
    """Copy all the documents of another index."""
    if other.database is target.database:
        return Counts(unchanged=target.state.documents)
    with other.transaction() as source:
        source.refresh()
        theirs = source.settings.as_dict()
        require_settings(
            target.settings,
            {name: theirs[name] for name in theirs if name not in (*BAND_SETTINGS, "indexed")},
            target.database.name,
            f"{source.database.name} has",
            "Indexes can be merged only if they differ in no more than the threshold, the bands and"
            " the indexed keys. Rebuild one with the other's settings, or, if neither stores its"
            " texts, add them again. Nothing was written.",
        )
        new_names, added = _compare(target, source) if target.state.documents else {}, 0
        for page in source.scan():
            stored = existing_documents(target, documents.verified(source, page).ids)
            rows = page.without([row for row, id in enumerate(page.ids) if id in stored])
            parts: Iterable[tuple[slice, Sequence[bytes]]] = [(slice(None), [])]
            if source.settings.store_text:
                parts = source.text_pages(rows.numbers)
            for part, texts in parts:
                some = rows.take(range(len(rows.numbers))[part])
                names = map(find.groups_of(source, some.numbers).get, some.numbers)
                renamed = [new_names.get(name, name) for name in names]
                added += len(writer.append(target, as_batch(source, some, texts), renamed))
        return Counts(added, source.state.documents - added)


def _compare(target: Transaction, source: Transaction) -> dict[Id, Id]:
    """Raise if an id clashes, before a long copy is made in vain. Return new names for groups.

    A group of the source joins the target's group that has one of its members. Otherwise it stays
    apart, and gets another name if its own is in use.
    """
    joins: dict[Id, Id] = {}
    clashes: set[Id] = set()
    for rows in source.scan():
        existing = existing_documents(target, documents.verified(source, rows).ids)
        there = find.groups_of(source, rows.numbers)
        here = find.groups_of(target, [each.number for each in existing.values()])
        clashes |= find.groups_in_use(target, list(set(there.values())))
        for number, id, digest, _, _, encoded, _ in zip(*rows, strict=True):
            if id in existing and (how := difference(existing[id], digest, encoded)):
                raise DuplicateIdError(
                    f"The id {validation.short_repr(id)} of {source.database.name} is already in"
                    f" {target.database.name} with {how}. Nothing was written."
                )
            if id in existing and number in there and existing[id].number in here:
                joins.setdefault(there[number], here[existing[id].number])

    def is_taken(name: Id) -> bool:
        return name in given or any(find.groups_in_use(each, [name]) for each in (target, source))

    given: set[Id] = set()
    for name in sorted(clashes - joins.keys()):
        joins[name] = free_name(name, is_taken)
        given.add(joins[name])
    return joins


def rebuild(transaction: Transaction, options: Mapping[str, Any]) -> None:
    """Make the signatures and the segments again, under new settings."""
    old = transaction.settings
    new = old.with_changes(options)
    if new.id_type != old.id_type:
        raise SettingsError("id_type cannot be changed. Add the documents to a new index.")
    new_fingerprints = new.passages and settings_differ(old, new, SKETCH_SETTINGS)
    needs_texts = settings_differ(old, new, SIGNATURE_SETTINGS) or new_fingerprints
    if (needs_texts or new.store_text) and not old.store_text and transaction.state.documents:
        changed = [name for name in options if settings_differ(old, new, [name])]
        raise SettingsError(
            f"Changing {', '.join(changed)} needs the texts, and {transaction.database.name}"
            " stores none. Only threshold, bands, rows, partition_by and indexed can change here."
            " For the rest, add the documents to a new index."
        )
    if needs_texts or not new.passages:
        transaction.delete_range("fingerprints")
    if needs_texts:
        _sign_again(transaction, Sketcher(new))
    if not new.store_text:
        transaction.delete_range("texts")
    if new.partition_by not in (None, old.partition_by):
        _check_partitions(transaction, new.partition_by)
    rebuild_segments(transaction, new, transaction.state.next_number)


def _check_partitions(transaction: Transaction, key: str) -> None:
    """Raise unless every document has a value for the key, and no group has several."""
    partition_of_group: dict[Id, metadata.Partition] = {}
    for rows in transaction.scan():
        group_of = find.groups_of(transaction, rows.numbers)
        for number, id, stored in zip(rows.numbers, rows.ids, rows.metadata, strict=True):
            try:
                value = metadata.partition_of(key, stored)
                group = group_of.get(number)
                if group is not None and partition_of_group.setdefault(group, value) != value:
                    raise SettingsError("Its group would be split between partitions.")
            except (InvalidTypeError, InvalidValueError) as error:
                raise SettingsError(f"{naming_document(error, id)} Nothing was changed.") from None


def _sign_again(transaction: Transaction, sketcher: Sketcher) -> None:
    for page in transaction.scan():
        for part, texts in transaction.text_pages(documents.verified(transaction, page).numbers):
            rows = page.take(range(part.start, part.stop))
            transaction.delete("documents", rows.numbers)
            writer.insert_rows(transaction, rows, Batch(texts=texts).sign(sketcher))


def rebuild_segments(
    transaction: Transaction, settings: Settings, next_number: int, allow_damage: bool = False
) -> None:
    """Replace the settings, and work out the state, segments and fields from the documents.

    With `allow_damage`, a damaged document is counted but gets no postings other than its id.
    """
    for table in ("segments", "blocks", "removals", "fields"):
        transaction.execute(f"DELETE FROM {{{table}}}")
    count = 0
    for page in documents.scan(transaction, settings.num_hashes, range(documents.END)):
        count, next_number = count + len(page.numbers), max(next_number, page.numbers[-1] + 1)
        intact = page.without(page.damaged_rows()) if settings.indexed_keys else page
        writer.insert_fields(transaction, settings, intact.numbers, intact.metadata)
    state.clear(transaction)
    transaction.change_settings(
        settings,
        layout=state.new_token(),
        next_number=next_number,
        documents=count,
        first_pending=next_number,
        pending_postings=0,
    )
    for kind in postings.kinds(settings):
        writer.write_segments_again(transaction, kind, allow_damage)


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
