"""Each feature of an index: the Python call, and the command that does the same."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import neardex
from neardex import Index

Record = tuple[str, str, dict[str, Any]]

INDEXES: dict[str, dict[str, bool]] = {
    "plain": {},
    "texts": {"store_text": True},
    "passages": {"passages": True},
}


class Inputs(NamedTuple):
    records: dict[str, list[Record]]
    """By name: `indexed`; as many `new` and `changed`; a few `queries`; and `one` that is new."""
    files: dict[str, Path]
    """The same as JSON Lines, and `other`, an index of the new records."""


Call = Callable[[Index, Any, Inputs], object]


class Feature(NamedTuple):
    name: str
    over: str
    """The records that it works through."""
    call: Call
    """Takes one record if `single`, and otherwise the list."""
    command: Sequence[str]
    """With `{index}`, `{out}`, `{id}`, `{text}` and the names of files to fill in."""
    single: bool = False
    writes: bool = False
    index: str | None = "plain"
    """The prepared index to start from, or None for an empty one."""


def _find(records: list[Record]) -> list[list[str]]:
    with Index.temporary() as index:
        index.add_many(records)
        return list(index.clusters())


def _query(name: str, flags: str = "", index: str = "plain", **keywords: Any) -> Feature:
    def call(index: Index, record: Record, _: Inputs) -> object:
        return index.query(record[1], **keywords)

    command = f"query {{index}} --text {{text}} {flags}".split()
    return Feature(name, "queries", call, command, single=True, index=index)


def _reopen(index: Index, *_: object) -> None:
    Index(index.path).close()


def _reading(name: str, over: str, call: Call, command: str, **more: Any) -> Feature:
    return Feature(name, over, call, command.split(), **more)


def _writing(name: str, over: str, call: Call, command: str, **more: Any) -> Feature:
    return _reading(name, over, call, command, writes=True, **more)


def _texts(records: list[Record]) -> list[str]:
    return [text for _, text, _ in records]


# fmt: off
FEATURES = [
    _reading("open", "queries", _reopen, "info {index}", single=True),
    _writing("add", "new", lambda i, r, _: i.add(*r), "add {index} {one}", single=True),
    _writing("add_many", "indexed", lambda i, r, _: i.add_many(r), "add {index} {indexed}",
             index=None),
    _writing("add_many, all unchanged", "indexed", lambda i, r, _: i.add_many(r),
             "add {index} {indexed}"),
    _writing("replace", "changed", lambda i, r, _: i.add(*r, replace=True), "", single=True),
    _writing("add_many, replacing", "changed", lambda i, r, _: i.add_many(r, replace=True),
             "add {index} {changed} --replace"),
    _writing("remove", "indexed", lambda i, r, _: i.remove(r[0]), "remove {index} {id}",
             single=True),
    _writing("remove_many", "indexed", lambda i, r, _: i.remove_many(each[0] for each in r), ""),
    _writing("add_if_new", "new", lambda i, r, _: i.add_if_new(*r), "add {index} {one} --if-new",
             single=True),
    _writing("add_many_if_new", "new", lambda i, r, _: i.add_many_if_new(r),
             "add {index} {new} --if-new"),
    _query("query"),
    _query("query, filtered", "--where site=wire", where={"site": "wire"}),
    _query("query, exact", "--exact", "texts", exact=True),
    _query("query, under the bands (0.3)", "--threshold 0.3", threshold=0.3),
    _reading("similar_to", "indexed", lambda i, r, _: i.similar_to(r[0]), "query {index} --id {id}",
             single=True),
    _reading("query_many", "new", lambda i, r, _: list(i.query_many(_texts(r))),
             "query {index} {new}"),
    _reading("pairs", "indexed", lambda i, *_: list(i.pairs()), "pairs {index}"),
    _reading("pairs, exact", "indexed", lambda i, *_: list(i.pairs(exact=True)),
             "pairs {index} --exact", index="texts"),
    _reading("clusters", "indexed", lambda i, *_: list(i.clusters()), "clusters {index}"),
    _reading("dedup", "indexed", lambda _, r, __: list(neardex.dedup(r)),
             "dedup {indexed} -o {out}", index=None),
    _reading("dedup, keep longest", "indexed",
             lambda _, r, __: list(neardex.dedup(r, keep="longest")),
             "dedup {indexed} -o {out} --keep longest", index=None),
    _reading("dedup, against an index", "new", lambda i, r, _: list(neardex.dedup(r, against=i)),
             "dedup {new} -o {out} --against {index}"),
    _reading("find", "indexed", lambda _, r, __: _find(r), "find {indexed}", index=None),
    _writing("add_many, with passages", "new", lambda i, r, _: i.add_many(r), "add {index} {new}",
             index="passages"),
    _reading("find_passages", "queries", lambda i, r, _: i.find_passages(r[1]),
             "query {index} --text {text} --passages", single=True, index="passages"),
    _writing("merge", "new", lambda i, _, inputs: i.merge(inputs.files["other"]),
             "merge {index} {other}"),
]
# fmt: on
