"""Screens: a few bytes about each document, by which a search rules it out without reading it.

For bands the screen is the short signature, and for passages it is the number of fingerprints.
A screen never loses a match. It covers the first documents of one segment, or the pending ones.
"""

from typing import Any

import msgspec
import numpy as np

from neardex.jit import U8, U32
from neardex.sketch import short
from neardex.sketch.lsh import OFFSET_MASK
from neardex.store import documents, postings, segments
from neardex.store.cache import Item
from neardex.store.segments import PostingKind, Segment
from neardex.store.transaction import Transaction

_LOADS_PER_READ = 4  # Reading a whole document costs about as much as loading this many.
_MISSING, _BLANK, CAN_MATCH = 0, 1, 2


class ShortSignatures(msgspec.Struct):
    """The short signatures of the documents whose numbers start at `first`."""

    rows: U8
    extra: U8
    status: U8
    """For each row, whether its document is missing, is blank or can match."""
    first: int
    checked_at: int
    """The token of a state that had none of the missing documents."""


def _fill(transaction: Transaction, screen: ShortSignatures, numbers: Any) -> ShortSignatures:
    for found, page in documents.signatures(transaction, transaction.settings.num_hashes, numbers):
        rows = found - screen.first
        screen.rows[rows], screen.extra[rows] = short.shorten(page), short.extra_bits(page)
        screen.status[rows] = np.where(transaction.sketcher.is_blank(page), _BLANK, CAN_MATCH)
    return screen


def _read_short(transaction: Transaction, numbers: range) -> ShortSignatures:
    width = transaction.settings.num_hashes
    rows, extra = (np.zeros((len(numbers), n), np.uint8) for n in (width, short.extra_width(width)))
    status, token = np.zeros(len(numbers), np.uint8), transaction.state.token
    return _fill(transaction, ShortSignatures(rows, extra, status, numbers.start, token), numbers)


def bring_up_to_date(transaction: Transaction, screen: ShortSignatures) -> None:
    """Add the documents that had been removed when it was loaded, if this snapshot may have them.

    That happens in an older snapshot, and after the removal has been rolled back.
    """
    if not transaction.state.follows(screen.checked_at):
        _fill(transaction, screen, np.flatnonzero(screen.status == _MISSING) + screen.first)
    screen.checked_at = transaction.state.token


def count_postings(parts: Any, documents: int) -> U32:
    counts = np.zeros(documents, np.int64)
    for part in parts:
        counts += np.bincount((part & OFFSET_MASK).view(np.int64), minlength=documents)
    return counts.astype(np.uint32)


def load_if_due(transaction: Transaction, segment: Segment, documents_read: float) -> bool:
    """Count reads that a segment's screen might have saved. If it is loaded now, return True."""
    cache, numbers = transaction.cache, segment.numbers
    if not cache.is_due(Item.SCREEN, segment, documents_read, segment.documents / _LOADS_PER_READ):
        return False
    is_short, width = segment.kind == PostingKind.BANDS, transaction.settings.num_hashes
    row_bytes = width + short.extra_width(width) + 1 if is_short else 4
    count = min(len(numbers), cache.room_for(Item.SCREEN, len(numbers) * row_bytes) // row_bytes)
    if 2 * count < len(numbers):  # The memory then does more good holding postings.
        return False
    screen: object
    if is_short:
        screen = _read_short(transaction, numbers[:count])
    else:
        screen = count_postings(segments.read(transaction, segment), len(numbers))[:count].copy()
    cache.put(Item.SCREEN, segment, screen, count * row_bytes)
    return True


def of_pending(transaction: Transaction, kind: PostingKind) -> Any:
    """Return the screen of the pending documents."""
    return transaction.pending(("screen", kind), _extend)


def _extend(transaction: Transaction, name: Any, known: Any, numbers: range) -> Any:
    if name[1] == PostingKind.PASSAGES:
        count = numbers.stop - transaction.state.first_pending
        return count_postings([postings.pending(transaction, name[1])], count)
    new = _read_short(transaction, numbers)
    if known is None:
        return new
    columns = zip(*(msgspec.structs.astuple(each)[:3] for each in (known, new)), strict=True)
    rows, extra, status = map(np.concatenate, columns)
    return ShortSignatures(rows, extra, status, known.first, new.checked_at)
