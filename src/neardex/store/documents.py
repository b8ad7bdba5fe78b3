"""Reading and inserting whole rows of the documents table."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sqlalchemy as sa

from neardex.db.columns import rows_as_blobs
from neardex.errors import UnknownIdError
from neardex.ids import STR, Id, to_stored
from neardex.jit import U32
from neardex.store import id_index, id_segments, schema
from neardex.store.executor import Executor
from neardex.store.paging import PageSizer, max_page_rows
from neardex.store.rows import DocumentRows
from neardex.validation import short_repr

if TYPE_CHECKING:
    from neardex.store.transaction import Transaction

END = 2**62
"""Higher than any document's number."""

_NO_ROWS = DocumentRows()
_SELECT_BY_NUMBER = schema.select_by_number("documents")


def by_number(executor: Executor, numbers: Sequence[int]) -> DocumentRows:
    """Read those of the documents that exist."""
    return from_fetched(executor, executor.fetch_for_values(_SELECT_BY_NUMBER, numbers))


def select_if_current(tables: schema.Tables) -> sa.ClauseElement:
    """Select the listed documents, but none at all unless the state row has this `checksum`."""
    table, state_checksum = tables.documents, sa.select(tables.state.c.checksum).scalar_subquery()
    selected = sa.select(table).select_from(tables.rows_in_list(table.c.number))
    return selected.where(state_checksum == sa.bindparam("checksum"))


def pages_by_number(executor: Executor, numbers: Sequence[int]) -> Iterator[DocumentRows]:
    """Like `by_number`, for any amount of ascending numbers, a few megabytes at a time."""
    start, sizer = 0, PageSizer(1024)
    while wanted := numbers[start : start + sizer.rows]:
        rows = by_number(executor, wanted)
        yield rows
        start += len(wanted)
        sizer.update(len(wanted), rows.metadata_size)


def by_id(
    transaction: "Transaction", ids: Sequence[Id], allow_damage: bool = False
) -> DocumentRows:
    """Read and verify those of the documents that exist, in the order they were added.

    `allow_damage` is for a caller that will delete them. It lets a damaged document through, even
    one whose id is what was damaged.
    """
    fetched = id_index.fetch_by_id(transaction, to_stored(ids))
    if not fetched:
        return _NO_ROWS
    rows = from_fetched(transaction, fetched)
    if not allow_damage:
        verified(transaction, rows)
    wanted = set(ids)
    if wanted.issuperset(rows.ids):
        return rows
    # Two ids can have the same key. Any other document with an unwanted id means damage.
    others = [row for row, id in enumerate(rows.ids) if id not in wanted]
    intact = list(itertools.compress(others, map(operator.not_, rows.checksum_errors(others))))
    if not id_segments.share_keys(to_stored(rows.take(intact).ids), to_stored(ids)):
        raise transaction.damage_error("an id leads to the wrong document")
    return rows.without(intact)


def require(transaction: "Transaction", id: Id) -> DocumentRows:
    """Read and verify one document, or raise if there is none with this id."""
    rows = by_id(transaction, [id])
    if not rows.numbers:
        raise UnknownIdError(f"{transaction.database.name} has no document {short_repr(id)}.")
    return rows


def from_fetched(executor: Executor, fetched: list[Any]) -> DocumentRows:
    """Turn the driver's rows, which may be in any order, into columns."""
    if len(fetched) > 1:
        fetched.sort(key=operator.itemgetter(0))
    return _as_columns(executor, fetched)


def _as_columns(executor: Executor, fetched: list[Any], allow_damage: bool = False) -> DocumentRows:
    rows = tuple.__new__(DocumentRows, zip(*fetched)) if fetched else _NO_ROWS  # noqa: B905
    try:
        "".join(rows.ids)  # SQLite hands back whatever type of value a damaged row holds.
    except TypeError:
        if not allow_damage:
            raise executor.damage_error("a document's id is not text") from None
    return with_typed_ids(executor, rows)


