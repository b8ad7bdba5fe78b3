"""Reading stored documents back."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from neardex import metadata
from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.results import Document
from neardex.search.candidates import selected_numbers
from neardex.search.filters import Filter
from neardex.store import documents, groups, id_index
from neardex.store.documents import EPOCH, MICROSECOND, DocumentRows
from neardex.store.executor import PageSizer
from neardex.store.session import Session
from neardex.store.transaction import Transaction
from neardex.text import encoding

_IDS_AT_ONCE, _DOCUMENTS_AT_ONCE = 2048, 256
_T = TypeVar("_T")


def get_document(transaction: Transaction, id: Id) -> Document[Id] | None:
    return next(iter(_as_documents(transaction, id_index.find(transaction, [id]))), None)


def has_document(transaction: Transaction, id: Id) -> bool:
    return bool(id_index.find(transaction, [id]).numbers)


def list_ids(session: Session) -> Iterator[Id]:
    return _read_in_pages(session, _IDS_AT_ONCE, lambda _, rows: rows.ids)


def list_documents(session: Session, accepts: Filter | None) -> Iterator[Document[Id]]:
    def convert(transaction: Transaction, rows: DocumentRows) -> list[Document[Id]]:
        return _as_documents(transaction, rows.filter(accepts))

    return _read_in_pages(session, _DOCUMENTS_AT_ONCE, convert, accepts)


def list_members(transaction: Transaction, group: Id) -> list[Id]:
    pages = transaction.scan(groups.member_numbers(transaction, group))
    return [id for rows in pages for id in documents.verified(transaction, rows).ids]


def as_batch(transaction: Transaction, rows: DocumentRows, texts: Sequence[bytes]) -> Batch:
    """Return stored documents in the form in which they can be stored again."""
    group_of = groups.read(transaction, rows.numbers)
    return Batch(
        ids=rows.ids,
        texts=texts,
        metadata=rows.metadata,
        added_at=rows.added_at,
        groups=list(map(group_of.get, rows.numbers)),
        digests=rows.digests,
        sketches=transaction.sketches(rows),
        signed_with=transaction.settings,
    )


def _as_documents(transaction: Transaction, rows: DocumentRows) -> list[Document[Id]]:
    texts = transaction.texts(rows.numbers) if transaction.settings.store_text else None
    group_of = groups.read(transaction, rows.numbers)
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
