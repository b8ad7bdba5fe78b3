"""Storing each document in the group of its best match, or in a new group."""

import functools
import itertools
from collections import Counter

import numpy as np

from neardex.errors import NeardexError
from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.jit import U8
from neardex.metadata import same_partition
from neardex.ops.plan import WritePlan, WriteResult
from neardex.results import Assignment, Outcome
from neardex.search.batch import describe_rows, matcher_for
from neardex.search.criteria import Criteria
from neardex.search.query import search_batch
from neardex.search.rank import ScoredDocument, sort_best_first
from neardex.store import documents, groups
from neardex.store.transaction import Transaction

_MAX_COPIES_COMPARED = 16
_MAX_NEIGHBOURS_IN_BATCH = 64
_NAME_IN_USE = (
    "is still the name of a group, and this text matches nothing there. Give it another id, or"
    " remove that group's members. To store it with no group, use add."
)
_NAME_IN_ANOTHER_PARTITION = "is in use in another partition. Give this document another id."
_new_assignment = functools.partial(tuple.__new__, Assignment)  # It runs no Python code.


def assign_batch(
    transaction: Transaction,
    batch: Batch,
    *,
    criteria: Criteria,
    replace: bool,
    stop_at_error: bool,
) -> WriteResult:
    """Store a signed batch. Each answer is a position, an id, an outcome and an `Assignment`.

    Where the matcher cannot choose the best match, as for containment, listing a crowd's matches
    would take quadratic time. The batch is then stored in parts, and each part finds the earlier
    ones through the index.
    """
    outcomes: list[Outcome | None] = []
    errors: list[NeardexError] = []
    answers: list[object] = []
    first_number, size = transaction.state.next_number, len(batch)
    while len(outcomes) < len(batch) and not (errors and stop_at_error):
        part = batch.take(range(len(outcomes), min(len(outcomes) + size, len(batch))))
        plan = WritePlan(transaction, part, replace=replace, stop_at_error=stop_at_error)
        assignments = _Assigner(transaction, part, plan, criteria).assign_rows()
        result = plan.write()
        rows = zip(part.positions or [0], part.ids, result.outcomes, assignments, strict=False)
        answers += itertools.compress(rows, result.outcomes)
        outcomes += result.outcomes
        errors += result.errors
        size = 2 * size if len(result.outcomes) == len(part) else len(result.outcomes)
    return WriteResult(
        outcomes, errors, range(first_number, transaction.state.next_number), answers
    )


