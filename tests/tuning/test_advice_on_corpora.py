"""The advice on public corpora. These skip where the corpora are absent."""

import csv
import random

import pytest

from neardex import Index
from neardex.tuning.advice import with_typo
from neardex.tuning.analysis import analyse
from neardex.tuning.sample import draw_sample


def advised_options(documents):
    """The analysis is given the texts alone, so it cannot see any label."""
    return analyse(draw_sample(("", body, {}) for _, body in documents), {}).advised_options


@pytest.mark.parametrize(("name", "floor"), [("respiratory", 0.88), ("cytology_screening", 0.97)])
def test_the_advice_finds_the_labelled_duplicate_citations(corpus, shared_data, name, floor):
    documents = corpus(f"labelled/citations_{name}")
    with Index(":memory:", **advised_options(documents)) as index:
        index.add_many(documents)
        found = {frozenset(pair[:2]) for pair in index.pairs()}
    with open(shared_data / f"labelled/citations_{name}.truth.tsv", newline="") as file:
        truth = set(map(frozenset, csv.reader(file, delimiter="\t")))
    assert 2 * len(found & truth) / (len(found) + len(truth)) >= floor


@pytest.mark.parametrize(
    "name",
    [
        "natural/reuters21578",
        "natural/zh_hotel_reviews",
        "labelled/articles_2500",
        "labelled/citations_diabetes",
    ],
)
def test_prose_keeps_the_defaults(corpus, name):
    assert advised_options(corpus(name)) == {}


def test_the_advice_finds_99_percent_of_headlines_with_a_typo(corpus):
    first_lines = (body.partition("\n")[0] for _, body in corpus("natural/reuters21578"))
    headlines = list(dict.fromkeys(filter(str.isupper, first_lines)))[:10_000]
    documents, rng = [(line, line) for line in headlines], random.Random(1)
    with Index(":memory:", **advised_options(documents)) as index:
        index.add_many(documents)
        answers = index.query_many(with_typo(line, rng) for line in headlines)
        pairs = zip(headlines, answers, strict=True)
        assert sum(line in [match.id for match in matches] for line, matches in pairs) >= 9900
