"""Inserting many rows into SQLite with one statement.

Each column is bound as a single value, which the statement cuts into rows. That is a third faster
than `executemany`, and SQLite does all of it without the GIL, so another thread can read documents
meanwhile.
"""

import sqlite3
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from neardex.db.database import Column, as_rows
from neardex.jit import I64, U8

_MIN_ROWS = 48  # For fewer rows, `executemany` is faster.
_MAX_ROWS = 4096  # SQLite copies each page that a statement changes, perhaps one for each row.
_FOUR_DIGITS = (np.arange(10_000)[:, None] // (1000, 100, 10, 1) % 10 + ord("0")).astype(np.uint8)
to_json = msgspec.json.Encoder().encode


def insert(cursor: sqlite3.Cursor, table: str, columns: Sequence[Column]) -> None:
    """Insert the rows that `columns` hold, which are all of the table's columns, in order."""
    count = len(columns[0])
    if count < _MIN_ROWS:
        placeholders = ", ".join("?" * len(columns))
        cursor.executemany(f"INSERT INTO {table} VALUES ({placeholders})", as_rows(columns))
        return
    for start in range(0, count, _MAX_ROWS):
        select = _SelectList()
        values = ", ".join(select.expression(each[start : start + _MAX_ROWS]) for each in columns)
        # `json_each` makes one row for each item of this array, and numbers the rows as `key`.
        array = to_json(select.json_column or [0] * min(count - start, _MAX_ROWS)).decode()
        statement = f"INSERT INTO {table} SELECT {values} FROM json_each(?)"
        cursor.execute(statement, [*select.parameters, array])


class _SelectList:
    """Builds the SQL expression for each column's value in row number `key`."""

    def __init__(self) -> None:
        self.parameters: list[Any] = []
        self.json_column: Column | None = None
        """The first column of text, which travels as the JSON array that makes the rows."""

    def expression(self, column: Column) -> str:
        if isinstance(column, range):
            return f"{self._bind(column.start)} + key * {column.step}"
        if isinstance(column, np.ndarray):
            if column.ndim == 1:
                return f"CAST({self.expression(_decimal_digits(column))} AS INTEGER)"
            width = column[0].nbytes
            return f"substr({self._bind(column.data)}, key * {width} + 1, {width})"
        first = column[0]
        if first == column[-1] and column.count(first) == len(column):
            return self._bind(first)
        if isinstance(first, int):
            return self.expression(np.array(column, np.int64))
        if isinstance(first, str):
            if self.json_column is None:
                self.json_column = column
                return "value"
            return f"CAST({self.expression(list(map(str.encode, column)))} AS TEXT)"
        sizes = np.fromiter(map(len, column), np.int64, len(column))
        data, starts = self._bind(b"".join(column)), self.expression(sizes.cumsum() - sizes + 1)
        return f"substr({data}, {starts}, {self.expression(sizes)})"

    def _bind(self, value: object) -> str:
        self.parameters.append(value)
        return "?"


def _decimal_digits(integers: I64) -> U8:
    """Write each integer as 20 characters, since SQL can read an integer from no other bytes."""
    rest = np.abs(integers).view(np.uint64)
    groups = np.empty((len(integers), 5), np.intp)
    for group in range(4, -1, -1):
        quotient = rest // np.uint64(10_000)
        groups[:, group], rest = rest - quotient * np.uint64(10_000), quotient
    digits: U8 = _FOUR_DIGITS.view(np.uint32).take(groups).view(np.uint8)
    digits[integers < 0, 0] = ord("-")
    return digits
