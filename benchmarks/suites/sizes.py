"""The disk that a document takes, and the time and memory that one huge text takes."""

import contextlib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import corpora, generator, indexes, processes
from benchmarks import options as shared
from benchmarks.results import Cell, Table
from neardex import Index
from tools.postgres_server import PostgresServer

_SETTINGS = {
    "default": {},
    "store_text": {"store_text": True},
    "passages": {"passages": True},
    "both": {"store_text": True, "passages": True},
}


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_count(parser, "--documents", 200_000, "in each index")
    parser.add_argument("--postgres", action="store_true", help="add PostgreSQL")
    shared.add_count(parser, "--megabytes", 50, "of the longest text")
    shared.add_rounds(parser, 3)


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    yield _disk(options, scratch)
    yield _one_text(options, scratch)


def _disk(options: Namespace, scratch: Path) -> Table:
    def size(location: Path | str, name: str) -> float:
        with Index(location, name=name, **_SETTINGS[name]) as index:
            index.add_many(generator.with_random_ids(generator.documents(0, options.documents)))
            return index.info().size_bytes / len(index)

    rows: list[list[Cell]] = []
    with PostgresServer() if options.postgres else contextlib.nullcontext() as server:
        for name in _SETTINGS:
            with indexes.fresh_path(scratch) as path:
                rows.append([name, size(path, name), server and size(server.url, name)])
    return Table(
        "Bytes a document",
        f"{options.documents:,} generated documents, as `info` reports them after one `add_many`.",
        ["Settings", "SQLite", "PostgreSQL"],
        rows,
    )


def _one_text(options: Namespace, scratch: Path) -> Table:
    rows: list[list[Cell]] = []
    for megabytes in (options.megabytes / share for share in (10, 2, 1)):
        parts = generator.documents(0, corpora.count_for(megabytes))
        (source := scratch / "long.txt").write_text("\n".join(text for _, text in parts))
        add = partial(indexes.add_command, scratch, source)
        trials = {"default": add, "both": partial(add, "--store-text", "--passages")}
        costs = processes.costs(trials, options.rounds)
        rows.append([source.stat().st_size / 1e6, *costs["default"], *costs["both"]])
    return Table(
        "One long text",
        f"The whole `neardex add` process; medians of {options.rounds} rounds.",
        ["Text, MB", "Seconds", "Peak MB", "Seconds, with text and passages", "Peak MB, with them"],
        rows,
    )
