"""Which stored documents are whole files that have left their folder."""

import os
import stat
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from neardex.sources.files import STDIN, is_whole_file, matches_globs, path_from_id


class IndexLike(Protocol):
    """The part of an index that is looked at."""

    def __iter__(self) -> Iterator[str]: ...

    def get(self, id: str, /) -> Any: ...


def find_deleted_files(
    index: IndexLike, sources: Sequence[str], globs: Sequence[str], base: str | None
) -> list[str]:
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
            return False  # A file that cannot be looked at is not known to be gone.

    # A record's id can look like a path too, so only the stored mark can tell them apart.
    missing = list(filter(is_missing, index))
    return [id for id in missing if (found := index.get(id)) and is_whole_file(found.metadata)]
