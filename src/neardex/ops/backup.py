"""Copying an index into a new file while it is in use, and putting such a copy back."""

import contextlib
import itertools
import os
from collections.abc import Iterator

from neardex import outputs, validation
from neardex.db import sqlite_file
from neardex.db.database import Database
from neardex.db.location import is_url
from neardex.db.sqlite import SQLite, index_prefixes, is_own_table
from neardex.errors import (
    DamagedIndexError,
    IndexNotFoundError,
    InvalidValueError,
    NotAnIndexError,
    StorageError,
)
from neardex.ops.maintenance import check
from neardex.store.session import Session


def backup(session: Session, path: str, overwrite: bool) -> None:
    database = session.database
    _check_target(path, overwrite, database.file)
    for side_file in outputs.index_files(path)[1:]:
        if os.path.exists(side_file):
            raise InvalidValueError(
                f"{side_file} exists, so a database of that name is open or was not closed, and its"
                " log would damage the backup. Name another file."
            )
    with _draft_for(path, database.file) as draft:
        with session.connect() as connection:
            connection.copy_to(draft)
        _verify_copy(draft, database.name)


def restore(
    backup: str | os.PathLike[str], path: str | os.PathLike[str], *, force: bool = False
) -> str | None:
    """Put a backup in the place of a SQLite index, which may be damaged or missing.

    The backup is verified first, and is not changed. The file that was at `path` is kept under a
    new name, together with its log.

    Args:
        backup: A file that `Index.backup` wrote.
        path: Where the index belongs. No process may have it open.
        force: Go on even if the file at `path` also holds another program's tables. Those return
            to their state in the backup too. Also go on if the arguments seem to be swapped.

    Returns:
        The new name of the file that was replaced, or None if there was none.

    Raises:
        DamagedIndexError: If the backup is damaged. Nothing is changed.
        IndexNotFoundError, NotAnIndexError: If the backup is missing, or holds no index.
        InvalidValueError: If `path` cannot be used. Unless `force` is set, also if it holds other
            tables, or if it looks like a backup and `backup` looks like an index in use.
        StorageError: If the index is open, or the file cannot be written.
    """
    if is_url(backup) or is_url(path):
        raise InvalidValueError("restore works on SQLite files. For PostgreSQL, use pg_restore.")
    source = _file_database(validation.path("backup", backup), read_only=True)
    target = _file_database(validation.path("path", path), read_only=False)
    assert source.file is not None
    assert target.file is not None
    _check_target(target.file, True, source.file)
    if not source.may_exist():
        raise IndexNotFoundError(f"There is no backup at {source.name}.")
    like = target.file if target.may_exist() else source.file
    with _draft_for(target.file, like) as draft:
        with contextlib.closing(source.connect()) as connection:
            connection.copy_to(draft)
        _verify_copy(draft, source.name)
        tables, journal_mode = target.inspect_closed_file()
        if not force and not all(map(is_own_table, tables)):
            raise InvalidValueError(
                f"{target.name} also holds another program's tables, which the backup would replace"
                " too. To go on, pass --force (in Python, force=True)."
            )
        if not force and _seem_swapped(source.file, target.file):
            raise InvalidValueError(
                f"{source.name} looks like an index in use and {target.name} like a backup, so"
                " nothing was changed. Name the backup first, and then the index. If they are in"
                " the right order, pass --force (in Python, force=True)."
            )
        as_restored = SQLite(draft, target.table_prefix, 0, False, journal_mode)
        with contextlib.closing(as_restored.connect()) as connection:
            connection.after_opening()
        return _move_aside(target.file)


def _file_database(path: str, read_only: bool) -> SQLite:
    return SQLite(os.path.join(".", path) if path == ":memory:" else path, "", 30, read_only)


def _seem_swapped(backup: str, index: str) -> bool:
    """Say whether both are SQLite files, and the backup shows more signs of use than the index."""
    headers = list(map(sqlite_file.read_header, (backup, index)))
    are_databases = all(header.startswith(b"SQLite format 3\0") for header in headers)
    return are_databases and _signs_of_use(headers[0]) > _signs_of_use(headers[1])


def _signs_of_use(header: bytes) -> int:
    """A new index is set to use a write-ahead log. A new backup is not, and has had one commit."""
    has_log, commits = header[18:20] != b"\1\1", int.from_bytes(header[24:28])
    return 2 if has_log else int(commits > 1)


def _check_target(path: str, overwrite: bool, source_file: str | None) -> None:
    if outputs.is_device(path):
        raise InvalidValueError(f"An index must be a regular file, and {path} is not one.")
    outputs.check_output_path(path, overwrite=overwrite, index_file=source_file)


@contextlib.contextmanager
def _draft_for(path: str, permissions_from: str | None) -> Iterator[str]:
    try:
        mode = os.stat(permissions_from).st_mode & 0o777 | 0o600 if permissions_from else None
        with outputs.atomic_file(path, mode) as draft:
            yield draft
    except StorageError:
        raise
    except OSError as error:
        raise StorageError(f"{path} cannot be written: {error.strerror}.") from None


def _verify_copy(path: str, original: str) -> None:
    """Check every index in a copy, so that a damaged one never replaces a good file."""
    prefixes = index_prefixes(_file_database(path, read_only=True).inspect_closed_file()[0])
    if not prefixes:
        raise NotAnIndexError(f"{original} holds no neardex index.")
    for prefix in prefixes:
        if problem := _first_problem(SQLite(path, prefix, timeout=0, read_only=True)):
            problem = problem.replace(path, "It")
            raise DamagedIndexError(f"{original} is damaged, so nothing was written. {problem}")


def _first_problem(database: Database) -> str | None:
    try:
        with contextlib.closing(Session(database, {}, create=False, cache_bytes=0)) as session:
            return next(iter(check(session, repair=False).problems), None)
    except DamagedIndexError as error:
        return error.fault


def _move_aside(file: str) -> str | None:
    """Rename a database and its side files, so that they stay together. Returns the new name."""
    names = (f"{file}.replaced{number or ''}" for number in itertools.count())
    aside = next(name for name in names if not any(map(os.path.lexists, outputs.index_files(name))))
    existed = os.path.exists(file)
    for old, new in zip(outputs.index_files(file), outputs.index_files(aside), strict=True):
        if os.path.exists(old):
            os.rename(old, new)
    return aside if existed else None
