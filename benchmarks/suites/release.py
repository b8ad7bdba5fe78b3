"""This code beside an earlier release: the time of each call, and the size on disk."""

import contextlib
import uuid
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from benchmarks import baseline, corpora, crowds, generator, indexes, timing
from benchmarks import options as shared
from benchmarks.results import Table
from benchmarks.workers import Measurements
from neardex import Index
from tools.postgres_server import PostgresServer

_WARM_UP = 1500


def add_arguments(parser: ArgumentParser) -> None:
    baseline.add_argument(parser, required=True)
    parser.add_argument("--postgres", action="store_true", help="time PostgreSQL too")
    shared.add_data(parser)
    shared.add_rounds(parser, 5)
    shared.add_count(parser, "--calls", 200, "single calls of each kind a round")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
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
            title = f"Against the baseline: {name}"
            yield baseline.side_by_side(title, note, options.baseline, trial, at_least=1)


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
        yield {baseline.SIZE: index.info().size_bytes / len(indexed)}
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
