"""Opening an index, which includes creating it or upgrading its format if that is needed."""

import contextlib
from collections.abc import Mapping
from typing import Any

from neardex.db.database import Database
from neardex.db.transactions import ConnectionScope, MigrationScope, TransactionScope
from neardex.errors import IndexNotFoundError, ReadOnlyError
from neardex.settings import Settings, require_settings
from neardex.sketch.sketcher import Sketcher
from neardex.store import migrate, schema, state
from neardex.store.cache import CachedSketcher
from neardex.store.executor import Executor
from neardex.store.store import Store


def open_store(
    database: Database, options: Mapping[str, Any], *, create: bool, cache_bytes: int
) -> Store:
    """Open the index in `database`.

    `options` are the settings that the caller gave. A new index is created with them, and an
    existing one must agree with them.
    """
    store = Store(database, cache_bytes)
    try:
        _ensure_current_schema(store, options, create)
        with ConnectionScope(store.pool) as connection:
            connection.after_opening()
        # The state row is not read, so that an index where it is damaged can open to be repaired.
        with TransactionScope(store.pool, write=False) as connection:
            checksum, settings = state.load_settings(Executor(store.statements, connection))
        advice = "Leave the setting out to use the stored one, or change it with rebuild."
        require_settings(settings, options, database.name, "you asked for", advice)
        store.cache.sketcher = CachedSketcher(checksum, Sketcher(settings))
    except BaseException:
        store.close()
        raise
    return store


def _ensure_current_schema(store: Store, options: Mapping[str, Any], create: bool) -> None:
    if not store.database.may_exist():
        if not create:
            raise _not_found(store.database)
        Settings.from_options(options)  # Bad settings must fail before they leave a file behind.
    with TransactionScope(store.pool, write=False) as connection:
        tables, revision = _inspect(Executor(store.statements, connection))
    if revision is None:
        with ConnectionScope(store.pool) as connection:
            connection.check_can_hold_index(tables)
            if not create:
                raise _not_found(store.database)
            connection.before_creating(tables, 4 * Settings.from_options(options).num_hashes)
        _create_or_upgrade(store, options)
    elif revision != schema.REVISIONS[-1]:
        # Only writing needs the tables that later revisions add, so a reader can do without them.
        with contextlib.suppress(ReadOnlyError):
            _create_or_upgrade(store, options)


def _create_or_upgrade(store: Store, options: Mapping[str, Any]) -> None:
    store.require_writable()
    with MigrationScope(store.pool) as connection:
        executor = Executor(store.statements, connection)
        # Another process may have done it all while this one was waiting for the lock.
        tables, revision = _inspect(executor)
        if revision != schema.REVISIONS[-1]:
            migrate.upgrade(executor)
        if revision is None:
            state.reset(executor, Settings.from_options(options))
            connection.after_creating(tables)


def _inspect(executor: Executor) -> tuple[list[str], str | None]:
    """Return the database's tables, and the index's revision or None if there is no index."""
    tables = executor.connection.table_names()
    has_index = executor.tables.version.name in tables
    return tables, migrate.stored_revision(executor) if has_index else None


def _not_found(database: Database) -> IndexNotFoundError:
    name = database.table_prefix.removeprefix("neardex_").removesuffix("_")
    return IndexNotFoundError(
        f"There is no index {f'named {name} ' if name else ''}at {database.name}."
        " Check the location, or create one with `neardex init` or `neardex add`."
    )
