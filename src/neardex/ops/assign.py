"""Storing each document in the group of its best match, or in a new group."""

import dataclasses
import functools
import itertools
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.ops.write import MustStoreFirstError, Policy, Walk
from neardex.results import Assignment, Outcome
from neardex.search import query
from neardex.search.candidates import ScoredDocument
from neardex.store import find, writer
from neardex.store.transaction import Transaction

_NAME_CHARACTERS = 480  # With its suffix, a name this long is still a valid id in any script.
_new_assignment = functools.partial(tuple.__new__, Assignment)  # It runs no Python code.


def free_name(id: Id, is_taken: Callable[[Id], bool]) -> Id:
    """Return a name for a new group: `id` itself, or if that is taken, one that is made from it."""
    name, attempt = id, 1
    while is_taken(name):
        attempt += 1
        if isinstance(id, uuid.UUID):
            name = uuid.uuid5(id, str(attempt))
        elif isinstance(id, str):
            name = f"{id[:_NAME_CHARACTERS]}#{attempt}"
        else:  # A negative number is unlikely to be the id of a later document.
            name = 2 - abs(id) - attempt
    return name


@dataclasses.dataclass(kw_only=True)
class Assigner(Policy):
    """Each answer is a document's position, its id, its outcome and its `Assignment`."""

    def write_new(
        self, transaction: Transaction, batch: Batch, match: ScoredDocument | None
    ) -> list[Any]:
        if match:
            group = find.groups_of(transaction, [match.number]).get(match.number)
        else:
            group = None if find.groups_in_use(transaction, batch.ids) else batch.ids[0]
        if group is None:
            return []
        writer.append(transaction, batch, [group])
        return [Assignment(group, not match, match.as_match(batch.digests[0]) if match else None)]

    def begin(self, walk: Walk) -> Iterable[int]:
        ids = walk.batch.ids
        matched = {each.number: each.id for matches in walk.stored_matches for each in matches}
        walk.groups |= find.groups_of(walk.transaction, list(matched))
        ungrouped = [id for number, id in matched.items() if number not in walk.groups]
        self._names_in_use = find.groups_in_use(walk.transaction, [*ids, *ungrouped])
        self._assignments: dict[int, Assignment[Id]] = {}
        self._changed_groups: set[Id] = set()
        # Most documents begin a group of their own, and are never visited.
        walk.groups.update(enumerate(ids, walk.first_number))
        self._ids = set(ids)
        return itertools.compress(itertools.count(), map(self._names_in_use.__contains__, ids))

    def decide(self, walk: Walk, row: int, outcome: Outcome | None) -> Outcome | None:
        if outcome is None:
            return None
        id, existing = walk.batch.ids[row], walk.existing.get(walk.batch.ids[row])
        group = old_group = walk.groups.get(existing.number) if existing else None
        is_repeat = old_group is not None and outcome is Outcome.UNCHANGED
        match = existing if is_repeat else walk.best_match(row)
        if old_group is None or not (is_repeat or self._stays(walk, row, old_group, match)):
            group = walk.groups.get(match.number) if match else None
        is_new = group is None and match is None
        if group is None:
            # A match that was stored without a group becomes the first member of one.
            founder = match.id if match and match.id not in self._names_in_use else id
            group = self._new_group(walk, founder)
            if match:
                self._join(walk, match.number, group)
        if not is_repeat:
            self._changed_groups |= {old_group, group}
            stored = existing if outcome is Outcome.UNCHANGED else None
            self._join(walk, stored.number if stored else walk.first_number + row, group)
        answer = match.as_match(walk.batch.digests[row]) if match else None
        self._assignments[row] = Assignment(group, is_new, answer)
        return outcome

    def _stays(self, walk: Walk, row: int, group: Id, match: ScoredDocument | None) -> bool:
        """Say whether an edited document still matches a member of its group, or is alone in it."""
        old, transaction = walk.existing[walk.batch.ids[row]], walk.transaction
        is_best = match and walk.groups.get(match.number) == group
        if is_best or old.digest == walk.batch.digests[row]:
            return True
        if group in self._changed_groups or old.number >= walk.first_number:
            raise MustStoreFirstError
        if len(find.by_group(transaction, group, limit=2)) < 2:
            return True
        assert self.criteria is not None
        if match is None and self.criteria.filter is None:
            return False
        # A member counts even if it is not the best match, or the filter rejects it.
        any_match = self.criteria._replace(limit=None, filter=None, sample_crowds=False)
        (found,) = query.search_batch(transaction, walk.batch.take([row]), any_match)
        others = [each.number for each in found if each.number != old.number]
        return group in find.groups_of(transaction, others).values()

    def _new_group(self, walk: Walk, id: Id) -> Id:
        def is_taken(name: Id) -> bool:
            if name in self._names_in_use or name == id:
                return name in self._names_in_use
            return name in self._ids or bool(find.groups_in_use(walk.transaction, [name]))

        name = free_name(id, is_taken)
        self._names_in_use.add(name)
        return name

    def _join(self, walk: Walk, number: int, group: Id) -> None:
        walk.groups[number] = group
        if number < walk.first_number:  # The walk writes only the groups of its own rows.
            writer.write_groups(walk.transaction, {number: group})
            walk.transaction.save_state()

    def answers(self, walk: Walk, numbers: range) -> Iterable[object]:
        ids = walk.batch.ids
        own_groups = map(_new_assignment, zip(ids, itertools.repeat(True), itertools.repeat(None)))
        assignments = map(self._assignments.get, itertools.count(), own_groups)
        rows = zip(walk.batch.positions or [0], ids, walk.outcomes, assignments, strict=False)
        return itertools.compress(rows, walk.outcomes)
