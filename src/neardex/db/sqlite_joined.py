"""An application's own SQLite connection, inside its transaction.

A write here does not take the `WriteLock`. The application may hold SQLite's lock already, and an
ordinary writer takes the two in the other order.
"""

import contextlib
import os
import sqlite3
from typing import Any

from neardex import errors
from neardex.db.caller import CallerConnection
from neardex.db.database import Database
from neardex.db.joined import JoinedConnection, savepoint_name
from neardex.db.sqlite_connection import SQLiteConnection
from neardex.outputs import file_identity

_LIST_FILES = "PRAGMA database_list"
_BEGIN_IMMEDIATE = (
    "Roll back and try again. To prevent it, write before you read, or begin with BEGIN IMMEDIATE"
    ' (in Django, "transaction_mode": "IMMEDIATE").'
)


def file_of(connection: CallerConnection) -> str:
    """Return the path of the connection's database, which is empty if it has no file."""
    try:
        cursor = _new_cursor(connection)
        cursor.execute(_LIST_FILES)
        return str(cursor.fetchall()[0][2])
    except sqlite3.Error as error:
        raise errors.StorageError(f"The application's connection is unusable: {error}") from None


def _new_cursor(connection: CallerConnection) -> Any:
    cursor = connection.dbapi.cursor()
    if isinstance(cursor, sqlite3.Cursor):
        cursor.row_factory = None
    return cursor


class JoinedSQLite(SQLiteConnection, JoinedConnection):
    def __init__(self, database: Database, connection: CallerConnection) -> None:
        self._caller = connection
        try:
            super().__init__(database, connection.driver, _new_cursor(connection))
        except sqlite3.Error as error:
            raise database.translate_error(error, None) from None
        self._to_commit: list[str] = []
        self._to_roll_back: list[str] = []

    def check_still_valid(self, for_write: bool = False) -> None:
        file, database = str(self.fetch(_LIST_FILES)[0][2]), self.database
        if file and database.file_identity:
            is_same = file_identity(file) == database.file_identity
        else:
            is_same = database.file == (os.path.realpath(file) if file else None)
        if not is_same:
            raise database.other_database_error(file or "a database in memory")

    def translate_error(self, error: BaseException) -> errors.NeardexError:
        code, name = getattr(error, "sqlite_errorcode", None), self.database.name
        if code == sqlite3.SQLITE_BUSY_SNAPSHOT:
            return errors.TransactionConflictError(
                f"Another writer has changed {name} since this transaction first read it, so SQLite"
                f" cannot let it write (SQLITE_BUSY_SNAPSHOT). {_BEGIN_IMMEDIATE}"
            )
        if code == sqlite3.SQLITE_BUSY:
            return errors.LockTimeoutError(
                f"{name} is locked by another connection. SQLite waits for the timeout of the"
                " application's connection, but not at all once a transaction has read."
                f" {_BEGIN_IMMEDIATE}"
            )
        return super().translate_error(error)

    @property
    def _is_in_autocommit_mode(self) -> bool:
        native = getattr(self.driver, "_conn", self.driver)  # aiosqlite wraps a sqlite3 connection.
        return native.isolation_level is None or getattr(native, "autocommit", None) is True

    def begin_read(self) -> None:
        self.check_still_valid()
        if not self.in_transaction:
            self._to_commit = self._to_roll_back = ["COMMIT"]
            self.execute("BEGIN")

    def begin_write(self, may_nest: bool) -> None:
        self.check_still_valid()
        if self.in_transaction:
            name = savepoint_name(may_nest)
            self._to_commit = [f"RELEASE {name}"]
            self._to_roll_back = [f"ROLLBACK TO {name}", f"RELEASE {name}"]
            self.execute(f"SAVEPOINT {name}")
            self._take_write_lock()
        else:
            # Unless it is in autocommit mode, the driver would begin the caller's transaction at
            # the first change. This does it a little sooner, and leaves the transaction open.
            self._to_commit = ["COMMIT"] if self._is_in_autocommit_mode else []
            self._to_roll_back = ["ROLLBACK"]
            self.execute("BEGIN IMMEDIATE")
        self._erase_what_is_deleted()

    def _take_write_lock(self) -> None:
        """Write nothing, before any read, so that SQLite waits for the lock if it still can."""
        if self.database.is_open:
            self.execute(f"DELETE FROM {self.database.table_prefix}version WHERE 0")

    def hold_writers_back(self) -> None:
        """A SQLite transaction always sees one state."""

    def restore_settings(self) -> None:
        self._restore_settings.close()

    def commit(self) -> None:
        self.restore_settings()
        for statement in self._to_commit:
            self.execute(statement)

    def rollback(self) -> None:
        with contextlib.suppress(sqlite3.Error):
            self.cursor = _new_cursor(self._caller)  # Cancelling an asyncio task closes it.
        try:
            for statement in self._to_roll_back:
                self.execute(statement)
        finally:
            self.restore_settings()
