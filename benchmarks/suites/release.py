"""This code beside an earlier release: single calls, size on disk, and texts that are all alike."""

import contextlib
import uuid
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from benchmarks import baseline, corpora, crowds, generator, indexes, timing, workers
from benchmarks import options as shared
from benchmarks.contenders.roster import NEARDEX
from benchmarks.results import Cell, Figure, Table
from benchmarks.workers import Environment, Measurements, Trial
from neardex import Index
from tools.postgres_server import PostgresServer

_WARM_UP = 1500
_SIZE = "bytes a document"
_CROWD_TARGET = 10


def add_arguments(parser: ArgumentParser) -> None:
    baseline.add_argument(parser, required=True)
    shared.add_choices(parser, "--parts", list(_PARTS), "the tables to make")
    parser.add_argument("--postgres", action="store_true", help="add PostgreSQL to `calls`")
    shared.add_data(parser)
    shared.add_rounds(parser, 5)
    shared.add_count(parser, "--calls", 200, "single calls of each kind a round")
    shared.add_count(parser, "--crowd-rounds", 1, "rounds of the part `crowds`, which are slow")
    shared.add_count(parser, "--templated", 20_000, "texts on one template")
    shared.add_count(parser, "--copies", 100_000, "stored copies of one text")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    for part in options.parts:
        yield from _PARTS[part](options, scratch)


def _side_by_side(title: str, note: str, options: Namespace, trial: Trial, target: float) -> Table:
    measured = workers.medians(
        {NEARDEX: (Environment(), trial), baseline.NAME: (options.baseline, trial)}
    )
    rows: list[list[Cell]] = []
    figures = []
    for work, ours in measured[NEARDEX].items():
        theirs = measured[baseline.NAME][work]
        if work == _SIZE:
            rows.append([work, ours, theirs])
            figures.append(Figure("Size against the baseline", ours / theirs, "x", at_most=1))
        else:
            rows.append([f"{work}, ms", ours * 1e3, theirs * 1e3])
            figures.append(baseline.speedup(work, ours, theirs, target))
    return Table(title, note, ["Work", NEARDEX, baseline.NAME], rows, figures)


def _calls(options: Namespace, scratch: Path) -> Iterator[Table]:
    corpus = corpora.named("news" if options.data else "generated", options.data, options.limit)
    note = (
        f"{corpus.name}: {corpus.describe()}, with default settings; medians of {options.rounds}"
        " rounds."
    )
    with PostgresServer() if options.postgres else contextlib.nullcontext() as server:
        databases = {"SQLite": (None, False)}
        if server:
            databases["PostgreSQL by URL"] = (server.url, False)
            databases["PostgreSQL by Engine"] = (server.url, True)
        for name, where in databases.items():
            trial = partial(_calls_trial, scratch, *where, corpus, options.rounds, options.calls)
            yield _side_by_side(f"Against the baseline: {name}", note, options, trial, 1)


@contextlib.contextmanager
def _empty_index(scratch: Path, url: str | None = None, by_engine: bool = False) -> Iterator[Index]:
    with contextlib.ExitStack() as stack:
        if url is None:
            yield stack.enter_context(Index(stack.enter_context(indexes.fresh_path(scratch))))
            return
        location: str | sa.Engine = url
        if by_engine:
            location = sa.create_engine(sa.make_url(url).set(drivername="postgresql+psycopg"))
            stack.callback(location.dispose)
        yield stack.enter_context(Index(location, name=f"run{uuid.uuid4().hex[:8]}"))


def _load_kernels(scratch: Path) -> None:
    documents = list(crowds.on_one_template(_WARM_UP))
    with _empty_index(scratch) as index:
        list(index.dedup(documents))
        index.add_many(generator.documents(_WARM_UP, 10 * _WARM_UP))
        list(index.pairs())
        list(index.clusters())
        index.query(documents[0][1], limit=1)


def _calls_trial(
    scratch: Path, url: str | None, by_engine: bool, corpus: corpora.Corpus, rounds: int, calls: int
) -> Iterator[Measurements]:
    _load_kernels(scratch)
    indexed, unseen = corpus.hold_out()
    stored = indexed[:: max(len(indexed) // calls, 1)][:calls]
    texts = [text for pair in zip(stored, unseen, strict=False) for _, text in pair][:calls]
    with _empty_index(scratch, url, by_engine) as index:
        index.add_many(indexed)
        yield {_SIZE: index.info().size_bytes / len(indexed)}
        timing.each_seconds(index.query, texts)
        for _ in range(rounds):
            yield {"query": timing.median_seconds(index.query, texts)}
            yield {"get": timing.median_seconds(index.get, [id for id, _ in stored])}
            yield {"pairs": timing.seconds(lambda: list(index.pairs()))}
            yield {"clusters": timing.seconds(lambda: list(index.clusters()))}
        for turn in range(rounds):
            fresh = [(f"{turn} {id}", text) for id, text in unseen[:calls]]
            yield {"add": timing.median_seconds(lambda document: index.add(*document), fresh)}
    for _ in range(rounds):
        with _empty_index(scratch, url, by_engine) as index:
            yield {"add_many": timing.seconds(index.add_many, indexed)}


def _crowds(options: Namespace, scratch: Path) -> Iterator[Table]:
    note = (
        f"{options.templated:,} texts on one template, any two of which have a Jaccard of 0.5, and"
        f" {options.copies:,} copies of one text. Rounds: {options.crowd_rounds}."
    )
    trial = partial(_crowds_trial, scratch, options.templated, options.copies, options.crowd_rounds)
    yield _side_by_side("Against the baseline: crowds", note, options, trial, _CROWD_TARGET)


def _crowds_trial(
    scratch: Path, templated: int, copies: int, rounds: int
) -> Iterator[Measurements]:
    _load_kernels(scratch)
    documents = list(crowds.on_one_template(templated))
    for _ in range(rounds):
        with _empty_index(scratch) as index:
            yield {"dedup on one template": timing.seconds(lambda: list(index.dedup(documents)))}
        with _empty_index(scratch) as index:
            index.add_many(documents)
            yield {"clusters on one template": timing.seconds(lambda: list(index.clusters()))}
    documents = crowds.copies(copies)
    with _empty_index(scratch) as index:
        index.add_many(documents)
        query = partial(index.query, limit=1)
        query(documents[0][1])
        for _ in range(rounds):
            yield {"query(limit=1) on copies": timing.median_seconds(query, [documents[0][1]] * 5)}


_PARTS = {"calls": _calls, "crowds": _crowds}
