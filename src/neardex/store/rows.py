"""Rows of the documents table, and their checksums."""

import operator
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from neardex.jit import I64

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


class DocumentRows(NamedTuple):
    """Stored documents, held column by column, in the order they were added."""

    numbers: Sequence[int] = ()
    """Each document's primary key. Numbers rise as documents are added, and are never reused."""
    ids: Sequence[str] = ()
    digests: Sequence[int] = ()
    added_at: Sequence[int] = ()
    """In microseconds since `EPOCH`."""
    checksums: Sequence[int] = ()
    metadata: Sequence[str] = ()
    signatures: Sequence[bytes] = ()

    def take(self, rows: Sequence[int]) -> "DocumentRows":
        columns: Any = ([column[row] for row in rows] if column else () for column in self)
        return DocumentRows(*columns)

    def take_slice(self, rows: slice) -> "DocumentRows":
        columns: Any = (column[rows] for column in self)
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

    def compute_checksums(self) -> I64:
        """Work out each row's checksum from all of its other columns."""
        count = len(self.ids)
        strings = map(str.encode, map(operator.add, self.ids, self.metadata))
        hashes = np.fromiter(map(xxh3_64_intdigest, strings, self.numbers), np.uint64, count)
        hashes ^= np.fromiter(map(xxh3_64_intdigest, self.signatures), np.uint64, count)
        checksums = hashes.view(np.int64)
        checksums ^= np.array(self.digests, np.int64) ^ np.array(self.added_at, np.int64)
        return checksums

    def damaged_rows(self) -> list[int]:
        """Return the rows that fail their checksum."""
        try:
            stored = np.array(self.checksums, np.int64)
            return np.flatnonzero(self.compute_checksums() != stored).tolist()
        except (TypeError, ValueError, OverflowError):  # Some value is not even of the right type.
            if len(self.numbers) == 1:
                return [0]
            return [row for row in range(len(self.numbers)) if self.take([row]).damaged_rows()]
