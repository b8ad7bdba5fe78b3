"""PostgreSQL, through psycopg 3."""

import functools
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
import xxhash
from sqlalchemy.dialects import postgresql

from neardex import errors
from neardex.db import postgres_schema
from neardex.db.columns import Column, as_rows
from neardex.db.database import Connection, Database, keep_forever
from neardex.db.postgres_schema import SEARCH_PATH, quote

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
# A stricter setting, such as remote_apply, is left as it is.
_COMMIT_DURABLY = (
    "CASE current_setting('synchronous_commit')"
    " WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
)
_IS_DIRECT = "neardex_is_direct"
_COPY_TYPES = {int: "int8", str: "text", bytes: "bytea", bytearray: "bytea"}


class Postgres(Database):
    dialect = postgresql.psycopg.dialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]
    driver_errors = (psycopg.Error,)
    is_server = True
    max_connections = 10
    checked_search_path: list[bytes] | None = None
    """The server's last answer to `SEARCH_PATH` that led to the index's schema."""

    def __init__(
        self, location: sa.URL | sa.Engine, table_prefix: str, timeout: float, read_only: bool
    ) -> None:
        super().__init__(table_prefix, timeout, read_only)
        if isinstance(location, sa.Engine):
            self.engine, self.uses_application_engine = location, True
        else:
            query = {"connect_timeout": "10", "client_encoding": "utf8", **location.query}
            if "pool_size" in query:
                self.max_connections = _parse_pool_size(query.pop("pool_size"))
            url = location.set(drivername="postgresql+psycopg", query=query)
            self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        url = location.url if isinstance(location, sa.Engine) else location
        secret_keys = [key for key in url.query if "password" in key]
        secrets = (url.password, *map(url.query.get, secret_keys))
        self._secrets = [str(secret) for secret in secrets if secret]
        self.name = url.difference_update_query(secret_keys).render_as_string(hide_password=True)

    def _connect(self) -> Connection:
        connection = PostgresConnection(self, self.engine.connect())
        try:
            connection.configure()
        except BaseException:
            connection.close()
            raise
        return connection

    @functools.cached_property
    def take_write_lock(self) -> str:
        """The SQL expressions that wait for the index's advisory lock."""
        # Release 0.1.0 locks the prefix alone. Sharing that lock keeps its writers out too.
        old_key, key = (
            xxhash.xxh3_64_intdigest(name.encode()) >> 1
            for name in (self.table_prefix, f"{self.schema}.{self.table_prefix}")
        )
        return f"pg_advisory_xact_lock_shared({old_key}), pg_advisory_xact_lock({key})"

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
            return errors.LockTimeoutError(
                f"{self.name} is locked: another session has locked its tables or rows, as ALTER"
                f" TABLE and VACUUM FULL do ({detail}). Try again when that has finished."
            )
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


def _parse_pool_size(value: object) -> int:
    if not (isinstance(value, str) and value.isdecimal() and int(value) > 0):
        raise errors.InvalidValueError(f"pool_size must be a whole number above 0, not {value!r}.")
    return int(value)


