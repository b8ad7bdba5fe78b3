"""The documents table: its rows, their checksums, and the ways of reading them."""

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from neardex.db.database import rows_as_blobs
from neardex.errors import DamagedIndexError, StorageError
from neardex.ids import INT, STR, Id, to_stored
from neardex.jit import I64, U32
from neardex.store.executor import Executor, PageSizer

END = 2**62
"""Higher than any document's number."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

Numbers = Sequence[int] | I64

_SIGN_BIT = 2**63
_SIGNATURE_BYTES_AT_ONCE = 2**21
_MANY_ROWS = 32
_COLUMNS = "number", "id", "digest", "added_at", "checksum", "metadata"
_LISTED = "FROM {numbers} CROSS JOIN {documents} d WHERE d.number = value"
_LONGEST_SIGNATURE = "max(length(signature))"
_INSERT = "INSERT INTO {documents} VALUES (?, ?, ?, ?, ?, ?, ?)"
_PAGE = "FROM {documents} d WHERE number >= ? AND number < ? ORDER BY number LIMIT ?"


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
    if len(numbers) == 1:  # Columns would take three times as long.
        start = numbers[0], str(ids[0]), digests[0], added_at[0]
        end = fields[0], signatures.tobytes()
        return executor.execute(_INSERT, *start, checksum(*start, *end), *end)
    checksums = list(map(checksum, *rows[:4], fields, rows_as_blobs(signatures)))
    ids = to_stored(ids)
    executor.insert("documents", numbers, ids, digests, added_at, checksums, fields, signatures)


def save_metadata(executor: Executor, document: DocumentRows, fields: str) -> None:
    """Give one document other metadata, and the checksum that goes with it."""
    (changed,) = map(checksum, *document[:4], [fields], document.signatures)
    template = "UPDATE {documents} SET metadata = ?, checksum = ? WHERE number = ?"
    executor.execute(template, fields, changed, document.numbers[0])


# Reading whole rows


def as_columns(executor: Executor, columns: Iterable[Sequence[Any]]) -> DocumentRows:
    """Turn the stored ids among these columns into the index's type."""
    rows = DocumentRows(*columns)
    if executor.id_type is STR:
        return rows
    ids = list(rows.ids)
    for row, text in enumerate(ids):
        try:  # noqa: SIM105 (`suppress` would take longer than the conversion)
            ids[row] = executor.id_type.from_text(text)
        except (ValueError, TypeError, AttributeError):
            pass  # The id is damaged, and the row will fail its checksum.
    return rows._replace(ids=ids)


def _joined(
    executor: Executor, numbers: Numbers, limit: int, names: Sequence[str], aggregate: str = "0"
) -> list[Any]:
    """Read the signatures of the first few documents as one blob, and some columns as lists.

    The database joins each column into one value, which is several times as fast as fetching rows.
    The first item is the value of `aggregate`.
    """
    lists = "".join(f", CAST({{json_array}}(d.{name}) AS text)" for name in names)
    select = f"SELECT {aggregate}, {{joined_signatures}}{lists}"
    if isinstance(numbers, range):
        template = f"{select} FROM (SELECT {', '.join(names)}, signature {_PAGE}) d"
        (row,) = executor.fetch(template, numbers.start, numbers.stop, limit)
    else:
        listed = executor.database.encode_list(np.asarray(numbers[:limit]).tolist())
        (row,) = executor.fetch(f"{select} {_LISTED}", listed)
    blob = bytes.fromhex(row[1]) if isinstance(row[1], str) else row[1] or b""
    return [row[0], blob, *(msgspec.json.decode(each or "[]") for each in row[2:])]


def by_number(executor: Executor, numbers: Numbers, limit: int = END) -> DocumentRows:
    """Read the first few of the documents with these ascending numbers, or all that exist."""
    if min(len(numbers), limit) >= _MANY_ROWS:
        # A damaged row can spoil the joined values, and then it has to be read by itself.
        signs_of_damage = () if executor.database.is_server else (StorageError, ValueError)
        with contextlib.suppress(*signs_of_damage):
            width, blob, *columns = _joined(executor, numbers, limit, _COLUMNS, _LONGEST_SIGNATURE)
            if blob and len(blob) == width * len(columns[0]) and columns[0] == sorted(columns[0]):
                matrix = np.frombuffer(blob, np.uint8).reshape(-1, width)
                return as_columns(executor, [*columns, rows_as_blobs(matrix)])
    if isinstance(numbers, range):
        fetched = executor.fetch(f"SELECT * {_PAGE}", numbers.start, numbers.stop, limit)
    else:
        fetched = executor.fetch_by_number("documents", list(map(int, numbers[:limit])))
    return as_columns(executor, zip(*fetched, strict=True))


