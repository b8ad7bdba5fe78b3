"""What differs between the PostgreSQL drivers. Their methods raise the drivers' own errors."""

import functools
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from neardex.db.caller import driver_name

_IDLE, _IN_TRANSACTION = 0, 2  # These are libpq's numbers for the status of a connection.
_COLUMN_TYPES = {int: "int8", str: "text", bytes: "bytea", bytearray: "bytea"}


class Driver:
    """One connection, used through the DB-API alone. That is all that async psycopg needs."""

    def __init__(self, dbapi: Any, native: Any) -> None:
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

    def commit(self) -> None:
        """Commit a transaction that an explicit BEGIN opened."""
        self.run(["COMMIT"])

    def rollback(self) -> None:
        if not self.is_idle:
            self.run(["ROLLBACK"])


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
        self.cursor.execute("; ".join(statements), prepare=False, binary=False)

    def last_row(self) -> Sequence[Any]:
        while self.cursor.nextset():
            pass
        # Decoding the values here is faster than having psycopg set up its loaders.
        result, encoding = self.cursor.pgresult, self.native.info.encoding
        values = [result.get_value(0, column) for column in range(result.nfields)]
        return [None if value is None else value.decode(encoding) for value in values]

    def insert(self, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
        if len(rows) == 1:  # COPY would take a round trip more, and cannot be prepared.
            values = ", ".join(["%s"] * len(rows[0]))
            self.cursor.execute(
                f"INSERT INTO {table.replace('%', '%%')} VALUES ({values})", rows[0]
            )
            return
        with self.cursor.copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types([_COLUMN_TYPES[type(value)] for value in rows[0]])
            for row in rows:
                copy.write_row(row)

    def commit(self) -> None:
        self.native.commit()

    def rollback(self) -> None:
        self.native.rollback()


class _Psycopg2(Driver):
    def _new_cursor(self) -> Any:
        extensions = sys.modules["psycopg2.extensions"]
        cursor = self.native.cursor(cursor_factory=extensions.cursor)
        extensions.register_type(_bytea_as_bytes(), cursor)
        return cursor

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

    def execute(
        self, sql: str, parameters: Mapping[str, Any] | Sequence[Any] | None = None
    ) -> None:
        if parameters is None:
            self._cursor.execute(sql)
            return
        values = parameters if isinstance(parameters, Mapping) else dict(enumerate(parameters))
        kinds = tuple((key, isinstance(value, str)) for key, value in values.items())
        self._cursor.execute(_with_numbers(sql, kinds), tuple(values.values()))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(map(tuple, self._cursor.fetchall()))


@functools.lru_cache(512)
def _with_numbers(sql: str, kinds: tuple[tuple[object, bool], ...]) -> str:
    # A string is declared as text, so that the server and not asyncpg reads an array literal.
    placeholders = {
        key: f"${number}::text" if is_text else f"${number}"
        for number, (key, is_text) in enumerate(kinds, 1)
    }
    positions = iter(range(len(kinds)))
    return re.sub(
        r"%%|%(?:\((\w+)\))?s",
        lambda found: "%" if found[0] == "%%" else placeholders[found[1] or next(positions)],
        sql,
    )


def driver_for(dbapi: Any, native: Any) -> Driver:
    """Wrap a connection. `dbapi` is `native` itself, or SQLAlchemy's adapter for asyncio."""
    name = driver_name(native)
    if name == "psycopg":
        return _Psycopg(dbapi, native) if dbapi is native else Driver(dbapi, native)
    return _Psycopg2(dbapi, native) if name == "psycopg2" else _Asyncpg(dbapi, native)
