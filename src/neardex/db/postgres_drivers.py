"""What differs between the PostgreSQL drivers. Their methods raise the drivers' own errors."""

import functools
import re
import sys
from collections.abc import Sequence
from typing import Any

from neardex.db.database import Handle

_IDLE, _IN_TRANSACTION = 0, 2  # These are libpq's numbers for the status of a connection.
_COLUMN_TYPES = {int: "int8", str: "text", bytes: "bytea", bytearray: "bytea"}


class Driver:
    """One connection, used through the DB-API alone. That is all that async psycopg needs."""

    def __init__(self, dbapi: Any, native: Any) -> None:
        """`dbapi` is `native` itself, or SQLAlchemy's adapter for asyncio."""
        self.dbapi, self.native = dbapi, native
        self.cursor: Any = self._new_cursor()

    def _new_cursor(self) -> Any:
        return self.dbapi.cursor()

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        return (self.native.Error,)

    @property
    def is_closed(self) -> bool:
        return bool(self.native.closed)

    @property
    def is_idle(self) -> bool:
        return bool(self.native.info.transaction_status == _IDLE)

    @property
    def in_transaction(self) -> bool:
        # After a failed statement the status is another, and a commit would silently roll back.
        return bool(self.native.info.transaction_status == _IN_TRANSACTION)

    def joins_transaction(self) -> bool:
        """Say whether a transaction is open, or the driver will open one for the next statement."""
        return not (self.is_idle and self.dbapi.autocommit)

    def run(self, statements: Sequence[str]) -> None:
        """Run statements that have no parameters, in one round trip if the driver can."""
        for statement in statements:
            self.cursor.execute(statement)

    def last_row(self) -> Sequence[Any]:
        """Return the row of texts that the last statement of `run` selected."""
        row: Sequence[Any] = self.cursor.fetchall()[0]
        return row

    def insert(self, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
        arrays = ", ".join(f"CAST(%s AS {_COLUMN_TYPES[type(value)]}[])" for value in rows[0])
        columns = [list(column) for column in zip(*rows, strict=True)]
        statement = f"INSERT INTO {table.replace('%', '%%')} SELECT * FROM unnest({arrays})"
        self.cursor.execute(statement, columns)


class _Psycopg(Driver):
    def _new_cursor(self) -> Any:
        import psycopg

        # The application's connection may make cursors and rows of other types.
        cursor = psycopg.Cursor(self.native, row_factory=psycopg.rows.tuple_row)
        cursor.format = psycopg.pq.Format.BINARY
        return cursor

    @property
    def is_idle(self) -> bool:
        return bool(self.native.pgconn.transaction_status == _IDLE)

    def run(self, statements: Sequence[str]) -> None:
        if statements == ("COMMIT",):
            self.native.commit()  # This is faster than a statement.
        else:
            self.cursor.execute("; ".join(statements), prepare=False, binary=False)

    def last_row(self) -> Sequence[Any]:
        while self.cursor.nextset():
            pass
        # Decoding the values here is faster than having psycopg set up its loaders.
        result, encoding = self.cursor.pgresult, self.native.info.encoding
        values = [result.get_value(0, column) for column in range(result.nfields)]
        return [None if value is None else value.decode(encoding) for value in values]

    def insert(self, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
        with self.cursor.copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types([_COLUMN_TYPES[type(value)] for value in rows[0]])
            for row in rows:
                copy.write_row(row)


class _Psycopg2(Driver):
    def _new_cursor(self) -> Any:
        extensions = sys.modules["psycopg2.extensions"]
        cursor = self.native.cursor(cursor_factory=extensions.cursor)
        extensions.register_type(_bytea_as_bytes(), cursor)
        return cursor

    def joins_transaction(self) -> bool:
        # Inside `with connection:`, psycopg2 begins a transaction even in autocommit mode. That
        # shows only once it has sent a statement.
        if not super().joins_transaction():
            self.cursor.execute("SELECT")
        return super().joins_transaction()

    def run(self, statements: Sequence[str]) -> None:
        self.cursor.execute("; ".join(statements))


@functools.cache
def _bytea_as_bytes() -> Any:
    """By itself psycopg2 gives a memoryview."""
    psycopg2 = sys.modules["psycopg2"]

    def convert(value: str | None, cursor: object) -> bytes | None:
        return None if value is None else bytes(psycopg2.BINARY(value, cursor))

    return psycopg2.extensions.new_type(psycopg2.BINARY.values, "NEARDEX_BYTES", convert)


class _Asyncpg(Driver):
    def _new_cursor(self) -> Any:
        return _NumberingCursor(self.dbapi.cursor())

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        return self.dbapi.dbapi.Error, ConnectionError

    @property
    def is_closed(self) -> bool:
        return bool(self.native.is_closed())

    @property
    def is_idle(self) -> bool:
        return not self.in_transaction

    @property
    def in_transaction(self) -> bool:
        return bool(self.native.is_in_transaction())


class _NumberingCursor:
    """Gives asyncpg, which knows only $1 and $2, the parameters that psycopg would take."""

    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor

    def execute(self, sql: str, parameters: Sequence[Any] | None = None) -> None:
        if parameters is not None:
            sql = _with_numbers(sql, tuple(isinstance(value, str) for value in parameters))
        self._cursor.execute(sql, tuple(parameters or ()))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(map(tuple, self._cursor.fetchall()))


@functools.lru_cache(512)
def _with_numbers(sql: str, are_texts: tuple[bool, ...]) -> str:
    # A string is declared as text, so that the server and not asyncpg reads an array literal.
    placeholders = (f"${n}{'::text' * is_text}" for n, is_text in enumerate(are_texts, 1))
    return re.sub("%%|%s", lambda found: "%" if found[0] == "%%" else next(placeholders), sql)


def driver_for(handle: Handle) -> Driver:
    kinds = {"psycopg": _Psycopg, "psycopg2": _Psycopg2, "asyncpg": _Asyncpg}
    is_async_psycopg = handle.driver_name == "psycopg" and handle.dbapi is not handle.driver
    return (Driver if is_async_psycopg else kinds[handle.driver_name])(handle.dbapi, handle.driver)
