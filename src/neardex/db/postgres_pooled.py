"""A PostgreSQL connection on which the index begins and ends transactions itself."""

from typing import Any

import sqlalchemy as sa

from neardex.db import postgres_schema
from neardex.db.database import keep_forever
from neardex.db.postgres import (
    BEGIN_READ,
    BEGIN_WRITE,
    PLANNER_SETTINGS,
    Postgres,
    PostgresConnection,
)
from neardex.db.postgres_drivers import driver_for
from neardex.db.postgres_schema import SEARCH_PATH

_USE_INDEXES = tuple(f"SET LOCAL {setting} = off" for setting in PLANNER_SETTINGS)
# A stricter setting, such as remote_apply, is left as it is.
_COMMIT_DURABLY = (
    "CASE current_setting('synchronous_commit')"
    " WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
)
_IS_DIRECT = "neardex_is_direct"


class PooledPostgres(PostgresConnection):
    def __init__(self, database: Postgres, wrapper: sa.Connection) -> None:
        native: Any = wrapper.connection.driver_connection
        super().__init__(database, driver_for(native, native))
        self.wrapper = wrapper
        self.reusable = not database.uses_application_engine
        self._original_autocommit = native.autocommit
        self._schema_is_checked = False
        self._use_indexes = _USE_INDEXES
        self._is_in_application_transaction = not self._driver.is_idle and isinstance(
            database.engine.pool, sa.StaticPool | sa.SingletonThreadPool
        )

    def configure(self) -> None:
        """Apply neardex's settings, which `close` undoes, and find the index's schema."""
        if self._is_in_application_transaction:
            return  # The pool refuses such a connection.
        wrapper = self.wrapper
        self._allow_prepared_statements(False)
        if wrapper.dispatch.begin and not wrapper.in_transaction():
            wrapper.begin()  # The application may choose its schema in this event.
        if schema := postgres_schema.translated(wrapper.get_execution_options()):
            self._use_schema(schema)
        elif self.database.schema is None or not self._driver.is_idle:
            self._use_search_path(*self.fetch(f"SELECT {SEARCH_PATH}")[0])
        elif self.reusable:
            self._schema_is_checked = True
        # What the application's event handlers have set is kept, as it is by its own commits.
        if wrapper.in_transaction():
            wrapper.commit()
        if not self._driver.is_idle:
            self.driver.commit()
        self.driver.autocommit = True
        if self._is_direct():
            self._allow_prepared_statements(True)
            if self.reusable:  # Nobody else uses this session, so once is enough.
                self._run(*(each.replace(" LOCAL", "") for each in _USE_INDEXES))
                self._use_indexes = ()

    def _is_direct(self) -> bool:
        remembered = self.wrapper.info
        if _IS_DIRECT not in remembered:
            ((pid,),) = self.fetch("SELECT pg_backend_pid()")
            remembered[_IS_DIRECT] = self._is_own_process(pid)
        return bool(remembered[_IS_DIRECT])

    def _use_search_path(self, *search_path: str) -> None:
        self._use_schema(postgres_schema.first_on_path(*search_path))

    def _use_schema(self, schema: str) -> None:
        if self.database.schema is None:
            self.database.schema = schema
        elif self.database.schema != schema:
            raise postgres_schema.changed_error(self.database.schema, schema)
        self._schema_is_checked = True

    def close(self) -> None:
        if self._is_in_application_transaction:
            keep_forever(self.wrapper)  # Closing it would roll the application's work back.
            return
        if self._driver.is_idle and not self.is_closed:
            self.driver.autocommit = self._original_autocommit
            self._allow_prepared_statements(True)
        else:
            self.wrapper.invalidate()
        self.wrapper.close()

    def _begin(self, *statements: str, select: str = "") -> None:
        """Begin a transaction, and check the schema of an application's connection on the way."""
        columns = [select] if select else []
        if not self._schema_is_checked:
            columns.insert(0, SEARCH_PATH)
        self._run(*statements, *([f"SELECT {', '.join(columns)}"] if columns else []))
        if not self._schema_is_checked:
            self._use_search_path(*self._driver.last_row()[:3])

    def begin_read(self) -> None:
        self._begin(BEGIN_READ, *self._use_indexes)

    def begin_write(self, may_nest: bool) -> None:
        select = f"{_COMMIT_DURABLY}, {self.database.take_write_lock}"
        self._begin(BEGIN_WRITE, *self._use_indexes, self.database.limit_lock_wait, select=select)

    def commit(self) -> None:
        try:
            self._driver.commit()
        except self.driver_errors as error:
            raise self.translate_error(error) from None

    def rollback(self) -> None:
        try:
            self._driver.rollback()
        except self.driver_errors as error:
            raise self.translate_error(error) from None
