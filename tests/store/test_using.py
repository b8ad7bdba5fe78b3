"""Calls that run in the application's transaction."""

import asyncio
import contextlib
import functools
import lzma
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from alembic import op
from alembic.migration import MigrationContext
from alembic.operations import Operations
from application import DRIVERS, POSTGRES_DRIVERS, Application, engine_for, is_async, run
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession
from writing import edited, text

from neardex import (
    ConnectionLostError,
    DuplicateIdError,
    Index,
    InvalidTypeError,
    InvalidValueError,
    LockTimeoutError,
    StorageError,
    TransactionConflictError,
)
from neardex.db import location

ASYNC_DRIVERS = list(filter(is_async, DRIVERS))
on_postgres = pytest.mark.parametrize("driver", POSTGRES_DRIVERS)


def as_application(test):
    """Run the test as `run_sync` would, where its driver needs that."""

    @functools.wraps(test)
    def wrapper(**fixtures):
        run(fixtures["driver"], lambda: test(**fixtures))

    return wrapper


def ids(matches):
    return sorted(match.id for match in matches)


@as_application
def test_every_call_works_through_a_connection_and_is_rolled_back(driver, place, tiny_segments):
    with Application(driver, place) as application:
        name = f"every_{DRIVERS.index(driver)}"
        options = {"store_text": True, "passages": True, "partition_by": "t", "indexed": "file"}
        index = Index(application.connection, name=name, id_type="int", **options)
        application.commit()
        index.add_many((n, text(n), {"t": "é%s", "file": n % 3}) for n in range(60))
        where = {"t": "é%s"}
        assert index.assign(60, edited(text(1), 1), where).group == 1
        assert index.members(1) == [1, 60]
        assert ids(index.query(text(1), where=where, exact=True)) == [1, 60]
        assert ids(index.query(text(2), where=where, threshold=0.1)) == [2]
        assert list(map(ids, index.query_many([text(2)], where=where))) == [[2]]
        assert ids(index.find_passages(text(4), where=where)) == [4]
        assert len(list(index.pairs(where=where))) == 1
        index.update(2, {"closed": True})
        assert index.get(2).metadata["closed"]
        assert index.prune(where={"file": 0, **where}) == 20
        assert len(list(index.documents(where={"file": 1, **where}))) == 20
        index.rebuild(threshold=0.5)
        assert index.info().documents == 41
        assert index.check(repair=True).problems == []
        with pytest.raises(InvalidValueError, match="application's transaction"):
            index.compact()
        application.rollback()
        assert (len(index), index.settings.threshold) == (0, 0.7)


def test_settings_that_were_rolled_back_do_not_refuse_a_call(tmp_path):
    path = str(tmp_path / "a.db")
    with Index(path) as index, Application("sqlite3", path) as application:
        index.using(application.connection).rebuild(partition_by="tenant")
        assert list(index.query_many([text(0)])) == [[]]
        assert index.using(application.connection).settings.partition_by == "tenant"
        application.rollback()
        assert index.add_many([("a", text(0))]).added == 1


@as_application
def test_a_number_that_is_given_out_again_is_not_taken_from_the_cache(driver, place):
    with Index(place) as index, Application(driver, place) as application:
        view = index.using(application.connection)
        index.add("kept", text(0))
        for story in (1, 2, 3):
            view.add("a", text(story))
            assert ids(view.query(text(story))) == ["a"]
            if story == 2:
                assert index.query(text(story)) == []
            application.rollback()
        index.add("a", text(4))
        assert ids(index.query(text(4))) == ids(view.query(text(4))) == ["a"]


@as_application
def test_a_removal_that_is_rolled_back_leaves_no_hole_in_the_cache(driver, place):
    with Index(place) as index, Application(driver, place) as application:
        index.add_many([("a", text(0)), ("b", text(1)), ("c", text(2))])
        view = index.using(application.connection)
        view.remove("a")
        assert view.query(text(0)) == []
        application.rollback()
        index.remove("b")  # The state row is now the one that was rolled back.
        assert ids(view.query(text(0))) == ids(index.query(text(0))) == ["a"]


