import random

import pytest
from example_counts import scaled
from writing import edited, families, text, words

import neardex
from neardex import FLUSH, DuplicateIdError, Index


def test_add_if_new_stores_only_what_is_new(index):
    assert index.add_if_new("a", text(1), {"n": 1}) is None
    assert index.add_if_new("b", edited(text(1), 1)).id == "a"
    assert index.add_if_new("a", text(1)) == ("a", 1.0, {"n": 1}, True)
    assert (index.add_if_new("blank", ""), index.add_if_new("blank", "").id) == (None, "blank")
    with pytest.raises(DuplicateIdError):
        index.add_if_new("a", text(2))
    assert list(index) == ["a", "blank"]


WAYS_TO_ADD = {
    "add": lambda index, document, **options: index.add(*document, **options),
    "add_many": lambda index, document, **options: index.add_many([document], **options),
    "add_if_new": lambda index, document, **options: index.add_if_new(*document, **options),
    "add_many_if_new": lambda index, document, **options: index.add_many_if_new(
        [document], **options
    ),
    "dedup": lambda index, document, **options: list(index.dedup([document], **options)),
}


@pytest.mark.parametrize("add", WAYS_TO_ADD.values(), ids=WAYS_TO_ADD)
@pytest.mark.parametrize(
    ("body", "fields", "difference"),
    [
        (edited(text(1), 1), {"n": 1}, "another text"),
        (text(2), {}, "another text and other metadata"),
    ],
    ids=["edit", "both"],
)
def test_every_way_of_adding_treats_a_stored_id_alike(add, body, fields, difference):
    with Index(":memory:", store_text=True) as index:
        index.add("a", text(1), {"n": 1})
        original = index.get("a")
        add(index, ("a", text(1), {"n": 1}))
        with pytest.raises(DuplicateIdError, match=f"stored with {difference}\\. .*replace=True"):
            add(index, ("a", body, fields))
        assert list(index.documents()) == [original]
        add(index, ("a", body, fields), replace=True)
        assert [(each.text, each.metadata) for each in index.documents()] == [(body, fields)]


def test_a_stored_document_is_not_its_own_match_if_the_filter_rejects_it(index):
    index.add("a", text(1), {"tenant": 1})
    assert index.add_if_new("a", text(1), {"tenant": 1}, where={"tenant": 2}) is None
    with pytest.raises(DuplicateIdError, match="other metadata"):
        index.add_if_new("a", text(1), {"tenant": 2}, where={"tenant": 2})
    assert index.add_if_new("a", text(1), {"tenant": 2}, where={"tenant": 2}, replace=True) is None
    assert index.get("a").metadata == {"tenant": 2}


@pytest.mark.seeded
@pytest.mark.parametrize("seed", range(scaled(5)))
def test_a_batch_that_replaces_gives_the_same_result_as_one_by_one(seed, monkeypatch):
    monkeypatch.setattr("neardex.ingest.pipeline.BATCH_ITEMS", 8)
    rng = random.Random(seed)
    documents = [(str(rng.randrange(12)), body) for _, body in families(10, 20, most_changes=3)]
    with Index(":memory:") as single, Index(":memory:") as bulk:
        expected = [single.add_if_new(*document, replace=True) for document in documents]
        assert bulk.add_many_if_new(documents, replace=True) == expected
        assert [each[:2] for each in bulk.documents()] == [each[:2] for each in single.documents()]
        assert expected.count(None) > 2 * len(bulk)


@pytest.mark.parametrize(
    "options", [{}, {"exact": True}, {"threshold": 0.4}, {"where": {"n": 1}}], ids=str
)
def test_a_batch_gives_the_same_result_as_one_by_one(open_index, monkeypatch, options):
    monkeypatch.setattr("neardex.ingest.pipeline.BATCH_ITEMS", 8)
    documents = [(id, body, {"n": len(body) % 2}) for id, body in families(12, 12, most_changes=7)]
    documents += [*documents[::5], ("blank", ""), ("blank", "")]
    random.Random(0).shuffle(documents)
    single, bulk = open_index(":memory:", store_text=True), open_index(store_text=True)
    expected = [single.add_if_new(*document, **options) for document in documents]
    assert bulk.add_many_if_new(documents, **options) == expected
    assert list(bulk) == list(single)
    assert 12 <= len(bulk) < 144


def test_a_clashing_id_ends_a_batch_with_all_before_it_committed(index):
    batch = [("a", text(1)), ("b", text(1)), ("a", text(2)), ("c", text(3))]
    with pytest.raises(DuplicateIdError, match=r"Item 3: .* 1 document was committed"):
        index.add_many_if_new(batch)
    errors = []
    verdicts = list(index.dedup(batch, on_error=errors.append))
    assert [verdict[:3] for verdict in verdicts] == [
        (0, "a", "unchanged"), (1, "b", "dropped"), (3, "c", "added")
    ]  # fmt: skip
    assert [error.position for error in errors] == [2]


def test_a_record_is_dropped_only_for_its_likeness_to_one_that_is_kept():
    items = words(1, 128)
    chain = [("A", items[:100]), ("B", items[14:114]), ("C", items[28:])]
    verdicts = list(neardex.dedup(chain, k=1, exact=True))
    assert [verdict.kept for verdict in verdicts] == [True, False, True]
    assert verdicts[1].match[:2] == ("A", 86 / 114)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_unrelated_documents_are_all_kept_even_under_one_id(count):
    verdicts = neardex.dedup(("same id", text(i)) for i in range(count))
    assert [(verdict.id, verdict.kept) for verdict in verdicts] == [("same id", True)] * count


@pytest.mark.parametrize("stopped_after", [0, 70, 10_000])
def test_a_rerun_gives_the_same_output(index, stopped_after):
    documents = families(15, 10, most_changes=7)
    documents += [*documents[:5], FLUSH, *documents[:10]]

    def output(verdicts):
        return [(each.id, each.kept, None if each.kept else each.match) for each in verdicts]

    clean = output(neardex.dedup(documents, ignore_common=False))
    list(index.dedup(documents[:stopped_after]))
    assert output(index.dedup(documents)) == clean
    assert [id for id, kept, _ in clean if kept] == list(index)


def test_thousands_of_copies_leave_one():
    body = text(1, 20)
    with Index(":memory:") as index:
        assert sum(each.kept for each in index.dedup((str(i), body) for i in range(30_000))) == 1


def test_under_the_bands_a_batch_misses_no_pair_that_one_by_one_finds():
    sets = [words(i, 40) for i in range(1500)]
    documents = [(f"{i} {n}", each[n : n + 30]) for i, each in enumerate(sets) for n in (0, 10)]
    with Index(":memory:", k=1) as first, Index(":memory:", k=1) as bulk:
        first.add_many(documents[::2])
        expected = first.query_many((each for _, each in documents[1::2]), threshold=0.476)
        matches = bulk.add_many_if_new(documents, threshold=0.476)[1::2]
        assert matches == [next(iter(each), None) for each in expected]


def test_one_bad_document_costs_a_batch_none_of_its_answers(index):
    batch = [("a", text(1)), ("b", text(1)), ("c", None), ("a", text(2)), ("d", text(3))]
    with pytest.raises(TypeError) as caught:
        index.add_many_if_new(batch)
    assert caught.value.results == [None, ("a", 1.0, {}, True)]
    errors = []
    results = index.add_many_if_new(batch, on_error=errors.append)
    assert [error.position for error in errors] == [2, 3]
    assert results == [("a", 1.0, {}, True)] * 2 + errors + [None]
