"""What becomes of each record of a stretch, held in small arrays and temporary files."""

import itertools
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from neardex.errors import SourceError
from neardex.ingest.batch import Batch
from neardex.ingest.disk_list import DiskList
from neardex.jobs.confirm import FILLINGS_NEEDED, Original, evidence_of_template
from neardex.jobs.stretches import Stretch
from neardex.results import Match, Outcome, ReferenceMatch, Verdict
from neardex.sources.records import Record

REFUSED, KEPT, DROPPED = range(3)
GROUPS_SHOWN = 5

FamilyKey = tuple[bool, Any]
"""Whether a matched document belongs to the reference, and the id that it is stored under."""


class Drop(NamedTuple):
    """A dropped record, and the document that is kept in its place, whose text may be None."""

    match: Match[Any]
    record: Record
    kept: Record


class Family(NamedTuple):
    """The `size` records that matched one document. `members` has those that need confirming."""

    key: FamilyKey
    original: Original
    size: int
    members: Iterator[tuple[Record, Match[Any]]]


class Decisions:
    """The decisions about one stretch. They last until the next stretch is decided.

    A record's *turn* is its number among those that have matched.
    """

    def __init__(self) -> None:
        self._start, self._states = -1, bytearray()
        self._ids: DiskList[tuple[Sequence[int], Sequence[Any], Sequence[Any]]] = DiskList()
        self._records: DiskList[Record] = DiskList()
        self._matches: DiskList[tuple[Any, ...]] = DiskList()
        self._family_numbers: dict[FamilyKey, int] = {}
        self._position_by_turn, self._family_by_turn = array("q"), array("q")
        self._evidence_by_turn = bytearray()
        self._original_slots: dict[int, int] = {}
        self._changed_drops: DiskList[Drop] = DiskList()
        self._changed_slots: dict[int, int] = {}

    def close(self) -> None:
        for each in (self._ids, self._records, self._matches, self._changed_drops):
            each.close()

    def add_batch(self, batch: Batch, stored_ids: Sequence[Any]) -> None:
        """Count a batch's records as kept, until it is said otherwise."""
        if len(batch):
            self._start = batch.positions[0] if self._start < 0 else self._start
            self._states += bytes(batch.positions[-1] + 1 - self._start - len(self._states))
            np.frombuffer(self._states, np.uint8)[np.array(batch.positions) - self._start] = KEPT
            self._ids.append((batch.positions, stored_ids, batch.ids))

    def set_state(self, position: int, state: int) -> None:
        self._states[position - self._start] = state

    def add_match(self, verdict: Verdict[Any], key: FamilyKey, is_final: bool) -> None:
        """Count a record as dropped. Unless its match `is_final`, it will be confirmed."""
        assert verdict.match
        self.set_state(verdict.position, DROPPED)
        self._position_by_turn.append(verdict.position)
        self._evidence_by_turn.append(evidence_of_template(verdict.match))
        numbers = self._family_numbers
        self._family_by_turn.append(numbers.setdefault(key, len(numbers)))
        self._matches.append((verdict.id, is_final, key[0], *verdict.match))

    def change_drop(self, drop: Drop) -> None:
        """Drop a record for another document than the one that it first matched."""
        self._changed_slots[drop.record.position] = len(self._changed_drops)
        self._changed_drops.append(drop)

    def families(
        self, stretch: Stretch, look_up: Callable[[FamilyKey], Original], *, needs_all: bool
    ) -> Iterator[Family]:
        """Read again the records that matched and those they matched, and yield their families.

        `look_up` gives a matched document that is not a record of this stretch. Unless the caller
        `needs_all`, it gets only the families that may be on a template, and the largest others.
        """
        if not self._family_numbers:
            return
        families = np.array(self._family_by_turn)
        sizes, evidence = np.bincount(families), np.bincount(families, self._evidence_by_turn)
        is_wanted = needs_all | (evidence >= FILLINGS_NEEDED)
        is_wanted[np.argsort(-sizes * ~is_wanted, kind="stable")[:GROUPS_SHOWN]] = True
        keys = list(itertools.compress(self._family_numbers, is_wanted))
        kept_positions = self._positions_of_kept(
            {id for in_reference, id in keys if not in_reference}
        )
        positions = np.array(self._position_by_turn)
        needed = np.union1d(
            positions[is_wanted[families]], np.fromiter(kept_positions.values(), np.int64)
        )
        self._records.extend(stretch.records(needed.data))
        if len(self._records) != len(needed):
            raise SourceError("The input changed while it was being read. Run this again.")
        self._slot_by_turn = needed.searchsorted(positions).data
        turns, stops = np.argsort(families, kind="stable").data, sizes.cumsum().data
        for key in keys:
            number = self._family_numbers[key]
            if not key[0] and key[1] in kept_positions:
                self._original_slots[number] = int(needed.searchsorted(kept_positions[key[1]]))
                original = Original(self._records[self._original_slots[number]])
            else:
                self._original_slots[number] = len(self._records)
                self._records.append((original := look_up(key)).record)
            members = turns[stops[number] - sizes[number] : stops[number]]
            yield Family(key, original, len(members), self._members(members))

    def _positions_of_kept(self, wanted: set[Any]) -> dict[Any, int]:
        found = {}
        for positions, ids, _ in self._ids:
            rows = zip(positions, ids, strict=True)
            for position, id in itertools.compress(rows, map(wanted.__contains__, ids)):
                if self._states[position - self._start] == KEPT:
                    found[id] = position
        return found

    def _members(self, turns: Sequence[int]) -> Iterator[tuple[Record, Match[Any]]]:
        for turn in turns:
            id, is_final, _, *match = self._matches[turn]
            if not is_final:
                yield self._records[self._slot_by_turn[turn]]._replace(id=id), Match(*match)

    def kept_flags(self, start: int, count: int) -> list[bool]:
        """Say for each of some records whether it is kept. One that was refused is not."""
        start -= self._start
        states = bytes(max(0, -start)) + self._states[max(0, start) : max(0, start + count)]
        return list(map(KEPT.__eq__, states[:count].ljust(count, b"\0")))

    def _dropped_turns(self) -> Iterator[tuple[int, int]]:
        for turn in np.argsort(self._position_by_turn).data:
            if self._states[(position := self._position_by_turn[turn]) - self._start] == DROPPED:
                yield position, turn

    def _verdict(self, position: int, turn: int) -> Verdict[Any]:
        id, _, in_reference, *fields = self._matches[turn]
        match = (ReferenceMatch if in_reference else Match)(*fields)
        if position in self._changed_slots:
            match = self._changed_drops[self._changed_slots[position]].match
        return Verdict(position, id, Outcome.DROPPED, match)

    def dropped_verdicts(self) -> Iterator[Verdict[Any]]:
        """Yield the verdicts of the dropped records, in the order of the input."""
        return itertools.starmap(self._verdict, self._dropped_turns())

    def drops(self) -> Iterator[Drop]:
        """Yield the dropped records themselves, in order, if `families` has read them all."""
        for position, turn in self._dropped_turns():
            if position in self._changed_slots:
                yield self._changed_drops[self._changed_slots[position]]
                continue
            _, id, _, match = self._verdict(position, turn)
            assert match
            kept = self._records[self._original_slots[self._family_by_turn[turn]]]
            yield Drop(match, self._records[self._slot_by_turn[turn]]._replace(id=id), kept)

    def verdicts(self) -> Iterator[Verdict[Any]]:
        """Yield a verdict for each record of a job without an index, in the order of the input."""
        dropped, states, start = self.dropped_verdicts(), self._states, self._start
        for positions, _, ids in self._ids:
            for position, id in zip(positions, ids, strict=True):
                is_kept = states[position - start] == KEPT
                yield Verdict(position, id, Outcome.ADDED, None) if is_kept else next(dropped)
