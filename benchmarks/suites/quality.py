"""Right answers: against labelled corpora, and against brute force on Reuters."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import neardex
from benchmarks import corpora, truth
from benchmarks import options as shared
from benchmarks.results import Cell, Figure, Table
from neardex import Index

Pairs = set[frozenset[str]]

_THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
_SUSPECT_COVERAGE = 0.1
_COLUMNS = ["Pairs", "True", "Found", "Precision", "Recall"]


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_data(parser, required=True)


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    yield _labelled(options.data)
    yield _reuters(corpora.load_named(options.data, ["reuters21578"], options.limit))
    yield _short_answers(options.data)


def _labels(data: Path, name: str) -> list[list[str]]:
    return [line.split("\t") for line in corpora.find(data, name).read_text().splitlines()]


def _unordered(pairs: Iterable[Iterable[object]]) -> Pairs:
    """From anything that starts with two ids."""
    return {frozenset((a, b)) for a, b, *_ in pairs if a != b}


def _row(name: str, found: Pairs, true: Pairs) -> list[Cell]:
    return [name, len(true), len(found), truth.precision(found, true), truth.recall(found, true)]


def _labelled(data: Path) -> Table:
    def pairs(stem: str) -> tuple[Pairs, Pairs]:
        with Index(":memory:") as index:
            index.add_many(corpora.load_named(data, [stem]))
            return _unordered(index.pairs()), _unordered(_labels(data, f"{stem}.truth.tsv"))

    articles = pairs("articles_2500")
    found, true = citations = pairs("citations_diabetes")
    f1 = 2 * len(found & true) / (len(found) + len(true))
    return Table(
        "Labelled pairs",
        "`Index.pairs` with the default settings.",
        _COLUMNS,
        [_row("articles_2500", *articles), _row("citations_diabetes", *citations)],
        [
            Figure(
                "articles_2500: pairs missed or extra", len(articles[0] ^ articles[1]), at_most=0
            ),
            Figure("citations_diabetes: F1", f1, at_least=0.98),
        ],
    )


def _reuters(documents: list[corpora.Document]) -> Table:
    ids, texts = zip(*documents, strict=True)
    cases: dict[str, tuple[Pairs, Pairs]] = {}
    with Index(":memory:", store_text=True) as index:
        index.add_many(documents)
        signatures = np.array([each.signature for each in index.documents()], np.uint32)
        estimates = truth.similar_signatures(signatures, min(_THRESHOLDS))
        for threshold in _THRESHOLDS:
            true = _unordered((ids[a], ids[b]) for a, b, score in estimates if score >= threshold)
            answers = zip(ids, index.query_many(texts, threshold=threshold), strict=True)
            queried = _unordered((id, match.id) for id, matches in answers for match in matches)
            cases[f"query_many at {threshold}"] = queried, true
            cases[f"pairs at {threshold}"] = _unordered(index.pairs(threshold=threshold)), true
        sets = [set(neardex.shingles(neardex.tokenize(text))) for text in texts]
        positions = truth.similar_sets(sets, sets, index.settings.threshold)
        exact = (
            _unordered(index.pairs(exact=True)),
            _unordered((ids[a], ids[b]) for a, b in positions),
        )
        cases["pairs, exact"] = exact
    figures = [
        Figure(f"{name}: recall", recall, at_least=0.99)
        for name, case in cases.items()
        if (recall := truth.recall(*case)) is not None
    ]
    figures.append(Figure("pairs, exact: false pairs", len(exact[0] - exact[1]), at_most=0))
    return Table(
        "Reuters against brute force",
        f"{len(documents):,} documents in one index with the default bands. The true pairs come"
        " from comparing every signature with every other, or for `exact` from Python sets.",
        _COLUMNS,
        [_row(name, *case) for name, case in cases.items()],
        figures,
    )


def _short_answers(data: Path) -> Table:
    texts = dict(corpora.load_named(data, ["short_answers"]))
    labels = _labels(data, "short_answers.labels.tsv")
    totals = Counter(kind for _, _, kind in labels)
    rows: list[list[Cell]] = []
    figures = []
    for name, store_text in {"no stored text": False, "stored text": True}.items():
        listed: Counter[str] = Counter()
        covered: Counter[str] = Counter()
        with Index(":memory:", passages=True, store_text=store_text) as index:
            index.add_many((id, texts[id]) for id in sorted({source for _, source, _ in labels}))
            for answer, source, kind in labels:
                matches = index.find_passages(texts[answer])
                listed[kind] += any(match.id == source for match in matches)
                covered[kind] += any(match.coverage >= _SUSPECT_COVERAGE for match in matches)
        rows += [[f"{kind}, {name}", totals[kind], listed[kind], covered[kind]] for kind in totals]
        figures += [
            Figure(f"cut answers that list their source, {name}", listed["cut"], at_least=17),
            Figure(f"light answers that list their source, {name}", listed["light"], at_least=15),
            Figure(f"honest answers flagged, {name}", covered["non"], at_most=0),
        ]
    return Table(
        "Copied short answers",
        "`find_passages` on `short_answers`, with the sources indexed.",
        ["Answers", "In all", "List their source", f"Coverage of {_SUSPECT_COVERAGE} or more"],
        rows,
        figures,
    )
