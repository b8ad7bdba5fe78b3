"""PostgreSQL, through psycopg 3."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
import xxhash
from sqlalchemy.dialects import postgresql

from neardex import errors
from neardex.db.columns import Column, as_rows
from neardex.db.database import Connection, Database

try:
    import psycopg
except ImportError:
    raise errors.MissingExtraError.naming("An index on PostgreSQL", "postgres") from None

# Every statement of ours is a lookup by key. Without these settings, a plan that was cached while
# a table was nearly empty would go on scanning the table as it grew.
_USE_INDEXES = "; ".join(
    f"SET LOCAL {setting} = off"
    for setting in ("enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit")
)
_COPY_TYPES = {int: "int8", str: "text", bytes: "bytea", bytearray: "bytea"}


class Postgres(Database):
    dialect = postgresql.psycopg.dialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]
    driver_errors = (psycopg.Error,)

    def __init__(
        self, location: sa.URL | sa.Engine, table_prefix: str, timeout: float, read_only: bool
    ) -> None:
        super().__init__(table_prefix, timeout, read_only)
        if isinstance(location, sa.Engine):
            self.engine, self.uses_application_engine = location, True
        else:
            query = {"connect_timeout": "10", "client_encoding": "utf8", **location.query}
            url = location.set(drivername="postgresql+psycopg", query=query)
            self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        url = location.url if isinstance(location, sa.Engine) else location
        secret_keys = [key for key in url.query if "password" in key]
        secrets = (url.password, *map(url.query.get, secret_keys))
        self._secrets = [str(secret) for secret in secrets if secret]
        self.name = url.difference_update_query(secret_keys).render_as_string(hide_password=True)

    def _connect(self) -> Connection:
        return PostgresConnection(self, self.engine.connect())

    def translate_error(
        self, error: BaseException, connection: Connection | None
    ) -> errors.NeardexError:
        detail = " ".join(str(error).split())
        for secret in self._secrets:
            detail = detail.replace(secret, "***")
        if connection is None:
            return errors.ConnectionLostError(f"Cannot connect to {self.name}: {detail}")
        if connection.driver.closed:
            connection.reusable = False
            return errors.ConnectionLostError(
                f"The connection to {self.name} was lost ({detail}). Earlier commits are safe,"
                " and the next call connects again."
            )
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return self.lock_timeout_error()
        if isinstance(error, psycopg.errors.DiskFull):
            return errors.DiskFullError(f"The disk of {self.name} is full: {detail}")
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            return errors.ReadOnlyError(f"{self.name} cannot be written: {detail}")
        return errors.StorageError(f"{self.name}: {detail}")

    def list_as_table(self, parameter: str, item_type: Any) -> sa.TableValuedAlias:
        values = sa.cast(sa.bindparam(parameter, type_=sa.types.NullType()), sa.ARRAY(item_type))
        return sa.func.unnest(values).table_valued("value").render_derived()

    def encode_list(self, values: Sequence[Any]) -> Any:
        if values and isinstance(values[0], int):
            # An array literal is far faster than letting the driver adapt each number.
            return f"{{{','.join(map(str, values))}}}"
        return list(values)

    def concatenate_blobs(self, column: Any) -> sa.ColumnElement[Any]:
        return sa.func.string_agg(column, sa.literal_column("''::bytea"))

    def json_array(self, column: Any) -> sa.ColumnElement[Any]:
        return sa.cast(sa.func.json_agg(column), sa.Text)


class PostgresConnection(Connection):
    def __init__(self, database: Database, wrapper: sa.Connection) -> None:
        super().__init__(database, wrapper, binary=True)
        self.reusable = not database.uses_application_engine
        self._original_autocommit = self.driver.autocommit
        self.driver.autocommit = True

    def close(self) -> None:
        if self.driver.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
            self.driver.autocommit = self._original_autocommit
        else:
            self.wrapper.invalidate()
        super().close()

    def _execute_script(self, sql: str) -> None:
        """Run several statements in one round trip, which a binary cursor cannot do."""
        try:
            self.driver.execute(sql)
        except psycopg.Error as error:
            raise self.translate_error(error) from None

    def insert(self, table: str, columns: Sequence[Column]) -> None:
        rows = list(as_rows(columns))
        if not rows:
            return
        try:
            with self.cursor.copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types([_COPY_TYPES[type(value)] for value in rows[0]])
                for row in rows:
                    copy.write_row(row)
        except psycopg.Error as error:
            raise self.translate_error(error) from None

    def begin_read(self) -> None:
        self._execute_script(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_USE_INDEXES}")

    def begin_write(self, may_nest: bool) -> None:
        lock_key = xxhash.xxh3_64_intdigest(self.database.table_prefix.encode()) >> 1
        # Under a stricter isolation level, the snapshot would be taken before the wait for the
        # lock, and would miss what the previous writer committed.
        self._execute_script(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {_USE_INDEXES};"
            f" SET LOCAL lock_timeout = {max(round(self.database.timeout * 1000), 1)};"
            f" SELECT pg_advisory_xact_lock({lock_key})"
        )

    def commit(self) -> None:
        try:
            self.driver.commit()
        except psycopg.Error as error:
            raise self.translate_error(error) from None

    def rollback(self) -> None:
        try:
            self.driver.rollback()
        except psycopg.Error as error:
            raise self.translate_error(error) from None

    @property
    def in_transaction(self) -> bool:
        # After a failed statement the status is INERROR, and a commit would silently roll back.
        return bool(self.driver.info.transaction_status == psycopg.pq.TransactionStatus.INTRANS)

    def table_names(self) -> list[str]:
        rows = self.fetch(
            "SELECT relname::text FROM pg_class WHERE relkind = 'r'"
            " AND starts_with(relname, 'neardex_') AND pg_table_is_visible(oid)"
        )
        return [name for (name,) in rows]

    def version(self) -> str:
        ((version,),) = self.fetch("SELECT current_setting('server_version')")
        return f"PostgreSQL {version.split()[0]}"

    def size_bytes(self, tables: Sequence[str]) -> int:
        ((size,),) = self.fetch(
            "SELECT sum(pg_total_relation_size(to_regclass(name))) FROM unnest(%s::text[]) AS name",
            (list(tables),),
        )
        return int(size)

    def integrity_problems(self) -> list[str]:
        return []  # Checking the server's files is a job for its own pg_amcheck.

    def vacuum(self, tables: Sequence[str]) -> None:
        # VACUUM FULL would lock out every other machine, so the space is only marked for reuse.
        self._execute_script(f"VACUUM (ANALYZE) {', '.join(tables)}")

    def copy_to(self, path: str) -> None:
        raise errors.InvalidValueError(
            "backup copies a SQLite file. For an index on a server use pg_dump, or copy it into a"
            " file with `neardex merge FILE URL`."
        )
