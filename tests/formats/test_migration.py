"""An index of an earlier format is migrated whole or not at all, on both databases."""

import contextlib
import io
import itertools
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
from neardex.store import segments, state
from neardex.store.migrate import _statements_since, scripts_folder
from neardex.store.schema import REVISIONS
from stress.processes import finish, start
from tests.formats.questions import answers, recorded_answers
from tests.formats.test_formats import unpack


def copy_to_postgres(sample, location, revision):
    """Makes the tables of a revision, and fills them with the rows that its release wrote."""
    url = sa.make_url(location).set(drivername="postgresql+psycopg")
    prefix = f"neardex_{url.query['index']}_"
    engine = sa.create_engine(url.difference_update_query(["index"]), poolclass=sa.NullPool)
    with engine.begin() as connection, contextlib.closing(sqlite3.connect(sample)) as source:
        script = io.StringIO()
        config = Config(
            output_buffer=script, attributes={"dialect": "postgresql", "prefix": prefix}
        )
        config.set_main_option("script_location", str(scripts_folder()))
        command.upgrade(config, revision, sql=True)
        connection.exec_driver_sql(script.getvalue())
        tables = sa.MetaData()
        tables.reflect(connection, only=lambda name, _: name.startswith(prefix))
        source.row_factory = sqlite3.Row
        for name, table in tables.tables.items():
            rows = source.execute(f"SELECT * FROM neardex_{name.removeprefix(prefix)}").fetchall()
            if rows and name != f"{prefix}version":
                connection.execute(table.insert(), list(map(dict, rows)))
    return location


@pytest.fixture(params=REVISIONS[:-1])
def revision(request):
    return request.param


@pytest.fixture(params=["sqlite", "postgres"])
def old_index(request, tmp_path, revision):
    """Each sample was stopped in the middle of a merge."""
    sample = unpack(revision, tmp_path)
    if request.param == "sqlite":
        return sample
    return copy_to_postgres(sample, request.getfixturevalue("postgres_location")(), revision)


def assert_whole(location, made_as, is_now):
    with Index(location, read_only=True) as index:
        assert (index.info().format, index.check().problems) == (f"{is_now}/1", [])
        assert answers(index) == recorded_answers(made_as)


@pytest.mark.parametrize("revision", ["0001"])
def test_a_migrated_index_gains_groups_and_indexed_keys(old_index):
    with Index(old_index) as index:
        index.rebuild(indexed="number")
        assert [each.id for each in index.documents(where={"number": 2})] == ["doc 2"]
        assert index.assign("new", index.get("doc 2").text).group == "doc 2"
        assert index.members("doc 2") == ["doc 2", "new"]
        assert index.check().problems == []


@pytest.mark.parametrize("revision", ["0002"])
def test_a_merge_that_an_earlier_release_began_is_finished_in_steps(old_index, revision):
    def merge_a_little(transaction):
        if has_merged := segments.advance_merges(transaction, 30):
            transaction.save_state(layout=state.new_token())
        return has_merged

    expected, steps = recorded_answers(revision), 0
    with Index(old_index, read_only=True) as reader:
        assert answers(reader) == expected
        with Index(old_index) as index:
            while index._session.write(merge_a_little):
                steps += 1
                assert (answers(reader), reader.check().problems) == (expected, [])
    assert steps > 1


def open_and_die(location, last_change):
    changes = itertools.count(1)

    def count(frame, event, _):
        is_change = event == "return" and frame.f_code.co_name == "execute_plain"
        is_change = is_change and frame.f_back.f_code.co_name in ("migrate", "_move_documents")
        if is_change and next(changes) == last_change:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(count)
    Index(location).close()


def test_a_kill_after_any_statement_leaves_the_old_format_whole(old_index, revision):
    kills = 0
    while (status := finish(start(open_and_die, old_index, kills + 1))) == -signal.SIGKILL:
        kills += 1
        assert_whole(old_index, revision, revision)
    dialect = "sqlite" if isinstance(old_index, Path) else "postgresql"
    assert (status, kills >= len(_statements_since(revision, dialect, "neardex_"))) == (0, True)
    assert_whole(old_index, revision, REVISIONS[-1])


def test_creating_an_index_takes_no_syntax_that_the_oldest_sqlite_lacks():
    statements = _statements_since(None, "sqlite", "neardex_")
    assert any(each.startswith("INSERT INTO neardex_version") for each in statements)
    assert [each for each in statements if "RETURNING" in each or "DROP COLUMN" in each] == []
