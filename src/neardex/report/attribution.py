"""Work out how much of a text is copied from all its sources together, and what each one adds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neardex.ids import Id
from neardex.report.excerpts import MarkedSpan
from neardex.results import Metadata, Span
from neardex.sketch import spans, winnowing

MAX_SOURCES = 20
OTHER_SOURCES = 0
"""The label of a passage whose source is not among those listed."""


class SourceMatch(NamedTuple):
    """A stored document that a query matched, by similarity or by shared passages."""

    id: Id
    score: float
    spans: list[Span] | None
    metadata: Metadata


class Source(NamedTuple):
    """A stored document as it is listed under a query."""

    id: Id
    score: float
    added: float | None = None
    """The share of the query that it has and no earlier source has, if passages were sought."""


class Attribution(NamedTuple):
    """The sources of one query, and the passages that are attributed to them."""

    share: float | None
    """The share of the query's words that lie in a passage of any source, if that was measured."""
    sources: list[Source]
    marks: list[MarkedSpan]
    """The passages. Each is labelled with its source's position in `sources`, counting from 1."""


def list_similar_sources(matches: Sequence[SourceMatch]) -> Attribution:
    """List the best matches of a search by similarity, which finds no passages."""
    return Attribution(None, [Source(each.id, each.score) for each in matches[:MAX_SOURCES]], [])


def attribute_passages(text: spans.LocatedText, matches: Sequence[SourceMatch]) -> Attribution:
    """Attribute each copied word to the first of `matches` that has it, so that it counts once."""
    if not matches:
        return Attribution(0.0, [], [])
    # For each unit, this is the position of its match, counting from 1, or 0 if it has none.
    owners = np.zeros(len(text.units), np.int64)
    starts, ends = np.ascontiguousarray(text.offsets.T)
    for position, match in reversed(list(enumerate(matches, 1))):
        for start, end in match.spans or ():
            owners[starts.searchsorted(start) : ends.searchsorted(end, "right")] = position
    weights = np.bincount(owners, winnowing.weights(text.units), len(matches) + 1)

    # A small source that adds a passage matters more than a large one that repeats another.
    positions = range(1, len(matches) + 1)
    listed = sorted(sorted(positions, key=lambda position: -weights[position])[:MAX_SOURCES])
    sources = [
        Source(matches[at - 1].id, matches[at - 1].score, float(weights[at] / text.total_weight))
        for at in listed
    ]
    labels = {position: label for label, position in enumerate(listed, 1)}

    bounds = np.flatnonzero(np.diff(owners, prepend=0, append=0))
    is_copied = owners[bounds[:-1]] > 0
    firsts, stops = bounds[:-1][is_copied], bounds[1:][is_copied]
    marks = [
        MarkedSpan(*span, labels.get(owner, OTHER_SOURCES))
        for span, owner in zip(text.spans(firsts, stops), owners[firsts].tolist(), strict=True)
    ]
    return Attribution(float(weights[1:].sum() / text.total_weight), sources, marks)
