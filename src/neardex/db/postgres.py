"""PostgreSQL, through psycopg 3."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
import xxhash
from sqlalchemy.dialects import postgresql

from neardex import errors
from neardex.db.database import Column, Database, Link, as_rows

try:
    import psycopg
except ImportError:
    raise errors.MissingExtraError.naming("An index on PostgreSQL", "postgres") from None

# Every statement of ours is a lookup by key. A plan that was cached while a table was nearly empty
# would go on scanning it as it grew.
_PLANS = "; ".join(
    f"SET LOCAL {setting} = off"
    for setting in ("enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit")
)
_COPY_TYPES = {int: "int8", str: "text", bytes: "bytea", bytearray: "bytea"}


class PostgresLink(Link):
    def __init__(self, connection: sa.Connection) -> None:
        super().__init__(connection, binary=True)
        self.control = self.driver.cursor()  # Only a text cursor takes several statements at once.
        self._autocommit = self.driver.autocommit
        self.driver.autocommit = True

    def close(self) -> None:
        if self.driver.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
            self.driver.autocommit = self._autocommit
        else:
            self.connection.invalidate()
        super().close()


class Postgres(Database):
    dialect = postgresql.psycopg.dialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]
    driver_errors = (psycopg.Error,)

    def __init__(self, place: sa.URL | sa.Engine, timeout: float, read_only: bool) -> None:
        super().__init__(timeout, read_only)
        if isinstance(place, sa.Engine):
            self.engine, self.borrowed = place, True
        else:
            query = {"connect_timeout": "10", "client_encoding": "utf8", **place.query}
            url = place.set(drivername="postgresql+psycopg", query=query)
            self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        url = place.url if isinstance(place, sa.Engine) else place
        hidden = [key for key in url.query if "password" in key]
        self._secrets = [str(s) for s in (url.password, *map(url.query.get, hidden)) if s]
        self.name = url.difference_update_query(hidden).render_as_string(hide_password=True)

    def connect(self) -> Link:
        link = PostgresLink(self.engine.connect())
        link.reusable = not self.borrowed
        return link

    def begin(self, link: PostgresLink, write: bool, prefix: str) -> None:
        if not write:
            link.control.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_PLANS}")
            return
        # READ COMMITTED, or the snapshot would predate the wait and miss the last writer's commit.
        link.control.execute(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {_PLANS};"
            f" SET LOCAL lock_timeout = {max(round(self.timeout * 1000), 1)};"
            f" SELECT pg_advisory_xact_lock({xxhash.xxh3_64_intdigest(prefix.encode()) >> 1})"
        )

    def end(self, link: PostgresLink, commit: bool) -> None:
        if commit:
            link.driver.commit()
        else:
            link.driver.rollback()

    def in_transaction(self, link: Link) -> bool:
        # After a failed statement it is not: a commit would quietly roll back.
        return bool(link.driver.info.transaction_status == psycopg.pq.TransactionStatus.INTRANS)

    def explain(self, error: BaseException, link: Link | None) -> errors.NeardexError:
        detail = " ".join(str(error).split())
        for secret in self._secrets:
            detail = detail.replace(secret, "***")
        if link is None:
            return errors.ConnectionLostError(f"Cannot connect to {self.name}: {detail}")
        if link.driver.closed:
            link.reusable = False
            return errors.ConnectionLostError(
                f"The connection to {self.name} was lost ({detail}). Earlier commits are safe,"
                " and the next call connects again."
            )
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return self.lock_timeout()
        if isinstance(error, psycopg.errors.DiskFull):
            return errors.DiskFullError(f"The disk of {self.name} is full: {detail}")
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            return errors.ReadOnlyError(f"{self.name} cannot be written: {detail}")
        return errors.StorageError(f"{self.name}: {detail}")

    def listed(self, parameter: str, kind: Any) -> sa.TableValuedAlias:
        values = sa.cast(sa.bindparam(parameter, type_=sa.types.NullType()), sa.ARRAY(kind))
        return sa.func.unnest(values).table_valued("value").render_derived()

    def gathered(self, column: Any, binary: bool) -> sa.ColumnElement[Any]:
        if binary:
            return sa.func.string_agg(column, sa.literal_column("''::bytea"))
        return sa.cast(sa.func.json_agg(column), sa.Text)

    def as_list(self, values: Sequence[Any]) -> Any:
        if values and isinstance(values[0], int):
            return f"{{{','.join(map(str, values))}}}"  # Far faster than adapting each number.
        return list(values)

    def insert(self, link: Link, table: sa.TableClause, columns: Sequence[Column]) -> None:
        rows = list(as_rows(columns))
        if rows:
            with link.cursor.copy(f"COPY {table.name} FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types([_COPY_TYPES[type(value)] for value in rows[0]])
                for row in rows:
                    copy.write_row(row)

    def table_names(self, link: Link) -> list[str]:
        rows = link.cursor.execute(
            "SELECT relname::text FROM pg_class WHERE relkind = 'r'"
            " AND starts_with(relname, 'neardex_') AND pg_table_is_visible(oid)"
        )
        return [name for (name,) in rows]

    def describe(self, link: Link, tables: Sequence[str]) -> tuple[str, int]:
        version, size = link.cursor.execute(
            "SELECT current_setting('server_version'), sum(pg_total_relation_size(name::regclass))"
            " FROM unnest(%s::text[]) AS name",
            (list(tables),),
        ).fetchone()
        return f"PostgreSQL {version.split()[0]}", int(size)

    def integrity_problems(self, link: Link) -> list[str]:
        return []  # The server's files are the server's to check (pg_amcheck).

    def vacuum(self, link: PostgresLink, tables: Sequence[str]) -> None:
        # VACUUM FULL would lock out every other machine, so the space is only marked for reuse.
        link.control.execute(f"VACUUM (ANALYZE) {', '.join(tables)}")
