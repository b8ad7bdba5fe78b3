"""What an open index remembers between calls, and `Transaction`, which is one call's view of it.

A `Snapshot` is what the index is at one moment, and one rule says whether it is current. If the
state row has a snapshot's token, that snapshot is used. If the row's history has the token, the
snapshot is extended with the new documents. Otherwise the pending documents are read again. A token
that was rolled back, or lost in a restore, never comes back, so none of those events needs code of
its own.
"""

import enum
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np

from neardex.db.database import Owner
from neardex.db.location import Caller
from neardex.db.pool import Pool
from neardex.ids import ID_TYPES
from neardex.jit import U32, U64
from neardex.settings import Settings
from neardex.sketch.sketcher import Sketcher
from neardex.store import documents, schema, segments, state
from neardex.store.documents import DocumentRows
from neardex.store.executor import Executor, PageSizer
from neardex.store.segments import PostingKind, Segment
from neardex.store.state import State

_T = TypeVar("_T")
_N = TypeVar("_N")
_SNAPSHOTS_KEPT = 3


class Snapshot(msgspec.Struct, frozen=True):
    """All that a search needs to know about one state of the index."""

    state: State
    statements: schema.Statements
    sketcher: Sketcher
    identity: int
    segments: Sequence[Segment] = ()
    """The segments to search. Their counts of removed documents may be out of date."""
    pending: dict[object, tuple[Any, int]] = {}
    """What has been worked out from the pending documents, each with the number that it reaches.
    It is filled in on demand, since looking up an id must not have to load the kernels."""


def read_settings(executor: Executor) -> Snapshot:
    """Return a snapshot that has the stored settings, and a state that no token matches."""
    statements = schema.Statements(executor.database, state.load_revision(executor))
    checksum, settings, identity = state.load_settings(executor)
    return Snapshot(State(checksum, layout=-1), statements, Sketcher(settings), identity)


class Item(enum.IntEnum):
    """What can be cached of a segment, the most valuable first."""

    KEY_FILTER = 0
    SCREEN = 1
    POSTINGS = 2


_Key = tuple[Item, int, int]


def _key(item: Item, segment: Segment) -> _Key:
    return item, segment.token, segment.high


class Cache:
    """The latest snapshots, and whatever has been loaded of the segments, within a budget.

    A segment never changes, and its token is random. So an item is good for any snapshot that has
    that segment, whatever has been committed, rolled back or restored meanwhile.

    An item is loaded only after doing without it has cost a good part of what loading would, so a
    one-off query never loads the index. When memory is short, the order of `Item` decides what
    stays, and then the smaller goes first, as a small segment saves as many reads as a large one.

    Threads, and the views that `Index.using` makes, share the cache without a lock. The worst that
    a race can do is to load something twice.
    """

    def __init__(self, snapshot: Snapshot, budget_bytes: int) -> None:
        self.snapshots = [snapshot]
        """The latest first. There are a few, since an open transaction may be behind or ahead."""
        self.budget_bytes = budget_bytes
        self._values: dict[_Key, tuple[int, Any]] = {}
        self._costs: Counter[_Key] = Counter()
        self.derived: dict[object, Any] = {}
        """Whatever searches have worked out from the items. It is dropped when they change."""

    def get(self, item: Item, segment: Segment) -> Any:
        return self._values.get(_key(item, segment), (0, None))[1]

    def is_due(self, item: Item, segment: Segment, cost: float, price: float) -> bool:
        """Add to the cost of lacking an item, and say whether that has now reached its price."""
        key = _key(item, segment)
        total = self._costs[key] + cost
        self._costs[key] = 0 if total >= price else total  # type: ignore[assignment]
        return total >= price

    def room_for(self, item: Item, size: int) -> int:
        """Return how many bytes are free, or are held by something less valuable than this."""
        held = ((key[0], each) for key, (each, _) in self._values.items())
        return self.budget_bytes - sum(each[1] for each in held if each <= (item, size))

    def put(self, item: Item, segment: Segment, value: object, size: int) -> None:
        values, room = {}, self.budget_bytes
        everything = self._values | {_key(item, segment): (size, value)}
        for key in sorted(everything, key=lambda key: (key[0], everything[key][0])):
            if (room := room - everything[key][0]) >= 0:
                values[key] = everything[key]
        self._values, self.derived = values, {}

    def keep_only(self, current: Iterable[Segment]) -> None:
        """Forget everything about all other segments."""
        keys = {_key(item, segment) for segment in current for item in Item}
        self._costs = Counter({key: self._costs[key] for key in keys})
        self._values = {key: value for key, value in self._values.items() if key in keys}
        self.derived = {}

    def load_postings(
        self, executor: Executor, segment: Segment, postings: U64 | None = None
    ) -> U64 | None:
        """Keep a segment's postings, reading them unless they are given. Return any at hand."""
        size = 8 * segment.postings
        if self.room_for(Item.POSTINGS, size) < size:
            return postings
        if postings is None:
            postings, count = np.empty(segment.postings, np.uint64), 0
            for part in segments.read(executor, segment):
                postings[count : count + len(part)] = part
                count += len(part)
            postings = postings[:count]
        self.put(Item.POSTINGS, segment, postings, size)
        return postings


