"""Finding documents by id.

The ids of pending documents are in the small table `pending_ids`, and all others are in segments.
No constraint keeps ids unique. Each writer looks its ids up here, while it holds the write lock.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from neardex.store import id_segments, merge, migrate, schema, segments
from neardex.store.executor import Executor
from neardex.store.id_segments import IdSegments
from neardex.store.segments import PostingKind

if TYPE_CHECKING:
    from neardex.store.transaction import Transaction

_NUMBERS_PER_SEGMENT = 2**16
_SELECT_BY_NUMBER = schema.select_by_number("documents")


def _select_pending_numbers(tables: schema.Tables) -> sa.ClauseElement:
    table = tables.pending_ids
    return sa.select(table.c.number).select_from(tables.rows_in_list(table.c.id, sa.Text))


def _select_in_first_format(tables: schema.Tables) -> sa.ClauseElement:
    table = tables.documents
    return sa.select(table).select_from(tables.rows_in_list(table.c.id, sa.Text))


def fetch_candidates(transaction: "Transaction", ids: Sequence[str]) -> list[Any]:
    """Fetch the documents that have these stored ids, and very rarely another one too."""
    stored = _current_segments(transaction)
    if stored is None:
        return transaction.fetch_for_values(_select_in_first_format, ids)
    fetched = _fetch_documents(transaction, stored.nominate(transaction, ids))
    if fetched:
        ids = list(set(ids).difference([row[1] for row in fetched]))
    if ids and transaction.state.first_pending < transaction.state.next_number:
        pending = transaction.fetch_for_values(_select_pending_numbers, ids)
        fetched += _fetch_documents(transaction, [number for (number,) in pending])
    return fetched


def _fetch_documents(executor: Executor, numbers: Sequence[int]) -> list[Any]:
    return executor.fetch_for_values(_SELECT_BY_NUMBER, numbers) if numbers else []


def _current_segments(transaction: "Transaction") -> IdSegments | None:
    """Return None for a reader of the first format, which has a B-tree on all ids instead."""
    cache, state = transaction.cache, transaction.state
    cached = cache.id_segments
    if cached and cached.layout == state.layout:
        return cached
    if not cached and not is_in_use(transaction):
        return None
    members = [each for each in segments.load(transaction) if each.kind == PostingKind.IDS]
    # Going on without a lost segment would let its ids be stored a second time.
    covered = sum(each.documents - each.dead for each in members if not each.target)
    if covered + state.next_number - state.first_pending < state.documents:
        raise transaction.damage_error("the segments of its ids are incomplete")
    current = cache.id_segments = IdSegments(state.layout, members, cache.budget_bytes, cached)
    return current


def is_in_use(executor: Executor) -> bool:
    return migrate.stored_revision(executor) != schema.REVISIONS[0]


def add_pending(executor: Executor, numbers: Sequence[int], ids: Sequence[str]) -> None:
    executor.insert("pending_ids", ids, numbers)


def _delete_pending(tables: schema.Tables) -> sa.ClauseElement:
    table, pending = tables.documents, tables.pending_ids
    ids = sa.select(table.c.id).select_from(tables.rows_in_list(table.c.number))
    return sa.delete(pending).where(pending.c.id.in_(ids))


def remove_pending(executor: Executor, numbers: Sequence[int]) -> None:
    """Forget the ids of pending documents that are about to be deleted."""
    executor.execute(_delete_pending, values=executor.database.encode_list(numbers))


def clear_pending(executor: Executor) -> None:
    executor.execute(schema.delete_all("pending_ids"))


def read_pending(executor: Executor) -> set[tuple[str, int]]:
    return set(executor.fetch(schema.select_all("pending_ids")))


def write_segment(executor: Executor, numbers: Sequence[int], ids: Sequence[str]) -> None:
    segments.create(executor, PostingKind.IDS, numbers, id_segments.postings_for(numbers, ids))


def build(transaction: "Transaction") -> None:
    """Index every document's id, where there are no segments of ids yet.

    Damaged documents are included, so that they can be removed.
    """
    state = transaction.state
    clear_pending(transaction)
    for numbers, ids in _read_ids(transaction, 0, state.first_pending):
        write_segment(transaction, numbers, ids)
        merge.advance_merges(transaction, merge.MAX_POSTINGS, only=PostingKind.IDS)
    for numbers, ids in _read_ids(transaction, state.first_pending, state.next_number):
        add_pending(transaction, numbers, ids)


def _select_ids(tables: schema.Tables) -> sa.ClauseElement:
    return schema.page_of(tables.documents, "number", "id")


def _read_ids(executor: Executor, start: int, stop: int) -> Iterator[tuple[list[int], list[str]]]:
    """Yield the numbers and ids of a range of documents, in parts that each suit a segment."""
    while first_row := executor.fetch(_select_ids, start=start, stop=stop, limit=1):
        start = max(start, first_row[0][0])
        end = min(start + _NUMBERS_PER_SEGMENT, stop)
        if rows := executor.fetch(_select_ids, start=start, stop=end, limit=end - start):
            yield [number for number, _ in rows], [str(id) for _, id in rows]
        start = end
