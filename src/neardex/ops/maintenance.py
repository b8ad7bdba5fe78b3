"""Operations on a whole index: compacting it, rebuilding it, and merging another into it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from neardex import metadata, validation
from neardex.errors import DuplicateIdError, InvalidTypeError, InvalidValueError, SettingsError
from neardex.ids import Id
from neardex.ingest.batch import Batch, naming_document
from neardex.ops.assign import free_name
from neardex.ops.edit import as_batch
from neardex.ops.walk import difference, existing_documents
from neardex.results import Counts
from neardex.settings import (
    BAND_SETTINGS,
    SIGNATURE_SETTINGS,
    SKETCH_SETTINGS,
    Settings,
    require_settings,
    settings_differ,
)
from neardex.sketch.sketcher import Sketcher
from neardex.store import documents, find, postings, schema, segments, state, writer
from neardex.store.session import Session
from neardex.store.transaction import Transaction


def compact(session: Session) -> None:
    """Merge all segments, and give the space of removed documents back."""

    def flush(transaction: Transaction) -> int:
        writer.write_pending_segments(transaction)
        current = segments.load(transaction)
        return 4 * sum(each.postings for each in current) // segments.STEP_POSTINGS + 2 * len(
            current
        )

    def merge_step(transaction: Transaction) -> bool:
        if has_merged := segments.advance_merges(
            transaction, segments.STEP_POSTINGS, merge_all=True
        ):
            transaction.save_state(layout=state.new_token())
        return has_merged

    session.require_no_block()
    # Each step of merging has its own transaction, so that other writers get their turns. A busy
    # writer could go on making new segments for ever, so the number of steps is fixed beforehand,
    # at more than enough to finish the merges under way and then to join what remains.
    all(session.write(merge_step) for _ in range(session.write(flush)))
    with session.connect() as connection:
        connection.vacuum(list(map(session.database.table_name, schema.TABLES)))


def merge_from(target: Transaction, other: Session) -> Counts:
    """Copy all the documents of another index."""
    if other.database is target.database:
        return Counts(unchanged=target.state.documents)
    with other.transaction() as source:
        source.refresh()
        theirs = source.settings.as_dict()
        require_settings(
            target.settings,
            {name: theirs[name] for name in theirs if name not in (*BAND_SETTINGS, "indexed")},
            target.database.name,
            f"{source.database.name} has",
            "Indexes can be merged only if they differ in no more than the threshold, the bands and"
            " the indexed keys. Rebuild one with the other's settings, or, if neither stores its"
            " texts, add them again. Nothing was written.",
        )
        new_names, added = _compare(target, source) if target.state.documents else {}, 0
        for page in source.scan():
            stored = existing_documents(target, documents.verified(source, page).ids)
            rows = page.without([row for row, id in enumerate(page.ids) if id in stored])
            parts: Iterable[tuple[slice, Sequence[bytes]]] = [(slice(None), [])]
            if source.settings.store_text:
                parts = source.text_pages(rows.numbers)
            for part, texts in parts:
                some = rows.take(range(len(rows.numbers))[part])
                names = map(find.groups_of(source, some.numbers).get, some.numbers)
                renamed = [new_names.get(name, name) for name in names]
                added += len(writer.append(target, as_batch(source, some, texts), renamed))
        return Counts(added, source.state.documents - added)


def _compare(target: Transaction, source: Transaction) -> dict[Id, Id]:
    """Raise if an id clashes, before a long copy is made in vain. Return new names for groups.

    A group of the source joins the target's group that has one of its members. Otherwise it stays
    apart, and gets another name if its own is in use.
    """
    joins: dict[Id, Id] = {}
    clashes: set[Id] = set()
    for rows in source.scan():
        existing = existing_documents(target, documents.verified(source, rows).ids)
        there = find.groups_of(source, rows.numbers)
        here = find.groups_of(target, [each.number for each in existing.values()])
        clashes |= find.groups_in_use(target, list(set(there.values())))
        for number, id, digest, _, _, encoded, _ in zip(*rows, strict=True):
            if id in existing and (how := difference(existing[id], digest, encoded)):
                raise DuplicateIdError(
                    f"The id {validation.short_repr(id)} of {source.database.name} is already in"
                    f" {target.database.name} with {how}. Nothing was written."
                )
            if id in existing and number in there and existing[id].number in here:
                joins.setdefault(there[number], here[existing[id].number])

    def is_taken(name: Id) -> bool:
        return name in given or any(find.groups_in_use(each, [name]) for each in (target, source))

    given: set[Id] = set()
    for name in sorted(clashes - joins.keys()):
        joins[name] = free_name(name, is_taken)
        given.add(joins[name])
    return joins


def rebuild(transaction: Transaction, options: Mapping[str, Any]) -> None:
    """Make the signatures and the segments again, under new settings."""
    old = transaction.settings
    new = old.with_changes(options)
    if new.id_type != old.id_type:
        raise SettingsError("id_type cannot be changed. Add the documents to a new index.")
    new_fingerprints = new.passages and settings_differ(old, new, SKETCH_SETTINGS)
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
        group_of = find.groups_of(transaction, rows.numbers)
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
            transaction.delete("documents", rows.numbers)
            writer.insert_rows(transaction, rows, Batch(texts=texts).sign(sketcher))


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
        writer.insert_fields(transaction, settings, intact.numbers, intact.metadata)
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
