"""The fields table, which finds the documents that have a given value of an indexed metadata key.

It has a row for each indexed value of each document: the document's number, and a hash of the key
and the value. Like a posting, a row only nominates a document, and the filter then decides.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa
from xxhash import xxh3_64_intdigest

from neardex import metadata
from neardex.jit import I64
from neardex.settings import Settings
from neardex.store import schema
from neardex.store.executor import Executor

_FIRST_LIMIT = 256
_NO_LIMIT = 2**62
_ROWS_AT_ONCE = 2**16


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


def rows_for(
    settings: Settings, numbers: Sequence[int], encoded_metadata: Sequence[str]
) -> list[tuple[int, int]]:
    """Return the rows that these documents should have, as pairs of a number and a hash."""
    keys = settings.indexed_keys
    return [
        (number, field_hash(key, fields[key]))
        for number, fields in zip(numbers, map(metadata.decode, encoded_metadata), strict=True)
        for key in keys
        if key in fields
    ]


def insert(
    executor: Executor, settings: Settings, numbers: Sequence[int], encoded_metadata: Sequence[str]
) -> None:
    if settings.indexed_keys and (rows := rows_for(settings, numbers, encoded_metadata)):
        executor.insert("fields", *np.array(rows, np.int64).T.copy())


def _select_numbers(tables: schema.Tables) -> sa.ClauseElement:
    table = tables.fields
    selected = sa.select(table.c.number).select_from(tables.rows_in_list(table.c.hash))
    limited = selected.limit(sa.bindparam("limit")).offset(sa.literal_column("0")).subquery()
    return sa.select(tables.database.json_array(limited.c.number))


def select(
    executor: Executor,
    settings: Settings,
    allowed_values: Mapping[str, Sequence[Any]],
    at_most: int = _NO_LIMIT,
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
            ((found,),) = executor.fetch(_select_numbers, values=hashes, limit=limit + 1)
            numbers = json.loads(found or "[]")
            if len(numbers) <= limit:
                return np.unique(np.array(numbers, np.int64))
        if limit == at_most:
            break
        limit = min(8 * limit, at_most)
    return None


def read_all(executor: Executor, stop: int) -> Iterator[list[tuple[int, int]]]:
    """Read the rows of the documents whose numbers are under `stop`, a page at a time."""
    for start in range(0, stop, _ROWS_AT_ONCE):
        statement = schema.select_page("fields")
        yield executor.fetch(statement, start=start, stop=start + _ROWS_AT_ONCE, limit=_NO_LIMIT)
