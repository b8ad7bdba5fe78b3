"""One index in one database: opening it, and the one place that runs transactions."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from neardex import errors
from neardex.settings import Settings
from neardex.sketcher import Sketcher
from neardex.store import migrate, schema, state
from neardex.store.database import Database
from neardex.store.pool import Pool
from neardex.store.session import Session, Statements
from neardex.store.snapshot import Guess, Memory, OutdatedError, Snapshot

_T = TypeVar("_T")


class _Current(threading.local):
    snapshot: Snapshot | None = None
    writing = False
    depth = 0


class Store:
    def __init__(self, database: Database, prefix: str, cache_bytes: int) -> None:
        self.database = database
        self._prefix = prefix
        self._statements = Statements(database, prefix)
        self._pool = Pool(database)
        self._memory = Memory(cache_bytes)
        self._current = _Current()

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
        with self._transaction(write=True, bare=True, for_alembic=True) as session:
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
        """A consistent view. Inside this thread's transaction, it is that transaction.

        A `bare` one has not read the state row, which may be missing or damaged.
        """
        if self._current.snapshot:
            return contextlib.nullcontext(self._joined())
        return self._transaction(False, bare)

    def search(self, look: Callable[[Snapshot], _T]) -> _T:
        """`look` at the index: with one statement and no transaction, if the cache allows."""
        memory, pool = self._memory, self._pool
        if memory.steady and memory.sufficed and self._current.snapshot is None:
            link = None
            try:
                link = pool.acquire()
                if link.reusable:
                    guess = Guess(self._statements, link, memory)
                    found = look(guess)
                    if not guess.confirmed:
                        guess.by_number(())
                    return found
            except errors.LockTimeoutError:
                raise
            except (OutdatedError, errors.NeardexError):
                pass  # An error may come of outdated settings. If not, it will come again.
            except BaseException:
                if link and not self.database.single:
                    link.reusable = False  # It may have been interrupted in mid-statement.
                raise
            finally:
                pool.release()
        with self.reading() as snapshot:
            found = look(snapshot)
            memory.sufficed = snapshot.reads <= snapshot.fetches + 1  # One is the state's.
            return found

    def writing(self, bare: bool = False) -> contextlib.AbstractContextManager[Snapshot]:
        """All or nothing, and durable on exit unless it is inside a larger transaction."""
        if self._current.snapshot and self._current.writing:
            return self._savepoint()
        return self._transaction(True, bare)

    @contextlib.contextmanager
    def connection(self) -> Iterator[Session]:
        """A connection outside any transaction."""
        self.require_no_transaction()
        try:
            yield Session(self._statements, self._pool.acquire())
        finally:
            self._pool.release()

    def require_writable(self) -> None:
        if self.database.read_only:
            raise errors.ReadOnlyError(f"{self.database.name} was opened read-only.")

    def require_no_transaction(self) -> None:
        if self._current.snapshot:
            raise errors.InvalidValueError("This cannot be done inside a transaction.")

    def _joined(self) -> Snapshot:
        self._pool.require_usable()
        snapshot = self._current.snapshot
        if snapshot is None or not self.database.in_transaction(snapshot.link):
            raise errors.StorageError(
                "An earlier error rolled this whole transaction back. Nothing of it was stored."
            )
        return snapshot

    @contextlib.contextmanager
    def _transaction(
        self, write: bool, bare: bool = False, for_alembic: bool = False
    ) -> Iterator[Snapshot]:
        database, current, pool = self.database, self._current, self._pool
        self.require_no_transaction()
        if write:
            self.require_writable()
        snapshot, ended = None, False
        try:
            snapshot = Snapshot(self._statements, pool.acquire(), self._memory)
            if for_alembic:
                # Alembic commits unless SQLAlchemy believes that a transaction is open. Whatever
                # the application's own events begin here is undone, in favour of ours.
                snapshot.link.connection.begin()
                snapshot.call(database.end, False)
            current.snapshot, current.writing = snapshot, write
            snapshot.call(database.begin, write, self._prefix)
            if not bare:
                snapshot.refresh()
            yield snapshot
            if write:
                self._joined()
            snapshot.call(database.end, True)
            ended = True
            self._memory.pending = snapshot.pending
        except errors.ConnectionLostError:
            pool.close_idle()  # They went down with the same server.
            raise
        finally:
            current.snapshot = None
            if not pool.forked:
                try:
                    if snapshot and not ended:
                        self._abandon(snapshot)
                    if snapshot and for_alembic:
                        with contextlib.suppress(Exception):
                            snapshot.link.connection.rollback()
                finally:
                    pool.release()

    def _abandon(self, snapshot: Snapshot) -> None:
        link = snapshot.link
        reusable, link.reusable = link.reusable, self.database.single and link.reusable
        # The error that brought us here is the one to report.
        with contextlib.suppress(errors.StorageError):
            snapshot.call(self.database.end, False)
            link.reusable = reusable

    @contextlib.contextmanager
    def _savepoint(self) -> Iterator[Snapshot]:
        snapshot = self._joined()
        before, pending = snapshot.state, snapshot.pending
        # Named by depth: an interrupt may leave an inner one unreleased.
        name = f"neardex_{self._current.depth}"
        snapshot.control(f"SAVEPOINT {name}")
        try:
            self._current.depth += 1
            yield snapshot
        except BaseException:
            if not self._pool.forked and self.database.in_transaction(snapshot.link):
                try:
                    snapshot.control(f"ROLLBACK TO {name}")
                    snapshot.control(f"RELEASE {name}")
                    snapshot.pending = pending
                    snapshot.adopt(before)
                except BaseException:
                    self._abandon(snapshot)
            raise
        finally:
            self._current.depth -= 1
        self._joined().control(f"RELEASE {name}")
