"""The tables as the code sees them. `migrations/` creates them; docs/storage-format.md explains."""

import functools
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from neardex.db.database import Database

REVISIONS = ("0001",)
"""Every schema revision that this release can open, oldest first."""

SCHEME = 1
"""The version of the tokenizer and the hashing."""


class Tables:
    """One index's tables. Each is keyed by `number`."""

    def __init__(self, prefix: str, database: Database) -> None:
        def table(name: str, columns: str) -> sa.TableClause:
            return sa.table(prefix + name, *map(sa.column, columns.split()))

        self.prefix = prefix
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
        self.database = database

    @property
    def names(self) -> list[str]:
        return [each.name for each in vars(self).values() if isinstance(each, sa.TableClause)]

    def named(self, name: str) -> sa.TableClause:
        table: sa.TableClause = getattr(self, name)
        return table

    def listed(self, kind: Any = sa.BigInteger) -> sa.TableValuedAlias:
        """The parameter `values`, a list of any length, as a table with the one column `value`."""
        return self.database.listed("values", kind)


Statement = Callable[[Tables], sa.ClauseElement]
"""Builds one statement. A session compiles it once, and runs it on the driver's cursor."""


@functools.cache
def select_all(name: str) -> Statement:
    return lambda t: sa.select(t.named(name)).order_by(t.named(name).c.number)


@functools.cache
def select_listed(name: str) -> Statement:
    def statement(t: Tables) -> sa.ClauseElement:
        table, listed = t.named(name), t.listed()
        return sa.select(table).select_from(listed.join(table, table.c.number == listed.c.value))

    return statement


def _in_range(table: sa.TableClause) -> sa.ColumnElement[bool]:
    return (table.c.number >= sa.bindparam("start")) & (table.c.number < sa.bindparam("stop"))


def page_of(table: sa.TableClause, *columns: str) -> sa.Select[Any]:
    """The first `limit` rows with `start <= number < stop`."""
    chosen = sa.select(*(table.c[name] for name in columns or table.c.keys()))
    rows = chosen.where(_in_range(table)).order_by(table.c.number)
    return rows.limit(sa.bindparam("limit")).offset(sa.literal_column("0"))


@functools.cache
def select_range(name: str) -> Statement:
    return lambda t: page_of(t.named(name))


@functools.cache
def delete_range(name: str) -> Statement:
    return lambda t: sa.delete(t.named(name)).where(_in_range(t.named(name)))


@functools.cache
def delete_listed(name: str) -> Statement:
    def statement(t: Tables) -> sa.ClauseElement:
        table = t.named(name)
        return sa.delete(table).where(table.c.number.in_(sa.select(t.listed().c.value)))

    return statement


@functools.cache
def delete_all(name: str) -> Statement:
    return lambda t: sa.delete(t.named(name))


@functools.cache
def update_row(name: str) -> Statement:
    def statement(t: Tables) -> sa.ClauseElement:
        table = t.named(name)
        changes: Any = {c.name: sa.bindparam(c.name) for c in table.c if c.name != "number"}
        return sa.update(table).where(table.c.number == sa.bindparam("key")).values(changes)

    return statement
