"""`neardex dedup` on a large file against an earlier release, and on records of one template."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import baseline, corpora, crowds, files, generator, processes
from benchmarks import options as shared
from benchmarks.results import Cell, Figure, Table
from benchmarks.workers import Environment

_WARM_UP = 5000


def add_arguments(parser: ArgumentParser) -> None:
    baseline.add_argument(parser, required=False)
    shared.add_rounds(parser, 3)
    shared.add_count(parser, "--megabytes", 1000, "of text in the file")
    shared.add_count(parser, "--templated", 1_000_000, "records on one template")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    yield _large_file(options, scratch)
    yield _one_template(options.templated, scratch)


def _dedup(environment: Environment, source: Path, kept: Path) -> processes.Cost:
    kept.unlink(missing_ok=True)
    env = {"PYTHONPATH": environment.source} if environment.source else {}
    return processes.run(environment.python, "-m", "neardex", "dedup", source, "-o", kept, env=env)


def _line_count(path: Path) -> int:
    with path.open("rb") as lines:
        return sum(1 for _ in lines)


def _large_file(options: Namespace, folder: Path) -> Table:
    count = corpora.count_for(options.megabytes)
    small = files.write(folder, "small", "jsonl", generator.documents(0, _WARM_UP))
    source = files.write(folder, "large", "jsonl", generator.documents(0, count))
    releases = {"neardex": Environment()} | {baseline.NAME: options.baseline}
    trials = {}
    for name, environment in releases.items():
        if environment:
            _dedup(environment, small, folder / f"{name}.jsonl")
            trials[name] = partial(_dedup, environment, source, folder / f"{name}.jsonl")
    costs = processes.costs(trials, options.rounds)
    rows: list[list[Cell]] = [
        [name, count, *cost, count - _line_count(folder / f"{name}.jsonl")]
        for name, cost in costs.items()
    ]
    figures = []
    if theirs := costs.get(baseline.NAME):
        seconds, megabytes = costs["neardex"]
        figures = [
            Figure("Time against the baseline", seconds / theirs.seconds, "x", at_most=1.2),
            Figure("Memory against the baseline", megabytes / theirs.megabytes, "x", at_most=1),
        ]
    note = (
        f"Whole processes on {options.megabytes:,} MB of generated text in JSON Lines; medians of"
        f" {options.rounds} rounds."
    )
    return Table(
        "Dedup", note, ["Release", "Records", "Seconds", "Peak MB", "Dropped"], rows, figures
    )


def _one_template(count: int, folder: Path) -> Table:
    rows: list[list[Cell]] = []
    for size in count // 4, count:
        source = files.write(folder, "template", "jsonl", crowds.after_one_prompt(size))
        cost = _dedup(Environment(), source, folder / "kept.jsonl")
        rows.append([size, *cost, _line_count(folder / "kept.jsonl")])
    return Table(
        "Dedup on one template",
        "Each record is one prompt of 100 words, and then 8 words of its own. Each ran once.",
        ["Records", "Seconds", "Peak MB", "Kept"],
        rows,
        [Figure("Time for four times the records", rows[1][1] / rows[0][1], "x", at_most=6)],
    )