def with_typed_ids(executor: Executor, rows: DocumentRows) -> DocumentRows:
    """Turn the stored ids into the index's type. One that is damaged may have to stay as it is."""
    id_type = executor.id_type
    if id_type is STR:
        return rows
    ids = list(rows.ids)
    for row, text in enumerate(ids):
        try:  # noqa: SIM105 (`suppress` would take longer than the conversion)
            ids[row] = id_type.from_text(text)
        except (ValueError, TypeError, AttributeError):
            pass  # The row then fails its checksum.
    return rows._replace(ids=ids)


def page(
    executor: Executor, start: int, stop: int, limit: int, allow_damage: bool = False
) -> DocumentRows:
    """Read the first `limit` documents whose numbers are in `range(start, stop)`."""
    fetched = executor.fetch(schema.select_page("documents"), start=start, stop=stop, limit=limit)
    rows = _as_columns(executor, fetched, allow_damage)
    check_order(executor, rows.numbers, start, stop)
    return rows


def check_order(executor: Executor, numbers: Sequence[int], start: int, stop: int) -> None:
    """Raise unless the numbers ascend in range. A damaged file could make a scan loop for ever."""
    if numbers and not (
        start <= numbers[0] and numbers[-1] < stop and all(map(operator.lt, numbers, numbers[1:]))
    ):
        raise executor.damage_error("its documents are out of order")


def scan(
    executor: Executor, num_hashes: int, start: int = 0, stop: int = END, allow_damage: bool = False
) -> Iterator[DocumentRows]:
    """Read the documents whose numbers are in `range(start, stop)`, a page at a time."""
    sizer = PageSizer(max_page_rows(num_hashes))
    while (rows := page(executor, start, stop, sizer.rows, allow_damage)).numbers:
        yield rows
        if len(rows.numbers) < sizer.rows:
            return
        sizer.update(sizer.rows, rows.metadata_size)
        start = rows.numbers[-1] + 1


def signature_matrix(executor: Executor, rows: DocumentRows, num_hashes: int) -> U32:
    """Return the signatures as an array, so that no kernel ever sees one of the wrong length."""
    try:
        data, count = b"".join(rows.signatures), len(rows.signatures)
        if len(data) == 4 * num_hashes * count:
            return np.ndarray((count, num_hashes), np.uint32, data)
    except TypeError:
        pass
    raise executor.damage_error("a signature has the wrong length")


def verified(
    executor: Executor, rows: DocumentRows, among: Iterable[int] | None = None
) -> DocumentRows:
    """Return `rows`, or raise if one fails its checksum. `among` names the only ones to verify."""
    if any(rows.checksum_errors(range(len(rows.numbers)) if among is None else among)):
        id = rows.ids[rows.damaged_rows()[0]]
        raise executor.damage_error(f"the document {id!r} fails its checksum")
    return rows


def insert(executor: Executor, rows: DocumentRows, signatures: U32) -> None:
    """Insert `rows`, with these signatures and with checksums that are worked out here."""
    numbers, ids, digests, added_at, _, fields, _ = rows
    blobs = rows_as_blobs(signatures)
    checksums = DocumentRows(numbers, ids, digests, added_at, (), fields, blobs).compute_checksums()
    executor.insert(
        "documents", numbers, to_stored(ids), digests, added_at, checksums, fields, signatures
    )


def _update_metadata(tables: schema.Tables) -> sa.ClauseElement:
    table = tables.documents
    row = sa.update(table).where(table.c.number == sa.bindparam("key"))
    return row.values(metadata=sa.bindparam("metadata"), checksum=sa.bindparam("checksum"))


def save_metadata(executor: Executor, rows: DocumentRows) -> None:
    """Store the metadata that these documents have in `rows`, and their new checksums."""
    checksums = rows.compute_checksums().tolist()
    for number, fields, checksum in zip(rows.numbers, rows.metadata, checksums, strict=True):
        executor.execute(_update_metadata, key=number, metadata=fields, checksum=checksum)
