"""Telling a CSV row that ends early from one that an unquoted line break has cut in two."""

from collections.abc import Iterator
from typing import NamedTuple

_LONGEST_CELL = 200  # Lines. A longer run of single cells is a column that was left empty.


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


class BrokenRowFinder:
    """Refuses a row that stops at its text, if the lines below have just the cells that it lacks.

    Such a row is held back until they have been seen, which may be in the next block.
    """

    def __init__(self, width: int, stops: set[int]) -> None:
        self._width, self._stops = width, stops
        self._held = CsvRows([], [], [])

    def sift(self, rows: CsvRows) -> Iterator[CsvRows | BadCsvRow]:
        if not self._held.cells and self._stops.isdisjoint(map(len, rows.cells)):
            yield rows
            return
        held = self._held
        numbers, cells = held.numbers + rows.numbers, held.cells + rows.cells
        rows = CsvRows(numbers, cells, held.originals + rows.originals)
        start = at = 0
        while at < len(cells):
            if len(cells[at]) in self._stops and cells[at][-1].strip():
                below = range(at + 1, min(at + _LONGEST_CELL, len(cells)))
                last = next((i for i in below if len(cells[i]) > 1), None)
                if last is None and below.stop == len(cells):
                    break
                if last and len(cells[at]) + len(cells[last]) - 1 == self._width:
                    yield from rows.part(start, at)
                    yield BadCsvRow(numbers[at], _cut_in_two(numbers[last]))
                    start = last + 1
                at = below.stop - 1 if last is None else max(last, start) - 1
            at += 1
        yield from rows.part(start, at)
        self._held = next(rows.part(at, len(cells)), CsvRows([], [], []))

    def release(self) -> Iterator[CsvRows]:
        """What is held back, when no more is coming for now."""
        held, self._held = self._held, CsvRows([], [], [])
        return held.part(0, len(held.cells))


def _cut_in_two(last_line: int) -> str:
    return (
        f"the row stops at its text, and line {last_line} has the cells that it lacks. A text with"
        " line breaks must be in double quotes; if these are separate rows, pass --short-rows."
    )