@as_application
def test_in_autocommit_mode_each_call_is_atomic_and_commits(driver, place):
    with Index(place, timeout=1) as index, Application(driver, place, autocommit=True) as app:
        view = index.using(app.connection)
        view.add("a", text(0))
        with contextlib.suppress(ZeroDivisionError), view.transaction():
            view.add("b", text(1))
            raise ZeroDivisionError
        with pytest.raises(DuplicateIdError):
            view.add("a", text(1))
        assert ids(view.query(text(0))) == ["a"]
        index.add("c", text(2))  # No lock was left behind.
        assert list(index) == ["a", "c"]


@on_postgres
@as_application
def test_settings_are_restored_and_an_error_leaves_the_transaction_usable(driver, place):
    show = "SELECT name, setting FROM pg_settings ORDER BY name"
    with Index(place, timeout=0.05) as index, Application(driver, place) as application:
        view = index.using(application.connection)
        application.sql("SET LOCAL enable_hashjoin = off")
        before = application.sql(show)
        with index.transaction():
            with pytest.raises(LockTimeoutError):
                view.add("a", text(0))
            assert view.query(text(0)) == list(view) == []  # Readers wait for nobody.
        assert view.check().problems == []
        index.add("b", text(1))  # The check has let go of its lock.
        with view.transaction():
            view.add("a", text(0))
            assert application.sql(show) == before
        Index(application.connection, name=f"settings_{DRIVERS.index(driver)}")
        assert application.sql(show) == before
        application.commit()
        assert list(index) == ["b", "a"]


@on_postgres
@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
@as_application
def test_a_snapshot_that_hides_another_writer_cannot_write(driver, place, level):
    with Index(place) as index, Application(driver, place) as application:
        index.add_many([("gone", text(1)), ("other", text(2))])
        application.sql(f"SET TRANSACTION ISOLATION LEVEL {level}")
        application.sql("SELECT 1")
        index.add("first", text(0))
        index.remove("gone")
        assert index.query(text(1)) == []
        view = index.using(application.connection)
        assert ids(view.query(text(1))) == ["gone"]  # The newer cache is not used for it.
        for call in (view.add_if_new, view.assign):
            with pytest.raises(TransactionConflictError, match="isolation level"):
                call("second", text(0))
        assert application.sql("SELECT 1") == [(1,)]
        application.rollback()
        assert view.add_if_new("second", text(0)).id == "first"


def test_an_outdated_sqlite_snapshot_is_named_as_the_cause(tmp_path):
    path = str(tmp_path / "a.db")
    with Index(path) as index, Application("sqlite3", path) as application:
        view = index.using(application.connection)
        application.sql("BEGIN")
        assert len(view) == 0
        index.add("first", text(0))
        with pytest.raises(TransactionConflictError, match="BUSY_SNAPSHOT"):
            view.add_if_new("second", text(0))
        assert application.connection.in_transaction


def test_a_waiting_writer_does_not_block_the_application_that_it_waits_for(tmp_path):
    path = str(tmp_path / "a.db")
    with Index(path) as index, Application("sqlite3", path) as app, ThreadPoolExecutor() as threads:
        app.sql("CREATE TABLE tickets (id)")
        app.sql("PRAGMA secure_delete = 0")
        app.sql("INSERT INTO tickets VALUES (1)")
        waiting = threads.submit(index.add_if_new, "b", text(0))
        with pytest.raises(TimeoutError):
            waiting.result(0.1)
        assert index.using(app.connection).add_if_new("a", text(0)) is None
        assert app.sql("PRAGMA secure_delete") == [(0,)]
        app.commit()
        assert waiting.result().id == "a"


def test_reads_are_right_while_another_writer_merges(postgres_location, tiny_segments):
    place = postgres_location()

    def write():
        for number in range(40):
            writer.add("moving", text(0), {"number": number}, replace=True)
            writer.add(str(number), text(number + 1))

    with (
        Index(place) as writer,
        Index(place, cache_bytes=0) as index,
        Application("psycopg", place) as application,
        ThreadPoolExecutor() as threads,
    ):
        writer.add("moving", text(0))
        view, writing = index.using(application.connection), threads.submit(write)
        while not writing.done():
            assert ids(view.query(text(0))) == ["moving"]
            assert list(map(ids, view.query_many([text(0)]))) == [["moving"]]
            assert view.check().problems == []
        writing.result()