class _Assigner:
    """Fills in the outcomes and the groups of a plan, as if the documents came one by one."""

    def __init__(
        self, transaction: Transaction, batch: Batch, plan: WritePlan, criteria: Criteria
    ) -> None:
        self._transaction, self._batch, self._plan = transaction, batch, plan
        self._criteria, self._shared_ids = criteria, plan.rows_with_shared_ids()
        # The best match is enough, apart from the document itself and any that are replaced.
        limit = 1 + sum(map(self._may_be_passed_over, self._shared_ids))
        self._stored_matches = search_batch(
            transaction, batch, criteria._replace(limit=limit, sample_crowds=True)
        )
        matched = [each for matches in self._stored_matches for each in matches]
        plan.groups |= groups.read(transaction, list({each.number for each in matched}))
        ungrouped = [each.id for each in matched if each.number not in plan.groups]
        self._names_in_use = groups.names_in_use(transaction, [*batch.ids, *ungrouped])

    def _may_be_passed_over(self, row: int) -> bool:
        """Say whether the stored document with this row's id may be a match that does not count."""
        plan, id = self._plan, self._batch.ids[row]
        return id in plan.existing and (plan.replace or plan.existing[id].number not in plan.groups)

    def assign_rows(self) -> list[Assignment[Id] | None]:
        """Assign the rows in turn. The plan may end early, to have the rows so far stored first."""
        batch, plan, accepts = self._batch, self._plan, self._criteria.filter
        first_number = plan.provisional_number(0)
        # Most documents begin a group of their own. The matcher yields only those that may not.
        assignments: list[Assignment[Id] | None] = list(
            map(_new_assignment, zip(batch.ids, itertools.repeat(True), itertools.repeat(None)))
        )
        plan.groups.update(enumerate(batch.ids, first_number))
        rejected: set[int] = set()
        if accepts:
            rejected = {row for row, fields in enumerate(batch.metadata) if not accepts(fields)}
        matcher = matcher_for(self._transaction, batch, self._criteria, best_only=True)
        copies: Counter[int] = Counter()
        for row, earlier_rows, similarities in matcher.earlier_kept_neighbours(
            self._needs_decision(rejected)
        ):
            if len(earlier_rows) > _MAX_NEIGHBOURS_IN_BATCH:
                plan.end_before(row)
                break
            earlier = describe_rows(batch, first_number, earlier_rows, similarities, None)
            match = self._best([*self._stored_matches[row], *earlier], batch.ids[row])
            outcome = plan.outcome_of_storing(row)
            assignments[row] = self._assign(row, outcome, match)
            if plan.stopped:
                break
            if assignments[row] and outcome is not Outcome.UNCHANGED:
                # Comparing each copy of a text with all the others would take quadratic time.
                copies[batch.digests[row]] += bool(match)
                is_needed = not match or copies[batch.digests[row]] <= _MAX_COPIES_COMPARED
                if is_needed and row not in rejected:
                    matcher.keep(row)
        return assignments

    def _needs_decision(self, rejected: set[int]) -> U8:
        """Flag the rows that need attention even if they match no other row."""
        ids = self._batch.ids
        flags = np.fromiter(map(bool, self._stored_matches), np.uint8, len(ids))
        if self._names_in_use:
            flags |= np.fromiter(map(self._names_in_use.__contains__, ids), np.uint8, len(ids))
        if rows := [*self._shared_ids, *rejected]:
            flags[rows] = 1
        return flags

    def _best(self, matches: list[ScoredDocument], id: Id) -> ScoredDocument | None:
        """Return the best of the matches that are other documents, and that still exist."""
        replaced = self._plan.replaced_numbers
        others = [each for each in matches if each.id != id and each.number not in replaced]
        sort_best_first(others)
        return others[0] if others else None

    def _assign(
        self, row: int, outcome: Outcome | None, match: ScoredDocument | None
    ) -> Assignment[Id] | None:
        plan, id, digest = self._plan, self._batch.ids[row], self._batch.digests[row]
        if outcome is None:
            plan.refuse(row)
            return None
        existing = plan.existing.get(id)
        group = plan.groups.get(existing.number) if existing else None
        if existing and group is not None and plan.stays_in_partition(row):
            if outcome is Outcome.UNCHANGED:
                match = ScoredDocument(1.0, id, existing.number, digest, existing.metadata)
            plan.decide(row, outcome)
            return Assignment(group, False, match.as_match(digest) if match else None)

        group = plan.groups.get(match.number) if match else None
        if group is None:
            # A match that was stored without a group becomes the first member of one.
            names = [match.id, id] if match else [id]
            group = self._choose_name(row, names)
            if group is None:
                return None
            self._names_in_use.add(group)
            if match:
                self._join(match.number, group)
        plan.decide(row, outcome)
        self._join(plan.existing[id].number, group)
        return Assignment(group, match is None, match.as_match(digest) if match else None)

    def _choose_name(self, row: int, names: list[Id]) -> Id | None:
        """Return the first free name. Otherwise refuse the row, or end the plan before it."""
        transaction, plan, id = self._transaction, self._plan, self._batch.ids[row]
        for name in names:
            if name not in self._names_in_use:
                return name
            # A group ends when its last member is replaced by a document of another partition.
            if transaction.settings.partition_by is not None:
                if row:  # The earlier rows may have changed the group.
                    plan.end_before(row)
                    return None
                existing = plan.existing.get(id)
                if existing and groups.member_numbers(transaction, name) == [existing.number]:
                    return name
        is_elsewhere = is_in_another_partition(transaction, id, self._batch.metadata[row])
        plan.refuse(row, _NAME_IN_ANOTHER_PARTITION if is_elsewhere else _NAME_IN_USE)
        return None

    def _join(self, number: int, group: Id) -> None:
        self._plan.groups[number] = group
        # The plan writes only the groups of the batch's own documents.
        if number < self._plan.provisional_number(0):
            groups.write(self._transaction, {number: group})
            self._transaction.save_state()


def is_in_another_partition(transaction: Transaction, group: Id, encoded_metadata: str) -> bool:
    """Say whether a group's members are in another partition than a document with this metadata."""
    first = documents.by_number(transaction, groups.member_numbers(transaction, group)[:1])
    key = transaction.settings.partition_by
    return not all(same_partition(key, each, encoded_metadata) for each in first.metadata)
