"""`Store`: one open index, with the connections and the cache that its transactions share."""

import functools

from neardex import errors
from neardex.db import fork
from neardex.db.database import Connection, Database
from neardex.db.pool import ConnectionPool
from neardex.ids import ID_TYPES, IdType
from neardex.sketch.sketcher import Sketcher
from neardex.store.cache import IndexCache
from neardex.store.executor import CompiledStatements
from neardex.store.transaction import Transaction


class Store:
    """One open index. The views that `Index.using` makes all share it."""

    def __init__(self, database: Database, cache_bytes: int) -> None:
        self.database = database
        self.statements = CompiledStatements(database)
        self.cache = IndexCache(cache_bytes)
        self.identity: int | None = None
        """A random token that only copies of this index share. It is None in format 0001."""
        self.pool = ConnectionPool(database)
        fork.protect(self.pool)

    def close(self) -> None:
        self.pool.close()
        self.cache.drop_segments()

    def transaction_on(self, connection: Connection) -> Transaction:
        """Wrap a connection on which a database transaction has just begun."""
        return Transaction(self.statements, connection, self.cache)

    @property
    def last_sketcher(self) -> Sketcher:
        """The sketcher that the last transaction used, for signing before the next one begins.

        Another process may have rebuilt the index since, so sign again inside the transaction.
        `Batch.sign` does nothing if the settings are still the same.
        """
        self.pool.require_usable()
        assert self.cache.sketcher is not None
        return self.cache.sketcher.sketcher

    @functools.cached_property
    def id_type(self) -> IdType:
        """Unlike the other settings, this one never changes."""
        return ID_TYPES[self.last_sketcher.settings.id_type]

    def require_writable(self) -> None:
        if self.database.read_only:
            raise errors.ReadOnlyError(f"{self.database.name} was opened read-only.")
