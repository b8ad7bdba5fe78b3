"""neardex, gaoya and Lance side by side, from raw text, on any corpus."""

import contextlib
import itertools
import random
import sqlite3
import statistics
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import corpora, generator, indexes, shingling, timing, truth, workers
from benchmarks import options as shared
from benchmarks.contenders import roster
from benchmarks.contenders.base import THRESHOLD, Contender
from benchmarks.contenders.roster import NEARDEX, POSTGRES, Entry
from benchmarks.corpora import Corpus, Document, columns
from benchmarks.results import Cell, Figure, Table, speedup

Times = dict[str, dict[str, float]]
"""Seconds per document, by work and then by contender."""

_WARM_UP = 50
_LOOP = "check and add"
_REPEATED_PEERS = ("gaoya",)  # Its rates differ by a fifth from one process to the next.
_GOAL = 2  # Times the speed of each peer, at every job.


class Plan(NamedTuple):
    """What one process measures."""

    peers: list[str]
    postgres: bool
    rounds: int
    queries: int
    adds: int
    sample: int


class Measured(NamedTuple):
    times: Times
    found: dict[str, set[tuple[str, str]]]
    durable: dict[str, bool]


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_corpus(parser)
    shared.add_choices(parser, "--corpora", corpora.NAMES, "which ones, with --data")
    shared.add_choices(parser, "--peers", roster.PEERS, "the libraries to compare with")
    parser.add_argument("--postgres", action="store_true", help="add neardex on PostgreSQL")
    shared.add_count(parser, "--processes", 3, "that measure neardex and gaoya, one after another")
    shared.add_rounds(parser, 3)
    shared.add_count(parser, "--queries", 500, "single queries a round")
    shared.add_count(parser, "--adds", 30, "single adds a round")
    shared.add_count(parser, "--sample", 1000, "documents in the slow peers' bulk calls")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    for corpus in corpora.chosen(options, options.corpora):
        if len(corpus.documents) < 2:
            options.error(f"{corpus.name} has fewer than two documents")
        corpus = corpus._replace(documents=list(generator.with_random_ids(corpus.documents)))
        plan = Plan(*(getattr(options, name) for name in Plan._fields))
        repeated = [peer for peer in plan.peers if peer in _REPEATED_PEERS]
        plans = [plan] + [plan._replace(peers=repeated, postgres=False)] * (options.processes - 1)
        runs = [_in_a_process(corpus, each, scratch) for each in plans]
        yield _table(corpus, runs, plan, _bare_insert_seconds(scratch))


def _in_a_process(corpus: Corpus, plan: Plan, scratch: Path) -> Measured:
    with workers.running(workers.Environment(), partial(_trial, corpus, plan, scratch)) as step:
        return step()


def _trial(corpus: Corpus, plan: Plan, scratch: Path) -> Iterator[Measured]:
    with (
        indexes.fresh_path(scratch) as path,
        roster.entries(plan.peers, plan.postgres, corpus.unspaced, path.parent) as entries,
    ):
        yield _measure(corpus, entries, plan)


def _queries(indexed: list[Document], unseen: list[Document]) -> list[Document]:
    queries = unseen + random.Random(1).sample(indexed, len(unseen))
    random.Random(2).shuffle(queries)
    return queries


def _measure(corpus: Corpus, entries: list[Entry], plan: Plan) -> Measured:
    indexed, unseen = corpus.hold_out()
    queries = _queries(indexed, unseen)
    singles = columns(queries[: plan.queries])[1]

    def share(entry: Entry, work: str, documents: list[Document]) -> list[Document]:
        """A slow peer's sample is spread over the corpus, whose parts may differ in length."""
        if work in entry.sampled and len(documents) > plan.sample:
            return random.Random(3).sample(documents, plan.sample)
        return documents

    def measure(trial: Callable[[Entry], float]) -> dict[str, float]:
        return timing.medians({each.name: partial(trial, each) for each in entries}, plan.rounds)

    for entry in entries:
        _bulk_add(entry, indexed[:_WARM_UP] if "add_many" in entry.sampled else indexed)
    times = {"add_many": measure(lambda e: _bulk_add(e, share(e, "add_many", corpus.documents)))}

    with contextlib.ExitStack() as stack:
        full = {entry.name: stack.enter_context(_filled(entry, indexed)) for entry in entries}
        found = {name: _matches(index, queries) for name, index in full.items()}
        for index in full.values():
            timing.each_seconds(index.query, singles[:_WARM_UP])
        times["query"] = measure(lambda e: timing.median_seconds(full[e.name].query, singles))
        times["query_many"] = measure(
            lambda e: _bulk_query(full[e.name], share(e, "query_many", queries))
        )
        fresh = {name: _renamed(unseen) for name in full}
        times["add"] = measure(
            lambda e: timing.median_seconds(
                full[e.name].add, itertools.islice(fresh[e.name], plan.adds)
            )
        )
        times[_LOOP] = measure(
            lambda e: timing.median_seconds(
                full[e.name].check_and_add, _shuffled(fresh[e.name], plan.adds)
            )
        )
    return Measured(times, found, {entry.name: entry.durable for entry in entries})


