"""What an application pays for tenants, indexed metadata, groups, typed ids and signatures."""

import contextlib
import itertools
import random
import uuid
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import crowds, generator, indexes, timing
from benchmarks import options as shared
from benchmarks.results import Figure, Table
from neardex import Index

_SMALL_TENANT = 100
_CHUNKS, _CHUNK_WORDS = 20, 30
_TENANTS = 100


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_choices(parser, "--parts", list(_PARTS), "the tables to make")
    shared.add_rounds(parser, 3)
    shared.add_count(parser, "--calls", 50, "single calls of each kind a round")
    shared.add_count(parser, "--tenant", 200_000, "documents of the large tenant, a tenth alerts")
    shared.add_count(parser, "--chunks", 1_000_000, "in the large index of the part `keys`")
    shared.add_count(parser, "--few-chunks", 10_000, "in the small one")
    shared.add_count(parser, "--copies", 100_000, "stored copies of one text")
    shared.add_count(parser, "--documents", 50_000, "in each call of the part `adding`")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    needed = _CHUNKS * options.calls * (options.rounds + 1)
    if "keys" in options.parts and min(options.chunks, options.few_chunks) < needed:
        options.error(f"each index needs {needed:,} chunks for this many calls and rounds")
    for part in options.parts:
        with indexes.fresh_path(scratch) as path:
            yield _PARTS[part](options, path.parent)


def _call_medians(
    calls: dict[str, tuple[Callable[[Any], object], Iterator[Any]]], options: Namespace
) -> dict[str, float]:
    """Time each function on the next few of its arguments, after one round to warm up."""

    def one_round(function: Callable[[Any], object], arguments: Iterator[Any]) -> float:
        return timing.median_seconds(function, list(itertools.islice(arguments, options.calls)))

    trials = {name: partial(one_round, *call) for name, call in calls.items()}
    timing.interleave(trials, 1)
    return timing.medians(trials, options.rounds)


def _table(title: str, note: str, times: dict[str, float], figures: Iterable[Figure]) -> Table:
    rows = [[name, seconds * 1e6] for name, seconds in times.items()]
    return Table(title, note, ["Call", "Median, µs"], rows, list(figures))


