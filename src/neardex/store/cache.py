"""What an open index remembers between transactions.

Each entry carries the value from the state row that it was made under, so a transaction can tell
from that one row whether the entry is still good. An entry is always replaced whole, which lets
threads share the cache without a lock.
"""

from typing import NamedTuple

from neardex.jit import U64
from neardex.sketch.sketcher import Sketcher
from neardex.store.segment_cache import SegmentCache, SegmentList
from neardex.store.segments import PostingKind
from neardex.store.short_signatures import ShortSignatureCache
from neardex.store.state import State


class CachedState(NamedTuple):
    fetched: list[tuple[int, ...]]
    """The state row as the database gave it, ending with its checksum."""
    state: State


class CachedSketcher(NamedTuple):
    settings_checksum: int
    sketcher: Sketcher


class CachedSegmentLists(NamedTuple):
    layout: int
    by_kind: list[SegmentList]


class PendingPostings(NamedTuple):
    """The postings of the pending documents with numbers under `stop`, as a few sorted arrays."""

    layout: int
    stop: int
    runs: tuple[U64, ...]


class IndexCache:
    def __init__(self, budget_bytes: int) -> None:
        self.state: CachedState | None = None
        self.sketcher: CachedSketcher | None = None
        self.segment_lists: CachedSegmentLists | None = None
        self.segments = SegmentCache(budget_bytes)
        self.short_signatures = ShortSignatureCache(budget_bytes, self.segments)
        self.pending_runs: dict[PostingKind, PendingPostings] = {}
        self.state_was_unchanged = False
        """Whether the last transaction found the same state row as the one before it."""
        self.served_last_search = False
        """Whether the last search had to read nothing but the state row and its candidates."""

    def drop_segments(self) -> None:
        self.segments.choose_among(())
        self.segment_lists = None
        self.short_signatures.clear()
