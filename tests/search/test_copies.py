"""Many copies of one text give the answers of brute force, for work that grows linearly."""

import cProfile
import random

import pytest
from writing import edited, estimated_pairs, text

from neardex import Index, warm_up
from neardex.report import write_report

BODY = text("copied")


def mixed_documents(seed, count=90):
    """Copies, near-copies and blank texts, under ids that are not in the order of adding."""
    rng = random.Random(seed)
    bodies = ["", BODY, BODY.upper(), text(1), *(edited(BODY, 1, each) for each in range(5))]
    return [(f"{seed}-{number}", rng.choice(bodies)) for number in rng.sample(range(999), count)]


@pytest.mark.parametrize("exact", [False, True])
def test_the_best_pairs_are_the_first_of_all_pairs(open_index, tmp_path, exact, monkeypatch):
    index = open_index(store_text=True)
    index.add_many(mixed_documents(0))
    every = list(index.pairs(exact=exact))
    if not exact:
        stored = [document for document in index.documents() if document.text]
        ids, signatures = [each.id for each in stored], [each.signature for each in stored]
        assert {(a, b): score for a, b, score in every} == estimated_pairs(
            ids, signatures, index.settings.threshold
        )
    every.sort(key=lambda pair: (-pair.similarity, pair.a, pair.b))
    for limit in (0, 1, 2, 50, 700, 1500, 10**6):
        assert list(index.pairs(limit=limit, exact=exact)) == every[:limit]
    monkeypatch.setattr("neardex.report.page.MAX_SHOWN_PAIR_CHARS", 10_000)  # Marking is slow.
    assert write_report(index, tmp_path / "report.html", exact=exact).pairs == len(every)


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"measure": "containment"}])
def test_copies_are_dropped_for_their_earliest_match(open_index, options):
    index = open_index(store_text=True, passages=True)
    stored, new = mixed_documents(1), [each for each in mixed_documents(2) if each[1]]
    index.add_many(stored)
    order = [id for id, _ in stored]
    expected = [
        min(index.query(body, **options), key=lambda match: order.index(match.id))
        for _, body in new
    ]
    assert [verdict.match for verdict in index.dedup(new, **options)] == expected


def copies(prefix, count):
    return [(f"{prefix}{number}", BODY) for number in range(count)]


CALLS = {
    "dedup": lambda index, _: list(index.dedup(copies("new", len(index)))),
    "add_many_if_new": lambda index, _: index.add_many_if_new(copies("new", len(index))),
    "pairs": lambda index, _: list(index.pairs(limit=1)),
    "report": lambda index, folder: write_report(index, folder / f"{len(index)}.html"),
}


@pytest.mark.parametrize("call", CALLS)
def test_the_work_is_linear_in_the_number_of_copies(tmp_path, call):
    def count_function_calls(size):
        # The profile sees only this thread, so no work may go to another.
        with Index(tmp_path / f"{size}.db", threads=1) as index:
            index.add_many(copies("old", size))
            with cProfile.Profile() as profile:
                CALLS[call](index, tmp_path)
        return sum(entry.callcount for entry in profile.getstats())

    # Loading a kernel takes far more calls than the work does, and only large runs need some.
    warm_up()
    count_function_calls(2)  # This imports what the report needs.
    small, medium, large = map(count_function_calls, (600, 1200, 2400))
    # The second step is twice the first if the work is linear, and four times if it is quadratic.
    assert large - medium < 3 * abs(medium - small) + 20_000
    assert large < 6 * small


@pytest.mark.parametrize("id_type", ["str", "int"])
def test_a_limit_among_many_copies_gives_the_first_of_all_matches(open_index, id_type):
    index, rng = open_index(id_type=id_type), random.Random(0)
    ids = map(int if id_type == "int" else str, rng.sample(range(10**5), 700))
    index.add_many((id, edited(text(1), int(n % 70 == 3), n)) for n, id in enumerate(ids))
    index.remove_many(match.id for match in index.query(text(1))[:2])
    for query in (text(1), edited(text(1), 1, 73), edited(text(1), 2)):
        everything = index.query(query)
        assert len(everything) > 600
        for limit in (0, 1, 5):
            assert index.query(query, limit=limit) == everything[:limit]


@pytest.mark.parametrize("id_type", [str, int])
def test_documents_that_tie_come_in_order_of_id(open_index, tiny_segments, id_type):
    index, rng = open_index(id_type=id_type.__name__), random.Random(0)
    numbers = {rng.randrange(-(10**digits), 10**digits) for digits in [1, 3, 25] * 200}
    bodies = ["", BODY, BODY, BODY, BODY, edited(BODY, 30), text(1)]
    index.add_many((id_type(number), rng.choice(bodies)) for number in numbers)
    for _ in range(3):
        for query in (BODY, text(1), text("like no other")):
            every = index.query(query, threshold=0)
            assert every == sorted(every, key=lambda match: (-match.similarity, match.id))
            for limit in (1, 5, 150):
                assert index.query(query, threshold=0, limit=limit) == every[:limit]
                assert (
                    next(index.query_many([query, BODY], threshold=0, limit=limit)) == every[:limit]
                )
        assert index.query(BODY, limit=3) == index.query(BODY)[:3]
        index.remove(every[0].id)
