"""Containment and `find_passages` agree with brute force while hundreds of copies come and go."""

import functools

import pytest
from example_counts import scaled
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from writing import shingle_set, text

from neardex import Index

QUOTE, FOOTER = text("quote", 30), text("footer", 12)
BODIES = {
    "copy": lambda number: QUOTE,
    "quoting page": lambda number: f"{text(number, 20)} {QUOTE} {text(-number - 1, 20)}",
    "half": lambda number: f"{text('quote', 15)} {text(number, 25)}",
    "footer": lambda number: f"{text(number, 40)} {FOOTER}",
}
QUERIES = [QUOTE, f"{text('page', 60)} {QUOTE} {FOOTER}", f"{text(7, 40)} {FOOTER}"]
numbers = st.builds(
    lambda start, count, step: range(start, start + count * step, step),
    st.integers(0, 300),
    st.sampled_from([1, 70, 250]),
    st.sampled_from([1, 2]),
)


@functools.cache
def coverage(body, other, run=9):
    tokens, theirs = body.split(), shingle_set(other.split(), run)
    starts = [i for i in range(len(tokens) - run + 1) if tuple(tokens[i : i + run]) in theirs]
    return len({i + j for i in starts for j in range(run)}) / len(tokens)


def containment(a, b):
    return coverage(*sorted((a, b), key=lambda each: len(each.split())))


class Copies(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.index, self.stored = Index(":memory:", passages=True, store_text=True), {}

    def teardown(self):
        self.index.close()

    @initialize(kind=st.sampled_from(list(BODIES)))
    def begin_with_a_crowd(self, kind):
        self.add_or_replace(range(300), kind, False)

    @rule(numbers=numbers, kind=st.sampled_from(list(BODIES)), is_open=st.booleans())
    def add_or_replace(self, numbers, kind, is_open):
        documents = {str(number): (BODIES[kind](number), {"open": is_open}) for number in numbers}
        self.index.add_many(((id, *rest) for id, rest in documents.items()), replace=True)
        self.stored |= documents

    @rule(numbers=numbers)
    def remove(self, numbers):
        self.index.remove_many(map(str, numbers))
        self.stored = {id: each for id, each in self.stored.items() if int(id) not in numbers}

    @rule()
    def compact(self):
        self.index.compact()

    def accepted(self, where):
        return {id: body for id, (body, fields) in self.stored.items() if where in (None, fields)}

    @invariant()
    def containment_is_that_of_a_count_of_words(self):
        for query in QUERIES:
            for where in (None, {"open": True}):
                scores = {id: containment(query, body) for id, body in self.accepted(where).items()}
                options = {"measure": "containment", "where": where}
                exact = self.index.query(query, exact=True, **options)
                expected = {id: score for id, score in scores.items() if score >= 0.7}
                assert dict(match[:2] for match in exact) == pytest.approx(expected)
                estimated = {match.id for match in self.index.query(query, **options)}
                assert {id for id in scores if scores[id] == 1} <= estimated
                assert all(scores[id] > 0.45 for id in estimated)

    @invariant()
    def passages_are_those_of_a_count_of_words(self):
        for query in QUERIES:
            for where in (None, {"open": True}):
                scores = {id: coverage(query, body) for id, body in self.accepted(where).items()}
                expected = {id: score for id, score in scores.items() if score}
                found = self.index.find_passages(query, where=where, max_per_passage=None)
                assert dict(match[:2] for match in found) == pytest.approx(expected)
                some = self.index.find_passages(query, where=where, max_per_passage=20)
                assert len(some) >= min(len(expected), 20)
                assert some.capped or len(some) == len(expected)


TestCopies = Copies.TestCase
TestCopies.settings = settings(max_examples=scaled(6), stateful_step_count=8)
