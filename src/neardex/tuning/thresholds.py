"""Trying several thresholds on a sample, to show what `dedup` would drop at each."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from neardex.deduplicate import dedup
from neardex.settings import Settings
from neardex.text.encoding import Text
from neardex.tuning.sample import Sample

THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)
_EXAMPLES = 2
_EXAMPLE_RANGE = 0.1  # An example's similarity is less than this far above its threshold.


class DroppedPair(NamedTuple):
    """A text that `dedup` drops and the one that it keeps instead, as positions in the sample."""

    similarity: float
    dropped: int
    kept: int


class ThresholdTrial(NamedTuple):
    """What `dedup` does to a sample at one threshold.

    Attributes:
        threshold: The threshold.
        dropped: The number of documents that are dropped from the sample.
        estimate: A low and a high estimate of that number for all the documents that were read.
        examples: The least similar pairs that match, if they are near the threshold.
    """

    threshold: float
    dropped: int
    estimate: tuple[int, int]
    examples: list[DroppedPair]


def try_thresholds(sample: Sample, options: Mapping[str, Any]) -> Iterator[ThresholdTrial]:
    """Deduplicate the sample at the threshold of `options`, and at each of `THRESHOLDS`."""
    for threshold in sorted({*THRESHOLDS, Settings.from_options(options).threshold}):
        pairs = dropped_pairs(sample.texts, {**options, "threshold": threshold})
        near = (pair for pair in pairs if pair.similarity < min(threshold + _EXAMPLE_RANGE, 1))
        examples = heapq.nsmallest(_EXAMPLES, near)
        yield ThresholdTrial(threshold, len(pairs), _estimate_dropped(len(pairs), sample), examples)


def dropped_pairs(texts: Sequence[Text], options: Mapping[str, Any]) -> list[DroppedPair]:
    """Run `dedup` on the texts, and return a pair for each one that it drops."""
    documents = ((str(position), text) for position, text in enumerate(texts))
    return [
        DroppedPair(verdict.match.similarity, verdict.position, int(verdict.match.id))
        for verdict in dedup(documents, **options)
        if verdict.match and not verdict.kept
    ]


def _estimate_dropped(dropped: int, sample: Sample) -> tuple[int, int]:
    """Scale a count from the sample up to all the documents that were read.

    A sample of one document in ten holds a tenth of a large group of copies, but both members of
    only one pair in a hundred. The truth lies between those two cases. The high estimate also
    allows for chance, since a sample may happen to hold none of the pairs.
    """
    if len(sample.texts) == sample.documents_read:
        return dropped, dropped
    scale = sample.documents_read / len(sample.texts)
    high = (dropped + 2 * dropped**0.5 + 3) * scale**2
    return round(dropped * scale), min(round(high), sample.documents_read - 1)
