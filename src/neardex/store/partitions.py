"""Partitions: in an index with `partition_by`, documents match only others with the same value.

A hash of the value is mixed into each of a document's keys, so a search never even meets the
postings of another partition. Hashes can collide, so the search's filter confirms the value too.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from neardex import metadata
from neardex.jit import U64
from neardex.metadata import Partition, partition_of
from neardex.sketch.lsh import KEY_MASK
from neardex.store.fields import field_hash


def same_partition(key: str | None, a: str, b: str) -> bool:
    """Say whether the documents with this encoded metadata can match each other."""
    return key is None or metadata.decode(a).get(key) == metadata.decode(b).get(key)


def rows_by_partition(key: str, encoded_metadata: Sequence[str]) -> dict[Partition, list[int]]:
    rows = defaultdict(list)
    for row, fields in enumerate(encoded_metadata):
        rows[partition_of(key, fields)].append(row)
    return rows


def masks_for_values(key: str, values: Sequence[object]) -> U64:
    """Return, for each of these partitions, what to combine its postings with by XOR."""
    hashes = np.array([field_hash(key, value) for value in values], np.uint64)
    return np.asarray((hashes << np.uint64(1)) & KEY_MASK)


def masks_for_documents(key: str | None, encoded_metadata: Sequence[str]) -> U64 | None:
    """Like `masks_for_values`, for each document. None if the index has no partitions."""
    if key is None:
        return None
    return masks_for_values(key, [partition_of(key, fields) for fields in encoded_metadata])
