"""Describing an index."""

import dataclasses
from typing import Any

from neardex.settings import Settings
from neardex.store import schema
from neardex.store.segments import PostingKind
from neardex.store.transaction import Transaction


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
        format: The storage format and the hashing scheme, such as `0003/1`.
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
    return Info(
        location=transaction.database.name,
        documents=state.documents,
        settings=transaction.settings,
        size_bytes=size,
        segments=sum(each.kind != PostingKind.IDS for each in transaction.snapshot.segments),
        pending=sum(
            len(rows.numbers)
            for rows in transaction.scan(range(state.first_pending, state.next_number))
        ),
        database=product,
        format=f"{transaction.statements.revision}/{schema.SCHEME}",
    )
