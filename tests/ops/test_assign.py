"""Groups: each document joins the group of its best match."""

import multiprocessing
import random
import uuid

import pytest
from example_counts import scaled
from hypothesis import given, settings
from hypothesis import strategies as st
from writing import edited, families, text

from neardex import DuplicateIdError, Index, estimate_jaccard, minhash_signature, tokenize
from neardex.store.executor import Executor


def test_each_document_joins_the_group_of_its_best_match(index, tiny_segments):
    documents = families(8, 10, most_changes=4)
    signatures = {id: minhash_signature(tokenize(body), 128) for id, body in documents}
    results = [index.assign(*each) for each in documents[:20]] + index.assign_many(documents[20:])
    group_of = {}
    for (id, _), (group, is_new, match) in zip(documents, results, strict=True):
        best = max(
            (estimate_jaccard(signatures[id], signatures[other]) for other in group_of), default=0
        )
        expected = (id, True, None) if best < 0.7 else (group_of[match.id], False, best)
        assert (group, is_new, match and match.similarity) == expected
        group_of[id] = group
    assert {each.id: each.group for each in index.documents()} == group_of
    for group in set(group_of.values()):
        assert index.members(group) == [id for id in group_of if group_of[id] == group]
    assert [each.group for each in index.assign_many(documents)] == list(group_of.values())


TEXTS = ["", *(edited(text(family, 40), n, n) for family in range(2) for n in (0, 1, 2))]
documents = st.lists(
    st.tuples(
        st.sampled_from("abcdefgh"), st.sampled_from(TEXTS), st.sampled_from([{"x": 0}, {"x": 1}])
    ),
    max_size=8,
)


@settings(max_examples=scaled(60))
@given(
    documents,
    documents,
    documents,
    st.booleans(),
    st.sampled_from([None, {"x": 1}]),
    st.sampled_from([None, "x"]),
)
def test_a_batch_gives_what_single_calls_give(added, assigned, batch, replace, where, partition_by):
    def prepared():
        index = Index(":memory:", partition_by=partition_by)
        index.add_many(added, replace=True, on_error=lambda _: None)
        index.assign_many(assigned, on_error=lambda _: None)
        index.remove("a")
        return index

    together, singly, expected = prepared(), prepared(), []
    for document in batch:
        try:
            expected.append(singly.assign(*document, replace=replace, where=where))
        except DuplicateIdError:
            expected.append(None)
    results = together.assign_many(batch, replace=replace, where=where, on_error=lambda _: None)
    assert [None if isinstance(each, Exception) else each for each in results] == expected
    assert [(d.id, d.group) for d in together.documents()] == [
        (d.id, d.group) for d in singly.documents()
    ]


def test_a_group_keeps_its_name_when_its_first_member_is_removed(index):
    index.assign("first", text(1))
    index.assign("second", text(1))
    index.remove("first")
    assert index.assign("third", text(1)).group == "first"
    assert (index.members("first"), index.members("unknown")) == (["second", "third"], [])


@pytest.mark.parametrize(
    ("id_type", "make_id"), [("str", str), ("int", int), ("uuid", lambda n: uuid.UUID(int=n))]
)
def test_a_new_group_gets_a_free_name_if_its_id_is_still_the_name_of_another(
    open_index, id_type, make_id
):
    index, first, names = open_index(id_type=id_type), make_id(0), []
    for story in range(4):
        index.remove(first)
        group, is_new, match = index.assign(first, text(story))
        assert (is_new, match, index.members(group)) == (True, None, [first])
        names.append(group)
        assert index.assign(make_id(1 + story), text(story)).group == group
    assert (names[0], len(set(names))) == (first, 4)


def test_a_rewritten_document_leaves_its_group_unless_it_is_alone_in_it(index):
    index.assign_many([("a", text(1)), ("b", text(1)), ("c", text(2)), ("d", text(3))])
    assert index.assign("b", edited(text(1), 1), replace=True)[:2] == ("a", False)
    assert index.assign("b", text(4), replace=True) == ("b", True, None)
    assert index.assign("c", text(5), replace=True)[:2] == ("c", False)
    index.assign("e", text(5))
    assert index.assign("e", text(3), replace=True)[:2] == ("d", False)
    groups = {each.id: each.group for each in index.documents()}
    assert groups == {"a": "a", "b": "b", "c": "c", "d": "d", "e": "d"}


def test_a_match_that_has_no_group_becomes_the_first_member(index):
    index.add_many([("old", text(1)), ("alone", text(2))])
    assert index.assign("new", text(1))[:2] == ("old", False)
    assert [each.group for each in index.documents()] == ["old", None, "old"]


