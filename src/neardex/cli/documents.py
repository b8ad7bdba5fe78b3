"""Fetching and describing stored documents, for `list`, `show` and `query --id`."""

from typing import TYPE_CHECKING, Any

from neardex import UnknownIdError

if TYPE_CHECKING:
    from neardex import Document, Index


def get_document(index: "Index", id: str) -> "Document":
    """Return the stored document with this id, or raise `UnknownIdError`."""
    document = index.get(id)
    if document is None:
        raise UnknownIdError(f"There is no document {id!r}. Run `neardex list` to see the ids.")
    return document


def summarize_document(document: "Document") -> dict[str, Any]:
    """Return a document's id, the time it was added and its metadata, as a row of output."""
    added_at = document.added_at.isoformat(timespec="seconds")
    return {"id": document.id, "added_at": added_at, "metadata": document.metadata}
