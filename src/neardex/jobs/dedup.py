"""The deduplication job.

For each stretch of the input, `DedupJob.decide` takes three steps:

1. It searches the reference, if there is one, for each record and its parts.
2. It decides by the signatures, as `Index.dedup` does, in the user's index or a temporary one.
3. It reads the dropped records and their matches again, and confirms each drop.

The caller then copies the records that are kept.
"""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Self

from neardex import metadata
from neardex.errors import DuplicateIdError, NeardexError, StorageError
from neardex.ids import without_position
from neardex.index import Index, bulk_write, search_documents
from neardex.ingest.batch import Batch
from neardex.ingest.disk_list import DiskList
from neardex.ingest.stream import OnError, report_error
from neardex.jobs.confirm import Confirmer, SparedCounts
from neardex.jobs.decisions import KEPT, REFUSED, Decisions, Drop
from neardex.jobs.reference import Found, IndexReference, StoredDocuments
from neardex.jobs.stretches import Stretch, open_stretches
from neardex.keep import KEEP_FIRST, KEEP_VALUE, KeepRule, in_batches, in_preferred_order
from neardex.ops.dedup import Deduplicator, labelled, temporary_options
from neardex.ops.write import Policy, Walk, signature_length
from neardex.results import Match, Outcome, ReferenceMatch, Verdict
from neardex.search.criteria import Criteria
from neardex.settings import Settings
from neardex.sources import Reading, RecordWriter
from neardex.sources.records import Record
from neardex.text import encoding
from neardex.text.encoding import Text

CACHE_BYTES = 400 * 2**20
_GROUPS_REMEMBERED = 1000
_SAME_SIGNATURE = Criteria(threshold=1.0)


@dataclasses.dataclass
class DedupSummary:
    """What a job has done so far.

    Attributes:
        outcomes: How many records had each `Outcome`.
        against_count: How many of the dropped ones matched the reference.
        spared: Those that were kept although they matched.
        group_sizes: The number of records that were dropped for each of the most copied documents.
        group_texts: The start of each of those documents, if its text is known.
    """

    outcomes: Counter[str] = dataclasses.field(default_factory=Counter)
    against_count: int = 0
    spared: SparedCounts = dataclasses.field(default_factory=SparedCounts)
    group_sizes: Counter[Hashable] = dataclasses.field(default_factory=Counter)
    group_texts: dict[Hashable, Text] = dataclasses.field(default_factory=dict)

    def add_group(self, family: Hashable, size: int, kept: Record) -> None:
        self.group_sizes[family] += size
        has_text = isinstance(kept.text, str | list)
        self.group_texts.setdefault(family, kept.text[:2000] if has_text else "(a stored document)")
        if len(self.group_sizes) > 2 * _GROUPS_REMEMBERED:
            self.group_sizes = Counter(dict(self.group_sizes.most_common(_GROUPS_REMEMBERED)))
            self.group_texts = {each: self.group_texts[each] for each in self.group_sizes}