def _table(corpus: Corpus, runs: list[Measured], plan: Plan, bare_insert: float) -> Table:
    found, durable = runs[0].found, runs[0].durable
    times = {
        work: {
            name: statistics.median(run.times[work][name] for run in runs if name in run.durable)
            for name in durable
        }
        for work in runs[0].times
    }
    indexed, unseen = corpus.hold_out()
    queries = _queries(indexed, unseen)
    true = _true_matches(queries, indexed, corpus.unspaced)
    note = (
        f"{corpus.describe()}; medians of {plan.rounds} rounds, and for neardex and gaoya also of"
        f" {len(runs)} processes. Queries run against nine tenths of the corpus, and half of them"
        f" are unseen: {min(plan.queries, len(queries)):,} singly, {len(queries):,} in bulk."
        f" Lance's rate for bulk queries is on at most {plan.sample:,}"
        " documents. Recall and"
        f" precision are against {len(true):,} pairs with a true Jaccard of {THRESHOLD} or more,"
        " not counting a document's match with itself. A bare, durable SQLite transaction took"
        f" {bare_insert * 1e6:.0f} µs, which is the limit for a single add."
    )
    titles = [
        "Library", "Durable", "add_many, docs/s", "query, µs", "query_many, docs/s", "add, µs",
        f"{_LOOP}, µs", "Recall", "Precision",
    ]  # fmt: skip
    rows: list[list[Cell]] = [
        [
            name,
            "yes" if durable[name] else "no",
            1 / times["add_many"][name],
            times["query"][name] * 1e6,
            1 / times["query_many"][name],
            times["add"][name] * 1e6,
            times[_LOOP][name] * 1e6,
            truth.recall(found[name], true),
            truth.precision(found[name], true),
        ]
        for name in durable
    ]
    return Table(f"Compare: {corpus.name}", note, titles, rows, list(_figures(corpus.name, times)))


def _bulk_add(entry: Entry, documents: list[Document]) -> float:
    with contextlib.closing(entry.create()) as index:
        return timing.seconds(index.add_many, *columns(documents)) / len(documents)


def _bulk_query(index: Contender, queries: list[Document]) -> float:
    return timing.seconds(index.query_many, columns(queries)[1]) / len(queries)


@contextlib.contextmanager
def _filled(entry: Entry, documents: list[Document]) -> Iterator[Contender]:
    with contextlib.closing(entry.create()) as index:
        index.add_many(*columns(documents))
        yield index


def _renamed(documents: list[Document]) -> Iterator[Document]:
    for number, (_, text) in enumerate(itertools.cycle(documents)):
        yield f"single add {number}", text


def _shuffled(documents: Iterator[Document], count: int) -> list[Document]:
    """Shuffle the words, or failing that the characters, so that each text is new to the index."""
    shuffled = []
    for id, text in itertools.islice(documents, count):
        words, space = (text.split(), " ") if " " in text else (list(text), "")
        shuffled.append((id, space.join(random.Random(id).sample(words, len(words)))))
    return shuffled


def _bare_insert_seconds(scratch: Path) -> float:
    """The limit for a durable index: commit one row of a signature's size, and one counter."""
    with indexes.fresh_path(scratch) as path, contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = EXTRA;"
            "CREATE TABLE rows (data); CREATE TABLE counter (n); INSERT INTO counter VALUES (0)"
        )

        def insert(data: bytes) -> None:
            with database:
                database.execute("INSERT INTO rows VALUES (?)", (data,))
                database.execute("UPDATE counter SET n = n + 1")

        return timing.median_seconds(insert, [bytes(550)] * 2000)


def _matches(index: Contender, queries: list[Document]) -> set[tuple[str, str]]:
    ids, texts = columns(queries)
    answers = zip(ids, index.query_many(texts), strict=True)
    return {(id, other) for id, answer in answers for other in index.ids(answer) if other != id}


def _true_matches(
    queries: list[Document], indexed: list[Document], unspaced: bool
) -> set[tuple[str, str]]:
    shingles = shingling.shingler(unspaced)
    positions = truth.similar_sets(
        [set(shingles(text)) for _, text in queries],
        (set(shingles(text)) for _, text in indexed),
        THRESHOLD,
    )
    pairs = ((queries[query][0], indexed[document][0]) for query, document in positions)
    return {(a, b) for a, b in pairs if a != b}


def _figures(corpus: str, times: Times) -> Iterator[Figure]:
    for work, taken in times.items():
        for peer in taken:
            if peer not in (NEARDEX, POSTGRES):
                yield speedup(f"{work}, {corpus}", peer, taken[NEARDEX], taken[peer], _GOAL)
