"""What the library returns."""

import dataclasses
import enum
from datetime import datetime
from typing import Any, NamedTuple

Metadata = dict[str, Any]
Span = tuple[int, int]
"""A start and an end, as in `text[start:end]`."""


class Outcome(enum.StrEnum):
    ADDED = "added"
    UNCHANGED = "unchanged"
    REPLACED = "replaced"
    DROPPED = "dropped"

    def __repr__(self) -> str:
        return repr(self.value)


class Counts(NamedTuple):
    added: int = 0
    unchanged: int = 0
    replaced: int = 0


class Match(NamedTuple):
    id: str
    similarity: float
    metadata: Metadata
    identical: bool
    """The very same text, byte for byte."""


class Pair(NamedTuple):
    a: str
    """The one that was added first."""
    b: str
    similarity: float


class Verdict(NamedTuple):
    """What `dedup` made of one document."""

    position: int
    id: str
    outcome: Outcome
    """`"added"`, `"unchanged"` (an earlier run stored it) or `"dropped"`."""
    match: Match | None
    """The kept document that a dropped one is like."""

    @property
    def kept(self) -> bool:
        return self.outcome is not Outcome.DROPPED


class Document(NamedTuple):
    id: str
    signature: list[int]
    metadata: Metadata
    added_at: datetime
    text: str | list[str] | None


class Passage(NamedTuple):
    """One run of words, and where it lies in each of two texts."""

    a: Span
    b: Span


class PassageMatch(NamedTuple):
    id: str
    coverage: float
    """The share of the query's words that lie in `spans`."""
    spans: list[Span]
    source_spans: list[Span] | None
    """The shared passages in the stored document, if its text is stored."""
    metadata: Metadata


class PassageMatches(list[PassageMatch]):
    """The documents that share passages with one text, most coverage first."""

    capped: bool = False
    """Some passage is in more than `max_per_passage` documents, and not all of them are listed."""


@dataclasses.dataclass(frozen=True)
class Comparison:
    jaccard: float
    distance: float
    dice: float
    containment: float
    """The share of a's shingles that are in b."""
    estimate: float
    shingles_a: int
    shingles_b: int
    shingles_shared: int
    passages: list[Passage]
    spans_a: list[Span]
    spans_b: list[Span]


@dataclasses.dataclass(frozen=True)
class CheckReport:
    """True when the index is sound."""

    documents: int
    problems: list[str]
    repaired: list[str]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok
