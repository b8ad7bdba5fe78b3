"""Noticing that deduplication drops different documents because they share one text."""

import dataclasses
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from neardex.boilerplate.find import CommonPassage, find_common_passages
from neardex.boilerplate.sample import TextSample
from neardex.results import Match
from neardex.settings import Settings
from neardex.sketch.sketcher import Sketcher
from neardex.text import encoding
from neardex.text.encoding import Text

_MIN_DROPPED, _MIN_SHARE = 20, 0.1
_SAMPLE_SIZE = 500


class SharedText(NamedTuple):
    """Boilerplate, and roughly how many different documents were dropped because of it."""

    text: Text
    dropped: int


class _Drop(NamedTuple):
    group: Hashable
    similarity: float


class BoilerplateCheck:
    """Follows the documents that a deduplication drops, in bounded memory.

    Args:
        settings: The settings of the deduplication.

    Attributes:
        drop_count: How many documents were dropped without being identical to their match.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._sample: TextSample[_Drop] = TextSample(_SAMPLE_SIZE)
        self.drop_count = 0

    def add_drop(self, text: Text, match: Match, group: Hashable) -> None:
        """Note a dropped text. `group` is any value that identifies the document it matched."""
        if not match.identical:
            self.drop_count += 1
            self._sample.add(text, _Drop(group, match.similarity))

    def has_enough_drops(self, kept_count: int) -> bool:
        """Say, at almost no cost, whether `find_shared_text` could find anything."""
        return self._sample.distinct_count >= self._limit(kept_count)

    def find_shared_text(self, kept_count: int) -> SharedText | None:
        """Return the text, if any, for which a large share of different documents were dropped.

        A large share is at least 20 documents, and a tenth of the input without its exact repeats.

        Args:
            kept_count: How many documents have been kept so far.
        """
        if not self.has_enough_drops(kept_count):
            return None
        texts, drops = zip(*self._sample.entries(), strict=True)
        # A passage in fewer of the texts than this cannot account for enough of the drops.
        min_share = self._limit(kept_count) / self._sample.distinct_count
        passages = find_common_passages(texts, Sketcher(self._settings), 0.9 * min_share)
        if not passages:
            return None
        # Each text is put down to the longest passage that it has.
        passages.sort(key=lambda passage: len(passage.text))
        longest = {row: number for number, passage in enumerate(passages) for row in passage.rows}
        rows = self._dropped_for_boilerplate(texts, drops, passages)
        for number, count in Counter(longest[row] for row in rows if row in longest).most_common(1):
            dropped = round(count * self._sample.distinct_count / len(texts))
            if dropped >= self._limit(kept_count):
                return SharedText(passages[number].text, dropped)
        return None

    def _limit(self, kept_count: int) -> float:
        return max(_MIN_DROPPED, _MIN_SHARE * (kept_count + self._sample.distinct_count))

    def _dropped_for_boilerplate(
        self, texts: Sequence[Text], drops: Sequence[_Drop], passages: list[CommonPassage]
    ) -> list[int]:
        """Return the rows that would have been kept without the passages.

        The texts that they matched are not at hand, so this goes by two other signs.
        """
        settings, threshold = self._settings, self._settings.threshold
        ignore = (*settings.ignore, *(passage.text for passage in passages))
        ignoring = dataclasses.replace(settings, ignore=ignore, match_ignored=True)
        encoded = list(map(encoding.encode, texts))
        sizes = np.diff(Sketcher(settings).shingle_sets(encoded).bounds)
        own_shingles = Sketcher(ignoring).shingle_sets(encoded)

        rows = []
        last_in_group = {drop.group: row for row, drop in enumerate(drops)}
        for row, (group, similarity) in enumerate(drops):
            own = own_shingles.at(row)
            # The boilerplate is most of the text, and the match has little more than that of it.
            share = 1 - len(own) / max(sizes[row], 1)
            is_explained = share >= 0.8 * threshold and similarity <= (1 + share) / 2
            # Or another text has the same match, although the rest of the two is quite unlike.
            other = own_shingles.at(last_in_group[group])
            last_in_group[group] = row
            shared = len(np.intersect1d(own, other, assume_unique=True))
            if is_explained or shared < threshold / 2 * (len(own) + len(other) - shared):
                rows.append(row)
        return rows
