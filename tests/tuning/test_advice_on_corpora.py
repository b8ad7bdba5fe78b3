"""The advice on public corpora. These skip where the corpora are absent."""

import csv

import pytest

from neardex import Index, dedup
from neardex.tuning import advise


def advice_for(documents):
    """The advice is given the texts alone, so it cannot see any label."""
    return advise([body for _, body in documents], {})


def true_pairs(shared_data, name):
    with open(shared_data / f"labelled/{name}.truth.tsv", newline="") as file:
        return set(map(frozenset, csv.reader(file, delimiter="\t")))


@pytest.mark.parametrize(
    ("name", "floor"),
    [
        ("ocr_articles", 0.9),
        ("citations_cora", 0.6),
        ("citations_respiratory", 0.9),
        ("citations_cytology_screening", 0.97),
        ("citations_digital_work", 0.6),
        ("citations_diabetes", 0.99),
        ("articles_2500", 1),
    ],
)
def test_the_advice_finds_the_labelled_duplicates(corpus, shared_data, name, floor):
    documents, truth = corpus(f"labelled/{name}"), true_pairs(shared_data, name)
    with Index(":memory:", **advice_for(documents).options) as index:
        index.add_many(documents)
        found = {frozenset(pair[:2]) for pair in index.pairs()}
    assert 2 * len(found & truth) / (len(found) + len(truth)) >= floor


@pytest.mark.filterwarnings("ignore:Kept")
def test_the_advice_keeps_editorials_that_differ_in_their_issue_numbers(corpus, shared_data):
    name = "citations_digital_work"
    documents, truth = corpus(f"labelled/{name}"), true_pairs(shared_data, name)
    verdicts = dedup(documents, **advice_for(documents).options)
    drops = [frozenset((each.id, each.match.id)) for each in verdicts if not each.kept]
    assert sum(pair not in truth for pair in drops) <= 70 < len(drops)


@pytest.mark.parametrize("name", ["reuters21578", "zh_hotel_reviews"])
def test_prose_keeps_the_defaults(corpus, name):
    assert advice_for(corpus(f"natural/{name}")).changes == {}
