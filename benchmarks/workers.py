"""Trials that run in processes of their own, perhaps on an earlier release of neardex.

A *trial* is a generator function. Its process runs it one step at a time, and is idle in between.
The steps of several processes can therefore be interleaved, while each keeps its indexes open.
"""

import contextlib
import os
import pickle
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any, NamedTuple

from benchmarks import processes

Trial = Callable[[], Generator[Any, None, None]]
Measurements = dict[str, float]


class Environment(NamedTuple):
    python: str = sys.executable
    source: str | None = None
    """A folder to import neardex from, in the place of the installed one."""


@contextlib.contextmanager
def running(environment: Environment, trial: Trial) -> Iterator[Callable[[], Any]]:
    """Give a function that takes the trial's next step. It returns None once there are no more."""
    source = {"PYTHONPATH": environment.source} if environment.source else {}
    with subprocess.Popen(
        [environment.python, "-m", __name__],
        cwd=processes.ROOT,
        env={**os.environ, **source},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:

        def exchange(message: object) -> Any:
            try:
                pickle.dump(message, process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)
            except (EOFError, BrokenPipeError):
                raise RuntimeError(f"A trial failed in {environment.python}. See above.") from None

        exchange(trial)
        yield lambda: exchange(None)


def medians(trials: Mapping[str, tuple[Environment, Trial]]) -> dict[str, Measurements]:
    """Interleave trials that yield `Measurements`, and take the median under each name."""
    values = {name: defaultdict(list) for name in trials}
    with contextlib.ExitStack() as stack:
        steps = [(name, stack.enter_context(running(*each))) for name, each in trials.items()]
        while steps:
            unfinished = []
            for name, step in steps:
                if (measurements := step()) is not None:
                    unfinished.append((name, step))
                    for work, value in measurements.items():
                        values[name][work].append(value)
            steps = unfinished[1:] + unfinished[:1]  # Each round starts with the next trial.
    return {
        name: {work: statistics.median(each) for work, each in works.items()}
        for name, works in values.items()
    }


def _serve() -> None:
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not be taken for a reply.
    with contextlib.closing(pickle.load(requests)()) as steps:
        reply = None
        while True:
            pickle.dump(reply, replies)
            replies.flush()
            try:
                pickle.load(requests)
            except EOFError:
                return
            reply = next(steps, None)


if __name__ == "__main__":
    _serve()
