"""What a handle keeps in memory."""

import contextlib
import functools
import sqlite3
import tracemalloc

import numpy as np
import pytest
import sqlalchemy
from writing import edited, families, text

from neardex import Index, minhash_signature, tokenize
from neardex.store.transaction import Item


def cached(index):
    """What kinds of thing an index has loaded."""
    return {item for item, *_ in index._session.cache._values}


@pytest.mark.parametrize("bytes_per_document", [0, 40, 10**6])
def test_no_document_is_lost_to_a_merge_that_is_rolled_back(
    tmp_path, tiny_segments, bytes_per_document
):
    texts = [text(n, 10) for n in range(100)]
    with Index(tmp_path / "a.db", cache_bytes=100 * bytes_per_document) as index:
        for count, body in enumerate(texts, 1):
            index.add(str(count), body)
            with contextlib.suppress(ZeroDivisionError), index.transaction():
                index.add_many((f"undone {n}", text(-n, 10)) for n in range(1, count % 7))
                assert all(index.query_many(texts[:count]))
                raise ZeroDivisionError
            found = [[match.id for match in each] for each in index.query_many(texts[:count])]
            assert found == [[str(n)] for n in range(1, count + 1)]
        assert (Item.KEY_FILTER in cached(index)) == bool(bytes_per_document)


@pytest.mark.parametrize("threshold", [0.05, 0.9])
def test_a_query_does_not_hold_the_metadata_of_all_its_candidates(tmp_path, threshold):
    with Index(tmp_path / "a.db") as index:
        index.add_many((str(n), text(1), {"padding": "x" * 100_000}) for n in range(500))
        assert index.query(text(1), threshold=threshold, where={"site": "none"}) == []
        tracemalloc.start()
        try:
            index.query(text(1), threshold=threshold, where={"site": "none"})
            assert tracemalloc.get_traced_memory()[1] < 15_000_000
        finally:
            tracemalloc.stop()


def brute_force(documents, query, threshold):
    """The estimates that reach a threshold, for the documents that a query can find."""
    wanted = np.array(signature(query))
    scores = {}
    for id, body in documents.items():
        equal = np.array(signature(body)) == wanted
        if (
            body
            and equal.mean() >= threshold
            and (threshold < 0.7 or equal[:125].reshape(25, 5).all(1).any())
        ):
            scores[id] = equal.mean()
    return sorted(scores.items(), key=lambda item: (-item[1], item[0]))


@functools.cache
def signature(body):
    return minhash_signature(tokenize(body), 128)


def assert_answers(index, documents, queries):
    for threshold, limit in [(0.7, None), (0.7, 2), (0.45, None), (0.45, 3), (0, 5)]:
        found = index.query_many(queries, threshold=threshold, limit=limit)
        for query, matches in zip(queries, found, strict=True):
            assert [m[:2] for m in matches] == brute_force(documents, query, threshold)[:limit]
            assert index.query(query, threshold=threshold, limit=limit) == matches


@pytest.mark.parametrize("cache_bytes", [0, 18_000, 45_000, 10**7])
def test_answers_do_not_depend_on_what_fits_in_memory(tmp_path, tiny_segments, cache_bytes):
    documents = dict([*families(3, 100, most_changes=9), ("blank", "")])
    queries, stored = [edited(text(family), 2) for family in range(4)], {}
    with (
        Index(tmp_path / "a.db") as writer,
        Index(tmp_path / "a.db", cache_bytes=cache_bytes) as index,
    ):
        for start in range(0, 400, 100):
            part = list(documents.items())[start : start + 100]
            writer.add_many(part)
            stored |= part
            for id in list(stored)[start // 100 :: 11]:
                writer.remove(id)
                del stored[id]
            assert_answers(index, stored, queries)
        assert (Item.KEY_FILTER in cached(index)) == (cache_bytes > 0)
        assert Item.SCREEN in cached(index) or cache_bytes < 45_000
        assert sum(size for size, _ in index._session.cache._values.values()) <= cache_bytes


def test_short_signatures_remember_nothing_that_was_rolled_back(index):
    documents = dict(families(2, 10))
    index.add_many(list(documents.items())[:15])
    index.compact()
    index.add_many(documents.items())
    with contextlib.suppress(ZeroDivisionError), index.transaction():
        index.remove_many(list(documents)[::2])
        index.add_many((str(n), text(50 + n)) for n in range(10))
        assert all(index.query_many([edited(text(50), 1, n) for n in range(100)], threshold=0.3))
        raise ZeroDivisionError
    documents |= {f"new {n}": edited(text(0), n) for n in range(10)}
    index.add_many(documents.items())
    assert_answers(index, documents, [text(0), text(1), text(50)])


def test_short_signatures_are_dropped_when_the_index_is_made_afresh(tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/a.db")
    with Index(engine) as index:
        index.add_many(families(2, 10))
        assert all(index.query_many([edited(text(0), 1, n) for n in range(100)], threshold=0.3))
        with engine.begin() as connection:
            for table in sqlalchemy.inspect(connection).get_table_names():
                connection.exec_driver_sql(f"DROP TABLE {table}")
        documents = {str(n): text(n + 5) for n in range(20)}
        with Index(engine) as other:
            other.add_many(documents.items())
        assert_answers(index, documents, [text(5), text(0)])
    engine.dispose()


@pytest.mark.parametrize("threshold", [0.3, 0.7])
def test_an_older_snapshot_finds_what_was_removed_before_the_cache_was_filled(tmp_path, threshold):
    with (
        Index(tmp_path / "a.db") as index,
        contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as connection,
    ):
        index.add_many((str(n), text(n)) for n in range(20))
        index.compact()
        connection.execute("BEGIN")
        snapshot = index.using(connection)
        assert len(snapshot) == 20
        index.remove("5")
        assert all(index.query_many([edited(text(0), 1, n) for n in range(100)], threshold=0.3))
        assert Item.SCREEN in cached(index)
        assert [match.id for match in snapshot.query(text(5), threshold=threshold)] == ["5"]


def test_input_is_not_refused_for_settings_that_another_handle_has_changed(open_index):
    other = open_index(partition_by="tenant", store_text=True)
    bulk, single, reader = open_index(), open_index(), open_index()
    other.rebuild(partition_by="", num_hashes=64, store_text=False)
    signature = other.sign(text(1))
    assert bulk.add_many([("a", text(1))]).added == 1
    assert single.add("b", signature) == "added"
    assert [match.id for match in reader.query(signature)] == ["a", "b"]
