"""Listing the files in the sources that a user names, and making ids from their paths."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeAlias

from neardex.errors import SourceError
from neardex.outputs import SQLITE_SIDE_FILES, FileIdentity, file_identity
from neardex.results import UNREAD_PART
from neardex.sources.records import portable_path
from neardex.sources.types import Unread

StrPath: TypeAlias = str | os.PathLike[str]

STDIN = "-"
WHOLE_FILE = "whole_file"
"""The metadata key that marks a whole file, and holds its format."""
READER_KEYS = (WHOLE_FILE, UNREAD_PART)
"""The metadata keys that come from the reader, and not from the user's data."""

HIDDEN = "hidden. Name it as a source to read it."
SQLITE_MAGIC = b"SQLite format 3\0"
_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


class InputFile(NamedTuple):
    """A file or a pipe that is to be read.

    Attributes:
        path: Its path, or "-" for standard input.
        size: Its size in bytes, or None for a pipe.
        identity: Its device and inode, or None for a pipe.
        in_folder: Whether it was found in a folder, as opposed to being named as a source.
    """

    path: str
    size: int | None
    identity: FileIdentity | None
    in_folder: bool = False

    @property
    def name(self) -> str:
        """What to call the file in messages."""
        return "stdin" if self.path == STDIN else self.path


def is_whole_file(metadata: Mapping[str, Any] | None) -> bool:
    """Say whether a document is a whole file, as opposed to one record in a file.

    Args:
        metadata: The document's metadata, as `read` yielded it or as an index returns it.

    Returns:
        True if it has the `whole_file` key, which `read` gives to every whole file.
    """
    return WHOLE_FILE in (metadata or ())


def file_id(path: str, base: str | None) -> str:
    """Make the id of a whole file: its path relative to `base`, or absolute if that is None.

    Links to folders are resolved, but a link to a file keeps its own name.
    """
    folder, name = os.path.split(path)
    path = os.path.join(os.path.realpath(folder), name)
    with suppress(ValueError):  # On Windows no relative path leads to another drive.
        path = path if base is None else os.path.relpath(path, base)
    return portable_path(path)


def path_from_id(id: str, base: str | None) -> str:
    """Return the path from which `file_id` made this id."""

    def join(name: bytes) -> str:
        return os.path.normpath(os.path.join(base or "", os.fsdecode(name)))

    name = id.encode("utf-8", "surrogateescape")
    # A file's own name may hold what looks like one of the escapes that `portable_path` writes.
    if b"\\x" in name and not os.path.lexists(join(name)):
        name = _ESCAPED_BYTE.sub(lambda escape: bytes([int(escape[1], 16)]), name)
    return join(name)


def matches_globs(relative_path: str, globs: Sequence[str]) -> bool:
    """Say whether a file in a folder matches any of the patterns, or there are no patterns.

    A pattern with a slash is compared with the path inside the folder, and any other pattern with
    the file's name. Letter case is ignored.
    """
    path = portable_path(relative_path).lower()
    return not globs or any(
        fnmatchcase(path if "/" in glob else path.rpartition("/")[2], pattern.lower())
        for glob in map(portable_path, globs)
        for pattern in (glob, glob.replace("**/", ""))
    )


def list_files(
    sources: Iterable[str], globs: Sequence[str], exclude: Iterable[StrPath]
) -> Iterator[InputFile | Unread]:
    """Yield each file in the sources once, or an `Unread` for one that is skipped.

    Folders are listed in order of name, so the order is the same on any file system. No file is
    opened.

    Raises:
        SourceError: If a source does not exist, cannot be listed, or is itself in `exclude`.
    """
    excluded = set(filter(None, map(file_identity, exclude)))
    seen = set()
    statuses = {source: _status(source) for source in sources}
    named = {
        _directory_entry(_file(source, status, in_folder=False))
        for source, status in statuses.items()
    }
    for source, status in statuses.items():
        if status and _identity(status) in excluded and _is_file_or_folder(status):
            raise SourceError(
                f"{InputFile(source, 0, None).name} is the index or an output of this command,"
                " so it cannot be an input too."
            )
        found: Iterable[InputFile | Unread]
        if status and stat.S_ISDIR(status.st_mode) and source != STDIN:
            found = _walk(source, globs, excluded)
        else:
            found = [_file(source, status, in_folder=False)]
        for file in found:
            key = file if isinstance(file, Unread) else _directory_entry(file)
            if key not in seen:
                seen.add(key)
                # A file that is named counts as named, even if a folder reaches it first.
                if isinstance(file, InputFile) and key in named:
                    file = file._replace(in_folder=False)
                yield file


