"""What a handle keeps in memory."""

import contextlib
import functools
import itertools
import sqlite3
import tracemalloc

import numpy as np
import pytest
import sqlalchemy
from writing import edited, families, text

from neardex import Index, minhash_signature, tokenize
from neardex.store import segments
from neardex.store.key_filter import blocks_to_read
from neardex.store.segments import KEY_COUNT


def test_cached_segments_stay_right_through_merges_that_are_rolled_back(tmp_path, tiny_segments):
    numbers, compared = itertools.count(), 0

    def add():
        number = next(numbers)
        index.add(str(number), text(number))

    def load_and_compare():
        nonlocal compared
        with index._session.read() as transaction:
            current = transaction.segment_list(segments.PostingKind.BANDS).segments
            for each in current:
                cache = transaction.cache.segments
                if cache.get(each) is None:
                    cache.count_reads(transaction, each, each.blocks)
                stored = [posting for part in segments.read(transaction, each) for posting in part]
                assert cache.get(each).tolist() == stored
                compared += each.is_merging
            return current

    with Index(tmp_path / "a.db") as index:
        for _ in range(90):
            add()
            filling = {
                each.token: each.high for each in load_and_compare() if each.high < KEY_COUNT
            }
            if not filling:
                continue
            # Go on, unseen by the cache, until one of those is itself merged past what is cached.
            with contextlib.suppress(ZeroDivisionError), index.transaction():
                for _ in range(60):
                    add()
                    with index._session.read() as transaction:
                        if any(
                            s.low > filling.get(s.token, KEY_COUNT)
                            for s in segments.load(transaction)
                        ):
                            break
                load_and_compare()
                raise ZeroDivisionError
            load_and_compare()
    assert compared > 50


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
        cache = index._store.cache
        assert bool(cache.segments._filters) == (cache_bytes in (18_000, 45_000))
        assert bool(cache.short_signatures._entry) == (cache_bytes >= 45_000)


def test_short_signatures_remember_nothing_that_was_rolled_back(index):
    documents = dict(families(2, 10))
    index.add_many(documents.items())
    with contextlib.suppress(ZeroDivisionError), index.transaction():
        index.remove_many(list(documents)[:10])
        index.add_many((str(n), text(50 + n)) for n in range(10))
        assert all(index.query_many([text(50)] * 100, threshold=0.3))
        raise ZeroDivisionError
    documents |= {f"new {n}": edited(text(0), n) for n in range(10)}
    index.add_many(documents.items())
    assert_answers(index, documents, [text(0), text(1), text(50)])


def test_short_signatures_are_dropped_when_the_index_is_made_afresh(tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/a.db")
    with Index(engine) as index:
        index.add_many(families(2, 10))
        assert all(index.query_many([text(0)] * 100, threshold=0.3))
        with engine.begin() as connection:
            for table in sqlalchemy.inspect(connection).get_table_names():
                connection.exec_driver_sql(f"DROP TABLE {table}")
        documents = {str(n): text(n + 5) for n in range(20)}
        with Index(engine) as other:
            other.add_many(documents.items())
        assert_answers(index, documents, [text(5), text(0)])
    engine.dispose()


def test_a_key_filter_made_during_a_merge_is_not_used_after_a_rollback(tmp_path, tiny_segments):
    texts = [text(n, 10) for n in range(100)]
    with Index(tmp_path / "a.db") as writer:
        for count, body in enumerate(texts, 1):
            writer.add(str(count), body)
            if count % 5:
                continue
            with Index(tmp_path / "a.db", cache_bytes=40 * count) as index:
                with contextlib.suppress(ZeroDivisionError), index.transaction():
                    index.add_many((f"undone {n}", text(-n, 10)) for n in range(1, 4))
                    assert all(index.query_many(texts[:count]))
                    raise ZeroDivisionError
                assert_filters_hold_every_key(index)


def assert_filters_hold_every_key(index):
    with index._session.read() as transaction:
        for each in transaction.segment_list(segments.PostingKind.BANDS).segments:
            key_filter = transaction.cache.segments.key_filter(each)
            for part in segments.read(transaction, each):
                assert blocks_to_read(each, key_filter, part) == blocks_to_read(each, None, part)


@pytest.mark.parametrize("threshold", [0.3, 0.7])
def test_an_older_snapshot_finds_what_was_removed_before_the_cache_was_filled(tmp_path, threshold):
    with (
        Index(tmp_path / "a.db") as index,
        contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as connection,
    ):
        index.add_many((str(n), text(n)) for n in range(20))
        connection.execute("BEGIN")
        snapshot = index.using(connection)
        assert len(snapshot) == 20
        index.remove("5")
        assert all(index.query_many([text(0)] * 100, threshold=0.3))
        assert index._store.cache.short_signatures._entry
        assert [match.id for match in snapshot.query(text(5), threshold=threshold)] == ["5"]


def test_input_is_not_refused_for_settings_that_another_handle_has_changed(open_index):
    other = open_index(partition_by="tenant", store_text=True)
    bulk, single, reader = open_index(), open_index(), open_index()
    other.rebuild(partition_by="", num_hashes=64, store_text=False)
    signature = other.sign(text(1))
    assert bulk.add_many([("a", text(1))]).added == 1
    assert single.add("b", signature) == "added"
    assert [match.id for match in reader.query(signature)] == ["a", "b"]