def _after_page(executor: Executor, numbers: Numbers, found: Sequence[int], limit: int) -> Numbers:
    """Return the numbers that remain, once a page of at most `limit` of them has been read."""
    if not isinstance(numbers, range):
        return numbers[limit:]
    # A damaged file could otherwise make a scan loop for ever.
    if not all(map(operator.lt, [numbers.start - 1, *found], [*found, numbers.stop])):
        raise executor.damage_error("its documents are out of order")
    return range(found[-1] + 1 if len(found) == limit else END, numbers.stop)


def rows_at_once(num_hashes: int) -> int:
    """Return the most documents to read at once, going by their signatures alone."""
    return min(_SIGNATURE_BYTES_AT_ONCE // (4 * num_hashes), 4096)


def page(executor: Executor, numbers: Numbers, limit: int) -> tuple[DocumentRows, Numbers]:
    """Read the first few documents with these ascending numbers, and return the other numbers."""
    rows = by_number(executor, numbers, limit)
    return rows, _after_page(executor, numbers, rows.numbers, limit)


def scan(executor: Executor, num_hashes: int, numbers: Numbers) -> Iterator[DocumentRows]:
    """Read all the documents with these ascending numbers, a few megabytes at a time."""
    sizer = PageSizer(rows_at_once(num_hashes))
    while len(numbers):
        rows, numbers = page(executor, numbers, sizer.rows)
        sizer.update(len(rows.numbers) or sizer.rows, rows.metadata_size)
        if rows.numbers:
            yield rows


def signature_matrix(executor: Executor, blobs: Sequence[bytes], count: int, length: int) -> U32:
    """Return signatures as an array, so that no kernel ever sees one of the wrong length."""
    try:
        return np.frombuffer(b"".join(blobs), np.uint32).reshape(count, length)
    except (TypeError, ValueError):
        raise executor.damage_error("a signature has the wrong length") from None


def signatures(executor: Executor, num_hashes: int, numbers: Numbers) -> Iterator[tuple[I64, U32]]:
    """Read the numbers and signatures of those of the documents that exist, a page at a time."""
    limit = rows_at_once(num_hashes)
    while len(numbers):
        _, blob, listed = _joined(executor, numbers, limit, ["number"])
        found = np.array(listed, np.int64)
        matrix = signature_matrix(executor, [blob], len(found), num_hashes)
        order = found.argsort()  # No database promises an order within an aggregate.
        yield (found, matrix) if (np.diff(order) > 0).all() else (found[order], matrix[order])
        numbers = _after_page(executor, numbers, found[order].tolist(), limit)


def numbers_from(executor: Executor, template: str, *parameters: Any) -> list[int]:
    """Run a statement that selects `number`, and fetch all of them as one value."""
    select = f"SELECT CAST({{json_array}}(number) AS text) FROM ({template}) selected"
    return msgspec.json.decode(executor.fetch(select, *parameters)[0][0] or "[]", type=list[int])


# Letting the database choose


def _in_order_of_id(executor: Executor) -> str:
    """An int is stored as text, so its sign and its length count before its digits do."""
    as_int = (
        "length(d.id) * CASE WHEN d.id < '0' THEN -1 ELSE 1 END,"
        " CASE WHEN d.id < '0' THEN d.id END DESC,"
    )
    return f"ORDER BY {as_int if executor.id_type is INT else ''} d.id LIMIT ?"


def first_by_id(executor: Executor, other_than: bytes, limit: int) -> list[int]:
    """Of the documents that do not have this signature, return those whose ids come first."""
    template = "SELECT number FROM {documents} d WHERE signature <> ? "
    return numbers_from(executor, template + _in_order_of_id(executor), other_than, limit)


def first_copies(executor: Executor, listed: Any, signature: bytes, limit: int) -> list[int]:
    """Of the listed documents with this signature, return those whose ids come first."""
    template = f"SELECT number {_LISTED} AND signature = ? {_in_order_of_id(executor)}"
    return numbers_from(executor, template, listed, signature, limit)


def other_than_copies(executor: Executor, listed: Any, signature: bytes) -> list[int]:
    """Return those of the listed documents that have another signature."""
    return numbers_from(executor, f"SELECT number {_LISTED} AND signature <> ?", listed, signature)


def with_generated_ids(executor: Executor, after: str, stop: str) -> list[tuple[int, str, str]]:
    """Read the number, id and metadata of the first few documents with `after < id < stop`.

    Only ids that were made up for the records of a file are found: `name:number:digest`.
    """
    selected = "SELECT number, id, metadata FROM {documents} WHERE {id_is_generated} AND id > ?"
    fetched = executor.fetch(f"{selected} AND id < ? ORDER BY id LIMIT 1024", after, stop)
    if not all(type(id) is type(fields) is str and id > after for _, id, fields in fetched):
        raise executor.damage_error("its ids are out of order")
    return fetched
