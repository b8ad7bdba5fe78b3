"""Quality on public corpora. These skip where the corpora are absent."""

import collections
import csv

import numpy as np
import pytest
from writing import shingle_set, true_jaccard

from neardex import Index, tokenize


@pytest.fixture(scope="module")
def table(shared_data):
    def load(name):
        with open(shared_data / "labelled" / name, newline="") as file:
            return list(csv.reader(file, delimiter="\t"))

    return load


def pairs_in(documents):
    with Index(":memory:") as index:
        index.add_many(documents)
        return {frozenset(pair[:2]) for pair in index.pairs()}


def sharing(ids, sets):
    """How many items each two sets share, for all the pairs that share any."""
    from scipy import sparse

    columns = collections.defaultdict(lambda: len(columns))
    cells = np.array([(i, columns[item]) for i, items in enumerate(sets) for item in items]).T
    matrix = sparse.csr_array((np.ones(cells.shape[1], np.int32), cells))
    for start in range(0, len(ids), 2000):
        counts = (matrix[start : start + 2000] @ matrix.T).tocoo()
        later = counts.row + start < counts.col
        yield counts.row[later] + start, counts.col[later], counts.data[later]


@pytest.fixture(scope="module")
def reuters(corpus):
    documents = corpus("natural/reuters21578")
    with Index(":memory:", store_text=True) as index:
        index.add_many(documents)
        yield index, documents


def test_articles_give_the_twenty_labelled_pairs_and_no_others(corpus, table):
    truth = set(map(frozenset, table("articles_2500.truth.tsv")))
    assert len(truth) == 20
    assert pairs_in(corpus("labelled/articles_2500")) == truth


def test_citations_reach_an_f1_of_99_percent(corpus, table):
    truth = set(map(frozenset, table("citations_diabetes.truth.tsv")))
    found = pairs_in(corpus("labelled/citations_diabetes"))
    assert 2 * len(found & truth) / (len(found) + len(truth)) >= 0.99


def test_symbols_and_fold_change_few_pairs_of_news_stories(reuters):
    index, documents = reuters
    with Index(":memory:", symbols=False, fold=False) as words_only:
        words_only.add_many(documents)
        assert len(list(index.pairs())) == pytest.approx(len(list(words_only.pairs())), rel=0.02)


def test_fold_joins_few_words_of_a_language(corpus):
    texts = dict(corpus("natural/udhr"))
    for language in ("arb", "ces", "ell_monotonic", "fra", "hin", "pol", "rus", "tur", "ukr"):
        folded, unfolded = (set(tokenize(texts[language], fold=fold)) for fold in (True, False))
        assert len(folded) >= 0.98 * len(unfolded), language


def test_reuters_recall_against_all_signatures(reuters):
    index, documents = reuters
    ids, expected = list(index), {}
    for rows, columns, counts in sharing(ids, (enumerate(d.signature) for d in index.documents())):
        for a, b, count in zip(
            *(each[counts > 38] for each in (rows, columns, counts)), strict=True
        ):
            expected[ids[a], ids[b]] = count / 128
    for threshold in (0.3, 0.5, 0.7, 0.9):
        wanted = {pair for pair, score in expected.items() if score >= threshold}
        found = {pair[:2] for pair in index.pairs(threshold=threshold)}
        assert found <= wanted
        assert len(found) >= 0.99 * len(wanted) > 0
    answers = zip(ids, index.query_many(body for _, body in documents), strict=True)
    queried = {(id, match.id) for id, matches in answers for match in matches}
    assert queried >= {pair[:2] for pair in index.pairs()}


def test_reuters_exact_pairs_against_python_sets(reuters):
    index, documents = reuters
    ids, sets = list(index), [shingle_set(tokenize(body)) for _, body in documents]
    sizes, truth = np.array(list(map(len, sets))), {}
    for rows, columns, counts in sharing(ids, sets):
        close = counts >= 0.5 * np.maximum(sizes[rows], sizes[columns])
        for a, b in zip(rows[close], columns[close], strict=True):
            if (score := true_jaccard(sets[a], sets[b])) >= 0.7:
                truth[ids[a], ids[b]] = score
    found = {(a, b): score for a, b, score in index.pairs(exact=True)}
    assert found.items() <= truth.items()
    assert len(found) >= 0.99 * len(truth) > 0


def test_reuters_gives_identical_matches_on_both_databases(reuters, postgres_location):
    index, documents = reuters
    with Index(postgres_location()) as remote:
        remote.add_many(documents)
        bodies = [body for _, body in documents]
        assert list(remote.query_many(bodies)) == list(index.query_many(bodies))
        assert list(remote.pairs()) == list(index.pairs())


@pytest.mark.parametrize("store_text", [False, True])
def test_short_answers_list_their_sources(corpus, table, store_text):
    texts, labels = dict(corpus("labelled/short_answers")), table("short_answers.labels.tsv")
    listed, highest = collections.Counter(), collections.defaultdict(float)
    with Index(":memory:", passages=True, store_text=store_text) as index:
        index.add_many((source, texts[source]) for source in {row[1] for row in labels})
        for answer, source, kind in labels:
            matches = index.find_passages(texts[answer])
            listed[kind] += source in [match.id for match in matches]
            highest[kind] = max([highest[kind], *(match.coverage for match in matches)])
    assert listed["cut"] >= 17
    assert listed["light"] >= 15
    assert highest["non"] < 0.1
