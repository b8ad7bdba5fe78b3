"""Life inside an application."""

import contextlib
import itertools
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa
from writing import families, text

import neardex
from neardex import ForkError, Index, LockTimeoutError, ReadOnlyError, warm_up
from neardex.store import migrate, schema
from stress.processes import finish, forking, start


def test_a_commit_is_synced_and_the_file_is_marked_as_ours(tmp_path):
    with Index(tmp_path / "a.db") as index, index._session.connect() as connection:
        pragmas = ("journal_mode", "synchronous", "application_id")
        values = [connection.cursor.execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas]
    assert values == ["wal", 3, int.from_bytes(b"NDX1")]


@pytest.mark.parametrize("name", ["a?b.db", "a%20b.db", "a#b é.db", "file:x.db"])
def test_any_file_name_means_that_file_and_nothing_is_left_beside_it(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with Index(name) as index:
        index.add("a", text(1))
    with Index(name, read_only=True) as index:
        assert len(index) == 1
    assert os.listdir() == [name]


def test_a_rollback_journal_serves_where_wal_cannot(tmp_path):
    with Index(tmp_path / "a.db", journal="delete") as index, Index(tmp_path / "a.db") as other:
        other.add("a", text(1))
        assert (len(index), os.listdir(tmp_path)) == (1, ["a.db"])


def test_three_processes_in_turn_need_only_the_path_and_scan_no_table(tmp_path):
    path = tmp_path / "a.db"
    warm_up()
    for id in "AB":
        batch = [(id, text(1)), *((f"{id}{i}", text(i + 2, 5)) for i in range(3000))]
        assert finish(start(lambda batch=batch: Index(path).add_many(batch))) == 0
    with Index(path) as index:
        statements = []
        with index._session.connect() as connection:
            connection.driver.set_trace_callback(statements.append)
        assert [match.id for match in index.query(text(1))] == ["A", "B"]
        assert index._session.cache._values == {}
    with contextlib.closing(sqlite3.connect(path)) as connection:
        selects = [sql for sql in statements if sql.startswith("SELECT")]
        steps = [
            row[3] for sql in selects for row in connection.execute(f"EXPLAIN QUERY PLAN {sql}")
        ]
    steps = [step.replace("SCAN TABLE", "SCAN") for step in steps]  # The wording before 3.36.
    scanned = {step.split()[1] for step in steps if step.startswith("SCAN neardex")}
    assert scanned == {"neardex_state", "neardex_segments"}


def test_a_held_lock_is_a_named_error_after_the_wait_and_stops_no_reader(open_index):
    holder, waiter = open_index(), open_index(timeout=0.05)
    with holder.transaction():
        holder.add("a", text(1))
        with pytest.raises(LockTimeoutError, match=r"0\.05 s"):
            waiter.add("b", text(2))
        with ThreadPoolExecutor() as elsewhere:
            assert elsewhere.submit(len, holder).result() == len(waiter) == 0
    assert waiter.add("b", text(2)) == "added"


def test_another_programs_lock_is_the_same_error(tmp_path):
    with Index(tmp_path / "a.db", timeout=0.05) as index:
        with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(LockTimeoutError):
                index.add("a", text(1))
        assert index.add("a", text(1)) == "added"


def test_no_lock_is_held_while_the_callers_iterator_runs(open_index):
    index, other = open_index(), open_index(timeout=10)

    def feed():
        for i in range(12_000):
            if i % 1000 == 999:
                other.add(f"other {i}", text(i))
            yield str(i), f"story {i}"

    assert (index.add_many(feed()).added, len(index)) == (12_000, 12_012)


def test_an_endless_add_many_starves_no_other_writer(open_index):
    index, other, stop = open_index(), open_index(timeout=10), threading.Event()
    endless = ((str(i), f"story {i}") for i in itertools.count())
    with ThreadPoolExecutor() as elsewhere:
        bulk = elsewhere.submit(
            index.add_many, itertools.takewhile(lambda _: not stop.is_set(), endless)
        )
        try:
            while not len(other):
                stop.wait(0.01)
            assert [other.add(f"other {i}", text(i)) for i in range(5)] == ["added"] * 5
        finally:
            stop.set()
    assert len(index) == bulk.result().added + 5


def test_abandoned_iterators_pin_nothing(tmp_path):
    with Index(tmp_path / "a.db", timeout=0.1) as index:
        index.add_many(families(10, 5))
        kinds = (
            index,
            index.pairs(),
            index.clusters(),
            index.documents(),
            index.query_many(["ab"] * 9),
        )
        abandoned = list(map(iter, kinds))
        for each in abandoned:
            next(each)
        index.add("later", text(1))
        index.compact()
        assert (tmp_path / "a.db-wal").stat().st_size == 0


def test_an_index_opened_before_a_fork_loses_no_commit(location):
    index, parent_closed = Index(location), forking.Event()
    index.add("parent", text(0))

    def child():
        index.add("early", text(1))
        parent_closed.wait()
        index.add("late", text(2))

    process = start(child)
    index.add("parent again", text(3))
    index.close()
    parent_closed.set()
    assert finish(process) == 0
    with Index(location) as reopened:
        assert sorted(reopened) == ["early", "late", "parent", "parent again"]


def test_a_child_forked_inside_a_transaction_refuses_the_file(tmp_path):
    def child():
        with pytest.raises(ForkError):
            index.add("child", text(2))
        with pytest.raises(ForkError):
            Index(tmp_path / "a.db")
        index.close()

    with Index(tmp_path / "a.db") as index:
        with index.transaction():
            index.add("parent", text(1))
            assert finish(start(child)) == 0
        assert (list(index), index.check().ok) == (["parent"], True)


@pytest.fixture(params=["plain", "with its own BEGIN", "postgres"])
def engine(request, tmp_path):
    if request.param == "postgres":
        server = sa.create_engine(
            request.getfixturevalue("postgres").url.replace("://", "+psycopg://")
        )
        with server.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql(f'CREATE DATABASE "{tmp_path.name}"')
        server.dispose()
        engine = sa.create_engine(server.url.set(database=tmp_path.name))
    else:
        engine = sa.create_engine(sa.URL.create("sqlite", database=str(tmp_path / "app.db")))
    if request.param == "with its own BEGIN":
        sa.event.listen(
            engine, "connect", lambda driver, _: setattr(driver, "isolation_level", None)
        )
        sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    yield engine
    engine.dispose()


def test_an_index_lives_in_the_applications_database(engine):
    def settings():
        with engine.connect() as connection:
            if engine.name != "sqlite":
                return connection.connection.driver_connection.autocommit
            names = ("journal_mode", "page_size", "application_id", "busy_timeout", "synchronous")
            return [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in names]

    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE alembic_version (version_num text)")
        connection.exec_driver_sql("INSERT INTO alembic_version VALUES ('theirs')")
    before = settings()
    with Index(engine) as index:
        index.add_many((str(i), text(i, 5)) for i in range(6000))
        assert engine.pool.checkedout() == 0
        assert finish(start(index.add, "child", text(-1))) == 0
    with Index(engine, read_only=True) as index:
        assert (index.query(text(-1))[0].id, index.check().ok) == ("child", True)
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT * FROM alembic_version").all() == [("theirs",)]
    assert settings() == before


def test_the_migrations_make_the_tables_that_the_code_expects(engine):
    from alembic.script import ScriptDirectory

    revisions = ScriptDirectory(str(migrate.scripts_folder())).walk_revisions()
    assert tuple(each.revision for each in revisions)[::-1] == schema.REVISIONS
    Index(engine).close()
    assert set(sa.inspect(engine).get_table_names()) == {f"neardex_{t}" for t in schema.TABLES}


def test_threads_create_indexes_at_once(tmp_path):
    def create(n):
        with Index(tmp_path / f"{n // 2}.db") as index:
            return index.add(str(n), text(n))

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(create, range(24))) == ["added"] * 24


