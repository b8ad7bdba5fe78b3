"""The one place that begins and ends transactions."""

import contextlib
import threading
from typing import TypeVar

from neardex import errors
from neardex.db.database import Link
from neardex.db.pool import Pool
from neardex.db.scope import Scope
from neardex.store.session import Session, Statements
from neardex.store.snapshot import Memory, Snapshot

_T = TypeVar("_T")


class _Current(threading.local):
    snapshot: Snapshot | None = None
    writing = False
    depth = 0


class Handle:
    """What the transactions of one open index share."""

    def __init__(self, statements: Statements, memory: Memory) -> None:
        self.statements, self.memory = statements, memory
        self.database = statements.database
        self.pool = Pool(self.database)
        self.current = _Current()

    def require_no_transaction(self) -> None:
        if self.current.snapshot:
            raise errors.InvalidValueError("This cannot be done inside a transaction.")

    def joined(self) -> Snapshot:
        """This thread's transaction, which must still be able to commit."""
        self.pool.require_usable()
        snapshot = self.current.snapshot
        if snapshot is None or not self.database.in_transaction(snapshot.link):
            raise errors.StorageError(
                "An earlier error rolled this whole transaction back. Nothing of it was stored."
            )
        return snapshot


class _Holding(Scope[_T]):
    def __init__(self, handle: Handle) -> None:
        self._handle, self._held = handle, False

    def _acquire(self) -> Link:
        self._handle.require_no_transaction()
        self._held = True
        return self._handle.pool.acquire()

    def close(self) -> None:
        if self._held:
            self._handle.pool.release()
            self._held = False


class Connection(_Holding[Session]):
    """A connection outside any transaction."""

    def begin(self) -> Session:
        return Session(self._handle.statements, self._acquire())


class Transaction(_Holding[Snapshot]):
    """A `bare` one does not read the state row, which may be missing or damaged."""

    def __init__(
        self,
        handle: Handle,
        write: bool,
        bare: bool,
        for_alembic: bool = False,
        open_ended: bool = False,
    ) -> None:
        super().__init__(handle)
        self._write, self._bare, self._for_alembic = write, bare, for_alembic
        self._open_ended = open_ended or for_alembic
        self._open: Snapshot | None = None

    def begin(self) -> Snapshot:
        handle, database = self._handle, self._handle.database
        link = self._acquire()
        snapshot = self._open = Snapshot(handle.statements, link, handle.memory)
        if self._for_alembic:
            # Alembic commits unless SQLAlchemy believes that a transaction is open. Whatever the
            # application's own events begin here is undone, in favour of ours.
            link.connection.begin()
            snapshot.call(database.end, False)
        handle.current.snapshot, handle.current.writing = snapshot, self._write
        if self._write:
            snapshot.call(database.before_writing, self._open_ended)
        snapshot.call(database.begin, self._write, snapshot.tables.prefix)
        if not self._bare:
            snapshot.refresh()
        return snapshot

    def complete(self) -> None:
        snapshot = self._handle.joined()
        snapshot.call(self._handle.database.end, True)
        self._handle.memory.pending = snapshot.pending
        if not self._for_alembic:
            self._open = None

    def close(self) -> None:
        if self._held:
            self._handle.current.snapshot = None
        if self._open and not self._handle.pool.forked:
            _roll_back(self._open)
            if self._for_alembic:
                with contextlib.suppress(Exception):
                    self._open.link.connection.rollback()
            if not self._open.link.reusable:
                self._handle.pool.close_idle()  # They may have gone down with the same server.
        self._open = None
        super().close()


class Savepoint(Scope[Snapshot]):
    """All or nothing, inside this thread's transaction."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._depth = handle.current.depth
        self._name = f"neardex_{self._depth}"
        self._open: Snapshot | None = None

    def begin(self) -> Snapshot:
        snapshot = self._handle.joined()
        self._before = snapshot.state, snapshot.pending
        snapshot.control(f"SAVEPOINT {self._name}")
        self._open, self._handle.current.depth = snapshot, self._depth + 1
        return snapshot

    def complete(self) -> None:
        snapshot, self._open = self._handle.joined(), None
        snapshot.control(f"RELEASE {self._name}")

    def close(self) -> None:
        self._handle.current.depth = self._depth
        snapshot = self._open
        if snapshot and not self._handle.pool.forked:
            try:
                snapshot.control(f"ROLLBACK TO {self._name}")
                snapshot.control(f"RELEASE {self._name}")
                snapshot.adopt(self._before[0])
                snapshot.pending = self._before[1]
            except errors.NeardexError:
                _roll_back(snapshot)  # What follows in the transaction is then refused.
        self._open = None


def _roll_back(snapshot: Snapshot) -> None:
    try:
        snapshot.call(snapshot.database.end, False)
    except errors.StorageError:
        # The error that brought us here is the one to report.
        snapshot.link.reusable = snapshot.database.single
