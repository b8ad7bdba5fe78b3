"""The interface that SQLite and PostgreSQL both implement: a `Database` and its `Connection`s."""

import abc
import ctypes
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from neardex.db.columns import Column
from neardex.errors import InvalidValueError, LockTimeoutError, NeardexError

if TYPE_CHECKING:
    from neardex.db.caller import CallerConnection
    from neardex.db.joined import JoinedConnection


def is_own_table(name: str) -> bool:
    """Say whether a table belongs to some index, or to SQLite itself."""
    return name.startswith(("neardex_", "sqlite_"))


def index_prefixes(table_names: Iterable[str]) -> list[str]:
    """Return the table prefix of each index that has tables among these."""
    versions = (name for name in table_names if is_own_table(name) and name.endswith("_version"))
    return [name.removesuffix("version") for name in versions]


def keep_forever(*objects: object) -> None:
    """Take references that are never released, so that not even the interpreter's exit closes."""
    for each in objects:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))


class Database(abc.ABC):
    """Where one index is kept: how to connect to it, and how to write SQL for it."""

    name: str
    """What messages call it. It never includes a password."""
    dialect: sa.Dialect
    engine: sa.Engine
    """A server has none if it is reached only through the application's connections."""
    driver_errors: tuple[type[Exception], ...]
    """The exceptions that the driver raises."""
    uses_application_engine = False
    """If so, each connection goes back to the application after use, with its settings restored."""
    has_one_connection = False
    """If so, the data lives inside a single connection, and threads take turns with it."""
    max_connections = 32
    """How many connections one index may have open, unless an application's engine limits them."""
    is_server = False
    schema: str | None = None
    """On a server, the schema of the index's tables. The first connection decides it."""
    is_open = False
    """Whether the index's tables are known to exist."""
    in_memory = False
    is_temporary = False
    file: str | None = None
    file_identity: tuple[int, int] | None = None
    """Which file that name led to when the index was opened."""

    def __init__(self, table_prefix: str, timeout: float, read_only: bool) -> None:
        self.table_prefix = table_prefix
        self.timeout = timeout
        self.read_only = read_only

    def shares_write_lock_with(self, other: "Database") -> bool:
        if self.is_server:
            mine = self.name, self.schema, self.table_prefix
            return mine == (other.name, other.schema, other.table_prefix)
        return self.file is not None and self.file == other.file

    def lock_timeout_error(self, holder: str | None = None) -> LockTimeoutError:
        """Explain a wait for a lock. Unless `holder` is given, it is some write transaction."""
        advice = "Try again, or wait longer with a larger timeout."
        if self._application_may_hold_lock():
            holder = holder or "an open transaction"
            advice = (
                "Another connection of the application's engine is in use. If it is this thread's,"
                " the index was waiting for you: call it through `using`, or commit first."
                " Otherwise try again, or wait longer with a larger timeout."
            )
        return LockTimeoutError(
            f"{self.name} is locked: {holder or 'another writer'} held it for over"
            f" {self.timeout:g} s. {advice}"
        )

    def _application_may_hold_lock(self) -> bool:
        pool = self.engine.pool if self.file or self.is_server else None
        return isinstance(pool, sa.QueuePool) and pool.checkedout() > 1

    def other_database_error(self, found: str) -> InvalidValueError:
        return InvalidValueError(
            f"This index is in {self.name}, but the connection leads to {found}. Pass a connection"
            " to the index's own database and schema, or open one Index for each."
        )

    def pool_timeout_error(self) -> LockTimeoutError:
        """Explain a wait for one of the index's own connections."""
        busy = f"all {self.max_connections} connections of this Index were"
        if self.has_one_connection:
            busy = "its only connection was"
        more = " raise pool_size in the URL," if self.is_server else ""
        return LockTimeoutError(
            f"{self.name} is busy: {busy} in use for over {self.timeout:g} s."
            f" Use fewer threads,{more} or wait longer with a larger timeout."
        )

    def may_exist(self) -> bool:
        """Return False if connecting would create the database."""
        return True

    def connect(self) -> "Connection":
        """Open a new connection, or take one from the application's engine."""
        try:
            return self._connect()
        except sa.exc.TimeoutError as error:
            raise LockTimeoutError(
                f"The application's engine had no free connection for {self.name}"
                f" ({error.args[0]}). Return connections to its pool sooner, or enlarge the pool."
            ) from None
        except sa.exc.DBAPIError as error:
            raise self.translate_error(error.orig or error, None) from None
        except self.driver_errors as error:
            raise self.translate_error(error, None) from None

    @abc.abstractmethod
    def _connect(self) -> "Connection": ...

    @abc.abstractmethod
    def join(self, connection: "CallerConnection") -> "JoinedConnection":
        """Wrap an application's connection for one call."""

    @abc.abstractmethod
    def translate_error(
        self, error: BaseException, connection: "Connection | None"
    ) -> NeardexError:
        """Turn a driver's error into one of ours. `connection` is None if connecting failed."""

    @abc.abstractmethod
    def list_as_table(self, parameter: str, item_type: Any) -> sa.TableValuedAlias:
        """Build SQL that reads a list, bound as one parameter, as a table with a `value` column."""

    @abc.abstractmethod
    def encode_list(self, values: Sequence[Any]) -> Any:
        """Return what to bind to the parameter of `list_as_table`."""

    @abc.abstractmethod
    def concatenate_blobs(self, column: Any) -> sa.ColumnElement[Any]:
        """Build the aggregate that joins all the blobs of a column into one."""

    def decode_blobs(self, value: Any) -> bytes:
        """Return the bytes that `concatenate_blobs` stands for, given what was fetched."""
        blob: bytes = value
        return blob

    def join_in_order(self, first: Any, second: Any, condition: Any) -> sa.Join:
        """Build a join that looks up the rows of `first` in `second`, and never the reverse."""
        return sa.join(first, second, condition)

    @abc.abstractmethod
    def json_array(self, column: Any) -> sa.ColumnElement[Any]:
        """Build the aggregate that gives all the values of a column as one JSON array."""