def test_opening_a_current_index_loads_neither_sqlalchemy_nor_numba(tmp_path):
    Index(tmp_path / "a.db").close()
    code = (
        "import sys, neardex; neardex.Index(sys.argv[1]).info();"
        " print({'sqlalchemy', 'numba'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.db"], text=True)
    assert output == "set()\n"


@pytest.fixture
def public_folder():
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    yield folder
    for inner in [folder, *folder.rglob("*")]:
        inner.chmod(0o755)
    shutil.rmtree(folder)


def without_write_access(folder, work):
    def child():
        if os.geteuid() == 0:
            os.setuid(65534)
        work()

    for inner in [*folder.rglob("*"), folder]:
        inner.chmod(0o555)
    assert finish(start(child)) == 0


def test_an_index_and_its_backup_open_on_read_only_media(public_folder):
    warm_up()
    with Index(public_folder / "a.db") as index:
        index.add("a", text(1))
        index.backup(public_folder / "backup.db")

    def read():
        for name, read_only in itertools.product(["a.db", "backup.db"], [True, False]):
            with Index(public_folder / name, read_only=read_only) as index:
                assert index.query(text(1))[0].id == "a"
                with pytest.raises(ReadOnlyError):
                    index.add("b", text(2))

    without_write_access(public_folder, read)


