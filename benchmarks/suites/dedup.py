"""`neardex dedup` against scripts on the peers and against `add`; clustering's hardest inputs."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec

import neardex
from benchmarks import corpora, crowds, files, generator, indexes, processes, timing
from benchmarks import options as shared
from benchmarks.contenders import roster
from benchmarks.results import Cell, Figure, Table, speedup

_TARGETS = {"rensa": 5, "datasketch": 20}
_WARM_UP = 5000


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_choices(parser, "--parts", list(_PARTS), "the tables to make")
    shared.add_choices(parser, "--peers", list(_TARGETS), "the scripts to run, once each")
    shared.add_rounds(parser, 3)
    shared.add_count(parser, "--megabytes", 1000, "of text in the file, for the part `peers`")
    shared.add_count(parser, "--peer-megabytes", None, "run the peers on this prefix of the file")
    shared.add_count(parser, "--documents", 1_000_000, "for the part `add`")
    shared.add_count(parser, "--copies", 100_000, "near-copies, and as many unrelated texts")
    shared.add_count(parser, "--templated", 20_000, "texts on one template")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    if {"peers", "add"} & set(options.parts):
        _dedup(_corpus(scratch, _WARM_UP), scratch / "warm.jsonl")
    for part in options.parts:
        with indexes.fresh_path(scratch) as path:
            yield _PARTS[part](options, path.parent)


def _corpus(folder: Path, count: int) -> Path:
    return files.write(folder, str(count), "jsonl", generator.documents(0, count))


def _dedup(source: Path, kept: Path) -> processes.Cost:
    kept.unlink(missing_ok=True)
    return processes.neardex("dedup", source, "-o", kept)


def _dropped(count: int, kept: Path) -> set[str]:
    with kept.open("rb") as lines:
        ids = (msgspec.json.decode(line)["id"] for line in lines)
        return set(map(generator.document_id, range(count))).difference(ids)


def _against_peers(options: Namespace, folder: Path) -> Table:
    count = corpora.count_for(options.megabytes)
    prefix = min(corpora.count_for(options.peer_megabytes or options.megabytes), count)
    sources = {size: _corpus(folder, size) for size in {count, prefix}}
    kept = folder / "kept.jsonl"
    trial = partial(_dedup, sources[count], kept)
    ours = processes.costs({"neardex": trial}, options.rounds)["neardex"]
    dropped = _dropped(count, kept)
    rows: list[list[Cell]] = [["neardex", count, *ours, len(dropped), None]]
    figures = []
    for peer in roster.installed(options.peers):
        script = ("-m", "benchmarks.contenders.dedup_script", peer, sources[prefix], kept)
        kept.unlink()
        cost = processes.python(*script)
        theirs = _dropped(prefix, kept)
        rows.append([peer, prefix, *cost, len(theirs), len(theirs & dropped)])
        times = ours.seconds / count, cost.seconds / prefix
        figures.append(speedup(f"dedup, {options.megabytes:,} MB", peer, *times, _TARGETS[peer]))
    note = (
        f"Whole processes on {options.megabytes:,} MB of generated text in JSON Lines: the median"
        f" of {options.rounds} runs for neardex, and one run for each peer."
    )
    if prefix < count:
        note += f" The peers ran on the first {prefix:,} documents; ratios are per document."
    columns = ["Library", "Documents", "Seconds", "Peak MB", "Dropped", "Also dropped by neardex"]
    return Table("Dedup against the peers", note, columns, rows, figures)


def _against_add(options: Namespace, folder: Path) -> Table:
    source = _corpus(folder, options.documents)
    trials = {
        "dedup": partial(_dedup, source, folder / "kept.jsonl"),
        "add": partial(indexes.add_command, folder, source),
    }
    costs = processes.costs(trials, options.rounds)
    ratio = costs["dedup"].seconds / costs["add"].seconds
    return Table(
        "Dedup against add",
        f"Whole processes on {options.documents:,} generated documents; medians of"
        f" {options.rounds} rounds.",
        ["Command", "Seconds", "Peak MB"],
        [[f"neardex {name}", *cost] for name, cost in costs.items()],
        [
            Figure("Time of dedup against add", ratio, "x", at_most=3),
            Figure("Peak memory of dedup", costs["dedup"].megabytes, " MB", at_most=1000),
        ],
    )


def _clustering(options: Namespace, folder: Path) -> Table:
    inputs = {
        "unrelated": (options.copies, generator.documents(0, options.copies, duplicate_share=0)),
        "near-copies of one text": (options.copies, crowds.near_copies(options.copies)),
        "one template, J = 0.5": (options.templated, crowds.on_one_template(options.templated)),
    }
    paths = {
        name: indexes.build(folder / f"{number}.db", documents)
        for number, (name, (_, documents)) in enumerate(inputs.items())
    }
    found: dict[Path, list[list[str]]] = {}

    def cluster(path: Path) -> float:
        with neardex.Index(path) as index:
            return timing.seconds(lambda: found.update({path: list(index.clusters())}))

    cluster(indexes.build(folder / "warm.db", generator.documents(0, _WARM_UP)))
    times = timing.medians({n: partial(cluster, path) for n, path in paths.items()}, options.rounds)
    ratio = times["near-copies of one text"] / times["unrelated"]
    return Table(
        "Clustering",
        f"`Index.clusters` at the default threshold; medians of {options.rounds} rounds.",
        ["Texts", "Documents", "Seconds", "Clusters", "Documents in them"],
        [
            [name, inputs[name][0], times[name], len(found[path]), sum(map(len, found[path]))]
            for name, path in paths.items()
        ],
        [Figure("Time for near-copies against unrelated texts", ratio, "x", at_most=3)],
    )


_PARTS = {"peers": _against_peers, "add": _against_add, "clusters": _clustering}
