"""Running the index's SQL statements on one connection."""

import functools
from collections.abc import Sequence
from typing import Any

from neardex.db.columns import Column
from neardex.db.database import Connection, Database
from neardex.errors import DamagedIndexError
from neardex.ids import STR, IdType
from neardex.store import schema
from neardex.store.schema import Statement, Tables


class CompiledStatements(dict[Statement, str]):
    """The SQL of each statement for one database, compiled on first use."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @functools.cached_property
    def tables(self) -> Tables:
        """These are made on first use, because the first connection decides their schema."""
        return Tables(self._database)

    def __missing__(self, statement: Statement) -> str:
        database = self._database
        shared = _shared_statements(type(database), database.schema, database.table_prefix)
        if statement not in shared:
            shared[statement] = str(statement(self.tables).compile(dialect=database.dialect))
        sql = self[statement] = shared[statement]
        return sql


@functools.lru_cache(maxsize=64)
def _shared_statements(kind: object, schema: str | None, prefix: str) -> dict[Statement, str]:
    """Indexes whose tables have the same names share their SQL, which is slow to compile."""
    return {}


class Executor:
    """Runs statements on an index's tables. A table is named without its prefix."""

    fetch_count = 0

    def __init__(self, statements: CompiledStatements, connection: Connection) -> None:
        self._statements = statements
        self.connection = connection
        self.database = connection.database
        self.tables = statements.tables

    @property
    def id_type(self) -> IdType:
        """The type in which ids are returned. It is known only once the settings have been read."""
        return STR

    def fetch(self, statement: Statement, **parameters: Any) -> list[Any]:
        self.fetch_count += 1
        return self.connection.fetch(self._statements[statement], parameters)

    def fetch_for_values(self, statement: Statement, values: Sequence[Any]) -> list[Any]:
        """Run a statement that is built on `Tables.value_list`."""
        return self.fetch(statement, values=self.database.encode_list(values))

    def execute(self, statement: Statement, **parameters: Any) -> None:
        self.connection.execute(self._statements[statement], parameters)

    def delete(self, table: str, numbers: Sequence[int]) -> None:
        self.execute(schema.delete_by_number(table), values=self.database.encode_list(numbers))

    def insert(self, table: str, *columns: Column) -> None:
        self.connection.insert(self.tables[table].name, columns)

    def insert_row(self, table: str, *values: object) -> None:
        self.insert(table, *([value] for value in values))

    def damage_error(self, problem: str) -> DamagedIndexError:
        return DamagedIndexError(f"{self.database.name} is damaged: {problem}.")
