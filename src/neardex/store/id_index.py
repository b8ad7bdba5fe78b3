"""Finding documents by id.

Ids are in segments, except those of the few pending documents, which are read into memory.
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

_PendingIds = tuple[dict[str, int], ...]


def _select_in_first_format(tables: schema.Tables) -> sa.ClauseElement:
    table = tables.documents
    return sa.select(table).select_from(tables.rows_in_list(table.c.id, sa.Text))


def fetch_by_id(transaction: "Transaction", ids: Sequence[str]) -> list[Any]:
    """Fetch the documents that have these stored ids, and very rarely another one too."""
    stored = _current_segments(transaction)
    if stored is None:
        return transaction.fetch_for_values(_select_in_first_format, ids)
    numbers = stored.nominate(transaction, ids)
    if transaction.state.first_pending < transaction.state.next_number:
        for part in pending_ids(transaction):
            numbers += map(part.__getitem__, part.keys() & ids)
    return transaction.fetch_for_values(_SELECT_BY_NUMBER, numbers) if numbers else []


def pending_ids(transaction: "Transaction", newest: Sequence[str] = ()) -> _PendingIds:
    """Return the numbers of the pending documents by id. Some may since have been removed.

    A writer passes the ids that it has just stored as `newest`, so that they are never read back.
    """
    state = transaction.state

    def extend(known: _PendingIds | None, start: int) -> _PendingIds:
        parts, start, stop = list(known or ()), max(start, state.first_pending), state.next_number
        first_newest = stop - len(newest)
        new = dict(zip(newest, range(first_newest, stop), strict=True))
        if start < first_newest:
            rows = transaction.fetch(
                _select_ids, start=start, stop=first_newest, limit=stop - start
            )
            new = {str(id): number for number, id in rows} | new
        # Each part is kept at least four times the size of the next, so there are only a few.
        while parts and 4 * len(new) > len(parts[-1]):
            new = parts.pop() | new
        return *parts, new

    return transaction.compute_incrementally(PostingKind.IDS, state.layout, extend)


def _current_segments(transaction: "Transaction") -> IdSegments | None:
    """Return the segments of ids, or None in the first format, which has a B-tree instead."""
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


def write_segment(executor: Executor, numbers: Sequence[int], ids: Sequence[str]) -> None:
    segments.create(executor, PostingKind.IDS, numbers, id_segments.postings_for(numbers, ids))


def build(transaction: "Transaction") -> None:
    """Write the segments of ids, where there are none yet.

    Damaged documents are included, so that they can be removed.
    """
    for numbers, ids in _read_ids(transaction, 0, transaction.state.first_pending):
        write_segment(transaction, numbers, ids)
        merge.advance_merges(transaction, merge.MAX_POSTINGS, only=PostingKind.IDS)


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
