"""Finding documents by their metadata: the fields table, and the masks of partitions.

The table has a row for each indexed value of each document: the document's number, and a hash of
the key and the value. Like a posting, a row only nominates a document, and the filter then decides.

In an index with `partition_by`, a *mask* made from that hash is mixed into each of a document's
keys, so a search never even meets the postings of another partition. Hashes can collide, so the
search confirms the value too.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from neardex import metadata
from neardex.jit import I64, U64
from neardex.settings import Settings
from neardex.sketch.lsh import KEY_MASK
from neardex.store import documents
from neardex.store.executor import Executor

_FIRST_LIMIT = 256
_SELECT = "SELECT number FROM {numbers} CROSS JOIN {fields} WHERE hash = value LIMIT ?"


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
    return np.array([field_hash(key, value) << 1 & int(KEY_MASK) for value in values], np.uint64)


def rows_for(
    settings: Settings, numbers: Sequence[int], encoded_metadata: Sequence[str]
) -> list[tuple[int, int]]:
    """Return the rows that these documents should have, as pairs of a number and a hash."""
    return [
        (number, field_hash(key, fields[key]))
        for number, fields in zip(numbers, map(metadata.decode, encoded_metadata), strict=True)
        for key in settings.indexed_keys
        if key in fields
    ]


def insert(
    executor: Executor, settings: Settings, numbers: Sequence[int], encoded_metadata: Sequence[str]
) -> None:
    if settings.indexed_keys and (rows := rows_for(settings, numbers, encoded_metadata)):
        executor.insert("fields", *np.array(rows, np.int64).T.copy())


def read_range(executor: Executor, start: int, stop: int) -> list[tuple[int, int]]:
    return executor.fetch("SELECT * FROM {fields} WHERE number >= ? AND number < ?", start, stop)


def select(
    executor: Executor,
    settings: Settings,
    allowed_values: Mapping[str, Sequence[Any]],
    at_most: int = documents.END,
) -> I64 | None:
    """Return, in order, numbers that include every document with an allowed value for each key.

    Returns None if none of the keys is indexed, or if each selects over `at_most` documents.
    """
    choices = [
        executor.database.encode_list(list({field_hash(key, each) for each in allowed_values[key]}))
        for key in settings.indexed_keys
        if key in allowed_values
    ]
    # With several keys, the limit rises until one of them fits, so the rarest sets the cost.
    limit = at_most if len(choices) == 1 else min(_FIRST_LIMIT, at_most)
    while choices:
        for hashes in choices:
            numbers = documents.numbers_from(executor, _SELECT, hashes, limit + 1)
            if len(numbers) <= limit:
                return np.unique(np.array(numbers, np.int64))
        choices, limit = choices * (limit < at_most), min(8 * limit, at_most)
    return None
