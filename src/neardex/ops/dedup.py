"""Storing only the documents that are similar to no document before them."""

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Sequence

import msgspec
import numpy as np

from neardex.ids import Id, with_positions, without_position
from neardex.ingest.batch import Batch
from neardex.metadata import is_partly_read
from neardex.ops.plan import WritePlan, WriteResult
from neardex.results import Outcome, Verdict
from neardex.search.batch import describe_rows, matcher_for
from neardex.search.criteria import Criteria
from neardex.search.query import search_batch
from neardex.search.rank import ScoredDocument, sort_best_first, sort_earliest_first
from neardex.store import blobs
from neardex.store.transaction import Transaction

_new_verdict = functools.partial(tuple.__new__, Verdict)  # It runs no Python code for a document.


class Deduplicator:
    """Deduplicates the batches of one stream, with the same result as going one by one.

    Args:
        criteria: What counts as a duplicate.
        repeatable: Make a second run over the same stream keep and drop the same documents. That
            run finds documents stored that come later in the stream, so a duplicate is reported
            with its earliest match, not its best. And a document that the first run stored counts
            as kept only the first time that it is met.
        run: The name of a repeatable run. If it has one, a stored document is kept again only if
            a run of that name stored it. The index keeps a note of which documents those are.
        replace: Let a document that is no duplicate take the place of the one that has its id.
        stop_at_error: End a batch at the first document that is refused for its id.
        ids_may_repeat: Take the ids as mere labels, and store each with its position in front.
        report_kept: Give verdicts on the documents that are kept, as well as on the others.
        against_only: Drop only what matches the reference, and store nothing.
    """

    def __init__(
        self,
        criteria: Criteria,
        *,
        repeatable: bool,
        run: str | None = None,
        replace: bool = False,
        stop_at_error: bool = True,
        ids_may_repeat: bool = False,
        report_kept: bool = True,
        against_only: bool = False,
    ) -> None:
        self.criteria, self._repeatable = criteria, repeatable
        self._replace, self._stop_at_error = replace, stop_at_error
        self._ids_may_repeat, self._report_kept = ids_may_repeat, report_kept
        self._against_only = against_only
        self._stored_by_this_run: list[range] = []
        self._met_by_this_run: set[int] = set()
        self._note_key = None if run is None else f"run {run}"
        self._stored_under_run_name: list[range] = []

    def write_batch(self, transaction: Transaction, batch: Batch) -> WriteResult:
        """Store the documents of a signed batch that are new, and give a verdict on each."""
        labels = batch.ids
        if self._against_only:
            outcomes: list[Outcome | None] = [
                Outcome.DROPPED if match else Outcome.ADDED for match in batch.reference_matches
            ]
            return WriteResult(outcomes, [], range(0), self._verdicts(batch, labels, outcomes, {}))
        if self._ids_may_repeat:
            batch = dataclasses.replace(batch, ids=with_positions(batch.positions, labels))
        plan = WritePlan(
            transaction,
            batch,
            replace=self._replace,
            stop_at_error=self._stop_at_error,
            ids_are_new=self._ids_may_repeat,
        )
        if self._note_key:
            noted = blobs.load_note(transaction, self._note_key) or []
            self._stored_under_run_name = [range(start, stop) for start, stop in noted]
        matches = self._decide(transaction, batch, plan)
        result = plan.write()
        _extend(self._stored_by_this_run, result.numbers)
        if self._note_key and result.numbers:
            _extend(self._stored_under_run_name, result.numbers)
            noted = [(each.start, each.stop) for each in self._stored_under_run_name]
            blobs.save_note(transaction, self._note_key, noted)
        return result._replace(answers=self._verdicts(batch, labels, result.outcomes, matches))

    def _decide(
        self, transaction: Transaction, batch: Batch, plan: WritePlan
    ) -> dict[int, ScoredDocument]:
        """Fill in the plan, and return the match of each row that is not to be stored."""
        shared_ids = plan.rows_with_shared_ids()
        # One match is enough, apart from those that may be replaced before their turn comes.
        criteria = self.criteria._replace(
            limit=1 + len(shared_ids) if self._replace else 1,
            earliest_first=self._repeatable,
            sample_crowds=not self._repeatable,
        )
        stored_matches = search_batch(transaction, batch, criteria)
        # Most documents match nothing and have an id of their own. The matcher keeps those without
        # returning to Python, and yields only the ones that need a decision.
        needs_decision = np.fromiter(map(bool, stored_matches), np.uint8, len(batch))
        needs_decision[shared_ids] = 1
        in_reference = batch.reference_matches
        needs_decision[[row for row, match in enumerate(in_reference) if match]] = 1
        matcher = matcher_for(transaction, batch, criteria)

        chosen: dict[int, ScoredDocument] = {}
        first_number = plan.provisional_number(0)
        for row, earlier_rows, similarities in matcher.earlier_kept_neighbours(needs_decision):
            if in_reference and in_reference[row]:
                plan.decide(row, Outcome.DROPPED)
                continue
            outcome = plan.outcome_of_storing(row)
            if outcome is None and self._is_own_copy(batch, row, plan):
                outcome = Outcome.UNCHANGED
            if outcome is None:
                plan.refuse(row)
                if plan.stopped:
                    break
                continue
            if outcome == "unchanged":
                outcome, match = self._decide_unchanged(batch.ids[row], plan)
            else:
                matches = (
                    describe_rows(batch, first_number, earlier_rows, similarities, criteria.filter)
                    if earlier_rows
                    else []
                )
                match = self._choose(stored_matches[row], matches, batch.ids[row], plan)
                if match and is_partly_read(batch.metadata[row]):
                    match = None  # The rest of it, such as a scanned page, may be different.
                if match:
                    outcome = Outcome.DROPPED
                else:
                    matcher.keep(row)
            if match:
                chosen[row] = match
            plan.decide(row, outcome)
        return chosen

    def _is_own_copy(self, batch: Batch, row: int, plan: WritePlan) -> bool:
        """Say whether this very text is stored under this id, in a document that counts as a match.

        Like any other duplicate it will not be stored, so its metadata conflicts with nothing.
        """
        existing = plan.existing[batch.ids[row]]
        if existing.digest != batch.digests[row] or not plan.stays_in_partition(row):
            return False
        return self.criteria.filter is None or self.criteria.filter(existing.metadata)

    def _decide_unchanged(self, id: Id, plan: WritePlan) -> tuple[Outcome, ScoredDocument | None]:
        """Decide about a document whose text is stored under its id, so that it matches itself."""
        digest, fields, number = plan.existing[id]
        itself = ScoredDocument(1.0, id, number, digest, fields)
        if self._repeatable and self._was_already_kept(number, plan):
            return Outcome.DROPPED, itself
        accepts = self.criteria.filter
        return Outcome.UNCHANGED, itself if accepts is None or accepts(fields) else None

    def _choose(
        self,
        stored: Sequence[ScoredDocument],
        earlier: list[ScoredDocument],
        id: Id,
        plan: WritePlan,
    ) -> ScoredDocument | None:
        """Choose the match that a document is dropped for. The `stored` ones are already ranked."""
        if self._replace:  # Neither its own old version counts, nor that of another document.
            replaced = plan.replaced_numbers

            def counts(match: ScoredDocument) -> bool:
                return match.id != id and match.number not in replaced

            stored = list(itertools.islice(filter(counts, stored), 1))
            earlier = list(filter(counts, earlier))
        matches = [*stored[:1], *earlier]
        if len(matches) > 1:
            (sort_earliest_first if self._repeatable else sort_best_first)(matches)
        return matches[0] if matches else None

    def _was_already_kept(self, number: int, plan: WritePlan) -> bool:
        """Say whether that stored document has had its turn to be kept. From now on, it has."""
        if self._note_key and not _includes(self._stored_under_run_name, number):
            return True
        if number >= plan.provisional_number(0) or number in self._met_by_this_run:
            return True
        self._met_by_this_run.add(number)
        return _includes(self._stored_by_this_run, number)

    def _verdicts(
        self,
        batch: Batch,
        labels: Sequence[Id],
        outcomes: Sequence[Outcome | None],
        chosen: dict[int, ScoredDocument],
    ) -> list[Verdict]:
        """Give a verdict for each row that was not refused."""
        matches: list[object] = list(batch.reference_matches) or [None] * len(outcomes)
        for row, match in chosen.items():
            if self._ids_may_repeat:  # Rows can share a match, so it must not be changed.
                match = msgspec.structs.replace(match, id=without_position(match.id))
            matches[row] = match.as_match(batch.digests[row])
        reported = outcomes if self._report_kept else matches
        rows = zip(batch.positions or [0], labels, outcomes, matches, strict=False)
        return list(map(_new_verdict, itertools.compress(rows, reported)))


def _extend(ranges: list[range], numbers: range) -> None:
    """Append higher numbers to a sorted list of ranges."""
    if ranges and ranges[-1].stop == numbers.start:
        numbers = range(ranges.pop().start, numbers.stop)
    ranges.append(numbers)


def _includes(ranges: list[range], number: int) -> bool:
    after = bisect.bisect_right(ranges, number, key=lambda numbers: numbers.start)
    return after > 0 and number in ranges[after - 1]
