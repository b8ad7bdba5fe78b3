"""The index's tables as the code sees them, and the statements that suit any of them.

`migrations/` creates the tables, and docs/storage-format.md explains their columns.
"""

import functools
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from neardex.db.database import Database

REVISIONS = ("0001", "0002")
"""Every revision of the schema that this release can open, oldest first."""

SCHEME = 1
"""The version of the tokenizer and the hash functions."""


class Tables:
    """One index's tables. Each, except `version`, has an integer `number`."""

    def __init__(self, database: Database) -> None:
        def table(name: str, columns: str) -> sa.TableClause:
            full_name = database.table_prefix + name
            return sa.table(full_name, *map(sa.column, columns.split()), schema=database.schema)

        self.database = database
        self.version = table("version", "version_num")
        self.settings = table("settings", "number scheme checksum settings")
        self.state = table(
            "state", "number settings layout next_number documents flushed pending checksum"
        )
        self.documents = table("documents", "number id digest added_at checksum metadata signature")
        self.segments = table(
            "segments",
            "number kind token first last documents dead postings blocks low high target checksum",
        )
        self.texts = table("texts", "number checksum data")
        self.fingerprints = table("fingerprints", "number checksum data")
        self.blocks = table("blocks", "number checksum data")
        self.removals = table("removals", "number checksum data")
        self.notes = table("notes", "number checksum data")
        self.fields = table("fields", "number hash")
        self.marks = table("marks", "number token")
        self.groups = table("groups", "number checksum name")

    @property
    def names(self) -> list[str]:
        """The tables' full names in the database."""
        return [each.name for each in vars(self).values() if isinstance(each, sa.TableClause)]

    def __getitem__(self, name: str) -> sa.TableClause:
        table: sa.TableClause = getattr(self, name)
        return table

    def value_list(self, item_type: Any = sa.BigInteger) -> sa.TableValuedAlias:
        """Return the list that is bound as the parameter `values`, as a table of one column."""
        return self.database.list_as_table("values", item_type)

    def rows_in_list(self, key: sa.ColumnClause[Any], item_type: Any = sa.BigInteger) -> sa.Join:
        """Join the list `values` with the rows that have one of them as their `key`."""
        values = self.value_list(item_type)
        return self.database.join_in_order(values, key.table, key == values.c.value)


Statement = Callable[[Tables], sa.ClauseElement]
"""A function that builds one SQL statement. It is called, and its result compiled, only once."""


@functools.cache
def select_all(name: str) -> Statement:
    return lambda tables: sa.select(tables[name]).order_by(tables[name].c.number)


@functools.cache
def select_by_number(name: str) -> Statement:
    def statement(tables: Tables) -> sa.ClauseElement:
        return sa.select(tables[name]).select_from(tables.rows_in_list(tables[name].c.number))

    return statement


def _in_range(table: sa.TableClause) -> sa.ColumnElement[bool]:
    return (table.c.number >= sa.bindparam("start")) & (table.c.number < sa.bindparam("stop"))


def page_of(table: sa.TableClause, *columns: str) -> sa.Select[Any]:
    """Select the first `limit` rows with `start <= number < stop`. All three are parameters."""
    selected = sa.select(*(table.c[name] for name in columns or table.c.keys()))
    rows = selected.where(_in_range(table)).order_by(table.c.number)
    return rows.limit(sa.bindparam("limit")).offset(sa.literal_column("0"))


@functools.cache
def select_page(name: str) -> Statement:
    return lambda tables: page_of(tables[name])


@functools.cache
def delete_range(name: str) -> Statement:
    return lambda tables: sa.delete(tables[name]).where(_in_range(tables[name]))


@functools.cache
def delete_by_number(name: str) -> Statement:
    def statement(tables: Tables) -> sa.ClauseElement:
        table = tables[name]
        return sa.delete(table).where(table.c.number.in_(sa.select(tables.value_list().c.value)))

    return statement


@functools.cache
def delete_all(name: str) -> Statement:
    return lambda tables: sa.delete(tables[name])


@functools.cache
def update_row(name: str) -> Statement:
    """Set every column of the row whose number is the parameter `key`."""

    def statement(tables: Tables) -> sa.ClauseElement:
        table = tables[name]
        changes: Any = {c.name: sa.bindparam(c.name) for c in table.c if c.name != "number"}
        return sa.update(table).where(table.c.number == sa.bindparam("key")).values(changes)

    return statement
