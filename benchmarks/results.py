"""Tables of figures and their targets, which are printed as Markdown."""

import dataclasses
import functools
import os
import platform
import sqlite3
from collections.abc import Sequence
from importlib import metadata

Cell = str | int | float | None
_PACKAGES = ("neardex", "numba", "gaoya", "pylance")


@dataclasses.dataclass(frozen=True)
class Figure:
    """One derived number, and the target that it is held to, if any."""

    label: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None
    peer: str | None = None
    """Set when the value is how many times as fast as this peer neardex is."""

    @property
    def met(self) -> bool | None:
        if self.at_least is not None:
            return self.value >= self.at_least
        return None if self.at_most is None else self.value <= self.at_most

    def cells(self) -> list[Cell]:
        sign, bound = ("≤", self.at_most) if self.at_least is None else ("≥", self.at_least)
        return [
            f"{self.label}: speed against {self.peer}" if self.peer else self.label,
            _show(self.value) + self.unit,
            None if bound is None else f"{sign} {round(bound, 3):,g}{self.unit}",
            {True: "yes", False: "**no**", None: None}[self.met],
        ]


def speedup(
    label: str, peer: str, ours: float, theirs: float, at_least: float | None = None
) -> Figure:
    """From the time that each takes for the same work."""
    return Figure(label, theirs / ours, "x", at_least, peer=peer)


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    note: str
    columns: list[str]
    rows: list[list[Cell]]
    figures: list[Figure] = dataclasses.field(default_factory=list)

    def markdown(self) -> str:
        parts = [f"### {self.title}", self.note, _grid(self.columns, self.rows)]
        if self.figures:
            rows = [figure.cells() for figure in self.figures]
            parts.append(_grid(["Figure", "Measured", "Target", "Met"], rows))
        return "\n\n".join(parts)


def _grid(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    lines = [columns, ["---"] + ["---:"] * (len(columns) - 1), *rows]
    return "\n".join(f"| {' | '.join(map(_show, line))} |" for line in lines)


def _show(cell: Cell) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    if isinstance(cell, int) or abs(cell) >= 100:
        return f"{cell:,.0f}"
    # A fourth digit keeps a recall of 0.9996 from reading as perfect.
    return f"{cell:.4g}" if 0.99 < cell < 1 else f"{cell:#.3g}"


@functools.cache
def machine() -> str:
    installed = {each.name.lower(): each.version for each in metadata.distributions()}
    versions = [f"{name} {installed[name]}" for name in _PACKAGES if name in installed]
    return (
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores;"
        f" Python {platform.python_version()}, SQLite {sqlite3.sqlite_version},"
        f" {', '.join(versions)}"
    )
