"""Finding the row that names a table's columns, below any titles."""

from collections.abc import Sequence
from statistics import median_high
from typing import Any

from neardex.sources.fields import text_rank, usual_ids
from neardex.sources.options import ReadOptions
from neardex.sources.types import FileReadError

SAMPLE_ROWS = 40
"""How many rows are searched for the header."""


def cell_names(row: Sequence[Any]) -> list[str]:
    """Return the cells of a row as they would read if they were the names of columns."""
    return [str(cell).strip() for cell in row]


def find_header(rows: list[list[str]], options: ReadOptions) -> int:
    """Return the position of the header among the first rows, which must not all be empty."""
    if (named := find_named_header(rows, options)) is not None:
        return named
    margin = min(row.index(next(filter(None, row))) for row in rows if any(row))
    widths = {at: _width(row) - margin for at, row in enumerate(rows) if any(row)}
    usual_width = median_high(widths.values())
    return next(at for at, width in widths.items() if 2 * width > usual_width)


def find_named_header(rows: list[list[str]], options: ReadOptions) -> int | None:
    """Return the position of the header if it names the text column, and otherwise None.

    A record may hold a word such as "article" too. But a record is never wider than its header,
    so a row counts only if it is wider than all the rows above it, or is set apart from them.

    Raises:
        FileReadError: If either of two rows could be the header.
    """
    found: list[int] = []
    widest = 0
    for at, row in enumerate(rows):
        width = _width(row)
        if (
            width
            and text_rank(row, options) is not None
            and (width > widest or (not found and _stands_out(row, rows[at - 1], options)))
        ):
            found.append(at)
        widest = max(widest, width)
    if not found:
        return None
    first, last = found[0], found[-1]
    if first == last or usual_ids(rows[first]) or text_rank(rows[first], options) == 0:
        return first
    # The first may be a title that happens to be a usual name, such as "Review".
    below = [row for row in rows[last + 1 :] if any(row)]
    fits = bool(below) and all(len(row) == len(rows[last]) for row in below)
    if not any(rows[last - 1]):
        if fits or usual_ids(rows[last]):
            return last
    elif not fits:
        return first
    raise FileReadError(
        f"either row {first + 1} or row {last + 1} could hold the names of the columns."
        " Say which with --header-row."
    )


def _stands_out(row: list[str], above: list[str], options: ReadOptions) -> bool:
    """Say whether a row that names the text is the header though it is no wider than a title."""
    is_set_apart = not any(above) or len(above) != len(row)
    is_asked_for = any(not name.isdigit() for name in options.text_fields)
    # Headings that each span several columns leave gaps in the row above the names.
    is_under_headings = "" in above[1:] and bool(usual_ids(row))
    return _width(row) > 1 and (is_set_apart or is_asked_for or is_under_headings)


def _width(row: list[str]) -> int:
    """Count the cells of a row up to the last one that is not empty."""
    return max((number for number, cell in enumerate(row, 1) if cell), default=0)
