"""Storing only the documents that are like none before them."""

import bisect
import contextlib
import dataclasses
import functools
import itertools
import operator
from collections.abc import Generator, Iterator

import numpy as np

from neardex.ingest import pipeline
from neardex.ingest.collect import Batch, OnError
from neardex.ingest.pipeline import Signed
from neardex.ops import add as adding
from neardex.ops.add import Held, Refusals, Tally
from neardex.results import Outcome, Verdict
from neardex.search import ranking
from neardex.search.criteria import Criteria
from neardex.search.pool import Pool
from neardex.search.ranking import Found, Queries
from neardex.sketch.sketcher import Sketcher
from neardex.store.snapshot import Snapshot
from neardex.store.store import Store

_NUMBER = operator.itemgetter(2)
_POSITION_WIDTH = 10
_verdict = functools.partial(tuple.__new__, Verdict)  # Runs no Python code for each document.

Decision = tuple[Outcome | None, Found | None]
"""An outcome, or None for a refusal, and the match behind it."""


class Sifter:
    """One run over a stream. A batch gives the same result as its documents one by one.

    A `rerunnable` run names the earliest match rather than the best, since a rerun finds later
    documents stored that the first run had not seen; and it drops a record that it meets twice.
    If ids are only `labels`, which may repeat, each is stored with its position in front.
    """

    def __init__(
        self, store: Store, criteria: Criteria, rerunnable: bool, labels: bool = False
    ) -> None:
        self._prefix = _POSITION_WIDTH if labels else 0
        self._store = store
        self._criteria = criteria if rerunnable else criteria._replace(limit=1)
        self._rerunnable = rerunnable
        self._stored: list[range] = []
        self._met: set[int] = set()

    def stream(self, groups: Iterator[Signed], on_error: OnError | None) -> Iterator[Verdict]:
        tally = Tally(self._store)
        with tally.reporting(), contextlib.closing(self.results(groups, on_error)) as results:
            for verdicts, refusals in results:
                tally.outcomes.update(map(operator.attrgetter("outcome"), verdicts))
                yield from verdicts
                refusals.report()

    def results(
        self, groups: Iterator[Signed], on_error: OnError | None
    ) -> Generator[tuple[list[Verdict], Refusals], None, None]:
        def sift_group(signed: Signed) -> tuple[list[Verdict], Refusals]:
            refusals = Refusals(signed.batch, on_error)
            return self.sift(signed, refusals), refusals

        return pipeline.stored(groups, sift_group, self._store)

    def sift(self, signed: Signed, refusals: Refusals) -> list[Verdict]:
        batch, given = signed.batch, signed.batch.ids
        if self._prefix:
            unique = map(f"%0{self._prefix}x%s".__mod__, zip(batch.positions, given, strict=True))
            batch = dataclasses.replace(batch, ids=list(unique))
        digests = signed.digests()
        with self._store.writing() as snapshot:
            sketches = signed.under(snapshot.sketcher, Sketcher.sketch)
            queries = Queries(sketches.signatures, batch.texts)
            decisions, end = self._decide(snapshot, batch, digests, queries, refusals)
            chosen = [place for place in range(end) if place not in decisions]
            self._stored.append(adding.store_chosen(snapshot, batch, digests, sketches, chosen))

        positions = batch.positions or [0]
        added, nothing = itertools.repeat(Outcome.ADDED), itertools.repeat(None)
        verdicts = list(map(_verdict, zip(positions, given[:end], added, nothing, strict=False)))
        for place, (outcome, found) in reversed(decisions.items()):
            if outcome and found:
                named = (found[0], found[1][self._prefix :], *found[2:])
                match = ranking.as_match(named, digests[place])
                verdicts[place] = Verdict(positions[place], given[place], outcome, match)
            else:
                del verdicts[place]
        return verdicts

    def _decide(
        self,
        snapshot: Snapshot,
        batch: Batch,
        digests: list[int],
        queries: Queries,
        refusals: Refusals,
    ) -> tuple[dict[int, Decision], int]:
        """A decision for each document that is not to be stored, and where the batch ends."""
        sketcher, criteria, ids = snapshot.sketcher, self._criteria, batch.ids
        stored = ranking.find(snapshot, queries, criteria)
        held = adding.held_under(snapshot, ids)
        base = snapshot.state.next_number  # Plus its place, this ranks a document of the batch.

        stops = np.fromiter(map(bool, stored), np.uint8, len(ids))
        if held or len(set(ids)) < len(ids):
            seen: dict[str, int] = {}
            for place, id in enumerate(ids):
                if seen.setdefault(id, place) != place or id in held:
                    stops[[place, seen[id]]] = 1
        shingles = sketcher.shingle_sets(batch.texts) if criteria.exact else None
        bar = criteria.bar(sketcher.settings)
        sieve = Pool(sketcher, queries.signatures, bar, shingles, as_query=True).sieve(stops)

        decisions: dict[int, Decision] = {}
        keep = None
        while True:
            try:
                place, others, scores = sieve.send(keep)
            except StopIteration:
                return decisions, len(ids)
            id, digest, before = ids[place], digests[place], held.get(ids[place])
            found = [*stored[place]] + [
                (-score, ids[other], base + other, digests[other], batch.metadata[other])
                for other, score in zip(others, scores, strict=True)
                if not criteria.passes or criteria.passes(batch.metadata[other])
            ]
            keep = False
            if before and before.digest == digest:
                itself = (-1.0, id, 0, digest, before.metadata)
                again = self._rerunnable and self._meets_again(before.number)
                decisions[place] = Outcome.DROPPED if again else Outcome.UNCHANGED, itself
            elif found:
                choice = min(found, key=_NUMBER) if self._rerunnable else min(found)
                decisions[place] = Outcome.DROPPED, choice
            elif before:
                advice = "Give this one another id, or remove that one first."
                if not refusals.add(place, adding.duplicate_id(id, "another text", advice)):
                    return decisions, place
                decisions[place] = None, None
            else:
                held[id], keep = Held(digest, batch.metadata[place]), True

    def _meets_again(self, number: int | None) -> bool:
        """Whether this run has already kept that document. From now on, it has."""
        if number is None or number in self._met:
            return True
        self._met.add(number)
        after = bisect.bisect_right(self._stored, number, key=lambda numbers: numbers.start)
        return after > 0 and number in self._stored[after - 1]
