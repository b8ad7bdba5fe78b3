"""An index against a dictionary, with flushes and merges every few writes."""

import contextlib
import functools

import pytest
from concurrent_reader import ConcurrentReader
from example_counts import scaled
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from writing import edited, text

from neardex import DuplicateIdError, Index, estimate_jaccard, minhash_signature, tokenize
from neardex.store import segments

TEXTS = ["", *(edited(text(family, 30), n, n) for family in range(5) for n in (0, 1, 2))]
some_id, some_text = st.integers(0, 40).map(str), st.sampled_from(TEXTS)
some_documents = st.lists(st.tuples(some_id, some_text), max_size=12)


@functools.cache
def signature(body):
    return minhash_signature(tokenize(body), 128)


@functools.cache
def similarity(a, b):
    """The estimate, or 0 if the two share no band."""
    x, y = signature(a), signature(b)
    collide = any(x[i : i + 5] == y[i : i + 5] for i in range(0, 125, 5))
    return estimate_jaccard(x, y) if a and collide else 0


QUERIES = TEXTS[1::3]


def expected_answers(model):
    scores = [{id: similarity(query, body) for id, body in model.items()} for query in QUERIES]
    return [{id: score for id, score in each.items() if score >= 0.7} for each in scores]


def answers(index):
    return [dict(match[:2] for match in matches) for matches in index.query_many(QUERIES)]


class Machine(RuleBasedStateMachine):
    def __init__(self, location):
        super().__init__()
        self.location, self.model = location, {}
        self.index, self.other = Index(location, passages=True), Index(location, cache_bytes=0)
        self.closed_later = []
        reads = [
            lambda: answers(self.index),
            lambda: dict(m[:2] for m in self.index.query(TEXTS[1])),
        ]
        self.reader = ConcurrentReader(reads, (expected_answers({}), {}))

    def remember(self, id, body):
        if self.model.get(id) != body:
            self.model.pop(id, None)
            self.model[id] = body

    @rule(id=some_id, body=some_text, replace=st.booleans())
    def add(self, id, body, replace):
        if not replace and self.model.get(id, body) != body:
            with pytest.raises(DuplicateIdError):
                self.index.add(id, body)
            return
        expected = {None: "added", body: "unchanged"}.get(self.model.get(id), "replaced")
        assert self.index.add(id, body, replace=replace) == expected
        self.remember(id, body)

    @rule(documents=some_documents)
    def add_many_elsewhere(self, documents):
        self.other.add_many(documents, replace=True)
        for document in documents:
            self.remember(*document)

    @rule(ids=st.sets(some_id, max_size=10))
    def remove(self, ids):
        assert self.index.remove_many(ids) == len(ids & self.model.keys())
        self.model = {id: body for id, body in self.model.items() if id not in ids}

    @rule(documents=some_documents)
    def roll_back(self, documents):
        with contextlib.suppress(ZeroDivisionError), self.index.transaction():
            self.index.add_many(documents, replace=True)
            self.index.query(TEXTS[1])
            raise ZeroDivisionError

    @rule()
    def reopen(self):
        self.closed_later.append(self.index)  # The reader may be using it.
        self.index = Index(self.location)

    @invariant()
    def answers_as_the_dictionary_does(self):
        assert (list(self.index), len(self.index)) == (list(self.model), len(self.model))
        expected = expected_answers(self.model)
        self.reader.committed((expected, expected[0]))
        assert answers(self.index) == answers(self.other) == expected

    def teardown(self):
        try:
            self.reader.committed((expected_answers(self.model), expected_answers(self.model)[0]))
            self.reader.finish()
            assert self.index.check().problems == []
        finally:
            for index in (self.index, self.other, *self.closed_later):
                index.close()


@pytest.mark.hypothesis
def test_an_index_behaves_as_a_dictionary(new_location, tiny_segments, monkeypatch):
    unfinished, step = [], segments._merge_step

    def watched(session, output, *rest):
        moved = step(session, output, *rest)
        unfinished.append(not output.is_complete)
        return moved

    monkeypatch.setattr(segments, "_merge_step", watched)
    options = settings(max_examples=scaled(12), stateful_step_count=40)
    run_state_machine_as_test(lambda: Machine(new_location()), settings=options)
    assert unfinished.count(True) > 20
    assert unfinished.count(False) > 20
