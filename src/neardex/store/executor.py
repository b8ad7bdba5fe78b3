"""Running the index's statements, so that all the rows of one call belong to one state.

The rows of several tables are *blobs*, which are byte strings with a number and a checksum: texts,
fingerprints, blocks, removals and notes. The executor reads and writes those itself.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from neardex.db.database import Column, Database
from neardex.db.scope import Scope
from neardex.errors import DamagedIndexError, TransactionConflictError
from neardex.ids import STR, IdType
from neardex.jit import I64
from neardex.store.schema import Statements

_FIRST_PAGE_ROWS = 32
_PAGE_BYTES = 2**21
_MAX_INSERT_BYTES = 2**21  # An insert may copy all of its blobs.


class StateChangedError(TransactionConflictError):
    """The index is not in the state that a read has assumed, so the read must start again."""


class Executor(Scope):
    """A scope that runs templates, which `schema.py` describes.

    A read may *assume* a state, by its token. Unless a transaction keeps that state in place, each
    statement then checks the token, and raises `StateChangedError` if it is another.
    """

    database: Database
    statements: Statements
    id_type: IdType = STR
    assumed_token: int | None = None
    """The token that statements have to check, or None if they need not."""
    is_confirmed = _was_confirmed_in_transaction = False

    def fetch(self, template: str, *parameters: Any) -> list[Any]:
        if self.assumed_token is not None and not self._was_confirmed_in_transaction:
            self.begin()
            self.confirm()
            self.found_in_transaction(self.assumed_token)
        rows = self.connection.fetch(self.statements[template], parameters)
        if self.assumed_token is not None:
            self.confirm()
        return rows

    def fetch_by_number(self, table: str, numbers: Sequence[int]) -> list[Any]:
        """Return those of a table's rows that exist, in order. This needs no transaction."""
        if not numbers:
            return []
        template = _select_by_number(table, is_single := len(numbers) == 1)
        parameters = numbers if is_single else [self.database.encode_list(numbers)]
        rows = self.connection.fetch(self.statements[template], parameters)
        if self.assumed_token is not None:
            self.confirm(rows)
        return sorted([row[:-1] for row in rows if row[0] is not None])

    def confirm(self, rows: list[Any] | None = None) -> None:
        """Check the assumed token against the last value in `rows`, or else against the state."""
        if rows is None:
            rows = self.connection.fetch(self.statements["SELECT {token} FROM {state}"])
        if not rows or rows[0][-1] != self.assumed_token:
            raise StateChangedError(f"{self.database.name} changed while it was being read.")
        self.is_confirmed = True

    def found_in_transaction(self, token: int) -> None:
        """Note the token that the transaction has read. Most transactions keep to it."""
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

    # Blobs

    def write_blobs(self, table: str, numbers: Sequence[int], blobs: Sequence[bytes]) -> None:
        if len(blobs) > 1 and sum(map(len, blobs)) > _MAX_INSERT_BYTES:
            half = len(blobs) // 2
            self.write_blobs(table, numbers[:half], blobs[:half])
            self.write_blobs(table, numbers[half:], blobs[half:])
        else:
            self.insert(table, numbers, _checksums(numbers, blobs), blobs)

    def read_blobs(self, table: str, numbers: Sequence[int], all_exist: bool = True) -> list[bytes]:
        """Read and verify the blobs with these ascending numbers."""
        if isinstance(numbers, range):
            template = f"SELECT * FROM {{{table}}} WHERE number >= ? AND number < ? ORDER BY number"
            rows = self.fetch(template, numbers.start, numbers.stop)
        else:
            rows = self.fetch_by_number(table, numbers)
        found, stored, blobs = zip(*rows, strict=True) if rows else ((), (), ())
        if set(map(type, blobs)) - {bytes} or _checksums(found, blobs).tolist() != list(stored):
            raise self.damage_error(f"rows of its {table} fail their checksum")
        if all_exist and len(blobs) != len(numbers):
            raise self.damage_error(f"rows of its {table} are missing")
        return list(blobs)


def _checksums(numbers: Sequence[int], blobs: Sequence[bytes]) -> I64:
    # Each hash is seeded with the row's number, so that a good blob in the wrong row fails too.
    return np.fromiter(map(xxh3_64_intdigest, blobs, numbers), np.uint64, len(blobs)).view(np.int64)


@functools.cache
def _select_by_number(table: str, is_single: bool) -> str:
    """Each row ends with the token, and there is one even for a number that does not exist."""
    listed, number = ("", "?") if is_single else ("{numbers} CROSS JOIN ", "value")
    joined = f"{listed}{{state}} s LEFT JOIN {{{table}}} t ON t.number = {number}"
    return f"SELECT t.*, s.{{token}} FROM {joined}"


class PageSizer:
    """Chooses how many rows to read at once, so that memory stays flat however large each is."""

    def __init__(self, max_rows: int) -> None:
        self._max_rows = max_rows
        self.rows = min(max_rows, _FIRST_PAGE_ROWS)

    def update(self, rows_read: int, bytes_read: int) -> None:
        rows_that_fit = rows_read * 2 * _PAGE_BYTES // max(bytes_read, 1)
        self.rows = max(min(rows_that_fit, 32 * self.rows, self._max_rows), 1)
