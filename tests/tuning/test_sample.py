"""The sample is random, bounded and repeatable."""

import itertools

import pytest

from neardex import tuning
from neardex.tuning import draw_sample


def documents(texts):
    return ((str(number), body, {}) for number, body in enumerate(texts))


def test_a_small_input_is_taken_whole():
    sample = draw_sample(documents("abc"))
    assert (sample.texts, sample.documents_read, sample.read_all) == (["a", "b", "c"], 3, True)


def test_a_sample_is_repeatable_in_order_and_spread_over_the_input():
    sample, again = (draw_sample(documents(["a"] * 10_000), 1000) for _ in range(2))
    numbers = list(map(int, sample.ids))
    assert sample == again
    assert len(numbers) == 1000 and numbers == sorted(numbers)
    assert 450 < sum(number < 5000 for number in numbers) < 550


@pytest.mark.parametrize(("length", "held", "read"), [(1, 10, 400), (5000, 2, 80)])
def test_an_endless_input_is_read_and_held_only_in_part(monkeypatch, length, held, read):
    monkeypatch.setattr(tuning, "SAMPLE_SIZE", 10)
    sample = draw_sample(documents(itertools.repeat("a" * length)), 10)
    assert (len(sample.texts), sample.documents_read, sample.read_all) == (held, read, False)


def test_a_very_long_text_is_shortened_and_counted():
    sample = draw_sample(documents(["a" * (tuning.MAX_TEXT_LENGTH + 1), "b"]))
    assert (len(sample.texts[0]), sample.shortened) == (tuning.MAX_TEXT_LENGTH, 1)
