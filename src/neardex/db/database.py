"""The interface that SQLite and PostgreSQL both implement: a `Database` and its `Connection`s.

SQLAlchemy takes longer to import than most commands take to run. So this package imports it only
for a URL, or when the application has handed over one of its objects.
"""

import abc
import contextlib
import ctypes
import enum
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neardex import errors

Column = Sequence[Any] | NDArray[Any]
"""Values of one type. An array holds 64-bit integers or, if it has two dimensions, blobs."""


def rows_as_blobs(matrix: NDArray[Any]) -> list[bytes]:
    """Return the bytes of each row of a two-dimensional array."""
    blobs: list[bytes] = matrix.view(f"V{matrix.itemsize * matrix.shape[1]}").ravel().tolist()
    return blobs


def as_rows(columns: Sequence[Column]) -> Iterator[tuple[Any, ...]]:
    """Turn columns into rows of plain Python values, which any driver can bind."""
    plain = list(columns)
    for position, column in enumerate(columns):
        if isinstance(column, np.ndarray):
            plain[position] = column.tolist() if column.ndim == 1 else rows_as_blobs(column)
    return zip(*plain, strict=True)


def keep_forever(*objects: object) -> None:
    """Take references that are never released, so that not even the interpreter's exit closes."""
    for each in objects:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))


class Owner(enum.Enum):
    """Who opened a connection."""

    INDEX = enum.auto()
    ENGINE = enum.auto()
    """It is borrowed from the application's engine, and the index runs its own transactions."""
    CALLER = enum.auto()
    """The application is using it, and only the application may end its transaction."""


class Handle(NamedTuple):
    """A driver's connection, with what is known about where it came from."""

    owner: Owner
    dbapi: Any
    """It has the DB-API's blocking methods. For an asyncio driver it is SQLAlchemy's adapter."""
    driver: Any
    driver_name: str
    wrapper: Any = None
    """The SQLAlchemy connection that holds it, if there is one."""
    on_lost: Callable[[], object] | None = None
    """Tells the application's library that the server has dropped the connection."""


