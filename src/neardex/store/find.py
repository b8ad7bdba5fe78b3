"""Finding documents by their id, by an indexed field of their metadata, or by their group.

A B-tree on ids that come in no order has most of its pages rewritten by every large commit. So an
id is stored as a posting, whose key is a hash of the id. As with any posting, the document that it
nominates must then be read and compared. No kernel is used, so that `get` need not load numba.
No constraint keeps ids unique. Each writer looks its ids up here, while it holds the write lock.

The fields table has a row for each indexed value of each document: the document's number, and a
hash of the key and the value. Such a row only nominates a document too, and the filter decides.

The groups table holds the name of the group that a document was assigned to.
"""

import bisect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from neardex.errors import UnknownIdError
from neardex.ids import Id, to_stored
from neardex.jit import I64, U64
from neardex.sketch.lsh import OFFSET_BITS
from neardex.store import documents, postings, schema, segments, state
from neardex.store.documents import DocumentRows
from neardex.store.segments import PostingKind, Segment
from neardex.store.transaction import Item, Transaction
from neardex.validation import short_repr

_OFFSET_COUNT = 2**OFFSET_BITS
_FEW_KEYS, _IDS = 8, PostingKind.IDS
_MAX_BLOCKS_LOADED_PER_KEY = 8192  # A lookup of one id never stalls to load over about 12 MB.
_NO_ROWS = DocumentRows()
_SELECT_IN_FIRST_FORMAT = (
    "SELECT d.* FROM {names} CROSS JOIN {documents} d WHERE d.id = value ORDER BY d.number"
)
_SELECT_BY_HASH = "SELECT number FROM {numbers} CROSS JOIN {fields} WHERE hash = value LIMIT ?"
_FIRST_LIMIT = 256


# Ids


def by_id(transaction: Transaction, ids: Sequence[Id], allow_damage: bool = False) -> DocumentRows:
    """Read and verify those of the documents that exist, in the order they were added.

    `allow_damage` is for a caller that will delete them. It lets a damaged document through, even
    one whose id is what was damaged.
    """
    if transaction.statements.revision == schema.REVISIONS[0]:  # It has a B-tree instead.
        listed = transaction.database.encode_list(to_stored(ids))
        fetched = transaction.fetch(_SELECT_IN_FIRST_FORMAT, listed)
        rows = documents.as_columns(transaction, zip(*fetched, strict=True))
    elif numbers := nominate(transaction, _keys(ids)):
        rows = documents.by_number(transaction, numbers)
    else:
        return _NO_ROWS
    if not allow_damage:
        documents.verified(transaction, rows)
    # Two ids can have the same key. Any other document with an unwanted id means damage.
    wanted = set(ids)
    others = {row for row, id in enumerate(rows.ids) if id not in wanted}
    intact = sorted(others.difference(rows.damaged_rows() if others else ()))
    if intact and not np.isin(postings.id_keys(rows.take(intact).ids), postings.id_keys(ids)).all():
        raise transaction.damage_error("an id leads to the wrong document")
    return rows.without(intact)


def require_id(transaction: Transaction, id: Id) -> DocumentRows:
    """Read and verify one document, or raise if there is none with this id."""
    rows = by_id(transaction, [id])
    if not rows.numbers:
        raise UnknownIdError(f"{transaction.database.name} has no document {short_repr(id)}.")
    return rows


def _keys(ids: Sequence[Id]) -> list[int] | U64:
    few = len(ids) <= _FEW_KEYS
    return list(map(postings.id_key, ids)) if few else np.sort(postings.id_keys(ids))


def nominate(transaction: Transaction, keys: list[int] | U64) -> list[int]:
    """Return numbers that include those of all documents that have one of these keys."""
    derived, first_pending = transaction.cache.derived, transaction.state.first_pending
    name = _IDS, transaction.state.layout
    in_memory, on_disk = derived.get(name) or derived.setdefault(name, _locate(transaction))
    older, newest = transaction.pending(_IDS, postings.extend)
    runs = [*in_memory, (older, first_pending), (newest, first_pending)]
    numbers = set()
    for run, first in itertools.chain(runs, _read(transaction, on_disk, keys)) if on_disk else runs:
        values, size, wanted = run.data, len(run), keys
        if not isinstance(keys, list):  # This keeps the misses out of the loop below.
            nearest = run.take(run.searchsorted(keys), mode="clip") if size else ~keys
            wanted = keys[nearest ^ keys < _OFFSET_COUNT].tolist()
        for key in wanted:
            at = bisect.bisect_left(values, key)
            while at < size and (offset := values[at] - key) < _OFFSET_COUNT:
                numbers.add(first + offset)
                at += 1
    return sorted(numbers)


