"""The path that every new document takes: collect, sign, and write in a transaction.

What is done inside the transaction is up to a `Policy`, which a `Walk` applies to each batch.
`BulkWrite` drives a stream. `write_one` takes a single document to a walk too, unless its id is new
and there is nothing to decide but whether it has a match.

This is the one place that says what happens to a document that comes under a used id:

- With the same text and the same metadata, nothing changes.
- With anything else, the new document is refused. With `replace` the old one is removed instead,
  whether or not the new one is then stored. Only `update` moves a document to another partition.
- A damaged document cannot be compared with. That is an error, except that `replace` replaces it.

A batch gives the same result as its documents would one by one. Where the walk cannot tell what
that would be, it stores the rows that it has decided, and begins again with the others.
"""

import contextlib
import dataclasses
import functools
import itertools
import operator
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from neardex import metadata, validation
from neardex.errors import DuplicateIdError, NeardexError, committed_sentence
from neardex.ids import Id
from neardex.ingest import pipeline
from neardex.ingest.batch import Batch, naming_document
from neardex.ingest.pipeline import collect_documents
from neardex.ingest.stream import Content, Documents, InputHistory, OnError, report_error
from neardex.results import Counts, Outcome
from neardex.search import query
from neardex.search.candidates import ScoredDocument, sort_best_first, sort_earliest_first
from neardex.search.containment import ContainmentMatcher
from neardex.search.criteria import Criteria
from neardex.search.self_join import Matcher, Neighbours
from neardex.settings import Settings
from neardex.sketch.sketcher import Signer
from neardex.store import find, postings, writer
from neardex.store.session import Session
from neardex.store.transaction import Transaction
from neardex.text import encoding
from neardex.text.encoding import Signature

_DAMAGED = 2**64  # No text has this digest.
_STORED = (Outcome.ADDED, Outcome.REPLACED)


class MustStoreFirstError(Exception):
    """A row cannot be decided until the rows before it have been stored."""


def existing_documents(
    transaction: Transaction, ids: Sequence[Id], allow_damage: bool = False
) -> dict[Id, ScoredDocument]:
    """Look up some ids. With `allow_damage`, a damaged document differs from every other."""
    rows = find.by_id(transaction, ids, allow_damage)
    columns = rows.ids, rows.numbers, rows.digests, rows.metadata
    existing = list(map(ScoredDocument, itertools.repeat(1.0), *columns))
    for row in rows.damaged_rows() if allow_damage else ():
        existing[row].digest, existing[row].metadata = _DAMAGED, metadata.EMPTY
    return dict(zip(rows.ids, existing, strict=True))


def difference(existing: ScoredDocument, digest: int, fields: str) -> str | None:
    """Say, for a message, how a document differs from the existing one. None if it does not."""
    same_metadata = metadata.equal_json(existing.metadata, fields)
    if existing.digest == digest:
        return None if same_metadata else "other metadata"
    return "another text" if same_metadata else "another text and other metadata"


class WriteResult(NamedTuple):
    """What writing one batch did."""

    outcomes: list[Outcome | None]
    """One for each row that was dealt with, and None for a document that was refused."""
    errors: list[NeardexError]
    """The refusals. They are reported after the commit, when no lock is held."""
    answers: list[Iterable[Any]]
    """For each walk, what the policy has to say about the documents that were not refused. An
    answer is made only when it is asked for, so that few are in memory at once."""

    @property
    def counts(self) -> Counts:
        if len(self.outcomes) == self.outcomes.count(Outcome.ADDED):
            return Counts(added=len(self.outcomes))  # Counting what is absent is far slower.
        return Counts(*(self.outcomes.count(Outcome(name)) for name in Counts._fields))


