"""Copying all the documents of one index into another."""

from collections.abc import Iterable, Sequence

from neardex import validation
from neardex.errors import DuplicateIdError
from neardex.ops.assign import is_in_another_partition
from neardex.ops.plan import existing_documents
from neardex.ops.read import as_batch
from neardex.results import Counts
from neardex.settings import BAND_SETTINGS, require_settings
from neardex.store import documents, groups, writer
from neardex.store.documents import DocumentRows
from neardex.store.session import Session
from neardex.store.transaction import Transaction


def merge_from(target: Transaction, other: Session) -> Counts:
    if other.database is target.database:
        return _merge_into(target, target)
    with other.transaction() as source:
        source.refresh()
        return _merge_into(target, source)


def _merge_into(target: Transaction, source: Transaction) -> Counts:
    require_settings(
        target.settings,
        {
            name: each
            for name, each in source.settings.as_dict().items()
            if name not in (*BAND_SETTINGS, "indexed")
        },
        target.database.name,
        f"{source.database.name} has",
        "Indexes can be merged only if they differ in no more than the threshold, the bands and"
        " the indexed keys. Nothing was written.",
    )
    # A first pass finds any clash of ids or groups before a long copy has been made in vain.
    for rows in source.scan() if target.state.documents else ():
        _check_groups(target, source, _missing_from(target, source, rows))
    added = 0
    for page in source.scan():
        rows = _missing_from(target, source, page)
        parts: Iterable[tuple[slice, Sequence[bytes]]] = [(slice(None), [])]
        if source.settings.store_text:
            parts = source.text_pages(rows.numbers)
        for part, texts in parts:
            added += len(
                writer.append(
                    target, as_batch(source, rows.take(range(len(rows.numbers))[part]), texts)
                )
            )
    return Counts(added, source.state.documents - added)


def _check_groups(target: Transaction, source: Transaction, rows: DocumentRows) -> None:
    """Raise if one of the source's `rows` would join a group of another partition."""
    if target.settings.partition_by is None:
        return
    group_of = groups.read(source, rows.numbers)
    metadata_of_group = {
        group_of[number]: fields
        for number, fields in zip(rows.numbers, rows.metadata, strict=True)
        if number in group_of
    }
    for group in groups.names_in_use(target, list(metadata_of_group)):
        if is_in_another_partition(target, group, metadata_of_group[group]):
            raise DuplicateIdError(
                f"The group {validation.short_repr(group)} of {source.database.name} is already in"
                f" {target.database.name}, in another partition. Nothing was written."
            )


def _missing_from(target: Transaction, source: Transaction, rows: DocumentRows) -> DocumentRows:
    """Return those of the source's `rows` that the target lacks, or raise if an id clashes."""
    existing = existing_documents(target, documents.verified(source, rows).ids)
    if not existing:
        return rows
    for id, digest, fields in zip(rows.ids, rows.digests, rows.metadata, strict=True):
        if id in existing and (difference := existing[id].difference(digest, fields)):
            raise DuplicateIdError(
                f"The id {validation.short_repr(id)} of {source.database.name} is already in"
                f" {target.database.name} with {difference}. Nothing was written."
            )
    return rows.take([row for row, id in enumerate(rows.ids) if id not in existing])
