"""`Snapshot`: what the index is at one moment. `Transaction`: one call's view of it.

One rule says whether what is in memory is current. If the state row has a snapshot's token, that
snapshot is used. If the row's history has the token, the snapshot is extended with the new
documents. Otherwise the pending documents are read again. A token that was rolled back, or lost in
a restore, never comes back, so none of those events needs code of its own.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from neardex.db.caller import Caller
from neardex.db.database import Owner
from neardex.db.pool import Pool
from neardex.ids import ID_TYPES
from neardex.jit import U32
from neardex.settings import Settings
from neardex.sketch.sketcher import Sketcher
from neardex.store import blobs, documents, schema, segments, state
from neardex.store.cache import Cache
from neardex.store.documents import DocumentRows
from neardex.store.executor import Executor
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


class Memory:
    """What one open index remembers between calls. The views that `Index.using` makes share it."""

    def __init__(self, snapshot: Snapshot, cache_bytes: int) -> None:
        self.cache = Cache(cache_bytes)
        self.snapshots = [snapshot]
        """The latest first. There are a few, since an open transaction may be behind or ahead."""


class Transaction(Executor):
    """An executor that knows the index's snapshot. Every operation is given one.

    It begins by assuming that the latest snapshot is still current. `refresh` finds out.
    """

    def __init__(
        self, pool: Pool, lender: Pool | Caller, memory: Memory, write: bool = False
    ) -> None:
        self._pool, self._lender, self._write, self._memory = pool, lender, write, memory
        self.database, self.cache = pool.database, memory.cache
        self._use(memory.snapshots[0])
        self.assumed_token = self.state.token

    @classmethod
    def within(cls, executor: Executor) -> "Transaction":
        """Go on with the transaction of an executor, which remains the one to end it."""
        transaction = cls(executor._pool, executor._lender, Memory(read_settings(executor), 0))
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
        earlier = (each for each in self._memory.snapshots if current.follows(each.state.token))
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
        following = self.state.after_write(settings_checksum=checksum, **changes)
        state.save(self, following)
        self._advance(read_settings(self), following)

    def _advance(self, base: Snapshot, current: State) -> None:
        """Make the snapshot of a state, out of one that has the same settings."""
        members, pending = base.segments, {}
        if current.layout != base.state.layout:
            members = segments.searchable(segments.load(self))
            self.cache.keep_only(members)
        if current.first_pending == base.state.first_pending and current.follows(base.state.token):
            pending = base.pending.copy()
        self._use(msgspec.structs.replace(base, state=current, segments=members, pending=pending))
        others = [each for each in self._memory.snapshots if each.state.token != current.token]
        self._memory.snapshots = [self.snapshot, *others[: _SNAPSHOTS_KEPT - 1]]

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
        return blobs.read(self, "fingerprints", numbers)

    def texts(self, numbers: Sequence[int]) -> Sequence[bytes]:
        return blobs.read(self, "texts", numbers)

    def text_pages(self, numbers: Sequence[int]) -> Iterator[tuple[slice, Sequence[bytes]]]:
        """Read the texts a few megabytes at a time. Each page comes with its slice of `numbers`."""
        return blobs.read_pages(self, "texts", numbers)
