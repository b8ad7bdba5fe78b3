"""PostgreSQL: connecting, choosing the index's schema, running statements, and its errors.

An index belongs to the schema in which its connection would create a table. Every statement then
names that schema, so nothing further along the search path is ever read or written.

What differs between the drivers is in the subclasses of `PostgresConnection`, at the end.
"""

import functools
import re
import sys
from collections.abc import Sequence
from typing import Any

import xxhash

from neardex import errors
from neardex.db.database import Column, Connection, Database, Handle, Owner, as_rows

_MARK = "neardex: for this schema only"
"""The comment on an index's version table. Indexes that release 0.1.0 made do not have it."""
_PLANNER_SETTINGS = ("enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit")
"""These are turned off, because every statement of ours is a lookup by key. A plan that was cached
while a table was nearly empty would otherwise go on scanning the table as it grew."""
_CHANGED_SETTINGS = (*_PLANNER_SETTINGS, "lock_timeout")
_USE_INDEXES = ", ".join(f"set_config('{name}', 'off', true)" for name in _PLANNER_SETTINGS)
_SEARCH_PATH = "current_setting('search_path'), current_schema()::text, current_user::text"
_INSPECT = (
    "pg_backend_pid()::text, current_database()::text, current_setting('transaction_isolation'),"
    f" {_SEARCH_PATH}, " + ", ".join(f"current_setting('{name}')" for name in _CHANGED_SETTINGS)
)
# A stricter setting, such as remote_apply, is left as it is.
_COMMIT_DURABLY = (
    "CASE current_setting('synchronous_commit')"
    " WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
)
_LOCK_NOT_AVAILABLE, _DISK_FULL, _READ_ONLY = "55P03", "53100", "25006"
_IDLE, _IN_TRANSACTION = 0, 2  # These are libpq's numbers for the status of a connection.
_COLUMN_TYPES = {int: "int8", str: "text", bytes: "bytea", bytearray: "bytea"}
_CONFLICTS = {
    "40001": "This transaction's isolation level hides another one's changes to",
    "40P01": "This transaction and another one are waiting for each other's locks in",
}


