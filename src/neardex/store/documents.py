"""The documents table."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa
from xxhash import xxh3_64_intdigest

from neardex.db.database import blobs_of
from neardex.jit import I64, U32
from neardex.store import schema
from neardex.store.session import Session

END = 2**62
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
FIRST_ROWS = 16
"""How many to ask for while nothing is known of their size."""
_PAGE_BYTES = 2**21


class Rows(NamedTuple):
    """Stored documents, a sequence to a column, in the order they were added."""

    numbers: Sequence[int] = ()
    ids: Sequence[str] = ()
    digests: Sequence[int] = ()
    added_at: Sequence[int] = ()
    checksums: Sequence[int] = ()
    metadata: Sequence[str] = ()
    signatures: Sequence[bytes] = ()

    def take(self, chosen: Sequence[int]) -> "Rows":
        return Rows(*([each[i] for i in chosen] if each else () for each in self))  # type: ignore[arg-type]

    def passing(self, passes: Callable[[str], bool] | None) -> "Rows":
        """Those whose metadata passes a filter."""
        if passes is None:
            return self
        return self.take([i for i, fields in enumerate(self.metadata) if passes(fields)])

    @property
    def metadata_size(self) -> int:
        return sum(map(operator.length_hint, self.metadata))

    def without(self, places: Sequence[int]) -> "Rows":
        if not places:
            return self
        return self.take(sorted(set(range(len(self.numbers))).difference(places)))

    def part(self, chosen: slice) -> "Rows":
        return Rows(*(column[chosen] for column in self))  # type: ignore[arg-type]


_NONE = Rows()


def _columns(session: Session, rows: list[Any], lenient: bool = False) -> Rows:
    found = Rows(*zip(*rows, strict=False))
    # SQLite hands back whatever a damaged row holds. Signatures are measured before they are used.
    try:
        "".join(found.ids)
    except TypeError:
        if not lenient:
            raise session.damaged("a document's id is not text") from None
    return found


def _select_by_id(t: schema.Tables) -> sa.ClauseElement:
    listed = t.listed(sa.Text)
    joined = listed.join(t.documents, t.documents.c.id == listed.c.value)
    return sa.select(t.documents).select_from(joined)


_SELECT_BY_NUMBER = schema.select_listed("documents")
_NUMBER = operator.itemgetter(0)


def select_with_state(t: schema.Tables) -> sa.ClauseElement:
    """For each listed number, its document or nulls, and then the state's checksum."""
    listed = t.listed()
    joined = listed.outerjoin(t.documents, t.documents.c.number == listed.c.value)
    return sa.select(t.documents, sa.select(t.state.c.checksum).scalar_subquery()).select_from(
        joined
    )


def in_order(session: Session, rows: list[Any]) -> Rows:
    if len(rows) > 1:
        rows.sort(key=_NUMBER)
    return _columns(session, rows) if rows else _NONE


def by_number(session: Session, numbers: Sequence[int]) -> Rows:
    return in_order(session, session.rows_for(_SELECT_BY_NUMBER, numbers))


def by_id(session: Session, ids: Sequence[str]) -> Rows:
    return in_order(session, session.rows_for(_select_by_id, ids))


def page(session: Session, start: int, stop: int, limit: int, lenient: bool = False) -> Rows:
    statement = schema.select_range("documents")
    rows = _columns(session, session.rows(statement, start=start, stop=stop, limit=limit), lenient)
    _require_order(session, rows.numbers, start, stop)
    return rows


def _require_order(session: Session, numbers: Sequence[int], start: int, stop: int) -> None:
    if numbers and not (
        start <= numbers[0] and numbers[-1] < stop and all(map(operator.lt, numbers, numbers[1:]))
    ):
        raise session.damaged("its documents are out of order")


