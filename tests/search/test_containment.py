"""`measure="containment"`, against a count of the words in shared runs."""

import random

import pytest
from writing import edited, shingle_set, text, words

import neardex
from neardex import Index, SettingsError

CONTAINMENT = {"measure": "containment"}


def coverage(text, other, run=9):
    tokens, theirs = text.split(), shingle_set(other.split(), run)
    starts = [i for i in range(len(tokens) - run + 1) if tuple(tokens[i : i + run]) in theirs]
    return len({i + j for i in starts for j in range(run)}) / len(tokens)


def containment(a, b):
    return coverage(*sorted((a, b), key=lambda each: len(each.split())))


def cuttings(seed, count):
    """Parts of a few stories, some of them edited or padded with other words."""
    rng, documents = random.Random(seed), []
    for n, length in enumerate(rng.sample(range(40, 400), count)):
        story, padding = words(rng.randrange(6), 400), rng.choice([0, 0, 10, 30])
        start = rng.randint(0, 400 - length)
        body = " ".join(story[start + padding : start + length] + words(("own", n), padding))
        documents.append((str(n), edited(body, rng.choice([0, 0, 2, 6]), n)))
    return documents


@pytest.mark.parametrize("share", [2, 4])
def test_a_cut_down_story_matches_the_whole_in_either_order(open_index, new_location, share):
    whole, part = text(1, 240), text(1, 240 // share)
    for first, second in [(whole, part), (part, whole)]:
        index = open_index(new_location(), passages=True)
        index.add_many([("first", first), ("other", text(2, 200))])
        assert index.query(second) == []
        assert index.query(second, **CONTAINMENT) == [("first", 1.0, {}, False)]
        assert index.similar_to("first", **CONTAINMENT) == []
        assert index.add_if_new("second", second, **CONTAINMENT).id == "first"
        verdicts = neardex.dedup([("1", first), ("2", second)], **CONTAINMENT)
        assert [verdict.kept for verdict in verdicts] == [True, False]


@pytest.mark.parametrize("threshold", [0.3, 0.7, 1.0])
def test_exact_scores_are_those_of_a_count_of_words(open_index, tiny_segments, threshold):
    documents, index = cuttings(0, 60), open_index(passages=True, store_text=True)
    index.add_many(documents[:40])
    index.remove_many(id for id, _ in documents[:5])
    queries = [body for _, body in documents[40:]]
    answers = list(index.query_many(queries, threshold=threshold, exact=True, **CONTAINMENT))
    assert any(answers)
    for query, matches in zip(queries, answers, strict=True):
        scores = {id: containment(query, body) for id, body in documents[5:40]}
        expected = {id: score for id, score in scores.items() if score >= threshold}
        assert dict(match[:2] for match in matches) == pytest.approx(expected)
        assert matches == index.query(query, threshold=threshold, exact=True, **CONTAINMENT)


def test_estimates_are_close_to_a_count_of_words():
    documents = dict(cuttings(1, 120))
    with Index(":memory:", passages=True) as index:
        index.add_many(documents.items())
        errors, source_errors = [], []
        for body in documents.values():
            for match in index.query(body, threshold=0.3, **CONTAINMENT):
                errors.append(abs(match.similarity - containment(body, documents[match.id])))
            for found in index.find_passages(body):
                source_errors.append(
                    abs(found.source_coverage - coverage(documents[found.id], body))
                )
    for each in (errors, source_errors):
        assert len(each) > 1000
        assert sum(each) / len(each) < 0.025
        assert sorted(each)[len(each) * 99 // 100] < 0.15


def test_source_coverage_is_exact_with_stored_texts():
    with Index(":memory:", passages=True, store_text=True) as index:
        index.add("whole", text(1, 200))
        (found,) = index.find_passages(text(1, 50))
    assert (found.coverage, found.source_coverage) == (1.0, 0.25)


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"where": {"n": 1}}], ids=str)
def test_a_batch_gives_the_same_result_as_one_by_one(monkeypatch, options):
    monkeypatch.setattr("neardex.ingest.pipeline.BATCH_ITEMS", 8)
    monkeypatch.setattr("neardex.store.probe.MAX_HITS", 15)
    bodies = [*dict(cuttings(2, 150)).values(), *["too short", "", "also short"] * 3]
    random.Random(0).shuffle(bodies)
    documents = [(str(n), body, {"n": n % 2}) for n, body in enumerate(bodies)]
    settings, options = {"passages": True, "store_text": True}, options | CONTAINMENT
    with Index(":memory:", **settings) as single, Index(":memory:", **settings) as bulk:
        expected = [single.add_if_new(*document, **options) for document in documents]
        assert bulk.add_many_if_new(documents, **options) == expected
        assert 10 < len(bulk) < 120


def test_every_copy_is_found_and_a_stock_phrase_is_no_match():
    footer = text("footer", 12)
    with Index(":memory:", passages=True) as index:
        index.add_many((f"other {n}", f"{text(n, 80)} {footer}") for n in range(2, 200))
        index.add_many((f"copy {n}", f"{text(1, 80)} {footer}", {"n": n}) for n in range(200))
        assert len(index.query(f"{text(1, 40)} {footer}", **CONTAINMENT)) == 200
        assert index.query(text(1, 40), where={"n": 199}, **CONTAINMENT)[0].id == "copy 199"
        assert [m.id for m in index.query(f"{text(199, 80)} {footer}", **CONTAINMENT)] == [
            "other 199"
        ]


def test_containment_needs_passages_and_the_measure_must_exist(index):
    for call in (index.query, index.query_many):
        with pytest.raises(SettingsError, match="passages=True"):
            call([], **CONTAINMENT)
        with pytest.raises(ValueError, match='"jaccard" or "containment"'):
            call([], measure="cosine")


def test_real_stories_are_found_from_their_first_half_and_quarter(corpus):
    stories = [each for each in corpus("natural/reuters21578") if len(each[1].split()) >= 200]
    wholes = random.Random(0).sample(stories, 300)
    for share in (2, 4):
        parts = [(id, body[: len(body) // share]) for id, body in wholes]
        for stored, queries in [(wholes, parts), (parts, wholes)]:
            with Index(":memory:", passages=True) as index:
                index.add_many(stored)
                answers = index.query_many((body for _, body in queries), **CONTAINMENT)
                found = [
                    id in dict(m[:2] for m in each)
                    for (id, _), each in zip(queries, answers, strict=True)
                ]
            assert sum(found) >= 297


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    "make_body",
    [
        lambda rng: " ".join(f"{n} {rng.choice('+-*/')}" for n in range(30)),
        lambda rng: " ".join(rng.choices("([{<)]}", k=40)),
    ],
    ids=["arithmetic", "brackets"],
)
def test_texts_that_differ_only_in_symbols_are_kept(make_body, exact):
    rng = random.Random(0)
    texts = [f"{text(1, 12)} {make_body(rng)}" for _ in range(20)]
    documents = [(str(n), body) for n, body in enumerate([*texts, texts[0][:-20]])]
    verdicts = neardex.dedup(documents, exact=exact, **CONTAINMENT)
    assert [each.id for each in verdicts if each.outcome == "dropped"] == ["20"]