@dataclasses.dataclass(kw_only=True)
class Policy:
    """What a call does with its documents. This one stores them all, and others override that."""

    replace: bool = False
    stop_at_error: bool = True
    criteria: Criteria | None = None
    """What counts as a match, if the policy looks for any."""
    ids_are_new: bool = False
    """A promise that no id is stored or repeated, so that none has to be looked up."""
    keeps_copies = True

    def __post_init__(self) -> None:
        self.replace = validation.boolean("replace", self.replace)

    def write(self, transaction: Transaction, batch: Batch) -> WriteResult:
        """Decide about a batch, and write it."""
        # It was signed before the lock was taken. This signs it again only if another process has
        # changed the settings since.
        batch, result = batch.sign(transaction.sketcher), WriteResult([], [], [])
        rows = part = range(len(batch))
        while part and not (result.errors and self.stop_at_error):
            walk = Walk(transaction, batch.take(part), self)
            walk.decide_rows()
            numbers = walk.write()
            result.outcomes.extend(walk.outcomes)
            result.errors.extend(walk.errors)
            result.answers.append(self.answers(walk, numbers))
            part = rows[len(result.outcomes) :][: 2 * len(walk.outcomes)]
        return result

    def write_new(
        self, transaction: Transaction, batch: Batch, match: ScoredDocument | None
    ) -> list[Any]:
        """Deal with a single document whose id is free. List its answer, unless it needs a walk."""
        writer.append(transaction, batch)
        return [Outcome.ADDED]

    def begin(self, walk: "Walk") -> Iterable[int]:
        """Prepare for a walk. Return any rows to decide even if they match nothing."""
        return ()

    def decide(self, walk: "Walk", row: int, outcome: Outcome | None) -> Outcome | None:
        """Return what becomes of a row, given what storing it would do. None refuses it."""
        return outcome

    def answers(self, walk: "Walk", numbers: range) -> Iterable[Any]:
        """Describe the rows of a walk that has stored its documents under these numbers."""
        return ()


