"""Every feature, through Python and the command line, on a small input and a large one."""

import contextlib
import os
import shutil
import statistics
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import neardex
from benchmarks import files, generator, indexes, processes, timing
from benchmarks import options as shared
from benchmarks.results import Cell, Table
from benchmarks.suites.feature_list import FEATURES, INDEXES, Feature, Inputs, Record
from neardex.sources import read


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_choices(parser, "--parts", list(_PARTS), "the tables to make")
    parser.add_argument(
        "--sizes", nargs="+", type=shared.count, default=[1000, 30_000], help="in documents"
    )
    parser.add_argument(
        "--match", default="", help="only features and formats with this in the name"
    )
    parser.add_argument("--no-cli", action="store_true", help="time only the Python calls")
    shared.add_rounds(parser, 3)
    shared.add_count(parser, "--calls", 200, "calls a round, of what takes one document")
    shared.add_count(parser, "--files", 200, "the most files in a folder of txt, html, docx or pdf")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    for part in options.parts:
        yield from _PARTS[part](options, scratch)


def _with_metadata(documents: Iterable[tuple[str, str]]) -> list[Record]:
    sites = ({"site": "wire"}, {"site": "blog"})
    return [(id, text, sites[number % 2]) for number, (id, text) in enumerate(documents)]


def _prepare(size: int, calls: int, folder: Path) -> Inputs:
    indexed = _with_metadata(generator.documents(0, size))
    new = _with_metadata(generator.documents(size, 2 * size))
    records = {
        "indexed": indexed,
        "new": new,
        "changed": _with_metadata(generator.documents(0, size, seed=1)),
        "queries": [each for pair in zip(indexed[:calls], new, strict=False) for each in pair],
        "one": new[:1],
    }
    for name, settings in INDEXES.items():
        indexes.build(folder / f"{name}.db", indexed, **settings)
    paths = {name: files.write(folder, name, "jsonl", each) for name, each in records.items()}
    return Inputs(records, {**paths, "other": indexes.build(folder / "other.db", new)})


@contextlib.contextmanager
def _index_for(feature: Feature, folder: Path) -> Iterator[Path]:
    prepared = folder / f"{feature.index}.db"
    with indexes.fresh_path(folder) as path:
        if feature.index and feature.writes:
            shutil.copy(prepared, path)
            os.sync()  # Or the first commit would pay for writing the copy.
        yield prepared if feature.index and not feature.writes else path


def _call_seconds(feature: Feature, inputs: Inputs, calls: int, folder: Path) -> float:
    records = inputs.records[feature.over]
    with _index_for(feature, folder) as path, neardex.Index(path) as index:
        if not feature.single:
            return timing.seconds(feature.call, index, records, inputs)
        return timing.median_seconds(lambda r: feature.call(index, r, inputs), records[:calls])


def _command_seconds(feature: Feature, inputs: Inputs, folder: Path) -> float:
    id, text, _ = inputs.records["indexed"][0]
    with _index_for(feature, folder) as path, indexes.fresh_path(folder, "out.jsonl") as out:
        values = {**inputs.files, "index": path, "out": out, "id": id, "text": text}
        return processes.neardex(*(word.format(**values) for word in feature.command)).seconds


def _index_features(options: Namespace, scratch: Path) -> Iterator[Table]:
    features = [feature for feature in FEATURES if options.match in feature.name]
    for size in options.sizes if features else ():
        with indexes.fresh_path(scratch) as path:
            folder = path.parent
            inputs = _prepare(size, options.calls, folder)
            trials = {
                f.name: partial(_call_seconds, f, inputs, options.calls, folder) for f in features
            }
            if size == options.sizes[0]:
                timing.interleave(trials, 1)
            times = timing.medians(trials, options.rounds)
            rows: list[list[Cell]] = [
                [
                    f.name,
                    1 if f.single else size,
                    times[f.name] * 1e3,
                    times[f.name] * 1e6 / (1 if f.single else size),
                    _command_seconds(f, inputs, folder)
                    if f.command and not options.no_cli
                    else None,
                ]
                for f in features
            ]
        yield Table(
            f"Features on {size:,} documents",
            f"Generated documents. Python: medians of {options.rounds} rounds, each on a newly"
            " opened index. Command: one run of the whole process.",
            ["Feature", "Documents a call", "Python, ms", "µs a document", "Command, s"],
            rows,
        )


def _file_formats(options: Namespace, scratch: Path) -> Iterator[Table]:
    formats = [f for f in files.TABLE_FORMATS + files.WHOLE_FILE_FORMATS if options.match in f]
    for size in options.sizes if formats else ():
        documents = list(generator.documents(0, size))
        indexes.add_many_seconds(scratch, documents)
        rows: list[list[Cell]] = []
        for format in formats:
            some = documents if format in files.TABLE_FORMATS else documents[: options.files]
            source, lines = files.write(scratch, str(size), format, some), format == "lines.txt"
            if (count := sum(1 for _ in read(source, lines=lines))) != len(some):
                raise RuntimeError(f"Read {count} of the {len(some)} documents in {source}.")
            taken = statistics.median(
                indexes.add_many_seconds(scratch, read(source, lines=lines))
                for _ in range(options.rounds)
            )
            flags = ["--lines"] if lines else []
            cost = None if options.no_cli else indexes.add_command(scratch, source, *flags).seconds
            rows.append([format, count, count / taken, cost])
        yield Table(
            f"File formats on {size:,} documents",
            f"`add_many(read(...))`, the median of {options.rounds} runs; and one `neardex add`.",
            ["Format", "Documents", "Python, docs/s", "Command, s"],
            rows,
        )


_PARTS = {"index": _index_features, "files": _file_formats}