class Postgres(Database):
    dialect, is_server, max_connections = "postgresql", True, 10
    name = "the application's PostgreSQL database"
    name_on_server: str | None = None
    """The database's own name, which a pooler may hide behind another."""
    _secrets: Sequence[str] = ()

    def __init__(
        self, url: Any, engine: Any, table_prefix: str, timeout: float, read_only: bool
    ) -> None:
        """With no `url`, it can be reached only through a caller's connection."""
        super().__init__(table_prefix, timeout, read_only)
        if url:
            self.engine, self._connector = engine, engine or self._create_engine(url)
            keys = [key for key in url.query if "password" in key]
            secrets = (url.password, *map(url.query.get, keys))
            self._secrets = [str(secret) for secret in secrets if secret]
            self.name = url.difference_update_query(keys).render_as_string(hide_password=True)

    def _create_engine(self, url: Any) -> Any:
        import sqlalchemy as sa

        query = {"connect_timeout": "10", "client_encoding": "utf8", **url.query}
        size = query.pop("pool_size", str(self.max_connections))
        if not (isinstance(size, str) and size.isdecimal() and int(size) > 0):
            raise errors.InvalidValueError(
                f"pool_size must be a whole number above 0, not {size!r}."
            )
        self.max_connections, driver = int(size), url.drivername.partition("+")[2] or "psycopg"
        try:
            url = url.set(drivername=f"postgresql+{driver}", query=query)
            return sa.create_engine(url, poolclass=sa.NullPool)
        except ImportError:
            if driver == "psycopg2":
                raise errors.MissingExtraError(
                    "This URL needs psycopg2. Install it with: pip install psycopg2-binary"
                ) from None
            raise errors.MissingExtraError.naming("An index on PostgreSQL", "postgres") from None

    def fragments(self) -> dict[str, str]:
        schema = _literal(str(self.schema)).replace("%", "%%")
        own = f"schemaname = {schema} AND tablename ~ '^{self.table_prefix}[a-z]+$'"
        size = "pg_total_relation_size(quote_ident(schemaname) || '.' || tablename)"
        return {
            "numbers": "unnest(CAST(%s AS bigint[])) AS listed(value)",
            "names": "unnest(CAST(%s AS text[])) AS listed(value)",
            "json_array": "json_agg",
            "joined_signatures": "string_agg(signature, ''::bytea)",
            "id_is_generated": "id ~ ':[0-9]+:[0-9a-f]{12}(@|$)'",
            "table_names": f"SELECT tablename::text FROM pg_tables WHERE {own}",
            "product": "'PostgreSQL ' || split_part(current_setting('server_version'), ' ', 1)",
            "size": f"(SELECT sum({size})::bigint FROM pg_tables WHERE {own})",
        }

    def connect(self) -> Connection:
        return self._connect_through(self._connector)

    def wrap(self, handle: Handle) -> Connection:
        if "sqlite" in handle.driver_name:
            raise self.other_database_error("SQLite")
        if handle.driver_name != "asyncpg" and handle.driver.closed:
            if handle.on_lost:
                handle.on_lost()
            raise errors.ConnectionLostError("The application's connection is closed.")
        kinds = {"psycopg": _Psycopg, "psycopg2": _Psycopg2, "asyncpg": _Asyncpg}
        is_async_psycopg = handle.driver_name == "psycopg" and handle.dbapi is not handle.driver
        return (PostgresConnection if is_async_psycopg else kinds[handle.driver_name])(self, handle)

    def table_name(self, name: str) -> str:
        return f"{_quote(str(self.schema))}.{self.table_prefix}{name}"

    def encode_list(self, values: Sequence[Any]) -> Any:
        if values and isinstance(values[0], int):
            # An array literal is far faster than letting the driver adapt each number.
            return f"{{{','.join(map(str, values))}}}"
        return list(values)

    @functools.cached_property
    def take_write_lock(self) -> str:
        """The SQL expressions that wait for the index's advisory lock."""
        # Release 0.1.0 locks the prefix alone. Sharing that lock keeps its writers out of an
        # index that is being upgraded.
        old_key, key = (
            xxhash.xxh3_64_intdigest(name.encode()) >> 1
            for name in (self.table_prefix, f"{self.schema}.{self.table_prefix}")
        )
        return f"pg_advisory_xact_lock_shared({old_key}), pg_advisory_xact_lock({key})"

    def describe_error(self, error: BaseException) -> str:
        detail = " ".join(str(error).split())
        for secret in self._secrets:
            detail = detail.replace(secret, "***")
        return detail

    def translate_error(self, error: BaseException) -> errors.NeardexError:
        detail = self.describe_error(error)
        return errors.ConnectionLostError(f"Cannot connect to {self.name}: {detail}")