@dataclasses.dataclass(kw_only=True)
class DedupJob:
    """One deduplication, to be used in a `with` block.

    Attributes:
        settings: How texts are compared. With an `index`, they must be its settings.
        criteria: The measure, and whether it is exact.
        rule: Which copy to keep.
        reference: What the job was given as `against`.
        against_only: Drop only what matches the reference.
        keeps_templates: Keep the different fillings of a template.
        on_error: A function to call with the error of each bad record.
        index: The index that is searched, and that gets the kept records. Without one, the job
            uses a temporary index, and ids may repeat.
        replace: As for `Index.dedup`.
        run: As for `Index.dedup`.
        is_stream: Whether the input is a pipe whose records are passed on as they are decided. No
            record is passed on twice, so one that the `index` has under its id is dropped too.
        lists_drops: Whether the caller will ask the `Decisions` for their `drops`.
        resources: The keywords `cache_bytes` and `threads` for a temporary index.
        find_duplicates: A function to take the second step instead, as on a cluster. It is given
            batches and the settings, and yields a verdict for each document that it drops.
    """

    settings: Settings
    criteria: Criteria = Criteria()  # noqa: RUF009
    rule: KeepRule = KEEP_FIRST
    reference: IndexReference | None = None
    against_only: bool = False
    keeps_templates: bool = True
    on_error: OnError | None = None
    index: Index[Any] | None = None
    replace: bool = False
    run: str | None = None
    is_stream: bool = False
    lists_drops: bool = False
    resources: dict[str, Any] = dataclasses.field(default_factory=dict)
    find_duplicates: Callable[[Iterator[Batch], Settings], Iterable[Verdict[Any]]] | None = None

    def __enter__(self) -> Self:
        settings, is_temporary = self.settings, self.index is None
        self._criteria = criteria = self.criteria._replace(threshold=settings.threshold)
        self._policy = Deduplicator(
            criteria=criteria._replace(earliest_first=True, limit=1, sample_crowds=True),
            replace=self.replace,
            run=self.run,
            ids_are_new=is_temporary,
            report_kept=not is_temporary,
        )
        resources: dict[str, Any] = {"cache_bytes": CACHE_BYTES} | self.resources
        with contextlib.ExitStack() as stack:
            if self.index is None:
                options = temporary_options(settings, criteria)
                # A stream cannot be read again for the kept texts of its earlier stretches.
                options["store_text"] |= self.is_stream and self.lists_drops
                temporary = stack.enter_context(Index.temporary(**options, **resources))
                self._stored: StoredDocuments = _Labelled(temporary)
            else:
                criteria.cutoff(settings)
                self._stored = StoredDocuments(self.index)
            if self.reference:
                self.reference.prepare(settings, criteria, **resources)
            self._confirmer = Confirmer(settings, criteria.measure, self.keeps_templates)
            stack.callback(self._confirmer.close)
            self.summary, self._decisions = DedupSummary(), Decisions()
            self._refused: set[int] = set()
            stack.callback(lambda: self._decisions.close())
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def stretches(self, documents: Any, *, may_cut: bool = True) -> Iterator[Stretch]:
        """Open the input. If the job `may_cut` it, a pipe or an iterator need never end."""
        may_cut = may_cut and self.rule == KEEP_FIRST and self.find_duplicates is None
        length = signature_length(self.settings, self.criteria, to_store=self.index is not None)
        return open_stretches(documents, self.settings, length, self.on_error, may_cut=may_cut)

    def copy(
        self, reading: Reading, copied: Reading, writer: RecordWriter | None
    ) -> Iterator[Decisions]:
        """Decide about some files, and have the writer of `copied` write the records to keep.

        `copied` is a second reading of the same files. For a stream it is the same reading, and
        each stretch is committed to the `index` once it has been written.
        """
        is_stream, written = self.is_stream, 0
        for stretch in self.stretches(reading, may_cut=is_stream):
            with contextlib.ExitStack() as stack:
                if self.index is not None and is_stream:
                    stack.enter_context(self.index.transaction())
                decisions = self.decide(stretch)
                if writer and is_stream:
                    writer.write(decisions.kept_flags(written, reading.count - written))
                    written = reading.count
                elif writer:
                    for chunk in filter(None, copied.chunks()):
                        writer.write(decisions.kept_flags(chunk.start, len(chunk)))
                yield decisions

    def add(self, reading: Reading) -> Iterator[Decisions]:
        """Decide about some files, and commit the kept records to the `index` as they come.

        A bad record ends the job only once the drops before it have been confirmed and yielded.
        """
        outcomes, committed = self.summary.outcomes, 0
        try:
            for stretch in self.stretches(reading):
                yield from self._decide_up_to_error(stretch)
                committed = outcomes.total() - outcomes[Outcome.DROPPED]
        except NeardexError as error:
            error.committed = committed + (error.committed or 0)
            raise

    def _decide_up_to_error(self, stretch: Stretch) -> Iterator[Decisions]:
        try:
            self._match(stretch)
        except NeardexError as error:
            if isinstance(error, DuplicateIdError) and error.position is not None:
                self._decisions.set_state(error.position, REFUSED)
            if error.committed is not None and not isinstance(error, StorageError):
                error.committed += self._confirm(stretch)
                yield self._decisions
            raise
        self._confirm(stretch)
        yield self._decisions

    def decide(self, stretch: Stretch) -> Decisions:
        """Decide about every record of the next stretch, and store the kept ones in any `index`."""
        self._match(stretch)
        self._confirm(stretch)
        return self._decisions

    def _match(self, stretch: Stretch) -> None:
        """Take the first two steps, after which every record that has a match counts as dropped."""
        self._decisions.close()
        self._decisions, outcomes = Decisions(), self.summary.outcomes
        found = self.reference.search(stretch.records(), self._criteria) if self.reference else {}
        for verdict in self._decide_by_signatures(stretch, found):
            outcome = verdict.outcome
            if outcome is Outcome.UNCHANGED and self.is_stream:
                outcome = Outcome.DROPPED
            if outcome is Outcome.DROPPED:
                self._add_match(verdict, found.get(verdict.position))
            outcomes[Outcome.ADDED] -= 1
            outcomes[outcome] += 1

    def _add_match(self, verdict: Verdict[Any], found: Found | None) -> None:
        match = found.match if found else verdict.match
        assert match
        # A record that repeats both the id and the text of a stored one is that very document.
        is_final = found.is_final if found else self.index is not None and match.id == verdict.id
        id = without_position(verdict.id) if self.index is None else verdict.id
        reported = Verdict(
            verdict.position, id, verdict.outcome, self._source(bool(found)).as_reported(match)
        )
        self._decisions.add_match(reported, (bool(found), match.id), is_final)

    def _source(self, is_reference: bool) -> StoredDocuments:
        return self.reference if is_reference and self.reference else self._stored

    def _decide_by_signatures(
        self, stretch: Stretch, found: dict[int, Found]
    ) -> Iterable[Verdict[Any]]:
        """Return the verdicts, the most preferred record first. Those that add may be left out."""

        def noted(batch: Batch) -> Batch:
            self.summary.outcomes[Outcome.ADDED] += len(batch)
            stored = labelled(batch) if self.index is None else batch
            self._decisions.add_batch(batch, stored.ids)
            return stored

        def with_found(batch: Batch) -> Batch:
            matches = [found[each].match if each in found else None for each in batch.positions]
            return batch.replace(reference_matches=matches)

        batches: Iterator[Batch] = map(noted, stretch.batches())
        if self.against_only:
            return (
                Verdict(position, id, Outcome.DROPPED, found[position].match)
                for batch in batches
                for position, id in zip(batch.positions, batch.ids, strict=True)
                if position in found
            )
        if self.find_duplicates:
            return self.find_duplicates(batches, self.settings)
        if self.rule != KEEP_FIRST:
            batches = in_preferred_order(batches, self.rule)
        keeps_texts = self.index is not None or self._stored.index.settings.store_text
        write = bulk_write(self._stored.index, self._policy, self.on_error and self._refuse)
        return write.run(batches, with_found if found else None, keeps_texts)

    def _refuse(self, error: NeardexError) -> None:
        """Leave out a record that the index refuses, such as one whose id it has already."""
        assert error.position is not None
        self._decisions.set_state(error.position, REFUSED)
        self._refused.add(error.position)
        self.summary.outcomes[Outcome.ADDED] -= 1
        report_error(error, self.on_error)

    def _confirm(self, stretch: Stretch) -> int:
        """Take the third step. Return how many more records that has stored in the `index`."""
        stored_count = self._keep(self._spared(stretch))
        # A record is not lost for being a copy of one that the index has then refused.
        orphans = self._decisions.copies_of(self._refused) if self._refused else ()
        return stored_count + self._keep(orphans)

    def _spared(self, stretch: Stretch) -> Iterator[Record]:
        """Yield the records that are kept although they matched, and count the others."""
        decisions, summary = self._decisions, self.summary
        is_alone = stretch.is_whole and self.index is None and self.reference is None
        needs_all = self.lists_drops or stretch.has_parts or not is_alone
        families = decisions.families(
            stretch, lambda key: self._source(key[0]).original(key[1]), needs_all=needs_all
        )
        for key, original, size, members in families:
            for record, reason, copy in self._confirmer.confirm(key, original, members):
                size -= 1
                copy = None if self.against_only else copy
                if drop := self._stored_copy(record) or (copy and as_copy(record, copy)):
                    decisions.change_drop(drop)
                    summary.against_count += isinstance(drop.match, ReferenceMatch)
                else:
                    summary.spared.reasons[reason] += 1
                    yield record
            if key[0]:
                summary.against_count += size
            elif size:
                summary.add_group(key, size, original.record)
        summary.spared.shared_text = self._confirmer.shared_text

    def _keep(self, records: Iterable[Record]) -> int:
        """Keep some records that counted as dropped. Return how many the `index` has stored."""
        with contextlib.closing(DiskList[Any]()) as to_store:
            for record in records:
                self._decisions.set_state(record.position, KEPT)
                self.summary.outcomes[Outcome.DROPPED] -= 1
                self.summary.outcomes[Outcome.ADDED] += 1
                # Dropping it removed any older version, so one that is stored now is a later one.
                if self.index is not None and not (self.replace and record.id in self.index):
                    to_store.append(_as_row(record))
            if not len(to_store):
                return 0
            policy = _StoreSpared(deduplicator=self._policy, replace=self.replace)
            write = bulk_write(self._stored.index, policy, self.on_error and self._refuse)
            return sum(write.run_to_end(in_batches(to_store)))

    def _stored_copy(self, record: Record) -> Drop | None:
        """Look in the indexes for the very same record, which need not have been its match."""
        for source in filter(None, [self.reference, None if self.index is None else self._stored]):
            document = "record", record.text, record.metadata
            for _, _, matches in search_documents(source.index, [document], _SAME_SIGNATURE):
                for match in filter(lambda each: each.identical, matches):
                    original = source.original(match.id)
                    if not self._confirmer.differing_part(record, original, True):
                        return Drop(source.as_reported(match), record, original.record)
        return None


@dataclasses.dataclass(kw_only=True)
class _StoreSpared(Policy):
    """Stores the records that are kept after all, so that a second run knows them as its own."""

    deduplicator: Deduplicator

    def answers(self, walk: Walk, numbers: range) -> Iterable[Any]:
        self.deduplicator.note_stored(walk.transaction, numbers)
        return ()


class _Labelled(StoredDocuments):
    """The documents of a temporary index, whose ids have been made unique."""

    def as_reported(self, match: Match[Any]) -> Match[Any]:
        return Match(without_position(match.id), *match[1:])


def as_copy(record: Record, kept: Record) -> Drop:
    """Drop a record for an earlier one that has the very same words."""
    return Drop(Match(kept.id, 1.0, kept.metadata or {}, kept.text == record.text), record, kept)


def _as_row(record: Record) -> tuple[int, object, bytes, str]:
    fields = {key: value for key, value in (record.metadata or {}).items() if key != KEEP_VALUE}
    return record.position, record.id, encoding.encode(record.text), metadata.encode(fields)
