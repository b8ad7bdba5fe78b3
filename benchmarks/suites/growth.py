"""How the time of each call that takes many documents grows when it is given four times as many."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import neardex
from benchmarks import crowds, generator, indexes, timing
from benchmarks import options as shared
from benchmarks.corpora import Document
from benchmarks.results import Cell, Figure, Table
from neardex import Index

_MOST_GROWTH = 6
_CONTAINMENT: dict[str, Any] = {"measure": "containment"}
_INPUTS: dict[str, Callable[[int], Any]] = {
    "distinct": partial(generator.documents, 0, duplicate_share=0),
    "identical": crowds.copies,
    "near-copies": crowds.near_copies,
}
_Call = Callable[[Index, list[Document]], object]


def _texts(documents: list[Document]) -> list[str]:
    return [text for _, text in documents]


def _renamed(documents: list[Document]) -> list[Document]:
    return [(f"new {id}", text) for id, text in documents]


def _edited(documents: list[Document]) -> list[Document]:
    return [(id, f"{text} edited") for id, text in documents]


def _merge_into_empty(index: Index, _: object) -> None:
    with Index(":memory:", **index.settings.as_dict()) as empty:
        empty.merge(index)


def _frame_call(name: str, tables: int, documents: list[Document]) -> object:
    import polars

    from neardex import frames

    frame = polars.DataFrame({"text": _texts(documents)})
    return getattr(frames, name)(*[frame] * tables, "text")


# Each call is given an index, which `add_many` or `assign_many` may have filled with the documents.
_CALLS: dict[str, tuple[str | None, _Call]] = {
    "add_many": (None, Index.add_many),
    "add_many, again": ("add_many", Index.add_many),
    "add_many, replacing": ("add_many", lambda i, d: i.add_many(_edited(d), replace=True)),
    "add_many_if_new": (None, Index.add_many_if_new),
    "add_many_if_new, after add_many": ("add_many", lambda i, d: i.add_many_if_new(_renamed(d))),
    "dedup": (None, lambda i, d: list(i.dedup(d))),
    "dedup, after add_many": ("add_many", lambda i, d: list(i.dedup(_renamed(d)))),
    "dedup, against": (None, lambda i, d: list(i.dedup(d, against=_renamed(d)))),
    "dedup, exact": (None, lambda i, d: list(i.dedup(d, exact=True))),
    "dedup, containment": (None, lambda i, d: list(i.dedup(d, **_CONTAINMENT))),
    "assign_many": (None, Index.assign_many),
    "assign_many, again": ("assign_many", Index.assign_many),
    "assign_many, after add_many": ("add_many", lambda i, d: i.assign_many(_renamed(d))),
    "assign_many, replacing": ("assign_many", lambda i, d: i.assign_many(_edited(d), replace=True)),
    "assign_many, containment": (None, lambda i, d: i.assign_many(d, **_CONTAINMENT)),
    "remove_many": ("assign_many", lambda i, d: i.remove_many(id for id, _ in d)),
    "merge": ("assign_many", _merge_into_empty),
    "query_many, limit=1": ("add_many", lambda i, d: list(i.query_many(_texts(d), limit=1))),
    "find_passages_many": (
        "add_many",
        lambda i, d: sum(map(len, i.find_passages_many(_texts(d), max_per_passage=5))),
    ),
    "pairs, limit=10": ("add_many", lambda i, _: list(i.pairs(limit=10))),
    "clusters": ("add_many", lambda i, _: list(i.clusters())),
    "neardex.dedup": (None, lambda _, d: list(neardex.dedup(d))),
    "frames.drop_duplicates": (None, lambda _, d: _frame_call("drop_duplicates", 1, d)),
    "frames.join": (None, lambda _, d: _frame_call("join", 2, d)),
}


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_choices(parser, "--calls", list(_CALLS), "the calls to time")
    shared.add_rounds(parser, 3)
    shared.add_count(parser, "--documents", 2000, "documents in the smaller input")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    neardex.warm_up()
    rows, figures = [], []
    for name in options.calls:
        row: list[Cell] = [name]
        for kind, make in _INPUTS.items():
            sizes = {"n": options.documents, "4n": 4 * options.documents}
            trials = {
                label: partial(_seconds, scratch, name, list(make(size)))
                for label, size in sizes.items()
            }
            small, large = timing.medians(trials, options.rounds).values()
            row += [small * 1e3, large / small]
            if large / small > _MOST_GROWTH:
                figures.append(Figure(f"{name}: {kind}", large / small, "x", at_most=_MOST_GROWTH))
        rows.append(row)
    columns = [f"{kind}: {what}" for kind in _INPUTS for what in ("ms at n", "growth")]
    note = f"n is {options.documents:,}; medians of {options.rounds} rounds."
    yield Table("From n documents to 4n", note, ["Call", *columns], rows, figures)


def _seconds(scratch: Path, name: str, documents: list[Document]) -> float:
    fill, call = _CALLS[name]
    settings = {"passages": "containment" in name or "passages" in name}
    with (
        indexes.fresh_path(scratch) as path,
        Index(path, store_text="exact" in name, **settings) as index,
    ):
        if fill:
            getattr(index, fill)(documents)
        return timing.seconds(call, index, documents)
