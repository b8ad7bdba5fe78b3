"""`Session`: opening an index, and running operations on it, each in a transaction.

An operation that fits in one transaction is a function of a `Transaction`. One that commits as it
goes, such as a bulk add, is given the `Session`, and runs each of its steps through it.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, TypeVarTuple

from neardex import errors
from neardex.db.database import Connection, Database
from neardex.db.location import Caller
from neardex.db.pool import Pool
from neardex.db.scope import Block, Scope
from neardex.db.sqlite import TEMPORARY, SQLite
from neardex.ids import ID_TYPES
from neardex.settings import Settings, require_settings
from neardex.sketch.sketcher import Sketcher
from neardex.store import migrate, schema, state
from neardex.store.executor import Executor, StateChangedError
from neardex.store.transaction import Cache, Transaction, read_settings

_T = TypeVar("_T")
_Ts = TypeVarTuple("_Ts")
_ATTEMPTS_WITHOUT_LOCK = 3
_TEMPORARY_TIMEOUT = 30  # Threads that share a temporary index wait for its one connection.


class Session:
    """One open index, and where its connections come from: its pool, or a caller."""

    def __init__(
        self,
        database: Database,
        options: Mapping[str, Any],
        *,
        create: bool,
        cache_bytes: int,
        connectable: object = None,
    ) -> None:
        """Open the index in `database`, through the caller's `connectable` if that is given.

        `options` are the settings that the caller gave. A new index is created with them, and an
        existing one must agree with them.
        """
        self.database, self.pool = database, Pool(database)
        self._lender = self.pool if connectable is None else Caller(self.pool, connectable)
        try:
            self._create_or_upgrade(options, create)
            with self._executor(begin=False) as executor:
                executor.connection.after_opening()
            # The state is not read, so that an index where it is damaged can open to be repaired.
            with self._executor() as executor:
                self.cache = Cache(read_settings(executor), cache_bytes)
            settings = self.last_sketcher.settings
            self.id_type = ID_TYPES[settings.id_type]
            advice = "Leave the setting out to use the stored one, or change it with rebuild."
            if options.get("id_type", settings.id_type) != settings.id_type:
                advice = "The type of the ids cannot change. Leave it out, or create another index."
            require_settings(settings, options, database.name, "you asked for", advice)
            database.is_open = True
        except BaseException:
            self.pool.close()
            raise

    @classmethod
    def temporary(cls, options: Mapping[str, Any], cache_bytes: int) -> "Session":
        """Create an index in a file that disappears when it is closed, however the process ends."""
        database = SQLite(TEMPORARY, "neardex_", _TEMPORARY_TIMEOUT, read_only=False)
        return cls(database, options, create=True, cache_bytes=cache_bytes)

    def using(self, connectable: object) -> "Session":
        """Return a session of the same index whose calls run on a caller's connection."""
        other = object.__new__(Session)
        other.database, other.pool, other.cache = self.database, self.pool, self.cache
        other.id_type, other._lender = self.id_type, Caller(self.pool, connectable)
        return other

    def close(self) -> None:
        self.pool.close()
        self.cache.keep_only(())

    @contextlib.contextmanager
    def _executor(self, write: bool = False, begin: bool = True) -> Iterator[Executor]:
        with Executor(self.pool, self._lender, write) as executor:
            if begin or executor.connection.needs_transaction:
                executor.begin()
            executor.database, executor.statements = self.database, schema.Statements(self.database)
            yield executor

    def _create_or_upgrade(self, options: Mapping[str, Any], create: bool) -> None:
        def inspect(executor: Executor) -> tuple[list[str], str | None]:
            tables = [str(name) for (name,) in executor.fetch("{table_names}")]
            has_index = f"{self.database.table_prefix}version" in tables
            return tables, state.load_revision(executor) if has_index else None

        if self._lender is self.pool and not self.database.may_exist():
            self._new_settings(options, create)  # Any error must come before there is a file.
        with self._executor() as executor:
            tables, revision = inspect(executor)
        if revision is None:
            with self._executor(begin=False) as executor:
                row_bytes = 4 * Settings.from_options(options).num_hashes if create else None
                executor.connection.before_creating(tables, row_bytes)
            self._new_settings(options, create)
        # An older index that cannot be written is read as it is.
        ignored = (errors.ReadOnlyError,) if revision else ()
        if revision != schema.REVISIONS[-1]:
            with contextlib.suppress(*ignored):
                self.require_writable()
                with self._executor(write=True) as executor:
                    # Another process may have done it all while this one waited for the lock.
                    if (revision := inspect(executor)[1]) != schema.REVISIONS[-1]:
                        settings = None if revision else self._new_settings(options, create)
                        migrate.upgrade(executor, revision, settings)

    def _new_settings(self, options: Mapping[str, Any], create: bool) -> Settings:
        if create:
            return Settings.from_options(options)
        name = self.database.table_prefix.removeprefix("neardex_").removesuffix("_")
        raise errors.IndexNotFoundError(
            f"There is no index {f'named {name} ' if name else ''}at {self.database.name}."
            " Check the location, or create one with `neardex init` or `neardex add`."
        )

    # Running operations

    def read(self, operation: Callable[[Transaction, *_Ts], _T], *arguments: *_Ts) -> _T:
        """Run an operation on one state of the index. It may be started more than once.

        The first attempt assumes that nothing has been written since the last call. If so, a query
        takes one statement and no transaction. The next reads the state in a transaction. That is
        enough, except under READ COMMITTED, where the last attempt keeps writers out.
        """
        transaction, attempt = Transaction(self.pool, self._lender, self.cache), 0
        try:  # This is what `with` does, but a query would notice the time that takes.
            self._lender.lend(transaction)
            if transaction.connection.needs_transaction:
                transaction.begin()
            while True:
                try:
                    if attempt > _ATTEMPTS_WITHOUT_LOCK:
                        transaction.hold_writers_back()
                    if attempt:
                        transaction.refresh()
                    result = operation(transaction, *arguments)
                    if not transaction.is_confirmed:
                        transaction.confirm()
                    transaction.commit()
                    return result
                except StateChangedError:
                    pass
                except (ValueError, errors.DamagedIndexError):
                    if attempt or transaction.is_confirmed:  # Or the cause may be an old snapshot.
                        raise
                attempt += 1
        except BaseException:
            transaction.close()
            raise

    def write(self, operation: Callable[[Transaction, *_Ts], _T], *arguments: *_Ts) -> _T:
        """Run an operation while holding the write lock. Its changes are all or nothing."""
        self.require_writable()
        with Transaction(self.pool, self._lender, self.cache, write=True) as transaction:
            transaction.refresh()
            return operation(transaction, *arguments)

    @contextlib.contextmanager
    def transaction(self, write: bool = False) -> Iterator[Transaction]:
        """Give a transaction that has yet to `refresh`, for work that cannot be started again.

        Under READ COMMITTED, even a read then waits for writers.
        """
        with Transaction(self.pool, self._lender, self.cache, write) as transaction:
            transaction.hold_writers_back()
            transaction.assumed_token = None
            yield transaction

    def block(self, value: _T) -> contextlib.AbstractContextManager[_T]:
        """Make this thread's calls share one transaction. `with` gives `value` to its block."""
        self.require_writable()
        return Block(self.pool, self._lender, value)

    @contextlib.contextmanager
    def connect(self) -> Iterator[Connection]:
        """Give a connection with no transaction, for commands that cannot run inside one."""
        self.require_no_block()
        with Scope(self.pool, self.pool) as scope:
            yield scope.connection

    @property
    def in_block(self) -> bool:
        """Whether this thread's calls are part of a transaction that it has yet to commit."""
        return self._lender is not self.pool or threading.current_thread() in self.pool.blocks

    def require_no_block(self) -> None:
        if self.in_block:
            raise errors.InvalidValueError(
                "This cannot be done inside a transaction."
                if self._lender is self.pool
                else "This cannot be done inside the application's transaction. Use an Index that"
                " was opened with a path, a URL or an Engine, without `using`."
            )

    def require_writable(self) -> None:
        if self.database.read_only:
            raise errors.ReadOnlyError(f"{self.database.name} was opened read-only.")

    def read_settings(self) -> Settings:
        return self.read(lambda transaction: transaction.settings)

    @property
    def last_sketcher(self) -> Sketcher:
        """The sketcher that the last transaction used, for signing before the next one begins.

        Another process may have rebuilt the index since, so sign again inside the transaction.
        `Batch.sign` does nothing if the settings are still the same.
        """
        self.pool.require_usable()
        return self.cache.snapshots[0].sketcher
