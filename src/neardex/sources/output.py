"""Outputs that appear whole or not at all."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from neardex.outputs import STDOUT_NAMES, atomic_file, is_device
from neardex.sources.compression import open_compressed, split_suffixes


@contextmanager
def new_file(path: str) -> Iterator[Any]:
    """A binary file, compressed as its suffix says, that takes its name only on success."""
    if path in STDOUT_NAMES:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with ExitStack() as stack:
        target = path if is_device(path) else stack.enter_context(atomic_file(path))
        file = stack.enter_context(open(target, "wb"))
        compression = split_suffixes(path)[1]
        yield stack.enter_context(open_compressed(compression, file, "wb")) if compression else file
