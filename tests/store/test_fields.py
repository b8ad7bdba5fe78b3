"""Indexing a metadata key changes what a filter costs, and never what it selects."""

import contextlib
import sqlite3
import uuid
from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from example_counts import scaled
from hypothesis import given, settings
from hypothesis import strategies as st
from writing import text

from neardex import Index, InvalidTypeError, UnknownIdError
from neardex.store import documents

values = st.sampled_from(
    [
        1,
        1.0,
        1.5,
        "1",
        "1.0",
        True,
        "true",
        None,
        [1],
        [1.0],
        {"a": 1, "b": 2},
        {"b": 2, "a": 1},
        "é",
    ]
)
metadata = st.dictionaries(st.sampled_from("abc"), values)
conditions = st.one_of(
    values.map(lambda value: {"eq": value}),
    st.lists(values, max_size=3).map(lambda listed: {"in": listed}),
    st.sampled_from(["1", "1.0", "true", "null", "[1]", "é"]).map(lambda each: {"text": each}),
)
filters = st.dictionaries(st.sampled_from("abc"), conditions, min_size=1, max_size=2)


@settings(max_examples=scaled(40))
@given(
    st.lists(metadata, min_size=8, max_size=12),
    st.lists(metadata, max_size=4),
    st.lists(filters, min_size=1, max_size=4),
)
def test_an_indexed_key_selects_the_same_documents(stored, changes, wheres):
    def answers(**options):
        with Index(":memory:", **options) as index:
            index.add_many((str(n), text(1), stored[n % len(stored)]) for n in range(70))
            for n, fields in enumerate(changes):
                index.update(str(n), fields, replace=n % 2 == 1)
            for where in wheres:
                yield [each.id for each in index.documents(where=where)]
                yield (
                    index.query(text(1), where=where),
                    index.query(text(1), where=where, threshold=0.1),
                )
                yield list(index.clusters(where=where))
            yield index.prune(where=wheres[0]), list(index)
            assert index.check().problems == []

    assert list(answers(indexed=["a", "b"])) == list(answers())


def test_only_the_selected_documents_are_read(index, monkeypatch):
    index.add_many((str(n), text(1), {"site": "x", "file": n // 20}) for n in range(2000))
    index.rebuild(indexed=["site", "file"])
    index.query(text(1), limit=1)
    pages, convert = [], documents.as_columns
    monkeypatch.setattr(
        documents, "as_columns", lambda *given: pages.append(convert(*given)) or pages[-1]
    )
    where = {"site": "x", "file": 7}
    expected = [str(n) for n in range(140, 160)]
    assert [each.id for each in index.documents(where=where)] == expected
    assert [match.id for match in index.query(text(1), where=where)] == expected
    assert index.prune(where=where) == 20
    assert sum(len(page.numbers) for page in pages) == 4 * 20


def test_check_finds_and_repairs_a_missing_entry(tmp_path):
    with Index(tmp_path / "a.db", indexed="file") as index:
        index.add("a", text(1), {"file": 1})
        with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as database, database:
            database.execute("DELETE FROM neardex_fields")
        assert index.check(repair=True).repaired == [
            "The indexed fields disagree with the metadata."
        ]
        assert index.prune(where={"file": 1}) == 1


def test_update_changes_the_metadata_and_nothing_else(open_index, tiny_segments):
    index, other = open_index(), open_index()
    index.assign_many((str(n), text(n // 2), {"open": True, "n": n}) for n in range(8))
    before = list(index.documents())
    for _ in range(3):
        assert len(other.query(text(0), where={"open": True})) == 2
    index.update("1", {"open": False})
    index.update("2", {"note": "x"}, replace=True)
    before[1] = before[1]._replace(metadata={"open": False, "n": 1})
    before[2] = before[2]._replace(metadata={"note": "x"})
    assert list(other.documents()) == before
    assert [match.id for match in other.query(text(0), where={"open": True})] == ["0"]
    with pytest.raises(UnknownIdError):
        index.update("missing", {})
    assert index.check().problems == []


def test_update_can_move_a_document_to_another_partition(open_index, tiny_segments):
    index = open_index(partition_by="project", store_text=True, passages=True)
    index.assign_many((str(n), text(n), {"project": "old"}) for n in range(8))
    before = index.get("1")
    index.update("1", {"project": "new"})
    assert index.get("1") == before._replace(metadata={"project": "new"}, group=None)
    for search in (index.query, index.find_passages):
        assert [len(search(text(1), where={"project": each})) for each in ("old", "new")] == [0, 1]
    with pytest.raises(ValueError, match="'project'"):
        index.update("1", {}, replace=True)
    assert index.check().problems == []


def test_uuids_and_times_are_stored_as_text_that_can_be_compared():
    index, owner = Index(":memory:"), uuid.UUID(int=5)
    noon = datetime(2026, 5, 1, 12, tzinfo=UTC)
    earlier = datetime(2026, 5, 1, 13, tzinfo=timezone(timedelta(hours=2)))
    index.add("a", text(1), {"owner": owner, "at": noon, "day": date(2026, 5, 1)})
    index.add("b", text(1), {"at": earlier})
    assert index.get("a").metadata == {
        "owner": str(owner),
        "at": "2026-05-01T12:00:00+00:00",
        "day": "2026-05-01",
    }
    for where, expected in [({"owner": owner}, "a"), ({"at": {"lt": noon}}, "b")]:
        assert [match.id for match in index.query(text(1), where=where)] == [expected]


def test_prune_refuses_a_not_in_that_holds_only_because_types_differ():
    index = Index(":memory:")
    index.add_many([("a", text(1), {"year": "2024"}), ("b", text(2), {"year": "2020"})])
    with pytest.raises(InvalidTypeError):
        index.prune(where={"year": {"not_in": [2024, 2025]}})
    assert (index.prune(where={"year": {"not_in": ["2024"]}}), list(index)) == (1, ["a"])
