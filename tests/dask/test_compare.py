import gc
import random
from datetime import date

import dask.bag
import dask.dataframe
import distributed
import pandas
import pytest
from writing import edited, text

import neardex
import neardex.dask
from neardex import Index, InvalidTypeError, InvalidValueError
from neardex.dask import compare, deduplicate

pytestmark = pytest.mark.filterwarnings("ignore:Kept .* that matched another")

SETTINGS = [{}, {"exact": True}, {"threshold": 0.5, "k": 2, "bag": True}, {"threshold": 0}]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Several shards and chunks, even for a few hundred documents."""
    monkeypatch.setattr(compare, "SHARD_KEYS", 5000)
    monkeypatch.setattr(deduplicate, "CHUNK_BYTES", 50_000)
    monkeypatch.setattr("neardex.ingest.pipeline.BATCH_ITEMS", 32)


@pytest.fixture
def edge_counts(monkeypatch):
    """The number of edges that the client went through in each round."""
    counts, choose_matches = [], compare._choose_matches

    def counting(edges, total):
        counts.append(len(edges))
        return choose_matches(edges, total)

    monkeypatch.setattr(compare, "_choose_matches", counting)
    return counts


def pairs_of(documents, exact=False, **settings):
    with Index(":memory:", store_text=exact, **settings) as index:
        index.add_many(documents)
        return list(index.pairs(exact=exact))


def assert_agrees(result, records, verdicts):
    assert result.dropped.compute() == [verdict for verdict in verdicts if not verdict.kept]
    assert result.kept.compute() == [records[each.position] for each in verdicts if each.kept]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_pairs_are_those_of_an_index_in_the_same_order(bag, documents, settings):
    some = documents[:60] if settings.get("threshold") == 0 else documents
    expected = pairs_of(some, **settings)
    assert len(expected) > 100
    assert neardex.dask.pairs(bag(some), **settings).compute() == expected


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_dedup_keeps_and_drops_what_one_process_does(bag, documents, settings):
    result = neardex.dask.dedup(bag(documents), **settings)
    gc.collect()
    assert_agrees(result, documents, list(neardex.dedup(documents, **settings)))


@pytest.mark.parametrize("exact", [False, True])
def test_stream_gets_the_verdicts_of_one_process(client, documents, exact):
    items = [*documents[:9], neardex.FLUSH, *documents[9:], documents[20]]
    expected = list(neardex.dedup(items, exact=exact))
    assert list(neardex.dask.dedup_stream(iter(items), exact=exact)) == expected


@pytest.mark.parametrize("edge_limit", [1, 4])
def test_verdicts_hold_where_a_shard_guesses_wrong(bag, monkeypatch, edge_counts, edge_limit):
    """Each text is an edit of a recent one, so who is kept depends on edges in other shards."""
    monkeypatch.setattr(compare, "EDGE_LIMIT", edge_limit)
    monkeypatch.setattr(compare, "SHARD_KEYS", 3000)
    rng, bodies = random.Random(1), [text("drift", 100)]
    for n in range(600):
        bodies.append(edited(rng.choice(bodies[-40:]), 1, n))
    rng.shuffle(bodies)
    records = [(str(n), body) for n, body in enumerate(bodies)]
    options = {"ignore_common": False}
    expected = list(neardex.dedup(records, **options))
    assert_agrees(neardex.dask.dedup(bag(records), **options), records, expected)
    assert len(edge_counts) > 1


@pytest.mark.parametrize("changes", [0, 1])
def test_copies_and_near_copies_are_not_all_compared_with_each_other(
    bag, monkeypatch, edge_counts, changes
):
    monkeypatch.setattr(compare, "SHARD_KEYS", 2**22)
    original = text("popular", 100)
    records = [(str(n), edited(original, changes, n)) for n in range(3000)]
    result = neardex.dask.dedup(bag(records), ignore_common=False)
    assert result.kept.compute() == records[:1]
    assert 0 < sum(edge_counts) < 15 * len(records)


def test_dataframe_comes_back_with_all_its_columns_and_its_index(client, documents):
    records = [(id, body, {"n": n}) for n, (id, body, *_) in enumerate(documents[:-1])]
    table = pandas.DataFrame([(id, body, at["n"], 0.5) for id, body, at in records])
    table.columns = ["url", "body", "n", "other"]
    frame = dask.dataframe.from_pandas(table, npartitions=3)
    result = neardex.dask.dedup(frame, id="url", text="body", metadata="n")
    gc.collect()
    expected = list(neardex.dedup(records))
    assert result.kept.compute().equals(frame.compute()[[verdict.kept for verdict in expected]])
    assert result.dropped.compute() == [verdict for verdict in expected if not verdict.kept]
    assert neardex.dask.pairs(frame, id="url", text="body").compute() == pairs_of(records)


def test_columns_of_lists_and_dates_come_back_as_they_were(client, tmp_path):
    columns = {"id": ["a", "b"], "text": ["x", "x"], "tags": [[1], [2]], "day": [date.max] * 2}
    pandas.DataFrame(columns).to_parquet(tmp_path / "rows.parquet")
    kept, _ = neardex.dask.dedup(dask.dataframe.read_parquet(tmp_path / "rows.parquet"))
    (row,) = kept.compute().itertuples()
    assert (list(row.tags), row.day) == ([1], date.max)


def test_bad_records_are_located_and_left_out(bag, documents):
    spoiled = list(documents)
    spoiled[5], spoiled[300] = None, ("id", 7)
    expected, errors = list(neardex.dedup(spoiled, on_error=lambda _: None)), []
    assert_agrees(neardex.dask.dedup(bag(spoiled), on_error=errors.append), spoiled, expected)
    assert list(neardex.dask.dedup_stream(spoiled, on_error=errors.append)) == expected
    assert [error.position for error in errors] == [5, 300, 5, 300]
    with pytest.raises(InvalidTypeError, match="Item 295: Document 'id'"):
        neardex.dask.pairs(bag(spoiled[6:]))


def test_stream_names_the_place_of_a_bad_record(client, documents):
    with pytest.raises(InvalidTypeError, match="Item 101"):
        list(neardex.dask.dedup_stream([*documents[:100], None, *documents[100:]]))


def test_a_cell_that_is_no_text_is_one_bad_record(client):
    table = pandas.DataFrame({"id": list("abcd"), "text": [text(1), {"a": 1}, None, text(1)]})
    with dask.config.set({"dataframe.convert-string": False}):
        frame, errors = dask.dataframe.from_pandas(table, npartitions=1), []
        kept, _ = neardex.dask.dedup(frame, on_error=errors.append)
        assert kept.compute()["id"].tolist() == ["a", "c"]
    assert [error.position for error in errors] == [1]


def test_empty_corpus_has_no_pairs_and_no_verdicts(bag):
    assert neardex.dask.pairs(bag([]), exact=True).compute() == []
    assert_agrees(neardex.dask.dedup(bag([])), [], [])
    assert list(neardex.dask.dedup_stream([])) == []


def test_input_that_changes_before_the_kept_are_read_is_an_error(client, tmp_path):
    path = tmp_path / "lines.txt"
    path.write_text("one\ntwo\n")
    result = neardex.dask.dedup(dask.bag.read_text(str(path)).map(lambda line: ("id", line)))
    path.write_text("one\n")
    with pytest.raises(InvalidValueError, match="had 2 records"):
        result.kept.compute()


@pytest.fixture
def death_in_mid_shuffle(monkeypatch, kill_a_worker):
    """Kills a worker once the shards are built, so that every earlier step has to be redone."""
    deaths, build_shards = [], compare.build_shards

    def build_and_kill(*arguments):
        built = build_shards(*arguments)
        if not deaths:
            distributed.wait(built)
            deaths.append(kill_a_worker())
        return built

    monkeypatch.setattr(compare, "build_shards", build_and_kill)
    yield
    assert deaths


def test_pairs_survive_a_killed_worker(bag, documents, death_in_mid_shuffle):
    assert neardex.dask.pairs(bag(documents)).compute() == pairs_of(documents)


def test_dedup_survives_a_killed_worker(bag, documents, verdicts, death_in_mid_shuffle):
    assert_agrees(neardex.dask.dedup(bag(documents)), documents, verdicts)


def test_stream_survives_a_killed_worker(documents, verdicts, death_in_mid_shuffle):
    assert list(neardex.dask.dedup_stream(iter(documents))) == verdicts
