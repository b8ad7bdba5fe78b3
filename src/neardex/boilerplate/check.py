"""Noticing that deduplication drops different documents because they share boilerplate."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from neardex.boilerplate.family import Family
from neardex.boilerplate.find import CommonPassage, find_common_passages
from neardex.boilerplate.sample import TextSample
from neardex.results import Match
from neardex.settings import Settings
from neardex.sketch.sketcher import Sketcher
from neardex.text import encoding
from neardex.text.encoding import Text

_MIN_DROPPED, _MIN_SHARE = 5, 0.1
# This many texts count as different even if they look like reprints, or versions, of one text.
_MANY_REPRINTS, _MANY_VERSIONS = 10, 20


class SharedText(NamedTuple):
    """Boilerplate, and roughly how many different documents were dropped because of it.

    Attributes:
        text: The passage that accounts for the most of them.
        dropped: Their number, for all the passages together.
        others: The other passages.
    """

    text: Text
    dropped: int
    others: tuple[Text, ...] = ()


class _Drop(NamedTuple):
    group: Hashable
    similarity: float


def drops_needed(kept_count: int, dropped_count: float) -> float:
    """Return how many different documents boilerplate must cost before a deduplication stops."""
    return max(_MIN_DROPPED, _MIN_SHARE * (kept_count + dropped_count))


class BoilerplateCheck:
    """Follows the documents that a deduplication drops, in bounded memory.

    Args:
        settings: The settings of the deduplication.

    Attributes:
        drop_count: How many documents were dropped without being identical to their match.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._sample: TextSample[_Drop] = TextSample()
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
        """Return the boilerplate, if any, that has cost a large share of different documents.

        A large share is a tenth of the input without its exact repeats. Several templates can add
        up to it, if each has cost at least five documents.

        Args:
            kept_count: How many documents have been kept so far.
        """
        if not self.has_enough_drops(kept_count):
            return None
        texts, drops = zip(*self._sample.entries(), strict=True)
        limit, scale = self._limit(kept_count), self._sample.distinct_count / len(texts)
        sketcher = Sketcher(self._settings)
        # A passage in fewer of the texts than this cannot account for enough of the drops alone.
        min_share = 0.9 * limit / self._sample.distinct_count
        passages = find_common_passages(texts, sketcher, min_share, with_rare_templates=True)
        if not passages:
            return None
        # Each text is put down to the longest passage that it has.
        passages.sort(key=lambda passage: len(passage.text))
        longest = {row: number for number, passage in enumerate(passages) for row in passage.rows}
        rows_by_passage = defaultdict(list)
        for row in self._dropped_for_boilerplate(texts, drops, passages):
            if row in longest:
                rows_by_passage[longest[row]].append(row)

        def is_template(rows: list[int]) -> bool:
            count = len(rows) * scale
            if not _MIN_DROPPED <= count < _MANY_VERSIONS:
                return count >= _MANY_VERSIONS
            family = Family([texts[row] for row in rows], sketcher)
            if count < limit and family.are_versions():
                return False
            similarities = [drops[row].similarity for row in rows]
            return count >= _MANY_REPRINTS or not family.are_reprints(similarities)

        counts = Counter(
            {number: len(rows) for number, rows in rows_by_passage.items() if is_template(rows)}
        )
        if (dropped := round(counts.total() * scale)) < limit:
            return None
        commonest, *others = (passages[number].text for number, _ in counts.most_common())
        return SharedText(commonest, dropped, tuple(others))

    def _limit(self, kept_count: int) -> float:
        return drops_needed(kept_count, self._sample.distinct_count)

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
