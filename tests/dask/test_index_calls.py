import pytest
from writing import text

import neardex.dask
from neardex import (
    FLUSH,
    Counts,
    DuplicateIdError,
    Index,
    InvalidTypeError,
    InvalidValueError,
    ReadOnlyError,
    SettingsError,
)
from neardex.dask import index_calls


@pytest.fixture(params=["bag", "iterable"])
def source(request, bag):
    return bag if request.param == "bag" else iter


@pytest.fixture
def memory():
    with Index(":memory:") as index:
        yield index


def contents(index):
    return [document._replace(added_at=None) for document in index.documents()]


@pytest.mark.parametrize("settings", [{}, {"store_text": True, "passages": True, "k": 2}])
def test_add_stores_what_add_many_stores(open_index, source, documents, settings):
    index, expected = open_index(**settings), open_index(":memory:", **settings)
    assert neardex.dask.add(index, source(documents)) == expected.add_many(documents)
    assert contents(index) == contents(expected)
    assert index.query(documents[9][1]) == expected.query(documents[9][1])
    assert index.check().ok
    assert index.add_many(documents) == Counts(unchanged=len(documents))


def test_adding_again_changes_only_what_differs(memory, source, documents):
    memory.add_many(documents)
    changed = [*documents, ("blank", "no longer")]
    counts = neardex.dask.add(memory, source(changed), replace=True)
    assert counts == Counts(unchanged=len(documents), replaced=1)


@pytest.mark.parametrize(
    ("bad", "kind"), [(("x", None), InvalidTypeError), (("blank", "other"), DuplicateIdError)]
)
def test_bad_document_is_located_and_all_before_it_is_committed(
    memory, source, documents, bad, kind
):
    with pytest.raises(kind) as caught:
        neardex.dask.add(memory, source([*documents[:250], bad, *documents[250:]]))
    assert (caught.value.position, caught.value.committed, len(memory)) == (250, 250, 250)


def test_on_error_takes_each_bad_document_and_the_rest_are_added(memory, source, documents):
    spoiled, errors = list(documents), []
    spoiled[5], spoiled[300], spoiled[400] = "no pair", ("blank", "other"), (7, "text")
    counts = neardex.dask.add(memory, source(spoiled), on_error=errors.append)
    assert sorted(error.position for error in errors) == [5, 300, 400]
    assert counts == Counts(added=len(documents) - 3)


def test_flush_commits_what_came_before_it(client, memory):
    stored = []

    def feed():
        for n in range(3):
            yield f"d{n}", text(n)
            yield FLUSH
            stored.append(len(memory))

    neardex.dask.add(memory, feed())
    assert stored == [1, 2, 3]


def test_failing_source_keeps_its_own_error_and_what_came_before(client, memory, documents):
    def feed():
        yield from documents[:30]
        raise OSError("the disk went away")

    with pytest.raises(OSError, match="the disk went away") as caught:
        neardex.dask.add(memory, feed())
    assert caught.value.committed == len(memory) == 30


def test_dataframe_columns_become_ids_texts_and_metadata(client, memory):
    import dask.dataframe
    import pandas

    table = {"url": ["a", "b"], "body": [text(1), text(2)], "year": [2020, 2021], "by": ["k", None]}
    frame = dask.dataframe.from_pandas(pandas.DataFrame(table), npartitions=2)
    neardex.dask.add(memory, frame, id="url", text="body", metadata=["year", "by"])
    assert [(match.id, match.metadata) for match in memory.query(text(2))] == [
        ("b", {"year": 2021, "by": None})
    ]
    with pytest.raises(InvalidValueError, match=r"no column 'id' \(found: url, body"):
        neardex.dask.add(memory, frame)


def test_read_only_index_is_refused(client, tmp_path):
    Index(tmp_path / "a.db").close()
    with Index(tmp_path / "a.db", read_only=True) as index, pytest.raises(ReadOnlyError):
        neardex.dask.add(index, [("a", "text")])


def test_new_threshold_in_mid_run_spoils_no_signature(memory, bag, documents):
    neardex.dask.add(
        memory, bag([None, *documents]), on_error=lambda _: memory.rebuild(threshold=0.5)
    )
    with Index(":memory:", threshold=0.5) as expected:
        expected.add_many(documents)
        assert contents(memory) == contents(expected)


@pytest.mark.parametrize(
    "options", [{}, {"exact": True, "threshold": 0.6, "limit": 2, "where": {"n": {"gte": 50}}}]
)
def test_query_finds_what_query_many_finds(open_index, bag, documents, options):
    index = open_index(store_text=True)
    index.add_many(documents[::2])
    ids, texts = [each[0] for each in documents], [each[1] for each in documents]
    expected = list(zip(ids, index.query_many(texts, **options), strict=True))
    assert any(match.identical for _, matches in expected for match in matches)
    assert list(neardex.dask.query(index, bag(documents), **options)) == expected
    assert list(neardex.dask.query(index, documents, **options)) == expected


def test_exact_query_without_stored_texts_fails_at_the_call(memory, bag):
    with pytest.raises(SettingsError, match="store_text"):
        neardex.dask.query(memory, bag([]), exact=True)


def test_add_survives_a_killed_worker(memory, bag, documents, kill_a_worker):
    # The bad record is only a way to be called once the first partition is stored.
    counts = neardex.dask.add(memory, bag([None, *documents]), on_error=lambda _: kill_a_worker())
    assert counts == Counts(added=len(documents))
    assert list(memory) == [each[0] for each in documents]


@pytest.mark.parametrize("stale", [{"k": 2}, {"seed": 7}])
def test_stale_signatures_without_texts_are_never_stored(
    memory, bag, documents, monkeypatch, stale
):
    # An index without texts refuses such a rebuild, so give the workers other settings directly.
    monkeypatch.setattr(
        index_calls, "_settings_of", lambda index: index.settings.with_changes(stale)
    )
    with pytest.raises(SettingsError, match="rebuilt"):
        neardex.dask.add(memory, bag(documents))
    assert len(memory) == 0


def test_rebuild_in_mid_run_signs_again_where_the_client_has_the_texts(source, documents):
    with Index(":memory:", store_text=True) as index, Index(":memory:", k=2) as expected:
        neardex.dask.add(index, source([None, *documents]), on_error=lambda _: index.rebuild(k=2))
        expected.add_many(documents)
        assert list(index.pairs()) == list(expected.pairs())
        assert index.check().ok


def test_query_raises_if_a_rebuild_makes_its_signatures_stale(bag, documents):
    with Index(":memory:", store_text=True) as index:
        results = neardex.dask.query(index, bag(documents))
        next(results)
        index.rebuild(k=2)
        with pytest.raises(SettingsError, match="rebuilt"):
            list(results)


def test_partitions_larger_than_a_batch_keep_their_order_and_positions(
    memory, source, documents, monkeypatch
):
    monkeypatch.setattr("neardex.ingest.pipeline.BATCH_ITEMS", 16)
    monkeypatch.setattr("neardex.ingest.pipeline._MAX_COMMIT_ITEMS", 40)
    errors = []
    spoiled = [None, *documents[:250], ("blank", "other"), *documents[250:]]
    neardex.dask.add(memory, source(spoiled), on_error=errors.append)
    assert [(type(error.position), error.position) for error in errors] == [(int, 0), (int, 251)]
    assert list(memory) == [each[0] for each in documents]
    expected = [(each[0], memory.query(each[1])) for each in documents]
    assert list(neardex.dask.query(memory, source(documents))) == expected
