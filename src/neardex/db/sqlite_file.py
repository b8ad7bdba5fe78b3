"""The files behind a SQLite connection that the pool lends, and the locks that protect them.

SQLite's own write lock is not enough, for two reasons. A connection that waits for it sleeps for
longer and longer, so a busy writer starves the others. And before SQLite 3.51.3, a checkpoint that
runs during another connection's write can corrupt the file. So a writer first takes an `flock` on
the write-ahead log, which exists as long as any connection is open, and on which SQLite takes no
locks of its own. A write on a caller's connection does not, since the application may hold SQLite's
lock already, and an ordinary writer takes the two in the other order.

SQLite finds a database's log by name, and tells that others are using it from POSIX locks. Both go
wrong in ordinary use:

- If the file is renamed or replaced while it is open, another process pairs it with the wrong log.
- If this process opens and closes the file in any other way, for instance to copy it, the system
  releases SQLite's locks. Another process then takes itself for the last user, and deletes the log.

Linux has a second kind of lock, which belongs to one descriptor and survives all that. `guard`
repeats SQLite's locks in that kind. It also marks the database and its `-shm` file each
with the other's inode, by locking the byte at that position, so that a mismatch can be seen.

Never open the database file with Python's `open`: closing it would release SQLite's locks.
"""

import os
import struct
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from neardex.db.database import Connection, Owner
from neardex.errors import StorageError
from neardex.outputs import FileIdentity, file_identity

if sys.platform != "win32":
    import fcntl

_POLL_SECONDS, _STAT_SECONDS, _LONGEST_TURN_SECONDS = 0.0005, 0.002, 0.1
_MAX_LOG_BYTES = 16 * 2**20
_READER_WAIT_MILLISECONDS = 1000
# These are Linux's F_OFD_GETLK and F_OFD_SETLK, which some builds of Python leave out of `fcntl`.
_GET_LOCK, _SET_LOCK = 36, 37
_DATABASE_IN_USE = (0x40000002, 510)  # The start and length of the range that SQLite locks.
_SHM_IN_USE = (128, 1)
_MARKS = (2**32, 2**30)
_INHERITED_WAIT_SECONDS = 30
_FLOCK = struct.Struct("hhqqi4x")

_lock = threading.RLock()
"""Keeps one thread from closing a descriptor just as another opens a connection to its file."""
_spare: defaultdict[FileIdentity, list[int]] = defaultdict(list)
"""Descriptors that are no longer needed, but that it was not yet safe to close."""


def pragma(connection: Connection, text: str) -> Any:
    rows = connection.fetch(f"PRAGMA {text}")
    return rows[0][0] if rows else None


@contextmanager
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
        self.guard_descriptors: list[int] = []
        self._log: int | None = None
        """A descriptor of the log, once a write has needed one."""
        self._log_limit = _MAX_LOG_BYTES
        self._is_locked = False
        self._turn_began = self._unlocked_at = self._next_stat = 0.0

    def _has_open_log(self) -> bool:
        pragma(self._connection, "schema_version")  # In WAL mode, any read creates the log.
        return bool(pragma(self._connection, "journal_mode") == "wal")

    def guard(self) -> None:
        """Take the guard's locks. Only a database in WAL mode on Linux can have them.

        Call `close` before closing the connection, and `close_spare_descriptors` afterwards.
        """
        is_own = self._connection.owner is Owner.INDEX
        if is_own and not self.guard_descriptors and self._has_open_log():
            with _lock, suppress(OSError):  # Some file systems have no such locks.
                self.guard_descriptors.extend(map(_open, (self._path, f"{self._path}-shm")))
                database, shm = self.guard_descriptors
                _share(database, *_DATABASE_IN_USE)
                _share(shm, *_SHM_IN_USE)
                for descriptor, other in (database, shm), (shm, database):
                    _share(descriptor, _mark(os.fstat(other).st_ino), 1)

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
            with suppress(StorageError):
                pragma(self._connection, "wal_checkpoint(TRUNCATE)")
        return not is_in_place

    def lock(self) -> None:
        """Wait for the write lock. Writers that wait for it take turns."""
        if self._log is None:
            can_lock = sys.platform != "win32" and self._has_open_log()
            if not (can_lock and os.access(self._log_path, os.W_OK)):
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
        with suppress(StorageError), temporary_pragma(connection, "busy_timeout", wait):
            is_blocked = pragma(connection, "wal_checkpoint(RESTART)")
        # One reader that lasts for minutes must not make every write wait.
        self._log_limit = size + size // 2 if is_blocked else size

    def close(self, inherited: bool = False) -> None:
        """Close the descriptors. Unlocking `inherited` ones would unlock the parent's too."""
        while inherited and self.guard_descriptors:
            os.close(self.guard_descriptors.pop())
        release(self.guard_descriptors)
        descriptor, self._log = self._log, None
        if descriptor is not None:
            os.close(descriptor)


# The guard


