"""Protecting an open SQLite database from what can happen to its files.

SQLite finds a database's log by name, and tells that others are using it from POSIX locks. Both go
wrong in ordinary use:

- If the file is renamed or replaced while it is open, another process pairs it with the wrong log.
- If this process opens and closes the file in any other way, for instance to copy it, the system
  releases SQLite's locks. Another process then takes itself for the last user, and deletes the log.

Linux has a second kind of lock, which belongs to one descriptor and survives all that. A
`FileGuard` repeats SQLite's locks in that kind. It also marks the database and its `-shm` file each
with the other's inode, by locking the byte at that position, so that a mismatch can be seen.
"""

import os
import struct
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from neardex.errors import StorageError
from neardex.outputs import FileIdentity, file_identity

if sys.platform == "linux":
    import fcntl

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


class FileGuard:
    """The locks that go with one connection. Without Linux or a write-ahead log, it has none."""

    def __init__(self, file: str) -> None:
        self._descriptors: list[int] = []
        with _lock, suppress(OSError):  # Some file systems have no such locks.
            if (shm := _open(f"{file}-shm")) is not None:
                self._descriptors.append(shm)
                if (database := _open(file)) is not None:
                    self._descriptors.append(database)
                    _share(database, *_DATABASE_IN_USE)
                    _share(shm, *_SHM_IN_USE)
                    _share(database, _mark(os.fstat(shm).st_ino), 1)
                    _share(shm, _mark(os.fstat(database).st_ino), 1)

    def release(self) -> None:
        """Call this before closing the connection, and `close_spare_descriptors` afterwards."""
        while self._descriptors:
            _set_aside(self._descriptors.pop())

    def close_inherited(self) -> None:
        """Close a parent process's descriptors. Unlocking them would unlock the parent's too."""
        while self._descriptors:
            os.close(self._descriptors.pop())


@contextmanager
def preventing_cleanup(file: str) -> Iterator[bool]:
    """Close inherited connections in this block, if it gives True.

    A connection that takes itself for the last one copies its log into the database and deletes
    it, and an inherited connection's idea of the log may be out of date. This block holds the lock
    of one more user, so that SQLite leaves the files alone.
    """
    descriptor, is_locked = None, False
    deadline = time.monotonic() + _INHERITED_WAIT_SECONDS
    try:
        with suppress(OSError):
            descriptor = _open(file)
            while descriptor is not None and not is_locked and time.monotonic() < deadline:
                try:
                    _share(descriptor, *_DATABASE_IN_USE)
                    is_locked = True
                except BlockingIOError:
                    time.sleep(0.002)
        yield is_locked
    finally:
        if descriptor is not None:
            _set_aside(descriptor)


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
    if on_shm is None and _is_backup_beside_log(file):
        return (
            f"{file}-wal is the log of an earlier file of that name, and would damage this one. To"
            " put a backup in place, use `neardex restore`, or delete the -wal and -shm files."
        )
    return None


def _is_backup_beside_log(file: str) -> bool:
    """A backup says in its header that it has no write-ahead log."""
    with suppress(OSError):
        if sys.platform == "linux" and os.path.getsize(f"{file}-wal"):
            return read_header(file)[18:20] == b"\1\1"
    return False


def read_header(file: str) -> bytes:
    """Return a database's header, or nothing. On Linux, this releases none of SQLite's locks."""
    with _lock, suppress(OSError):
        if (descriptor := _open(file)) is None:
            with open(file, "rb") as opened:
                return opened.read(100)
        try:
            return os.pread(descriptor, 100, 0)
        finally:
            _set_aside(descriptor)
            close_spare_descriptors()
    return b""


def _mark(inode: int) -> int:
    return _MARKS[0] + inode % _MARKS[1]


def _mark_of(path: str) -> int | None:
    identity = file_identity(path)
    return identity and _mark(identity[1])


def _read_mark(path: str) -> int | None:
    with suppress(OSError):
        if (descriptor := _open(path)) is not None:
            try:
                kind, start, length = _control(descriptor, _GET_LOCK, fcntl.F_WRLCK, *_MARKS)
                return start if kind != fcntl.F_UNLCK and length == 1 else None
            finally:
                _set_aside(descriptor)
    return None


def _share(descriptor: int, start: int, length: int) -> None:
    _control(descriptor, _SET_LOCK, fcntl.F_RDLCK, start, length)


def _control(descriptor: int, command: int, kind: int, start: int, length: int) -> tuple[int, ...]:
    result = fcntl.fcntl(descriptor, command, _FLOCK.pack(kind, os.SEEK_SET, start, length, 0))
    kind, _, start, length, _ = _FLOCK.unpack(result)
    return kind, start, length


def _open(path: str) -> int | None:
    if sys.platform != "linux" or not os.path.isfile(path):
        return None
    spare = _spare.get(file_identity(path) or (0, 0))
    return spare.pop() if spare else os.open(path, os.O_RDONLY)


def _set_aside(descriptor: int) -> None:
    """Release a descriptor's own locks. Closing it now could release SQLite's too."""
    with suppress(OSError):
        _control(descriptor, _SET_LOCK, fcntl.F_UNLCK, 0, 0)
    with _lock:
        _spare[_identity(descriptor)].append(descriptor)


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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_parent)
