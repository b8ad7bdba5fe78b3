"""What an open index remembers between transactions.

Each entry carries the value from the state row that it was made under, so a transaction can tell
from that one row whether the entry is still good. An entry is always replaced whole, which lets
threads share the cache without a lock.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

from neardex.sketch.sketcher import Sketcher
from neardex.store.id_segments import IdSegments
from neardex.store.marks import Mark
from neardex.store.segment_cache import SegmentCache, SegmentList
from neardex.store.short_signatures import ShortSignatureCache
from neardex.store.state import State

_MARKED_PER_CONNECTION, _MARKED_IN_ALL = 3, 12


class CachedState(NamedTuple):
    fetched: list[tuple[int, ...]]
    """The state row as the database gave it, ending with its checksum."""
    state: State
    reads: dict[object, Any]
    """The `OptimisticRead` of each connection. They are let go when the state changes."""


class CachedSketcher(NamedTuple):
    settings_checksum: int
    sketcher: Sketcher


class CachedSegmentLists(NamedTuple):
    layout: int
    by_kind: list[SegmentList]


class Prefix(NamedTuple):
    """Something that was worked out from the documents with numbers under `stop`.

    It covers each such document that existed at the time, so it is good for any later state of the
    same history, where some of them may have been removed.
    """

    value: Any
    key: Hashable
    """What else it depends on, such as the layout or the settings."""
    stop: int
    removed: int
    """`State.removed` at the time. An older snapshot has documents that are missing here."""
    mark: Mark | None
    """The latest mark that its transaction saw, or None if all that it saw was committed."""
    connection_id: int


class IndexCache:
    """Everything that one open index keeps in memory between transactions."""

    def __init__(self, budget_bytes: int) -> None:
        self.budget_bytes = budget_bytes
        self.id_segments: IdSegments | None = None
        self.state: CachedState | None = None
        self.last_saved: tuple[list[tuple[int, ...]], State] | None = None
        """The state row that was last written, which need not be verified if it is read back."""
        self.sketcher: CachedSketcher | None = None
        self.settings_have_changed = False
        """Whether `sketcher` was ever replaced. It may then come from uncommitted settings."""
        self.segment_lists: CachedSegmentLists | None = None
        self.segments = SegmentCache(budget_bytes)
        self.short_signatures = ShortSignatureCache(budget_bytes, self.segments)
        self.prefixes: dict[Hashable, tuple[Prefix, ...]] = {}
        """For each name, a few versions, the newest first. At most one is without a mark."""
        self.state_was_unchanged = False
        """Whether the last transaction found the same state row as the one before it."""
        self.served_last_search = False
        """Whether the last search had to read nothing but the state row and its candidates."""

    def add_prefix(self, name: Hashable, new: Prefix) -> None:
        """Cache a prefix. A few older ones stay, for after a rollback and for other connections."""
        older = self.prefixes.get(name, ())
        if new.mark is None:
            kept = [each for each in older if each.mark and each.stop > new.stop]
        else:
            marked = [each for each in older if each.mark]
            own = [each for each in marked if each.connection_id == new.connection_id]
            surplus = set(map(id, own[_MARKED_PER_CONNECTION - 1 :]))
            kept = [each for each in marked if id(each) not in surplus][: _MARKED_IN_ALL - 1]
            kept += [each for each in older if each.mark is None]
        self.prefixes = self.prefixes | {name: (new, *kept)}

    def drop_segments(self) -> None:
        self.segments.choose_among(())
        self.segment_lists = self.state = None
        self.id_segments = None
        self.short_signatures.clear()