def release(descriptors: list[int]) -> None:
    """Release the locks of some descriptors. Closing them now could release SQLite's too."""
    while descriptors:
        descriptor = descriptors.pop()
        with suppress(OSError):
            _control(descriptor, _SET_LOCK, fcntl.F_UNLCK, 0, 0)
        with _lock:
            _spare[_identity(descriptor)].append(descriptor)


@contextmanager
def _opened(path: str) -> Iterator[int]:
    descriptor = _open(path)
    try:
        yield descriptor
    finally:
        release([descriptor])


@contextmanager
def preventing_cleanup(file: str) -> Iterator[bool]:
    """Close inherited connections in this block, if it gives True.

    A connection that takes itself for the last one copies its log into the database and deletes
    it, and an inherited connection's idea of the log may be out of date. This block holds the lock
    of one more user, so that SQLite leaves the files alone.
    """
    is_locked, deadline = False, time.monotonic() + _INHERITED_WAIT_SECONDS
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = stack.enter_context(_opened(file))
            while not is_locked and time.monotonic() < deadline:
                try:
                    _share(descriptor, *_DATABASE_IN_USE)
                    is_locked = True
                except BlockingIOError:
                    time.sleep(0.002)
        yield is_locked


@contextmanager
def before_opening(file: str) -> Iterator[None]:
    """Open a connection in this block. It raises if `file` would get a log that is not its own."""
    with _lock:
        try:
            # Another process may close the index between two looks, so a fault must show twice.
            if (problem := _find_mismatch(file)) and problem == _find_mismatch(file):
                raise StorageError(problem)
        finally:
            close_spare_descriptors()
        yield


def is_open_anywhere(file: str) -> bool:
    """Say whether any process is known to have this index open."""
    with _lock:
        marks = _read_mark(file), _read_mark(f"{file}-shm")
        close_spare_descriptors()
    return marks != (None, None)


def _find_mismatch(file: str) -> str | None:
    shm = f"{file}-shm"
    on_database, on_shm = _read_mark(file), _read_mark(shm)
    if on_shm not in (None, _mark_of(file)):
        return (
            f"{file} was replaced, moved or deleted while a process had it open, and that process"
            " is still using its log. Close the index there, and try again."
        )
    if on_database not in (None, _mark_of(shm)):
        return (
            f"{file} is open under another name, and its latest changes are in a log of that name."
            " Close the index in the process that has it open, and try again."
        )
    has_old_log = sys.platform == "linux" and on_shm is None and file_size(f"{file}-wal")
    if has_old_log and read_header(file)[18:20] == b"\1\1":  # A backup says that it has no log.
        return (
            f"{file}-wal is the log of an earlier file of that name, and would damage this one. To"
            " put a backup in place, use `neardex restore`, or delete the -wal and -shm files."
        )
    return None


def read_header(file: str) -> bytes:
    """Return a database's header, or nothing. On Linux, this releases none of SQLite's locks."""
    with _lock, suppress(OSError):
        if sys.platform != "linux":
            with open(file, "rb") as opened:
                return opened.read(100)
        with _opened(file) as descriptor:
            return os.pread(descriptor, 100, 0)
    return b""


def _mark(inode: int) -> int:
    return _MARKS[0] + inode % _MARKS[1]


def _mark_of(path: str) -> int | None:
    identity = file_identity(path)
    return identity and _mark(identity[1])


def _read_mark(path: str) -> int | None:
    with suppress(OSError), _opened(path) as descriptor:
        kind, start, length = _control(descriptor, _GET_LOCK, fcntl.F_WRLCK, *_MARKS)
        return start if kind != fcntl.F_UNLCK and length == 1 else None
    return None


def _share(descriptor: int, start: int, length: int) -> None:
    _control(descriptor, _SET_LOCK, fcntl.F_RDLCK, start, length)


def _control(descriptor: int, command: int, kind: int, start: int, length: int) -> tuple[int, ...]:
    result = fcntl.fcntl(descriptor, command, _FLOCK.pack(kind, os.SEEK_SET, start, length, 0))
    kind, _, start, length, _ = _FLOCK.unpack(result)
    return kind, start, length


def _open(path: str) -> int:
    if sys.platform != "linux" or not os.path.isfile(path):
        raise FileNotFoundError(path)
    spare = _spare.get(file_identity(path) or (0, 0))
    return spare.pop() if spare else os.open(path, os.O_RDONLY)


def _identity(descriptor: int) -> FileIdentity:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def close_spare_descriptors() -> None:
    """Close those of files that nothing else in this process has open, and so has no locks on."""
    if not _spare:
        return
    with _lock, suppress(OSError):
        spare = {descriptor for each in _spare.values() for descriptor in each}
        in_use = set()
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - spare:
            with suppress(OSError):
                in_use.add(_identity(descriptor))
        for identity in _spare.keys() - in_use:
            for descriptor in _spare.pop(identity, ()):
                os.close(descriptor)


def forget_parent() -> None:
    """A child shares the locks of the descriptors that it inherits, so it must not reuse them."""
    global _lock
    _lock = threading.RLock()
    _spare.clear()
