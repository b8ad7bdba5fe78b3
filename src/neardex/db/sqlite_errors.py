"""What SQLite's errors mean to someone who uses an index."""

import os
import sqlite3

from neardex import errors
from neardex.db.database import Database

_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH)


def translate(error: BaseException, database: Database) -> errors.NeardexError:
    """Return the neardex error that explains one of the driver's."""
    extended_code = int(getattr(error, "sqlite_errorcode", None) or 0)
    code, name = extended_code & 0xFF, database.name
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return database.lock_timeout_error()
    if code == sqlite3.SQLITE_NOTADB:
        return errors.NotAnIndexError(f"{name} is not a neardex index: it is not a SQLite file.")
    if code == sqlite3.SQLITE_READONLY:
        return errors.ReadOnlyError(f"{name} cannot be written: it or its folder is read-only.")
    if code == sqlite3.SQLITE_FULL or extended_code == sqlite3.SQLITE_IOERR_WRITE:
        return errors.DiskFullError(
            f"{name} could not be written: the disk is full, or the file is at a size limit"
            f" ({error}). Earlier commits are safe."
        )
    if code == sqlite3.SQLITE_CANTOPEN:
        return _cannot_open(name, database.file or "")
    detail = ascii(str(error))[1:-1][:200]
    # An error with no code comes from the driver, which could not decode what was stored.
    is_undecodable = not code and not isinstance(error, sqlite3.ProgrammingError)
    if is_undecodable or code in _DAMAGE_CODES:
        return errors.DamagedIndexError(f"{name} is damaged or truncated ({detail}).")
    return errors.StorageError(f"{name}: {detail}")


def _cannot_open(name: str, file: str) -> errors.NeardexError:
    if os.path.isdir(file):
        return errors.NotAnIndexError(f"{name} is a folder. An index is one file.")
    folder = os.path.dirname(file)
    cause = "check its permissions" if os.path.isdir(folder) else "its folder is missing"
    if os.path.exists(f"{file}-wal") and not os.access(folder, os.W_OK):
        cause = (
            "its last commits are in its -wal file, which cannot be read in a read-only"
            " folder. Open it once where it can be written, or use a backup"
        )
    return errors.StorageError(f"{name} cannot be opened: {cause}.")
