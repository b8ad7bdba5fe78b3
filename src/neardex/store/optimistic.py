"""Answering a query with no BEGIN or COMMIT, and usually with a single statement.

When the postings are cached, a query needs only two things from the database: the rows of its
candidates, and proof that the cache is current. One statement can fetch both.
"""

from collections.abc import Sequence
from typing import Any

from neardex.db.database import Connection
from neardex.store import documents, schema
from neardex.store.cache import IndexCache
from neardex.store.executor import CompiledStatements
from neardex.store.rows import DocumentRows
from neardex.store.state import select_checksum
from neardex.store.transaction import Transaction

_USES = 256  # A new read takes up whatever has been loaded into the cache meanwhile.


class CacheMissError(Exception):
    """The cache is incomplete or out of date, so the query must run in a real transaction."""


class OptimisticRead(Transaction):
    """Stands in for a transaction by assuming that nothing has been written since the last one.

    `read_candidates` confirms that assumption. Any other read raises `CacheMissError`.
    """

    uses_left = _USES
    _is_confirmed = False

    def __init__(
        self, statements: CompiledStatements, connection: Connection, cache: IndexCache
    ) -> None:
        super().__init__(statements, connection, cache)
        state, sketcher = cache.state, cache.sketcher
        if not (connection.reusable and state and sketcher):
            raise CacheMissError
        if sketcher.settings_checksum != state.state.settings_checksum:
            raise CacheMissError
        self.state, self.sketcher = state.state, sketcher.sketcher
        self._first_state = state.state
        self._state_checksum = state.fetched[0][-1]

    @classmethod
    def on(
        cls, connection: Connection, statements: CompiledStatements, cache: IndexCache
    ) -> "OptimisticRead":
        """Return the read that was last used on a connection if it is still good, or a new one."""
        connection.check_still_valid()
        reads = cache.state.reads if cache.state else {}
        read: OptimisticRead | None = reads.get(connection)
        if read is None or read.uses_left < 2:
            read = reads[connection] = cls(statements, connection, cache)
        read.uses_left -= 1
        read._is_confirmed, read._shared_prefixes = False, cache.prefixes
        return read

    def fetch(self, statement: schema.Statement, **parameters: Any) -> list[Any]:
        raise CacheMissError

    def read_candidates(self, numbers: Sequence[int]) -> DocumentRows:
        parameters = {
            "values": self.database.encode_list(numbers),
            "checksum": self._state_checksum,
        }
        fetched = self.connection.fetch(self._statements[documents.select_if_current], parameters)
        self._is_confirmed = bool(fetched)
        if not fetched:
            self.confirm()
        return documents.from_fetched(self, fetched)

    def confirm(self) -> None:
        """Check that the cache is current, unless the last fetch of candidates has shown that."""
        if not self._is_confirmed:
            fetched = self.connection.fetch(self._statements[select_checksum])
            if fetched != [(self._state_checksum,)]:
                raise CacheMissError
            self._is_confirmed = True
