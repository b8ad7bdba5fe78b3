"""Operations on stored documents: reading and describing them, updating them, and removing them."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from neardex import metadata, validation
from neardex.errors import InvalidValueError
from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.results import Document
from neardex.search.candidates import selected_numbers
from neardex.search.criteria import Filter, Where, parse_filter
from neardex.settings import Settings
from neardex.store import documents, find, writer
from neardex.store.documents import EPOCH, MICROSECOND, DocumentRows
from neardex.store.executor import PageSizer
from neardex.store.segments import PostingKind
from neardex.store.session import Session
from neardex.store.transaction import Transaction
from neardex.text import encoding

_IDS_AT_ONCE, _DOCUMENTS_AT_ONCE = 2048, 256
_T = TypeVar("_T")


def get_document(transaction: Transaction, id: Id) -> Document[Id] | None:
    return next(iter(_as_documents(transaction, find.by_id(transaction, [id]))), None)


def has_document(transaction: Transaction, id: Id) -> bool:
    return bool(find.by_id(transaction, [id]).numbers)


def list_ids(session: Session) -> Iterator[Id]:
    return _read_in_pages(session, _IDS_AT_ONCE, lambda _, rows: rows.ids)


def list_documents(session: Session, accepts: Filter | None) -> Iterator[Document[Id]]:
    def convert(transaction: Transaction, rows: DocumentRows) -> list[Document[Id]]:
        return _as_documents(transaction, rows.filter(accepts))

    return _read_in_pages(session, _DOCUMENTS_AT_ONCE, convert, accepts)


def list_members(transaction: Transaction, group: Id) -> list[Id]:
    pages = transaction.scan(find.by_group(transaction, group))
    return [id for rows in pages for id in documents.verified(transaction, rows).ids]


def _as_documents(transaction: Transaction, rows: DocumentRows) -> list[Document[Id]]:
    texts = transaction.texts(rows.numbers) if transaction.settings.store_text else None
    group_of = find.groups_of(transaction, rows.numbers)
    return [
        Document(
            rows.ids[row],
            signature,
            metadata.decode(rows.metadata[row]),
            EPOCH + rows.added_at[row] * MICROSECOND,
            None if texts is None else encoding.decode(texts[row]),
            group_of.get(rows.numbers[row]),
        )
        for row, signature in enumerate(transaction.signatures(rows).tolist())
    ]


def _read_in_pages(
    session: Session,
    max_rows: int,
    convert: Callable[[Transaction, DocumentRows], Sequence[_T]],
    accepts: Filter | None = None,
) -> Iterator[_T]:
    """Yield what `convert` makes of each page of documents.

    Each page is read in its own transaction, so an abandoned iterator holds nothing open.
    If the filter `accepts` has an indexed key, only the documents that it selects are read.
    """
    sizer = PageSizer(max_rows)

    def read_page(transaction: Transaction, numbers: documents.Numbers | None) -> Any:
        if numbers is None:
            # Documents added after the first page are left out. Otherwise a loop that replaces
            # each document would never end.
            numbers = selected_numbers(transaction, accepts)
            numbers = range(transaction.state.next_number) if numbers is None else numbers
        rows, numbers = documents.page(transaction, numbers, sizer.rows)
        return rows, numbers, convert(transaction, documents.verified(transaction, rows))

    remaining = None
    while remaining is None or len(remaining):
        rows, remaining, items = session.read(read_page, remaining)
        yield from items
        text_size = sum(len(item.text or "") for item in items if isinstance(item, Document))
        sizer.update(len(rows.numbers), rows.metadata_size + text_size)


@dataclasses.dataclass(frozen=True)
class Info:
    """What `Index.info` returns.

    Attributes:
        location: The index's path or URL, without any password.
        documents: How many documents it holds.
        settings: Its stored settings.
        size_bytes: Its size on disk. On SQLite, this is the size of the whole database.
        segments: How many sorted runs its band keys and passage keys are stored in.
        pending: How many recent documents are in no segment yet. Queries find them all the same.
        database: The database's name and version, such as `SQLite 3.40.1`.
        format: The storage format and the hashing scheme, such as `0003/2`.
    """

    location: str
    documents: int
    settings: Settings
    size_bytes: int
    segments: int
    pending: int
    database: str
    format: str

    def as_dict(self) -> dict[str, Any]:
        """Return all of this as one flat dictionary, with the settings among the other keys."""
        fields = dataclasses.asdict(self)
        del fields["settings"]
        return fields | self.settings.as_dict()


def describe(transaction: Transaction) -> Info:
    state, ((product, size),) = transaction.state, transaction.fetch("SELECT {product}, {size}")
    pending = transaction.scan(range(state.first_pending, state.next_number))
    return Info(
        location=transaction.database.name,
        documents=state.documents,
        settings=transaction.settings,
        size_bytes=size,
        segments=sum(each.kind != PostingKind.IDS for each in transaction.snapshot.segments),
        pending=sum(len(rows.numbers) for rows in pending),
        database=product,
        format=f"{transaction.statements.revision}/{transaction.settings.scheme}",
    )


def documents_with_prefix(session: Session, prefix: str) -> Iterator[tuple[int, str, str]]:
    """Yield the number, id and metadata of each document whose generated id has this prefix."""
    after, stop = prefix, prefix[:-1] + chr(ord(prefix[-1]) + 1)
    while page := session.read(documents.with_generated_ids, after, stop):
        yield from page
        after = page[-1][1]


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