class PostgresConnection(Connection):
    """It uses its driver through the DB-API alone, which is all that async psycopg needs."""

    database: Postgres
    begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    # Under a stricter isolation level, the snapshot would be taken before the wait for the lock,
    # and would miss what the previous writer committed.
    begin_write = "BEGIN ISOLATION LEVEL READ COMMITTED"
    _is_prepared = _keeps_settings = False
    _schema: str | None = None
    """The schema that SQLAlchemy gives this connection, which overrides the search path."""
    _search_path = ""

    def __init__(self, database: Postgres, handle: Handle) -> None:
        super().__init__(database, handle)
        self._open_cursor()
        # An application's connection is inspected at each `begin`, since it may lead elsewhere.
        self.needs_transaction = self.owner is not Owner.INDEX

    def _open_cursor(self) -> None:
        self.cursor, self.driver_errors = self.handle.dbapi.cursor(), (self.driver.Error,)

    @property
    def _is_closed(self) -> bool:
        return bool(self.driver.closed)

    @property
    def _status(self) -> int:
        return int(self.driver.info.transaction_status)

    def prepare(self) -> None:
        if self._is_prepared:
            return
        self.reusable, wrapper = False, self.handle.wrapper  # Until all of this has succeeded.
        if getattr(getattr(self.driver, "pgconn", None), "pipeline_status", 0):
            raise errors.InvalidValueError(
                "The index needs each answer from the server at once, so it cannot be called inside"
                " psycopg's pipeline(). Call it before or after that block."
            )
        is_shared = self.owner is Owner.ENGINE and self.database.engine_shares_connection
        if is_shared and self._status != _IDLE:
            raise self.database.shared_connection_error()
        if hasattr(self.driver, "prepare_threshold"):
            self._set_attribute("prepare_threshold", None)
        self._schema = _translated_schema(wrapper) if wrapper else None
        if self.owner is not Owner.CALLER:
            self._enter_autocommit_mode(wrapper)
        if self.owner is Owner.INDEX:
            self.execute_plain(f"SELECT {_INSPECT}")
            if self._inspect():  # Nobody else uses this session, so once is enough.
                self.execute_plain(f"SELECT {_USE_INDEXES.replace('true', 'false')}")
                self._keeps_settings = True
            self._is_prepared = self.reusable = True

    def _enter_autocommit_mode(self, wrapper: Any) -> None:
        if wrapper.dispatch.begin and not wrapper.in_transaction():
            wrapper.begin()  # The application may choose its schema in this event.
        if self._status != _IDLE:
            self._schema = self._schema or _first_on_path(*self.fetch(f"SELECT {_SEARCH_PATH}")[0])
        # What the application's event handlers have set is kept, as it is by its own commits.
        if wrapper.in_transaction():
            wrapper.commit()
        if self._status != _IDLE:
            self.driver.commit()
        self._set_attribute("autocommit", True)

    def _inspect(self) -> bool:
        """Check the row of `_INSPECT`, and return whether one server process serves us throughout.

        Only then can statements be prepared. A pooler such as PgBouncer may give each transaction
        to another process, so it makes up the process id that it announces to its clients.
        """
        database = self.database
        pid, name, isolation, path, current_schema, user, *settings = self._last_row()
        if self.owner is Owner.CALLER:
            self._original_settings = dict(zip(_CHANGED_SETTINGS, settings, strict=False))
            self.sees_one_state = not isolation.startswith("read ")
        if database.name_on_server not in (None, name):
            raise database.other_database_error(f"the database {name}")
        schema = self._schema or _first_on_path(path, current_schema, user)
        if database.schema not in (None, schema):
            if self.owner is Owner.CALLER:
                raise database.other_database_error(f"the schema {schema}, not {database.schema}")
            raise errors.StorageError(
                f"This index was opened in the schema {_quote(str(database.schema))}, but the"
                f" engine now gives connections for {_quote(schema)}. Open one Index for each"
                " schema."
            )
        database.name_on_server, database.schema, self._search_path = name, schema, path
        is_direct = hasattr(self.driver, "info") and int(pid) == self.driver.info.backend_pid
        if is_direct and "prepare_threshold" in self._original_attributes:
            self.driver.prepare_threshold = self._original_attributes["prepare_threshold"]
        return is_direct

    def _statements_that_restore(self) -> list[str]:
        """A local setting would otherwise last until the caller's transaction ends."""
        settings, self._original_settings = self._original_settings, {}
        calls = [f"set_config('{name}', {_literal(settings[name])}, true)" for name in settings]
        return [f"SELECT {', '.join(calls)}"] if calls else []

    def close(self) -> None:
        is_unfit = self.is_lost or self._original_attributes or self._status != _IDLE
        if is_unfit and (self.is_lost or not self.database.engine_shares_connection):
            self.handle.wrapper.invalidate()
        super().close()

    # Statements

    def execute_plain(self, *statements: str) -> None:
        try:
            if statements:
                self._run(statements)
        except self.driver_errors as error:
            if _sqlstate(error) == _LOCK_NOT_AVAILABLE and "pg_advisory" in statements[-1]:
                raise self.database.lock_timeout_error() from None
            raise self.translate_error(error) from None

    def _run(self, statements: Sequence[str]) -> None:
        """Run statements that have no parameters, in one round trip if the driver can."""
        for statement in statements:
            self.cursor.execute(statement)

    def _last_row(self) -> Any:
        """Return the row of texts that the last statement of `execute_plain` selected."""
        return self.cursor.fetchall()[0]

    def _insert(self, table: str, columns: Sequence[Column]) -> None:
        lists = list(map(list, zip(*as_rows(columns), strict=True)))
        arrays = ", ".join(f"CAST(%s AS {_COLUMN_TYPES[type(each[0])]}[])" for each in lists)
        statement = f"INSERT INTO {table.replace('%', '%%')} SELECT * FROM unnest({arrays})"
        self.execute(statement, lists)

    def translate_error(self, error: BaseException) -> errors.NeardexError:
        name, detail = self.database.name, self.database.describe_error(error)
        if self._is_closed:
            self.is_lost = True
            return errors.ConnectionLostError(
                f"The connection to {name} was lost ({detail}). Earlier commits are safe, and the"
                " next call connects again."
            )
        if (code := _sqlstate(error)) in _CONFLICTS:
            return errors.TransactionConflictError(
                f"{_CONFLICTS[code]} {name} ({detail}). Roll back, and try again."
            )
        if code == _LOCK_NOT_AVAILABLE:
            return errors.LockTimeoutError(
                f"{name} is locked: another session has locked its tables or rows, as ALTER TABLE"
                f" and VACUUM FULL do ({detail}). Try again when that has finished."
            )
        if code == _DISK_FULL:
            return errors.DiskFullError(f"The disk of {name} is full: {detail}")
        if code == _READ_ONLY:
            return errors.ReadOnlyError(f"{name} cannot be written: {detail}")
        return errors.StorageError(f"{name}: {detail}")

    # Transactions

    @property
    def in_transaction(self) -> bool:
        # After a failed statement the status is another, and a commit would silently roll back.
        return self._status == _IN_TRANSACTION

    def joins_transaction(self) -> bool:
        if self.owner is not Owner.CALLER:
            return self.in_transaction
        # Unless it is in autocommit mode, the driver will open one for the next statement.
        return self._status != _IDLE or not self.handle.dbapi.autocommit

    def begin(self, statement: str, write: bool, may_be_large: bool) -> None:
        if self.owner is not Owner.CALLER and self.in_transaction:
            return self.execute_plain(statement)  # The block around this call has done the rest.
        # One SELECT does it all, from left to right, so that beginning takes one round trip.
        columns = [_INSPECT] * self.needs_transaction + [_USE_INDEXES] * (not self._keeps_settings)
        if write:
            columns += [_COMMIT_DURABLY] * (self.owner is not Owner.CALLER)
            columns.append(self._waiting_for(self.database.take_write_lock))
        self.execute_plain(statement, *[f"SELECT {', '.join(columns)}"] * bool(columns))
        if self.needs_transaction:
            self._inspect()
        self.may_miss_commits = write and self.sees_one_state and self.owner is Owner.CALLER
        self.sees_one_state |= write

    def _waiting_for(self, locks: str) -> str:
        """A caller's `lock_timeout` limits the wait if it has one, and otherwise the index's."""
        limit = f"set_config('lock_timeout', '{max(round(self.database.timeout * 1000), 1)}', true)"
        if self.owner is Owner.CALLER:
            limit = f"CASE current_setting('lock_timeout') WHEN '0' THEN {limit} END"
        return f"{limit}, {locks}"

    def hold_writers_back(self) -> None:
        shared_locks = self.database.take_write_lock.replace("_lock(", "_lock_shared(")
        self.execute_plain(f"SELECT {self._waiting_for(shared_locks)}")
        self.sees_one_state = True

    def end(self, statements: Sequence[str], failed: bool) -> None:
        restoring = self._statements_that_restore()
        if self.owner is Owner.CALLER and hasattr(self.driver, "prepare_threshold"):
            self._set_attribute("prepare_threshold", None)
        if not failed:
            self.execute_plain(*restoring * (statements != ("COMMIT",)), *statements)
        elif self._status != _IDLE:
            self.execute_plain(*statements)

    # Opening an index

    def before_creating(self, tables: Sequence[str], row_bytes: int | None) -> None:
        schema, version_table = str(self.database.schema), f"{self.database.table_prefix}version"
        if not self.fetch("SELECT 1 FROM pg_namespace WHERE nspname = %s", (schema,)):
            raise _missing_schema_error(schema)
        # Release 0.1.0 used any index on the search path. A new, empty one must not hide it.
        for (other,) in self.fetch(
            "SELECT nspname::text FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
            " WHERE relname = %s AND nspname <> %s AND nspname = ANY(current_schemas(false))"
            " AND obj_description(pg_class.oid, 'pg_class') IS DISTINCT FROM %s",
            (version_table, schema, _MARK),
        ):
            raise errors.StorageError(
                f"The schema {_quote(schema)} has no index, but {_quote(other)} has one that"
                f" neardex 0.1.0 would have used here. To go on using it, connect with"
                f" {_quote(other)} as the first schema. To give each schema its own index, run:"
                f" COMMENT ON TABLE {_quote(other)}.{version_table} IS '{_MARK}'"
            )

    def migrate(self, statements: Sequence[str], is_new: bool) -> None:
        if self.owner is Owner.CALLER:
            self._original_settings["search_path"] = self._search_path
        mark = f"COMMENT ON TABLE {self.database.table_name('version')} IS '{_MARK}'"
        use_schema = f"SET LOCAL search_path = {_quote(str(self.database.schema))}"
        for statement in (use_schema, *statements, *[mark] * is_new):
            self.execute_plain(statement)

    # Maintenance

    def vacuum(self, tables: Sequence[str]) -> None:
        # VACUUM FULL would lock out every other machine, so the space is only marked for reuse.
        self.execute_plain(f"VACUUM (ANALYZE) {', '.join(tables)}")

    def copy_to(self, path: str) -> None:
        raise errors.InvalidValueError(
            "backup copies a SQLite file. For an index on a server use pg_dump, or copy it into a"
            " file with `neardex merge FILE URL`."
        )


