"""Rows to insert, given column by column."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = Sequence[Any] | NDArray[Any]
"""Values of one type. An array holds 64-bit integers or, if it has two dimensions, blobs."""


def rows_as_blobs(matrix: NDArray[Any]) -> list[bytes]:
    """Return the bytes of each row of a two-dimensional array."""
    if len(matrix) == 1:
        return [matrix.tobytes()]
    blobs: list[bytes] = matrix.view(f"V{matrix.itemsize * matrix.shape[1]}").ravel().tolist()
    return blobs


def as_rows(columns: Sequence[Column]) -> Iterator[tuple[Any, ...]]:
    """Turn columns into rows of plain Python values, which any driver can bind."""
    return zip(*map(_plain_values, columns), strict=True)


def _plain_values(column: Column) -> Sequence[Any]:
    if not isinstance(column, np.ndarray):
        return column
    values: list[Any] = column.tolist() if column.ndim == 1 else rows_as_blobs(column)
    return values
