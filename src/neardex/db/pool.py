"""Lending an index's connections to the threads that use it.

The pool takes no lock, because Ctrl-C can arrive between taking a lock and noting that it is held.
Each connection lives in a numbered slot, and a borrower claims a slot with one atomic dictionary
operation that also records whose it is.
"""

import contextlib
import os
import queue
import sys
import threading
import time
import weakref

from neardex.db import fork
from neardex.db.database import Connection, Database
from neardex.errors import ForkError, StorageError

_RECHECK_SECONDS = 0.05


class Borrower:
    """Identifies one use of a connection, from `acquire` to `release`."""

    __slots__ = ("thread",)

    def __init__(self) -> None:
        self.thread = threading.get_ident()


class ConnectionPool:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.closed = False
        self.paused = False
        """While this is set, no connection is lent. See `fork.py`."""
        self.keeps_connections = database.has_one_connection or not database.uses_application_engine
        self._was_abandoned = False
        size = sys.maxsize if database.uses_application_engine else database.max_connections
        self._slots = range(1 if database.has_one_connection else size)
        self._connections: dict[int, Connection] = {}
        self._borrowers: dict[int, Borrower] = {}
        self._waiting: dict[Borrower, queue.SimpleQueue[None]] = {}
        weakref.finalize(self, _close_all, self._connections)

    @property
    def unsafe_after_fork(self) -> bool:
        fork.handle_unannounced_fork()
        return self._was_abandoned

    def require_usable(self) -> None:
        if self.unsafe_after_fork:
            raise ForkError(
                f"{self.database.name} was in use when this process was forked, so using it here"
                ' could lose data. Fork outside any transaction, or start workers with "spawn"'
                " (in uWSGI, with lazy-apps)."
            )
        if self.closed:
            raise StorageError(f"{self.database.name} is closed.")

    def acquire(self, borrower: Borrower) -> Connection:
        """Lend a connection. Call `release` afterwards, even if this raised."""
        self.require_usable()
        slot = None if self._waiting else self._claim_slot(borrower)
        if slot is None:
            slot = self._wait_for_slot(borrower)
        connection = self._connections.get(slot)
        if connection is None:
            connection = self._connections[slot] = self.database.connect()
        if self.database.uses_application_engine and connection.in_transaction:
            raise StorageError(
                f"The engine of {self.database.name} has one connection for everyone, and it is"
                " in a transaction. Call the index through `using`, or outside that transaction."
            )
        return connection

    def release(self, borrower: Borrower) -> None:
        """Take back whatever `borrower` has. It is safe to repeat this after an interrupt."""
        for slot, holder in self._borrowers.copy().items():
            if holder is borrower:
                connection = self._connections.get(slot)
                if connection and (self.closed or not connection.reusable):
                    _close_all({slot: self._connections.pop(slot)})
                del self._borrowers[slot]
        if self._waiting:
            self._waiting.pop(borrower, None)
            self._wake_next()

    def _wake_next(self) -> None:
        for wakeup in list(self._waiting.values())[:1]:
            wakeup.put(None)

    def _claim_slot(self, borrower: Borrower) -> int | None:
        for slot in self._slots:
            if self._borrowers.setdefault(slot, borrower) is borrower:
                if not self.paused:
                    return slot
                del self._borrowers[slot]
                break
        return None

    def _wait_for_slot(self, borrower: Borrower) -> int:
        """Borrowers are served in the order they came, so that a busy thread starves no other."""
        deadline = time.monotonic() + self.database.timeout
        wakeup = self._waiting[borrower] = queue.SimpleQueue()
        while True:
            is_next = next(iter(self._waiting.copy())) is borrower
            if is_next and (slot := self._claim_slot(borrower)) is not None:
                del self._waiting[borrower]
                self._wake_next()  # More than one slot may have come free.
                return slot
            if time.monotonic() > deadline and is_next and not self.paused:
                raise self.database.pool_timeout_error()
            with contextlib.suppress(queue.Empty):
                wakeup.get(timeout=_RECHECK_SECONDS)

    def borrowing_threads(self) -> set[int]:
        return {borrower.thread for borrower in self._borrowers.copy().values()}

    def is_blocked_by_this_thread(self) -> bool:
        """Say whether this thread is in a transaction of another `Index` with the same lock."""
        return any(
            pool is not self
            and pool.database.shares_write_lock_with(self.database)
            and threading.get_ident() in pool.borrowing_threads()
            for pool in fork.protected_pools()
        )

    def close_idle(self) -> None:
        """Close the connections that are not lent out."""
        closer = Borrower()
        try:
            for slot, connection in self._connections.copy().items():
                if self._borrowers.setdefault(slot, closer) is closer:
                    connection.reusable = False
        finally:
            self.release(closer)

    def close(self) -> None:
        """Close the idle connections now, and each of the others when it is released."""
        fork.handle_unannounced_fork()
        self.closed = True
        self.close_idle()

    def forget_borrowers(self) -> None:
        """Forget the parent process's threads, which do not exist in a forked child."""
        self._borrowers.clear()
        self._waiting.clear()

    def close_inherited(self) -> bool:
        """Give up the parent process's connections, and say whether it is safe to make new ones."""
        closed = [connection.close_inherited() for connection in self._connections.values()]
        self._connections.clear()
        return all(closed)

    def abandon_connections(self) -> list[Connection]:
        """Hand over every connection without closing it, and refuse all further use."""
        self._was_abandoned = True
        connections = list(self._connections.values())
        self._connections.clear()
        return connections


def _close_all(connections: dict[int, Connection]) -> None:
    while connections:
        with contextlib.suppress(Exception):  # Closing a broken connection may fail again.
            _, connection = connections.popitem()
            if connection.pid == os.getpid() or connection.database.in_memory:
                connection.close()
            else:
                connection.close_inherited()
