"""SQLite as applications really have it: old, analysed, shared with other tables, and busy."""

import contextlib
import fcntl
import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from writing import families, text

from neardex import Index, StorageError


def run_script(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.fixture
def engine(tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path / 'app.db'}")
    sa.event.listen(engine, "connect", lambda driver, _: driver.execute("PRAGMA secure_delete = 0"))
    yield engine
    engine.dispose()


@pytest.mark.parametrize("by_path", [False, True])
def test_compacting_erases_removed_text_and_leaves_other_tables_alone(tmp_path, engine, by_path):
    path = tmp_path / "app.db"
    run_script(
        path,
        """CREATE TABLE posts (body TEXT);
        CREATE VIRTUAL TABLE search USING fts5(body, content=posts);
        INSERT INTO posts VALUES ('apple'), ('banana'), ('cherry');
        DELETE FROM posts WHERE body = 'apple';
        INSERT INTO search(search) VALUES ('rebuild');""",
    )
    with Index(engine, store_text=True) as index:
        index.add_many((str(n), f"{text(n, 20 + n % 7 * 400)} confidential") for n in range(300))
        index.add("kept", text(-1))
        index.remove_many(map(str, range(300)))
        with Index(path if by_path else engine) as compacting:
            compacting.compact()
        assert (list(index), index.check().ok) == (["kept"], True)
    with engine.connect() as connection:
        found = connection.exec_driver_sql("SELECT body FROM search WHERE search MATCH 'banana'")
        assert found.all() == [("banana",)]
        assert connection.exec_driver_sql("PRAGMA secure_delete").scalar() == 0
    assert b"confidential" not in path.read_bytes()


def test_statistics_of_a_small_index_cause_no_scan(tmp_path, tiny_segments):
    path, statements = tmp_path / "a.db", []
    with Index(path, store_text=True, threads=1) as index:
        index.add("first", text(0))
    run_script(path, "ANALYZE")
    with Index(path, threads=1) as index:
        with index._session.connect() as connection:
            connection.driver.set_trace_callback(statements.append)
        index.add_many(families(30, 60))
        for _ in range(4):
            index.query(text(1), exact=True)
            index.query(text(1))
        list(index.pairs(threshold=0.9))
        index.remove("first")
    listed = [sql for sql in statements if "json_each" in sql and not sql.startswith("INSERT")]
    with contextlib.closing(sqlite3.connect(path)) as connection:
        plans = [
            row[3] for sql in listed for row in connection.execute(f"EXPLAIN QUERY PLAN {sql}")
        ]
    assert len(listed) > 10
    assert [
        step for step in plans if "SCAN" in step and "neardex_" in step and "state" not in step
    ] == []


def test_the_log_stays_bounded_while_readers_overlap(tmp_path, monkeypatch):
    monkeypatch.setattr("neardex.db.sqlite_file._MAX_LOG_BYTES", 2**20)
    path, stop = tmp_path / "a.db", threading.Event()

    def read_without_a_gap():
        readers = [sqlite3.connect(path, isolation_level=None) for _ in range(2)]
        while not stop.wait(0.002):
            readers[0].execute("BEGIN").execute("SELECT * FROM neardex_state").fetchall()
            readers[1].rollback()
            readers.reverse()
        for reader in readers:
            reader.close()

    with Index(path) as index, ThreadPoolExecutor() as elsewhere:
        reading = elsewhere.submit(read_without_a_gap)
        for n in range(600):
            index.add(str(n), text(n, 5))
        size = os.path.getsize(f"{path}-wal")
        stop.set()
        reading.result()
    assert size < 3 * 2**20


def test_an_old_sqlite_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.26.0")
    with pytest.raises(StorageError, match=r"needs SQLite 3\.34 or newer.*3\.26\.0"):
        Index(tmp_path / "a.db")
    assert list(tmp_path.iterdir()) == []


def test_signatures_are_read_whole_where_sqlite_cannot_join_blobs(monkeypatch):
    def answers():
        with Index(":memory:") as index:
            index.add_many(families(10, 4))
            return list(index.pairs()), index.query(text(1), threshold=0.1)

    expected = answers()
    monkeypatch.setattr("neardex.db.sqlite._CONCATENATES_BLOBS", False)
    assert answers() == expected


def test_the_write_lock_is_taken_on_a_descriptor_that_nfs_accepts(tmp_path, monkeypatch):
    modes, flock = set(), fcntl.flock

    def recording(descriptor, operation):
        modes.add(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE)
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", recording)
    with Index(tmp_path / "a.db") as index:
        index.add("a", text(1))
    assert modes == {os.O_RDWR}


def test_a_python_whose_fcntl_lacks_the_linux_constants_adds_from_a_pipe(tmp_path):
    script = (
        "import fcntl; [delattr(fcntl, n) for n in dir(fcntl) if 'F_OFD_' in n or 'PIPE_SZ' in n];"
        " from neardex.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "add", tmp_path / "a.db", "-"]
    subprocess.run(command, input=b'{"id": "a", "text": "one two three"}\n', check=True)
    with Index(tmp_path / "a.db") as index:
        assert list(index) == ["a"]