def _tenants(options: Namespace, folder: Path) -> Table:
    alerts = crowds.copies(max(options.tenant // 10, 1))
    large = itertools.chain(alerts, generator.documents(0, options.tenant - len(alerts)))
    small = generator.documents(options.tenant, options.tenant + _SMALL_TENANT)
    unseen = [text for _, text in generator.documents(0, options.calls, seed=2)]
    with Index(folder / "index.db", partition_by="tenant") as index:
        for tenant, documents in (("large", large), ("small", small)):
            index.add_many((id, text, {"tenant": tenant}) for id, text in documents)
        query = partial(index.query, where={"tenant": "small"})
        calls = {
            "an ordinary query": (query, itertools.cycle(unseen)),
            "the alert": (query, itertools.repeat(alerts[0][1])),
        }
        times = _call_medians(calls, options)
    ratio = times["the alert"] / times["an ordinary query"]
    return _table(
        "A small tenant",
        f"Queries by a tenant with {_SMALL_TENANT} documents, in an index with `partition_by`."
        f" Another tenant has {options.tenant:,}, of which {len(alerts):,} are one alert.",
        times,
        [Figure("Time for the alert against an ordinary query", ratio, "x", at_most=2)],
    )


def _by_file(index: Index, chunks: int) -> dict[str, tuple[Callable[[Any], object], Iterator[Any]]]:
    documents = generator.with_random_ids(generator.documents(0, chunks, words=_CHUNK_WORDS))
    index.add_many((*each, {"file": row // _CHUNKS}) for row, each in enumerate(documents))

    def files() -> Iterator[dict[str, int]]:
        count = chunks // _CHUNKS
        return ({"file": file} for file in random.Random(0).sample(range(count), count))

    return {
        "documents": (lambda where: list(index.documents(where=where)), files()),
        "prune": (lambda where: index.prune(where=where), files()),
    }


def _keys(options: Namespace, folder: Path) -> Table:
    few, many = options.few_chunks, options.chunks
    times, figures = {}, []
    with (
        Index(folder / "small.db", indexed=["file"]) as small,
        Index(folder / "large.db", indexed=["file"]) as large,
    ):
        in_small, in_large = _by_file(small, few), _by_file(large, many)
        for work in in_small:  # Pruning comes last, so that every listing finds its chunks.
            names = f"{work}, among {few:,}", f"{work}, among {many:,}"
            times |= _call_medians({names[0]: in_small[work], names[1]: in_large[work]}, options)
            ratio = times[names[1]] / times[names[0]]
            figures.append(
                Figure(f"{work}: time at {many:,} against {few:,}", ratio, "x", at_most=3)
            )
    note = f"Listing and removing the {_CHUNKS} chunks of one file, by a key that is `indexed`."
    return _table("Indexed metadata", note, times, figures)


def _copies(options: Namespace, folder: Path) -> Table:
    inputs = {
        "usual": list(generator.documents(0, options.copies)),
        "copies": crowds.copies(options.copies),
    }
    calls = {}
    with contextlib.ExitStack() as stack:
        for name, documents in inputs.items():
            index = stack.enter_context(Index(folder / f"{name}.db"))
            index.assign_many(documents)
            for method in (index.add_if_new, index.assign):
                texts = itertools.cycle([text for _, text in documents])
                fresh = zip((uuid.uuid4().hex for _ in itertools.count()), texts, strict=False)
                calls[f"{method.__name__}, {name}"] = (lambda each, call=method: call(*each), fresh)
        times = _call_medians(calls, options)
    return _table(
        "Many copies",
        f"Each call gives a stored text under a new id. One index holds {options.copies:,}"
        " generated documents, and the other as many copies of one text.",
        times,
        (
            Figure(
                f"{work}: time on copies against the usual",
                times[f"{work}, copies"] / times[f"{work}, usual"],
                "x",
                at_most=10,
            )
            for work in ("add_if_new", "assign")
        ),
    )


def _adding(options: Namespace, folder: Path) -> Table:
    plain = list(generator.with_random_ids(generator.documents(0, options.documents)))
    tagged = [(*each, {"tenant": row % _TENANTS}) for row, each in enumerate(plain)]
    with Index(":memory:") as index:
        signed = [(id, index.sign(text)) for id, text in plain]
    near_copies = list(crowds.near_copies(options.documents))
    ways = {
        "add_many": ("add_many", plain, {}),
        "with metadata": ("add_many", tagged, {}),
        "with that metadata indexed": ("add_many", tagged, {"indexed": ["tenant"]}),
        f"in {_TENANTS} partitions": ("add_many", tagged, {"partition_by": "tenant"}),
        "int ids": ("add_many", [(int(id[:15], 16), t) for id, t in plain], {"id_type": "int"}),
        "UUID ids": ("add_many", [(uuid.UUID(id), t) for id, t in plain], {"id_type": "uuid"}),
        "signatures": ("add_many", signed, {}),
        "assign_many": ("assign_many", plain, {}),
        f"assign_many in {_TENANTS} partitions": (
            "assign_many",
            tagged,
            {"partition_by": "tenant"},
        ),
        "assign_many on near-copies of one text": ("assign_many", near_copies, {}),
    }

    def trial(count: int, method: str, documents: list[Any], settings: dict[str, Any]) -> float:
        with indexes.fresh_path(folder) as path, Index(path, **settings) as index:
            return timing.seconds(getattr(index, method), documents[:count])

    for way in ways.values():
        trial(options.documents // 10, *way)
    trials = {name: partial(trial, options.documents, *way) for name, way in ways.items()}
    times = timing.medians(trials, options.rounds)
    return Table(
        "Ways of adding",
        f"{options.documents:,} generated documents with random ids; medians of {options.rounds}"
        " rounds. Neighbouring documents are in different partitions.",
        ["Call", "Docs/s", "Time against add_many"],
        [[name, len(plain) / each, each / times["add_many"]] for name, each in times.items()],
    )


_PARTS = {"tenants": _tenants, "keys": _keys, "copies": _copies, "adding": _adding}
