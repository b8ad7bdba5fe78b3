"""What an Index does. Each test that takes `index` or `open_index` runs on both databases."""

import itertools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from writing import edited, families, text

import neardex
from neardex import FLUSH, DuplicateIdError, Index, NeardexError, SettingsError


def ids(matches):
    return [match.id for match in matches]


def test_a_near_copy_is_found_with_its_score_and_metadata(index):
    assert index.add("a", text(1), {"site": "wire"}) == "added"
    index.add("b", text(2))
    (near,) = index.query(edited(text(1), 1))
    assert (near.id, near.metadata, near.identical) == ("a", {"site": "wire"}, False)
    assert 0.7 <= near.similarity < 1
    assert index.query(text(2)) == [("b", 1.0, {}, True)]
    assert not index.query(text(2).upper())[0].identical


def test_the_index_is_a_collection_of_ids(index):
    before = datetime.now(UTC)
    index.add_many([("b", text(1)), ["a", text(2), {"n": 1}]])
    assert (len(index), list(index), "a" in index, "c" in index) == (2, ["b", "a"], True, False)
    stored = index.get("a")
    assert (stored.metadata, stored.text, index.get("c")) == ({"n": 1}, None, None)
    assert before <= stored.added_at <= datetime.now(UTC)
    assert list(index.documents(where={"n": 1})) == [stored]
    assert index.info().as_dict().items() >= {"documents": 2, "bands": 25, "rows": 5}.items()


def test_ids_come_back_exactly_as_given(index):
    given = [
        "0",
        "007",
        "1234567890123456789",
        "https://a.example/?q=1&r='2'",
        'é\\"\n%s',
        "x" * 2000,
    ]
    index.add_many((id, text(1)) for id in given)
    assert list(index) == given
    assert ids(index.query(text(1))) == sorted(given)
    assert all(id in index for id in given)


def test_metadata_comes_back_exactly_as_given(index):
    fields = {"z": 10**30, "a": [1.0, -0.0, 1e22, True, None], 'é"': {"nul": "\0"}}
    index.add("a", text(1), fields)
    assert repr(index.get("a").metadata) == repr(fields)
    index.add("b", text(2), {"n": np.int64(3), "pair": (1, 2)})
    assert index.get("b").metadata == {"n": 3, "pair": [1, 2]}


def test_adding_the_same_document_again_changes_nothing(index):
    index.add("a", text(1), {"x": 1, "y": 2})
    first = index.get("a")
    assert index.add("a", text(1), {"y": 2, "x": 1}, replace=True) == "unchanged"
    assert index.get("a") == first


@pytest.mark.parametrize(
    ("body", "fields", "message"),
    [
        (text(2), {"n": 1}, "another text\\."),
        (text(1), {"n": True}, "with other metadata"),
        (text(1), {"n": 1.0}, "with other metadata"),
        (text(2), None, "another text and other metadata"),
    ],
    ids=["text", "metadata", "number", "both"],
)
def test_an_id_is_never_overwritten_by_accident(index, body, fields, message):
    index.add("a", text(1), {"n": 1})
    with pytest.raises(DuplicateIdError, match=message):
        index.add("a", body, fields)
    assert index.query(text(1)) == [("a", 1.0, {"n": 1}, True)]


def test_a_replaced_document_is_gone_and_its_successor_is_newly_added(index):
    index.add_many([("a", text(1), {"old": 1}), ("z", text(3))])
    assert index.add("a", text(2), replace=True) == "replaced"
    assert (index.query(text(1)), index.query(text(2))) == ([], [("a", 1.0, {}, True)])
    assert (len(index), list(index)) == (2, ["z", "a"])


def test_removed_document_is_never_matched_again(index, tiny_segments):
    index.add_many((str(i), text(i)) for i in range(20))
    assert (index.remove("3"), index.remove("3")) == (True, False)
    assert index.remove_many(["4", "4", "5", "nobody"]) == 2
    assert [ids(index.query(text(i))) for i in (2, 3, 4)] == [["2"], [], []]
    with pytest.raises(TypeError):
        index.remove_many(["6", None, "7"])
    assert (len(index), "6" in index) == (16, False)


def test_a_loop_that_replaces_each_document_ends(index):
    index.add_many((str(i), text(i)) for i in range(5))
    assert [index.add(id, "new", replace=True) for id in index] == ["replaced"] * 5


def test_a_batch_that_repeats_an_id_counts_as_its_documents_one_by_one(index):
    batch = [("a", text(1)), ("b", text(2)), ("a", text(1)), ("a", text(3)), ("a", text(1))]
    assert index.add_many(batch, replace=True) == (2, 1, 2)
    assert (list(index), ids(index.query(text(1))), index.query(text(3))) == (["b", "a"], ["a"], [])


@pytest.mark.parametrize("bad", [("7", "another text"), (7, "text"), ("x", None), "ab", ("x",)])
def test_all_before_a_bad_document_is_committed_and_the_error_says_so(index, bad):
    good = [(str(i), text(i, 5)) for i in range(9000)]
    with pytest.raises(
        NeardexError, match=r"Item 5,001: .* 5,000 documents were committed"
    ) as caught:
        index.add_many([*good[:5000], bad, *good[5000:]])
    assert (caught.value.position, caught.value.committed, len(index)) == (5000, 5000, 5000)


