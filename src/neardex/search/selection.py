"""Using a filter to avoid work: searching only the partitions and documents that it allows."""

from collections.abc import Iterator

import numpy as np

from neardex.errors import InvalidValueError
from neardex.jit import I64, U8, U64
from neardex.search.filters import Filter
from neardex.settings import Settings
from neardex.sketch import lsh
from neardex.store import documents, fields, partitions, probe
from neardex.store.rows import DocumentRows
from neardex.store.segments import PostingKind
from neardex.store.transaction import Transaction
from neardex.validation import short_repr

_FEW_HITS = 64
_NUMBERS_PER_ROW = 8  # Selecting this many numbers costs about as much as reading one document.


def require_partition(settings: Settings, accepts: Filter | None) -> None:
    """Raise if the index has partitions, and the filter of a search does not name any."""
    key = settings.partition_by
    if key is not None and (accepts is None or key not in accepts.allowed_values):
        raise InvalidValueError(
            f"This index is partitioned by {short_repr(key)}, so a search must say which partition"
            f" to look in. Pass where={{{short_repr(key)}: VALUE}} (--where {key}=VALUE)."
        )


def find_allowed_hits(
    transaction: Transaction,
    kind: PostingKind,
    query_postings: U64,
    query_count: int,
    accepts: Filter | None,
    quotas: I64 = probe.NO_QUOTAS,
    crowded: U8 = probe.NO_FLAGS,
    screen: probe.Screen = probe.NO_SCREEN,
) -> U64:
    """Do `probe.find_hits`, but leave out documents that the filter is known to reject."""
    if accepts is None:
        return probe.find_hits(
            transaction, kind, query_postings, query_count, quotas, crowded, screen
        )
    settings, allowed = transaction.settings, dict(accepts.allowed_values)
    if (key := settings.partition_by) is not None:
        masks = partitions.masks_for_values(key, allowed.pop(key))
        query_postings = (query_postings[query_postings != lsh.NO_POSTING] ^ masks[:, None]).ravel()
    hits = probe.find_hits(transaction, kind, query_postings, query_count, quotas, crowded, screen)
    # With quotas, the caller has to see how many of the hits were of no use.
    if allowed and len(hits) > _FEW_HITS and not len(quotas):
        selected = fields.select(transaction, settings, allowed, _NUMBERS_PER_ROW * len(hits))
        if selected is not None:
            return hits[np.isin((hits >> np.uint64(lsh.OFFSET_BITS)).view(np.int64), selected)]
    return hits


def selected_numbers(transaction: Transaction, accepts: Filter | None) -> I64 | None:
    """Return numbers that include all that the filter accepts, or None if it has no indexed key."""
    if accepts is None:
        return None
    return fields.select(transaction, transaction.settings, accepts.allowed_values)


def scan_selected(transaction: Transaction, accepts: Filter | None) -> Iterator[DocumentRows]:
    """Read pages of documents that include all that the filter accepts."""
    numbers = selected_numbers(transaction, accepts)
    if numbers is None:
        return transaction.scan()
    return documents.pages_by_number(transaction, numbers.tolist())
