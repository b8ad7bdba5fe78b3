"""Making an index's signatures and segments again, under the same settings or new ones."""

from collections.abc import Iterator, Mapping
from typing import Any

from neardex import metadata
from neardex.errors import InvalidTypeError, InvalidValueError, SettingsError
from neardex.ids import Id
from neardex.ingest.batch import naming_document
from neardex.settings import FINGERPRINT_SETTINGS, SIGNATURE_SETTINGS, Settings, settings_differ
from neardex.sketch.lsh import OFFSET_BITS
from neardex.sketch.sketcher import Sketcher, Sketches
from neardex.store import documents, fields, groups, id_index, schema, segments, state, writer
from neardex.store.rows import DocumentRows
from neardex.store.transaction import Transaction

_POSTINGS_PER_SEGMENT = 2**21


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
        transaction.execute(schema.delete_all("fingerprints"))
    if needs_texts:
        _sign_again(transaction, Sketcher(new))
    if not new.store_text:
        transaction.execute(schema.delete_all("texts"))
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
            rows = page.take_slice(part)
            sketches = sketcher.sketches(texts, with_fingerprints=sketcher.settings.passages)
            transaction.delete("documents", rows.numbers)
            writer.insert_rows(transaction, rows, sketches)


def rebuild_segments(
    transaction: Transaction, settings: Settings, next_number: int, allow_damage: bool = False
) -> None:
    """Replace the settings, and work out the state, segments and fields from the documents.

    With `allow_damage`, a damaged document is counted but gets no postings other than its id.
    """
    segments.drop_all(transaction)
    transaction.execute(schema.delete_all("fields"))
    transaction.use_state(state.reset(transaction, settings))
    builder, count = _SegmentBuilder(transaction), 0
    for page in documents.scan(transaction, settings.num_hashes, allow_damage=allow_damage):
        count, next_number = count + len(page.numbers), max(next_number, page.numbers[-1] + 1)
        if allow_damage:
            intact = page.without(page.damaged_rows())
        else:
            intact = documents.verified(transaction, page)
        fields.insert(transaction, settings, intact.numbers, intact.metadata)
        for rows in split_by_offset_range(intact):
            builder.add(rows)
    builder.write()
    transaction.state = transaction.state._replace(
        next_number=next_number,
        first_pending=next_number,
        documents=count,
        layout=state.new_token(),
    )
    id_index.build(transaction)
    transaction.save_state()


class _SegmentBuilder:
    """Gathers documents until there are enough for a large segment."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._numbers: list[int] = []
        self._sketches: list[Sketches] = []
        self._postings = 0

    def add(self, rows: DocumentRows) -> None:
        too_far = self._numbers and _offset_range(self._numbers[0]) != _offset_range(
            rows.numbers[0]
        )
        if too_far or self._postings > _POSTINGS_PER_SEGMENT:
            self.write()
        self._numbers += rows.numbers
        self._sketches.append(self._transaction.sketches(rows))
        self._postings += writer.estimate_postings(self._transaction, self._sketches[-1])

    def write(self) -> None:
        if self._numbers:
            sketches = Sketches.concatenate(self._sketches)
            writer.write_segments(self._transaction, self._numbers, sketches)
            writer.merge_segments(self._transaction, self._postings)
        self._numbers, self._sketches, self._postings = [], [], 0


def _offset_range(number: int) -> int:
    return number >> OFFSET_BITS


def split_by_offset_range(rows: DocumentRows) -> Iterator[DocumentRows]:
    """Split `rows` into parts whose numbers are close enough together for a posting's offset."""
    start, numbers = 0, rows.numbers
    if numbers and _offset_range(numbers[0]) != _offset_range(numbers[-1]):
        for row, number in enumerate(numbers):
            if _offset_range(number) != _offset_range(numbers[start]):
                yield rows.take_slice(slice(start, row))
                start = row
    if numbers:
        yield rows.take_slice(slice(start, None))
