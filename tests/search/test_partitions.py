"""An index with partitions answers as a separate index for each partition would."""

import random
import uuid

import pytest
from writing import families, text

import neardex
from neardex import DuplicateIdError, Index, InvalidTypeError, InvalidValueError, SettingsError
from neardex.store.executor import Executor

TENANTS = [1, "1", "b"]
SETTINGS = {"store_text": True, "passages": True}
rng = random.Random(1)
DOCUMENTS = [(id, body, {"tenant": rng.choice(TENANTS)}) for id, body in families(6, 12, 3)]
QUERIES = [text(family) for family in range(7)]


def of_tenant(tenant):
    return [each for each in DOCUMENTS if each[2] == {"tenant": tenant}]


def searches(index, **where):
    some_id = next(index.documents(**where)).id
    options = [{}, {"threshold": 0}, {"threshold": 0.3, "exact": True}, {"limit": 2}]
    return (
        [list(index.query_many(QUERIES, **where, **each)) for each in options],
        [index.query(each, **where, measure="containment") for each in QUERIES],
        [list(index.pairs(**where, **each)) for each in options],
        [list(index.clusters(**where, **each)) for each in options],
        list(index.find_passages_many(QUERIES, **where)),
        [each.id for each in index.documents(**where)],
        index.similar_to(some_id, threshold=0),
    )


@pytest.mark.parametrize("partitioned_later", [False, True])
def test_searches_see_one_partition(open_index, tiny_segments, partitioned_later):
    index = open_index(**SETTINGS, partition_by=None if partitioned_later else "tenant")
    index.add_many(DOCUMENTS[:40])
    if partitioned_later:
        index.rebuild(partition_by="tenant")
    for document in DOCUMENTS[40:]:
        index.add(*document)
    all_pairs = []
    for tenant in TENANTS:
        alone = Index(":memory:", **SETTINGS)
        alone.add_many(of_tenant(tenant))
        assert searches(index, where={"tenant": tenant}) == searches(alone)
        all_pairs += alone.pairs(threshold=0)
    order = list(index)
    all_pairs.sort(key=lambda pair: (order.index(pair.a), order.index(pair.b)))
    assert list(index.pairs(threshold=0)) == all_pairs
    assert (
        list(index.pairs(limit=9)) == sorted(all_pairs, key=lambda p: (-p.similarity, p.a, p.b))[:9]
    )
    assert index.check().problems == []


@pytest.mark.parametrize(
    "options", [{}, {"threshold": 0}, {"measure": "containment"}, {"exact": True}]
)
@pytest.mark.parametrize("call", ["add_many_if_new", "assign_many"])
def test_a_batch_may_mix_partitions(call, options):
    index = Index(":memory:", partition_by="tenant", **SETTINGS)
    results = getattr(index, call)(DOCUMENTS[:30], **options) + getattr(index, call)(
        DOCUMENTS[30:], **options
    )
    by_id = dict(zip((id for id, _, _ in DOCUMENTS), results, strict=True))
    for tenant in TENANTS:
        expected = getattr(Index(":memory:", **SETTINGS), call)(of_tenant(tenant), **options)
        assert [by_id[id] for id, _, _ in of_tenant(tenant)] == expected


def test_dedup_with_no_index_keeps_a_copy_for_each_partition():
    documents = [(str(n), text(1), {"language": n % 2}) for n in range(4)]
    assert [each.kept for each in neardex.dedup(documents, partition_by="language")] == [1, 1, 0, 0]


def test_a_search_must_name_its_partitions():
    index = Index(":memory:", partition_by="tenant", passages=True)
    index.add_many((str(n), text(1), {"tenant": n}) for n in range(4))
    for where in (None, {"year": 1}, {"tenant": {"ne": 1}}, {"tenant": {"gt": 0}}):
        for search in (index.query, index.find_passages):
            with pytest.raises(InvalidValueError, match="which partition"):
                search(text(1), where=where)
        for search in (index.query_many, index.find_passages_many):
            with pytest.raises(InvalidValueError, match="which partition"):
                search([], where=where)
    for named, expected in [
        ({"in": [1, 3]}, "13"),
        ({"text": "2"}, "2"),
        (2.0, "2"),
        ({"in": []}, ""),
    ]:
        assert [m.id for m in index.query(text(1), where={"tenant": named})] == list(expected)


def test_a_document_must_have_a_partition():
    index, errors = Index(":memory:", partition_by="tenant"), []
    bad = [None, {"tenant": None}, {"tenant": [1]}, {"tenant": True}]
    for fields in bad:
        with pytest.raises((InvalidValueError, InvalidTypeError), match="'tenant'"):
            index.add("a", text(1), fields)
    documents = [
        (str(n), text(n), fields)
        for n, fields in enumerate([{"tenant": uuid.uuid4()}, *bad, {"tenant": 0}])
    ]
    with pytest.raises(InvalidValueError, match=r"Item 2: .* 1 document was committed"):
        index.add_many(documents)
    index.add_many(documents, on_error=errors.append)
    assert (list(index), [error.position for error in errors]) == (["0", "5"], [1, 2, 3, 4])


def test_errors_give_away_nothing_from_another_partition():
    index = Index(":memory:", partition_by="tenant")
    index.add("a", text(1), {"tenant": "theirs", "year": "secret"})
    messages = set()
    for call in (index.add, index.add_if_new, index.assign):
        for body in (text(1), text(2)):
            with pytest.raises(DuplicateIdError) as raised:
                call("a", body, {"tenant": "ours"})
            messages.add(str(raised.value))
    (message,) = messages
    assert "another partition" in message
    assert "theirs" not in message
    assert index.query(text(1), where={"tenant": "ours", "year": {"gt": 1}}) == []
    assert index.similar_to("a", where={"tenant": "ours"}) == []


def test_another_partitions_copies_are_never_read(monkeypatch):
    index = Index(":memory:", partition_by="tenant")
    index.add_many((str(n), text(1), {"tenant": "large"}) for n in range(3000))
    index.add("own", text(1), {"tenant": "small"})
    asked, read = [], Executor.fetch_by_number
    monkeypatch.setattr(
        Executor,
        "fetch_by_number",
        lambda self, table, numbers: (
            asked.extend(numbers * (table == "documents")) or read(self, table, numbers)
        ),
    )
    assert [match.id for match in index.query(text(1), where={"tenant": "small"})] == ["own"]
    assert asked == [3000]


def test_rebuild_refuses_partitions_that_do_not_fit_and_can_remove_them():
    index = Index(":memory:")
    index.assign_many([("a", text(1), {"x": 1, "y": 1}), ("b", text(1), {"x": 2, "y": 1})])
    for key, reason in [("z", "needs a value"), ("x", "split")]:
        with pytest.raises(SettingsError, match=reason):
            index.rebuild(partition_by=key)
    index.rebuild(partition_by="y")
    index.rebuild(partition_by="")
    assert (len(index.query(text(1))), index.members("a"), index.check().ok) == (
        2,
        ["a", "b"],
        True,
    )


@pytest.mark.parametrize("tenant", [None, ["north", "south"]])
def test_a_search_in_a_partition_that_cannot_exist_is_refused(open_index, tenant):
    index = open_index(partition_by="tenant")
    with pytest.raises(InvalidValueError, match="Name one partition"):
        index.query(text(0), where={"tenant": tenant})
