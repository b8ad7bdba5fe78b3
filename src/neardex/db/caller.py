"""Finding the driver's connection inside whatever an application holds."""

import sqlite3
import sys
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa
from sqlalchemy.util import concurrency

from neardex import errors, validation


class _DBAPIConnection(Protocol):
    def cursor(self) -> Any: ...


class _OrmSession(Protocol):
    def get_bind(self) -> Any: ...


Connectable = sa.Connection | _OrmSession | _DBAPIConnection
"""A SQLAlchemy `Session` or `Connection`, a DB-API connection, or Django's wrapper of one."""

_SQLITE_DRIVERS = ("sqlite3", "aiosqlite")
_POSTGRES_DRIVERS = ("psycopg", "psycopg2", "asyncpg")
_ASYNC_ADVICE = (
    "An index cannot await. Pass it a SQLAlchemy AsyncSession or AsyncConnection through run_sync,"
    " as in: await session.run_sync(lambda session: index.using(session).query(text))"
)


class CallerConnection(NamedTuple):
    """The connection that an application's session or wrapper is using at this moment."""

    dbapi: Any
    """It has the DB-API's blocking methods. For an asyncio driver it is SQLAlchemy's adapter."""
    driver: Any
    driver_name: str
    execution_options: Any
    owner: sa.Connection | None = None
    """The SQLAlchemy connection that holds it, if there is one."""

    def invalidate_if_lost(self) -> None:
        """Tell SQLAlchemy of a dropped connection, or the application's rollback would fail."""
        if self.owner is None or self.is_sqlite:
            return
        is_closed = self.driver.is_closed() if self.driver_name == "asyncpg" else self.driver.closed
        if is_closed:
            self.owner.invalidate()

    @property
    def is_sqlite(self) -> bool:
        return self.driver_name in _SQLITE_DRIVERS


def _is_orm_session(source: object) -> bool:
    orm = sys.modules.get("sqlalchemy.orm")
    return orm is not None and isinstance(source, (orm.Session, orm.scoped_session))


def _is_async(source: object) -> bool:
    return any(
        kind.__module__.startswith(("sqlalchemy.ext.asyncio", "aiosqlite", "asyncpg"))
        or (kind.__module__, kind.__name__) == ("psycopg", "AsyncConnection")
        for kind in type(source).__mro__
    )


def is_connectable(source: object) -> bool:
    """Say whether this is a connection or a session. Raise if it is one that must be awaited."""
    if isinstance(source, sa.Connection) or _is_orm_session(source):
        return True
    if _is_async(source) or (isinstance(source, sa.Engine) and source.dialect.is_async):
        raise errors.InvalidTypeError(_ASYNC_ADVICE)
    return hasattr(source, "cursor")


def require_connectable(source: object) -> None:
    if not is_connectable(source):
        expected = "a SQLAlchemy Session or Connection, or a DB-API connection"
        raise validation.wrong_type("connection", expected, source)


def resolve(source: Any) -> CallerConnection:
    """Find the current connection. A session has another one after each of its transactions."""
    options: Any = {}
    owner = None
    try:
        if _is_orm_session(source):
            source = source.connection()
        if isinstance(source, sa.Connection):
            if not source.in_transaction():
                source.begin()  # Otherwise SQLAlchemy would take its `commit` for needless.
            owner, source, options = source, source.connection, source.get_execution_options()
    except sa.exc.MissingGreenlet:
        raise errors.InvalidTypeError(_ASYNC_ADVICE) from None
    except sa.exc.SQLAlchemyError as error:
        raise errors.StorageError(f"The application's connection is unusable: {error}") from error
    if isinstance(source, sa.PoolProxiedConnection):
        source = source.dbapi_connection
    elif hasattr(source, "ensure_connection"):  # Django's.
        source.ensure_connection()
        source.validate_no_broken_transaction()
        source = source.connection
    driver = source
    if isinstance(source, sa.AdaptedConnection):
        if not concurrency.in_greenlet():
            raise errors.InvalidTypeError(_ASYNC_ADVICE)
        driver = source.driver_connection
    return CallerConnection(source, driver, driver_name(driver), options, owner)


def driver_name(driver: object) -> str:
    if isinstance(driver, sqlite3.Connection):
        return "sqlite3"
    for kind in type(driver).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in _SQLITE_DRIVERS + _POSTGRES_DRIVERS:
            return package
    raise errors.InvalidTypeError(
        f"neardex runs on {', '.join(_SQLITE_DRIVERS + _POSTGRES_DRIVERS)}, not on a connection"
        f" from {type(driver).__module__}."
    )
