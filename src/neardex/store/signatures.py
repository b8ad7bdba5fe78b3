"""Reading the signatures of thousands of documents at once.

The database joins each column into a single value, which is five times as fast as fetching rows.
"""

import functools
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import sqlalchemy as sa

from neardex.jit import U32
from neardex.store import documents, schema
from neardex.store.executor import Executor
from neardex.store.paging import max_page_rows
from neardex.store.rows import DocumentRows

_decode_numbers = msgspec.json.Decoder(list[int]).decode
_decode_strings = msgspec.json.Decoder(list[str]).decode


@functools.cache
def _select_by_number(with_metadata: bool) -> schema.Statement:
    def statement(tables: schema.Tables) -> sa.ClauseElement:
        database, table = tables.database, tables.documents
        names = ("number", "id", "metadata") if with_metadata else ("number", "id")
        return sa.select(
            database.concatenate_blobs(table.c.signature),
            *(database.json_array(table.c[name]) for name in names),
        ).select_from(tables.rows_in_list(table.c.number))

    return statement


def _select_page(tables: schema.Tables) -> sa.ClauseElement:
    database, page = tables.database, schema.page_of(tables.documents, "number", "signature")
    columns = page.subquery().c
    return sa.select(
        database.concatenate_blobs(columns.signature), database.json_array(columns.number)
    )


def by_number(
    executor: Executor, numbers: Sequence[int], num_hashes: int, with_metadata: bool
) -> tuple[DocumentRows, U32]:
    """Read those of the documents that exist: their numbers and ids, and their signatures."""
    (columns,) = executor.fetch_for_values(_select_by_number(with_metadata), numbers)
    return _decode(executor, num_hashes, *columns)


def scan(executor: Executor, num_hashes: int) -> Iterator[tuple[Sequence[int], U32]]:
    """Read every document's number and signature, a page at a time."""
    start, limit = 0, max_page_rows(num_hashes)
    while True:
        (columns,) = executor.fetch(_select_page, start=start, stop=documents.END, limit=limit)
        rows, signatures = _decode(executor, num_hashes, *columns)
        if not rows.numbers:
            return
        documents.check_order(executor, rows.numbers, start, documents.END)
        yield rows.numbers, signatures
        start = rows.numbers[-1] + 1


def _decode(
    executor: Executor,
    num_hashes: int,
    signatures: bytes | str | None,
    numbers: str | None,
    ids: str | None = None,
    metadata: str | None = None,
) -> tuple[DocumentRows, U32]:
    try:
        rows = DocumentRows(
            numbers=_decode_numbers(numbers or "[]"),
            ids=_decode_strings(ids or "[]"),
            metadata=_decode_strings(metadata or "[]"),
        )
        data = executor.database.decode_blobs(signatures) if signatures else b""
        matrix = np.frombuffer(data, np.uint32).reshape(len(rows.numbers), num_hashes)
    except ValueError:
        raise executor.damage_error("a document cannot be read") from None
    if rows.numbers != sorted(rows.numbers):  # No database promises an order within an aggregate.
        order = np.argsort(rows.numbers).tolist()
        return rows.take(order), matrix[order]
    return rows, matrix