class Database(abc.ABC):
    """Where one index is kept, and how to connect to it."""

    name: str
    """What messages call it. It never includes a password."""
    dialect: str
    engine: Any = None
    """The application's SQLAlchemy engine, if the index was given one."""
    has_one_connection = False
    """If so, the data lives inside a single connection, and threads take turns with it."""
    max_connections = 32
    """How many connections one index may have open, unless an application's engine limits them."""
    is_server = in_memory = is_temporary = False
    is_open = False
    """Whether the index's tables are known to exist."""
    schema: str | None = None
    """On a server, the schema of the index's tables. The first connection decides it."""
    file: str | None = None

    def __init__(self, table_prefix: str, timeout: float, read_only: bool) -> None:
        self.table_prefix, self.timeout, self.read_only = table_prefix, timeout, read_only

    def may_exist(self) -> bool:
        """Return False if connecting would create the database."""
        return True

    @abc.abstractmethod
    def fragments(self) -> dict[str, str]:
        """Return the pieces of SQL that differ between the databases. See `store/schema.py`."""

    @abc.abstractmethod
    def connect(self) -> "Connection":
        """Open a new connection, or take one from the application's engine."""

    @abc.abstractmethod
    def wrap(self, handle: Handle) -> "Connection":
        """Wrap a driver's connection, or raise if it is for another kind of database."""

    @abc.abstractmethod
    def translate_error(self, error: BaseException) -> errors.NeardexError:
        """Turn an error of the driver, raised while connecting, into one of ours."""

    @abc.abstractmethod
    def encode_list(self, values: Sequence[Any]) -> Any:
        """Return what to bind to the fragments `numbers` and `names`."""

    def table_name(self, name: str) -> str:
        """Return how SQL names one of the index's tables."""
        return self.table_prefix + name

    def _connect_through(self, engine: Any) -> "Connection":
        import sqlalchemy as sa

        try:
            wrapper = engine.connect()
        except sa.exc.TimeoutError as error:
            raise errors.LockTimeoutError(
                f"The application's engine had no free connection for {self.name}"
                f" ({error.args[0]}). Return connections to its pool sooner, or enlarge the pool."
            ) from None
        except sa.exc.DBAPIError as error:
            raise self.translate_error(error.orig or error) from None
        driver = wrapper.connection.driver_connection
        owner = Owner.ENGINE if engine is self.engine else Owner.INDEX
        name = "sqlite3" if self.dialect == "sqlite" else engine.driver
        return self.wrap(Handle(owner, driver, driver, name, wrapper))

    def engine_has_pool(self, *kinds: str) -> bool:
        """Say whether the application's engine has one of these classes of pool."""
        classes = type(self.engine.pool).__mro__ if self.engine else ()
        return any(each.__name__ in kinds for each in classes)

    @property
    def engine_shares_connection(self) -> bool:
        return self.engine_has_pool("StaticPool", "SingletonThreadPool")

    def lock_timeout_error(self, holder: str | None = None) -> errors.LockTimeoutError:
        """Explain a wait for a lock. Unless `holder` is given, it is some write transaction."""
        advice = "Try again, or wait longer with a larger timeout."
        if self.engine_has_pool("QueuePool") and self.engine.pool.checkedout() > 1:
            holder = holder or "an open transaction"
            advice = (
                "Another connection of the application's engine is in use. If it is this thread's,"
                " the index was waiting for you: call it through `using`, or commit first."
                " Otherwise try again, or wait longer with a larger timeout."
            )
        return errors.LockTimeoutError(
            f"{self.name} is locked: {holder or 'another writer'} held it for over"
            f" {self.timeout:g} s. {advice}"
        )

    def other_database_error(self, found: str) -> errors.InvalidValueError:
        return errors.InvalidValueError(
            f"This index is in {self.name}, but the connection leads to {found}. Pass a connection"
            " to the index's own database and schema, or open one Index for each."
        )

    def shared_connection_error(self) -> errors.StorageError:
        return errors.StorageError(
            f"The engine of {self.name} has one connection for everyone, and it is in a"
            " transaction. Call the index through `using`, or outside that transaction."
        )


