"""What can be learned about a SQLite database's files without opening them."""

import os
from pathlib import PurePath
from urllib.parse import quote

from neardex.errors import StorageError


def file_uri(path: str | PurePath) -> str:
    """Return the URI under which SQLite opens an absolute path.

    `Path.as_uri` makes a host of a Windows share's server, and SQLite refuses any host.
    """
    name = (PurePath(path) if isinstance(path, str) else path).as_posix()
    return f"file://{'' if name.startswith('/') else '/'}{quote(os.fsencode(name), safe='/:')}"


def moved_error(name: str) -> StorageError:
    return StorageError(
        f"{name}, or its -wal file, was renamed, replaced or deleted while it was open. Everything"
        " that was committed is in the original file. Close this index, and open it again."
    )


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
    return (
        not can_write
        and os.path.exists(file)
        and not os.path.exists(f"{file}-shm")
        and not has_log(file)
    )


def size_and_time(file: str) -> tuple[int, int]:
    """Return what changes whenever the file is written."""
    status = os.stat(file)
    return status.st_size, status.st_mtime_ns
