"""An application's own PostgreSQL connection, inside its transaction."""

from neardex.db import postgres_schema
from neardex.db.caller import CallerConnection
from neardex.db.joined import JoinedConnection, savepoint_name
from neardex.db.postgres import (
    BEGIN_READ,
    BEGIN_WRITE,
    PLANNER_SETTINGS,
    Postgres,
    PostgresConnection,
)
from neardex.db.postgres_drivers import driver_for
from neardex.db.postgres_schema import SEARCH_PATH

_CHANGED_SETTINGS = (*PLANNER_SETTINGS, "lock_timeout")
_INSPECT_AND_CONFIGURE = "SELECT " + ", ".join(
    [
        "pg_backend_pid()::text",
        "current_database()::text",
        "current_setting('transaction_isolation')",
        SEARCH_PATH,
        *(f"current_setting('{name}')" for name in _CHANGED_SETTINGS),
        *(f"set_config('{name}', 'off', true)" for name in PLANNER_SETTINGS),
    ]
)


def _set_locally(settings: dict[str, str]) -> str:
    literals = {name: value.replace("'", "''") for name, value in settings.items()}
    calls = (f"set_config('{name}', '{value}', true)" for name, value in literals.items())
    return f"SELECT {', '.join(calls)}"


class JoinedPostgres(PostgresConnection, JoinedConnection):
    def __init__(self, database: Postgres, connection: CallerConnection) -> None:
        self._translated_schema = postgres_schema.translated(connection.execution_options)
        super().__init__(database, driver_for(connection.dbapi, connection.driver))
        self._to_commit: list[str] = []
        self._to_roll_back: list[str] = []
        self._callers_settings: dict[str, str] = {}

    def _join(self, begin: str, savepoint: str) -> None:
        """Begin the call, and check that the connection leads to the index."""
        if self._driver.is_idle and self._driver.dbapi.autocommit:
            self._to_commit, self._to_roll_back = ["COMMIT"], ["ROLLBACK"]
        else:
            begin, release = f"SAVEPOINT {savepoint}", f"RELEASE {savepoint}"
            self._to_commit, self._to_roll_back = [release], [f"ROLLBACK TO {savepoint}", release]
        self._allow_prepared_statements(False)
        self._run(begin, _INSPECT_AND_CONFIGURE)
        pid, name, isolation, search_path, current_schema, user, *settings = self._driver.last_row()
        if self._original_threshold is not None:
            self._allow_prepared_statements(self._is_own_process(int(pid)))
        self._callers_settings = dict(zip(_CHANGED_SETTINGS, settings, strict=False))
        self._search_path = search_path
        self.sees_one_state = self.may_miss_commits = not isolation.startswith("read ")

        database = self.database
        if database.name_on_server not in (None, name):
            raise database.other_database_error(f"the database {name}")
        schema = self._translated_schema or postgres_schema.first_on_path(
            search_path, current_schema, user
        )
        if database.schema not in (None, schema):
            raise database.other_database_error(f"the schema {schema}, not {database.schema}")
        database.schema = schema

    def _wait_for(self, locks: str) -> None:
        """The caller's `lock_timeout` limits the wait if it has one, and else the index's."""
        has_limit = self._callers_settings["lock_timeout"] != "0"
        self._run(*([] if has_limit else [self.database.limit_lock_wait]), f"SELECT {locks}")

    def begin_read(self) -> None:
        self._join(BEGIN_READ, "neardex_read")

    def begin_write(self, may_nest: bool) -> None:
        self._join(BEGIN_WRITE, savepoint_name(may_nest))
        self._wait_for(self.database.take_write_lock)
        self.sees_one_state = True

    def hold_writers_back(self) -> None:
        self._to_commit = self._to_roll_back  # Only a rollback releases the lock.
        self._wait_for(self.database.take_read_lock)

    def before_migrating(self) -> None:
        self._callers_settings["search_path"] = self._search_path
        super().before_migrating()

    def restore_settings(self) -> None:
        self._finish(*self._statements_that_restore())
        self._callers_settings = {}

    def _statements_that_restore(self) -> list[str]:
        # SET LOCAL would last until the caller's transaction ends.
        return [_set_locally(self._callers_settings)] if self._callers_settings else []

    def commit(self) -> None:
        self._finish(*self._statements_that_restore(), *self._to_commit)

    def rollback(self) -> None:
        self._finish(*([] if self._driver.is_idle else self._to_roll_back))

    def _finish(self, *statements: str) -> None:
        try:
            self._allow_prepared_statements(False)
            if statements:
                self._run(*statements)
        finally:
            self._allow_prepared_statements(True)
