"""Finding the documents in an index whose files have been deleted from their folders."""

import os
import stat
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from neardex.sources.files import STDIN, is_whole_file, matches_globs, path_from_id


class IndexLike(Protocol):
    """The two methods of `Index` that are needed to find deleted files."""

    def __iter__(self) -> Iterator[str]: ...

    def get(self, id: str, /) -> Any: ...


def find_deleted_files(
    index: IndexLike, sources: Sequence[str], globs: Sequence[str], base: str | None
) -> list[str]:
    """Return the ids of stored whole files that no longer exist in the folders among `sources`.

    `globs` and `base` are those given to `read`. A file that has been replaced by a folder of the
    same name counts as deleted.
    """
    folders = [path for path in sources if path != STDIN and os.path.isdir(path)]
    prefixes = [os.path.join(os.path.realpath(folder), "") for folder in folders]

    def is_missing(id: str) -> bool:
        try:
            path = path_from_id(id, base)
            inside = (path.removeprefix(start) for start in prefixes if path.startswith(start))
            chosen = any(matches_globs(relative, globs) for relative in inside)
            return chosen and stat.S_ISDIR(os.lstat(path).st_mode)
        except (FileNotFoundError, NotADirectoryError):
            return True
        except (OSError, ValueError):
            return False  # The file could not be checked, so it may still exist.

    # A record's id can look like a path too, so check the metadata to be sure it is a file.
    missing = list(filter(is_missing, index))
    return [id for id in missing if (found := index.get(id)) and is_whole_file(found.metadata)]
