"""Choosing how many rows to read at once, so that memory stays flat however large each row is."""

FIRST_PAGE_ROWS = 16
"""How many rows to read while nothing is known about their size."""
_PAGE_BYTES = 2**21


def max_page_rows(num_hashes: int) -> int:
    """Return the most documents to read at once, going by their signatures alone."""
    return min(_PAGE_BYTES // (4 * num_hashes), 4096)


class PageSizer:
    """Adapts `rows`, the size of the next page, to how large the last page turned out to be."""

    def __init__(self, max_rows: int) -> None:
        self._max_rows = max_rows
        self.rows = min(max_rows, FIRST_PAGE_ROWS)

    def update(self, rows_read: int, bytes_read: int) -> None:
        rows_that_fit = rows_read * 2 * _PAGE_BYTES // max(bytes_read, 1)
        self.rows = max(min(rows_that_fit, 8 * self.rows, self._max_rows), 1)
