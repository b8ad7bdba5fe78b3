"""Reading an index back: its documents, its description, and the files that were read into it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from neardex import metadata
from neardex.ids import Id
from neardex.results import Document
from neardex.search.candidates import selected_numbers
from neardex.search.filters import Filter
from neardex.settings import Settings
from neardex.store import documents, find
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
