"""One index in one database: opening it, and the ways into it."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from neardex import errors
from neardex.db.database import Database
from neardex.db.scope import Scope
from neardex.settings import Settings
from neardex.sketch.sketcher import Sketcher
from neardex.store import migrate, schema, state
from neardex.store.session import Session, Statements
from neardex.store.snapshot import Guess, Memory, OutdatedError, Snapshot
from neardex.store.transactions import Connection, Handle, Savepoint, Transaction

_T = TypeVar("_T")


class Store:
    def __init__(self, database: Database, prefix: str, cache_bytes: int) -> None:
        self.database = database
        self._prefix = prefix
        self._memory = Memory(cache_bytes)
        self._handle = Handle(Statements(database, prefix), self._memory)
        self._pool, self._current = self._handle.pool, self._handle.current

    def open(self, given: Mapping[str, Any], create: bool) -> None:
        """Create or upgrade the index if need be, and hold it to the `given` settings."""
        try:
            if not self.database.may_exist():
                if not create:
                    raise self._not_found()
                Settings.of(given)  # Bad settings must not leave a file behind.
            with self.reading(bare=True) as session:
                tables = session.call(self.database.table_names)
                revision = migrate.stored_revision(session, tables)
            if revision is None:
                with self.connection() as session:
                    session.call(self.database.refuse_if_foreign, tables)
                    if not create:
                        raise self._not_found()
                    session.call(self.database.prepare, tables, 4 * Settings.of(given).num_hashes)
            if revision != schema.REVISIONS[-1]:
                self.require_writable()
                self._migrate(given)
            with self.connection() as session:
                session.call(self.database.after_opening)
            # Bare, so that an index whose counters are damaged still opens, to be repaired.
            with self.reading(bare=True) as session:
                stored, settings = state.load_settings(session)
            advice = "Leave the setting out to use the stored one, or change it with rebuild."
            settings.require(given, self.database.name, "you asked for", advice)
            self._memory.sketcher = stored, Sketcher(settings)
        except BaseException:
            self.close()
            raise

    def _not_found(self) -> errors.IndexNotFoundError:
        name = self._prefix.removeprefix("neardex_").removesuffix("_")
        return errors.IndexNotFoundError(
            f"There is no index {f'named {name} ' if name else ''}at {self.database.name}."
            " Check the location, or create one with `neardex init` or `neardex add`."
        )

    def _migrate(self, given: Mapping[str, Any]) -> None:
        with Transaction(self._handle, write=True, bare=True, for_alembic=True) as session:
            # Another process may have done it all while this one waited for the lock.
            tables = session.call(self.database.table_names)
            revision = migrate.stored_revision(session, tables)
            if revision != schema.REVISIONS[-1]:
                migrate.upgrade(session)
            if revision is None:
                state.reset(session, Settings.of(given))
                session.call(self.database.after_creating, tables)

    def close(self) -> None:
        self._pool.close()
        self._memory.cache.plan(())
        self._memory.layout = None

    @property
    def last_sketcher(self) -> Sketcher:
        """For signing outside the lock. A rebuild may have outdated it: see `Signed.under`."""
        self._pool.require_usable()
        assert self._memory.sketcher is not None
        return self._memory.sketcher[1]

    @property
    def in_transaction(self) -> bool:
        return self._current.snapshot is not None

    @property
    def may_write_aside(self) -> bool:
        """Whether another thread can write for this one. An application's engine may forbid it."""
        return not self.in_transaction and not self.database.borrowed

    def reading(self, bare: bool = False) -> contextlib.AbstractContextManager[Snapshot]:
        """A consistent view. Inside this thread's transaction, it is that transaction."""
        if self._current.snapshot:
            return contextlib.nullcontext(self._handle.joined())
        return Transaction(self._handle, False, bare)

    def writing(self, bare: bool = False, open_ended: bool = False) -> Scope[Snapshot]:
        """All or nothing, and durable on exit unless it is inside a larger transaction."""
        self.require_writable()
        if self._current.snapshot and self._current.writing:
            return Savepoint(self._handle)
        return Transaction(self._handle, True, bare, open_ended=open_ended)

    def connection(self) -> Scope[Session]:
        """A connection outside any transaction."""
        return Connection(self._handle)

    def search(self, look: Callable[[Snapshot], _T]) -> _T:
        """`look` at the index: with one statement and no transaction, if the cache allows."""
        memory, pool = self._memory, self._pool
        if memory.steady and memory.sufficed and self._current.snapshot is None:
            try:
                guess = Guess(self._handle.statements, pool.acquire(), memory)
                found = look(guess)
                if not guess.confirmed:
                    guess.by_number(())
                pool.release()
                return found
            except BaseException as error:
                pool.release()
                # An error of ours may come of outdated settings. If not, it will come again.
                retry = isinstance(error, OutdatedError | errors.NeardexError)
                if not retry or isinstance(error, errors.LockTimeoutError):
                    raise
        with self.reading() as snapshot:
            found = look(snapshot)
            memory.sufficed = snapshot.reads <= snapshot.fetches + 1  # One is the state's.
            return found

    def require_writable(self) -> None:
        if self.database.read_only:
            raise errors.ReadOnlyError(f"{self.database.name} was opened read-only.")

    def require_no_transaction(self) -> None:
        self._handle.require_no_transaction()
