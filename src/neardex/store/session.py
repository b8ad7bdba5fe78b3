"""`Session`: where operations get their transactions.

An operation that fits in one transaction is given a `Transaction`. One that commits as it goes,
such as a bulk add, is given the `Session`, and asks it for a transaction for each step.
"""

import contextlib
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from neardex import errors
from neardex.db.cleanup import Scope
from neardex.db.database import Connection
from neardex.db.pool import Borrower
from neardex.db.transactions import (
    ConnectionScope,
    SavepointScope,
    TransactionScope,
    require_can_commit,
)
from neardex.settings import Settings
from neardex.store.optimistic import CacheMissError, OptimisticRead
from neardex.store.store import Store
from neardex.store.transaction import Transaction

_T = TypeVar("_T")


class Session:
    """Begins transactions on a store.

    Each one is new, and commits by itself, unless the calling thread is inside the block of
    `Index.transaction()`. Then a read uses the block's transaction, and a write is a savepoint.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._this_thread = _PerThread()

    @property
    def in_block(self) -> bool:
        return self._this_thread.block.transaction is not None

    def read_settings(self) -> Settings:
        return self.run_read(lambda transaction: transaction.settings)

    @property
    def likely_settings(self) -> Settings:
        """The settings to check arguments with, before the transaction that will use them."""
        if self.store.cache.settings_have_changed:
            return self.read_settings()
        return self.store.last_sketcher.settings

    @property
    def commits_are_lasting(self) -> bool:
        """Whether what a write commits is there for good, as far as the caller is concerned."""
        return not self.in_block and not self.store.database.is_temporary

    def can_write_in_background(self) -> bool:
        """Say whether another thread may write on this one's behalf.

        It could not join this thread's block, and an application's engine may be tied to a thread.
        """
        return not self.in_block and not self.store.database.uses_application_engine

    def read(self, load_state: bool = True) -> contextlib.AbstractContextManager[Transaction]:
        """Give a consistent view of the index. Only `check` has reason not to load the state.

        Prefer `run_read`. In an application's READ COMMITTED transaction this waits for writers.
        """
        if outer := self._outer_transaction():
            require_can_commit(self.store.pool, outer.connection)
            return contextlib.nullcontext(outer)
        scope = TransactionScope(self.store.pool, write=False)
        return _NewTransaction(self.store, scope, load_state)

    def run_read(self, read: Callable[[Transaction], _T]) -> _T:
        """Call `read` with a consistent view of the index. It may be called more than once."""
        with self.read() as transaction:
            return read(transaction)

    def write(self, load_state: bool = True, may_nest: bool = False) -> Scope[Transaction]:
        """Give a transaction that holds the write lock, and whose changes are all or nothing."""
        self.store.require_writable()
        if outer := self._outer_transaction():
            return _NestedTransaction(self.store, outer)
        scope = TransactionScope(self.store.pool, write=True, may_nest=may_nest)
        return _NewTransaction(self.store, scope, load_state)

    def _outer_transaction(self) -> Transaction | None:
        block = self._this_thread.block
        if block.transaction and block.task is not None and block.task is not _current_task():
            raise errors.InvalidValueError(
                "Another asyncio task is inside this index's transaction(), and this call would"
                " become part of it. Do not await inside that block, or give each task its own"
                " connection with `using`."
            )
        return block.transaction

    def block(self, value: _T) -> Scope[_T]:
        """Make this thread's calls share one transaction. `with` gives `value` to its block."""
        self.store.require_writable()
        return _BlockScope(self, self._this_thread, value)

    def connect(self) -> Scope[Connection]:
        """Give a connection with no transaction, for commands that cannot run inside one."""
        self.require_no_block()
        return ConnectionScope(self.store.pool)

    def require_no_block(self) -> None:
        if self.in_block:
            raise errors.InvalidValueError("This cannot be done inside a transaction.")

    def search(self, search: Callable[[Transaction], _T]) -> _T:
        """Run a search, as an `OptimisticRead` if the cache is likely to be enough for it."""
        store, cache = self.store, self.store.cache
        is_cached = cache.state_was_unchanged and cache.served_last_search
        if is_cached and store.pool.keeps_connections and not self.in_block:
            borrower = Borrower()
            try:
                read = OptimisticRead.on(store.pool.acquire(borrower), store.statements, cache)
                result = search(read)
                read.confirm()
                store.pool.release(borrower)
                return result
            except BaseException as error:
                store.pool.release(borrower)  # Not `finally`, which an interrupt could cut short.
                # An error of ours may be due to outdated settings. If it is not, it will recur.
                can_retry = isinstance(error, CacheMissError | errors.NeardexError)
                if not can_retry or isinstance(error, errors.LockTimeoutError):
                    raise
        with self.read() as transaction:
            result = search(transaction)
            cache.served_last_search = transaction.fetched_only_candidates
            return result


class _Block:
    """The transaction of one thread's `Index.transaction()` block, while it is inside one."""

    transaction: Transaction | None = None
    task: object = None
    """The asyncio task that began it, if there is one."""


def _current_task() -> object:
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio and asyncio.current_task()
    except RuntimeError:  # No event loop is running.
        return None


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.block = _Block()


class _NewTransaction(Scope[Transaction]):
    def __init__(self, store: Store, scope: TransactionScope, load_state: bool) -> None:
        self._store, self._scope, self._load_state = store, scope, load_state

    def begin(self) -> Transaction:
        self._transaction = self._store.transaction_on(self._scope.begin())
        if self._load_state:
            self._transaction.load_state()
        return self._transaction

    def complete(self) -> None:
        self._scope.complete()
        self._transaction.share_prefixes()

    def close(self) -> None:
        self._scope.close()


class _NestedTransaction(Scope[Transaction]):
    """A savepoint. If it is rolled back, so is what the transaction holds in memory."""

    def __init__(self, store: Store, transaction: Transaction) -> None:
        self._transaction = transaction
        self._savepoint = SavepointScope(store.pool, transaction.connection)

    def begin(self) -> Transaction:
        transaction = self._transaction
        self._before = transaction.state, transaction.sketcher, transaction.new_prefixes
        self._savepoint.begin()
        return transaction

    def complete(self) -> None:
        self._savepoint.complete()

    def close(self) -> None:
        if self._savepoint.is_open:
            transaction = self._transaction
            transaction.state, transaction.sketcher, transaction.new_prefixes = self._before
        self._savepoint.close()


class _BlockScope(Scope[_T]):
    def __init__(self, session: Session, this_thread: _PerThread, value: _T) -> None:
        self._session, self._this_thread, self._value = session, this_thread, value
        self._write: Scope[Transaction] | None = None

    def begin(self) -> _T:
        # The starting thread's block is remembered, because the `with` may end on another thread.
        self._block = self._this_thread.block
        self._outer = self._block.transaction
        self._write = self._session.write(may_nest=True)
        if self._outer is None:
            self._block.task = _current_task()
        self._block.transaction = self._write.begin()
        return self._value

    def complete(self) -> None:
        assert self._write is not None
        self._write.complete()

    def close(self) -> None:
        if self._write:
            self._block.transaction = self._outer
            self._write.close()
            self._write = None
