"""Forks as servers make them, with and without Python's fork hooks."""

import ctypes
import functools
import gc
import importlib.util
import os
import sys
import traceback

import pytest
import sqlalchemy as sa
from writing import text

from neardex import ForkError, Index, warm_up
from stress import web_servers
from stress.processes import finish, start

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's file locks")


def fork_without_hooks(work):
    """Start a child as C code would, and return a function that waits for it to succeed."""
    if pid := ctypes.PyDLL(None).fork():
        return lambda: os.waitpid(pid, 0)[1] == 0
    try:
        work()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def with_no_other_threads(test):
    """After a fork without hooks, Python hangs if another thread was waiting for the GIL."""

    @functools.wraps(test)
    def run(**arguments):
        warm_up()
        assert finish(start(functools.partial(test, **arguments))) == 0

    return run


def engine_for(location):
    if "://" not in location:
        return sa.create_engine(f"sqlite:///{location}"), None
    url = sa.make_url(location).set(drivername="postgresql+psycopg")
    return sa.create_engine(url.difference_update_query(["index"])), url.query["index"]


@pytest.mark.parametrize("through_engine", [False, True])
@pytest.mark.parametrize("parent_closes", ["before", "between"])
@with_no_other_threads
def test_a_child_that_ran_no_hooks_loses_no_commit(location, through_engine, parent_closes):
    engine, name = engine_for(location)
    Index(location).close()
    index = Index(engine, name=name) if through_engine else Index(location)
    index.add("parent", text(0))
    to_child, to_parent = os.pipe(), os.pipe()

    def child():
        if parent_closes == "between":
            index.add("early", text(1))
        os.write(to_parent[1], b".")
        os.read(to_child[0], 1)
        index.add("early", text(1))
        index.add("late", text(2))

    succeeded = fork_without_hooks(child)
    os.close(to_parent[1])
    os.read(to_parent[0], 1)
    try:
        index.add("parent again", text(3))
        index.close()
        engine.dispose()
    finally:
        os.write(to_child[1], b".")
    assert succeeded()
    with Index(location) as reopened:
        assert sorted(reopened) == ["early", "late", "parent", "parent again"]
        assert reopened.check().ok


@with_no_other_threads
def test_a_child_that_drops_the_index_leaves_the_parents_connection_alone(location):
    indexes = [Index(location)]
    indexes[0].add("a", text(1))
    assert fork_without_hooks(lambda: (indexes.clear(), gc.collect()))()
    assert fork_without_hooks(lambda: indexes[0].close())()
    with indexes[0] as index:
        assert index.add("b", text(2)) == "added"


@with_no_other_threads
def test_a_child_that_ran_no_hooks_refuses_the_parents_transaction(index):
    def child():
        with pytest.raises(ForkError):
            index.add("child", text(2))

    with index.transaction():
        index.add("parent", text(1))
        assert fork_without_hooks(child)()
    assert list(index) == ["parent"]


def test_a_fork_leaves_the_applications_server_connections_open(postgres_location):
    def server_process():
        with engine.connect() as connection:
            return connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()

    def child():
        assert index.add("child", text(1)) == "added" and server_process() != before

    engine, name = engine_for(postgres_location())
    with Index(engine, name=name) as index:
        before = server_process()
        assert (finish(start(child)), server_process(), list(index)) == (0, before, ["child"])
    engine.dispose()


@pytest.mark.parametrize("server", web_servers.SERVERS)
def test_an_index_at_module_level_works_in_four_workers(server, location, missing_program):
    if importlib.util.find_spec(server) is None:
        missing_program(f"{server} is not installed")
    assert web_servers.run(server, location, 200)["workers"] == 4