class Connection(abc.ABC):
    """One open connection, whoever owns it. Its methods raise neardex's errors, not the driver's.

    Statements run on the driver's own cursor, because a query takes twice as long through
    SQLAlchemy.
    """

    begin_read: str
    """Begins a transaction that sees one unchanging state of the database."""
    begin_write: str
    cursor: Any
    driver_errors: tuple[type[Exception], ...]
    needs_transaction = False
    """Whether even a single SELECT has to run between `begin` and `end`."""
    sees_one_state = True
    """Whether all statements between `begin` and `end` see the same state of the index."""
    may_miss_commits = False
    """Whether a writer's view of the database may be older than the lock that it has taken."""
    is_lost = False

    def __init__(self, database: Database, handle: Handle) -> None:
        self.database, self.handle = database, handle
        self.owner, self.driver = handle.owner, handle.driver
        self.pid = os.getpid()
        # Handing an engine's only connection back would roll back the application's transaction.
        self.reusable = handle.owner is Owner.INDEX or database.has_one_connection
        """Whether the pool may keep it for another use."""
        self._original_attributes: dict[str, Any] = {}
        self._original_settings: dict[str, Any] = {}

    @abc.abstractmethod
    def prepare(self) -> None:
        """Get ready for one call of the index, and check that the database is the right one."""

    def _set_attribute(self, name: str, value: object) -> None:
        """Change an attribute of the driver's connection until `restore`."""
        self._original_attributes.setdefault(name, getattr(self.driver, name))
        setattr(self.driver, name, value)

    def restore(self) -> None:
        """Give an application's connection the settings that it had before `prepare`."""
        if self._original_attributes or self._original_settings:
            with contextlib.suppress(errors.StorageError, *self.driver_errors):  # It may be lost.
                self.execute_plain(*self._statements_that_restore())
                while self._original_attributes:
                    setattr(self.driver, *self._original_attributes.popitem())

    @abc.abstractmethod
    def _statements_that_restore(self) -> list[str]:
        """Return the statements that put `_original_settings` back, and forget those."""

    def close(self) -> None:
        """Close the connection, or give it back to the application's engine."""
        if self.database.engine_shares_connection and self.in_transaction:
            keep_forever(self.handle.wrapper)  # Closing it would roll the application's work back.
        else:
            (self.handle.wrapper or self.driver).close()

    def close_inherited(self) -> bool:
        """Give up a parent process's idle connection, and say if this process may connect anew."""
        keep_forever(self)
        return True

    # Statements

    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run a statement, and return all of its rows."""
        try:
            self.cursor.execute(sql, parameters)
            rows: list[Any] = self.cursor.fetchall()
        except self.driver_errors as error:
            raise self.translate_error(error) from None
        return rows

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        """Run a statement that returns no rows."""
        try:
            self.cursor.execute(sql, parameters)
        except self.driver_errors as error:
            raise self.translate_error(error) from None

    @abc.abstractmethod
    def execute_plain(self, *statements: str) -> None:
        """Run statements that have no parameters, so that a % in them means nothing."""

    def insert(self, table: str, columns: Sequence[Column]) -> None:
        """Insert many rows in the fastest way that the database has."""
        try:
            self._insert(table, columns)
        except self.driver_errors as error:
            raise self.translate_error(error) from None

    @abc.abstractmethod
    def _insert(self, table: str, columns: Sequence[Column]) -> None: ...

    @abc.abstractmethod
    def translate_error(self, error: BaseException) -> errors.NeardexError: ...

    # Transactions, which `scope.py` drives

    @property
    @abc.abstractmethod
    def in_transaction(self) -> bool:
        """Whether a transaction is open and can still be committed."""

    def joins_transaction(self) -> bool:
        """Say whether the next statement would be part of someone else's transaction."""
        return self.in_transaction

    def commits_own_writes(self) -> bool:
        """Say whether a write that has begun a transaction is also the one to commit it."""
        return True

    @abc.abstractmethod
    def begin(self, statement: str, write: bool, may_be_large: bool) -> None:
        """Run a BEGIN or a SAVEPOINT. For a `write`, also wait to be the index's only writer."""

    @abc.abstractmethod
    def end(self, statements: Sequence[str], failed: bool) -> None:
        """Run the statements that commit or undo what `begin` began, and release its locks."""

    def hold_writers_back(self) -> None:  # noqa: B027
        """Keep the index as it is until a rollback, where the isolation level does not."""

    # Opening an index

    @abc.abstractmethod
    def before_creating(self, tables: Sequence[str], row_bytes: int | None) -> None:
        """Raise if this database, which has `tables` but not the index, is no place to add one.

        If an index will be created, `row_bytes` is the size of its rows. No transaction is open.
        """

    @abc.abstractmethod
    def migrate(self, statements: Sequence[str], is_new: bool) -> None:
        """Run statements that make or change the tables, and that name no schema."""

    def after_opening(self) -> None:  # noqa: B027
        """Check and configure a database that holds the index. No transaction is open."""

    # Maintenance

    def integrity_problems(self) -> list[str]:
        """Return what the database finds wrong with its files. A server has its own tools."""
        return []

    def correct_statistics(self, tables: Sequence[str]) -> None:  # noqa: B027
        """Keep the planner from scanning these tables because it once found them nearly empty."""

    @abc.abstractmethod
    def vacuum(self, tables: Sequence[str]) -> None:
        """Free the space of deleted rows, and change no other program's tables."""

    @abc.abstractmethod
    def copy_to(self, path: str) -> None:
        """Write a consistent copy of the database into the empty file at `path`."""
