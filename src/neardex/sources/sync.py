"""Finding the documents in an index whose files have been deleted or moved."""

import os
import posixpath
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from neardex.errors import SourceError
from neardex.sources.files import STDIN, file_id, is_whole_file, matches_globs, path_from_id
from neardex.sources.types import DocumentTuple

_SAMPLED_FILES = 32


class IndexLike(Protocol):
    """The methods of `Index` that are needed here."""

    @property
    def settings(self) -> Any: ...

    def __iter__(self) -> Iterator[Any]: ...

    def __len__(self) -> int: ...

    def get(self, id: Any, /) -> Any: ...

    def query(self, text: Any, /, *, where: Any = None) -> Sequence[Any]: ...


def find_deleted_files(
    index: IndexLike,
    sources: Sequence[str],
    globs: Sequence[str],
    base: str | None,
    moved: Iterable[str],
    force: bool,
) -> list[str]:
    """Return the ids of stored whole files that are no longer in the folders among `sources`.

    `globs` and `base` are those given to `read`. Unless `force` is set, this raises if most of a
    folder's files are missing, other than those that are known to have `moved`.
    """
    if not _can_hold_files(index):
        return []
    deleted, accounted_for = [], set(moved)
    for folder in sources:
        if folder == STDIN or not os.path.isdir(folder):
            continue
        inside = list(_ids_inside(index, folder, globs, base))
        missing = [id for id in inside if _is_missing(id, base)]
        # A record's id can look like a path too, so check the metadata to be sure it is a file.
        files = [id for id in missing if (found := index.get(id)) and is_whole_file(found.metadata)]
        lost, stored = len(set(files) - accounted_for), len(inside) - len(missing) + len(files)
        if not force and lost > 1 and 2 * lost > stored:
            raise SourceError(
                f"{lost:,} of the {stored:,} files that the index has from {folder} are missing,"
                " which is how a disk looks when it is not mounted. Nothing was removed. If they"
                " really are deleted, pass --force (in Python, force=True)."
            )
        deleted += files
    return deleted


def find_moved_files(
    index: IndexLike,
    paths: Sequence[str],
    read_file: Callable[[str], Iterable[DocumentTuple]],
    base: str | None,
) -> list[str]:
    """Return the ids under which some of these whole files were stored before they moved.

    A file has moved if it is not stored, but matches a stored file of the same name that no longer
    exists. Telling that means reading it, so a sample is tried first, and must show two such files.
    """
    if not _can_hold_files(index):
        return []
    key = index.settings.partition_by

    def old_ids(some_paths: Iterable[str]) -> list[str]:
        found: dict[str, None] = {}
        new_paths = (path for path in some_paths if not _is_stored(index, file_id(path, base)))
        for id, text, fields in (document for path in new_paths for document in read_file(path)):
            where = None if key is None else {key: {"eq": (fields or {}).get(key)}}
            for match in index.query(text, where=where):
                if (
                    is_whole_file(match.metadata)
                    and posixpath.basename(match.id) == posixpath.basename(id)
                    and match.id not in found
                    and _is_missing(match.id, base)
                ):
                    found[match.id] = None
                    break
        return list(found)

    if not len(index) or len(old_ids(paths[:: len(paths) // _SAMPLED_FILES + 1])) < 2:
        return []
    return old_ids(paths)


def _can_hold_files(index: IndexLike) -> bool:
    """A whole file's id is its path, so an index with another type of id holds only records."""
    return bool(index.settings.id_type == "str")


def _is_stored(index: IndexLike, id: str) -> bool:
    try:
        return index.get(id) is not None
    except ValueError:  # The path cannot be an id, which adding the file will report.
        return True


def _ids_inside(
    index: IndexLike, folder: str, globs: Sequence[str], base: str | None
) -> Iterator[str]:
    prefix = os.path.join(os.path.realpath(folder), "")
    for id in index:
        try:
            path = path_from_id(id, base)
        except ValueError:
            continue
        if path.startswith(prefix) and matches_globs(path.removeprefix(prefix), globs):
            yield id


def _is_missing(id: str, base: str | None) -> bool:
    """A file that has been replaced by a folder of the same name is missing too."""
    try:
        return stat.S_ISDIR(os.lstat(path_from_id(id, base)).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return True
    except (OSError, ValueError):
        return False  # The file could not be checked, so it may still exist.
