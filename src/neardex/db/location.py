"""From the path, URL, engine or connection that a caller gives, to a `Database`.

If it is a connection or a session, a `Caller` then lends that to the index for each call.
"""

import functools
import os
import re
import sqlite3
import sys
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, Union
from urllib.parse import unquote

from neardex import validation
from neardex.db.database import Database, Handle, Owner
from neardex.db.pool import Borrower, Pool
from neardex.db.postgres import Postgres
from neardex.db.sqlite import MEMORY, SQLite, file_of
from neardex.errors import InvalidTypeError, InvalidValueError, StorageError
from neardex.validation import short_repr

if TYPE_CHECKING:
    import sqlalchemy as sa

Location: TypeAlias = Union[str, os.PathLike[str], "sa.URL", "sa.Engine"]


def is_url(location: object) -> bool:
    return isinstance(location, str) and re.match(r"[\w+]{2,}://", location) is not None


def database_at(
    location: Any,
    *,
    name: str | None = None,
    timeout: float = 0,
    read_only: bool = False,
    journal: str | None = None,
) -> Database:
    """Describe the database at `location`, without connecting to it. See `Index` for the rest."""
    if journal not in (None, "wal", "delete"):
        raise InvalidValueError(f'journal must be "wal" or "delete", not {short_repr(journal)}.')
    url = engine = None
    if is_url(location) or is_from_sqlalchemy(location, "URL"):
        url = _parse_url(location) if is_url(location) else location
        name = name or next(iter(url.normalized_query.get("index", ())), None)
        url = url.difference_update_query(["index"])
    options = table_prefix(name), timeout, read_only

    if is_connectable(location):
        handle = resolve(location)
        if "sqlite" in handle.driver_name:
            return SQLite(file_of(handle) or MEMORY, *options)
        return Postgres(None, None, *options)
    if is_from_sqlalchemy(location, "Engine"):
        url, engine = location.url, location
    if url:
        driver = f"{engine.name}+{engine.driver}" if engine else url.drivername
        if driver in ("postgres", "postgresql", "postgresql+psycopg", "postgresql+psycopg2"):
            return Postgres(url, engine, *options)
        if driver not in ("sqlite", "sqlite+pysqlite"):
            raise InvalidValueError(
                f"neardex runs on sqlite and on postgresql (with psycopg or psycopg2), not on"
                f" {driver}. With an asyncio driver, pass a connection inside run_sync."
            )
        if engine:
            return SQLite(_path_of(engine), *options, engine=engine)
        if url.query or url.host:
            raise InvalidValueError(
                "A SQLite URL is sqlite:///PATH, optionally with ?index=NAME. For other options,"
                " pass an Engine."
            )
        location = url.database or MEMORY
    if is_from_sqlalchemy(location, "MockConnection"):
        raise InvalidTypeError(
            "An index needs a real connection, so Alembic's offline mode (--sql) cannot make one."
            " Skip this step if context.is_offline_mode(). Opening the index later will make it."
        )
    if not isinstance(location, str | os.PathLike):
        expected = "a path, a URL, an Engine or a connection"
        raise validation.wrong_type("The location", expected, location)
    path = validation.path("The location", location)
    if re.match(r"postgres(ql)?(\+\w+)?:", path):
        raise _unreadable_url()  # Taken as a path, its password would appear in every message.
    return SQLite(path, *options, journal)


def _path_of(engine: Any) -> str:
    schemas = engine.get_execution_options().get("schema_translate_map") or {}
    if schemas.get(None) not in (None, "main"):
        raise InvalidValueError(
            "On SQLite an index is kept in the main database, whatever the engine's"
            " schema_translate_map says. Use the plain engine, and a name for each index."
        )
    path: str = engine.url.database or MEMORY
    if engine.url.query.get("mode") == "memory" or path.startswith("file::memory:"):
        return MEMORY
    return path.removeprefix("file:") if engine.url.query.get("uri") else path


def table_prefix(index_name: str | None) -> str:
    """Return what the names of an index's tables begin with."""
    if index_name is None:
        return "neardex_"
    if not (isinstance(index_name, str) and re.fullmatch(r"[a-z0-9_]{1,30}", index_name)):
        raise InvalidValueError(
            f"An index's name must be 1 to 30 of a-z, 0-9 and _, not {short_repr(index_name)}."
        )
    return f"neardex_{index_name}_"


def _parse_url(text: str) -> "sa.URL":
    import sqlalchemy as sa

    # SQLAlchemy takes libpq's HOST:PORT,HOST:PORT only as query parameters.
    hosts: dict[str, str] = {}
    if parts := re.fullmatch(r"(postgres[\w+]*://(?:[^@]*@)?)([^@/?]*,[^@/?]*)([/?][^@]*)?", text):
        text, hosts = parts[1] + (parts[3] or ""), _parse_hosts(parts[2])
    try:
        url = sa.make_url(text).update_query_dict(hosts)
    except (sa.exc.ArgumentError, ValueError):
        raise _unreadable_url() from None
    # A stray @ means that part of a password was read as the host, so the URL must not be shown.
    if url.host and "@" in f"{url.host}{url.database}":
        raise _unreadable_url()
    return url


def _parse_hosts(addresses: str) -> dict[str, str]:
    hosts, ports = [], []
    for address in addresses.split(","):
        host_and_port = re.fullmatch(r"(\[.+\]|[^:]+)(?::(\d+))?", address)
        if host_and_port is None:
            raise _unreadable_url()
        hosts.append(unquote(host_and_port[1].strip("[]")))
        ports.append(host_and_port[2] or "")
    return {"host": ",".join(hosts), "port": ",".join(ports)}


def _unreadable_url() -> InvalidValueError:
    return InvalidValueError(
        "The URL cannot be read. Its form is postgresql://USER:PASSWORD@HOST:PORT/DATABASE,"
        " with any @ or / in the password written as %40 or %2F."
    )


# The application's own connection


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
        raise InvalidTypeError(_ASYNC_ADVICE)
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
        raise InvalidTypeError(_ASYNC_ADVICE)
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
        raise InvalidTypeError(_ASYNC_ADVICE) from None
    except exc.SQLAlchemyError as error:
        raise StorageError(f"The application's connection is unusable: {error}") from error


@functools.cache
def _driver_name(cls: Any) -> str:
    for each in cls.__mro__:
        if (package := each.__module__.partition(".")[0]) in _DRIVERS:
            return str(package)
    raise InvalidTypeError(
        f"neardex runs on {', '.join(_DRIVERS)}, not on a connection from {cls.__module__}."
    )
