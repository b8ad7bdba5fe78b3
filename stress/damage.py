"""Copies of an index with random bytes changed."""

import contextlib
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

from neardex import Index, NeardexError, warm_up
from stress.processes import finish, forking, start
from tests.writing import families

DOCUMENTS = [(id, body, {"n": n}) for n, (id, body) in enumerate(families(110, 3))]
OUTCOMES = ["answered correctly", "gave an error", "failed check"]


def questions(index: Index) -> list[Callable[[], Iterable[object]]]:
    """Each gives separate facts, and every fact from a damaged copy must be one of the original."""
    ids, bodies, _ = zip(*DOCUMENTS, strict=True)
    where = {"n": {"gt": 9}}

    def numbered(answers: Iterable[Iterable[object]]) -> Iterator[object]:
        return ((number, each) for number, answer in enumerate(answers) for each in answer)

    return [
        lambda: numbered(index.query_many(bodies)),
        lambda: numbered(map(index.query, bodies)),
        lambda: numbered(index.query_many(bodies[:5], threshold=0.2, exact=True, where=where)),
        lambda: numbered(index.query_many(bodies[::5], measure="containment")),
        lambda: numbered(map(index.similar_to, ids[::5])),
        lambda: numbered(index.find_passages_many(bodies[::20])),
        index.pairs,
        lambda: index.pairs(where=where),
        lambda: (pair for cluster in index.clusters() for pair in combinations(cluster, 2)),
        index.documents,
        lambda: index.documents(where=where),
        lambda: iter(index),
        lambda: ((id, document) for id in ids if (document := index.get(id))),
        lambda: (id for id in ids if id in index),
        lambda: (len(index), index.settings),
    ]


def answers(index: Index) -> list[list[str]]:
    """Ask every question. One that ends in an error still counts for what it gave until then."""
    results: list[list[str]] = []
    for question in questions(index):
        results.append([])
        with contextlib.suppress(NeardexError):
            results[-1].extend(map(repr, question()))
    return results


def examine(path: Path, expected: list[list[str]], outcome: Any) -> None:
    """Any exception but ours ends the process with an error."""
    outcome.value = OUTCOMES.index("gave an error")
    with contextlib.suppress(NeardexError), Index(path, timeout=1) as index:
        found = answers(index)
        for number, (facts, true_facts) in enumerate(zip(found, expected, strict=True)):
            wrong = set(facts).difference(true_facts)
            assert not wrong, f"question {number} was answered with {min(wrong)}"
        if index.check().ok:
            assert found == expected, "an incomplete answer from an index that passes check"
            outcome.value = OUTCOMES.index("answered correctly")
        else:
            outcome.value = OUTCOMES.index("failed check")
        for write in (
            lambda: index.add_many((f"new {id}", body) for id, body, _ in DOCUMENTS),
            lambda: index.remove_many(id for id, _, _ in DOCUMENTS[:250]),
            lambda: index.check(repair=True),
            index.compact,
        ):
            with contextlib.suppress(NeardexError):
                write()


def run(folder: Path, copies: int, seed: int = 0) -> Counter[str]:
    warm_up()
    original = folder / "original.db"
    with Index(original, store_text=True, passages=True) as index:
        index.add_many((f"gone {id}", body * 9) for id, body, _ in DOCUMENTS[:40])
        index.add_many(DOCUMENTS[:300])
        index.compact()
        index.remove_many(f"gone {id}" for id, _, _ in DOCUMENTS[:40])
        index.add_many(DOCUMENTS[300:])
        expected = answers(index)
        assert all(expected)
    data, rng, outcomes = original.read_bytes(), random.Random(seed), Counter[str]()
    for copy in range(copies):
        damaged = bytearray(data)
        for _ in range(rng.choice([1, 1, 2, 8])):
            # The ends of a page, and the first pages, hold the structure, so they are hit more.
            page = rng.randrange(rng.choice([14, len(data) // 8192])) * 8192
            place = rng.choice([rng.randrange(120), rng.randrange(8000, 8192), rng.randrange(8192)])
            damaged[page + place] ^= rng.choice([1 << rng.randrange(8), rng.randrange(1, 256)])
        for leftover in folder.glob("copy.db*"):
            leftover.unlink()
        (folder / "copy.db").write_bytes(damaged)
        outcome = forking.RawValue("i")
        code = finish(start(examine, folder / "copy.db", expected, outcome), 30)
        assert code == 0, f"copy {copy} of seed {seed} ended with {code}"
        outcomes[OUTCOMES[outcome.value]] += 1
    return outcomes