def _locate(transaction: Transaction) -> tuple[list[tuple[U64, int]], list[Segment]]:
    """Return the cached runs of ids with their first numbers, and the segments of the others."""
    counts, members = transaction.state, transaction.segments(_IDS)
    # Going on without a lost segment would let its ids be stored a second time.
    covered = sum(each.documents - each.dead for each in members if each.is_complete)
    if covered + counts.next_number - counts.first_pending < counts.documents:
        raise transaction.damage_error("the segments of its ids are incomplete")
    cached = [(transaction.cache.get(Item.POSTINGS, each), each) for each in members]
    in_memory = [(run, segment.first) for run, segment in cached if run is not None]
    return in_memory, [segment for run, segment in cached if run is None]


def _read(transaction: Transaction, on_disk: list[Segment], keys: Any) -> Iterator[tuple[U64, int]]:
    """Yield the postings of these segments that the keys may be among."""
    cache, bare_keys = transaction.cache, [int(key) >> OFFSET_BITS for key in keys]
    for segment in on_disk:
        is_due = cache.is_due(Item.POSTINGS, segment, len(keys), price=segment.blocks / 3)
        may_load = is_due and segment.blocks <= _MAX_BLOCKS_LOADED_PER_KEY * len(keys)
        if may_load and (run := cache.load_postings(transaction, segment)) is not None:
            yield run, segment.first
            continue
        held = (key for key in bare_keys if segment.low <= key < segment.high)
        rows = sorted(map(segment.rows.__getitem__, set(map(segment.block_of, held))))
        for start in range(0, len(rows), segments.BLOCKS_PER_READ):
            part = rows[start : start + segments.BLOCKS_PER_READ]
            yield segments.read_blocks(transaction, part), segment.first


# Fields


def by_fields(
    transaction: Transaction, allowed: Mapping[str, Sequence[Any]], at_most: int = documents.END
) -> I64 | None:
    """Return, in order, numbers that include every document with an allowed value for each key.

    Returns None if none of the keys is indexed, or if each selects over `at_most` documents.
    """
    keys = [key for key in transaction.settings.indexed_keys if key in allowed]
    choices = [list({postings.field_hash(key, each) for each in allowed[key]}) for key in keys]
    choices = list(map(transaction.database.encode_list, choices))
    # With several keys, the limit rises until one of them fits, so the rarest sets the cost.
    limit = at_most if len(choices) == 1 else min(_FIRST_LIMIT, at_most)
    while choices:
        for hashes in choices:
            numbers = documents.numbers_from(transaction, _SELECT_BY_HASH, hashes, limit + 1)
            if len(numbers) <= limit:
                return np.unique(np.array(numbers, np.int64))
        choices, limit = choices * (limit < at_most), min(8 * limit, at_most)
    return None


def stored_fields(transaction: Transaction, start: int, stop: int) -> list[tuple[int, int]]:
    """Read the rows of the fields table for the documents in `range(start, stop)`."""
    return transaction.fetch("SELECT * FROM {fields} WHERE number >= ? AND number < ?", start, stop)


# Groups


def _verified_groups(transaction: Transaction, rows: list[Any]) -> dict[int, Id]:
    if any(checksum != state.checksum(number, name) for number, checksum, name in rows):
        raise transaction.damage_error("a document's group fails its checksum")
    return {number: transaction.id_type.from_text(name) for number, _, name in rows}


def groups_of(transaction: Transaction, numbers: Sequence[int]) -> dict[int, Id]:
    """Return the group of each of these documents that is in one."""
    if not transaction.settings.has_groups:
        return {}
    return _verified_groups(transaction, transaction.fetch_by_number("groups", numbers))


def by_group(transaction: Transaction, group: Id, limit: int = 2**62) -> list[int]:
    """Return the numbers of a group's documents, first added first."""
    if not transaction.settings.has_groups:
        return []
    template = "SELECT * FROM {groups} WHERE name = ? ORDER BY number LIMIT ?"
    members = _verified_groups(transaction, transaction.fetch(template, str(group), limit))
    if set(members.values()) - {group}:
        raise transaction.damage_error("its index of groups is wrong")
    return list(members)


def groups_in_use(transaction: Transaction, names: Sequence[Id]) -> set[Id]:
    """Return those of the names that belong to a group with at least one member."""
    if not (transaction.settings.has_groups and names):
        return set()
    rows = transaction.fetch(
        "SELECT value FROM {names}"
        " WHERE (SELECT number FROM {groups} WHERE name = value LIMIT 1) IS NOT NULL",
        transaction.database.encode_list(to_stored(names)),
    )
    return {transaction.id_type.from_text(name) for (name,) in rows}