def _quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _sqlstate(error: BaseException) -> str | None:
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)


def _translated_schema(wrapper: Any) -> str | None:
    """Return the schema that SQLAlchemy's `schema_translate_map` gives to tables that name none."""
    schemas: dict[str | None, str] = wrapper.get_execution_options().get("schema_translate_map")
    if schemas and None not in schemas:
        raise errors.InvalidValueError(
            "The engine's schema_translate_map does not say where the index belongs. Add the key"
            ' None to it, as in {None: "tenant"}, or {None: "public"} for one shared index.'
        )
    return schemas[None] if schemas else None


@functools.lru_cache
def _first_on_path(search_path: str, current_schema: str | None, user: str) -> str:
    """Return the current schema, or raise if the server passed over a missing one to reach it."""
    for quoted, plain in re.findall(r'"((?:[^"]|"")*)"|([^,\s]+)', search_path):
        name = quoted.replace('""', '"') or plain.lower()
        if current_schema and current_schema in (user if name == "$user" else name, plain):
            return current_schema
        if name != "$user":
            raise _missing_schema_error(name)
    raise errors.StorageError(f"The search_path {search_path} names no schema to keep an index in.")


def _missing_schema_error(schema: str) -> errors.StorageError:
    return errors.StorageError(
        f"The index belongs in the schema {_quote(schema)}, which does not exist, or which this"
        " user may not use. Create it, or take it off the front of the search_path."
    )


