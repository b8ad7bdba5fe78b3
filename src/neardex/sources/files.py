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
from neardex.sources.errors import describe_os_error
from neardex.sources.records import Unread, portable_path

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
        modified: When it was last changed, in nanoseconds.
        in_folder: Whether it was found in a folder, as opposed to being named as a source.
        saved: The temporary file that holds all of a pipe's content, if it has been saved.
    """

    path: str
    size: int | None = None
    identity: FileIdentity | None = None
    modified: int = 0
    in_folder: bool = False
    saved: Any = None

    @property
    def name(self) -> str:
        """What to call the file in messages."""
        return "stdin" if self.path == STDIN else self.path

    @property
    def is_pipe(self) -> bool:
        """Whether it can be read only once, and has no path that could serve as an id."""
        return self.path == STDIN or self.size is None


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
    named = list(map(stat_file, sources))
    named_entries, seen = set(map(_directory_entry, named)), set()
    for source in named:
        is_folder = source.path != STDIN and os.path.isdir(source.path)
        # A terminal or a socket has no identity here, since it can be input and output at once.
        if (file_identity(source.path) if is_folder else source.identity) in excluded:
            raise SourceError(
                f"{source.name} is the index or an output of this command, so it cannot be an input"
                " too."
            )
        for file in _walk(source.path, globs, excluded) if is_folder else [source]:
            key = file if isinstance(file, Unread) else _directory_entry(file)
            if key not in seen:
                seen.add(key)
                # A file that is named counts as named, even if a folder reaches it first.
                in_folder = isinstance(file, InputFile) and key not in named_entries
                yield file._replace(in_folder=True) if in_folder else file  # type: ignore[call-arg]


def stat_file(path: str) -> InputFile:
    """Describe a file as it is now. Anything but a regular file is described as a pipe.

    Raises:
        SourceError: If there is no such file.
    """
    if path == STDIN and sys.stdin is None:
        raise SourceError("Standard input is closed. Name a file or a folder instead.")
    try:
        return _describe(path, os.stat(sys.stdin.fileno() if path == STDIN else path))
    except (OSError, ValueError) as error:
        if path == STDIN:  # sys.stdin has been replaced by an object in memory.
            return InputFile(path)
        if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
            raise SourceError(f"{path}: {describe_os_error(error)}") from None
        advice = " To match a pattern, name a folder and pass --glob." if "*" in path else ""
        raise SourceError(f"{path}: no such file or folder.{advice}") from None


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


def _directory_entry(file: InputFile) -> object:
    """Return a key that is the same however the path is spelled, but differs for each link."""
    folder, name = os.path.split(file.path)
    return file.identity, name, file_identity(folder or ".")


def _identity(status: os.stat_result) -> FileIdentity:
    return status.st_dev, status.st_ino


def _describe(path: str, status: os.stat_result) -> InputFile:
    if not stat.S_ISREG(status.st_mode):
        return InputFile(path)
    return InputFile(path, status.st_size, _identity(status), status.st_mtime_ns)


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
                yield _describe(path, status)
            else:
                yield Unread(path, "not a regular file.")
        except OSError as error:
            if not relative:
                raise SourceError(f"{root}: {describe_os_error(error)}") from None
            yield Unread(path, describe_os_error(error))
