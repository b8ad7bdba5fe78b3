"""This code beside an earlier release: the time of each call, and the size on disk."""

import contextlib
import random
import sqlite3
import statistics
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
_FAMILY = 6
_SIX_MATCHES, _AFTER_WRITE = "query_many, six matches each", "query after a write"
_TARGETS = {"add": 1.7, "add_if_new": 2, "assign": 2, _AFTER_WRITE: 2.5, "query through using": 2.5}
_CORPUS_TARGETS = {
    "news": {"query": 1.6, "query_many": 1.2, _SIX_MATCHES: 1.7, "add_many": 1.1},
    "tweets": {"query": 1.8, "add_many": 1.3},
    "earnings": {"add_many": 1.25},
}


def add_arguments(parser: ArgumentParser) -> None:
    baseline.add_argument(parser, required=True)
    parser.add_argument("--postgres", action="store_true", help="time PostgreSQL too")
    shared.add_data(parser)
    shared.add_choices(parser, "--corpora", list(_CORPUS_TARGETS), "which ones, with --data")
    shared.add_rounds(parser, 5)
    shared.add_count(parser, "--calls", 200, "single calls of each kind a round")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    with PostgresServer() if options.postgres else contextlib.nullcontext() as server:
        runs = [("SQLite", None, False, name) for name in (options.corpora if options.data else [])]
        runs = runs or [("SQLite", None, False, "generated")]
        if server:
            first = runs[0][-1]
            runs += [("PostgreSQL by URL", server.url, False, first)]
            runs += [("PostgreSQL by Engine", server.url, True, first)]
        for database, url, by_engine, name in runs:
            corpus = corpora.named(name, options.data, options.limit)
            corpus = corpus._replace(documents=list(generator.with_random_ids(corpus.documents)))
            note = (
                f"{corpus.describe()}, with default settings; medians of {options.rounds} rounds."
            )
            trial = partial(_trial, scratch, url, by_engine, corpus, options.rounds, options.calls)
            targets = {} if url else _TARGETS | _CORPUS_TARGETS.get(name, {})
            title = f"Against the baseline: {name} on {database}"
            yield baseline.side_by_side(title, note, options.baseline, trial, 1, targets)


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


def _trial(
    scratch: Path, url: str | None, by_engine: bool, corpus: corpora.Corpus, rounds: int, calls: int
) -> Iterator[Measurements]:
    _load_kernels(scratch)
    indexed, unseen = corpus.hold_out()
    stored = indexed[:: max(len(indexed) // calls, 1)][:calls]
    texts = [text for pair in zip(stored, unseen, strict=False) for _, text in pair][:calls]
    many_texts = [text for _, text in unseen + indexed[::9]]
    with _empty_index(scratch, url, by_engine) as index:
        index.add_many(indexed)
        yield {baseline.SIZE: index.info().size_bytes / len(indexed)}
        timing.each_seconds(index.query, texts)
        for _ in range(rounds):
            yield {"query": timing.median_seconds(index.query, texts)}
            yield {"query_many": timing.seconds(lambda: list(index.query_many(many_texts)))}
            yield {"get": timing.median_seconds(index.get, [id for id, _ in stored])}
            yield {"pairs": timing.seconds(lambda: list(index.pairs()))}
            yield {"clusters": timing.seconds(lambda: list(index.clusters()))}
        for _ in range(rounds if index.path else 0):
            with contextlib.closing(sqlite3.connect(index.path)) as connection:
                seconds = timing.median_seconds(lambda x: index.using(connection).query(x), texts)
                yield {"query through using": seconds}
        yield from _single_writes(index, [text for _, text in unseen], rounds, calls)
    for _ in range(rounds):
        with _empty_index(scratch, url, by_engine) as index:
            yield {"add_many": timing.seconds(index.add_many, indexed)}
    with _empty_index(scratch, url, by_engine) as index:
        originals = indexed[::_FAMILY]
        copies = ((f"{id} {n}", text + "." * n) for n in range(_FAMILY) for id, text in originals)
        index.add_many(copies)
        queries = [text for _, text in originals]
        for _ in range(rounds):
            yield {_SIX_MATCHES: timing.seconds(lambda: list(index.query_many(queries)))}


def _single_writes(
    index: Index, texts: list[str], rounds: int, calls: int
) -> Iterator[Measurements]:
    """Each text is shuffled anew, so that nearly every document is new to the index."""
    rng = random.Random(0)

    def new_documents() -> list[corpora.Document]:
        words = [text.split() for text in rng.choices(texts, k=calls)]
        return [(rng.randbytes(16).hex(), " ".join(rng.sample(each, len(each)))) for each in words]

    def query_then_add(document: corpora.Document) -> float:
        seconds = timing.clock(index.query, document[1])
        index.add(*document)
        return seconds

    for _ in range(rounds):
        for call in (index.add, index.add_if_new):
            yield {call.__name__: timing.median_seconds(lambda d, f=call: f(*d), new_documents())}
        yield {_AFTER_WRITE: statistics.median(map(query_then_add, new_documents()))}
    for _ in range(rounds):  # These come last, since an index with groups has more to look up.
        yield {"assign": timing.median_seconds(lambda d: index.assign(*d), new_documents())}
