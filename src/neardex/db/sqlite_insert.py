"""Inserting many rows into SQLite with one statement.

Each column is bound as one value, which the statement cuts up. That is a third faster than binding
each row, and SQLite does all of it without the GIL, so another thread can read documents meanwhile.
"""

import sqlite3
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from neardex.db.database import Column, as_rows
from neardex.jit import I64, U8

_FEW = 48  # Fewer rows than this are bound sooner than their columns are packed.
_MOST = 4096  # SQLite keeps a copy of each page that a statement changes, perhaps one for each row.
_FOUR_DIGITS = (np.arange(10_000)[:, None] // (1000, 100, 10, 1) % 10 + ord("0")).astype(np.uint8)
to_json = msgspec.json.Encoder().encode


def insert(cursor: sqlite3.Cursor, table: str, columns: Sequence[Column]) -> None:
    count = len(columns[0])
    if count < _FEW:
        marks = ", ".join("?" * len(columns))
        cursor.executemany(f"INSERT INTO {table} VALUES ({marks})", as_rows(columns))
        return
    for start in range(0, count, _MOST):
        packed = _Packed()
        selected = ", ".join(packed.expression(each[start : start + _MOST]) for each in columns)
        listed = to_json(packed.listed or [0] * min(count - start, _MOST)).decode()
        statement = f"INSERT INTO {table} SELECT {selected} FROM json_each(?)"
        cursor.execute(statement, [*packed.parameters, listed])


class _Packed:
    """SQL that gives each column's value in the row whose place is `key`."""

    def __init__(self) -> None:
        self.parameters: list[Any] = []
        self.listed: Column | None = None
        """One column of text can travel in the JSON array that numbers the rows."""

    def expression(self, column: Column) -> str:
        if isinstance(column, range):
            return f"{self._bound(column.start)} + key * {column.step}"
        if isinstance(column, np.ndarray):
            if column.ndim == 1:
                return f"CAST({self.expression(_in_decimal(column))} AS INTEGER)"
            width = column[0].nbytes
            return f"substr({self._bound(column.data)}, key * {width} + 1, {width})"
        first = column[0]
        if first == column[-1] and column.count(first) == len(column):
            return self._bound(first)
        if isinstance(first, int):
            return self.expression(np.array(column, np.int64))
        if isinstance(first, str):
            if self.listed is None:
                self.listed = column
                return "value"
            return f"CAST({self.expression(list(map(str.encode, column)))} AS TEXT)"
        sizes = np.fromiter(map(len, column), np.int64, len(column))
        data, starts = self._bound(b"".join(column)), self.expression(sizes.cumsum() - sizes + 1)
        return f"substr({data}, {starts}, {self.expression(sizes)})"

    def _bound(self, value: object) -> str:
        self.parameters.append(value)
        return "?"


def _in_decimal(integers: I64) -> U8:
    """A row of 20 characters for each. SQLite has no other way to read an integer from bytes."""
    rest = np.abs(integers).view(np.uint64)
    groups = np.empty((len(integers), 5), np.intp)
    for place in range(4, -1, -1):
        above = rest // np.uint64(10_000)
        groups[:, place], rest = rest - above * np.uint64(10_000), above
    digits: U8 = _FOUR_DIGITS.view(np.uint32).take(groups).view(np.uint8)
    digits[integers < 0, 0] = ord("-")
    return digits
