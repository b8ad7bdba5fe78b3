"""The documents table: its rows, their checksums, and the ways of reading them."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from neardex.db.database import rows_as_blobs
from neardex.errors import DamagedIndexError
from neardex.ids import STR, Id, to_stored
from neardex.jit import I64, U32
from neardex.store.executor import Executor, PageSizer

END = 2**62
"""Higher than any document's number."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

_SIGN_BIT = 2**63
_SIGNATURE_BYTES_AT_ONCE = 2**21
_LISTED = "FROM {numbers} CROSS JOIN {documents} d WHERE d.number = value"
_PAGE = "FROM {documents} d WHERE number >= ? AND number < ? ORDER BY number LIMIT ?"
_COLUMNS = {
    "number": int,
    "id": str,
    "digest": int,
    "added_at": int,
    "checksum": int,
    "metadata": str,
}


class DocumentRows(NamedTuple):
    """Stored documents, held column by column, in the order they were added."""

    numbers: Sequence[int] = ()
    """Each document's primary key. Numbers rise as documents are added, and are never reused."""
    ids: Sequence[Id] = ()
    digests: Sequence[int] = ()
    added_at: Sequence[int] = ()
    """In microseconds since `EPOCH`."""
    checksums: Sequence[int] = ()
    metadata: Sequence[str] = ()
    signatures: Sequence[bytes] = ()

    def take(self, rows: Sequence[int]) -> "DocumentRows":
        columns: Any = ([column[row] for row in rows] if column else () for column in self)
        return DocumentRows(*columns)

    def without(self, rows: Sequence[int]) -> "DocumentRows":
        return self.take(sorted(set(range(len(self.numbers))) - set(rows))) if rows else self

    def filter(self, accepts: Callable[[str], bool] | None) -> "DocumentRows":
        """Keep the documents whose metadata is accepted. With no filter, keep them all."""
        if accepts is None:
            return self
        return self.take([row for row, fields in enumerate(self.metadata) if accepts(fields)])

    @property
    def metadata_size(self) -> int:
        # Unlike `len`, this takes the number that a damaged row may hold in place of text.
        return sum(map(operator.length_hint, self.metadata))

    def damaged_rows(self) -> list[int]:
        """Return the rows that fail their checksum."""
        return list(itertools.compress(itertools.count(), map(is_damaged, *self)))


def checksum(number: int, id: Id, digest: int, added_at: int, fields: str, signature: bytes) -> int:
    hashes = xxh3_64_intdigest(f"{id}{fields}".encode(), number) ^ xxh3_64_intdigest(signature)
    return (hashes ^ _SIGN_BIT) - _SIGN_BIT ^ digest ^ added_at


def is_damaged(
    number: int, id: Id, digest: int, added_at: int, stored: int, fields: str, signature: bytes
) -> bool:
    """Say whether a row fails its checksum."""
    try:
        return checksum(number, id, digest, added_at, fields, signature) != stored
    except (TypeError, ValueError):  # SQLite hands back whatever type of value a damaged row holds.
        return True


def damage_error(executor: Executor, id: Id) -> DamagedIndexError:
    return executor.damage_error(f"the document {id!r} fails its checksum")


def verified(executor: Executor, rows: DocumentRows) -> DocumentRows:
    """Return `rows`, or raise if one fails its checksum."""
    if any(map(is_damaged, *rows)):
        raise damage_error(executor, rows.ids[rows.damaged_rows()[0]])
    return rows


def insert(executor: Executor, rows: DocumentRows, signatures: U32) -> None:
    """Insert `rows`, with these signatures and with checksums that are worked out here."""
    numbers, ids, digests, added_at, _, fields, _ = rows
    checksums = list(map(checksum, *rows[:4], fields, rows_as_blobs(signatures)))
    executor.insert(
        "documents", numbers, to_stored(ids), digests, added_at, checksums, fields, signatures
    )


