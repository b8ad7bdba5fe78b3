"""The sample is random, bounded and repeatable, and counts from it are scaled up honestly."""

import itertools

import pytest
from writing import text

from neardex.tuning import sample as sampling
from neardex.tuning.sample import draw_sample
from neardex.tuning.thresholds import try_thresholds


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
    monkeypatch.setattr(sampling, "SAMPLE_SIZE", 10)
    sample = draw_sample(documents(itertools.repeat("a" * length)), 10)
    assert (len(sample.texts), sample.documents_read, sample.read_all) == (held, read, False)


def test_a_very_long_text_is_shortened_and_counted():
    sample = draw_sample(documents(["a" * (sampling.MAX_TEXT_LENGTH + 1), "b"]))
    assert (len(sample.texts[0]), sample.shortened) == (sampling.MAX_TEXT_LENGTH, 1)


@pytest.mark.parametrize("group_size", [2, 20])
def test_the_estimate_holds_the_true_count_for_pairs_and_for_large_groups(group_size):
    texts = [text(n // group_size if n < 1000 else n, 10) for n in range(5000)]
    for trial in try_thresholds(draw_sample(documents(texts), 1000), {}):
        low, high = trial.estimate
        assert trial.dropped < low <= 1000 - 1000 // group_size <= high < 5000
