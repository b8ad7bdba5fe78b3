"""The tables whose rows are checksummed byte strings, such as texts and blocks of postings."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from neardex.errors import DamagedIndexError
from neardex.jit import I64
from neardex.store import schema
from neardex.store.executor import Executor
from neardex.store.paging import PageSizer

_MAX_PAGE_ROWS = 4096
_MAX_INSERT_BYTES = 2**21  # An insert may copy all of its blobs.


def write(executor: Executor, table: str, numbers: Sequence[int], blobs: Sequence[bytes]) -> None:
    if len(blobs) > 1 and sum(map(len, blobs)) > _MAX_INSERT_BYTES:
        half = len(blobs) // 2
        write(executor, table, numbers[:half], blobs[:half])
        write(executor, table, numbers[half:], blobs[half:])
    else:
        executor.insert(table, numbers, _checksums(numbers, blobs), blobs)


def read(executor: Executor, table: str, numbers: Sequence[int]) -> list[bytes]:
    """Read the blobs with these numbers, which must be in ascending order and must all exist."""
    if not numbers:
        return []
    if isinstance(numbers, range):
        statement = schema.select_page(table)
        rows = executor.fetch(statement, start=numbers.start, stop=numbers.stop, limit=len(numbers))
    else:
        rows = executor.fetch_for_values(schema.select_by_number(table), numbers)
        rows.sort(key=operator.itemgetter(0))
    if len(rows) != len(numbers):
        raise executor.damage_error(f"rows of its {table} are missing")
    return _verified(executor, table, numbers, rows)


def read_pages(
    executor: Executor, table: str, numbers: Sequence[int]
) -> Iterator[tuple[slice, list[bytes]]]:
    """Like `read`, but a few megabytes at a time. Each page comes with its slice of `numbers`."""
    start, sizer = 0, PageSizer(1024)
    while start < len(numbers):
        rows = slice(start, min(start + sizer.rows, len(numbers)))
        blobs = read(executor, table, numbers[rows])
        yield rows, blobs
        sizer.update(len(blobs), sum(map(len, blobs)))
        start = rows.stop


def read_range(executor: Executor, table: str, start: int, stop: int) -> Iterator[bytes]:
    """Read whichever blobs exist with numbers in `range(start, stop)`."""
    statement = schema.select_page(table)
    while rows := executor.fetch(statement, start=start, stop=stop, limit=_MAX_PAGE_ROWS):
        numbers = [row[0] for row in rows]
        yield from _verified(executor, table, numbers, rows)
        start = max(start, *numbers) + 1


def damaged_rows(executor: Executor, table: str, numbers: Sequence[int]) -> list[int]:
    """Return the indexes in `numbers` of the blobs that are missing or damaged."""
    damaged = []
    for row, number in enumerate(numbers):  # One at a time, since any of them may be huge.
        try:
            read(executor, table, range(number, number + 1))
        except DamagedIndexError:
            damaged.append(row)
    return damaged


def _checksums(numbers: Sequence[int], blobs: Sequence[bytes]) -> I64:
    # Each hash is seeded with the row's number, so that a good blob in the wrong row fails too.
    return np.fromiter(map(xxh3_64_intdigest, blobs, numbers), np.uint64, len(blobs)).view(np.int64)


def _verified(
    executor: Executor, table: str, numbers: Sequence[int], rows: list[Any]
) -> list[bytes]:
    _, stored, blobs = zip(*rows, strict=True)
    if set(map(type, blobs)) != {bytes} or _checksums(numbers, blobs).tolist() != list(stored):
        raise executor.damage_error(f"rows of its {table} fail their checksum")
    return list(blobs)