def test_groups_survive_replacing_rebuilding_merging_and_rolling_back(open_index, new_location):
    index, other = open_index(store_text=True), open_index()
    with pytest.raises(ZeroDivisionError), index.transaction():
        index.assign("a", text(1))
        raise ZeroDivisionError
    index.assign_many([("a", text(1)), ("b", text(1))])
    index.add("b", text(2), replace=True)
    index.rebuild(k=2)
    copy = open_index(new_location(), **index.settings.as_dict())
    copy.merge(index)
    assert [each.members("a") for each in (index, other, copy)] == [["a", "b"]] * 3


def race(location, worker, start):
    stories = list(range(12))
    random.Random(worker // 4).shuffle(stories)
    with Index(location) as index:
        start.wait()
        for story in stories:
            index.assign(f"{story}/{worker}", edited(text(story, 120), 1, worker))


def test_racing_processes_make_one_group_for_each_story(location):
    with Index(location) as index:
        Index(":memory:").assign_many(families(2, 2))  # The workers inherit the loaded kernels.
        context = multiprocessing.get_context("fork")
        start = context.Barrier(8)
        workers = [context.Process(target=race, args=(location, n, start)) for n in range(8)]
        for step in ("start", "join"):
            for worker in workers:
                getattr(worker, step)()
        found = [(each.id.split("/")[0], each.group) for each in index.documents()]
    assert (len(found), len(set(found)), len({group for _, group in found})) == (96, 12, 12)


def test_thousands_of_stored_copies_are_not_all_read(monkeypatch):
    index = Index(":memory:")
    index.assign_many((f"copy {n}", text(1)) for n in range(5000))
    asked, read = [], Executor.fetch_by_number
    monkeypatch.setattr(
        Executor,
        "fetch_by_number",
        lambda self, table, numbers: (
            asked.extend(numbers if table == "documents" else ()) or read(self, table, numbers)
        ),
    )
    near_copy = edited(text(1), 2)
    assert index.assign("near", near_copy).group == "copy 0"
    assert index.add_if_new("same", text(1)).identical
    assert index.add_if_new("same", near_copy).id == "near"
    assert len(asked) < 100
    # If none of the first few is a match, the others are looked at after all.
    index.update("copy 4000", {"open": True})
    assert index.add_if_new("same", text(1), where={"open": True}).id == "copy 4000"


def test_a_crowd_of_near_copies_in_one_batch(index):
    crowd = [(f"{n:04}", f"{text(n % 2, 100)} x{n}") for n in range(1000)]
    crowd[700] = ("0003", text(5))
    with pytest.raises(DuplicateIdError) as caught:
        index.assign_many(crowd)
    assert (caught.value.position, len(caught.value.results), len(index)) == (700, 700, 700)
    results = index.assign_many(crowd, on_error=lambda _: None)
    assert isinstance(results.pop(700), DuplicateIdError)
    assert [each.group for each in results] == [f"{n % 2:04}" for n in range(1000) if n != 700]
    assert index.members("0001") == [f"{n:04}" for n in range(1, 1000, 2)]
    assert index.check().ok


@pytest.mark.parametrize("tenant", [1, 2])
def test_merging_keeps_unrelated_groups_of_one_name_apart(open_index, new_location, tenant):
    source = open_index(new_location(), partition_by="tenant")
    source.assign_many([(id, text(1), {"tenant": 1}) for id in "ab"])
    source.remove("a")
    target = open_index(partition_by="tenant")
    target.assign("a", text(2), {"tenant": tenant})
    for _ in range(2):
        target.merge(source)
        assert (target.members("a"), target.members(target.get("b").group)) == (["a"], ["b"])


def test_merging_joins_groups_of_one_name_that_share_a_member(open_index, new_location):
    source, target = open_index(new_location()), open_index()
    source.assign_many([("a", text(1)), ("b", text(1))])
    target.assign_many([("a", text(1)), ("c", text(1))])
    target.merge(source)
    assert target.members("a") == ["a", "c", "b"]


def test_a_document_that_has_moved_to_another_partition_begins_a_group_there(open_index):
    index = open_index(partition_by="tenant")
    index.assign_many([(id, text(1), {"tenant": 1}) for id in "ab"])
    index.update("a", {"tenant": 2})
    assert index.assign("a", text(1), {"tenant": 2}) == ("a#2", True, None)
    assert (index.members("a"), index.members("a#2")) == (["b"], ["a"])


@pytest.mark.parametrize("call", ["add", "add_if_new", "assign"])
@pytest.mark.parametrize("story", [1, 2])
def test_replacing_never_overwrites_the_document_of_another_partition(open_index, call, story):
    index = open_index(partition_by="tenant")
    index.assign("a", text(1), {"tenant": 1})
    before = index.get("a")
    with pytest.raises(DuplicateIdError, match="in another partition") as caught:
        getattr(index, call)("a", text(story), {"tenant": 2}, replace=True)
    assert "text" not in str(caught.value)
    assert index.get("a") == before
