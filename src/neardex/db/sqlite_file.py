"""The file behind a SQLite connection that the pool lends: its write lock, its log, and its name.

SQLite's own write lock is not enough, for two reasons. A connection that waits for it sleeps for
longer and longer, so a busy writer starves the others. And before SQLite 3.51.3, a checkpoint that
runs during another connection's write can corrupt the file. So a writer first takes an `flock` on
the write-ahead log, which exists as long as any connection is open, and on which SQLite takes no
locks of its own. A write on a caller's connection does not, since the application may hold SQLite's
lock already, and an ordinary writer takes the two in the other order.

Never open the database file with Python's `open`: closing it would release SQLite's locks.
"""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from neardex.db import sqlite_guard
from neardex.db.database import Connection, Owner
from neardex.errors import StorageError
from neardex.outputs import FileIdentity, file_identity

if sys.platform != "win32":
    import fcntl

_POLL_SECONDS = 0.0005
_LONGEST_TURN_SECONDS = 0.1
_STAT_SECONDS = 0.002
_MAX_LOG_BYTES = 16 * 2**20
_READER_WAIT_MILLISECONDS = 1000


def pragma(connection: Connection, text: str) -> Any:
    rows = connection.fetch(f"PRAGMA {text}")
    return rows[0][0] if rows else None


@contextlib.contextmanager
def temporary_pragma(connection: Connection, name: str, value: int | str) -> Iterator[None]:
    original = pragma(connection, name)
    if name == "secure_delete" and original == 2:
        original = "FAST"  # This is read as 2, but setting 2 would mean ON.
    try:
        pragma(connection, f"{name} = {value}")
        yield
    finally:
        pragma(connection, f"{name} = {original}")


def file_uri(path: str | PurePath) -> str:
    """Return the URI under which SQLite opens an absolute path.

    `Path.as_uri` makes a host of a Windows share's server, and SQLite refuses any host.
    """
    name = (PurePath(path) if isinstance(path, str) else path).as_posix()
    return f"file://{'' if name.startswith('/') else '/'}{quote(os.fsencode(name), safe='/:')}"


def file_size(path: str) -> int:
    """Return the size of a file, or 0 if it does not exist."""
    try:
        return os.stat(path).st_size
    except OSError:
        return 0


def has_log(file: str) -> bool:
    """Say whether some of the database's changes are in its write-ahead log or its journal."""
    return bool(file_size(f"{file}-wal") or file_size(f"{file}-journal"))


def must_open_as_immutable(file: str) -> bool:
    """Say whether this user cannot write the database, and nobody else has it open.

    SQLite cannot read a database in WAL mode without creating a log beside it, unless it is told
    that the file never changes.
    """
    can_write = os.access(os.path.dirname(file), os.W_OK) and os.access(file, os.W_OK)
    is_in_use = os.path.exists(f"{file}-shm") or has_log(file)
    return not can_write and not is_in_use and os.path.exists(file)


class OpenFile:
    """What one connection knows about its database's files, and the locks that it has on them."""

    def __init__(self, connection: Connection, path: str, identity: FileIdentity | None) -> None:
        self._connection, self._path, self._log_path = connection, path, f"{path}-wal"
        self._identity = identity
        self._guard: sqlite_guard.FileGuard | None = None
        self._log: int | None = None
        """A descriptor of the log, once a write has needed one."""
        self._log_limit = _MAX_LOG_BYTES
        self._is_locked = False
        self._turn_began = self._unlocked_at = self._next_stat = 0.0

    def _has_open_log(self) -> bool:
        pragma(self._connection, "schema_version")  # In WAL mode, any read creates the log.
        return bool(pragma(self._connection, "journal_mode") == "wal")

    def guard(self) -> None:
        """Take the guard's locks. Only a database in WAL mode needs them, or can have them."""
        if not self._guard and self._connection.owner is Owner.INDEX and self._has_open_log():
            self._guard = sqlite_guard.FileGuard(self._path)

    def release_guard(self) -> None:
        if self._guard:
            self._guard.release()
            self._guard = None

    def has_moved(self) -> bool:
        """Say whether the file or its log is no longer where it was opened.

        If so, this copies the log into the file, wherever that now is. SQLite does not do that for
        a file that has moved. The log would stay behind under the old name, with the latest
        commits, and would be applied to the next file of that name.
        """
        is_in_place = file_identity(self._path) == self._identity
        if is_in_place and self._log is not None:
            # On Linux, a file that has been given to `stat` takes a fifth longer over its next
            # commit. So a write that closely follows another checks only that the name exists.
            now = time.monotonic()
            if now >= self._next_stat or not os.access(self._log_path, os.F_OK):
                is_in_place = os.fstat(self._log).st_nlink > 0
                self._next_stat = now + _STAT_SECONDS * is_in_place
        if not is_in_place:
            with contextlib.suppress(StorageError):
                pragma(self._connection, "wal_checkpoint(TRUNCATE)")
        return not is_in_place

    def lock(self) -> None:
        """Wait for the write lock. Writers that wait for it take turns."""
        if self._log is None:
            if sys.platform == "win32" or not self._has_open_log():
                return
            if not os.access(self._log_path, os.W_OK):
                return
            self._log = os.open(self._log_path, os.O_RDWR)  # NFS locks only what can be written.
            self.guard()  # Another process may have just turned the log on.
        now, pause = time.monotonic(), 3 * _POLL_SECONDS
        if now - self._unlocked_at > pause:
            self._turn_began = now
        elif now - self._turn_began > _LONGEST_TURN_SECONDS:
            # This writer has been taking the lock again at once. Let any waiting writer have it.
            time.sleep(pause)
            self._turn_began = now
        self._is_locked = True  # Set first, so that `unlock` works after an interrupt at any point.
        while True:
            try:
                return fcntl.flock(self._log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() - now >= self._connection.database.timeout:
                    raise self._connection.database.lock_timeout_error() from None
                time.sleep(_POLL_SECONDS)

    def unlock(self, committed: bool) -> None:
        if self._is_locked and self._log is not None:
            size = os.lseek(self._log, 0, os.SEEK_END) if committed else 0
            if size > self._log_limit and self._connection.owner is Owner.INDEX:
                self._restart_log(size)
            elif committed and 2 * size < self._log_limit:
                self._log_limit = max(2 * size, _MAX_LOG_BYTES)
            fcntl.flock(self._log, fcntl.LOCK_UN)
            self._is_locked, self._unlocked_at = False, time.monotonic()

    def _restart_log(self, size: int) -> None:
        """Wait briefly for readers, if they are what makes the log grow.

        SQLite can start the log afresh only at a moment when no reader is using it, and readers
        that overlap may never leave one.
        """
        connection, is_blocked = self._connection, True
        wait = min(_READER_WAIT_MILLISECONDS, round(connection.database.timeout * 1000))
        with contextlib.suppress(StorageError), temporary_pragma(connection, "busy_timeout", wait):
            is_blocked = pragma(connection, "wal_checkpoint(RESTART)")
        # One reader that lasts for minutes must not make every write wait.
        self._log_limit = size + size // 2 if is_blocked else size

    def close(self, inherited: bool = False) -> None:
        """Close the descriptors. Unlocking `inherited` ones would unlock the parent's too."""
        if inherited and self._guard:
            self._guard.close_inherited()
        self.release_guard()
        descriptor, self._log = self._log, None
        if descriptor is not None:
            os.close(descriptor)
