import datetime as dt
import functools
import random
import uuid
from pathlib import Path

import pytest
from writing import (
    KEEP_RULES,
    edited,
    families,
    kept_in_place_of,
    preferred_order,
    shingle_set,
    text,
    true_jaccard,
)

import neardex
from neardex import Index, InvalidTypeError, InvalidValueError, SettingsError

plain_dedup = functools.partial(neardex.dedup, ignore_common=False)


def kept_ids(verdicts):
    return [each.id for each in verdicts if each.kept]


@pytest.mark.parametrize("keep", KEEP_RULES)
def test_each_rule_keeps_what_brute_force_keeps(keep, monkeypatch):
    monkeypatch.setattr("neardex.keep.BATCH_ITEMS", 7)
    rng = random.Random(keep)
    texts = [
        f"{body} {'é' * rng.randrange(9)}{'e' * rng.randrange(9)}" for _, body in families(30, 8)
    ]
    scores = [rng.choice([None, 2, 9, 10, 10.5]) for _ in texts]
    documents = [(str(row), body, {"score": scores[row]}) for row, body in enumerate(texts)]
    expected = kept_in_place_of(texts, preferred_order(keep, texts, scores))
    assert 30 < len(set(expected)) < 200
    with Index(":memory:", store_text=True) as index:
        for dedup in (plain_dedup, index.dedup, index.dedup):  # The last is a rerun.
            verdicts = list(dedup(documents, keep=keep, exact=True))
            assert [each.position for each in verdicts] == list(range(len(texts)))
            assert [int((each.match or each).id) for each in verdicts] == expected
        assert sorted(map(int, index)) == sorted(set(expected))


@pytest.mark.parametrize(
    "ascending",
    [
        ["9", " 10 ", 10.5, "1e3"],
        [2**60, str(2**60 + 1)],
        [False, True],
        [
            dt.date(2023, 12, 31),
            "2024-01-01T09:00:00+09:00",
            "2024-01-01 01:00",
            "2024-01-01T02:00Z",
        ],
        ["apple", "Banana"],
    ],
)
def test_values_compare_as_people_read_them(ascending):
    values = [None, "NA", "", *ascending]
    random.Random(0).shuffle(values)
    documents = [(str(value), text(1), {"v": value}) for value in values if value != ""]
    assert kept_ids(neardex.dedup(documents, keep="max:v")) == [str(ascending[-1])]
    assert kept_ids(neardex.dedup(documents, keep="min:v")) == [str(ascending[0])]


@pytest.mark.parametrize(
    "values",
    [
        ["3/12/2021", "11/1/2022"],
        ["$900", "$1,200"],
        ["v9", "v10"],
        [5, "high"],
        [2020, "2021-01-01"],
        [[1], [2]],
    ],
)
def test_values_whose_order_would_be_a_guess_are_refused(values):
    with pytest.raises(InvalidValueError, match="order of 'v' is not clear"):
        list(neardex.dedup([("a", text(1), {"v": value}) for value in values], keep="max:v"))


def test_a_rule_that_cannot_apply_is_an_error():
    for keep in ("newest", "max", "max:", "first:x"):
        with pytest.raises(InvalidValueError, match="keep must be"):
            neardex.dedup([], keep=keep)
    with pytest.raises(InvalidValueError, match="No record has a value for 'dat'"):
        list(neardex.dedup([("a", text(1), {"date": 1})], keep="max:dat"))
    signature = Index(":memory:").sign(text(1))
    with pytest.raises(InvalidTypeError, match="needs the texts"):
        list(neardex.dedup([("a", signature)], keep="longest"))
    assert kept_ids(neardex.dedup([("a", signature), ("b", text(1))], keep="last")) == ["b"]
    assert list(neardex.dedup([], keep="max:date")) == []


def test_a_bad_document_keeps_its_position_under_another_rule():
    errors = []
    documents = [("a", text(1)), ("b", None), ("c", text(1))]
    verdicts = list(neardex.dedup(documents, keep="last", on_error=errors.append))
    assert [(each.position, each.kept) for each in verdicts] == [(0, False), (2, True)]
    assert [error.position for error in errors] == [1]


@pytest.mark.parametrize("first", [None, text(1)])
def test_a_stream_of_plain_strings_is_answered_at_each_flush(first):
    answered = []

    def stream():
        yield neardex.FLUSH
        for count, each in enumerate([first, text(2), text(2)], 1):
            yield from (each, neardex.FLUSH)
            assert len(answered) == count

    answered.extend(verdict.kept for verdict in neardex.dedup(stream(), against=[text(3)]))
    assert answered == [True, True, False]