class PostgresConnection(Connection):
    database: Postgres

    def __init__(self, database: Database, wrapper: sa.Connection) -> None:
        super().__init__(database, wrapper, binary=True)
        self.reusable = not database.uses_application_engine
        self._original_settings = self.driver.autocommit, self.driver.prepare_threshold
        self._schema_is_checked = False
        self._use_indexes = _USE_INDEXES
        self._is_in_application_transaction = not self._is_idle and isinstance(
            database.engine.pool, sa.StaticPool | sa.pool.SingletonThreadPool
        )

    @property
    def _is_idle(self) -> bool:
        return bool(self.driver.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE)

    def configure(self) -> None:
        """Apply neardex's settings, which `close` undoes, and find the index's schema."""
        if self._is_in_application_transaction:
            return  # The pool refuses such a connection.
        wrapper, driver = self.wrapper, self.driver
        driver.prepare_threshold = None
        if wrapper.dispatch.begin and not wrapper.in_transaction():
            wrapper.begin()  # The application may choose its schema in this event.
        if schema := postgres_schema.translated(wrapper.get_execution_options()):
            self._use_schema(schema)
        elif self.database.schema is None or not self._is_idle:
            self._use_search_path(*self.fetch(f"SELECT {SEARCH_PATH}")[0])
        elif self.reusable:
            self._schema_is_checked = True
        # What the application's event handlers have set is kept, as it is by its own commits.
        if wrapper.in_transaction():
            wrapper.commit()
        if not self._is_idle:
            self.commit()
        driver.autocommit = True
        if self._is_direct():
            driver.prepare_threshold = self._original_settings[1]
            if self.reusable:  # Nobody else uses this session, so once is enough.
                self._execute_script(_USE_INDEXES.replace(" LOCAL", ""))
                self._use_indexes = ""

    def _is_direct(self) -> bool:
        """Say whether one server process serves this connection, as prepared statements require.

        A pooler such as PgBouncer may give each transaction to another process, so it makes up the
        process id that it announces to its clients.
        """
        remembered = self.wrapper.info
        if _IS_DIRECT not in remembered:
            ((pid,),) = self.fetch("SELECT pg_backend_pid()")
            remembered[_IS_DIRECT] = pid == self.driver.info.backend_pid
        return bool(remembered[_IS_DIRECT])

    def _use_search_path(self, *search_path: str) -> None:
        self._use_schema(postgres_schema.first_on_path(*search_path))

    def _use_schema(self, schema: str) -> None:
        if self.database.schema is None:
            self.database.schema = schema
        elif self.database.schema != schema:
            raise postgres_schema.changed_error(self.database.schema, schema)
        self._schema_is_checked = True

    def _qualify(self, table: str) -> str:
        return f"{quote(str(self.database.schema))}.{table}"

    def close(self) -> None:
        if self._is_in_application_transaction:
            keep_forever(self.wrapper)  # Closing it would roll the application's work back.
            return
        if self._is_idle:
            self.driver.autocommit, self.driver.prepare_threshold = self._original_settings
        else:
            self.wrapper.invalidate()
        super().close()

    def _execute_script(self, sql: str) -> None:
        """Run several statements in one round trip, which is possible only in text format."""
        try:
            self.cursor.execute(sql, prepare=False, binary=False)
        except psycopg.errors.LockNotAvailable as error:
            if "pg_advisory" in sql:
                raise self.database.lock_timeout_error() from None
            raise self.translate_error(error) from None
        except psycopg.Error as error:
            raise self.translate_error(error) from None

    def _begin(self, begin: str, rest: str) -> None:
        """Begin a transaction, and check the schema of an application's connection on the way."""
        if self._schema_is_checked:
            self._execute_script(f"{begin}; {rest}")
            return
        self._execute_script(f"{begin}; SELECT {SEARCH_PATH}; {rest}")
        self.cursor.nextset()
        result = self.cursor.pgresult
        undecoded = [result.get_value(0, column) for column in range(result.nfields)]
        if undecoded != self.database.checked_search_path:
            self._use_search_path(*self.cursor.fetchone())
            self.database.checked_search_path = undecoded

    def insert(self, table: str, columns: Sequence[Column]) -> None:
        rows = list(as_rows(columns))
        if not rows:
            return
        try:
            with self.cursor.copy(
                f"COPY {self._qualify(table)} FROM STDIN (FORMAT BINARY)"
            ) as copy:
                copy.set_types([_COPY_TYPES[type(value)] for value in rows[0]])
                for row in rows:
                    copy.write_row(row)
        except psycopg.Error as error:
            raise self.translate_error(error) from None

    def begin_read(self) -> None:
        self._begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", self._use_indexes)

    def begin_write(self, may_nest: bool) -> None:
        # Under a stricter isolation level, the snapshot would be taken before the wait for the
        # lock, and would miss what the previous writer committed.
        self._begin(
            "BEGIN ISOLATION LEVEL READ COMMITTED",
            f"{self._use_indexes};"
            f" SET LOCAL lock_timeout = {max(round(self.database.timeout * 1000), 1)};"
            f" SELECT {_COMMIT_DURABLY}, {self.database.take_write_lock}",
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

    def check_can_hold_index(self, tables: Sequence[str]) -> None:
        schema, version_table = str(self.database.schema), f"{self.database.table_prefix}version"
        if not self.fetch("SELECT 1 FROM pg_namespace WHERE nspname = %s", (schema,)):
            raise postgres_schema.missing_error(schema)
        # Release 0.1.0 used any index on the search path. A new, empty one must not hide it.
        unmarked = self.fetch(
            "SELECT nspname::text FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
            " WHERE relname = %s AND nspname <> %s AND nspname = ANY(current_schemas(false))"
            " AND obj_description(pg_class.oid, 'pg_class') IS DISTINCT FROM %s",
            (version_table, schema, postgres_schema.MARK),
        )
        if unmarked:
            raise postgres_schema.shadowing_error(schema, unmarked[0][0], version_table)

    def before_migrating(self) -> None:
        self._execute_script(f"SET LOCAL search_path = {quote(str(self.database.schema))}")

    def after_creating(self, earlier_tables: Sequence[str]) -> None:
        table = self._qualify(f"{self.database.table_prefix}version")
        self._execute_script(f"COMMENT ON TABLE {table} IS '{postgres_schema.MARK}'")

    def table_names(self) -> list[str]:
        rows = self.fetch(
            "SELECT relname::text FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
            " WHERE relkind = 'r' AND starts_with(relname, 'neardex_') AND nspname = %s",
            (self.database.schema,),
        )
        return [name for (name,) in rows]

    def version(self) -> str:
        ((version,),) = self.fetch("SELECT current_setting('server_version')")
        return f"PostgreSQL {version.split()[0]}"

    def size_bytes(self, tables: Sequence[str]) -> int:
        ((size,),) = self.fetch(
            "SELECT sum(pg_total_relation_size(to_regclass(name))) FROM unnest(%s::text[]) AS name",
            (list(map(self._qualify, tables)),),
        )
        return int(size)

    def integrity_problems(self) -> list[str]:
        return []  # Checking the server's files is a job for its own pg_amcheck.

    def vacuum(self, tables: Sequence[str]) -> None:
        # VACUUM FULL would lock out every other machine, so the space is only marked for reuse.
        self._execute_script(f"VACUUM (ANALYZE) {', '.join(map(self._qualify, tables))}")

    def copy_to(self, path: str) -> None:
        raise errors.InvalidValueError(
            "backup copies a SQLite file. For an index on a server use pg_dump, or copy it into a"
            " file with `neardex merge FILE URL`."
        )
