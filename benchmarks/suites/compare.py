"""neardex, gaoya, rensa and datasketch side by side, from raw text, on any corpus."""

import contextlib
import itertools
import random
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import corpora, indexes, shingling, timing, truth
from benchmarks import options as shared
from benchmarks.contenders import roster
from benchmarks.contenders.base import THRESHOLD, Contender
from benchmarks.contenders.roster import NEARDEX, POSTGRES, REDIS, Entry
from benchmarks.corpora import Corpus, Document
from benchmarks.results import Cell, Figure, Table, speedup

Times = dict[str, dict[str, float]]
"""Seconds per document, by work and then by contender."""

_WARM_UP = 50
_TARGETS = {
    ("query", REDIS): 10,
    ("query", "gaoya"): 0.5,
    ("query_many", "gaoya"): 2,
    ("add", REDIS): 4,
}
_BULK_TARGETS = {
    "news": {"gaoya": 2, REDIS: 50},
    "tweets": {"gaoya": 0.6},
    "licences": {"gaoya": 1.5},
    "chinese": {"gaoya": 1.5},
    "udhr": {"gaoya": 1.5},
}
_POSTGRES_TARGETS = {"add_many": 10, "query": 2}


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_corpus(parser)
    shared.add_choices(parser, "--corpora", corpora.NAMES, "which ones, with --data")
    shared.add_choices(parser, "--peers", roster.PEERS, "redis is datasketch on Redis")
    parser.add_argument("--postgres", action="store_true", help="add neardex on PostgreSQL")
    shared.add_rounds(parser, 5)
    shared.add_count(parser, "--queries", 500, "single queries a round")
    shared.add_count(parser, "--adds", 30, "single adds a round")
    shared.add_count(parser, "--sample", 1000, "documents in datasketch's bulk calls")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    for corpus in corpora.chosen(options, options.corpora):
        if len(corpus.documents) < 2:
            options.error(f"{corpus.name} has fewer than two documents")
        with (
            indexes.fresh_path(scratch) as path,
            roster.entries(options.peers, options.postgres, corpus.unspaced, path.parent) as found,
        ):
            yield _compare(corpus, found, options)


def _compare(corpus: Corpus, entries: list[Entry], options: Namespace) -> Table:
    indexed, unseen = corpus.hold_out()
    queries = unseen + random.Random(1).sample(indexed, len(unseen))
    random.Random(2).shuffle(queries)
    singles = _columns(queries[: options.queries])[1]

    def share(entry: Entry, documents: list[Document]) -> list[Document]:
        """A slow peer's sample is spread over the corpus, whose parts may differ in length."""
        if entry.slow and len(documents) > options.sample:
            return random.Random(3).sample(documents, options.sample)
        return documents

    def measure(trial: Callable[[Entry], float]) -> dict[str, float]:
        return timing.medians({each.name: partial(trial, each) for each in entries}, options.rounds)

    for entry in entries:
        _bulk_add(entry, indexed[:_WARM_UP] if entry.slow else indexed)
    times = {"add_many": measure(lambda entry: _bulk_add(entry, share(entry, corpus.documents)))}

    with contextlib.ExitStack() as stack:
        full = {entry.name: stack.enter_context(_filled(entry, indexed)) for entry in entries}
        found = {name: _matches(index, queries) for name, index in full.items()}
        for index in full.values():
            timing.each_seconds(index.query, singles[:_WARM_UP])
        times["query"] = measure(lambda e: timing.median_seconds(full[e.name].query, singles))
        times["query_many"] = measure(lambda e: _bulk_query(full[e.name], share(e, queries)))
        fresh = {name: _renamed(unseen) for name in full}
        times["add"] = measure(
            lambda e: timing.median_seconds(
                full[e.name].add, itertools.islice(fresh[e.name], options.adds)
            )
        )

    true = _true_matches(queries, indexed, corpus.unspaced)
    note = (
        f"{corpus.describe()}; medians of {options.rounds} rounds. Queries run against nine tenths"
        f" of the corpus, and half of them are unseen: {len(singles):,} singly, {len(queries):,} in"
        f" bulk. datasketch's bulk rates are on at most {options.sample:,} documents. Recall and"
        f" precision are against {len(true):,} pairs with a true Jaccard of {THRESHOLD} or more,"
        " not counting a document's match with itself."
    )
    columns = [
        "Library", "Durable", "add_many, docs/s", "query, µs", "query_many, docs/s", "add, µs",
        "Recall", "Precision",
    ]  # fmt: skip
    rows: list[list[Cell]] = [
        [
            name,
            "yes" if durable else "no",
            1 / times["add_many"][name],
            times["query"][name] * 1e6,
            1 / times["query_many"][name],
            times["add"][name] * 1e6,
            truth.recall(found[name], true),
            truth.precision(found[name], true),
        ]
        for name, _, durable, _ in entries
    ]
    return Table(f"Compare: {corpus.name}", note, columns, rows, list(_figures(corpus.name, times)))


def _columns(documents: list[Document]) -> tuple[list[str], list[str]]:
    return [id for id, _ in documents], [text for _, text in documents]


def _bulk_add(entry: Entry, documents: list[Document]) -> float:
    with contextlib.closing(entry.create()) as index:
        return timing.seconds(index.add_many, *_columns(documents)) / len(documents)


def _bulk_query(index: Contender, queries: list[Document]) -> float:
    return timing.seconds(index.query_many, _columns(queries)[1]) / len(queries)


@contextlib.contextmanager
def _filled(entry: Entry, documents: list[Document]) -> Iterator[Contender]:
    with contextlib.closing(entry.create()) as index:
        index.add_many(*_columns(documents))
        yield index


def _renamed(documents: list[Document]) -> Iterator[Document]:
    for number, (_, text) in enumerate(itertools.cycle(documents)):
        yield f"single add {number}", text


def _matches(index: Contender, queries: list[Document]) -> set[tuple[str, str]]:
    ids, texts = _columns(queries)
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
    targets = {("add_many", peer): each for peer, each in _BULK_TARGETS.get(corpus, {}).items()}
    targets |= _TARGETS
    for work, taken in times.items():
        for peer in taken:
            if peer not in (NEARDEX, POSTGRES):
                target = targets.get((work, peer))
                yield speedup(f"{work}, {corpus}", peer, taken[NEARDEX], taken[peer], target)
    for work, target in _POSTGRES_TARGETS.items():
        if POSTGRES in (taken := times[work]) and REDIS in taken:
            label = f"{work} on PostgreSQL, {corpus}"
            yield speedup(label, REDIS, taken[POSTGRES], taken[REDIS], target)
