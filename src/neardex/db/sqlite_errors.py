"""What SQLite's errors mean to someone who uses an index."""

import os
import sqlite3

from neardex import errors
from neardex.db.database import Database

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH)


def code_of(error: BaseException) -> int:
    """The primary result code, or 0."""
    return int(getattr(error, "sqlite_errorcode", None) or 0) & 0xFF


def explain(error: BaseException, database: Database) -> errors.NeardexError:
    code, name, file = code_of(error), database.name, database.file or ""
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return database.lock_timeout()
    if code == sqlite3.SQLITE_NOTADB:
        return errors.NotAnIndexError(f"{name} is not a neardex index: it is no SQLite file.")
    if code == sqlite3.SQLITE_READONLY:
        return errors.ReadOnlyError(f"{name} cannot be written: it or its folder is read-only.")
    if code == sqlite3.SQLITE_FULL or (
        getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_IOERR_WRITE
    ):
        return errors.DiskFullError(
            f"{name} could not be written: the disk is full, or the file is at a size limit"
            f" ({error}). Earlier commits are safe."
        )
    if code == sqlite3.SQLITE_CANTOPEN:
        folder = os.path.dirname(file)
        if os.path.isdir(file):
            return errors.NotAnIndexError(f"{name} is a folder. An index is one file.")
        cause = "check its permissions" if os.path.isdir(folder) else "its folder is missing"
        if os.path.exists(f"{file}-wal") and not os.access(folder, os.W_OK):
            cause = (
                "its last commits are in its -wal file, which cannot be read in a read-only"
                " folder. Open it once where it can be written, or use a backup"
            )
        return errors.StorageError(f"{name} cannot be opened: {cause}.")
    # With no code, it is the driver that could not decode what was stored.
    undecodable = not code and not isinstance(error, sqlite3.ProgrammingError)
    if not undecodable and code not in _DAMAGE:
        return errors.StorageError(f"{name}: {ascii(str(error))[1:-1][:200]}")
    return errors.DamagedIndexError(
        f"{name} is damaged or truncated ({ascii(str(error))[1:-1][:200]})."
    )