@pytest.mark.parametrize("copied", [["", "-wal"], ["", "-wal", "-shm"]])
def test_a_log_on_read_only_media_is_never_ignored(public_folder, tmp_path, copied):
    def crash():
        index = Index(tmp_path / "a.db")
        index.add("first", text(1))
        index.compact()
        index.add("in the log", text(2))
        os._exit(0)

    def read():
        try:
            with Index(public_folder / "a.db", read_only=True) as index:
                assert list(index) == ["first", "in the log"]
        except neardex.StorageError as error:
            assert "-wal" in str(error)

    warm_up()
    assert finish(start(crash)) == 0
    for suffix in copied:
        shutil.copy(tmp_path / f"a.db{suffix}", public_folder)
    without_write_access(public_folder, read)


def test_kernels_run_where_compiled_code_cannot_be_saved(tmp_path):
    # A file where each cache folder would go makes it unwritable, even for root.
    shutil.copytree(
        Path(neardex.__file__).parent,
        tmp_path / "neardex",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for blocked in ("neardex/sketch/__pycache__", "home"):
        (tmp_path / blocked).touch()
    home = str(tmp_path / "home")
    code = (
        "import numpy, neardex.sketch.sorting as s;"
        " print(s.__file__, s.sort(numpy.arange(9999, dtype='u8'))[-1])"
    )
    environment = {"PATH": os.environ["PATH"], "HOME": home, "XDG_CACHE_HOME": home}
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True
    )
    assert output.split() == [str(tmp_path / "neardex" / "sketch" / "sorting.py"), "9998"]


@pytest.mark.parametrize("pool", [sa.StaticPool, sa.pool.SingletonThreadPool])
def test_an_engine_with_one_connection_never_loses_the_applications_work(pool):
    engine = sa.create_engine("sqlite://", poolclass=pool)
    index = Index(engine)
    index.add("a", text(1))
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE orders (n)")
        connection.exec_driver_sql("INSERT INTO orders VALUES (1)")
        for call in (index.__len__, lambda: index.query("a"), lambda: Index(engine), index.close):
            with (
                contextlib.nullcontext()
                if call == index.close
                else pytest.raises(neardex.StorageError, match="one connection for everyone")
            ):
                call()
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT * FROM orders").all() == [(1,)]
    with Index(engine) as index:
        assert list(index) == ["a"]


def test_a_child_gets_its_own_copy_of_an_index_in_memory():
    stop = threading.Event()
    with Index(":memory:", timeout=2) as index, ThreadPoolExecutor() as elsewhere:
        index.add("a", text(1))
        busy = elsewhere.submit(lambda: all(len(index) for _ in iter(stop.is_set, True)))
        codes = [finish(start(index.add, "b", text(2))) for _ in range(3)]
        stop.set()
        assert (codes, busy.result(), len(index)) == ([0] * 3, True, 1)
