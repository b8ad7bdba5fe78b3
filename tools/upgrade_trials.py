"""The steps of `tools.check_upgrade` that run on both releases, so they use only 0.1.0's calls."""

import random
from collections.abc import Iterator
from typing import Any

import neardex
from neardex import Index
from neardex.store import writer

Documents = list[tuple[str, str, dict[str, Any]]]
Answers = dict[str, Any]

QUERIES = 60
PENDING = 5


def make(location: str, settings: dict[str, Any], documents: Documents) -> None:
    """Leave several segments, and documents that were removed, replaced and are still pending."""
    writer.PENDING_POSTINGS = len(documents)
    with Index(location, **settings) as index:
        flushed, step = documents[:-PENDING], len(documents) // 11
        for start in range(0, len(flushed), step):
            index.add_many(flushed[start : start + step])
        index.remove_many(id for id, _, _ in flushed[::9])
        writer.PENDING_POSTINGS = 2**30
        index.add(flushed[1][0], *flushed[2][1:], replace=True)
        index.add_many(documents[-PENDING:])
        info = index.info()
        assert info.segments > 1 and info.pending >= PENDING, info


def sample(documents: Documents) -> Documents:
    return [*documents[:20], *random.Random(0).sample(documents, QUERIES), *documents[-PENDING:]]


def read(index: Index, documents: Documents) -> Answers:
    """Ask each kind of question. Fields that later releases added to a result are cut off."""
    asked = sample(documents)
    texts = [text + ending for _, text, _ in asked for ending in ("", " Voilà, c'est +1 €!")]
    stored = [(id, index.get(id)) for id, _, _ in asked]
    answers = {
        "check": [index.check().problems, index.check().documents],
        "ids": list(index),
        "get": [each and (*each[:3], each.text) for _, each in stored],
        "query": [index.query(text) for text in texts],
        "query at a low threshold": [index.query(t, threshold=0.2, limit=5) for t in texts[::4]],
        "query_many": list(index.query_many(texts)),
        "query_many with a filter": list(index.query_many(texts, where={"n": {"gte": 2}})),
        "similar_to": [index.similar_to(id) for id, each in stored if each],
        "pairs": list(index.pairs()),
        "pairs with a limit": list(index.pairs(limit=10)),
        "clusters": list(index.clusters()),
        "clusters at a low threshold": list(index.clusters(threshold=0.5)),
    }
    if index.settings.store_text:
        answers["exact query"] = list(index.query_many(texts, exact=True, threshold=0.5))
        answers["exact pairs"] = list(index.pairs(exact=True))
    if index.settings.passages:
        answers["find_passages"] = [[m[:5] for m in index.find_passages(text)] for text in texts]
    assert any(answers["query"]) and answers["pairs"], "The corpus has no near-duplicates."
    return answers


def write(index: Index, documents: Documents) -> Answers:
    """Go on using the index, and then ask everything again."""
    asked = sample(documents[3:])
    outcomes = [str(index.add(*each)) for each in asked if each[0] in index]
    assert set(outcomes) == {"unchanged"}, outcomes
    answers = {
        "adding again": outcomes,
        "add_if_new": [
            index.add_if_new(f"new {n}", text[: len(text) * (n % 4 + 1) // 4])
            for n, (_, text, _) in enumerate(asked)
        ],
        "remove_many": index.remove_many(id for id, _, _ in asked[::7]),
    }
    index.compact()
    return answers | {f"{name}, after writing": v for name, v in read(index, documents).items()}


def times_added(index: Index) -> Answers:
    return {"added_at": [each.added_at for each in index.documents()]}


def on_earlier_release(cases: list[tuple[str, str, dict, Documents]]) -> Iterator[Any]:
    """Make each index twice, and write to the twin, so that the first stays as it was made."""
    yield neardex.__file__
    for location, twin_location, settings, documents in cases:
        make(location, settings, documents)
        make(twin_location, settings, documents)
        with Index(location) as index, Index(twin_location) as twin:
            answers = read(index, documents) | times_added(index), write(twin, documents)
        yield answers
