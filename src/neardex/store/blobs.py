"""The tables whose rows are checksummed byte strings: texts, fingerprints, blocks and notes."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from neardex.jit import I64
from neardex.store import state
from neardex.store.executor import Executor, PageSizer

_MAX_INSERT_BYTES = 2**21  # An insert may copy all of its blobs.


def write(executor: Executor, table: str, numbers: Sequence[int], blobs: Sequence[bytes]) -> None:
    if len(blobs) > 1 and sum(map(len, blobs)) > _MAX_INSERT_BYTES:
        half = len(blobs) // 2
        write(executor, table, numbers[:half], blobs[:half])
        write(executor, table, numbers[half:], blobs[half:])
    else:
        executor.insert(table, numbers, _checksums(numbers, blobs), blobs)


def read(executor: Executor, table: str, numbers: Sequence[int]) -> Sequence[bytes]:
    """Read the blobs with these numbers, which must be in ascending order and must all exist."""
    if isinstance(numbers, range):
        blobs = read_range(executor, table, numbers.start, numbers.stop)
    else:
        blobs = _verified(executor, table, executor.fetch_by_number(table, numbers))
    if len(blobs) != len(numbers):
        raise executor.damage_error(f"rows of its {table} are missing")
    return blobs


def read_range(executor: Executor, table: str, start: int, stop: int) -> Sequence[bytes]:
    """Read whichever blobs exist with numbers in `range(start, stop)`."""
    template = f"SELECT * FROM {{{table}}} WHERE number >= ? AND number < ? ORDER BY number"
    return _verified(executor, table, executor.fetch(template, start, stop))


def read_pages(
    executor: Executor, table: str, numbers: Sequence[int]
) -> Iterator[tuple[slice, Sequence[bytes]]]:
    """Like `read`, but a few megabytes at a time. Each page comes with its slice of `numbers`."""
    start, sizer = 0, PageSizer(1024)
    while start < len(numbers):
        rows = slice(start, min(start + sizer.rows, len(numbers)))
        blobs = read(executor, table, numbers[rows])
        yield rows, blobs
        sizer.update(len(blobs), sum(map(len, blobs)))
        start = rows.stop


def _checksums(numbers: Sequence[int], blobs: Sequence[bytes]) -> I64:
    # Each hash is seeded with the row's number, so that a good blob in the wrong row fails too.
    return np.fromiter(map(xxh3_64_intdigest, blobs, numbers), np.uint64, len(blobs)).view(np.int64)


def _verified(executor: Executor, table: str, rows: list[Any]) -> Sequence[bytes]:
    numbers, stored, blobs = zip(*rows, strict=True) if rows else ((), (), ())
    if set(map(type, blobs)) - {bytes} or _checksums(numbers, blobs).tolist() != list(stored):
        raise executor.damage_error(f"rows of its {table} fail their checksum")
    return blobs


def load_note(executor: Executor, key: str) -> Any:
    """Return the small JSON value that was saved under `key`, or None if there is none."""
    number = state.checksum(key) >> 1
    return next(map(json.loads, read_range(executor, "notes", number, number + 1)), None)


def save_note(executor: Executor, key: str, value: Any) -> None:
    numbers = [state.checksum(key) >> 1]
    executor.delete("notes", numbers)
    write(executor, "notes", numbers, [json.dumps(value).encode()])