# The drivers


class _Psycopg(PostgresConnection):
    def _open_cursor(self) -> None:
        import psycopg

        # The application's connection may make cursors and rows of other types.
        self.cursor = psycopg.Cursor(self.driver, row_factory=psycopg.rows.tuple_row)
        self.cursor.format, self.driver_errors = psycopg.pq.Format.BINARY, (psycopg.Error,)

    @property
    def _status(self) -> int:
        return int(self.driver.pgconn.transaction_status)

    def _run(self, statements: Sequence[str]) -> None:
        if statements == ("COMMIT",):
            self.driver.commit()  # This is faster than a statement.
        else:
            self.cursor.execute("; ".join(statements), prepare=False, binary=False)

    def _last_row(self) -> Any:
        while self.cursor.nextset():
            pass
        # Decoding the values here is faster than having psycopg set up its loaders.
        result, encoding = self.cursor.pgresult, self.driver.info.encoding
        values = [result.get_value(0, column) for column in range(result.nfields)]
        return [None if value is None else value.decode(encoding) for value in values]

    def _insert(self, table: str, columns: Sequence[Column]) -> None:
        rows = list(as_rows(columns))
        with self.cursor.copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types([_COLUMN_TYPES[type(value)] for value in rows[0]])
            for row in rows:
                copy.write_row(row)


