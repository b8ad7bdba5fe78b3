"""The marks table, which tells whether a write in an application's transaction was rolled back.

The index does not learn how the application's transaction ends, and after a rollback the same
document numbers, and even the same state row, can come again with other documents. So each such
write adds a row with a random token. Whoever can see that row can see the write, and all before it.

Row 0 is made with the table and never changes, so its token identifies the index.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from neardex.store import schema
from neardex.store.executor import Executor
from neardex.store.state import new_token

_KEPT = 2**16
_DELETED_AT_ONCE = 2**10
_SELECT_BY_NUMBER = schema.select_by_number("marks")


class Mark(NamedTuple):
    number: int
    token: int


def latest_and_identity(tables: schema.Tables) -> list[Any]:
    """Return the SQL for the latest mark's number and token, and for the token of row 0."""
    table = tables.marks
    one, none = sa.literal_column("1", sa.Integer), sa.literal_column("0", sa.Integer)
    latest = (sa.select(c).order_by(table.c.number.desc()).limit(one).offset(none) for c in table.c)
    first = sa.select(table.c.token).where(table.c.number == none)
    return [each.scalar_subquery() for each in (*latest, first)]


def create_identity(executor: Executor) -> None:
    """Write row 0. A migration cannot, since its SQL is cached and run for many indexes."""
    executor.insert_row("marks", 0, new_token())


def identity(executor: Executor) -> int | None:
    return next((token for _, token in executor.fetch_for_values(_SELECT_BY_NUMBER, [0])), None)


def visible(executor: Executor, marks: Iterable[Mark]) -> set[Mark]:
    """Return the stored marks that have the same numbers as these."""
    numbers = list({mark.number for mark in marks})
    return set(map(Mark._make, executor.fetch_for_values(_SELECT_BY_NUMBER, numbers)))


def add_after(executor: Executor, latest: Mark) -> Mark:
    mark = Mark(latest.number + 1, new_token())
    executor.insert_row("marks", *mark)
    if mark.number % _DELETED_AT_ONCE == 0:
        executor.execute(schema.delete_range("marks"), start=1, stop=mark.number - _KEPT)
    return mark
