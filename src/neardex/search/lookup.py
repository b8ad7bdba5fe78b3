"""Reading stored documents back."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from neardex import metadata
from neardex.results import Document
from neardex.search.filters import Filter
from neardex.settings import Settings
from neardex.store import documents, schema
from neardex.store.documents import Rows
from neardex.store.snapshot import Snapshot
from neardex.store.store import Store
from neardex.text import encoding as texts

_IDS_AT_ONCE, _DOCUMENTS_AT_ONCE = 2048, 256
_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class Info:
    location: str
    documents: int
    settings: Settings
    size_bytes: int
    segments: int
    pending: int
    """Recent documents whose bands are not yet in a segment. Queries see them all the same."""
    database: str
    format: str

    def as_dict(self) -> dict[str, Any]:
        """Everything, with the settings at the top level."""
        fields = dataclasses.asdict(self)
        settings: dict[str, Any] = fields.pop("settings")
        return fields | settings


def as_documents(snapshot: Snapshot, rows: Rows) -> list[Document]:
    documents.verified(snapshot, rows)
    stored = snapshot.texts(rows.numbers) if snapshot.sketcher.settings.store_text else None
    return [
        Document(
            rows.ids[i],
            signature,
            metadata.decode(rows.metadata[i]),
            documents.EPOCH + rows.added_at[i] * documents.MICROSECOND,
            None if stored is None else texts.decode(stored[i]),
        )
        for i, signature in enumerate(snapshot.signatures(rows).tolist())
    ]


def ids(store: Store) -> Iterator[str]:
    return _paged(store, _IDS_AT_ONCE, lambda _, rows: rows.ids)


def all_documents(store: Store, passes: Filter | None) -> Iterator[Document]:
    return _paged(
        store,
        _DOCUMENTS_AT_ONCE,
        lambda snapshot, rows: as_documents(snapshot, rows.passing(passes)),
    )


def _paged(store: Store, size: int, read: Callable[[Snapshot, Rows], Sequence[_T]]) -> Iterator[_T]:
    """Each page has a snapshot of its own, so an abandoned iterator pins nothing."""
    start, stop, pace = 0, documents.END, documents.Pace(size)
    while True:
        with store.reading() as snapshot:
            # Stop at what was there at first, or a loop that replaces each document would not end.
            stop = min(stop, snapshot.state.next_number)
            rows = documents.page(snapshot, start, stop, pace.rows)
            items = read(snapshot, rows)
        if not rows.numbers:
            return
        yield from items
        texts = (getattr(item, "text", None) or "" for item in items)
        pace.saw(len(rows.numbers), rows.metadata_size + sum(map(len, texts)))
        start = rows.numbers[-1] + 1


def info(snapshot: Snapshot) -> Info:
    database, state = snapshot.database, snapshot.state
    version, size = snapshot.call(database.describe, snapshot.tables.names)
    return Info(
        location=database.name,
        documents=state.documents,
        settings=snapshot.sketcher.settings,
        size_bytes=size,
        segments=sum(len(snapshot.layout(kind).segments) for kind in snapshot.kinds),
        pending=sum(len(rows.numbers) for rows in snapshot.scan(state.flushed)),
        database=version,
        format=f"{schema.REVISIONS[-1]}/{schema.SCHEME}",
    )
