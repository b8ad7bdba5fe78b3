"""Lending the index's connections, or those of the application's engine, to threads.

The pool takes no lock, because Ctrl-C can arrive between taking a lock and noting that it is held.
Each connection lives in a numbered slot, and a borrower claims a slot with one atomic dictionary
operation that also records whose it is.

The pool also keeps its connections out of a forked child. A child must not use one that it
inherited, or close it in the ordinary way. With SQLite, a child's commits can also be lost if it
opens a file that its parent had open at the time of the fork. So connections are closed before a
fork. If one cannot be, the child refuses that database.

A server that is written in C, such as uWSGI, forks without running Python's hooks. The child then
notices that its process id has changed, and gets rid of what it inherited before it connects.
"""

import contextlib
import os
import queue
import sys
import threading
import time
import weakref

from neardex import errors
from neardex.db import sqlite_file
from neardex.db.database import Connection, Database, Owner, keep_forever

_RECHECK_SECONDS, _FORK_WAIT_SECONDS = 0.05, 2.0

_pid = os.getpid()
"""The process that the pools' connections belong to."""
_locks: dict[int, threading.RLock] = {}
_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()
_was_closed: "dict[Pool, bool] | None" = None
"""During a fork: each pool, and whether all of its connections could be closed."""
_unsafe_files: set[str] = set()


class Borrower:
    """One use of a connection, from `lend` to `take_back`."""

    connection: Connection
    thread = 0
    task: object = None
    """For a block of several calls, the asyncio task that began it, if there is one."""


class Pool:
    """The connections that one index may use for transactions of its own."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.closed = self.paused = False
        """While it is paused, for a fork, no connection is lent."""
        self.blocks: dict[threading.Thread, Borrower] = {}
        """The threads that are inside `Index.transaction()`. Their calls share its connection."""
        size = sys.maxsize if database.engine else database.max_connections
        self._slots = range(1 if database.has_one_connection else size)
        self._connections: dict[int, Connection] = {}
        self._borrowers: dict[int, Borrower] = {}
        self._waiting: dict[Borrower, queue.SimpleQueue[None]] = {}
        weakref.finalize(self, _close_all, self._connections)
        _handle_unannounced_fork()
        with _lock():
            self._was_abandoned = database.file in _unsafe_files
            _pools.add(self)

    @property
    def unsafe_after_fork(self) -> bool:
        _handle_unannounced_fork()
        return self._was_abandoned

    def require_usable(self) -> None:
        if (self._was_abandoned or os.getpid() != _pid) and self.unsafe_after_fork:
            raise errors.ForkError(
                f"{self.database.name} was in use when this process was forked, so using it here"
                ' could lose data. Fork outside any transaction, or start workers with "spawn"'
                " (in uWSGI, with lazy-apps)."
            )
        if self.closed:
            raise errors.StorageError(f"{self.database.name} is closed.")

    def lend(self, borrower: Borrower) -> None:
        """Give `borrower` a connection. Call `take_back` afterwards, even if this raised."""
        self.require_usable()
        if self.blocks and (block := self.blocks.get(threading.current_thread())):
            if block.task is not None and block.task is not current_task():
                raise errors.InvalidValueError(
                    "Another asyncio task is inside this index's transaction(), and this call would"
                    " become part of it. Do not await inside that block, or give each task its own"
                    " connection with `using`."
                )
            require_open_transaction(block.connection)
            borrower.connection = block.connection
            return
        borrower.thread = threading.get_ident()
        if self._waiting or (slot := self._claim_slot(borrower)) is None:
            slot = self._wait_for_slot(borrower)
        if slot not in self._connections:
            self._connections[slot] = self.database.connect()
        borrower.connection = self._connections[slot]
        borrower.connection.prepare()

    def take_back(self, borrower: Borrower) -> None:
        """Take back whatever `borrower` has. It is safe to repeat this after an interrupt."""
        is_lost = False
        for slot, holder in self._borrowers.copy().items():
            if holder is borrower:
                if connection := self._connections.get(slot):
                    is_lost = connection.is_lost
                    if self.database.engine:
                        connection.restore()
                    if self.closed or is_lost or not connection.reusable:
                        _close_all({slot: self._connections.pop(slot)})
                del self._borrowers[slot]
        if self._waiting:
            self._waiting.pop(borrower, None)
            self._wake_next()
        if is_lost:
            self.close_idle()  # If the server went down, they were lost too.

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
        database = self.database
        deadline = time.monotonic() + database.timeout
        wakeup = self._waiting[borrower] = queue.SimpleQueue()
        while True:
            is_next = next(iter(self._waiting.copy())) is borrower
            if is_next and (slot := self._claim_slot(borrower)) is not None:
                del self._waiting[borrower]
                self._wake_next()  # More than one slot may have come free.
                return slot
            if time.monotonic() > deadline and is_next and not self.paused:
                count = len(self._slots)
                remedy = " raise pool_size in the URL," if database.is_server else ""
                busy = "its only connection was" if count == 1 else f"all {count} connections were"
                raise errors.LockTimeoutError(
                    f"{database.name} is busy: {busy} in use for over {database.timeout:g} s. Use"
                    f" fewer threads,{remedy} or wait longer with a larger timeout."
                )
            with contextlib.suppress(queue.Empty):
                wakeup.get(timeout=_RECHECK_SECONDS)

    def borrowing_threads(self) -> set[int]:
        return {borrower.thread for borrower in self._borrowers.copy().values()}

    def is_blocked_by_this_thread(self) -> bool:
        """Say whether this thread is in a transaction of another `Index` with the same lock."""

        def lock_of(database: Database) -> object:
            on_server = database.name, database.schema, database.table_prefix
            return on_server if database.is_server else database.file or database

        with _lock():
            others = set(_pools) - {self}
        in_use = [pool for pool in others if threading.get_ident() in pool.borrowing_threads()]
        return any(lock_of(each.database) == lock_of(self.database) for each in in_use)

    def close_idle(self) -> None:
        """Close the connections that are not lent out."""
        closer = Borrower()
        try:
            for slot, connection in self._connections.copy().items():
                if self._borrowers.setdefault(slot, closer) is closer:
                    connection.reusable = False
        finally:
            self.take_back(closer)

    def close(self) -> None:
        """Close the idle connections now, and each of the others when it is taken back."""
        _handle_unannounced_fork()
        self.closed = True
        self.close_idle()

    def close_for_fork(self, in_child: bool) -> bool:
        """Close the idle connections, and return False if one remains that a child must not touch.

        This runs in the parent just before a fork, or else in a child that had no warning.
        """
        database = self.database
        if self._borrowers:
            return False
        if database.in_memory or self.closed:
            return True  # The child gets its own copy of a database in memory.
        if database.has_one_connection:
            return False
        if database.engine and database.file and not database.engine_has_pool("NullPool"):
            return _close_application_files(database, database.file, in_child)
        if not in_child:
            self.close_idle()
            return True
        closed = [connection.close_inherited() for connection in self._connections.values()]
        self._connections.clear()
        return all(closed)

    def start_in_child(self, is_safe: bool) -> None:
        """Forget the parent process's threads. Unless `is_safe`, also refuse all further use."""
        database = self.database
        self._borrowers.clear()
        self._waiting.clear()
        if not is_safe:
            self._was_abandoned = True
            keep_forever(database, *self._connections.values())
            self._connections.clear()
        if database.engine and database.is_server and not self.closed:
            # The child gets an empty pool, and the parent's sockets are left as they are.
            keep_forever(database.engine.pool)
            database.engine.dispose(close=False)


