"""`neardex add` on large files, against `add_many` on the same texts in memory."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import corpora, files, generator, indexes, processes
from benchmarks import options as shared
from benchmarks.results import Cell, Figure, Table

_TARGETS = {"jsonl": 0.6, "parquet": 0.6, "csv": 0.3}
_SMALLER = 4


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_count(parser, "--megabytes", 1000, "of text in each file")
    shared.add_choices(parser, "--formats", list(_TARGETS), "the files to write and add")
    shared.add_rounds(parser, 3)


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    documents = list(generator.documents(0, corpora.count_for(options.megabytes)))
    part = documents[: len(documents) // _SMALLER]
    trials = {"add_many": lambda: processes.Cost(indexes.add_many_seconds(scratch, documents))}
    indexes.add_many_seconds(scratch, part)
    smaller = {}
    for format in options.formats:
        smaller[format] = indexes.add_command(scratch, files.write(scratch, "part", format, part))
        source = files.write(scratch, "all", format, documents)
        trials[format] = partial(indexes.add_command, scratch, source)
    costs = processes.costs(trials, options.rounds)

    rows: list[list[Cell]] = [
        [name, seconds, len(documents) / seconds, peak, smaller[name].megabytes if peak else None]
        for name, (seconds, peak) in costs.items()
    ]
    figures = []
    for format in options.formats:
        share = costs["add_many"].seconds / costs[format].seconds
        growth = costs[format].megabytes / smaller[format].megabytes
        figures += [
            Figure(f"{format}: rate against add_many", share, "x", at_least=_TARGETS[format]),
            Figure(f"{format}: peak memory for {_SMALLER} times the input", growth, "x"),
        ]
    yield Table(
        "Adding large files",
        f"{len(documents):,} generated documents, {options.megabytes:,} MB of text; medians of"
        f" {options.rounds} rounds. A file's time is that of the whole `neardex add` process.",
        ["Source", "Seconds", "Docs/s", "Peak MB", f"Peak MB on 1/{_SMALLER} of it"],
        rows,
        figures,
    )