class Transaction(Executor):
    """An executor that knows the index's snapshot. Every operation is given one.

    It begins by assuming that the latest snapshot is still current. `refresh` finds out.
    """

    _may_be_large = False

    def __init__(
        self, pool: Pool, lender: Pool | Caller, cache: Cache, write: bool = False
    ) -> None:
        self._pool, self._lender, self._write = pool, lender, write
        self.database, self.cache = pool.database, cache
        self._use(cache.snapshots[0])
        self.assumed_token = self.state.token

    @classmethod
    def within(cls, executor: Executor) -> "Transaction":
        """Go on with the transaction of an executor, which remains the one to end it."""
        transaction = cls(executor._pool, executor._lender, Cache(read_settings(executor), 0))
        transaction.connection, transaction.has_begun = executor.connection, True
        return transaction

    def _use(self, snapshot: Snapshot) -> None:
        self.snapshot, self.state, self.statements = snapshot, snapshot.state, snapshot.statements
        self.sketcher, self.settings = snapshot.sketcher, snapshot.sketcher.settings
        self.id_type = ID_TYPES[self.settings.id_type]

    def refresh(self) -> None:
        """Begin the transaction, and take up the snapshot of the state that it sees."""
        self.begin()
        self.assumed_token = None
        if self.connection.may_miss_commits:  # This fails if a commit came after its snapshot.
            self.fetch("SELECT number FROM {state} FOR UPDATE")
        current = state.load(self, known=self.state)
        self.found_in_transaction(current.token)
        if current is self.state:
            return
        earlier = (each for each in self.cache.snapshots if current.follows(each.state.token))
        base = next(earlier, self.snapshot)
        if base.state.settings_checksum != current.settings_checksum:
            base = read_settings(self)
            is_another = base.identity != self.snapshot.identity != 0
            if is_another and self.connection.owner is Owner.CALLER:
                raise self.database.other_database_error("another index of the same name")
            if base.statements.revision != self.statements.revision:  # It has just been upgraded.
                self._use(base)
                return self.refresh()
            if base.state.settings_checksum != current.settings_checksum:
                raise self.damage_error("its settings are not the ones it was written with")
        self._advance(base, current)

    def save_state(self, pending: dict[Any, Any] | None = None, **changes: Any) -> None:
        """Write the state that follows this one. Every write must, whatever it has changed.

        A writer that has the postings of its documents at hand passes them on as `pending`.
        """
        following = self.state.after_write(**changes)
        state.save(self, following)
        self._advance(self.snapshot, following)
        for name, value in (pending or {}).items():
            self.snapshot.pending[name] = value, following.next_number

    def change_settings(self, settings: Settings, **changes: Any) -> None:
        """Store other settings, and the state that follows."""
        checksum = state.save_settings(self, settings, self.snapshot.identity or state.new_token())
        self.snapshot = read_settings(self)
        self.save_state(settings_checksum=checksum, **changes)

    def _advance(self, base: Snapshot, current: State) -> None:
        """Make the snapshot of a state, out of one that has the same settings."""
        members, pending = base.segments, {}
        if current.layout != base.state.layout:
            members = segments.searchable(segments.load(self))
            self.cache.keep_only(members)
        if current.first_pending == base.state.first_pending and current.follows(base.state.token):
            pending = base.pending.copy()
        self._use(msgspec.structs.replace(base, state=current, segments=members, pending=pending))
        others = [each for each in self.cache.snapshots if each.state.token != current.token]
        self.cache.snapshots = [self.snapshot, *others[: _SNAPSHOTS_KEPT - 1]]

    def pending(self, name: _N, extend: Callable[["Transaction", _N, Any, range], _T]) -> _T:
        """Return something that is worked out from the pending documents.

        `extend` is given None or what is known so far, which it must not change, and the numbers
        of the new documents.
        """
        value, start = self.snapshot.pending.get(name) or (None, self.state.first_pending)
        if value is None or start < self.state.next_number:
            value = extend(self, name, value, range(start, self.state.next_number))
            self.snapshot.pending[name] = value, self.state.next_number
        return value

    def segments(self, kind: PostingKind) -> list[Segment]:
        return [segment for segment in self.snapshot.segments if segment.kind == kind]

    def scan(self, numbers: documents.Numbers = range(documents.END)) -> Iterator[DocumentRows]:
        return documents.scan(self, self.settings.num_hashes, numbers)

    def signatures(self, rows: DocumentRows) -> U32:
        shape = len(rows.numbers), self.settings.num_hashes
        return documents.signature_matrix(self, rows.signatures, *shape)

    def fingerprints(self, numbers: Sequence[int]) -> Sequence[bytes]:
        return self.read_blobs("fingerprints", numbers)

    def texts(self, numbers: Sequence[int]) -> Sequence[bytes]:
        return self.read_blobs("texts", numbers)

    def text_pages(self, numbers: Sequence[int]) -> Iterator[tuple[slice, Sequence[bytes]]]:
        """Read the texts a few megabytes at a time. Each page comes with its slice of `numbers`."""
        start, sizer = 0, PageSizer(1024)
        while start < len(numbers):
            rows = slice(start, min(start + sizer.rows, len(numbers)))
            texts = self.texts(numbers[rows])
            yield rows, texts
            sizer.update(len(texts), sum(map(len, texts)))
            start = rows.stop
