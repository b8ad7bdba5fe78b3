"""Opening an output, which may be a file, a compressed file, a device or standard output."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from neardex.outputs import STDOUT_NAMES, atomic_file, is_device
from neardex.sources.compression import open_compressed, split_suffixes


@contextmanager
def new_file(path: str, sources: Iterable[str] = ()) -> Iterator[Any]:
    """Open an output for writing bytes.

    A regular file is written atomically, so it appears only if the `with` block succeeds. Standard
    output, a pipe or a device is written in place. Call `neardex.outputs.check_output_path` first,
    because this replaces any file that is already there.

    Args:
        path: The output's path, or "-" for standard output. A suffix such as `.gz` compresses it.
        sources: The files that the content comes from. The new file is no more open than they are.

    Yields:
        A binary file object.

    Raises:
        OSError: If the output cannot be written.
        MissingExtraError: If the suffix asks for zstd and its library is not installed.
    """
    if path in STDOUT_NAMES:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with new_compressed_file(path, split_suffixes(path)[1], sources) as file:
        yield file


@contextmanager
def new_compressed_file(
    path: str, compression: str | None, sources: Iterable[str]
) -> Iterator[Any]:
    """Open a file or a device as `new_file` does, with this compression whatever its suffix."""
    with ExitStack() as stack:
        target = (
            path if is_device(path) else stack.enter_context(atomic_file(path, sources=sources))
        )
        file = stack.enter_context(open(target, "wb"))
        yield stack.enter_context(open_compressed(compression, file)) if compression else file
