"""How long one-off commands take, and how long the first run compiles."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import files, generator, indexes, processes
from benchmarks import options as shared
from benchmarks.results import Cell, Figure, Table

_FIRST_RUN_DOCUMENTS = 5000  # Enough to need the kernels that write and search segments.


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_count(parser, "--documents", 1_000_000, "in the index that is queried")
    shared.add_rounds(parser, 9)
    shared.add_choices(parser, "--compile", ["add", "query", "dedup"], "first runs to time")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    index = indexes.build(scratch / "index.db", generator.documents(0, options.documents))
    _, text = next(generator.documents(options.documents // 2, options.documents))
    query = ("query", index, "--text", text)
    yield _one_off(query, options)
    if options.compile:
        yield _first_runs(query, options.compile, scratch)


def _one_off(query: tuple[object, ...], options: Namespace) -> Table:
    trials = {
        "neardex --help": partial(processes.neardex, "--help"),
        "neardex query": partial(processes.neardex, *query),
        "python -c pass": partial(processes.python, "-c", "pass"),
    }
    processes.costs(trials, 1)
    costs = processes.costs(trials, options.rounds)
    return Table(
        "Start-up",
        f"Whole processes, with the files in the system's cache; medians of {options.rounds}"
        f" rounds. The index holds {options.documents:,} documents.",
        ["Command", "Seconds", "Peak MB"],
        [[name, *cost] for name, cost in costs.items()],
    )


def _first_runs(query: tuple[object, ...], names: list[str], scratch: Path) -> Table:
    source = files.write(scratch, "few", "jsonl", generator.documents(0, _FIRST_RUN_DOCUMENTS))

    def seconds(name: str) -> float:
        with indexes.fresh_path(scratch) as path:
            commands = {
                "add": ("add", path, source),
                "query": query,
                "dedup": ("dedup", source, "-o", path.with_name("kept.jsonl")),
            }
            env = {"NUMBA_CACHE_DIR": str(scratch / f"compiled-{name}")}
            return processes.neardex(*commands[name], env=env).seconds

    rows: list[list[Cell]] = []
    figures = []
    for name in names:
        first, second = seconds(name), seconds(name)
        rows.append([f"neardex {name}", first, second])
        figures.append(Figure(f"Compiling for {name}", first - second, " s", at_most=10))
    note = "Each command starts from its own empty NUMBA_CACHE_DIR."
    return Table("First run", note, ["Command", "First run, s", "Second run, s"], rows, figures)
