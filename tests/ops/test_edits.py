"""The index holds no text that its id no longer has, whatever has been replaced or removed."""

import pytest
from example_counts import scaled
from hypothesis import given, settings
from hypothesis import strategies as st
from writing import edited, text

from neardex import Index

TEXTS = [edited(text(family), changes, changes) for family in range(3) for changes in (0, 1)]
CALLS = {
    "add": lambda index, documents: [index.add(*each, replace=True) for each in documents],
    "add_if_new": lambda index, documents: [
        index.add_if_new(*each, replace=True) for each in documents
    ],
    "assign": lambda index, documents: [index.assign(*each, replace=True) for each in documents],
    "add_many": lambda index, documents: index.add_many(documents, replace=True),
    "add_many_if_new": lambda index, documents: index.add_many_if_new(documents, replace=True),
    "assign_many": lambda index, documents: index.assign_many(documents, replace=True),
    "dedup": lambda index, documents: list(index.dedup(documents, replace=True)),
    "remove_many": lambda index, documents: index.remove_many(id for id, _ in documents),
}
documents = st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from(TEXTS)), max_size=5)


@settings(max_examples=scaled(100))
@given(st.lists(st.tuples(st.sampled_from(list(CALLS)), documents), max_size=6))
def test_every_stored_text_is_the_latest_of_its_id(steps):
    latest = {}
    with Index(":memory:", store_text=True) as index:
        for call, batch in steps:
            CALLS[call](index, batch)
            latest |= {id: None if call == "remove_many" else body for id, body in batch}
            stored = [(each.id, each.text) for each in index.documents()]
            assert set(stored) <= latest.items() and len(stored) == len(dict(stored)) == len(index)


@pytest.mark.parametrize("call", ["add_if_new", "add_many_if_new", "dedup"])
def test_an_old_version_goes_when_the_new_one_is_a_copy_of_another_document(index, call):
    index.add_many([("a", text(1)), ("b", text(2))])
    CALLS[call](index, [("a", text(2))])
    assert list(index) == ["b"]
    assert index.add_if_new("c", text(1)) is None


def test_a_key_named_like_the_note_of_a_file_reader_is_ordinary_metadata(index):
    fields = {"unread_part": "chapter 2"}
    assert index.add_if_new("a", text(1), fields) is None
    assert index.add_if_new("b", text(1), fields).id == "a"
    assert [each.kept for each in index.dedup([("c", text(1), fields)])] == [False]