def save_metadata(executor: Executor, document: DocumentRows, fields: str) -> None:
    """Give one document other metadata, and the checksum that goes with it."""
    (changed,) = map(checksum, *document[:4], [fields], document.signatures)
    template = "UPDATE {documents} SET metadata = ?, checksum = ? WHERE number = ?"
    executor.execute(template, fields, changed, document.numbers[0])


# Reading whole rows


def as_columns(executor: Executor, fetched: list[Any]) -> DocumentRows:
    """Turn the driver's rows into columns, and the stored ids into the index's type."""
    rows = tuple.__new__(DocumentRows, zip(*fetched)) if fetched else DocumentRows()  # noqa: B905
    return rows if executor.id_type is STR else _with_typed_ids(executor, rows)


def _with_typed_ids(executor: Executor, rows: DocumentRows) -> DocumentRows:
    ids = list(rows.ids)
    for row, text in enumerate(ids):
        try:  # noqa: SIM105 (`suppress` would take longer than the conversion)
            ids[row] = executor.id_type.from_text(text)
        except (ValueError, TypeError, AttributeError):
            pass  # The id is damaged, and the row will fail its checksum.
    return rows._replace(ids=ids)


def by_number(executor: Executor, numbers: Sequence[int]) -> DocumentRows:
    """Read those of the documents that exist."""
    return as_columns(executor, executor.fetch_by_number("documents", numbers))


def page(executor: Executor, start: int, stop: int, limit: int) -> DocumentRows:
    """Read the first `limit` documents whose numbers are in `range(start, stop)`."""
    rows = as_columns(executor, executor.fetch(f"SELECT * {_PAGE}", start, stop, limit))
    _check_order(executor, rows.numbers, start, stop)
    return rows


def _check_order(executor: Executor, numbers: Sequence[int], start: int, stop: int) -> None:
    """Raise unless the numbers ascend in range. A damaged file could make a scan loop for ever."""
    if not all(map(operator.lt, [start - 1, *numbers], [*numbers, stop])):
        raise executor.damage_error("its documents are out of order")


