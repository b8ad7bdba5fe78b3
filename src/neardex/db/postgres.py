"""PostgreSQL: its SQL, its errors, and what any connection to it can do."""

import functools
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
import xxhash
from sqlalchemy.dialects import postgresql

from neardex import errors
from neardex.db import postgres_schema
from neardex.db.caller import CallerConnection
from neardex.db.columns import Column, as_rows
from neardex.db.database import Connection, Database
from neardex.db.joined import JoinedConnection
from neardex.db.postgres_drivers import Driver
from neardex.db.postgres_schema import quote

PLANNER_SETTINGS = ("enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit")
"""These are turned off, because every statement of ours is a lookup by key. A plan that was cached
while a table was nearly empty would otherwise go on scanning the table as it grew."""
BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# Under a stricter isolation level, the snapshot would be taken before the wait for the lock, and
# would miss what the previous writer committed.
BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED"

_LOCK_NOT_AVAILABLE, _DISK_FULL, _READ_ONLY = "55P03", "53100", "25006"
_SERIALIZATION_FAILURE, _DEADLOCK = "40001", "40P01"


def _sqlstate(error: BaseException) -> str | None:
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)


class Postgres(Database):
    dialect = postgresql.psycopg.dialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]
    driver_errors: tuple[type[Exception], ...] = ()
    is_server = True
    max_connections = 10
    name_on_server: str | None = None
    """The database's own name, which a pooler may hide behind another."""

    def __init__(
        self,
        location: sa.URL | sa.Engine | None,
        table_prefix: str,
        timeout: float,
        read_only: bool,
    ) -> None:
        """With no `location`, it can be reached only through the application's connections."""
        super().__init__(table_prefix, timeout, read_only)
        self.name = "the application's PostgreSQL database"
        self._secrets: list[str] = []
        if location is None:
            return
        if isinstance(location, sa.Engine):
            self.engine, self.uses_application_engine = location, True
        else:
            query = {"connect_timeout": "10", "client_encoding": "utf8", **location.query}
            if "pool_size" in query:
                self.max_connections = _parse_pool_size(query.pop("pool_size"))
            driver = location.drivername.partition("+")[2] or "psycopg"
            url = location.set(drivername=f"postgresql+{driver}", query=query)
            try:
                self.engine = sa.create_engine(url, poolclass=sa.NullPool)
            except ImportError:
                if driver == "psycopg2":
                    raise errors.MissingExtraError(
                        "This URL needs psycopg2. Install it with: pip install psycopg2-binary"
                    ) from None
                raise errors.MissingExtraError.naming(
                    "An index on PostgreSQL", "postgres"
                ) from None
        self.driver_errors = (self.engine.dialect.loaded_dbapi.Error,)
        url = location.url if isinstance(location, sa.Engine) else location
        secret_keys = [key for key in url.query if "password" in key]
        secrets = (url.password, *map(url.query.get, secret_keys))
        self._secrets = [str(secret) for secret in secrets if secret]
        self.name = url.difference_update_query(secret_keys).render_as_string(hide_password=True)

    def _connect(self) -> Connection:
        from neardex.db.postgres_pooled import PooledPostgres

        connection = PooledPostgres(self, self.engine.connect())
        try:
            connection.configure()
        except BaseException:
            connection.close()
            raise
        return connection

    def join(self, connection: CallerConnection) -> JoinedConnection:
        from neardex.db.postgres_joined import JoinedPostgres

        if connection.is_sqlite:
            raise self.other_database_error("SQLite")
        if connection.driver_name != "asyncpg" and connection.driver.closed:
            raise errors.ConnectionLostError("The application's connection is closed.")
        return JoinedPostgres(self, connection)

    @functools.cached_property
    def take_write_lock(self) -> str:
        """The SQL expressions that wait for the index's advisory lock."""
        # Release 0.1.0 locks the prefix alone. Sharing that lock keeps its writers out too.
        old_key, key = (
            xxhash.xxh3_64_intdigest(name.encode()) >> 1
            for name in (self.table_prefix, f"{self.schema}.{self.table_prefix}")
        )
        return f"pg_advisory_xact_lock_shared({old_key}), pg_advisory_xact_lock({key})"

    @property
    def take_read_lock(self) -> str:
        """Like `take_write_lock`, but it keeps out only writers."""
        return self.take_write_lock.replace("_lock(", "_lock_shared(")

    @functools.cached_property
    def limit_lock_wait(self) -> str:
        return f"SET LOCAL lock_timeout = {max(round(self.timeout * 1000), 1)}"

    def translate_error(
        self, error: BaseException, connection: Connection | None
    ) -> errors.NeardexError:
        detail = " ".join(str(error).split())
        for secret in self._secrets:
            detail = detail.replace(secret, "***")
        if connection is None:
            return errors.ConnectionLostError(f"Cannot connect to {self.name}: {detail}")
        if isinstance(connection, PostgresConnection) and connection.is_closed:
            connection.reusable = False
            return errors.ConnectionLostError(
                f"The connection to {self.name} was lost ({detail}). Earlier commits are safe,"
                " and the next call connects again."
            )
        sqlstate = _sqlstate(error)
        if sqlstate in (_SERIALIZATION_FAILURE, _DEADLOCK):
            cause = (
                "This transaction and another one are waiting for each other's locks in"
                if sqlstate == _DEADLOCK
                else "This transaction's isolation level hides another one's changes to"
            )
            return errors.TransactionConflictError(
                f"{cause} {self.name} ({detail}). Roll back, and try again."
            )
        if sqlstate == _LOCK_NOT_AVAILABLE:
            return errors.LockTimeoutError(
                f"{self.name} is locked: another session has locked its tables or rows, as ALTER"
                f" TABLE and VACUUM FULL do ({detail}). Try again when that has finished."
            )
        if sqlstate == _DISK_FULL:
            return errors.DiskFullError(f"The disk of {self.name} is full: {detail}")
        if sqlstate == _READ_ONLY:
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

    def __init__(self, database: Postgres, driver: Driver) -> None:
        super().__init__(database, driver.native, driver.cursor)
        self._driver, self.driver_errors = driver, driver.errors
        self._original_threshold = getattr(driver.native, "prepare_threshold", None)

    def _allow_prepared_statements(self, allow: bool) -> None:
        if self._original_threshold is not None:
            self.driver.prepare_threshold = self._original_threshold if allow else None

    def _is_own_process(self, pid: int) -> bool:
        """Say whether one server process serves this connection, as prepared statements require.

        A pooler such as PgBouncer may give each transaction to another process, so it makes up the
        process id that it announces to its clients.
        """
        return bool(pid == self.driver.info.backend_pid)

    @property
    def is_closed(self) -> bool:
        return self._driver.is_closed

    @property
    def in_transaction(self) -> bool:
        return self._driver.in_transaction

    def _qualify(self, table: str) -> str:
        return f"{quote(str(self.database.schema))}.{table}"

    def _run(self, *statements: str) -> None:
        try:
            self._driver.run(statements)
        except self.driver_errors as error:
            if _sqlstate(error) == _LOCK_NOT_AVAILABLE and "pg_advisory" in statements[-1]:
                raise self.database.lock_timeout_error() from None
            raise self.translate_error(error) from None

    def execute_plain(self, sql: str) -> None:
        self._run(sql)

    def insert(self, table: str, columns: Sequence[Column]) -> None:
        try:
            if rows := list(as_rows(columns)):
                self._driver.insert(self._qualify(table), rows)
        except self.driver_errors as error:
            raise self.translate_error(error) from None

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
        self._run(f"SET LOCAL search_path = {quote(str(self.database.schema))}")

    def after_creating(self, earlier_tables: Sequence[str]) -> None:
        table = self._qualify(f"{self.database.table_prefix}version")
        self._run(f"COMMENT ON TABLE {table} IS '{postgres_schema.MARK}'")

    def after_opening(self) -> None:
        ((self.database.name_on_server,),) = self.fetch("SELECT current_database()::text")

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
        self._run(f"VACUUM (ANALYZE) {', '.join(map(self._qualify, tables))}")

    def copy_to(self, path: str) -> None:
        raise errors.InvalidValueError(
            "backup copies a SQLite file. For an index on a server use pg_dump, or copy it into a"
            " file with `neardex merge FILE URL`."
        )
