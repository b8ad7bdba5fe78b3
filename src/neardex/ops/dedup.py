"""Storing only the documents that are similar to no document before them.

The *reference* of a deduplication is what it was given as `against`, and is only searched.
"""

import bisect
import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from neardex.errors import NeardexError
from neardex.ids import Id, with_positions, without_position
from neardex.ingest.batch import Batch
from neardex.keep import KEEP_FIRST, KeepRule, in_input_order, in_preferred_order
from neardex.ops.write import BulkWrite, Policy, Walk
from neardex.results import Match, Outcome, ReferenceMatch, Verdict
from neardex.search.candidates import ScoredDocument, as_matches
from neardex.search.criteria import Criteria
from neardex.search.query import search_batch
from neardex.settings import Settings
from neardex.store import state, writer
from neardex.store.session import Session
from neardex.store.transaction import Transaction

Reference = Session | Iterator[Batch]
"""An index, or documents."""

_new_verdict = functools.partial(tuple.__new__, Verdict)  # It runs no Python code for a document.


@dataclasses.dataclass(kw_only=True)
class Deduplicator(Policy):
    """Deduplicates the batches of one stream. Each answer is a `Verdict`.

    If its criteria put the earliest match first, a second run over the same stream keeps and drops
    the same documents, although it finds those stored that come later in the stream. A document
    that the first run stored then counts as kept only the first time that it is met.
    """

    criteria: Criteria
    run: str | None = None
    """If a run has a name, a stored document is kept again only if a run of that name stored it.
    The index keeps a note of which documents those are."""
    report_kept: bool = True
    keeps_copies = False

    def __post_init__(self) -> None:
        super().__post_init__()
        # These hold the start and the stop of each range of numbers.
        self._stored_by_this_run: list[int] = []
        self._stored_under_run_name: list[int] = []
        self._met_by_this_run: set[int] = set()

    def write_new(
        self, transaction: Transaction, batch: Batch, match: ScoredDocument | None
    ) -> list[Any]:
        if match is None:
            writer.append(transaction, batch)
        return [match and match.as_match(batch.digests[0])]

    def begin(self, walk: Walk) -> Iterable[int]:
        if self.run is not None:
            ranges = state.load_note(walk.transaction, f"run {self.run}") or ()
            self._stored_under_run_name = list(itertools.chain.from_iterable(ranges))
        return [row for row, match in enumerate(walk.batch.reference_matches) if match]

    def decide(self, walk: Walk, row: int, outcome: Outcome | None) -> Outcome | None:
        """Drop a row for a match in the reference, for being a repeat, or for any other match.

        `outcome` is what storing it would do. None, there and in the result, means a refusal.
        """
        batch, accepts = walk.batch, self.criteria.filter
        existing = walk.existing.get(batch.ids[row])
        counts_as_match = existing and (accepts is None or accepts(existing.metadata))
        # Like any other copy this one will not be stored, so its metadata conflicts with nothing.
        is_copy = existing and counts_as_match and existing.digest == batch.digests[row]
        if outcome is None and not (is_copy and walk.stays_in_partition(row)):
            return None
        outcome = outcome or Outcome.UNCHANGED
        if batch.reference_matches and batch.reference_matches[row]:
            pass  # It is dropped below, and its verdict names that match.
        elif existing and outcome is Outcome.UNCHANGED:
            is_repeat = self.criteria.earliest_first and self._was_kept(existing.number, walk)
            if is_repeat or counts_as_match:
                walk.matches[row] = existing
            return Outcome.DROPPED if is_repeat else outcome
        elif batch.is_partly_read(row) or not (match := walk.best_match(row)):
            return outcome  # The part that was not read, such as a scanned page, may be different.
        else:
            walk.matches[row] = match
        if outcome is Outcome.REPLACED:
            walk.remove_old_version(row)
        return Outcome.DROPPED

    def _was_kept(self, number: int, walk: Walk) -> bool:
        """Say whether that stored document has had its turn to be kept. From now on, it has."""
        if self.run is not None and not bisect.bisect(self._stored_under_run_name, number) % 2:
            return True
        if number >= walk.first_number or number in self._met_by_this_run:
            return True
        self._met_by_this_run.add(number)
        return bisect.bisect(self._stored_by_this_run, number) % 2 == 1

    def answers(self, walk: Walk, numbers: range) -> Iterable[Verdict[Id]]:
        self.note_stored(walk.transaction, numbers)
        batch = walk.batch
        matches: list[Match[Id] | None] = list(batch.reference_matches) or [None] * len(batch)
        for row, match in walk.matches.items():
            matches[row] = match.as_match(batch.digests[row])
        ids, outcomes = batch.ids, walk.outcomes
        rows: Iterable[Any] = zip(batch.positions or [0], ids, outcomes, matches, strict=False)
        return map(
            _new_verdict, itertools.compress(rows, outcomes if self.report_kept else matches)
        )

    def note_stored(self, transaction: Transaction, numbers: range) -> None:
        """Remember that this run has stored the documents with these numbers."""
        noted = self._stored_under_run_name
        for edges in (self._stored_by_this_run, noted) if numbers else ():
            is_adjacent = bool(edges) and edges[-1] == numbers.start
            edges[len(edges) - is_adjacent :] = [numbers.start, numbers.stop][is_adjacent:]
        if self.run is not None and numbers:
            ranges = list(zip(noted[::2], noted[1::2], strict=True))
            state.save_note(transaction, f"run {self.run}", ranges)


