"""The order in which the rows of a table are deduplicated."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from neardex.errors import InvalidValueError
from neardex.frames.table import RowNumbers, Table, python_values, sort_keys
from neardex.frames.texts import TableTexts
from neardex.jit import I64
from neardex.keep import KeepRule
from neardex.text import encoding


def preferred_order(texts: TableTexts, rule: KeepRule) -> RowNumbers:
    """Return all the rows, the one that is best to keep first."""
    table = texts.table
    rows = range(len(table))
    if rule.kind == "first":
        return rows
    values: Iterator[object] = iter(rows)
    if rule.kind == "longest":
        values = chain.from_iterable(encoding.lengths(part) for _, part in texts.encoded_parts())
    elif rule.field is not None:
        names = {str(name): name for name in table.columns}
        (column,) = table.require_columns("keep", names.get(rule.field, rule.field))
        values = chain.from_iterable(sort_keys(cells[column]) for _, cells in table.parts([column]))
    return np.array(rule.order(values), np.int64)


def group_numbers(table: Table, columns: Sequence[Hashable]) -> I64:
    """Give the same number to the rows that are equal in these columns. Nulls are equal."""
    numbers: dict[tuple[Any, ...], int] = {}
    groups = np.empty(len(table), np.int64)
    for rows, cells in table.parts(columns):
        values = [map(_as_key, python_values(column)) for column in cells.values()]
        try:
            groups[rows] = [
                numbers.setdefault(key, len(numbers)) for key in zip(*values, strict=True)
            ]
        except TypeError:
            raise InvalidValueError("by must name columns of single values, not lists.") from None
    return groups


def _as_key(value: Any) -> Any:
    if isinstance(value, dict):  # This is how Arrow gives an interval, such as `pandas.cut` makes.
        return tuple(value.items())
    # NaN is how data frames write "no value", and unlike None it does not equal itself.
    return value if value == value else None


def rows_by_group(rows: RowNumbers, groups: I64) -> I64:
    """Put each group's rows together, in the same order, and leave out a row that is alone.

    A batch is searched once for each group in it, so this saves time and changes no result.
    """
    ordered = np.asarray(rows, np.int64)
    ordered = ordered[np.bincount(groups)[groups[ordered]] > 1]
    return np.asarray(ordered[np.argsort(groups[ordered], kind="stable")])
