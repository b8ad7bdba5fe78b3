"""Whole processes, timed from start to exit."""

import os
import shlex
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks import launcher, timing

ROOT = Path(__file__).parents[1]


class Cost(NamedTuple):
    seconds: float
    megabytes: float | None = None
    """The peak resident memory, if the work was a process of its own."""


def megabytes(max_rss: int) -> float:
    """From `ru_maxrss`, whose unit depends on the system."""
    return max_rss * (1 if sys.platform == "darwin" else 1024) / 1e6


def run(*command: object, env: Mapping[str, str] | None = None) -> Cost:
    words = [str(word) for word in command]
    with tempfile.NamedTemporaryFile("r") as report:
        done = subprocess.run(
            [sys.executable, "-I", "-S", launcher.__file__, report.name, *words],
            cwd=ROOT,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{shlex.join(words)[:300]} failed:\n{done.stderr}")
        seconds, peak = report.read().split()
    return Cost(float(seconds), megabytes(int(peak)))


def python(*arguments: object) -> Cost:
    return run(sys.executable, *arguments)


def neardex(*arguments: object, env: Mapping[str, str] | None = None) -> Cost:
    return run(Path(sysconfig.get_path("scripts"), "neardex"), *arguments, env=env)


def costs(trials: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    """Each trial's median time and highest peak, over interleaved rounds."""
    return {
        name: Cost(
            statistics.median(cost.seconds for cost in each),
            max((cost.megabytes for cost in each if cost.megabytes), default=None),
        )
        for name, each in timing.interleave(trials, rounds).items()
    }