class Walk:
    """The decisions about one signed batch. A row is added unless it is decided otherwise.

    A row is known by a provisional number, which comes after those of all stored documents.
    """

    def __init__(self, transaction: Transaction, batch: Batch, policy: Policy) -> None:
        self.transaction, self.batch, self._policy = transaction, batch, policy
        self.first_number = transaction.state.next_number
        self.outcomes: list[Outcome | None] = [Outcome.ADDED] * len(batch)
        self.errors: list[NeardexError] = []
        self.matches: dict[int, ScoredDocument] = {}
        """The match that the policy has chosen for a row."""
        self.removed: set[int] = set()
        ids = () if policy.ids_are_new else batch.ids
        self.existing = existing_documents(transaction, ids, policy.replace) if ids else {}
        self.groups = find.groups_of(transaction, [each.number for each in self.existing.values()])
        """The group of each document that has been met, by its number."""
        self._shared_ids: list[int] = []
        if self.existing or len(set(ids)) < len(ids):
            counts = Counter([*ids, *self.existing])
            self._shared_ids = [row for row, id in enumerate(ids) if counts[id] > 1]
        self.stored_matches: Sequence[Sequence[ScoredDocument]] = ()
        self._earlier: Neighbours = (0, [], [])

    def decide_rows(self) -> None:
        """Visit the rows that need a decision. Most have an id of their own, and match nothing."""
        policy, batch, criteria = self._policy, self.batch, self._policy.criteria
        visits: Iterable[Neighbours] = ((row, [], []) for row in self._shared_ids)
        rejected: set[int] = set()
        if criteria:
            # One match is enough, apart from the document that has the row's own id.
            self._search = criteria._replace(limit=1 + bool(self._shared_ids))
            self.stored_matches = query.search_batch(self.transaction, batch, self._search)
            flags = np.fromiter(map(bool, self.stored_matches), np.uint8, len(batch))
            if accepts := criteria.filter:
                rejected = {row for row, each in enumerate(batch.metadata) if not accepts(each)}
            flags[[*self._shared_ids, *rejected, *policy.begin(self)]] = 1
            matcher = self._matcher(criteria)
            del self.outcomes[matcher.size :]
            # Otherwise each row that has a match is sure to be dropped.
            may_keep = policy.keeps_copies or self._shared_ids or batch.partly_read
            visits = matcher.earlier_kept_neighbours(flags, bool(may_keep))
        for neighbours in visits:
            row, self._earlier = neighbours[0], neighbours  # `best_match` looks among them.
            try:
                outcome = policy.decide(self, row, self._outcome_of_storing(row))
            except MustStoreFirstError:
                del self.outcomes[row:]
                return
            self.outcomes[row] = outcome
            if outcome is None:
                self._refuse(row)
                if policy.stop_at_error:
                    del self.outcomes[row + 1 :]
                    return
            elif outcome in _STORED:
                self._store(row)
                if criteria and row not in rejected:
                    matcher.keep(row)

    def _matcher(self, criteria: Criteria) -> Matcher | ContainmentMatcher:
        sketcher, batch = self.transaction.sketcher, self.batch
        cutoff = criteria.cutoff(sketcher.settings)
        partitions = metadata.partitions_of(sketcher.settings.partition_by, batch.metadata)
        if criteria.measure == "containment":
            return ContainmentMatcher(sketcher, batch, cutoff, partitions)
        shingles = sketcher.shingle_sets(batch.require_texts()) if cutoff.exact else None
        banding = cutoff.banding_for_queries(sketcher.settings)
        # Where copies are kept too, listing all of a row's matches would take quadratic time.
        best_of = batch.ids if self._policy.keeps_copies else ()
        return Matcher(sketcher, batch.signatures, shingles, cutoff, banding, partitions, best_of)

    def _outcome_of_storing(self, row: int) -> Outcome | None:
        existing = self.existing.get(self.batch.ids[row])
        if existing is None:
            return Outcome.ADDED
        if difference(existing, self.batch.digests[row], self.batch.metadata[row]) is None:
            return Outcome.UNCHANGED
        return Outcome.REPLACED if self._policy.replace and self.stays_in_partition(row) else None

    def stays_in_partition(self, row: int) -> bool:
        """Say whether this row is in the same partition as the document that has its id."""
        existing, key = self.existing[self.batch.ids[row]], self.transaction.settings.partition_by
        both = existing.metadata, self.batch.metadata[row]
        return existing.digest == _DAMAGED or len(set(metadata.partitions_of(key, both))) < 2

    def describe(self, row: int, similarity: float = 1.0) -> ScoredDocument:
        id, digest, fields = self.batch.ids[row], self.batch.digests[row], self.batch.metadata[row]
        return ScoredDocument(similarity, id, self.first_number + row, digest, fields)

    def best_match(self, row: int) -> ScoredDocument | None:
        """Return the first match of the row being decided, among the documents with other ids."""
        id, (_, rows, similarities), found = self.batch.ids[row], self._earlier, []
        earlier = list(map(self.describe, rows, similarities))
        # Each list is cut short if it is at its limit, so there may be others behind those gone.
        limits = self._search.limit, 1 if self._policy.keeps_copies else None
        for matches, limit in zip((self.stored_matches[row], earlier), limits, strict=True):
            others = [each for each in matches if each.id != id and each.number not in self.removed]
            if not others and len(matches) == limit:
                raise MustStoreFirstError
            found += others
        if len(found) > 1:
            (sort_earliest_first if self._search.earliest_first else sort_best_first)(found)
        return found[0] if found else None

    def _refuse(self, row: int) -> None:
        batch, id = self.batch, self.batch.ids[row]
        # Nothing may be given away about another partition, not even that the texts are equal.
        reason = "in another partition. To move that document here, use update"
        if self.stays_in_partition(row):
            how = difference(self.existing[id], batch.digests[row], batch.metadata[row])
            reason = f"with {how}. To overwrite it, add it with replace=True (--replace)"
        error = DuplicateIdError(f"The id {validation.short_repr(id)} is already stored {reason}.")
        error.position = batch.positions[row] if batch.positions else None
        self.errors.append(error)

    def remove_old_version(self, row: int) -> None:
        self.removed.add(self.existing.pop(self.batch.ids[row]).number)

    def _store(self, row: int) -> None:
        if old := self.existing.get(self.batch.ids[row]):
            self.remove_old_version(row)
            if old.number in self.groups:  # Unless the policy has put it in another.
                self.groups.setdefault(self.first_number + row, self.groups[old.number])
        self.existing[self.batch.ids[row]] = self.describe(row)

    def write(self) -> range:
        """Delete the documents that are replaced, and store the new ones. Returns their numbers."""
        first, batch, rows = self.first_number, self.batch, range(len(self.outcomes))
        writer.delete(self.transaction, [number for number in self.removed if number < first])
        stored: Sequence[int] = rows
        if self.outcomes.count(Outcome.ADDED) < len(rows):
            stored = [row for row in rows if self.outcomes[row] in _STORED]
            stored = [row for row in stored if first + row not in self.removed]
        if len(stored) < len(batch) and not self.transaction.settings.store_text:
            batch = batch.replace(texts=())  # Taking some would copy packed texts.
        names = [self.groups.get(first + row) for row in stored] if self.groups else ()
        return writer.append(self.transaction, batch.take(stored), names)


