"""SQLite: opening a database in the right mode, running statements on it, and its errors."""

import contextlib
import os
import re
import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from neardex import errors
from neardex.db import sqlite_file, sqlite_insert
from neardex.db.database import Column, Connection, Database, Handle, Owner, keep_forever
from neardex.db.sqlite_file import file_size, file_uri, pragma, temporary_pragma
from neardex.outputs import FileIdentity, file_identity

OLDEST_VERSION = (3, 34)
MEMORY = ":memory:"
TEMPORARY = ""
"""SQLite's name for a database in a temporary file, which vanishes with its connection."""

_APPLICATION_ID = int.from_bytes(b"NDX1")
# With a write-ahead log EXTRA equals FULL. A rollback journal is durable only with EXTRA.
_DURABILITY = (
    "synchronous = EXTRA",
    "fullfsync = ON",
    "secure_delete = FAST",
    "cell_size_check = ON",
)
_SIZES = "cache_size = -32000", "journal_size_limit = 67108864"
# In older versions `group_concat` stops at a zero byte, so blobs have to travel as hexadecimal.
_CONCATENATES_BLOBS = sqlite3.sqlite_version_info >= (3, 37, 2)
# The driver raises UnicodeDecodeError if the message of an error quotes a damaged schema.
_DRIVER_ERRORS = (sqlite3.Error, UnicodeDecodeError)
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH)
_TABLE_NAMES = "SELECT name FROM sqlite_master WHERE type = 'table'"
_READ_CHECK_SECONDS = 0.05
_GLOB = "*:[0-9]*:" + "[0-9a-f]" * 12
_RETRY_ADVICE = (
    "Roll back and try again. To prevent it, write before you read, or begin with BEGIN IMMEDIATE"
    ' (in Django, "transaction_mode": "IMMEDIATE").'
)


def is_own_table(name: str) -> bool:
    """Say whether a table belongs to some index, or to SQLite itself."""
    return name.startswith(("neardex_", "sqlite_"))


def index_prefixes(table_names: Sequence[str]) -> list[str]:
    """Return the table prefix of each index that has tables among these."""
    return re.findall(r"(?m)^(neardex_.*)version$", "\n".join(table_names))


