"""Finding the documents that were read from a file whose records had no ids.

Their ids are `name:number:digest`, perhaps followed by `@folder`. A partial index holds just those
ids, which come nearly in order. The conditions here repeat those of migration 0002 exactly, or the
index would not be used.
"""

import sqlalchemy as sa

from neardex.store import schema
from neardex.store.executor import Executor

_PAGE_ROWS = 1024
_GLOB = "*:[0-9]*:" + "[0-9a-f]" * 12
_IS_GENERATED_ON_SQLITE = f"(id GLOB '{_GLOB}' OR id GLOB '{_GLOB}@*')"
_IS_GENERATED_ON_POSTGRES = "id ~ ':[0-9]+:[0-9a-f]{12}(@|$)'"


def _select_labels(tables: schema.Tables) -> sa.ClauseElement:
    columns, is_server = tables.documents.c, tables.database.is_server
    selected = sa.select(columns.number, columns.id, columns.metadata).where(
        sa.text(_IS_GENERATED_ON_POSTGRES if is_server else _IS_GENERATED_ON_SQLITE),
        columns.id > sa.bindparam("after"),
        columns.id < sa.bindparam("stop"),
    )
    page = selected.order_by(columns.id).limit(sa.literal_column(str(_PAGE_ROWS)))
    return page.offset(sa.literal_column("0"))


def labels_in_range(executor: Executor, after: str, stop: str) -> list[tuple[int, str, str]]:
    """Read the number, id and metadata of the first few such documents with `after < id < stop`."""
    fetched = executor.fetch(_select_labels, after=after, stop=stop)
    if not all(type(id) is type(fields) is str and id > after for _, id, fields in fetched):
        raise executor.damage_error("its ids are out of order")
    return fetched
