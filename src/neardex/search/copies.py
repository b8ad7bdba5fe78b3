"""Grouping the documents that no comparison can tell apart, so that each group is searched once."""

from collections.abc import Callable, Hashable

import numpy as np

from neardex.jit import U32
from neardex.sketch import sorting


def group_copies(signatures: U32, details: Callable[[int], Hashable]) -> dict[int, list[int]]:
    """Return each group of two or more identical rows, in ascending order, under its first row.

    Rows are identical if their signatures are equal, and so are their `details`: whatever else a
    comparison looks at.
    """
    if len(signatures) < 2:
        return {}
    # Most rows have no copy, and a sum that no other row has is a quick proof of that.
    sums = signatures.sum(axis=1, dtype=np.uint32)
    repeated = sorting.repeats(np.sort(sums))
    groups: dict[Hashable, list[int]] = {}
    for row in np.flatnonzero(np.isin(sums, repeated)).tolist() if len(repeated) else ():
        groups.setdefault((signatures[row].tobytes(), details(row)), []).append(row)
    return {rows[0]: rows for rows in groups.values() if len(rows) > 1}
