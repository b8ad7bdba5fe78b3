"""Tables of checksummed byte strings: texts, fingerprints, blocks and removals."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from neardex.errors import DamagedIndexError
from neardex.jit import I64
from neardex.store import schema
from neardex.store.session import Session

_PAGE = 4096
_BYTES_AT_ONCE = 2**21


def _checksums(numbers: Sequence[int], blobs: Sequence[bytes]) -> I64:
    # Seeded with the row's number, so that a sound blob in the wrong row fails too.
    return np.fromiter(map(xxh3_64_intdigest, blobs, numbers), np.uint64, len(blobs)).view(np.int64)


def write(session: Session, table: str, numbers: Sequence[int], blobs: Sequence[bytes]) -> None:
    if len(blobs) > 1 and sum(map(len, blobs)) > _BYTES_AT_ONCE:  # An insert may copy them all.
        half = len(blobs) // 2
        write(session, table, numbers[:half], blobs[:half])
        write(session, table, numbers[half:], blobs[half:])
    else:
        session.insert(table, numbers, _checksums(numbers, blobs), blobs)


def read(session: Session, table: str, numbers: Sequence[int]) -> list[bytes]:
    """The blobs with these numbers, which are in rising order, and must all exist."""
    if not numbers:
        return []
    if isinstance(numbers, range):
        start, stop = numbers.start, numbers.stop
        rows = session.rows(schema.select_range(table), start=start, stop=stop, limit=len(numbers))
    else:
        rows = session.rows_for(schema.select_listed(table), numbers)
        rows.sort(key=_number)
    if len(rows) != len(numbers):
        raise session.damaged(f"rows of its {table} are missing")
    return _verified(session, table, numbers, rows)


def unsound(session: Session, table: str, numbers: Sequence[int]) -> list[int]:
    """The places in `numbers` of the blobs that are missing or damaged."""
    places = []
    for place, number in enumerate(numbers):  # One at a time, since any of them may be huge.
        try:
            read(session, table, range(number, number + 1))
        except DamagedIndexError:
            places.append(place)
    return places


def read_range(session: Session, table: str, start: int, stop: int) -> Iterator[tuple[int, bytes]]:
    """Whatever rows there are in a range."""
    while rows := session.rows(schema.select_range(table), start=start, stop=stop, limit=_PAGE):
        numbers = list(map(_number, rows))
        yield from zip(numbers, _verified(session, table, numbers, rows), strict=True)
        start = max(start, *numbers) + 1


def _number(row: Any) -> int:
    return int(row[0])


def _verified(session: Session, table: str, numbers: Sequence[int], rows: list[Any]) -> list[bytes]:
    _, stored, blobs = zip(*rows, strict=True)
    if set(map(type, blobs)) != {bytes} or _checksums(numbers, blobs).tolist() != list(stored):
        raise session.damaged(f"rows of its {table} fail their checksum")
    return list(blobs)
