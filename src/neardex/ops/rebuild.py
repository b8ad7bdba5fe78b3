"""Making an index's signatures and segments again, under the same settings or new ones."""

from collections.abc import Mapping
from typing import Any

from neardex import metadata
from neardex.errors import InvalidTypeError, InvalidValueError, SettingsError
from neardex.ids import Id
from neardex.ingest.batch import naming_document
from neardex.settings import FINGERPRINT_SETTINGS, SIGNATURE_SETTINGS, Settings, settings_differ
from neardex.sketch.sketcher import Sketcher
from neardex.store import documents, fields, groups, postings, state, writer
from neardex.store.transaction import Transaction


def rebuild(transaction: Transaction, options: Mapping[str, Any]) -> None:
    old = transaction.settings
    new = old.with_changes(options)
    if new.id_type != old.id_type:
        raise SettingsError("id_type cannot be changed. Add the documents to a new index.")
    new_fingerprints = new.passages and (
        not old.passages or settings_differ(old, new, FINGERPRINT_SETTINGS)
    )
    needs_texts = settings_differ(old, new, SIGNATURE_SETTINGS) or new_fingerprints
    if (needs_texts or new.store_text) and not old.store_text and transaction.state.documents:
        changed = [name for name in options if settings_differ(old, new, [name])]
        raise SettingsError(
            f"Changing {', '.join(changed)} needs the texts, and {transaction.database.name}"
            " stores none. Only threshold, bands, rows, partition_by and indexed can change here."
            " For the rest, add the documents to a new index."
        )
    if needs_texts or not new.passages:
        transaction.delete_range("fingerprints")
    if needs_texts:
        _sign_again(transaction, Sketcher(new))
    if not new.store_text:
        transaction.delete_range("texts")
    if new.partition_by not in (None, old.partition_by):
        _check_partitions(transaction, new.partition_by)
    rebuild_segments(transaction, new, transaction.state.next_number)


def _check_partitions(transaction: Transaction, key: str) -> None:
    """Raise unless every document has a value for the key, and no group has several."""
    partition_of_group: dict[Id, metadata.Partition] = {}
    for rows in transaction.scan():
        group_of = groups.read(transaction, rows.numbers)
        for number, id, stored in zip(rows.numbers, rows.ids, rows.metadata, strict=True):
            try:
                value = metadata.partition_of(key, stored)
                group = group_of.get(number)
                if group is not None and partition_of_group.setdefault(group, value) != value:
                    raise SettingsError("Its group would be split between partitions.")
            except (InvalidTypeError, InvalidValueError) as error:
                raise SettingsError(f"{naming_document(error, id)} Nothing was changed.") from None


def _sign_again(transaction: Transaction, sketcher: Sketcher) -> None:
    for page in transaction.scan():
        for part, texts in transaction.text_pages(documents.verified(transaction, page).numbers):
            rows = page.take(range(part.start, part.stop))
            sketches = sketcher.sketches(texts, with_fingerprints=sketcher.settings.passages)
            transaction.delete("documents", rows.numbers)
            writer.insert_rows(transaction, rows, sketches)


def rebuild_segments(
    transaction: Transaction, settings: Settings, next_number: int, allow_damage: bool = False
) -> None:
    """Replace the settings, and work out the state, segments and fields from the documents.

    With `allow_damage`, a damaged document is counted but gets no postings other than its id.
    """
    for table in ("segments", "blocks", "removals", "fields"):
        transaction.execute(f"DELETE FROM {{{table}}}")
    count = 0
    for page in documents.scan(transaction, settings.num_hashes, range(documents.END)):
        count, next_number = count + len(page.numbers), max(next_number, page.numbers[-1] + 1)
        intact = page.without(page.damaged_rows()) if settings.indexed_keys else page
        fields.insert(transaction, settings, intact.numbers, intact.metadata)
    state.clear(transaction)
    transaction.change_settings(
        settings,
        layout=state.new_token(),
        next_number=next_number,
        documents=count,
        first_pending=next_number,
        pending_postings=0,
    )
    for kind in postings.kinds(settings):
        writer.write_segments_again(transaction, kind, allow_damage)
