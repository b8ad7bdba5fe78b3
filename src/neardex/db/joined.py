"""Working inside the caller's transaction, which only the caller may end.

Each call is a savepoint. On a connection in autocommit mode there is no transaction to join, so the
call begins and ends one of its own.
"""

import abc
import contextlib
import itertools

from neardex import errors
from neardex.db import caller
from neardex.db.cleanup import Scope
from neardex.db.database import Connection
from neardex.db.pool import ConnectionPool

_block_numbers = itertools.count()


class JoinedConnection(Connection):
    """The application's connection, for the length of one call."""

    sees_one_state = True
    """Whether all statements of the call see the same state of the database."""
    may_miss_commits = False
    """Whether a writer's snapshot may be older than the write lock that it has taken."""

    @abc.abstractmethod
    def hold_writers_back(self) -> None:
        """Keep the index as it is until the end of this read, in spite of the isolation level."""

    @abc.abstractmethod
    def restore_settings(self) -> None:
        """Undo the call's changes to the connection's settings before the call has ended."""


def savepoint_name(may_nest: bool) -> str:
    """Most calls share a name, so that they push nothing out of the driver's statement cache."""
    return f"neardex_block_{next(_block_numbers)}" if may_nest else "neardex"


class JoinedScope(Scope[JoinedConnection]):
    """One call's part of the caller's transaction, which is undone if the block fails."""

    def __init__(
        self, pool: ConnectionPool, source: object, *, write: bool, may_nest: bool = False
    ) -> None:
        self._pool, self._source, self._write, self._may_nest = pool, source, write, may_nest
        self._unfinished: JoinedConnection | None = None

    def begin(self) -> JoinedConnection:
        self._pool.require_usable()
        self._caller = caller.resolve(self._source)
        connection = self._unfinished = self._pool.database.join(self._caller)
        if self._write:
            connection.begin_write(self._may_nest)
        else:
            connection.begin_read()
        return connection

    def complete(self) -> None:
        assert self._unfinished is not None
        if not self._unfinished.in_transaction:
            raise errors.StorageError(
                "The application's transaction ended, or failed, while the index was using it."
            )
        self._unfinished.commit()
        self._unfinished = None

    def close(self) -> None:
        if self._unfinished:
            # The error that caused the rollback is the one to report.
            with contextlib.suppress(errors.StorageError):
                self._unfinished.rollback()
            self._caller.invalidate_if_lost()
        self._unfinished = None
