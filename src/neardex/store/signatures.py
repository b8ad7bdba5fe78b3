"""Reading the signatures of thousands of documents at once.

The database joins each column into a single value, which is five times as fast as fetching rows.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from neardex.db.columns import rows_as_blobs
from neardex.jit import I64, U32
from neardex.store import documents, schema
from neardex.store.executor import Executor
from neardex.store.paging import max_page_rows
from neardex.store.rows import DocumentRows

_COLUMN_DECODERS = [
    msgspec.json.Decoder(column).decode
    for column in (list[int], list[str], list[int], list[int], list[int], list[str])
]


def _select_by_number(tables: schema.Tables) -> sa.ClauseElement:
    database, table = tables.database, tables.documents
    return sa.select(
        database.concatenate_blobs(table.c.signature),
        *(database.json_array(column) for column in table.c if column is not table.c.signature),
    ).select_from(tables.rows_in_list(table.c.number))


def _select_page(tables: schema.Tables) -> sa.ClauseElement:
    database, page = tables.database, schema.page_of(tables.documents, "number", "signature")
    columns = page.subquery().c
    return sa.select(
        database.concatenate_blobs(columns.signature), database.json_array(columns.number)
    )


def by_number(
    executor: Executor, numbers: Sequence[int], num_hashes: int
) -> tuple[DocumentRows, U32]:
    """Read and verify those of the documents that exist, with their signatures as an array."""
    (columns,) = executor.fetch_for_values(_select_by_number, numbers)
    rows, matrix = _decode(executor, num_hashes, *columns)
    documents.verified(executor, rows._replace(signatures=rows_as_blobs(matrix)))
    return documents.with_typed_ids(executor, rows), matrix


def _select_listed(tables: schema.Tables) -> sa.ClauseElement:
    database, columns = tables.database, tables.documents.c
    return sa.select(
        database.concatenate_blobs(columns.signature), database.json_array(columns.number)
    ).select_from(tables.rows_in_list(columns.number))


def scan_listed(
    executor: Executor, num_hashes: int, numbers: I64
) -> Iterator[tuple[Sequence[int], U32]]:
    """Like `scan`, for those of some ascending numbers that exist."""
    limit = max_page_rows(num_hashes)
    for start in range(0, len(numbers), limit):
        (columns,) = executor.fetch_for_values(
            _select_listed, numbers[start : start + limit].tolist()
        )
        rows, signatures = _decode(executor, num_hashes, *columns)
        yield rows.numbers, signatures


def scan(
    executor: Executor, num_hashes: int, start: int, stop: int
) -> Iterator[tuple[Sequence[int], U32]]:
    """Read the numbers and signatures in `range(start, stop)`, a page at a time."""
    limit = max_page_rows(num_hashes)
    while start < stop:
        (columns,) = executor.fetch(_select_page, start=start, stop=stop, limit=limit)
        rows, signatures = _decode(executor, num_hashes, *columns)
        if not rows.numbers:
            return
        documents.check_order(executor, rows.numbers, start, stop)
        yield rows.numbers, signatures
        start = rows.numbers[-1] + 1


def _decode(
    executor: Executor, num_hashes: int, signatures: bytes | str | None, *arrays: str | None
) -> tuple[DocumentRows, U32]:
    """`arrays` holds the first few columns of the table, each as a JSON array."""
    try:
        columns: Any = (
            decode(array or "[]") for decode, array in zip(_COLUMN_DECODERS, arrays, strict=False)
        )
        rows = DocumentRows(*columns)
        data = executor.database.decode_blobs(signatures) if signatures else b""
        matrix = np.frombuffer(data, np.uint32).reshape(len(rows.numbers), num_hashes)
    except ValueError:
        raise executor.damage_error("a document cannot be read") from None
    if rows.numbers != sorted(rows.numbers):  # No database promises an order within an aggregate.
        order = np.argsort(rows.numbers).tolist()
        return rows.take(order), matrix[order]
    return rows, matrix
