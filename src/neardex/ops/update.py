"""Changing a stored document's metadata."""

import dataclasses

from neardex import metadata
from neardex.ids import Id
from neardex.metadata import partition_of
from neardex.ops.read import as_batch
from neardex.store import documents, fields, id_index, writer
from neardex.store.transaction import Transaction


def update_metadata(transaction: Transaction, id: Id, changes: str, replace: bool) -> None:
    """Merge the encoded metadata `changes` into a document's, or with `replace` overwrite it."""
    settings, old = transaction.settings, id_index.require(transaction, id)
    (before,) = old.metadata
    after = (
        changes if replace else metadata.encode(metadata.decode(before) | metadata.decode(changes))
    )
    key = settings.partition_by
    if key is not None and partition_of(key, before) != partition_of(key, after):
        # Its postings belong to the old partition, and only a new number can be given new ones.
        texts = transaction.texts(old.numbers) if settings.store_text else []
        moved = dataclasses.replace(as_batch(transaction, old, texts), metadata=[after], groups=())
        writer.delete(transaction, old.numbers)
        writer.append(transaction, moved)
    elif after != before:
        documents.save_metadata(transaction, old, after)
        if settings.indexed_keys:
            transaction.delete("fields", old.numbers)
            fields.insert(transaction, settings, old.numbers, [after])
        transaction.save_state()
