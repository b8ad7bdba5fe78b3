"""Opening an index, which includes creating it or upgrading its format if that is needed."""

import contextlib
from collections.abc import Mapping
from typing import Any

from neardex.db.cleanup import Scope
from neardex.db.database import Connection, Database
from neardex.db.joined import JoinedScope
from neardex.db.location import table_prefix
from neardex.db.sqlite import TEMPORARY, SQLite
from neardex.db.transactions import ConnectionScope, TransactionScope
from neardex.errors import DamagedIndexError, IndexNotFoundError, ReadOnlyError
from neardex.settings import Settings, require_settings
from neardex.sketch.sketcher import Sketcher
from neardex.store import marks, migrate, schema, state, upgrade
from neardex.store.cache import CachedSketcher
from neardex.store.executor import Executor
from neardex.store.store import Store

_TEMPORARY_TIMEOUT = 30  # Threads that share a temporary index wait for its one connection.


class _Access:
    """Gives connections from the store's pool, or the application's own if there is one."""

    def __init__(self, store: Store, connectable: object) -> None:
        self.store, self.connectable = store, connectable

    def transaction(self, write: bool = False) -> Scope[Any]:
        if self.connectable is None:
            return TransactionScope(self.store.pool, write=write, may_nest=write)
        return JoinedScope(self.store.pool, self.connectable, write=write)

    def connection(self) -> Scope[Connection]:
        return ConnectionScope(self.store.pool) if self.connectable is None else self.transaction()


def open_store(
    database: Database,
    options: Mapping[str, Any],
    *,
    create: bool,
    cache_bytes: int,
    connectable: object = None,
) -> Store:
    """Open the index in `database`, through the application's `connectable` if that is given.

    `options` are the settings that the caller gave. A new index is created with them, and an
    existing one must agree with them.
    """
    store = Store(database, cache_bytes)
    access = _Access(store, connectable)
    try:
        is_current = _ensure_current_schema(access, options, create)
        with access.connection() as connection:
            connection.after_opening()
        # The state row is not read, so that an index where it is damaged can open to be repaired.
        with access.transaction() as connection:
            executor = Executor(store.statements, connection)
            checksum, settings = state.load_settings(executor)
            with contextlib.suppress(DamagedIndexError):
                store.identity = marks.identity(executor) if is_current else None
        advice = "Leave the setting out to use the stored one, or change it with rebuild."
        if options.get("id_type", settings.id_type) != settings.id_type:
            advice = "The type of the ids cannot change. Leave it out, or create another index."
        require_settings(settings, options, database.name, "you asked for", advice)
        store.cache.sketcher = CachedSketcher(checksum, Sketcher(settings))
        database.is_open = True
    except BaseException:
        store.close()
        raise
    return store


def open_temporary_store(options: Mapping[str, Any], cache_bytes: int) -> Store:
    """Create an index in a file that disappears when it is closed, however the process ends."""
    database = SQLite(TEMPORARY, table_prefix(None), timeout=_TEMPORARY_TIMEOUT, read_only=False)
    return open_store(database, options, create=True, cache_bytes=cache_bytes)


def _ensure_current_schema(access: _Access, options: Mapping[str, Any], create: bool) -> bool:
    """Create or upgrade the index. Return False if it is read-only and in an older format."""
    store = access.store
    if access.connectable is None and not store.database.may_exist():
        if not create:
            raise _not_found(store.database)
        Settings.from_options(options)  # Bad settings must fail before they leave a file behind.
    with access.transaction() as connection:
        tables, revision = _inspect(Executor(store.statements, connection))
    if revision is None:
        with access.connection() as connection:
            connection.check_can_hold_index(tables)
            if not create:
                raise _not_found(store.database)
            connection.before_creating(tables, 4 * Settings.from_options(options).num_hashes)
        _create_or_upgrade(access, options)
    elif revision != schema.REVISIONS[-1]:
        try:
            _create_or_upgrade(access, options)
        except ReadOnlyError:
            return False  # Only writing needs the tables that later revisions add.
    return True


def _create_or_upgrade(access: _Access, options: Mapping[str, Any]) -> None:
    access.store.require_writable()
    with access.transaction(write=True) as connection:
        executor = Executor(access.store.statements, connection)
        # Another process may have done it all while this one was waiting for the lock.
        tables, revision = _inspect(executor)
        if revision != schema.REVISIONS[-1]:
            with upgrade.moving_documents(executor):
                migrate.upgrade(executor, revision)
        if revision in (None, schema.REVISIONS[0]):
            marks.create_identity(executor)
        if revision is None:
            state.reset(executor, Settings.from_options(options))
            connection.after_creating(tables)
        elif revision == schema.REVISIONS[0]:
            upgrade.index_ids(access.store.transaction_on(connection))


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
