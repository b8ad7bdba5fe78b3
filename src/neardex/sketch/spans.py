"""From shared shingles to the stretches of the original text that they cover."""

from itertools import pairwise

import numpy as np

from neardex.jit import I64
from neardex.results import Span
from neardex.sketch import winnowing
from neardex.sketch.winnowing import Located, Shingles
from neardex.text.tokenizer import Ragged

_MARGIN = 16  # Units. A run reaches less than three words past its outermost fingerprint.

Cover = tuple[float, list[Span]]
"""The share of a text's words that some spans hold, and the spans."""


def in_text(text: Located, starts: I64, ends: I64) -> list[Span]:
    """Ranges of units, as offsets in the original text."""
    return list(
        zip(text.places[starts, 0].tolist(), text.places[ends - 1, 1].tolist(), strict=True)
    )


def shared(text: Located, other: Located, run: int) -> Cover:
    """Exactly the parts of `text` that lie in a run it shares with `other`."""
    starts, _, lengths = winnowing.shared_runs(text.units, other.units, run).T
    ends = starts + lengths
    if len(starts) and (text.units & winnowing.WEIGHT_MASK).any():
        # Where units differ in length, the end of a run may lie in no shingle that reads forwards.
        backwards = winnowing.shared_runs(text.units[::-1].copy(), other.units[::-1].copy(), run)
        ends = np.append(ends, len(text.units) - backwards[:, 0])
        starts = np.append(starts, len(text.units) - backwards[:, 0] - backwards[:, 2])
        order = np.argsort(starts)
        starts, ends = starts[order], ends[order]
    return _covers(text, np.zeros_like(starts), starts, ends).get(0, (0.0, []))


def under_fingerprints(text: Located, shingles: Shingles, documents: Ragged) -> dict[int, Cover]:
    """For each document with a fingerprint among the text's shingles, what those shingles cover."""
    return _covers(text, *winnowing.meetings(shingles, documents))


def around(text: Located, spans: list[Span]) -> Located:
    """The parts of a text that may lie in runs, given the spans under their fingerprints."""
    edges = np.array(spans, np.int64)
    starts = np.maximum(text.places[:, 1].searchsorted(edges[:, 0]) - _MARGIN, 0)
    ends = np.minimum(text.places[:, 0].searchsorted(edges[:, 1]) + _MARGIN, len(text.units))
    chosen = np.unique(np.concatenate(list(map(np.arange, starts, ends))))
    units = text.units[chosen]
    units[1:][np.diff(chosen) > 1] = winnowing.IGNORED  # No run may bridge two parts.
    return Located(units, text.places[chosen], text.length)


def _covers(text: Located, owners: I64, starts: I64, ends: I64) -> dict[int, Cover]:
    """Join each owner's ranges that touch. They come sorted by owner and start."""
    if not len(starts):
        return {}
    ends = np.maximum.accumulate(owners << 32 | ends) & 0xFFFFFFFF
    breaks = np.flatnonzero((owners[1:] != owners[:-1]) | (starts[1:] > ends[:-1]))
    firsts, lasts = np.concatenate(([0], breaks + 1)), np.concatenate((breaks, [len(ends) - 1]))
    starts, ends = starts[firsts], ends[lasts]
    before = np.concatenate(([0], winnowing.weights(text.units).cumsum()))
    covered = np.bincount(owners[firsts], before[ends] - before[starts]) / text.length
    owners = owners[firsts]
    cuts = [0, *(np.flatnonzero(owners[1:] != owners[:-1]) + 1).tolist(), len(owners)]
    spans, shares, listed = in_text(text, starts, ends), covered.tolist(), owners.tolist()
    return {listed[a]: (shares[listed[a]], spans[a:b]) for a, b in pairwise(cuts)}
