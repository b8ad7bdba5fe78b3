"""Writing a file or folder for the user: checking its path first, and replacing it atomically.

Temporary files are made here too, so that a full disk is reported in one way.

Paths are compared by name and by `stat` alone. Opening a SQLite file that this process is using,
and closing it again, would release SQLite's locks on it.
"""

import errno
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from neardex.errors import DiskFullError, InvalidValueError, StorageError
from neardex.permissions import permission_limit

DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
STDOUT_NAMES = ("-", "/dev/stdout")
SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")
"""The endings of the files that SQLite keeps beside a database."""

FileIdentity = tuple[int, int]
"""A file's device and inode, which are the same under any of its names."""


def index_files(path: str | os.PathLike[str]) -> list[str]:
    """List the files that SQLite may keep for an index, whether or not they exist now.

    Args:
        path: The index's own file.

    Returns:
        Absolute paths, ready to pass to `neardex.sources.read` as `exclude`.
    """
    return [os.path.realpath(path) + ending for ending in ("", *SQLITE_SIDE_FILES)]


def file_identity(path: str | os.PathLike[str]) -> FileIdentity | None:
    """Return what identifies the file at `path`, or None if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def is_device(path: str) -> bool:
    """Say whether `path` is standard output, a pipe or a device, which is written in place."""
    if path in STDOUT_NAMES:
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def check_output_path(
    path: str,
    *,
    overwrite: bool,
    index_file: str | None = None,
    inputs: Iterable[str] = (),
    other_outputs: Iterable[str] = (),
    allow_folder: bool = False,
) -> None:
    """Refuse an output that cannot be written, or that would destroy something.

    Args:
        path: Where the output is to go.
        overwrite: Whether it may replace what is there. The index and the inputs never may be.
        index_file: The SQLite file of the index that is in use, if there is one.
        inputs: The files and folders that are being read.
        other_outputs: The paths that the same command writes besides this one.
        allow_folder: Whether the output may be a folder.

    Raises:
        InvalidValueError: With the reason, and what to do about it.
    """
    if not path or "\0" in path:
        raise InvalidValueError(f"{path!r} is not a path. The output needs a name.")
    if is_device(path):
        return
    if _is_one_of(path, index_files(index_file) if index_file else ()):
        raise InvalidValueError(f"{path} is part of the index itself. Name another file.")
    if _is_one_of(path, other_outputs):
        raise InvalidValueError(f"{path} is named for two outputs. Give each its own name.")
    is_folder = os.path.isdir(path)
    if (is_folder or path.endswith(os.sep)) and not allow_folder:
        raise InvalidValueError(f"{path} is a folder. Name a file.")
    if not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise InvalidValueError(f"The folder of {path} does not exist. Create it first.")
    written = path if is_folder else os.path.dirname(os.path.realpath(path))
    if not os.access(written, os.W_OK):
        raise InvalidValueError(f"{path} cannot be written, because {written} is read-only.")
    if not os.path.exists(path):
        return
    if is_folder:
        folder = os.path.join(os.path.realpath(path), "")
        if any(os.path.join(os.path.realpath(each), "").startswith(folder) for each in inputs):
            raise InvalidValueError(f"{path} is, or holds, an input. Name another folder.")
    elif _is_one_of(path, inputs):
        raise InvalidValueError(f"{path} is an input. Name another file.")
    if not overwrite and (not is_folder or os.listdir(path)):
        raise InvalidValueError(
            f"{path} already exists. To replace it, pass --force (in Python, overwrite=True)."
        )


def _is_one_of(path: str, others: Iterable[str]) -> bool:
    name, identity = os.path.realpath(path), file_identity(path)
    if identity is None:
        return any(os.path.realpath(other) == name for other in others)
    return any(file_identity(other) == identity for other in others)


@contextmanager
def open_output(path: str, sources: Iterable[str] = ()) -> Iterator[Any]:
    """Open an output for writing bytes.

    A regular file appears only if the block succeeds. Standard output, a pipe or a device is
    written in place. Call `check_output_path` first, because this replaces any file that is there.

    Args:
        path: The output's path, or "-" for standard output.
        sources: The files that the content comes from. The new file is no more open than they are.
    """
    if path in STDOUT_NAMES:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    draft = nullcontext(path) if is_device(path) else atomic_file(path, sources=sources)
    with draft as target, open(target, "wb") as file:
        yield file


@contextmanager
def atomic_file(
    path: str, permissions: int | None = None, sources: Iterable[str] = ()
) -> Iterator[str]:
    """Give the path of an empty draft, which replaces `path` only if the block succeeds.

    Args:
        path: The file's final name. If it is a link, the file that it leads to is replaced.
        permissions: The new file's mode. By default it keeps the mode of the file it replaces.
        sources: The files that it is made from. Neither it nor the draft is more open than they.
    """
    path = os.path.realpath(path)
    draft = _draft_path(path)
    if permissions is None:
        with suppress(FileNotFoundError):
            permissions = os.stat(path).st_mode & 0o777
    limit = permission_limit(path, sources)
    try:
        mode = (0o666 if permissions is None else permissions | 0o600) & limit
        os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
        yield draft
        _sync(draft, os.O_RDWR)
        if permissions is not None:
            os.chmod(draft, permissions & limit)
        os.replace(draft, path)
        if os.name == "posix":
            # A folder that may be written but not listed cannot be opened, and so not synced.
            with suppress(PermissionError):
                _sync(os.path.dirname(path), os.O_RDONLY)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


@contextmanager
def atomic_folder(path: str, sources: Iterable[str] = ()) -> Iterator[str]:
    """Give a draft folder, whose files move to `path` only if the block succeeds.

    Other files that are already in `path` stay there. No folder that this creates is more open than
    the `sources`, and one that exists keeps its permissions.
    """
    path = os.path.realpath(path)
    # A folder that exists may be another disk, and the only place around that can be written.
    draft = _draft_path(os.path.join(path, "neardex") if os.path.isdir(path) else path)
    mode = permission_limit(path, sources)
    os.mkdir(draft, mode)
    try:
        yield draft
        if os.path.exists(path):
            _move_contents(draft, path, mode)
        else:
            os.rename(draft, path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _draft_path(path: str) -> str:
    # The name is hidden, so that a draft left by a killed process is never read as a document.
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name[:50]}.{os.urandom(4).hex()}.part")


def _move_contents(source: str, target: str, folder_mode: int) -> None:
    """Replace no file until every new one is whole, and on the same disk as its place."""
    drafts: dict[str, str] = {}
    try:
        for folder, _, names in os.walk(source):
            destination = os.path.normpath(os.path.join(target, os.path.relpath(folder, source)))
            os.makedirs(destination, folder_mode, exist_ok=True)
            for name in names:
                path = os.path.join(destination, name)
                drafts[path] = _draft_path(path)
                shutil.move(os.path.join(folder, name), drafts[path])
        for path, draft in drafts.items():
            os.replace(draft, path)
    finally:
        for draft in drafts.values():
            with suppress(FileNotFoundError):
                os.unlink(draft)


@contextmanager
def naming_temporary_folder() -> Iterator[None]:
    """Turn a failure to write a temporary file into an error that says which disk is at fault."""
    try:
        yield
    except OSError as error:
        kind = DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else StorageError
        raise kind(
            f"A temporary file cannot be written in {tempfile.tempdir} ({error.strerror}). Make"
            " room there, or name another folder in the environment variable TMPDIR."
        ) from error


def temporary_file() -> io.BufferedRandom:
    """Open a file that has no name, and disappears when it is closed or no longer used."""
    with naming_temporary_folder(), tempfile.TemporaryFile(prefix="neardex-") as file:
        return _TemporaryFile(_RawTemporaryFile(os.dup(file.fileno()), "r+"))


class _RawTemporaryFile(io.FileIO):
    def write(self, data: Any) -> int:
        with naming_temporary_folder():
            return super().write(data)


class _TemporaryFile(io.BufferedRandom):
    def close(self) -> None:
        self.raw.close()  # What is still in the buffer need not be written, and may not fit.

    __del__ = close


def _sync(path: str, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # There `fsync` leaves the data in the drive's own cache.
            import fcntl

            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)