def is_live_database(file: InputFile) -> bool:
    """Say, without opening the file, whether SQLite may hold locks on it in this process.

    Closing any descriptor of a file releases all of the process's POSIX locks on it. Another
    process could then delete the write-ahead log, and the commits in it would be lost.
    """
    if file.size is None or file.size % 512:  # Databases and -shm files are whole pages.
        return False
    path = os.path.realpath(file.path)
    for ending in SQLITE_SIDE_FILES:
        if os.path.exists(path + ending):
            return True
        if path.endswith(ending) and os.path.exists(path.removesuffix(ending)):
            return True
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                if _identity(os.fstat(descriptor)) == file.identity and (
                    os.pread(descriptor, len(SQLITE_MAGIC), 0) == SQLITE_MAGIC
                ):
                    return True
    return False


def _is_file_or_folder(status: os.stat_result) -> bool:
    """Tell files and folders from terminals and sockets, which can be input and output at once."""
    return stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)


def _directory_entry(file: InputFile) -> object:
    """Return a key that is the same however the path is spelled, but differs for each link."""
    return (
        file.identity,
        os.path.basename(file.path),
        file_identity(os.path.dirname(file.path) or "."),
    )


def _identity(status: os.stat_result) -> FileIdentity:
    return status.st_dev, status.st_ino


def _status(source: str) -> os.stat_result | None:
    if source == STDIN:
        if sys.stdin is None:
            raise SourceError("Standard input is closed. Name a file or a folder instead.")
        try:
            return os.fstat(sys.stdin.fileno())
        except (OSError, ValueError):
            return None  # sys.stdin has been replaced by an object in memory.
    try:
        return os.stat(source)
    except (FileNotFoundError, ValueError):
        advice = " To match a pattern, name a folder and pass --glob." if "*" in source else ""
        raise SourceError(f"{source}: no such file or folder.{advice}") from None
    except OSError as error:
        raise SourceError(f"{source}: {describe_os_error(error)}") from None


def describe_os_error(error: OSError) -> str:
    """Describe an error in words that can follow the file's name in a message."""
    return f"cannot be read ({(error.strerror or str(error)).lower()})."


def _file(path: str, status: os.stat_result | None, *, in_folder: bool) -> InputFile:
    if status is None or not stat.S_ISREG(status.st_mode):
        return InputFile(path, None, None, in_folder)
    return InputFile(path, status.st_size, _identity(status), in_folder)


def _walk(
    root: str, globs: Sequence[str], excluded: set[FileIdentity]
) -> Iterator[InputFile | Unread]:
    """Yield the files under `root`, depth first and in order of name."""
    stack = [""]
    while stack:
        relative = stack.pop()
        path = os.path.join(root, relative)
        name = os.path.basename(relative)
        try:
            status = os.stat(path)
            is_folder = stat.S_ISDIR(status.st_mode)
            if _identity(status) in excluded or not (is_folder or matches_globs(relative, globs)):
                continue
            if name.startswith((".", "~$")):  # Office's lock files begin with "~$".
                yield Unread(path, HIDDEN)
            elif is_folder and relative and os.path.islink(path):
                yield Unread(path, "a link to a folder. Name it as a source to read it.")
            elif is_folder:
                names = sorted(os.listdir(path), reverse=True)
                stack += [os.path.join(relative, name) for name in names]
            elif stat.S_ISREG(status.st_mode):
                yield _file(path, status, in_folder=True)
            else:
                yield Unread(path, "not a regular file.")
        except OSError as error:
            if not relative:
                raise SourceError(f"{root}: {describe_os_error(error)}") from None
            yield Unread(path, describe_os_error(error))
