"""An application's table and the index change together, and never disagree."""

import contextlib
import itertools
import multiprocessing
import os
import random
import signal

import pytest
from application import SQLITE_DRIVERS, Application, run
from concurrent_reader import ConcurrentReader
from example_counts import scaled
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from writing import text

from neardex import DuplicateIdError, Index

IDS, STORIES = st.integers(1, 6), st.integers(0, 3)
TEXTS = [text(story, 12) for story in range(4)]
EXAMPLES, KILLS = scaled(3), scaled(2)
_tables = (f"tickets_{number}" for number in itertools.count())


def assert_agree(index, rows):
    assert len(index) == len(rows)
    for story, body in enumerate(TEXTS):
        found = sorted(match.id for match in index.query(body, limit=None))
        assert found == sorted(id for id in rows if rows[id] == story)


class Tickets:
    """Makes each change to the table and to the index."""

    def __init__(self, application, index, table):
        self.sql, self.index, self.table = application.sql, index, table
        self.connection = application.connection

    @property
    def view(self):
        return self.index.using(self.connection)

    def rows(self):
        return dict(self.sql(f"SELECT id, story FROM {self.table}"))

    def put(self, id, story, index_first=False):
        if index_first:
            self.view.add(id, TEXTS[story], replace=True)
        self.sql(f"DELETE FROM {self.table} WHERE id = {id}")
        self.sql(f"INSERT INTO {self.table} VALUES ({id}, {story})")
        if not index_first:
            self.view.add(id, TEXTS[story], replace=True)

    def delete(self, id):
        self.view.remove(id)
        self.sql(f"DELETE FROM {self.table} WHERE id = {id}")


@pytest.mark.hypothesis
def test_the_table_and_the_index_never_disagree(driver, place, tiny_segments):
    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.savepoints = 0
            for id in tickets.rows():
                tickets.delete(id)
            self.commit()
            reads = [lambda: sorted(match.id for match in index.query(TEXTS[0])), index.__len__]
            self.reader = ConcurrentReader(reads, ([], 0))

        @rule(id=IDS, story=STORIES, index_first=st.booleans())
        def put(self, id, story, index_first):
            tickets.put(id, story, index_first)

        @rule(id=IDS)
        def delete(self, id):
            tickets.delete(id)

        @rule(id=IDS, story=STORIES)
        def put_if_new(self, id, story):
            rows = tickets.rows()
            with contextlib.suppress(DuplicateIdError):
                match = tickets.view.add_if_new(id, TEXTS[story])
                assert (match is None) == (story not in rows.values())
                if match is None:
                    application.sql(f"INSERT INTO {table} VALUES ({id}, {story})")

        @rule(id=IDS, story=STORIES)
        def fail_in_a_block(self, id, story):
            with contextlib.suppress(ZeroDivisionError), tickets.view.transaction():
                tickets.put(id, story)
                self.they_agree()
                raise ZeroDivisionError

        @rule(id=IDS, undone=STORIES, story=STORIES)
        def change_course(self, id, undone, story):
            # No read comes between the rollback and the write that takes the same number.
            self.fail_in_a_block(id, undone)
            tickets.put(id, story)

        @rule()
        def savepoint(self):
            application.sql(f"DELETE FROM {table} WHERE id < 0")  # This makes sqlite3 begin.
            self.savepoints += 1
            application.sql(f"SAVEPOINT s{self.savepoints}")

        @precondition(lambda self: self.savepoints)
        @rule(keep=st.booleans())
        def end_savepoint(self, keep):
            if not keep:
                application.sql(f"ROLLBACK TO s{self.savepoints}")
            application.sql(f"RELEASE s{self.savepoints}")
            self.savepoints -= 1

        @rule()
        def commit(self):
            self.committed, self.savepoints = tickets.rows(), 0
            application.commit()

        @rule()
        def roll_back(self):
            application.rollback()
            self.savepoints = 0
            assert tickets.rows() == self.committed

        @rule()
        def others_see_only_what_is_committed(self):
            assert_agree(index, self.committed)

        @invariant()
        def they_agree(self):
            first_story = sorted(id for id, story in self.committed.items() if story == 0)
            self.reader.committed((first_story, len(self.committed)))
            assert_agree(tickets.view, tickets.rows())

        def teardown(self):
            application.rollback()
            self.they_agree()
            application.rollback()
            self.reader.finish()

    def main():
        nonlocal application, tickets
        with Application(driver, place) as application:
            application.sql(f"CREATE TABLE {table} (id integer, story integer)")
            application.commit()
            tickets = Tickets(application, index, table)
            run_state_machine_as_test(
                Machine, settings=settings(max_examples=EXAMPLES, stateful_step_count=30)
            )
            assert tickets.view.check().problems == []

    application, tickets, table = None, None, next(_tables)
    with Index(place, id_type="int") as index:
        run(driver, main)


def write_until_killed(driver, place, table, seed, ready):
    def main():
        rng = random.Random(seed)
        with Application(driver, place) as application:
            index = Index(application.connection, name=table)
            tickets = Tickets(application, index, table)
            for step in itertools.count():
                id = rng.randrange(1, 40)
                if rng.random() < 0.8:
                    tickets.put(id, rng.randrange(4), rng.random() < 0.5)
                else:
                    tickets.delete(id)
                if rng.random() < 0.5:
                    (application.commit if rng.random() < 0.8 else application.rollback)()
                if step == 8:
                    ready.set()

    run(driver, main)


@pytest.mark.seeded
@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork and SIGKILL")
def test_they_agree_after_the_application_is_killed(driver, place, tiny_segments):
    table, plain_driver = next(_tables), "sqlite3" if driver in SQLITE_DRIVERS else "psycopg"
    with Application(plain_driver, place) as application:
        application.sql(f"CREATE TABLE {table} (id integer, story integer)")
        index = Index(application.connection, name=table, id_type="int")
        index.add_many((id, TEXTS[0]) for id in range(1, 9))  # The children inherit the kernels.
        index.remove_many(range(1, 9))
        application.commit()
    context = multiprocessing.get_context("fork")
    for seed in range(KILLS):
        ready = context.Event()
        child = context.Process(target=write_until_killed, args=(driver, place, table, seed, ready))
        child.start()
        try:
            assert ready.wait(120)
            child.join(random.Random(seed).random() / 50)
        finally:
            child.kill()
            child.join()
        assert child.exitcode == -signal.SIGKILL
        with Application(plain_driver, place) as application:
            tickets = Tickets(application, index, table)
            with tickets.view.transaction():  # This waits for a commit that was on its way.
                assert_agree(tickets.view, tickets.rows())
                assert tickets.view.check().problems == []