class _Psycopg2(PostgresConnection):
    def _open_cursor(self) -> None:
        extensions, self.driver_errors = sys.modules["psycopg2.extensions"], (self.driver.Error,)
        self.cursor = self.driver.cursor(cursor_factory=extensions.cursor)
        extensions.register_type(_bytea_as_bytes(), self.cursor)

    def joins_transaction(self) -> bool:
        # Inside `with connection:`, psycopg2 begins a transaction even in autocommit mode. That
        # shows only once it has sent a statement.
        if self.owner is Owner.CALLER and not super().joins_transaction():
            self.execute_plain("SELECT")
        return super().joins_transaction()

    def _run(self, statements: Sequence[str]) -> None:
        self.cursor.execute("; ".join(statements))


@functools.cache
def _bytea_as_bytes() -> Any:
    """By itself psycopg2 gives a memoryview."""
    psycopg2 = sys.modules["psycopg2"]

    def convert(value: str | None, cursor: object) -> bytes | None:
        return None if value is None else bytes(psycopg2.BINARY(value, cursor))

    return psycopg2.extensions.new_type(psycopg2.BINARY.values, "NEARDEX_BYTES", convert)


class _Asyncpg(PostgresConnection):
    def _open_cursor(self) -> None:
        self.cursor = self.handle.dbapi.cursor()
        self.driver_errors = self.handle.dbapi.dbapi.Error, ConnectionError

    @property
    def _is_closed(self) -> bool:
        return bool(self.driver.is_closed())

    @property
    def _status(self) -> int:
        return _IN_TRANSACTION if self.driver.is_in_transaction() else _IDLE

    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return list(map(tuple, super().fetch(*_with_numbers(sql, parameters))))

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        super().execute(*_with_numbers(sql, parameters))


def _with_numbers(sql: str, parameters: Sequence[Any]) -> tuple[str, tuple[Any, ...]]:
    """Give asyncpg, which knows only $1 and $2, a statement that was written for psycopg."""
    # A string is declared as text, so that the server and not asyncpg reads an array literal.
    numbered = (f"${n}{'::text' * isinstance(each, str)}" for n, each in enumerate(parameters, 1))
    sql = re.sub("%%|%s", lambda found: "%" if found[0] == "%%" else next(numbered), sql)
    return sql, tuple(parameters)
