"""Keeping a new file as private as the files that it is made from."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress


def permission_limit(path: str, sources: Iterable[str]) -> int:
    """Return the permission bits that `path` may have without being more open than any source.

    The owner's bits are always allowed. Pipes, devices and missing files set no limit.

    Args:
        path: The file or folder that is about to be created.
        sources: The files and folders that its content comes from.
    """
    limit = 0o777
    if sys.platform == "win32":  # There a new file takes the access list of its folder.
        return limit
    group = _group_of_new_file(path)
    for source in _with_folders_between(sources):
        with suppress(OSError, ValueError):
            status = os.stat(source)
            if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
                limit &= status.st_mode | 0o711
                if status.st_gid != group:  # To the source, the new file's group are "others".
                    limit &= (status.st_mode & 0o007) << 3 | 0o717
    # Those who may not read may not enter a folder either.
    return limit & (0o766 | (limit & 0o044) >> 2)


def _with_folders_between(sources: Iterable[str]) -> Iterator[str]:
    """Yield the sources, and the folders that lead from a source folder down to another source."""
    paths = set(map(os.path.abspath, sources))
    yield from paths
    for folder in set(map(os.path.dirname, paths)):
        between = []
        while folder not in paths and folder != os.path.dirname(folder):
            between.append(folder)
            folder = os.path.dirname(folder)
        if folder in paths:
            yield from between


def _group_of_new_file(path: str) -> int:
    with suppress(OSError, ValueError):
        folder = os.stat(os.path.dirname(os.path.realpath(path)))
        if folder.st_mode & stat.S_ISGID or sys.platform != "linux":
            return folder.st_gid
    return os.getegid()
