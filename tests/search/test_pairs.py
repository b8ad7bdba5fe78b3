import itertools

import pytest
from writing import edited, estimated_pairs, families, shingle_set, text, true_jaccard

from neardex import Index


def components(order, pairs):
    group = {id: [id] for id in order}
    for a, b, _ in pairs:
        if group[a] is not group[b]:
            joined = sorted(group[a] + group[b], key=order.index)
            group.update(dict.fromkeys(joined, joined))
    return [group[id] for id in order if len(group[id]) > 1 and group[id][0] == id]


@pytest.mark.parametrize("threshold", [0, 0.01, 0.3, 0.7, 0.9, 1])
def test_pairs_and_clusters_against_brute_force(index, tiny_segments, threshold):
    documents = families(25, 8, most_changes=8)
    for start in range(0, 200, 25):
        index.add_many(documents[start : start + 24])
    index.remove_many(id for id, _ in documents[::9])
    index.add(*documents[24])
    order = list(index)
    expected = estimated_pairs(order, [each.signature for each in index.documents()], threshold)
    pairs = list(index.pairs(threshold=threshold))
    assert pairs == sorted(set(pairs), key=lambda pair: (order.index(pair.a), order.index(pair.b)))
    assert all(expected[a, b] == similarity for a, b, similarity in pairs)
    assert len(pairs) >= 0.99 * len(expected) > 0
    assert list(index.clusters(threshold=threshold)) == components(order, pairs)


@pytest.mark.parametrize("threshold", [0.02, 0.4, 0.7])
def test_exact_scores_are_the_true_jaccard(open_index, threshold):
    index, documents = open_index(store_text=True), families(20, 8, most_changes=8)
    index.add_many(documents)
    sets = {id: shingle_set(body.split()) for id, body in documents}
    truth = {(a, b): true_jaccard(sets[a], sets[b]) for a, b in itertools.combinations(sets, 2)}
    truth = {pair: score for pair, score in truth.items() if score >= threshold}
    pairs = list(index.pairs(threshold=threshold, exact=True))
    assert all(truth[a, b] == similarity for a, b, similarity in pairs)
    assert len(pairs) >= 0.99 * len(truth) > 0
    assert list(index.clusters(threshold=threshold, exact=True)) == components(list(sets), pairs)
    for id, body in documents[:15]:
        expected = {a if b == id else b: score for a, b, score in pairs if id in (a, b)}
        assert (
            dict(m[:2] for m in index.similar_to(id, threshold=threshold, exact=True)) == expected
        )
        matches = index.query(body, threshold=threshold, exact=True)
        assert dict(m[:2] for m in matches) == expected | {id: 1.0}


def test_exact_finds_the_pairs_that_lie_right_at_the_threshold():
    sets = [[f"{i} {j}" for j in range(100)] for i in range(3000)]
    with Index(":memory:", k=1, store_text=True) as index:
        index.add_many((str(i), each[:85]) for i, each in enumerate(sets))
        found = [
            m.similarity for ms in index.query_many((s[15:] for s in sets), exact=True) for m in ms
        ]
    assert set(found) == {0.7}
    assert len(found) / 3000 == pytest.approx(0.99, abs=0.005)


def test_filters_and_limits_apply_to_pairs(index):
    index.add_many((str(i), edited(text(1), i % 2, i), {"odd": i % 2}) for i in range(5))
    index.add_many([("x", text(2)), ("y", text(2))])
    assert list(index.clusters(where={"odd": 0})) == [["0", "2", "4"]]
    assert list(index.clusters(limit=1)) == [["0", "1", "2", "3", "4"]]
    assert list(index.pairs(limit=3)) == [("0", "2", 1.0), ("0", "4", 1.0), ("2", "4", 1.0)]


@pytest.mark.parametrize("count", [0, 1, 3])
def test_unrelated_documents_make_no_pairs(index, count):
    index.add_many((str(i), text(i)) for i in range(count))
    assert (
        list(index.pairs()) == list(index.clusters()) == list(index.clusters(threshold=0.2)) == []
    )


def test_fifty_thousand_copies_are_one_cluster(tmp_path):
    ids, body = list(map(str, range(50_000))), text(1, 20)
    with Index(tmp_path / "copies.db") as index:
        index.add_many((id, body) for id in ids)
        assert list(index.clusters()) == [ids]
        assert index.query(body, limit=1) == [("0", 1.0, {}, True)]


@pytest.mark.parametrize("is_cached", [False, True])
def test_pairs_are_found_across_segments_and_slices_of_the_keys(
    index, tiny_segments, monkeypatch, is_cached
):
    monkeypatch.setattr("neardex.search.pairs._POSTINGS_AT_ONCE", 64)
    for number in range(60):
        index.add(str(number), text(number % 50))
    if is_cached:
        list(index.query_many([text(number) for number in range(200)]))
    assert list(index.pairs()) == [(str(n), str(n + 50), 1.0) for n in range(10)]


def test_thousands_of_matches_in_one_batch_are_all_found(index):
    """The self-join hands its matches over about a thousand at a time."""
    documents = [(f"{n}-{copy}", text(n, 8)) for n in range(1100) for copy in range(3)]
    with Index(":memory:") as empty:
        matches = empty.add_many_if_new(documents)
    assert [each and each.id for each in matches] == [
        None if id.endswith("-0") else f"{id[:-1]}0" for id, _ in documents
    ]
    index.add_many(documents)
    expected = [(f"{n}-{a}", f"{n}-{b}", 1) for n in range(1100) for a, b in ("01", "02", "12")]
    assert list(index.pairs()) == expected
