"""Answering a query with no BEGIN or COMMIT, and usually with a single statement.

When the postings are cached, a query needs only two things from the database: the rows of its
candidates, and proof that the cache is current. One statement can fetch both.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from neardex.db.database import Connection
from neardex.store import documents, schema
from neardex.store.cache import IndexCache
from neardex.store.executor import CompiledStatements
from neardex.store.rows import DocumentRows
from neardex.store.transaction import Transaction


class CacheMissError(Exception):
    """The cache is incomplete or out of date, so the query must run in a real transaction."""


def _select_state_checksum(tables: schema.Tables) -> sa.ClauseElement:
    return sa.select(tables.state.c.checksum)


def _select_candidates_if_current(tables: schema.Tables) -> sa.ClauseElement:
    """Select the listed documents, but none at all if the state row has changed."""
    table, state_checksum = tables.documents, sa.select(tables.state.c.checksum).scalar_subquery()
    selected = sa.select(table).select_from(tables.rows_in_list(table.c.number))
    return selected.where(state_checksum == sa.bindparam("checksum"))


class OptimisticRead(Transaction):
    """Stands in for a transaction by assuming that nothing has been written since the last one.

    `read_candidates` confirms that assumption. Any other read raises `CacheMissError`.
    """

    _is_confirmed = False

    def __init__(
        self, statements: CompiledStatements, connection: Connection, cache: IndexCache
    ) -> None:
        super().__init__(statements, connection, cache)
        connection.check_still_valid()
        state, sketcher = cache.state, cache.sketcher
        if not (connection.reusable and state and sketcher):
            raise CacheMissError
        if sketcher.settings_checksum != state.state.settings_checksum:
            raise CacheMissError
        self.state, self.sketcher = state.state, sketcher.sketcher
        self._first_state = state.state
        self._state_checksum = state.fetched[0][-1]

    def fetch(self, statement: schema.Statement, **parameters: Any) -> list[Any]:
        raise CacheMissError

    def read_candidates(self, numbers: Sequence[int]) -> DocumentRows:
        parameters = {
            "values": self.database.encode_list(numbers),
            "checksum": self._state_checksum,
        }
        fetched = self.connection.fetch(self._statements[_select_candidates_if_current], parameters)
        self._is_confirmed = bool(fetched)
        if not fetched:
            self.confirm()
        return documents.from_fetched(self, fetched)

    def confirm(self) -> None:
        """Check that the cache is current, unless the last fetch of candidates has shown that."""
        if not self._is_confirmed:
            fetched = self.connection.fetch(self._statements[_select_state_checksum])
            if fetched != [(self._state_checksum,)]:
                raise CacheMissError
            self._is_confirmed = True
