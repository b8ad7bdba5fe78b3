"""Lending the index the connection that an application is using, out of whatever it holds."""

import functools
import sqlite3
import sys
from typing import Any, Protocol

from neardex import errors, validation
from neardex.db.database import Handle, Owner
from neardex.db.pool import Borrower, Pool


class _DBAPIConnection(Protocol):
    def cursor(self) -> Any: ...


class _SQLAlchemyConnection(Protocol):
    def begin_nested(self) -> Any: ...


Connectable = _SQLAlchemyConnection | _DBAPIConnection
"""A SQLAlchemy `Session` or `Connection`, a DB-API connection, or Django's wrapper of one."""

_DRIVERS = ("sqlite3", "aiosqlite", "psycopg", "psycopg2", "asyncpg")
_SQLALCHEMY_CONNECTIONS = ("Session", "scoped_session", "Connection")
_ASYNC_PACKAGES = ("sqlalchemy.ext.asyncio", "aiosqlite", "asyncpg")
_ASYNC_ADVICE = (
    "An index cannot await. Pass it a SQLAlchemy AsyncSession or AsyncConnection through run_sync,"
    " as in: await session.run_sync(lambda session: index.using(session).query(text))"
)


class Caller:
    """Lends an application's connection, as a `Pool` lends its own.

    It keeps nothing between calls, so threads and asyncio tasks cannot be mixed up.
    """

    def __init__(self, pool: Pool, source: object) -> None:
        self._pool, self._source = pool, source

    def lend(self, borrower: Borrower) -> None:
        self._pool.require_usable()
        borrower.connection = self._pool.database.wrap(resolve(self._source))
        borrower.connection.prepare()

    def take_back(self, borrower: Borrower) -> None:
        if connection := getattr(borrower, "connection", None):
            connection.restore()
            if connection.is_lost and connection.handle.on_lost:
                connection.handle.on_lost()


@functools.cache
def _kind(cls: Any) -> str:
    """Return "async", or the SQLAlchemy class that this is, without importing any library."""
    names = {(each.__module__.partition(".")[0], each.__name__) for each in cls.__mro__}
    is_async = any(each.__module__.startswith(_ASYNC_PACKAGES) for each in cls.__mro__)
    if is_async or ("psycopg", "AsyncConnection") in names:
        return "async"
    known = (*_SQLALCHEMY_CONNECTIONS, "Engine", "URL", "MockConnection")
    return next((name for name in known if ("sqlalchemy", name) in names), "")


def is_from_sqlalchemy(source: Any, class_name: str) -> bool:
    return _kind(source.__class__) == class_name


def is_connectable(source: Any) -> bool:
    """Say whether this is a connection or a session. Raise if it is one that must be awaited."""
    kind = _kind(source.__class__)
    if kind == "async" or (kind == "Engine" and source.dialect.is_async):
        raise errors.InvalidTypeError(_ASYNC_ADVICE)
    return kind in _SQLALCHEMY_CONNECTIONS or hasattr(source, "cursor")


def require_connectable(source: object) -> None:
    if not is_connectable(source):
        expected = "a SQLAlchemy Session or Connection, or a DB-API connection"
        raise validation.wrong_type("connection", expected, source)


def resolve(source: Any) -> Handle:
    """Find the current connection. A session has another one after each of its transactions."""
    if isinstance(source, sqlite3.Connection):
        return Handle(Owner.CALLER, source, source, "sqlite3")
    wrapper = on_lost = None
    if _kind(source.__class__) in _SQLALCHEMY_CONNECTIONS:
        wrapper, source = _open_in_sqlalchemy(source)
        on_lost = wrapper.invalidate  # Otherwise the application's rollback would fail.
    elif hasattr(source, "ensure_connection"):  # It is Django's.
        source.cursor().close()  # This connects, and runs the health check if one is due.
        source.validate_no_broken_transaction()
        on_lost, source = source.close, source.connection
    dbapi = getattr(source, "dbapi_connection", source)
    driver = getattr(dbapi, "driver_connection", dbapi)
    # SQLAlchemy's adapter for an asyncio driver works only inside `run_sync`, which is a greenlet.
    if driver is not dbapi and sys.modules["greenlet"].getcurrent().parent is None:
        raise errors.InvalidTypeError(_ASYNC_ADVICE)
    return Handle(Owner.CALLER, dbapi, driver, _driver_name(driver.__class__), wrapper, on_lost)


def _open_in_sqlalchemy(source: Any) -> tuple[Any, Any]:
    """Return the `Connection` of a session, or the one that is given, and its pool's connection."""
    from sqlalchemy import exc

    try:
        wrapper = source if is_from_sqlalchemy(source, "Connection") else source.connection()
        if not wrapper.in_transaction():
            wrapper.begin()  # Otherwise SQLAlchemy would take its `commit` for needless.
        return wrapper, wrapper.connection
    except exc.MissingGreenlet:
        raise errors.InvalidTypeError(_ASYNC_ADVICE) from None
    except exc.SQLAlchemyError as error:
        raise errors.StorageError(f"The application's connection is unusable: {error}") from error


@functools.cache
def _driver_name(cls: Any) -> str:
    for each in cls.__mro__:
        if (package := each.__module__.partition(".")[0]) in _DRIVERS:
            return str(package)
    raise errors.InvalidTypeError(
        f"neardex runs on {', '.join(_DRIVERS)}, not on a connection from {cls.__module__}."
    )
