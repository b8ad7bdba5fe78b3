"""Deciding what each document of a batch does to the index, and then writing the batch.

This is the one place that says what happens to a document that is to be stored under a used id:

- With the same text and the same metadata, nothing changes.
- With anything else, the new document is refused, or with `replace` it takes the old one's place,
  in its group too.
- A damaged document cannot be compared with. That is an error, except that `replace` replaces it.

An id that came earlier in the same batch counts as stored, so a batch gives the same result as its
documents would one by one.
"""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from neardex import metadata, validation
from neardex.errors import DuplicateIdError, NeardexError
from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.metadata import same_partition
from neardex.results import Counts, Outcome
from neardex.store import groups, id_index, writer
from neardex.store.transaction import Transaction

_IMPOSSIBLE_DIGEST = 2**64


class ExistingDocument(NamedTuple):
    """The document that an id belongs to."""

    digest: int
    metadata: str
    number: int
    """For a document of the batch itself, this is its `WritePlan.provisional_number`."""

    def difference(self, digest: int, fields: str) -> str | None:
        """Say, for a message, how another document differs from this one. None if it does not."""
        same_metadata = metadata.equal_json(self.metadata, fields)
        if self.digest == digest:
            return None if same_metadata else "other metadata"
        return "another text" if same_metadata else "another text and other metadata"


def existing_documents(
    transaction: Transaction, ids: Sequence[Id], allow_damage: bool = False
) -> dict[Id, ExistingDocument]:
    """Look up some ids. With `allow_damage`, a damaged document differs from every other."""
    rows = id_index.find(transaction, ids, allow_damage)
    if not rows.numbers:
        return {}
    existing = list(map(ExistingDocument, rows.digests, rows.metadata, rows.numbers))
    for row in rows.damaged_rows() if allow_damage else ():
        existing[row] = ExistingDocument(_IMPOSSIBLE_DIGEST, metadata.EMPTY, rows.numbers[row])
    return dict(zip(rows.ids, existing, strict=True))


class WriteResult(NamedTuple):
    """What writing one batch did."""

    outcomes: list[Outcome | None]
    """One for each row that was dealt with, and None for a document that was refused."""
    errors: list[NeardexError]
    """The refusals. They are reported after the commit, when no lock is held."""
    numbers: range
    """The numbers of the documents that were stored."""
    answers: Sequence[Any] = ()
    """What deduplicating or assigning has to say about each document that was not refused."""

    @property
    def counts(self) -> Counts:
        if len(self.outcomes) == self.outcomes.count(Outcome.ADDED):
            return Counts(added=len(self.outcomes))  # Counting what is absent is far slower.
        return Counts(*(self.outcomes.count(Outcome(name)) for name in Counts._fields))


