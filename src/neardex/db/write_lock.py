"""A lock around a SQLite write and the checkpoint that follows it.

SQLite's own wait backs off, so a busy writer starves the others, and before 3.51.3 a checkpoint
that meets another connection's write can corrupt the file. The lock is taken on the write-ahead
log, which exists while any connection does and carries none of SQLite's own locks.
"""

import os
import sys
import time

if sys.platform != "win32":
    import fcntl

_POLL_SECONDS = 0.0005
_LONGEST_TURN_SECONDS = 0.1


class WriteLock:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._held = False
        self._turn_began = self._released = 0.0

    @classmethod
    def on(cls, path: str) -> "WriteLock | None":
        """The lock, or None where there is no `flock` or no log, and SQLite's must do."""
        if sys.platform == "win32" or not os.path.exists(path):
            return None
        return cls(os.open(path, os.O_RDONLY))

    def acquire(self, timeout: float) -> bool:
        now = time.monotonic()
        pause = 3 * _POLL_SECONDS
        if now - self._released > pause:
            self._turn_began = now
        elif now - self._turn_began > _LONGEST_TURN_SECONDS:
            time.sleep(pause)  # Long enough for anyone who is waiting to get in.
            self._turn_began = now
        self._held = True  # Set first, so that an interrupt cannot leave it held unknown.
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
