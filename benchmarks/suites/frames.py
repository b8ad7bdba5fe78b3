"""`neardex.frames` on each type of table against `dedup` on tuples, its memory, and `join`."""

import random
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks import corpora, generator, processes, timing
from benchmarks import options as shared
from benchmarks.results import Table, speedup
from neardex import dedup, frames
from neardex.tuning.advice import with_typo

_LOAD = """
import sys, pyarrow as pa
from neardex import frames
table = pa.ipc.open_file(pa.OSFile(sys.argv[1])).read_all()
"""
_CALLS = {
    "duplicates": "frames.duplicates(table, 'text')",
    'duplicates, keep="longest"': "frames.duplicates(table, 'text', keep='longest')",
    "drop_duplicates": "frames.drop_duplicates(table, 'text')",
}
_ROWS_PER_CHUNK = 10_000


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_corpus(parser)
    shared.add_rounds(parser, 9)
    shared.add_count(parser, "--rows", 1_000_000, "of the table whose memory is measured")
    shared.add_count(parser, "--headlines", 10_000, "to join")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    for corpus in corpora.chosen(options, ["news", "tweets"]):
        yield _speed(corpus, options.rounds)
    yield _memory(options.rows, scratch / "table.arrow")
    if options.data:
        stories = corpora.load_named(options.data, ["reuters21578"], options.limit)
        headlines = filter(str.isupper, (text.partition("\n")[0] for _, text in stories))
        yield _join(list(dict.fromkeys(headlines))[: options.headlines])


def _speed(corpus: corpora.Corpus, rounds: int) -> Table:
    import datasets
    import polars

    _, texts = corpora.columns(corpus.documents)
    table = pa.table({"text": texts, "site": [row % 100 for row in range(len(texts))]})

    def kept_ids(**keywords: Any) -> list[str]:
        return [verdict.id for verdict in dedup(corpus.documents, **keywords) if verdict.kept]

    drop = partial(frames.drop_duplicates, on="text")
    calls = {
        "dedup on tuples": kept_ids,
        'dedup on tuples, keep="longest"': partial(kept_ids, keep="longest"),
        "Arrow": partial(drop, table),
        "pandas": partial(drop, table.to_pandas()),
        "pandas, object column": partial(drop, table.to_pandas().astype(object)),
        "polars": partial(drop, polars.from_arrow(table)),
        "Hugging Face": partial(drop, datasets.Dataset(table)),
        'Arrow, keep="longest"': partial(drop, table, keep="longest"),
        "Arrow, by 100 values": partial(drop, table, by="site"),
    }
    for call in calls.values():
        call()
    seconds = timing.medians(
        {name: partial(timing.seconds, call) for name, call in calls.items()}, rounds
    )
    tuples = seconds["dedup on tuples"]
    return Table(
        f"drop_duplicates on {corpus.name}",
        f"{corpus.describe()}. Medians of {rounds} rounds.",
        ["Input", "Rows a second", "Against tuples"],
        [[name, len(texts) / each, f"{tuples / each:.2f}x"] for name, each in seconds.items()],
        [
            speedup(
                f"drop_duplicates, {corpus.name}", "dedup on tuples", seconds["Arrow"], tuples, 1.2
            )
        ],
    )


def _memory(rows: int, path: Path) -> Table:
    schema, documents = pa.schema({"text": pa.string()}), generator.documents(0, rows)
    with pa.ipc.new_file(path, schema) as writer:
        while texts := [text for _, text in islice(documents, _ROWS_PER_CHUNK)]:
            writer.write_table(pa.table({"text": texts}))
    loading = processes.python("-c", _LOAD, path)
    costs = {name: processes.python("-c", _LOAD + call, path) for name, call in _CALLS.items()}
    return Table(
        "Memory beyond the table",
        f"An Arrow table of {rows:,} generated rows and {path.stat().st_size / 1e6:,.0f} MB. Each"
        " figure is for one process, less that of a process that only loads the table.",
        ["Call", "Seconds", "Peak MB"],
        [
            [name, cost.seconds - loading.seconds, cost.megabytes - loading.megabytes]
            for name, cost in costs.items()
        ],
    )


def _join(headlines: list[str]) -> Table:
    rng = random.Random(1)
    originals = pa.table({"headline": headlines})
    typed = pa.table({"headline": [with_typo(each, rng) for each in headlines]})
    rows = []
    for settings in {}, {"unit": "char", "k": 3}:
        join = partial(frames.join, typed, originals, "headline", **settings)
        found = sum(map(str.__eq__, headlines, join()["headline_right"].fill_null("").to_pylist()))
        rows.append(
            [str(settings or "The defaults"), f"{found / len(headlines):.1%}", timing.seconds(join)]
        )
    return Table(
        "join",
        f"{len(headlines):,} headlines, each with a typo, against their originals. The second row"
        " has the settings that `tune` advises.",
        ["Settings", "Joined to their original", "Seconds"],
        rows,
    )