class SQLite(Database):
    dialect = "sqlite"
    file_identity: FileIdentity | None = None
    """Which file the name led to when the index was opened."""

    def __init__(
        self,
        path: str,
        table_prefix: str,
        timeout: float,
        read_only: bool,
        journal: str | None = None,
        engine: Any = None,
    ) -> None:
        super().__init__(table_prefix, timeout, read_only)
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            raise errors.StorageError(
                f"neardex needs SQLite {'.'.join(map(str, OLDEST_VERSION))} or newer, and this"
                f" Python has {sqlite3.sqlite_version}. Use a newer build of Python, or PostgreSQL."
            )
        self.journal, self.engine, self.name = journal, engine, path or "The temporary index"
        self.in_memory, self.is_temporary = path == MEMORY, path == TEMPORARY
        self.file = None if path in (MEMORY, TEMPORARY) else os.path.realpath(path)
        self.has_one_connection = self.file is None or self.engine_shares_connection

    def fragments(self) -> dict[str, str]:
        as_blob = "CAST(group_concat(signature, '') AS blob)"
        as_text = "group_concat(hex(signature), '')"
        return dict.fromkeys(("numbers", "names"), "json_each(?) AS listed") | {
            "json_array": "json_group_array",
            "joined_signatures": as_blob if _CONCATENATES_BLOBS else as_text,
            "id_is_generated": f"(id GLOB '{_GLOB}' OR id GLOB '{_GLOB}@*')",
            "table_names": _TABLE_NAMES,
            "product": "'SQLite ' || sqlite_version()",
            "size": "(SELECT page_count * page_size FROM pragma_page_count, pragma_page_size)",
        }

    def may_exist(self) -> bool:
        return os.path.exists(self.file) if self.file else self.engine is not None

    def connect(self) -> Connection:
        file = self.file
        if file and self.file_identity not in (None, file_identity(file)):
            raise self.moved_error()
        if self.engine:
            return self._connect_through(self.engine)
        target = f"{file_uri(file)}?{self._open_mode(file)}" if file else MEMORY * self.in_memory
        try:
            with sqlite_file.before_opening(file) if file else contextlib.nullcontext():
                driver = sqlite3.connect(
                    target,
                    timeout=self.timeout,
                    isolation_level=None,
                    check_same_thread=False,
                    uri=True,
                )
        except _DRIVER_ERRORS as error:
            raise self.translate_error(error) from None
        connection = self.wrap(Handle(Owner.INDEX, driver, driver, "sqlite3"))
        try:
            connection.configure(is_immutable=target.endswith("immutable=1"))
        except BaseException:
            connection.close()
            raise
        return connection

    def _open_mode(self, file: str) -> str:
        if sqlite_file.must_open_as_immutable(file):
            return "immutable=1"
        if not self.read_only:
            return "mode=rwc"
        # A reader must leave the files as it found them. "ro" would leave a new, empty log behind,
        # and "rw" would move the log of a crashed writer into the database file.
        return "mode=ro" if file_size(f"{file}-wal") else "mode=rw"

    def wrap(self, handle: Handle) -> "SQLiteConnection":
        if "sqlite" not in handle.driver_name:
            raise self.other_database_error("PostgreSQL")
        return SQLiteConnection(self, handle)

    def encode_list(self, values: Sequence[Any]) -> str:
        return sqlite_insert.to_json(values).decode()

    def inspect_closed_file(self) -> tuple[list[str], str]:
        """Return the tables and the journal mode of a file, or raise if a process has it open."""
        assert self.file is not None
        in_use = errors.StorageError(
            f"{self.name} is open in some process. Close it there, and try again."
        )
        if sqlite_file.is_open_anywhere(self.file):
            raise in_use
        try:
            target = f"{file_uri(self.file)}?mode=rw"
            with contextlib.closing(sqlite3.connect(target, timeout=1, uri=True)) as connection:
                connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
                names = [str(name) for (name,) in connection.execute(_TABLE_NAMES)]
                return names, connection.execute("PRAGMA journal_mode").fetchone()[0]
        except _DRIVER_ERRORS as error:
            if isinstance(self.translate_error(error), errors.LockTimeoutError):
                raise in_use from None
            return [], "wal"  # It is missing, or too damaged to tell.

    def moved_error(self) -> errors.StorageError:
        return errors.StorageError(
            f"{self.name}, or its -wal file, was renamed, replaced or deleted while it was open."
            " Everything that was committed is in the original file. Close this index, and open it"
            " again."
        )

    def translate_error(self, error: BaseException) -> errors.NeardexError:
        extended_code = int(getattr(error, "sqlite_errorcode", None) or 0)
        code, name = extended_code & 0xFF, self.name
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return self.lock_timeout_error()
        if code == sqlite3.SQLITE_NOTADB:
            return errors.NotAnIndexError(
                f"{name} is not a neardex index: it is not a SQLite file."
            )
        if code == sqlite3.SQLITE_READONLY:
            return errors.ReadOnlyError(f"{name} cannot be written: it or its folder is read-only.")
        if code == sqlite3.SQLITE_FULL or extended_code == sqlite3.SQLITE_IOERR_WRITE:
            return errors.DiskFullError(
                f"{name} could not be written: the disk is full, or the file is at a size limit"
                f" ({error}). Earlier commits are safe."
            )
        if code == sqlite3.SQLITE_CANTOPEN:
            return _cannot_open(name, self.file or "")
        detail = ascii(str(error))[1:-1][:200]
        # An error with no code comes from the driver, which could not decode what was stored.
        if code in _DAMAGE_CODES or not (code or isinstance(error, sqlite3.ProgrammingError)):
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


def file_of(handle: Handle) -> str:
    """Return the path of a connection's database, which is empty if it has no file."""
    connection = SQLite(MEMORY, "", 0, read_only=True).wrap(handle)
    return os.fsdecode(connection.fetch("PRAGMA database_list")[0][2])


