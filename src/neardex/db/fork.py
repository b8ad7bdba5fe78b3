"""Keeping database connections out of forked child processes.

A child must not use a connection that it inherited, or close it in the ordinary way. With SQLite, a
child's commits can also be lost if it opens a file that its parent had open at the time of the
fork. So connections are closed before a fork. If one cannot be, the child refuses that database.

A server that is written in C, such as uWSGI, forks without running Python's hooks. The child then
notices that its process id has changed, and gets rid of what it inherited before it connects.
"""

import os
import sys
import threading
import time
import weakref
from typing import TYPE_CHECKING

import sqlalchemy as sa

from neardex.db import sqlite_guard
from neardex.db.database import Database, keep_forever

if TYPE_CHECKING:
    from neardex.db.pool import ConnectionPool

_WAIT_SECONDS = 2.0

_pid = os.getpid()
"""The process that the pools' connections belong to."""
_locks: dict[int, threading.RLock] = {}
_pools: "weakref.WeakSet[ConnectionPool]" = weakref.WeakSet()
_still_open: "dict[ConnectionPool, bool]" = {}
"""During a fork: each pool, and whether it has a connection that could not be closed."""
_forking_thread: int | None = None
_unsafe_files: set[str] = set()


def _lock() -> threading.RLock:
    """Each process has its own lock, as an inherited one may be held by a thread that is gone."""
    return _locks.setdefault(os.getpid(), threading.RLock())


def protect(pool: "ConnectionPool") -> None:
    """Look after this pool's connections in every fork from now on."""
    handle_unannounced_fork()
    with _lock():
        if pool.database.file in _unsafe_files:
            pool.abandon_connections()
        _pools.add(pool)


def protected_pools() -> "list[ConnectionPool]":
    with _lock():
        return list(_pools)


def handle_unannounced_fork() -> None:
    """Deal with the inherited connections, if this process is a child that has not yet done so."""
    if os.getpid() != _pid:
        with _lock():
            if os.getpid() != _pid:
                sqlite_guard.forget_parent()
                _start_child({pool: not _close_in_child(pool) for pool in list(_pools)})


def _before_fork() -> None:
    global _forking_thread
    handle_unannounced_fork()
    _lock().acquire()
    _forking_thread = threading.get_ident()
    deadline = time.monotonic() + _WAIT_SECONDS
    for pool in list(_pools):
        _still_open[pool] = pool.paused = True
        while pool.borrowing_threads() - {_forking_thread} and time.monotonic() < deadline:
            time.sleep(0.001)
        is_in_use = bool(pool.borrowing_threads())
        _still_open[pool] = not _close_in_parent(pool) or is_in_use


def _close_in_parent(pool: "ConnectionPool") -> bool:
    """Close the idle connections, and return False if one remains that a child must not touch."""
    database = pool.database
    if database.in_memory or pool.closed:
        return True  # The child gets its own copy of a database in memory.
    if database.has_one_connection:
        return False
    if not database.uses_application_engine:
        pool.close_idle()
    return _close_application_files(database)


def _close_in_child(pool: "ConnectionPool") -> bool:
    """Do the work of `_close_in_parent` after a fork that gave no warning."""
    database = pool.database
    if pool.borrowing_threads():
        return False
    if database.in_memory or pool.closed:
        return True
    if database.has_one_connection or not pool.close_inherited():
        return False
    if not _has_application_files_open(database):
        return _close_application_files(database)
    assert database.file is not None
    with sqlite_guard.preventing_cleanup(database.file) as is_safe:
        return is_safe and _close_application_files(database)


def _has_application_files_open(database: Database) -> bool:
    pool = database.engine.pool if database.file else None
    return isinstance(pool, sa.QueuePool) and pool.checkedin() > 0


def _close_application_files(database: Database) -> bool:
    """Close the idle connections of an application's SQLite engine, and say if that was all."""
    pool = database.engine.pool if database.file else None
    if pool is None or isinstance(pool, sa.NullPool):
        return True
    if not isinstance(pool, sa.QueuePool) or pool.checkedout():
        return False
    if pool.checkedin():
        database.engine.dispose()  # The engine connects again when it is next used.
    return True


def _after_fork_in_child() -> None:
    if _forking_thread is None:
        handle_unannounced_fork()  # uWSGI can be told to run this hook without the one before it.
    else:
        _start_child(_still_open)
        _resume()


def _start_child(still_open: "dict[ConnectionPool, bool]") -> None:
    global _pid
    _unsafe_files.update(
        pool.database.file for pool, is_open in still_open.items() if is_open and pool.database.file
    )
    for pool, is_open in still_open.items():
        database = pool.database
        pool.forget_borrowers()
        if is_open or database.file in _unsafe_files:
            keep_forever(database, *pool.abandon_connections())
        if database.uses_application_engine and database.is_server and not pool.closed:
            # The child gets an empty pool, and the parent's sockets are left as they are.
            keep_forever(database.engine.pool)
            database.engine.dispose(close=False)
    _pid = os.getpid()


def _resume() -> None:
    global _forking_thread
    for pool in _still_open:
        pool.paused = False
    _still_open.clear()
    _forking_thread = None


def _after_fork_in_parent() -> None:
    _resume()
    _lock().release()


def _register_with_uwsgi() -> None:
    """Have a worker notice its fork before the application can borrow an inherited connection."""
    if uwsgi := sys.modules.get("uwsgi"):
        earlier_hook = getattr(uwsgi, "post_fork_hook", None)

        def post_fork_hook() -> None:
            handle_unannounced_fork()
            if earlier_hook:
                earlier_hook()

        vars(uwsgi)["post_fork_hook"] = post_fork_hook


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
    _register_with_uwsgi()
