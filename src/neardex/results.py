"""What the library returns."""

import dataclasses
import enum
from datetime import datetime
from typing import Any, Generic, NamedTuple

from typing_extensions import TypeVar

IdT = TypeVar("IdT", default=str)
"""The type of an index's ids: `str`, `int` or `UUID`."""

Metadata = dict[str, Any]
UNREAD_PART = "unread_part"
"""The metadata key under which a file reader says what it had to leave out of a document's text."""

Span = tuple[int, int]
"""A start and an end, as in `text[start:end]`."""


class Outcome(enum.StrEnum):
    """What became of one document. Each member equals its name in lower case, such as `"added"`.

    Attributes:
        ADDED: It was stored.
        UNCHANGED: It was already stored under its id, and was left as it is.
        REPLACED: It took the place of the document that had its id.
        DROPPED: It was not stored, because it is a near-duplicate of a document that is.
    """

    ADDED = "added"
    UNCHANGED = "unchanged"
    REPLACED = "replaced"
    DROPPED = "dropped"

    def __repr__(self) -> str:
        return repr(self.value)


class Counts(NamedTuple):
    """How many documents of a bulk call had each `Outcome`.

    Attributes:
        added: Those that were new.
        unchanged: Those that were already stored just as they were given.
        replaced: Those that took the place of a document with the same id.
    """

    added: int = 0
    unchanged: int = 0
    replaced: int = 0


class Match(NamedTuple, Generic[IdT]):
    """A stored document that is similar to a query.

    Attributes:
        id: The document's id.
        similarity: The Jaccard similarity, or the containment if that was the `measure`, from 0 to
            1. It is an estimate unless `exact` was set.
        metadata: The document's metadata.
        identical: Whether the two texts are the same, byte for byte.
    """

    id: IdT
    similarity: float
    metadata: Metadata
    identical: bool


class ReferenceMatch(Match[IdT]):
    """A match among the documents that a deduplication was given as `against`."""

    __slots__ = ()


class Pair(NamedTuple, Generic[IdT]):
    """Two stored documents that are similar.

    Attributes:
        a: The id of the one that was added first.
        b: The id of the other.
        similarity: The Jaccard similarity, from 0 to 1. It is an estimate unless `exact` was set.
    """

    a: IdT
    b: IdT
    similarity: float


class Verdict(NamedTuple, Generic[IdT]):
    """What `dedup` decided about one document.

    Attributes:
        position: Where the document stands in the input, counting from 0.
        id: The document's id.
        outcome: `"added"`, `"dropped"`, `"replaced"`, or `"unchanged"` if an earlier run stored it.
        match: For a dropped document, the kept one that it is similar to. An unchanged document
            matches itself, if the filter accepts it. Otherwise None.
    """

    position: int
    id: IdT
    outcome: Outcome
    match: Match[IdT] | None

    @property
    def kept(self) -> bool:
        """Whether the document belongs in the deduplicated output."""
        return self.outcome is not Outcome.DROPPED


class Document(NamedTuple, Generic[IdT]):
    """A stored document.

    Attributes:
        id: Its id.
        signature: Its MinHash signature.
        metadata: Its metadata.
        added_at: When it was added, in UTC.
        text: Its text or tokens, or None if the index does not store texts.
        group: The group that `Index.assign` put it in, or None.
    """

    id: IdT
    signature: list[int]
    metadata: Metadata
    added_at: datetime
    text: str | list[str] | None
    group: IdT | None = None


class Assignment(NamedTuple, Generic[IdT]):
    """The group that `Index.assign` put a document in.

    Attributes:
        group: The group's name, which is the id of its first member.
        is_new: Whether the document matched nothing, and so has begun a group of its own.
        match: The document that it matched, or None. One that was already assigned matches itself.
    """

    group: IdT
    is_new: bool
    match: Match[IdT] | None


class Passage(NamedTuple):
    """A run of words that two texts share.

    Attributes:
        a: Its start and end in the first text.
        b: Its start and end in the second text.
    """

    a: Span
    b: Span


class PassageMatch(NamedTuple, Generic[IdT]):
    """A stored document that shares passages with a query.

    Attributes:
        id: The document's id.
        coverage: The share of the query's words that are inside `spans`, from 0 to 1.
        spans: The start and end of each shared passage in the query.
        source_spans: The same for the stored document, or None if the index does not store texts.
        metadata: The document's metadata.
        source_coverage: The share of the stored document's words that are in shared passages. It
            is an estimate unless the index stores texts.
    """

    id: IdT
    coverage: float
    spans: list[Span]
    source_spans: list[Span] | None
    metadata: Metadata
    source_coverage: float


class PassageMatches(list[PassageMatch[IdT]]):
    """A list of the documents that share passages with one text, highest coverage first.

    Attributes:
        capped: Whether some documents are missing, because more than `max_per_passage` of them
            share one passage.
    """

    capped: bool = False


@dataclasses.dataclass(frozen=True)
class Comparison:
    """How two texts, `a` and `b`, compare.

    Attributes:
        jaccard: The shingles that they share, divided by the shingles that either has.
        distance: One minus `jaccard`.
        dice: The shingles that they share, divided by the average number that each has.
        containment: The share of a's shingles that are also in b.
        estimate: The estimate of `jaccard` that an index would give.
        shingles_a: The number of distinct shingles in a.
        shingles_b: The number of distinct shingles in b.
        shingles_shared: The number of shingles in both.
        passages: The runs of words that they share, with their position in each text.
        spans_a: The parts of a that are inside a shared passage.
        spans_b: The parts of b that are inside a shared passage.
    """

    jaccard: float
    distance: float
    dice: float
    containment: float
    estimate: float
    shingles_a: int
    shingles_b: int
    shingles_shared: int
    passages: list[Passage]
    spans_a: list[Span]
    spans_b: list[Span]


@dataclasses.dataclass(frozen=True)
class CheckReport:
    """What `Index.check` found. It is true, as a condition, when nothing is wrong.

    Attributes:
        documents: How many documents the index holds.
        problems: A sentence for each thing that is still wrong.
        repaired: A sentence for each thing that was wrong, and has been repaired.
    """

    documents: int
    problems: list[str]
    repaired: list[str]

    @property
    def ok(self) -> bool:
        """Whether nothing is wrong."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok
