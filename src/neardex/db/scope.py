"""`Scope`: one call's use of a connection, and its transaction.

A connection comes from a `Pool` or from a `Caller`. Whichever it is, the connection's own state
decides what happens next. If someone has begun a transaction on it, the call is a savepoint in that
transaction. Otherwise the call begins and ends one itself.
"""

import contextlib
import functools
import itertools
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

from neardex import errors
from neardex.db.database import Owner
from neardex.db.location import Caller
from neardex.db.pool import Borrower, Pool, current_task, require_open_transaction

_block_numbers = itertools.count()


class _WatchedExit:
    """An `__exit__` whose cleanup runs even if Ctrl-C arrives at the worst moment.

    An interrupt can arrive just after `__enter__` has returned, or just before `__exit__` is
    called. An ordinary context manager would then leave its transaction open, and its lock held,
    for as long as the traceback is alive, which in a notebook can be hours.

    Python looks up `__exit__` when a `with` statement begins, and drops its reference when the
    statement ends in any way. So we hand out an `__exit__` that nothing else refers to, and clean
    up when a weak reference to it dies.
    """

    def __get__(self, scope: "Scope | None", owner: type) -> Callable[..., None]:
        if scope is None:
            return Scope._exit
        exit = functools.partial(scope._exit)
        if not scope._exit_reference:  # A later lookup, such as `hasattr`, is not that of `with`.
            scope._exit_reference = weakref.ref(exit, scope.close)
        return exit


class Scope(Borrower):
    """Borrows a connection, and commits what was done on it if the `with` block succeeds.

    A write begins its transaction at once. A read has none until it calls `begin`, since a single
    statement needs none.
    """

    _is_closed = has_begun = False
    _may_be_large = True
    """Whether a write may change too much for its undoing to be kept in memory."""
    _savepoint = "neardex"  # One name for all calls pushes nothing out of the statement cache.
    _to_commit: tuple[str, ...] = ()
    _to_roll_back: tuple[str, ...] = ()
    _exit_reference: object = None

    def __init__(self, pool: Pool, lender: Pool | Caller, write: bool = False) -> None:
        self._pool, self._lender, self._write = pool, lender, write

    def open(self) -> None:
        """Borrow the connection. Call `commit` or `close` afterwards, even if this raised."""
        self._lender.lend(self)
        if self._write:
            self.begin()

    def begin(self) -> None:
        """Begin the transaction or the savepoint, unless that has been done."""
        if self.has_begun:
            return
        connection, write = self.connection, self._write
        if not connection.joins_transaction():
            statement = connection.begin_write if write else connection.begin_read
            self._to_commit = ("COMMIT",) if not write or connection.commits_own_writes() else ()
            self._to_roll_back = ("ROLLBACK",)
        elif write or (connection.needs_transaction and connection.owner is Owner.CALLER):
            name = self._savepoint if write else "neardex_read"
            statement, self._to_commit = f"SAVEPOINT {name}", (f"RELEASE {name}",)
            self._to_roll_back = (f"ROLLBACK TO {name}", *self._to_commit)
        else:  # A read has nothing to undo.
            self.has_begun = True
            return
        try:
            connection.begin(statement, write, self._may_be_large)
        except errors.LockTimeoutError:
            if self._lender is not self._pool or not self._pool.is_blocked_by_this_thread():
                raise
            raise errors.LockTimeoutError(
                f"{connection.database.name} is locked by this thread's own transaction on"
                f" another Index, so the wait of {connection.database.timeout:g} s was in vain."
                " Write through that Index, or after its transaction."
            ) from None
        self.has_begun = True

    def hold_writers_back(self) -> None:
        """Make the rest of this read see one state, even if its isolation level does not."""
        self.begin()
        if not self.connection.sees_one_state:
            self._to_commit = self._to_roll_back  # Only a rollback releases the lock.
            self.connection.hold_writers_back()

    def commit(self) -> None:
        """Commit, and give the connection back."""
        if self._to_roll_back:
            self._pool.require_usable()
            require_open_transaction(self.connection)
            self.connection.end(self._to_commit, failed=False)
            self._to_roll_back = ()
        self._lender.take_back(self)
        self._is_closed = True

    def close(self, *_: object) -> None:
        """Undo whatever was not committed, and give the connection back.

        This may be called at any point during `open`, and again after being interrupted.
        """
        if not self._is_closed and not self._pool.unsafe_after_fork:
            if self._to_roll_back:
                self._roll_back()
            self._to_roll_back = ()
            self._lender.take_back(self)
        self._is_closed, self._exit_reference = True, None

    def _roll_back(self) -> None:
        """If a savepoint cannot be undone, give up the index's whole transaction."""
        connection = self.connection
        last_resort = [] if connection.owner is Owner.CALLER else [("ROLLBACK",)]
        for statements in (self._to_roll_back, *last_resort):
            with contextlib.suppress(errors.NeardexError):  # The first error is the one to report.
                return connection.end(statements, failed=True)
        connection.reusable = connection.database.has_one_connection

    def __enter__(self) -> Self:
        try:
            self.open()
            return self
        except BaseException:
            self.close()
            raise

    __exit__ = _WatchedExit()

    def _exit(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self.commit()
        finally:
            self.close()


class Block(Scope):
    """A write around several calls, whose own scopes find its transaction on the connection."""

    _starting_thread: Any = None

    def __init__(self, pool: Pool, lender: Pool | Caller, value: object) -> None:
        """`with` gives `value` to its block."""
        super().__init__(pool, lender, write=True)
        self._savepoint, self._value = f"neardex_block_{next(_block_numbers)}", value

    def open(self) -> None:
        super().open()
        if self._lender is self._pool:
            # The thread is remembered, because the `with` may end on another one.
            self._starting_thread, self.task = threading.current_thread(), current_task()
            self._pool.blocks.setdefault(self._starting_thread, self)
        else:
            self.connection.restore()  # The application's statements run in the block too.

    def __enter__(self) -> Any:
        super().__enter__()
        return self._value

    def close(self, *_: object) -> None:
        if self._pool.blocks.get(self._starting_thread) is self:
            del self._pool.blocks[self._starting_thread]
        super().close()
