"""Working out what documents are found by: their postings, and the hashes of their fields.

In an index with `partition_by`, a *mask* made from the hash of that field is mixed into each of a
document's keys, so a search never even meets the postings of another partition. Hashes can collide,
so the search confirms the value too.
"""

import json
from collections.abc import Iterable, Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from neardex import metadata
from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.jit import U64
from neardex.settings import Settings
from neardex.sketch import lsh, sorting, winnowing
from neardex.sketch.sketcher import Signer, Sketcher
from neardex.store.documents import DocumentRows
from neardex.store.segments import PostingKind
from neardex.store.transaction import Transaction
from neardex.text.encoding import Ragged

Pending = tuple[U64, U64]
"""Two sorted runs. The newest postings are kept apart, so that one more document copies few."""
NONE = np.empty(0, np.uint64)
_NEWEST_POSTINGS = 512
_KINDS = _BANDS, _IDS, _PASSAGES = PostingKind.BANDS, PostingKind.IDS, PostingKind.PASSAGES


def kinds(settings: Settings) -> tuple[PostingKind, ...]:
    """Return the kinds of posting that an index makes."""
    return _KINDS if settings.passages else _KINDS[:2]


def id_key(id: Id) -> int:
    """Return the key of an id, as a posting with no offset."""
    return xxh3_64_intdigest(str(id).encode()) >> lsh.OFFSET_BITS << lsh.OFFSET_BITS


def id_keys(ids: Sequence[Id]) -> U64:
    """Apply `id_key` to each id, with no Python call."""
    hashes = map(xxh3_64_intdigest, map(str.encode, map(str, ids)))
    keys: U64 = np.fromiter(hashes, np.uint64, len(ids)) & lsh.KEY_MASK
    return keys


def field_hash(key: str, value: object) -> int:
    """Hash a key and its value, so that values that a filter calls equal get the same hash."""
    text = value if type(value) is str else json.dumps(_whole_floats_as_ints(value), sort_keys=True)
    return xxh3_64_intdigest(f"{key}\0{text}".encode("utf-8", "surrogatepass")) >> 1


def _whole_floats_as_ints(value: object) -> object:
    if isinstance(value, dict):
        return {key: _whole_floats_as_ints(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_whole_floats_as_ints, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def partition_masks(key: str, values: Iterable[object]) -> U64:
    """Return, for each of these partitions, what to combine its postings with by XOR."""
    return np.array([field_hash(key, each) << 1 & int(lsh.KEY_MASK) for each in values], np.uint64)


def field_rows(
    settings: Settings, numbers: Sequence[int], encoded_metadata: Sequence[str]
) -> list[tuple[int, int]]:
    """Return these documents' rows of the fields table, as pairs of a number and a hash."""
    return [
        (number, field_hash(key, fields[key]))
        for number, fields in zip(numbers, map(metadata.decode, encoded_metadata), strict=True)
        for key in settings.indexed_keys
        if key in fields
    ]


def make(sketcher: Sketcher, kind: PostingKind, batch: Batch, offsets: U64) -> U64:
    """Return the sorted postings of a signed batch, given the offset of each document."""
    if kind == _IDS:
        return np.sort(id_keys(batch.ids) | offsets)  # This takes no kernel, for the sake of `get`.
    if (key := sketcher.settings.partition_by) is not None:
        # The XOR that adds an offset then applies its mask too.
        offsets = offsets | partition_masks(key, metadata.partitions_of(key, batch.metadata))
    if kind == _PASSAGES:
        return winnowing.postings(Ragged.from_blobs(batch.fingerprints), offsets)
    return lsh.sort_postings(sketcher.band_postings(batch.signatures, offsets).ravel())


def of_batch(sketcher: Sketcher, batch: Batch) -> dict[PostingKind, U64]:
    """Return a signed batch's postings of each kind, with its rows as their offsets."""
    offsets = np.arange(len(batch), dtype=np.uint64)
    return {kind: make(sketcher, kind, batch, offsets) for kind in kinds(sketcher.settings)}


def of_one(signer: Signer, key: int) -> dict[PostingKind, U64]:
    """Like `of_batch`, from keys that are at hand, for an index with no partitions or passages."""
    signer.id_key.data[0] = key
    return {_BANDS: lsh.sort_postings(signer.keys), _IDS: signer.id_key}


def of_stored(transaction: Transaction, kind: PostingKind, rows: DocumentRows, first: int) -> U64:
    """Like `make`, for stored documents, with offsets that count from the number `first`."""
    batch = Batch(ids=rows.ids, metadata=rows.metadata)
    if kind == _BANDS:
        batch.signatures = transaction.signatures(rows)
    elif kind == _PASSAGES:
        batch.fingerprints = transaction.fingerprints(rows.numbers)
    offsets = np.array(rows.numbers, np.uint64) - np.uint64(first)
    return make(transaction.sketcher, kind, batch, offsets)


def pending(transaction: Transaction, kind: PostingKind) -> U64:
    """Return the sorted postings of the pending documents, some of which may have been removed.

    Their offsets count from `state.first_pending`.
    """
    older, newest = transaction.pending(kind, extend)
    return sorting.merge(older, newest) if len(newest) else older


def extend(
    transaction: Transaction, kind: PostingKind, known: Pending | None, numbers: range
) -> Pending:
    """Read the postings of pending documents that this process has not written itself."""
    first, known = transaction.state.first_pending, known or (NONE, NONE)
    new = [of_stored(transaction, kind, rows, first) for rows in transaction.scan(numbers)]
    if kind == _IDS:  # This takes no kernel, for the sake of `get`.
        return np.sort(np.concatenate([*known, *new])), NONE
    return with_run(known, sorting.sort(np.concatenate([NONE, *new])), 0)


def with_run(known: Pending, run: U64, offset: int) -> Pending:
    """Add sorted postings, whose own offsets count from `offset`."""
    older, newest = known[0], sorting.merge(known[1], run, offset)
    if len(newest) <= _NEWEST_POSTINGS:
        return older, newest
    return sorting.merge(older, newest) if len(older) else newest, NONE
