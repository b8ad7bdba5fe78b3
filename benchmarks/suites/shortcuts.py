"""The inputs on which one of the engine's shortcuts makes a large difference.

Every answer would be the same without these shortcuts, so no test notices when one stops working.
This suite does, by timing each input beside an earlier commit.
"""

import contextlib
import sqlite3
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import baseline, crowds, generator, indexes, timing
from benchmarks import options as shared
from benchmarks.results import Table
from benchmarks.workers import Measurements
from neardex import Index, warm_up

_QUERIES = 20
_SMALL_CACHE_BYTES_PER_DOCUMENT = 50  # The key filters fit in this, and most postings do not.


def add_arguments(parser: ArgumentParser) -> None:
    baseline.add_argument(parser, required=True)
    shared.add_choices(parser, "--parts", list(_PARTS), "the tables to make")
    shared.add_rounds(parser, 5)
    shared.add_count(parser, "--documents", 200_000, "documents in the large index")
    shared.add_count(parser, "--templated", 20_000, "texts on one template")
    shared.add_count(parser, "--copies", 50_000, "stored copies of one text")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    sizes = {"large": options.documents, "template": options.templated, "copies": options.copies}
    for part in options.parts:
        title, trial = _PARTS[part]
        yield baseline.side_by_side(
            f"Shortcuts: {title}",
            f"{sizes[part]:,} documents; medians of {options.rounds} rounds.",
            options.baseline,
            partial(trial, scratch, sizes[part], options.rounds),
            at_least=1 / 1.1,
        )


def _large_index(scratch: Path, count: int, rounds: int) -> Iterator[Measurements]:
    warm_up()
    documents = list(generator.with_random_ids(generator.documents(0, count)))
    stored = [text for _, text in documents[:: max(count // 2000, 1)]]
    strangers = [text for _, text in generator.documents(0, _QUERIES, seed=9, duplicate_share=0)]
    for _ in range(rounds):
        seconds = indexes.add_many_seconds(scratch, documents)
        yield {"add_many (one statement for many rows; sorting)": seconds}
    with contextlib.ExitStack() as stack:
        path = indexes.build(stack.enter_context(indexes.fresh_path(scratch)), documents)
        cache_bytes = _SMALL_CACHE_BYTES_PER_DOCUMENT * count
        index, small, uncached = (
            stack.enter_context(Index(path, **options))
            for options in ({}, {"cache_bytes": cache_bytes}, {"cache_bytes": 0})
        )
        connection = stack.enter_context(contextlib.closing(sqlite3.connect(path)))
        joined = stack.enter_context(Index(connection))
        nearest = partial(index.query, threshold=0, limit=5)
        some = stored[:_QUERIES]
        queries = {
            "query at 0.3 (short signatures)": (partial(index.query, threshold=0.3), some),
            "the same on a caller's connection": (partial(joined.query, threshold=0.3), some),
            "the five nearest (extra bits)": (nearest, some),
            "the five nearest to a text like no other": (nearest, ["zzz yyy xxx"] * 3),
            "query beyond the cache (key filters)": (small.query, stored),
            "query at 0.3 with no cache (signatures by column)": (
                partial(uncached.query, threshold=0.3),
                strangers[:3],
            ),
        }
        for query, texts in queries.values():
            timing.each_seconds(query, texts)
        for _ in range(rounds):
            for name, (query, texts) in queries.items():
                yield {name: timing.median_seconds(query, texts)}
            yield {"pairs (shared keys)": timing.seconds(lambda: list(index.pairs()))}


def _one_template(scratch: Path, count: int, rounds: int) -> Iterator[Measurements]:
    warm_up()
    documents = list(crowds.on_one_template(count))
    texts = [text for _, text in documents[:: max(count // 200, 1)]]
    for _ in range(rounds):
        with indexes.fresh_path(scratch) as path, Index(path) as index:
            seconds = timing.seconds(lambda: list(index.dedup(documents)))
            yield {"dedup (bit planes; short signatures)": seconds}
            yield {"clusters (bit planes)": timing.seconds(lambda: list(index.clusters()))}
            timing.each_seconds(index.query, texts)
            yield {"query (short signatures)": timing.median_seconds(index.query, texts)}
            seconds = timing.seconds(lambda: list(index.query_many(texts)))
            yield {"query_many (short signatures)": seconds}


def _copies(scratch: Path, count: int, rounds: int) -> Iterator[Measurements]:
    warm_up()
    documents = crowds.copies(count)
    with indexes.fresh_path(scratch) as path, Index(indexes.build(path, documents)) as index:
        query, texts = partial(index.query, limit=1), [documents[0][1]] * 5
        timing.each_seconds(query, texts)
        for _ in range(rounds):
            yield {"query with limit=1 (copies chosen in SQL)": timing.median_seconds(query, texts)}


_PARTS = {
    "large": ("a large index", _large_index),
    "template": ("texts on one template", _one_template),
    "copies": ("copies of one text", _copies),
}
