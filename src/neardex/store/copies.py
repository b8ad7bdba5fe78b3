"""Having the database sort out the documents that have one and the same signature."""

import json
from collections.abc import Sequence

import sqlalchemy as sa

from neardex.store import schema
from neardex.store.executor import Executor


def _select_first_copies(tables: schema.Tables) -> sa.ClauseElement:
    columns = tables.documents.c
    listed = sa.select(columns.number).select_from(tables.rows_in_list(columns.number))
    copies = listed.where(columns.signature == sa.bindparam("signature")).order_by(columns.id)
    return copies.limit(sa.bindparam("limit")).offset(sa.literal_column("0"))


def _select_others(tables: schema.Tables) -> sa.ClauseElement:
    columns = tables.documents.c
    listed = sa.select(tables.database.json_array(columns.number))
    others = columns.signature != sa.bindparam("signature")
    return listed.select_from(tables.rows_in_list(columns.number)).where(others)


def first_by_id(
    executor: Executor, numbers: Sequence[int], signature: bytes, limit: int
) -> list[int]:
    """Of the listed documents with this signature, return those whose ids sort first as text."""
    values = executor.database.encode_list(numbers)
    rows = executor.fetch(_select_first_copies, values=values, signature=signature, limit=limit)
    return [number for (number,) in rows]


def others(executor: Executor, numbers: Sequence[int], signature: bytes) -> list[int]:
    """Return those of the listed documents that have another signature."""
    values = executor.database.encode_list(numbers)
    ((found,),) = executor.fetch(_select_others, values=values, signature=signature)
    listed: list[int] = json.loads(found or "[]")
    return listed
