"""The limit on connections, and errors that say what a call was waiting for."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy as sa
from writing import text

from neardex import Index, InvalidValueError, LockTimeoutError


def test_many_threads_share_a_few_connections(postgres, postgres_location):
    together = threading.Barrier(150)

    def add(n):
        together.wait()
        return index.add(str(n), text(n))

    with Index(f"{postgres_location()}&application_name=crowd") as index:
        with ThreadPoolExecutor(150) as threads:
            assert list(threads.map(add, range(150))) == ["added"] * 150
        with psycopg.connect(postgres.url) as connection:
            sql = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'crowd'"
            assert connection.execute(sql).fetchone()[0] <= 10


def test_a_full_pool_is_named(postgres_location):
    places = {f"{postgres_location()}&pool_size=1": "pool_size", ":memory:": "only connection"}
    for location, cause in places.items():
        with (
            Index(location, timeout=0.05) as index,
            index.transaction(),
            ThreadPoolExecutor() as elsewhere,
            pytest.raises(LockTimeoutError, match=cause),
        ):
            elsewhere.submit(len, index).result()
    with pytest.raises(InvalidValueError, match="pool_size"):
        Index(f"{postgres_location()}&pool_size=0")


def test_the_applications_full_pool_is_named(tmp_path):
    options = {"pool_size": 1, "max_overflow": 0, "pool_timeout": 0.05}
    engine = sa.create_engine(f"sqlite:///{tmp_path}/app.db", **options)
    with (
        Index(engine) as index,
        engine.connect(),
        pytest.raises(LockTimeoutError, match="engine had no free connection"),
    ):
        len(index)


@pytest.mark.parametrize(
    ("sql", "cause"),
    [("SELECT * FROM orders", "unfinished SELECT"), ("DELETE FROM orders", "open transaction")],
)
def test_the_callers_own_statement_is_named(tmp_path, sql, cause):
    engine = sa.create_engine(f"sqlite:///{tmp_path}/app.db")
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE orders AS VALUES (1), (2), (3)")
    with Index(engine, timeout=0.05) as index:
        with (
            engine.connect() as connection,
            contextlib.closing(connection.exec_driver_sql(sql)),
            pytest.raises(LockTimeoutError, match=f"{cause}.*waiting for you"),
        ):
            index.add("a", text(1))
        assert index.add("a", text(1)) == "added"


def test_the_threads_own_transaction_is_told_from_another_writer(open_index):
    holder, waiter = open_index(), open_index(timeout=0.05)
    with holder.transaction(), ThreadPoolExecutor() as elsewhere:
        with pytest.raises(LockTimeoutError, match="this thread's own transaction"):
            waiter.add("a", text(1))
        with pytest.raises(LockTimeoutError, match="another writer"):
            elsewhere.submit(waiter.add, "a", text(1)).result()


def test_a_locked_table_is_named(postgres):
    with (
        Index(postgres.url, name="locked", timeout=0.05) as index,
        psycopg.connect(postgres.url) as other,
    ):
        other.execute("LOCK TABLE neardex_locked_state")
        with pytest.raises(LockTimeoutError, match="locked its tables"):
            index.add("a", text(1))
