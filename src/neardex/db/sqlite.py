"""SQLite: opening the file safely, and writing to it in turn.

Never open the database file itself from Python: closing it would drop SQLite's locks.
"""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from neardex import errors
from neardex.db import sqlite_errors, sqlite_insert
from neardex.db.database import Column, Database, Link
from neardex.db.write_lock import WriteLock

APPLICATION_ID = 0x4E445831  # "NDX1"
MEMORY, TEMPORARY = ":memory:", ""
_never_returned: list[sa.Connection] = []


class SQLiteLink(Link):
    lock: WriteLock | None = None
    stamp: object = None
    """For a file opened as immutable, how it looked at the time."""
    restore: contextlib.ExitStack | None = None
    shared = False
    spills: bool | None = None
    """Whether its temporary data may go to a file."""

    def close(self) -> None:
        try:
            if self.restore:
                self.restore.close()
            if self.lock:
                self.lock.close()
        finally:
            if self.shared and self.driver.in_transaction:
                _never_returned.append(self.connection)
            else:
                super().close()


class SQLite(Database):
    dialect = sqlite.dialect(paramstyle="named")
    # The driver cannot decode the message of an error that quotes a damaged schema.
    driver_errors = (sqlite3.Error, UnicodeDecodeError)

    def __init__(
        self, place: str | sa.Engine, timeout: float, read_only: bool, journal: str | None = None
    ) -> None:
        super().__init__(timeout, read_only)
        self._journal = journal
        if isinstance(place, sa.Engine):
            self.engine, self.borrowed = place, True
            path = place.url.database or MEMORY
            if place.url.query.get("mode") == "memory" or path.startswith("file::memory:"):
                path = MEMORY
            path = path.removeprefix("file:") if place.url.query.get("uri") else path
        else:
            path = place
            self.engine = sa.create_engine("sqlite://", creator=self._open, poolclass=sa.NullPool)
        self.name = path or "The temporary index"
        self.in_memory = path == MEMORY
        self.single = path in (MEMORY, TEMPORARY) or isinstance(
            self.engine.pool, sa.StaticPool | sa.SingletonThreadPool
        )
        self.file = None if path in (MEMORY, TEMPORARY) else os.path.realpath(path)

    def may_exist(self) -> bool:
        return os.path.exists(self.file) if self.file else self.borrowed

    def _open(self) -> sqlite3.Connection:
        target = MEMORY if self.in_memory else TEMPORARY
        if self.file:
            if self._immutable():
                mode = "immutable=1"
            elif self.read_only:
                # "ro" leaves a log behind, and "rw" would fold a crashed writer's into the file.
                mode = "mode=ro" if self._size("-wal") else "mode=rw"
            else:
                mode = "mode=rwc"
            target = f"{Path(self.file).as_uri()}?{mode}"
        return sqlite3.connect(
            target, timeout=self.timeout, isolation_level=None, check_same_thread=False, uri=True
        )

    def _size(self, suffix: str) -> int:
        try:
            return os.stat(f"{self.file}{suffix}").st_size
        except OSError:
            return 0

    def _immutable(self) -> bool:
        """SQLite reads a WAL file where it can make no log only if told it never changes."""
        return (
            self.file is not None
            and not self.borrowed
            and os.path.exists(self.file)
            and not (
                os.access(os.path.dirname(self.file), os.W_OK) and os.access(self.file, os.W_OK)
            )
            and not os.path.exists(f"{self.file}-shm")
            and not self._size("-wal")
            and not self._size("-journal")
        )

    def _stamp(self) -> object:
        status = os.stat(self.file or "")
        return status.st_size, status.st_mtime_ns

    def connect(self) -> Link:
        stamp = self._stamp() if self._immutable() else None
        link = SQLiteLink(self.engine.connect())
        try:
            if self.borrowed:
                self._borrow(link)
                return link
            # Someone with more rights may write after all, so an immutable file is opened afresh
            # each time, and looked at again after each read.
            link.stamp, link.reusable = stamp, stamp is None
            link.cursor.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                " PRAGMA cache_size = -32000; PRAGMA secure_delete = FAST;"
                " PRAGMA journal_size_limit = 67108864; PRAGMA cell_size_check = ON;"
                f" PRAGMA query_only = {int(self.read_only)};"
            )
        except BaseException:
            link.close()
            raise
        return link

    def _borrow(self, link: SQLiteLink) -> None:
        link.restore = restore = contextlib.ExitStack()
        # A connection that all share is kept, since handing it back would roll it back.
        link.reusable = link.shared = self.single
        if getattr(link.driver, "autocommit", None) is False:
            link.driver.autocommit = True
            restore.callback(setattr, link.driver, "autocommit", False)
        restore.enter_context(self._set(link, "busy_timeout", round(self.timeout * 1000)))

    @contextlib.contextmanager
    def _set(self, link: Link, pragma: str, value: int) -> Iterator[None]:
        before = self._pragma(link, pragma)
        try:
            self._pragma(link, f"{pragma} = {value}")
            yield
        finally:
            self._pragma(link, f"{pragma} = {before}")

    @staticmethod
    def _pragma(link: Link, pragma: str) -> Any:
        rows = link.cursor.execute(f"PRAGMA {pragma}").fetchall()
        return rows[0][0] if rows else None

    def refuse_if_foreign(self, link: Link, tables: Sequence[str]) -> None:
        if self._pragma(link, "encoding") != "UTF-8":  # `gathered` would garble signatures.
            raise errors.NotAnIndexError(f"{self.name} is in UTF-16. An index needs UTF-8.")
        if self.borrowed:
            return
        ours = any(name.startswith("neardex_") and name.endswith("_version") for name in tables)
        if not ours and (tables or self._pragma(link, "application_id") not in (0, APPLICATION_ID)):
            raise errors.NotAnIndexError(
                f"{self.name} is another program's SQLite database, not a neardex index. To keep"
                " an index inside it, pass its SQLAlchemy Engine to Index."
            )
        # SQLite takes a file of one byte for an empty one, and would write over it.
        self._refuse_if_cut_short(link)

    def prepare(self, link: Link, tables: Sequence[str], signature_bytes: int) -> None:
        if not tables and not self.borrowed:
            # A page holds whole rows only, so it must take a good many. Small pages commit faster.
            page_size = min(max(1 << (12 * signature_bytes).bit_length(), 8192), 65536)
            self._pragma(link, f"page_size = {page_size}")
            self._set_journal(link, self._journal or "wal")

    def after_creating(self, link: Link, tables: Sequence[str]) -> None:
        if not tables and not self.borrowed:
            self._pragma(link, f"application_id = {APPLICATION_ID}")

    def after_opening(self, link: Link) -> None:
        self._refuse_if_cut_short(link)
        if self._journal and not self.read_only and not self.borrowed:
            self._set_journal(link, self._journal)

    def _refuse_if_cut_short(self, link: Link) -> None:
        """SQLite notices missing pages, but reads a missing part of the last one as zeros."""
        if not self.file:
            return
        before = self._size("")
        if (
            before % self._pragma(link, "page_size")
            and not self._size("-wal")
            and not self._size("-journal")
            and before == self._size("")
        ):
            raise errors.DamagedIndexError(
                f"{self.name} is truncated, or is not a neardex index: it ends in mid-page."
            )

    def _set_journal(self, link: Link, mode: str) -> None:
        # Switching to WAL ignores busy_timeout, so retry here.
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                self._pragma(link, f"journal_mode = {mode}")
                return
            except sqlite3.OperationalError as error:
                if (
                    sqlite_errors.code_of(error) != sqlite3.SQLITE_BUSY
                    or time.monotonic() > deadline
                ):
                    raise
                time.sleep(0.002)

    def _lock(self, link: SQLiteLink) -> None:
        if link.lock is None and self.file and self._pragma(link, "journal_mode") == "wal":
            self._pragma(link, "schema_version")  # A read, so that the log exists.
            link.lock = WriteLock.on(f"{self.file}-wal")
        if link.lock and not link.lock.acquire(self.timeout):
            raise self.lock_timeout()

    def before_writing(self, link: SQLiteLink, open_ended: bool) -> None:
        # What undoes one statement is small, and in memory it needs no temporary folder. What
        # undoes a savepoint may be as large as the index.
        if self.file and not self.borrowed and link.spills != open_ended:
            link.spills = None  # In case of an interrupt.
            self._pragma(link, f"temp_store = {'FILE' if open_ended else 'MEMORY'}")
            link.spills = open_ended

    def begin(self, link: SQLiteLink, write: bool, prefix: str) -> None:
        if write:
            self._lock(link)
        link.cursor.execute("BEGIN IMMEDIATE" if write else "BEGIN")

    def end(self, link: SQLiteLink, commit: bool) -> None:
        try:
            if commit:
                link.cursor.execute("COMMIT")
        finally:
            try:
                if link.driver.in_transaction:
                    link.cursor.execute("ROLLBACK")
            finally:
                if link.lock:
                    link.lock.release()
        if link.stamp and link.stamp != self._stamp():
            raise errors.StorageError(
                f"{self.name} changed while it was read, and this user may not take part in its"
                " locking. Try again, or get write access to its folder."
            )

    def in_transaction(self, link: Link) -> bool:
        return bool(link.driver.in_transaction)

    def explain(self, error: BaseException, link: Link | None) -> errors.NeardexError:
        return sqlite_errors.explain(error, self)

    def listed(self, parameter: str, kind: Any) -> sa.TableValuedAlias:
        return sa.func.json_each(sa.bindparam(parameter)).table_valued("value")

    def gathered(self, column: Any, binary: bool) -> sa.ColumnElement[Any]:
        if binary:
            return sa.cast(sa.func.group_concat(column, sa.literal_column("''")), sa.LargeBinary)
        return sa.func.json_group_array(column)

    def as_list(self, values: Sequence[Any]) -> str:
        return sqlite_insert.to_json(values).decode()

    def insert(self, link: Link, table: sa.TableClause, columns: Sequence[Column]) -> None:
        sqlite_insert.insert(link.cursor, table.name, columns)

    def table_names(self, link: Link) -> list[str]:
        rows = link.cursor.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        return [str(name) for (name,) in rows.fetchall()]

    def describe(self, link: Link, tables: Sequence[str]) -> tuple[str, int]:
        size = self._pragma(link, "page_count") * self._pragma(link, "page_size")
        return f"SQLite {sqlite3.sqlite_version}", size

    def integrity_problems(self, link: Link) -> list[str]:
        rows = link.cursor.execute("PRAGMA integrity_check(20)").fetchall()
        return [f"SQLite: {message}" for (message,) in rows if message != "ok"]

    def vacuum(self, link: SQLiteLink, tables: Sequence[str]) -> None:
        try:
            self._lock(link)
            self.before_writing(link, open_ended=True)
            link.cursor.execute("VACUUM")
            # Only an emptied log is free of what was removed.
            if self._pragma(link, "wal_checkpoint(TRUNCATE)"):
                raise errors.LockTimeoutError(
                    f"{self.name} is compacted, but a reader kept its log in use for over"
                    f" {self.timeout:g} s, so removed text may linger there. Compact again."
                )
        finally:
            self.end(link, commit=False)

    def copier(self) -> Callable[[Link, Path], None]:
        return self._copy

    def _copy(self, link: Link, path: Path) -> None:
        with self._set(link, "query_only", 0):
            link.cursor.execute("VACUUM INTO ?", (str(path.absolute()),))