def rows_at_once(num_hashes: int) -> int:
    """Return the most documents to read at once, going by their signatures alone."""
    return min(_SIGNATURE_BYTES_AT_ONCE // (4 * num_hashes), 4096)


def scan(executor: Executor, num_hashes: int, numbers: Sequence[int]) -> Iterator[DocumentRows]:
    """Read the documents with these ascending numbers, a few megabytes at a time."""
    sizer = PageSizer(rows_at_once(num_hashes))
    while numbers:
        if isinstance(numbers, range):
            rows = page(executor, numbers.start, numbers.stop, sizer.rows)
            is_last = len(rows.numbers) < sizer.rows
            numbers = () if is_last else range(rows.numbers[-1] + 1, numbers.stop)
        else:
            rows, numbers = by_number(executor, list(numbers[: sizer.rows])), numbers[sizer.rows :]
        sizer.update(len(rows.numbers) or sizer.rows, rows.metadata_size)
        if rows.numbers:
            yield rows


def signature_matrix(executor: Executor, rows: DocumentRows, num_hashes: int) -> U32:
    """Return the signatures as an array, so that no kernel ever sees one of the wrong length."""
    try:
        data, count = b"".join(rows.signatures), len(rows.signatures)
        if len(data) == 4 * num_hashes * count:
            return np.ndarray((count, num_hashes), np.uint32, data)
    except TypeError:
        pass
    raise executor.damage_error("a signature has the wrong length")


# Reading by column. The database joins each column into a single value, which is five times as fast
# as fetching rows.


def _by_column(
    executor: Executor, num_hashes: int, columns: Iterable[str], source: str, *parameters: Any
) -> tuple[DocumentRows, U32]:
    arrays = "".join(f", CAST({{json_array}}(d.{name}) AS text)" for name in columns)
    ((data, *values),) = executor.fetch(
        f"SELECT {{joined_signatures}}{arrays} {source}", *parameters
    )
    try:
        rows = DocumentRows._make(
            msgspec.json.decode(value or "[]", type=list[kind]) if kind else ()  # type: ignore[valid-type]
            for value, kind in itertools.zip_longest(values, [*_COLUMNS.values(), None])
        )
        data = bytes.fromhex(data) if isinstance(data, str) else data or b""
        matrix = np.frombuffer(data, np.uint32).reshape(len(rows.numbers), num_hashes)
    except ValueError:
        raise executor.damage_error("a document cannot be read") from None
    if rows.numbers != sorted(rows.numbers):  # No database promises an order within an aggregate.
        order = np.argsort(rows.numbers).tolist()
        return rows.take(order), matrix[order]
    return rows, matrix


def with_signatures(
    executor: Executor, num_hashes: int, numbers: Sequence[int]
) -> tuple[DocumentRows, U32]:
    """Read and verify those of the documents that exist, with their signatures as an array."""
    listed = executor.database.encode_list(numbers)
    rows, matrix = _by_column(executor, num_hashes, _COLUMNS, _LISTED, listed)
    verified(executor, rows._replace(signatures=rows_as_blobs(matrix)))
    return rows if executor.id_type is STR else _with_typed_ids(executor, rows), matrix


def signatures(
    executor: Executor, num_hashes: int, numbers: range | I64
) -> Iterator[tuple[I64, U32]]:
    """Read the numbers and signatures of those of the documents that exist, a page at a time."""
    limit = rows_at_once(num_hashes)
    while len(numbers):
        if isinstance(numbers, range):
            source = f"FROM (SELECT number, signature {_PAGE}) d"
            bounds = numbers.start, numbers.stop
            rows, matrix = _by_column(executor, num_hashes, ["number"], source, *bounds, limit)
            _check_order(executor, rows.numbers, *bounds)
            numbers = range(rows.numbers[-1] + 1 if len(matrix) == limit else END, numbers.stop)
        else:
            listed, numbers = (
                executor.database.encode_list(numbers[:limit].tolist()),
                numbers[limit:],
            )
            rows, matrix = _by_column(executor, num_hashes, ["number"], _LISTED, listed)
        yield np.array(rows.numbers, np.int64), matrix


def numbers_from(executor: Executor, template: str, *parameters: Any) -> list[int]:
    """Run a statement that selects `number`, and fetch all of them as one value."""
    select = f"SELECT CAST({{json_array}}(number) AS text) FROM ({template}) selected"
    return msgspec.json.decode(executor.fetch(select, *parameters)[0][0] or "[]", type=list[int])


# Letting the database choose


def first_copies(
    executor: Executor, numbers: Sequence[int], signature: bytes, limit: int
) -> list[int]:
    """Of the listed documents with this signature, return those whose ids sort first as text."""
    template = f"SELECT number {_LISTED} AND signature = ? ORDER BY d.id LIMIT ?"
    return numbers_from(
        executor, template, executor.database.encode_list(numbers), signature, limit
    )


def other_than_copies(executor: Executor, numbers: Sequence[int], signature: bytes) -> list[int]:
    """Return those of the listed documents that have another signature."""
    template = f"SELECT number {_LISTED} AND signature <> ?"
    return numbers_from(executor, template, executor.database.encode_list(numbers), signature)


def with_generated_ids(executor: Executor, after: str, stop: str) -> list[tuple[int, str, str]]:
    """Read the number, id and metadata of the first few documents with `after < id < stop`.

    Only ids that were made up for the records of a file are found: `name:number:digest`.
    """
    fetched = executor.fetch(
        "SELECT number, id, metadata FROM {documents} WHERE {id_is_generated}"
        " AND id > ? AND id < ? ORDER BY id LIMIT 1024",
        *(after, stop),
    )
    if not all(type(id) is type(fields) is str and id > after for _, id, fields in fetched):
        raise executor.damage_error("its ids are out of order")
    return fetched
