import itertools
import random

import pytest
from writing import edited, text, words

import neardex
from neardex import find_boilerplate

PROMPT = text("prompt", 200)


def questions(count, length=10):
    return [f"{PROMPT} {text(n, length)}" for n in range(count)]


def test_passages_come_as_they_were_written_and_commonest_first():
    header = "Dear reader, this is the Daily Bugle's morning letter on café life."
    footer = "To stop getting these messages, reply with the word STOP today!"
    texts = [f"{header} {text(n)} {footer if n % 3 else ''}" for n in range(90)]
    assert find_boilerplate(texts) == [header, footer]
    assert find_boilerplate(texts, ignore=header) == [footer]


@pytest.mark.parametrize("changes", [0, 1, 3, 8])
@pytest.mark.parametrize("copies", [8, 300])
def test_copies_of_one_story_are_not_boilerplate(changes, copies):
    reprints = [edited(PROMPT, changes, n) for n in range(copies)]
    assert find_boilerplate(reprints + [text(n) for n in range(50)]) == []


def test_a_few_questions_are_different_even_if_half_begin_with_one_word():
    texts = [f"{PROMPT} {'How' if n % 2 else ''} {text(n, 8)}" for n in range(6)]
    assert find_boilerplate(texts) == [PROMPT]


def test_texts_that_all_vary_in_one_word_are_different():
    assert find_boilerplate(questions(40, length=1)) == [PROMPT]


@pytest.mark.parametrize("letters", [range(0x4E00, 0x5E00), range(0xE01, 0xE2F)])
def test_boilerplate_is_found_in_scripts_without_spaces(letters):
    rng = random.Random(1)
    prompt, *rest = ("".join(map(chr, rng.choices(letters, k=60))) for _ in range(40))
    assert find_boilerplate(prompt + own for own in rest) == [prompt]


def test_token_lists_give_token_lists():
    prompt = words("prompt", 30)
    found = find_boilerplate([*prompt, *words(n, 5)] for n in range(20))
    assert found == [prompt]
    assert neardex.compare([*prompt, "a"], [*prompt, "b"], ignore=found).jaccard == 0


def test_an_endless_iterable_is_sampled():
    footer = text("footer", 12)
    assert find_boilerplate(f"n{n} {footer}" for n in itertools.count()) == [footer]


def test_the_end_of_a_long_list_is_seen():
    footer = text("footer", 12)
    texts = [f"n{n}" if n < 110_000 else f"n{n} {footer}" for n in range(130_000)]
    assert find_boilerplate(texts) == [footer]


def test_blank_texts_have_no_boilerplate():
    assert find_boilerplate([]) == find_boilerplate(" " * n for n in range(9)) == []


@pytest.mark.parametrize("texts", ["one text", [None], 7])
def test_anything_but_texts_is_refused(texts):
    with pytest.raises(neardex.InvalidTypeError):
        find_boilerplate(texts)


@pytest.mark.parametrize("bag", [False, True])
@pytest.mark.parametrize("exact", [False, True])
def test_a_text_of_only_boilerplate_matches_its_copies_and_nothing_else(bag, exact):
    shorter = PROMPT.rsplit(" ", 1)[0]
    documents = {"other": text(1), "whole": PROMPT, "blank": "", "part": shorter}
    documents |= {"question": questions(1)[0]}
    with neardex.Index(":memory:", ignore=PROMPT, bag=bag, store_text=True) as index:
        index.add_many(documents.items())
        matches = index.query(f"{PROMPT.upper()}.", exact=exact, threshold=0.01)
        assert [(match.id, match.similarity) for match in matches] == [("whole", 1.0)]
        assert index.query("", exact=exact) == []


def test_without_match_ignored_a_text_of_only_boilerplate_matches_nothing():
    comparison = neardex.compare(PROMPT, PROMPT, ignore=PROMPT, match_ignored=False)
    assert (comparison.jaccard, comparison.estimate) == (0, 0)


def test_symbols_do_not_make_a_short_phrase_long_enough_to_be_boilerplate():
    texts = [
        f"{text(n, 30)} glucagon-like peptide-1 (GLP-1) ({text((n, 1), 30)})" for n in range(20)
    ]
    assert find_boilerplate(texts) == []
