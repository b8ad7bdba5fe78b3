"""Find the passages to mark in the two texts of a pair."""

import dataclasses
from typing import NamedTuple

from neardex import Settings
from neardex.report.excerpts import MarkedSpan
from neardex.sketch.sketcher import Sketcher
from neardex.text import encoding
from neardex.text.encoding import Text

_SHORT_PASSAGE_WORDS = 3


class SharedPassages(NamedTuple):
    """The passages that two texts share, and the fewest words that one of them may have."""

    a: list[MarkedSpan]
    b: list[MarkedSpan]
    words: int


class PassageFinder:
    """Finds shared passages as an index with these settings does."""

    def __init__(self, settings: Settings) -> None:
        # Short texts and sets of tokens can be very similar without sharing a whole passage, so
        # shorter runs of words are marked in them instead.
        shorter = settings.k if settings.unit == "word" else _SHORT_PASSAGE_WORDS
        self._sketchers = {
            words: Sketcher(dataclasses.replace(settings, passage_words=words))
            for words in (settings.passage_words, min(settings.passage_words, shorter))
        }

    def compare(self, a: Text, b: Text) -> SharedPassages:
        for words, sketcher in self._sketchers.items():
            located_a, located_b = (sketcher.locate(encoding.encode(text)) for text in (a, b))
            _, spans_a = located_a.shared_with(located_b)
            _, spans_b = located_b.shared_with(located_a)
            found = SharedPassages(
                [MarkedSpan(*s) for s in spans_a], [MarkedSpan(*s) for s in spans_b], words
            )
            if found.a:
                break
        return found