def signature_length(
    settings: Settings, criteria: Criteria | None, to_store: bool = False
) -> int | None:
    """Return the length of a `Signature` that can stand for a text, or None if none can."""
    if to_store and (settings.store_text or settings.passages):
        return None
    return None if criteria and criteria.needs_texts else settings.num_hashes


def required_length(
    session: Session, text: Content, criteria: Criteria | None, to_store: bool = False
) -> int | None:
    """Return the length that `text` must have if it is a `Signature`."""
    if not isinstance(text, Signature):
        return None
    if len(text) == signature_length(session.last_sketcher.settings, criteria, to_store):
        return len(text)
    # Before it is refused, see whether another process has rebuilt the index.
    return signature_length(session.read_settings(), criteria, to_store)


def write_one(session: Session, policy: Policy, id: Id, text: Content, given: object) -> Any:
    """Check, sign and write a document and its metadata. Return the policy's answer, or raise."""
    id = session.id_type.check(id)
    length = None if type(text) is str else required_length(session, text, policy.criteria, True)
    try:
        encoded, fields = encoding.encode(text, length), metadata.encode(given)
    except NeardexError as error:
        raise naming_document(error, id) from None
    sketcher = session.last_sketcher
    signer, settings = sketcher.sign_one(encoded), sketcher.settings
    batch = Batch(ids=[id], texts=[encoded], metadata=[fields], signed_with=settings)
    batch.digests, batch.signatures = [encoding.digest(encoded)], signer.signatures
    batch.fingerprints = sketcher.fingerprints([encoded]) if settings.passages else ()
    answer = session.write(_write_signed, policy, batch, signer)
    sketcher.spare_signers.append(signer)
    if isinstance(answer, NeardexError):
        raise answer
    return answer


def _write_signed(transaction: Transaction, policy: Policy, batch: Batch, signer: Signer) -> Any:
    """Nearly every single document has a new id, and so needs no walk."""
    settings, criteria, key = transaction.settings, policy.criteria, postings.id_key(batch.ids[0])
    if settings is batch.signed_with and not find.nominate(transaction, [key]):
        found: Sequence[ScoredDocument] = ()
        if criteria and settings.partition_by:
            (found,) = query.search_batch(transaction, batch, criteria)
        elif criteria:
            found = query.find_for_one(transaction, batch.texts[0], signer, criteria)
        if not (settings.partition_by or settings.passages):
            batch.postings = functools.partial(postings.of_one, signer, key)
        if answer := policy.write_new(transaction, batch, found[0] if found else None):
            return answer[0]
    outcomes, errors, answers = policy.write(transaction, batch)
    if errors:
        return errors[0]
    # A policy's answer ends with its result. One that gives no answer has only an outcome.
    given = next(iter(answers[0]), None)
    return outcomes[0] if given is None else given[-1]


