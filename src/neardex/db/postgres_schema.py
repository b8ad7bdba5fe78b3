"""Deciding which PostgreSQL schema an index belongs to.

It is the schema in which the connection would create a table. Every statement then names that
schema, so nothing further along the search path is ever read or written.
"""

import functools
import re
from collections.abc import Mapping
from typing import Any

from neardex.errors import InvalidValueError, StorageError

SEARCH_PATH = "current_setting('search_path'), current_schema()::text, current_user::text"
"""The SQL for the arguments of `first_on_path`."""

MARK = "neardex: for this schema only"
"""The comment on an index's version table. Indexes that release 0.1.0 made do not have it."""


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def translated(execution_options: Mapping[str, Any]) -> str | None:
    """Return the schema that SQLAlchemy's `schema_translate_map` gives to tables that name none."""
    schemas: Mapping[str | None, str | None] = execution_options.get("schema_translate_map") or {}
    if schemas and None not in schemas:
        raise InvalidValueError(
            "The engine's schema_translate_map does not say where the index belongs. Add the key"
            ' None to it, as in {None: "tenant"}, or {None: "public"} for one shared index.'
        )
    return schemas.get(None)


@functools.lru_cache
def first_on_path(search_path: str, current_schema: str | None, user: str) -> str:
    """Return the current schema, or raise if the server passed over a missing one to reach it."""
    for quoted, plain in re.findall(r'"((?:[^"]|"")*)"|([^,\s]+)', search_path):
        name = quoted.replace('""', '"') or plain.lower()
        if current_schema and current_schema in (user if name == "$user" else name, plain):
            return current_schema
        if name != "$user":
            raise missing_error(name)
    raise StorageError(f"The search_path {search_path} names no schema to keep an index in.")


def missing_error(schema: str) -> StorageError:
    return StorageError(
        f"The index belongs in the schema {quote(schema)}, which does not exist, or which this"
        " user may not use. Create it, or take it off the front of the search_path."
    )


def changed_error(opened_in: str, current: str) -> StorageError:
    return StorageError(
        f"This index was opened in the schema {quote(opened_in)}, but the engine now gives"
        f" connections for {quote(current)}. Open one Index for each schema."
    )


def shadowing_error(schema: str, other: str, version_table: str) -> StorageError:
    return StorageError(
        f"The schema {quote(schema)} has no index, but {quote(other)} has one that neardex 0.1.0"
        f" would have used here. To go on using it, connect with {quote(other)} as the first"
        f" schema. To give each schema its own index, run: COMMENT ON TABLE"
        f" {quote(other)}.{version_table} IS '{MARK}'"
    )
