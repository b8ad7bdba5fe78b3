"""One connection to SQLite: its settings, its transactions and its maintenance commands."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from neardex import errors
from neardex.db import sqlite_guard, sqlite_insert
from neardex.db.columns import Column
from neardex.db.database import Connection, Database, index_prefixes, is_own_table, keep_forever
from neardex.db.sqlite_files import (
    file_size,
    has_log,
    moved_error,
    must_open_as_immutable,
    size_and_time,
)
from neardex.db.write_lock import WriteLock
from neardex.outputs import file_identity

APPLICATION_ID = int.from_bytes(b"NDX1")
_OWN_PRAGMAS = (
    # With a write-ahead log this equals FULL. A rollback journal is durable only with EXTRA.
    "synchronous = EXTRA",
    "fullfsync = ON",
    "cache_size = -32000",
    "secure_delete = FAST",
    "journal_size_limit = 67108864",
    "cell_size_check = ON",
)
_READ_CHECK_SECONDS = 0.05
_MAX_LOG_BYTES = 16 * 2**20
_READER_WAIT_MILLISECONDS = 1000
# Wrappers of an application's only connection, which was in a transaction when we were done with
# it. Closing such a wrapper, or letting it be collected, would roll that transaction back.
_wrappers_left_open: list[sa.Connection] = []


class SQLiteConnection(Connection):
    def __init__(self, database: Database, driver: Any, cursor: Any) -> None:
        super().__init__(database, driver, cursor)
        self._journal: str | None = None
        self._is_own = False
        self._write_lock: WriteLock | None = None
        self._restore_settings = contextlib.ExitStack()
        self._temp_store: str | None = None
        self._guard: sqlite_guard.FileGuard | None = None
        self._next_check = 0.0
        self._log_limit = _MAX_LOG_BYTES
        self._is_writing = False
        self._immutable_as_of: tuple[int, int] | None = None

    def configure(self, wrapper: sa.Connection, journal: str | None) -> None:
        """Apply neardex's settings. On an application's connection, `close` undoes them."""
        database, self.wrapper, self._journal = self.database, wrapper, journal
        self._is_own = not database.uses_application_engine
        if not self._is_own:
            # An engine's only connection is kept, since handing it back would roll it back.
            self.reusable = database.has_one_connection
            if getattr(self.driver, "autocommit", None) is False:
                self.driver.autocommit = True
                self._restore_settings.callback(setattr, self.driver, "autocommit", False)
            wait = self._temporary_pragma("busy_timeout", round(database.timeout * 1000))
            self._restore_settings.enter_context(wait)
            self._remember_file()
            return
        if database.file and must_open_as_immutable(database.file):
            # A user with more rights may write the file after all. So it is opened afresh for each
            # transaction, and at the end of each we check that it did not change.
            self._immutable_as_of, self.reusable = size_and_time(database.file), False
        for pragma in (*_OWN_PRAGMAS, f"query_only = {int(database.read_only)}"):
            self._pragma(pragma)
        if self.reusable:
            self._remember_file()
            self._guard_files()

    def _remember_file(self) -> None:
        database = self.database
        if database.file and database.file_identity is None:
            database.file_identity = file_identity(database.file)

    def _guard_files(self) -> None:
        """Take the extra locks. Only a database in WAL mode needs them, or can have them."""
        if self._guard is None and self.database.file and self._has_open_log():
            self._guard = sqlite_guard.FileGuard(self.database.file)

    def _has_open_log(self) -> bool:
        self._pragma("schema_version")  # In WAL mode, any read makes SQLite create the log.
        return bool(self._pragma("journal_mode") == "wal")

    def _release_guard(self) -> None:
        if self._guard:
            self._guard.release()
            self._guard = None

    def check_still_valid(self, for_write: bool = False) -> None:
        # A read of a file that has moved does no harm, so reads check only now and then.
        now = time.monotonic()
        if for_write or now > self._next_check:
            if self._files_have_moved():
                self._empty_log()
                self.reusable = False
                self.database.file_identity = (0, 0)  # No file has this, so nothing reconnects.
                raise moved_error(self.database.name)
            self._next_check = now + _READ_CHECK_SECONDS

    def _files_have_moved(self) -> bool:
        file, identity = self.database.file, self.database.file_identity
        if file is None or identity is None:
            return False
        log_was_deleted = self._write_lock is not None and self._write_lock.log_was_deleted
        return log_was_deleted or file_identity(file) != identity

    def _empty_log(self) -> None:
        """Copy the log into the file that this connection has open, wherever that now is.

        SQLite does not do so for a file that has moved. The log would stay behind under the old
        name, with the latest commits, and would be applied to the next file of that name.
        """
        with contextlib.suppress(errors.StorageError):
            self._pragma("wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        try:
            if self._is_own and self._files_have_moved():
                self._empty_log()
            self._release_guard()
            self._restore_settings.close()
            if self._write_lock:
                self._write_lock.close()
        finally:
            if not self._is_own and self.database.has_one_connection and self.in_transaction:
                _wrappers_left_open.append(self.wrapper)
            else:
                self.wrapper.close()
            if self._is_own:
                sqlite_guard.close_spare_descriptors()

    def close_inherited(self) -> bool:
        # While it is open, SQLite believes that this process holds the parent's locks, and takes
        # none for a new connection to the same file.
        keep_forever(self)
        if not (self._is_own and self.database.file):
            return False
        with sqlite_guard.preventing_cleanup(self.database.file) as is_safe:
            if is_safe:
                self.cursor.close()
                self.driver.close()
                if self._guard:
                    self._guard.close_inherited()
                if self._write_lock:
                    self._write_lock.close()
            return is_safe

    def _pragma(self, pragma: str) -> Any:
        rows = self.fetch(f"PRAGMA {pragma}")
        return rows[0][0] if rows else None

    @contextlib.contextmanager
    def _temporary_pragma(self, name: str, value: int | str) -> Iterator[None]:
        original = self._pragma(name)
        if name == "secure_delete" and original == 2:
            original = "FAST"  # This is read as 2, but setting 2 would mean ON.
        try:
            self._pragma(f"{name} = {value}")
            yield
        finally:
            self._pragma(f"{name} = {original}")

    def insert(self, table: str, columns: Sequence[Column]) -> None:
        try:
            sqlite_insert.insert(self.cursor, table, columns)
        except self.database.driver_errors as error:
            raise self.translate_error(error) from None

    # Transactions

    def begin_read(self) -> None:
        self.check_still_valid()
        self.execute("BEGIN")

    def begin_write(self, may_nest: bool) -> None:
        self._prepare_to_write(may_nest)
        self.execute("BEGIN IMMEDIATE")
        self._is_writing = True

    def _prepare_to_write(self, may_be_large: bool) -> None:
        file = self.database.file
        # The data that undoes one statement is small, and keeping it in memory means that no
        # temporary folder is needed. The data that undoes a savepoint can be as large as the index.
        temp_store = "FILE" if may_be_large else "MEMORY"
        if file and self._is_own and self._temp_store != temp_store:
            self._temp_store = None  # It stays unknown if the next line is interrupted.
            self._pragma(f"temp_store = {temp_store}")
            self._temp_store = temp_store
        if not self._is_own:
            self._erase_what_is_deleted()
        if file and self._write_lock is None and self._has_open_log():
            self._write_lock = WriteLock.open(f"{file}-wal")
            if self._is_own:  # Another process may have just turned the log on.
                self._guard_files()
        if self._write_lock and not self._write_lock.acquire(self.database.timeout):
            raise self.database.lock_timeout_error()
        self.check_still_valid(for_write=True)

    def _erase_what_is_deleted(self) -> None:
        if not self._pragma("secure_delete"):
            self._restore_settings.enter_context(self._temporary_pragma("secure_delete", "FAST"))

    def commit(self) -> None:
        try:
            self.execute("COMMIT")
            if self._is_writing and self._is_own and self._write_lock:
                self._limit_log(self._write_lock.log_size())
        except errors.LockTimeoutError:
            # With a rollback journal, a commit waits for readers.
            raise self.database.lock_timeout_error("a reader's unfinished SELECT") from None
        finally:
            self.rollback()

    def _limit_log(self, size: int) -> None:
        """Wait briefly for readers, if they are what makes the log grow.

        SQLite can start the log afresh only at a moment when no reader is using it, and readers
        that overlap may never leave one.
        """
        if size <= self._log_limit:
            self._log_limit = min(self._log_limit, max(2 * size, _MAX_LOG_BYTES))
            return
        wait = min(_READER_WAIT_MILLISECONDS, round(self.database.timeout * 1000))
        is_blocked = True
        with contextlib.suppress(errors.StorageError), self._temporary_pragma("busy_timeout", wait):
            is_blocked = self._pragma("wal_checkpoint(RESTART)")
        # One reader that lasts for minutes must not make every write wait.
        self._log_limit = size + size // 2 if is_blocked else size

    def rollback(self) -> None:
        self._is_writing = False
        try:
            if self.driver.in_transaction:
                self.execute("ROLLBACK")
        finally:
            if self._write_lock:
                self._write_lock.release()
        file = self.database.file
        if file and self._immutable_as_of and self._immutable_as_of != size_and_time(file):
            raise errors.StorageError(
                f"{self.database.name} changed while it was being read, and this user cannot lock"
                " it. Try again, or get write access to its folder."
            )

    @property
    def in_transaction(self) -> bool:
        return bool(self.driver.in_transaction)

    # Opening an index

    def check_can_hold_index(self, tables: Sequence[str]) -> None:
        name = self.database.name
        if self._pragma("encoding") != "UTF-8":  # `concatenate_blobs` would garble signatures.
            raise errors.NotAnIndexError(f"{name} is in UTF-16. An index needs UTF-8.")
        if not self._is_own:
            return
        is_foreign = tables or self._pragma("application_id") not in (0, APPLICATION_ID)
        if is_foreign and not index_prefixes(tables):
            raise errors.NotAnIndexError(
                f"{name} is another program's SQLite database, not a neardex index. To keep"
                " an index inside it, pass its SQLAlchemy Engine to Index."
            )
        # SQLite takes a file of one byte for an empty database, and would write over it.
        self._check_not_truncated()

    def before_creating(self, tables: Sequence[str], row_bytes: int) -> None:
        if self._is_own and not tables:
            # A page holds only whole rows, so it must fit about a dozen to waste little space.
            # Beyond that, smaller pages commit faster.
            smallest = 32768 if self.database.is_temporary else 8192  # It has only large commits.
            page_size = min(max(1 << (12 * row_bytes).bit_length(), smallest), 65536)
            self._pragma(f"page_size = {page_size}")
            self._set_journal_mode(self._journal or "wal")

    def after_creating(self, earlier_tables: Sequence[str]) -> None:
        if self._is_own and not earlier_tables:
            self._pragma(f"application_id = {APPLICATION_ID}")

    def after_opening(self) -> None:
        self._check_not_truncated()
        if self._is_own and self._journal and not self.database.read_only:
            self._set_journal_mode(self._journal)

    def _check_not_truncated(self) -> None:
        """SQLite notices missing pages, but it reads a missing part of the last one as zeros."""
        if file := self.database.file:
            size = file_size(file)
            # The size is read again in case another process is writing the file right now.
            if size % self._pragma("page_size") and not has_log(file) and size == file_size(file):
                raise errors.DamagedIndexError(
                    f"{self.database.name} is truncated, or is not a neardex index: it ends in the"
                    " middle of a page."
                )

    def _set_journal_mode(self, mode: str) -> None:
        # Switching to WAL ignores busy_timeout, so retry here.
        deadline = time.monotonic() + self.database.timeout
        while True:
            try:
                if self._pragma("journal_mode") != mode:
                    self._release_guard()  # It would keep SQLite from having the file to itself.
                    self._pragma(f"journal_mode = {mode}")
                self._guard_files()
                return
            except errors.LockTimeoutError:
                if time.monotonic() > deadline:
                    raise self.database.lock_timeout_error("another open connection") from None
                time.sleep(0.002)

    # Maintenance

    def table_names(self) -> list[str]:
        rows = self.fetch("SELECT name FROM sqlite_master WHERE type = 'table'")
        return [str(name) for (name,) in rows]

    def version(self) -> str:
        return f"SQLite {sqlite3.sqlite_version}"

    def size_bytes(self, tables: Sequence[str]) -> int:
        return int(self._pragma("page_count") * self._pragma("page_size"))

    def integrity_problems(self) -> list[str]:
        rows = self.fetch("PRAGMA integrity_check(20)")
        return [f"SQLite: {message}" for (message,) in rows if message != "ok"]

    def correct_statistics(self, tables: Sequence[str]) -> None:
        # If an application's ANALYZE found a row or two, no way of writing a lookup avoids a scan.
        if not self.fetch("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_stat1'"):
            return
        self.execute(
            "UPDATE sqlite_stat1 SET stat = '1000' || substr(stat, instr(stat || ' ', ' '))"
            f" WHERE CAST(stat AS INTEGER) < 100 AND tbl IN ({', '.join('?' * len(tables))})",
            tables,
        )
        if self.cursor.rowcount:
            self.execute("ANALYZE sqlite_master")  # This connection reads the statistics again.
            # The other connections do so only when the schema has changed.
            self.execute(f"CREATE VIEW {self.database.table_prefix}reload AS SELECT 1")
            self.execute(f"DROP VIEW {self.database.table_prefix}reload")

    def vacuum(self, tables: Sequence[str]) -> None:
        try:
            self._prepare_to_write(may_be_large=True)
            if all(map(is_own_table, self.table_names())):
                self.execute("VACUUM")
            else:  # VACUUM would renumber the other program's rows.
                self._erase_free_pages()
            # Removed text stays in the log until the log is emptied.
            if self._pragma("wal_checkpoint(TRUNCATE)"):
                raise errors.LockTimeoutError(
                    f"{self.database.name} is compacted, but a reader kept its log in use for over"
                    f" {self.database.timeout:g} s, so removed text may remain there."
                    " Compact again."
                )
        finally:
            self.rollback()

    def _erase_free_pages(self) -> None:
        """Overwrite the pages that hold no data, by filling them with zeros and freeing them."""
        table, page_size = f"{self.database.table_prefix}erasing", self._pragma("page_size")
        with self._temporary_pragma("secure_delete", 1):
            self.execute("BEGIN IMMEDIATE")
            try:
                self.execute(f"CREATE TABLE {table} (zeros)")
                while free_pages := self._pragma("freelist_count"):
                    size = min(free_pages * (page_size - 4), 2**24)
                    self.execute(f"INSERT INTO {table} VALUES (zeroblob(?))", (size,))
                self.execute(f"DROP TABLE {table}")
                self.execute("COMMIT")
            finally:
                if self.in_transaction:
                    self.execute("ROLLBACK")

    def copy_to(self, path: str) -> None:
        self.check_still_valid(for_write=True)
        with self._temporary_pragma("query_only", 0):
            self.execute("VACUUM INTO ?", (path,))
