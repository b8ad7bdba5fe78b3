"""Changing stored documents: updating their metadata, and removing them."""

import itertools
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from neardex import metadata, validation
from neardex.errors import InvalidValueError
from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.search.candidates import selected_numbers
from neardex.search.filters import Where, parse_filter
from neardex.store import documents, find, writer
from neardex.store.documents import EPOCH, MICROSECOND, DocumentRows
from neardex.store.session import Session
from neardex.store.transaction import Transaction

_DOCUMENTS_PER_COMMIT = 8192


def update_metadata(transaction: Transaction, id: Id, changes: str, replace: bool) -> None:
    """Merge the encoded metadata `changes` into a document's, or with `replace` overwrite it."""
    settings, old = transaction.settings, find.require_id(transaction, id)
    (before,) = old.metadata
    merged = metadata.decode(before) | metadata.decode(changes)
    after = changes if replace else metadata.encode(merged)
    if len(set(metadata.partitions_of(settings.partition_by, (before, after)))) > 1:
        # Its postings belong to the old partition, and only a new number can be given new ones.
        texts = transaction.texts(old.numbers) if settings.store_text else []
        moved = as_batch(transaction, old, texts).replace(metadata=[after])
        writer.delete(transaction, old.numbers)
        writer.append(transaction, moved)
    elif after != before:
        documents.save_metadata(transaction, old, after)
        if settings.indexed_keys:
            transaction.delete("fields", old.numbers)
            writer.insert_fields(transaction, settings, old.numbers, [after])
        transaction.save_state()


def as_batch(transaction: Transaction, rows: DocumentRows, texts: Sequence[bytes]) -> Batch:
    """Return stored documents in the form in which they can be stored again."""
    settings = transaction.settings
    return Batch(
        ids=rows.ids,
        texts=texts,
        metadata=rows.metadata,
        added_at=rows.added_at,
        digests=rows.digests,
        signatures=transaction.signatures(rows),
        fingerprints=transaction.fingerprints(rows.numbers) if settings.passages else (),
        signed_with=settings,
    )


def remove_ids(session: Session, ids: Iterable[Id]) -> int:
    session.require_writable()
    checked_ids = map(session.id_type.check, validation.iterable("ids", ids, "ids"))
    removed = done = 0
    while True:
        part: list[Id] = []
        try:
            try:
                part.extend(itertools.islice(checked_ids, _DOCUMENTS_PER_COMMIT))
            finally:  # As in a bulk add, everything before an error is committed.
                if part:
                    removed, done = removed + session.write(_remove, part), done + len(part)
        except BaseException as error:
            if done:
                error.add_note(f"The first {done:,} ids were dealt with before this.")
            raise
        if len(part) < _DOCUMENTS_PER_COMMIT:
            return removed


def _remove(transaction: Transaction, ids: list[Id]) -> int:
    numbers = find.by_id(transaction, list(set(ids)), allow_damage=True).numbers
    writer.delete(transaction, numbers)
    return len(numbers)


def prune(
    session: Session,
    older_than: timedelta | None,
    before: datetime | None,
    where: Where | None,
    dry_run: bool,
) -> int:
    accepts, time_limit = parse_filter(where, for_removal=True), _time_limit(older_than, before)
    if accepts is None and time_limit is None:
        raise InvalidValueError(
            "prune needs a condition: --older-than, --before or --where (in Python, keywords)."
        )
    if not validation.boolean("dry_run", dry_run):
        session.require_writable()

    def choose(transaction: Transaction) -> list[int]:
        chosen: list[int] = []
        selected = selected_numbers(transaction, accepts)
        for rows in transaction.scan() if selected is None else transaction.scan(selected):
            documents.verified(transaction, rows)
            if time_limit is not None:
                rows = rows.take([i for i, added in enumerate(rows.added_at) if added < time_limit])
            chosen += rows.filter(accepts).numbers
        return chosen

    def remove(transaction: Transaction, numbers: list[int]) -> int:
        # A document that has been replaced meanwhile has a new number, and so it stays. So does
        # one that has been updated, if the filter no longer accepts it.
        remaining = documents.by_number(transaction, numbers).filter(accepts).numbers
        writer.delete(transaction, remaining)
        return len(remaining)

    # All are chosen before any is removed, so a filter that raises part way removes nothing.
    chosen = session.read(choose)
    if dry_run:
        return len(chosen)
    starts = range(0, len(chosen), _DOCUMENTS_PER_COMMIT)
    return sum(session.write(remove, chosen[at : at + _DOCUMENTS_PER_COMMIT]) for at in starts)


def _time_limit(older_than: object, before: object) -> int | None:
    """Return the time, in microseconds since 1970, before which documents meet both conditions."""
    limits = []
    if older_than is not None:
        if not isinstance(older_than, timedelta):
            raise validation.wrong_type("older_than", "a datetime.timedelta", older_than)
        if older_than < timedelta(0):
            raise InvalidValueError("older_than must not be negative.")
        limits.append((datetime.now(UTC) - EPOCH) // MICROSECOND - older_than // MICROSECOND)
    if before is not None:
        if not isinstance(before, datetime):
            raise validation.wrong_type("before", "a datetime.datetime", before)
        # Python cannot find the local time zone of an extreme date, where it hardly matters.
        is_local = not before.tzinfo and 1971 < before.year < 3000
        moment = before.astimezone() if is_local else before.replace(tzinfo=before.tzinfo or UTC)
        limits.append((moment - EPOCH) // MICROSECOND)
    return min(limits, default=None)