def labelled(batch: Batch) -> Batch:
    """Make ids that may repeat unique, for a temporary index."""
    return batch.replace(ids=with_positions(batch.positions, batch.ids))


def temporary_options(settings: Settings, criteria: Criteria) -> dict[str, Any]:
    """Return the settings of a temporary index that stores no more than these criteria need."""
    needed = {"store_text": criteria.needs_texts, "passages": criteria.needs_fingerprints}
    return settings.as_dict() | needed | {"id_type": "str", "indexed": ()}


def deduplicate_stream(
    bulk_write: BulkWrite, batches: Iterator[Batch], rule: KeepRule, reference: Reference | None
) -> Iterator[Verdict[Id]]:
    """Return an iterator that stores the documents to keep, and yields verdicts in input order."""
    session, criteria = bulk_write.session, bulk_write.policy.criteria
    assert criteria is not None

    def verdicts(batches: Iterator[Batch]) -> Iterator[Verdict[Id]]:
        # Another process may rebuild a lasting index, and the texts must then be signed again.
        may_sign_again = not session.database.is_temporary or isinstance(reference, Session)
        with contextlib.ExitStack() as stack:
            search = None
            if isinstance(reference, Session):
                search = functools.partial(_with_matches, reference, criteria, False)
            elif reference is not None:
                stored = stack.enter_context(_temporary_index(reference, bulk_write, criteria))
                search = functools.partial(_with_matches, stored, criteria, True)
            yield from bulk_write.run(batches, search, may_sign_again or criteria.needs_texts)

    if rule == KEEP_FIRST:
        return verdicts(batches)
    return in_input_order(verdicts(in_preferred_order(batches, rule)))


@contextlib.contextmanager
def _temporary_index(
    batches: Iterator[Batch], like: BulkWrite, criteria: Criteria
) -> Iterator[Session]:
    """Store all of the documents, since a text may match the second of two and not the first."""
    options = temporary_options(like.session.last_sketcher.settings, criteria)
    session = Session.temporary(options, like.session.cache.budget_bytes)
    with contextlib.closing(session):
        try:
            BulkWrite(session, Policy(ids_are_new=True), None, like.threads).run_to_end(
                map(labelled, batches)
            )
        except NeardexError as error:  # Its position would be taken for one in the input.
            raise error if error.position is None else type(error)(f"In against: {error}") from None
        yield session


def search_index(session: Session, batch: Batch, criteria: Criteria) -> list[list[Match[Id]]]:
    """Search an index for each document of a signed batch, within its own partition."""

    def search(transaction: Transaction) -> list[Any]:
        transaction.refresh()
        signed = batch.sign(transaction.sketcher, criteria.needs_fingerprints)
        return search_batch(transaction, signed, criteria)

    return list(map(as_matches, session.read(search) if len(batch) else (), batch.digests))


def _with_matches(reference: Session, criteria: Criteria, is_labelled: bool, batch: Batch) -> Batch:
    """Fill in a signed batch's `reference_matches`."""
    best = criteria._replace(limit=1, filter=None, earliest_first=False)
    matches: list[Match[Id] | None] = [None] * len(batch)
    for row, found in enumerate(search_index(reference, batch, best)):
        if found:
            id = without_position(str(found[0].id)) if is_labelled else found[0].id
            matches[row] = ReferenceMatch(id, *found[0][1:])
    return batch.replace(reference_matches=matches)
