"""Rows of the documents table, and their checksums."""

import array
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from neardex.ids import Id
from neardex.jit import I64

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
_64_BITS = 2**64 - 1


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
        count = len(self.numbers)
        errors = DocumentRows(*self[:4], [0] * count, *self[5:]).checksum_errors(range(count))
        return np.frombuffer(array.array("Q", errors), np.int64)

    def checksum_errors(self, rows: Iterable[int]) -> list[int]:
        """For each row, return the bits in which its stored checksum differs from the true one.

        This is a plain loop because most queries verify only a row or two, and setting up arrays
        for those would take several times as long.
        """
        numbers, ids, digests, added_at, checksums, metadata, signatures = self
        errors = []
        for row in rows:
            try:
                hashes = xxh3_64_intdigest(f"{ids[row]}{metadata[row]}".encode(), numbers[row])
                hashes ^= xxh3_64_intdigest(signatures[row])
                errors.append(hashes ^ (digests[row] ^ added_at[row] ^ checksums[row]) & _64_BITS)
            except (TypeError, ValueError, AttributeError):  # A value is of the wrong type.
                errors.append(_64_BITS)
        return errors

    def damaged_rows(self) -> list[int]:
        """Return the rows that fail their checksum."""
        rows = range(len(self.numbers))
        return list(itertools.compress(rows, self.checksum_errors(rows)))