class BulkWrite:
    """Signs and writes a stream of batches, with one commit for several of them."""

    def __init__(
        self, session: Session, policy: Policy, on_error: OnError | None, threads: int
    ) -> None:
        session.require_writable()
        self.session, self.policy, self._on_error, self.threads = session, policy, on_error, threads
        policy.stop_at_error = on_error is None
        self.counts = Counts()
        """What has been committed so far."""

    def collect(
        self, documents: Documents[Any], history: InputHistory | None = None
    ) -> Iterator[Batch]:
        """Check a stream of documents that are to be stored."""
        session, settings = self.session, self.session.last_sketcher.settings
        if not session.in_block:
            settings = session.read_settings()
        elif settings.partition_by:  # In a SQLite transaction, reading first could fail the write.
            settings = session.write(operator.attrgetter("settings"))
        if self.policy.criteria:  # This checks them now, and not when the result is iterated.
            self.policy.criteria.cutoff(session.read_settings())
        length = signature_length(settings, self.policy.criteria, to_store=True)
        return collect_documents(documents, self._on_error, history, settings, length)

    def run(
        self,
        batches: Iterator[Batch],
        after_signing: Callable[[Batch], Batch] | None = None,
        keep_texts: bool = True,
    ) -> Iterator[Any]:
        """Do the work as this is iterated, and yield the policy's answers once they are committed.

        `after_signing` is applied to each batch on the caller's thread, outside the transaction.
        Without `keep_texts`, a batch's texts are discarded as soon as it is signed.
        """
        session, database = self.session, self.session.database
        sketcher, nothing = session.last_sketcher, WriteResult([], [], [])

        def sign(batch: Batch) -> Batch:
            signed = batch.sign(sketcher)
            return signed if keep_texts else signed.replace(texts=())

        def write(batch: Batch) -> WriteResult:
            return session.write(self.policy.write, batch) if len(batch) else nothing

        def is_tied_to_thread() -> bool:
            """No other thread can join this one's block, and an engine may be tied to a thread."""
            return session.in_block or database.engine is not None

        try:
            with pipeline.Pipeline(batches, self.threads) as stages:
                signed = stages.join(stages.sign(sign))
                to_write = map(after_signing, signed) if after_signing else signed
                if self.policy.keeps_copies:  # All will be stored, so their postings are known.
                    make = functools.partial(postings.of_batch, sketcher)
                    to_write = (stages.with_postings(make, batch) for batch in to_write)
                may_run_ahead = database.is_temporary
                for result in stages.write(write, to_write, is_tied_to_thread, may_run_ahead):
                    self.counts = Counts(*map(operator.add, self.counts, result.counts))
                    yield from itertools.chain.from_iterable(result.answers)
                    for error in result.errors:
                        report_error(error, self._on_error)
        except BaseException as error:
            if not (isinstance(error, GeneratorExit) or session.in_block or database.is_temporary):
                with contextlib.suppress(AttributeError):
                    error.committed = sum(self.counts)  # type: ignore[attr-defined]
                if not isinstance(error, NeardexError):  # Ours put it in their own message.
                    error.add_note(committed_sentence(sum(self.counts)))
            raise

    def run_to_end(self, batches: Iterator[Batch]) -> Counts:
        """Do all the work now."""
        deque(self.run(batches), maxlen=0)
        return self.counts

    def list_results(
        self, documents: Documents[Any], history: InputHistory | None = None
    ) -> list[Any]:
        """Gather the result of each document of a stream, or its error if it went to `on_error`.

        An error that ends the stream is given the list so far.
        """
        by_position: dict[int | None, object] = {}
        on_error = self._on_error

        def skip(error: NeardexError) -> None:
            by_position[error.position] = error
            report_error(error, on_error)

        def as_list() -> list[Any]:
            without_gap = itertools.takewhile(by_position.__contains__, itertools.count())
            return list(map(by_position.__getitem__, without_gap))

        self._on_error = skip if callable(on_error) else on_error
        answers = self.run(self.collect(documents, history))
        try:
            by_position.update(map(operator.itemgetter(0, -1), answers))
        except NeardexError as error:
            error.results = as_list()
            raise
        return as_list()