def test_a_query_reads_only_the_documents_that_are_new_to_the_cache(tmp_path):
    path, pages = str(tmp_path / "a.db"), []
    with Index(path) as index, Application("sqlite3", path) as application:
        index.using(application.connection).add_many((str(n), text(n)) for n in range(50))
        index.using(application.connection).query(text(0))
        application.commit()
        application.connection.set_trace_callback(pages.append)
        for end in (application.rollback, application.commit):
            index.using(application.connection).add("new", text(50))
            for _ in range(3):
                assert ids(index.using(application.connection).query(text(50))) == ["new"]
            end()
        scans = [sql for sql in pages if "documents d WHERE number >= " in sql]
        assert scans == []
        with Index(path) as elsewhere:
            elsewhere.add("newer", text(51))
        assert ids(index.using(application.connection).query(text(51))) == ["newer"]
        (scan,) = [sql for sql in pages if "documents d WHERE number >= " in sql]
        assert "number >= 51 " in scan


def test_another_database_or_schema_is_refused(postgres, postgres_location, tmp_path):
    place, path, copy = postgres_location(), tmp_path / "a.db", tmp_path / "copy.db"
    with contextlib.ExitStack() as stack:
        in_file, on_server, in_memory = (
            stack.enter_context(Index(at)) for at in (path, place, ":memory:")
        )
        in_file.backup(copy)
        to_copy, to_memory = (
            stack.enter_context(contextlib.closing(sqlite3.connect(at)))
            for at in (copy, ":memory:")
        )
        Index(to_memory)
        to_schema = stack.enter_context(psycopg.connect(postgres.url))
        to_schema.execute("CREATE SCHEMA refused; SET search_path = refused, public")
        stack.callback(to_schema.rollback)
        to_database = stack.enter_context(psycopg.connect(postgres.url, dbname="template1"))
        for index in (in_file, on_server, in_memory):
            for connection in (to_copy, to_memory, to_schema, to_database):
                with pytest.raises(InvalidValueError, match="but the connection leads to"):
                    index.using(connection).add("a", text(0))
        assert to_schema.execute("SELECT current_schema()").fetchone() == ("refused",)


def test_two_indexes_that_one_process_made_are_told_apart():
    with (
        contextlib.closing(sqlite3.connect(":memory:")) as own,
        contextlib.closing(sqlite3.connect(":memory:")) as other,
        Index(own) as index,
        Index(other) as other_index,
    ):
        with pytest.raises(InvalidValueError, match="another index of the same name"):
            index.using(other).add("a", text(0))
        assert len(other_index) == 0


def test_each_kind_of_sqlalchemy_connection_is_taken(tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path}/a.db")
    with Index(engine) as index:
        scoped = orm.scoped_session(orm.sessionmaker(engine))
        for id, connection in enumerate([engine.connect(), scoped, engine.raw_connection()]):
            with index.using(connection) as view:
                view.add(str(id), text(id))
            connection.commit()
            connection.close()
        assert len(index) == 3
        for wrong in (engine, "a.db", None):
            with pytest.raises(InvalidTypeError, match="Session or Connection"):
                index.using(wrong)
    engine.dispose()


def test_what_must_be_awaited_is_refused_with_advice(tmp_path):
    engine = AsyncEngine(engine_for("sqlite+aiosqlite", str(tmp_path / "a.db")))
    with Index(tmp_path / "a.db") as index:
        for call in (Index, index.using):
            for each in (engine, engine.sync_engine, engine.connect(), AsyncSession(engine)):
                with pytest.raises(InvalidTypeError, match="run_sync"):
                    call(each)


@pytest.mark.parametrize("driver", ASYNC_DRIVERS)
def test_tasks_that_race_on_one_event_loop_store_one_copy(driver, place):
    def add(session, id):
        with index.using(session).transaction() as view:
            return view.add_if_new(id, text(0))

    async def request(engine, id):
        async with AsyncSession(engine) as session, session.begin():
            match = await session.run_sync(add, id)
            await asyncio.sleep(0)
            return match

    async def main():
        engine = AsyncEngine(engine_for(driver, place))
        matches = await asyncio.gather(*(request(engine, id) for id in "abcdefgh"))
        await engine.dispose()
        return matches

    with Index(place) as index:
        assert asyncio.run(main()).count(None) == len(index) == 1


