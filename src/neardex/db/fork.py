"""Keeping database connections out of forked child processes.

A child must not use, or even close, a connection that it inherited. With SQLite, a child's commits
can also be lost if it opens a file that its parent had open at the time of the fork. So every
connection is closed before a fork. If one cannot be, the child refuses to use that database.
"""

import ctypes
import os
import threading
import time
import weakref

import sqlalchemy as sa

from neardex.db.pool import ConnectionPool

_WAIT_SECONDS = 2.0

_lock = threading.RLock()
_pools: weakref.WeakSet[ConnectionPool] = weakref.WeakSet()
_still_open: dict[ConnectionPool, bool] = {}
"""During a fork: each pool, and whether it has a connection that could not be closed."""
_unsafe_files: set[str] = set()


def protect(pool: ConnectionPool) -> None:
    """Look after this pool's connections in every fork from now on."""
    with _lock:
        pool.unsafe_after_fork = pool.database.file in _unsafe_files
        _pools.add(pool)


def _before_fork() -> None:
    _lock.acquire()
    deadline = time.monotonic() + _WAIT_SECONDS
    for pool in list(_pools):
        _still_open[pool] = pool.paused = True
        while pool.borrowing_threads() - {threading.get_ident()} and time.monotonic() < deadline:
            time.sleep(0.001)
        is_in_use = bool(pool.borrowing_threads())
        _still_open[pool] = not _close_connections(pool) or is_in_use


def _close_connections(pool: ConnectionPool) -> bool:
    """Close the idle connections, and return False if one remains that a child must not touch."""
    database = pool.database
    if database.in_memory or pool.closed:
        return True  # The child gets its own copy of a database in memory.
    if not database.uses_application_engine:
        if not database.has_one_connection:
            pool.close_idle()
        return not database.has_one_connection
    application_pool = database.engine.pool
    if isinstance(application_pool, sa.QueuePool):
        has_file_open = bool(database.file and application_pool.checkedout())
        database.engine.dispose()  # The engine connects again when it is next used.
        return not has_file_open
    return isinstance(application_pool, sa.NullPool)


def _after_fork_in_child() -> None:
    _unsafe_files.update(
        pool.database.file
        for pool, is_open in _still_open.items()
        if is_open and pool.database.file
    )
    for pool, is_open in _still_open.items():
        pool.forget_borrowers()
        if is_open or pool.database.file in _unsafe_files:
            for inherited in (pool.database.engine, *pool.abandon_connections()):
                # This reference is never released, so not even the interpreter's exit closes it.
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
    _resume()


def _resume() -> None:
    for pool in _still_open:
        pool.paused = False
    _still_open.clear()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_resume, after_in_child=_after_fork_in_child
    )