class WritePlan:
    """The outcome of each row of a signed batch. A row is added unless it is decided otherwise.

    Rows must be decided in ascending order. With `stop_at_error`, a refusal ends the batch there.
    `ids_are_new` promises that no id is stored or repeated, so that none is looked up.
    """

    def __init__(
        self,
        transaction: Transaction,
        batch: Batch,
        *,
        replace: bool,
        stop_at_error: bool,
        ids_are_new: bool = False,
    ) -> None:
        self._transaction, self._batch = transaction, batch
        self.replace, self._stop_at_error = replace, stop_at_error
        self._first_number = transaction.state.next_number
        self._outcomes: list[Outcome | None] = [Outcome.ADDED] * len(batch)
        self._errors: list[NeardexError] = []
        self._ids_are_new = ids_are_new
        self.existing = (
            {} if ids_are_new else existing_documents(transaction, batch.ids, allow_damage=replace)
        )
        self.replaced_numbers: set[int] = set()
        self.groups = groups.read(transaction, [each.number for each in self.existing.values()])
        """The group of each existing document, and of each row so far, by number."""
        self.stopped = False

    def provisional_number(self, row: int) -> int:
        """Return a number that puts this row after every stored document and every earlier row."""
        return self._first_number + row

    def rows_with_shared_ids(self) -> list[int]:
        """Return the rows whose id is already stored, or appears more than once in the batch."""
        ids = self._batch.ids
        if self._ids_are_new or (not self.existing and len(set(ids)) == len(ids)):
            return []
        counts = Counter(ids)
        return [row for row, id in enumerate(ids) if id in self.existing or counts[id] > 1]

    def outcome_of_storing(self, row: int) -> Outcome | None:
        """Return what storing this row would do, or None if its id does not allow that."""
        if self._batch.ids[row] not in self.existing:
            return Outcome.ADDED
        if self._difference(row) is None:
            return Outcome.UNCHANGED
        return Outcome.REPLACED if self.replace else None

    def _difference(self, row: int) -> str | None:
        batch = self._batch
        return self.existing[batch.ids[row]].difference(batch.digests[row], batch.metadata[row])

    def stays_in_partition(self, row: int) -> bool:
        """Say whether this row is in the same partition as the document that has its id."""
        existing, fields = self.existing[self._batch.ids[row]], self._batch.metadata[row]
        return same_partition(self._transaction.settings.partition_by, existing.metadata, fields)

    def refuse(self, row: int, reason: str | None = None) -> None:
        """Record that a row's id does not allow storing it. This may set `stopped`."""
        batch = self._batch
        if reason is None:
            # Nothing may be given away about another partition, not even that the texts are equal.
            how = (
                f"with {self._difference(row)}"
                if self.stays_in_partition(row)
                else "in another partition"
            )
            reason = (
                f"is already stored {how}. To overwrite it, add it with replace=True (--replace)."
            )
        error = DuplicateIdError(f"The id {validation.short_repr(batch.ids[row])} {reason}")
        error.position = batch.positions[row] if batch.positions else None
        self._errors.append(error)
        self._outcomes[row] = None
        if self._stop_at_error:
            self.end_before(row + 1)

    def end_before(self, row: int) -> None:
        """Leave out this row and all that follow it."""
        del self._outcomes[row:]
        self.stopped = True

    def decide(self, row: int, outcome: Outcome) -> None:
        self._outcomes[row] = outcome
        if outcome in _STORED:
            batch, id = self._batch, self._batch.ids[row]
            number = self.provisional_number(row)
            if outcome is Outcome.REPLACED:
                replaced = self.existing[id].number
                self.replaced_numbers.add(replaced)
                if replaced in self.groups and self.stays_in_partition(row):
                    self.groups[number] = self.groups[replaced]
            self.existing[id] = ExistingDocument(batch.digests[row], batch.metadata[row], number)

    def write(self) -> WriteResult:
        """Delete the documents that are replaced, and store the new ones."""
        first, outcomes = self._first_number, self._outcomes
        stored_to_delete = [number for number in self.replaced_numbers if number < first]
        rows_replaced = {number - first for number in self.replaced_numbers if number >= first}
        rows: Sequence[int] = range(len(outcomes))
        if outcomes.count(Outcome.ADDED) < len(outcomes):
            rows = list(itertools.compress(rows, map(_STORED.__contains__, outcomes)))
            rows = [row for row in rows if row not in rows_replaced] if rows_replaced else rows
        writer.delete(self._transaction, stored_to_delete)
        batch = self._batch
        if len(rows) < len(batch) and not self._transaction.settings.store_text:
            batch = dataclasses.replace(batch, texts=())  # Taking some would copy packed texts.
        batch = batch.take(rows)
        if self.groups:
            batch = dataclasses.replace(
                batch, groups=[self.groups.get(first + row) for row in rows]
            )
        numbers = writer.append(self._transaction, batch)
        return WriteResult(outcomes, self._errors, numbers)


_STORED = (Outcome.ADDED, Outcome.REPLACED)