def current_task() -> object:
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio and asyncio.current_task()
    except RuntimeError:  # No event loop is running.
        return None


def require_open_transaction(connection: Connection) -> None:
    if not connection.in_transaction:
        raise errors.StorageError(
            "The application's transaction ended, or failed, while the index was using it."
            if connection.owner is Owner.CALLER
            else "An earlier error rolled this whole transaction back. Nothing of it was stored."
        )


def _close_application_files(database: Database, file: str, in_child: bool) -> bool:
    """Close the idle connections of an application's SQLite engine, and say if that was all."""
    engine = database.engine
    if not database.engine_has_pool("QueuePool") or engine.pool.checkedout():
        return False
    if not engine.pool.checkedin():
        return True
    guard = sqlite_file.preventing_cleanup(file) if in_child else contextlib.nullcontext(True)
    with guard as is_safe:
        if is_safe:
            engine.dispose()  # It connects again when it is next used.
        return is_safe


def _close_all(connections: dict[int, Connection]) -> None:
    while connections:
        with contextlib.suppress(Exception):  # Closing a broken connection may fail again.
            _, connection = connections.popitem()
            if connection.pid == os.getpid() or connection.database.in_memory:
                connection.close()
            else:
                connection.close_inherited()


# Forks


def _lock() -> threading.RLock:
    """Each process has its own lock, as an inherited one may be held by a thread that is gone."""
    return _locks.setdefault(os.getpid(), threading.RLock())


def _handle_unannounced_fork() -> None:
    """Deal with the inherited connections, if this process is a child that has not yet done so."""
    if os.getpid() != _pid:
        with _lock():
            if os.getpid() != _pid:
                sqlite_file.forget_parent()
                _start_child({pool: pool.close_for_fork(in_child=True) for pool in list(_pools)})


def _before_fork() -> None:
    global _was_closed
    _handle_unannounced_fork()
    _lock().acquire()
    _was_closed, deadline = {}, time.monotonic() + _FORK_WAIT_SECONDS
    for pool in list(_pools):
        _was_closed[pool], pool.paused = False, True
        while pool.borrowing_threads() - {threading.get_ident()} and time.monotonic() < deadline:
            time.sleep(0.001)
        _was_closed[pool] = pool.close_for_fork(in_child=False)


def _in_parent() -> None:
    _resume()
    _lock().release()


def _in_child() -> None:
    if _was_closed is None:
        _handle_unannounced_fork()  # uWSGI can be told to run this hook without the one before it.
    else:
        sqlite_file.forget_parent()
        _start_child(_was_closed)
        _resume()


def _start_child(was_closed: dict[Pool, bool]) -> None:
    global _pid
    open_files = (pool.database.file for pool in was_closed if not was_closed[pool])
    _unsafe_files.update(filter(None, open_files))
    for pool in was_closed:
        pool.start_in_child(was_closed[pool] and pool.database.file not in _unsafe_files)
    _pid = os.getpid()


def _resume() -> None:
    global _was_closed
    for pool in _was_closed or ():
        pool.paused = False
    _was_closed = None


def _register_with_uwsgi() -> None:
    """Have a worker notice its fork before the application can borrow an inherited connection."""
    if uwsgi := sys.modules.get("uwsgi"):
        earlier_hook = getattr(uwsgi, "post_fork_hook", None)

        def post_fork_hook() -> None:
            _handle_unannounced_fork()
            if earlier_hook:
                earlier_hook()

        vars(uwsgi)["post_fork_hook"] = post_fork_hook


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
    _register_with_uwsgi()
