"""Clocks and rounds."""

import gc
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

_T = TypeVar("_T")


def settle() -> None:
    """Hide what exists from the collector, so that no one pays for scanning another's objects."""
    gc.collect()
    gc.freeze()


def seconds(work: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    settle()
    return clock(work, *arguments, **keywords)


def each_seconds(work: Callable[[_T], object], items: Iterable[_T]) -> list[float]:
    settle()
    return [clock(work, item) for item in items]


def median_seconds(work: Callable[[_T], object], items: Iterable[_T]) -> float:
    return statistics.median(each_seconds(work, items))


def clock(work: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    start = time.perf_counter()
    _kept = work(*arguments, **keywords)  # Freeing the result is not part of the work.
    return time.perf_counter() - start


def interleave(trials: Mapping[str, Callable[[], _T]], rounds: int) -> dict[str, list[_T]]:
    """Run every trial once a round, each round starting with the next, to spread any drift."""
    names = list(trials)
    outcomes: dict[str, list[_T]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            outcomes[name].append(trials[name]())
    return outcomes


def medians(trials: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    return {name: statistics.median(each) for name, each in interleave(trials, rounds).items()}
