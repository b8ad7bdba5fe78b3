"""Naming, fetching and describing stored documents, for the commands that take or list ids."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from neardex import UnknownIdError

if TYPE_CHECKING:
    from neardex import Document, Index
    from neardex.ids import Id


def parse_ids(index: "Index", texts: Iterable[str]) -> list["Id"]:
    """Turn ids that the user typed into ids of the index's type."""
    from neardex.ids import ID_TYPES

    id_type = index.settings.id_type
    return list(texts if id_type == "str" else map(ID_TYPES[id_type].parse, texts))


def get_document(index: "Index", id: "Id") -> "Document":
    """Return the stored document with this id, or raise `UnknownIdError`."""
    document = index.get(id)
    if document is None:
        raise UnknownIdError(
            f"There is no document {str(id)!r}. Run `neardex list` to see the ids."
        )
    return document


def summary_columns(index: "Index") -> list[str]:
    """Return what to show of each document. An index that has never had groups shows none."""
    return ["id", *(["group"] if index.settings.has_groups else []), "added_at", "metadata"]


def summarize_document(document: "Document", columns: Iterable[str]) -> dict[str, Any]:
    """Return these attributes of a document as a row of output."""
    row = {name: getattr(document, name) for name in columns}
    return row | {"added_at": document.added_at.isoformat(timespec="seconds")}