def page_size(num_hashes: int) -> int:
    return min(_PAGE_BYTES // (4 * num_hashes), 4096)


def _select_gathered(t: schema.Tables, names: Sequence[str]) -> sa.ClauseElement:
    table, listed = t.documents, t.listed()
    joined = listed.join(table, table.c.number == listed.c.value)
    texts = [t.database.gathered(table.c[name], False) for name in names]
    return sa.select(*texts, t.database.gathered(table.c.signature, True)).select_from(joined)


def _select_signatures(t: schema.Tables) -> sa.ClauseElement:
    page = schema.page_of(t.documents, "number", "signature").subquery()
    gathered = t.database.gathered
    return sa.select(gathered(page.c.number, False), gathered(page.c.signature, True))


_GATHER = functools.partial(_select_gathered, names=("number", "id"))
_GATHER_ALL = functools.partial(_select_gathered, names=("number", "id", "metadata"))
_read_numbers = msgspec.json.Decoder(list[int]).decode
_read_strings = msgspec.json.Decoder(list[str]).decode


def gathered(
    session: Session, numbers: Sequence[int], num_hashes: int, with_metadata: bool
) -> tuple[Rows, U32]:
    """The numbers and ids of those documents that exist, and their signatures.

    A column comes as one value, which for thousands of rows is five times as fast as row by row.
    """
    (columns,) = session.rows_for(_GATHER_ALL if with_metadata else _GATHER, numbers)
    return _ungathered(session, columns, num_hashes)


def scan_signatures(session: Session, num_hashes: int) -> Iterator[tuple[Sequence[int], U32]]:
    """Every document's number and signature, a page at a time."""
    start, limit = 0, page_size(num_hashes)
    while True:
        (columns,) = session.rows(_select_signatures, start=start, stop=END, limit=limit)
        rows, signatures = _ungathered(session, columns, num_hashes)
        if not rows.numbers:
            return
        _require_order(session, rows.numbers, start, END)
        yield rows.numbers, signatures
        start = rows.numbers[-1] + 1


def _ungathered(session: Session, columns: Sequence[Any], num_hashes: int) -> tuple[Rows, U32]:
    """`columns` are the numbers, perhaps the ids, perhaps the metadata too, and the signatures."""
    listed, *texts, data = columns
    try:
        found = _read_numbers(listed or "[]")
        ids, fields = (_read_strings(text or "[]") for text in (*texts, None, None)[:2])
        signatures = np.frombuffer(data or b"", np.uint32).reshape(len(found), num_hashes)
    except ValueError:
        raise session.damaged("a document cannot be read") from None
    rows = Rows(numbers=found, ids=ids, metadata=fields)
    if found != sorted(found):  # No database promises an order within an aggregate.
        order = np.argsort(found).tolist()
        return rows.take(order), signatures[order]
    return rows, signatures


class Pace:
    """How many rows to ask for next, going by how large the last ones were."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.rows = min(most, FIRST_ROWS)

    def saw(self, rows: int, size: int) -> None:
        fitting = rows * 2 * _PAGE_BYTES // max(size, 1)
        self.rows = max(min(fitting, 8 * self.rows, self._most), 1)


def scan(
    session: Session, num_hashes: int, start: int = 0, stop: int = END, lenient: bool = False
) -> Iterator[Rows]:
    pace = Pace(page_size(num_hashes))
    while (rows := page(session, start, stop, pace.rows, lenient)).numbers:
        yield rows
        if len(rows.numbers) < pace.rows:
            return
        pace.saw(pace.rows, rows.metadata_size)
        start = rows.numbers[-1] + 1


def matrix(session: Session, signatures: Sequence[bytes], num_hashes: int) -> U32:
    """Stored signatures as an array. No kernel ever sees one of the wrong length."""
    try:
        data = b"".join(signatures)
        return np.frombuffer(data, np.uint32).reshape(len(signatures), num_hashes)
    except (TypeError, ValueError):
        raise session.damaged("a signature has the wrong length") from None


def checksums(rows: Rows) -> I64:
    """One checksum per row, over all of its other columns."""
    labels = map(str.encode, map(operator.add, rows.ids, rows.metadata))
    hashed = np.fromiter(map(xxh3_64_intdigest, labels, rows.numbers), np.uint64, len(rows.ids))
    hashed ^= np.fromiter(map(xxh3_64_intdigest, rows.signatures), np.uint64, len(rows.ids))
    mixed = hashed.view(np.int64)
    mixed ^= np.array(rows.digests, np.int64) ^ np.array(rows.added_at, np.int64)
    return mixed


def unsound(rows: Rows) -> list[int]:
    """The places of the rows that fail their checksum."""
    try:
        return np.flatnonzero(checksums(rows) != np.array(rows.checksums, np.int64)).tolist()
    except (TypeError, ValueError, OverflowError):
        if len(rows.numbers) == 1:
            return [0]
        return [i for i in range(len(rows.numbers)) if unsound(rows.take([i]))]


def verified(session: Session, rows: Rows) -> Rows:
    for i in unsound(rows):
        raise session.damaged(f"the document {rows.ids[i]!r} fails its checksum")
    return rows


def insert(session: Session, rows: Rows, signatures: U32) -> None:
    """Insert `rows` with these signatures. Their checksums are worked out here."""
    sums = checksums(rows._replace(signatures=blobs_of(signatures)))
    session.insert("documents", *rows[:4], sums, rows.metadata, signatures)
