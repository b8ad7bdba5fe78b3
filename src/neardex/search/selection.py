"""Using a filter to avoid work: searching only the partitions and documents that it allows."""

from collections.abc import Iterator

import numpy as np

from neardex.errors import InvalidValueError
from neardex.jit import I64, U64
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
    values = accepts.allowed_values[key] if key is not None and accepts else ()
    if values and all(value is None or isinstance(value, list) for value in values):
        raise InvalidValueError(
            f"No document can have {short_repr(values[0])} as its {short_repr(key)}. Name one"
            ' partition, or several with {"in": [...]}.'
        )


def in_named_partitions(settings: Settings, query_postings: U64, accepts: Filter | None) -> U64:
    """Turn the postings of queries into those to look up in the partitions that a filter names."""
    key = settings.partition_by
    if key is None or accepts is None:
        return query_postings
    masks = partitions.masks_for_values(key, accepts.allowed_values[key])
    return np.ravel(query_postings[query_postings != lsh.NO_POSTING] ^ masks[:, None])


def without_rejected(transaction: Transaction, hits: U64, accepts: Filter | None) -> U64:
    """Leave out the hits that an indexed key rules out, if that is cheaper than reading them."""
    if accepts is None or len(hits) <= _FEW_HITS:
        return hits
    settings, allowed = transaction.settings, dict(accepts.allowed_values)
    allowed.pop(settings.partition_by or "", None)
    selected = fields.select(transaction, settings, allowed, _NUMBERS_PER_ROW * len(hits))
    if selected is None:
        return hits
    return hits[np.isin((hits >> np.uint64(lsh.OFFSET_BITS)).view(np.int64), selected)]


def find_passage_hits(
    transaction: Transaction,
    query_postings: U64,
    query_count: int,
    accepts: Filter | None,
    quotas: I64 = probe.NO_QUOTAS,
) -> U64:
    """Look fingerprints up in the partitions that a filter names. See `Prober.find_hits`."""
    postings = in_named_partitions(transaction.settings, query_postings, accepts)
    prober = probe.Prober(transaction, PostingKind.PASSAGES, query_count, len(postings))
    return prober.find_hits(postings, quotas)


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
