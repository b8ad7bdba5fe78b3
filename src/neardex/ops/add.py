"""Adding documents: what is new, what is already there, and what replaces what."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from neardex import metadata, validation
from neardex.errors import DuplicateIdError, NeardexError, say_committed
from neardex.ingest import collect as intake
from neardex.ingest import pipeline
from neardex.ingest.collect import Batch, OnError
from neardex.ingest.pipeline import Signed
from neardex.results import Counts, Outcome
from neardex.sketch.sketcher import Sketcher, Sketches
from neardex.store import documents, writer
from neardex.store.documents import Rows
from neardex.store.snapshot import Snapshot
from neardex.store.store import Store

_TO_OVERWRITE = "To overwrite it, add it with replace=True (--replace)."


class Held(NamedTuple):
    """What an id stands for at some point of a batch."""

    digest: int
    metadata: str
    number: int | None = None
    """None if it came earlier in the batch."""


def held_under(snapshot: Snapshot, ids: Sequence[str]) -> dict[str, Held]:
    rows = documents.by_id(snapshot, ids)
    return dict(zip(rows.ids, map(Held, rows.digests, rows.metadata, rows.numbers), strict=True))


def difference(held: Held, digest: int, fields: str) -> str | None:
    same_fields = metadata.interchangeable(held.metadata, fields)
    if held.digest == digest:
        return None if same_fields else "other metadata"
    return "another text" if same_fields else "another text and other metadata"


def duplicate_id(id: str, differing: str, advice: str) -> DuplicateIdError:
    return DuplicateIdError(
        f"The id {validation.short_repr(id)} is already stored with {differing}. {advice}"
    )


def store_chosen(
    snapshot: Snapshot, batch: Batch, digests: list[int], sketches: Sketches, chosen: Sequence[int]
) -> range:
    ids, fields, texts = batch.ids, batch.metadata, batch.texts
    if len(chosen) < len(ids):
        ids, fields = [ids[i] for i in chosen], [fields[i] for i in chosen]
        texts, digests = [texts[i] for i in chosen], [digests[i] for i in chosen]
        sketches = sketches.take(chosen)
    now = [time.time_ns() // 1000] * len(ids)
    rows = Rows(ids=ids, digests=digests, added_at=now, metadata=fields)
    return writer.append(snapshot, rows, sketches, texts)


class Refusals:
    """The items of a batch that were turned away. They are reported once the lock is let go."""

    def __init__(self, batch: Batch, on_error: OnError | None) -> None:
        self._batch, self._on_error = batch, on_error
        self._errors: list[tuple[int, NeardexError]] = []

    def add(self, place: int, error: NeardexError) -> bool:
        """Returns whether the batch goes on."""
        self._errors.append((place, error))
        return self._on_error is not None

    def report(self) -> None:
        for place, error in self._errors:
            position = self._batch.positions[place] if self._batch.positions else None
            intake.refuse(error, position, self._on_error)


def add(store: Store, signed: Signed, replace: bool, refusals: Refusals) -> Counter[Outcome]:
    """Store one batch, with the same result as its documents one by one."""
    batch = signed.batch
    digests = signed.digests()
    with store.writing() as snapshot:
        held = held_under(snapshot, batch.ids)
        outcomes, chosen, outdated = _plan(batch, digests, held, replace, refusals)
        writer.remove(snapshot, outdated)
        sketches = signed.under(snapshot.sketcher, Sketcher.sketch)
        store_chosen(snapshot, batch, digests, sketches, chosen)
    return outcomes


def _plan(
    batch: Batch, digests: list[int], held: dict[str, Held], replace: bool, refusals: Refusals
) -> tuple[Counter[Outcome], Sequence[int], list[int]]:
    """The outcomes, the places of the documents to store, and the numbers of those they replace."""
    if not held and len(set(batch.ids)) == len(batch.ids):
        return Counter({Outcome.ADDED: len(batch.ids)}), range(len(batch.ids)), []
    outcomes: Counter[Outcome] = Counter()
    chosen: dict[str, int] = {}
    outdated = []
    for place, (id, digest, fields) in enumerate(
        zip(batch.ids, digests, batch.metadata, strict=True)
    ):
        if (before := held.get(id)) is None:
            outcomes[Outcome.ADDED] += 1
        elif (differing := difference(before, digest, fields)) is None:
            outcomes[Outcome.UNCHANGED] += 1
            continue
        elif replace:
            outcomes[Outcome.REPLACED] += 1
            if before.number is not None:
                outdated.append(before.number)
        elif refusals.add(place, duplicate_id(id, differing, _TO_OVERWRITE)):
            continue
        else:
            break
        held[id], chosen[id] = Held(digest, fields), place
    return outcomes, sorted(chosen.values()), outdated


class Tally:
    """Counts what a stream has committed, and says so on any error that ends it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.outcomes: Counter[Outcome] = Counter()

    @property
    def counts(self) -> Counts:
        return Counts(*(self.outcomes[Outcome(name)] for name in Counts._fields))

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except GeneratorExit:
            raise
        except BaseException as error:
            # Inside a transaction nothing is committed yet.
            if not self._store.in_transaction:
                with contextlib.suppress(AttributeError):
                    error.committed = sum(self.counts)  # type: ignore[attr-defined]
                if not isinstance(error, NeardexError):
                    error.add_note(say_committed(sum(self.counts)))
            raise


def add_stream(
    store: Store, groups: Iterator[Signed], replace: bool, on_error: OnError | None
) -> Counts:
    def add_group(signed: Signed) -> tuple[Counter[Outcome], Refusals]:
        refusals = Refusals(signed.batch, on_error)
        return add(store, signed, replace, refusals), refusals

    tally = Tally(store)
    results = pipeline.stored(groups, add_group, store)
    with tally.reporting(), contextlib.closing(results):
        for outcomes, refusals in results:
            tally.outcomes += outcomes
            refusals.report()
    return tally.counts
