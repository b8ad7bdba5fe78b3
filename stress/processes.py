"""Children that start at once, because they are forked from a parent whose kernels are loaded."""

import multiprocessing
from collections.abc import Callable
from typing import Any

forking = multiprocessing.get_context("fork")


def start(target: Callable[..., object], *arguments: Any) -> Any:
    process = forking.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def finish(process: Any, patience: float = 60) -> int | None:
    """The exit code, or None if the process hung and had to be killed."""
    process.join(patience)
    code = process.exitcode
    process.kill()
    process.join()
    return code
