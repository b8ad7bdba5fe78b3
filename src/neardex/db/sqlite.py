"""SQLite: finding the database file, and opening it in the right mode.

Never open the database file with Python's `open`: closing it would release SQLite's locks.
"""

import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from neardex.db import sqlite_errors, sqlite_insert
from neardex.db.database import Connection, Database
from neardex.db.sqlite_connection import SQLiteConnection
from neardex.db.sqlite_files import file_size, must_open_as_immutable
from neardex.errors import NeardexError

MEMORY = ":memory:"
TEMPORARY = ""
"""SQLite's name for a database in a temporary file, which vanishes with its connection."""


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
            self.engine.pool, sa.StaticPool | sa.SingletonThreadPool
        )

    def may_exist(self) -> bool:
        return os.path.exists(self.file) if self.file else self.uses_application_engine

    def connect(self) -> Connection:
        connection = SQLiteConnection(self, self.engine.connect(), self._journal)
        try:
            connection.configure()
        except BaseException:
            connection.close()
            raise
        return connection

    def _open(self) -> sqlite3.Connection:
        target = MEMORY if self.in_memory else TEMPORARY
        if self.file:
            target = f"{Path(self.file).as_uri()}?{self._open_mode(self.file)}"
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
        return sa.cast(sa.func.group_concat(column, sa.literal_column("''")), sa.LargeBinary)

    def json_array(self, column: Any) -> sa.ColumnElement[Any]:
        return sa.func.json_group_array(column)


def _path_in(url: sa.URL) -> str:
    path = url.database or MEMORY
    if url.query.get("mode") == "memory" or path.startswith("file::memory:"):
        return MEMORY
    return path.removeprefix("file:") if url.query.get("uri") else path
