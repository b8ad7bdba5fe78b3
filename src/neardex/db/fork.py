"""Telling the connection pools about a fork, so that they keep their connections out of the child.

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
from typing import Protocol

from neardex.db import sqlite_guard
from neardex.db.database import Database

_WAIT_SECONDS = 2.0


class Forkable(Protocol):
    """What a fork asks of a pool. `pool.py` explains each member."""

    database: Database
    paused: bool

    def borrowing_threads(self) -> set[int]: ...
    def close_for_fork(self, in_child: bool) -> bool: ...
    def start_in_child(self, is_safe: bool) -> None: ...


pid = os.getpid()
"""The process that the pools' connections belong to."""
_locks: dict[int, threading.RLock] = {}
_pools: "weakref.WeakSet[Forkable]" = weakref.WeakSet()
_was_closed: dict[Forkable, bool] | None = None
"""During a fork: each pool, and whether all of its connections could be closed."""
_unsafe_files: set[str] = set()


def _lock() -> threading.RLock:
    """Each process has its own lock, as an inherited one may be held by a thread that is gone."""
    return _locks.setdefault(os.getpid(), threading.RLock())


def protect(pool: Forkable) -> None:
    """Look after this pool's connections in every fork from now on."""
    handle_unannounced_fork()
    with _lock():
        if pool.database.file in _unsafe_files:
            pool.start_in_child(is_safe=False)
        _pools.add(pool)


def protected_pools() -> list[Forkable]:
    with _lock():
        return list(_pools)


def handle_unannounced_fork() -> None:
    """Deal with the inherited connections, if this process is a child that has not yet done so."""
    if os.getpid() != pid:
        with _lock():
            if os.getpid() != pid:
                sqlite_guard.forget_parent()
                _start_child({pool: pool.close_for_fork(in_child=True) for pool in list(_pools)})


def _before_fork() -> None:
    global _was_closed
    handle_unannounced_fork()
    _lock().acquire()
    _was_closed, deadline = {}, time.monotonic() + _WAIT_SECONDS
    for pool in list(_pools):
        _was_closed[pool], pool.paused = False, True
        while pool.borrowing_threads() - {threading.get_ident()} and time.monotonic() < deadline:
            time.sleep(0.001)
        _was_closed[pool] = pool.close_for_fork(in_child=False)


def _after_fork_in_parent() -> None:
    _resume()
    _lock().release()


def _after_fork_in_child() -> None:
    if _was_closed is None:
        handle_unannounced_fork()  # uWSGI can be told to run this hook without the one before it.
    else:
        _start_child(_was_closed)
        _resume()


def _start_child(was_closed: dict[Forkable, bool]) -> None:
    global pid
    open_files = (pool.database.file for pool in was_closed if not was_closed[pool])
    _unsafe_files.update(filter(None, open_files))
    for pool in was_closed:
        pool.start_in_child(was_closed[pool] and pool.database.file not in _unsafe_files)
    pid = os.getpid()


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
