"""Reading stored documents back."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from neardex import metadata
from neardex.results import Document
from neardex.search.filters import Filter
from neardex.store import documents
from neardex.store.paging import PageSizer
from neardex.store.rows import EPOCH, MICROSECOND, DocumentRows
from neardex.store.session import Session
from neardex.store.transaction import Transaction
from neardex.text import encoding

_IDS_AT_ONCE, _DOCUMENTS_AT_ONCE = 2048, 256
_T = TypeVar("_T")


def get_document(transaction: Transaction, id: str) -> Document | None:
    return next(iter(_as_documents(transaction, documents.by_id(transaction, [id]))), None)


def has_document(transaction: Transaction, id: str) -> bool:
    return bool(documents.by_id(transaction, [id]).numbers)


def list_ids(session: Session) -> Iterator[str]:
    return _read_in_pages(session, _IDS_AT_ONCE, lambda _, rows: rows.ids)


def list_documents(session: Session, accepts: Filter | None) -> Iterator[Document]:
    def convert(transaction: Transaction, rows: DocumentRows) -> list[Document]:
        return _as_documents(transaction, rows.filter(accepts))

    return _read_in_pages(session, _DOCUMENTS_AT_ONCE, convert)


def _as_documents(transaction: Transaction, rows: DocumentRows) -> list[Document]:
    texts = transaction.texts(rows.numbers) if transaction.settings.store_text else None
    return [
        Document(
            rows.ids[row],
            signature,
            metadata.decode(rows.metadata[row]),
            EPOCH + rows.added_at[row] * MICROSECOND,
            None if texts is None else encoding.decode(texts[row]),
        )
        for row, signature in enumerate(transaction.signatures(rows).tolist())
    ]


def _read_in_pages(
    session: Session, max_rows: int, convert: Callable[[Transaction, DocumentRows], Sequence[_T]]
) -> Iterator[_T]:
    """Each page is read in its own transaction, so an abandoned iterator holds nothing open."""
    start, stop, sizer = 0, documents.END, PageSizer(max_rows)
    while True:
        with session.read() as transaction:
            # Documents added since the first page are left out. Otherwise a loop that replaces
            # each document would never end.
            stop = min(stop, transaction.state.next_number)
            rows = documents.page(transaction, start, stop, sizer.rows)
            items = convert(transaction, documents.verified(transaction, rows))
        if not rows.numbers:
            return
        yield from items
        text_size = sum(len(item.text or "") for item in items if isinstance(item, Document))
        sizer.update(len(rows.numbers), rows.metadata_size + text_size)
        start = rows.numbers[-1] + 1
