"""Choosing the settings that suit a sample of texts.

Word shingles tell different texts apart best, so they are advised whenever the texts are long
enough for them. Shorter texts get the strictest character shingles that still match a text with a
typo in it. The choice depends on the texts alone, and needs no labelled duplicates.
"""

import math
import random
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from neardex.settings import Settings
from neardex.sketch import winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.text import encoding
from neardex.text.encoding import Text

CHANGED_WORDS = 3
"""Word shingles must allow for this many changed words in a text of the median length."""
TYPO_RECALL = 0.95
"""Character shingles must match this share of the texts to a copy with one typo."""

# From the strictest to the loosest. On names, shorter shingles find a typo at the cost of far fewer
# false matches than a lower threshold does, so `k` is lowered first.
_CHARACTER_SETTINGS = (
    {"unit": "char", "k": 3},
    {"unit": "char", "k": 2},
    {"unit": "char", "k": 2, "threshold": 0.6},
    {"unit": "char", "k": 2, "threshold": 0.5},
)
_MAX_TEXTS_MEASURED = 2000


class Advice(NamedTuple):
    """The settings that suit some texts, and the measurements that they were chosen by.

    Attributes:
        changes: The settings to change from their defaults, by name.
        median_words: The length of the median text, without any ignored passages.
        words_needed: The shortest median length at which word shingles are advised.
        typo_recall_before: The share of texts that match a copy with one typo, without `changes`.
        typo_recall: The same share with `changes`.
    """

    changes: dict[str, Any]
    median_words: int
    words_needed: int
    typo_recall_before: float
    typo_recall: float


def advise(texts: Sequence[Text], options: Mapping[str, Any]) -> Advice | None:
    """Choose settings for these texts, without changing any that `options` gives.

    Returns:
        The advice, or None if no text has a letter or a digit. Lists of tokens are not counted.
    """
    # A text that is repeated many times, such as "N/A", should not outvote the others.
    distinct = [text for text in texts if isinstance(text, str) and any(map(str.isalnum, text))]
    distinct = list(dict.fromkeys(distinct))
    rng = random.Random(0)
    chosen = rng.sample(distinct, min(len(distinct), _MAX_TEXTS_MEASURED))
    if not (measured := list(_measure(chosen, options, rng))):
        return None
    originals, copies, lengths = zip(*measured, strict=True)

    median_words, words_needed = int(np.median(lengths)), shortest_text_for_words()
    changes: dict[str, Any] = {}
    recall = recall_before = match_rate(originals, copies, options)
    # The shingles of an ignored text include most of a language's runs of two or three characters,
    # so ignoring those would leave too little of any text.
    may_use_characters = options.get("unit") != "word" and not options.get("ignore")
    if median_words < words_needed and may_use_characters:
        for candidate in _CHARACTER_SETTINGS:
            changes = _changes(candidate, options)
            recall = match_rate(originals, copies, {**options, **changes})
            if recall >= TYPO_RECALL:
                break
    return Advice(changes, median_words, words_needed, recall_before, recall)


def with_typo(text: str, rng: random.Random, ignored: Container[int] = ()) -> str:
    """Replace one letter or digit with another from the same text, which suits any script.

    The typo is at none of the `ignored` positions.
    """
    while not text[position := rng.randrange(len(text))].isalnum() or position in ignored:
        pass
    replaced = text[position].casefold()
    others = sorted(char for char in set(text) if char.isalnum() and char.casefold() != replaced)
    return text[:position] + (rng.choice(others) if others else "") + text[position + 1 :]


def match_rate(texts: Sequence[str], copies: Sequence[str], options: Mapping[str, Any]) -> float:
    """Return the share of texts whose estimated similarity to their copy reaches the threshold."""
    settings = Settings.from_options(options)
    sketcher = Sketcher(settings)
    signatures = sketcher.signatures(list(map(encoding.encode, texts)))
    copy_signatures = sketcher.signatures(list(map(encoding.encode, copies)))
    similarities = (signatures == copy_signatures).mean(axis=1)
    return float(np.mean(similarities >= settings.threshold))


def _measure(
    texts: Sequence[str], options: Mapping[str, Any], rng: random.Random
) -> Iterator[tuple[str, str, int]]:
    """Yield each text, a copy with one typo, and its number of words, apart from ignored passages.

    A text is left out if it has no letter or digit outside those passages.
    """
    winnower = Sketcher(Settings.from_options({**options, "unit": "word"})).winnower
    for text in texts:
        units, offsets = winnower.locate(encoding.encode(text))
        is_ignored = units == winnowing.IGNORED
        ignored = {at for start, end in offsets[is_ignored].tolist() for at in range(start, end)}
        if any(char.isalnum() and at not in ignored for at, char in enumerate(text)):
            yield text, with_typo(text, rng, ignored), int(np.count_nonzero(~is_ignored))


def shortest_text_for_words() -> int:
    """Return the length of the shortest text that matches by default after `CHANGED_WORDS` edits.

    A changed word replaces `k` shingles. If `changed` of `n` shingles are replaced, the similarity
    is `(n - changed) / (n + changed)`.
    """
    changed, threshold = CHANGED_WORDS * Settings.k, Settings.threshold
    shingles = changed * (1 + threshold) / (1 - threshold)
    return math.ceil(round(shingles, 6)) + Settings.k - 1


def _changes(candidate: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out of `candidate` the settings that the user has already decided."""
    decided = {*options, "threshold"} if "bands" in options else set(options)
    return {name: value for name, value in candidate.items() if name not in decided}
