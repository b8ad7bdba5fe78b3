"""What the store needs from a database. SQLite and PostgreSQL differ only behind this."""

import abc
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from neardex.errors import InvalidValueError, LockTimeoutError, NeardexError

Column = Sequence[Any] | NDArray[Any]
"""Values of one type. An array holds 64-bit integers, or, with two dimensions, a blob a row."""


def blobs_of(matrix: NDArray[Any]) -> list[bytes]:
    blobs: list[bytes] = matrix.view(f"V{matrix.itemsize * matrix.shape[1]}").ravel().tolist()
    return blobs


def as_rows(columns: Sequence[Column]) -> Iterator[tuple[Any, ...]]:
    listed = [
        (each.tolist() if each.ndim == 1 else blobs_of(each)) if type(each) is np.ndarray else each
        for each in columns
    ]
    return zip(*listed, strict=True)


class Link:
    """One connection: SQLAlchemy's, for migrations, and the driver's under it, for speed."""

    def __init__(self, connection: sa.Connection, **cursor_options: Any) -> None:
        self.connection = connection
        driver: Any = connection.connection.driver_connection
        self.driver = driver
        self.cursor: Any = self.driver.cursor(**cursor_options)
        self.reusable = True
        self.owner: int | None = None
        """The thread that is using it."""

    def close(self) -> None:
        self.connection.close()


class Database(abc.ABC):
    name: str
    """For messages. It holds no password."""
    dialect: sa.Dialect
    driver_errors: tuple[type[Exception], ...]
    """What the driver raises."""
    engine: sa.Engine
    borrowed = False
    """The engine is the application's, so its connections go back after each use, as they were."""
    single = False
    """The data lives in one connection, which threads must take turns with."""
    in_memory = False
    file: str | None = None

    def __init__(self, timeout: float, read_only: bool) -> None:
        self.timeout = timeout
        self.read_only = read_only

    def lock_timeout(self) -> LockTimeoutError:
        return LockTimeoutError(
            f"{self.name} is locked: another writer held it for over {self.timeout:g} s."
            " Try again, or wait longer with a larger timeout."
        )

    def may_exist(self) -> bool:
        """False if connecting would create something."""
        return True

    def refuse_if_foreign(self, link: Link, tables: Sequence[str]) -> None:  # noqa: B027
        """Raise if a database that holds `tables`, but not this index, is no place for one."""

    def prepare(self, link: Link, tables: Sequence[str], signature_bytes: int) -> None:  # noqa: B027
        """Called outside a transaction, before the index is created."""

    def after_creating(self, link: Link, tables: Sequence[str]) -> None:  # noqa: B027
        """Called in the transaction that creates the index, with the tables found before it."""

    def after_opening(self, link: Link) -> None:  # noqa: B027
        """Called once, outside a transaction, when the database is known to hold an index."""

    def before_writing(self, link: Any, open_ended: bool) -> None:  # noqa: B027
        """Called before a write begins. An `open_ended` one may have other writes inside it."""

    @abc.abstractmethod
    def connect(self) -> Link: ...

    @abc.abstractmethod
    def begin(self, link: Any, write: bool, prefix: str) -> None:
        """Start a snapshot. For a write, wait to be the index's only writer."""

    @abc.abstractmethod
    def end(self, link: Any, commit: bool) -> None: ...

    @abc.abstractmethod
    def in_transaction(self, link: Link) -> bool: ...

    @abc.abstractmethod
    def explain(self, error: BaseException, link: Link | None) -> NeardexError:
        """One of our errors for one of the driver's."""

    @abc.abstractmethod
    def listed(self, parameter: str, kind: Any) -> sa.TableValuedAlias: ...

    @abc.abstractmethod
    def gathered(self, column: Any, binary: bool) -> sa.ColumnElement[Any]:
        """A whole column as one value: its bytes end to end if `binary`, or else a JSON array."""

    @abc.abstractmethod
    def as_list(self, values: Sequence[Any]) -> Any:
        """The value to bind to the parameter of `listed`."""

    @abc.abstractmethod
    def insert(self, link: Link, table: sa.TableClause, columns: Sequence[Column]) -> None:
        """Insert many rows, given as columns, the fastest way there is."""

    @abc.abstractmethod
    def table_names(self, link: Link) -> list[str]: ...

    @abc.abstractmethod
    def describe(self, link: Link, tables: Sequence[str]) -> tuple[str, int]:
        """The database's name and version, and the bytes that the index takes."""

    @abc.abstractmethod
    def integrity_problems(self, link: Link) -> list[str]: ...

    @abc.abstractmethod
    def vacuum(self, link: Any, tables: Sequence[str]) -> None: ...

    def copier(self) -> Callable[[Link, Path], None]:
        """What writes a consistent copy of the database to a new file."""
        raise InvalidValueError(
            "backup copies a SQLite file. For an index on a server use pg_dump, or copy it into a"
            " file with `neardex merge FILE URL`."
        )
