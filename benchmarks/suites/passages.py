"""The cost of indexing passages, and `find_passages` against datasketch's LSH Ensemble."""

import random
import statistics
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import corpora, indexes, timing
from benchmarks import options as shared
from benchmarks.contenders import roster
from benchmarks.corpora import Corpus, Document
from benchmarks.results import Cell, Figure, Table, speedup
from neardex import Index

Finder = Callable[[str], list[str]]

_PEER = "datasketch"
_EXCERPT = 60
_KINDS = {
    # The words copied (None for all), and how many other words surround each of them.
    "an excerpt alone": (_EXCERPT, 0),
    "an excerpt in a short text": (_EXCERPT, 0.5),
    "an excerpt in a long text": (_EXCERPT, 5),
    "a whole document in a longer text": (None, 2),
}


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_corpus(parser)
    shared.add_choices(parser, "--peers", [_PEER], "give none to time neardex alone")
    shared.add_rounds(parser, 3)
    shared.add_count(parser, "--queries", 200, "of each kind")
    parser.add_argument("--containment", type=float, default=0.5, help="the ensemble's threshold")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    for corpus in corpora.chosen(options, ["news"]):
        yield _adding(corpus, options.rounds, scratch)
        yield _finding(corpus, options, scratch)


def _adding(corpus: Corpus, rounds: int, scratch: Path) -> Table:
    add = partial(indexes.add_many_seconds, scratch, corpus.documents)
    trials = {"plain": add, "with passages": partial(add, passages=True)}
    timing.interleave(trials, 1)
    times = timing.medians(trials, rounds)
    share = times["plain"] / times["with passages"]
    return Table(
        f"Adding passages: {corpus.name}",
        f"{corpus.describe()}; medians of {rounds} rounds.",
        ["Index", "add_many, docs/s"],
        [[name, len(corpus.documents) / taken] for name, taken in times.items()],
        [Figure("Rate with passages against the plain rate", share, "x", at_least=1 / 3)],
    )


def _planted(
    indexed: list[Document], unseen: list[Document], count: int, copied: int | None, others: float
) -> list[Document]:
    """Queries, each under the id of the document that it copies from."""
    rng = random.Random(0)
    filler = [word for _, text in unseen for word in text.split()]
    sources = [each for each in indexed if len(each[1].split(None, _EXCERPT)) > _EXCERPT]
    if not sources:
        raise SystemExit(f"No document has more than {_EXCERPT} words to take an excerpt from.")

    def run_of(words: list[str], length: int) -> list[str]:
        start = rng.randint(0, max(len(words) - length, 0))
        return words[start : start + length]

    queries = []
    for id, text in rng.choices(sources, k=count):
        words = run_of(text.split(), copied) if copied else text.split()
        around = run_of(filler, round(len(words) * others))
        cut = rng.randint(0, len(around))
        queries.append((id, " ".join(around[:cut] + words + around[cut:])))
    return queries


def _finding(corpus: Corpus, options: Namespace, scratch: Path) -> Table:
    indexed, unseen = corpus.hold_out()
    rows: list[list[Cell]] = []
    figures = []
    with indexes.fresh_path(scratch) as path, Index(path, passages=True) as index:
        index.add_many(indexed)
        finders: dict[str, Finder] = {"neardex": lambda t: [m.id for m in index.find_passages(t)]}
        if roster.installed(options.peers):
            from benchmarks.contenders.with_datasketch import Ensemble

            finders[_PEER] = Ensemble(indexed, options.containment).query
        recalls: dict[str, list[float]] = {name: [] for name in finders}
        for kind, shape in _KINDS.items():
            queries = _planted(indexed, unseen, options.queries, *shape)
            texts = [text for _, text in queries]
            answers = {name: list(map(find, texts)) for name, find in finders.items()}
            trials = {name: partial(timing.median_seconds, f, texts) for name, f in finders.items()}
            times = timing.medians(trials, options.rounds)
            for name, found in answers.items():
                hits = (id in each for (id, _), each in zip(queries, found, strict=True))
                recalls[name].append(statistics.fmean(hits))
                listed = statistics.fmean(map(len, found))
                rows.append([kind, name, times[name] * 1e6, recalls[name][-1], listed])
            if _PEER in times:
                label = f"find_passages, {kind}"
                figures.append(speedup(label, _PEER, times["neardex"], times[_PEER], 2))
    theirs = statistics.fmean(recalls[_PEER]) if _PEER in recalls else None
    ours = statistics.fmean(recalls["neardex"])
    figures.append(Figure("Recall over all kinds, held to the ensemble's", ours, at_least=theirs))
    return Table(
        f"Finding passages: {corpus.name}",
        f"{len(indexed):,} documents indexed; {options.queries:,} queries of each kind, from raw"
        f" text. An excerpt is {_EXCERPT} words. Recall is the share of queries that list their"
        f" source. MinHashLSHEnsemble asks that a document hold {options.containment} of the query,"
        " so the last two kinds lie outside what it is built for.",
        ["Query", "Library", "Median, µs", "Recall", "Documents listed"],
        rows,
        figures,
    )