class Connection(abc.ABC):
    """One open connection. Its methods raise neardex's errors, never the driver's.

    Statements run on the driver's own cursor, because a query takes twice as long through
    SQLAlchemy.
    """

    def __init__(self, database: Database, driver: Any, cursor: Any) -> None:
        self.database, self.driver, self.cursor = database, driver, cursor
        self.driver_errors = database.driver_errors
        self.pid = os.getpid()
        self.savepoint_depth = 0
        self.reusable = True
        """Whether the pool may keep it for another use."""

    def close(self) -> None:  # noqa: B027
        """Close the connection, or give it back to the application's engine."""

    def close_inherited(self) -> bool:
        """Give up a parent process's idle connection, and say if this process may connect anew."""
        keep_forever(self)
        return True

    def fetch(self, sql: str, parameters: Any = ()) -> list[Any]:
        """Run a statement, and return all of its rows."""
        try:
            self.cursor.execute(sql, parameters)
            rows: list[Any] = self.cursor.fetchall()
        except self.driver_errors as error:
            raise self.translate_error(error) from None
        return rows

    def execute(self, sql: str, parameters: Any = ()) -> None:
        """Run a statement that returns no rows."""
        try:
            self.cursor.execute(sql, parameters)
        except self.driver_errors as error:
            raise self.translate_error(error) from None

    def execute_plain(self, sql: str) -> None:
        """Run a statement that has no parameters, so that a % in it means nothing."""
        self.execute(sql)

    def translate_error(self, error: BaseException) -> NeardexError:
        return self.database.translate_error(error, self)

    @abc.abstractmethod
    def insert(self, table: str, columns: Sequence[Column]) -> None:
        """Insert many rows in the fastest way that the database has."""

    def check_still_valid(self, for_write: bool = False) -> None:  # noqa: B027
        """Raise if the database is no longer the one that this connection was opened on."""

    # Transactions

    @abc.abstractmethod
    def begin_read(self) -> None:
        """Begin a transaction that sees one unchanging state of the database."""

    @abc.abstractmethod
    def begin_write(self, may_nest: bool) -> None:
        """Wait to be the index's only writer, and begin a transaction.

        `may_nest` says that the transaction may hold savepoints, and be of any size.
        """

    @abc.abstractmethod
    def commit(self) -> None: ...

    @abc.abstractmethod
    def rollback(self) -> None:
        """Undo the open transaction, if there is one, and release the write lock."""

    @property
    @abc.abstractmethod
    def in_transaction(self) -> bool:
        """Whether a transaction is open and can still be committed."""

    # Steps in opening an index

    def check_can_hold_index(self, tables: Sequence[str]) -> None:  # noqa: B027
        """Raise if this database, which has `tables` but not the index, is no place to add one."""

    def before_creating(self, tables: Sequence[str], row_bytes: int) -> None:  # noqa: B027
        """Configure the database for a new index. No transaction is open."""

    def before_migrating(self) -> None:  # noqa: B027
        """Prepare the open transaction for statements that name no schema."""

    def after_creating(self, earlier_tables: Sequence[str]) -> None:  # noqa: B027
        """Finish the transaction that creates the index."""

    def after_opening(self) -> None:  # noqa: B027
        """Check and configure a database that holds the index. No transaction is open."""

    # Maintenance

    @abc.abstractmethod
    def table_names(self) -> list[str]: ...

    @abc.abstractmethod
    def version(self) -> str:
        """Return the database's product name and version."""

    @abc.abstractmethod
    def size_bytes(self, tables: Sequence[str]) -> int:
        """Return how much disk the index with these tables takes."""

    @abc.abstractmethod
    def integrity_problems(self) -> list[str]:
        """Return what the database's own check of its files finds wrong."""

    def correct_statistics(self, tables: Sequence[str]) -> None:  # noqa: B027
        """Keep the planner from scanning these tables because it once found them nearly empty."""

    @abc.abstractmethod
    def vacuum(self, tables: Sequence[str]) -> None:
        """Free the space of deleted rows, and change no other program's tables.

        No transaction is open.
        """

    @abc.abstractmethod
    def copy_to(self, path: str) -> None:
        """Write a consistent copy of the database into the empty file at `path`."""
