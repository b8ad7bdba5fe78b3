"""A million documents, indexed once each by neardex, by an earlier release and by Lance."""

import contextlib
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import baseline, corpora, generator, indexes, timing, workers
from benchmarks import options as shared
from benchmarks.contenders import roster, with_neardex
from benchmarks.contenders.base import Contender
from benchmarks.contenders.roster import LANCE, NEARDEX
from benchmarks.results import Figure, Table, speedup
from benchmarks.workers import Environment, Measurements

_WARM_UP = 12_000
_SCANS = {"query at 0.3": {"threshold": 0.3}, "five nearest": {"threshold": 0, "limit": 5}}
_TARGETS = {
    LANCE: {"add_many": 2, "query": 2, "add": 2},
    baseline.NAME: {"add_many": 1, "query": 1, "add": 1, "query at 0.3": 50, "five nearest": 20},
}
_COLUMNS = {
    "add_many": ("add_many, s", 1),
    "bytes": ("Bytes a document", 1),
    "query": ("query, µs", 1e6),
    "add": ("add, µs", 1e6),
    "first scan": ("First query at 0.3, ms", 1e3),
    "query at 0.3": ("Query at 0.3, ms", 1e3),
    "five nearest": ("Five nearest, ms", 1e3),
}


class Plan(NamedTuple):
    documents: int
    rounds: int
    queries: int
    scans: int
    adds: int


def add_arguments(parser: ArgumentParser) -> None:
    baseline.add_argument(parser, required=False)
    shared.add_choices(parser, "--peers", ["lance"], "the other libraries")
    shared.add_count(parser, "--documents", 1_000_000, "in each index")
    shared.add_rounds(parser, 3)
    shared.add_count(parser, "--queries", 500, "a round, after as many others to warm up")
    shared.add_count(parser, "--scans", 3, "queries a round at 0.3, and for the five nearest")
    shared.add_count(parser, "--adds", 30, "single adds a round")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    plan = Plan(*(getattr(options, name) for name in Plan._fields))
    ours = partial(_trial, with_neardex.on_sqlite, plan, scratch)
    trials = {NEARDEX: (Environment(), ours)}
    if options.baseline:
        trials[baseline.NAME] = (options.baseline, ours)
    if roster.installed(options.peers):
        from benchmarks.contenders.with_lance import Lance

        trials[LANCE] = (Environment(), partial(_trial, Lance, plan, scratch))
    measured = workers.medians(trials)
    yield Table(
        "A million documents",
        f"{plan.documents:,} generated documents with random ids, added once in one call. The other"
        f" times are medians of {plan.rounds} rounds, and half of the queries are indexed texts."
        " Lance's bytes include the texts, from which it builds its index.",
        ["Library", *(title for title, _ in _COLUMNS.values())],
        [
            [name, *(each.get(work) and each[work] * unit for work, (_, unit) in _COLUMNS.items())]
            for name, each in measured.items()
        ],
        list(_figures(plan, measured)),
    )


def _figures(plan: Plan, measured: dict[str, Measurements]) -> Iterator[Figure]:
    for peer, targets in _TARGETS.items():
        for work, target in targets.items() if peer in measured else ():
            label, times = f"{work}, {plan.documents:,}", measured[peer]
            if peer == baseline.NAME:
                yield baseline.speedup(label, measured[NEARDEX][work], times[work], target)
            else:
                yield speedup(label, peer, measured[NEARDEX][work], times[work], target)


def _documents(start: int, stop: int) -> list[corpora.Document]:
    return list(generator.with_random_ids(generator.documents(start, stop)))


def _trial(
    create: Callable[[Path], Contender], plan: Plan, scratch: Path
) -> Iterator[Measurements]:
    size = plan.documents

    def texts(count: int, seed: int) -> list[str]:
        return [text for _, text in generator.queries(size, count, seed)]

    with contextlib.closing(create(scratch)) as index:  # This loads the kernels.
        warming = _documents(0, min(_WARM_UP, size))
        index.add_many(*corpora.columns(warming))
        index.add(("one", "more"))
        for keywords in _SCANS.values() if isinstance(index, with_neardex.Neardex) else ():
            index.index.query(warming[0][1], **keywords)

    with indexes.fresh_path(scratch) as path, contextlib.closing(create(path.parent)) as index:
        yield {"add_many": timing.seconds(index.add_many, *corpora.columns(_documents(0, size)))}
        timing.each_seconds(index.query, texts(plan.queries, plan.rounds))
        for turn in range(plan.rounds):
            yield {"query": timing.median_seconds(index.query, texts(plan.queries, turn))}
        if isinstance(index, with_neardex.Neardex):
            query = index.index.query
            yield {"first scan": timing.seconds(query, warming[0][1], threshold=0.3)}
            for turn in range(plan.rounds):
                yield {
                    work: timing.median_seconds(partial(query, **keywords), texts(plan.scans, turn))
                    for work, keywords in _SCANS.items()
                }
        for first in range(size, size + plan.rounds * plan.adds, plan.adds):
            yield {"add": timing.median_seconds(index.add, _documents(first, first + plan.adds))}
        index.close()  # An open index also has a log.
        yield {"bytes": indexes.folder_bytes(path.parent) / (size + plan.rounds * plan.adds)}
