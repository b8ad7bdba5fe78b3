"""Every answer belongs to one committed state, whatever happens to the index meanwhile."""

import contextlib
import itertools
import sqlite3
import subprocess

import pytest
from application import Application
from writing import edited, text

from neardex import DuplicateIdError, Index
from neardex.db.database import Connection
from tools.postgres_server import find_programs


@contextlib.contextmanager
def interrupted(monkeypatch, statement, change):
    """Make a change just after the index has fetched that many results. Gives whether it did."""
    fetch, count, happened = Connection.fetch, itertools.count(1), []

    def fetch_and_change(*arguments):
        rows = fetch(*arguments)
        if next(count) == statement:
            happened.append(change())
        return rows

    with monkeypatch.context() as patch:
        patch.setattr(Connection, "fetch", fetch_and_change)
        yield happened


def test_a_commit_through_using_hides_no_document_from_a_query(tmp_path, monkeypatch):
    path = tmp_path / "a.db"
    with Index(path) as index, contextlib.closing(sqlite3.connect(path)) as application:
        index.add_many((str(n), text(n)) for n in range(20))
        view = index.using(application)
        for statement in itertools.count(1):
            view.remove(str(statement))
            assert view.query(text(0))  # The latest snapshot is now one that is not committed.
            with interrupted(monkeypatch, statement, application.commit) as happened:
                assert [match.id for match in index.query(text(0))] == ["0"]
            if not happened:
                break
    assert statement > 2


@pytest.mark.parametrize("through_using", [False, True])
def test_a_query_sees_all_of_a_transaction_of_updates_or_none(location, monkeypatch, through_using):
    def move_the_flag():
        with writer.transaction():
            for id in "00", "39":
                writer.update(id, {"open": not writer.get(id).metadata["open"]})

    driver = "psycopg" if "://" in location else "sqlite3"
    with Index(location) as writer, Index(location) as index, Application(driver, location) as app:
        # So many candidates are read in several statements.
        writer.add_many((f"{n:02}", text(0), {"open": n == 0}) for n in range(40))
        reader = index.using(app.connection) if through_using else index
        for statement in itertools.count(1):
            reader.query(text(0))
            with interrupted(monkeypatch, statement, move_the_flag) as happened:
                assert len(reader.query(text(0), where={"open": True})) == 1
            if not happened:
                break
    assert statement > 2


def test_an_index_that_stays_open_through_pg_restore_sees_the_restored_data(postgres, tmp_path):
    def run(program, *arguments):
        subprocess.run([find_programs() / program, "-d", postgres.url, *arguments], check=True)

    with Index(postgres.url, name="restored") as index:
        index.add("a", text(1))
        run("pg_dump", "-Fc", "-t", "neardex_restored_*", "-f", tmp_path / "dump")
        index.add("lost", text(2))
        assert index.query(text(2))
        run("pg_restore", "--clean", "-1", tmp_path / "dump")
        with Index(postgres.url, name="restored") as other:
            other.add("b", text(3))  # It gets the number that "lost" had.
        assert (index.query(text(2)), index.query(text(3))[0].id) == ([], "b")
        with pytest.raises(DuplicateIdError):
            index.add("b", text(4))
        assert (list(index), index.check().problems) == (["a", "b"], [])


def test_a_low_threshold_on_a_callers_connection_is_screened_in_memory(tmp_path):
    path, statements = tmp_path / "a.db", []
    with Index(path) as index:
        index.add_many((str(n), text(n, 20)) for n in range(3000))
    with contextlib.closing(sqlite3.connect(path)) as connection:
        index = Index(connection)
        connection.set_trace_callback(statements.append)
        for n in range(5):
            statements.clear()
            assert index.query(edited(text(n, 20), 2), threshold=0.3)[0].id == str(n)
        assert [sql for sql in statements if "number >= " in sql] == []


def test_a_reader_that_is_many_writes_behind_catches_up(open_index):
    reader, writer = open_index(), open_index()
    for first in (0, 3, 100):
        for n in range(first, 2 * first + 3):
            writer.add(f"{first} {n}", text(n + 1000 * first))
        assert all(reader.query(text(n + 1000 * first)) for n in range(first, 2 * first + 3))
