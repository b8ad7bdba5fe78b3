"""Context managers that begin and end transactions on the index's own connections."""

from neardex import errors
from neardex.db.cleanup import Scope
from neardex.db.database import Connection
from neardex.db.pool import Borrower, ConnectionPool


def require_can_commit(pool: ConnectionPool, connection: Connection) -> None:
    """Raise unless the transaction that was begun on `connection` is still open."""
    pool.require_usable()
    if not connection.in_transaction:
        raise errors.StorageError(
            "An earlier error rolled this whole transaction back. Nothing of it was stored."
        )


class ConnectionScope(Scope[Connection]):
    """A connection from the pool, with no transaction."""

    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = pool
        self._borrower = Borrower()

    def begin(self) -> Connection:
        return self._pool.acquire(self._borrower)

    def close(self) -> None:
        self._pool.release(self._borrower)


class TransactionScope(ConnectionScope):
    """A connection from the pool, in a transaction that commits if the block succeeds."""

    def __init__(self, pool: ConnectionPool, *, write: bool, may_nest: bool = False) -> None:
        super().__init__(pool)
        self._write, self._may_nest = write, may_nest
        self._uncommitted: Connection | None = None

    def begin(self) -> Connection:
        connection = self._uncommitted = super().begin()
        self._begin_on(connection)
        return connection

    def _begin_on(self, connection: Connection) -> None:
        if self._write:
            try:
                connection.begin_write(self._may_nest)
            except errors.LockTimeoutError:
                if not self._pool.is_blocked_by_this_thread():
                    raise
                raise errors.LockTimeoutError(
                    f"{connection.database.name} is locked by this thread's own transaction on"
                    f" another Index, so the wait of {connection.database.timeout:g} s was in vain."
                    " Write through that Index, or after its transaction."
                ) from None
        else:
            connection.begin_read()

    def complete(self) -> None:
        assert self._uncommitted is not None
        require_can_commit(self._pool, self._uncommitted)
        self._uncommitted.commit()
        self._uncommitted = None

    def close(self) -> None:
        if self._uncommitted and not self._pool.unsafe_after_fork:
            _roll_back(self._uncommitted)
            if not self._uncommitted.reusable:
                self._pool.close_idle()  # If the server went down, they were lost too.
        self._uncommitted = None
        super().close()


class SavepointScope(Scope[Connection]):
    """A part of an open transaction, which is undone by itself if the block fails."""

    def __init__(self, pool: ConnectionPool, connection: Connection) -> None:
        self._pool, self._connection = pool, connection
        self._name = f"neardex_{connection.savepoint_depth}"
        self._depth = connection.savepoint_depth
        self.is_open = False

    def begin(self) -> Connection:
        require_can_commit(self._pool, self._connection)
        self._connection.execute(f"SAVEPOINT {self._name}")
        self.is_open, self._connection.savepoint_depth = True, self._depth + 1
        return self._connection

    def complete(self) -> None:
        require_can_commit(self._pool, self._connection)
        self.is_open = False
        self._connection.execute(f"RELEASE {self._name}")

    def close(self) -> None:
        self._connection.savepoint_depth = self._depth
        if self.is_open and not self._pool.unsafe_after_fork:
            try:
                self._connection.execute(f"ROLLBACK TO {self._name}")
                self._connection.execute(f"RELEASE {self._name}")
            except errors.NeardexError:
                _roll_back(self._connection)  # The rest of the transaction is then refused.
        self.is_open = False


def _roll_back(connection: Connection) -> None:
    try:
        connection.rollback()
    except errors.StorageError:
        # The error that caused the rollback is the one to report. The connection is given up,
        # unless the data lives inside it.
        connection.reusable = connection.database.has_one_connection
