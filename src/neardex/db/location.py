"""From what the caller named to a database."""

import os
import re

import sqlalchemy as sa

from neardex import validation
from neardex.db.database import Database
from neardex.db.sqlite import MEMORY, SQLite
from neardex.errors import InvalidValueError

Location = str | os.PathLike[str] | sa.URL | sa.Engine


def is_url(location: object) -> bool:
    return isinstance(location, str) and re.match(r"[\w+]{2,}://", location) is not None


def resolve(
    location: Location, name: str | None, timeout: float, read_only: bool, journal: str | None
) -> tuple[Database, str]:
    """The database at `location`, and the prefix of the index's tables in it."""
    if journal not in (None, "wal", "delete"):
        raise InvalidValueError(
            f'journal must be "wal" or "delete", not {validation.short_repr(journal)}.'
        )
    place = _parse(str(location)) if is_url(location) else location
    if isinstance(place, sa.URL):
        name = name or next(iter(place.normalized_query.get("index", ())), None)
        place = place.difference_update_query(["index"])
    if name is not None and not (isinstance(name, str) and re.fullmatch(r"[a-z0-9_]{1,30}", name)):
        raise InvalidValueError(
            f"An index's name is 1 to 30 of a-z, 0-9 and _, which {validation.short_repr(name)} is not."
        )
    prefix = f"neardex_{name}_" if name else "neardex_"

    if isinstance(place, sa.URL | sa.Engine):
        driver = place.drivername if isinstance(place, sa.URL) else f"{place.name}+{place.driver}"
        if driver in ("postgres", "postgresql", "postgresql+psycopg"):
            from neardex.db.postgres import Postgres

            return Postgres(place, timeout, read_only), prefix
        if driver not in ("sqlite", "sqlite+pysqlite"):
            raise InvalidValueError(
                f"neardex runs on sqlite and on postgresql (with psycopg 3), not on {driver}."
            )
        if isinstance(place, sa.Engine):
            return SQLite(place, timeout, read_only), prefix
        if place.query or place.host:
            raise InvalidValueError(
                "A SQLite URL is sqlite:///PATH, with ?index=NAME if need be. For other options,"
                " pass an Engine."
            )
        place = place.database or MEMORY
    if not isinstance(place, str | os.PathLike):
        raise validation.wrong_type("The location", "a path, a URL or an Engine", place)
    path = validation.path("The location", place)
    if re.match(r"postgres(ql)?(\+\w+)?:", path):
        raise _unreadable_url()  # As a path, its password would be repeated in every message.
    return SQLite(path, timeout, read_only, journal), prefix


def _parse(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # A stray @ means that part of a password was read as the host, so the URL is not repeated.
    if url is None or (url.host and "@" in f"{url.host}{url.database}"):
        raise _unreadable_url()
    return url


def _unreadable_url() -> InvalidValueError:
    return InvalidValueError(
        "The URL cannot be read. Its form is postgresql://USER:PASSWORD@HOST:PORT/DATABASE,"
        " with any @ or / in the password written as %40 or %2F."
    )