def test_a_task_cannot_fall_into_the_block_of_another(tmp_path):
    async def add(id):
        index.add(id, text(0))

    async def main():
        with index.transaction():
            await add("mine")
            with pytest.raises(InvalidValueError, match="Another asyncio task"):
                await asyncio.create_task(add("theirs"))

    with Index(tmp_path / "a.db") as index:
        asyncio.run(main())
        assert list(index) == ["mine"]


@pytest.mark.parametrize("driver", ASYNC_DRIVERS)
@pytest.mark.parametrize("options", [{}, {"isolation_level": "AUTOCOMMIT"}])
def test_a_task_that_is_cancelled_while_it_waits_leaves_no_lock(driver, place, options):
    async def add(engine, id):
        async with AsyncSession(engine) as session, session.begin():
            await session.run_sync(lambda session: index.using(session).add(id, text(0)))

    async def main():
        engine = AsyncEngine(engine_for(driver, place, **options))
        await add(engine, "before")
        with index.transaction():
            waiting = asyncio.create_task(add(engine, "cancelled"))
            await asyncio.sleep(0.05)
            waiting.cancel()
            await asyncio.sleep(0.01)
        with pytest.raises(asyncio.CancelledError):
            await waiting
        index.add("plain", text(0))
        await add(engine, "after")
        await engine.dispose()

    with Index(place, timeout=5) as index:
        asyncio.run(main())
        assert list(index) == ["before", "plain", "after"]


@pytest.mark.parametrize("pool", [sa.StaticPool, sa.pool.SingletonThreadPool])
def test_an_engine_in_memory_shares_its_only_connection(pool):
    engine = sa.create_engine("sqlite://", poolclass=pool)
    with Index(engine) as index:
        for id, end in [("kept", orm.Session.commit), ("undone", orm.Session.rollback)]:
            with orm.Session(engine) as session:
                index.using(session).add(id, text(0))
                end(session)
        assert ids(index.query(text(0))) == ["kept"]
    engine.dispose()


@pytest.mark.parametrize("driver", ["postgresql+psycopg2", "postgresql+asyncpg"])
@as_application
def test_a_session_follows_its_schema_translate_map(driver, place):
    engine, schema = engine_for(driver, place), f"Tenant {DRIVERS.index(driver)}"
    with engine.connect() as connection:
        connection.execute(sa.schema.CreateSchema(schema))
        connection.execution_options(schema_translate_map={None: schema})
        index = Index(connection)
        index.add("a", text(0))
        assert connection.scalar(sa.text(f'SELECT id FROM "{schema}".neardex_documents')) == "a"
        connection.execution_options(schema_translate_map={None: "public"})
        with pytest.raises(InvalidValueError, match="the schema public"):
            len(index)
    engine.dispose()


@pytest.mark.parametrize("driver", ["psycopg", "postgresql+psycopg_async"])
@as_application
def test_nothing_is_prepared_behind_a_pooler(driver, pooled_location):
    place = pooled_location()
    with Index(place) as index, Application(driver, place) as application:
        for number in range(10):
            index.using(application.connection).add(str(number), text(number))
            assert index.using(application.connection).get(str(number)).id == str(number)
            application.commit()
        assert application.sql("SELECT name FROM pg_prepared_statements") == []
        assert location.resolve(application.connection).driver.prepare_threshold == 5


def test_an_index_is_made_inside_the_applications_alembic_migration(tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path}/a.db")
    with engine.begin() as connection, Operations.context(MigrationContext.configure(connection)):
        Index(op.get_bind(), id_type="int").add(1, text(0))
        op.create_table("tickets", sa.Column("id", sa.Integer))
    with Index(engine, create=False) as index:
        assert list(index) == [1]
    engine.dispose()


