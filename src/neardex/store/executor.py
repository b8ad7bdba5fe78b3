"""Running the index's statements, so that all the rows of one call belong to one state."""

import functools
from collections.abc import Sequence
from typing import Any

from neardex.db.database import Column
from neardex.db.scope import Scope
from neardex.errors import DamagedIndexError, TransactionConflictError
from neardex.ids import STR, IdType
from neardex.store.schema import Statements

_FIRST_PAGE_ROWS = 16
_PAGE_BYTES = 2**21


class StateChangedError(TransactionConflictError):
    """The index is not in the state that a read has assumed, so the read must start again."""


class Executor:
    """Runs templates, which `schema.py` describes, on the connection of one scope.

    A read may *assume* a state, by its token. Unless a transaction keeps that state in place, each
    statement then checks the token, and raises `StateChangedError` if it is another.
    """

    id_type: IdType = STR
    assumed_token: int | None = None
    """The token that statements have to check, or None if they need not."""
    is_confirmed = _was_confirmed_in_transaction = False

    def __init__(self, scope: Scope, statements: Statements) -> None:
        self.scope, self.statements = scope, statements
        self.connection, self.database = scope.connection, statements.database

    def fetch(self, template: str, *parameters: Any) -> list[Any]:
        if self.assumed_token is not None and not self._was_confirmed_in_transaction:
            self.scope.begin()
            self.confirm()
            self.found_in_transaction(self.assumed_token)
        rows = self.connection.fetch(self.statements[template], parameters)
        if self.assumed_token is not None:
            self.confirm()
        return rows

    def fetch_by_number(self, table: str, numbers: Sequence[int]) -> list[Any]:
        """Return those of a table's rows that exist, in order. This needs no transaction."""
        plain, with_token = _select_by_number(table)
        if not numbers:
            return []
        listed = (self.database.encode_list(numbers),)
        if self.assumed_token is None:
            rows = self.connection.fetch(self.statements[plain], listed)
        else:
            rows = self.connection.fetch(self.statements[with_token], listed)
            self.confirm(rows)
            rows = [row[:-1] for row in rows if row[0] is not None]
        rows.sort()
        return rows

    def confirm(self, rows: list[Any] | None = None) -> None:
        """Check the assumed token against the last value in `rows`, or else against the state."""
        if rows is None:
            rows = self.connection.fetch(self.statements["SELECT {token} FROM {state}"])
        if not rows or rows[0][-1] != self.assumed_token:
            raise StateChangedError(f"{self.database.name} changed while it was being read.")
        self.is_confirmed = True

    def found_in_transaction(self, token: int) -> None:
        """Note the token that the scope's transaction has read. Most transactions keep to it."""
        self.is_confirmed = self._was_confirmed_in_transaction = True
        self.assumed_token = None if self.connection.sees_one_state else token

    def execute(self, template: str, *parameters: Any) -> None:
        self.connection.execute(self.statements[template], parameters)

    def delete(self, table: str, numbers: Sequence[int]) -> None:
        template = f"DELETE FROM {{{table}}} WHERE number IN (SELECT value FROM {{numbers}})"
        self.execute(template, self.database.encode_list(numbers))

    def delete_range(self, table: str, start: int = 0, stop: int = 2**63 - 1) -> None:
        self.execute(f"DELETE FROM {{{table}}} WHERE number >= ? AND number < ?", start, stop)

    def insert(self, table: str, *columns: Column) -> None:
        self.connection.insert(self.database.table_name(table), columns)

    def insert_row(self, table: str, *values: object) -> None:
        self.execute(f"INSERT INTO {{{table}}} VALUES (?{', ?' * (len(values) - 1)})", *values)

    def damage_error(self, problem: str) -> DamagedIndexError:
        return DamagedIndexError(f"{self.database.name} is damaged: {problem}.")


@functools.cache
def _select_by_number(table: str) -> tuple[str, str]:
    """The second statement gives a row with the token even for a number that does not exist."""
    return (
        f"SELECT t.* FROM {{numbers}} CROSS JOIN {{{table}}} t WHERE t.number = value",
        "SELECT t.*, state.{token} FROM {state} state CROSS JOIN {numbers}"
        f" LEFT JOIN {{{table}}} t ON t.number = value",
    )


class PageSizer:
    """Chooses how many rows to read at once, so that memory stays flat however large each is."""

    def __init__(self, max_rows: int) -> None:
        self._max_rows = max_rows
        self.rows = min(max_rows, _FIRST_PAGE_ROWS)

    def update(self, rows_read: int, bytes_read: int) -> None:
        rows_that_fit = rows_read * 2 * _PAGE_BYTES // max(bytes_read, 1)
        self.rows = max(min(rows_that_fit, 8 * self.rows, self._max_rows), 1)