def test_on_error_takes_each_bad_document_and_the_rest_go_in(index):
    errors = []
    batch = [("a", text(1)), (1, text(2)), ("a", text(3)), ("b", text(4))]
    assert index.add_many(batch, on_error=errors.append).added == 2
    assert [error.position for error in errors] == [1, 2]


def test_metadata_is_stored_as_it_was_when_its_document_came(index):
    def reusing_one_dict(fields):
        for i in range(3):
            fields["n"] = i
            yield str(i), text(i), fields

    index.add_many(reusing_one_dict({}))
    assert [document.metadata["n"] for document in index.documents()] == [0, 1, 2]


def test_flush_commits_what_came_before_it(open_index):
    index, other = open_index(), open_index()

    def stream():
        for size in (1, 1024, 7000):
            start = len(other)
            yield from ((str(i), text(i, 4)) for i in range(start, start + size))
            yield FLUSH
            assert len(other) == start + size

    assert index.add_many(stream()).added == 8025


def test_matches_come_best_first_and_a_limit_is_the_head_of_the_list(open_index):
    with open_index() as index:
        index.add_many((f"v{i}", edited(text(1, 200), i % 8, i)) for i in range(50))
        matches = index.query(text(1, 200))
    assert len(matches) == 50
    assert matches == sorted(matches, key=lambda match: (-match.similarity, match.id))
    assert open_index().query(text(1, 200)) == matches
    assert open_index().query(text(1, 200), limit=5) == matches[:5]
    assert open_index().query(text(1, 200), limit=0) == []


@pytest.mark.parametrize("threshold", [0, 0.01, 0.3, 0.69])
def test_a_threshold_under_the_bands_is_answered_in_full(index, threshold):
    documents = families(30, 10, most_changes=30)
    index.add_many(documents)
    signatures = {each.id: each.signature for each in index.documents()}
    queries = [body for _, body in documents[:20]]
    for (id, _), matches in zip(
        documents, index.query_many(queries, threshold=threshold), strict=False
    ):
        scores = [(-neardex.estimate_jaccard(signatures[id], s), i) for i, s in signatures.items()]
        expected = [(i, -score) for score, i in sorted(scores) if -score >= threshold]
        assert [match[:2] for match in matches] == expected
    nearest = list(index.query_many(queries, threshold=threshold, limit=5))
    assert nearest == [index.query(query, threshold=threshold)[:5] for query in queries]


def test_similar_to_needs_no_text_and_leaves_out_the_document_itself(index):
    index.add_many([("a", text(1)), ("b", text(1)), ("c", edited(text(1), 1)), ("d", text(2))])
    assert ids(index.similar_to("a")) == ["b", "c"]
    assert index.similar_to("a", limit=1) == [("b", 1.0, {}, True)]
    with pytest.raises(KeyError, match="no document 'e'"):
        index.similar_to("e")


def test_query_many_answers_an_endless_stream_in_order(index):
    index.add_many([("a", text(1, 5)), ("b", text(2, 5))])
    answers = index.query_many(itertools.cycle([text(1, 5), "", text(2, 5)]))
    assert [ids(each) for each in itertools.islice(answers, 6)] == [["a"], [], ["b"]] * 2


def test_a_batch_of_queries_with_too_many_hits_is_split(index, monkeypatch):
    documents = families(3, 60, most_changes=2)
    index.add_many(documents)
    expected = [index.query(body) for _, body in documents]
    monkeypatch.setattr("neardex.store.probe.MAX_HITS", 400)
    assert list(index.query_many(body for _, body in documents)) == expected


