"""Children that start at once, because they are forked from a parent whose kernels are loaded."""

import multiprocessing
from collections.abc import Callable
from typing import Any

from neardex import Index
from tests.writing import text

forking = multiprocessing.get_context("fork")


def warm_up() -> None:
    with Index(":memory:", store_text=True, passages=True) as index:
        index.add_many((str(i), text(i // 2)) for i in range(400))
        index.add_if_new("new", text(-1))
        index.query(text(1), exact=True)
        index.find_passages(text(1))
        list(index.pairs())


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
