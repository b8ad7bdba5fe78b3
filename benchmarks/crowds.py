"""Generated texts that are all alike, which is the hardest input for an index of bands."""

import random
from collections.abc import Iterator

from benchmarks import generator
from benchmarks.corpora import Document


def _some_words(count: int) -> list[str]:
    return next(generator.documents(0, 1, seed=1, words=2 * count))[1].split()[:count]


def copies(count: int) -> list[Document]:
    text = " ".join(_some_words(generator.WORDS))
    return [(f"copy-{number:09d}", text) for number in range(count)]


def near_copies(count: int) -> Iterator[Document]:
    """Each has one word of its own, so any two have a Jaccard of about 0.95."""
    words, rng = _some_words(generator.WORDS), random.Random(0)
    for number in range(count):
        at = rng.randrange(len(words))
        yield str(number), " ".join([*words[:at], f"own{number}", *words[at + 1 :]])


def on_one_template(count: int) -> Iterator[Document]:
    """Two thirds of each is the template, so any two have a Jaccard of 0.5."""
    own = generator.WORDS // 3
    template = " ".join(_some_words(2 * own + 2))
    for id, text in generator.documents(0, count, words=2 * own, duplicate_share=0):
        yield id, " ".join([template, *text.split()[:own]])


def after_one_prompt(count: int) -> Iterator[Document]:
    """Each has a few words of its own, so any two have a Jaccard of about 0.86."""
    words, rng = _some_words(generator.WORDS), random.Random(0)
    prompt = " ".join(words[:100])
    for number in range(count):
        yield str(number), " ".join([prompt, *rng.choices(words, k=7), f"own{number}"])