@pytest.mark.parametrize("cache_bytes", [0, 20_000, 2**20])
def test_answers_do_not_depend_on_the_cache(open_index, tiny_segments, cache_bytes):
    documents, plain = families(20, 5), open_index(":memory:")
    index = open_index(cache_bytes=cache_bytes)
    for start in range(0, 100, 4):
        for each in (index, plain):
            each.add_many(documents[start : start + 4])
        assert index.query(documents[start // 2][1]) == plain.query(documents[start // 2][1])
    assert list(index.pairs()) == list(plain.pairs())


def test_a_query_sees_what_another_handle_commits(open_index, tiny_segments):
    reader, writer = open_index(), open_index()
    for i in range(30):
        assert reader.query(text(i)) == []
        writer.add(str(i), text(i))
        assert ids(reader.query(text(i))) == [str(i)]


def test_a_warm_query_still_sees_every_change_made_elsewhere(open_index, tiny_segments):
    reader, writer = open_index(store_text=True), open_index()
    for start in range(0, 40, 10):
        writer.add_many((str(i), text(i)) for i in range(start, start + 10))
    for change, number, expected in [
        (lambda: writer.add("new", text(99)), 99, ["new"]),
        (lambda: writer.add("1", text(98), replace=True), 98, ["1"]),
        (lambda: writer.remove("2"), 2, []),
        (writer.compact, 3, ["3"]),
        (lambda: writer.rebuild(k=2, num_hashes=64), 4, ["4"]),
    ]:
        list(reader.query_many([text(5)] * 9000))
        assert [ids(reader.query(text(5))) for _ in range(4)] == [["5"]] * 4
        change()
        assert ids(reader.query(text(number))) == expected


def test_a_transaction_is_all_or_nothing(open_index, tiny_segments):
    index, other = open_index(), open_index()
    index.add("kept", text(0))
    with pytest.raises(ZeroDivisionError), index.transaction():
        index.add_many((str(i), text(i)) for i in range(1, 20))
        index.add("pending", text(50))
        index.remove("kept")
        assert (ids(index.query(text(5))), ids(index.query(text(50)))) == (["5"], ["pending"])
        assert list(other) == ["kept"]
        raise ZeroDivisionError
    with index.transaction():  # These take the numbers that were rolled back.
        index.add_many((f"n{i}", text(i + 100)) for i in range(1, 20))
        index.add("later", text(51))
    assert [ids(index.query(text(i))) for i in (0, 5, 50, 105, 51)] == [
        ["kept"], [], [], ["n5"], ["later"]
    ]  # fmt: skip
    assert other.check().ok


def test_a_failed_inner_transaction_leaves_the_outer_one_whole(index):
    with index.transaction():
        index.add("outer", text(1))
        with pytest.raises(DuplicateIdError), index.transaction():
            index.add("inner", text(2))
            assert ids(index.query(text(2))) == ["inner"]
            index.add("outer", text(3))
        index.add("after", text(4))
        assert ids(index.query(text(4))) == ["after"]
    assert (list(index), len(index)) == (["outer", "after"], 2)


@pytest.mark.parametrize("in_memory", [False, True])
def test_threads_share_one_index(open_index, location, tiny_segments, in_memory):
    index, missed = open_index(":memory:" if in_memory else location), []

    def work(thread):
        for i in range(25):
            id, body = f"{thread}-{i}", text((thread, i))
            index.add(id, body)
            missed.append(ids(index.query(body)) != [id])

    threads = [threading.Thread(target=work, args=[n]) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (missed, len(index), index.check().ok) == ([False] * 100, 100, True)


def test_settings_are_stored_and_a_conflict_names_both_values(open_index):
    open_index(k=2, seed=7, stop_words=["b", "a"], ignore="a footer").add("a", text(1))
    assert open_index().settings.k == open_index(stop_words={"a", "b"}).settings.k == 2
    with pytest.raises(SettingsError, match=r"has seed=7, but you asked for seed=8"):
        open_index(seed=8)
    assert len(open_index(read_only=True)) == 1


def test_bands_and_rows_set_the_threshold_that_they_cover(open_index):
    settings = open_index(bands=10, rows=20).settings
    assert (settings.num_hashes, settings.threshold) == (200, 0.96)
    assert open_index(":memory:", **settings.as_dict()).settings == settings


def test_a_read_only_index_refuses_every_write(open_index):
    with pytest.raises(neardex.IndexNotFoundError):
        open_index(read_only=True)
    open_index().add("a", text(1))
    index = open_index(read_only=True)
    for write in (
        lambda: index.add("b", "text"),
        lambda: index.add_many([]),
        lambda: index.add_if_new("b", "text"),
        lambda: index.remove("a"),
        lambda: index.prune(older_than=timedelta(0)),
        lambda: index.check(repair=True),
        index.rebuild,
        index.compact,
    ):
        with pytest.raises(neardex.ReadOnlyError):
            write()
    assert ids(index.query(text(1))) == ["a"]


def test_a_closed_index_says_so_and_no_index_is_pickled(index):
    with pytest.raises(NeardexError, match="location"):
        pickle.dumps(index)
    index.close()
    with pytest.raises(NeardexError, match="closed"):
        index.query("text")


def test_indexes_with_names_share_a_database(tmp_path):
    path = tmp_path / "both.db"
    with Index(path, k=2) as plain, Index(f"sqlite:///{path}?index=other") as named:
        plain.add("a", text(1))
        assert (len(named), named.settings.k) == (0, 3)
    with Index(path, name="other", read_only=True) as named:
        assert named.query(text(1)) == []


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("in_memory", [False, True])
def test_a_transaction_may_end_on_another_thread(open_index, location, in_memory, fails):
    index = open_index(":memory:" if in_memory else location, timeout=2)
    block = index.transaction()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(block.__enter__).result()
        first.submit(index.add, "inside", text(1)).result()
        second.submit(block.__exit__, ValueError if fails else None, None, None).result()
        for name, thread in [("first", first), ("second", second)]:
            assert thread.submit(index.add, name, text(name)).result() == "added"
    assert list(index) == ["inside", "first", "second"][fails:]


def test_looking_at_a_transaction_inside_its_block_does_not_end_it(index):
    block = index.transaction()
    with pytest.raises(ZeroDivisionError), block:
        index.add("before", text(1))
        assert hasattr(block, "__exit__")
        index.add("after", text(2))
        raise ZeroDivisionError
    assert list(index) == []
