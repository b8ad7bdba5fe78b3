"""One transaction, and the statements run in it."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from neardex.db.database import Column, Database, Link
from neardex.errors import DamagedIndexError, NeardexError
from neardex.store import schema
from neardex.store.schema import Statement, Tables

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Statements(dict[Statement, str]):
    """Each statement's SQL, compiled on first use. Through Core, a query takes twice as long."""

    def __init__(self, database: Database, prefix: str) -> None:
        self.database = database
        self.tables = Tables(prefix, database)

    def __missing__(self, statement: Statement) -> str:
        sql = self[statement] = str(statement(self.tables).compile(dialect=self.database.dialect))
        return sql


class Session:
    reads = 0

    def __init__(self, statements: Statements, link: Link) -> None:
        self._statements = statements
        self.database = statements.database
        self.tables = statements.tables
        self.link = link

    def rows(self, statement: Statement, **parameters: Any) -> list[Any]:
        self.reads += 1
        try:
            rows: list[Any] = self.link.cursor.execute(
                self._statements[statement], parameters
            ).fetchall()
        except self.database.driver_errors as error:
            raise self.explain(error) from None
        return rows

    def rows_for(self, statement: Statement, values: Sequence[Any]) -> list[Any]:
        """The rows of a statement that is built on `Tables.listed`."""
        return self.rows(statement, values=self.database.as_list(values))

    def run(self, statement: Statement, **parameters: Any) -> None:
        self.call(_execute, self._statements[statement], parameters)

    def control(self, sql: str) -> None:
        self.call(_execute, sql, ())

    def delete(self, table: str, numbers: Sequence[int]) -> None:
        self.run(schema.delete_listed(table), values=self.database.as_list(numbers))

    def insert(self, table: str, *columns: Column) -> None:
        self.call(self.database.insert, self.tables.named(table), columns)

    def call(
        self, function: Callable[Concatenate[Any, _P], _R], *args: _P.args, **kwargs: _P.kwargs
    ) -> _R:
        """Call `function` on the connection, with the driver's errors turned into ours."""
        try:
            return function(self.link, *args, **kwargs)
        except self.database.driver_errors as error:
            raise self.explain(error) from None

    def explain(self, error: BaseException) -> NeardexError:
        return self.database.explain(error, self.link)

    def damaged(self, what: str) -> DamagedIndexError:
        return DamagedIndexError(f"{self.database.name} is damaged: {what}.")


def _execute(link: Link, sql: str, parameters: Any) -> None:
    link.cursor.execute(sql, parameters)
