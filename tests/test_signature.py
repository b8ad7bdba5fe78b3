"""A signature may go wherever a text goes, unless the text itself is needed."""

import pytest
from writing import families, text

import neardex
from neardex import (
    Index,
    InvalidTypeError,
    InvalidValueError,
    Signature,
    minhash_signature,
    tokenize,
)


def test_signatures_give_the_answers_that_their_texts_give(open_index, new_location):
    by_text, by_signature = open_index(), open_index(new_location())
    documents = [*families(5, 6), ("blank", "")]
    signed = [(id, by_text.sign(body) if n % 3 else body) for n, (id, body) in enumerate(documents)]

    def answers(index, given):
        return (
            index.add(*given[1]),
            index.add_many(given[:10]),
            index.add_if_new(*given[10]),
            index.add_many_if_new(given[11:20]),
            index.assign(*given[20]),
            index.assign_many(given[21:]),
            [index.query(each) for _, each in given],
            list(index.query_many(each for _, each in given)),
            list(neardex.dedup(given)),
        )

    assert answers(by_signature, signed) == answers(by_text, documents)


def test_a_client_can_sign_without_the_index(index):
    signature = Signature(minhash_signature(tokenize(text(1)), 128))
    assert signature == index.sign(text(1))
    index.add("text", text(1))
    assert [index.add("signature", signature) for _ in range(2)] == ["added", "unchanged"]
    assert [match[:2] for match in index.query(text(1))] == [("signature", 1), ("text", 1)]
    assert neardex.estimate_jaccard(signature, index.get("text").signature) == 1


def test_a_wrong_length_is_an_error_for_that_document():
    index, errors = Index(":memory:"), []
    with pytest.raises(InvalidValueError, match="64 values"):
        index.query(Signature(range(64)))
    index.add_many(
        [("a", Signature(range(64))), ("b", Signature(range(128)))], on_error=errors.append
    )
    assert (list(index), [error.position for error in errors]) == (["b"], [0])


@pytest.mark.parametrize("values", [[], [-1], [2**32], [1.0], [True], "12", None])
def test_a_signature_holds_32_bit_integers(values):
    with pytest.raises((InvalidValueError, InvalidTypeError)):
        Signature(values)


def test_whatever_needs_the_text_refuses_a_signature():
    with_texts, with_passages = Index(":memory:", store_text=True), Index(":memory:", passages=True)
    signature = with_texts.sign(text(1))
    for call in (
        lambda: with_texts.add("a", signature),
        lambda: with_passages.add_many([("a", signature)]),
        lambda: with_texts.query(signature, exact=True),
        lambda: list(with_passages.query_many([signature], measure="containment")),
        lambda: with_passages.find_passages(signature),
        lambda: neardex.compare(signature, text(1)),
        lambda: list(neardex.dedup([("a", signature)], exact=True)),
    ):
        with pytest.raises(InvalidTypeError, match="needs the text"):
            call()
    assert with_texts.query(signature) == with_passages.query(signature) == []


def test_values_in_the_wrong_form_are_explained():
    with pytest.raises(InvalidTypeError, match="sequence of ints"):
        Signature({1, 2, 3})
    with Index(":memory:") as index, pytest.raises(InvalidTypeError, match=r"Signature\(\)"):
        index.query(list(index.sign("one two three")))
