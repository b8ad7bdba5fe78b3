"""A lock around a SQLite write and the checkpoint that follows it.

SQLite's own lock is not enough, for two reasons. A connection that waits for it sleeps for longer
and longer, so a busy writer starves the others. And before SQLite 3.51.3, a checkpoint that runs
during another connection's write can corrupt the file.

The lock is an `flock` on the write-ahead log, which exists as long as any connection is open, and
on which SQLite takes no locks of its own.
"""

import os
import sys
import time

if sys.platform != "win32":
    import fcntl

_POLL_SECONDS = 0.0005
_STAT_SECONDS = 0.002
_LONGEST_TURN_SECONDS = 0.1


class WriteLock:
    """One connection's handle on the lock. Writers that wait for it take turns."""

    def __init__(self, path: str, descriptor: int) -> None:
        self._path, self._descriptor = path, descriptor
        self._held = False
        self._turn_began = self._released = self._next_stat = 0.0

    @classmethod
    def open(cls, path: str) -> "WriteLock | None":
        """Return the lock for this log, or None if there is no log or the system has no `flock`."""
        if sys.platform == "win32" or not os.access(path, os.W_OK):
            return None
        return cls(path, os.open(path, os.O_RDWR))  # NFS locks only what is open for writing.

    @property
    def log_was_deleted(self) -> bool:
        # On Linux, a file that has been given to `stat` takes a fifth longer over its next commit.
        # So a write that closely follows another checks only that a file of this name exists.
        now = time.monotonic()
        if now < self._next_stat and os.access(self._path, os.F_OK):
            return False
        was_deleted = not os.fstat(self._descriptor).st_nlink
        self._next_stat = now if was_deleted else now + _STAT_SECONDS
        return was_deleted

    def log_size(self) -> int:
        return os.lseek(self._descriptor, 0, os.SEEK_END)

    def acquire(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds for the lock, and return whether it was taken."""
        now = time.monotonic()
        pause = 3 * _POLL_SECONDS
        if now - self._released > pause:
            self._turn_began = now
        elif now - self._turn_began > _LONGEST_TURN_SECONDS:
            # This writer has been taking the lock again at once. Let any waiting writer have it.
            time.sleep(pause)
            self._turn_began = now
        self._held = True  # Set first, so that `release` works after an interrupt at any point.
        while True:
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            except BlockingIOError:
                if time.monotonic() - now >= timeout:
                    return False
                time.sleep(_POLL_SECONDS)

    def release(self) -> None:
        if self._held:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
            self._held = False
            self._released = time.monotonic()

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)