def test_an_offline_migration_is_refused_with_advice():
    context = MigrationContext.configure(dialect_name="sqlite", opts={"as_sql": True})
    with Operations.context(context), pytest.raises(InvalidTypeError, match="offline mode"):
        Index(op.get_bind())


@pytest.mark.parametrize("driver", ["sqlite+pysqlite", "postgresql+psycopg"])
def test_a_call_that_waits_for_its_own_transaction_points_to_using(driver, place):
    engine = engine_for(driver, place)
    with Index(engine, name="waits", timeout=0.05) as index, engine.connect() as connection:
        index.using(connection).add("a", text(0))
        with pytest.raises(LockTimeoutError, match="through `using`"):
            index.add("b", text(1))
    engine.dispose()


def test_a_closed_connection_gives_one_of_our_errors(location):
    with Index(location) as index:
        for driver in ["psycopg", "psycopg2"] if "://" in location else ["sqlite3"]:
            with Application(driver, location) as application:
                view = index.using(application.connection)
            with pytest.raises(StorageError):
                len(view)


@pytest.mark.parametrize("read_only", [True, False])
def test_an_index_in_the_first_format_opens_through_a_connection(tmp_path, read_only):
    path = tmp_path / "old.db"
    path.write_bytes(
        lzma.decompress((Path(__file__).parents[1] / "formats/0001.db.xz").read_bytes())
    )
    with Application("sqlite3", str(path)) as application:
        index = Index(application.connection, read_only=read_only)
        assert "doc 0" in ids(index.query(index.get("doc 0").text))
        application.rollback()
        assert application.sql("SELECT * FROM neardex_version") == [("0001",)]


def test_psycopg2_needs_no_psycopg(postgres_location):
    script = """
import sys
sys.modules["psycopg"] = None
import sqlalchemy
from neardex import DuplicateIdError, Index
url = sys.argv[1].replace("://", "+psycopg2://")
for location in (url, sqlalchemy.create_engine(url.partition("index=")[0])):
    with Index(location, name="psycopg2" if location is not url else None) as index:
        index.add("a", "one two three four")
        try:
            with index.transaction():
                index.add("b", "five six")
                index.add("a", "seven")
        except DuplicateIdError:
            assert list(index) == [match.id for match in index.query("one two three four")] == ["a"]
        index.compact()
"""
    subprocess.run([sys.executable, "-c", script, postgres_location()], check=True)


@on_postgres
@as_application
def test_a_snapshot_that_hides_a_new_group_cannot_write(driver, place):
    with Index(place) as index, Application(driver, place) as application:
        index.assign("other", text(2))
        index.add("a", text(1))
        application.sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        application.sql("SELECT 1")
        index.assign("a", text(1))  # This stores a group, but no document.
        with pytest.raises(TransactionConflictError):
            index.using(application.connection).remove("a")


@pytest.mark.parametrize("driver", [name for name in POSTGRES_DRIVERS if "+" in name])
@as_application
def test_a_session_can_roll_back_after_the_index_finds_its_connection_lost(driver, place, postgres):
    with Index(place) as index, Application(driver, place) as application:
        view = index.using(application.connection)
        for call in (lambda: view.query(text(0)), lambda: view.add("a", text(0))):
            ((pid,),) = application.sql("SELECT pg_backend_pid()")
            with psycopg.connect(postgres.url) as other:
                other.execute("SELECT pg_terminate_backend(%s, 10000)", [pid])
            with pytest.raises(ConnectionLostError):
                call()
            application.rollback()
        assert view.add("a", text(0)) == "added"


def test_the_result_of_a_select_can_be_added_as_it_is():
    with sa.create_engine("sqlite://").connect() as connection:
        index = Index(connection, id_type="int")
        index.add_many(connection.execute(sa.select(sa.literal(1), sa.literal(text(1)))))
        assert ids(index.query(text(1))) == [1]
        with pytest.raises(InvalidValueError, match="ids cannot change"):
            Index(connection, id_type="str")


