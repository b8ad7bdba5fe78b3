"""A small application with a table of its own, on each driver, behind one blocking interface."""

import asyncio
import sqlite3

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.util import greenlet_spawn

SQLITE_DRIVERS = ["sqlite3", "sqlite+pysqlite", "sqlite+aiosqlite"]
POSTGRES_DRIVERS = [
    "psycopg",
    "psycopg2",
    "postgresql+psycopg",
    "postgresql+psycopg2",
    "postgresql+psycopg_async",
    "postgresql+asyncpg",
]
DRIVERS = SQLITE_DRIVERS + POSTGRES_DRIVERS
"""A name with a + stands for a SQLAlchemy session, and one without for the driver's connection."""


def is_async(driver):
    return "async" in driver or "aio" in driver


def run(driver, function):
    """Call `function` as `run_sync` would, if the driver needs that."""
    return asyncio.run(greenlet_spawn(function)) if is_async(driver) else function()


def engine_for(driver, location, **options):
    if driver in SQLITE_DRIVERS:
        url = sa.URL.create(driver, database=location)
    else:
        url = sa.make_url(location).difference_update_query(["index"]).set(drivername=driver)
    if is_async(driver):
        return create_async_engine(url, **options).sync_engine
    return sa.create_engine(url, **options)


class Application:
    def __init__(self, driver, location, autocommit=False):
        self.is_sqlite, self.engine = driver in SQLITE_DRIVERS, None
        if "+" in driver:
            options = {"isolation_level": "AUTOCOMMIT"} if autocommit else {}
            self.engine = engine_for(driver, location, **options)
            self.connection = orm.Session(self.engine)
        elif self.is_sqlite:
            self.connection = sqlite3.connect(location, isolation_level=None if autocommit else "")
        else:
            url = sa.make_url(location).difference_update_query(["index"])
            self.connection = __import__(driver).connect(url.render_as_string(hide_password=False))
            self.connection.autocommit = autocommit
        self.commit, self.rollback = self.connection.commit, self.connection.rollback

    def sql(self, statement):
        if self.engine:
            result = self.connection.execute(sa.text(statement))
            return [tuple(row) for row in result] if result.returns_rows else None
        cursor = self.connection.cursor()
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()
        if self.engine:
            self.engine.dispose()
