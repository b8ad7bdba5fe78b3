"""Work out which parts of a text are shared, as offsets into the original text.

`winnowing` finds ranges of units, and explains that term. This module merges those ranges, converts
them to spans and measures how much of the text they cover.
"""

from itertools import pairwise

import numpy as np

from neardex.jit import I64
from neardex.results import Span
from neardex.sketch import winnowing
from neardex.sketch.winnowing import LocatedUnits, Shingles
from neardex.text.ragged import Ragged

# A run extends less than three words beyond its outermost fingerprint, and a word is at most four
# units.
_MARGIN_UNITS = 16

CoveredSpans = tuple[float, list[Span]]
"""The share of a text's words that lie in some spans, from 0 to 1, and those spans."""


def to_text_spans(text: LocatedUnits, starts: I64, ends: I64) -> list[Span]:
    """Convert each range of units, from `starts[i]` to `ends[i]`, to a span of the text."""
    return list(
        zip(text.offsets[starts, 0].tolist(), text.offsets[ends - 1, 1].tolist(), strict=True)
    )


def shared_spans(text: LocatedUnits, other: LocatedUnits, run: int) -> CoveredSpans:
    """Find exactly the parts of `text` that it shares with `other`, in runs of at least `run`.

    `run` is a weight, in quarters of a word.
    """
    starts, _, lengths = winnowing.shared_runs(text.units, other.units, run).T
    ends = starts + lengths
    if len(starts) and (text.units & winnowing.WEIGHT_MASK).any():
        # Some units weigh less than a word. A search from left to right can then miss the end of a
        # run, so search the reversed texts as well.
        reversed_starts, _, reversed_lengths = winnowing.shared_runs(
            text.units[::-1].copy(), other.units[::-1].copy(), run
        ).T
        ends = np.append(ends, len(text.units) - reversed_starts)
        starts = np.append(starts, len(text.units) - reversed_starts - reversed_lengths)
        order = np.argsort(starts)
        starts, ends = starts[order], ends[order]
    documents = np.zeros_like(starts)  # Every range belongs to `other`, which we number 0.
    return _merge_ranges(text, documents, starts, ends).get(0, (0.0, []))


def fingerprint_spans(
    text: LocatedUnits, shingles: Shingles, documents: Ragged
) -> dict[int, CoveredSpans]:
    """Find the parts of a query that match the fingerprints of each document.

    Args:
        text: The query.
        shingles: The query's shingles.
        documents: The fingerprints of each document.

    Returns:
        The matching parts, by the document's index. Documents with no match are left out.
    """
    return _merge_ranges(text, *winnowing.find_fingerprints(shingles, documents))


def crop_to_spans(text: LocatedUnits, spans: list[Span]) -> LocatedUnits:
    """Cut a text down to `spans` and a margin around them, which makes `shared_spans` faster.

    If the spans come from `fingerprint_spans`, the result holds every run shared with that
    document. It keeps the offsets and the total weight of the whole text.
    """
    offsets = np.array(spans, np.int64)
    starts = np.maximum(text.offsets[:, 1].searchsorted(offsets[:, 0]) - _MARGIN_UNITS, 0)
    ends = np.minimum(
        text.offsets[:, 0].searchsorted(offsets[:, 1]) + _MARGIN_UNITS, len(text.units)
    )
    kept = np.unique(np.concatenate(list(map(np.arange, starts, ends))))
    units = text.units[kept]
    units[1:][np.diff(kept) > 1] = winnowing.IGNORED  # This keeps a run from crossing a cut.
    return LocatedUnits(units, text.offsets[kept], text.total_weight)


def _merge_ranges(
    text: LocatedUnits, documents: I64, starts: I64, ends: I64
) -> dict[int, CoveredSpans]:
    """Merge each document's ranges where they overlap or touch, and measure what they cover.

    `text` shares the units from `starts[i]` to `ends[i]` with the document `documents[i]`. The
    ranges must be sorted by document, and then by start.
    """
    if not len(starts):
        return {}
    # Find the furthest end so far. With the document in the high bits, each document starts afresh.
    ends = np.maximum.accumulate(documents << 32 | ends) & 0xFFFFFFFF

    # A merged range stops where the document changes, or where a gap follows.
    breaks = np.flatnonzero((documents[1:] != documents[:-1]) | (starts[1:] > ends[:-1]))
    firsts, lasts = np.concatenate(([0], breaks + 1)), np.concatenate((breaks, [len(ends) - 1]))
    documents, starts, ends = documents[firsts], starts[firsts], ends[lasts]

    # Add up the weight of each document's ranges, as a share of the whole text.
    weight_before = np.concatenate(([0], winnowing.weights(text.units).cumsum()))
    covered_weights = np.bincount(documents, weight_before[ends] - weight_before[starts])
    coverages = (covered_weights / text.total_weight).tolist()

    # Group the spans by document.
    spans, span_documents = to_text_spans(text, starts, ends), documents.tolist()
    bounds = [0, *(np.flatnonzero(documents[1:] != documents[:-1]) + 1).tolist(), len(documents)]
    return {
        span_documents[first]: (coverages[span_documents[first]], spans[first:stop])
        for first, stop in pairwise(bounds)
    }