def test_plain_strings_are_named_by_their_positions():
    verdicts = list(neardex.dedup(iter([text(1), text(2), edited(text(2), 1)])))
    assert kept_ids(verdicts) == [0, 1]
    assert verdicts[2].match.id == 1
    assert kept_ids(neardex.dedup([None, text(1), float("nan"), text(1)])) == [0, 1, 2]
    with pytest.raises(InvalidTypeError, match="not some of each"):
        list(neardex.dedup([text(1), ("a", text(2))]))
    with pytest.raises(InvalidTypeError, match="items"):
        neardex.dedup({"a": text(1)})


@pytest.mark.parametrize("id", [7, uuid.UUID(int=7)])
def test_a_match_has_an_id_of_the_type_that_was_given(id):
    id_type = type(id).__name__.lower()
    _, second = neardex.dedup([(id, text(1)), (id, text(1))], id_type=id_type)
    assert second.match.id == id


@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("as_index", [False, True])
def test_against_drops_what_brute_force_drops(keep, as_index, location, open_index):
    documents = families(40, 8)
    test_set, training = documents[:40], documents[40:]
    test_shingles = {id: shingle_set(body.split()) for id, body in test_set}

    def best_score(body):
        return max(true_jaccard(shingle_set(body.split()), each) for each in test_shingles.values())

    clean = [(id, body) for id, body in training if best_score(body) < 0.7]
    texts = [body for _, body in clean]
    kept = set(kept_in_place_of(texts, preferred_order(keep, texts, None)))
    against = test_set
    if as_index:
        open_index(store_text=True, passages=True).add_many(test_set)
        against = open_index(read_only=True)
    with Index(":memory:", store_text=True) as index:
        for dedup in (plain_dedup, index.dedup):
            verdicts = list(dedup(training, against=against, keep=keep, exact=True))
            assert kept_ids(verdicts) == [clean[row][0] for row in sorted(kept)]
            leaks = [each for each in verdicts if each.match and each.match.id in test_shingles]
            assert len(leaks) == len(training) - len(clean) > 20
            assert all(
                each.match.similarity == best_score(training[each.position][1]) for each in leaks
            )
        assert len(index) == len(kept)
    assert len(against) == len(test_set)


def test_an_index_given_as_against_lends_its_settings_and_is_not_changed(tmp_path):
    path = Path(tmp_path, "test.db")
    with Index(path, unit="char", threshold=0.6, id_type="int") as index:
        index.add(7, "Harbour bridge closes for repairs")
    before, texts = (
        path.read_bytes(),
        ["Harbour bridge closes for repiars", "Ferries run all night"],
    )
    with Index(path, read_only=True) as index:
        first, second = neardex.dedup(texts, against=index)
        assert (first.match.id, second.kept) == (7, True)
        assert kept_ids(neardex.dedup(texts, against=index, threshold=0.99)) == [0, 1]
        with pytest.raises(SettingsError, match="unit='char'"):
            neardex.dedup(texts, against=index, unit="word")
        with pytest.raises(SettingsError, match="exact needs the texts"):
            neardex.dedup(texts, against=index, exact=True)
    with pytest.raises(InvalidTypeError, match="an open Index"):
        neardex.dedup(texts, against=str(path))
    assert path.read_bytes() == before


def test_against_finds_a_text_that_is_contained_in_a_longer_one():
    texts = [f"{text(1, 200)} {text(2, 30)}", text(3)]
    assert kept_ids(neardex.dedup(texts, against=[text(2, 30)])) == [0, 1]
    assert kept_ids(neardex.dedup(texts, against=[text(2, 30)], measure="containment")) == [1]


def test_a_bad_document_in_against_is_never_skipped():
    with pytest.raises(InvalidTypeError, match="In against: Item 2"):
        list(neardex.dedup([text(1)], against=[text(2), 5], on_error=print))


def test_a_temporary_index_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Index.temporary(threshold=0.5) as index:
        index.add_many([("a", text(1)), ("b", edited(text(1), 2))])
        assert (list(index.clusters()), index.path) == ([["a", "b"]], None)
    assert list(tmp_path.iterdir()) == []


def test_against_only_keeps_the_duplicates_within_the_input():
    texts = [text(1), text(2), text(1), edited(text(2), 1)]
    assert kept_ids(neardex.dedup(texts, against=[text(2)], against_only=True)) == [0, 2]
    with pytest.raises(InvalidValueError, match="needs against"):
        neardex.dedup(texts, against_only=True)


@pytest.mark.parametrize("shared", [7, 8, 9])
def test_a_short_text_is_contained_in_another_only_if_they_share_a_whole_passage(shared):
    shorts = [f"{text(f'own {seed}', 2)} {text(seed, shared)}" for seed in range(40)]
    longs = [f"{text(seed, shared)} {text(f'rest {seed}', 30)}" for seed in range(40)]
    kept = kept_ids(neardex.dedup(longs + shorts, measure="containment"))
    kept_against = kept_ids(neardex.dedup(longs, against=shorts, measure="containment"))
    if shared < 9:
        assert (len(kept), len(kept_against)) == (80, 40)
    else:
        assert len(kept) - 40 == len(kept_against) < 20
