"""SQLite: finding the database file, and opening it in the right mode.

Never open the database file with Python's `open`: closing it would release SQLite's locks.
"""

import contextlib
import os
import sqlite3
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.compiler import compiles

from neardex.db import sqlite_errors, sqlite_guard, sqlite_insert
from neardex.db.caller import CallerConnection
from neardex.db.database import Connection, Database
from neardex.db.sqlite_connection import SQLiteConnection
from neardex.db.sqlite_files import file_size, file_uri, moved_error, must_open_as_immutable
from neardex.db.sqlite_joined import JoinedSQLite
from neardex.errors import LockTimeoutError, NeardexError, StorageError
from neardex.outputs import file_identity

OLDEST_VERSION = (3, 34)
# In older versions `group_concat` stops at a zero byte, so blobs have to travel as hexadecimal.
_CONCATENATES_BLOBS = sqlite3.sqlite_version_info >= (3, 37, 2)

MEMORY = ":memory:"
TEMPORARY = ""
"""SQLite's name for a database in a temporary file, which vanishes with its connection."""


class ClosedFile(NamedTuple):
    tables: list[str]
    journal_mode: str


class _CrossJoin(sa.Join):
    """SQLite keeps the order of a CROSS JOIN, whatever statistics an ANALYZE has left behind."""

    inherit_cache = True


@compiles(_CrossJoin)
def _compile_cross_join(join: _CrossJoin, compiler: Any, **options: Any) -> str:
    sql: str = compiler.visit_join(join, **options)
    return sql.replace(" JOIN ", " CROSS JOIN ", 1)


class SQLite(Database):
    dialect = sqlite.dialect(paramstyle="named")
    # The driver raises UnicodeDecodeError if the message of an error quotes a damaged schema.
    driver_errors = (sqlite3.Error, UnicodeDecodeError)

    def __init__(
        self,
        location: str | sa.Engine,
        table_prefix: str,
        timeout: float,
        read_only: bool,
        journal: str | None = None,
    ) -> None:
        super().__init__(table_prefix, timeout, read_only)
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            raise StorageError(
                f"neardex needs SQLite {'.'.join(map(str, OLDEST_VERSION))} or newer, and this"
                f" Python has {sqlite3.sqlite_version}. Use a newer build of Python, or PostgreSQL."
            )
        self._journal = journal
        if isinstance(location, sa.Engine):
            self.engine, self.uses_application_engine = location, True
            path = _path_in(location.url)
        else:
            path = location
            self.engine = sa.create_engine("sqlite://", creator=self._open, poolclass=sa.NullPool)
        self.name = path or "The temporary index"
        self.in_memory, self.is_temporary = path == MEMORY, path == TEMPORARY
        self.file = None if path in (MEMORY, TEMPORARY) else os.path.realpath(path)
        self.has_one_connection = self.file is None or isinstance(
            self.engine.pool, sa.StaticPool | sa.pool.SingletonThreadPool
        )

    def may_exist(self) -> bool:
        return os.path.exists(self.file) if self.file else self.uses_application_engine

    def _connect(self) -> Connection:
        if self.file and self.file_identity not in (None, file_identity(self.file)):
            raise moved_error(self.name)
        if self.file and not self.uses_application_engine:
            with sqlite_guard.before_opening(self.file):
                wrapper = self.engine.connect()
        else:
            wrapper = self.engine.connect()
        driver: Any = wrapper.connection.driver_connection
        connection = SQLiteConnection(self, driver, driver.cursor())
        try:
            connection.configure(wrapper, self._journal)
        except BaseException:
            connection.close()
            raise
        return connection

    def join(self, connection: CallerConnection) -> JoinedSQLite:
        if not connection.is_sqlite:
            raise self.other_database_error("PostgreSQL")
        return JoinedSQLite(self, connection)

    def inspect_closed_file(self) -> ClosedFile:
        """Describe a file that is about to be replaced, or raise if a process has it open."""
        assert self.file is not None
        in_use = StorageError(
            f"{self.name} is open in some process. Close it there, and try again."
        )
        if sqlite_guard.is_open_anywhere(self.file):
            raise in_use
        try:
            target = f"{file_uri(self.file)}?mode=rw"
            with contextlib.closing(sqlite3.connect(target, timeout=1, uri=True)) as connection:
                connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
                tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
                names = [str(name) for (name,) in tables]
                return ClosedFile(names, connection.execute("PRAGMA journal_mode").fetchone()[0])
        except self.driver_errors as error:
            if isinstance(self.translate_error(error, None), LockTimeoutError):
                raise in_use from None
            return ClosedFile([], "wal")  # It is missing, or too damaged to tell.

    def _open(self) -> sqlite3.Connection:
        target = MEMORY if self.in_memory else TEMPORARY
        if self.file:
            target = f"{file_uri(self.file)}?{self._open_mode(self.file)}"
        return sqlite3.connect(
            target, timeout=self.timeout, isolation_level=None, check_same_thread=False, uri=True
        )

    def _open_mode(self, file: str) -> str:
        if must_open_as_immutable(file):
            return "immutable=1"
        if not self.read_only:
            return "mode=rwc"
        # A reader must leave the files as it found them. "ro" would leave a new, empty log behind,
        # and "rw" would move the log of a crashed writer into the database file.
        return "mode=ro" if file_size(f"{file}-wal") else "mode=rw"

    def translate_error(self, error: BaseException, connection: Connection | None) -> NeardexError:
        return sqlite_errors.translate(error, self)

    def list_as_table(self, parameter: str, item_type: Any) -> sa.TableValuedAlias:
        return sa.func.json_each(sa.bindparam(parameter)).table_valued("value")

    def encode_list(self, values: Sequence[Any]) -> str:
        return sqlite_insert.to_json(values).decode()

    def concatenate_blobs(self, column: Any) -> sa.ColumnElement[Any]:
        if not _CONCATENATES_BLOBS:
            return sa.func.group_concat(sa.func.hex(column), sa.literal_column("''"))
        return sa.cast(sa.func.group_concat(column, sa.literal_column("''")), sa.LargeBinary)

    def decode_blobs(self, value: Any) -> bytes:
        return bytes.fromhex(value) if isinstance(value, str) else super().decode_blobs(value)

    def join_in_order(self, first: Any, second: Any, condition: Any) -> sa.Join:
        return _CrossJoin(first, second, condition)

    def json_array(self, column: Any) -> sa.ColumnElement[Any]:
        return sa.func.json_group_array(column)


def _path_in(url: sa.URL) -> str:
    path = url.database or MEMORY
    if url.query.get("mode") == "memory" or path.startswith("file::memory:"):
        return MEMORY
    return path.removeprefix("file:") if url.query.get("uri") else path
