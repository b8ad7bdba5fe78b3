"""Typos found and false matches among names, addresses and headlines, under several settings."""

import random
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks import corpora
from benchmarks import options as shared
from benchmarks.results import Cell, Table
from neardex import Index, dedup, tokenize
from neardex.tuning import advise, with_typo

_SETTINGS: list[dict[str, Any]] = [
    {},
    {"unit": "char", "k": 5},
    {"unit": "char", "k": 3},
    {"unit": "char", "k": 2},
    {"unit": "char", "k": 2, "threshold": 0.6},
]


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_data(parser)
    shared.add_count(parser, "--texts", 10_000, "different texts of each kind")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    from faker import Faker

    fake = Faker("en_US")
    fake.seed_instance(0)
    kinds = {
        "Names": _generated(lambda: f"{fake.first_name()} {fake.last_name()}"),
        "Addresses": _generated(fake.address),
    }
    if options.data:
        stories = corpora.load_named(options.data, ["reuters21578"], options.limit)
        kinds["Headlines"] = filter(str.isupper, (text.partition("\n")[0] for _, text in stories))
    samples = {kind: list(islice(_distinct(texts), options.texts)) for kind, texts in kinds.items()}

    rows: list[list[Cell]] = [
        [_describe(settings), *(_measure(texts, settings) for texts in samples.values())]
        for settings in _SETTINGS
    ]
    advice = (advise(texts, {}) for texts in samples.values())
    rows.append(["`tune` advises", *(_describe(each.changes) for each in advice)])
    yield Table(
        "Short texts",
        f"Up to {options.texts:,} different texts of each kind. Each cell gives the share that a"
        " query with one typo finds, and then the share that `dedup` drops as like another.",
        ["Settings", *samples],
        rows,
    )


def _generated(make: Callable[[], str]) -> Iterator[str]:
    while True:
        yield make()


def _distinct(texts: Iterable[str]) -> Iterator[str]:
    seen = set()
    for text in texts:
        if (tokens := tuple(tokenize(text))) not in seen:
            seen.add(tokens)
            yield text


def _measure(texts: list[str], settings: dict[str, Any]) -> str:
    documents, rng = [(text, text) for text in texts], random.Random(1)
    with Index(":memory:", **settings) as index:
        index.add_many(documents)
        answers = zip(texts, index.query_many(with_typo(text, rng) for text in texts), strict=True)
        found = sum(text in [match.id for match in matches] for text, matches in answers)
    dropped = sum(not verdict.kept for verdict in dedup(documents, **settings))
    return f"{found / len(texts):.1%} / {dropped / len(texts):.1%}"


def _describe(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in settings.items()) or "The defaults"
