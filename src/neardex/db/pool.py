"""Connections for threads, and keeping them out of forked children.

A child must not use or even close a connection that it inherited, and SQLite loses the commits of
a child that opens a file which its parent had open at the fork. So every connection is closed
before a fork. If one cannot be, the child refuses that database.
"""

import contextlib
import ctypes
import os
import threading
import time
import weakref

import sqlalchemy as sa

from neardex.db.database import Database, Link
from neardex.errors import ForkError, StorageError

_FORK_WAIT_SECONDS = 2.0
_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()
_registry = threading.RLock()
_unsafe_files: set[str | None] = set()


class Pool:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._links: list[Link] = []
        self._connecting: set[int] = set()
        self._gate = threading.RLock()
        self._turn = threading.RLock() if database.single else None
        self._open_at_fork = False
        self.closed = False
        self.forked = database.file is not None and database.file in _unsafe_files
        weakref.finalize(self, _close_all, self._links)
        with _registry:
            _pools.add(self)

    def require_usable(self) -> None:
        if self.forked:
            raise ForkError(
                f"{self._database.name} was in use when this process was forked, so using it here"
                ' could lose data. Fork outside any transaction, or start workers with "spawn".'
            )
        if self.closed:
            raise StorageError(f"{self._database.name} is closed.")

    def acquire(self) -> Link:
        """This thread's one connection. Call `release` afterwards, even if this raised."""
        self.require_usable()
        if self._turn and not self._turn.acquire(timeout=self._database.timeout):
            raise self._database.lock_timeout()
        thread = threading.get_ident()
        try:
            self._gate.acquire()  # Not `with`: Python 3.14 can be interrupted just inside it.
            for link in self._links:
                if link.owner is None:
                    link.owner = thread
                    break
            else:
                self._connecting.add(thread)
            self._gate.release()
        except BaseException:
            with contextlib.suppress(RuntimeError):  # This thread does not hold it.
                self._gate.release()
            raise
        if thread in self._connecting:
            link = self._connect()
            link.owner = thread
            self._links.append(link)
        if self._database.borrowed and self._database.in_transaction(link):
            raise StorageError(
                f"The engine of {self._database.name} has one connection for everyone, and it is"
                " in a transaction. Use the index outside that transaction."
            )
        return link

    def _connect(self) -> Link:
        try:
            return self._database.connect()
        except sa.exc.TimeoutError:
            raise self._database.lock_timeout() from None
        except sa.exc.DBAPIError as error:
            raise self._database.explain(error.orig or error, None) from None
        except self._database.driver_errors as error:
            raise self._database.explain(error, None) from None

    def release(self) -> None:
        """Each step can be taken twice, since an interrupt may come between any two."""
        if self.forked:
            return
        thread = threading.get_ident()
        for link in tuple(self._links):
            if link.owner == thread:
                if link.reusable and not self.closed:
                    link.owner = None
                else:
                    self._discard(link)
        self._connecting.discard(thread)
        if self._turn:
            with contextlib.suppress(RuntimeError):  # This thread does not have the turn.
                self._turn.release()

    def _discard(self, link: Link) -> None:
        link.owner, link.reusable = threading.get_ident(), False
        _close_all([link])
        self._links.remove(link)

    def close_idle(self) -> None:
        with self._gate:
            self._close_idle()

    def _close_idle(self) -> None:
        for link in tuple(self._links):
            if link.owner is None:
                self._discard(link)

    def _users(self) -> set[int | None]:
        return {*self._connecting, *(link.owner for link in tuple(self._links))} - {None}

    def close(self) -> None:
        self.closed = True
        self.close_idle()

    def _before_fork(self, deadline: float) -> None:
        self._gate.acquire()
        while self._users() - {threading.get_ident()} and time.monotonic() < deadline:
            time.sleep(0.001)
        database = self._database
        self._open_at_fork = bool(self._users())
        if database.in_memory or self.closed:
            return  # The child gets a copy of its own.
        if database.borrowed:
            pool = database.engine.pool
            if isinstance(pool, sa.QueuePool):
                self._open_at_fork |= bool(database.file and pool.checkedout())
                database.engine.dispose()  # The engine reconnects when next asked.
            elif not isinstance(pool, sa.NullPool):
                self._open_at_fork = True
        elif database.single:
            self._open_at_fork = True
        else:
            self._close_idle()

    def _after_fork(self, in_child: bool) -> None:
        if in_child and self._open_at_fork:
            self.forked = True
            _unsafe_files.add(self._database.file)
            for inherited in (self._database.engine, *self._links):
                # A reference that is never given up, so that not even exit closes it.
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
            self._links.clear()
        if in_child and self._turn:
            self._turn = threading.RLock()  # A thread that is not here may have been holding it.
        self._gate.release()


def _close_all(links: list[Link]) -> None:
    while links:
        with contextlib.suppress(Exception):  # Closing a broken connection may fail again.
            links.pop().close()


_forking: list[Pool] = []


def _before_fork() -> None:
    _registry.acquire()
    deadline = time.monotonic() + _FORK_WAIT_SECONDS
    for pool in list(_pools):
        _forking.append(pool)
        pool._before_fork(deadline)


def _after_fork(in_child: bool) -> None:
    for pool in _forking:
        pool._after_fork(in_child)
    for pool in _forking:
        pool.forked |= pool._database.file is not None and pool._database.file in _unsafe_files
    _forking.clear()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
