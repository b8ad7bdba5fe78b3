"""`JoinedSession`: a session whose transactions are parts of the application's own."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa

from neardex import errors
from neardex.db.cleanup import Scope
from neardex.db.joined import JoinedConnection, JoinedScope
from neardex.store import documents, marks, schema
from neardex.store.marks import Mark
from neardex.store.rows import DocumentRows
from neardex.store.session import Session
from neardex.store.state import select_checksum
from neardex.store.store import Store
from neardex.store.transaction import Transaction

_T = TypeVar("_T")
_ATTEMPTS_WITHOUT_LOCK = 3


def _select_state_and_marks(tables: schema.Tables) -> sa.ClauseElement:
    return sa.select(tables.state, *marks.latest_and_identity(tables))


def _lock_state(tables: schema.Tables) -> sa.ClauseElement:
    return sa.select(tables.state.c.number).with_for_update()


class _StateChangedError(errors.TransactionConflictError):
    """Another writer committed between two statements of a read."""


class _JoinedTransaction(Transaction):
    """The index as one call sees it from inside the application's transaction.

    It may see writes that are not committed, so what it caches carries the latest mark.

    Where each statement sees the newest commits, as under READ COMMITTED, it confirms after each
    that the state row has not changed. Nothing is believed, or cached, before that.
    """

    connection: JoinedConnection
    _checksum_to_confirm: int | None = None

    def __init__(self, store: Store, connection: JoinedConnection) -> None:
        super().__init__(store.statements, connection, store.cache)
        self._identity = store.identity
        self.may_share_prefixes = False

    @property
    def sees_only_commits(self) -> bool:
        return False

    def _fetch_state(self) -> list[Any]:
        if self._identity is None:  # The index is read-only, and in a format without marks.
            fetched = super()._fetch_state()
        else:
            rows = self.fetch(_select_state_and_marks)
            fetched = [row[:-3] for row in rows]
            for *_, number, token, identity in rows:
                if identity != self._identity:
                    raise self.database.other_database_error("another index of the same name")
                self.mark, self.may_share_prefixes = Mark(number, token), True
        if fetched and not self.connection.sees_one_state:
            self._checksum_to_confirm = fetched[0][-1]
        return fetched

    def save_state(self) -> None:
        super().save_state()
        if self.mark is None:  # A repair does not load the state.
            self._fetch_state()
        if self.mark is None:
            raise self.damage_error("its marks are missing")
        self.mark = marks.add_after(self, self.mark)

    def fetch(self, statement: schema.Statement, **parameters: Any) -> list[Any]:
        rows = super().fetch(statement, **parameters)
        if self._checksum_to_confirm is not None:
            self._confirm(super().fetch(select_checksum))
        return rows

    def read_candidates(self, numbers: Sequence[int]) -> DocumentRows:
        if self._checksum_to_confirm is None:
            return super().read_candidates(numbers)
        values, checksum = self.database.encode_list(numbers), self._checksum_to_confirm
        fetched = super().fetch(documents.select_if_current, values=values, checksum=checksum)
        if not fetched:
            self._confirm(super().fetch(select_checksum))
        return documents.from_fetched(self, fetched)

    def _confirm(self, rows: list[Any]) -> None:
        if not rows or rows[0][-1] != self._checksum_to_confirm:
            raise _StateChangedError(
                f"{self.database.name} changed while it was being read. Try again, or read in a"
                " REPEATABLE READ transaction."
            )


class _CallScope(Scope[Transaction]):
    """One call of the index. With `lock`, a read keeps writers out if it has no snapshot."""

    def __init__(
        self, store: Store, scope: JoinedScope, *, write: bool, load_state: bool, lock: bool = False
    ) -> None:
        self._store, self._scope = store, scope
        self._write, self._load_state, self._lock = write, load_state, lock

    def begin(self) -> Transaction:
        connection = self._scope.begin()
        self._transaction = transaction = _JoinedTransaction(self._store, connection)
        if self._write and connection.may_miss_commits:
            transaction.fetch(_lock_state)  # This fails if a commit came after the snapshot.
        if self._lock and not connection.sees_one_state:
            connection.hold_writers_back()
        if self._load_state:
            transaction.load_state()
        return transaction

    def complete(self) -> None:
        self._scope.complete()
        self._transaction.share_prefixes()

    def close(self) -> None:
        self._scope.close()


class _JoinedBlockScope(Scope[_T]):
    """A savepoint around several calls. Each of them finds it on the connection by itself."""

    def __init__(self, scope: JoinedScope, value: _T) -> None:
        self._scope, self._value = scope, value

    def begin(self) -> _T:
        self._scope.begin().restore_settings()  # The application's statements run in the block too.
        return self._value

    def complete(self) -> None:
        self._scope.complete()

    def close(self) -> None:
        self._scope.close()


class JoinedSession(Session):
    """Runs each call on the application's connection.

    It keeps nothing between calls, so threads and asyncio tasks cannot be mixed up.
    """

    def __init__(self, store: Store, connectable: object) -> None:
        self.store, self._connectable = store, connectable

    @property
    def in_block(self) -> bool:
        return True

    def require_no_block(self) -> None:
        raise errors.InvalidValueError(
            "This cannot be done inside the application's transaction. Use an Index that was opened"
            " with a path, a URL or an Engine, without `using`."
        )

    def _scope(self, write: bool, may_nest: bool = False) -> JoinedScope:
        if write:
            self.store.require_writable()
        return JoinedScope(self.store.pool, self._connectable, write=write, may_nest=may_nest)

    def read(self, load_state: bool = True) -> Scope[Transaction]:
        return _CallScope(
            self.store, self._scope(False), write=False, load_state=load_state, lock=True
        )

    def run_read(self, read: Callable[[Transaction], _T]) -> _T:
        for _ in range(_ATTEMPTS_WITHOUT_LOCK):
            call = _CallScope(self.store, self._scope(False), write=False, load_state=True)
            with contextlib.suppress(_StateChangedError), call as transaction:
                return read(transaction)
        return super().run_read(read)

    def search(self, search: Callable[[Transaction], _T]) -> _T:
        return self.run_read(search)

    def write(self, load_state: bool = True, may_nest: bool = False) -> Scope[Transaction]:
        return _CallScope(
            self.store, self._scope(True, may_nest), write=True, load_state=load_state
        )

    def block(self, value: _T) -> Scope[_T]:
        return _JoinedBlockScope(self._scope(True, may_nest=True), value)
