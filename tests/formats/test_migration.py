"""An index of the first format is migrated whole or not at all, on both databases."""

import contextlib
import io
import itertools
import json
import os
import signal
import sqlite3
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from neardex import Index
from neardex.store.migrate import _statements_since, scripts_folder
from stress.processes import finish, start
from tests.formats.questions import answers
from tests.formats.test_formats import HERE, unpack

EXPECTED = json.loads((HERE / "0001.json").read_text())


def copy_to_postgres(sample, location):
    """Makes the tables of revision 0001, and fills them with the rows that release 0.1.0 wrote."""
    url = sa.make_url(location).set(drivername="postgresql+psycopg")
    prefix = f"neardex_{url.query['index']}_"
    engine = sa.create_engine(url.difference_update_query(["index"]), poolclass=sa.NullPool)
    with engine.begin() as connection, contextlib.closing(sqlite3.connect(sample)) as source:
        script = io.StringIO()
        config = Config(
            output_buffer=script, attributes={"dialect": "postgresql", "prefix": prefix}
        )
        config.set_main_option("script_location", str(scripts_folder()))
        command.upgrade(config, "0001", sql=True)
        connection.exec_driver_sql(script.getvalue())
        tables = sa.MetaData()
        tables.reflect(connection, only=lambda name, _: name.startswith(prefix))
        source.row_factory = sqlite3.Row
        for name, table in tables.tables.items():
            rows = source.execute(f"SELECT * FROM neardex_{name.removeprefix(prefix)}").fetchall()
            if rows and name != f"{prefix}version":
                connection.execute(table.insert(), list(map(dict, rows)))
    return location


@pytest.fixture(params=["sqlite", "postgres"])
def old_index(request, tmp_path):
    sample = unpack("0001", tmp_path)
    if request.param == "sqlite":
        return sample
    return copy_to_postgres(sample, request.getfixturevalue("postgres_location")())


def assert_whole(location, revision):
    with Index(location, read_only=True) as index:
        assert (index.info().format, index.check().problems) == (f"{revision}/1", [])
        assert answers(index) == EXPECTED


def test_a_migrated_index_gains_groups_and_indexed_keys(old_index):
    assert_whole(old_index, "0001")
    with Index(old_index) as index:
        assert_whole(old_index, "0002")
        index.rebuild(indexed="number")
        assert [each.id for each in index.documents(where={"number": 2})] == ["doc 2"]
        assert index.assign("new", index.get("doc 2").text).group == "doc 2"
        assert index.members("doc 2") == ["doc 2", "new"]
        assert index.check().problems == []


def open_and_die(location, last_change):
    changes = itertools.count(1)

    def count(frame, event, _):
        is_change = event == "return" and frame.f_code.co_name == "execute_plain"
        if is_change and next(changes) == last_change:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(count)
    Index(location).close()


def test_a_kill_after_any_statement_leaves_the_old_format_whole(old_index):
    kills = 0
    while (status := finish(start(open_and_die, old_index, kills + 1))) == -signal.SIGKILL:
        kills += 1
        assert_whole(old_index, "0001")
    assert (status, kills) == (0, 13 if isinstance(old_index, Path) else 9)  # SQLite moves rows.
    assert_whole(old_index, "0002")


def test_creating_an_index_takes_no_syntax_that_the_oldest_sqlite_lacks():
    statements = _statements_since(None, "sqlite", "neardex_")
    assert any(each.startswith("INSERT INTO neardex_version") for each in statements)
    assert [each for each in statements if "RETURNING" in each or "DROP COLUMN" in each] == []