class SQLiteConnection(Connection):
    database: SQLite
    begin_read, begin_write = "BEGIN", "BEGIN IMMEDIATE"
    driver_errors = _DRIVER_ERRORS
    _file: sqlite_file.OpenFile | None = None
    _immutable_as_of: tuple[int, int] | None = None
    _temp_store: str | None = None
    _next_check = 0.0

    def __init__(self, database: SQLite, handle: Handle) -> None:
        super().__init__(database, handle)
        self._open_cursor()
        if handle.owner is not Owner.CALLER and database.file:
            database.file_identity = database.file_identity or file_identity(database.file)
            self._file = sqlite_file.OpenFile(self, database.file, database.file_identity)

    def _open_cursor(self) -> None:
        try:
            self.cursor = self.handle.dbapi.cursor()
        except _DRIVER_ERRORS as error:
            raise self.translate_error(error) from None
        if isinstance(self.cursor, sqlite3.Cursor):
            self.cursor.row_factory = None

    def configure(self, is_immutable: bool) -> None:
        """Apply the settings of a connection that the index has opened."""
        for each in (*_DURABILITY, *_SIZES, f"query_only = {int(self.database.read_only)}"):
            pragma(self, each)
        if is_immutable:
            # A user with more rights may write the file after all. So it is opened afresh for each
            # transaction, and at the end of each we check that it did not change.
            self._immutable_as_of, self._file = self._size_and_time(), None
            self.reusable, self.needs_transaction = False, True
        elif self._file:
            self._file.guard()

    def _size_and_time(self) -> tuple[int, int]:
        status = os.stat(self.database.file or "")
        return status.st_size, status.st_mtime_ns

    def prepare(self) -> None:
        if self.owner is not Owner.INDEX:
            self._adapt_application_connection()
        if self._file and time.monotonic() > self._next_check:
            self._check_not_moved()  # A read of a moved file does no harm, so it checks seldom.

    def _adapt_application_connection(self) -> None:
        database, driver = self.database, self.driver
        if driver.text_factory is not str:
            self._set_attribute("text_factory", str)
        if self.owner is Owner.ENGINE:
            # With autocommit=False a transaction is always open, and changing that commits it.
            if getattr(driver, "autocommit", None) is False and self._transaction_is_unused():
                self._set_attribute("autocommit", True)
            if driver.in_transaction:
                raise database.shared_connection_error()
            return self._set_pragma("busy_timeout", round(database.timeout * 1000))
        file = self.fetch("PRAGMA database_list")[0][2]
        if file and database.file_identity:
            is_same = file_identity(file) == database.file_identity
        else:
            is_same = database.file == (os.path.realpath(file) if file else None)
        if not is_same:
            raise database.other_database_error(file or "a database in memory")
        database.file_identity = database.file_identity or file_identity(file)

    def _transaction_is_unused(self) -> bool:
        """SQLite refuses a checkpoint inside a transaction that has read or written anything."""
        with contextlib.suppress(errors.LockTimeoutError):
            pragma(self, "wal_checkpoint(PASSIVE)")
            return True
        return False

    def _set_pragma(self, name: str, value: int | str) -> None:
        """Change a pragma until `restore`."""
        self._original_settings.setdefault(name, pragma(self, name))
        pragma(self, f"{name} = {value}")

    def _statements_that_restore(self) -> list[str]:
        settings, self._original_settings = self._original_settings, {}
        return [f"PRAGMA {name} = {value}" for name, value in settings.items()]

    def _check_not_moved(self) -> None:
        if self._file and self._file.has_moved():
            self.reusable = False
            self.database.file_identity = (0, 0)  # No file has this, so nothing reconnects.
            raise self.database.moved_error()
        self._next_check = time.monotonic() + _READ_CHECK_SECONDS

    def close(self) -> None:
        try:
            if self._file:
                if self.owner is Owner.INDEX:
                    self._file.has_moved()  # If it has, this saves what is in the log.
                self._file.close()
        finally:
            super().close()
            sqlite_file.close_spare_descriptors()

    def close_inherited(self) -> bool:
        # While it is open, SQLite believes that this process holds the parent's locks, and takes
        # none for a new connection to the same file.
        keep_forever(self)
        if not (self.owner is Owner.INDEX and self._file and self.database.file):
            return False
        with sqlite_file.preventing_cleanup(self.database.file) as is_safe:
            if is_safe:
                self.cursor.close()
                self.driver.close()
                self._file.close(inherited=True)
            return is_safe

    # Statements

    def execute_plain(self, *statements: str) -> None:
        for statement in statements:
            self.execute(statement)

    def _insert(self, table: str, columns: Sequence[Column]) -> None:
        sqlite_insert.insert(self.cursor, table, columns)

    def translate_error(self, error: BaseException) -> errors.NeardexError:
        name = self.database.name  # Three errors need other advice on a caller's connection.
        code = self.owner is Owner.CALLER and getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_BUSY_SNAPSHOT:
            return errors.TransactionConflictError(
                f"Another writer has changed {name} since this transaction first read it, so SQLite"
                f" cannot let it write (SQLITE_BUSY_SNAPSHOT). {_RETRY_ADVICE}"
            )
        if code == sqlite3.SQLITE_BUSY and "in progress" in str(error):
            return errors.InvalidValueError(
                "The application's connection is in the middle of a statement that writes, such as"
                " INSERT ... RETURNING. Fetch all of its rows before you call the index."
            )
        if code == sqlite3.SQLITE_BUSY:
            return errors.LockTimeoutError(
                f"{name} is locked by another connection. SQLite waits for the timeout of the"
                f" application's connection, but not at all once a transaction has read."
                f" {_RETRY_ADVICE}"
            )
        return self.database.translate_error(error)

    # Transactions

    @property
    def in_transaction(self) -> bool:
        return bool(self.driver.in_transaction)

    def joins_transaction(self) -> bool:
        if self.owner is Owner.CALLER:
            # This fails if a statement of the caller's is unfinished, which a rollback would undo.
            self.execute_plain("SAVEPOINT neardex", "RELEASE neardex")
        return bool(self.driver.in_transaction)

    def commits_own_writes(self) -> bool:
        # Unless it is in autocommit mode, the driver would have begun the caller's transaction at
        # the first change. A write does that a little sooner, and leaves the transaction open.
        if self.owner is not Owner.CALLER or self.handle.dbapi.isolation_level is None:
            return True
        return getattr(self.driver, "autocommit", None) is True

    def begin(self, statement: str, write: bool, may_be_large: bool) -> None:
        if statement == self.begin_write:
            self._lock(may_be_large)
        self.execute(statement)
        if write and self.owner is not Owner.INDEX:
            if statement != self.begin_write and self.database.is_open:
                # Writing nothing, before any read, makes SQLite wait for the lock if it still can.
                self.execute(f"DELETE FROM {self.database.table_name('version')} WHERE 0")
            if not pragma(self, "secure_delete"):
                self._set_pragma("secure_delete", "FAST")

    def _lock(self, may_be_large: bool) -> None:
        if not self._file:
            return
        # The data that undoes one statement is small, and keeping it in memory means that no
        # temporary folder is needed. The data that undoes a savepoint can be as large as the index.
        temp_store = "FILE" if may_be_large else "MEMORY"
        if self._temp_store != temp_store and self.owner is Owner.INDEX:
            self._temp_store = None  # It stays unknown if the next line is interrupted.
            pragma(self, f"temp_store = {temp_store}")
            self._temp_store = temp_store
        self._file.lock()
        self._check_not_moved()

    def end(self, statements: Sequence[str], failed: bool) -> None:
        if failed:
            self._open_cursor()  # Cancelling an asyncio task closes the old one.
        try:
            # A cancelled asyncio task may leave its BEGIN waiting, so a caller's is always undone.
            if not failed or self.driver.in_transaction or self.owner is Owner.CALLER:
                self.execute_plain(*statements)
        except errors.LockTimeoutError:
            # With a rollback journal, a commit waits for readers.
            raise self.database.lock_timeout_error("a reader's unfinished SELECT") from None
        finally:
            if self._file and not self.driver.in_transaction:
                self._file.unlock(committed=not failed)
        if self._immutable_as_of and self._immutable_as_of != self._size_and_time():
            raise errors.StorageError(
                f"{self.database.name} changed while it was being read, and this user cannot lock"
                " it. Try again, or get write access to its folder."
            )

    # Opening an index

    def before_creating(self, tables: Sequence[str], row_bytes: int | None) -> None:
        name = self.database.name
        if pragma(self, "encoding") != "UTF-8":  # Joining blobs would garble signatures.
            raise errors.NotAnIndexError(f"{name} is in UTF-16. An index needs UTF-8.")
        if self.owner is not Owner.INDEX:
            return
        is_foreign = tables or pragma(self, "application_id") not in (0, _APPLICATION_ID)
        if is_foreign and not index_prefixes(tables):
            raise errors.NotAnIndexError(
                f"{name} is another program's SQLite database, not a neardex index. To keep"
                " an index inside it, pass its SQLAlchemy Engine to Index."
            )
        # SQLite takes a file of one byte for an empty database, and would write over it.
        self._check_not_truncated()
        if row_bytes and not tables:
            # A page holds only whole rows, so it must fit about a dozen to waste little space.
            # Beyond that, smaller pages commit faster.
            smallest = 32768 if self.database.is_temporary else 8192  # It has only large commits.
            page_size = min(max(1 << (12 * row_bytes).bit_length(), smallest), 65536)
            pragma(self, f"page_size = {page_size}")
            self._set_journal_mode(self.database.journal or "wal")

    def migrate(self, statements: Sequence[str], is_new: bool) -> None:
        if self.owner is Owner.INDEX and not self.table_names():
            pragma(self, f"application_id = {_APPLICATION_ID}")
        # With this setting, the application's views do not follow a table to its new name.
        with temporary_pragma(self, "legacy_alter_table", 1):
            for statement in statements:
                self.execute_plain(statement)

    def after_opening(self) -> None:
        self._check_not_truncated()
        if self.owner is Owner.INDEX and self.database.journal and not self.database.read_only:
            self._set_journal_mode(self.database.journal)

    def _check_not_truncated(self) -> None:
        """SQLite notices missing pages, but it reads a missing part of the last one as zeros."""
        if file := self.database.file:
            size = file_size(file)
            is_cut = size % pragma(self, "page_size") and not sqlite_file.has_log(file)
            if is_cut and size == file_size(file):  # Another process may be writing it right now.
                raise errors.DamagedIndexError(
                    f"{self.database.name} is truncated, or is not a neardex index: it ends in the"
                    " middle of a page."
                )

    def _set_journal_mode(self, mode: str) -> None:
        # Switching to WAL ignores busy_timeout, so retry here.
        deadline = time.monotonic() + self.database.timeout
        while self._file:
            try:
                if pragma(self, "journal_mode") != mode:
                    # The guard would keep SQLite from having the file to itself.
                    sqlite_file.release(self._file.guard_descriptors)
                    pragma(self, f"journal_mode = {mode}")
                return self._file.guard()
            except errors.LockTimeoutError:
                if time.monotonic() > deadline:
                    raise self.database.lock_timeout_error("another open connection") from None
                time.sleep(0.002)

    # Maintenance

    def table_names(self) -> list[str]:
        return [str(name) for (name,) in self.fetch(_TABLE_NAMES)]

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
            view = self.database.table_name("reload")
            self.execute_plain(f"CREATE VIEW {view} AS SELECT 1", f"DROP VIEW {view}")

    def vacuum(self, tables: Sequence[str]) -> None:
        try:
            self._lock(may_be_large=True)
            if all(map(is_own_table, self.table_names())):
                self.execute("VACUUM")
            else:  # VACUUM would renumber the other program's rows.
                self._erase_free_pages()
            # Removed text stays in the log until the log is emptied.
            if pragma(self, "wal_checkpoint(TRUNCATE)"):
                raise errors.LockTimeoutError(
                    f"{self.database.name} is compacted, but a reader kept its log in use for over"
                    f" {self.database.timeout:g} s, so removed text may remain there."
                    " Compact again."
                )
        finally:
            self.end(["ROLLBACK"], failed=True)

    def _erase_free_pages(self) -> None:
        """Overwrite the pages that hold no data, by filling them with zeros and freeing them."""
        table, page_size = self.database.table_name("erasing"), pragma(self, "page_size")
        with temporary_pragma(self, "secure_delete", 1):
            self.execute_plain("BEGIN IMMEDIATE", f"CREATE TABLE {table} (zeros)")
            while free_pages := pragma(self, "freelist_count"):
                size = min(free_pages * (page_size - 4), 2**24)
                self.execute(f"INSERT INTO {table} VALUES (zeroblob(?))", (size,))
            self.execute_plain(f"DROP TABLE {table}", "COMMIT")

    def copy_to(self, path: str) -> None:
        self._check_not_moved()
        with temporary_pragma(self, "query_only", 0):
            self.execute("VACUUM INTO ?", (path,))
