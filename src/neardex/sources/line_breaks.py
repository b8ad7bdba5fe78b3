"""Telling a CSV row that ends early from one that an unquoted line break has cut in two."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

_LONGEST_CELL = 200  # Lines. A longer run of single cells is a column that was left empty.
_Row = tuple[int, list[str], bytes]  # Its line number, its cells and its bytes.


class CsvRows(NamedTuple):
    numbers: list[int]
    cells: list[list[str]]
    originals: list[bytes]

    def part(self, start: int, end: int) -> Iterator["CsvRows"]:
        """Yield the rows from `start` up to `end`, unless there are none."""
        if start < end:
            yield CsvRows(self.numbers[start:end], self.cells[start:end], self.originals[start:end])


class BadCsvRow(NamedTuple):
    number: int
    reason: str


def refuse_broken_rows(
    parsed: Iterable[CsvRows | BadCsvRow | None], width: int, stops: set[int]
) -> Iterator[CsvRows | BadCsvRow | None]:
    """Refuse a row that stops at its text, if the lines below have just the cells that it lacks.

    Such a row is held back until they have been seen, which may be in the next block. `stops` has
    the numbers of cells that a row has if it stops at a text.
    """
    held: list[_Row] = []
    for rows in parsed:
        if not isinstance(rows, CsvRows) or (not held and stops.isdisjoint(map(len, rows.cells))):
            yield from _as_block(held)
            held = []
            yield rows
            continue
        good: list[_Row] = []
        for row in zip(*rows, strict=True):
            number, cells, _ = row
            may_continue = 0 < len(held) < _LONGEST_CELL
            if may_continue and len(cells) <= 1:
                held.append(row)
            elif may_continue and len(held[0][1]) + len(cells) - 1 == width:
                yield from _as_block(good)
                yield BadCsvRow(held[0][0], _cut_in_two(number))
                good, held = [], []
            else:
                good += held
                held = []
                (held if len(cells) in stops and cells[-1].strip() else good).append(row)
        yield from _as_block(good)
    yield from _as_block(held)


def _as_block(rows: list[_Row]) -> list[CsvRows]:
    return [CsvRows(*map(list, zip(*rows, strict=True)))] if rows else []


def _cut_in_two(last_line: int) -> str:
    return (
        f"the row stops at its text, and line {last_line} has the cells that it lacks. A text with"
        " line breaks must be in double quotes; if these are separate rows, pass --short-rows."
    )
