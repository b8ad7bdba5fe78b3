"""From the path, URL, engine or connection that a caller gives to a `Database`."""

import os
import re
from urllib.parse import unquote

import sqlalchemy as sa
from sqlalchemy.engine.mock import MockConnection

from neardex import validation
from neardex.db import caller, sqlite_joined
from neardex.db.database import Database
from neardex.db.sqlite import MEMORY, SQLite
from neardex.errors import InvalidTypeError, InvalidValueError
from neardex.validation import short_repr

Location = str | os.PathLike[str] | sa.URL | sa.Engine


def is_url(location: object) -> bool:
    return isinstance(location, str) and re.match(r"[\w+]{2,}://", location) is not None


def database_at(
    location: Location | caller.Connectable,
    *,
    name: str | None = None,
    timeout: float = 0,
    read_only: bool = False,
    journal: str | None = None,
) -> Database:
    """Describe the database at `location`, without connecting to it. See `Index` for the rest."""
    if journal not in (None, "wal", "delete"):
        raise InvalidValueError(f'journal must be "wal" or "delete", not {short_repr(journal)}.')
    if is_url(location):
        location = _parse_url(str(location))
    if isinstance(location, sa.URL):
        name = name or next(iter(location.normalized_query.get("index", ())), None)
        location = location.difference_update_query(["index"])
    prefix = table_prefix(name)

    if caller.is_connectable(location):
        return _database_behind(caller.resolve(location), prefix, timeout, read_only)
    if isinstance(location, sa.URL | sa.Engine):
        is_engine = isinstance(location, sa.Engine)
        url = location.url if isinstance(location, sa.Engine) else location
        driver = (
            f"{url.get_backend_name()}+{url.get_driver_name()}" if is_engine else url.drivername
        )
        if driver in ("postgres", "postgresql", "postgresql+psycopg", "postgresql+psycopg2"):
            from neardex.db.postgres import Postgres

            return Postgres(location, prefix, timeout, read_only)
        if driver not in ("sqlite", "sqlite+pysqlite"):
            raise InvalidValueError(
                f"neardex runs on sqlite and on postgresql (with psycopg or psycopg2), not on"
                f" {driver}. With an asyncio driver, pass a connection inside run_sync."
            )
        if isinstance(location, sa.Engine):
            schemas = location.get_execution_options().get("schema_translate_map") or {}
            if schemas.get(None) not in (None, "main"):
                raise InvalidValueError(
                    "On SQLite an index is kept in the main database, whatever the engine's"
                    " schema_translate_map says. Use the plain engine, and a name for each index."
                )
            return SQLite(location, prefix, timeout, read_only)
        if url.query or url.host:
            raise InvalidValueError(
                "A SQLite URL is sqlite:///PATH, optionally with ?index=NAME. For other options,"
                " pass an Engine."
            )
        location = url.database or MEMORY
    if isinstance(location, MockConnection):
        raise InvalidTypeError(
            "An index needs a real connection, so Alembic's offline mode (--sql) cannot make one."
            " Skip this step if context.is_offline_mode(). Opening the index later will make it."
        )
    if not isinstance(location, str | os.PathLike):
        raise validation.wrong_type(
            "The location", "a path, a URL, an Engine or a connection", location
        )
    path = validation.path("The location", location)
    if re.match(r"postgres(ql)?(\+\w+)?:", path):
        raise _unreadable_url()  # Taken as a path, its password would appear in every message.
    return SQLite(path, prefix, timeout, read_only, journal)


def _database_behind(
    connection: caller.CallerConnection, prefix: str, timeout: float, read_only: bool
) -> Database:
    if connection.is_sqlite:
        return SQLite(sqlite_joined.file_of(connection) or MEMORY, prefix, timeout, read_only)
    from neardex.db.postgres import Postgres

    return Postgres(None, prefix, timeout, read_only)


def table_prefix(index_name: str | None) -> str:
    """Return what the names of an index's tables begin with."""
    if index_name is None:
        return "neardex_"
    if not (isinstance(index_name, str) and re.fullmatch(r"[a-z0-9_]{1,30}", index_name)):
        raise InvalidValueError(
            f"An index's name must be 1 to 30 of a-z, 0-9 and _, not {short_repr(index_name)}."
        )
    return f"neardex_{index_name}_"


def _parse_url(text: str) -> sa.URL:
    try:
        url = _parse_with_several_hosts(text) or sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # A stray @ means that part of a password was read as the host, so the URL must not be shown.
    if url is None or (url.host and "@" in f"{url.host}{url.database}"):
        raise _unreadable_url()
    return url


def _parse_with_several_hosts(text: str) -> sa.URL | None:
    """Read libpq's HOST:PORT,HOST:PORT, which SQLAlchemy takes only as query parameters."""
    parts = re.fullmatch(r"(postgres[\w+]*://(?:[^@]*@)?)([^@/?]*,[^@/?]*)([/?][^@]*)?", text)
    if parts is None:
        return None
    hosts, ports = [], []
    for address in parts[2].split(","):
        host_and_port = re.fullmatch(r"(\[.+\]|[^:]+)(?::(\d+))?", address)
        if host_and_port is None:
            raise _unreadable_url()
        hosts.append(unquote(host_and_port[1].strip("[]")))
        ports.append(host_and_port[2] or "")
    url = sa.make_url(parts[1] + (parts[3] or ""))
    return url.update_query_dict({"host": ",".join(hosts), "port": ",".join(ports)})


def _unreadable_url() -> InvalidValueError:
    return InvalidValueError(
        "The URL cannot be read. Its form is postgresql://USER:PASSWORD@HOST:PORT/DATABASE,"
        " with any @ or / in the password written as %40 or %2F."
    )