@pytest.mark.parametrize("write", [False, True])
def test_psycopg2s_with_block_is_a_transaction_even_in_autocommit_mode(postgres_location, write):
    place = postgres_location()
    with Index(place) as index, Application("psycopg2", place, autocommit=True) as application:
        application.sql("CREATE TEMPORARY TABLE tickets (id integer)")
        view = index.using(application.connection)
        with contextlib.suppress(KeyError), application.connection:
            view.add("a", text(0)) if write else view.query(text(0))
            application.sql("INSERT INTO tickets VALUES (1)")
            raise KeyError
        assert (application.sql("SELECT * FROM tickets"), len(index)) == ([], 0)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="sqlite3 has no autocommit before 3.12")
def test_an_engines_only_connection_keeps_its_autocommit_setting():
    options = {"poolclass": sa.StaticPool, "connect_args": {"autocommit": False}}
    engine = sa.create_engine("sqlite://", **options)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE tickets (id)")
    index = Index(engine)
    index.add("kept", text(0))
    with engine.connect() as connection:
        connection.exec_driver_sql("INSERT INTO tickets VALUES (1)")
        index.using(connection).add("undone", text(1))
        for call in (index.__len__, lambda: Index(engine)):
            with pytest.raises(StorageError, match="one connection for everyone"):
                call()
        connection.rollback()
        assert connection.exec_driver_sql("SELECT * FROM tickets").all() == []
    assert list(index) == ["kept"]


@pytest.mark.parametrize("health_checks", [True, False])
def test_django_connects_again_after_losing_its_connection(postgres, health_checks):
    script = """
import sys, django, psycopg, sqlalchemy
from django.conf import settings
url, health_checks = sqlalchemy.make_url(sys.argv[1]), sys.argv[2] == "True"
settings.configure(DATABASES={"default": dict(
    ENGINE="django.db.backends.postgresql", NAME=url.database, USER=url.username, HOST=url.host,
    PASSWORD=url.password, PORT=url.port, CONN_MAX_AGE=None, CONN_HEALTH_CHECKS=health_checks)})
django.setup()
from django.core.signals import request_finished, request_started
from django.db import connection
from neardex import ConnectionLostError, Index
index = Index(connection, name="django")
pid = connection.connection.info.backend_pid
with psycopg.connect(sys.argv[1]) as other:
    other.execute("SELECT pg_terminate_backend(%s, 10000)", [pid])
for _ in range(2):
    request_started.send(None)
    try:
        print(len(index))
    except ConnectionLostError:
        print("lost")
    request_finished.send(None)
"""
    command = [sys.executable, "-c", script, postgres.url, str(health_checks)]
    requests = subprocess.check_output(command, text=True).split()
    assert requests == ["0" if health_checks else "lost", "0"]


def test_a_call_inside_psycopgs_pipeline_is_refused_and_harms_nothing(postgres_location):
    place = postgres_location()
    with Index(place) as index, Application("psycopg", place) as application:
        view = index.using(application.connection)
        view.add("a", text(0))
        with application.connection.pipeline(), pytest.raises(InvalidValueError, match="pipeline"):
            view.query(text(0))
        application.commit()
        assert list(index) == ["a"]


def test_a_connection_that_gives_bytes_for_text_works_and_is_left_so(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.text_factory = bytes
        index = Index(connection)
        index.add("é", text(0), {"a": "é"})
        assert index.query(text(0))[0][::2] == ("é", {"a": "é"})
        assert connection.execute("SELECT 'a'").fetchone() == (b"a",)


@pytest.mark.skipif(sqlite3.sqlite_version_info < (3, 35), reason="it has no RETURNING")
@pytest.mark.parametrize("autocommit", [False, True])
def test_a_write_inside_a_loop_over_returning_is_refused_and_harms_nothing(tmp_path, autocommit):
    with Application("sqlite3", str(tmp_path / "a.db"), autocommit) as application:
        index = Index(application.connection)
        application.sql("CREATE TABLE tickets (id)")
        inserted = application.connection.execute(
            "INSERT INTO tickets VALUES (1), (2) RETURNING id"
        )
        with pytest.raises(InvalidValueError, match="Fetch all of its rows"):
            index.add(str(next(inserted)), text(0))
        assert inserted.fetchall() == [(2,)]
        index.add("a", text(0))
        application.commit()
        assert (application.sql("SELECT * FROM tickets"), list(index)) == ([(1,), (2,)], ["a"])
